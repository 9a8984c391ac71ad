"""Regression buckets of whole slices to the report's tables, and to the splits they need first."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, quietly, row_sums, stacked, with_columns
from evalspark.core.keys import group_numbers
from evalspark.core.ladder import Ladder, ladders
from evalspark.core.regression import order
from evalspark.core.regression.buckets import (
    PREDICTION,
    RESIDUAL,
    compacted,
    label_spread,
    recentred,
    slice_sums,
)
from evalspark.core.sheet import Sheet
from evalspark.core.splitting import SPLIT_K, to_split
from evalspark.spec.metrics.regression import METRICS
from evalspark.spec.tables import REGRESSION

_HEAVY_SHARE = 0.02
_PARTS = 4_096
_LOST_DIGITS = 1e5


def _along(axis: int, table: pa.Table, names: list[str]) -> Iterator[tuple[pa.Table, Ladder]]:
    """Ladders of one axis, from the lowest value up."""
    own = table.filter(numbers(table, "axis") == axis)
    signs = [-1] * (numbers(table, "model").max(initial=0) + 1)
    return ((own, ladder) for ladder in ladders(own, names, signs))


@quietly
def splits(buckets: pa.Table, names: list[str], attempt: int, exact: bool) -> pa.Table:
    """The buckets to scan again, around their slice's mean label.

    Those are the heavy ones; with `exact`, those on the median or a decile's edge; and all of a
    slice whose labels lie so far from zero that their variance has drowned in rounding.
    """
    slices = group_numbers(buckets.select(names))
    raw = slice_sums(buckets, slices, "squared_offset_sum")
    centred = recentred(buckets, names)
    drowned = (raw > _LOST_DIGITS * label_spread(centred, slices)) & (attempt == 0)
    found = []
    for axis in (RESIDUAL, PREDICTION):
        for table, ladder in _along(axis, with_columns(centred, drowned=drowned), names):
            heavy = ladder["weight"] > _HEAVY_SHARE * ladder.total("weight")
            parts = np.where(heavy, 2_000 * ladder["weight"] / ladder.total("weight"), 0.0)
            if exact:
                parts[_deciding(axis, ladder)] = _PARTS
            finer, again = ladder.open & (parts > 1), ladder["drowned"] & (axis == PREDICTION)
            found.append(to_split(table.take(ladder.index[finer]), parts[finer]))
            same = table.take(ladder.index[again & ~finer])
            found.append(same.append_column(SPLIT_K, same["k"]))
    return stacked(found, buckets.schema.append(SPLIT_K))


def _deciding(axis: int, ladder: Ladder) -> np.ndarray:
    if axis == RESIDUAL:
        return order.median_error(ladder).doubtful
    on_edge = np.zeros_like(ladder.real)
    np.put_along_axis(on_edge, order.decile_buckets(ladder)[:, :-1], True, axis=1)
    return on_edge


@quietly
def reduce(buckets: pa.Table, names: list[str]) -> dict[str, pa.Table]:
    slices = group_numbers(buckets.select(names))
    table = recentred(buckets, names)
    nonzero = slice_sums(table, slices, "nonzero_label_weight")
    table = with_columns(table, spread=label_spread(table, slices), nonzero=nonzero)
    parts: dict[str, list[pa.Table]] = {name: [] for name in REGRESSION}
    for _, ladder in _along(RESIDUAL, table, names):
        parts["metrics"].append(_metrics(ladder).table(ladder.keys, (m.name for m in METRICS)))
        bins = ladder.table(REGRESSION["residuals"], order.histogram(ladder))
        lower, upper, count = (numbers(bins, name) for name in ("lower", "upper", "count"))
        parts["residuals"].append(bins.filter((lower < upper) | (count > 0)))
    for _, ladder in _along(PREDICTION, table, names):
        groups = ladder.table(REGRESSION["deciles"], order.deciles(ladder))
        parts["deciles"].append(groups.filter(numbers(groups, "count") > 0))
    tables = {name: pa.concat_tables(tables) for name, tables in parts.items()}
    return {**tables, "buckets": compacted(buckets, names)}


def _metrics(ladder: Ladder) -> Sheet:
    sheet = Sheet(ladder.total("rows"), ladder.total("invalid_rows"))
    weight, spread = ladder.total("weight"), ladder["spread"][:, :1]
    absolute = row_sums(np.abs(ladder["score_sum"]))  # a bucket's residuals share their sign
    squared, labels = (
        row_sums(ladder[name]) for name in ("squared_error_sum", "absolute_label_sum")
    )
    sheet.put("mae", absolute / weight)
    sheet.put("mse", squared / weight)
    sheet.put("rmse", np.sqrt(squared / weight))
    sheet.put("baseline_rmse", np.sqrt(spread / weight))
    sheet.put("r2", np.where(spread > 0, 1 - squared / spread, np.nan), "the label is constant")
    sheet.put("mean_error", row_sums(ladder["score_sum"]) / weight)
    largest = np.fmax(np.abs(ladder["min_score"]), np.abs(ladder["max_score"]))
    sheet.put("max_error", np.fmax.reduce(largest, axis=1))
    median = order.median_error(ladder)
    sheet.put("median_ae", median.value, bound=median.bound)
    nonzero = ladder["nonzero"][:, :1]
    sheet.put("mape", row_sums(ladder["relative_error_sum"]) / nonzero, "every label is 0")
    sheet.note("mape", (nonzero > 0) & (nonzero < weight * (1 - 1e-12)), "labels of 0 are left out")
    sheet.put("wape", np.where(labels > 0, absolute / labels, np.nan), "every label is 0")
    return sheet
