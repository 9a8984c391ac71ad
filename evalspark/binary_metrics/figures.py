"""What the formulas of the binary metrics take: a batch of slices, and the sums they share."""

from collections.abc import Callable
from typing import Any

import numpy as np

from evalspark.binary_metrics import depth, hull, logistic, ranking
from evalspark.binary_metrics.counts import (
    BestThreshold,
    Counts,
    best_by,
    confusion_at,
    counts,
    products_in,
)
from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.binary_metrics.profit_curve import (
    ProfitByThreshold,
    most_profitable,
    profit_at_points,
    profit_points,
)
from evalspark.core.arrays import row_sums
from evalspark.core.metric import cached
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.inference.grouped_buckets import GroupedBuckets
from evalspark.inference.influence import Cut, Sample

ALL_ROWS = ("positives", "negatives")
"""The denominator of a mean over all rows."""
NO_POSITIVES = "there are no positive rows"
NO_NEGATIVES = "there are no negative rows"
ONE_CLASS = "only one class is present"
NO_PROFIT = "no profit was stated"


class SufficientStatistics:
    """Slices of models of one kind. A whole slice's figure is a column, with a row for each."""

    def __init__(
        self, ranked: SortedBuckets, settings: BinarySettings, groups: GroupedBuckets | None = None
    ) -> None:
        self.ranked = ranked
        self.sample = Sample(
            ranked, products_in(ranked), groups, ranking.smaller_class(ranked.total)
        )
        self.jackknife = groups.jackknife if groups else None
        self.settings = settings
        self.model = settings.models[ranked.model]
        self.rows, self.invalid_rows = ranked.total("rows"), ranked.total("invalid_rows")
        self.positives, self.negatives = ranked.total("positives"), ranked.total("negatives")
        self.total = self.positives + self.negatives
        self.tolerance = settings.tolerance_for(ranked.overall)
        self.named_points: list[np.ndarray] = []
        """The points that the curves must show, because a metric names them."""
        self.peaks: dict[Callable[[Counts], Any], dict[str, Any]] = {}
        self._optima: dict[Callable[[Counts], Any], BestThreshold] = {}

    def lacks(self, field: str) -> np.ndarray:
        return np.isnan(self.ranked.total(field))

    @property
    def why_not_probabilities(self) -> str:
        """Empty if the scores are probabilities."""
        if self.model.gives_probabilities:
            return ""
        lower = self.model.sign < 0
        reason = "lower scores mean positive" if lower else "a score lies outside [0, 1]"
        return f"the scores are not probabilities of a positive: {reason}"

    @cached
    def scores(self) -> np.ndarray:
        """Each bucket's mean score."""
        low, high = self.ranked["min_score"], self.ranked["max_score"]
        return np.clip(self.ranked["score_sum"] / self.ranked["weight"], low, high)

    @cached
    def terms(self) -> dict[str, np.ndarray]:
        return ranking.terms(self.ranked)

    @cached
    def auc(self) -> ranking.Bounded:
        return ranking.auc(self.ranked, self.terms)

    @cached
    def auc_variance(self) -> np.ndarray:
        return ranking.auc_variance(self.ranked, self.terms, self.auc.value)

    @cached
    def corners(self) -> np.ndarray:
        return hull.hull_corners(self.ranked)

    @cached
    def hulls(self) -> list[hull.Segments]:
        """The hull of the buckets' edges, and with open buckets the best that it could be."""
        of_edges = hull.segments(self.counts.fp, self.counts.tp, self.corners)
        return [of_edges, hull.best_segments(self.ranked)] if self.ranked.any_open else [of_edges]

    def over_hull(self, part: Callable[[hull.Segments], np.ndarray]) -> ranking.Bounded:
        """A sum over the hull's segments that a better hull moves in one direction only."""
        values = [segments.sums(part(segments)) for segments in self.hulls]
        return ranking.Bounded(values[0], np.where(self.open, np.abs(values[-1] - values[0]), 0.0))

    @cached
    def open(self) -> np.ndarray:
        """True for the slices with a bucket whose inner order is unknown."""
        return row_sums(self.ranked.has_multiple_scores) > 0

    @cached
    def group_cuts(self) -> depth.DepthCut:
        return depth.cut_at(self.ranked, np.array(self.settings.group_ends))

    @cached
    def groups(self) -> dict[str, np.ndarray]:
        """The lift table's columns."""
        return depth.lift(self.ranked, np.array(self.settings.group_ends), self.group_cuts)

    @cached
    def logit_nodes(self) -> logistic.Nodes:
        return logistic.nodes(self.ranked)

    @cached
    def logistic_slope(self) -> logistic.Coefficient:
        guess = logistic.rough_line(self.ranked) if logistic.MOMENTS[0] in self.ranked else None
        return logistic.slope(self.logit_nodes, logistic.classes_overlap(self.ranked), guess)

    @cached
    def threshold_point(self) -> np.ndarray | None:
        if self.model.threshold is None:
            return None
        self.named_points.append(self.ranked.reaching(self.model.rounded(self.model.threshold)))
        return self.named_points[-1]

    @cached
    def threshold_cut(self) -> Cut:
        assert self.threshold_point is not None
        return Cut.at(self.threshold_point)

    @cached
    def confusion(self) -> tuple[Counts, Counts] | None:
        """At the threshold: the counts, and the sums of their squared weights."""
        point = self.threshold_point
        return None if point is None else confusion_at(self.ranked, point)

    @cached
    def counts(self) -> Counts:
        """The counts at every point."""
        ranked = self.ranked
        return counts(ranked, ranked.running("positives"), ranked.running("negatives"))

    def optimum(self, criterion: Callable[[Counts], Any]) -> BestThreshold:
        if criterion not in self._optima:
            self._optima[criterion] = best_by(self.ranked, self.counts, criterion)
            self.named_points.append(self._optima[criterion].point)
        return self._optima[criterion]

    @cached
    def profit_curve(self) -> ProfitByThreshold | None:
        profit = self.settings.profit
        return profit_at_points(self.ranked, profit, self.settings.amounts) if profit else None

    @cached
    def best_profit(self) -> tuple[BestThreshold, np.ndarray] | None:
        """The optimum, and where the capacity or the budget holds it down."""
        profit, curve = self.settings.profit, self.profit_curve
        if profit is None or curve is None:
            return None
        points = profit_points(self.ranked, curve)
        self.named_points += points
        best = most_profitable(self.ranked, profit, curve, points.best)
        return best, points.best_without_limits != points.best
