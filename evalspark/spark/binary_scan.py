"""The scans of a binary evaluation: count into buckets, split some, or list score ranges."""

import operator
from collections.abc import Mapping, Sequence
from functools import reduce

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from evalspark.core.binary.profit import gain_terms
from evalspark.core.binary.ranges import EPSILON, SIDES, list_name
from evalspark.core.buckets import amount_sum, binary_columns
from evalspark.spark.grid import resolution
from evalspark.spark.locator import PART, Locator, at_resolution
from evalspark.spark.slices import Slices
from evalspark.spark.state import State
from evalspark.spec.binary import BinarySettings


class BinaryScan:
    """Takes rows with `model`, `valid`, `positive`, `score`, `weight` and each `amount_i`."""

    def __init__(
        self, rows: DataFrame, slices: Slices, settings: BinarySettings, weighted: bool
    ) -> None:
        overall_k, slice_k = (resolution(float(settings.tolerance_for(o))) for o in (True, False))
        cuts = [model.cuts(settings.bands) for model in settings.models]
        self.locator = Locator(overall_k, slice_k, cuts)
        self._settings = settings
        self._weighted = weighted
        self._keys = slices.key_names
        self.listed = ["score", *["weight"] * weighted]
        self.listed += [f"amount_{index}" for index in range(len(settings.amounts))]
        truth = F.when(F.col("positive"), F.col("score")).otherwise(1 - F.col("score"))
        rows = self.locator.keyed(rows).withColumn("truth", truth)
        self._rows = slices.fan_out(rows.withColumn("loss", log_loss(F.col("truth"))))

    def count(self, extra: Mapping[str, Column]) -> DataFrame:
        """The first scan's buckets, with further aggregates for the caller to check."""
        groups = at_resolution(self._rows, self.locator.first_k).groupBy(*self._keys, "slot")
        named = [column.alias(name) for name, column in extra.items()]
        summed = groups.agg(*self._sums(), *named).withColumn("k", self.locator.first_k)
        return self._buckets(summed, list(extra))

    def split(self, splits: State) -> DataFrame:
        """The parts of the buckets that `splits` lists, each with its `parent_k`."""
        groups = self.locator.split(self._rows, splits).groupBy(*self._keys, *PART)
        return self._buckets(groups.agg(*self._sums()), ["parent_k"])

    def ranges(self, members: State, partitions: int) -> DataFrame:
        """A row for each `part` of these buckets, with lists of its rows' values by class.

        Values in lists reach Python for a fraction of what single rows cost.
        """
        rows = self.locator.matched(self._rows, members, ["part"])
        lists = [F.collect_list(value).alias(value) for value in self.listed]
        by_class = rows.groupBy(*self._keys, "part", "positive").agg(*lists)
        sides = [
            F.first(F.when(own, F.col(value)), ignorenulls=True).alias(list_name(side, value))
            for side, own in zip(SIDES, (F.col("positive"), ~F.col("positive")), strict=True)
            for value in self.listed
        ]
        by_class = by_class.repartition(partitions, *self._keys, "part")
        return by_class.groupBy(*self._keys, "part").agg(*sides)

    def _sums(self) -> list[Column]:
        score, positive, weight = F.col("score"), F.col("positive"), F.col("weight")
        miss = score - positive.cast("double")
        per_row = {"score_sum": score, "log_loss_sum": F.col("loss"), "brier_sum": miss * miss}
        for side, own in zip(SIDES, (positive, ~positive), strict=True):
            if self._weighted:
                per_row[side] = F.when(own, 1.0).otherwise(0.0)
                per_row[f"{side}_squared"] = F.when(own, weight).otherwise(0.0)
            for index in range(len(self._settings.amounts)):
                per_row[amount_sum(index, side)] = F.when(own, F.col(f"amount_{index}")).otherwise(
                    0.0
                )
        if self._settings.amounts:
            per_row["upside"] = F.greatest(self._gain(), F.lit(0.0))
        return [
            F.min(score).alias("min_score"),
            F.max(score).alias("max_score"),
            F.count("*").alias("rows"),
            F.sum(positive.cast("long")).alias("positive_rows"),
            *(F.sum(v * weight if self._weighted else v).alias(n) for n, v in per_row.items()),
        ]

    def _gain(self) -> Column:
        """What acting on this row changes."""
        profit, amounts = self._settings.profit, self._settings.amounts
        assert profit is not None

        def value(amount: float | str) -> Column:
            return (
                F.col(f"amount_{amounts.index(amount)}")
                if isinstance(amount, str)
                else F.lit(amount)
            )

        hit, miss = (
            reduce(
                operator.add, (sign * value(amount) for sign, amount in gain_terms(profit, side))
            )
            for side in SIDES
        )
        return F.when(F.col("positive"), hit).otherwise(miss)

    def _buckets(self, summed: DataFrame, extra: Sequence[str]) -> DataFrame:
        """Put the sums in the stored shape. Whatever can wait is done here, not row by row."""
        valid, low, high = F.col("slot").isNotNull(), F.col("min_score"), F.col("max_score")
        cut = self.locator.cut(low)
        probability = (low >= 0) & (high <= 1)
        values = {
            "key": F.col("slot") - cut,
            "cut": cut,
            "score_sum": F.when(F.abs(low) == float("inf"), 0.0).otherwise(F.col("score_sum")),
            "log_loss_sum": F.when(probability, F.col("log_loss_sum")),
            "brier_sum": F.when(probability, F.col("brier_sum")),
        }
        if not self._weighted:
            counts = (F.col("positive_rows"), F.col("rows") - F.col("positive_rows"))
            for side, count in zip(SIDES, counts, strict=True):
                values[side] = values[f"{side}_squared"] = count.cast("double")
        names = binary_columns(len(self._settings.amounts)).names
        shaped = {name: F.when(valid, values.get(name, F.col(name))) for name in names}
        for name in ("rows", "positive_rows"):
            shaped[name] = F.when(valid, F.col(name)).otherwise(0)
        shaped["invalid_rows"] = F.when(valid, 0).otherwise(F.col("rows"))
        return summed.select(*self._keys, *(c.alias(n) for n, c in shaped.items()), *extra)


def log_loss(truth: Column) -> Column:
    """The loss of a row that gave its true class this probability."""
    clipped = F.when(truth < EPSILON, EPSILON).when(truth > 1 - EPSILON, 1 - EPSILON)
    return -F.log(clipped.otherwise(truth))
