"""Kinds of fault that users of Lance tables have met, on small made-up tables.

Expected values come from plain Python, never from the module under test.
"""

import datetime

import pyarrow as pa
import pyarrow.compute as pc
import pytest


def keys(ds, where):
    """Sorted values of column k in the rows that match."""
    return sorted(ds.to_table(columns=["k"], filter=where)["k"].to_pylist())


@pytest.mark.parametrize("version", ["2.1", "2.2"])
def test_one_huge_list_among_empty_lists(subject, uri, version):
    """Encoder panic when one row holds nearly all items of a sparse list column."""
    lists = [[] for _ in range(70_000)]
    lists[41_003] = [(i * 0x9E3779B97F4A7C15) % 2**64 for i in range(66_000)]
    data = pa.table({"pings": pa.array(lists, pa.list_(pa.uint64()))})
    subject.write_dataset(data, uri, data_storage_version=version)
    ds = subject.dataset(uri)
    assert ds.to_table()["pings"].to_pylist() == lists
    picks = [0, 41_002, 41_003, 41_004, 69_999]
    assert ds.take(picks)["pings"].to_pylist() == [lists[i] for i in picks]


def test_append_of_an_all_null_dictionary(subject, uri):
    """Write refused for a dictionary column that holds only nulls."""
    kind = pa.dictionary(pa.int32(), pa.string())
    first, second = ["tug", None, "barge"], [None] * 5
    subject.write_dataset(pa.table({"hull": pa.array(first, kind)}), uri)
    subject.write_dataset(pa.table({"hull": pa.array(second, kind)}), uri, mode="append")
    assert subject.dataset(uri).to_table()["hull"].to_pylist() == first + second


def test_double_quotes_name_a_column(subject, uri):
    """A double-quoted column name is read as text, so the filter matches wrongly."""
    ports = ["Alba", "Brae", "Alba", "Cove", "Brae"]
    subject.write_dataset(pa.table({"k": range(5), "HomePort": ports}), uri)
    ds = subject.dataset(uri)
    assert keys(ds, "\"HomePort\" = 'Brae'") == [1, 4]
    assert keys(ds, "\"HomePort\" <> 'Brae'") == [0, 2, 3]


@pytest.mark.parametrize("unit, zone", [("s", None), ("us", None), ("ms", "UTC")])
def test_arrow_expression_on_timestamps(subject, uri, unit, zone):
    """A timestamp literal in an Arrow expression is read in the wrong unit."""
    start = datetime.datetime(2031, 5, 9, tzinfo=zone and datetime.UTC)
    times = [start + datetime.timedelta(minutes=45 * k) for k in range(30)]
    kind = pa.timestamp(unit, zone)
    subject.write_dataset(pa.table({"k": range(30), "due": pa.array(times, kind)}), uri)
    ds = subject.dataset(uri)
    due, cut = pc.field("due"), pa.scalar(times[11], kind)
    assert keys(ds, due < cut) == list(range(11))
    assert keys(ds, due == cut) == [11]
    assert keys(ds, due > cut) == list(range(12, 30))
