"""What may happen to a table between the plan of a recluster or a compaction and its commit."""

import dataclasses
import shutil
from datetime import timedelta
from pathlib import Path

import lance
import pyarrow as pa
import pytest
from lance.file import LanceFileReader, LanceFileWriter

import pennon
from kit.checks import assert_same_rows
from pennon.commit import CommitConflictError
from pennon.optimize import Compaction

ROWS = pa.table({"id": range(60), "text": [f"word {key % 7}" for key in range(60)]})
ROWS = ROWS.append_column("n", pa.array([key if key % 10 else None for key in range(60)]))


def recluster(table, worker):
    plan = table.optimize.plan_recluster("text", 20, num_tasks=2)
    outputs = [task.execute(worker) for task in plan.tasks]
    return lambda: plan.commit(table, outputs)


def compact(table, worker):
    plan = Compaction.plan(table, {"defer_index_remap": True})
    results = [task.execute(worker) for task in plan.tasks]
    return lambda: Compaction.commit(table, results)


each_rewrite = pytest.mark.parametrize("rewrite", [recluster, compact])


@pytest.fixture
def table(uri):
    return pennon.write_dataset(ROWS, uri, max_rows_per_file=20)


def assert_refused(commit, uri, error, words):
    version = lance.dataset(uri).version
    with pytest.raises(error, match=words):
        commit()
    assert lance.dataset(uri).version == version
    assert_same_rows(lance.dataset(uri).to_table().sort_by("id"), ROWS)


@each_rewrite
def test_a_cleanup_takes_the_outputs(table, uri, rewrite):
    commit = rewrite(table, table)
    table.cleanup_old_versions(timedelta(0), delete_unverified=True)
    assert_refused(commit, uri, ValueError, "is missing.*run the task again")


@each_rewrite
def test_the_tasks_ran_on_a_copy(table, uri, tmp_path, rewrite):
    copy = pennon.dataset(shutil.copytree(uri, tmp_path / "copy"))
    assert_refused(rewrite(table, copy), uri, ValueError, "is missing.*another copy")


def test_the_row_map_is_cut_short_or_gone(table, uri):
    commit = recluster(table, table)
    (path,) = Path(uri).glob("_fri/*/*")
    path.write_bytes(path.read_bytes()[:-1])
    assert_refused(commit, uri, OSError, "stable_partition.lance.*another size")
    path.unlink()
    assert_refused(commit, uri, ValueError, "stable_partition.lance is missing")


@each_rewrite
def test_a_cleanup_takes_the_planned_version(table, uri, rewrite):
    commit = rewrite(table, table)
    table.update_config({"owner": "ops"})
    table.cleanup_old_versions(timedelta(0))
    assert_refused(commit, uri, CommitConflictError, "version 1 was cleaned up")


@each_rewrite
def test_an_index_arrives_that_could_not_follow(table, uri, rewrite):
    table.optimize.recluster("id", 60)
    table.delete("id >= 20")
    table.insert(ROWS[20:])
    commit = rewrite(table, table)
    lance.dataset(uri).create_scalar_index("text", "FM")
    assert_refused(commit, uri, CommitConflictError, '"text_idx", which could not follow')
    # pylance uses such an index only once the history is gone.
    pennon.dataset(uri).optimize.trim_history()
    assert lance.dataset(uri).stats.index_stats("text_idx")["num_unindexed_rows"] == 0


def test_a_segment_too_old_to_merge_is_built_again(table, uri):
    theirs = lance.dataset(uri)
    segment = theirs.create_index_uncommitted("n", "ZONEMAP", fragment_ids=[0, 1])
    # Zone maps once had no set of null rows.
    (path,) = Path(uri, "_indices", segment.uuid).iterdir()
    zones = LanceFileReader(str(path)).read_all().to_table()
    settings = {k: v for k, v in zones.schema.metadata.items() if k != b"null_bitmap"}
    with LanceFileWriter(str(path), zones.schema.with_metadata(settings)) as writer:
        writer.write_batch(zones.replace_schema_metadata(settings))
    table.commit_existing_index_segments("n_idx", "n", [dataclasses.replace(segment, files=None)])

    assert table.optimize.recluster("text", 20).indices_prepared == ["n_idx"]
    for library in (pennon, lance):
        assert library.dataset(uri).count_rows("n >= 15 AND n < 45") == 27
        assert library.dataset(uri).count_rows("n IS NULL") == 6
    assert table.stats.index_stats("n_idx")["num_unindexed_rows"] == 0


@pytest.mark.parametrize("segments", [[[0, 1, 2]], [[0, 1]], [[0], [1, 2]]], ids=str)
def test_a_note_warns_of_segments_that_pylance_cannot_count(table, uri, segments):
    for fragments in segments:
        table.build_index("id", "BTREE", fragment_ids=fragments)
    shared = segments != [[0, 1, 2]]
    for dry_run in (True, False):
        notes = table.optimize.recluster("text", 20, dry_run=dry_run).notes
        assert any("index_stats() crashes" in note for note in notes) == shared
    table.optimize.optimize_indices()
    assert lance.dataset(uri).stats.index_stats("id_idx")["num_indexed_rows"] == 60
