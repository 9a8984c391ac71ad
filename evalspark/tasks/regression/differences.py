"""How each metric's difference from the baseline's varies, if the rows are independent."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, with_columns
from evalspark.core.expressions import Expr, number, variable
from evalspark.core.metric import WEIGHT, Metrics
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.core.state import Field
from evalspark.inference.intervals import Uncertainty
from evalspark.inference.jackknife import slice_positions
from evalspark.inference.paired import ONE_ROW, Baseline, difference_metric, paired_table
from evalspark.tasks.regression import metrics
from evalspark.tasks.regression.deviance import SQUARED_GAP_W2, deviances, unexplained_deviance
from evalspark.tasks.regression.gini import ginis, observed_and_expected
from evalspark.tasks.regression.median import Gaps
from evalspark.tasks.regression.statistics import SufficientStatistics
from evalspark.tasks.regression.totals import RESIDUAL, Ratio, Totals

PAIRED = Metrics(difference_metric(m) for m in metrics.METRICS if m.name in ("mae", "mse"))
"""The differences that are listed first, and the sums that only runs with a baseline count."""
_error, _other, _weight = variable("error"), variable("baseline_error"), variable("weight")
_ROUNDING = 1e-11
_UNPAIRED = "the interval is an upper limit: exact=True, exposure= or tweedie_power= pairs the rows"


def _w2(name: str, value: Expr) -> Field:
    return PAIRED.sum(f"{name}_w2", value * _weight, only=("axis", RESIDUAL))


def _gap_sums(name: str, gap: Expr) -> tuple[Field, Field, Field]:
    total = PAIRED.sum(f"{name}_sum", gap, only=("axis", RESIDUAL))
    return total, _w2(f"{name}_sum", gap), _w2(f"squared_{name}_sum", gap * gap)


_gap, _signed_gap = abs(_error) - abs(_other), _error - _other
_relative_gap = metrics.over_label_size(_gap)
_ABSOLUTE = _gap_sums("mae_difference", _gap)
_SQUARED = _gap_sums("mse_difference", _signed_gap * (_error + _other))
_SIGNED_W2 = _w2("squared_mean_error_difference_sum", _signed_gap * _signed_gap)
_RELATIVE_W2 = _w2("squared_mape_difference_sum", _relative_gap * _relative_gap)
_CHANGED_W2 = _w2("changed_weight", number(abs(_gap) > 0))


def paired_variances(f: SufficientStatistics, baseline: Baseline) -> pa.Table:
    """The rows of the table `paired`, from the figures of all models of some slices."""
    partners = with_columns(f.keys, model=np.full(len(f.keys), baseline.model))
    baselines = slice_positions(partners, f.keys)
    variances = {
        "mae": _mean_gap(f.totals, _ABSOLUTE).variance(f.effective_rows),
        "mse": _mean_gap(f.totals, _SQUARED).variance(f.effective_rows),
        "rmse": _of_rmse(f, baselines),
        "r2": _of_ratio(f, baselines, metrics.unexplained, _SQUARED[2]),
        "mean_error": _of_ratio(f, baselines, metrics.signed_errors, _SIGNED_W2),
        "median_ae": _of_median(f, baselines),
        "mape": _of_ratio(f, baselines, metrics.relative_errors, _RELATIVE_W2),
        "wape": _of_ratio(f, baselines, metrics.errors_per_label, _ABSOLUTE[2]),
        "observed_expected": _of_observed_expected(f, baselines),
        "gini": _of_gini(f, baselines),
    }
    if f.power == 0:
        variances |= {"deviance": variances["mse"], "d2": variances["r2"]}
    elif f.power:
        for name, ratio_of in (("deviance", deviances), ("d2", unexplained_deviance(f.power))):
            variances[name] = _of_ratio(f, baselines, ratio_of, SQUARED_GAP_W2)
    table = paired_table(f.keys, {name: Uncertainty(each) for name, each in variances.items()})
    rows = np.tile(f.effective_rows.ravel(), len(variances))
    notes = np.select(
        [rows <= 1 + _ROUNDING, (numbers(table, "metric") == "median_ae") & (rows < 5)],
        [ONE_ROW, "no test: there are too few rows"],
        "no test: a stored run lacks the sums for one, or the errors are too large",
    )
    has_variance = ~np.isnan(numbers(table, "paired_variance"))
    is_unpaired = np.tile(np.isnan(f.of_pairing("squared_gini_gap")).ravel(), len(variances))
    is_limit = is_unpaired & has_variance & (numbers(table, "metric") == "gini")
    notes = np.where(is_limit, _UNPAIRED, notes).tolist()
    return with_columns(
        table, paired_note=pa.array(notes, pa.string(), mask=has_variance & ~is_limit)
    )


def _mean_gap(t: Totals, sums: tuple[Field, Field, Field]) -> Ratio:
    total, first, second = (t[field] for field in sums)
    return Ratio(total, t[WEIGHT], second, first, t[metrics.WEIGHT_W2])


def _of_ratio(
    f: SufficientStatistics,
    baselines: np.ndarray,
    ratio_of: Callable[[Totals], Ratio],
    squared_gaps: Field,
) -> np.ndarray:
    """Both models have the same denominator, so their difference is a ratio too."""
    ours = ratio_of(f.totals)
    numerator, xy = (sums - sums[baselines] for sums in (ours.numerator, ours.xy))
    gaps = ours._replace(numerator=numerator, xx=f.totals[squared_gaps], xy=xy)
    variance = gaps.variance(f.effective_rows)
    # These subtractions lose digits, so a gap that is the same in every row seems to vary a little.
    is_rounding = variance * gaps.denominator**2 <= _ROUNDING * np.sqrt(gaps.xx * ours.xx)
    return np.where(is_rounding, 0.0, variance)


def _of_rmse(f: SufficientStatistics, baselines: np.ndarray) -> np.ndarray:
    """With slopes a and b of the two roots, Var(ax - by) = ab Var(x - y) + (a - b)(a Vx - b Vy)."""
    squares, rows = metrics.squared_errors(f.totals), f.effective_rows
    ours = metrics.root_slope(np.sqrt(squares.value))
    theirs, scaled = ours[baselines], ours * squares.variance(rows)
    of_gap = ours * theirs * _mean_gap(f.totals, _SQUARED).variance(rows)
    variance = of_gap + (ours - theirs) * (scaled - scaled[baselines])
    return np.where(variance <= _ROUNDING * of_gap, 0.0, variance)


def _of_observed_expected(f: SufficientStatistics, baselines: np.ndarray) -> np.ndarray:
    """A row moves the difference by a*label + b*ours + c*theirs. The square of that follows from
    the squares of the three, and of the gaps between them."""
    ratio, errors = observed_and_expected(f.totals), metrics.signed_errors(f.totals).xx
    inverse, slope = 1 / ratio.denominator, ratio.value / ratio.denominator
    a, b, c = inverse - inverse[baselines], -slope, slope[baselines]
    squares = (a + b + c) * (a * ratio.xx + b * ratio.yy + c * ratio.yy[baselines])
    gaps = a * b * errors + a * c * errors[baselines] + b * c * f.totals[_SIGNED_W2]
    rows = f.effective_rows
    variance = np.where(f.totals[_SIGNED_W2] == 0, 0.0, np.maximum(squares - gaps, 0))
    return np.where(rows > 1 + _ROUNDING, variance * rows / (rows - 1), np.nan)


def _of_gini(f: SufficientStatistics, baselines: np.ndarray) -> np.ndarray:
    """The pairing scan tells what share of the two variances is left in the difference. Without
    it, the two errors can do no more than add up."""
    ours = ginis(f).uncertainty.variance
    theirs, gaps = ours[baselines], f.of_pairing("squared_gini_gap")
    share = np.nan_to_num(gaps / f.of_pairing("squared_gini_influence"))
    paired = (ours + theirs) * np.where(share <= _ROUNDING**2, 0.0, share)
    return np.where(np.isnan(gaps), np.square(np.sqrt(ours) + np.sqrt(theirs)), paired)


def _of_median(f: SufficientStatistics, baselines: np.ndarray) -> np.ndarray:
    correlation, medians = np.full_like(f.weight, np.nan), f.median.value[baselines]
    for at, errors in f.absolute_errors:
        if (baselines[at] != at).any():
            correlation[at] = errors.correlation(_gaps(errors.residuals), medians[at])
    ours = f.median.uncertainty.variance
    theirs = ours[baselines]
    variance = ours + theirs - 2 * correlation * np.sqrt(ours * theirs)
    return np.where(variance <= _ROUNDING * ours, 0.0, variance)


def _gaps(residuals: SortedBuckets) -> Gaps:
    """An older run did not count the rows that differ, so all may."""
    weight, changed = residuals[metrics.WEIGHT_W2.name], residuals[_CHANGED_W2.name]
    first, second = (residuals[field.name] for field in _ABSOLUTE[1:])
    return Gaps(weight, np.fmin(changed, weight), first, second)
