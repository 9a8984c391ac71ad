"""The metrics that read the scores as probabilities of a positive."""

from collections.abc import Callable
from functools import partial, wraps
from typing import Any

import numpy as np

from evalspark.binary_metrics import cut_influence, logistic, ranking_influence
from evalspark.binary_metrics.figures import ALL_ROWS, ONE_CLASS, SufficientStatistics
from evalspark.core import expressions as e
from evalspark.core import losses
from evalspark.core.arrays import between, pick, row_sums
from evalspark.core.metric import Estimate, Metrics, null
from evalspark.core.state import SCORE, Field
from evalspark.inference import intervals
from evalspark.inference.influence import Influence

METRICS = Metrics()
metric = METRICS.declare
_ONE_INNER_CLASS = "only one class has scores between 0 and 1"
_NO_PAIR = (
    "for a slope of 1, so it does not go with calibration_slope: to correct the scores, use "
    "report.calibrator()"
)
_HARMLESS_SHIFT, _LARGE_SHIFT = 0.01, 0.1
"""How far the log odds would be off, were this intercept taken for the slope's own."""


def of_probabilities(
    formula: Callable[[SufficientStatistics], Any],
) -> Callable[[SufficientStatistics], Any]:
    @wraps(formula)
    def guarded(f: SufficientStatistics) -> Any:
        return null(f.why_not_probabilities) if f.why_not_probabilities else formula(f)

    return guarded


def _sum_if_probabilities(name: str, value: e.Expr) -> Field:
    """A sum that is null in a bucket with a score outside [0, 1]."""
    is_inside = (e.variable("min_score") >= 0) & (e.variable("max_score") <= 1)
    return METRICS.sum(name, value, final=e.where(is_inside, e.variable(name), e.MISSING))


ROW_LOSS = losses.log_loss(e.where(e.variable("positive"), SCORE, 1 - SCORE))
"""The scan's `loss`, which is named so that all slicings share it."""
_LOSS = _sum_if_probabilities("log_loss_sum", e.variable("loss"))


@metric(
    "Log loss",
    "mean of -ln(probability of the true class), clipped at float64 epsilon",
    0,
    better="lower",
    denominator=ALL_ROWS,
)
@of_probabilities
def log_loss(f: SufficientStatistics) -> Estimate:
    influence = partial(ranking_influence.of_log_loss, f)
    return Estimate(f.ranked.total(_LOSS.name) / f.total, influence=influence)


@metric(
    "Normalized entropy",
    "log_loss over that of always predicting the prevalence",
    0,
    better="lower",
    shown_as="ratio",
)
@of_probabilities
def normalized_entropy(f: SufficientStatistics) -> Estimate:
    p, q = f.positives / f.total, f.negatives / f.total
    entropy = -p * np.log(p) - q * np.log(q)
    value = log_loss(f).value / entropy

    def influence() -> Influence:
        of_entropy = cut_influence.of_prevalence(f) * np.log(q / p)
        return (ranking_influence.of_log_loss(f) - of_entropy * value) * (1 / entropy)

    return Estimate(value, ONE_CLASS, influence=influence)


_MISS = SCORE - e.number(e.variable("positive"))
_SQUARED_MISS = _sum_if_probabilities("brier_sum", _MISS * _MISS)


@metric("Brier score", "mean squared error of the probability", 0, 1, "lower", denominator=ALL_ROWS)
@of_probabilities
def brier(f: SufficientStatistics) -> Estimate:
    influence = partial(ranking_influence.of_brier, f)
    return Estimate(f.ranked.total(_SQUARED_MISS.name) / f.total, influence=influence)


@metric("Observed / expected", "positives / sum of the probabilities", 0, shown_as="ratio")
@of_probabilities
def observed_expected(f: SufficientStatistics) -> Estimate:
    expected = f.ranked.total("score_sum")
    value = np.where(expected > 0, f.positives / expected, np.nan)
    influence = partial(ranking_influence.of_observed_expected, f, value)
    return Estimate(value, "every score is 0", influence=influence)


