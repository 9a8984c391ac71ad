"""`period_start`, for `compute`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.time_formats import FIRST_SHORT_YEAR, MONTHS, TextFormat
from evalspark.core.zones import zone_named


def period_starts(
    times: pa.Array, stored_as: str, unit: str, zone: str, formats: Sequence[TextFormat]
) -> pa.Array:
    if stored_as == "text" and not pa.types.is_dictionary(times.type):
        times = times.cast(pa.string()).dictionary_encode()
    if pa.types.is_dictionary(times.type):
        return _starts(times.dictionary, stored_as, unit, zone, formats).take(times.indices)
    return _starts(times, stored_as, unit, zone, formats)


def _starts(
    times: pa.Array, stored_as: str, unit: str, zone: str, formats: Sequence[TextFormat]
) -> pa.Array:
    if stored_as == "text":
        clock = parsed_times(times, zone, formats)
    else:
        clock = times.to_numpy(zero_copy_only=False).astype("datetime64[s]")
        clock = _on_clocks(clock, zone) if stored_as == "instant" else clock
    missing = np.isnat(clock)
    if unit == "hour":
        return pa.array(clock.astype("datetime64[h]").astype("datetime64[us]"), mask=missing)
    start = clock.astype(f"datetime64[{'D' if unit in ('day', 'week') else 'M'}]")
    # Day 0 was a Thursday, and weeks start on Monday.
    length, shift = {"week": (7, 3), "quarter": (3, 0), "year": (12, 0)}.get(unit, (1, 0))
    start = start - (start.view(np.int64) + shift) % length
    return pa.array(start.astype("datetime64[D]"), mask=missing)


def _on_clocks(instants: np.ndarray, zone: str) -> np.ndarray:
    import pandas as pd

    index = pd.DatetimeIndex(instants).tz_localize("UTC").tz_convert(zone_named(zone))
    return index.tz_localize(None).to_numpy().astype("datetime64[s]")


def parsed_times(texts: pa.Array, zone: str, formats: Sequence[TextFormat]) -> np.ndarray:
    import pandas as pd

    series = pd.Series(texts.to_pylist(), dtype=object)
    clock = np.full(len(series), "NaT", "datetime64[s]")
    for form in formats:
        unread = series[np.isnat(clock)]
        groups = unread.str.extract(form.pattern).set_axis(list(form.fields), axis=1)
        if len(groups := groups.dropna(how="all").astype(object)):
            clock[groups.index] = _clock(groups, zone)
    return clock


def _clock(groups: Any, zone: str) -> np.ndarray:
    """From a pandas frame that has a column of text for each field of a format."""
    import pandas as pd

    def part(field: str, default: str) -> Any:
        return groups[field].fillna(default) if field in groups else default

    year, month, hour = part("Y", ""), part("m", "1"), part("H", "0")
    if "y" in groups:
        year = np.where(groups["y"].astype(int) < FIRST_SHORT_YEAR, "20", "19") + groups["y"]
    if "b" in groups:
        month = groups["b"].map(lambda name: str(MONTHS.index(name[:3].lower()) + 1))
    if "p" in groups and "H" in groups:
        hours, half = hour.astype(int), part("p", "").str.lower()
        hours += 12 * ((half == "pm") & (hours < 12)) - 12 * ((half == "am") & (hours == 12))
        hour = hours.map(str)
    spelled = year + "-" + month + "-" + part("d", "1") + " " + hour + ":" + part("M", "0")
    clock = pd.to_datetime(spelled, format="%Y-%m-%d %H:%M", errors="coerce")
    clock = clock.to_numpy().astype("datetime64[s]")
    if "z" in groups:
        for name in groups["z"].dropna().unique():
            in_zone = (groups["z"] == name).to_numpy()
            offset = np.timedelta64(zone_named(name).utcoffset(None))
            clock[in_zone] = _on_clocks(clock[in_zone] - offset, zone)
    return clock
