"""Numbers and users' text as people read them. Plain ASCII, so that any log can hold it.

templates/formats.js repeats the formats that the page's scripts need.
"""

import json
import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from functools import wraps
from typing import Any

import pyarrow as pa

MISSING = "-"
UNITS = ((1e9, "bn"), (1e6, "M"), (1e3, "k"))

Format = Callable[[float | None], str]

_CURRENCY = ContextVar("currency", default="")
_SINGLE_STEP = 2.0**-23  # from one float32 to the next, as a share of its size
_ROUNDED_UP = {digits: Context(digits, ROUND_CEILING) for digits in range(1, 17)}
_ROUNDED_DOWN = {digits: Context(digits, ROUND_FLOOR) for digits in range(1, 17)}


class Abridged(str):
    """A text that shows less than it stands for. The page copies and downloads it `whole`."""

    whole: str

    @classmethod
    def of(cls, text: str, whole: str) -> str:
        if text == whole:
            return text
        abridged = cls(text)
        abridged.whole = whole
        return abridged


def _finite(write: Callable[[float], str]) -> Format:
    """Extend a format to null, NaN and the infinities."""

    @wraps(write)
    def extended(value: float | None) -> str:
        if value is None or math.isnan(value):
            return MISSING
        return write(value + 0.0) if math.isfinite(value) else str(float(value))

    return extended


@_finite
def amount(value: float) -> str:
    """Any size, to four significant digits or to the unit."""
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"


@_finite
def count(value: float) -> str:
    """A count, which weights may have made fractional."""
    return f"{value:,.1f}".removesuffix(".0") if 1 <= abs(value) < 1000 else amount(value)


@_finite
def money(value: float) -> str:
    """In the currency of `in_currency`: a sign goes before the number, and a code after it."""
    size, currency = abs(value), _CURRENCY.get()
    text = f"{size:.2f}".removesuffix(".00") if 0.1 <= size < 1000 else amount(size)
    text = f"{text} {currency}" if currency[-1:].isalpha() else currency + text
    return f"-{text}" if value < 0 else text


@contextmanager
def in_currency(currency: str) -> Iterator[None]:
    token = _CURRENCY.set(currency)
    try:
        yield
    finally:
        _CURRENCY.reset(token)


@_finite
def ratio(value: float) -> str:
    if abs(value) < 1e-12:  # what rounding leaves of a difference of weighted sums
        return "0.000"
    return f"{value:.3f}" if 0.001 <= abs(value) < 1000 else f"{value:.2g}"


@_finite
def times(value: float) -> str:
    return f"{value:.2f}" if abs(value) < 1000 else amount(value)


@_finite
def signed(value: float) -> str:
    return f"{value:+.4f}" if value == 0 or abs(value) >= 1e-4 else f"{value:+.1e}"


@_finite
def percent(value: float) -> str:
    """One decimal; but two digits under 1%, and as many as it takes not to pass for all."""
    gap = min(abs(value), abs(1 - value))
    is_near = 1e-12 < gap < (0.01 if abs(value) < 0.5 else 0.001)
    decimals = math.ceil(-math.log10(gap)) - 1 if is_near else 1
    return f"{value:,.{decimals}%}" if abs(value) < 1e6 else f"{value * 100:.3g}%"


@_finite
def points(value: float) -> str:
    """A difference of percentages, in percentage points, with two digits if it is small."""
    if abs(value) < 1e-12:
        return "0.0 pt"
    decimals = 1 if abs(value) >= 0.001 else math.ceil(-math.log10(abs(value))) - 1
    return f"{value * 100:+,.{decimals}f} pt"


@_finite
def depth(value: float) -> str:
    return f"{value * 100:.4g}%"


@_finite
def p_value(value: float) -> str:
    return Abridged.of("<0.0001", f"{value:.3g}") if value < 1e-4 else f"{value:.4f}"


