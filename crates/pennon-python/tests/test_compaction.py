"""Compaction's own arguments, its tasks, and indexes that only pylance can build."""

import itertools
import logging
import pickle

import lance
import pyarrow as pa
import pytest

import pennon
from kit.checks import assert_same, file_digests, fragment_ids, ids
from kit.indexed import KINDS, IndexedTable, scan_with_stats
from pennon.file import LanceFileReader
from pennon.optimize import Compaction, CompactionPlan, CompactionTask, RewriteResult

ROWS = 15_000


def sample() -> pa.Table:
    keys = range(ROWS)
    return pa.table(
        {
            "id": keys,
            "holes": [None if key % 7 == 0 else key / 2 for key in keys],
            "text": [f"row {key} of {key % 13}" for key in keys],
            "tags": [None if key % 11 == 0 else list(range(key % 4)) for key in keys],
            "point": [{"x": key, "y": str(key % 3)} for key in keys],
            "vector": pa.FixedSizeListArray.from_arrays(pa.array(range(80 * ROWS), "float32"), 80),
        }
    )


@pytest.mark.parametrize("version", ["2.0", "2.1", "2.2"])
@pytest.mark.parametrize("library", [pennon, lance], ids=["ours", "theirs"])
def test_copied_pages_are_read_by_both_and_verified(uri, library, version):
    data = sample()
    library.write_dataset(data, uri, max_rows_per_file=5000, data_storage_version=version)
    table = pennon.dataset(uri)
    table.add_columns({"twice": "id * 2"})
    table.drop_columns(["text"])
    expected = table.to_table()
    table.optimize.compact_files(compaction_mode="force_binary_copy")
    for each in (pennon, lance):
        assert_same(each.dataset(uri).to_table(), expected)
        assert_same(each.dataset(uri).take([4999, 5000]), expected.slice(4999, 2))
    lance.dataset(uri).validate()
    for predicate in [
        "id = 5001",
        "holes IS NULL",
        "holes > 7000",
        "point.x BETWEEN 4090 AND 8200",
    ]:
        assert ids(table.to_table(filter=predicate)) == ids(
            lance.dataset(uri).to_table(filter=predicate)
        )

    ((file,),) = [fragment.data_files() for fragment in table.get_fragments()]
    assert LanceFileReader(f"{uri}/data/{file.path}").num_rows() == ROWS
    with open(f"{uri}/data/{file.path}", "r+b") as stored:
        stored.seek(file.file_size_bytes // 2)
        stored.write(b"damage")
    with pytest.raises(OSError, match="checksum"):
        pennon.dataset(uri).to_table()


def test_a_copy_falls_back_or_is_refused(uri):
    table = pennon.write_dataset(sample(), uri, max_rows_per_file=5000)
    table.delete("id = 7000")
    expected, files = table.to_table(), file_digests(uri, ".")
    with pytest.raises(ValueError, match="fragment 1 has deleted rows"):
        table.optimize.compact_files(compaction_mode="force_binary_copy")
    with pytest.raises(ValueError, match="compaction_mode"):
        table.optimize.compact_files(compaction_mode="copy")
    assert file_digests(uri, ".") == files
    assert table.optimize.compact_files(compaction_mode="try_binary_copy").fragments_added == 1
    assert_same(lance.dataset(uri).to_table(), expected)


@pytest.mark.parametrize("defer", [False, True])
def test_tasks_pickle_and_commit(uri, defer):
    model = IndexedTable(lance, uri)
    model.create_index(lance, "BTREE")
    table, indexes = pennon.dataset(uri), file_digests(uri, "_indices")
    plan = Compaction.plan(table, {"target_rows_per_fragment": 2000})
    assert pickle.loads(pickle.dumps(plan)) == plan == CompactionPlan.from_json(plan.json())
    assert (plan.num_tasks(), plan.read_version) == (3, table.version)
    assert [fragment.id for fragment in plan.tasks[1].fragments] == [2, 3]
    with pytest.raises(ValueError, match="RewriteResult"):
        RewriteResult.from_json(plan.json())

    tasks = [CompactionTask.from_json(task.json()) for task in plan.tasks[:2]]
    results = [pickle.loads(pickle.dumps(task.execute(table))) for task in tasks]
    assert (len(results[0].original_fragments), len(results[0].new_fragments)) == (2, 1)
    assert results[0].metrics.files_removed == 2
    model.delete(lance, "id % 3 = 0")
    metrics = Compaction.commit(table, results, {"defer_index_remap": defer})
    assert (metrics.fragments_removed, fragment_ids(table)) == (4, [4, 5, 6, 7])
    assert (file_digests(uri, "_indices") == indexes) == defer
    for library in (pennon, lance):
        model.check(library, "BTREE")
    assert Compaction.execute(table, {}).fragments_added == 1


def test_progress_and_budgets(uri):
    table, events = pennon.write_dataset(sample(), uri, max_rows_per_file=5000), []
    table.create_scalar_index("id", "BTREE")
    assert table.optimize.compact_files(max_source_rows=1).fragments_removed == 0
    table.optimize.compact_files(
        max_source_rows=1, source_budget_mode="soft", progress_callback=events.append
    )
    ends = [(event.stage, event.total) for event in events if event.event == "complete"]
    assert ends == [("compacting", ROWS), ("remapping", ROWS)]


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
@pytest.mark.parametrize(
    ("kind", "predicate"),
    [
        ("NGRAM", "contains(text, 'row 1234')"),
        ("FM", "contains(text, 'row 1234')"),
        ("BLOOMFILTER", "text = 'row 12341 of 4'"),
    ],
)
def test_foreign_indexes_keep_working(uri, caplog, kind, predicate, stable):
    theirs = lance.write_dataset(
        sample(), uri, max_rows_per_file=5000, enable_stable_row_ids=stable
    )
    theirs.create_scalar_index("text", kind)
    theirs.create_scalar_index("id", "BTREE")
    theirs.delete("id % 5 = 0")
    expected = ids(theirs.to_table(filter=predicate))
    with caplog.at_level(logging.WARNING, "pennon"):
        assert pennon.dataset(uri).optimize.compact_files().fragments_added == 1
    theirs = lance.dataset(uri)
    assert ids(theirs.to_table(filter=predicate)) == expected != []
    assert ids(theirs.to_table(filter="id BETWEEN 9999 AND 10001")) == [9999, 10_001]
    lost = theirs.stats.index_stats("text_idx")["num_unindexed_rows"] > 0
    assert lost == ("text_idx" in caplog.text)
    if not stable:
        assert not lost
        assert scan_with_stats(lance.dataset(uri), filter=predicate)[1].indices_loaded > 0


def key_ranges(table, column):
    keys = [each.to_table(columns=[column])[column].to_pylist() for each in table.get_fragments()]
    return sorted((min(own), max(own)) for own in keys)


def test_a_clustering_is_kept(uri):
    keys = range(8000)
    table = pennon.write_dataset(pa.table({"id": keys, "key": [k * 37 % 8000 for k in keys]}), uri)
    table.optimize.recluster(by=["key"], target_rows_per_fragment=1000)
    assert table.optimize.compact_files().fragments_removed == 0

    table.delete("id % 5 > 1")
    assert table.optimize.compact_files().fragments_added == 4
    ranges = key_ranges(table, "key")
    assert all(high < low for (_, high), (low, _) in itertools.pairwise(ranges))
    table = pennon.write_dataset(pa.table({"id": [-1], "key": [5]}), uri, mode="append")
    assert table.optimize.compact_files().fragments_removed == 0


@pytest.mark.parametrize("defer", [False, True])
def test_indexes_after_a_recluster_keep_their_cover(uri, defer):
    model = IndexedTable(lance, uri)
    for kind in KINDS:
        model.create_index(lance, kind)
    pennon.dataset(uri).optimize.recluster(by=["shard"], target_rows_per_fragment=1000)
    model.delete(lance, "id % 4 = 0")
    model.append(lance, 100)
    assert pennon.dataset(uri).optimize.compact_files(defer_index_remap=defer).fragments_removed > 0
    assert [index.num_rows_indexed for index in pennon.dataset(uri).describe_indices()] == [
        lance.dataset(uri).count_rows() - 100
    ] * len(KINDS)
    for library, kind in itertools.product((pennon, lance), KINDS):
        model.check_queries(library, kind)
    model.check_used(lance, "BTREE")
