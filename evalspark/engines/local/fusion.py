"""Write one loop over the rows for what NumPy would compute in many passes.

The loop does the arithmetic and the tests. All else, such as text, nulls and logarithms, is left to
the `Scope`, whose results it takes as arguments. Its source holds nothing of the user's.
"""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.clusters import GROUPS, SKETCH_BITS
from evalspark.core.expressions import Expr
from evalspark.engines.local.compiler import compiled

if TYPE_CHECKING:
    from evalspark.engines.local.compute import Scope

_BOOLEAN, _WHOLE, _DOUBLE = "bool", "np.int64", "np.float64"
_KINDS = {"b": _BOOLEAN, "i": _WHOLE, "u": _WHOLE, "f": _DOUBLE}
_ARITHMETIC = {
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "-{0}",
    "abs": "abs({0})",
    "clipped": "{1} if {0} < {1} else {2} if {0} > {2} else {0}",
    "cluster_group": f"{{0}} & {GROUPS - 1}",
    "sketch_bit": f"(({{0}} >> 6) & -({{0}} >> 6) & {2**SKETCH_BITS - 1}) << ({{0}} & 32)",
}
_DOUBLES = {"number": "{0}", "divide": "np.nan if {1} == 0 else {0} / {1}"}
_COMPARISONS = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "is_number": "{0} == {0}",
    "is_finite": "abs({0}) < np.inf",
}
_LOGIC = {"and": "{0} & {1}", "or": "{0} | {1}", "not": "not {0}"}
FUSED = frozenset({*_ARITHMETIC, *_DOUBLES, *_COMPARISONS, *_LOGIC, "where"})

_UPDATES = {
    "sum": "{total} += {value}",
    "min": "{total} = {value} if {value} < {total} else {total}",
    "max": "{total} = {value} if {value} > {total} else {total}",
    "bits": "{total} |= {value}",
}
_UPDATES["centre"] = _UPDATES["max"]
_PREFETCHED_ROWS = 64  # a row's cell is seldom in the nearest cache, so it is asked for this early
_CACHE_LINE, _MOST_PREFETCHES = 8, 4


class _Term(NamedTuple):
    """A variable of the loop."""

    name: str
    kind: str

    def read_as(self, kind: str) -> str:
        return self.name if kind == self.kind else f"{kind}({self.name})"


class _Loop:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self.arguments: list[Any] = []
        self.operations = 0
        self._traced: dict[tuple[int, Expr], Any] = {}

    def trace(self, expr: Expr, scope: "Scope") -> Any:
        """A `_Term`; or the value itself, if all rows share it or the loop cannot read it."""
        scope, expr = scope.resolved(expr)
        if (key := (id(scope), expr)) not in self._traced:
            is_open = expr.op in FUSED and not scope.knows(expr)
            value = self.fuse(expr, scope) if is_open else None
            self._traced[key] = self._read(scope.unfused(expr)) if value is None else value
        return self._traced[key]

    def fuse(self, expr: Expr, scope: "Scope") -> Any:
        """None if it is left to the scope."""
        if expr.op == "where" and _is_scalar(test := self.trace(expr.args[0], scope)):
            return self.trace(expr.args[1 if test else 2], scope)
        values = [self.trace(a, scope) if isinstance(a, Expr) else a for a in expr.args]
        if all(map(_is_scalar, values)):
            return None
        if not all(isinstance(value, _Term) or _is_scalar(value) for value in values):
            return None
        terms, op = [self.term(value) for value in values], expr.op
        if op == "where":
            kind = _widest(terms[1:])
            then, otherwise = (term.read_as(kind) for term in terms[1:])
            return self._line(f"{then} if {terms[0].name} else {otherwise}", kind)
        if op == "number" and terms[0].kind == _DOUBLE:
            return terms[0]
        if op in _LOGIC:
            return self._line(_LOGIC[op].format(*(t.read_as(_BOOLEAN) for t in terms)), _BOOLEAN)
        kind = _DOUBLE if op in _DOUBLES or _widest(terms) == _DOUBLE else _WHOLE
        form = _COMPARISONS.get(op) or _DOUBLES.get(op) or _ARITHMETIC[op]
        code = form.format(*(term.read_as(kind) for term in terms))
        return self._line(code, _BOOLEAN if op in _COMPARISONS else kind)

    def term(self, value: Any) -> _Term:
        if isinstance(value, _Term):
            return value
        value = np.asarray(value)
        kind = _KINDS[value.dtype.kind]
        if value.ndim:
            self.lines.append(f"x{len(self.lines)} = {kind}({self.passed(value)}[row])")
            return _Term(f"x{len(self.lines) - 1}", kind)
        return _Term(self.passed(value.item()), kind)

    def passed(self, value: Any) -> str:
        self.arguments.append(value)
        return f"a{len(self.arguments) - 1}"

    def run(self, rows: int) -> None:
        names = ", ".join(f"a{number}" for number in range(len(self.arguments)))
        body = "".join(f"\n        {line}" for line in self.lines)
        source = f"def loop(rows, {names}):\n    for row in range(rows):{body}"
        compiled(source)(rows, *self.arguments)

    def _read(self, value: Any) -> Any:
        is_integer = isinstance(value, pa.Array) and pa.types.is_integer(value.type)
        is_float = isinstance(value, pa.Array) and pa.types.is_float64(value.type)
        array = value.to_numpy() if (is_integer or is_float) and not value.null_count else value
        is_plain = isinstance(array, np.ndarray) and array.ndim == 1 and _is_plain(array.dtype)
        return self.term(np.require(array, requirements=["C", "A"])) if is_plain else value

    def _line(self, code: str, kind: str) -> _Term:
        self.lines.append(f"x{len(self.lines)} = {code}")
        self.operations += 1
        return _Term(f"x{len(self.lines) - 1}", kind)


