"""The forms that changes take in Python. With the `library` fixture, pylance is the measure."""

import datetime as dt
import signal
import threading

import lance
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon
from kit.checks import file_digests, rejected


@pytest.fixture(params=[pennon, lance], ids=["pennon", "lance"])
def library(request):
    return request.param


@pytest.fixture
def table(library, uri):
    return library.write_dataset(pa.table({"id": range(9), "n": [0] * 9}), uri, max_rows_per_file=4)


@pytest.fixture
def ours(uri):
    return pennon.write_dataset({"id": range(9), "n": [0] * 9}, uri, max_rows_per_file=4)


def test_a_change_moves_the_handle(table):
    assert table.delete(pc.field("id") < 2) == {"num_deleted_rows": 2}
    assert table.update({"n": "id"}, pc.field("id") > 7) == {"num_rows_updated": 1}
    assert (table.version, table.count_rows("n = 8")) == (3, 1)
    metrics = table.optimize.compact_files(num_threads=1)
    assert (metrics.fragments_removed, metrics.fragments_added) == (3, 1)
    assert (metrics.files_removed, metrics.files_added, len(table.get_fragments())) == (4, 1, 1)
    table.truncate_table()
    assert table.count_rows() == 0
    first = table.checkout_version(("main", 1))
    first.restore()
    assert (first.version, first.count_rows()) == (table.latest_version, 9)


def test_merge_can_fail_on_a_match(table):
    merge = table.merge_insert("id").when_matched_fail().when_not_matched_insert_all()
    with rejected():
        merge.execute(pa.table({"id": [20, 3], "n": [1, 1]}))
    with pytest.raises(ValueError):
        table.merge_insert("id").execute(pa.table({"id": [20], "n": [1]}))
    assert merge.execute(pa.table({"id": [20], "n": [1]}))["num_inserted_rows"] == 1
    assert table.version == 2


def test_columns_from_functions_and_fields(library, table):
    table.delete("id = 5")

    @library.batch_udf(output_schema=pa.schema([("next", pa.int64())]))
    def following(batch):
        assert batch.schema.names == ["id"] and len(batch) <= 3
        return pa.record_batch({"next": pc.add(batch["id"], 1)})

    table.add_columns(following, read_columns=["id"], batch_size=3)
    table.add_columns(lambda batch: batch.to_pandas()[["id"]].add_prefix("same_"))
    table.add_columns(pa.field("later", pa.string()))
    assert table.to_table().to_pylist() == [
        {"id": key, "n": 0, "next": key + 1, "same_id": key, "later": None}
        for key in range(9)
        if key != 5
    ]


def test_a_function_runs_in_order_on_the_calling_thread(ours):
    seen = []

    def note(batch):
        seen.extend((key, threading.get_ident()) for key in batch["id"].to_pylist())
        return {"copy": batch["id"]}

    ours.add_columns(note, batch_size=2)
    assert seen == [(key, threading.get_ident()) for key in range(9)]
    ours.truncate_table()
    ours.add_columns(lambda batch: {"more": batch["id"]})
    assert ours.schema.names == ["id", "n", "copy", "more"]


@pytest.mark.parametrize(
    ("fault", "raised"),
    [
        (lambda: 1 / 0, ZeroDivisionError),
        (lambda: signal.raise_signal(signal.SIGINT), KeyboardInterrupt),
        (lambda: {"id": [1, 2], "new": [1, 2]}, ValueError),
    ],
)
def test_a_failing_function_or_source_leaves_nothing(ours, uri, fault, raised):
    def source():
        yield pa.table({"id": [1], "n": [1]})
        yield pa.table(fault())

    files = file_digests(uri, ".")
    with pytest.raises(raised):
        ours.add_columns(lambda batch: fault() if len(batch) == 1 else {"new": batch["id"]})
    with pytest.raises(raised):
        ours.merge_insert("id").when_matched_update_all().execute(source())
    assert file_digests(uri, ".") == files


def test_names_are_not_sql(uri):
    odd = "a b'; --"
    table = pennon.write_dataset({odd: ["x'y", "z"], "select": [1, 2]}, uri)
    table.merge_insert(odd).when_matched_update_all().execute({odd: ["x'y"], "select": [5]})
    table.update({"select": "7"}, pc.field(odd) == "z")
    table.add_columns({"1 + 1": "3"})
    table.alter_columns({"path": odd, "name": "from"})
    table.drop_columns(["1 + 1"])
    found = lance.dataset(uri).to_table().sort_by("select")
    assert found.to_pydict() == {"from": ["x'y", "z"], "select": [5, 7]}


def test_metadata(writer, reader, uri):
    table = writer.write_dataset(pa.table({"p": [{"x": 1}]}), uri)
    assert table.update_metadata({"a": "1", "b": "2"}) == {"a": "1", "b": "2"}
    assert table.update_metadata({"c": "3"}, replace=True) == {"c": "3"}
    assert table.update_schema_metadata({"d": "4", "e": None}) == {"d": "4"}
    table.update_field_metadata({"p.x": {"unit": "m"}})
    table.update_config({"app.a": "1", "app.b": "2"})
    table.delete_config_keys(["app.a", "app.absent"])
    seen = reader.dataset(uri)
    assert (seen.metadata, seen.schema_metadata) == ({"c": "3"}, {"d": "4"})
    assert seen.schema.field("p").type.field("x").metadata == {b"unit": b"m"}
    assert [key for key in seen.config() if key.startswith("app.")] == ["app.b"]


def test_tags_read_alike(table, uri):
    table.delete("id = 0")
    table.tags.create("new")
    table.tags.create("old", 1)
    table.tags.create("copy", "old")
    table.tags.replace_metadata("old", {"why": "audit"})
    assert pennon.dataset(uri).tags.list() == lance.dataset(uri).tags.list()
    assert (table.tags.get_version("copy"), table.tags.list_ordered()[0][0]) == (1, "new")
    assert table.tags.get("old")["metadata"] == {"why": "audit"}
    for attempt in (table.tags.create, table.tags.get, table.tags.delete):
        with pytest.raises(ValueError):
            attempt("new" if attempt.__name__ == "create" else "absent")


def test_a_timestamp_finds_its_own_version(table, uri):
    table.delete("id = 0")
    table.delete("id = 1")
    for entry in pennon.dataset(uri).versions():
        for moment in (entry["timestamp"], entry["timestamp"].astimezone(dt.UTC).isoformat()):
            assert pennon.dataset(uri, asof=moment).version == entry["version"]


def test_dry_runs_change_nothing(ours, uri):
    ours.delete("id = 0")
    files = file_digests(uri, ".")
    compaction = ours.optimize.compact_files(dry_run=True)
    cleanup = ours.cleanup_old_versions(retain_versions=1, dry_run=True)
    assert file_digests(uri, ".") == files
    assert ours.cleanup_old_versions(retain_versions=1) == cleanup
    assert ours.optimize.compact_files() == compaction


def test_what_is_not_supported_is_named(ours):
    for name, attempt in {
        "scope": lambda: ours.optimize.compact_files(scope="repack_columns"),
        "data_storage_version": lambda: ours.update({"n": "1"}, data_storage_version="2.0"),
        "target_bases": lambda: ours.merge_insert("id").target_bases(["other"]),
        "branch": lambda: ours.checkout_version(("trial", 1)),
    }.items():
        with pytest.raises(NotImplementedError, match=name):
            attempt()
    with pytest.raises(TypeError):
        ours.delete(None)
    with pytest.raises(ValueError, match="nulable"):
        ours.alter_columns({"path": "n", "nulable": False})
    assert ours.latest_version == 1
