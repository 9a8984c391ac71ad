"""The generated inputs. Each is written to Parquet once."""

from collections.abc import Callable

from pyspark.ml.functions import array_to_vector
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from benchmarks.harness import DATA

MODELS = ["score", "second", "third", "fourth", "fifth"]
_ROWS_PER_FILE = 2_500_000


def path(name: str, rows: int) -> str:
    return str(DATA / f"{name}-{rows}")


def _stored(
    spark: SparkSession, name: str, rows: int, make: Callable[[DataFrame], DataFrame]
) -> DataFrame:
    if not (DATA / f"{name}-{rows}" / "_SUCCESS").exists():
        make(_range(spark, rows)).write.parquet(path(name, rows), mode="overwrite")
    return spark.read.parquet(path(name, rows))


def _range(spark: SparkSession, rows: int) -> DataFrame:
    return spark.range(rows, numPartitions=max(rows // _ROWS_PER_FILE, 2))


def _logistic(value: Column) -> Column:
    return 1 / (1 + F.exp(-value))


def _scored(ids: DataFrame) -> DataFrame:
    """Scores are the logistic of N(-3, 1.5), and calibrated: about 9% are positive."""
    scores = ids.select((F.randn(1) * 1.5 - 3).alias("margin")).withColumn(
        "score", _logistic(F.col("margin"))
    )
    return scores.withColumn("label", (F.rand(2) < F.col("score")).cast("int"))


def generated(spark: SparkSession, rows: int) -> DataFrame:
    return _scored(_range(spark, rows)).drop("margin")


def binary(spark: SparkSession, rows: int) -> DataFrame:
    return _stored(spark, "binary", rows, lambda ids: _scored(ids).drop("margin"))


def wide(spark: SparkSession, rows: int) -> DataFrame:
    """Five models, 1,000 segments and 200,000 customers."""
    columns = {
        name: _logistic(F.col("margin") + F.randn(seed) / 2)
        for seed, name in enumerate(MODELS[1:], 100)
    }
    columns["segment"] = (F.rand(300) * 1_000).cast("int")
    columns["customer"] = (F.rand(400) * 200_000).cast("int")
    return _stored(
        spark, "wide", rows, lambda ids: _scored(ids).withColumns(columns).drop("margin")
    )


def regression(spark: SparkSession, rows: int) -> DataFrame:
    def make(ids: DataFrame) -> DataFrame:
        predictions = ids.select((100 + 20 * F.randn(1)).alias("prediction"))
        return predictions.withColumn("label", F.col("prediction") + 5 * F.randn(1_000))

    return _stored(spark, "regression", rows, make)


def multiclass(spark: SparkSession, rows: int) -> DataFrame:
    """Four classes, with the columns that a Spark ML classifier adds."""

    def make(ids: DataFrame) -> DataFrame:
        labels = ids.select(F.floor(F.rand(1) * 4).cast("double").alias("label"))
        odds = [
            F.exp(F.randn(1_000 * (n + 1)) + (F.col("label") == n).cast("int") * 2).alias(
                f"odds{n}"
            )
            for n in range(4)
        ]
        total = F.expr("odds0 + odds1 + odds2 + odds3")
        shares = F.array(*(F.col(f"odds{n}") / total for n in range(4)))
        best = (F.array_position(shares, F.array_max(shares)) - 1).cast("double")
        return labels.select("label", *odds).select(
            "label", best.alias("prediction"), array_to_vector(shares).alias("probability")
        )

    return _stored(spark, "multiclass", rows, make)
