"""Times as numbers, for a task's own NumPy code."""

import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.numbering import encoded
from evalspark.core.time_formats import TextFormat
from evalspark.engines.local.periods import parsed_times

DAY = 86_400.0
_PER_SECOND = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}


def seconds(times: Any, formats: Sequence[TextFormat] = ()) -> np.ndarray:
    """Since 1970, or NaN. Numbers stay as they are.

    Text is read to the minute in the `formats`. Without any it starts with the year.
    """
    if isinstance(times, np.ndarray):
        return times
    if pa.types.is_date32(times.type):
        return times.cast(pa.int32()).to_numpy(zero_copy_only=False) * DAY
    if pa.types.is_timestamp(times.type):
        return times.cast(pa.int64()).to_numpy(zero_copy_only=False) / _PER_SECOND[times.type.unit]
    if pa.types.is_floating(times.type):
        return times.to_numpy(zero_copy_only=False)
    indices, texts = encoded(times)
    if formats:
        return seconds(pa.array(parsed_times(texts, "UTC", formats)))[indices]
    for zone in (None, "UTC"):
        with suppress(pa.ArrowInvalid):
            return seconds(texts.cast(pa.timestamp("us", zone)))[indices]
    return np.array([*map(_leniently, texts.to_pylist())], float)[indices]


def _leniently(text: str | None) -> float:
    """Such as 2026/1/5, 2026-01 or 2026Q1."""
    import pandas as pd

    if quarter := re.fullmatch("([0-9]{4})-?Q([1-4])", text or ""):
        text = f"{quarter[1]}-{3 * int(quarter[2]) - 2:02}"
    try:
        return pd.Timestamp(text).timestamp()
    except ValueError:
        return np.nan
