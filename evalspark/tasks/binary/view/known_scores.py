"""What a report can prove about where its scores lie.

The `thresholds` table is thinned, so scores may lie between two of its rows. The buckets hold
every score between their `min_score` and `max_score`, and so show where there is none.
"""

import math
from collections.abc import Sequence
from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from evalspark.core.arrays import numbers
from evalspark.render.data import Row, View

_KNOWN: "WeakKeyDictionary[View, KnownScores]" = WeakKeyDictionary()


def known_scores(view: View) -> "KnownScores":
    if view not in _KNOWN:
        _KNOWN[view] = KnownScores(view)
    return _KNOWN[view]


class KnownScores:
    """Where a model has scores and where it has none, so that a threshold can be rounded safely.

    Inside, scores are times the model's sign, so that a threshold selects those above it.
    """

    def __init__(self, view: View) -> None:
        self._sign = -1 if view.lowest_first else 1
        self.float32 = bool((view.settings.get("float32") or {}).get(view.model))
        self._weighted = bool(view.settings.get("weight"))
        points, buckets = view.rows("thresholds"), view.arrow("buckets")
        self._depths = {row["threshold"]: row["depth"] for row in points}
        self._following = {
            row["threshold"]: after["threshold"]
            for row, after in pairwise(points)
            if self._is_one_row(row, after)
        }
        self._following |= {
            row["threshold"]: row["next_score"]
            for row in points
            if row.get("next_score") is not None  # an older stored run lacks the column
        }
        last, first = ("max_score", "min_score") if self._sign < 0 else ("min_score", "max_score")
        for table in ("lift", "top_lift"):  # no row lies between two groups
            edges = [(row[last], after[first]) for row, after in pairwise(view.rows(table))]
            self._following |= {
                end: start for end, start in edges if self._sign * end > self._sign * start
            }
        ends, rows, self._weights = np.array([[-math.inf], [math.inf]]), np.zeros(1), np.ones(1)
        if buckets:
            buckets = buckets.filter(numbers(buckets, "rows") > 0)
            rows = numbers(buckets, "rows")
            ends = np.array([numbers(buckets, "min_score"), numbers(buckets, "max_score")])
            self._weights = numbers(buckets, "positives") + numbers(buckets, "negatives")
        self._low, self._high = np.sort(self._sign * ends, axis=0)
        pair = rows == 2  # its ends are all that it holds
        self._starts = np.sort(np.concatenate([self._low, self._high[pair]]))
        self._stops = np.sort(np.concatenate([self._high, self._low[pair]]))

    def gap_beyond(self, score: float) -> float:
        """How much looser than this score a threshold can be, and surely select the same rows."""
        if not math.isfinite(score):
            return 0.0
        if score in self._following:
            return abs(score - self._following[score])
        signed = self._sign * score
        below = int(np.searchsorted(self._starts, signed))
        gap = max(signed - float(self._stops[below - 1]), 0.0) if below else math.inf
        return max(gap, abs(score) * 2.0**-24) if self.float32 else gap

    def depth_of(self, score: float) -> float | None:
        """The share of the rows that this score selects as a threshold, if that is known."""
        if score in self._depths:
            return self._depths[score]
        selected = self._low >= self._sign * score
        if (selected != (self._high >= self._sign * score)).any():
            return None
        return float(self._weights[selected].sum() / self._weights.sum())

    def skipped(self, points: Sequence[Row]) -> list[bool]:
        """For each of these points but the last, whether a score may lie before the next one."""
        signed = self._sign * np.array([row["threshold"] for row in points[1:]], float)
        before = np.concatenate([[len(self._starts)], np.searchsorted(self._starts, signed[:-1])])
        between = before - np.searchsorted(self._stops, signed, "right")
        steps = zip(between, points, points[1:], strict=False)
        return [
            bool(count > 0) and not self._are_adjacent(row, after) for count, row, after in steps
        ]

    def _are_adjacent(self, row: Row, after: Row) -> bool:
        return row.get("next_score") == after["threshold"] or self._is_one_row(row, after)

    def _is_one_row(self, row: Row, after: Row) -> bool:
        return not self._weighted and after["tp"] + after["fp"] - row["tp"] - row["fp"] == 1
