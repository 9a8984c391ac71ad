"""Fit a calibrator on the stored buckets of one model and slice."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.acting.calibrators import (
    BetaCalibrator,
    Calibrator,
    IsotonicCalibrator,
    MarginCalibrator,
    PlattCalibrator,
)
from evalspark.acting.score_column import ScoreColumn
from evalspark.binary_metrics.isotonic import IsotonicFit
from evalspark.binary_metrics.logistic import chances, logit
from evalspark.binary_metrics.parameters import Model
from evalspark.core.arrays import ignore_float_errors, numbers, run_starts
from evalspark.core.errors import InputError
from evalspark.core.sorted_buckets import of_one_slice

_MOST_STEPS = 200
_USE_ISOTONIC = 'Use method="isotonic" (--method isotonic).'


class _Sample(NamedTuple):
    """Each bucket's mean score and the weight of each class in it, by rising score."""

    scores: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    def where(self, mask: np.ndarray) -> "_Sample":
        return _Sample(*(values[mask] for values in self))


class _Fit(NamedTuple):
    intercept: float
    slopes: list[float]
    log_likelihood: float


@ignore_float_errors
def fit_calibrator(method: str, buckets: pa.Table, model: Model, column: ScoreColumn) -> Calibrator:
    """Rows with an infinite score are left out. A bucket that has one has no other score."""
    buckets = buckets.filter(np.isfinite(numbers(buckets, "min_score"))).sort_by("min_score")
    low, high, positives, negatives = (
        numbers(buckets, name) for name in ("min_score", "max_score", "positives", "negatives")
    )
    if not (positives.any() and negatives.any()):
        raise InputError(
            f"No calibrator can be fitted for {column.model!r}: the rows with a finite score do "
            "not have both classes. Evaluate more rows, or merge several runs."
        )
    fitted_range = float(low[0]), float(high[-1])
    if method == "isotonic":
        return IsotonicCalibrator(column, fitted_range, *_isotonic_points(buckets, model.sign))
    means = np.clip(numbers(buckets, "score_sum") / (positives + negatives), low, high)
    sample = _Sample(means, positives, negatives)
    if not model.probability:
        if method == "beta":
            raise InputError(
                f"Beta calibration needs scores in [0, 1], but {column.model!r} has others. Use "
                'method="platt" or "isotonic" (--method), which take any score.'
            )
        _require_overlap(sample, method, column.model)
        line = _converged(_logistic_fit(sample, [sample.scores]), method, column.model)
        return MarginCalibrator(column, fitted_range, line.intercept, *line.slopes)
    inner = sample.where((means > 0) & (means < 1))
    _require_overlap(inner, method, column.model, "between 0 and 1 ")
    if method == "platt":
        line = _converged(_logistic_fit(inner, [logit(inner.scores)]), method, column.model)
        curve: BetaCalibrator = PlattCalibrator(
            column, fitted_range, line.intercept, line.slopes[0], line.slopes[0]
        )
    else:
        fit = _converged(_beta_fit(inner, model.sign), method, column.model)
        curve = BetaCalibrator(column, fitted_range, fit.intercept, *fit.slopes)
    return _with_ends(curve, sample, inner)


def _isotonic_points(buckets: pa.Table, sign: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The scores at both ends of each step, and their probabilities."""
    ranked = of_one_slice(buckets, sign)
    fit = IsotonicFit(ranked)
    step, probability, low, high = (
        values[0, ::-sign]
        for values in (fit.step, fit.probability, ranked["min_score"], ranked["max_score"])
    )
    first = np.flatnonzero(run_starts(step))
    last = np.append(first[1:], len(step)) - 1
    scores = np.column_stack([low[first], high[last]]).ravel()
    is_new = run_starts(scores)
    return tuple(scores[is_new].tolist()), tuple(probability[first].repeat(2)[is_new].tolist())


def _require_overlap(sample: _Sample, method: str, model: str, which: str = "") -> None:
    """Otherwise a steeper curve always fits better."""
    hits, misses = sample.scores[sample.positives > 0], sample.scores[sample.negatives > 0]
    if not (len(hits) and len(misses) and hits[-1] > misses[0] and misses[-1] > hits[0]):
        raise InputError(
            f"No {method} calibrator fits {model!r}: the two classes' scores {which}do not "
            f"overlap. {_USE_ISOTONIC}"
        )


def _converged(fit: _Fit | None, method: str, model: str) -> _Fit:
    if fit is None:
        raise InputError(f"The {method} fit for {model!r} does not converge. {_USE_ISOTONIC}")
    return fit


def _beta_fit(sample: _Sample, sign: int) -> _Fit | None:
    """The best fit whose a and b keep the order of the scores. One that would not is 0."""
    features = np.array([np.log(sample.scores), -np.log1p(-sample.scores)])
    allowed = []
    for used in ([0, 1], [0], [1], []):
        fit = _logistic_fit(sample, list(features[used]))
        if fit is None and len(used) < 2:
            return None
        if fit is not None and all(sign * slope >= 0 for slope in fit.slopes):
            slopes = dict(zip(used, fit.slopes, strict=True))
            allowed.append(fit._replace(slopes=[slopes.get(0, 0.0), slopes.get(1, 0.0)]))
    return max(allowed, key=lambda fit: fit.log_likelihood)


def _logistic_fit(sample: _Sample, features: list[np.ndarray]) -> _Fit | None:
    """By Newton's method, with each step halved until it helps. None if that does not end."""
    total = sample.positives.sum() + sample.negatives.sum()
    positives, negatives = sample.positives / total, sample.negatives / total
    weight, columns = positives + negatives, np.reshape(features, (len(features), len(positives)))
    centres = columns @ weight
    scales = np.sqrt((columns - centres[:, None]) ** 2 @ weight)
    x = np.vstack([np.ones(len(weight)), (columns - centres[:, None]) / scales[:, None]])
    if not np.isfinite(x).all():
        return None

    def log_likelihood(coefficients: np.ndarray) -> float:
        eta = coefficients @ x
        return float(-positives @ np.logaddexp(0, -eta) - negatives @ np.logaddexp(0, eta))

    best = np.append(np.log(positives.sum() / negatives.sum()), np.zeros(len(features)))
    for _ in range(_MOST_STEPS):
        p, q = chances(best @ x)
        pull, curvature = x @ (positives * q - negatives * p), (x * weight * p * q) @ x.T
        step, height = np.linalg.lstsq(curvature, pull, rcond=None)[0], log_likelihood(best)
        if step @ pull <= 1e-13 * abs(height):  # twice what the step can gain
            slopes = (best + step)[1:] / scales
            return _Fit(float(best[0] + step[0] - slopes @ centres), slopes.tolist(), height)
        while log_likelihood(best + step) < height:
            step /= 2
        best = best + step
    return None


def _with_ends(curve: BetaCalibrator, sample: _Sample, inner: _Sample) -> BetaCalibrator:
    """Rows scored 0 or 1 have no log odds, and the curve would call them certain.

    They get their observed rate instead, as far as that keeps the order of the fitted scores.
    """
    at_inner = curve.values(inner.scores[[0, -1]])
    worst, best = (0, 1) if at_inner[0] <= at_inner[1] else (1, 0)

    def rate(score: int, otherwise: float) -> float:
        rows = sample.where(sample.scores == score)
        weight = rows.positives.sum() + rows.negatives.sum()
        return float(rows.positives.sum() / weight) if weight else otherwise

    floor = min(rate(worst, 0.0), float(at_inner.min()))
    return replace(curve, floor=floor, ceiling=max(rate(best, 1.0), float(at_inner.max())))
