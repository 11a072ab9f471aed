"""Rows by id, and the feed of changes."""

from itertools import pairwise

import pyarrow as pa
import pytest

import pennon
from kit.arrays import rng_for
from kit.checks import rejected
from kit.history import LINEAGE, SPILL, History, every, n_plus

STEPS = ["append", "delete", "update", "upsert", "rewrite_columns", "compact", "restore"]


@pytest.mark.parametrize("config", [{}, SPILL], ids=["inline", "spilled"])
def test_changes_turn_one_version_into_another(writer, reader, uri, config):
    rng, history = rng_for("changes", len(config)), History(writer, uri, enable_stable_row_ids=True)
    history.configure(writer, config | {"app.key": "value"})
    for turn in range(12):
        history.random_step((writer, reader)[turn % 2], rng, STEPS)
    table, versions = pennon.dataset(uri), list(history.snapshots)

    def rows(version):
        found = table.checkout_version(version).to_table([*table.schema.names, *LINEAGE])
        return {row["_rowid"]: row for row in found.to_pylist()}

    for begin, end in [*pairwise(versions), (0, 1), (1, table.version)]:
        replica, replaced = rows(begin) if begin else {}, set()
        for row in table.changes(begin, end).read_all().to_pylist():
            kind = row.pop("_change_type")
            assert (row["_rowid"] in replaced) == (kind == "update_postimage")
            if kind.startswith("update"):
                replaced ^= {row["_rowid"]}
            if kind in ("delete", "update_preimage"):
                assert replica.pop(row["_rowid"]) == row
            else:
                assert replica.setdefault(row["_rowid"], row) is row
        assert (replica, replaced) == (rows(end), set())


def test_changes_hold_only_what_changed(uri):
    table = pennon.write_dataset({"id": [1, 2, 3], "n": [0] * 3}, uri, enable_stable_row_ids=True)
    table.delete("id = 1")
    table.update({"n": "5"}, "id = 2")
    table.insert({"id": [4], "n": [9]})
    table.optimize.compact_files()
    found = table.changes(1, columns=["n"]).read_all()
    assert found.column_names == ["n", *LINEAGE, "_change_type"]
    assert sorted(tuple(row.values()) for row in found.to_pylist()) == [
        (0, 0, 1, 1, "delete"),
        (0, 1, 1, 1, "update_preimage"),
        (5, 1, 1, 3, "update_postimage"),
        (9, 3, 4, 4, "insert"),
    ]
    assert len(table.changes(4).read_all()) == 0
    for begin, end in [(3, 2), (1, 99), (-1, 2)]:
        with rejected():
            table.changes(begin, end)


def test_rows_by_id(writer, reader, uri):
    history = History(writer, uri, enable_stable_row_ids=True)
    history.update(writer, {"n": n_plus(1)}, every(3))
    history.delete(writer, every(10))
    table, wanted = reader.dataset(uri), [99, 10, 3, 500, 3, 1]
    assert table._take_rows(wanted, ["id"])["id"].to_pylist() == [99, 3, 3, 1]
    found = table.to_table(["id"], with_row_address=True).to_pydict()
    places = dict(zip(found["id"], found["_rowaddr"], strict=True))
    addresses = table.get_row_addresses(pa.array([*wanted, None]))
    assert addresses.to_pylist() == [places.get(key) for key in [*wanted, None]]
