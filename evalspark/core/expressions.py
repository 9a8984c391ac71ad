"""What to compute for each row, written once. Each engine translates it: to Spark's `Column`
expressions, or to NumPy. Both follow one rule, with Spark's ANSI mode on or off:

- Null and NaN are the same thing: a missing number. Either may come out.
- Arithmetic on a missing number gives a missing number. So do a division by zero and the logarithm
  of zero or less. Infinities are numbers. Arithmetic never raises an error.
- A test is true or false, never null. A comparison with a missing number is false, and so is a
  null boolean. `~` is the plain opposite: a missing x passes `~(x < 1)` but not `x >= 1`.
- Arithmetic reads columns, tests and whole numbers made from them as doubles, so the input cannot
  overflow an integer. Only whole constants and a scan's whole variables, its counts and positions,
  stay whole. Two whole numbers compare exactly, and a whole number with a double as doubles.

`where` and a scan's variables pass values on as they are, and NumPy has no missing whole number.
So give them `number(column)` if the column may hold a null.
"""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from evalspark.core.time_formats import TextFormat

COMPARISONS = frozenset({"less", "less_equal", "equal"})
_ARITHMETIC = frozenset(
    {"add", "subtract", "multiply", "divide", "negative", "abs", "ln", "clipped"}
    | {"exp", "sqrt", "power", "floor", "remainder", "least", "greatest"}
)
_GIVES_DOUBLE = _ARITHMETIC | {
    *("number", "single_precision", "leading_digits", "last_digits"),
    *("length", "element", "entry", "spelled_number"),
}
_KEEPS_TYPE = frozenset({"constant", "variable", "function", "cast"})  # the last two are Spark's


def _operator(op: str, swapped: bool = False) -> Callable[["Expr", Any], "Expr"]:
    def method(self: "Expr", other: Any) -> "Expr":
        return call(op, other, self) if swapped else call(op, self, other)

    return method


class Expr:
    """An operation on `args`, which are expressions or constants. Equal ones are computed once.

    `==` compares two expressions; for a test of the rows, see `equals`.
    """

    __slots__ = ("_hash", "args", "inputs", "op", "variables")
    __array_ufunc__ = None  # so that a NumPy scalar on the left leaves the operator to this class

    def __init__(self, op: str, *args: Any) -> None:
        if op in _ARITHMETIC:
            args = tuple(map(_operand, args))
        self.op, self.args, self._hash = op, args, hash((op, args))
        inner = [arg for arg in args if isinstance(arg, Expr)]
        self.inputs: frozenset[str] = frozenset(args[:1] if op == "column" else ()).union(
            *(arg.inputs for arg in inner)
        )
        self.variables: frozenset[str] = frozenset(args if op == "variable" else ()).union(
            *(arg.variables for arg in inner)
        )

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expr) and (self.op, self.args) == (other.op, other.args)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.op, *self.args)  # another process hashes text differently

    def __repr__(self) -> str:
        return f"{self.op}({', '.join(map(repr, self.args))})"

    def __bool__(self) -> bool:
        raise TypeError(
            f"{self!r} has a value for each row, so it is neither true nor false. Write "
            "(0 < x) & (x < 1) for 0 < x < 1; &, | and ~ for and, or and not; where(test, a, b) "
            "for if; and `x is None` to see whether an expression was given."
        )

    __add__, __radd__ = _operator("add"), _operator("add", swapped=True)
    __sub__, __rsub__ = _operator("subtract"), _operator("subtract", swapped=True)
    __truediv__, __rtruediv__ = _operator("divide"), _operator("divide", swapped=True)
    __and__, __rand__ = _operator("and"), _operator("and", swapped=True)
    __or__, __ror__ = _operator("or"), _operator("or", swapped=True)
    __lt__, __gt__ = _operator("less"), _operator("less", swapped=True)
    __le__, __ge__ = _operator("less_equal"), _operator("less_equal", swapped=True)
    equals = _operator("equal")

    def __mul__(self, other: Any) -> "Expr":
        one = constant(1.0)  # not ONE: a class that is sent to executors cannot hold an instance
        if constant(other) == one:
            return _operand(self)
        return _operand(constant(other)) if self == one else call("multiply", self, other)

    def __rmul__(self, other: Any) -> "Expr":
        return constant(other) * self

    def __neg__(self) -> "Expr":
        return Expr("negative", self)

    def __abs__(self) -> "Expr":
        return Expr("abs", self)

    def __invert__(self) -> "Expr":
        return Expr("not", self)


def _operand(value: Expr) -> Expr:
    """The value as arithmetic reads it."""
    if value.op == "where":
        return Expr("where", value.args[0], *map(_operand, value.args[1:]))
    return value if value.op in _GIVES_DOUBLE or value.op in _KEEPS_TYPE else number(value)


