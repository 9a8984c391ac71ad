"""The metrics of a label that is an amount, such as a claim: Gini and observed over expected."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, pick, stacked
from evalspark.core.clusters import GROUPS
from evalspark.core.keys import keyed
from evalspark.core.metric import Estimate, Metrics
from evalspark.inference.intervals import Uncertainty
from evalspark.tasks.regression import metrics
from evalspark.tasks.regression.lorenz import LORENZ, Concentration, curve
from evalspark.tasks.regression.statistics import SLICE, Influence, SufficientStatistics
from evalspark.tasks.regression.totals import Ratio, Totals

AMOUNTS = Metrics()
_ROUNDING = 1e-9
_NEGATIVE = "some labels are negative"


def has_negative_labels(f: SufficientStatistics) -> np.ndarray:
    sizes = f[metrics.ABSOLUTE_LABEL]
    return sizes - metrics.label_total(f.totals) > _ROUNDING * sizes


def has_curve(f: SufficientStatistics) -> np.ndarray:
    return (f[metrics.ABSOLUTE_LABEL] > 0) & ~has_negative_labels(f)


def observed_and_expected(t: Totals) -> Ratio:
    """The product of a label and a prediction follows from their squares and the error's."""
    labels, squared_labels = metrics.label_total(t), metrics.label_moments_w2(t)[2]
    errors, squared_predictions = metrics.signed_errors(t), t.squared_predictions
    product = (squared_labels + squared_predictions - errors.xx) / 2
    return Ratio(labels, labels + errors.numerator, squared_labels, product, squared_predictions)


@AMOUNTS.declare(
    "Observed / expected",
    "sum of the labels / sum of the predictions; above 1, the predictions are too low",
    0,
    shown_as="ratio",
)
def observed_expected(f: SufficientStatistics) -> Estimate:
    is_negative = has_negative_labels(f)
    value = np.where(is_negative, np.nan, np.maximum(observed_and_expected(f.totals).value, 0))
    influence = f.influence(observed_and_expected, np.where(np.isnan(value), np.nan, 1.0))
    undefined = "the predictions do not add up to more than 0"
    return Estimate(value, undefined, notes=[(is_negative, _NEGATIVE)], influence=influence)


class Ginis(NamedTuple):
    """Each slice's. They are NaN where there is no Lorenz curve."""

    value: np.ndarray
    bound: np.ndarray
    uncertainty: Uncertainty


def ginis(f: SufficientStatistics) -> Ginis:
    value, bound, variance, freedom, units = np.full((5, len(f.keys), 1), np.nan)
    deviations, is_defined = np.full((len(f.keys), GROUPS), np.nan), has_curve(f)
    for ranked, groups in f.predictions if is_defined.any() else ():
        at = numbers(ranked.keys, SLICE)
        fine = Concentration(ranked, f.totals.label_centre[at])
        value[at], bound[at], variance[at] = fine.gini, fine.bound, fine.variance
        if groups and f.group_totals:
            centres = f.group_totals.label_centre[at]  # 0 for a group without rows
            spread = fine.among_clusters(
                groups, pick(centres, np.abs(centres).argmax(axis=1)[:, None])
            )
            variance[at, 0], freedom[at, 0], units[at, 0], deviations[at] = spread[:4]
    for ranked in f.sorted_predictions:
        at, box = numbers(ranked.keys, SLICE), ranked.total("weight") * ranked.total("outcome")
        value[at], bound[at] = 1 - 2 * ranked.total("area") / box, 0.0
    value, variance = (np.where(is_defined, each, np.nan) for each in (value, variance))
    if f.jackknife is None:
        return Ginis(value, bound, Uncertainty(variance, f.effective_rows - 1, f.effective_rows))
    return Ginis(value, bound, Uncertainty(variance[:, 0], freedom[:, 0], units[:, 0], deviations))


@AMOUNTS.declare(
    "Gini",
    "1 - twice the area under the Lorenz curve; 0 is a random order",
    -1,
    1,
    "higher",
    "ratio",
    needs_order=True,
)
def gini(f: SufficientStatistics) -> Estimate:
    value, bound, uncertainty = ginis(f)
    notes = [(has_negative_labels(f), _NEGATIVE)]
    if f.jackknife:
        is_hidden = np.isnan(uncertainty.variance) & ~np.isnan(value[:, 0])
        notes.append((is_hidden, "no interval: the predictions lie too close for the groups' grid"))
    return Estimate(
        value,
        "every label is 0",
        bound=bound,
        notes=notes,
        influence=lambda: Influence(lambda: uncertainty),
    )


def lorenz_table(f: SufficientStatistics) -> pa.Table:
    """From the sorted predictions of an exact pass where there are any, and else from buckets."""
    remaining, tables = has_curve(f), []
    for ranked in (*f.sorted_predictions, *(ranked for ranked, _ in f.predictions)):
        at = numbers(ranked.keys, SLICE)
        if remaining[at].any():
            slices, values = curve(ranked, remaining[at])
            tables.append(keyed(f.keys, at[slices], LORENZ, values))
            remaining[at] = False
    return stacked(tables, pa.schema([*f.keys.schema, *LORENZ]))
