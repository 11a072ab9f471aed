"""`pennon import` of a CSV file, against pyarrow's CSV reader feeding pylance.

The file is TPC-H's lineitem. Each import runs in a process of its own, with the file in the page
cache. The rival's times leave out the start of Python and the loading of its modules.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

BYTES_AT_SCALE_1 = 766e6

RIVAL = """
import json, sys, time
import lance, pyarrow.csv
reader, file, table = sys.argv[1:]
wall, cpu = time.perf_counter(), time.process_time()
lance.write_dataset(getattr(pyarrow.csv, reader)(file), table)
print(json.dumps([time.perf_counter() - wall, time.process_time() - cpu]))
"""


class Cost(NamedTuple):
    wall: float
    cpu: float
    megabytes: float


def generate(folder: Path, megabytes: float) -> Path:
    tool = Path(sys.executable).with_name("tpchgen-cli")
    scale = f"--scale-factor={megabytes * 1e6 / BYTES_AT_SCALE_1:.4f}"
    command = [str(tool), "csv", scale, "--tables=lineitem", f"--output-dir={folder}"]
    subprocess.run(command, check=True, capture_output=True)
    return folder / "lineitem.csv"


def measure(command: list[str]) -> Cost:
    """A child's peak starts from its parent's size, so call this before loading large modules."""
    begin = time.perf_counter()
    with tempfile.TemporaryFile("w+") as said, tempfile.TemporaryFile("w+") as printed:
        child = subprocess.Popen(command, stdout=printed, stderr=said)
        _, status, usage = os.wait4(child.pid, 0)
        times = [time.perf_counter() - begin, usage.ru_utime + usage.ru_stime]
        child.returncode = os.waitstatus_to_exitcode(status)
        said.seek(0)
        printed.seek(0)
        if child.returncode:
            sys.exit(said.read())
        wall, cpu = json.loads(printed.read() or json.dumps(times))
    return Cost(wall, cpu, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def check_equal(first: Path, second: Path) -> int:
    """The rows of two tables, which must be the same."""
    import lance

    ours, theirs = lance.dataset(first), lance.dataset(second)
    if ours.schema != theirs.schema:
        sys.exit(f"the types differ:\n{ours.schema}\n{theirs.schema}")
    for name in ours.schema.names:
        if not ours.to_table([name]).equals(theirs.to_table([name])):
            sys.exit(f"{name} differs between {first.name} and {second.name}")
    return int(ours.count_rows())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--program", default="target/release/pennon")
    parser.add_argument("--megabytes", type=float, default=1000)
    parser.add_argument("--file", type=Path, help="a CSV file to take instead")
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        file = args.file or generate(folder, args.megabytes)
        readers = ["open_csv", "read_csv"]
        commands = {"pennon": [args.program, "import", str(folder / "pennon"), str(file)]}
        for reader in readers:
            commands[reader] = [
                sys.executable,
                "-c",
                RIVAL,
                reader,
                str(file),
                str(folder / reader),
            ]
        costs: dict[str, list[Cost]] = {who: [] for who in commands}
        for _ in range(args.repeats):
            for who, command in commands.items():
                shutil.rmtree(folder / who, ignore_errors=True)
                costs[who].append(measure(command))
        (rows,) = {check_equal(folder / "pennon", folder / reader) for reader in readers}

        print(f"{file.stat().st_size / 1e6:,.0f} MB, {rows:,} rows, the same in each table")
        print(f"{'':20}{'median wall s':>15}{'median CPU s':>15}{'peak MB':>10}")
        for who, runs in costs.items():
            wall, cpu, peaks = zip(*runs, strict=True)
            label = f"{who} + pylance" if who in readers else who
            medians = f"{statistics.median(wall):15.2f}{statistics.median(cpu):15.2f}"
            print(f"{label:20}{medians}{max(peaks):10.0f}")


if __name__ == "__main__":
    main()
