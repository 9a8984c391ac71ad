"""When two values are the same class, whatever their types."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from numbers import Real
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.expressions import is_not_null, number, text
from evalspark.engines.dataset import Dataset, InputColumn

_WHOLE = re.compile(r"[+-]?(0|[1-9][0-9]*)(\.0+)?")
_NUMBER = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?")
_TRUTH = {"1": "true", "0": "false", "true": "true", "false": "false"}
_COMPARED_ROWS = 1_000


@dataclass(frozen=True)
class ClassNames:
    """Values are the same class if they get the same name.

    A number is named by its value, so 1, 1.0 and "1.0" are all "1". Other text keeps its spelling,
    as codes such as "01" and "1.10" must, unless it is held against:

    numeric: a column of numbers. Then all text that spells a number is that number.
    boolean: a column of booleans. Then 1 and "True" are "true", and 0 and "False" are "false".
    """

    numeric: bool = False
    boolean: bool = False

    @classmethod
    def among(cls, columns: Iterable[InputColumn], values: Iterable[Any] = ()) -> "ClassNames":
        columns, values = list(columns), [*map(_plain, values)]
        return cls(
            any(column.is_numeric for column in columns),
            any(c.type == pa.bool_() for c in columns) or any(type(v) is bool for v in values),
        )

    def of(self, value: Any) -> str:
        value = _plain(value)
        name = str(value).lower() if isinstance(value, bool) else str(value)
        spells_numbers = self.numeric or isinstance(value, Real | Decimal)
        if (_NUMBER if spells_numbers else _WHOLE).fullmatch(name):
            exact = Decimal(name)
            name = str(int(exact)) if exact == int(exact) else repr(float(exact))
        return _TRUTH.get(name.lower(), name) if self.boolean else name

    def of_each(self, values: pa.Array) -> pa.Array:
        """For many values at once. Null and NaN have no name."""
        if pa.types.is_integer(values.type) and not self.boolean:
            return values.cast(pa.string())
        if values.type in (pa.string(), pa.large_string()) and self == ClassNames():
            may_change = pc.match_substring_regex(values, r"^(\+|-0|-?[0-9]+\.0+$)")
            if not pc.any(may_change).as_py():
                return values.cast(pa.string())
        names = [None if v is None or v != v else self.of(v) for v in values.to_pylist()]
        return pa.array(names, pa.string())


def _plain(value: Any) -> Any:
    """A NumPy scalar as Python's. By way of text, a float32 keeps its short spelling."""
    if not hasattr(value, "item"):
        return value
    return float(str(value)) if isinstance(value.item(), float) else value.item()


def spellings(name: str) -> list[str]:
    """The usual ways to write a class as text."""
    if not _WHOLE.fullmatch(name):
        return [name]
    signs = ("", "+") if name[0] != "-" else ("",)
    return [sign + name + fraction for sign in signs for fraction in ("", ".0", ".00")]


def in_order(names: Sequence[str]) -> list[str]:
    """Numbers by value, then other names by alphabet."""
    return sorted(names, key=lambda n: (0, Decimal(n), n) if _NUMBER.fullmatch(n) else (1, 0, n))


def indexed_classes(data: Dataset, label: InputColumn) -> list[str] | None:
    """The label's values in the order in which a StringIndexer has numbered them, if one has.

    A feature may have the label's very values, so the first rows must bear it out.
    """
    indexed = {
        name: values for name, values in data.indexed_columns().items() if name != label.name
    }
    if not indexed:
        return None
    names = ClassNames.among([label])
    columns = [number(data.column(name, "label").value) for name in indexed]
    first = [text(label.value), *columns]
    labels, *indexes = data.head(first, _COMPARED_ROWS, is_not_null(label.value))
    for values, column_indexes in zip(indexed.values(), indexes, strict=True):
        by_index = {index: names.of(value) for index, value in enumerate(values)}
        if labels and [*map(by_index.get, column_indexes)] == [*map(names.of, labels)]:
            return [name for name in by_index.values() if name != "__unknown"]
    return None
