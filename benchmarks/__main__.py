"""python -m benchmarks [NAME ...]: all benchmarks, or the named ones."""

import argparse
import subprocess
import sys
import warnings

from benchmarks import coverage, limits, speed
from benchmarks.harness import session

FAMILIES = {"6g": speed.ALL, "1g": limits.ALL, None: (limits.cold_job, coverage.intervals)}


def main() -> None:
    known = [benchmark.__name__ for family in FAMILIES.values() for benchmark in family]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    names = parser.parse_args().names or known
    if unknown := set(names) - set(known):
        parser.error(f"there is no benchmark {min(unknown)}; choose from {', '.join(known)}")
    chosen = {m: [b for b in family if b.__name__ in names] for m, family in FAMILIES.items()}
    chosen = {memory: family for memory, family in chosen.items() if family}
    if len(chosen) > 1:  # a JVM's memory is fixed when it starts
        for family in chosen.values():
            subprocess.run(
                [sys.executable, "-m", "benchmarks", *(b.__name__ for b in family)], check=True
            )
        return
    warnings.simplefilter("ignore", FutureWarning)
    ((memory, family),) = chosen.items()
    arguments = [session(memory)] if memory else []
    for benchmark in family:
        print(f"{benchmark.__name__}: {benchmark.__doc__}", flush=True)
        benchmark(*arguments)


main()
