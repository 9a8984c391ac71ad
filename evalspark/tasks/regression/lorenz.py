"""The Lorenz curve of one batch of slices: the labels' running total as the predictions rise."""

from collections.abc import Mapping

import numpy as np

from evalspark.core.arrays import pick, row_sums, running
from evalspark.core.metric import cached
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import SLACK, SortedBuckets
from evalspark.inference.grouped_buckets import GroupedBuckets
from evalspark.inference.influence import Influence, Sample
from evalspark.inference.intervals import Uncertainty

LORENZ = columns(
    "max_prediction cumulative_exposure cumulative_outcome exposure_share outcome_share"
)
_OVERALL_POINTS, _SLICE_POINTS = 1_000, 100
_PRODUCTS = "label_weight_w2", "offset_sum_w2", "squared_offset_sum_w2"


class Concentration:
    """The Gini of buckets from the lowest prediction up, whose rows count as tied.

    `centre` is what their `offset_sum` is measured from.
    """

    def __init__(self, ranked: SortedBuckets, centre: np.ndarray) -> None:
        self.ranked, self._weight = ranked, ranked.total("weight")
        self._mean_offset = ranked.total("offset_sum") / self._weight
        self._mean = centre + self._mean_offset
        self._outcome = self._mean * self._weight
        # Labels are measured from their mean, so that a small Gini keeps its digits.
        self._excess = ranked["offset_sum"] - self._mean_offset * ranked["weight"]
        self._below_diagonal = (self._excess / 2 - running(self._excess)[:, 1:]) / self._outcome
        self.gini = 2 * row_sums(ranked["weight"] * self._below_diagonal) / self._weight

    @property
    def bound(self) -> np.ndarray:
        """How far the order within the buckets can move the Gini, if no label is negative."""
        weight = self.ranked["weight"]
        outcome = np.maximum(self._excess + self._mean * weight, 0)
        return (
            row_sums(self.ranked.has_multiple_scores * weight * outcome)
            / self._weight
            / self._outcome
        )

    @cached
    def heights(self) -> dict[str, np.ndarray]:
        """A row moves the Gini by its weight times the first, and its offset times the second."""
        rank = (self.ranked.running("weight")[:, 1:] - self.ranked["weight"] / 2) / self._weight
        slope = (2 * rank - 1 - self.gini) / self._outcome
        level = 2 * (self._below_diagonal - self.gini) / self._weight
        return {"weight": level - slope * self._mean_offset, "offset_sum": slope}

    @cached
    def variance(self) -> np.ndarray:
        """Among independent rows."""
        variance = Influence(Sample(self.ranked, _product), by_bucket=self.heights).variance
        return np.where((self.ranked.size == 1) & (variance >= 0), 0.0, variance)

    def among_clusters(self, groups: GroupedBuckets, centre: np.ndarray) -> Uncertainty:
        """The groups' coarse buckets show part of the influence. The rest is taken to be alike."""
        coarse = Concentration(groups.buckets, centre)
        totals = sum(height[:, None, :] @ groups[name] for name, height in coarse.heights.items())
        scale = np.where(coarse.variance > 0, np.sqrt(self.variance / coarse.variance), np.nan)
        return groups.jackknife.of_totals(
            np.where(self.variance == 0, 0.0, np.asarray(totals)[:, 0] * scale)
        )


def _product(one: str, other: str) -> str:
    return _PRODUCTS[[one, other].count("offset_sum")]


def areas(ranked: SortedBuckets) -> np.ndarray:
    """Under the curve of `outcome` against `weight`, above each bucket of one prediction."""
    return ranked["weight"] * (ranked.running("outcome")[:, 1:] - ranked["outcome"] / 2)


def is_point(ranked: SortedBuckets) -> np.ndarray:
    """Whether the table has the end of each bucket. It has all, or those that pass a step."""
    points = np.where(ranked.overall, _OVERALL_POINTS, _SLICE_POINTS)
    steps = np.floor((ranked.running("weight") / ranked.total("weight") + SLACK) * points)
    is_last = np.arange(1, ranked.real.shape[1] + 1) == ranked.size
    return ranked.real & ((np.diff(steps, axis=1) > 0) | is_last | (ranked.size <= points))


def curve(
    ranked: SortedBuckets, is_defined: np.ndarray
) -> tuple[np.ndarray, Mapping[str, np.ndarray]]:
    """Each point's slice in the batch, and its `LORENZ` columns. A curve starts at the origin."""
    slices, points = np.nonzero(np.hstack([is_defined, is_point(ranked) & is_defined]))
    exposure, outcome = (
        ranked.running("weight"),
        np.maximum.accumulate(ranked.running("outcome"), axis=1),
    )
    values = {
        "max_prediction": np.hstack([np.full(is_defined.shape, np.nan), ranked["max_score"]]),
        "cumulative_exposure": exposure,
        "cumulative_outcome": outcome,
        "exposure_share": exposure / pick(exposure, ranked.size),
        "outcome_share": outcome / pick(outcome, ranked.size),
    }
    return slices, {name: each[slices, points] for name, each in values.items()}