def _is_double(value: Expr) -> bool:
    if value.op == "where":
        return any(map(_is_double, value.args[1:]))
    return value.op in _GIVES_DOUBLE or (value.op == "constant" and value.args[1] == "float")


def constant(value: Any) -> Expr:
    """A value for all rows, with its type, because 1, 1.0 and True are equal in Python."""
    if isinstance(value, Expr):
        return value
    plain = value.item() if hasattr(value, "item") else value
    return Expr("constant", plain, type(plain).__name__)


def call(op: str, *args: Any) -> Expr:
    return Expr(op, *map(constant, args))


WHOLE_NUMBER_TEXT = r"^-?[0-9]{1,19}(\.0*)?$"
ONE, ZERO, TRUE, MISSING = constant(1.0), constant(0.0), constant(True), constant(math.nan)


def column(name: str, *fields: str) -> Expr:
    """A column of the input, or a field within it."""
    return Expr("column", name, *fields)


def member(struct: Expr, name: str) -> Expr:
    return Expr("member", struct, name)


def variable(name: str) -> Expr:
    """A value that the scan has named."""
    return Expr("variable", name)


def substitute(value: Expr, variables: Mapping[str, Expr]) -> Expr:
    """The expression with these variables replaced. A factor that becomes 1 is dropped."""
    if not value.variables & variables.keys():
        return value
    if value.op == "variable":
        return variables[value.args[0]]
    args = [substitute(arg, variables) if isinstance(arg, Expr) else arg for arg in value.args]
    return args[0] * args[1] if value.op == "multiply" else Expr(value.op, *args)


# Conversions. They keep a missing value missing.


def number(value: Expr) -> Expr:
    """As a double."""
    return Expr("number", value)


def whole_number(value: Expr) -> Expr:
    """A whole number of any width, or a boolean, as a long."""
    if _is_double(value):
        raise TypeError(f"{value!r} is a double, which a long may be unable to hold.")
    return Expr("whole_number", value)


def single_precision(value: Expr) -> Expr:
    """A double rounded to the nearest float32."""
    return Expr("single_precision", value)


def text(value: Expr) -> Expr:
    """As text, in the engine's spelling."""
    return Expr("text", value)


def lower(value: Expr) -> Expr:
    """Text in lower case."""
    return Expr("lower", value)


def word(value: Expr) -> Expr:
    """Text in lower case, without the spaces around it."""
    return Expr("word", value)


def spelled_number(value: Expr) -> Expr:
    """The double that text spells, as in " -1.5e3". Missing for any other text."""
    return Expr(
        "spelled_number", word(value), r"^[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?$"
    )


def text_at(index: Expr, texts: Sequence[str]) -> Expr:
    """One of these texts, by a whole number from 0."""
    return Expr("text_at", index, tuple(texts))


def leading_digits(value: Expr, unit: int) -> Expr:
    """A long or decimal less `last_digits`, as a double. Two doubles lose no digits."""
    return Expr("leading_digits", value, unit)


def last_digits(value: Expr, unit: int) -> Expr:
    """The remainder of a long or decimal after division by `unit`, as a double."""
    return Expr("last_digits", value, unit)


def period_start(
    time: Expr, kind: str, unit: str, zone: str, formats: Sequence[TextFormat] = ()
) -> Expr:
    """When the hour, day, week, month, quarter or year began on the zone's clocks; or null.

    `kind` is "instant", "clock" for a date or a timestamp without a zone, or "text", which is read
    in the first of the `formats` that gives a time.
    """
    return Expr("period_start", time, kind, unit, zone, tuple(formats))


# Tests. Each is false for a missing value.


def is_not_null(value: Expr) -> Expr:
    """For a column or variable of doubles, which may hold NaN, use `is_number`."""
    return is_number(value) if _is_double(value) else Expr("is_not_null", value)


def is_number(value: Expr) -> Expr:
    """Of a double: neither null nor NaN."""
    return Expr("is_number", value)


def is_finite(value: Expr) -> Expr:
    return Expr("is_finite", _operand(value))


def is_among(value: Expr, options: Iterable[Any]) -> Expr:
    present = tuple(constant(option) for option in options if option == option)
    return Expr("is_among", value, present) if present else constant(False)


def is_same_text(first: Expr, second: Expr) -> Expr:
    return Expr("is_same_text", text(first), text(second))


def matches(value: Expr, pattern: str) -> Expr:
    """Whether text holds this regular expression, which Python and Java must read alike."""
    return Expr("matches", text(value), pattern)


def look_up(value: Expr, table: Mapping[Any, int], otherwise: int) -> Expr:
    """The whole number that the table has for the value. A missing value gets `otherwise`."""
    return Expr("look_up", value, tuple(map(constant, table)), tuple(table.values()), otherwise)


