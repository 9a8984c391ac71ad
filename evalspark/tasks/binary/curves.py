"""The `thresholds`, `roc` and `profit` tables, which share one thinned set of points."""

from collections.abc import Iterable

import numpy as np

from evalspark.binary_metrics.counts import SIDES, Counts
from evalspark.binary_metrics.figures import SufficientStatistics
from evalspark.binary_metrics.formulas.threshold import FORMULAS
from evalspark.binary_metrics.parameters import RARE_SHARE, TOP_DEPTHS, BinarySettings
from evalspark.core.arrays import row_sums
from evalspark.core.sorted_buckets import SortedBuckets

Columns = dict[str, np.ndarray]

_FEWEST_FOR_MORE = 100  # a smaller `points=` asks for small tables, and gets no further rows
_MOST_AT_THE_TOP = 500
_LEAST_GROWTH = 0.02
_LEAST_DEPTH = 1e-9


def evenly_spaced(ranked: SortedBuckets, count: np.ndarray) -> np.ndarray:
    """About `count` points of a slice, at equal steps along its ROC curve."""
    sides = [(ranked.running(side), ranked.total(side)) for side in SIDES]
    path = sum(reached / np.where(total > 0, total, 1) for reached, total in sides)
    length = sum((total > 0).astype(float) for _, total in sides)
    step = np.floor(path * (count / np.maximum(length, 1)) + 1e-7)
    return np.diff(step, axis=1, prepend=-1) > 0


def top_of_the_list(ranked: SortedBuckets, settings: BinarySettings) -> np.ndarray:
    """More points where rare positives are acted on, which equal steps would pass over.

    They are each of the first scores, and then one whenever the depth has grown by a few percent.
    """
    total, points = ranked.total("weight"), settings.points_for(ranked.overall)
    is_rare = settings.rare | (ranked.total("positives") < RARE_SHARE * total)
    is_rare &= points >= _FEWEST_FOR_MORE
    if not is_rare.any():
        return np.zeros_like(ranked.points)
    is_first = np.arange(ranked.points.shape[1]) <= np.minimum(2 * points, _MOST_AT_THE_TOP)
    depth = np.clip(ranked.running("weight") / total, _LEAST_DEPTH, TOP_DEPTHS[-1])
    step = np.floor(np.log(depth) / np.maximum(3 / points, _LEAST_GROWTH))
    return is_rare & (is_first | (np.diff(step, axis=1, prepend=step[:, :1]) > 0))


def thinned(
    ranked: SortedBuckets,
    corner: np.ndarray,
    settings: BinarySettings,
    required: Iterable[np.ndarray],
) -> tuple[np.ndarray, np.ndarray]:
    """Which points to show, and which of those are corners of the hull."""
    points = settings.points_for(ranked.overall)
    # Corners take at most three quarters of the rows. Any subset of them is convex too.
    stride = np.maximum(np.ceil(row_sums(corner) / (0.75 * points)), 1)
    keep = corner & ((np.cumsum(corner, axis=1) - 1) % stride == 0)
    keep |= evenly_spaced(ranked, np.maximum(points - row_sums(keep), 1)) | (ranked.size <= points)
    keep |= top_of_the_list(ranked, settings)
    depths = np.array([*TOP_DEPTHS, *settings.group_ends])
    at_depths = ranked.locate("weight", depths * ranked.total("weight")) + 1
    at_depths = np.where(points >= _FEWEST_FOR_MORE, at_depths, ranked.size)
    for point in (ranked.size, at_depths, *required):
        np.put_along_axis(keep, point, True, axis=1)
    keep &= ranked.points & (ranked.size > 0)
    return keep, keep & corner


def curves(
    f: SufficientStatistics, keep: np.ndarray, corner: np.ndarray
) -> tuple[np.ndarray, dict[str, Columns]]:
    """The slice of each kept point, and each table's columns."""
    ranked, profit_curve = f.ranked, f.profit_curve
    owner, point = np.nonzero(keep)
    positives, negatives = (ranked.total(side)[owner, 0] for side in SIDES)
    tp, fp = ranked.running("positives")[keep], ranked.running("negatives")[keep]
    counts = Counts(tp, fp, positives - tp, negatives - fp)
    threshold = np.where(point > 0, ranked.worst[owner, point - 1], np.nan)
    following = ranked.next_score(owner, point)
    depth = (tp + fp) / (positives + negatives)
    names = ("tp", "fp", "fn", "tn", "precision", "recall", "fpr", "f1", "accuracy", "lift")
    rates = {name: FORMULAS[name].of(counts) for name in names}
    harm = np.where(fp > 0, fp * threshold / (1 - threshold), 0.0)
    known = np.isfinite(harm) & f.model.gives_probabilities
    rates["net_benefit"] = np.where(known, (tp - harm) / (positives + negatives), np.nan)

    on_hull = corner[keep] & (positives > 0) & (negatives > 0)
    slope = np.full(len(owner), np.nan)
    rise, run = (np.diff(rates[name][on_hull], prepend=np.nan) for name in ("recall", "fpr"))
    slope[on_hull] = np.where(point[on_hull] > 0, rise / run, np.nan)
    tables = {
        "thresholds": {"threshold": threshold, "depth": depth, "next_score": following, **rates},
        "roc": {
            "threshold": threshold,
            "fpr": rates["fpr"],
            "tpr": rates["recall"],
            "on_hull": on_hull,
            "hull_slope": slope,
        },
    }
    if profit_curve is not None:
        cost, profit = profit_curve.cost[keep], profit_curve.profit[keep]
        tables["profit"] = {
            "threshold": threshold,
            "depth": depth,
            "contacts": tp + fp,
            "revenue": profit_curve.revenue[keep],
            "cost": cost,
            "profit": profit,
            "roi": np.where(cost > 0, profit / cost, np.nan),
            "profit_with_opportunity": profit_curve.with_opportunity[keep],
        }
    return owner, tables
