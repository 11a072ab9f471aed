"""`pennon.daft` on Daft's native runner. conftest.py switches Daft's telemetry off."""

import datetime as dt
import math
from decimal import Decimal

import daft
import pyarrow as pa
import pytest
from daft import col, lit

import pennon
import pennon.daft
from kit.cluster import EngineTests
from pennon._cluster.reading import Read
from pennon.daft._jobs import ENGINE

pytestmark = pytest.mark.pennon_only
NOON = dt.datetime(2024, 2, 29, 12)
NOON_NS = pa.scalar(NOON, pa.timestamp("ns")).value


@pytest.fixture
def scans(monkeypatch):
    """The columns and the number of the rows that each task's scan gave."""
    seen, batches = [], Read.batches

    def watched(read):
        found = list(batches(read))
        seen.append((read.schema.names, sum(map(len, found))))
        return iter(found)

    monkeypatch.setattr(Read, "batches", watched)
    return seen


class TestDaft(EngineTests):
    module, title = pennon.daft, "Daft"

    def frame(self, rows):
        return daft.from_arrow(rows)

    def rows(self, frame):
        return sorted(frame.to_pylist(), key=lambda row: row["id"])

    def names(self, frame):
        return frame.column_names

    def test_columns_and_filters_are_pushed_down(self, table, uri, scans):
        frame = pennon.daft.read_lance(uri).where((col("id") < 20) & (col("id") % 10 == 3))
        assert frame.select("name").to_pydict() == {"name": ["n3", "n13"]}
        assert sorted(scans) == [(["id", "name"], 0)] * 5 + [(["id", "name"], 20)]

    def test_limits_are_pushed_down(self, table, uri, scans):
        frame = pennon.daft.read_lance(uri)
        assert frame.select("id").limit(3).to_pydict() == {"id": [0, 1, 2]}
        assert scans == [(["id"], 3)]
        late = frame.where(col("id") % 100 == 99).select("id").limit(2)
        assert late.to_pydict() == {"id": [99, 199]}
        assert frame.select("id").offset(250).limit(2).to_pydict() == {"id": [250, 251]}
        assert (frame.count_rows(), frame.where(col("zone") == 0).count_rows()) == (600, 86)

    @pytest.mark.parametrize(
        "fault", [lambda ids: sorted({0, *ids}), lambda ids: ids[:1]], ids=["overlap", "gap"]
    )
    def test_wrong_segments_fail_the_guard(self, table, uri, monkeypatch, fault):
        build = pennon.LanceDataset.create_index_uncommitted

        def faulty(*args, fragment_ids, **options):
            return build(*args, fragment_ids=fault(fragment_ids), **options)

        monkeypatch.setattr(pennon.LanceDataset, "create_index_uncommitted", faulty)
        with pytest.raises(ValueError):
            pennon.daft.create_scalar_index(uri, column="name", fragment_group_size=3)
        assert table.latest_version == 1


AWKWARD = pa.table(
    {
        "id": range(6),
        "n": pa.array([-1, 0, 1, 2, 127, None], pa.int8()),
        "x": pa.array([-0.0, 0.0, 0.1, math.nan, -math.nan, None], pa.float32()),
        "s": ["", "a'b", "a%", "ab", "é", None],
        "b": [True, False, True, False, None, None],
        "d": pa.array([Decimal(n) / 4 for n in range(5)] + [None], pa.decimal128(5, 2)),
        "t": pa.array([NOON + dt.timedelta(seconds=n) for n in range(6)], pa.timestamp("s")),
        "ns": pa.array([NOON_NS + 500 * n for n in range(-3, 3)], pa.timestamp("ns")),
        "u": pa.array([0, 1, 2**53, 2**53 + 1, 2**64 - 1, None], pa.uint64()),
        "day": [NOON.date() + dt.timedelta(n) for n in range(6)],
        "p": [{"r": n} for n in range(6)],
    }
)
PUSHED = [
    col("n") > 0,
    lit(1) >= col("n"),
    col("n").between(0, 1),
    col("n").is_in([1, 2]),
    col("n").is_null(),
    col("x") == 0.0,
    col("x") > 0.0,
    col("x") <= -0.0,
    col("s") == "a'b",
    col("b"),
    col("d") >= Decimal("0.50"),
    col("t") > NOON,
    col("ns") == NOON,
    col("ns") > NOON,
    col("u") <= 1,
    col("day") == NOON.date(),
    (col("n") == 1) | (col("s") == "é"),
    (col("n") > 0) & (col("n").abs() < 2),
]
KEPT = [
    col("n") < 1000,
    col("u") == 2**53,
    col("ns").is_in([NOON]),
    col("s").startswith("a%"),
    col("n") > 0.5,
    col("n") == col("id"),
    col("n").is_in([1, None]),
    col("n").cast(daft.DataType.bool()),
    col("x") == 0.1,
    col("x") == math.nan,
    col("x").is_in([0.0]),
    col("t") < NOON + dt.timedelta(seconds=1.5),
    col("p")["r"] == 2,
    (col("n") == 1) | (col("n").abs() == 2),
    daft.functions.when(col("b"), col("n") > 0).otherwise(lit(True)),
]


