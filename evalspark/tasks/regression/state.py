"""The buckets of a regression: the sums of its metrics, and how the label's moments add up."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import filtered, ignore_float_errors, numbers, with_columns
from evalspark.core.expressions import variable
from evalspark.core.keys import group_numbers, split_slices
from evalspark.core.state import Field, Key, StateSchema
from evalspark.inference.jackknife import split_groups
from evalspark.tasks.regression.deviance import DEVIANCE, DEVIANCE_W2, SQUARED_GAP_W2
from evalspark.tasks.regression.differences import PAIRED
from evalspark.tasks.regression.metrics import INDEPENDENT, METRICS, MOMENTS
from evalspark.tasks.regression.statistics import SLICE, SufficientStatistics
from evalspark.tasks.regression.totals import PREDICTION, shifted

_ROUNDING = 1e-10
_LOST_DIGITS = 1e5


@ignore_float_errors
def recentred(table: pa.Table, names: list[str]) -> pa.Table:
    """The same buckets with each slice's mean label as their centre, so that they add up.

    A slice whose spread is only the rounding in its sums has a constant label, and offsets of 0.
    """
    has_labels = table["label_centre"].is_valid().to_numpy()
    slices = group_numbers(table.select(names))[has_labels]

    def column(name: str) -> np.ndarray:
        return numbers(table, name)[has_labels]

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(slices, values)

    centre, weight, first, second = map(column, ["label_centre", *(f.name for f in MOMENTS[0])])
    mean = total(centre * weight + first) / total(weight)
    shift, before = centre - mean[slices], total(second)
    weight, first, second = map(total, shifted([weight, first, second], shift))
    rest = first / weight
    is_constant = second - rest * first <= _ROUNDING * np.maximum(before, second)
    values = {"label_centre": np.where(is_constant, mean + rest, mean)[slices]}
    for fields in MOMENTS:
        present = [field.name for field in fields if field.name in table.column_names]
        moments = shifted([*map(column, present)], shift)
        for name, moment in zip(present[1:], moments[1:], strict=True):
            values[name] = np.where(is_constant[slices], 0.0, moment)
    for name, on_axis in values.items():
        spread_out = np.full(len(table), np.nan)
        spread_out[has_labels] = on_axis
        table = with_columns(table, **{name: pa.array(spread_out, from_pandas=True)})
    return table


def statistics_of(
    table: pa.Table, names: list[str], settings: Mapping[str, Any]
) -> SufficientStatistics:
    """From buckets, with those of any groups of clusters and the rows of any further scans."""
    keys, slices = split_slices(table, names)
    table = with_columns(table, **{SLICE: slices})
    further = table[:0]
    if table["axis"].null_count:
        has_axis = table["axis"].is_valid().to_numpy()
        table, further = filtered(table, has_axis), filtered(table, ~has_axis)
    whole, grouped = split_groups(
        table.select([name for name in table.column_names if name != "area"])
    )
    # A slice's groups share a centre already, since only scans that split buckets mix centres.
    return SufficientStatistics(keys, recentred(whole, [SLICE]), grouped, further, settings)


def is_spread_lost(weight: Any, first: Any, second: Any) -> Any:
    """Whether labels with these moments lie so far from their centre that it costs digits."""
    return second > _LOST_DIGITS * (second - first * first / weight)


def regression_state(settings: Mapping[str, Any]) -> StateSchema:
    """With a baseline, the scan has its error as `baseline_error`."""
    centre = Field("label_centre", "centre", variable("label_centre"), only=("axis", PREDICTION))
    fields = [*METRICS.sums, centre]
    of_deviance = [*DEVIANCE.sums]
    if not settings.get("cluster"):
        fields += INDEPENDENT.sums
        of_deviance += DEVIANCE_W2
        if settings.get("baseline"):
            fields += PAIRED.sums
            of_deviance.append(SQUARED_GAP_W2)
    if settings.get("tweedie_power"):
        fields += of_deviance
    axis = Key("axis", pa.int32(), repeats_rows=True)
    return StateSchema(tuple(fields), (axis,), on_grid=True, recentred=recentred)
