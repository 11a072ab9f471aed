"""Four processes write to one table; no acknowledged write may be lost or doubled."""

import random
import re
from collections import Counter, defaultdict

import common

WORKERS = 4
# Ids: rows that all increment, rows that all upsert, and where the ids start that all
# upsert but nobody has written yet. Each worker also has a range of its own.
COUNTERS, SHARED, UNWRITTEN = range(4), range(10, 20), 1000
WRITES = ["append", "upsert_own", "upsert_shared", "upsert_new", "update", "delete"]
KINDS = [*WRITES, "compact", "index"]
CONFLICT = re.compile("conflict|too many concurrent writers", re.IGNORECASE)


def own_range(worker):
    return range((worker + 1) * 10**6, (worker + 2) * 10**6)


def plan(rng, worker, rounds):
    """Each round has every kind once. Every value written is different."""
    own, unused = list(own_range(worker)[:50]), iter(own_range(worker)[50:])
    ops = []
    for number in range(rounds):
        for kind in rng.sample(KINDS, len(KINDS)):
            if kind in ("append", "upsert_own"):
                new = [next(unused) for _ in range(4)]
                arg = new + (rng.sample(own, 3) if kind == "upsert_own" else [])
                own += new
            elif kind == "upsert_shared":
                arg = rng.sample(SHARED, 4)
            elif kind == "upsert_new":
                arg = [UNWRITTEN + number]  # The same id for all workers this round.
            elif kind == "update":
                arg = [rng.choice(COUNTERS)]
            elif kind == "delete":
                arg = [own.pop(rng.randrange(len(own))) for _ in range(2)]
            else:
                arg = rng.choice(common.INDEXES)
            if kind.startswith(("append", "upsert")):
                arg = {key: rng.getrandbits(60) for key in arg}
            ops.append((kind, arg))
    return ops


def work(lib, uri, ops, primary_key):
    """Return, for each operation, its version or the text of its error."""
    outcomes = []
    for op in ops:
        try:
            outcomes.append(common.perform(lib, uri, op, primary_key))
        except Exception as error:
            outcomes.append(common.describe(error))
    return outcomes


def compare(run, model, rows):
    found = defaultdict(list)
    for key, _, n in rows:
        found[key].append(n)
    for key in sorted(found.keys() | model.keys()):
        want, got = [model[key]] if key in model else [], found[key]
        if got == want:
            continue
        too_high = key in COUNTERS and got > want
        fault = "doubled" if len(got) > 1 or too_high else "lost"
        if len(got) > 1 and UNWRITTEN <= key < own_range(0).start:
            fault = "doubled_new_ids"
        run.figures[fault] += 1
        if run.figures[fault] <= 3:
            run.fail(f"{fault}: id {key} should have n={want}, has n={got}")


def race(run, workers, rng, stable, tally):
    uri = str(run.dir / f"stable-{stable}")
    # Without a declared key, pylance workers would double new ids among themselves.
    keyed = run.args.primary_key or run.args.mixed
    ids = [*COUNTERS, *SHARED, *(i for w in range(WORKERS) for i in own_range(w)[:50])]
    model = dict.fromkeys(ids, 0)
    workers[-1].call(common.create, uri, model, stable, keyed)
    plans = [plan(rng, w, run.args.rounds) for w in range(WORKERS)]
    acked = []
    for start in range(0, len(plans[0]), len(KINDS)):
        batches = [ops[start : start + len(KINDS)] for ops in plans]
        for worker, ops in zip(workers, batches, strict=False):
            worker.send(work, uri, ops, keyed)
        for worker, ops in zip(workers, batches, strict=False):
            for op, outcome in zip(ops, worker.receive(), strict=False):
                if isinstance(outcome, int):
                    result = "acknowledged"
                    acked.append((outcome, op))
                else:
                    result = "conflicts" if CONFLICT.search(outcome) else "errors"
                tally[op[0]][result] += 1
                run.figures[result] += 1
                if result == "errors" and run.figures[result] <= 3:
                    run.fail(f"{op[0]}: {outcome[:300]}")

    # The table must equal the acknowledged writes, replayed in version order.
    for _, op in sorted(acked, key=lambda pair: pair[0]):
        model = common.after(model, op)
    _, rows, faults = workers[-1].call(common.examine, uri)
    compare(run, model, rows)
    if run.args.mixed:
        _, other_rows, other_faults = workers[0].call(common.examine, uri)
        faults += [f"pylance: {fault}" for fault in other_faults]
        faults += ["pylance reads other rows"] if other_rows != rows else []
    for fault in faults:
        run.figures["bad_reads"] += 1
        run.fail(f"stable row ids {stable}: {fault}")


def body(run):
    rng, tally = random.Random(run.args.seed), defaultdict(Counter)
    outcomes = ["acknowledged", "conflicts", "errors"]
    faults = ["lost", "doubled", "doubled_new_ids", "bad_reads"]
    run.figures = dict.fromkeys(outcomes + faults, 0)
    workers = [
        common.Child(run, "lance" if run.args.mixed and w < WORKERS // 2 else None)
        for w in range(WORKERS)
    ]
    for stable in (False, True):
        race(run, workers, rng, stable, tally)
    for kind in KINDS:
        print(f"{kind:14}", *(f"{name}={tally[kind][name]}" for name in outcomes))
        if kind in WRITES and not tally[kind]["acknowledged"]:
            run.fail(f"no {kind} ever went through")


if __name__ == "__main__":
    parser = common.options(__doc__)
    parser.add_argument("--rounds", type=int, default=12, help="each is 8 writes a worker")
    parser.add_argument("--mixed", action="store_true", help="half the workers use pylance")
    parser.add_argument("--primary-key", action="store_true", help="declare id as the key")
    common.main("race", parser, body)
