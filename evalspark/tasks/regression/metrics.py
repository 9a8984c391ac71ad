"""The regression metrics, each with the sums that it reads. An error is prediction minus label."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from evalspark.core.arrays import row_sums
from evalspark.core.expressions import Expr, number, variable, where
from evalspark.core.metric import TOTAL_WEIGHT, WEIGHT, WEIGHTED_ROWS, Estimate, Metrics
from evalspark.core.state import SCORE, Field
from evalspark.inference import intervals
from evalspark.inference.metrics_table import NO_VARIANCE, OLDER_RUN
from evalspark.tasks.regression.statistics import Influence, SufficientStatistics
from evalspark.tasks.regression.totals import PREDICTION, RESIDUAL, Ratio, Totals, shifted

METRICS = Metrics(WEIGHTED_ROWS)
INDEPENDENT = Metrics()
"""Its sums serve the intervals of independent rows, so a run with clusters does not count them."""
metric = METRICS.declare
mean_metric = partial(metric, denominator=TOTAL_WEIGHT)
_of_errors = partial(METRICS.sum, only=("axis", RESIDUAL))
_of_labels = partial(METRICS.sum, only=("axis", PREDICTION))
_error, _weight, _label_size = variable("error"), variable("weight"), variable("label_size")
_square = _error * _error
_ALL_ZERO = "every label is 0"
_TOO_LARGE = "no interval: the labels or the errors are too large"


def _w2(name: str, value: Expr | float, axis: int = RESIDUAL) -> Field:
    """All share the squared weight, so that each takes one multiplication."""
    field = Field(f"{name}_w2", "sum", value * (_weight * _weight), only=("axis", axis))
    INDEPENDENT.sums.append(field)
    return field


def root_slope(root: np.ndarray) -> np.ndarray:
    """How a square root moves with its square. A square of 0 never moves."""
    return np.where(root == 0, 0.0, 0.5 / root)


def _mean(f: SufficientStatistics, ratio_of: Callable[[Totals], Ratio], low: float) -> Estimate:
    """With a normal interval, if the rows are independent."""
    ratio = ratio_of(f.totals)
    if f.jackknife:
        return Estimate(ratio.value, influence=f.influence(ratio_of))
    variance = ratio.variance(f.effective_rows)
    notes = [
        (np.isnan(variance), "no interval: there is only one row"),
        (variance == 0, "no interval: it is the same in every row"),
        (np.isinf(ratio.xx), "no interval: the errors are too large"),
        (np.isnan(ratio.xx), f"no interval: {OLDER_RUN}"),
    ]
    interval = intervals.normal(ratio.value, np.where(variance > 0, variance, np.nan), low, np.inf)
    return Estimate(ratio.value, interval=interval, notes=notes, influence=f.influence(ratio_of))


def _overflow(ratio: Ratio) -> tuple[Any, str]:
    return np.isfinite(ratio.value) & (np.isinf(ratio.xx) | np.isinf(ratio.yy)), _TOO_LARGE


_ERROR = METRICS.sum("score_sum", SCORE)  # on the other axis, it sums the predictions
_SQUARED_ERROR = _of_errors("squared_error_sum", _square)
WEIGHT_W2 = _w2("weight", 1.0)
_ERROR_W2 = _w2("score_sum", _error)
_SQUARED_ERROR_W2 = _w2("squared_error_sum", _square)


def absolute_errors(t: Totals) -> Ratio:
    products = t[_SQUARED_ERROR_W2], t.absolute(_ERROR_W2), t[WEIGHT_W2]
    return Ratio(t.absolute(_ERROR), t[WEIGHT], *products)


@mean_metric("MAE", "mean absolute error", 0, better="lower")
def mae(f: SufficientStatistics) -> Estimate:
    return _mean(f, absolute_errors, 0)


_FOURTH_POWER_W2 = _w2("fourth_power_sum", _square * _square)


def squared_errors(t: Totals) -> Ratio:
    products = t[_FOURTH_POWER_W2], t[_SQUARED_ERROR_W2], t[WEIGHT_W2]
    return Ratio(t[_SQUARED_ERROR], t[WEIGHT], *products)


@mean_metric("MSE", "mean squared error", 0, better="lower")
def mse(f: SufficientStatistics) -> Estimate:
    return _mean(f, squared_errors, 0)


@metric("RMSE", "root of the mean squared error", 0, better="lower")
def rmse(f: SufficientStatistics) -> Estimate:
    square = mse(f)
    root, low, high = map(np.sqrt, (square.value, *square.interval))
    influence = f.influence(squared_errors, root_slope(root))
    return square._replace(value=root, interval=(low, high), influence=influence)


# The label's moments are measured from a centre, which keeps them from being lost in rounding.
_offset = variable("label") - variable("label_centre") + variable("label_rest")
_OFFSET = _of_labels("offset_sum", _offset)
LABEL_MOMENTS = _of_labels("squared_offset_sum", _offset * _offset)


def _times_offsets(value: Expr, names: str) -> tuple[Field, ...]:
    """Sums of the value times each power of the offset. Each costs one more multiplication."""
    fields = []
    for name in names.split():
        fields.append(Field(f"{name}_w2", "sum", value, only=("axis", PREDICTION)))
        value = value * _offset
    return tuple(fields)


_OFFSETS_W2 = _times_offsets(
    _weight * _weight,
    "label_weight offset_sum squared_offset_sum cubed_offset_sum fourth_power_offset_sum",
)
_SQUARED_ERROR_BY_OFFSETS_W2 = _times_offsets(
    _square * (_weight * _weight),
    "label_squared_error_sum squared_error_offset_sum squared_error_squared_offset_sum",
)
METRICS.sums += _OFFSETS_W2[:3]  # the deciles need these with clusters too
INDEPENDENT.sums += [*_OFFSETS_W2[3:], *_SQUARED_ERROR_BY_OFFSETS_W2]
MOMENTS = ((WEIGHT, _OFFSET, LABEL_MOMENTS), _OFFSETS_W2, _SQUARED_ERROR_BY_OFFSETS_W2)
"""Each sums one value times the 0th, 1st, 2nd... power of the label's offset from its centre."""
spread_metric = partial(metric, needs=(LABEL_MOMENTS,))


