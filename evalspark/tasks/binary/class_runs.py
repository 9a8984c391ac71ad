"""One score range of rows without weights, from a plain sort of each class.

Negatives that lie between the same two positives have the same part in every ranking metric. So
they stay together in short runs, and only those at an edge of the report are taken apart.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evalspark.core.arrays import run_starts
from evalspark.core.exact import Arrays
from evalspark.core.metric import cached

_LONGEST_RUN = 64


@dataclass(frozen=True)
class ClassRuns:
    """Buckets, each of which holds one score or a run of negatives, unless they are `joined`.

    positives, negatives: each class's scores times `-sign`, in order, so that the best come first.
    positive_edges, negative_edges: how many of them lie before each bucket, and before the end.
    """

    sign: int
    positives: np.ndarray
    negatives: np.ndarray
    positive_edges: np.ndarray
    negative_edges: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray, is_positive: np.ndarray, sign: int) -> "ClassRuns":
        positives, negatives = (scores[among] for among in (is_positive, ~is_positive))
        for ranks in (positives, negatives):
            ranks *= -sign
            ranks.sort()
        firsts = np.flatnonzero(run_starts(positives))
        before = negatives.searchsorted(positives[firsts])
        after = before.copy()
        tied = np.flatnonzero(negatives.take(before, mode="clip") == positives[firsts])
        after[tied] = negatives.searchsorted(positives[firsts[tied]], "right")
        # Around each distinct score of the positives there are two edges.
        positive_edges = np.append(firsts, len(positives)).repeat(2)
        negative_edges = np.zeros(len(positive_edges), np.int64)
        negative_edges[1:-1:2], negative_edges[2::2] = before, after
        negative_edges[-1] = len(negatives)
        is_new = run_starts(positive_edges + negative_edges)
        runs = cls(sign, positives, negatives, positive_edges[is_new], negative_edges[is_new])
        long = np.flatnonzero(np.diff(runs.negative_edges) > _LONGEST_RUN)
        return runs._cut_before(negatives.searchsorted(negatives[runs._within(long, _LONGEST_RUN)]))

    @cached
    def row_edges(self) -> np.ndarray:
        """How many rows lie before each bucket, and before the end."""
        return self.positive_edges + self.negative_edges

    def joined(self, starts: np.ndarray) -> "ClassRuns":
        """Wider buckets, which begin with these."""
        edges = np.append(starts, len(self.positive_edges) - 1)
        positive_edges, negative_edges = self.positive_edges[edges], self.negative_edges[edges]
        return replace(self, positive_edges=positive_edges, negative_edges=negative_edges)

    def cut_at_edges(
        self, is_start: Callable[["ClassRuns"], np.ndarray], looks_closely: bool
    ) -> tuple["ClassRuns", np.ndarray]:
        """The runs, taken apart wherever an edge may lie, and the buckets that then start at one.

        A first look tells where that is: at a few dozen rows at a time, unless it `looks_closely`.
        """
        rough = self
        if not looks_closely:
            rough = self.joined(np.flatnonzero(run_starts(self.row_edges[:-1] // _LONGEST_RUN)))
        follows_edge = is_start(rough)
        near = np.flatnonzero(follows_edge | np.append(follows_edge[1:], True))
        spans = rough.row_edges[near], rough.row_edges[near + 1]
        runs = self._taken_apart(self._buckets_between(*spans))
        is_looked_at = np.zeros(len(runs.row_edges) - 1, bool)
        is_looked_at[runs.row_edges.searchsorted(rough.row_edges[:-1])] = True
        is_looked_at[runs._buckets_between(*spans)] = True
        looked_at = np.flatnonzero(is_looked_at)
        return runs, looked_at[is_start(runs.joined(looked_at))]

    def _buckets_between(self, low: np.ndarray, high: np.ndarray) -> np.ndarray:
        """Those from each of these `row_edges` up to the other."""
        return _steps(self.row_edges.searchsorted(low), self.row_edges.searchsorted(high), 1)

    def _taken_apart(self, buckets: np.ndarray) -> "ClassRuns":
        """With a bucket for each distinct score of these buckets."""
        places = self._within(buckets, 1)
        return self._cut_before(places[self.negatives[places] != self.negatives[places - 1]])

    def _within(self, buckets: np.ndarray, step: int) -> np.ndarray:
        """Every so-manieth negative of these buckets, without the first of each."""
        return _steps(self.negative_edges[buckets] + step, self.negative_edges[buckets + 1], step)

    def _cut_before(self, places: np.ndarray) -> "ClassRuns":
        """`places` are negatives in rising order, each of which is the first with its score."""
        places = places[run_starts(places)]
        at = self.negative_edges.searchsorted(places)
        is_new = self.negative_edges[at] != places
        if not is_new.any():
            return self
        at, places = at[is_new], places[is_new]
        return replace(
            self,
            positive_edges=np.insert(self.positive_edges, at, self.positive_edges[at]),
            negative_edges=np.insert(self.negative_edges, at, places),
        )

    def counts(self) -> Arrays:
        """The buckets' sums that a ranking needs."""
        hits, misses = np.diff(self.positive_edges), np.diff(self.negative_edges)
        return {
            **dict.fromkeys(("positives", "positives_squared"), hits.astype(float)),
            **dict.fromkeys(("negatives", "negatives_squared"), misses.astype(float)),
            "rows": hits + misses,
            "positive_rows": hits,
        }

    def columns(self) -> Arrays:
        """Those, and each bucket's lowest and highest score."""
        best, worst = (np.full(len(self.positive_edges) - 1, end) for end in (np.inf, -np.inf))
        for ranks, edges in self._classes:
            filled = np.flatnonzero(np.diff(edges))
            best[filled] = np.minimum(best[filled], ranks[edges[filled]])
            worst[filled] = np.maximum(worst[filled], ranks[edges[filled + 1] - 1])
        low, high = (-worst, -best) if self.sign > 0 else (best, worst)
        return {**self.counts(), "min_score": low, "max_score": high}

    def classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each class's scores in order, and how many of them lie in each bucket."""
        return [(ranks * -self.sign, np.diff(edges)) for ranks, edges in self._classes]

    @property
    def _classes(self) -> list[tuple[np.ndarray, np.ndarray]]:
        return [(self.positives, self.positive_edges), (self.negatives, self.negative_edges)]


def _steps(starts: np.ndarray, ends: np.ndarray, step: int) -> np.ndarray:
    """`range` for each start and end, one after the other."""
    sizes = np.maximum((ends - starts + step - 1) // step, 0)
    firsts = starts - step * (np.cumsum(sizes) - sizes)
    return np.arange(0, step * sizes.sum(), step) + np.repeat(firsts, sizes)
