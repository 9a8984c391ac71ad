"""Evaluate expressions on one batch, with NumPy.

A value is a NumPy array, with NaN for a missing double; or a Python scalar that stands for every
row; or an Arrow array, for text and for columns that nothing has converted yet; or `Vectors`.
"""

import operator
import re
import zlib
from collections.abc import Callable, Mapping
from decimal import Decimal
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.clusters import cluster_group, sketch_bit
from evalspark.core.expressions import COMPARISONS, Expr
from evalspark.core.numbering import encoded
from evalspark.engines.local import clusters, name_lists, vectors
from evalspark.engines.local.fusion import FUSED, fused
from evalspark.engines.local.periods import period_starts
from evalspark.engines.local.vectors import Vectors, decoded


class Scope:
    """Computes each expression once. What needs none of its names is left to the parent."""

    def __init__(
        self,
        names: Mapping[str, Any],
        parent: "Scope | None" = None,
        batch: pa.RecordBatch | None = None,
        is_compiled: bool = False,
    ) -> None:
        """A name stands for a value, or for an expression over the parent's names."""
        self._names, self._parent, self._batch = names, parent, batch
        self.is_compiled: bool = parent.is_compiled if parent else is_compiled
        self._cache: dict[Expr, Any] = {}

    def __getitem__(self, name: str) -> Any:
        if name not in self._names:
            assert self._parent is not None, name
            return self._parent[name]
        value = self._names[name]
        return self._parent(value) if self._parent and isinstance(value, Expr) else value

    def __call__(self, expr: Expr) -> Any:
        if expr.op == "constant":
            return expr.args[0]
        if expr.op == "variable":
            return self[expr.args[0]]
        if self._parent is not None and expr.variables.isdisjoint(self._names):
            return self._parent(expr)
        if expr not in self._cache:
            values = fused(expr, self) if self.is_compiled and expr.op in FUSED else None
            self._cache[expr] = self._compute(expr) if values is None else values
        return self._cache[expr]

    def resolved(self, expr: Expr) -> tuple["Scope", Expr]:
        """The scope that would compute the expression, and what it stands for there."""
        if self._parent is None:
            return self, expr
        if expr.variables.isdisjoint(self._names):
            return self._parent.resolved(expr)
        if expr.op == "variable" and isinstance(meaning := self._names[expr.args[0]], Expr):
            return self._parent.resolved(meaning)
        return self, expr

    def knows(self, expr: Expr) -> bool:
        return expr in self._cache

    def unfused(self, expr: Expr) -> Any:
        """The value of a `resolved` expression, whose last step no loop does."""
        if expr.op in FUSED and expr not in self._cache:
            self._cache[expr] = self._compute(expr)
        return self(expr)

    def _compute(self, expr: Expr) -> Any:
        op, args = expr.op, expr.args
        if op == "column":
            assert self._batch is not None
            return _field(self._batch.column(args[0]), args[1:])
        if op == "where":
            return self._where(*args)
        values = [self(arg) if isinstance(arg, Expr) else arg for arg in args]
        if op == "identity":
            return clusters.identity(values[0], values[1], self.is_compiled)
        if op in _ARITHMETIC:
            return _ARITHMETIC[op](*map(_operand, values))
        if op not in _ON_NUMPY:
            return _OTHERS[op](*values)
        result = _ON_NUMPY[op](*map(as_numpy, values))
        if op in COMPARISONS or op == "is_number":  # `as_numpy` has filled the nulls
            return reduce(_both, map(_is_not_null, values), result)
        return result

    def _where(self, test: Expr, then: Expr, otherwise: Expr) -> Any:
        condition = as_numpy(self(test))
        if np.all(condition):
            return self(then)
        if not np.any(condition):
            return self(otherwise)
        if then.op == "divide" and test == (then.args[1] > 0):  # no need to look for zeros again
            chosen = np.divide(*(as_numpy(self(arg)) for arg in then.args))
        else:
            chosen = self(then)
        return np.where(condition, as_numpy(chosen), as_numpy(self(otherwise)))


def as_numpy(value: Any) -> Any:
    """Numbers and booleans leave Arrow. A null boolean is false, and a null whole number 0."""
    if not isinstance(value, pa.Array):
        return value
    value = decoded(value)
    if pa.types.is_boolean(value.type):
        return value.fill_null(False).to_numpy(zero_copy_only=False)
    if pa.types.is_integer(value.type):
        return (value.fill_null(0) if value.null_count else value).to_numpy()
    return value.to_numpy(zero_copy_only=False) if pa.types.is_floating(value.type) else value


