"""Add a rule's column to a Spark DataFrame, which takes no Python on the executors."""

from typing import Any

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from evalspark.acting.calibrators import NO_PROBABILITY, Calibrator
from evalspark.acting.rule import ScoreRule
from evalspark.acting.score_column import ODD_VECTOR, ScoreColumn, require_new_name
from evalspark.acting.writing import RowCounts, Rules
from evalspark.core import sql_text
from evalspark.core.errors import InputError
from evalspark.engines.spark.dataset import SparkDataset
from evalspark.engines.spark.state import SparkEngine
from evalspark.io import spark_output
from evalspark.io.output import Output
from evalspark.io.sources.reader import open_source
from evalspark.io.sources.source import Source
from evalspark.io.spark.columns import col


def with_column(df: DataFrame, rule: ScoreRule, name: str, score: Any) -> DataFrame:
    require_new_name(name, df.columns)
    scored = df.withColumn(name, scores_in(df, rule.column, score))
    return scored.withColumn(name, F.expr(rule.formula(sql_text.identifier([name]))))


def scores_in(df: DataFrame, column: ScoreColumn, argument: Any) -> Column:
    """As doubles, with null for a missing one."""
    spark = df.sparkSession
    data = SparkDataset(
        spark.createDataFrame([], df.schema) if df.isStreaming else df, SparkEngine(spark)
    )
    score = column.read_from(data, argument)
    value = F.nanvl(data.compiled(score.value), F.lit(None).cast("double"))
    if score.odd_length is None:
        return value
    return F.when(data.compiled(score.odd_length >= 0), F.raise_error(ODD_VECTOR)).otherwise(value)


def write_on_spark(
    spark: SparkSession, source: Source, rules: Rules, output: Output
) -> tuple[RowCounts, list[str]]:
    """As `write_locally`. A first scan counts, so that a bad score stops it before any writing."""
    with open_source(spark, source, rules.roles) as opened:
        frame = opened.frame
        for name, rule in rules.by_name.items():
            frame = with_column(frame, rule, name, rules.score)
        spark_output.require_writable(frame, source, output, rules.by_name)
        counts = _counts(frame, rules)
        counts.require_rows()
        spark_output.write(frame, output)
        return counts, opened.warnings


def _counts(frame: DataFrame, rules: Rules) -> RowCounts:
    scores = scores_in(frame, rules.column, rules.score)
    tests = {"rows": F.lit(True), "without_score": col(next(iter(rules.by_name))).isNull()}
    for name, rule in rules.by_name.items():
        if isinstance(rule, Calibrator):
            tests["outside_fitted_range"] = ~scores.between(*rule.fitted_range)
        else:
            tests["selected"] = col(name)
    try:
        (row,) = frame.agg(*(F.count_if(test) for test in tests.values())).collect()
    except Exception as error:  # its class differs between versions of Spark
        for message in (NO_PROBABILITY, ODD_VECTOR):
            if f"] {message}" in str(error) or f"Exception: {message}" in str(error):
                raise InputError(message) from None
        raise
    return RowCounts(**dict(zip(tests, row, strict=True)))
