"""Large inputs with a 1 GB driver. In local mode that gigabyte serves the executors too."""

import resource
import subprocess
import sys
import tempfile
from functools import partial

from pyspark.sql import SparkSession
from pyspark.sql import functions as F
from sklearn.metrics import roc_auc_score

from benchmarks import tables
from benchmarks.harness import Timing, at_most, once, race
from benchmarks.speed import LARGE, report


def _memory(spark: SparkSession, timing: Timing) -> None:
    python = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
        2**20 if sys.platform == "darwin" else 2**10
    )
    runtime = spark._jvm.java.lang.Runtime.getRuntime()
    runtime.gc()
    heap = (runtime.totalMemory() - runtime.freeMemory()) / 2**20
    buckets = timing.result._tables["buckets"].count()
    print(f"    {buckets:,} buckets; Python's peak so far {python:.0f} MB; JVM heap {heap:.0f} MB")


def growth(spark: SparkSession) -> None:
    """20M rows, then 200M."""
    frames = {rows: tables.binary(spark, rows) for rows in (LARGE, 10 * LARGE)}
    (small,) = race({"20M rows": partial(report, frames[LARGE])}, 5, 3)
    _memory(spark, small)
    (large,) = race({"200M rows": partial(report, frames[10 * LARGE])}, 3, 0)
    _memory(spark, large)
    at_most(large, small, 11)


def billion(spark: SparkSession) -> None:
    """One billion generated rows."""
    timing = once("generating and evaluating", partial(report, tables.generated(spark, 10**9)))
    _memory(spark, timing)
    print(f"    {timing.result.metrics.where(F.col('metric') == 'roc_auc').first()}")


def heavy_tie(spark: SparkSession) -> None:
    """exact=True on 20M rows, of which 90% share one score."""
    frame = tables.wide(spark, LARGE)
    frame = frame.withColumn(
        "score", F.when(F.col("segment") < 900, 0.05).otherwise(F.col("score"))
    )
    _memory(spark, once("the exact report", partial(report, frame, exact=True)))


def customers(spark: SparkSession) -> None:
    """200,000 slices of 20M rows, one of which holds half of them."""
    frame = tables.wide(spark, LARGE)
    frame = frame.withColumn(
        "customer", F.when(F.col("segment") < 500, 0).otherwise(F.col("customer"))
    )
    timing = once("the sliced report", partial(report, frame, by="customer"))
    _memory(spark, timing)
    rows = frame.where("customer = 7").toPandas()
    error = timing.result.metric("roc_auc", where={"customer": 7}) - roc_auc_score(
        rows.label, rows.score
    )
    print(f"    AUC error for one customer: {abs(error):.1e}")
    timing.result.unpersist()


def cold_job() -> None:
    """The job on 4,454 rows of CSV, from the command to the written report."""
    with tempfile.TemporaryDirectory() as folder:
        flags = f"--input examples/data/credit.csv --label label --score logit --output {folder}"
        command = [sys.executable, "-m", "evalspark", "binary", *flags.split()]
        once("the job", partial(subprocess.run, command, check=True, capture_output=True))


ALL = (growth, billion, heavy_tie, customers)
