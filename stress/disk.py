"""Is a commit synced before it is acknowledged? Is a refused write harmless?"""

import importlib
import os
import random
import re
import resource
import shutil
import subprocess
import sys
from pathlib import Path

import common

ROWS = dict.fromkeys(range(400), 0)
PARTS = {
    "data": "data/**/*",
    "deletion": "_deletions/**/*",
    "index": "_indices/**/*",
    "manifest": "_versions/*.manifest",
}


def traced(subject, uri):
    """Runs under strace: commit once in each way, and print the paths each one made."""
    lib, rng, model, seen = (
        importlib.import_module(subject),
        random.Random(0),
        ROWS,
        set(),
    )
    for kind in ["create", *common.KINDS]:
        if kind == "create":
            lib.write_dataset(common.as_table(model), uri)
        else:
            op = common.draw(rng, model, kind)
            common.perform(lib, uri, op)
            model = common.after(model, op)
        os.write(2, b"ACKNOWLEDGED\n")
        made = {
            f"{part}={path}"
            for part, pattern in PARTS.items()
            for path in Path(uri).glob(pattern)
            if path.is_file()
        }
        print(*(made - seen), sep="\t")
        seen |= made


def synced_paths(trace):
    """Paths that were synced, under their final names."""
    synced = set()
    for line in trace.splitlines():
        if found := re.search(r"\bf(?:data)?sync\(\d+<(.*?)>", line):
            synced.add(found[1])
        elif found := re.search(r'\b(?:rename|link)\w*\(.*?"(.*?)".*?"(.*?)"', line):
            if found[1] in synced:
                synced.add(found[2])
            synced.discard(os.path.dirname(found[2]))  # The folder changed again.
    return synced


def count_syncs(run):
    trace, uri = run.dir / "trace", run.dir.resolve() / "traced"
    calls = "trace=fsync,fdatasync,write,/^rename,/^link"
    code = "import sys, disk; disk.traced(*sys.argv[1:])"
    command = ["strace", "-f", "-y", "-o", trace, "-e", calls, sys.executable, "-B"]
    done = subprocess.run(
        ["timeout", "-sKILL", "60", *command, "-c", code, run.args.subject, uri],
        cwd=Path(__file__).parent,
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode:
        raise common.Failure("error", f"the run under strace: {done.stderr[-300:]}")
    tally = {part: [] for part in [*PARTS, "folder"]}
    for made, part_of_trace in zip(
        done.stdout.splitlines(), trace.read_text().split("ACKNOWLEDGED"), strict=False
    ):
        synced = synced_paths(part_of_trace)
        files = [entry.split("=", 1) for entry in made.split("\t") if entry]
        folders = {("folder", os.path.dirname(path)) for _, path in files}
        for part, path in [*files, *folders]:
            tally[part].append(path in synced)
    for part, marks in tally.items():
        run.figures[f"{part}_synced"] = f"{sum(marks)}/{len(marks)}"
        if not (marks and all(marks)):
            run.fail(f"{part}: {marks.count(False)} not synced when acknowledged")


def perform_within(lib, uri, op, size):
    """Do the operation while no file may grow past `size` bytes."""
    old = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, old[1]))
    try:
        return common.perform(lib, uri, op)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, old)


def require(child, uri, model, when):
    _, rows, faults = child.call(common.examine, uri, limit=30)
    if faults or rows != common.model_rows(model):
        raise common.Failure("error", f"{when}: {faults or 'rows differ from the model'}")


def refuse_writes(run):
    rng, child = random.Random(run.args.seed), common.Child(run)
    child.call(common.create, str(run.dir / "base"), ROWS, False)
    run.figures |= dict.fromkeys(["refused", "accepted", "bad"], 0)
    for number in range(run.args.trials):
        uri = str(shutil.copytree(run.dir / "base", run.dir / f"trial-{number}"))
        op = common.draw(rng, ROWS, common.KINDS[number % len(common.KINDS)])
        size = int(2 ** rng.uniform(6, 14))
        try:
            try:
                child.call(perform_within, uri, op, size, limit=30)
                outcome, model = "accepted", common.after(ROWS, op)
            except common.Failure as failure:
                if failure.kind != "error":
                    raise
                outcome, model = "refused", ROWS
            require(child, uri, model, outcome)
            then = common.draw(rng, model, "append")
            child.call(common.perform, uri, then, limit=30)
            require(child, uri, common.after(model, then), "the next write")
        except common.Failure as failure:
            outcome = "bad"
            run.fail(f"{op[0]} within {size} bytes: {failure}")
            child.kill()
            child = common.Child(run)
        run.figures[outcome] += 1
        shutil.rmtree(uri)


def body(run):
    refuse_writes(run)
    count_syncs(run)


if __name__ == "__main__":
    parser = common.options(__doc__)
    parser.add_argument("--trials", type=int, default=120, help="writes under a size limit")
    common.main("disk", parser, body)
