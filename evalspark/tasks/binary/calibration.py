"""The `bands` and `calibration` tables: does each range of scores respond as often as it says?

A band lies between fixed edges, and holds lower <= score < upper. A group is a share of the rows,
and holds all rows of each of its scores.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from evalspark.binary_metrics.counts import SIDES
from evalspark.binary_metrics.figures import SufficientStatistics
from evalspark.binary_metrics.parameters import Model
from evalspark.core.arrays import between, pick
from evalspark.core.distributions import binomial_test
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.inference.influence import Cut, Influence
from evalspark.inference.rates import design_effect, effective_trials, rate_interval


def band_of(scores: np.ndarray, edges: Sequence[float], model: Model) -> np.ndarray:
    return np.searchsorted([model.rounded(edge) for edge in edges], scores, side="right")


def band_sums(
    ranked: SortedBuckets, band: np.ndarray, bands: int, values: np.ndarray
) -> np.ndarray:
    """A matrix with the sum of the buckets' values for each slice and band."""
    rows = len(band)
    cell = band + np.arange(rows)[:, None] * bands
    return np.bincount(cell[ranked.real], values[ranked.real], rows * bands).reshape(rows, bands)


def _band_ends(f: SufficientStatistics, edges: Sequence[float]) -> tuple[np.ndarray, np.ndarray]:
    """The points between which each band lies."""
    band = band_of(f.ranked["min_score"], edges, f.model)
    sizes = band_sums(f.ranked, band, len(edges) + 1, np.ones(band.shape)).astype(np.int64)
    ends = np.cumsum(sizes[:, :: -f.model.sign], axis=1)[:, :: -f.model.sign]
    return ends - sizes, ends


def bands(f: SufficientStatistics, edges: Sequence[float]) -> dict[str, np.ndarray]:
    ranked, band = f.ranked, band_of(f.ranked["min_score"], edges, f.model)
    extremes = sum(
        np.where(np.isinf(ranked[end]), ranked[end], 0) for end in ("min_score", "max_score")
    )
    count, positives, scores = (
        band_sums(ranked, band, len(edges) + 1, values)
        for values in (ranked["weight"], ranked["positives"], ranked["score_sum"] + extremes)
    )
    sums = partial(band_sums, ranked, band, len(edges) + 1)
    effect = _design_effect(f, positives / count, *_band_ends(f, edges))
    low, high = rate_interval(*_class_sums(f, sums), effect)
    return {
        "ci_low": low,
        "ci_high": high,
        "lower": np.array([-np.inf, *edges]),
        "upper": np.array([*edges, np.inf]),
        "count": count,
        "share": count / ranked.total("weight"),
        "positives": positives,
        "response_rate": positives / count,
        "mean_score": scores / count,
    }


def by_band(f: SufficientStatistics, bands: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    edges = bands["upper"][:-1].tolist()
    band = band_of(f.ranked["min_score"], edges, f.model)
    return _tested(
        f, bands, partial(band_sums, f.ranked, band, len(edges) + 1), *_band_ends(f, edges)
    )


def by_group(f: SufficientStatistics) -> dict[str, np.ndarray]:
    """The lift table's groups, but a bucket on a cut goes whole to the side that has most of it.

    Shared among groups, a tie would be tested several times, each time with too few rows. A group
    that this leaves empty has a count of 0.
    """
    ranked, cuts = f.ranked, f.group_cuts
    is_above = cuts.fraction > 0.5 - 1e-9  # rounding must not decide for a cut in the middle
    is_above[:, -1] = True
    ends = cuts.bucket + is_above
    starts = np.hstack([np.zeros_like(ranked.size), ends[:, :-1]])

    def sums(values: np.ndarray) -> np.ndarray:
        return np.where(ends > starts, between(values, cuts.bucket, is_above), 0.0)

    count, positives, scores = (sums(ranked[n]) for n in ("weight", "positives", "score_sum"))
    lower = pick(ranked["min_score"], np.maximum(ends - 1, 0))
    upper = pick(ranked["max_score"], np.minimum(starts, cuts.bucket))
    groups = {
        "lower": lower,
        "upper": upper,
        "count": count,
        "positives": positives,
        "mean_score": np.clip(scores / count, lower, upper),
        "response_rate": np.minimum(positives / count, 1),
    }
    return _tested(f, groups, sums, starts, ends) | {"group": np.cumsum(count > 0, axis=1)}


def _design_effect(
    f: SufficientStatistics, rate: np.ndarray, starts: np.ndarray, ends: np.ndarray
) -> Any:
    """How many times the clusters raise the variance of the response rate between these points.

    It allows for how roughly that is known, and is NaN where there are too few clusters.
    """
    if f.jackknife is None:
        return 1.0
    rate = np.clip(np.nan_to_num(rate), 1e-9, 1 - 1e-9)  # at 0 or 1, the clusters' sizes decide
    start, end = Cut.at(starts), Cut.at(ends)
    heights = zip(SIDES, (1 - rate, -rate), strict=True)
    steps: Any = {(s, cut): sign * h for s, h in heights for cut, sign in ((end, 1), (start, -1))}
    influence = Influence(f.sample, steps)
    size = influence.sample.buckets.total("rows") / f.jackknife.clusters[:, None]
    variances = influence.uncertainty().variance, influence.variance
    effect = design_effect(*variances, f.jackknife.groups[:, None], size)
    return np.where(f.jackknife.has_too_few[:, None], np.nan, effect)


def _class_sums(
    f: SufficientStatistics, sums: Callable[[np.ndarray], np.ndarray]
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Each class's sums of the weights, and of their squares."""
    weights = [np.maximum(sums(f.ranked[side]), 0) for side in SIDES]
    return weights, [np.maximum(sums(f.ranked[f"{side}_squared"]), 0) for side in SIDES]


def _tested(
    f: SufficientStatistics,
    rows: Mapping[str, np.ndarray],
    sums: Callable[[np.ndarray], np.ndarray],
    starts: np.ndarray,
    ends: np.ndarray,
) -> dict[str, np.ndarray]:
    count, chance = rows["count"], rows["mean_score"]
    weights, squares = _class_sums(f, sums)
    effect = _design_effect(f, rows["response_rate"], starts, ends)
    low, high = rate_interval(weights, squares, effect)
    all_squares = [f.ranked.total(f"{side}_squared") for side in SIDES]
    trials = effective_trials(weights, squares, chance, (f.positives, f.negatives), all_squares)
    trials = trials / effect
    hits = np.round(rows["response_rate"] * trials + 1e-9)
    return {
        **{name: rows[name] for name in ("lower", "upper", "count", "positives")},
        "group": np.arange(1, count.shape[1] + 1),
        "mean_score": chance,
        "response_rate": rows["response_rate"],
        "ci_low": low,
        "ci_high": high,
        "p_value": binomial_test(hits, np.round(trials + 1e-9), chance),
    }
