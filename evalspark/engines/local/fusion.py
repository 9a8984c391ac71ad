"""Write one loop over the rows for what NumPy would compute in many passes.

The loop does the arithmetic and the tests. All else, such as text and nulls, is left to the
`Scope`, whose results it takes as arguments. Its source holds nothing of the user's.
"""

from collections.abc import Sequence
from functools import partial, reduce
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.clusters import GROUPS, SKETCH_BITS
from evalspark.core.expressions import Expr
from evalspark.engines.local.compiler import compiled
from evalspark.engines.local.primitives import BLOCK_ROWS
from evalspark.engines.local.vectors import Vectors

if TYPE_CHECKING:
    from evalspark.engines.local.compute import Scope

BOOLEAN, WHOLE, DOUBLE = "bool", "np.int64", "np.float64"
_KINDS = {"b": BOOLEAN, "i": WHOLE, "u": WHOLE, "f": DOUBLE}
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
_DOUBLES = {"divide": "np.nan if {1} == 0 else {0} / {1}"}
_COMPARISONS = {
    "less": "{0} < {1}",
    "less_equal": "{0} <= {1}",
    "equal": "{0} == {1}",
    "is_number": "{0} == {0}",
    "is_finite": "abs({0}) < np.inf",
}
_LOGIC = {"and": "{0} & {1}", "or": "{0} | {1}", "not": "not {0}"}
_CHOICES, _OF_VECTORS = ("look_up", "is_among"), ("over_vector", "element")
FUSED = frozenset(
    {*_ARITHMETIC, *_DOUBLES, *_COMPARISONS, *_LOGIC, *_CHOICES, *_OF_VECTORS}
    | {"where", "number", "whole_number"}
)
_PASSES_ROUNDING_ON = ("add", "subtract", "multiply", "negative", "number", "where")
_MOST_UNROLLED = 8  # options or elements. Each lengthens the loop, and so its compiling
CACHE_LINE = 8  # doubles


class Term(NamedTuple):
    """A variable of the loop."""

    name: str
    kind: str

    def read_as(self, kind: str) -> str:
        return self.name if kind == self.kind else f"{kind}({self.name})"