def label_total(t: Totals) -> np.ndarray:
    return t[_OFFSET] + t.label_centre * t[WEIGHT]


def label_moments_w2(t: Totals) -> list[np.ndarray]:
    """The sums of the squared weight times the 0th, 1st and 2nd power of the label."""
    return shifted([t[field] for field in _OFFSETS_W2[:3]], t.label_centre)


def _around_mean(t: Totals, moments: tuple[Field, ...]) -> list[np.ndarray]:
    """The centre is the mean label only as nearly as a double can be."""
    rest = row_sums(t[_OFFSET]) / row_sums(t[WEIGHT])
    return shifted([t[field] for field in moments], -rest)


def _squared_offsets(t: Totals) -> Ratio:
    spread = np.maximum(_around_mean(t, MOMENTS[0])[2], 0)
    weight, _, second, _, fourth = _around_mean(t, _OFFSETS_W2)
    return Ratio(spread, t[WEIGHT], fourth, second, weight)


def _of_spread(
    f: SufficientStatistics, value: np.ndarray, ratio_of: Callable[[Totals], Ratio], slope: Any
) -> Estimate:
    """Groups of clusters have one centre for all slices, and so may have lost a slice's spread."""
    notes = [_overflow(ratio_of(f.totals))]
    if f.group_totals:
        spread, of_groups = (_squared_offsets(t).numerator for t in (f.totals, f.group_totals))
        is_lost = (spread > 0) & (np.abs(row_sums(of_groups) / spread - 1) > 1e-3)
        notes.append((is_lost, "no interval: the labels' spread is lost in rounding"))
        slope = np.where(is_lost, np.nan, slope)
    return Estimate(value, notes=notes, influence=f.influence(ratio_of, slope))


@spread_metric(
    "RMSE of predicting the mean",
    "RMSE of always predicting the label's mean",
    0,
    has_difference=False,
)
def baseline_rmse(f: SufficientStatistics) -> Estimate:
    root = np.sqrt(_squared_offsets(f.totals).value)
    return _of_spread(f, root, _squared_offsets, root_slope(root))


