"""The column that orders a series in time, and the length of a series' steps."""

import re
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError
from evalspark.core.expressions import Expr
from evalspark.core.time_formats import TextFormat, stated_format
from evalspark.engines.dataset import Dataset
from evalspark.engines.times import DAY, seconds
from evalspark.inputs.periods import text_formats

_FIRST_TEXTS = 1_000
_MONTH = DAY * 365.2425 / 12
_MOST_STEPS_IN_A_MEAN_GAP = 10


class Order(NamedTuple):
    """`value` is a double, a date, a timestamp, or text in the `formats`."""

    name: str
    value: Expr
    is_time: bool
    formats: tuple[TextFormat, ...] = ()

    @property
    def to_numbers(self) -> Any:
        """Takes the values in a chunk or a table of a scan."""
        return partial(seconds, formats=self.formats)


def order_column(
    data: Dataset, argument: Any, time_format: str | None, formats: tuple[TextFormat, ...] = ()
) -> Order:
    """`formats` are those of the same column elsewhere. Its few dates here may not show them."""
    column = data.column(argument, "order")
    if column.type == pa.date32() or pa.types.is_timestamp(column.type):
        return Order(column.name, column.value, True)
    if not (column.is_numeric or column.is_text):
        raise InputError(
            f"The order column {column.name!r} must hold dates, timestamps or numbers, but it is "
            f"{column.type_name}. Convert it first."
        )
    text = e.text(column.value)
    if time_format is not None:
        return Order(column.name, text, True, (stated_format("time_format", time_format),))
    if column.is_numeric:
        return Order(column.name, e.number(column.value), False)
    (first,) = data.head([text], _FIRST_TEXTS, e.is_not_null(text))
    if all(re.fullmatch(r" *-?[0-9]+(\.[0-9]*)? *", each) for each in first):
        return Order(column.name, e.spelled_number(column.value), False)
    if re.match("[0-9]{4}[^0-9]", first[0]):
        return Order(column.name, text, True)
    return Order(column.name, text, True, formats or text_formats(data, column))


def step_lengths(
    least: np.ndarray, mean: np.ndarray, most: np.ndarray, is_time: bool
) -> np.ndarray:
    """From the gaps between the times of each series. NaN where they show no step.

    Uneven numbers may be codes such as 202612, so only times may have gaps.
    """
    is_even = most <= least * (1 + 1e-6)
    if not is_time or is_even.all():
        return np.where(is_even, mean, np.nan)
    months, days = np.round(least / _MONTH), np.round(least / DAY)
    is_weekly = (least % (7 * DAY) == 0) & (most % (7 * DAY) == 0)
    is_monthly = (months > 0) & (np.abs(least - months * _MONTH) < 3 * DAY) & ~is_weekly
    is_daily = (days > 0) & (np.abs(least - days * DAY) <= DAY / 24)  # clocks change by an hour
    steps = np.select([is_even, is_monthly, is_daily], [mean, months * _MONTH, days * DAY], least)
    return np.where(mean <= _MOST_STEPS_IN_A_MEAN_GAP * steps, steps, np.nan)
