"""The logistic regression of the label on logit(score), for many slices at once.

An exact pass joins neighbouring scores into buckets, and keeps the `MOMENTS` of their logits. Those
give masses at a few nodes of the bucket, which sum any polynomial of the fifth degree as its rows
do. Over a narrow bucket, the likelihood is such a polynomial to twelve digits or so. How narrow
that is depends on the slope: see `too_wide`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from evalspark.binary_metrics.counts import SIDES
from evalspark.core.arrays import row_sums, run_sums
from evalspark.core.sorted_buckets import SortedBuckets

_MASSES = (*SIDES, *(f"{side}_squared" for side in SIDES))
_POWERS = range(1, 6)
MOMENTS = tuple(f"{mass}_moment_{power}" for mass in _MASSES for power in _POWERS)
"""Sums of a mass times a power of the logit, scaled to run from -1 to 1 within the bucket."""
_CHEBYSHEV = np.cos((np.arange(len(_POWERS) + 1) + 0.5) * np.pi / (len(_POWERS) + 1))
_TO_MASSES = np.linalg.inv(np.vander(_CHEBYSHEV, increasing=True))

_STEPS_PER_UNIT = 16  # of the logit, and of a steep fit's log odds
WIDEST = 0.25
"""The most by which the fitted log odds may differ within a bucket."""
_CERTAIN = 40  # log odds beyond which a chance is 0 or 1 to the last digit
_MOST_STEPS = 100


class Nodes(NamedTuple):
    """Weights at values `x` of the logit. The squares are sums of the rows' squared weights."""

    x: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    positives_squared: np.ndarray
    negatives_squared: np.ndarray


class Line(NamedTuple):
    """The fitted log odds of a positive, as a function of the logit."""

    intercept: np.ndarray
    slope: np.ndarray

    def at(self, x: np.ndarray) -> np.ndarray:
        return self.intercept + self.slope * x


class Coefficient(NamedTuple):
    value: np.ndarray
    variance: np.ndarray
    line: Line


def logit(p: np.ndarray) -> np.ndarray:
    return np.log(p / (1 - p))


def inner(ranked: SortedBuckets) -> np.ndarray:
    """True for the buckets with a finite logit."""
    return (ranked["min_score"] > 0) & (ranked["max_score"] < 1)


def class_spans(ranked: SortedBuckets) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each class, its first and last bucket with a finite logit. The last is -1 if none."""
    is_inner, spans = inner(ranked), []
    for side in SIDES:
        has = is_inner & (ranked[side] > 0)
        first, last = has.argmax(axis=1), has.shape[1] - 1 - has[:, ::-1].argmax(axis=1)
        spans.append((first[:, None], np.where(has.any(axis=1), last, -1)[:, None]))
    return spans


def classes_overlap(ranked: SortedBuckets) -> np.ndarray:
    """True for the slices that have a slope."""
    (first_hit, last_hit), (first_miss, last_miss) = class_spans(ranked)
    return (last_hit > first_miss) & (last_miss > first_hit)


def bucket_starts(ranked: SortedBuckets, logits: np.ndarray, steep: Line | None) -> np.ndarray:
    """True for the distinct scores that an exact pass must not join with the one before.

    `steep` has the fits that the buckets of an earlier pass were too wide for.
    """
    scales = [logits]
    if steep is not None:
        scales.append(np.clip(steep.at(logits), -1.5 * _CERTAIN, 1.5 * _CERTAIN))
    is_start = np.zeros((len(logits), logits.shape[1] + 1), bool)
    for scale in scales:
        steps = np.floor(scale * _STEPS_PER_UNIT)
        is_start[:, 1:-1] |= steps[:, 1:] != steps[:, :-1]
    # With each class's extremes by themselves, the buckets overlap just if the rows do.
    extremes = np.maximum(np.hstack([end for span in class_spans(ranked) for end in span]), 0)
    np.put_along_axis(is_start, np.hstack([extremes, extremes + 1]), True, axis=1)
    return is_start[:, :-1]


def moments(ranked: SortedBuckets, logits: np.ndarray, starts: np.ndarray) -> dict[str, np.ndarray]:
    """`MOMENTS` for the runs of distinct scores that begin at these flat positions."""
    x, sizes = logits.ravel(), np.diff(starts, append=logits.size)
    place = _places(x, sizes, np.fmin.reduceat(x, starts), np.fmax.reduceat(x, starts))

    def sums(mass: np.ndarray) -> list[np.ndarray]:
        return _power_sums(mass.ravel() * place, place, sizes)

    plain, squared = [], []
    for side in SIDES:
        of_weights, squares = sums(ranked[side]), ranked[f"{side}_squared"]
        plain += of_weights
        squared += of_weights if np.array_equal(ranked[side], squares) else sums(squares)
    return dict(zip(MOMENTS, plain + squared, strict=True))


def moments_of_rows(
    classes: Sequence[tuple[np.ndarray, np.ndarray]], low: np.ndarray, high: np.ndarray
) -> dict[str, np.ndarray]:
    """The same from each class's scores and their number in each bucket, whose ends are given."""
    sums = []
    for scores, sizes in classes:
        place = _places(logit(scores), sizes, logit(low), logit(high))
        sums += _power_sums(place.copy(), place, sizes)
    return dict(zip(MOMENTS, sums + sums, strict=True))


