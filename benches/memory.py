"""Peak memory of merge-insert and compaction, on a table and on one ten times its size.

Each operation runs in a process of its own, whose peak resident size is the figure.
"""

import argparse
import multiprocessing
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

import pennon

BATCH_ROWS = 100_000
CHANGED_ROWS = 20_000


def rows(ids: np.ndarray) -> pa.RecordBatch:
    rng = np.random.default_rng(ids[0])
    text = pa.array(rng.integers(0, 10**15, len(ids))).cast(pa.string())
    numbers = {"n": rng.integers(0, 1000, len(ids)), "x": rng.random(len(ids))}
    return pa.record_batch({"id": ids, "text": text, **numbers})


def create(path: str, count: int) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, count, BATCH_ROWS):
            yield rows(np.arange(start, min(count, start + BATCH_ROWS)))

    source = pa.RecordBatchReader.from_batches(rows(np.arange(1)).schema, batches())
    table = pennon.write_dataset(
        source, path, max_rows_per_file=250_000, enable_stable_row_ids=True
    )
    table.delete("n = 0")


def changed(count: int) -> pa.Table:
    return pa.table(rows(np.arange(CHANGED_ROWS) * (count // CHANGED_ROWS)))


def upsert(path: str, count: int) -> None:
    merge = pennon.dataset(path).merge_insert("id").when_matched_update_all()
    merge.when_not_matched_insert_all().execute(changed(count))


def rewrite_columns(path: str, count: int) -> None:
    merge = pennon.dataset(path).merge_insert("id").when_matched_update_all()
    merge.write_mode("rewrite_columns").execute(changed(count).select(["id", "text"]))


def compact(path: str, count: int) -> None:
    pennon.dataset(path).optimize.compact_files()


def measured(operation: Callable[[str, int], None], path: str, count: int) -> tuple[float, float]:
    """The peak in MB, and the seconds. Unlike `getrusage`, VmHWM owes nothing to the parent."""
    begin = time.perf_counter()
    operation(path, count)
    seconds = time.perf_counter() - begin
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return int(peak) * 1024 / 1e6, seconds


def alone(operation: Callable[[str, int], None], path: str, count: int) -> tuple[float, float]:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(measured, operation, path, count).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=3_000_000, help="in the smaller table")
    parser.add_argument("--dir", help="where the tables go")
    args = parser.parse_args()
    counts = [args.rows, 10 * args.rows]
    with tempfile.TemporaryDirectory(dir=args.dir) as root:
        for count in counts:
            alone(create, f"{root}/{count}", count)
        for operation in (upsert, rewrite_columns, compact):
            figures = []
            for count in counts:
                copy = shutil.copytree(f"{root}/{count}", f"{root}/copy")
                figures.append(alone(operation, copy, count))
                shutil.rmtree(copy)
            cells = "".join(f"{peak:8.0f} MB {seconds:6.2f} s" for peak, seconds in figures)
            print(f"{operation.__name__:16}{cells}{figures[1][0] / figures[0][0]:7.2f}x the memory")


if __name__ == "__main__":
    main()
