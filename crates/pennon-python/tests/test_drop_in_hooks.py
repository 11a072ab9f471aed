"""Deleted rows, write hooks, checkpoints, planned optimisations and small helpers of pylance's."""

import importlib
import json
import pickle
import sqlite3
from contextlib import closing

import lance
import pyarrow as pa
import pytest

import pennon
from kit.indexed import coverage
from pennon.optimize import OptimizeIndices

pytestmark = pytest.mark.pennon_only

ROWS = pa.table({"id": range(40), "text": [f"red fox{n % 4}" for n in range(40)]})


def part(library, name):
    return importlib.import_module(f"{library.__name__}.{name}")


@pytest.mark.parametrize("stable", [False, True])
def test_deleted_rows_come_with_null_ids(uri, stable):
    table = pennon.write_dataset(ROWS, uri, max_rows_per_file=10, enable_stable_row_ids=stable)
    table.create_scalar_index("id", "BTREE")
    table.delete("id % 7 = 1 AND id < 30")
    theirs, asked = lance.dataset(uri), {"include_deleted_rows": True, "with_row_id": True}
    for options in [
        {},
        {"columns": ["id"], "filter": "text = 'red fox0'", "with_row_address": True},
        {"filter": "_rowid IS NULL", "late_materialization": False},
        {"offset": 7, "limit": 10},
    ]:
        assert table.to_table(**asked, **options) == theirs.to_table(**asked, **options), options
    assert table.get_fragment(1).to_table(**asked) == theirs.get_fragment(1).to_table(**asked)
    assert table.to_table(filter="id = 8", **asked)["_rowid"].to_pylist() == [None]
    every, keys = table.to_table(**asked), [("text", "ascending"), ("id", "ascending")]
    assert table.to_table(order_by=["text", "id"], **asked) == every.sort_by(keys)
    assert (table.scanner(**asked).count_rows(), table.count_rows()) == (40, 35)
    with pytest.raises(ValueError, match="with_row_id"):
        table.to_table(include_deleted_rows=True)


# Writes


def test_a_write_tells_of_each_fragment_as_in_pylance(tmp_path):
    def events(library):
        told = []

        class Listener(part(library, "progress").FragmentWriteProgress):
            def begin(self, fragment, **kwargs):
                told.append(fragment.id)

            def complete(self, fragment, **kwargs):
                size = (path / "data" / fragment.files[0].path).stat().st_size
                told.append((fragment.id, fragment.physical_rows, size > 0))

        path, options = tmp_path / library.__name__, {"progress": Listener()}
        library.write_dataset(
            iter(ROWS.to_batches(7)), path, ROWS.schema, max_rows_per_file=20, **options
        )
        library.fragment.write_fragments(ROWS, path, max_rows_per_file=30, **options)
        library.LanceFragment.create(path, ROWS, 7, **options)
        return told

    assert events(pennon) == events(lance)


@pytest.mark.parametrize("hook", ["begin", "complete"])
def test_an_exception_in_a_hook_fails_the_write(tmp_path, hook):
    listener, calls = pennon.progress.NoopFragmentWriteProgress(), iter([1, 0])
    setattr(listener, hook, lambda fragment: 1 / next(calls))
    with pytest.raises(ZeroDivisionError):
        pennon.write_dataset(ROWS, tmp_path, max_rows_per_file=10, progress=listener)
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize("library", [pennon, lance])
def test_progress_in_files(tmp_path, library):
    markers = []

    class Listener(part(library, "progress").FileSystemFragmentWriteProgress):
        def complete(self, fragment, **kwargs):
            markers.append(json.loads((tmp_path / "p" / "fragment_3.in_progress").read_text()))
            super().complete(fragment)

    listener = Listener(str(tmp_path / "p"), {"job": "a"})
    library.LanceFragment.create(tmp_path / "table", ROWS, 3, progress=listener)
    assert markers == [{"fragment_id": 3, "metadata": {"job": "a"}}]
    (left,) = (tmp_path / "p").iterdir()
    assert pennon.FragmentMetadata.from_json(left.read_text()).id == 3


