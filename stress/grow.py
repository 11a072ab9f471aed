"""Measure metadata bytes and peak memory at one size and at ten times that size."""

import shutil

import numpy as np
import pyarrow as pa

import common

BATCH, KEY_BYTES, FLOATS = 5000, 128, 32
SCHEMA = pa.schema(
    [
        ("id", pa.int64()),
        ("key", pa.string()),
        ("vector", pa.list_(pa.float32(), FLOATS)),
    ]
)


def batches(rows, salt):
    """Random rows, about 270 bytes each, made one batch at a time."""
    rng = np.random.default_rng(salt)
    for start in range(0, rows, BATCH):
        count = min(BATCH, rows - start)
        letters = rng.integers(97, 123, count * KEY_BYTES, dtype=np.uint8)
        offsets = np.arange(count + 1, dtype=np.int32) * KEY_BYTES
        keys = pa.StringArray.from_buffers(count, pa.py_buffer(offsets), pa.py_buffer(letters))
        floats = rng.random(count * FLOATS, dtype=np.float32)
        vectors = pa.FixedSizeListArray.from_arrays(floats, FLOATS)
        yield pa.record_batch([np.arange(start, start + count), keys, vectors], schema=SCHEMA)


def write(lib, uri, rows, salt):
    reader = pa.RecordBatchReader.from_batches(SCHEMA, batches(rows, salt))
    return lib.write_dataset(reader, uri, max_rows_per_file=50_000).count_rows() == rows


def scan(lib, uri, rows, _salt):
    count = total = 0
    for batch in lib.dataset(uri).to_batches():
        count += batch.num_rows
        total += int(batch["id"].to_numpy().sum())
    return (count, total) == (rows, rows * (rows - 1) // 2)


def btree(lib, uri, _rows, _salt):
    lib.dataset(uri).create_scalar_index("key", "BTREE")
    return lib.dataset(uri).version > 1


def compact(lib, uri, _rows, _salt):
    before = lib.dataset(uri).version
    lib.dataset(uri).optimize.compact_files(target_rows_per_fragment=1 << 20)
    return lib.dataset(uri).version > before


def intact(lib, uri, rows, salt):
    key = next(batches(rows, salt))["key"][7].as_py()
    found = lib.dataset(uri).to_table(filter=f"key = '{key}'")["id"].to_pylist()
    return found == [7] and scan(lib, uri, rows, salt)


def with_fragments(lib, uri, count):
    rows = common.as_table(dict.fromkeys(range(count * 10), 0))
    return lib.write_dataset(rows, uri, max_rows_per_file=10).count_rows()


def with_versions(lib, uri, count):
    """Rewrite one row over and over, so that versions pile up and fragments do not."""
    ds = lib.write_dataset(common.as_table(dict.fromkeys(range(10), 0)), uri)
    for _ in range(count - 1):
        ds.update({"n": "n + 1"}, where="id = 0")
    return ds.count_rows()


def append(lib, uri, rows):
    common.perform(lib, uri, ("append", {rows: 0}))
    return lib.dataset(uri).count_rows() == rows + 1


def peak(_lib):
    return common.memory_mib("VmHWM")


def measure(run, job, *args):
    """Peak resident MiB of a fresh child that does this job and nothing else."""
    child = common.Child(run)
    if not child.call(job, *args):
        run.fail(f"{job.__name__} gave a wrong result")
    mib = child.call(peak)
    child.kill()
    return mib


def metadata_files(root):
    files = [p for p in root.rglob("*") if p.is_file() and root / "data" not in p.parents]
    return {(p, p.stat().st_mtime_ns, p.stat().st_size) for p in files}


def body(run):
    run.figures["idle_mib"] = measure(run, peak)
    builder = common.Child(run)
    for name, build in (("fragments", with_fragments), ("versions", with_versions)):
        written, peaks = [], []
        for count in (run.args.count, run.args.count * 10):
            root = run.dir / f"{name}-{count}"
            rows = builder.call(build, str(root), count)
            before = metadata_files(root)
            peaks.append(measure(run, append, str(root), rows))
            written.append(sum(size for *_, size in metadata_files(root) - before))
        run.figures[f"{name}_bytes"] = f"{written[0]}/{written[1]}"
        run.figures[f"{name}_mib"] = f"{peaks[0]}/{peaks[1]}"
    builder.kill()

    peaks = {job: [] for job in (write, scan, btree, compact)}
    for rows in (run.args.rows, run.args.rows * 10):
        args = str(run.dir / "rows"), rows, run.args.seed
        for job, found in peaks.items():
            found.append(measure(run, job, *args))
        measure(run, intact, *args)
        shutil.rmtree(run.dir / "rows")
    for job, (small, large) in peaks.items():
        run.figures[f"{job.__name__}_mib"] = f"{small}/{large}"
        if large > 2 * small:
            run.fail(f"{job.__name__}: {large / small:.2f} times the memory for 10 times the rows")


if __name__ == "__main__":
    parser = common.options(__doc__)
    parser.add_argument("--rows", type=int, default=200_000, help="rows at 1x; over 50000")
    parser.add_argument("--count", type=int, default=100, help="fragments and versions at 1x")
    common.main("grow", parser, body)
