"""A session, and timing within it."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

DATA = Path(__file__).parent / "data"


def session(memory: str) -> SparkSession:
    """Every core of this machine, and otherwise Spark's defaults."""
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.driver.memory": memory,
        "spark.sql.shuffle.partitions": 4 * (os.cpu_count() or 1),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
    }
    spark = SparkSession.builder.master("local[*]").config(map=settings).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


@dataclass(frozen=True)
class Timing:
    name: str
    seconds: float
    result: Any


def race(
    contenders: Mapping[str, Callable[[], Any]], repeats: int = 3, warm_up: int = 1
) -> list[Timing]:
    """Each contender's median time. They take turns, so that a slow spell hits them alike."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    results = {}
    for _ in range(warm_up + repeats):
        for name, work in contenders.items():
            start = time.perf_counter()
            results[name] = work()
            times[name].append(time.perf_counter() - start)
    timings = [Timing(n, statistics.median(t[warm_up:]), results[n]) for n, t in times.items()]
    for timing in timings:
        kept = ", ".join(f"{seconds:.2f}" for seconds in times[timing.name][warm_up:])
        print(f"  {timing.name}: {timing.seconds:.2f} s ({kept})", flush=True)
    return timings


def once(name: str, work: Callable[[], Any]) -> Timing:
    """For work that takes so long that warming up makes no difference."""
    return race({name: work}, repeats=1, warm_up=0)[0]


def at_most(ours: Timing, other: Timing, times: float) -> None:
    ratio = ours.seconds / other.seconds
    _verdict(
        f"{ours.name} takes {ratio:.2f} times as long as {other.name}",
        f"at most {times}",
        ratio <= times,
    )


def faster(ours: Timing, other: Timing, times: float) -> None:
    ratio = other.seconds / ours.seconds
    _verdict(
        f"{ours.name} is {ratio:.1f} times as fast as {other.name}",
        f"at least {times}",
        ratio >= times,
    )


def _verdict(finding: str, target: str, met: bool) -> None:
    print(f"  => {finding} (target: {target}; {'met' if met else 'MISSED'})", flush=True)
