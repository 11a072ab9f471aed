"""Indexed queries before and after a recluster has moved every row.

A cold query opens the table afresh, so that nothing of the index or the row map is cached. A warm
one asks an open table for values that it has not been asked for, after 20 other such queries.
Both versions of the table take turns, and must give the same rows.
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable

import numpy as np
import pyarrow as pa

import pennon

GOALS = {"cold": 3.0, "warm": 1.5}
WARM_UP = 20


def create(path: str, rows: int, destinations: int) -> tuple[int, int]:
    """Gives the versions before and after the move."""
    rng = np.random.default_rng(0)
    columns = {
        "id": np.arange(rows),
        "key": rng.permutation(rows),
        "colour": rng.integers(0, 1000, rows),
        "shard": rng.integers(0, 1 << 30, rows),
    }
    table = pennon.write_dataset(pa.table(columns), path)
    table.create_scalar_index("key", "BTREE")
    table.create_scalar_index("colour", "BITMAP")
    before = table.version
    table.optimize.recluster(by=["shard"], target_rows_per_fragment=rows // destinations)
    return before, pennon.dataset(path).version


def ask(table: pennon.LanceDataset, condition: str, columns: list[str]) -> pa.Table:
    return table.to_table(columns=columns, filter=condition)


def compare(
    path: str, versions: tuple[int, int], conditions: list[str], columns: list[str], cold: bool
) -> list[float]:
    """The median milliseconds of each version."""
    kept = {version: pennon.dataset(path, version=version) for version in versions}
    times: dict[int, list[float]] = {version: [] for version in versions}
    for condition in conditions:
        answers = []
        for version in versions:
            start = time.perf_counter()
            table = pennon.dataset(path, version=version) if cold else kept[version]
            found = ask(table, condition, columns)
            times[version].append(1000 * (time.perf_counter() - start))
            answers.append(found.sort_by("id") if "id" in columns else len(found))
        if answers[0] != answers[1]:
            raise ValueError(f"the answers to {condition} differ")
    return [statistics.median(each[WARM_UP:]) for each in times.values()]


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--destinations", type=int, default=64)
    parser.add_argument("--queries", type=int, default=40)
    parser.add_argument("--dir", help="where the table goes")
    args = parser.parse_args()
    rng, width = np.random.default_rng(1), args.rows // 20
    cases: dict[str, tuple[int, Callable[[int], str]]] = {
        "BTREE point": (args.rows, lambda n: f"key = {n}"),
        "BITMAP, 0.1% of rows": (1000, lambda n: f"colour = {n}"),
        "BTREE range, 5% of rows": (
            args.rows - width,
            lambda n: f"key BETWEEN {n} AND {n + width}",
        ),
    }
    missed = False
    with tempfile.TemporaryDirectory(dir=args.dir) as root:
        versions = create(f"{root}/table", args.rows, args.destinations)
        print(f"{'query':26}{'column':8}{'state':6}{'before':>9}{'after':>9}  ratio  goal")
        for name, (values, condition) in cases.items():
            drawn = rng.choice(values, WARM_UP + args.queries, replace=False)
            conditions = [condition(value) for value in drawn]
            for column in ("_rowid", "id"):
                for state, goal in GOALS.items():
                    times = compare(
                        f"{root}/table", versions, conditions, [column], state == "cold"
                    )
                    ratio = times[1] / times[0]
                    missed |= ratio > goal
                    figures = f"{times[0]:9.3f}{times[1]:9.3f}{ratio:7.2f}{goal:6.1f}"
                    print(f"{name:26}{column:8}{state:6}{figures}", flush=True)
    return missed


if __name__ == "__main__":
    sys.exit(main())
