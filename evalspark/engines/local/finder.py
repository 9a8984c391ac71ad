"""Find the bucket or range that each row's score lies in.

It goes by the scores that were seen and not by grid keys, so no logarithm has to agree with one
that another machine took.
"""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import group_members, ordered_bits
from evalspark.core.keys import group_numbers, split_slices
from evalspark.engines.chunks import SliceNumbering
from evalspark.engines.local import loops
from evalspark.engines.scan import Scan

IntervalsBySeries = dict[tuple[Any, ...], "Intervals"]
_MANY_SEARCHES = 500_000


class Intervals:
    """The disjoint score intervals of one model and slicing, in order within each slice.

    `rows` are their positions in the table. Threads share one, each through its own `under`.
    """

    _stretches: np.ndarray

    def __init__(self, table: pa.Table, rows: np.ndarray, by: list[str]) -> None:
        low, high = (table[end].take(rows).to_numpy() for end in ("min_score", "max_score"))
        self._slices, self._searched, self._guides = None, 0, dict[int, _Guide]()
        if by:
            self._slices, slices = split_slices(table.select(by).take(rows), by)
            order = np.lexsort((low, slices))
            self._edges = np.searchsorted(slices[order], np.arange(len(self._slices) + 1))
        else:
            order = np.argsort(low)
        self.rows, self.low, self.high = rows[order], low[order], high[order]

    def under(self, numbering: SliceNumbering, slicing: int) -> "Intervals":
        """For rows whose slices have these numbers."""
        intervals = copy(self)
        if self._slices is not None:
            slices: Any = numbering.of_table(self._slices, slicing)
            # With an empty stretch at the end, for slices that have none.
            intervals._stretches = np.zeros((2, slices.max() + 2), np.int64)
            intervals._stretches[:, slices] = self._edges[:-1], self._edges[1:]
        return intervals

    def find(
        self, scores: np.ndarray, slices: np.ndarray | None, is_compiled: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Which scores lie in an interval, and for those its row in the table."""
        if is_compiled and slices is None:
            return loops.find_intervals(scores, self.low, self.high, self.rows)
        inside: Any
        if slices is None:
            at, inside = self._guided(scores), np.True_
        else:
            first, end = (ends.take(slices, mode="clip") for ends in self._stretches)
            at, inside = self._search(scores, first, end - 1), end > first
        inside = inside & (scores >= self.low.take(at)) & (scores <= self.high.take(at))
        hits = np.flatnonzero(inside)
        return hits, self.rows.take(at if len(hits) == len(at) else at[hits])

    def _guided(self, scores: np.ndarray) -> np.ndarray:
        """The last interval that starts at or below each score, or else the first."""
        self._searched += len(scores)
        # A fine table pays only after many searches, and a hundred models each have their own.
        size = len(self.low).bit_length()
        cells = min(size + (7 if self._searched > _MANY_SEARCHES else 1), 22)
        if cells not in self._guides:
            self._guides[cells] = _guide(self.low, cells)
        origin, shift, starts = self._guides[cells]
        at = starts.take((ordered_bits(scores) - origin) >> shift, mode="clip").astype(np.int64)
        further = np.flatnonzero(scores >= self.low.take(at + 1, mode="clip"))
        at[further] = self.low.searchsorted(scores[further], "right") - 1
        return at

    def _search(self, scores: np.ndarray, at: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The same within each row's own stretch of intervals, by a binary search."""
        at, last = np.minimum(at, len(self.low) - 1), np.maximum(last, 0)
        for level in reversed(range(int((last - at).max(initial=0)).bit_length())):
            further = np.minimum(at + 2**level, last)
            at = np.where(self.low.take(further) <= scores, further, at)
        return at


class _Guide(NamedTuple):
    """An interval for a score's leading bits. It is right for nearly all, and spares a search."""

    origin: int
    shift: int
    starts: np.ndarray


def _guide(low: np.ndarray, cells: int) -> _Guide:
    bits = ordered_bits(low)
    origin = bits[min(1, len(bits) - 1)]  # the first may be far off, as 0 is
    shift = max(int(bits[-1] - origin).bit_length() - cells, 0)
    places = (np.maximum(bits - origin, -1) >> shift) + 1
    before = np.bincount(places).cumsum(dtype=np.int32)
    return _Guide(origin, shift, np.maximum(before - 1, 0))


def intervals_of(table: pa.Table, apart: list[str], scan: Scan) -> IntervalsBySeries:
    """By slicing, model and the values of the `apart` columns."""
    series = table.select(["slicing", "model", *apart])
    intervals = {}
    for rows in group_members(group_numbers(series)):
        key = tuple(series.slice(rows[0], 1).to_pylist()[0].values())
        intervals[key] = Intervals(table, rows, scan.slicings[key[0]])
    return intervals


def numbered(intervals: IntervalsBySeries, numbering: SliceNumbering) -> IntervalsBySeries:
    return {key: each.under(numbering, key[0]) for key, each in intervals.items()}
