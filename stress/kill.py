"""SIGKILL a writer again and again; the table must keep what was acknowledged."""

import os
import random
import time
from collections import Counter

import common


def write(lib, uri, ops):
    for op in ops:
        yield common.perform(lib, uri, op)


def wait_for_commit(uri):
    """Return as soon as the folder of manifests changes: the riskiest moment."""
    folder = os.path.join(uri, "_versions")
    before, end = os.stat(folder).st_mtime_ns, time.monotonic() + 1
    while os.stat(folder).st_mtime_ns == before and time.monotonic() < end:
        pass


def write_until_killed(child, rng, uri, model, aimed):
    """Return the last acknowledged version, its model, and the operation cut short."""
    ops, models = [], [model]
    for kind in rng.choices(common.KINDS, k=300):
        ops.append(common.draw(rng, models[-1], kind))
        models.append(common.after(models[-1], ops[-1]))
    child.send(write, uri, ops)
    acks = [child.receive(30)]  # The table must accept a write after the last kill.
    time.sleep(rng.uniform(0, 0.2))
    if aimed:
        wait_for_commit(uri)
    if not child.process.is_alive():
        raise common.Failure("crash", f"the writer died by itself: {child.output()}")
    child.kill()
    try:
        while True:
            acks.append(child.receive(30))
    except common.Failure as failure:
        if failure.kind != "crash":
            raise
    done = len(acks)
    child.run.figures["acknowledged"] += done
    return acks[-1], models[done], ops[done] if done < len(ops) else ("idle", {})


def check(child, uri, acked, model, pending):
    """Return the model that the table now equals and its version."""
    version, rows, faults = child.call(common.examine, uri, limit=30)
    if version < acked:
        raise common.Failure("error", f"version {acked} is gone; found {version}")
    if version > acked:
        _, old_rows, _ = child.call(common.examine, uri, acked, limit=30)
        if old_rows != common.model_rows(model):
            raise common.Failure("error", f"version {acked} differs from the model")
        model = common.after(model, pending)
    if rows != common.model_rows(model):
        faults.append("rows differ from the model")
    if faults:
        raise common.Failure("error", f"version {version}, in {pending[0]}: {faults}")
    return model, version


def body(run):
    rng = random.Random(run.args.seed)
    run.figures = dict.fromkeys(["kills", "acknowledged", "at_last", "at_next", "bad"], 0)
    cut = Counter()
    # Each child checks the table that the one before it left, then becomes the writer.
    child, spare = common.Child(run), common.Child(run)
    uri = None
    for number in range(run.args.kills):
        try:
            # Ten kills to a table; every other table has stable row ids.
            if uri is None or number % 10 == 0:
                uri, model = (
                    str(run.dir / f"table-{number}"),
                    dict.fromkeys(range(400), 0),
                )
                child.call(common.create, uri, model, number // 10 % 2 == 1)
            acked, model, pending = write_until_killed(child, rng, uri, model, number % 2)
            run.figures["kills"] += 1
            cut[pending[0]] += 1
            child, spare = spare, common.Child(run)
            model, version = check(child, uri, acked, model, pending)
            op = common.draw(rng, model, "append")
            latest, model = (
                child.call(common.perform, uri, op, limit=30),
                common.after(model, op),
            )
            check(child, uri, latest, model, op)
            run.figures["at_last" if version == acked else "at_next"] += 1
        except common.Failure as failure:
            run.fail(f"kill {number}: {failure}")
            run.figures["bad"] += 1
            child.kill()
            child, spare, uri = spare, common.Child(run), None
    print("killed during:", *(f"{kind}={cut[kind]}" for kind in [*common.KINDS, "idle"]))


if __name__ == "__main__":
    parser = common.options(__doc__)
    parser.add_argument("--kills", type=int, default=40)
    common.main("kill", parser, body)
