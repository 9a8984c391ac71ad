"""Which rows are positive.

The scan that counts the rows also checks that the label has two values. It takes the lowest and
highest of a number, the `witness`, that stands for each value: cheaper than listing them.
"""

from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from evalspark.spark.columns import resolve
from evalspark.spec.errors import InputError, listing

# The two words of a pair are at most 1 apart, and no others are.
_WORDS = {"0": 0, "1": 1, "-1": 2, "false": 10, "true": 10, "no": 20, "yes": 20}
_UNKNOWN_WORD = 99
_YES = ("1", "true", "yes")
_SPELLINGS = {"0.0": "0", "1.0": "1", "+1": "1", "-1.0": "-1"}


@dataclass(frozen=True)
class BinaryLabel:
    name: str
    column: Column
    stated: Any  # `positive`, in the label's type
    present: Column
    is_positive: Column
    witness: Column | None = None
    accepts: Callable[[Any, Any], bool] = lambda low, high: low == high

    def verify(self, df: DataFrame, low: Any, high: Any) -> None:
        if low is None or self.accepts(low, high):
            return
        counts = df.where(self.present).groupBy(self.column.alias("value")).count()
        values = [row.value for row in counts.orderBy(F.desc("count"), "value").take(21)]
        seen = listing(values[:20]) + (" and more" if len(values) > 20 else "")
        if len(values) > 2:
            fix = "A binary label has two values: recode it, or use evaluate_multiclass."
        elif self.stated is None:
            fix = "Say which value is the positive class with positive= (--positive)."
        else:
            fix = f"Neither is the positive class {self.stated!r}. Set positive to one of them."
        raise InputError(f"The label column {self.name!r} holds {seen}. {fix}")


def names_first_class(positive: Any) -> bool:
    """Whether this positive class is element 0 of a two-element vector."""
    return positive in (0, "0", "false")


def is_usual_positive(positive: Any) -> bool:
    """Whether stating this positive class equals stating none."""
    return positive is None or _word(positive) in _YES


def binary_label(df: DataFrame, label: object, positive: Any) -> BinaryLabel:
    column, field = resolve(df, label, "label")
    kind, name = field.dataType, field.name
    positive = positive.item() if hasattr(positive, "item") else positive  # a NumPy scalar
    if isinstance(kind, T.BooleanType):
        word = _word(True if positive is None else positive)
        if word not in (*_YES, "0", "false", "no"):
            raise _wrong_type(name, kind, positive)
        stated = None if positive is None else word in _YES
        return BinaryLabel(name, column, stated, column.isNotNull(), column == (word in _YES))
    if isinstance(kind, T.NumericType):
        return _numeric(name, column, kind, positive)
    if isinstance(kind, T.StringType | T.VarcharType | T.CharType | T.NullType):
        return _text(name, column.cast("string"), positive)
    raise InputError(
        f"The label column {name!r} must hold numbers, booleans or text, but it is "
        f"{kind.simpleString()}. Derive a column with two values from it."
    )


def _numeric(name: str, column: Column, kind: T.DataType, positive: Any) -> BinaryLabel:
    whole = isinstance(kind, T.IntegralType)
    value = column if whole else column.cast("double")
    present = value.isNotNull() if whole else value.isNotNull() & ~F.isnan(value)
    if positive is None:
        is_positive = value == 1
        witness = F.when(present & ~is_positive, value)
        return BinaryLabel(
            name,
            column,
            None,
            present,
            is_positive,
            witness,
            lambda low, high: low == high in (0, -1),
        )
    try:
        exact = Decimal(str(int(positive) if isinstance(positive, bool) else positive).strip())
        stated = int(exact) if exact == int(exact) and abs(exact) < 2**63 else float(exact)
    except (ArithmeticError, ValueError):
        raise _wrong_type(name, kind, positive) from None
    is_positive = value == (
        F.lit(stated).cast("float") if isinstance(kind, T.FloatType) else stated
    )
    return BinaryLabel(
        name, column, stated, present, is_positive, F.when(present & ~is_positive, value)
    )


def _text(name: str, column: Column, positive: Any) -> BinaryLabel:
    """Letter case and spaces around the text do not count."""
    word = F.lower(F.trim(column))
    present = column.isNotNull()

    def is_one_of(*words: str) -> Column:
        return word.isin(*words, *(other for other, plain in _SPELLINGS.items() if plain in words))

    if positive is not None:
        stated = _word(positive)
        zero = F.when(is_one_of("0"), F.lit(0))
        witness = F.when(~is_one_of(stated), F.coalesce(zero, F.xxhash64(word)))
        return BinaryLabel(name, column, stated, present, is_one_of(stated), witness)
    codes = {**_WORDS, **{other: _WORDS[plain] for other, plain in _SPELLINGS.items()}}
    lookup = F.create_map(*(F.lit(item) for pair in codes.items() for item in pair))
    witness = F.when(present, F.coalesce(F.try_element_at(lookup, word), F.lit(_UNKNOWN_WORD)))
    return BinaryLabel(
        name,
        column,
        None,
        present,
        is_one_of(*_YES),
        witness,
        lambda low, high: high - low <= 1 and high != _UNKNOWN_WORD,
    )


def _word(value: Any) -> str:
    word = str(value).strip().lower()
    return _SPELLINGS.get(word, word)


def _wrong_type(name: str, kind: T.DataType, positive: Any) -> InputError:
    return InputError(
        f"positive is {positive!r}, which the label column {name!r} cannot hold: it is "
        f"{kind.simpleString()}. Set positive to one of the column's values."
    )
