"""The kinds of value that a setting can have, each read from flags or from TOML."""

import datetime
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

Convert = Callable[[Any], Any]


@dataclass(frozen=True)
class Kind:
    """Both conversions raise ValueError for a value that is not `expected`.

    argparse: how the parser collects the flag's words.
    merges: whether a flag adds to the file's table of values, rather than replacing it.
    """

    expected: str
    from_flag: Convert
    from_file: Convert
    argparse: dict[str, Any] = field(default_factory=dict)
    merges: bool = False


def _typed(*types: type) -> Convert:
    def check(value: Any) -> Any:
        if type(value) not in types:
            raise ValueError
        return value

    return check


def _text(value: Any) -> str:
    """Any single TOML value as text, so that `positive = 1` and `run_id = 2026-12-25` work."""
    if isinstance(value, list | dict):
        raise ValueError
    return str(value).lower() if isinstance(value, bool) else str(value)


def _filled(value: Any) -> str:
    """An empty flag is usually an unset shell variable."""
    if not _text(value).strip():
        raise ValueError
    return _text(value)


def _number_or_name(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return _filled(text)


def _parameter(text: str) -> Any:
    """A flag's text in the type that it spells exactly. Quotes keep it text; so does 007."""
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        return text[1:-1]
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text):
        return int(text)
    if re.fullmatch(r"-?(0|[1-9][0-9]*)\.[0-9]+", text):
        return float(text)
    if re.fullmatch(r"[0-9]{4}-[0-9]{2}-[0-9]{2}", text):
        return datetime.date.fromisoformat(text)
    return text


def _split(words: list[str]) -> list[str]:
    return [_filled(part).strip() for word in words for part in word.split(",")]


def _listed(convert: Convert) -> Convert:
    return lambda value: [convert(item) for item in (value if isinstance(value, list) else [value])]


def _pairs(words: list[str], convert: Convert) -> dict[str, Any]:
    pairs = [word.partition("=") for word in words]
    if not all(name and sign for name, sign, _ in pairs):
        raise ValueError
    return {name: convert(value) for name, _, value in pairs}


def _flat(table: Any, prefix: str = "") -> dict[str, Any]:
    """TOML reads the key spark.driver.memory as tables within tables."""
    flat: dict[str, Any] = {}
    for name, value in _typed(dict)(table).items():
        flat |= _flat(value, f"{prefix}{name}.") if type(value) is dict else {prefix + name: value}
    return flat


def _table(convert: Convert) -> Convert:
    return lambda table: {name: convert(value) for name, value in _flat(table).items()}


def _slicings(value: Any) -> list[list[str]]:
    several = isinstance(value, list) and any(isinstance(item, list) for item in value)
    return [_listed(_filled)(item) for item in (value if several else [value]) if item != []]


def choice(*choices: str) -> Kind:
    def check(value: Any) -> str:
        if value not in choices:
            raise ValueError
        return value

    return Kind(f"one of {', '.join(map(repr, choices))}", check, check)


def per_model(kind: Kind) -> Kind:
    """One value for all models, or MODEL=VALUE for each."""

    def from_flag(words: list[str]) -> Any:
        listed = "nargs" in kind.argparse
        if not any("=" in word for word in words) and (listed or len(words) == 1):
            return kind.from_flag(words if listed else words[0])
        if listed:
            return _pairs(words, lambda value: kind.from_flag([value]))
        return _pairs(_split(words), kind.from_flag)

    def from_file(value: Any) -> Any:
        return _table(kind.from_file)(value) if type(value) is dict else kind.from_file(value)

    return Kind(f"{kind.expected}, or that for each model by name", from_flag, from_file, _MANY)


_MANY = {"nargs": "+", "action": "extend"}
_REPEATED = {"action": "append"}
_real = _typed(int, float)

TEXT = Kind("a text that is not empty", _filled, _filled)
NUMBER = Kind("a number", float, _real)
WHOLE = Kind("a whole number", int, _typed(int))
SWITCH = Kind("true or false", bool, _typed(bool))
AMOUNT = Kind("a number or a column name", _number_or_name, _typed(int, float, str))
FOLDS = Kind(
    "a whole number, 'loo' or a column name",
    lambda text: int(text) if text.isdecimal() else _filled(text),
    _typed(int, str),
)
TEXTS = Kind("one or more texts", _listed(_filled), _listed(_filled), _MANY)
NAMES = Kind("one or more names", _split, _listed(_filled), _MANY)
NUMBERS = Kind("one or more numbers", lambda w: [*map(float, _split(w))], _listed(_real), _MANY)
WHOLES = Kind(
    "one or more whole numbers", lambda w: [*map(int, _split(w))], _listed(_typed(int)), _MANY
)
SLICINGS = Kind(
    "a column, a list of columns or a list of such lists",
    lambda uses: [_split(words) for words in uses],
    _slicings,
    {"nargs": "+", "action": "append"},
)
PAIRS = Kind("NAME=VALUE pairs", lambda w: _pairs(w, str), _table(_text), _REPEATED, merges=True)
LISTS = Kind(
    "NAME=A,B,C pairs, or in a file a list for each name",
    lambda words: _pairs(words, lambda value: _split([value])),
    _table(_listed(_typed(str, int, float, bool))),
    _MANY,
    merges=True,
)
PARAMETERS = Kind(
    "NAME=VALUE pairs, each a text, number, date or truth value",
    lambda words: _pairs(words, _parameter),
    _table(_typed(str, int, float, bool, datetime.date, datetime.datetime)),
    _REPEATED,
    merges=True,
)
DEFINITIONS = Kind(
    "NAME=SQL pairs, or in a file NAME = {sql = ..., better = ..., title = ...}",
    lambda words: _pairs(words, str),
    lambda table: {name: _typed(str, dict)(value) for name, value in _typed(dict)(table).items()},
    _MANY,
    merges=True,
)
