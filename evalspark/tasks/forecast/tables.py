"""From the states of a forecast evaluation to its tables and warnings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import filtered, numbers, with_columns
from evalspark.core.clusters import GROUP, by_group
from evalspark.core.metric import Metric
from evalspark.core.schemas import METRICS, columns
from evalspark.core.state import StateSchema
from evalspark.core.table import Table
from evalspark.inference.jackknife import slice_positions
from evalspark.inference.metrics_table import overall_rows
from evalspark.inference.paired import Baseline, baseline_among
from evalspark.inference.sums import sums_state, tables_of_sums
from evalspark.task import Finished, States, Stored, Wanted, inference_tables, with_groups_of
from evalspark.tasks.forecast import series
from evalspark.tasks.forecast.levels import level_name
from evalspark.tasks.forecast.metrics import ReportMetrics
from evalspark.tasks.forecast.sums import HORIZON

_OF_A_QUANTILE = ("share_below", "share_strictly_below", "pinball")
_BY_HORIZON = ("rows", "mae", "rmse", "mean_error", "wape", "wql", "interval_coverage")
_ENDS = {"": "value", "_ci_low": "ci_low", "_ci_high": "ci_high"}

HORIZONS = columns("horizon metric:text value ci_low ci_high")
QUANTILES = columns(" ".join(["level", *(name + end for name in _OF_A_QUANTILE for end in _ENDS)]))
FORECAST = {
    "metrics": METRICS,
    "horizons": HORIZONS,
    "quantiles": QUANTILES,
    "worst_series": series.WORST_SERIES,
}


def has_horizons(settings: Stored) -> bool:
    return bool(settings["horizon"] or settings["derives_horizon"])


def pooled_state(settings: Stored, per_model: Sequence[str] = ()) -> StateSchema:
    """Clusters need no products of the sums, and none of the baseline's beside each model's."""
    report, is_clustered = ReportMetrics(settings), bool(settings["cluster"])
    is_paired = bool(settings["baseline"]) and not is_clustered
    schema = sums_state(
        report.fields, is_paired, per_model, [] if is_clustered else report.together
    )
    # Only invalid rows lack a horizon, so it too keeps their count apart.
    return replace(schema, keys=(HORIZON,)) if has_horizons(settings) else schema


def finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
    rows, models = with_groups_of(states, "sums"), states["sums"].keys.info.models
    outputs = {"metrics": METRICS, **inference_tables(stored)}
    if has_horizons(stored):
        outputs["horizons"] = HORIZONS
    if stored["levels"]:
        outputs["quantiles"] = QUANTILES
    of_series: dict[str, Table] = {}
    if by_series := states.get(series.STATE):
        totals = by_series.map(partial(series.series_totals, settings=stored), series.TOTALS)
        rows = rows.union(totals)
        list_worst = partial(series.worst_series, settings=stored)
        of_series = by_series.tables(list_worst, {"worst_series": series.WORST_SERIES})
    reducer = partial(_reduce, settings=stored, baseline=baseline_among(stored["baseline"], models))
    tables = rows.tables(reducer, outputs) | of_series
    tables |= states["sums"].tables(_sums_in_order, {"sums": states["sums"].columns})
    return Finished(tables, list(_crossing_warnings(tables["metrics"])))


def _sums_in_order(sums: pa.Table, names: list[str]) -> dict[str, pa.Table]:
    return {"sums": sums.sort_by(HORIZON.name) if HORIZON.name in sums.column_names else sums}


def _reduce(
    table: pa.Table, names: list[str], settings: Stored, baseline: Baseline | None
) -> dict[str, pa.Table]:
    """Takes the pooled sums, those of their groups and the `series_totals` together."""
    schema, metrics = pooled_state(settings), ReportMetrics(settings).metrics
    counted = by_group(schema) if settings["cluster"] else schema
    is_counted = table["rows"].is_valid().to_numpy()
    sums = filtered(table, is_counted).select([*names, *counted.columns.names])

    valid_apart = sums_state(()).keys
    pooled = with_columns(sums, is_valid=numbers(sums, "rows") > 0)
    of_slices = replace(schema, keys=valid_apart)
    pooled = (by_group(of_slices) if settings["cluster"] else of_slices).added(pooled, names)
    if settings["series"]:
        pooled = _with_series_totals(pooled, filtered(table, ~is_counted), names)
        of_slices = replace(of_slices, fields=(*schema.fields, *series.MEANS))
    tables = tables_of_sums(pooled, names, of_slices, metrics, settings, baseline)
    if settings["levels"]:
        tables["quantiles"] = _quantiles(tables["metrics"], names, settings["levels"])
    if has_horizons(settings):
        tables["horizons"] = _horizons(sums, names, schema, metrics, settings)
    return tables


def _with_series_totals(pooled: pa.Table, totals: pa.Table, names: list[str]) -> pa.Table:
    """A slice without a valid row has no totals, and gets zeros."""
    places = slice_positions(pooled, totals.select([*names, GROUP.name]))
    values = {f.name: np.append(numbers(totals, f.name), 0.0)[places] for f in series.MEANS}
    return with_columns(pooled, **values)


def _quantiles(metrics: pa.Table, names: list[str], levels: Sequence[float]) -> pa.Table:
    """From `metrics`, which has the same names in the same order for each slice."""
    listed = metrics["metric"].unique().to_pylist()
    starts = np.arange(0, len(metrics), len(listed))

    def rows_of(metric: str) -> pa.Table:
        places = [listed.index(f"{metric}@{level_name(level)}") for level in levels]
        return metrics.take(np.add.outer(starts, places).ravel())

    table = with_columns(rows_of("pinball").select(names), level=np.tile(levels, len(starts)))
    for metric in _OF_A_QUANTILE:
        rows = rows_of(metric)
        for end, column in _ENDS.items():
            table = table.append_column(metric + end, rows[column])
    return table


def _horizons(
    sums: pa.Table,
    names: list[str],
    schema: StateSchema,
    metrics: Sequence[Metric],
    settings: Mapping[str, Any],
) -> pa.Table:
    """Each horizon of a slice is finished as a slice of its own."""
    is_listed = numbers(sums, "rows") > 0
    if settings["derives_horizon"]:
        is_listed &= numbers(sums, HORIZON.name) > 0
    if not is_listed.any():
        return sums.select(names).slice(0, 0)
    chosen = [metric for metric in metrics if metric.name.partition("@")[0] in _BY_HORIZON]
    sums = filtered(sums, is_listed).sort_by(HORIZON.name)
    keys, schema = [*names, HORIZON.name], replace(schema, keys=())
    return tables_of_sums(sums, keys, schema, chosen, settings)["metrics"]


def _crossing_warnings(metrics: Table) -> Iterator[str]:
    for row in overall_rows(metrics, metric="crossed_quantiles"):
        if row["value"]:
            yield (
                f"The quantiles of {row['model']!r} are out of order in {100 * row['value']:.3g}% "
                "of the rows. They were evaluated as they are. Check that each level has the right "
                "column; if so, sort each row's quantiles, which never raises wql."
            )