def fingerprint(value: Expr) -> Expr:
    """A 32-bit hash beside its complement. In a union of bits, the two halves overlap if the
    values differ."""
    return Expr("fingerprint", value)


def cluster_hash(identities: Sequence[Expr]) -> Expr:
    """One long from each column's `identity`, the same on both engines: see `core.clusters`.

    A row with a null among them gets a group by its position.
    """
    return Expr("cluster_hash", *identities)


def identity(value: Expr, kind: str) -> Expr:
    """A hash in which 1, 1.0 and "1" are equal, or null. `kind` is "text", "double" or "other"."""
    return Expr("identity", value, kind)


# Arithmetic.


def where(condition: Expr, then: Any, otherwise: Any) -> Expr:
    return call("where", condition, then, otherwise)


def or_else(value: Expr, otherwise: Expr) -> Expr:
    """The double, or the other where it is missing."""
    return where(is_number(value), value, otherwise)


def ln(value: Expr) -> Expr:
    return Expr("ln", value)


def exp(value: Expr) -> Expr:
    return Expr("exp", value)


def sqrt(value: Expr) -> Expr:
    return Expr("sqrt", value)


def power(base: Expr, exponent: Expr) -> Expr:
    return Expr("power", number(base), number(exponent))


def floor(value: Expr) -> Expr:
    return Expr("floor", number(value))


def remainder(value: Expr, divisor: Expr) -> Expr:
    """With the sign of the value. Missing for a divisor of zero."""
    return Expr("remainder", number(value), number(divisor))


def least(*values: Expr) -> Expr:
    """Of two or more doubles. As in SQL, it skips the missing ones."""
    return Expr("least", *values)


def greatest(*values: Expr) -> Expr:
    """Of two or more doubles. As in SQL, it skips the missing ones."""
    return Expr("greatest", *values)


def clipped(value: Expr, low: float, high: float) -> Expr:
    return call("clipped", value, low, high)


# Vectors: arrays of doubles.


def vector(value: Expr, is_ml_vector: bool = False) -> Expr:
    """From an array of numbers, or from a vector of Spark ML, dense or sparse."""
    return Expr("ml_vector" if is_ml_vector else "vector", value)


def vector_of(values: Sequence[Expr]) -> Expr:
    return Expr("vector_of", *values)


def length(values: Expr) -> Expr:
    """Of a vector or a map, as a double; missing for a null one."""
    return Expr("length", values)


def element(values: Expr, index: Any) -> Expr:
    """Counted from 0, and -1 is the last. Missing where there is none, never an error."""
    return call("element", values, index)


def entry(values: Expr, key: Any) -> Expr:
    """A map's value for the key, as a double; missing where there is none."""
    return Expr("entry", values, constant(key))


def other_keys(values: Expr, keys: Iterable[Any]) -> Expr:
    """How many of a map's keys are not among these, as a double; 0 for a null map."""
    counts = [where(is_number(entry(values, key)), 1.0, 0.0) for key in keys]
    while len(counts) > 1:  # in pairs, so that hundreds of keys do not nest hundreds deep
        counts = [sum(counts[at + 1 : at + 2], counts[at]) for at in range(0, len(counts), 2)]
    return or_else(length(values), ZERO) - counts[0]


def over_vector(how: str, values: Expr, size: int, *compared: Expr) -> Expr:
    """One figure from vectors that should have this size.

    `how` is "min", "max", "sum", "argmax" (the first, on a tie), "is_complete" (no element is
    missing), or "count_above" or "count_equal" with a value to compare.
    """
    return Expr("over_vector", how, size, values, *compared)


# Lists of names: arrays of text or numbers, which stand for sets.

AROUND_A_LIST = r"""(?s)^\s*(?:[\[{](.*)[\]}]|\((['"].*['"],?|[0-9., ]*)\)|set\(\))\s*$"""
"""As Python prints a list, a set or a tuple. One of the two groups has what is inside."""
AROUND_A_NAME = " \t\r\n\"'"
POINT_ZERO = r"^(-?[0-9]+)[.]0*$"


def listed_names(value: Expr, separator: str) -> Expr:
    """Text such as `a|b` or `['a', 'b']` as a list. Null gives one empty name, as "" does.

    `separator` is a regular expression, which Arrow and Java must read alike. A whole number loses
    its decimal point.
    """
    return Expr("listed_names", value, separator)


def indicators(names: Expr, spellings: Sequence[Sequence[Any]], kind: str) -> Expr:
    """A vector with a 1 for each class of which the list holds a spelling, and else a 0.

    `kind` is the type in which they are compared: "string", "long" or "double".
    """
    return Expr("indicators", names, tuple(map(tuple, spellings)), kind)
