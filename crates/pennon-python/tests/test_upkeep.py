"""pennon remaps, trims and maintains a table, and pylance goes on reading and changing it."""

import os
import pickle
import random
from datetime import timedelta

import lance
import pyarrow as pa
import pytest

from kit.checks import fragment_ids
from kit.indexed import KINDS, IndexedTable

pytestmark = pytest.mark.pennon_only

STEPS = [
    *("append", "delete", "update", "patch", "build", "remap", "trim", "cleanup"),
    *("compact", "defer", "recluster", "recluster", "maintain"),
]


def kinds(report):
    return [step.kind for step in report.steps]


def take_step(subject, table, step, rng):
    dataset, kind = subject.dataset(table.uri), rng.choice(list(KINDS))
    optimize, some = dataset.optimize, f"id % 97 = {rng.randrange(4, 97)} AND id > 200"
    if step == "append":
        table.append(subject, 400)
    elif step == "delete":
        table.delete(subject, f"id % 9 = {rng.randrange(9)} AND id > 200")
    elif step == "update":
        table.update(subject, kind, some)
    elif step == "patch":
        table.patch(subject, kind, f"{some} AND id < 2000")
    elif step == "build":
        every = fragment_ids(dataset)
        chosen = rng.sample(every, rng.randint(1, len(every)))
        dataset.build_index(KINDS[kind].column, kind, fragment_ids=chosen, fragment_group_size=2)
    elif step in ("compact", "defer"):
        optimize.compact_files(target_rows_per_fragment=2500, defer_index_remap=step == "defer")
    elif step == "recluster":
        optimize.recluster(by=[rng.choice(["shard", "id"])], target_rows_per_fragment=1500)
    elif step == "remap":
        optimize.remap_indices(index_names=[table.index_name(k) for k in rng.sample([*KINDS], 4)])
    elif step == "trim":
        optimize.trim_history()
    elif step == "maintain":
        optimize.maintain(target_rows_per_fragment=2000)
    else:
        dataset.cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)


def seeds():
    first, end = os.environ.get("PENNON_MODEL_SEEDS", "0..3").split("..")
    return range(int(first), int(end))


@pytest.mark.parametrize("seed", seeds())
def test_pylance_answers_rightly_after_every_step(subject, uri, seed):
    """Every third table has stable row ids, and every second has pylance's indexes."""
    rng, builder = random.Random(seed), lance if seed % 2 else subject
    table = IndexedTable(subject, uri, enable_stable_row_ids=seed % 3 == 2)
    for kind in KINDS:
        table.commit_segments(builder, kind, [[0, 1, 2], [3, 4]])
    for step in rng.sample(STEPS, len(STEPS)):
        print(step)
        take_step(subject, table, step, rng)
        table.check_rows(lance)
        for kind in KINDS:
            # pylance forgets a text index that covers no fragment.
            described = subject.dataset(uri).describe_indices()
            (index,) = [each for each in described if each.name == table.index_name(kind)]
            if kind != "INVERTED" or index.num_rows_indexed:
                table.check_queries(lance, kind)
    subject.dataset(uri).optimize.maintain()
    lance.dataset(uri).validate()
    for kind in KINDS:
        table.check_queries(lance, kind)
        table.check_fully_covered(lance, kind)


def test_maintain_plans_works_and_rests(subject, uri):
    table = IndexedTable(lance, uri)
    table.create_index(lance, "BTREE")
    table.append(lance, 100)
    dataset, events = subject.dataset(uri), []
    plan = dataset.optimize.maintain(dry_run=True)
    assert kinds(plan) == ["backfill", "compact", "remap", "trim"]
    assert str(plan).startswith('Add fragment 6 (100 rows) to the index "score_idx"')
    assert dataset.latest_version == 3

    assert dataset.optimize.maintain(progress_callback=events.append) == plan
    assert dataset.version == 7
    assert events
    assert str(dataset.optimize.maintain()) == "There is nothing to do."
    table.check(lance, "BTREE")
    # With the history gone, pylance can remap by itself again.
    table.delete(lance, "id % 5 = 0")
    lance.dataset(uri).optimize.compact_files()
    table.check(subject, "BTREE")
    with pytest.raises(ValueError, match="target_rows_per_fragment"):
        dataset.optimize.maintain(target_rows_per_fragment=0)


def test_a_remap_runs_as_tasks_that_pickle(subject, uri):
    table = IndexedTable(lance, uri)
    table.commit_segments(lance, "BITMAP", [[0, 1, 2], [3, 4, 5]])
    lance.dataset(uri).optimize.compact_files(target_rows_per_fragment=4500, defer_index_remap=True)
    dataset = subject.dataset(uri)
    first, second = dataset.optimize.history().rewrites
    assert (first.kind, first.version, first.indexes) == (
        "compaction",
        dataset.version,
        ["colour_idx"],
    )
    assert sorted(each.id for each in first.sources + second.sources) == [*range(6)]

    plan = pickle.loads(pickle.dumps(dataset.optimize.plan_remap()))
    segments = [pickle.loads(pickle.dumps(task.execute(dataset))) for task in plan.tasks]
    assert kinds(dataset.optimize.commit_remap(segments)) == ["remap", "remap"]
    assert kinds(dataset.optimize.trim_history()) == ["trim"]
    assert dataset.optimize.history().rewrites == []
    table.check(lance, "BITMAP")


def test_addresses_are_remapped_as_in_pylance(subject, uri):
    theirs = lance.write_dataset(pa.table({"n": range(40)}), uri, max_rows_per_file=10)
    addresses = [f << 32 | offset for f in range(8) for offset in range(12)]
    addresses = pa.array([None, *addresses], pa.uint64())
    assert subject.dataset(uri).remap_row_addrs(addresses) is None
    for target in (15, 100):
        theirs.delete(f"n % 7 = {target % 7}")
        theirs.optimize.compact_files(target_rows_per_fragment=target, defer_index_remap=True)
        for part in (addresses, addresses[3:20], addresses[:0]):
            assert subject.dataset(uri).remap_row_addrs(part) == theirs.remap_row_addrs(part)
    with pytest.raises(TypeError, match="array of integers"):
        subject.dataset(uri).remap_row_addrs([1])


def test_a_vector_index_keeps_the_history_that_it_needs(subject, uri):
    rng = random.Random(0)
    values = pa.array([rng.random() for _ in range(4000)], pa.float32())
    data = pa.table({"id": range(1000), "v": pa.FixedSizeListArray.from_arrays(values, 4)})
    theirs = lance.write_dataset(data, uri, max_rows_per_file=250)
    theirs.create_index("v", "IVF_FLAT", num_partitions=2)
    theirs.create_scalar_index("id", "BTREE")
    theirs.delete("id % 3 = 0")
    nearest = {"column": "v", "q": [0.5] * 4, "k": 10, "nprobes": 2}
    expected = theirs.to_table(nearest=nearest)

    dataset = subject.dataset(uri)
    report = dataset.optimize.maintain()
    assert kinds(report) == ["compact", "remap"]
    assert '"v_idx" goes on needing the history' in str(report)
    dataset.cleanup_old_versions(older_than=timedelta(0), delete_unverified=True)
    assert lance.dataset(uri).to_table(nearest=nearest, fast_search=True) == expected
