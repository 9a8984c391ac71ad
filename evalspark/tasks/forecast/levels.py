"""The levels of forecast quantiles: how they are stated, found by name and paired."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any

from evalspark.core.errors import InputError

MOST_LEVELS = 100
MEDIAN = 0.5
UNNAMED = ""
"""The model of quantiles that were stated without one."""

Quantiles = dict[str, dict[float, Any]]
"""For each model, the column of each level."""

_DIGITS = 9
_WITH_MODEL = re.compile(r"(.+)[.:](0\.[0-9]+)")
_IN_A_NAME = re.compile(r"(.+)-(?:(lo|hi)-([0-9][0-9]?(?:\.[0-9]+)?)|median)", re.IGNORECASE)


def level_name(level: float) -> str:
    """As in a metric's name: 0.9, or 80 for an interval."""
    return f"{level:.{_DIGITS}f}".rstrip("0").rstrip(".")


def interval_name(low: float) -> str:
    """The percentage between this level and its mirror image."""
    return level_name(round(100 * (1 - 2 * low), _DIGITS - 2))


def symmetric_pairs(levels: Sequence[float]) -> list[tuple[float, float]]:
    """The levels that enclose a central interval, the narrowest first."""
    pairs = [(low, round(1 - low, _DIGITS)) for low in sorted(levels, reverse=True)]
    return [(low, high) for low, high in pairs if low < MEDIAN and high in levels]


def checked_quantiles(name: str, stated: Any) -> Quantiles:
    """From {level: column} or {model: {level: column}}. A job's keys are like "model:0.9"."""
    if not isinstance(stated, Mapping):
        raise InputError(
            f'{name} must map each level to its column, as in {{0.1: "q10", 0.9: "q90"}}, or each '
            f"model to such a mapping, but it is {stated!r}."
        )
    quantiles: Quantiles = {}
    for key, value in stated.items():
        if isinstance(value, Mapping):
            model, columns = str(key), value
        elif isinstance(key, str) and (parts := _WITH_MODEL.fullmatch(key)):
            model, columns = parts[1], {parts[2]: value}
        else:
            model, columns = UNNAMED, {key: value}
        of_model = quantiles.setdefault(model, {})
        for stated_level, column in columns.items():
            if (level := _checked_level(stated_level)) in of_model:
                raise InputError(f"{name} has the level {level_name(level)} twice. Keep one.")
            of_model[level] = column
    if UNNAMED in quantiles and len(quantiles) > 1:
        raise InputError(f"{name} names the model of some levels only. Name it for all of them.")
    return quantiles


def _checked_level(stated: Any) -> float:
    is_number = isinstance(stated, Real) or re.fullmatch(r"[0-9]*\.?[0-9]+", str(stated))
    if not is_number or not 0 < round(float(stated), _DIGITS) < 1:
        raise InputError(
            f"A quantile's level must lie above 0 and below 1, but it is {stated!r}. The level "
            'comes first, and 90% is 0.9: {0.9: "q90"}, or --quantiles 0.9=q90.'
        )
    # A float32 spells its intended value, which its double does not.
    return round(float(str(stated)), _DIGITS)


def quantiles_by_name(columns: Iterable[str]) -> Quantiles:
    """From columns such as `model-lo-80`, `model-hi-80` and `model-median`."""
    quantiles: Quantiles = {}
    for column in columns:
        if parts := _IN_A_NAME.fullmatch(column):
            model, side, percent = parts.groups()
            reach = float(percent or 0) / 200
            level = MEDIAN - reach if str(side).lower() == "lo" else MEDIAN + reach
            quantiles.setdefault(model, {})[round(level, _DIGITS)] = column
    return quantiles
