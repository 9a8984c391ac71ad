"""What the intervals and `cluster=` add to the default report, with one slice and with 1,000."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from multiprocessing import get_context
from pkgutil import resolve_name
from typing import Any
from unittest.mock import patch

import pyarrow as pa
from numpy.random import Generator

from benchmarks import tables
from benchmarks.harness import Bench, binary_report, compare, peak_memory

SLICINGS = {"one slice": {}, "1,000 slices": {"by": "segment"}}
_TIMED_RUNS = 3
_INTERVAL_CODE = (
    "inference.metrics_table.sampled",
    "tasks.binary.bands_on_curves.along_curves",
    "tasks.binary.bands_on_curves.of_cumulative_response",
    "tasks.binary.bands_on_curves.of_lift",
    "binary_metrics.cut_influence.of_best",
    "binary_metrics.formulas.best.optimism",
    "binary_metrics.formulas.probabilities._noise_in_gaps",
    "binary_metrics.ranking_influence.of_calibration_error",
)


def visits(rng: Generator, rows: int) -> pa.Table:
    """The binary table, with about 20 rows for each `user`, in no order."""
    table = tables.binary(rng, rows).select(["label", "score", "segment"])
    return table.append_column("user", [rng.integers(0, max(rows * tables._FILES // 20, 1), rows)])


class _Stopwatch:
    """The time during which at least one thread is in a `timed` function, and their CPU time.

    The first is an upper limit of their cost, since another thread may be doing other work.
    """

    def __init__(self) -> None:
        self.seconds, self._inside, self._lock = 0.0, 0, threading.Lock()
        self.cpu_seconds, self._depths = 0.0, Counter[int]()

    def timed(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self._count(1)
        try:
            return function(*args, **kwargs)
        finally:
            self._count(-1)

    def _count(self, step: int) -> None:
        with self._lock:
            thread = threading.get_ident()
            self._depths[thread] += step
            if self._depths[thread] == (step > 0):  # its outermost call starts or ends
                self.cpu_seconds -= step * time.thread_time()
            before, self._inside = self._inside, self._inside + step
            if not before or not self._inside:
                self.seconds -= step * time.perf_counter()


@contextmanager
def _timing_intervals() -> Iterator[_Stopwatch]:
    watch = _Stopwatch()
    with ExitStack() as patches:
        for name in (f"evalspark.{each}" for each in _INTERVAL_CODE):
            patches.enter_context(patch(name, partial(watch.timed, resolve_name(name))))
        yield watch


def interval_cost(bench: Bench) -> None:
    """The report's time, beside what is left without the code of the influences and the bands."""
    path = tables.stored(visits, bench.rows)
    for name, options in SLICINGS.items():
        for _ in range(2):  # the second run compiles the kernel
            binary_report(path, **options)
        with _timing_intervals() as watch:
            start, cpu_start = time.perf_counter(), time.process_time()
            for _ in range(_TIMED_RUNS):
                binary_report(path, **options)
            seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        most, cpu = (
            seconds / (seconds - watch.seconds),
            cpu_seconds / (cpu_seconds - watch.cpu_seconds),
        )
        print(f"  {name} => {cpu:.2f} times the CPU time, and at most {most:.2f} times as long")


def _peak_megabytes(path: str, options: dict[str, Any]) -> float:
    with peak_memory() as peaks:
        binary_report(path, **options)
    return peaks["driver"]


def clusters(bench: Bench) -> None:
    """The time and memory of the report from Parquet without Spark, with and without cluster=."""
    path = tables.stored(visits, bench.rows)
    for name, options in SLICINGS.items():
        both = {name: options, f"{name} with cluster": {**options, "cluster": "user"}}
        compare(*bench.race({n: partial(binary_report, path, **o) for n, o in both.items()}))
        peaks = []
        for each in both.values():
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                peaks.append(pool.submit(_peak_megabytes, path, each).result())
        print(f"  => {peaks[0]:,.0f} MB and {peaks[1]:,.0f} MB: {peaks[1] / peaks[0]:.2f} times")


def clusters_on_spark(bench: Bench) -> None:
    """The report on both routes, with and without cluster=."""
    path = tables.stored(visits, bench.rows)
    for name, options in SLICINGS.items():
        plain = bench.routes(name, binary_report, path, **options)
        with_cluster = bench.routes(
            f"{name} with cluster", binary_report, path, cluster="user", **options
        )
        timings = bench.race(plain | with_cluster)
        compare(*timings[0::2])
        compare(*timings[1::2])
        for timing in timings:
            timing.result.unpersist()
