"""A binary report's tables: their columns, and how they come from whole slices' buckets.

Each table starts with `model`, `slice` and the slice columns, which are not listed here.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from evalspark.binary_metrics import depth
from evalspark.binary_metrics.counts import amount_sum
from evalspark.binary_metrics.figures import SufficientStatistics
from evalspark.binary_metrics.formulas import METRICS
from evalspark.binary_metrics.operating_points import WITH_INTERVALS, point_metrics, points_table
from evalspark.binary_metrics.parameters import PERCENT_STEPS, TOP_DEPTHS, BinarySettings
from evalspark.binary_metrics.profit_curve import profit_at_cut
from evalspark.core.arrays import between, ignore_float_errors, numbers
from evalspark.core.keys import keyed
from evalspark.core.schemas import METRICS as METRIC_COLUMNS
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import of_one_slice, sorted_buckets
from evalspark.inference.grouped_buckets import with_groups
from evalspark.inference.metrics_table import metric_tables, metrics_table
from evalspark.tasks.binary import bands_on_curves, curves
from evalspark.tasks.binary.bands_on_curves import LIFT_ESTIMATES, interval_names
from evalspark.tasks.binary.calibration import bands, by_band, by_group

BINARY = {
    "metrics": METRIC_COLUMNS,
    "thresholds": columns(
        "threshold tp fp fn tn precision recall fpr f1 accuracy depth lift net_benefit "
        + interval_names("precision")
        + " next_score"
    ),
    "roc": columns("threshold fpr tpr on_hull:flag hull_slope ci_low ci_high"),
    "lift": columns(
        "group:int depth count positives min_score max_score mean_score response_rate lift "
        "cumulative_response cumulative_response_rate cumulative_lift ks error_bound"
    ),
    "cumulative_response": columns(
        "depth cumulative_response lift perfect error_bound ci_low ci_high"
    ),
    "profit": columns(
        "threshold depth contacts revenue cost profit roi profit_with_opportunity ci_low ci_high"
    ),
    "bands": columns("lower upper count share positives response_rate mean_score ci_low ci_high"),
    "calibration": columns(
        "group:int lower upper count positives mean_score response_rate ci_low ci_high p_value"
    ),
    "operating_points": columns(
        "at:text threshold depth tp fp fn tn precision recall fpr lift profit error_bound "
        + "note:text "
        + interval_names(*WITH_INTERVALS)
    ),
}
BINARY["top_lift"] = BINARY["lift"]
LIFT_PROFIT = columns("profit cumulative_profit")
LIFT_VALUE = columns("value cumulative_value")
LIFT_INTERVALS = columns(interval_names(*LIFT_ESTIMATES))
LIFT_PROFIT_INTERVAL = columns(interval_names("cumulative_profit"))
WIDEST_LIFT = pa.schema(
    [*BINARY["lift"], *LIFT_PROFIT, *LIFT_VALUE, *LIFT_INTERVALS, *LIFT_PROFIT_INTERVAL]
)


def table_columns(settings: BinarySettings) -> dict[str, pa.Schema]:
    """The tables that `reduce` gives under these settings."""
    lift = [*BINARY["lift"], *(LIFT_PROFIT if settings.profit else ())]
    lift += [*(LIFT_VALUE if settings.value else ()), *LIFT_INTERVALS]
    lift = pa.schema([*lift, *(LIFT_PROFIT_INTERVAL if settings.profit else ())])
    present = {
        "profit": settings.profit,
        "bands": any(map(settings.bands_of, settings.models)),
        "operating_points": settings.at,
        "calibration": any(model.gives_probabilities for model in settings.models),
        "top_lift": settings.rare,
    }
    schemas = BINARY | {"lift": lift, "top_lift": lift}
    return {name: schema for name, schema in schemas.items() if present.get(name, True)}


@ignore_float_errors
def reduce(buckets: pa.Table, names: list[str], settings: BinarySettings) -> dict[str, pa.Table]:
    """The buckets may have those of the groups of clusters among them."""
    schemas, parts = table_columns(settings), defaultdict(list)
    for ranked, groups in with_groups(buckets, names, settings.signs, settings.kinds):
        for name, table in _tables(SufficientStatistics(ranked, settings, groups), schemas).items():
            parts[name].append(table)
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}


@ignore_float_errors
def metrics_alone(
    buckets: pa.Table, names: list[str], settings: BinarySettings, wanted: list[str]
) -> dict[str, pa.Table]:
    parts = []
    for ranked in sorted_buckets(buckets, names, settings.signs, settings.kinds):
        figures = SufficientStatistics(ranked, settings)
        known = (*METRICS, *point_metrics(figures))
        parts.append(metrics_table(ranked.keys, [m for m in known if m.name in wanted], figures))
    return {"metrics": pa.concat_tables(parts)}


@ignore_float_errors
def group_tests(buckets: pa.Table, settings: BinarySettings, model: int) -> pa.Table:
    """The `calibration` table by group, from the stored buckets of one model and slice."""
    ranked = of_one_slice(buckets, settings.signs[model])
    alone = replace(settings, models=(settings.models[model],))
    return _group_tests(SufficientStatistics(ranked, alone))


def _group_tests(f: SufficientStatistics) -> pa.Table:
    tests = f.ranked.table(BINARY["calibration"], by_group(f))
    return tests.filter(numbers(tests, "count") > 0)


def _tables(f: SufficientStatistics, schemas: dict[str, pa.Schema]) -> dict[str, pa.Table]:
    ranked, settings, at_points = f.ranked, f.settings, point_metrics(f)
    percent_cuts = depth.cut_at(ranked, np.array(PERCENT_STEPS))
    response = depth.cumulative_response(ranked, np.array(PERCENT_STEPS), percent_cuts)
    per_step = {
        "lift": _lift(f, f.groups, f.group_cuts),
        "cumulative_response": response
        | bands_on_curves.of_cumulative_response(f, percent_cuts, response),
    }
    if settings.rare:
        cuts = depth.cut_at(ranked, np.array(TOP_DEPTHS))
        per_step["top_lift"] = _lift(f, depth.lift(ranked, np.array(TOP_DEPTHS), cuts), cuts)
    if edges := settings.bands_of(f.model):
        per_step["bands"] = bands(f, edges)
    if f.model.gives_probabilities and edges:
        per_step["calibration"] = by_band(f, per_step["bands"])
    if settings.at:
        per_step["operating_points"] = points_table(f, at_points)
    tables = {name: ranked.table(schemas[name], values) for name, values in per_step.items()}
    if f.model.gives_probabilities and not edges:
        tables["calibration"] = _group_tests(f)
    tables |= metric_tables(ranked.keys, (*METRICS, *at_points), f, f.jackknife)

    # Last, because the curves show every point that a metric has named.
    keep, corner = curves.thinned(ranked, f.corners, settings, f.named_points)
    owner, along_curve = curves.curves(f, keep, corner)
    bands_on_curves.along_curves(f, keep, along_curve)
    for name, values in along_curve.items():
        tables[name] = keyed(ranked.keys, owner, schemas[name], values)
    return tables


def _lift(
    f: SufficientStatistics, groups: dict[str, np.ndarray], cuts: depth.DepthCut
) -> dict[str, np.ndarray]:
    table = groups | _money(f, cuts)
    return table | bands_on_curves.of_lift(f, cuts, table)


def _money(f: SufficientStatistics, cuts: depth.DepthCut) -> dict[str, np.ndarray]:
    """The lift table's columns for `profit=` and `value=`."""
    money, profit, curve, place = {}, f.settings.profit, f.profit_curve, cuts[:2]
    if profit and curve:
        money["cumulative_profit"], _ = profit_at_cut(f.ranked, profit, curve, *place)
        money["profit"] = np.diff(money["cumulative_profit"], prepend=curve.profit[:, :1], axis=1)
    if f.settings.value:
        name = amount_sum(f.settings.amounts.index(f.settings.value), "positives")
        total = f.ranked.total(name)
        money["value"] = between(f.ranked[name], *place)
        money["cumulative_value"] = np.where(total, f.ranked.up_to(name, *place) / total, np.nan)
    return money
