"""How each row moves a figure that is read from sorted buckets, and so how the figure varies.

To first order, such a figure is a sum over the rows. A row's term is its influence: some fields of
its bucket, each times a height that depends only on the bucket. The variance then follows from the
stored sums of the fields' products. With clusters, it follows from each group's own sums.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from evalspark.core.arrays import pick, row_sums, running
from evalspark.core.metric import cached
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.inference.grouped_buckets import GroupedBuckets
from evalspark.inference.intervals import Uncertainty

_ROUNDING = 1e-11


@dataclass(frozen=True, eq=False)
class Cut:
    """All buckets before `bucket`, and `fraction` of that one. Each has a column for each cut."""

    bucket: np.ndarray
    fraction: np.ndarray
    _sums: dict[tuple[SortedBuckets, str], Any] = field(default_factory=dict, init=False)

    def above(self, buckets: SortedBuckets, name: str, power: int = 1) -> np.ndarray:
        """The sum of a field, with each row's times this power of its share above the cut."""
        if (buckets, name) not in self._sums:
            self._sums[buckets, name] = buckets.before_and_inside(name, self.bucket)
        before, inside = self._sums[buckets, name]
        return before + (self.fraction if power == 1 else self.fraction**power) * inside

    @classmethod
    def at(cls, point: np.ndarray) -> "Cut":
        """After so many whole buckets."""
        return cls(np.maximum(point - 1, 0), (point > 0) * 1.0)


@dataclass(frozen=True)
class Sample:
    """The rows behind some slices' figures.

    product: for two fields, the field that sums their rows' products; None if no row has both.
    groups: the same rows for each group of clusters, if there are clusters.
    units: as in `Uncertainty`.
    """

    buckets: SortedBuckets
    product: Callable[[str, str], str | None]
    groups: GroupedBuckets | None = None
    units: Any = np.nan


Step = tuple[str, Cut | None]
"""A field of the rows above a cut, or of all rows."""


