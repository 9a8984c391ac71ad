"""The one scan of the forecasts, and what it shows about their history."""

from dataclasses import replace
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core import expressions as e
from evalspark.core.arrays import numbers
from evalspark.core.clusters import GROUP, GROUP_OF_ROW
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import ONE, variable
from evalspark.core.keys import split_slices
from evalspark.engines.scan import Scan, Units
from evalspark.engines.state import State
from evalspark.evaluation import Evaluation
from evalspark.inference.sums import of_baseline
from evalspark.task import States
from evalspark.tasks.forecast import series
from evalspark.tasks.forecast.history import History, read_history
from evalspark.tasks.forecast.identifiers import SeriesColumns
from evalspark.tasks.forecast.order import order_column
from evalspark.tasks.forecast.summaries import KEY
from evalspark.tasks.forecast.sums import HORIZON
from evalspark.tasks.forecast.tables import pooled_state

MOST_HORIZONS = 10_000
_NAMED = 3


def count(evaluation: Evaluation, ids: SeriesColumns) -> States:
    rows, settings, options = evaluation.rows, evaluation.settings, evaluation.options
    history = read_history(options, ids, rows.data.engine.name) if settings["has_history"] else None
    if evaluation.baseline and rows.cluster is None:
        model = evaluation.baseline.model
        rows.values |= {of_baseline(name): each[model] for name, each in rows.per_model.items()}
    scan = rows.scan().deriving(is_valid=variable("valid"))
    units = Units(list(ids.values), series.series_state(settings))
    if series.are_clusters(settings):
        group = e.substitute(GROUP_OF_ROW, {"cluster": ids.cluster()})
        units = replace(units, values={"cluster": ids.cluster(), GROUP.name: group})
    if history:
        scan, units = _with_history(evaluation, scan, units, ids, history)
    schema = pooled_state(settings, list(rows.per_model))
    if not rows.is_weighted:
        schema = schema.substituting(weight=ONE)
        units = replace(units, schema=units.schema.substituting(weight=ONE))

    if not (history or ids.names):
        states = rows.count_by_group(scan, schema).named("sums")
    else:
        counted, by_series = rows.count_with_units(scan, schema, units)
        states = counted.named("sums")
        if history:
            evaluation.warnings += [*history.warnings, *_history_warnings(evaluation, by_series)]
        if ids.names:
            states[series.STATE] = by_series.select(series.series_state(settings).columns.names)
    if settings["horizon"]:
        _require_few_horizons(states["sums"], settings["horizon"])
    return states


def _with_history(
    evaluation: Evaluation, scan: Scan, units: Units, ids: SeriesColumns, history: History
) -> tuple[Scan, Units]:
    """Each row gets its series' scales. If the forecasts have the column `order`, it also gets the
    steps since its history ended as its horizon, or 0 if those are unknown."""
    key, options = ids.key(ids.variables, history.series), evaluation.options
    units = replace(units, values={**units.values, KEY: key}, look_up=history.scales)
    units = replace(units, described=[series.HISTORY_FAULT.name])
    evaluation.settings["order"] = history.order.name
    if (name := options["order_of_forecasts"]) is None:
        return scan, units
    order = order_column(evaluation.rows.data, name, options["order_format"], history.order.formats)
    if order.is_time != history.order.is_time:
        raise InputError(
            f"The order column {order.name!r} holds times in one of the forecasts and the history, "
            "and numbers in the other. Give both the same type, or pass horizon= (--horizon)."
        )
    since_end = variable("time") - variable("history_end")
    steps = e.floor(since_end / variable("step_length") + 0.5)
    horizon = e.where((steps >= 1) & (steps <= MOST_HORIZONS), steps, 0.0)
    scan = replace(scan, values={**scan.values, "time": order.value})
    scan = scan.deriving(
        **{HORIZON.name: horizon, series.IN_HISTORY.name: e.number(since_end <= 0)}
    )
    evaluation.settings["derives_horizon"] = True
    schema = replace(units.schema, fields=(*units.schema.fields, series.IN_HISTORY))
    return scan, replace(units, schema=schema, converters={"time": order.to_numbers})


def _history_warnings(evaluation: Evaluation, by_series: State) -> list[str]:
    """A series without any history is an error, unless invalid rows are dropped."""
    settings, warnings = evaluation.settings, []
    flags = [f.name for f in (series.HISTORY_FAULT, series.IN_HISTORY)]
    worst = by_series.overall({n: "max" for n in flags if n in by_series.columns.names})[0]

    def which(name: str, value: float) -> str | None:
        if worst.get(name, 0) < value:
            return None
        step = partial(_flagged, flag=name, value=value, ids=series.id_names(settings))
        flagged = by_series.of_model(0).map(step, pa.schema([("series", pa.string())])).collect()
        if not settings["series"]:
            return "the series" if len(flagged) else None
        first = flagged.sort_by("series")["series"][:_NAMED].to_pylist()
        return f"{len(flagged):,} of the series, such as {listing(first)}" if first else None

    if absent := which(series.HISTORY_FAULT.name, series.ABSENT):
        if evaluation.rows.invalid == "error":
            raise InputError(
                f"The history has no row for {absent}. Check that both inputs spell "
                f"{listing(settings['series'])} alike. To leave such series out of mase and rmsse "
                'and count them, pass invalid="drop" (--invalid drop).'
            )
        warnings.append(f"The history has no row for {absent}. mase and rmsse leave them out.")
    if short := which(series.HISTORY_FAULT.name, series.TOO_SHORT):
        warnings.append(
            f"The history is too short for {short}: a scale needs more than {settings['season']:,} "
            "rows, which is season=. mase and rmsse leave such a series out."
        )
    if overlapping := which(series.IN_HISTORY.name, 1.0):
        warnings.append(
            f"The history reaches into the forecast times for {overlapping}. The scales then rest "
            "on labels that are being forecast, and those rows have no horizon. Pass only the "
            "rows before the first forecast as history=."
        )
    return warnings


def _flagged(
    table: pa.Table, names: list[str], flag: str, value: float, ids: list[str]
) -> pa.Table:
    """The name of each series of the overall slice whose flag has this value."""
    table = table.filter((numbers(table, flag) == value) & (numbers(table, "slicing") == 0))
    flagged, _ = split_slices(table, [*names, *ids])
    if not ids:
        return flagged
    texts = pc.binary_join_element_wise(*flagged.select(ids).columns, ", ")
    return flagged.append_column("series", texts)


def _require_few_horizons(sums: State, name: str) -> None:
    if len(sums.distinct(HORIZON.name, MOST_HORIZONS + 1)) > MOST_HORIZONS:
        raise InputError(
            f"The horizon column {name!r} has over {MOST_HORIZONS:,} different values. It should "
            "count the steps ahead, such as 1 to 28. Round it first."
        )
