"""Translate expressions to Spark's `Column`s."""

import math
import operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial, reduce
from typing import Any

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from evalspark.core.clusters import GROUPS, SKETCH_BITS
from evalspark.core.expressions import (
    AROUND_A_LIST,
    AROUND_A_NAME,
    COMPARISONS,
    MISSING,
    POINT_ZERO,
    WHOLE_NUMBER_TEXT,
    Expr,
    element,
)
from evalspark.engines.spark.periods import period_starts
from evalspark.io.spark.columns import col, column_at, index_in, literal_array

_MOST_SPELLED_OUT = 16  # beyond it, generated methods grow too long for the JVM to compile
_MAY_BE_NULL = COMPARISONS | {
    *("and", "or", "is_number", "is_finite"),
    *("is_among", "is_same_text", "matches"),
}


@dataclass(frozen=True, eq=False)
class Foreign:
    """A user's Spark expression, which has no equality that Python could use."""

    column: Column


@lru_cache(maxsize=5_000)
def compiled(spark: SparkSession, expr: Expr) -> Column:
    """Remembered for each session, because every operator takes several calls into the JVM."""
    column = _translated(spark, expr)
    return F.coalesce(column, F.lit(False)) if expr.op in _MAY_BE_NULL else column


@lru_cache(maxsize=5_000)
def _translated(spark: SparkSession, expr: Expr) -> Column:
    """Here a test may still be null for false, which `and`, `or` and `if` take as it is."""
    op, args = expr.op, expr.args
    if op in _LOGIC:
        return _LOGIC[op](*(_translated(spark, test) for test in args))
    if op == "where":  # `if` makes shorter generated code than `when`
        branches = (compiled(spark, branch) for branch in args[1:])
        return F.call_function("if", _translated(spark, args[0]), *branches)
    if op in _FROM_EXPRESSIONS:
        return _FROM_EXPRESSIONS[op](lambda part: compiled(spark, part), *args)
    return _FROM_COLUMNS[op](*(compiled(spark, a) if isinstance(a, Expr) else a for a in args))


def named(spark: SparkSession, values: Mapping[str, Expr]) -> list[Column]:
    return [compiled(spark, Expr("alias", value, name)) for name, value in values.items()]


def choice(index: Expr, options: Sequence[Expr], start: int = 0) -> Expr:
    """options[index], by halving, so that many options cost few comparisons."""
    if len(set(options)) == 1:
        return options[0]
    half = len(options) // 2
    low, high = choice(index, options[:half], start), choice(index, options[half:], start + half)
    return Expr("where", index < start + half, low, high)


def function(name: str, *args: Expr) -> Expr:
    """Any function of Spark SQL, for use within this engine."""
    return Expr("function", name, *args)


def cast(value: Expr, kind: str) -> Expr:
    return Expr("cast", value, kind)


Compile = Callable[[Expr], Column]


def _compare(compare: Callable[..., Column], of: Compile, left: Expr, right: Expr) -> Column:
    """Spark ranks NaN above every number and equal to itself, which matters only on the right."""
    test = compare(of(left), of(right))
    if _is_literal(right) or (compare is operator.eq and _is_literal(left)):
        return test
    return test & ~F.isnan(of(right))


def _is_literal(value: Expr) -> bool:
    """Whether it is a constant other than NaN."""
    return value.op == "constant" and value.args[0] == value.args[0]


def _clipped(of: Compile, value: Expr, low: Expr, high: Expr) -> Column:
    """`greatest` would skip a null, and `least` a NaN."""
    raised = F.greatest(F.coalesce(of(value), of(MISSING)), of(low))
    return raised if high.args[0] == math.inf else -F.greatest(-raised, F.lit(-high.args[0]))


def _nan_as_null(value: Column) -> Column:
    return F.nanvl(value, F.lit(None).cast("double"))


def _floor(value: Column) -> Column:
    """Spark's `floor` gives a long. Doubles too large for one are whole already."""
    return F.when(F.abs(value) < 2.0**62, F.floor(value).cast("double")).otherwise(value)


