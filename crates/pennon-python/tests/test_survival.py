"""Indexes and branches that pylance made give right answers after pennon's changes."""

from datetime import timedelta

import lance
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import pennon
from kit.checks import assert_same_rows, file_digests, ids


def rows(keys, shift=0):
    points = np.array([[key + shift, key % 7, key % 5, 1] for key in keys], np.float32)
    return pa.table(
        {
            "id": keys,
            "n": [(key + shift) % 50 for key in keys],
            "kind": [f"k{(key + shift) % 4}" for key in keys],
            "spare": keys,
            "point": pa.FixedSizeListArray.from_arrays(points.ravel(), 4),
        }
    )


def patch(table, mode):
    source = rows([3, 120, 121, 299], shift=1000).drop_columns("spare")
    table.merge_insert("id").when_matched_update_all().write_mode(mode).execute(source)


def upsert(table):
    merge = table.merge_insert("id").when_matched_update_all().when_not_matched_insert_all()
    merge.execute(rows([3, 120, 700], shift=1000))


def reshape(table):
    table.add_columns({"twice": "n * 2"})
    table.drop_columns(["spare"])
    table.alter_columns({"path": "n", "data_type": pa.int32()})


def replace_column(table):
    table.drop_columns(["n"])
    table.add_columns({"n": "id % 11"})


def restore(table):
    before = table.version
    table.delete("id < 150")
    table.checkout_version(before).restore()


CHANGES = {
    "delete": lambda table: table.delete("id % 3 = 0 OR id BETWEEN 100 AND 199"),
    "update_indexed": lambda table: table.update({"n": "n + 1", "kind": "'k1'"}, "id % 4 = 0"),
    "update_other": lambda table: table.update({"spare": "0"}, "id % 4 = 0"),
    "upsert": upsert,
    "rewrite_rows": lambda table: patch(table, "rewrite_rows"),
    "rewrite_columns": lambda table: patch(table, "rewrite_columns"),
    "reshape": reshape,
    "replace_column": replace_column,
    "restore": restore,
}


def assert_right_answers(uri):
    truth, table = pennon.dataset(uri).to_table(), lance.dataset(uri)
    assert_same_rows(table.to_table(), truth)
    for sql, wanted in [
        ("n = 3", pc.field("n") == 3),
        ("n >= 20 AND n < 23", (pc.field("n") >= 20) & (pc.field("n") < 23)),
        ("kind = 'k1'", pc.field("kind") == "k1"),
    ]:
        assert ids(table.to_table(filter=sql)) == ids(truth.filter(wanted)), sql
    points = np.array(truth["point"].to_pylist())
    for x in (3.3, 120.3, 1120.3):
        query = np.array([x, 0.1, 0.2, 1])
        nearest = {"column": "point", "q": query, "k": 5, "nprobes": 2}
        closest = np.argsort(((points - query) ** 2).sum(axis=1))[:5]
        found = table.to_table(columns=["id", "_distance"], nearest=nearest)
        assert ids(found) == ids(truth.take(closest))


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
@pytest.mark.parametrize("name", CHANGES)
def test_indexes_survive(uri, name, stable):
    theirs = lance.write_dataset(
        rows(list(range(300))), uri, max_rows_per_file=100, enable_stable_row_ids=stable
    )
    theirs.create_scalar_index("n", "BTREE")
    theirs.create_scalar_index("kind", "BITMAP")
    theirs.create_index("point", "IVF_FLAT", num_partitions=2)
    for step in [
        CHANGES[name],
        lambda table: table.optimize.compact_files(),
        lambda table: table.cleanup_old_versions(timedelta(0), delete_unverified=True),
    ]:
        step(pennon.dataset(uri))
        assert_right_answers(uri)
    names = {index.name for index in lance.dataset(uri).describe_indices()}
    kept = set() if name in ("reshape", "replace_column") else {"n_idx"}
    # The vector index needs a record of the move, unless it has ids or no longer covers a row.
    if not stable and name != "rewrite_columns":
        kept.add("__lance_frag_reuse")
    assert names == {"kind_idx", "point_idx"} | kept
    lance.dataset(uri).optimize.optimize_indices()
    assert_right_answers(uri)


def test_a_branch_survives(uri):
    theirs = lance.write_dataset(rows(list(range(300))), uri, max_rows_per_file=100)
    theirs.create_scalar_index("n", "BTREE")
    theirs.delete("id < 10")
    branch = lance.write_dataset(rows([500]), theirs.create_branch("trial"), mode="append")
    branch.tags.create("on-trial", ("trial", branch.version))
    expected, files = branch.to_table(), file_digests(uri, "tree")

    table = pennon.dataset(uri)
    assert table.tags.list()["on-trial"]["branch"] == "trial"
    with pytest.raises(NotImplementedError):
        table.checkout_version("on-trial")
    table.update({"n": "n + 1"})
    replace_column(table)
    table.optimize.compact_files()
    assert table.cleanup_old_versions(timedelta(0), delete_unverified=True).old_versions > 0

    branch = lance.dataset(uri).checkout_version(("trial", None))
    assert file_digests(uri, "tree") == files
    assert_same_rows(branch.to_table(), expected)
    assert ids(branch.to_table(filter="n = 3")) == [53, 103, 153, 203, 253]