def unexplained(t: Totals) -> Ratio:
    labels, product = _squared_offsets(t), _around_mean(t, _SQUARED_ERROR_BY_OFFSETS_W2)[2]
    return Ratio(t[_SQUARED_ERROR], labels.numerator, t[_FOURTH_POWER_W2], product, labels.xx)


@spread_metric(
    "R-squared", "1 - mse / the label's variance", high=1, better="higher", shown_as="ratio"
)
def r2(f: SufficientStatistics) -> Estimate:
    estimate = _of_spread(f, 1 - unexplained(f.totals).value, unexplained, -1.0)
    return estimate._replace(undefined="the label is constant")


def signed_errors(t: Totals) -> Ratio:
    return Ratio(t[_ERROR], t[WEIGHT], t[_SQUARED_ERROR_W2], t[_ERROR_W2], t[WEIGHT_W2])


@mean_metric("Mean error", "mean of prediction - label")
def mean_error(f: SufficientStatistics) -> Estimate:
    return _mean(f, signed_errors, -np.inf)


@metric("Largest error", "largest absolute error", 0, better="lower", is_estimate=False)
def max_error(f: SufficientStatistics) -> np.ndarray:
    return f.largest_error


@metric("Median absolute error", "median absolute error", 0, better="lower", needs_order=True)
def median_ae(f: SufficientStatistics) -> Estimate:
    value, bound, low, high, uncertainty = f.median
    notes = [(uncertainty.variance == 0, "no interval: too many errors equal the median")]
    if f.jackknife is None:
        notes.append((np.isnan(uncertainty.variance), "no interval: there are too few rows"))
        notes.append((f.lacks(WEIGHT_W2), f"no interval: {OLDER_RUN}"))
    influence = partial(Influence, lambda: uncertainty)
    return Estimate(value, interval=(low, high), bound=bound, notes=notes, influence=influence)


def over_label_size(value: Expr) -> Expr:
    return where(_label_size > 0, value / _label_size, 0.0)


_relative = over_label_size(abs(_error))
_RELATIVE_ERROR = _of_errors("relative_error_sum", _relative)
_NONZERO_LABELS = _of_labels("nonzero_label_weight", number(_label_size > 0))
_RELATIVE_W2 = (
    _w2("squared_relative_error_sum", _relative * _relative),
    _w2("relative_error_sum", _relative),
    _w2("nonzero_label_weight", number(_label_size > 0), PREDICTION),
)


def relative_errors(t: Totals) -> Ratio:
    return Ratio(t[_RELATIVE_ERROR], t[_NONZERO_LABELS], *(t[field] for field in _RELATIVE_W2))


@mean_metric(
    "MAPE",
    "mean of absolute error / absolute label, over non-zero labels",
    0,
    better="lower",
    shown_as="percent",
)
def mape(f: SufficientStatistics) -> Estimate:
    ratio, left_out = relative_errors(f.totals), "labels of 0 are left out"
    some = (ratio.denominator > 0) & (ratio.denominator < f.weight * (1 - 1e-12))
    notes = [(some, left_out), _overflow(ratio)]
    if f.jackknife is None:
        notes.append((some & np.isnan(ratio.xx), f"{left_out}; {NO_VARIANCE}"))
    return Estimate(ratio.value, _ALL_ZERO, notes=notes, influence=f.influence(relative_errors))


ABSOLUTE_LABEL = _of_errors("absolute_label_sum", _label_size)
_ERROR_BY_LABEL_W2 = _w2("absolute_error_label_sum", abs(_error) * _label_size)


def errors_per_label(t: Totals) -> Ratio:
    products = t[_SQUARED_ERROR_W2], t[_ERROR_BY_LABEL_W2], label_moments_w2(t)[2]
    return Ratio(t.absolute(_ERROR), t[ABSOLUTE_LABEL], *products)


@metric(
    "WAPE", "sum of absolute errors / sum of absolute labels", 0, better="lower", shown_as="percent"
)
def wape(f: SufficientStatistics) -> Estimate:
    ratio, influence = errors_per_label(f.totals), f.influence(errors_per_label)
    return Estimate(ratio.value, _ALL_ZERO, notes=[_overflow(ratio)], influence=influence)