def doubler(library, checkpoint, seen, fails_at=None):
    @library.batch_udf(pa.schema([("twice", pa.int64())]), checkpoint_file=checkpoint)
    def double(batch):
        ids = batch["id"].to_pylist()
        if fails_at in ids:
            raise RuntimeError("the model is down")
        seen.append(ids[0])
        return pa.record_batch({"twice": [2 * each for each in ids]})

    return double


@pytest.mark.parametrize("library", [pennon, lance])
def test_a_second_try_takes_results_from_the_checkpoint(uri, tmp_path, library):
    table, seen = library.write_dataset(ROWS, uri, max_rows_per_file=10), []
    checkpoint = tmp_path / "checkpoint.sqlite"
    with pytest.raises(Exception, match="the model is down"):
        table.add_columns(doubler(library, checkpoint, seen, 25), ["id"], batch_size=5)
    table.add_columns(doubler(library, checkpoint, seen), ["id"], batch_size=5)
    assert sorted(seen) == list(range(0, 40, 5)) and not checkpoint.exists()
    assert table.to_table()["twice"].to_pylist() == list(range(0, 80, 2))


def test_a_checkpoint_gives_nothing_stale_and_harms_no_other_file(uri, tmp_path):
    table, checkpoint = pennon.write_dataset(ROWS, uri), tmp_path / "checkpoint.sqlite"
    with pytest.raises(RuntimeError):
        table.add_columns(doubler(pennon, checkpoint, [], 25), ["id"], batch_size=5)
    with closing(sqlite3.connect(tmp_path / "other")) as db:
        db.execute("CREATE TABLE precious (n)")
    (tmp_path / "text").write_text("no database")
    for other in (tmp_path / "other", tmp_path / "text"):
        content = other.read_bytes()
        with pytest.raises(OSError, match="checkpoint"):
            table.add_columns(doubler(pennon, other, []), ["id"])
        assert other.read_bytes() == content
    table.delete("id = 7")
    table.add_columns(doubler(pennon, checkpoint, []), ["id"], batch_size=5)
    assert table.count_rows("twice = 2 * id") == 39


# Indexes


def behind(library, path):
    """Its two indexes cover the first of four fragments."""
    table = library.write_dataset(ROWS.slice(0, 10), path)
    table.create_scalar_index("id", "BTREE")
    table.create_scalar_index("text", "INVERTED")
    table.insert(ROWS.slice(10), max_rows_per_file=10)
    table.delete("id = 5")
    return table


def travel(value):
    return value and pickle.loads(pickle.dumps(type(value).from_json(value.json())))


def check_indexes(table):
    theirs = lance.dataset(table.uri)
    assert theirs.to_table(filter="id IN (4, 5, 35)")["id"].to_pylist() == [4, 35]
    found = theirs.to_table(full_text_query="fox1")["id"].to_pylist()
    assert sorted(found) == [1, *range(9, 40, 4)]
    return [coverage(theirs, name) for name in ("id_idx", "text_idx")]


@pytest.mark.parametrize(
    "options",
    [{"num_indices_to_merge": 1}, {"num_indices_to_merge": 0, "max_rows_per_task": 20}],
    ids=str,
)
def test_an_optimisation_in_steps_gives_what_pylance_gives(tmp_path, options):
    def optimize(library):
        table = behind(library, tmp_path / library.__name__)
        steps = part(library, "optimize").OptimizeIndices
        plan = travel(steps.plan(table, options))
        built = [travel(travel(task).execute(table)) for task in plan.tasks]
        steps.commit(table, [travel(merge).execute(table, built) for merge in plan.merges])
        tasks = sorted((task.index_name, task.fragments) for task in plan.tasks)
        return tasks, table.version, check_indexes(table), steps.plan(table, options).tasks

    assert optimize(pennon) == optimize(lance)


@pytest.mark.parametrize(
    ("options", "lost", "covered"),
    [
        ({}, [], [[0, 1, 2, 3]]),
        ({"retrain": True}, [], [[0, 1, 2, 3]]),
        ({}, [2], [[0, 1, 3]]),
    ],
)
def test_an_optimisation_bears_repeated_and_lost_tasks(uri, options, lost, covered):
    table = behind(pennon, uri)
    plan = OptimizeIndices.plan(table, options | {"max_rows_per_task": 1})
    table.insert([{"id": 99, "text": "hen"}])
    built = [None if task.fragments == lost else task.execute(table) for task in plan.tasks * 2]
    OptimizeIndices.commit(table, [merge.execute(table, built) for merge in plan.merges * 2])
    assert (table.version, check_indexes(table)) == (7, [covered, covered])