def as_arrow(value: Any, rows: int) -> pa.Array:
    if isinstance(value, Vectors):
        return value.lists
    if isinstance(value, pa.Array):
        return decoded(value)
    return pa.array(np.broadcast_to(value, rows))


def _field(array: pa.Array, path: tuple[str, ...]) -> pa.Array:
    for name in path:
        array = array.flatten()[array.type.get_field_index(name)]
    return array


def _is_text(value: Any) -> bool:
    if not isinstance(value, pa.Array):
        return False
    kind = value.type.value_type if pa.types.is_dictionary(value.type) else value.type
    return kind in (pa.string(), pa.large_string())


def _for_each_text(array: pa.Array, work: Callable[[pa.Array], Any]) -> np.ndarray:
    """Work on each distinct text once."""
    indices, values = encoded(array)
    return np.asarray(work(values))[indices]


def _as_text(value: pa.Array, change: Callable[[pa.Array], pa.Array] = lambda t: t) -> pa.Array:
    indices, values = encoded(value if value.type != pa.null() else value.cast(pa.string()))
    return pa.DictionaryArray.from_arrays(indices, change(values.cast(pa.string())), safe=False)


def _text(value: Any) -> pa.Array:
    return _as_text(pa.array(value) if isinstance(value, np.ndarray) else value)


def _is_not_null(value: Any) -> Any:
    if isinstance(value, Vectors):
        value = value.lists
    if not isinstance(value, pa.Array):
        return True
    if pa.types.is_dictionary(value.type) and value.dictionary.null_count:
        value = decoded(value)
    return value.is_valid().to_numpy(zero_copy_only=False) if value.null_count else True


def _is_among(value: Any, options: tuple[Expr, ...]) -> Any:
    wanted = [option.args[0] for option in options]
    if _is_text(value):
        return _for_each_text(value, lambda texts: [t in wanted for t in texts.to_pylist()])
    numbers = as_numpy(value)
    return _both(reduce(operator.or_, (numbers == each for each in wanted)), _is_not_null(value))


def _matches(value: pa.Array, pattern: str) -> np.ndarray:
    search = re.compile(pattern).search

    def test(texts: pa.Array) -> np.ndarray:
        return np.array(
            [text is not None and bool(search(text)) for text in texts.to_pylist()], bool
        )

    return _for_each_text(value, test)


def _is_same_text(first: pa.Array, second: pa.Array) -> np.ndarray:
    return as_numpy(pc.equal(decoded(first), decoded(second)))


def _spelled_number(value: pa.Array, pattern: str) -> np.ndarray:
    search = re.compile(pattern).search

    def parse(texts: pa.Array) -> np.ndarray:
        return np.array([float(t) if t and search(t) else np.nan for t in texts.to_pylist()], float)

    return _for_each_text(value, parse)


def _text_at(index: Any, texts: tuple[str, ...]) -> pa.Array:
    return pa.DictionaryArray.from_arrays(np.asarray(as_numpy(index), np.int32), list(texts))


def _look_up(value: Any, keys: tuple[Expr, ...], results: tuple[int, ...], otherwise: int) -> Any:
    wanted = [key.args[0] for key in keys]
    table = np.array([*results, otherwise])
    if _is_text(value):

        def results_of(texts: pa.Array) -> np.ndarray:
            positions = pc.index_in(texts, value_set=pa.array(wanted, texts.type))
            return table[positions.fill_null(-1).to_numpy()]

        return _for_each_text(value, results_of)
    numbers, present = as_numpy(value), _is_not_null(value)
    if len(wanted) > 16:
        order = np.argsort(wanted)
        at = order[np.searchsorted(wanted, numbers, sorter=order).clip(max=len(wanted) - 1)]
        return table[np.where((np.array(wanted)[at] == numbers) & present, at, -1)]
    # Comparisons in the narrowest type are several times as quick as any search.
    kind = np.uint8 if 0 <= table.min() <= table.max() < 256 else np.int64
    total: Any = np.full(np.shape(numbers), otherwise, kind)
    for key, step in zip(wanted, (table[:-1] - otherwise).astype(kind), strict=True):
        total += np.asarray(_both(numbers == key, present)).view(np.uint8) * step
    return total


