"""Regression buckets of whole slices to the report's tables, and to the splits they need first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core import schemas
from evalspark.core.arrays import ignore_float_errors, numbers, stacked, with_columns
from evalspark.core.buckets import PLACE, SPLIT_K, compacted, to_split
from evalspark.core.keys import group_numbers
from evalspark.core.metric import Metric
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.core.state import ROW_COUNTS, StateSchema
from evalspark.inference.metrics_table import metric_tables
from evalspark.inference.paired import Baseline
from evalspark.tasks.regression import order
from evalspark.tasks.regression.deviance import DEVIANCE
from evalspark.tasks.regression.differences import paired_variances
from evalspark.tasks.regression.gini import AMOUNTS, lorenz_table
from evalspark.tasks.regression.lorenz import LORENZ
from evalspark.tasks.regression.median import AbsoluteErrors
from evalspark.tasks.regression.metrics import METRICS, MOMENTS
from evalspark.tasks.regression.state import is_spread_lost, recentred, statistics_of
from evalspark.tasks.regression.statistics import SLICE, along
from evalspark.tasks.regression.totals import PREDICTION, RESIDUAL

ALL_METRICS = [*METRICS, *DEVIANCE, *AMOUNTS]
REGRESSION = {
    "metrics": schemas.METRICS,
    "residuals": schemas.columns("lower upper count share"),
    "deciles": schemas.columns(
        "group:int count min_prediction max_prediction mean_prediction mean_label "
        "mean_label_ci_low mean_label_ci_high"
    ),
    "lorenz": LORENZ,
}


@ignore_float_errors
def splits(
    buckets: pa.Table,
    names: list[str],
    attempt: int,
    exact: bool,
    ordered_axes: Sequence[int],
    recentre: bool,
) -> pa.Table:
    """The buckets to scan again, around their slice's mean label.

    On the `ordered_axes` those are the heavy ones, and with `exact` those on the median or on a
    decile's edge. With `recentre`, they are also all of a slice whose labels lie so far from zero
    that their variance is lost in rounding.
    """
    moments = [field.name for field in MOMENTS[0]]
    needed = [*names, "axis", *PLACE.names, *ROW_COUNTS.names, "label_centre", *moments]
    centred, is_lost = recentred(buckets.select(needed), names), np.zeros(len(buckets), bool)
    if recentre and attempt == 0:
        has_labels = buckets["label_centre"].is_valid().to_numpy()
        slices = group_numbers(buckets.select(names))[has_labels]
        totals = (np.bincount(slices, numbers(buckets, name)[has_labels]) for name in moments)
        is_lost[has_labels] = is_spread_lost(*totals)[slices]
    centred, chosen = with_columns(centred, is_lost=is_lost), []
    for axis in (RESIDUAL, PREDICTION):
        for ranked in along(axis, centred, names):
            parts = order.parts_needed(ranked, _deciding(axis, ranked) if exact else None)
            finer = (parts > 1) & (axis in ordered_axes)
            chosen.append(to_split(centred.take(ranked.index[finer]), parts[finer]))
            again = centred.take(ranked.index[ranked["is_lost"] & ~finer])
            chosen.append(again.append_column(SPLIT_K, again["k"]))
    return stacked(chosen, buckets.schema.append(SPLIT_K))


def _deciding(axis: int, ranked: SortedBuckets) -> np.ndarray:
    if axis == RESIDUAL:
        return AbsoluteErrors(ranked).may_hold_median
    return order.on_a_decile_edge(ranked)


def _table(keys: pa.Table, ranked: SortedBuckets, name: str, values: dict) -> pa.Table:
    rows = ranked.table(REGRESSION[name], values)
    columns = [*keys.take(rows[SLICE]).columns, *rows.select(REGRESSION[name].names).columns]
    return pa.table(columns, schema=pa.schema([*keys.schema, *REGRESSION[name]]))


@ignore_float_errors
def metrics_alone(
    buckets: pa.Table, names: list[str], metrics: Sequence[Metric], settings: Mapping[str, Any]
) -> dict[str, pa.Table]:
    figures = statistics_of(buckets, names, settings)
    return metric_tables(figures.keys, metrics, figures, figures.jackknife)


@ignore_float_errors
def reduce(
    buckets: pa.Table,
    names: list[str],
    schema: StateSchema,
    baseline: Baseline | None,
    settings: Mapping[str, Any],
) -> dict[str, pa.Table]:
    """For `paired` it takes a `baseline`, and all models of a slice, each row's in `member`."""
    if baseline:
        buckets = with_columns(buckets, model=numbers(buckets, "member"))
    figures = statistics_of(buckets, names, settings)
    keys = figures.keys
    tables = metric_tables(keys, ALL_METRICS, figures, figures.jackknife)
    if baseline:
        tables["paired"] = paired_variances(figures, baseline)
    bins = pa.concat_tables(
        _table(keys, ranked, "residuals", order.histogram(ranked))
        for ranked, _ in figures.residuals
    )
    lower, upper, count = (numbers(bins, name) for name in ("lower", "upper", "count"))
    deciles = pa.concat_tables(
        _table(keys, ranked, "deciles", order.deciles(ranked, groups))
        for ranked, groups in figures.predictions
    )
    return tables | {
        "residuals": bins.filter((lower < upper) | (count > 0)),
        "deciles": deciles.filter(numbers(deciles, "count") > 0),
        "lorenz": lorenz_table(figures),
        "buckets": compacted(figures.buckets, [SLICE], ["weight"], schema),
    }
