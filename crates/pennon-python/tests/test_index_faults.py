"""Indexes on odd columns, and indexes whose files are damaged."""

from pathlib import Path

import lance
import pyarrow as pa
import pytest

import pennon

pytestmark = pytest.mark.pennon_only

JSON = pa.array(["1", None, '{"a": "cat"}', "null"], pa.json_())
DATA = pa.table({"id": range(40), "text": ["red cat", "dog"] * 20, "tags": [["a"], ["b"]] * 20})
QUERIES = {
    "BTREE": ("id", {"filter": "id < 20"}),
    "BITMAP": ("text", {"filter": "text = 'dog'"}),
    "ZONEMAP": ("id", {"filter": "id < 20"}),
    "LABEL_LIST": ("tags", {"filter": "array_has(tags, 'a')"}),
    "INVERTED": ("text", {"full_text_query": "cat"}),
}


@pytest.mark.parametrize("writer", [lance, pennon])
def test_a_zone_map_of_the_null_type_changes_no_answer(uri, writer):
    rows = pa.table({"id": range(4), "x": pa.nulls(4)})
    writer.write_dataset(rows, uri).create_scalar_index("x", "ZONEMAP")
    table = pennon.dataset(uri)
    assert (table.count_rows("x IS NULL"), table.count_rows("x IS NOT NULL")) == (4, 0)


@pytest.mark.parametrize(
    ("values", "column", "kind"),
    [
        (JSON, "x", "BTREE"),
        (JSON, "x", "BITMAP"),
        (JSON, "x", "ZONEMAP"),
        ([[None], None, [], [None]], "x", "LABEL_LIST"),
        ([[{"a": "cat"}]] * 4, "x.a", "INVERTED"),
    ],
)
def test_an_index_that_only_pylance_builds_does_not_stop_upkeep(uri, caplog, values, column, kind):
    rows = pa.table({"id": range(4), "x": values})
    lance.write_dataset(rows, uri).create_scalar_index(column, kind, name="theirs")
    pennon.dataset(uri).create_scalar_index("id", "BTREE", name="ours")
    table = pennon.write_dataset(rows, uri, mode="append")
    table.optimize.optimize_indices()
    indexed = {index.name: index.num_rows_indexed for index in table.describe_indices()}
    assert indexed == {"ours": 8, "theirs": 4}
    assert '"theirs" was not optimised' in caplog.text
    table.delete("id = 0")
    table.optimize.compact_files()
    assert lance.dataset(uri).count_rows("id = 1") == 2


@pytest.mark.parametrize("kind", QUERIES)
def test_json_is_refused(uri, kind):
    table = pennon.write_dataset(pa.table({"x": JSON}), uri)
    with pytest.raises(TypeError, match="JSON"):
        table.create_scalar_index("x", kind)
    assert table.latest_version == 1


@pytest.mark.parametrize("name", ["no column named", "BTREE needs"])
def test_the_class_of_a_refusal_does_not_depend_on_a_name(uri, name):
    table = pennon.write_dataset(DATA, uri)
    table.create_scalar_index("id", "BTREE", name=name)
    with pytest.raises(RuntimeError, match="already exists") as refusal:
        table.create_scalar_index("id", "BTREE", name=name, replace=False)
    assert not isinstance(refusal.value, KeyError | TypeError)


@pytest.mark.parametrize("damage", [Path.unlink, lambda file: file.write_bytes(b"x" * 99)])
@pytest.mark.parametrize("kind", QUERIES)
def test_a_damaged_index_is_named_and_can_be_replaced(uri, kind, damage):
    column, query = QUERIES[kind]

    def damaged():
        pennon.dataset(uri).create_scalar_index(column, kind, name="hurt")
        for file in Path(uri).glob("_indices/*/*"):
            damage(file)
        return pennon.dataset(uri, session=pennon.Session())

    pennon.write_dataset(DATA, uri)
    table = damaged()
    for call in (lambda: table.to_table(**query), lambda: table.stats.index_stats("hurt")):
        with pytest.raises(OSError, match=r'index "hurt": .*_indices') as failure:
            call()
        assert not isinstance(failure.value, KeyError)
    if kind == "INVERTED":
        with pytest.raises(OSError, match="create the index again"):
            table.optimize.optimize_indices(retrain=True)
        table.create_scalar_index(column, kind, name="hurt")
    else:
        table.optimize.optimize_indices(retrain=True)
    assert table.to_table(**query).num_rows == 20
    table = damaged()
    table.drop_index("hurt")
    assert not table.has_index


def test_a_rebuild_takes_its_settings_from_a_sound_segment(uri):
    table = pennon.write_dataset(DATA, uri, max_rows_per_file=20)
    table.build_index("text", "INVERTED", fragment_group_size=1, with_position=True)
    latest = table.describe_indices()[0].segments[-1].uuid
    (Path(uri) / "_indices" / latest / "metadata.lance").unlink()
    table = pennon.dataset(uri, session=pennon.Session())
    table.optimize.optimize_indices(retrain=True)
    assert table.to_table(full_text_query='"red cat"').num_rows == 20