def _fingerprint(value: Any) -> np.ndarray:
    if _is_text(value):
        hashes = _for_each_text(
            value, lambda texts: [zlib.crc32(str(t).encode()) for t in texts.to_pylist()]
        ).astype(np.int64)
    else:
        numbers = as_numpy(value)
        bits = (numbers + 0.0).view(np.int64) if numbers.dtype.kind == "f" else numbers
        hashes = (bits.astype(np.int64) * -0x61C8864680B583EB >> 32) & 0xFFFFFFFF
    return (~hashes << 32) | hashes


def _digits(value: pa.Array, unit: int) -> tuple[np.ndarray, np.ndarray]:
    value = decoded(value)
    if pa.types.is_integer(value.type):
        whole = as_numpy(value)
        rest = np.fmod(whole, whole.dtype.type(unit))
        leading = np.where(_is_not_null(value), (whole - rest).astype(np.float64), np.nan)
        return leading, rest.astype(np.float64)
    # Arrow cannot take a decimal's remainder, and only very long decimals come here.
    scale = 10**value.type.scale
    parts = np.full((2, len(value)), np.nan)
    for row, decimal in enumerate(value.to_pylist()):
        if decimal is not None:
            top, bottom = Decimal(decimal).as_integer_ratio()
            units, rest = divmod(top * scale // bottom, unit * scale)
            parts[:, row] = units * unit, rest / scale
    return parts[0], parts[1]


def _both(first: Any, second: Any) -> Any:
    return first if second is True else second if first is True else first & second


def _operand(value: Any) -> Any:
    """Narrow whole numbers, such as those of `look_up`, would wrap round."""
    value = as_numpy(value)
    if isinstance(value, np.ndarray) and value.dtype.kind in "biu":
        return value.astype(np.int64, copy=False)
    return value


def _divide(top: Any, bottom: Any) -> Any:
    quotient = np.asarray(np.divide(top, bottom))
    np.copyto(quotient, np.nan, where=bottom == 0)
    return quotient


def _ln(value: Any) -> Any:
    try:  # the processor notices a zero, so that no pass has to look for one
        with np.errstate(divide="raise"):
            return np.log(value)
    except FloatingPointError:
        return np.log(np.where(value == 0, np.nan, value))


def _power(base: Any, exponent: Any) -> Any:
    """NumPy gives 1 for NaN to the power of 0, and for 1 to the power of NaN."""
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, np.power(base, exponent))


def _whole_number(value: Any) -> Any:
    if isinstance(value, pa.Array) and value.null_count:
        return decoded(value).cast(pa.int64())
    return np.asarray(as_numpy(value), np.int64)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "negative": operator.neg,
    "abs": abs,
    "ln": _ln,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "power": _power,
    "floor": np.floor,
    "remainder": np.fmod,
    "least": lambda *values: reduce(np.fmin, values),
    "greatest": lambda *values: reduce(np.fmax, values),
    "clipped": np.clip,
}
_ON_NUMPY: dict[str, Callable[..., Any]] = {
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": operator.eq,
    "and": _both,
    "or": operator.or_,
    "not": np.logical_not,
    "is_number": lambda value: value == value,
    "is_finite": np.isfinite,
    "single_precision": lambda value: np.asarray(value, np.float32).astype(np.float64),
    "element": vectors.element,
    "over_vector": vectors.over_vector,
    "cluster_group": cluster_group,
    "sketch_bit": sketch_bit,
}
_OTHERS: dict[str, Callable[..., Any]] = {
    "period_start": period_starts,
    "member": lambda struct, name: _field(struct, (name,)),
    "number": vectors.doubles,
    "whole_number": _whole_number,
    "text": _text,
    "lower": lambda value: _as_text(value, pc.utf8_lower),
    "word": lambda value: _as_text(value, lambda t: pc.utf8_lower(pc.utf8_trim(t, " "))),
    "leading_digits": lambda value, unit: _digits(value, unit)[0],
    "last_digits": lambda value, unit: _digits(value, unit)[1],
    "is_not_null": _is_not_null,
    "is_among": _is_among,
    "is_same_text": _is_same_text,
    "spelled_number": _spelled_number,
    "text_at": _text_at,
    "matches": _matches,
    "look_up": _look_up,
    "fingerprint": _fingerprint,
    "cluster_hash": clusters.cluster_hash,
    "vector": vectors.from_lists,
    "ml_vector": vectors.from_ml_vectors,
    "vector_of": vectors.from_columns,
    "length": vectors.length,
    "entry": vectors.entry,
    "listed_names": name_lists.listed_names,
    "indicators": name_lists.indicators,
}
