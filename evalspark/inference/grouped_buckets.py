"""The coarse buckets of each group of clusters, laid out beside a slice's sorted buckets."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import filtered, numbers, pick
from evalspark.core.clusters import GROUP, GROUPS
from evalspark.core.keys import split_slices
from evalspark.core.sorted_buckets import SortedBuckets, sorted_buckets
from evalspark.inference.jackknife import Jackknife, common_cells, slice_positions, split_groups


class GroupedBuckets:
    """The groups of the slices in `fine`. `slices` has the slice of each row of `grouped`.

    `groups[field]` has an entry for each slice, bucket and group, and `buckets` their totals.
    """

    def __init__(self, fine: SortedBuckets, grouped: pa.Table, slices: np.ndarray) -> None:
        self.fine, self._grouped = fine, grouped
        self.jackknife = Jackknife(fine.keys, grouped, slices)
        _, key = common_cells(grouped, slices)
        # The key and the cut both rise with the score, and their sum lies well within 2**40.
        slots = (slices << 41) - fine.sign * (key + numbers(grouped, "cut")) + 2**40
        distinct, position = np.unique(slots, return_inverse=True)
        sizes = np.bincount(distinct >> 41, minlength=len(fine.keys))
        width = max(sizes.max(), 1)
        place = position - (np.cumsum(sizes) - sizes)[slices]
        self._cells = (slices * width + place) * GROUPS + numbers(grouped, GROUP.name)
        self._shape = len(sizes), width, GROUPS
        self._sums: dict[str, np.ndarray] = {}
        self._running: dict[str, np.ndarray] = {}
        self._edges: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self._cuts: dict[Any, np.ndarray] = {}
        index = np.arange(len(sizes) * width).reshape(-1, width)
        index = np.where(np.arange(width) < sizes[:, None], index, -1)
        totals = _Totals(grouped, self._cells // GROUPS, index.size)
        self.buckets = SortedBuckets(fine.keys, totals, index, fine.sign)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._sums:
            sums = np.bincount(self._cells, numbers(self._grouped, name), np.prod(self._shape))
            # Without any rows, NumPy counts in whole numbers.
            self._sums[name] = sums.astype(float, copy=False).reshape(self._shape)
        return self._sums[name]

    def totals(self, name: str) -> np.ndarray:
        """Each group's sum of a field, shaped as that of a single cut."""
        return self._reached(name)[:, -1:]

    def up_to(self, name: str, bucket: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        """Each group's sum over all coarse buckets before these, and a fraction of these."""
        places = bucket + np.arange(len(bucket))[:, None] * self._shape[1]
        inside, reached = (
            sums.reshape(-1, GROUPS).take(places, axis=0)
            for sums in (self[name], self._reached(name))
        )
        inside *= 1 - fraction[..., None]
        return np.subtract(reached, inside, out=reached)

    def bucket_of(self, cut: Any) -> np.ndarray:
        """The coarse bucket in which a cut through the fine ones lies."""
        if cut not in self._cuts:
            rows = self.fine.up_to("rows", cut.bucket, cut.fraction)
            self._cuts[cut] = self.buckets.locate("rows", rows)
        return self._cuts[cut]

    def edges(self, name: str) -> tuple[np.ndarray, np.ndarray]:
        """Where each coarse bucket ends among the fine ones, by a field that is never negative."""
        if name not in self._edges:
            ends = self.buckets.running(name)[:, 1:]
            bucket = self.fine.locate(name, ends)
            inside = (ends - pick(self.fine.running(name), bucket)) / pick(self.fine[name], bucket)
            self._edges[name] = bucket, np.clip(np.nan_to_num(inside), 0, 1)
        return self._edges[name]

    def _reached(self, name: str) -> np.ndarray:
        if name not in self._running:
            self._running[name] = np.cumsum(self[name], axis=1)
        return self._running[name]


class _Totals(dict[str, np.ndarray]):
    """Each field over all groups, added up when it is first used."""

    def __init__(self, grouped: pa.Table, cells: np.ndarray, count: int) -> None:
        self._grouped, self._cells, self._count = grouped, cells, count

    def __missing__(self, name: str) -> np.ndarray:
        values = numbers(self._grouped, name)
        return self.setdefault(name, np.bincount(self._cells, values, self._count))

    def __contains__(self, name: object) -> bool:
        return name in self._grouped.column_names


def with_groups(
    table: pa.Table, names: list[str], signs: Sequence[int], kinds: Sequence[int] | None = None
) -> Iterator[tuple[SortedBuckets, GroupedBuckets | None]]:
    """As `sorted_buckets`, for buckets that may have those of the groups among them."""
    whole, grouped = split_groups(table)
    if grouped is None:
        yield from ((ranked, None) for ranked in sorted_buckets(whole, names, signs, kinds))
        return
    keys, owner = split_slices(grouped, names)
    grouped = grouped.drop_columns(names)
    for ranked in sorted_buckets(whole, names, signs, kinds):
        slices = slice_positions(keys, ranked.keys)[owner]
        yield ranked, GroupedBuckets(ranked, filtered(grouped, slices >= 0), slices[slices >= 0])
