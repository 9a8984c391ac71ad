"""The further scans for the Gini: one that sorts the predictions, and one that pairs the models."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import ignore_float_errors, numbers, stacked, with_columns
from evalspark.core.buckets import PLACE
from evalspark.core.exact import Arrays, ExactPass, RangeSummary, SortedRows, joined_buckets
from evalspark.core.expressions import constant, variable
from evalspark.core.keys import keyed
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.core.state import ROW_COUNTS, Field, StateSchema
from evalspark.engines.refining import GridScan
from evalspark.engines.scan import Lookup, Scan
from evalspark.engines.state import State
from evalspark.inference.sums import of_baseline
from evalspark.tasks.regression.gini import has_curve
from evalspark.tasks.regression.lorenz import Concentration, areas, is_point
from evalspark.tasks.regression.state import statistics_of
from evalspark.tasks.regression.statistics import SLICE
from evalspark.tasks.regression.totals import PREDICTION

RANGE_ROWS = 70_000
_BY_PREDICTION = pa.schema(
    [*PLACE, *ROW_COUNTS, *columns("weight outcome level slope has_curve:flag")]
)
_SORTED = pa.schema([*ROW_COUNTS, *columns("min_score max_score weight outcome area")])

_ours, _theirs = (
    (variable(name("level")) + variable(name("slope")) * variable("label")) * variable("weight")
    for name in (str, of_baseline)
)
GINI_PAIRS = StateSchema(
    (
        Field("squared_gini_gap", "sum", (_ours - _theirs) * (_ours - _theirs)),
        Field("squared_gini_influence", "sum", _ours * _ours + _theirs * _theirs),
    )
)
"""How each row moves a model's Gini and the baseline's. Only the ratio of the two sums is used, so
runs can pool them."""


def by_prediction(buckets: State, settings: Mapping[str, Any]) -> State:
    """The buckets of the predictions, with what both scans need to know of each."""
    return buckets.map(partial(_by_prediction, settings=settings), _BY_PREDICTION).materialize()


@ignore_float_errors
def _by_prediction(buckets: pa.Table, names: list[str], settings: Mapping[str, Any]) -> pa.Table:
    f, tables = statistics_of(buckets, names, settings), []
    is_defined = has_curve(f)
    for ranked, _ in f.predictions:
        at = numbers(ranked.keys, SLICE)
        centre, scale = f.totals.label_centre[at], np.where(is_defined[at], f.weight[at], 0.0)
        level, slope = (
            np.nan_to_num(h * scale) for h in Concentration(ranked, centre).heights.values()
        )
        values = {
            "level": level - slope * centre,
            "slope": slope,
            "has_curve": is_defined[at] & ranked.real,
        }
        rows = f.buckets.take(ranked.index[ranked.real])
        tables.append(
            with_columns(rows, **{name: each[ranked.real] for name, each in values.items()})
        )
    return stacked(tables, pa.schema([*f.keys.schema, *_BY_PREDICTION]))


def sorted_predictions(scans: GridScan, scan: Scan, buckets: State) -> State:
    """Wider buckets that each have their exact `area` under the curve. `scan` has the prediction
    as its `score`."""
    scan = replace(scan, values={**scan.values, "has_outcome": scan.values["label"] > 0})
    signs = [-1] * len(buckets.keys.info.models)
    sorting = ExactPass(
        "has_outcome", ["score", "label", "weight"], _sums, signs, ["weight", "outcome"], RANGE_ROWS
    )
    summary = RangeSummary(_SORTED, _joined, lambda ranked: {"area": areas(ranked)[ranked.real]})
    with_curve = buckets.map(_with_curve, _BY_PREDICTION)
    return GridScan(scans.data, scan, scans.schema, scans.grid).in_sorted_ranges(
        with_curve, sorting, summary
    )


def _with_curve(buckets: pa.Table, names: list[str]) -> pa.Table:
    return buckets.filter(buckets["has_curve"])


def _sums(rows: SortedRows) -> Arrays:
    weight = rows["weight"]
    return {
        "weight": rows.sum_by_score(weight),
        "outcome": rows.sum_by_score(weight * rows["label"]),
    }


def _joined(ranked: SortedBuckets) -> pa.Table:
    is_start = np.ones_like(ranked.real)
    is_start[:, 1:] = is_point(ranked)[:, :-1]
    starts = np.flatnonzero(is_start & ranked.real)
    sums = {name: ranked[name] for name in ("rows", "weight", "outcome")} | {"area": areas(ranked)}
    return keyed(
        ranked.keys, starts // ranked.real.shape[1], _SORTED, joined_buckets(ranked, starts, sums)
    )


def gini_pairs(scans: GridScan, scan: Scan, buckets: State, baseline: int) -> State:
    """`GINI_PAIRS`, from the same scan and buckets."""
    heights = "level", "slope"
    values = {**scan.values, of_baseline("score"): scan.per_model["score"][baseline]}
    scan = replace(scan, values=values).deriving(axis=constant(PREDICTION))  # as the splits have it
    lookups = [
        Lookup(
            buckets,
            scans.grid,
            baseline,
            of_baseline("score"),
            {n: of_baseline(n) for n in heights},
        ),
        Lookup(buckets, scans.grid, None, "score", {name: name for name in heights}),
    ]
    return scans.data.aggregate(scan, GINI_PAIRS, lookups=lookups)