class Loop:
    """It takes the rows in blocks. Its `lines` go over a block first, several rows at a time.

    Steps that cannot, since they look up or update a table, follow in a second pass. In both, `row`
    is the row, and `i` its place in the block.
    """

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.between_passes: list[str] = []
        self.arguments: list[Any] = []
        self.operations = 0
        self._blocks: list[str] = []
        self._columns: list[str] = []
        self._filled: dict[tuple[Term, str], str] = {}
        self._traced: dict[tuple[int, Expr, bool], Any] = {}
        self._rounded: dict[tuple[int, Expr], bool] = {}
        self._arrays: dict[int, tuple[Any, Term]] = {}

    def trace(self, expr: Expr, scope: "Scope", is_summed: bool = False) -> Any:
        """A `Term`; or the value itself, if all rows share it or the loop cannot read it.

        Only a value that `is_summed` takes the loop's own logarithm. Elsewhere its last digit
        could decide a test, or the bucket in which a later scan looks for the row.
        """
        scope, expr = scope.resolved(expr)
        is_summed = is_summed and self._has_rounded_logarithm(expr, scope)
        if (key := (id(scope), expr, is_summed)) not in self._traced:
            is_open = (is_summed or expr.op in FUSED) and not scope.knows(expr)
            value = self.fuse(expr, scope, is_summed) if is_open else None
            self._traced[key] = self._read(scope.unfused(expr)) if value is None else value
        return self._traced[key]

    def fuse(self, expr: Expr, scope: "Scope", is_summed: bool = False) -> Any:
        """None if it is left to the scope."""
        op, args = expr.op, expr.args
        if op in _CHOICES:
            return self._choice(expr, self.trace(args[0], scope))
        if op in _OF_VECTORS:
            return self._of_vector(expr, scope)
        if op == "where":
            if _is_scalar(test := self.trace(args[0], scope)):
                return self.trace(args[1 if test else 2], scope, is_summed)
            values = [test, *(self.trace(arg, scope, is_summed) for arg in args[1:])]
        else:
            values = [self.trace(arg, scope, is_summed and op != "ln") for arg in args]
        if all(map(_is_scalar, values)) or not all(map(_is_readable, values)):
            return None
        return self.applied(op, *values)

    def applied(self, op: str, *values: Any) -> Term:
        terms = [self.term(value) for value in values]
        if op == "where":
            kind = _widest(terms[1:])
            then, otherwise = (term.read_as(kind) for term in terms[1:])
            return self.line(f"{then} if {terms[0].name} else {otherwise}", kind)
        if op in ("number", "whole_number"):
            kind = DOUBLE if op == "number" else WHOLE
            return terms[0] if terms[0].kind == kind else self.line(terms[0].read_as(kind), kind)
        if op in _LOGIC:
            return self.line(_LOGIC[op].format(*(t.read_as(BOOLEAN) for t in terms)), BOOLEAN)
        if op == "ln":
            return self.line(f"ln({terms[0].read_as(DOUBLE)})", DOUBLE)
        kind = DOUBLE if op in _DOUBLES or _widest(terms) == DOUBLE else WHOLE
        form = _COMPARISONS.get(op) or _DOUBLES.get(op) or _ARITHMETIC[op]
        code = form.format(*(term.read_as(kind) for term in terms))
        return self.line(code, BOOLEAN if op in _COMPARISONS else kind)

    def term(self, value: Any) -> Term:
        if isinstance(value, Term):
            return value
        array = np.asarray(value)
        kind = _KINDS[array.dtype.kind]
        if not array.ndim:
            return Term(self.passed(array.item()), kind)
        if id(value) not in self._arrays:
            self.lines.append(f"x{len(self.lines)} = {kind}({self.at_row(array)})")
            self._arrays[id(value)] = value, Term(f"x{len(self.lines) - 1}", kind)
        return self._arrays[id(value)][1]

    def line(self, code: str, kind: str) -> Term:
        self.lines.append(f"x{len(self.lines)} = {code}")
        self.operations += 1
        return Term(f"x{len(self.lines) - 1}", kind)

    def passed(self, value: Any) -> str:
        self.arguments.append(value)
        return f"a{len(self.arguments) - 1}"

    def at_row(self, column: np.ndarray) -> str:
        """The row's entry in an array that has one for each."""
        self._columns.append(self.passed(column))
        return f"{self._columns[-1]}[row]"

    def block(self, kind: str) -> str:
        self._blocks.append(f"b{len(self._blocks)} = block({kind})")
        return f"b{len(self._blocks) - 1}"

    def kept(self, term: Term, kind: str) -> str:
        """The term as the second pass reads it."""
        if term.name.startswith("a"):
            return term.read_as(kind)
        return f"{self.block_of(term, kind)}[i]"

    def block_of(self, term: Term, kind: str) -> str:
        if (term, kind) not in self._filled:
            self._filled[term, kind] = self.block(kind)
            self.lines.append(f"{self._filled[term, kind]}[i] = {term.read_as(kind)}")
        return self._filled[term, kind]

    def run(
        self,
        rows: int,
        second_pass: Sequence[str] = (),
        before: Sequence[str] = (),
        after: Sequence[str] = (),
    ) -> Any:
        passes = [f"size = min({BLOCK_ROWS}, rows - first)", *_pass(self.lines)]
        passes += self.between_passes
        if second_pass:
            passes += _pass([*self._prefetches(), *second_pass])
        blocks = [f"for first in range(0, rows, {BLOCK_ROWS}):", *_indented(passes)]
        names = ", ".join(f"a{number}" for number in range(len(self.arguments)))
        body = _indented([*self._blocks, *before, *blocks, *after])
        return compiled("\n".join([f"def loop(rows, {names}):", *body]))(rows, *self.arguments)

    def _prefetches(self) -> list[str]:
        """The second pass leaves the memory idle, so it asks for the block after the next."""
        asks = [f"prefetch({name}, first + i + {2 * BLOCK_ROWS})" for name in self._columns]
        return [f"if i & {CACHE_LINE - 1} == 0:", *_indented(asks)] if asks else []

    def _has_rounded_logarithm(self, expr: Expr, scope: "Scope") -> bool:
        """Whether it is a logarithm, or has one whose last digit can change only its own."""
        if expr.op not in _PASSES_ROUNDING_ON:
            return expr.op == "ln"
        if (key := (id(scope), expr)) not in self._rounded:
            self._rounded[key] = any(
                self._has_rounded_logarithm(argument, owner)
                for owner, argument in map(scope.resolved, expr.args)
            )
        return self._rounded[key]

    def _read(self, value: Any) -> Any:
        is_integer = isinstance(value, pa.Array) and pa.types.is_integer(value.type)
        is_float = isinstance(value, pa.Array) and pa.types.is_float64(value.type)
        array = value.to_numpy() if (is_integer or is_float) and not value.null_count else value
        is_plain = isinstance(array, np.ndarray) and array.ndim == 1 and _is_plain(array.dtype)
        if not is_plain:
            return value
        return self.term(
            array if array.flags.c_contiguous and array.flags.aligned else array.copy()
        )

    def _choice(self, expr: Expr, value: Any) -> Term | None:
        options = [option.args[0] for option in expr.args[1]]
        if not isinstance(value, Term) or not 0 < len(options) <= _MOST_UNROLLED:
            return None
        if not all(map(_is_scalar, options)):
            return None
        tests = [self.applied("equal", value, option) for option in options]
        if expr.op == "is_among":
            return reduce(partial(self.applied, "or"), tests)
        result = expr.args[3]
        for test, then in zip(tests, expr.args[2], strict=True):
            result = self.applied("where", test, then, result)
        return result

    def _of_vector(self, expr: Expr, scope: "Scope") -> Term | None:
        """As the functions of `vectors`, for short vectors of one size."""
        how, size = expr.args[:2] if expr.op == "over_vector" else (expr.op, None)
        vectors, *others = (self.trace(arg, scope) for arg in expr.args if isinstance(arg, Expr))
        if not isinstance(vectors, Vectors) or not all(isinstance(t, Term) for t in others):
            return None
        common = vectors.common_size()
        if not 0 < common <= _MOST_UNROLLED or size not in (None, common):
            return None
        elements, applied = [*map(self._read, vectors.elements())], self.applied
        if how == "element":
            place = self.line(f"{others[0].read_as(WHOLE)} % {common}", WHOLE)
            result = elements[0]
            for index in range(1, common):
                result = applied("where", applied("equal", place, index), elements[index], result)
            return result
        if how == "is_complete":
            return reduce(partial(applied, "and"), (applied("is_number", e) for e in elements))
        if how in ("count_above", "count_equal"):
            test = "less" if how == "count_above" else "equal"
            return reduce(partial(applied, "add"), (applied(test, others[0], e) for e in elements))
        if how == "sum":
            return reduce(partial(applied, "add"), elements)
        extreme, sign = elements[0], "<" if how == "min" else ">"
        for each in elements[1:]:  # a NaN wins
            wins = f"({each.name} {sign} {extreme.name}) | ({each.name} != {each.name})"
            extreme = self.line(f"{each.name} if {wins} else {extreme.name}", DOUBLE)
        if how != "argmax":
            return extreme
        result = self.term(common - 1)
        for index in reversed(range(common - 1)):
            result = applied("where", applied("equal", elements[index], extreme), index, result)
        return result


