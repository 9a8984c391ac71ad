"""Sheets and cells. Text is always written as text, so it never becomes a formula or a link."""

import math
import re
from datetime import date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any, NamedTuple

from evalspark.render import formats as f
from evalspark.render.marks import FAINT, GREY, INK
from evalspark.render.page import Cover

LONGEST_TEXT = 32_767
_LONGEST_NAME = 31
_DIGITS = 15
_EXPONENT = "0.0E+00"
_FIRST_DAY = date(1900, 3, 1)  # Excel has no earlier year, and takes 1900 for a leap year

_HEADER = {"bold": True, "bg_color": FAINT, "bottom": 1}
_STYLES: dict[str, dict[str, Any]] = {
    "": {},
    "left": {"align": "left"},
    "right": {"align": "right"},
    "title": {"bold": True, "font_size": 16, "font_color": INK, "text_wrap": True},
    "heading": {"bold": True, "font_size": 12, "font_color": INK},
    "header": _HEADER,
    "header right": {**_HEADER, "align": "right"},
    "header beside a filter": {**_HEADER, "align": "right", "indent": 2},
    "wrapped": {"text_wrap": True},
    "quiet": {"text_wrap": True, "font_color": GREY},
    "alarm": {"text_wrap": True, "font_color": "#A84300"},
    "link": {"font_color": "#0072B2", "underline": 1},
}


class NumberFormat(NamedTuple):
    """Excel's code. A value under `least` would show as zero, and gets an exponent instead."""

    code: str = "General"
    least: float = 0.0

    @classmethod
    def with_decimals(cls, decimals: int) -> "NumberFormat":
        return cls(f"#,##0.{'0' * decimals}".rstrip("."), 10.0**-decimals)


GENERAL = NumberFormat()
_FIXED = {
    "ratio": NumberFormat("0.000", 1e-3),
    "times": NumberFormat("#,##0.00", 1e-2),
    "signed": NumberFormat("+0.0000;-0.0000;0.0000", 1e-4),
    "percent": NumberFormat("0.0%", 1e-3),
    "points": NumberFormat("+0.0%;-0.0%;0.0%", 1e-3),
    "depth": NumberFormat("0.00%", 1e-4),
    "p_value": NumberFormat("0.0000", 1e-4),
    "bound": NumberFormat("0.0E+00;-0.0E+00;0"),
    "in_full": GENERAL,
}


class Book:
    def __init__(self, workbook: Any, cover: Cover) -> None:
        self.workbook, self.cover = workbook, cover
        self.shortened = 0
        """How many texts were too long for a cell."""
        self._formats: dict[tuple[str, str], Any] = {}
        self._names = {"history"}  # Excel keeps this name for itself

    def sheet(self, wanted: str) -> Any:
        base = re.sub(r"[\[\]:*?/\\']", "_", f.printable(wanted)) or "_"
        name, number = clipped(base, _LONGEST_NAME), 1
        while name.lower() in self._names:
            number += 1
            name = f"{clipped(base, _LONGEST_NAME - len(str(number)) - 1)} {number}"
        self._names.add(name.lower())
        sheet = self.workbook.add_worksheet(name)
        sheet.set_landscape()
        sheet.fit_to_pages(1, 0)
        return sheet

    def number_format(
        self, shown_as: str, typical: float = 1, is_whole: bool = False
    ) -> NumberFormat:
        """The counterpart of a format in `render.formats`, for values of about this size."""
        if shown_as in _FIXED:
            return _FIXED[shown_as]
        digits = 3 - math.floor(math.log10(typical)) if 0 < typical < math.inf else 0
        decimals = 0 if is_whole else min(max(digits, 0), 6)
        if shown_as == "count":
            return NumberFormat.with_decimals(0 if is_whole else max(decimals - 2, 1))
        if shown_as != "money":
            return NumberFormat.with_decimals(decimals)
        plain = NumberFormat.with_decimals(0 if is_whole else max(decimals - 2, 2))
        sign = self.cover.currency
        quoted = '"' + sign.replace('"', r'"\""') + '"' if sign else ""
        code = f'{plain.code}" "{quoted}' if sign[-1:].isalpha() else quoted + plain.code
        return NumberFormat(code.replace('" ""', '" ', 1), plain.least)

    def style(self, name: str = "", code: str = "General") -> Any:
        if (name, code) not in self._formats:
            properties = {"valign": "top", "num_format": code, **_STYLES[name]}
            self._formats[name, code] = self.workbook.add_format(properties)
        return self._formats[name, code]

    def text(self, sheet: Any, row: int, column: int, text: str, style: str = "") -> None:
        if not text.isascii():
            text = text.encode("utf-8", "backslashreplace").decode()
        if len(text) > LONGEST_TEXT // 2 and (short := clipped(text, LONGEST_TEXT)) != text:
            text, self.shortened = short, self.shortened + 1
        if text.startswith("<r>") and text.endswith("</r>"):  # XlsxWriter would take it for XML
            text = clipped(text, LONGEST_TEXT // 8)
            sheet.write_rich_string(row, column, text[0], text[1], text[2:], self.style(style))
        else:
            sheet.write_string(row, column, text, self.style(style))

    def cell(
        self, sheet: Any, row: int, column: int, value: Any, style: NumberFormat = GENERAL
    ) -> None:
        """A value in Excel's own type, or as text where that type would change it."""
        if value is None:
            return
        if isinstance(value, float) and math.isfinite(value):
            is_plain = not value or style.least <= abs(value) < 1e15
            sheet.write_number(
                row, column, value, self.style("", style.code if is_plain else _EXPONENT)
            )
        elif isinstance(value, str):
            self.text(sheet, row, column, value)
        elif isinstance(value, bool):
            sheet.write_boolean(row, column, value, self.style("right"))
        elif isinstance(value, int | Decimal) and len(Decimal(value).as_tuple().digits) <= _DIGITS:
            code = "0" if isinstance(value, int) and style is GENERAL else style.code
            sheet.write_number(row, column, float(value), self.style("", code))
        elif isinstance(value, datetime) and _is_plain_time(value):
            clock = value.replace(tzinfo=None)
            sheet.write_datetime(row, column, clock, self.style("", "yyyy-mm-dd hh:mm:ss"))
        elif type(value) is date and value >= _FIRST_DAY:
            sheet.write_datetime(row, column, value, self.style("", "yyyy-mm-dd"))
        else:
            text = value.hex() if isinstance(value, bytes) else str(value)
            self.text(sheet, row, column, "NaN" if text == "nan" else text, "right")


def _is_plain_time(value: datetime) -> bool:
    """Not in the hour that comes twice in autumn, which only its offset tells apart."""
    if value.microsecond or not _FIRST_DAY <= value.date() < date.max:
        return False
    if value.tzinfo is None:
        return True
    # Not by `fold`, which the zones of pytz ignore.
    near = (value.astimezone(timezone.utc) + timedelta(hours=h) for h in (-1, -0.5, 0.5, 1))
    return all(other.astimezone(value.tzinfo).time() != value.time() for other in near)


def clipped(text: str, most: int) -> str:
    """At most this long as Excel counts, for which an emoji is two characters."""
    excess = len(text.encode("utf-16-le")) // 2 - len(text)
    return f.shorten(text, max(most - excess, most // 2))
