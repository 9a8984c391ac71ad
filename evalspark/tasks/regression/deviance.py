"""The Tweedie deviance of a stated power: its domain, its sums, and the metrics that read them.

The deviance of a label y from a prediction m is g(y) - g(m) - g'(m)(y - m), for a convex function g
that the power sets. So a sum of g(y) gives the deviance from the labels' mean, whatever that is.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from evalspark.core import expressions as e
from evalspark.core.arrays import row_sums
from evalspark.core.expressions import Expr, variable
from evalspark.core.metric import TOTAL_WEIGHT, WEIGHT, Estimate, Metrics
from evalspark.core.state import Field
from evalspark.inputs.rows import Rule
from evalspark.tasks.regression import metrics
from evalspark.tasks.regression.statistics import SufficientStatistics
from evalspark.tasks.regression.totals import RESIDUAL, Ratio, Totals

DEVIANCE = Metrics(depends_on=("tweedie_power",))
"""Only a run with a power other than 0 counts its sums. At 0 the deviance is the squared error."""
_deviance, _convex, _label = variable("deviance"), variable("convex_label"), variable("whole_label")
_DEVIANCE = DEVIANCE.sum("deviance_sum", _deviance, only=("axis", RESIDUAL))
_CONVEX = DEVIANCE.sum("convex_label_sum", _convex, only=("axis", RESIDUAL))


def _w2(name: str, value: Expr) -> Field:
    weight = variable("weight")
    return Field(f"{name}_sum_w2", "sum", value * (weight * weight), only=("axis", RESIDUAL))


DEVIANCE_W2 = (
    _w2("squared_deviance", _deviance * _deviance),
    _w2("deviance", _deviance),
    _w2("deviance_label", _deviance * _label),
    _w2("deviance_convex_label", _deviance * _convex),
    _w2("squared_convex_label", _convex * _convex),
    _w2("convex_label", _convex),
    _w2("convex_label_label", _convex * _label),
)
"""For the intervals of independent rows."""
_gap = _deviance - variable("baseline_deviance")
SQUARED_GAP_W2 = _w2("squared_deviance_difference", _gap * _gap)


def domain_rules(
    power: float, label: tuple[str, Expr], predictions: Mapping[str, Expr]
) -> list[Rule]:
    """A missing value passes them, since it breaks a rule of its own."""
    needs = f", which tweedie_power={power:g} does not allow,"
    name, value = label
    rules = []
    if power >= 1:
        is_outside, words = (value <= 0, "0 or less") if power >= 2 else (value < 0, "negative")
        rules.append(Rule("label", name, ~is_outside, words + needs))
    if power != 0:
        for model, value in predictions.items():
            rules.append(Rule("prediction", model, ~(value <= 0), f"0 or less{needs}"))
    return rules


def convex_label(power: float, label: Expr) -> Expr:
    if power == 2:
        return -2.0 * e.ln(label)
    if power == 1:
        return e.where(label > 0, 2.0 * label * e.ln(label), 0.0)
    raised = e.power(e.clipped(label, 0.0, np.inf), e.constant(2 - power))
    return raised * (2 / ((1 - power) * (2 - power)))


def unit_deviance(power: float, label: Expr, prediction: Expr) -> Expr:
    if power == 2:
        half = label / prediction - 1.0 - e.ln(label / prediction)
    elif power == 1:
        half = e.where(label > 0, label * e.ln(label / prediction), 0.0) + (prediction - label)
    else:
        raised = e.power(prediction, e.constant(1 - power))
        of_prediction = raised * (prediction * (1 / (2 - power)) - label * (1 / (1 - power)))
        half = 0.5 * convex_label(power, label) + of_prediction
    return 2.0 * e.clipped(half, 0.0, np.inf)


def _tangent(power: float, mean: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The intercept and the slope of the line that touches g at the mean."""
    if power == 2:
        return 2 - 2 * np.log(mean), -2 / mean
    if power == 1:
        return -2 * mean, 2 * np.log(mean) + 2
    mean = np.where(mean > 0, mean, np.nan)
    return -2 * mean ** (2 - power) / (2 - power), 2 * mean ** (1 - power) / (1 - power)


def deviances(t: Totals) -> Ratio:
    return Ratio(
        t[_DEVIANCE], t[WEIGHT], t[DEVIANCE_W2[0]], t[DEVIANCE_W2[1]], t[metrics.WEIGHT_W2]
    )


def unexplained_deviance(power: float) -> Callable[[Totals], Ratio]:
    return partial(_unexplained, power)


def _unexplained(power: float, t: Totals) -> Ratio:
    """The deviance over that from the mean label, which is g(y) less the tangent."""
    labels = metrics.label_total(t)
    level, slope = _tangent(power, row_sums(labels) / row_sums(t[WEIGHT]))
    squared, deviance, by_label, by_convex, convex_squared, convex, convex_by_label = (
        t[field] for field in DEVIANCE_W2
    )
    weight, first, second = metrics.label_moments_w2(t)
    tangent_squared = level * level * weight + 2 * level * slope * first + slope * slope * second
    return Ratio(
        t[_DEVIANCE],
        t[_CONVEX] - level * t[WEIGHT] - slope * labels,
        squared,
        by_convex - level * deviance - slope * by_label,
        convex_squared - 2 * (level * convex + slope * convex_by_label) + tangent_squared,
    )


_ONLY = "only with `tweedie_power`"


@DEVIANCE.declare(
    "Deviance", f"mean Tweedie deviance; {_ONLY}", 0, better="lower", denominator=TOTAL_WEIGHT
)
def deviance(f: SufficientStatistics) -> Any:
    if not f.power:
        return None if f.power is None else metrics.mse(f)
    return Estimate(deviances(f.totals).value, influence=f.influence(deviances))


@DEVIANCE.declare(
    "D-squared",
    f"1 - deviance / that of always predicting the label's mean; {_ONLY}",
    high=1,
    better="higher",
    shown_as="ratio",
)
def d2(f: SufficientStatistics) -> Any:
    if not f.power:
        return None if f.power is None else metrics.r2(f)
    ratio_of = unexplained_deviance(f.power)
    value = np.where(f[metrics.LABEL_MOMENTS] > 0, 1 - ratio_of(f.totals).value, np.nan)
    undefined = "the label is constant, or its mean is not above 0"
    return Estimate(value, undefined, influence=f.influence(ratio_of, -1.0))
