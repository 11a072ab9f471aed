"""Time pennon beside pylance, Vortex and Parquet on the same work, in one run.

Each system lives in its own process and they take turns, so drift in the machine's speed
hits all alike. Every answer is checked against the first system's before a time counts.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor

import chart
import data
import unusual
import workloads


def measure(
    case: workloads.Case, pools: dict[str, ProcessPoolExecutor], rounds: int
) -> dict[str, float]:
    """Return {system: median figure}; the first round warms up and is not counted."""
    figures = {system: [] for system in pools if case.runs_on(system)}
    for _ in range(rounds + 1):
        answers = {}
        for system, runs in figures.items():
            figure, answers[system] = pools[system].submit(workloads.run, case.name).result()
            runs.append(figure)
            pools[system].submit(workloads.settle).result()
        if len(set(answers.values())) > 1:
            raise ValueError(f"answers differ: {answers}")
    return {system: statistics.median(runs[1:]) for system, runs in figures.items()}


def shortfall(case: workloads.Case, row: dict[str, float]) -> str | None:
    """Why pennon misses this case's goal, or None. A time must also beat every other peer's."""
    if "pennon" not in row:
        return f"{case.name} not measured"
    ratio, best = row["lance"] / row["pennon"], min(row, key=row.get)
    if ratio < case.goal:
        return f"{case.name} {ratio:.2f}/{case.goal:g}"
    if case.unit == "ms" and best != "pennon":
        return f"{case.name} behind {best}"
    return None


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help="groups or single cases (default: the usual)")
    parser.add_argument("--systems", default="pennon,lance,vortex,parquet")
    parser.add_argument("--scale", type=float, default=0.5, help="TPC-H scale factor")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--dir", default="/dev/shm" if os.path.isdir("/dev/shm") else None)
    parser.add_argument("--json", help="also write the figures to this file")
    parser.add_argument("--chart", help="also draw them, as an SVG in this file")
    args = parser.parse_args()
    systems = args.systems.split(",")
    if "lance" not in systems:
        parser.error("--systems must include lance: the goals are ratios to it")
    wanted = args.groups or {c.group for c in workloads.CASES.values()} - set(unusual.GROUPS)
    cases = [c for c in workloads.CASES.values() if c.group in wanted or c.name in wanted]
    if not cases:
        parser.error(f"no case or group named {args.groups}")

    os.environ.setdefault("LANCE_LOG", "error")
    results, short = {}, []
    with tempfile.TemporaryDirectory(dir=args.dir) as root:
        data.generate_tpch(root, args.scale)
        spawn = multiprocessing.get_context("spawn")
        pools = {
            s: ProcessPoolExecutor(1, spawn, workloads.start, (s, root, args.scale, args.seed))
            for s in systems
        }
        print(
            f"{'case':26}{'unit':>5}"
            + "".join(f"{s:>11}" for s in systems)
            + "  lance/pennon  goal"
        )
        for case in cases:
            try:
                row = results[case.name] = measure(case, pools, args.rounds)
            except Exception as error:  # One failing case must not hide the others.
                print(f"{case.name:26} failed: {error!r}"[:200], flush=True)
                short.append(f"{case.name} failed")
                continue
            cells = "".join(f"{row[s]:11.3f}" if s in row else f"{'-':>11}" for s in systems)
            miss = shortfall(case, row)
            short += [miss] if miss else []
            shown = f"{row['lance'] / row['pennon']:.2f}x" if "pennon" in row else "-"
            print(f"{case.name:26}{case.unit:>5}{cells}{shown:>14}{case.goal:>5g}x", flush=True)
        for pool in pools.values():
            pool.shutdown()
    if args.json:
        with open(args.json, "w") as out:
            json.dump(results, out, indent=1)
    if args.chart:
        with open(args.chart, "w") as out:
            out.write(chart.draw(results, {case.name: case.goal for case in cases}))
    print(f"{len(short)} of {len(cases)} short of the goal: {', '.join(short) or 'none'}")
    return bool(short)


if __name__ == "__main__":
    sys.exit(main())