def _is_plain(kind: np.dtype) -> bool:
    return kind.isnative and (kind.kind in "bi" or kind in (np.float64, np.uint8))


def _is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not value.ndim and _is_plain(value.dtype)
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def _widest(terms: Sequence[_Term]) -> str:
    return max((term.kind for term in terms), key=[_BOOLEAN, _WHOLE, _DOUBLE].index)


def fused(expr: Expr, scope: "Scope") -> np.ndarray | None:
    """The expression's values from one loop, or None if that would save NumPy no pass."""
    loop = _Loop()
    result = loop.fuse(expr, scope)
    if not isinstance(result, _Term) or loop.operations < 2:
        return None
    rows = max(map(np.size, loop.arguments))
    values = np.empty(rows, {_BOOLEAN: bool, _WHOLE: np.int64, _DOUBLE: np.float64}[result.kind])
    loop.lines.append(f"{loop.passed(values)}[row] = {result.name}")
    loop.run(rows)
    return values


def add_rows(
    totals: np.ndarray,
    cells: np.ndarray,
    side: Expr | None,
    figures: Sequence[tuple[str, Expr]],
    scope: "Scope",
    as_numpy: Callable[[Any], Any],
) -> None:
    """Update all figures of each row's cell, which lie side by side in a row of `totals`.

    With a `side`, each cell has two rows there.
    """
    loop = _Loop()

    def term_of(expr: Expr) -> _Term:
        return loop.term(as_numpy(loop.trace(expr, scope)))

    place, cell_numbers = loop.term(cells).name, loop.passed(cells)
    if side is not None:
        place = f"2 * {place} + {term_of(side).read_as(_WHOLE)}"
    values = [term_of(value) for _, value in figures]
    flat = totals.reshape(-1)
    arrays = {_DOUBLE: loop.passed(flat), _WHOLE: loop.passed(flat.view(np.int64))}
    width = len(figures) * (1 if side is None else 2)
    later_cell = f"{cell_numbers}[np.uint64(min(row + {_PREFETCHED_ROWS}, rows - 1))]"
    loop.lines.append(f"later = np.int64({later_cell}) * {width}")
    for offset in sorted({*range(0, width, _CACHE_LINE), width - 1})[:_MOST_PREFETCHES]:
        loop.lines.append(f"prefetch({arrays[_DOUBLE]}, later + {offset})")
    loop.lines.append(f"start = ({place}) * {len(figures)}")
    for index, ((way, _), value) in enumerate(zip(figures, values, strict=True)):
        kind = _WHOLE if way == "bits" else _DOUBLE
        total = f"{arrays[kind]}[np.uint64(start + {index})]"
        loop.lines.append(_UPDATES[way].format(total=total, value=value.read_as(kind)))
    loop.run(len(cells))
