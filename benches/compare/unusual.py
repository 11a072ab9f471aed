"""Cases beside the usual ones, in which pennon must only be no slower than pylance.

They run when their group is named: `foreign`, `cold`, `readers` or `shapes`. `cold` drops the
table from the page cache first, so give it a `--dir` on a disk.
"""

import functools
import importlib
import os
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import workloads as w
from numpy.random import Generator
from workloads import Outcome

GROUPS = ("foreign", "cold", "readers", "shapes")
THREADS = 16


@functools.cache
def by_pylance(name: str) -> str:
    path = w.fresh(f"foreign-{name}")
    importlib.import_module("lance").write_dataset(w.source(name), path)
    return path


@functools.cache
def half_deleted(name: str) -> str:
    path = w.copy_of(w.stored(name), "halved")
    w.lib.dataset(path).delete("l_partkey % 2 = 0")
    return path


def evicted(name: str) -> str:
    """A copy under a new name, so that no session knows it, and in no cache of the kernel's."""
    path = w.copy_of(w.stored(name))
    for file in filter(Path.is_file, Path(path).rglob("*")):
        with file.open("rb") as stored:
            os.fsync(stored.fileno())
            os.posix_fadvise(stored.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    return path


def scan(table: Any, name: str, predicate: Any, rng: Generator) -> Outcome:
    path = table(name)
    figure, tables = w.timed(lambda _: w.read(w.open_table(path), None, predicate))
    return figure, w.digest(tables)


def take(table: Any, name: str, count: int, calls: int, rng: Generator) -> Outcome:
    handle = w.open_table(table(name))
    requests = [sorted(rng.choice(handle.count_rows(), count, replace=False)) for _ in range(calls)]
    figure, tables = w.timed(handle.take, [list(map(int, rows)) for rows in requests])
    return figure, w.digest(tables)


def readers(lookups: bool, rng: Generator) -> Outcome:
    """The time for each of many small reads that share one dataset."""
    handle = w.indexed("lineitem", "l_partkey", "BTREE")

    def read(key: int) -> Any:
        if lookups:
            return handle.to_table(columns=["id"], filter=f"l_partkey = {key}")
        return handle.take([key * 100])

    keys = rng.integers(1, len(w.source("lineitem")) // 100, 800).tolist()
    with ThreadPoolExecutor(THREADS) as pool:
        figure, (tables,) = w.timed(lambda _: list(pool.map(read, keys)))
    return figure / len(keys), w.digest(tables)


for each in ("lineitem", "flights", "documents"):
    w.case(f"foreign_scan_{each}", "foreign", 1, scan, by_pylance, each, None)
    w.case(f"foreign_take_{each}", "foreign", 1, take, by_pylance, each, 1, 200)
w.case("foreign_take_1000", "foreign", 1, take, by_pylance, "lineitem", 1000, 5)
w.case("foreign_filter", "foreign", 1, scan, by_pylance, "lineitem", w.ONE_WEEK)

w.case("disk_write", "cold", 1, w.write_case, "lineitem")
w.case("disk_append", "cold", 1, w.append_case)
w.case("cold_scan", "cold", 1, scan, evicted, "lineitem", None)
w.case("cold_filter", "cold", 1, scan, evicted, "lineitem", w.ONE_WEEK)
w.case("cold_take_1", "cold", 1, take, evicted, "lineitem", 1, 20)
w.case("cold_take_1000", "cold", 1, take, evicted, "lineitem", 1000, 1)

w.case("readers_take", "readers", 1, readers, False)
w.case("readers_lookup", "readers", 1, readers, True)

for each in ("wide", "nested", "blobs"):
    w.case(f"write_{each}", "shapes", 1, w.write_case, each)
    w.case(f"scan_{each}", "shapes", 1, scan, w.stored, each, None)
    w.case(f"take_{each}", "shapes", 1, take, w.stored, each, 10, 10)
w.case("scan_half_deleted", "shapes", 1, scan, half_deleted, "lineitem", None)
w.case("take_half_deleted", "shapes", 1, take, half_deleted, "lineitem", 10, 20)