def _pass(lines: Sequence[str]) -> list[str]:
    steps = _indented(["row = np.uint64(first + i)", *lines])
    return ["for i in range(size):", *steps] if lines else []


def _indented(lines: Sequence[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _is_readable(value: Any) -> bool:
    return isinstance(value, Term) or _is_scalar(value)


def _is_plain(kind: np.dtype) -> bool:
    return kind.isnative and (kind.kind in "bi" or kind in (np.float64, np.uint8))


def _is_scalar(value: Any) -> bool:
    if isinstance(value, np.ndarray | np.generic):
        return not value.ndim and _is_plain(value.dtype)
    return isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63)


def _widest(terms: Sequence[Term]) -> str:
    return max((term.kind for term in terms), key=[BOOLEAN, WHOLE, DOUBLE].index)


def fused(expr: Expr, scope: "Scope") -> np.ndarray | None:
    """The expression's values from one loop, or None if that would save NumPy no pass."""
    loop = Loop()
    result = loop.fuse(expr, scope)
    if not isinstance(result, Term) or loop.operations < 2:
        return None
    rows = max(map(np.size, loop.arguments))
    values = np.empty(rows, {BOOLEAN: bool, WHOLE: np.int64, DOUBLE: np.float64}[result.kind])
    loop.lines.append(f"{loop.at_row(values)} = {result.name}")
    loop.run(rows)
    return values
