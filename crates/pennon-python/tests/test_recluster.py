"""What a recluster does about indexes, with pylance as the judge."""

import pickle
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path

import lance
import numpy as np
import pyarrow as pa
import pytest

import pennon
from kit.checks import assert_same_rows, file_digests, fragment_ids, ids
from kit.indexed import KINDS, IndexedTable, coverage

each_builder = pytest.mark.parametrize("builder", [pennon, lance], ids=["pennon", "lance"])


def recluster(uri, by="shard", target=1500, **options):
    return pennon.dataset(uri).optimize.recluster(by, target, **options)


def assert_covered(uri, name):
    for library in (pennon, lance):
        dataset = library.dataset(uri)
        assert set().union(*coverage(dataset, name)) >= set(fragment_ids(dataset))


def check(table, kind):
    assert_covered(table.uri, table.index_name(kind))
    for library in (pennon, lance):
        table.check_queries(library, kind)


@each_builder
@pytest.mark.parametrize("kind", KINDS)
def test_sound_segments_are_mixed_without_writing_a_file(uri, builder, kind):
    table = IndexedTable(builder, uri)
    table.commit_segments(builder, kind, [[0, 1], [2], [3, 4, 5]])
    pennon.dataset(uri).cleanup_old_versions(timedelta(0))
    before = file_digests(uri, "_indices")
    assert recluster(uri).indices_prepared == []
    assert file_digests(uri, "_indices") == before
    check(table, kind)


@pytest.mark.parametrize("kind", KINDS)
def test_partial_coverage_is_backfilled_first(uri, kind):
    table = IndexedTable(lance, uri)
    table.commit_segments(lance, kind, [[0, 1], [3]])
    before, version = file_digests(uri, "_indices"), lance.dataset(uri).version
    assert "would first be backfilled with 4500 rows" in recluster(uri, dry_run=True).notes[0]
    assert (file_digests(uri, "_indices"), lance.dataset(uri).version) == (before, version)
    done = recluster(uri)
    assert done.indices_prepared == [table.index_name(kind)]
    assert "was first backfilled with 4500 rows" in done.notes[0]
    assert [len(part) for part in coverage(lance.dataset(uri), table.index_name(kind))] == [6] * 3
    check(table, kind)


@each_builder
@pytest.mark.parametrize("refreshed", [False, True], ids=["uncovered", "refreshed"])
@pytest.mark.parametrize("kind", KINDS)
def test_outdated_entries_do_not_come_back(uri, builder, kind, refreshed):
    table = IndexedTable(builder, uri)
    table.commit_segments(builder, kind, [[0, 1, 2, 3], [4, 5]])
    table.patch(builder, kind, "id BETWEEN 1500 AND 2999")
    if refreshed:
        builder.dataset(uri).optimize.optimize_indices(num_indices_to_merge=0)
    done = recluster(uri)
    check(table, kind)
    # pylance merges some kinds when it refreshes them, whatever it is asked.
    if builder is pennon or not refreshed:
        assert "outdated entries" in done.notes[0]


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
def test_overlays_are_folded_in_and_undo_a_clustering(uri, stable, monkeypatch):
    monkeypatch.setenv("LANCE_ENABLE_UNSTABLE_DATA_OVERLAY_FILES", "1")
    data = pa.table({"id": range(400), "n": [key * 37 % 400 for key in range(400)]})
    table = pennon.write_dataset(data, uri, max_rows_per_file=100, enable_stable_row_ids=stable)
    table.create_scalar_index("n", "BTREE")

    def overlay(value):
        table = pennon.dataset(uri)
        fragment = table.get_fragments()[0]
        row = fragment.to_table(["id", "n"], limit=1, with_row_address=True)
        with fragment.write_overlay(["n"]) as cells:
            cells.write_batch(pa.table({"_rowaddr": row["_rowaddr"], "n": [value]}))
            table.commit(table, pennon.LanceOperation.DataOverlay([cells.finish()]), table.version)
        return row["id"][0].as_py(), row["n"][0].as_py()

    key, old = overlay(1000)
    recluster(uri, "n", 100)
    for library in (pennon, lance):
        dataset = library.dataset(uri)
        assert ids(dataset.to_table(filter="n = 1000")) == [key]
        assert dataset.count_rows(f"n = {old}") == 0
        assert key in ids(dataset.get_fragments()[-1].to_table())
    if stable:  # A table that records moves takes no overlay.
        overlay(2000)
        assert recluster(uri, "n", 100).fragments_kept == 3


@each_builder
def test_a_clustering_is_remembered_through_other_changes(uri, builder):
    table = IndexedTable(pennon, uri)
    table.create_index(pennon, "BTREE")
    recluster(uri, "score")
    table.delete(builder, "id % 11 = 0")
    table.append(builder, 2000)
    builder.dataset(uri).add_columns({"twice": "id * 2"})
    builder.dataset(uri).drop_columns(["twice"])
    before = file_digests(uri, "_indices")
    done = recluster(uri, "score")
    assert (done.fragments_kept, done.rows_rewritten) == (6, 2000)
    assert file_digests(uri, "_indices") == before
    table.patch(builder, "BTREE", "id = 1")
    assert recluster(uri, "score").fragments_kept == 7
    assert recluster(uri, "score", full=True).fragments_kept == 0
    for library in (pennon, lance):
        table.check_rows(library)
        table.check_queries(library, "BTREE")


