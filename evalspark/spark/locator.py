"""Finds each row's bucket."""

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from evalspark.core.buckets import CELL, FINEST_K
from evalspark.spark import grid
from evalspark.spark.slices import choose, joined
from evalspark.spark.state import State
from evalspark.spec.binary import BinarySettings


class Locator:
    """A row's bucket is named by `k` and `slot`, the key plus the number of cuts below the score.

    Both rise with the score, so their sum tells buckets apart, and one long is the fastest key
    for Spark to group and join by.
    """

    def __init__(self, settings: BinarySettings) -> None:
        self._cuts = [model.cuts(settings.bands) for model in settings.models]
        overall, sliced = (grid.resolution(float(settings.tolerance_for(o))) for o in (True, False))
        self.first_k = F.when(F.col("slicing") == 0, overall).otherwise(sliced)
        self.splits: list[State] = []

    def cut(self, score: Column) -> Column:
        cuts = self._cuts[:1] if len(set(self._cuts)) == 1 else self._cuts
        return choose(F.col("model"), [grid.cuts_below(score, own) for own in cuts])

    def keyed(self, rows: DataFrame) -> DataFrame:
        """Add the `finest` key and the `cut` to rows with `model`, `score` and `valid`."""
        finest = F.when(F.col("valid"), grid.finest_key(F.col("score")))
        return rows.withColumns({"finest": finest, "cut": self.cut(F.col("score"))})

    def located(self, rows: DataFrame) -> DataFrame:
        """Add `k` and `slot`, after all splits so far, to keyed rows with their `slicing`."""
        rows = at_resolution(rows, self.first_k)
        for splits in self.splits:
            rows = with_buckets(rows, splits.select([*CELL, "split_k"]), "left")
            rows = at_resolution(rows, F.coalesce("split_k", "k")).drop("split_k")
        return rows


def at_resolution(rows: DataFrame, k: Column) -> DataFrame:
    return rows.withColumns({"k": k, "slot": grid.coarsened(F.col("finest"), k) + F.col("cut")})


def single_score(score: Column) -> Column:
    """What tells buckets of one slot apart: their score at the finest k, and else nothing."""
    return F.when(F.col("k") == FINEST_K, score).otherwise(0.0)


def with_buckets(rows: DataFrame, buckets: State, how: str, finest: bool = False) -> DataFrame:
    """Join located rows to their buckets. With `finest`, some may be of the finest k; those must
    bring their `min_score`."""
    lookup = buckets.lookup.withColumn("slot", F.col("key") + F.col("cut")).drop("key", "cut")
    on = [*buckets.keys.names, "k", "slot"]
    if finest:
        lookup = lookup.withColumn("single", single_score(F.col("min_score")))
        rows = rows.withColumn("single", single_score(F.col("score")))
        on.append("single")
    return joined(rows, lookup, on, how)
