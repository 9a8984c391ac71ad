"""Names and values in Spark SQL, such that text stays text."""

import math
import re
from collections.abc import Sequence

_PLAIN_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_KEYWORDS = """
    all and anti any array as asc authorization between both by call case cast check collate
    collation column constraint create cross current_date current_time current_timestamp
    current_user default desc distinct div else end escape except execute exists false fetch filter
    for foreign from full grant group grouping__id having ilike in inner intersect interval into is
    join lateral leading left like limit minus natural not null offset on only or order outer
    overlaps primary recursive references regexp right rlike select semi session_user some sql
    table then time to trailing true union unique unknown user using when where window with
"""
_RESERVED = frozenset(_KEYWORDS.split())


def identifier(path: Sequence[str]) -> str:
    """A column, or a field within one. Backticks cannot keep Spark from replacing ${name}."""
    name = ".".join(
        part
        if _PLAIN_NAME.fullmatch(part) and part.lower() not in _RESERVED
        else "`" + part.replace("`", "``") + "`"
        for part in path
    )
    return f"IDENTIFIER({text(name)})" if "${" in name else name


def text(value: str) -> str:
    """Spark would replace ${name} with a setting, even between quotes."""
    escaped = re.sub(r"[\\']|(?<=\$)\{", r"\\\g<0>", value)
    return "'" + re.sub(r"[\x00-\x1f\x7f]", lambda c: f"\\u{ord(c[0]):04x}", escaped) + "'"


def number(value: float) -> str:
    if value in (float("inf"), float("-inf")):
        return f"double('{value}')"
    return str(int(value)) if value == int(value) and abs(value) < 2**63 else repr(float(value))


def double(value: float) -> str:
    """Without the suffix, Spark would read a decimal, and compute with it in another way."""
    return f"{float(value)!r}D" if math.isfinite(value) else number(value)
