"""The training rows: their columns, their faults, and the scales that they give each series."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import numpy as np
import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.arrays import ignore_float_errors, numbers
from evalspark.core.errors import InputError, listing, prefixed
from evalspark.engines.dataset import Dataset
from evalspark.engines.opening import Uses, open_dataset, reading_beside
from evalspark.inputs.rows import Rows, Rule
from evalspark.settings.setting import Options
from evalspark.tasks.forecast.identifiers import SeriesColumns
from evalspark.tasks.forecast.order import Order, order_column
from evalspark.tasks.forecast.series import ABSENT, CONSTANT, TOO_SHORT
from evalspark.tasks.forecast.summaries import KEY, series_summaries

_PREFIX = "In the history: "


@dataclass(frozen=True)
class Scales:
    """Looks series up by their `KEY`. Each array ends with the entry of an unknown series."""

    keys: np.ndarray
    values: Mapping[str, np.ndarray]

    def __call__(self, series: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        order = np.argsort(series[KEY])  # a search in order stays in the processor's cache
        places = np.empty(len(order), np.int64)
        places[order] = self.keys.searchsorted(series[KEY][order])
        places[self.keys.take(places, mode="clip") != series[KEY]] = len(self.keys)
        return {name: values.take(places) for name, values in self.values.items()}


@dataclass(frozen=True)
class History:
    series: SeriesColumns
    order: Order
    scales: Scales
    warnings: list[str]


def read_history(options: Options, of_forecasts: SeriesColumns, engine: str) -> History:
    """A path is read on the forecasts' `engine`."""
    source = options["history"]
    uses = Uses(
        numbers=options["label"],
        clusters=options["series"],
        features=options["order"],
        empty_rows=options["empty_rows"] or "skip",
    )
    reading = reading_beside(source, engine, options["route"])
    with prefixed(_PREFIX), open_dataset(source, uses, *reading, options["scratch"]) as data:
        rows = Rows(data, invalid=options["invalid"])
        series = SeriesColumns(rows, options["series"])
        order = order_column(data, options["order"], options["order_format"])
        rows.rules.append(Rule("order", order.name, e.is_not_null(order.value)))
        has_place, key = rows.valid, series.key(list(series.values.values()), of_forecasts)
        rows.add_number("label", options["label"])
        values = {"valid": has_place, KEY: key, "time": order.value, "label": rows.values["label"]}
        scan = replace(rows.scan_of([""], {}), values=values)
        table = series_summaries(data, scan, order, options["season"])
        totals = {name: int(numbers(table, name).sum()) for name in ("rows", "invalid_rows")}
        rows.require_valid([totals] if len(table) else [])
        _refuse_repeated_times(data, table, series, key, order)
        warnings = [_PREFIX + text for text in (*data.warnings, *rows.warnings)]
    return History(series, order, _scales(table.filter(numbers(table, "rows") > 0)), warnings)


def _refuse_repeated_times(
    data: Dataset, table: pa.Table, series: SeriesColumns, key: e.Expr, order: Order
) -> None:
    times = numbers(table, "repeated_time")
    if not len(faulty := np.flatnonzero(~np.isnan(times))):
        return
    first = faulty[np.argmin(numbers(table, KEY)[faulty])]
    time = f"{times[first]:.15g}"
    if order.is_time:
        time = str(datetime(1970, 1, 1) + timedelta(seconds=times[first])).removesuffix(" 00:00:00")
    if not series.names:
        raise InputError(
            f"The time {time} occurs more than once in {order.name!r}. If there are several "
            "series, name their column in series= (--series). Else keep one row for each time."
        )
    ids = data.head(list(series.values.values()), 1, key.equals(numbers(table, KEY)[first]))
    others = f", and {len(faulty) - 1:,} more series repeat a time" if len(faulty) > 1 else ""
    raise InputError(
        f"The series {listing(value for (value,) in ids)} has more than one row where "
        f"{order.name!r} is {time}{others}. Keep one row for each series and time, or add the "
        "column that tells them apart to series= (--series)."
    )


@ignore_float_errors
def _scales(table: pa.Table) -> Scales:
    table = table.take(np.argsort(numbers(table, KEY)))
    absolute, squared = numbers(table, "absolute_scale"), numbers(table, "squared_scale")
    has_scale = squared > 0
    faults = np.select([has_scale, np.isnan(squared)], [0.0, TOO_SHORT], CONSTANT)
    values = {
        "inverse_absolute_scale": np.append(np.where(has_scale, 1 / absolute, 0.0), 0.0),
        "inverse_squared_scale": np.append(np.where(has_scale, 1 / squared, 0.0), 0.0),
        "history_fault": np.append(faults, ABSENT),
        "history_end": np.append(numbers(table, "history_end"), np.nan),
        "step_length": np.append(numbers(table, "step_length"), np.nan),
    }
    return Scales(numbers(table, KEY), values)