def _places(x: np.ndarray, sizes: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """From -1 to 1 within each bucket, and 0 where it has no extent."""
    place = np.repeat(low, sizes)
    np.subtract(x, place, out=place)
    place *= np.repeat(2 / (high - low), sizes)
    place -= 1
    np.copyto(place, 0.0, where=~np.isfinite(place))
    return place


def _power_sums(first: np.ndarray, place: np.ndarray, sizes: np.ndarray) -> list[np.ndarray]:
    """`first` is the mass times the place. It is overwritten."""
    sums = [run_sums(first, sizes)]
    return sums + [run_sums(np.multiply(first, place, out=first), sizes) for _ in _POWERS[1:]]


def too_wide(ranked: SortedBuckets, line: Line, widest: float = WIDEST) -> np.ndarray:
    """True for the slices with a bucket whose `MOMENTS` are not enough for this fit."""
    ends = line.at(logit(ranked["min_score"])), line.at(logit(ranked["max_score"]))
    low, high = np.minimum(*ends), np.maximum(*ends)
    matters = inner(ranked) & (high > -_CERTAIN) & (low < _CERTAIN)
    return row_sums(matters & (high - low > widest)) > 0


def nodes(ranked: SortedBuckets) -> Nodes:
    """An open bucket stands at its mean score. One with `MOMENTS` gives several nodes."""
    is_inner, low, high = inner(ranked), ranked["min_score"], ranked["max_score"]
    masses = [ranked[name] if is_inner.all() else ranked[name] * is_inner for name in _MASSES]
    if MOMENTS[0] not in ranked:
        x = np.clip(ranked["score_sum"] / ranked["weight"], low, high) if ranked.any_open else low
        return Nodes(np.where(is_inner, logit(x), 0.0), *masses)
    centre, half = _extent(ranked)
    columns = [centre[..., None] + half[..., None] * _CHEBYSHEV]
    for name, mass in zip(_MASSES, masses, strict=True):
        sums = (np.where(half > 0, ranked[f"{name}_moment_{power}"], 0.0) for power in _POWERS)
        columns.append(np.stack([mass, *sums], axis=2) @ _TO_MASSES)
    return Nodes(*(column.reshape(len(centre), -1) for column in columns))


def _extent(ranked: SortedBuckets) -> tuple[np.ndarray, np.ndarray]:
    """The middle of each bucket's logits, and half their range."""
    is_inner = inner(ranked)
    low, high = (np.where(is_inner, logit(ranked[e]), 0.0) for e in ("min_score", "max_score"))
    return (low + high) / 2, (high - low) / 2


def rough_line(ranked: SortedBuckets) -> Line:
    """The fit with each class of a bucket at its mean logit, from the first of its `MOMENTS`.

    Unlike that on `nodes`, whose masses may be negative, it exists however wide the buckets are.
    """
    (centre, half), is_inner = _extent(ranked), inner(ranked)
    places = [np.nan_to_num(ranked[f"{side}_moment_1"] / ranked[side]) for side in SIDES]
    x, none = np.hstack([centre + half * place for place in places]), np.zeros_like(centre)
    positives = np.hstack([ranked["positives"] * is_inner, none])
    negatives = np.hstack([none, ranked["negatives"] * is_inner])
    return slope(Nodes(x, positives, negatives, positives, negatives), classes_overlap(ranked)).line


def intercept(at: Nodes, defined: np.ndarray) -> Coefficient:
    """The intercept with the slope held at 1."""
    start = np.hstack([np.zeros(defined.shape), np.ones(defined.shape)])
    fitted = _maximised(at, start, defined, free_slope=False)
    curvature, noise = _curvature_and_noise(at, fitted)
    line = Line(fitted[:, :1], fitted[:, 1:])
    return Coefficient(line.intercept, row_sums(noise) / row_sums(curvature) ** 2, line)


def slope(at: Nodes, defined: np.ndarray, guess: Line | None = None) -> Coefficient:
    weight, positives = at.positives + at.negatives, row_sums(at.positives)
    total = row_sums(weight)
    centre = _dot(weight, at.x) / total
    x = at.x - centre
    scale = np.sqrt(_dot(weight * x, x) / total)
    if guess is None:
        # Calibrated scores start near their answer, and any others from no slope at all.
        near = (np.abs(_dot(weight, chances(at.x)[0]) / positives - 1) < 0.5) & (scale < 4)
        guess = Line(np.where(near, 0.0, logit(positives / total)), near * 1.0)
    at, start = at._replace(x=x / scale), np.hstack([guess.at(centre), guess.slope * scale])
    fitted = _maximised(at, start, defined, free_slope=True)
    curvature, noise = _curvature_and_noise(at, fitted)
    squared = (at.x - _dot(curvature, at.x) / row_sums(curvature)) ** 2
    variance = _dot(noise, squared) / _dot(curvature, squared) ** 2
    value = fitted[:, 1:] / scale
    return Coefficient(value, variance / scale**2, Line(fitted[:, :1] - value * centre, value))


def _dot(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", one, other)[:, None]


def chances(eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The logistic function, and its value at -eta."""
    odds = np.exp(np.minimum(eta, 700))
    against = 1 / (1 + odds)
    return odds * against, against


def _curvature_and_noise(at: Nodes, fitted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each node's part in the bread and in the meat of the sandwich variance."""
    p, q = chances(fitted[:, :1] + fitted[:, 1:] * at.x)
    noise = at.positives_squared * q * q + at.negatives_squared * p * p
    return (at.positives + at.negatives) * p * q, noise


def _maximised(at: Nodes, start: np.ndarray, defined: np.ndarray, free_slope: bool) -> np.ndarray:
    """(intercept, slope) by Newton's method; NaN where it is not defined or does not converge.

    A step is cut to a radius, which shrinks when the likelihood falls and otherwise grows.
    """
    solutions, waiting = np.full(start.shape, np.nan), np.arange(len(start))
    best, step, more = start, np.zeros_like(start), defined[:, 0] & ~np.isnan(start[:, 0])
    height, radius = np.full(defined.shape, -np.inf), np.full(defined.shape, 2.0)
    for _ in range(_MOST_STEPS):
        if not more.any():
            break
        if not more.all():
            at = Nodes(*(values[more] for values in at))
            waiting, best, step = waiting[more], best[more], step[more]
            height, radius = height[more], radius[more]
        length = np.abs(step).max(axis=1, keepdims=True)
        trial = best + step * np.minimum(radius / np.maximum(length, 1e-300), 1)
        new_height, new_step = _newton(at, trial, free_slope)
        rounding = 1e-12 * np.abs(new_height) * (1 + row_sums(np.abs(trial)))
        rose = (new_height >= height - rounding) & np.isfinite(new_height)
        best, step = np.where(rose, trial, best), np.where(rose, new_step, step)
        height = np.where(rose, new_height, height)
        radius = np.where(rose, 2 * radius, np.minimum(radius, length) / 4)
        is_tiny = np.abs(step).max(axis=1) < 1e-6 + 1e-9 * np.abs(best).max(axis=1)
        more = ~(rose[:, 0] & is_tiny)
        solutions[waiting[~more]] = (best + step)[~more]
    return solutions


def _newton(at: Nodes, fit: np.ndarray, free_slope: bool) -> tuple[np.ndarray, np.ndarray]:
    """The log-likelihood of a fit, and Newton's step from it.

    Both add up each node's own error. A difference of totals would lose the few rows that decide a
    steep fit.
    """
    eta = fit[:, :1] + fit[:, 1:] * at.x
    p, q = chances(eta)
    loss = np.maximum(-np.log(q), eta)  # the second only where `chances` had to cut eta
    height = -_dot(at.negatives, loss) - _dot(at.positives, loss - eta)
    unexpected, mistaken = at.positives * q, at.negatives * p
    residual, bend = unexpected - mistaken, unexpected * p + mistaken * q
    least = 1e-30 * row_sums(at.positives)
    pull, curvature = row_sums(residual), row_sums(bend) + least
    if not free_slope:
        return height, np.hstack([pull / curvature, 0 * pull])
    centre = _dot(bend, at.x) / curvature
    x = at.x - centre
    steeper = _dot(residual, x) / (_dot(bend * x, x) + least)
    return height, np.hstack([pull / curvature - centre * steeper, steeper])
