"""The `time`, `period`, `timezone` and `time_format` arguments: a slicing by a column `period`."""

import re
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from evalspark.core.errors import InputError
from evalspark.core.expressions import matches, period_start, text
from evalspark.core.info import PERIOD
from evalspark.core.time_formats import (
    WITH_MONTH_NAME,
    YEAR_FIRST,
    TextFormat,
    stated_format,
    year_last,
)
from evalspark.core.zones import zone_named
from evalspark.engines.dataset import Dataset, InputColumn

_FIRST_TEXTS = 1_000
_ABOVE_12, _UP_TO_12 = "(?:1[3-9]|2[0-9]|3[01])", "(?:0?[1-9]|1[0-2])"
_DAY_FIRST = f"^[^0-9]*{_ABOVE_12}[-/.]{_UP_TO_12}[-/.][0-9]{{4}}"
_MONTH_FIRST = f"^[^0-9]*{_UP_TO_12}[-/.]{_ABOVE_12}[-/.][0-9]{{4}}"
_EITHER_ORDER = f"^[^0-9]*0?([1-9]|1[0-2])[-/](?!0?\\1[-/]){_UP_TO_12}[-/][0-9]{{4}}"
"""Dates with dots are taken to start with the day, and 03/03/2026 is one day in both orders."""


@dataclass(frozen=True)
class Periods:
    """Each period is named by its start on the zone's clocks: a date, or for hours a timestamp."""

    time: InputColumn
    unit: str
    zone: str
    formats: tuple[TextFormat, ...] = ()
    time_format: str | None = None

    @property
    def column(self) -> InputColumn:
        is_zoned = getattr(self.time.type, "tz", None)
        kind = "text" if self.formats else "instant" if is_zoned else "clock"
        value = period_start(self.time.value, kind, self.unit, self.zone, self.formats)
        if self.unit == "hour":
            return InputColumn(PERIOD, value, pa.timestamp("us"), "timestamp")
        return InputColumn(PERIOD, value, pa.date32(), "date")

    @property
    def settings(self) -> dict[str, Any]:
        settings = {"time": self.time.name, "period": self.unit, "timezone": self.zone}
        return {**settings, "time_format": self.time_format} if self.time_format else settings

    @property
    def fault(self) -> str:
        """What is wrong with the rows that have no period."""
        if self.time_format:
            return f"null, or not a time of the format {self.time_format!r}"
        hint = " (time_format= or --time-format reads other spellings)" if self.formats else ""
        return f"null, or not a time such as 2026-12-25 or 2026-12-25 08:30{hint}"


def checked_periods(
    data: Dataset, time: Any, period: Any, timezone: Any, time_format: str | None = None
) -> Periods | None:
    if time is None:
        if period is not None or timezone is not None or time_format is not None:
            raise InputError(
                "period, timezone and time_format need time= (--time), the column with the times."
            )
        return None
    column = data.column(time, "time")
    is_time = column.type == pa.date32() or pa.types.is_timestamp(column.type)
    if time_format is not None:
        if not (column.is_text or pa.types.is_integer(column.type)):
            raise InputError(
                f"time_format is for text or whole numbers, but the time column {column.name!r} "
                f"is {column.type_name}. Leave time_format= (--time-format) out."
            )
    elif not (column.is_text or is_time):
        raise InputError(
            f"The time column {column.name!r} must hold dates, timestamps or text such as "
            f"2026-12-25, but it is {column.type_name}. Convert it first, or slice by it with by=."
        )
    zone = data.timezone(column) if timezone is None else timezone
    try:
        zone_named(zone)
    except (KeyError, ValueError, TypeError, OSError):
        raise InputError(
            f"There is no time zone {zone!r}. Pass timezone= (--timezone) a name such as "
            "'Asia/Tokyo', or an offset such as '+09:00'."
        ) from None
    formats: tuple[TextFormat, ...] = ()
    if time_format is not None:
        formats = (stated_format("time_format", time_format),)
    elif column.is_text:
        formats = text_formats(data, column)
    return Periods(column, period or "day", zone, formats, time_format)


def text_formats(data: Dataset, column: InputColumn) -> tuple[TextFormat, ...]:
    """The formats in which to read a column of text.

    One day above 12, in any row, shows the order of all dates such as 02/03/2026.
    """

    def examples(pattern: str, count: int = 1) -> list[str]:
        return data.head([text(column.value)], count, matches(column.value, pattern))[0]

    first_texts = examples("[0-9]", _FIRST_TEXTS)
    year_first = sum(bool(re.search(YEAR_FIRST.pattern, each)) for each in first_texts)
    if year_first == len(first_texts):
        return (YEAR_FIRST,)
    day_first, month_first = examples(_DAY_FIRST), examples(_MONTH_FIRST)
    if day_first and month_first:
        raise InputError(
            f"The time column {column.name!r} holds both {day_first[0]!r}, with the day first, "
            f"and {month_first[0]!r}, with the month first. Write all of its dates in one way."
        )
    if day_first or month_first or not (doubtful := examples(_EITHER_ORDER)):
        return (year_last("mdY" if month_first else "dmY"), *WITH_MONTH_NAME, YEAR_FIRST)
    if 2 * year_first > len(first_texts):  # no one format reads the strays too: they are invalid
        return (YEAR_FIRST, *WITH_MONTH_NAME)
    raise _doubt(column.name, doubtful[0])


def _doubt(name: str, example: str) -> InputError:
    """Offers the two formats of a text such as "2/3/2026 8:30 PM"."""
    mark = "/" if "/" in example else "-"
    clock = re.sub("[AaPp][Mm]", "%p", re.split("[0-9]{4}", example, maxsplit=1)[1])
    clock = re.sub("(Z|UTC|GMT|[+-][0-9:]+) *$", "%z", clock)
    fields = iter(["%I" if "%p" in clock else "%H", "%M", "%S", "%f"])
    clock = re.sub("[0-9]+", lambda digits: next(fields, digits[0]), clock)
    return InputError(
        f"The time column {name!r} holds {example!r}, and no date in it shows whether the day or "
        "the month comes first. Say so with time_format= (--time-format): "
        f"'%d{mark}%m{mark}%Y{clock}' or '%m{mark}%d{mark}%Y{clock}'."
    )
