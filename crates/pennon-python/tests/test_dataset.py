"""The rest of the table interface. Cases with `library` hold for pylance too."""

import datetime as dt
import importlib
import itertools
import shutil

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

import pennon
from kit.checks import assert_same, rejected

SMALL = pa.table({"n": [1, 2, None], "x": [0.5, None, 2.0]})
TABLE = pa.table(
    {"id": range(1000), "point": [{"x": n % 10, "y": str(n)} for n in range(1000)]},
    metadata={"owner": "me"},
)


@pytest.fixture(params=["pennon", "lance"])
def library(request):
    return importlib.import_module(request.param)


@pytest.fixture
def dataset(library, uri):
    return library.write_dataset(TABLE, uri, max_rows_per_file=300)


@pytest.fixture
def ours(uri):
    return pennon.write_dataset(TABLE, uri, max_rows_per_file=300)


class OnlyAStream:
    def __arrow_c_stream__(self, requested_schema=None):
        return SMALL.__arrow_c_stream__(requested_schema)


INPUTS = {
    "batch": lambda: SMALL.to_batches()[0],
    "batches": lambda: SMALL.to_batches(1),
    "generator": lambda: (batch for batch in SMALL.to_batches(2)),
    "tables": lambda: iter([SMALL.slice(0, 1), SMALL.slice(1).select(["x", "n"])]),
    "reader": SMALL.to_reader,
    "c_stream": OnlyAStream,
    "pandas": lambda: SMALL.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda: pl.from_arrow(SMALL),
    "columns": SMALL.to_pydict,
    "rows": SMALL.to_pylist,
    "ragged_rows": lambda: [{"n": 1, "x": 0.5}, {"n": 2}, {"x": 2.0}],
    "lazy_rows": lambda: iter(SMALL.to_pylist()),
    "arrow_dataset": lambda: pyarrow.dataset.dataset(SMALL),
    "our_dataset": lambda: pennon.write_dataset(SMALL, "memory://small"),
    "duckdb": lambda: duckdb.from_arrow(SMALL),
}


@pytest.mark.parametrize("kind", INPUTS)
@pytest.mark.parametrize("schema", [None, pa.schema({"x": pa.float32(), "n": pa.int8()})])
def test_input(tmp_path, kind, schema):
    expected = SMALL if schema is None else SMALL.select(schema.names).cast(schema)
    assert_same(pennon.write_dataset(INPUTS[kind](), tmp_path, schema).to_table(), expected)


def test_keys_that_the_first_row_lacks_are_kept(uri):
    written = pennon.write_dataset([{"a": 1}, {"b": "x"}], uri)
    assert written.to_table().to_pydict() == {"a": [1, None], "b": [None, "x"]}


def test_misaligned_buffers(uri):
    values = pa.array([1, 2, 3], pa.decimal128(20, 0))
    shifted = pa.py_buffer(b"\0" + values.buffers()[1].to_pybytes()).slice(1)
    table = pa.table({"d": pa.Array.from_buffers(values.type, 3, [None, shifted])})
    assert pennon.write_dataset(table, uri).to_table()["d"].to_pylist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("data", "schema", "error"),
    [
        (3, None, TypeError),
        ("rows.csv", None, TypeError),
        ([1, 2], None, TypeError),
        ([], None, ValueError),
        (pa.table({"n": [300]}), pa.schema({"n": pa.int8()}), ValueError),
        (SMALL, pa.schema({"n": pa.int64()}), ValueError),
        ([SMALL.select(["n"]), SMALL], None, ValueError),
    ],
)
def test_input_that_would_lose_values_is_refused(uri, data, schema, error):
    with pytest.raises(error):
        pennon.write_dataset(data, uri, schema)
    with rejected():
        pennon.dataset(uri)


@pytest.mark.parametrize("as_reader", [False, True])
def test_exception_in_the_input_comes_back_as_itself(ours, tmp_path, as_reader):
    class Mine(Exception):
        pass

    def batches():
        yield from TABLE.to_batches(50)
        raise Mine("the source broke")

    data = pa.RecordBatchReader.from_batches(TABLE.schema, batches()) if as_reader else batches()
    files = set(tmp_path.rglob("*"))
    with pytest.raises(Mine, match="the source broke"):
        ours.insert(data, max_rows_per_file=100)
    assert set(tmp_path.rglob("*")) == files


