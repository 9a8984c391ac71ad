"""Time evalspark beside its peers. Runs all parts, or the named ones."""

import argparse
import os
import platform
import subprocess
import sys
import warnings
from importlib.metadata import version

from benchmarks import (
    baseline,
    coverage,
    drift,
    forecast,
    gates,
    growth,
    limits,
    local,
    multilabel,
    ranking,
    selection,
    shifts,
    slice_trials,
    speed,
    stability,
    uncertainty,
    uplift,
    weak_spots,
)
from benchmarks.harness import Bench

# A JVM's memory is fixed when it starts, so each of these groups runs in a process of its own.
GROUPS = {
    None: (
        *local.ALL,
        growth.growth,
        multilabel.multilabel_growth,
        baseline.baseline,
        uncertainty.interval_cost,
        uncertainty.clusters,
        coverage.intervals,
        gates.gates,
        forecast.forecast_local,
        drift.wide_drift,
        drift.drift_verdicts,
        shifts.shifts,
        slice_trials.slice_trials,
        stability.expected_auc,
        stability.calm_slices,
    ),
    "6g": (
        *speed.ALL,
        growth.huge_row_group,
        uncertainty.clusters_on_spark,
        selection.selection,
        drift.drift,
        weak_spots.weak_spots,
        *uplift.ALL,
        ranking.ranking,
        forecast.forecast,
        forecast.million_series,
        multilabel.multilabel,
    ),
    "1g": limits.ALL,
}
PARTS = {part.__name__: (part, memory) for memory, group in GROUPS.items() for part in group}
LIBRARIES = ("pyspark", "pyarrow", "numpy", "pandas", "scikit-learn")


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:12} {part.__doc__}" for name, (part, _) in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--skip", nargs="+", default=[], metavar="PART", help="leave these out")
    parser.add_argument("--no-mllib", action="store_true", help="leave out MLlib, which is slow")
    parser.add_argument("--rows", type=int, default=20_000_000, help="default: %(default)s")
    parser.add_argument(
        "--seconds", type=float, default=8, help="how long to repeat each contender; default: 8"
    )
    arguments = parser.parse_args()
    if unknown := {*arguments.parts, *arguments.skip} - set(PARTS):
        parser.error(f"there is no part {min(unknown)}; choose from {', '.join(PARTS)}")
    return arguments


def main() -> None:
    arguments = parse()
    groups: dict[str | None, list[str]] = {}
    for name in arguments.parts or PARTS:
        if name not in arguments.skip:
            groups.setdefault(PARTS[name][1], []).append(name)
    if len(groups) != 1:
        flags = [f"--rows={arguments.rows}", f"--seconds={arguments.seconds}"]
        command = [sys.executable, "-m", "benchmarks", *flags, *["--no-mllib"] * arguments.no_mllib]
        statuses = [subprocess.run([*command, *names]).returncode for names in groups.values()]
        sys.exit(any(statuses))
    warnings.simplefilter("ignore", FutureWarning)
    ((memory, names),) = groups.items()
    libraries = ", ".join(f"{name} {version(name)}" for name in LIBRARIES)
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {libraries}")
    bench = Bench(arguments.rows, arguments.seconds, not arguments.no_mllib, memory)
    for name in names:
        part = PARTS[name][0]
        print(f"\n{name}, at --rows {bench.rows:,}: {part.__doc__}", flush=True)
        part(bench)


if __name__ == "__main__":
    main()