def _look_up(
    of: Compile, value: Expr, keys: tuple[Expr, ...], results: tuple[int, ...], otherwise: int
) -> Column:
    if len(keys) > _MOST_SPELLED_OUT:
        place = index_in(F.array(*map(of, keys)), of(value))
        return F.coalesce(F.get(F.array(*map(F.lit, results)), place), F.lit(otherwise))
    cases: Any = F
    for key, result in zip(keys, results, strict=True):
        cases = cases.when(of(value) == of(key), result)
    return cases.otherwise(otherwise) if keys else F.lit(otherwise)


def _fingerprint(value: Column) -> Column:
    bits = F.hash(value).cast("long")
    return F.shiftleft(F.bitwise_not(bits), 32).bitwiseOR(bits.bitwiseAND(0xFFFFFFFF))


def _identity(value: Column, kind: str) -> Column:
    if kind == "text":
        digits = F.when(value.rlike(WHOLE_NUMBER_TEXT), F.substring_index(value, ".", 1))
        # Spark 3.5 has no `try_cast` for columns, and a decimal of 19 digits cannot overflow.
        number = digits.cast("decimal(19,0)")
        whole = F.when(number.between(-(2**63), 2**63 - 1), number.cast("long"))
    elif kind == "double":
        value = F.nanvl(value, F.lit(None))
        whole = F.when((F.abs(value) < 2.0**63) & (F.rint(value) == value), value.cast("long"))
    else:
        return F.when(value.isNotNull(), F.xxhash64(value))
    return F.when(whole.isNotNull(), F.xxhash64(whole)).when(value.isNotNull(), F.xxhash64(value))


def _cluster_hash(*identities: Column) -> Column:
    together = identities[0]
    if len(identities) > 1:
        are_known = reduce(operator.and_, (each.isNotNull() for each in identities))
        together = F.when(are_known, F.xxhash64(*identities))
    return F.coalesce(together, F.xxhash64(F.monotonically_increasing_id()).bitwiseAND(GROUPS - 1))


def _sketch_bit(cluster: Column) -> Column:
    rest = F.shiftright(cluster, 6).bitwiseAND(2**SKETCH_BITS - 1)
    return F.call_function("shiftleft", rest.bitwiseAND(-rest), cluster.bitwiseAND(32).cast("int"))


def _length(of: Compile, values: Expr) -> Column:
    if values.op != "ml_vector":
        whole = of(values.args[0] if values.op == "vector" else values)
        return F.when(whole.isNotNull(), F.size(whole)).cast("double")
    parts = F.unwrap_udt(of(values.args[0]))
    size = F.when(parts["type"] == 0, parts["size"]).otherwise(F.array_size(parts["values"]))
    return size.cast("double")


def _element(of: Compile, values: Expr, index: Expr) -> Column:
    at = of(index).cast("int")
    if index.op == "constant" and index.args[0] < 0:
        at = _length(of, values).cast("int") + index.args[0]
    if values.op == "ml_vector":
        return _ml_element(of(values.args[0]), at)
    return F.get(of(values.args[0] if values.op == "vector" else values), at).cast("double")


def _ml_element(vector: Column, index: Column) -> Column:
    """Null for a null vector, where `vector_to_array` would fail."""
    parts = F.unwrap_udt(vector)
    sparse = F.coalesce(F.get(parts["values"], index_in(parts["indices"], index)), F.lit(0.0))
    return F.when(parts["type"] == 0, sparse).otherwise(F.get(parts["values"], index))


def _ml_array(vector: Column) -> Column:
    parts = F.unwrap_udt(vector)
    sparse = F.transform(F.sequence(F.lit(0), parts["size"] - 1), lambda i: _ml_element(vector, i))
    return F.when(parts["type"] == 0, sparse).otherwise(parts["values"])


def _over_vector(of: Compile, how: str, size: int, values: Expr, *compared: Expr) -> Column:
    """Element by element where Spark's function on arrays would run outside generated code."""
    if how == "is_complete":  # `array_contains` gives null if it meets a null and no match
        return ~F.array_contains(of(values), math.nan)
    if how == "argmax":
        return index_in(of(values), F.array_max(of(values)))
    if how in ("min", "max"):
        return (F.array_min if how == "min" else F.array_max)(of(values))
    test = operator.gt if how == "count_above" else operator.eq
    if size <= _MOST_SPELLED_OUT:
        parts = [of(element(values, index)) for index in range(size)]
        if compared:
            parts = [test(part, of(compared[0])).cast("int") for part in parts]
        return reduce(operator.add, parts)
    if compared:
        return F.array_size(F.filter(of(values), lambda part: test(part, of(compared[0]))))
    return F.aggregate(of(values), F.lit(0.0), lambda total, part: total + part)


