"""The running totals of a state's fields, for numbered cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.core.arrays import has_numpy, transposed
from evalspark.core.expressions import ONE, Expr, variable
from evalspark.core.state import UFUNCS, Field
from evalspark.engines.local.compute import Scope, as_numpy
from evalspark.engines.local.updates import add_rows

_LONGEST_RUN = 2**19  # of rows that are added one after the other, which piles up rounding
_START = {"sum": 0.0, "min": np.inf, "max": -np.inf, "centre": -np.inf, "bits": np.int64(0)}


class GroupSums:
    """Fields that count `only` one side of a flag share an array, with a place for each side.

    So both sides cost one pass, and a count needs none of its own. NumPy makes a pass for each
    array. The compiled loop makes one in all, on totals of its own that hold a cell's figures
    side by side.
    """

    def __init__(self, fields: Sequence[Field], frequency: Expr = ONE) -> None:
        self._fields = Field("rows", "sum", frequency), *fields
        (self._flag,) = {field.only[0] for field in fields if field.only} or {""}
        self._sides = 2 if self._flag else 1
        sums_first = sorted(self._fields, key=lambda field: field.add != "sum")
        wanted = [(field.add, field.value) for field in sums_first]
        self._arrays = {(way, value): np.full(0, _START[way]) for way, value in wanted}
        self._empty_cell = np.array([_START[way] for way, _ in self._arrays], np.float64)
        self._recent = np.empty((0, len(self._arrays)))
        self._size = self._started = self._recent_rows = 0

    @property
    def takes_runs(self) -> bool:
        return not self._flag

    def add(
        self, cells: np.ndarray, count: int, scope: Scope, runs: np.ndarray | None = None
    ) -> None:
        """`cells` numbers the rows, with numbers below `count`.

        Or it numbers `runs` of them, which are added up first. Those are the rows at which each
        starts, and then the number of rows. They are only for NumPy, and if `takes_runs`.
        """
        self._size = count * self._sides
        if scope.is_compiled:
            self._add_in_one_loop(cells, scope)
            return
        if self._flag:
            cells = cells * 2
            cells += scope[self._flag]
        for (way, value), totals in self._arrays.items():
            totals = self._arrays[way, value] = _grown(totals, self._size, _START[way])
            values = as_numpy(scope(value))
            if runs is not None:
                values = _of_runs(way, values, runs)
            _add(way, totals[: self._size], cells, values)

    def _add_in_one_loop(self, cells: np.ndarray, scope: Scope) -> None:
        if len(self._recent) < self._size:  # the room to spare costs nothing until it is touched
            recent, self._recent = self._recent, np.empty((4 * self._size, len(self._arrays)))
            self._recent[: self._started] = recent[: self._started]
        self._recent[self._started : self._size], self._started = self._empty_cell, self._size
        side = variable(self._flag) if self._flag else None
        add_rows(self._recent, cells, side, list(self._arrays), scope)
        self._recent_rows += len(cells)
        if self._recent_rows > max(_LONGEST_RUN, 64 * self._size):
            self._recent_rows = 0
            if self._recent[: self._started, 0].max() > _LONGEST_RUN:  # the fullest cell's rows
                self._settle()

    def _settle(self) -> None:
        """Move the loop's totals into the arrays."""
        recent = transposed(self._recent[: self._started])
        for ((way, value), totals), more in zip(self._arrays.items(), recent, strict=True):
            more = more.view(totals.dtype)
            known = min(len(totals), len(more))
            UFUNCS[way](more[:known], totals[:known], out=more[:known])
            self._arrays[way, value] = (
                np.append(more, totals[known:]) if len(totals) > known else more
            )
        self._recent, self._started, self._recent_rows = self._recent[:0].copy(), 0, 0

    def totals(self, count: int) -> dict[str, np.ndarray]:
        """Each field, and `rows`."""
        if self._started:
            self._settle()
        totals = {}
        for field in self._fields:
            sides = self._arrays[field.add, field.value][: count * self._sides]
            sides = sides.reshape(count, self._sides).T
            if field.only:
                totals[field.name] = sides[int(field.only[1])]
            else:
                totals[field.name] = UFUNCS[field.add](*sides) if self._flag else sides[0]
        return totals


def _of_runs(way: str, values: Any, runs: np.ndarray) -> Any:
    if np.ndim(values):
        return UFUNCS[way].reduceat(values, runs[:-1], dtype=np.float64 if way == "sum" else None)
    return np.diff(runs) * float(values) if way == "sum" else values


def _grown(totals: np.ndarray, size: int, start: Any) -> np.ndarray:
    if len(totals) >= size:
        return totals
    return np.concatenate([totals, np.full(size + size // 2 - len(totals), start)])


def _add(way: str, totals: np.ndarray, cells: np.ndarray, values: Any) -> None:
    # Before NumPy 1.25, `ufunc.at` takes 100 ns for each row.
    is_sparse = len(totals) > len(cells) // 2 and has_numpy(1, 25)
    if way == "bits":
        records = np.flatnonzero(values & ~totals.take(cells))
        np.bitwise_or.at(totals, cells[records], values[records])
    elif way != "sum":
        values = np.broadcast_to(values, len(cells))
        if not is_sparse or np.isnan(values).any():
            # Few rows set a record, and finding those is quicker than updating for all.
            so_far = totals.take(cells)
            records = np.flatnonzero(values < so_far if way == "min" else values > so_far)
            cells, values = cells[records], values[records]
        (np.minimum if way == "min" else np.maximum).at(totals, cells, values)
    elif not np.ndim(values) and values == 0:
        return
    elif is_sparse:
        np.add.at(totals, cells, np.asarray(values, np.float64))
    elif np.ndim(values):
        totals += np.bincount(cells, values, len(totals))
    else:
        totals += np.bincount(cells, minlength=len(totals)) * values
