"""Backward selection over 20 features: one matrix against a refit of MLlib at each step."""

from collections.abc import Callable
from pathlib import Path

from pyspark.ml.feature import VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

import evalspark as es

FEATURES = [f"x{i}" for i in range(20)]
USEFUL = FEATURES[::2]
P_EXIT = 0.01


def contenders(
    spark: SparkSession, folder: Path, rows: int = 2_000_000
) -> dict[str, Callable[[], object]]:
    """Each contender reads the same Parquet files and returns the features that it keeps."""
    path = folder / f"selection_{rows}"
    if not (path / "_SUCCESS").exists():
        _generate(spark, rows).write.mode("overwrite").parquet(str(path))
    return {
        "evalspark": lambda: _evalspark(spark.read.parquet(str(path))),
        "MLlib": lambda: _mllib(spark.read.parquet(str(path))),
    }


def _generate(spark: SparkSession, rows: int) -> DataFrame:
    """Correlated features on several scales. The label depends on every second one."""
    base = spark.range(rows, numPartitions=4).select(F.randn(100).alias("common"))
    features = base.select(
        [
            ((F.randn(1000 * i) + 0.5 * F.col("common") + i) * 10 ** (i % 3)).alias(name)
            for i, name in enumerate(FEATURES)
        ]
    )
    signal = sum(F.col(name) / 10 ** (FEATURES.index(name) % 3) for name in USEFUL)
    return features.withColumn("y", signal + 3 * F.randn(200))


def _evalspark(df: DataFrame) -> list[str]:
    """The whole report, with the chosen model's leave-one-out errors."""
    report = es.select_features(
        df, label="y", features=FEATURES, method="backward", criterion="p_value", p_exit=P_EXIT
    )
    return report.selected


def _mllib(df: DataFrame) -> list[str]:
    """The same search at its cheapest: the p-values of one fit pick the feature to remove."""
    kept = list(FEATURES)
    while kept:
        assembled = VectorAssembler(inputCols=kept, outputCol="features").transform(df)
        model = LinearRegression(labelCol="y", solver="normal").fit(assembled)
        p_values = model.summary.pValues[:-1]  # the intercept's comes last
        if max(p_values) <= P_EXIT:
            break
        del kept[p_values.index(max(p_values))]
    return kept
