"""Below the limits, does cost grow no faster than the work?

Each case runs at a quarter of its size and at its full size, in a process that may have only 256
files open. It fails if a step takes over 8 times as long at the full size: 4 is linear, and 16
quadratic.
"""

import resource
import shutil
import time
from collections.abc import Callable, Iterator
from datetime import timedelta
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

import common

# A step is a generator's run up to the name that it yields.
Steps = Iterator[str]
# Shorter steps are mostly noise, and count as this long.
LEAST_SECONDS = 0.05


def columns(lib: ModuleType, uri: str, count: int) -> Steps:
    rows = pa.table({f"c{i}": np.arange(i, i + 100) for i in range(count)})
    yield "prepare"
    lib.write_dataset(rows, uri)
    lib.write_dataset(rows, uri, mode="append")
    yield "write"
    assert lib.dataset(uri).to_table().slice(100).equals(rows)
    yield "scan"
    ds = lib.dataset(uri)
    assert ds.take([7], columns=rows.column_names).equals(rows.slice(7, 1))
    yield "take"
    assert ds.update({"c1": "0"}, where="c0 = 7")["num_rows_updated"] == 2
    yield "update"
    ds.merge_insert("c0").when_matched_update_all().execute(rows.slice(9, 1))
    yield "upsert"
    ds.add_columns({"more": "c0 + 1"})
    ds.drop_columns(["c2"])
    yield "evolve"
    ds.optimize.compact_files()
    yield "compact"
    assert not ds.verify().damaged
    yield "verify"


def fragments(lib: ModuleType, uri: str, count: int) -> Steps:
    rows = pa.table({"id": np.arange(2 * count)})
    lib.write_dataset(rows, uri, max_rows_per_file=2, enable_stable_row_ids=True)
    yield "write"
    ds = lib.write_dataset(rows.slice(0, 1), uri, mode="append")
    yield "append"
    assert lib.dataset(uri).to_table().slice(0, 2 * count).equals(rows)
    yield "scan"
    assert ds.take(np.arange(0, 2 * count, 7)).equals(rows[::7])
    yield "take"
    ds.create_scalar_index("id", "BTREE")
    assert ds.count_rows("id = 77") == 1
    yield "index"
    ds.delete("id % 4 = 1")
    yield "delete"
    ds.optimize.compact_files()
    assert len(ds.get_fragments()) == 1
    yield "compact"
    ds.cleanup_old_versions(timedelta(0))
    yield "cleanup"


def reclustered_fragments(lib: ModuleType, uri: str, count: int) -> Steps:
    rows = pa.table({"id": np.arange(10 * count), "key": np.arange(10 * count) % count})
    ds = lib.write_dataset(rows, uri, max_rows_per_file=10)
    ds.create_scalar_index("id", "BTREE")
    yield "prepare"
    ds.optimize.recluster(by=["key"], target_rows_per_fragment=10)
    assert ds.to_table(filter="id = 77")["key"].to_pylist() == [77]
    yield "recluster"
    ds.optimize.maintain()
    yield "maintain"


def versions(lib: ModuleType, uri: str, count: int) -> Steps:
    ds = lib.write_dataset(pa.table({"id": [0]}), uri)
    for number in range(2, count + 1):
        ds.update_config({"number": str(number)})
        if number == count - 100:
            yield "prepare"
    yield "commit 100 times"
    assert [lib.dataset(uri).version for _ in range(100)] == [count] * 100
    yield "open 100 times"
    assert len(ds.versions()) == count
    yield "list"
    assert ds.cleanup_old_versions(timedelta(0)).old_versions == count - 1
    yield "cleanup"


def filtered(lib: ModuleType, uri: str, text: str, matches: int) -> Steps:
    ids = np.arange(400_000)
    ds = lib.write_dataset(pa.table({"id": ids, "n": ids[::-1]}), uri)
    yield "prepare"
    assert ds.count_rows(text) == matches
    yield "scan"
    ds.create_scalar_index("id", "BTREE")
    yield "prepare"
    assert ds.count_rows(text) == matches
    yield "look up"


def in_list(lib: ModuleType, uri: str, count: int) -> Steps:
    return filtered(lib, uri, f"id IN {tuple(range(0, 3 * count, 3))}", count)


def or_terms(lib: ModuleType, uri: str, count: int) -> Steps:
    terms = (f"(id = {7 * i} AND n > {i})" for i in range(count))
    return filtered(lib, uri, " OR ".join(terms), count)


def text_mib(lib: ModuleType, uri: str, count: int) -> Steps:
    letters = np.random.default_rng(1).integers(97, 123, (1024, 1024), dtype=np.uint8)
    mib = pa.record_batch({"text": [row.tobytes().decode() for row in letters]})
    yield "prepare"
    rows = pa.RecordBatchReader.from_batches(mib.schema, (mib for _ in range(count)))
    ds = lib.write_dataset(rows, uri, max_rows_per_file=1024 * count)
    yield "write"
    assert pc.sum(pc.binary_length(ds.to_table()["text"])).as_py() == count << 20
    yield "scan"
    assert ds.take([1024 * count - 1])["text"][0] == mib["text"][-1]
    assert ds.count_rows(f"text = '{mib['text'][5]}'") == count
    yield "take and filter"


Case = Callable[[ModuleType, str, int], Steps]
CASES: dict[Case, int] = {
    columns: 10_000,
    fragments: 100_000,
    reclustered_fragments: 4_000,
    versions: 10_000,
    in_list: 100_000,
    or_terms: 5_000,
    text_mib: 2_400,
}


def timed(lib: ModuleType, case: Case, uri: str, count: int) -> dict[str, float]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    seconds, start = {}, time.perf_counter()
    for step in case(lib, uri, count):
        seconds[step] = time.perf_counter() - start
        start = time.perf_counter()
    seconds.pop("prepare", None)
    return seconds


def measure(run: common.Run, case: Case, count: int) -> dict[str, float]:
    child, folder = common.Child(run), run.dir / "table"
    seconds = child.call(timed, case, str(folder), count)
    child.kill()
    shutil.rmtree(folder)
    return seconds


def body(run: common.Run) -> None:
    for case, size in CASES.items():
        count = int(size * run.args.scale)
        if run.args.cases and case.__name__ not in run.args.cases:
            continue
        quarter, full = measure(run, case, count // 4), measure(run, case, count)
        for step, seconds in full.items():
            growth = seconds / max(quarter[step], LEAST_SECONDS)
            what = f"{count:,} {case.__name__}: {step}"
            print(f"{what:42}{quarter[step]:8.3f} s {seconds:8.3f} s", flush=True)
            run.figures["steps"] = run.figures.get("steps", 0) + 1
            if growth > 8:
                run.fail(f"{what} took {growth:.1f} times as long as for a quarter")


if __name__ == "__main__":
    parser = common.options(__doc__)
    parser.add_argument("cases", nargs="*", help="all by default")
    parser.add_argument("--scale", type=float, default=1, help="of the sizes")
    parser.set_defaults(seconds=1800)
    common.main("limits", parser, body)
