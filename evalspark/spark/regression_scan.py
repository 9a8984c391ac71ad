"""The scans of a regression evaluation. `core.regression.buckets` describes what they count."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark.core.regression.buckets import COLUMNS, ERROR_SUMS, RESIDUAL
from evalspark.spark.locator import PART, Locator, at_resolution
from evalspark.spark.slices import Slices, copies
from evalspark.spark.state import State

_OVERALL_K, _SLICE_K = 8, 6


def in_two_parts(column: Column, kind: T.DataType) -> tuple[Column, Column]:
    """Doubles that add up to a number, so that longs and decimals keep their last digits."""
    if isinstance(kind, T.LongType):
        rest = column % 2048
    elif isinstance(kind, T.DecimalType):
        rest = column % (1 if kind.scale else 10**9)
    else:
        return column.cast("double"), F.lit(0.0)
    return (column - rest).cast("double"), rest.cast("double")


class RegressionScan:
    """Takes rows with `model`, `valid`, `weight`, `label`, `prediction` and the two's `_rest`."""

    def __init__(self, rows: DataFrame, slices: Slices, weighted: bool) -> None:
        self._locator = Locator(_OVERALL_K, _SLICE_K)
        self._keys = [*slices.key_names, "axis"]
        self._weighted = weighted
        prediction, rest = F.col("prediction"), F.col("prediction_rest")
        residual = (prediction - F.col("label")) + (rest - F.col("label_rest"))
        score = F.when(F.col("axis") == RESIDUAL, residual).otherwise(prediction + rest)
        self._rows = slices.fan_out(
            self._locator.keyed(copies(rows, "axis", 2).withColumn("score", score + 0.0))
        )

    def count(self) -> DataFrame:
        groups = at_resolution(self._rows, self._locator.first_k).groupBy(*self._keys, "slot")
        summed = groups.agg(*self._sums(F.lit(0.0)))
        return self._buckets(
            summed.withColumns({"k": self._locator.first_k, "label_centre": F.lit(0.0)})
        )

    def split(self, splits: State) -> DataFrame:
        rows = self._locator.split(self._rows, splits, ["label_centre"])
        groups = rows.groupBy(*self._keys, *PART, "label_centre")
        return self._buckets(groups.agg(*self._sums(F.col("label_centre"))), ["parent_k"])

    def _sums(self, centre: Column) -> list[Column]:
        """The axes need different sums, so `first` and `second` serve one purpose on each."""
        score, on_residuals = F.col("score"), F.col("axis") == RESIDUAL
        size = F.abs(F.col("label") + F.col("label_rest"))
        offset = F.when(on_residuals, score).otherwise(
            F.col("label") - centre + F.col("label_rest")
        )
        relative = F.when(size > 0, F.abs(score) / size).otherwise(0.0)
        per_row = {
            "score_sum": score,
            "first": F.when(on_residuals, relative).otherwise(offset),
            "second": offset * offset,
            "nonzero_label_weight": F.when(size > 0, 1.0).otherwise(0.0),
            "absolute_label_sum": size,
        }
        weight = F.col("weight")
        return [
            F.min(score).alias("min_score"),
            F.max(score).alias("max_score"),
            F.min(offset).alias("min_offset"),
            F.max(offset).alias("max_offset"),
            F.count("*").alias("rows"),
            (F.sum(weight) if self._weighted else F.count("*").cast("double")).alias("weight"),
            *(F.sum(v * weight if self._weighted else v).alias(n) for n, v in per_row.items()),
        ]

    def _buckets(self, summed: DataFrame, extra: Sequence[str] = ()) -> DataFrame:
        valid, on_residuals = F.col("slot").isNotNull(), F.col("axis") == RESIDUAL
        renamed = {
            "key": F.col("slot"),
            "cut": F.lit(0),
            "squared_error_sum": F.col("second"),
            "relative_error_sum": F.col("first"),
            "offset_sum": F.col("first"),
            "squared_offset_sum": F.col("second"),
        }
        shaped = {}
        for name in COLUMNS.names[1:]:
            applies = valid & on_residuals if name in ERROR_SUMS else valid
            applies = (
                valid & ~on_residuals if "offset" in name or name == "label_centre" else applies
            )
            shaped[name] = F.when(applies, renamed.get(name, F.col(name)))
        shaped["rows"] = F.when(valid, F.col("rows")).otherwise(0)
        shaped["invalid_rows"] = F.when(valid | ~on_residuals, 0).otherwise(F.col("rows"))
        return summed.select(*self._keys, *(c.alias(n) for n, c in shaped.items()), *extra)