def _listed_names(text: Column, separator: str) -> Column:
    inner = F.regexp_replace(F.coalesce(text.cast("string"), F.lit("")), AROUND_A_LIST, "$1$2")
    return F.transform(
        F.split(inner, separator),
        lambda name: F.regexp_replace(F.btrim(name, F.lit(AROUND_A_NAME)), POINT_ZERO, "$1"),
    )


def _indicators(names: Column, spellings: Sequence[Sequence[Any]], kind: str) -> Column:
    def flag(options: Column) -> Column:
        return F.when(F.arrays_overlap(names.cast(f"array<{kind}>"), options), 1.0).otherwise(0.0)

    return F.transform(literal_array(spellings, f"array<{kind}>"), flag)


_LOGIC: dict[str, Callable[..., Column]] = {
    "and": operator.and_,
    "or": operator.or_,
    "not": lambda test: ~test.eqNullSafe(True),
}
_FROM_EXPRESSIONS: dict[str, Callable[..., Column]] = {
    "less": partial(_compare, operator.lt),
    "less_equal": partial(_compare, operator.le),
    "equal": partial(_compare, operator.eq),
    "clipped": _clipped,
    "look_up": _look_up,
    "length": _length,
    "element": _element,
    "over_vector": _over_vector,
    "is_among": lambda of, value, options: of(value).isin(*map(of, options)),
}
_FROM_COLUMNS: dict[str, Callable[..., Column]] = {
    "constant": lambda value, _: F.lit(value),
    "column": column_at,
    "period_start": period_starts,
    "member": lambda struct, name: struct.getField(name),
    "variable": col,
    "foreign": lambda foreign: foreign.column,
    "alias": lambda value, name: value.alias(name),
    "function": F.call_function,
    "cast": lambda value, kind: value.cast(kind),
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": F.try_divide,
    "negative": operator.neg,
    "abs": F.abs,
    "ln": F.log,
    "exp": F.exp,
    "sqrt": F.sqrt,
    "power": lambda base, exponent: F.pow(_nan_as_null(base), _nan_as_null(exponent)),
    "floor": _floor,
    "remainder": lambda value, divisor: value % F.when(divisor != 0, divisor),
    "least": lambda *values: F.least(*map(_nan_as_null, values)),
    "greatest": lambda *values: F.greatest(*map(_nan_as_null, values)),
    "number": lambda value: value.cast("double"),
    "whole_number": lambda value: value.cast("long"),
    "single_precision": lambda value: value.cast("float").cast("double"),
    "text": lambda value: value.cast("string"),  # without any collation
    "lower": lambda value: F.lower(value.cast("string")),
    "word": lambda value: F.lower(F.trim(value.cast("string"))),
    "leading_digits": lambda value, unit: (value - value % unit).cast("double"),
    "last_digits": lambda value, unit: (value % unit).cast("double"),
    "is_not_null": lambda value: value.isNotNull(),
    "is_number": lambda value: value <= math.inf,  # Spark ranks NaN above infinity
    "is_finite": lambda value: F.abs(value) < math.inf,
    "is_same_text": operator.eq,
    "spelled_number": lambda value, pattern: F.when(value.rlike(pattern), value.cast("double")),
    "text_at": lambda index, texts: F.get(literal_array(texts, "string"), index.cast("int")),
    "matches": lambda value, pattern: value.rlike(pattern),
    "fingerprint": _fingerprint,
    "identity": _identity,
    "cluster_hash": _cluster_hash,
    "cluster_group": lambda cluster: cluster.bitwiseAND(GROUPS - 1).cast("int"),
    "sketch_bit": _sketch_bit,
    "vector": lambda value: value.cast("array<double>"),
    "ml_vector": _ml_array,
    "vector_of": F.array,
    "listed_names": _listed_names,
    "indicators": _indicators,
    "entry": lambda values, key: F.try_element_at(values, key).cast("double"),
}
