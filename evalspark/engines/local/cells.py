"""Find each row's cell: by its slice, by the state's keys, and on a grid by its slot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evalspark.core.expressions import Expr
from evalspark.core.grid import FINEST_K
from evalspark.core.metric import cached
from evalspark.core.numbering import CellNumbering
from evalspark.core.state import SCORE
from evalspark.engines.local.compute import Scope
from evalspark.engines.local.fusion import DOUBLE, WHOLE, Loop, Term
from evalspark.engines.local.hashing import rotated
from evalspark.engines.local.primitives import FEW_CUTS, FINEST_COMPILED_K
from evalspark.engines.local.slots import Slots, cuts_below
from evalspark.engines.local.updates import term_of

_LEADING_BITS = 22  # tell the doubles of small whole numbers apart, which so need no hashing


class NumberedCells(NamedTuple):
    """Each row's cell, and again those of the rows that NumPy has `coded`.

    All new cells are among the latter. `codes_at` gives those rows' codes at a resolution.
    """

    cells: np.ndarray
    coded: np.ndarray
    codes_at: Callable[..., list[np.ndarray]]


@dataclass(frozen=True)
class CellParts:
    """What tells the cells of some rows apart, within a slice.

    keys: each is a whole number, unless it is among the `doubles`.
    finest: on a grid, the resolution of the finest slicing. The scope then has the `score`.
    """

    scope: Scope
    rows: int
    keys: Mapping[str, Expr | np.ndarray]
    doubles: Sequence[str]
    finest: int | None = None
    cuts: Sequence[float] = ()

    def names(self, is_sliced: bool) -> list[str]:
        """Those of `codes`."""
        names = [*["slice"] * is_sliced, *self.keys, *["score"] * (self.finest == FINEST_K)]
        return [*names, "slot"] if self.finest is not None else names or ["slice"]

    def codes(
        self, slices: np.ndarray | None, k: int, rows: np.ndarray | slice = slice(None)
    ) -> list[np.ndarray]:
        """A whole number for each part of these rows' cells. `k` counts only on a grid."""
        codes = [code[rows] for code in (slices, *self._key_codes) if code is not None]
        if self.finest is not None:
            return [*codes, self._slots.at(k, rows)]
        return codes or [np.zeros(self.rows, np.int64)[rows]]

    @cached
    def _key_codes(self) -> list[np.ndarray]:
        codes = []
        for name, key in self.keys.items():
            value = np.broadcast_to(self.scope(key) if isinstance(key, Expr) else key, self.rows)
            if name in self.doubles:
                value = rotated((value + 0.0).view(np.uint64), _LEADING_BITS).view(np.int64)
            codes.append(value)
        return [*codes, self.scope["score"].view(np.int64)] if self.finest == FINEST_K else codes

    @cached
    def _slots(self) -> Slots:
        assert self.finest is not None
        return Slots(self.scope["score"], self.cuts, self.finest)

    def numbered(
        self, numbering: CellNumbering, slices: np.ndarray | None, k: int
    ) -> NumberedCells | None:
        """A compiled loop finds the known cells, and NumPy the rest. None if no loop can serve."""
        if (known := self._known(numbering, slices, k)) is None:
            return None
        cells, missed, missed_parts = known
        codes_at = partial(missed_parts.codes, None if slices is None else slices[missed])
        if len(missed):
            cells[missed] = numbering.of(codes_at(k))
        return NumberedCells(cells, cells[missed], codes_at)

    def _known(
        self, known: CellNumbering, slices: np.ndarray | None, k: int
    ) -> tuple[np.ndarray, np.ndarray, "CellParts"] | None:
        """The cells that one loop finds from the `codes`; the rows it misses, and their parts."""
        tables, pair_tables, bits = known.tables()
        if None in (*tables, *pair_tables) or (self.finest or 0) > FINEST_COMPILED_K:
            return None
        loop = Loop()
        terms = {
            name: term_of(loop, key, self.scope) if isinstance(key, Expr) else loop.term(key)
            for name, key in self.keys.items()
        }
        codes = [loop.kept(self._code(loop, name, term), WHOLE) for name, term in terms.items()]
        if slices is not None:
            codes.insert(0, loop.at_row(slices))
        if self.finest is not None:
            terms["score"] = term_of(loop, SCORE, self.scope)
            codes.append(self._slot(loop, terms["score"], k))
        if not codes:
            return None

        steps = _look_up(loop, "cell", codes[0], *tables[0])
        for code, table, pairs, shift in zip(codes[1:], tables[1:], pair_tables, bits, strict=True):
            steps += _look_up(loop, "second", code, *table)
            steps += _look_up(loop, "cell", f"cell << {loop.passed(shift)} | second", *pairs)
        cells, missed, values = np.empty(self.rows, np.int32), np.empty(self.rows, np.int64), {}
        steps += [f"{loop.at_row(cells)} = cell", "if cell < 0:"]
        for name, term in terms.items():
            kind = DOUBLE if name in (*self.doubles, "score") else WHOLE
            values[name] = np.empty(self.rows, np.float64 if kind == DOUBLE else np.int64)
            steps.append(
                f"    {loop.passed(values[name])}[np.uint64(count)] = {loop.kept(term, kind)}"
            )
        steps += [f"    {loop.passed(missed)}[np.uint64(count)] = row", "    count += 1"]
        count = loop.run(self.rows, steps, ["count = 0"], ["return count"])

        values = {name: value[:count] for name, value in values.items()}
        keys = {name: values[name] for name in self.keys}
        return cells, missed[:count], replace(self, scope=Scope(values), rows=count, keys=keys)

    def _code(self, loop: Loop, name: str, key: Term) -> Term:
        if name not in self.doubles:
            return key
        bits = loop.line(f"np.float64({key.name} + 0.0).view(np.int64)", WHOLE).name
        leading = f"{bits} >> {64 - _LEADING_BITS} & {2**_LEADING_BITS - 1}"
        return loop.line(f"{bits} << {_LEADING_BITS} | {leading}", WHOLE)

    def _slot(self, loop: Loop, score: Term, k: int) -> str:
        few = self.cuts if len(self.cuts) <= FEW_CUTS else ()
        cuts = loop.passed((*map(float, few), *[np.nan] * (FEW_CUTS - len(few))))
        slots, scores = loop.block("np.int32"), loop.block_of(score, DOUBLE)
        loop.between_passes.append(f"fill_slots({slots}, {scores}, size, {loop.passed(k)}, {cuts})")
        if len(few) == len(self.cuts):
            return f"{slots}[i]"
        return f"{slots}[i] + {loop.at_row(cuts_below(self.scope['score'], self.cuts))}"


def double_of(codes: np.ndarray) -> np.ndarray:
    """The keys that have these codes."""
    return rotated(codes.view(np.uint64), 64 - _LEADING_BITS).view(np.float64)


def _look_up(loop: Loop, number: str, code: str, table: np.ndarray, low: Any) -> list[str]:
    """Lines that give the code's number, or -1. Paired with -1, a code is one that no pair has."""
    entries = loop.passed(table)
    return [
        f"place = np.uint64(np.int64({code}) - {loop.passed(low)})",
        f"{number} = np.int64({entries}[place]) - 1 if place < np.uint64(len({entries})) else -1",
    ]
