"""Manifest bytes and commit time as a table's row lineage fragments, inline beside spilled.

    python benches/lineage.py [--rows 1000000] [--libraries pennon lance] [--folder DIR]

Each library makes the same changes to a table with stable row ids, once with
`lance.row_lineage.spill` off and once with it on and no budget set. After each step this prints the
size of the manifest message and of the whole manifest file, the time of the step, and the median
time of a commit that changes only a setting, which is what the manifest costs every later writer.
"""

import argparse
import importlib
import random
import statistics
import struct
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import pyarrow as pa

SMALL_COMMITS = 5
LINEAGE = ["_rowid", "_row_created_at_version", "_row_last_updated_at_version"]


@dataclass
class Measurement:
    """The state of a table after one step."""

    step: str
    message_bytes: int
    file_bytes: int
    step_seconds: float
    commit_seconds: float


def update(table: Any, remainder: int) -> None:
    table.update({"n": "n + 1"}, where=f"bucket = {remainder}")


def compact(table: Any) -> None:
    table.optimize.compact_files(materialize_deletions_threshold=0.0)


def rewrite_column(table: Any, source: pa.Table) -> None:
    merge = table.merge_insert("id").when_matched_update_all()
    merge.write_mode("rewrite_columns").execute(source)


def steps(rows: int) -> Iterator[tuple[str, Callable[[Any], None]]]:
    """Each step changes a random 1% of the rows, but for the compaction."""
    rng = random.Random(2)
    for number in range(3):
        yield f"update {number + 1}", partial(update, remainder=number)
    yield "compaction", compact
    for number in range(3):
        keys = rng.sample(range(rows), rows // 100)
        source = pa.table({"id": keys, "n": [-1 - number] * len(keys)})
        yield f"column rewrite {number + 1}", partial(rewrite_column, source=source)


def manifest_bytes(root: Path) -> tuple[int, int]:
    """The sizes of the newest manifest's message and file. The newest name sorts first."""
    stored = min((root / "_versions").glob("*.manifest")).read_bytes()
    (position,) = struct.unpack_from("<Q", stored, len(stored) - 16)
    (message,) = struct.unpack_from("<I", stored, position)
    return message, len(stored)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def run(
    library: ModuleType, root: Path, data: pa.Table, spill: bool
) -> tuple[list[Measurement], pa.Table]:
    """The measurements, and the table's final rows with their lineage."""
    table = library.write_dataset(data, str(root), enable_stable_row_ids=True)
    table.update_config({"lance.row_lineage.spill": str(spill).lower()})
    measurements = []
    for name, step in steps(data.num_rows):
        step_seconds = seconds(partial(step, library.dataset(str(root))))
        message, file = manifest_bytes(root)
        table = library.dataset(str(root))
        small = [
            partial(table.update_config, {"tick": f"{name} {n}"}) for n in range(SMALL_COMMITS)
        ]
        commit_seconds = statistics.median(map(seconds, small))
        measurements.append(Measurement(name, message, file, step_seconds, commit_seconds))
    return measurements, library.dataset(str(root)).to_table(["id", "n", *LINEAGE]).sort_by("id")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--libraries", nargs="+", default=["pennon", "lance"])
    parser.add_argument("--folder", type=Path, help="where the tables are made, and removed again")
    args = parser.parse_args()

    ids, buckets = range(args.rows), random.Random(1).choices(range(100), k=args.rows)
    data = pa.table({"id": ids, "bucket": buckets, "n": ids})
    print("| Library | Lineage | After | Message, bytes | File, bytes | Step, ms | Commit, ms |")
    print("| --- | --- | --- | ---: | ---: | ---: | ---: |")
    for name in args.libraries:
        results = []
        for placement in ("inline", "spilled"):
            with tempfile.TemporaryDirectory(dir=args.folder) as folder:
                library, root = importlib.import_module(name), Path(folder) / "table"
                measurements, result = run(library, root, data, placement == "spilled")
            results.append(result)
            for each in measurements:
                print(
                    f"| {name} | {placement} | {each.step} | {each.message_bytes:,} "
                    f"| {each.file_bytes:,} | {1000 * each.step_seconds:.1f} "
                    f"| {1000 * each.commit_seconds:.1f} |",
                    flush=True,
                )
        if not results[0].equals(results[1]):
            raise SystemExit(f"{name}: the inline and the spilled table differ")


if __name__ == "__main__":
    main()
