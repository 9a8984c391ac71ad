"""The `changes` table: each metric of each model and slice, held against a reference.

Until they are published, rows have the key columns `model`, `slice`, `by_0`, `by_1` and so on, so
that no slice column clashes with another.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.categories import in_report_order
from evalspark.core.errors import InputError, unknown, warn
from evalspark.core.info import OVERALL, ReportInfo, slicing_name
from evalspark.core.keys import group_numbers, keyed
from evalspark.core.result import Result
from evalspark.core.schemas import CHANGES, EXPLAINED, METRICS
from evalspark.core.table import ArrowTable
from evalspark.inference import differences
from evalspark.inference.differences import Measured
from evalspark.inference.jackknife import JACKKNIFE, SPREAD, stored_uncertainty

MOST_ROWS = 5_000_000
NO_SUCH_METRIC = "the reference has no such metric"
Names = str | Sequence[str] | None


def key_names(info: ReportInfo) -> list[str]:
    return ["model", "slice", *(f"by_{index}" for index in range(len(info.by_columns)))]


def chosen_metrics(result: Result, metrics: Names) -> list[str] | None:
    """The checked `metrics` argument, with the count of rows."""
    if metrics is None:
        return None
    known = result.tables["metrics"].where({"slice": OVERALL}).collect()["metric"].unique()
    names, wanted = known.to_pylist(), [metrics] if isinstance(metrics, str) else list(metrics)
    for name in wanted:
        if name not in names:
            raise unknown("metric", name, names)
    return list(dict.fromkeys(["rows", *wanted]))


def metric_rows(
    result: Result,
    slicings: Sequence[tuple[str, ...]],
    metrics: list[str] | None,
    with_jackknife: bool = False,
) -> pa.Table:
    equal = {"slice": list(map(slicing_name, slicings)), **({"metric": metrics} if metrics else {})}
    return rows_where(result, equal, with_jackknife)


def rows_where(result: Result, equal: Mapping[str, Any], with_jackknife: bool) -> pa.Table:
    """Rows of `metrics` under the inner names, and if asked with the columns of `jackknife`."""
    rows, names = (
        result.tables["metrics"].where(equal).collect(MOST_ROWS + 1),
        key_names(result.info),
    )
    if rows.num_rows > MOST_ROWS:
        raise InputError(
            f"A comparison can hold {MOST_ROWS:,} rows, one for each model, slice and metric, but "
            "this one needs more. Name the metrics to compare with metrics= (--compare-metrics)."
        )
    rows = rows.rename_columns([*names, *METRICS.names])
    if not with_jackknife:
        return rows
    spread = (
        result.tables["jackknife"].where(equal).collect().rename_columns([*names, *JACKKNIFE.names])
    )
    spread = taken(spread, positions(rows, spread, [*names, "metric"])).select(SPREAD.names)
    return pa.table([*rows.columns, *spread.columns], [*rows.column_names, *SPREAD.names])


def positions(rows: pa.Table, among: pa.Table, names: list[str]) -> np.ndarray:
    """For each row, the position of a row of `among` that equals it in these columns, or -1."""
    groups = group_numbers(pa.concat_tables([rows.select(names), among.select(names)]))
    place = np.full(groups.max(initial=0) + 1, -1)
    place[groups[rows.num_rows :]] = np.arange(among.num_rows)
    return place[groups[: rows.num_rows]]


def taken(rows: pa.Table, places: np.ndarray) -> pa.Table:
    """The rows at these places, with a row of nulls for -1."""
    return rows.take(pa.array(places, mask=places < 0))


def held_against(labels: pa.Table, new: pa.Table, old: pa.Table, absent: str) -> pa.Table:
    """A row of `changes` for each row of keys and `metric` in `labels`.

    `new` and `old` have the matching rows of `metrics`. `absent` is the note where `old` has none.
    """
    now, before = Measured.of(new), Measured.of(old)
    change, ratio = differences.difference(now, before), differences.ratio(now, before)
    if SPREAD.names[0] in new.column_names:
        spreads = stored_uncertainty(new), stored_uncertainty(old)
        change, ratio = differences.among_clusters(now, before, *spreads)
    theirs = pc.binary_join_element_wise("in the reference, ", old["note"], "")
    only_theirs = np.isnan(before.value) & ~np.isnan(now.value)
    notes = pc.if_else(only_theirs, theirs, pc.coalesce(new["note"], theirs))
    no_interval = ~np.isnan(change.low) & (before.low < 0) & (before.high > 0)
    notes = pc.if_else(no_interval, "the reference may be 0, so the ratio has no interval", notes)
    no_ratio = ~np.isnan(change.value) & (before.value == 0)
    notes = pc.if_else(no_ratio, "the reference is 0, so there is no ratio", notes)
    count = labels.num_rows
    values = {
        "metric": labels["metric"],
        "value": now.value,
        "reference": before.value,
        **dict(zip(("change", "ci_low", "ci_high", "error_bound"), change, strict=True)),
        "ratio": ratio.value,
        "ratio_ci_low": ratio.low,
        "ratio_ci_high": ratio.high,
        "ratio_error_bound": ratio.bound,
        **dict.fromkeys(("mix", "within", *EXPLAINED), pa.nulls(count, pa.float64())),
        "note": pc.if_else(old["metric"].is_null(), absent, notes),
    }
    keys = labels.select([name for name in labels.column_names if name != "metric"])
    return keyed(keys, np.arange(count), CHANGES, values)


def overridden(rows: pa.Table, which: np.ndarray, **values: Any) -> pa.Table:
    """With these values in some of the rows."""
    for name, value in values.items():
        column = pc.if_else(which, pa.scalar(value, rows[name].type), rows[name])
        rows = rows.set_column(rows.column_names.index(name), name, column)
    return rows


def with_comparison(
    result: Result,
    tables: Mapping[str, pa.Table],
    description: Mapping[str, Any],
    warnings: Sequence[str] = (),
) -> Result:
    """The result with these tables. An earlier comparison goes, with the checks made since."""
    for text in warnings:
        warn(text)
    stale = ("changes", "mix", "checks") if "changes" in result.tables else ()
    remaining = {name: table for name, table in result.tables.items() if name not in stale}
    added = {name: ArrowTable(_published(result.info, rows)) for name, rows in tables.items()}
    old = result.info.settings.get("compared", {}).get("warnings", ())
    info = replace(result.info, warnings=tuple(w for w in result.info.warnings if w not in old))
    settings = {"compared": {**description, "warnings": list(warnings)}}
    return Result(info, remaining | added, result.run_id).with_settings(settings, warnings)


def _published(info: ReportInfo, rows: pa.Table) -> pa.Table:
    """In the order of the models, the slicings and the slices, under the public names."""
    names = key_names(info)
    rows = in_report_order(info, rows)
    by_columns, others = info.by_columns.values(), rows.column_names[len(names) :]
    return rows.rename_columns(["model", "slice", *by_columns, *others])