@pytest.mark.parametrize(
    "rows",
    [
        (7, 0, 999),
        np.array([7, 0, 999], np.int16),
        [np.uint64(7), 0, 999],
        pa.array([5, 7, 0, 999], pa.uint64()).slice(1),
        pa.array([7, 0, 999], pa.int32()),
        pa.chunked_array([[7], [0, 999]]),
        pd.Series([7, 0, 999]),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_row_numbers(ours, rows):
    assert_same(ours.take(rows), TABLE.take([7, 0, 999]))


@pytest.mark.parametrize(
    ("rows", "error"),
    [([-1], OverflowError), ([None], TypeError), ([1.0], TypeError), ([1000], IndexError)],
)
@pytest.mark.parametrize("form", [list, pa.array])
def test_bad_row_numbers(ours, rows, error, form):
    with pytest.raises(error):
        ours.take(form(rows))


def test_computed_and_nested_columns(dataset):
    computed = {"next": "id + 1", "x": "point.x"}
    assert dataset.take([12], computed).to_pylist() == [{"next": 13, "x": 2}]
    assert dataset.to_table(computed, "id = 12").to_pylist() == [{"next": 13, "x": 2}]
    assert dataset.to_table(["*", "_rowaddr"]).column_names == ["id", "point", "_rowaddr"]
    assert dataset.take([12], ["point.x"]).to_pylist() == [{"point": {"x": 2}}]


@pytest.mark.parametrize(
    ("where", "hours"),
    [
        ("at >= timestamp '2024-03-09 23:00:00'", [1, 2, 3]),
        ("at >= timestamp '2024-03-10 05:00:00+00:00'", [2, 3]),
        ("CAST(at AS date) = date '2024-03-10'", [2, 3]),
        ("date_part('hour', at) = 23", [1]),
        ("date_trunc('day', at) = at", [2]),
    ],
)
def test_times_without_a_zone_are_in_that_of_the_column(library, uri, where, hours):
    start = dt.datetime(2024, 3, 10, 3, tzinfo=dt.UTC)
    moments = [start + dt.timedelta(hours=n) for n in range(4)]
    table = pa.table(
        {"n": range(4), "at": pa.array(moments, pa.timestamp("us", "America/New_York"))}
    )
    assert library.write_dataset(table, uri).to_table(filter=where)["n"].to_pylist() == hours


def test_head_slice_and_sample(dataset):
    assert len(dataset) == 1000
    assert_same(dataset.head(2, filter="id > 4"), TABLE.slice(5, 2))
    assert_same(dataset.slice(298, 303), TABLE.slice(298, 5))
    drawn = dataset.sample(50, ["id"], randomize_order=False)["id"].to_pylist()
    assert drawn == sorted(set(drawn))
    assert len(drawn) == 50
    with pytest.raises(ValueError):
        dataset.sample(1001)


def test_scanner(dataset):
    scanner = dataset.scanner(columns=["id"], filter="point.x = 3")
    expected = TABLE.select(["id"]).take(list(range(3, 1000, 10)))
    assert scanner.projected_schema == expected.schema
    assert scanner.dataset_schema == TABLE.schema
    assert_same(scanner.to_reader().read_all(), expected)
    assert_same(scanner.head(4), expected.slice(0, 4))
    assert_same(scanner.take([50, 1]), expected.take([50, 1]))
    assert dataset.scanner(columns=[], filter="point.x = 3", with_row_id=True).count_rows() == 100


@pytest.mark.parametrize(("offset", "limit"), [(0, None), (45, 10), (50, 1), (210, 500), (999, 1)])
@pytest.mark.parametrize("chosen", [[3, 0, 1], [2], []])
def test_chosen_fragments(ours, chosen, offset, limit):
    fragments = [ours.get_fragment(each) for each in chosen]
    even = [n for each in chosen for n in range(300 * each, min(1000, 300 * each + 300), 2)]
    scanner = ours.scanner(fragments=fragments, filter="id % 2 = 0", offset=offset, limit=limit)
    assert scanner.to_table()["id"].to_pylist() == even[offset:][:limit]
    assert scanner.count_rows() == len(even[offset:][:limit])


def test_batch_sizes(dataset):
    exact = list(dataset.to_batches(batch_size=400, strict_batch_size=True))
    assert [len(batch) for batch in exact] == [400, 400, 200]
    small = list(dataset.to_batches(columns=["id"], batch_size_bytes=800))
    assert max(len(batch) for batch in small) < 200
    assert_same(pa.Table.from_batches(small), TABLE.select(["id"]))


def test_history(dataset, library, uri):
    other = library.dataset(uri)
    dataset.insert(TABLE.slice(0, 5))
    assert (dataset.version, other.version, other.latest_version) == (2, 1, 2)
    other.checkout_latest()
    assert other.count_rows() == 1005
    first, second = pennon.dataset(uri).versions()
    for key in ("version", "metadata"):
        assert [first[key], second[key]] == [entry[key] for entry in dataset.versions()]
    assert abs(second["timestamp"] - dataset.versions()[1]["timestamp"]) < dt.timedelta(seconds=1)
    assert dataset.versions(descending=True, limit=1)[0]["version"] == 2
    between = first["timestamp"] + (second["timestamp"] - first["timestamp"]) / 2
    assert library.dataset(uri, asof=between).version == 1
    with pytest.raises(ValueError):
        library.dataset(uri, asof=dt.datetime(2001, 1, 1))


def test_exception_classes(dataset, library, uri):
    for error, call in [
        (ValueError, lambda: library.dataset(uri + "-absent")),
        (ValueError, lambda: library.dataset(uri, version=9)),
        (OSError, lambda: dataset.checkout_version(9)),
        (OSError, lambda: library.write_dataset(TABLE, uri)),
        (OSError, lambda: dataset.insert(pa.table({"id": ["text"]}))),
        (ValueError, lambda: library.write_dataset(TABLE, uri, mode="upsert")),
        (OSError, lambda: dataset.take([1000])),
        (ValueError, lambda: dataset.to_table(filter="absent = 1")),
        (ValueError, lambda: dataset.to_table(batch_size=0)),
        (TypeError, lambda: dataset.to_table(colums=["id"])),
    ]:
        with pytest.raises(error):
            call()
    assert dataset.get_fragment(99) is None


def test_unsupported_arguments_are_named(ours, uri):
    for name, call in [
        ("nearest", lambda: ours.to_table(nearest={"column": "id", "q": [1.0]})),
        ("order_by", lambda: ours.to_batches(order_by=["id"], full_text_query="a")),
        ("blob_handling", lambda: ours.get_fragment(0).to_table(blob_handling="all_binary")),
        ("commit_lock", lambda: ours.insert(TABLE, commit_lock=object())),
        ("version", lambda: pennon.dataset(uri, version=("a-branch", 1))),
    ]:
        with pytest.raises(NotImplementedError, match=name):
            call()
    hinted = ours.to_table(batch_readahead=2, use_scalar_index=False, include_deleted_rows=False)
    assert_same(hinted, TABLE)


def test_inherited_methods_do_not_crash(ours):
    inherited = {name for name in vars(pyarrow.dataset.Dataset) if not name.startswith("_")}
    assert inherited <= set(vars(pennon.LanceDataset))
    with pytest.raises(NotImplementedError):
        ours.sort_by("id")


def test_duckdb_queries_a_table(dataset):
    assert duckdb.sql("SELECT sum(id) FROM dataset WHERE id BETWEEN 3 AND 5").fetchall() == [(12,)]
    assert duckdb.sql("SELECT count(*) FROM dataset WHERE point.x = 3").fetchall() == [(100,)]


def test_statistics_skip_data(uri):
    ids = np.arange(500_000)
    table = pennon.write_dataset({"id": ids, "noise": np.sin(ids)}, uri)

    def cost(**options):
        seen = []
        scanner = table.scanner(filter="id = 333333", scan_stats_callback=seen.append, **options)
        assert scanner.to_table()["id"].to_pylist() == [333_333]
        assert sum(map(len, scanner.to_batches())) == 1
        assert len(seen) == 2
        return seen[1]

    with_stats, without = cost(), cost(use_stats=False)
    assert with_stats.bytes_read < without.bytes_read / 5
    assert with_stats.all_counts["rows_skipped"] > 400_000
    assert without.all_counts["rows_skipped"] == 0


def test_session_and_io_counts(ours, uri):
    assert ours.io_stats_incremental().written_bytes > 0
    assert ours.io_stats_snapshot() == pennon.IOStats(0, 0, 0, 0)
    ours.take([5])
    cold = ours.io_stats_incremental()
    assert ours.session().size_bytes() > 0

    shared = pennon.dataset(uri, session=ours.session())
    assert shared.session().is_same_as(ours.session())
    shared.io_stats_incremental()
    shared.take([5])
    assert 0 < shared.io_stats_snapshot().read_bytes < cold.read_bytes

    uncached = pennon.dataset(uri, metadata_cache_size_bytes=0)
    assert_same(uncached.to_table(), TABLE)
    assert uncached.session().size_bytes() == 0


def test_pickle_of_a_replaced_table_is_refused(ours, uri):
    rebuild, arguments = ours.__reduce__()
    shutil.rmtree(uri)
    pennon.write_dataset(SMALL, uri)
    with pytest.raises(ValueError, match="replaced"):
        rebuild(*arguments)


@pytest.mark.pennon_only
@pytest.mark.parametrize("size", [1, 3, 16, 17])
def test_a_tiny_batch_is_one_piece_of_memory_with_the_same_values(tmp_path, size):
    def sparse(values, kind):
        return pa.array([None if n % 3 == 1 else each for n, each in enumerate(values)], kind)

    numbers = range(40)
    table = pa.table(
        {
            "id": numbers,
            "flag": sparse([n % 2 == 0 for n in numbers], pa.bool_()),
            "price": sparse(numbers, pa.decimal128(9, 2)),
            "text": sparse(["é" * (n % 4) for n in numbers], pa.string()),
            "large": sparse([b"x" * n for n in numbers], pa.large_binary()),
            "code": sparse([b"%03d" % n for n in numbers], pa.binary(3)),
        }
    )
    ds = pennon.write_dataset(table, tmp_path)
    taken, cut = ds.take(range(size)), pa.Table.from_batches(ds.to_batches(batch_size=size))
    for found in (taken, cut):
        found.validate(full=True)
        assert found == table[: len(found)]
    buffers = [each for column in taken.to_batches()[0] for each in column.buffers() if each]
    gaps = [b.address - a.address - a.size for a, b in itertools.pairwise(buffers)]
    assert all(0 <= gap < 16 for gap in gaps) == (size <= 16)
