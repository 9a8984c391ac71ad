"""The double lift: where a model and the baseline disagree, which one do the labels follow?"""

import math
from functools import partial

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import ignore_float_errors, numbers, stacked, with_columns
from evalspark.core.buckets import SPLIT_K, compacted, to_split
from evalspark.core.errors import changed_input
from evalspark.core.expressions import variable, where
from evalspark.core.metric import WEIGHT
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import sorted_buckets
from evalspark.core.state import Field, StateSchema
from evalspark.engines.grouping import Counted, count_by_group
from evalspark.engines.refining import GridScan
from evalspark.engines.scan import Grid, Scan
from evalspark.evaluation import Evaluation
from evalspark.inference.grouped_buckets import with_groups
from evalspark.tasks.regression import order

DOUBLE_LIFT = columns(
    "group:int count min_ratio max_ratio mean_prediction mean_baseline mean_label "
    "mean_label_ci_low mean_label_ci_high"
)
_weight, _label = variable("weight"), variable("label")
_ours, _theirs = variable("prediction"), variable("baseline_prediction")
_OF_LABELS = (
    _label * _weight,
    _weight * _weight,
    _label * _weight * _weight,
    (_label * _weight) * (_label * _weight),
)
RATIO_BUCKETS = StateSchema(
    (
        WEIGHT,
        Field("prediction_sum", "sum", _ours * _weight),
        Field("baseline_sum", "sum", _theirs * _weight),
        *(
            Field(name, "sum", value)
            for name, value in zip(order.DECILE_SUMS, _OF_LABELS, strict=True)
        ),
    ),
    on_grid=True,
)
"""The score is the ratio less 1, since the grid is finest near 0. Without a ratio it is infinite.
The labels' offsets are from 0."""
_OVERALL_K, _SLICE_K = 6, 4


def count_ratios(evaluation: Evaluation, scan: Scan, baseline: int) -> Counted:
    """For the other models. `scan` has each one's prediction as its `score`."""
    rows, predictions = evaluation.rows, list(scan.per_model["score"])
    others = [model for model in range(len(predictions)) if model != baseline]
    values = {**scan.values, "baseline_prediction": predictions.pop(baseline)}
    scan = rows.scan_of(
        [rows.models[model] for model in others], values, {"prediction": predictions}
    )
    scan = rows.only_valid(scan).deriving(score=where(_theirs > 0, _ours / _theirs - 1.0, math.inf))
    scans = GridScan(rows.data, scan, RATIO_BUCKETS, Grid(_OVERALL_K, _SLICE_K))
    if rows.cluster is None:
        counted = Counted(rows.data.aggregate(scan, RATIO_BUCKETS, scans.grid))
    else:
        counted = count_by_group(rows.data, rows.with_clusters(scan), RATIO_BUCKETS, scans.grid)
    if counted.whole.overall({"rows": "sum"})[:1] != [{"rows": rows.totals[0]["rows"]}]:
        raise changed_input()
    whole = scans.split_while_needed(counted.whole, partial(_splits, exact=evaluation.is_exact))
    renumbered = (
        state
        and state.map(partial(_as_models, models=others), state.columns)
        .under(rows.keys())
        .materialize()
        for state in (whole, counted.by_group)
    )
    return Counted(*renumbered)  # type: ignore[arg-type]


def _as_models(table: pa.Table, names: list[str], models: list[int]) -> pa.Table:
    return with_columns(table, model=np.array(models)[numbers(table, "model")])


def _with_a_ratio(buckets: pa.Table) -> tuple[pa.Table, list[int]]:
    """Those buckets, and the signs that sort each model's from the lowest up."""
    buckets = buckets.filter(numbers(buckets, "max_score") < math.inf)
    return buckets, [-1] * (numbers(buckets, "model").max(initial=0) + 1)


@ignore_float_errors
def _splits(buckets: pa.Table, names: list[str], attempt: int, exact: bool) -> pa.Table:
    (buckets, signs), chosen = _with_a_ratio(buckets), []
    for ranked in sorted_buckets(buckets, names, signs):
        parts = order.parts_needed(ranked, order.on_a_decile_edge(ranked) if exact else None)
        chosen.append(to_split(buckets.take(ranked.index[parts > 1]), parts[parts > 1]))
    return stacked(chosen, buckets.schema.append(SPLIT_K))


@ignore_float_errors
def double_lift_table(table: pa.Table, names: list[str]) -> dict[str, pa.Table]:
    """From the buckets, with those of any groups of clusters."""
    (buckets, signs), tables = _with_a_ratio(table), []
    for ranked, groups in with_groups(buckets, names, signs):
        tenths = order.tenths(ranked, groups, centre=0.0)
        values = tenths.columns | {"min_ratio": tenths.low + 1, "max_ratio": tenths.high + 1}
        values |= {
            f"mean_{name}": tenths.mean(f"{name}_sum") for name in ("prediction", "baseline")
        }
        rows = ranked.table(DOUBLE_LIFT, values)
        tables.append(rows.filter(numbers(rows, "count") > 0))
    return {"double_lift": stacked(tables, pa.schema([*table.select(names).schema, *DOUBLE_LIFT]))}


def stored_ratios(buckets: pa.Table, names: list[str]) -> dict[str, pa.Table]:
    return {"ratio_buckets": compacted(buckets, names, ["weight"], RATIO_BUCKETS)}