@_finite
def bound(value: float) -> str:
    """An error bound, rounded up so that it still holds. An exact figure has none."""
    rounded = Context(2, ROUND_CEILING).create_decimal(repr(value))
    return f"+/-{amount(float(rounded))}" if value else ""


def scores(values: Iterable[float | None]) -> Format:
    """A format with enough digits to tell these values apart, however crowded they are."""
    distinct = sorted({value for value in values if value is not None and math.isfinite(value)})
    digits = next(d for d in range(4, 18) if len({f"{v:.{d}g}" for v in distinct}) == len(distinct))
    return _finite(lambda value: _significant(value, digits))


def _significant(value: float, digits: int) -> str:
    text = f"{value:,.{digits}g}"
    return f"{value:,.0f}" if "e+" in text and abs(value) < 1e15 else text


def cut_off(value: float, lower: bool, gap: float = 0.0) -> str:
    """The threshold with the fewest digits that selects the same rows as the score `value`.

    `gap` is how far beyond `value` there is surely no other score. The threshold keeps clear of
    that score, so that it also holds when it is rounded to single precision, as the scores may be.
    """
    if math.isfinite(value):
        room = max(gap * (1 - _SINGLE_STEP) - abs(value) * _SINGLE_STEP, gap * 0.4)
        score = Decimal(repr(float(value)))
        for digits in range(1, 17):
            context = _ROUNDED_UP[digits] if lower else _ROUNDED_DOWN[digits]
            short = float(context.create_decimal(score))
            if abs(short - value) < room:
                return in_full(short)
    return in_full(value)


@_finite
def in_full(value: float) -> str:
    """With every digit that it takes to read the same number back."""
    return repr(float(value)).removesuffix(".0")


def span(lower: float | None, upper: float | None, write: Format) -> str:
    """A band of values, either end of which may be open."""
    open_below = lower is None or lower == -math.inf
    open_above = upper is None or upper == math.inf
    if open_below:
        return "any" if open_above else f"below {write(upper)}"
    return f"{write(lower)} and up" if open_above else f"{write(lower)} to {write(upper)}"


def plural(number: float, noun: str, several: str = "") -> str:
    return f"{count(number)} {noun if number == 1 else several or noun + 's'}"


def printable(text: str) -> str:
    """Control characters spelled out, so that a value cannot break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def shorten(text: str, most: int) -> str:
    """Cut from the middle, because long names often differ only at their end."""
    if len(text) <= most:
        return text
    tail = (most - 3) // 2
    return f"{text[: most - 3 - tail]}...{text[len(text) - tail :]}"


def value_text(value: Any) -> str:
    """A slice value or a class. Null, the text "null" and blank text all look different."""
    if value is None:
        return "(null)"
    text = str(value).lower() if isinstance(value, bool) else str(value)
    quoted = text != text.strip() or text in ("", "(null)")
    return printable(f'"{text}"' if quoted else text)


def in_zone(value: Any, zone: str | None) -> Any:
    """A timestamp as a clock shows it in `zone`: an IANA name, or an offset such as +09:00.

    Any other value stays as it is, and so does a timestamp that this machine cannot place in the
    zone. Its text has the offset either way.
    """
    if zone is None or not isinstance(value, datetime) or value.tzinfo is None:
        return value
    try:
        return value.astimezone(pa.scalar(0, pa.timestamp("s", zone)).as_py().tzinfo)
    except (KeyError, ValueError, OverflowError):
        return value


def listed(items: list[str], most: int = 6) -> str:
    """The items as a sentence lists them, cut short when there are many."""
    if len(items) > most + 1:
        items = [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    """Each stated setting, under a name such as "profit.per_contact"."""
    for name, value in settings.items():
        if isinstance(value, Mapping):
            yield from flattened(value, f"{prefix}{name}.")
        elif isinstance(value, str):
            yield f"{prefix}{name}", value
        elif value is not None and value != []:
            yield f"{prefix}{name}", json.dumps(value, ensure_ascii=False, default=str)