@pytest.mark.parametrize("at", range(len(PUSHED + KEPT)))
def test_a_filter_gives_what_daft_alone_gives(uri, scans, at):
    pennon.write_dataset(AWKWARD, uri)
    predicate = (PUSHED + KEPT)[at]
    for test in (predicate, ~predicate):
        expected = daft.from_arrow(AWKWARD).where(test).select("id").to_pydict()
        assert pennon.daft.read_lance(uri).where(test).select("id").to_pydict() == expected
    assert at >= len(PUSHED) or scans[0][1] < len(AWKWARD)


def test_dictionaries_are_read_as_their_values_and_appended_to(uri, scans):
    words = pa.array(["a", "b", None]).dictionary_encode()
    lists = pa.ListArray.from_arrays([0, 1, 3, 3], words)
    rows = pa.table({"w": words, "s": pa.StructArray.from_arrays([lists], ["l"])})
    pennon.write_dataset(rows, uri)
    frame = pennon.daft.read_lance(uri).where(col("w") == "b")
    appended = pennon.daft.write_lance(frame, uri, mode="append").to_table()
    assert appended.to_pylist() == [*rows.to_pylist(), {"w": "b", "s": {"l": ["b", None]}}]
    assert (appended.schema, scans) == (rows.schema, [(["w", "s"], 1)])


@pytest.mark.parametrize(
    "values",
    [
        pa.array([1, None], pa.time32("s")),
        pa.array([[1], None], pa.list_(pa.time32("ms"))),
        pa.array([b"0123456789abcdef", None], pa.uuid()),
        pa.array(["{}", None], pa.json_()),
    ],
    ids=lambda values: str(values.type),
)
def test_types_that_are_converted_for_daft_are_read_and_appended_to(uri, values):
    rows = pa.table({"c": values})
    pennon.write_dataset(rows, uri)
    frame = pennon.daft.read_lance(uri).where(col("c").not_null())
    appended = pennon.daft.write_lance(frame, uri, mode="append").to_table()
    assert appended == pa.concat_tables([rows, rows[:1]])


def test_a_type_that_daft_lacks_is_read_as_python_objects(uri):
    rows = pa.table({"c": pa.array([Decimal(10**45), None], pa.decimal256(50, 2))})
    pennon.write_dataset(rows, uri)
    assert pennon.daft.read_lance(uri).to_pydict() == rows.to_pydict()


def test_a_read_of_no_columns_is_refused(uri):
    pennon.write_dataset(AWKWARD, uri)
    with pytest.raises(ValueError, match="at least one column"):
        pennon.daft.read_lance(uri, columns=[])


def test_io_config_becomes_storage_options():
    s3 = daft.io.S3Config(endpoint_url="http://127.0.0.1:1", key_id="a", access_key="b")
    config, uri = daft.io.IOConfig(s3=s3), "s3://bucket/table"
    assert ENGINE.storage_options(uri, config, None) == {
        "endpoint_url": "http://127.0.0.1:1",
        "access_key_id": "a",
        "secret_access_key": "b",
    }
    assert ENGINE.storage_options(uri, config, {"region": "r"}) == {"region": "r"}
    assert ENGINE.storage_options(uri, None, None) is None