@metric(
    "Calibration error",
    "over the lift table's groups, the sum of share * abs(mean score - response rate)",
    0,
    1,
    "lower",
    needs_order=True,
    depends_on=("groups", "depths"),
)
@of_probabilities
def ece(f: SufficientStatistics) -> Estimate:
    ranked, groups, (bucket, fraction, _, moved_positives) = f.ranked, f.groups, f.group_cuts
    gaps = groups["count"] * np.abs(groups["mean_score"] - groups["response_rate"])
    width = pick(ranked["max_score"], bucket) - pick(ranked["min_score"], bucket)
    moved_scores = width * pick(ranked["weight"], bucket) * fraction * (1 - fraction)
    # What crosses a cut leaves one group and joins another.
    moved = moved_positives + moved_scores * pick(ranked.has_multiple_scores, bucket)
    note = f.settings.group_ends[-1] < 1, "the groups hold only part of the rows"
    value, bound = row_sums(gaps) / f.total, 2 * row_sums(moved) / f.total
    influence = ranking_influence.of_calibration_error(f, value)
    luck = np.nan_to_num(_noise_in_gaps(f, gaps) / f.total / np.sqrt(influence.variance), posinf=0)
    return Estimate(value, bound=bound, notes=[note], influence=lambda: influence, optimism=luck)


def _noise_in_gaps(f: SufficientStatistics, gaps: np.ndarray) -> np.ndarray:
    """The mean size of the gaps that chance alone could explain, were their scores right."""
    squares = f.ranked["positives_squared"] + f.ranked["negatives_squared"]
    spread = np.nan_to_num(squares * f.scores * (1 - f.scores))
    noise = np.sqrt(np.maximum(between(spread, *f.group_cuts[:2]), 0))
    return row_sums(np.sqrt(2 / np.pi) * noise * (gaps < 2.5 * noise))


def _coefficient(
    f: SufficientStatistics, fit: logistic.Coefficient, is_slope: bool, *why_not: tuple[Any, str]
) -> Estimate:
    left_out = row_sums(f.ranked["rows"] * ~logistic.inner(f.ranked))
    notes = [(f.open, "fitted on the buckets' mean scores, with no proven bound")]
    is_inexact = f.open
    if logistic.MOMENTS[0] in f.ranked:
        is_inexact = logistic.too_wide(f.ranked, fit.line)
        notes = [(is_inexact, "too steep for the sorted ranges, so there is no proven bound")]
    for rows in np.unique(left_out[left_out > 0]).tolist():
        rows_are = "1 row scored 0 or 1 is" if rows == 1 else f"{rows} rows scored 0 or 1 are"
        notes.append((left_out == rows, f"{rows_are} left out"))
    notes += [(np.isnan(fit.value), "the fit does not converge"), *why_not]
    notes.append((left_out == f.rows, "every score is 0 or 1"))
    interval = intervals.normal(fit.value, fit.variance, -np.inf, np.inf)
    influence = partial(ranking_influence.of_coefficient, f, fit.line, is_slope)
    return Estimate(fit.value, "", interval, np.where(is_inexact, np.nan, 0.0), notes, influence)


@metric(
    "Calibration slope",
    "slope of a logistic regression of the label on logit(score); 1 if calibrated",
    shown_as="ratio",
    needs_order=True,
)
@of_probabilities
def calibration_slope(f: SufficientStatistics) -> Estimate:
    (_, last_hit), (_, last_miss) = logistic.class_spans(f.ranked)
    overlap = logistic.classes_overlap(f.ranked)
    return _coefficient(
        f,
        f.logistic_slope,
        True,
        (~overlap, "the classes' scores do not overlap, so no slope is steep enough"),
        (row_sums(logistic.inner(f.ranked)) == 1, "the scores are all alike"),
        ((last_hit < 0) | (last_miss < 0), _ONE_INNER_CLASS),
    )


@metric(
    "Calibration in the large",
    "the shift of logit(score) that alone makes the mean right; 0 if calibrated; it does not go "
    "with the slope",
    shown_as="ratio",
    needs_order=True,
)
@of_probabilities
def calibration_intercept(f: SufficientStatistics) -> Estimate:
    (_, last_hit), (_, last_miss) = logistic.class_spans(f.ranked)
    both = (last_hit >= 0) & (last_miss >= 0)
    estimate = _coefficient(
        f, logistic.intercept(f.logit_nodes, both), False, (~both, _ONE_INNER_CLASS)
    )
    slope = f.logistic_slope
    shift = np.abs(slope.line.intercept - estimate.value)
    is_slope_off = np.abs(slope.value - 1) > intervals.reach(slope.variance, np.inf)
    misleads = shift > np.where(is_slope_off, _HARMLESS_SHIFT, _LARGE_SHIFT)
    notes = [(misleads, _NO_PAIR)]
    for where, text in estimate.notes:
        notes += [(where, text), (where & misleads, f"{text}; {_NO_PAIR}")]
    return estimate._replace(notes=notes)
