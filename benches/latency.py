"""Time pennon beside pylance on an S3 server whose every answer is delayed.

Needs MinIO's `minio` on PATH or in PENNON_MINIO. Each library has its own process and its own
table, and they take turns. The delay comes from a proxy in Python, which also limits bandwidth.

A cold case opens the table afresh, and a warm one uses a dataset that has scanned it. `requests`
counts all that a case causes, in the background too. `trips` is the longest chain of them that did
not overlap before the call returned, so a busy machine raises it.
"""

import argparse
import functools
import importlib
import multiprocessing
import os
import random
import statistics
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

sys.path.insert(0, str(Path(__file__).parents[1] / "crates/pennon-python/tests"))
s3 = importlib.import_module("kit.s3")

LIBRARIES = ["pennon", "lance"]


@functools.cache
def data(rows: int) -> pa.Table:
    rng = random.Random(0)
    return pa.table(
        {
            "id": range(rows),
            "group": [rng.randrange(100) for _ in range(rows)],
            "value": [rng.random() for _ in range(rows)],
            "text": [f"item {rng.randrange(10**9)} of {rng.randrange(50)}" for _ in range(rows)],
        }
    )


class Work:
    """One library's side. A case gives rows or a table, which both libraries must agree on."""

    def __init__(self, library: str, port: int, rows: int) -> None:
        self.library, self.rows = importlib.import_module(library), rows
        self.uri, self.storage = f"s3://tables/{library}", {"storage_options": s3.options(port)}
        self.random = random.Random(1)
        self.write().create_scalar_index("id", "BTREE")
        self.ds = self.open()
        self.answer = self.ds.to_table()
        self.ds.to_table(filter=self.key())

    def open(self):
        return self.library.dataset(self.uri, **self.storage)

    def write(self, suffix: str = ""):
        settings = {"mode": "overwrite", "max_rows_per_file": self.rows // 4 + 1, **self.storage}
        return self.library.write_dataset(data(self.rows), self.uri + suffix, **settings)

    def some(self, count: int) -> list[int]:
        return self.random.sample(range(self.rows), count)

    def key(self) -> str:
        return f"id = {self.some(1)[0]}"


CASES = {
    "cold take of 1 row": lambda w: w.open().take(w.some(1)),
    "warm take of 1 row": lambda w: w.ds.take(w.some(1)),
    "warm take of 100 rows": lambda w: w.ds.take(w.some(100)),
    "cold index lookup": lambda w: w.open().to_table(filter=w.key()),
    "warm index lookup": lambda w: w.ds.to_table(filter=w.key()),
    "cold filter": lambda w: w.open().to_table(filter="`group` = 7"),
    "warm filter": lambda w: w.ds.to_table(filter="`group` = 7"),
    "cold scan": lambda w: w.open().to_table(),
    "warm scan": lambda w: w.ds.to_table(),
    "write": lambda w: w.write("-copy"),
    "delete 1 row": lambda w: (w.ds.delete(w.key()), w.ds)[1],
    "append 100 rows": lambda w: (w.ds.insert(data(w.rows).slice(0, 100)), w.ds)[1],
    "cold lookup after those": lambda w: w.open().to_table(filter=w.key()),
    "cold scan after those": lambda w: w.open().to_table(),
}
work = functools.cache(Work)


def run(case: str, *side) -> tuple[float, float]:
    """When the case began and ended, by the clock that all processes share."""
    own, start = work(*side), time.monotonic()
    own.answer = CASES[case](own)
    end = time.monotonic()
    if own.library.__name__ == "pennon":
        own.library._native.settle()
    return start, end


def summary(*side) -> tuple[int, int]:
    """Of the last answer. The first call prepares the table."""
    answer = work(*side).answer
    rows = answer if isinstance(answer, pa.Table) else answer.to_table(columns=["id"])
    return rows.num_rows, pc.sum(rows["id"]).as_py()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--latency", type=float, default=20, help="milliseconds")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if not s3.program():
        parser.error("put minio on PATH, or name it in PENNON_MINIO")
    os.environ.update(LANCE_LOG="error", AWS_EC2_METADATA_DISABLED="true", NO_PROXY=s3.HOST)

    spawn = multiprocessing.get_context("spawn")
    with s3.server() as port, s3.Proxy(port) as proxy:
        pools = {library: ProcessPoolExecutor(1, spawn) for library in LIBRARIES}

        def ask(library: str, function, *case: str):
            return pools[library].submit(function, *case, library, proxy.port, args.rows).result()

        for library in LIBRARIES:
            ask(library, summary)
        proxy.delay = args.latency / 1000
        print(
            f"{'':24}" + "".join(f"{n + ' ms':>12} requests  trips" for n in LIBRARIES) + "  ratio"
        )
        for case in CASES:
            figures = {library: [] for library in LIBRARIES}
            for turn in range(args.rounds + 1):
                answers = {}
                for library in LIBRARIES[:: -1 if turn % 2 else 1]:
                    proxy.take_counts()
                    start, end = ask(library, run, case)
                    figures[library].append(((end - start) * 1000, *proxy.take_counts(end)))
                    answers[library] = ask(library, summary)
                if len(set(answers.values())) > 1:
                    raise ValueError(f"{case}: answers differ: {answers}")
            medians = [
                [statistics.median(each) for each in zip(*runs[1:], strict=True)]
                for runs in figures.values()
            ]
            cells = "".join(f"{ms:12.1f}{calls:9.0f}{trips:7.0f}" for ms, calls, trips in medians)
            print(f"{case:24}{cells}{medians[1][0] / medians[0][0]:7.2f}", flush=True)
        for pool in pools.values():
            pool.shutdown()


if __name__ == "__main__":
    main()