@dataclass(frozen=True)
class Influence:
    """Influences add up and scale, as their figures do.

    steps: the height of each, with a column for each figure.
    by_bucket: for a single figure, further heights of fields, with a column for each bucket.
    totals: the figure in terms of whole fields, where that is exact and the rest is not.
    jumps: by source, how far the figure jumps for reasons that no row's influence shows, as when a
        cut takes a tie whole or not at all. They count as independent standard deviations.
    """

    sample: Sample
    steps: Mapping[Step, Any] = field(default_factory=dict)
    by_bucket: Mapping[str, np.ndarray] = field(default_factory=dict)
    totals: Mapping[str, Any] | None = None
    jumps: Mapping[Any, Any] = field(default_factory=dict)
    __array_ufunc__ = None  # so that an array on the left leaves the product to this class

    def __add__(self, other: "Influence") -> "Influence":
        totals = None
        if (ours := self._exact_totals) is not None and (theirs := other._exact_totals) is not None:
            totals = _added(ours, theirs)
        steps, by_bucket = _added(self.steps, other.steps), _added(self.by_bucket, other.by_bucket)
        return Influence(self.sample, steps, by_bucket, totals, _added(self.jumps, other.jumps))

    def __sub__(self, other: "Influence") -> "Influence":
        return self + other * -1.0

    def __mul__(self, factor: Any) -> "Influence":
        def scaled(heights: Mapping[Any, Any]) -> dict[Any, Any]:
            return {key: height * factor for key, height in heights.items()}

        totals = self.totals and scaled(self.totals)
        return Influence(
            self.sample, scaled(self.steps), scaled(self.by_bucket), totals, scaled(self.jumps)
        )

    __rmul__ = __mul__

    @property
    def _exact_totals(self) -> Mapping[str, Any] | None:
        if self.by_bucket or any(cut for _, cut in self.steps):
            return self.totals
        return {name: height for (name, _), height in self.steps.items()}

    def with_units(self, units: Any) -> "Influence":
        return replace(self, sample=replace(self.sample, units=units))

    def heights(self) -> dict[str, np.ndarray]:
        """Of a single figure: each field's height in each bucket."""
        places = np.arange(self.sample.buckets.index.shape[1])
        heights = dict(self.by_bucket)
        for (name, cut), height in self.steps.items():
            share: Any = np.ones(len(places))
            if cut is not None:
                share = np.where(places == cut.bucket, cut.fraction, places < cut.bucket)
            heights[name] = heights.get(name, 0.0) + height * share
        real = self.sample.buckets.real
        return {name: np.where(real, height, 0.0) for name, height in heights.items()}

    @cached
    def total(self) -> np.ndarray:
        """Over all rows. It is 0 unless the figure grows with their number, as a profit does."""
        buckets = self.sample.buckets
        total = sum(_dot(height, buckets[name]) for name, height in self.by_bucket.items())
        for (name, cut), height in self.steps.items():
            above = cut.above(buckets, name) if cut else buckets.total(name)
            total = total + height * above
        return np.asarray(total)

    @cached
    def variance(self) -> np.ndarray:
        """For independent rows, without `jitter`. NaN where a stored run lacks a sum for it."""
        squares, rows = sum(self._squares.values()), self.sample.buckets.total("rows")
        variance = squares - self.total**2 / rows
        size = sum(np.abs(part) for part in self._squares.values())
        variance = np.where(variance <= _ROUNDING * size, 0.0, variance)
        return np.where(rows > 1, variance * rows / (rows - 1), np.nan)

    @property
    def jitter(self) -> Any:
        return sum(np.square(jump) for jump in self.jumps.values())

    def uncertainty(self) -> Uncertainty:
        sample, groups = self.sample, self.sample.groups
        if groups is None:
            return Uncertainty(self.variance + self.jitter, np.inf, sample.units, None, self.jitter)
        if (exact := self._exact_totals) is not None:
            totals = sum(np.asarray(h)[..., None] * groups.totals(n) for n, h in exact.items())
        else:
            # The groups' coarse buckets show part of the influence. The rest is taken to be alike.
            coarse = self._on_coarse_buckets(groups)
            scale = np.sqrt(np.where(self.variance == 0, 0.0, self.variance / coarse.variance))
            totals = coarse._group_totals(groups) * scale[..., None]
        totals = np.where(self.variance[..., None] == 0, 0.0, totals)
        uncertainty = groups.jackknife.of_totals(totals, sample.units)
        freedom = np.fmin(uncertainty.freedom, self._freedom(groups))
        variance = np.where(freedom > 0, uncertainty.variance + self.jitter, np.nan)
        return uncertainty._replace(variance=variance, freedom=freedom, jitter=self.jitter)

    def interval(self, value: Any, low: float = -np.inf, high: float = np.inf) -> tuple[Any, Any]:
        return self.uncertainty().interval(value, low, high)

    @cached
    def _squares(self) -> dict[Any, np.ndarray]:
        """Parts of the sum of the rows' squared influence. Each key starts with a field."""
        return dict(self._bucket_squares() if self.by_bucket else self._step_squares())

    def _bucket_squares(self) -> Iterator[tuple[Any, np.ndarray]]:
        heights = self.heights() if self.steps else self.by_bucket
        for one, other in combinations_with_replacement(heights, 2):
            if product := self.sample.product(one, other):
                part = _dot(heights[one] * heights[other], self.sample.buckets[product])
                yield (one, other), part if one == other else 2 * part

    def _step_squares(self) -> Iterator[tuple[Any, np.ndarray]]:
        for one, other in combinations_with_replacement(self.steps, 2):
            if product := self.sample.product(one[0], other[0]):
                overlap = _overlap(self.sample.buckets, product, one[1], other[1])
                part = self.steps[one] * self.steps[other] * overlap
                yield (one[0], one, other), part if one == other else 2 * part

    def _freedom(self, groups: GroupedBuckets) -> Any:
        """Satterthwaite's, where much of the variance lies in a field that few groups have."""
        by_field: dict[str, Any] = defaultdict(float)
        for (name, *_), part in self._squares.items():
            by_field[name] = by_field[name] + part
        parts = {name: np.maximum(part, 0) for name, part in by_field.items()}
        spread = sum(
            np.where(part > 0, part**2 / ((groups.totals(name) != 0).sum(axis=-1) - 1), 0.0)
            for name, part in parts.items()
        )
        return sum(parts.values()) ** 2 / spread

    def _on_coarse_buckets(self, groups: GroupedBuckets) -> "Influence":
        """With the mean height of each field in each of the groups' buckets."""
        fine, coarse = self.sample.buckets, groups.buckets
        steps = {(n, cut and _coarse_cut(groups, n, cut)): h for (n, cut), h in self.steps.items()}
        by_bucket = {}
        for name, height in self.by_bucket.items():
            bucket, fraction = groups.edges(name)
            weighted = np.where(fine[name] > 0, height * fine[name], 0.0)
            reached = pick(running(weighted), bucket) + fraction * pick(weighted, bucket)
            mean = np.diff(reached, prepend=0, axis=1) / coarse[name]
            by_bucket[name] = np.where(coarse[name] > 0, mean, 0.0)
        return Influence(replace(self.sample, buckets=coarse), steps, by_bucket)

    def _group_totals(self, groups: GroupedBuckets) -> np.ndarray:
        totals = sum(h[:, None, :] @ groups[name] for name, h in self.by_bucket.items())
        for (name, cut), height in self.steps.items():
            above = groups.up_to(name, cut.bucket, cut.fraction) if cut else groups.totals(name)
            totals = totals + np.asarray(height)[..., None] * above
        return np.asarray(totals)


def _added(one: Mapping[Any, Any], other: Mapping[Any, Any]) -> dict[Any, Any]:
    """Heights that cancel give exactly 0."""
    sums = {**one, **other}
    for key in one.keys() & other.keys():
        total = one[key] + other[key]
        sums[key] = np.where(np.abs(total) <= _ROUNDING * np.abs(one[key]), 0.0, total)
    return sums


def _dot(heights: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """A height may be NaN where there are no rows."""
    total = np.einsum("ij,ij->i", heights, sums)[:, None]
    return row_sums(np.where(sums != 0, heights * sums, 0.0)) if np.isnan(total).any() else total


def _overlap(buckets: SortedBuckets, name: str, one: Cut | None, other: Cut | None) -> np.ndarray:
    """The sum of a field, with each row's times its shares above both cuts."""
    if one is None or other is None:
        cut = one or other
        return cut.above(buckets, name) if cut else buckets.total(name)
    if one is other:
        return one.above(buckets, name, power=2)
    bucket = np.minimum(one.bucket, other.bucket)
    shares = [np.where(cut.bucket == bucket, cut.fraction, 1.0) for cut in (one, other)]
    return buckets.up_to(name, bucket, shares[0] * shares[1])


def _coarse_cut(groups: GroupedBuckets, name: str, cut: Cut) -> Cut:
    """The cut that leaves as much of the field above it."""
    fine, coarse = groups.fine, groups.buckets
    bucket = groups.bucket_of(cut)
    inside = cut.above(fine, name) - pick(coarse.running(name), bucket)
    return Cut(bucket, np.clip(np.nan_to_num(inside / pick(coarse[name], bucket)), 0, 1))
