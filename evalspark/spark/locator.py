"""Finds each row's bucket."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from evalspark.core.buckets import FINEST_K
from evalspark.spark import grid
from evalspark.spark.slices import choose, joined
from evalspark.spark.state import State

PART = ("parent_k", "k", "slot", "single")


class Locator:
    """A row's bucket is named by `k` and `slot`, the key plus the number of cuts below the score.

    Both rise with the score, so their sum tells buckets apart, and one long is the fastest key
    for Spark to group and join by.
    """

    def __init__(
        self, overall_k: int, slice_k: int, cuts: Sequence[Sequence[float]] = ((),)
    ) -> None:
        """`cuts` has each model's, or one list for all."""
        self._cuts = cuts
        self.first_k = F.when(F.col("slicing") == 0, overall_k).otherwise(slice_k)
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
            rows = _with_buckets(rows, splits, ["split_k"], "left")
            rows = at_resolution(rows, F.coalesce("split_k", "k")).drop("split_k")
        return rows

    def split(self, rows: DataFrame, splits: State, carried: Sequence[str] = ()) -> DataFrame:
        """The rows of the buckets in `splits`, at their new resolution and with `parent_k`.

        Group them by `PART`. From now on `located` takes this split into account.
        """
        rows = _with_buckets(self.located(rows), splits, ["split_k", *carried], "inner")
        self.splits.append(splits)
        rows = at_resolution(rows.withColumn("parent_k", F.col("k")), F.col("split_k"))
        return rows.withColumn("single", _single_score(F.col("score")))

    def matched(self, rows: DataFrame, buckets: State, carried: Sequence[str]) -> DataFrame:
        """The rows that lie in these buckets, each with the `carried` columns of its own."""
        return _with_buckets(
            self.located(rows), buckets, carried, "inner", finest=bool(self.splits)
        )


def at_resolution(rows: DataFrame, k: Column) -> DataFrame:
    return rows.withColumns({"k": k, "slot": grid.coarsened(F.col("finest"), k) + F.col("cut")})


def _single_score(score: Column) -> Column:
    """What tells buckets of one slot apart: their score at the finest k, and else nothing."""
    return F.when(F.col("k") == FINEST_K, score).otherwise(0.0)


def _with_buckets(
    rows: DataFrame, buckets: State, carried: Sequence[str], how: str, finest: bool = False
) -> DataFrame:
    """Join located rows to their buckets. `finest` says that some may be of the finest k."""
    own = [name for name in ("axis", "k") if name in buckets.columns.names]
    lookup = buckets.select([*own, "key", "cut", "min_score", *carried], present="key").lookup
    on = {"slot": F.col("key") + F.col("cut")}
    if finest:
        on["single"] = _single_score(F.col("min_score"))
        rows = rows.withColumn("single", _single_score(F.col("score")))
    lookup = lookup.withColumns(on).drop("key", "cut", "min_score")
    return joined(rows, lookup, [*buckets.keys.names, *own, *on], how)