def test_with_stable_row_ids_only_address_indexes_lose_rows(uri):
    table = IndexedTable(pennon, uri, enable_stable_row_ids=True)
    table.commit_segments(pennon, "BITMAP", [[0, 1], [2]])
    table.create_index(pennon, "ZONEMAP")
    done = recluster(uri)
    assert (done.indices_prepared, done.indices_uncovered) == (["colour_idx"], ["tick_idx"])
    assert "until it is optimised" in done.notes[-1]
    check(table, "BITMAP")
    assert file_digests(uri, "_fri") == {}


@pytest.mark.parametrize("stable", [False, True], ids=["addresses", "stable_ids"])
@pytest.mark.parametrize("later", ["unindexed", "second_segment", "patched"])
def test_a_vector_index_keeps_every_row_that_it_had(uri, stable, later):
    vectors = np.random.default_rng(0).random((1600, 8), np.float32)

    def rows(keys, values):
        column = pa.FixedSizeListArray.from_arrays(values.ravel(), 8)
        return pa.table({"id": keys, "shard": keys % 16, "vector": column})

    data = rows(np.arange(1600), vectors)
    options = {"max_rows_per_file": 400, "enable_stable_row_ids": stable}
    theirs = lance.write_dataset(data.slice(0, 1200), uri, **options)
    theirs.create_index("vector", "IVF_FLAT", num_partitions=4)
    theirs = lance.write_dataset(data.slice(1200), uri, mode="append")
    probes = [vectors[key].copy() for key in (0, 700, 1300)]
    if later == "patched":
        vectors = np.concatenate([vectors[:400] + 5, vectors[400:]])
        merge = theirs.merge_insert("id").when_matched_update_all().write_mode("rewrite_columns")
        merge.execute(rows(np.arange(400), vectors[:400]).select(["id", "vector"]))
    if later != "unindexed":
        lance.dataset(uri).optimize.optimize_indices(num_indices_to_merge=0)
    before = lance.dataset(uri).stats.index_stats("vector_idx")["num_unindexed_rows"]
    files = file_digests(uri, "_indices")

    done = recluster(uri, target=200)
    apart = stable or later != "second_segment"
    assert len(done.notes) == 1
    assert ("2 separate groups" if apart else "index_stats()") in done.notes[0]
    theirs = lance.dataset(uri)
    assert file_digests(uri, "_indices") == files
    covered = set().union(*coverage(theirs, "vector_idx"))
    lacking = [each for each in theirs.get_fragments() if each.fragment_id not in covered]
    assert sum(each.count_rows() for each in lacking) == before
    for probe in probes:
        found = theirs.to_table(nearest={"column": "vector", "q": probe, "k": 5, "nprobes": 4})
        expected = np.linalg.norm(vectors - probe, axis=1).argsort()[:5]
        assert found["id"].to_pylist() == expected.tolist()


def test_an_index_that_could_not_follow_is_a_refusal(uri):
    data = pa.table({"id": range(100), "text": [f"word {key}" for key in range(100)]})
    lance.write_dataset(data, uri).create_scalar_index("text", "FM")
    with pytest.raises(NotImplementedError, match=r"text_idx.*drop it"):
        recluster(uri, "id", 10)
    assert lance.dataset(uri).version == 2


def test_keys_may_be_members_of_structs_but_not_whole_ones(uri):
    places = [None if key % 7 == 0 else {"x": key % 4} for key in range(200)]
    data = pa.table({"id": range(200), "place": places})
    pennon.write_dataset(data, uri)
    with pytest.raises(ValueError, match="one plain value"):
        recluster(uri, "place")
    recluster(uri, "place.x", 40)
    assert_same_rows(lance.dataset(uri).to_table(), data)
    assert lance.dataset(uri).get_fragments()[-1].count_rows("place IS NULL") == 29


def test_plans_tasks_and_outputs_pickle(uri):
    table = IndexedTable(pennon, uri)
    table.create_index(pennon, "BTREE")

    def sent(value):
        return pickle.loads(pickle.dumps(value))

    plan = sent(pennon.dataset(uri).optimize.plan_recluster(["shard"], 1000, num_tasks=3))
    assert [task.num_ranges for task in plan.tasks] == [3, 3, 3]
    events = []

    def work(task):
        dataset = pennon.dataset(uri)
        return sent(task.execute(dataset, memory_limit=1, progress_callback=events.append))

    with ThreadPoolExecutor() as pool:
        outputs = list(pool.map(work, plan.tasks))
    assert {event.stage for event in events} == {"reading", "writing"}
    table.delete(lance, "id % 3 = 0")
    dataset = pennon.dataset(uri)
    with pytest.raises(ValueError, match="no output"):
        plan.commit(dataset, outputs[1:])
    assert plan.commit(dataset, outputs).fragments_added == len(dataset.get_fragments()) == 9
    table.check_rows(lance)
    check(table, "BTREE")
    lance.dataset(uri).validate()


def test_an_interrupted_recluster_leaves_no_file(uri):
    pennon.write_dataset(pa.table({"id": range(50_000)}), uri)
    before = file_digests(uri, "")

    def interrupt(event):
        if event.stage == "writing" and event.completed > 1000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        recluster(uri, "id", 50, progress_callback=interrupt)
    # Writers that were under way finish on their own threads, and the last one sweeps.
    for _ in range(600):
        if sum(path.is_file() for path in Path(uri).rglob("*")) == len(before):
            break
        time.sleep(0.1)
    assert file_digests(uri, "") == before