def test_an_optimisation_fills_a_deferred_index(uri):
    table = pennon.write_dataset(ROWS, uri)
    table.create_scalar_index("id", "BTREE", train=False)
    plan = OptimizeIndices.plan(table)
    OptimizeIndices.commit(table, [plan.merges[0].execute(table, [plan.tasks[0].execute(table)])])
    assert coverage(lance.dataset(uri), "id_idx") == [[0]]


@pytest.mark.parametrize(
    "settings",
    [{}, {"stem": False, "remove_stop_words": False}, {"base_tokenizer": "whitespace"}],
    ids=str,
)
def test_tokens(settings):
    for text in ("", "The Cats and the café's dogs, running"):
        ours, theirs = (library.tokenize(text, **settings) for library in (pennon, lance))
        assert [(t.text, t.position) for t in ours] == [(t.text, t.position) for t in theirs]


# Schemas and numbers


def test_a_schema_as_json():
    kinds = [
        *(pa.null(), pa.bool_(), pa.uint64(), pa.float16(), pa.large_string(), pa.binary(3)),
        *(pa.date32(), pa.time64("ns"), pa.timestamp("us"), pa.timestamp("ms", "+01:00")),
        *(pa.duration("s"), pa.decimal256(50, 2), pa.dictionary(pa.int8(), pa.string())),
        pa.list_(pa.struct([pa.field("a.b", pa.int8(), False, {"unit": "m"})])),
        pa.large_list(pa.json_()),
        pa.list_(pa.field("e", pa.float32(), False), 2),
    ]
    for schema in (pa.schema([(str(kind), kind) for kind in kinds], {"k": "v"}), pa.schema([])):
        described = pennon.schema_to_json(schema)
        assert described == lance.schema_to_json(schema)
        read = pennon.json_to_schema(described)
        assert read == schema
        assert read.equals(lance.json_to_schema(described), check_metadata=True)
    with pytest.raises(ValueError, match="map"):
        pennon.schema_to_json(pa.schema([("m", pa.map_(pa.string(), pa.int8()))]))


@pytest.mark.parametrize(
    "kind",
    [
        None,
        {"type": "int7"},
        {"type": "list", "fields": []},
        {"type": "fixed_size_binary", "length": -1},
        {"type": "decimal:128:99:2"},
    ],
    ids=str,
)
def test_wrong_json_is_no_schema(kind):
    with pytest.raises(ValueError):
        pennon.json_to_schema({"fields": [{"name": "a", "nullable": True, "type": kind}]})


def test_a_vast_memory_limit_is_no_limit(uri):
    table, vast = pennon.write_dataset(ROWS, uri, max_rows_per_file=10), {"memory_limit": 2**60}
    for column, kind in [("id", "BTREE"), ("id", "BITMAP"), ("text", "INVERTED")]:
        table.build_index(column, kind, name=kind, fragment_group_size=2, **vast)
    table.optimize.recluster("text", 10, **vast)
    table.optimize.maintain(**vast)
    assert lance.dataset(uri).to_table(filter="id < 40").sort_by("id") == ROWS


def test_a_number_that_is_too_large_is_refused_by_name(uri):
    table = pennon.write_dataset(ROWS, uri)
    fuzzy = pennon.query.MatchQuery("red", "text", fuzziness=2**32)
    for name, call in {
        "limit": lambda: table.to_table(limit=2**64),
        "version": lambda: table.checkout_version(2**64),
        "max_rows_per_file": lambda: table.insert(ROWS, max_rows_per_file=2**64),
        "conflict_retries": lambda: table.delete("id = 1", conflict_retries=2**32),
        "fuzziness": lambda: table.to_table(full_text_query=fuzzy),
        "fragment id": lambda: table.optimize.compact_files(excluded_fragment_ids=[2**32]),
        "older_than_seconds": lambda: table.optimize.enable_auto_cleanup(
            {"interval": 1, "older_than_seconds": 2**60}
        ),
    }.items():
        with pytest.raises(ValueError, match=f"{name} must be below"):
            call()
    assert table.latest_version == 1
