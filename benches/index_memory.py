"""Peak memory of a BTREE build over 100M keys in random order.

The build runs in a process of its own, whose peak resident size is the figure. Its spilled runs go
to the temporary folder, which should be on a disk.
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from memory import BATCH_ROWS, alone

import pennon

GOAL_MB = 1000
# Odd, so that multiplying by it scatters the row numbers over 64 bits without a repeat.
SCATTER = np.uint64(0x9E3779B97F4A7C15)


def keys(rows: np.ndarray) -> np.ndarray:
    return (rows.astype(np.uint64) * SCATTER).view(np.int64)


def create(path: str, count: int) -> None:
    def batches() -> Iterator[pa.RecordBatch]:
        for start in range(0, count, BATCH_ROWS):
            yield pa.record_batch({"key": keys(np.arange(start, min(count, start + BATCH_ROWS)))})

    schema = pa.schema([("key", pa.int64())])
    pennon.write_dataset(pa.RecordBatchReader.from_batches(schema, batches()), path)


def build(path: str, count: int) -> None:
    pennon.dataset(path).create_scalar_index("key", "BTREE")


def check(path: str, count: int) -> None:
    """Keys from all over the table are found, and through the index."""
    wanted, costs = keys(np.unique(np.linspace(0, count - 1, 100, dtype=np.int64))).tolist(), []
    condition = f"key IN ({', '.join(map(str, wanted))})"
    found = pennon.dataset(path).to_table(filter=condition, scan_stats_callback=costs.append)
    if found["key"].to_pylist() != wanted or not costs[0].indices_loaded:
        raise ValueError("the index does not find the keys")


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--dir", help="where the table goes")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.dir) as root:
        path = f"{root}/keys"
        alone(create, path, args.rows)
        peak, seconds = alone(build, path, args.rows)
        check(path, args.rows)
    print(f"BTREE of {args.rows:,} rows: {peak:.0f} MB, {seconds:.2f} s; the goal is {GOAL_MB} MB")
    return peak >= GOAL_MB


if __name__ == "__main__":
    sys.exit(main())
