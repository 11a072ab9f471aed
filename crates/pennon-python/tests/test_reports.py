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


def rows(ds):
    """Every row as a dict, sorted by column k."""
    return sorted(ds.to_table().to_pylist(), key=lambda r: r["k"])


def upsert(ds, source, on="k"):
    builder = ds.merge_insert(on).when_matched_update_all()
    return builder.when_not_matched_insert_all().execute(source)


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


def test_racing_upserts_of_one_new_key(subject, uri):
    """Two upserts from one snapshot both insert the same new key."""
    subject.write_dataset(pa.table({"k": [1], "owner": ["yard"]}), uri)
    early, late = subject.dataset(uri), subject.dataset(uri)
    upsert(early, pa.table({"k": [50, 51], "owner": ["early", "early"]}))
    source = pa.table({"k": [51, 52], "owner": ["late", "late"]})
    try:
        upsert(late, source)
    except (ValueError, OSError, RuntimeError):  # A refusal is fine if a retry works.
        upsert(subject.dataset(uri), source)
    got = [(r["k"], r["owner"]) for r in rows(subject.dataset(uri))]
    assert got == [(1, "yard"), (50, "early"), (51, "late"), (52, "late")]


def test_partial_upsert_on_an_indexed_key_that_is_not_first(subject, uri):
    """An indexed merge matches nothing when its key follows an all-null column."""
    model = [{"toll": None, "k": k, "crew": k % 6} for k in range(40)]
    schema = pa.schema([("toll", pa.int32()), ("k", pa.int64()), ("crew", pa.int64())])
    subject.write_dataset(pa.Table.from_pylist(model, schema), uri)
    subject.dataset(uri).create_scalar_index("k", "BTREE")
    source = pa.table({"toll": pa.array([70, 80], pa.int32()), "k": [9, 33]})
    stats = subject.dataset(uri).merge_insert("k").when_matched_update_all().execute(source)
    model[9]["toll"], model[33]["toll"] = 70, 80
    assert rows(subject.dataset(uri)) == model
    assert stats["num_updated_rows"] == 2


def test_row_ids_are_not_reused_after_restore(subject, uri):
    """Restoring an old version hands out row ids that were already used."""

    def row_ids():
        table = subject.dataset(uri).to_table(with_row_id=True)
        return dict(zip(table["k"].to_pylist(), table["_rowid"].to_pylist(), strict=True))

    subject.write_dataset(pa.table({"k": [10, 11, 12]}), uri, enable_stable_row_ids=True)
    subject.write_dataset(pa.table({"k": [20, 21]}), uri, mode="append")
    before = row_ids()
    subject.dataset(uri, version=1).restore()
    subject.write_dataset(pa.table({"k": [30, 31, 32]}), uri, mode="append")
    after = row_ids()
    assert sorted(after) == [10, 11, 12, 30, 31, 32]
    assert all(after[k] == before[k] for k in (10, 11, 12))
    assert len({after[k] for k in (30, 31, 32)} - set(before.values())) == 3


def test_upsert_stamps_inserted_and_updated_rows_apart(subject, uri):
    """Rows inserted by an upsert get an older version as their creation version."""
    first = pa.table({"k": [1, 2], "tons": [5, 6]})
    subject.write_dataset(first, uri, enable_stable_row_ids=True)
    subject.write_dataset(pa.table({"k": [3, 4], "tons": [7, 8]}), uri, mode="append")
    upsert(subject.dataset(uri), pa.table({"k": [9, 4, 8, 1], "tons": [0, 0, 0, 0]}))
    columns = ["k", "_row_created_at_version", "_row_last_updated_at_version"]
    table = subject.dataset(uri).to_table(columns=columns)
    got = sorted(zip(*(table[c].to_pylist() for c in columns), strict=True))
    assert got == [(1, 1, 3), (2, 1, 1), (3, 2, 2), (4, 2, 3), (8, 3, 3), (9, 3, 3)]


def test_zone_map_with_stable_row_ids(subject, uri):
    """A zone map misses rows beyond the first fragment when row ids are stable."""
    week = [(k // 25) % 3 for k in range(175)]
    data = pa.table({"k": range(175), "week": week})
    subject.write_dataset(data, uri, max_rows_per_file=25, enable_stable_row_ids=True)
    subject.dataset(uri).create_scalar_index("week", "ZONEMAP")
    ds = subject.dataset(uri)
    for w in range(3):
        assert keys(ds, f"week = {w}") == [k for k in range(175) if week[k] == w]


@pytest.mark.parametrize("kind", ["BTREE", "BITMAP"])
def test_index_refresh_forgets_values_replaced_by_an_update(subject, uri, kind):
    """Refreshing an index keeps an updated row under its old value."""
    data = pa.table({"k": range(30), "state": ["moored"] * 30})
    subject.write_dataset(data, uri, max_rows_per_file=12, enable_stable_row_ids=True)
    subject.dataset(uri).create_scalar_index("state", kind)
    subject.dataset(uri).update({"state": "'sailed'"}, where="k >= 8 AND k < 15")
    subject.dataset(uri).optimize.optimize_indices()
    ds = subject.dataset(uri)
    assert keys(ds, "state = 'sailed'") == list(range(8, 15))
    assert keys(ds, "state = 'moored'") == [k for k in range(30) if not 8 <= k < 15]
