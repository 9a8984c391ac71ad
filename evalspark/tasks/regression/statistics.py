"""What the regression metrics are computed from, and how that varies between samples."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, with_columns
from evalspark.core.clusters import GROUP, GROUPS, SKETCH, UNCLUSTERED
from evalspark.core.metric import WEIGHT, cached
from evalspark.core.sorted_buckets import SortedBuckets, sorted_buckets
from evalspark.core.state import CELL, Field
from evalspark.inference import intervals
from evalspark.inference.grouped_buckets import GroupedBuckets
from evalspark.inference.intervals import Uncertainty
from evalspark.inference.jackknife import Jackknife
from evalspark.tasks.regression.median import AbsoluteErrors
from evalspark.tasks.regression.order import DECILE_SUMS
from evalspark.tasks.regression.totals import PREDICTION, RESIDUAL, Ratio, Totals

SLICE = "slice_number"
"""A column of the buckets: the position of their model and slice among the keys."""
_ROUNDING = 1e-12
_WEIGHT_W2 = Field("weight_w2", "sum", WEIGHT.value)
_OF_GROUPS = GROUP.name, SKETCH.name, UNCLUSTERED.name, *CELL.names, "rows", "weight"
_BY_BUCKET = {RESIDUAL: ("score_sum",), PREDICTION: DECILE_SUMS}
"""What else the median and the deciles read from each group's buckets."""


def along(axis: int, buckets: pa.Table, names: list[str]) -> Iterator[SortedBuckets]:
    """Sorted buckets of one axis, from the lowest value up."""
    signs = [-1] * (numbers(buckets, "model").max(initial=0) + 1)
    # Buckets without rows are left out, which is quicker than filtering every column.
    rows = np.where(numbers(buckets, "axis") == axis, numbers(buckets, "rows"), 0)
    return sorted_buckets(with_columns(buckets, rows=rows), names, signs, [0] * len(signs))


class Median(NamedTuple):
    """Each slice's. The interval is NaN where there is none."""

    value: np.ndarray
    bound: np.ndarray
    low: np.ndarray
    high: np.ndarray
    uncertainty: Uncertainty


class Influence(NamedTuple):
    """For `Estimate.influence`."""

    uncertainty: Callable[[], Uncertainty]


class SufficientStatistics:
    """Of the models and slices in `keys`. Each figure is one column, with a row for each.

    `buckets`, and any `grouped` ones of the groups of clusters, have `SLICE`. Within either, the
    labels of a slice have one centre. `further` has the rows of the Gini's further scans, with
    `SLICE` too.
    """

    def __init__(
        self,
        keys: pa.Table,
        buckets: pa.Table,
        grouped: pa.Table | None,
        further: pa.Table,
        settings: Mapping[str, Any],
    ) -> None:
        self.keys, self._further, self.power = keys, further, settings["tweedie_power"]
        self.is_weighted = bool(settings["weight"] or settings["exposure"])
        outcome = numbers(buckets, "offset_sum") + numbers(buckets, "label_centre") * numbers(
            buckets, "weight"
        )
        buckets = with_columns(buckets, outcome=outcome)
        self.buckets, self._grouped, count = buckets, grouped, len(keys)
        self._is_residual = numbers(buckets, "axis") == RESIDUAL
        self.totals = Totals(buckets, numbers(buckets, SLICE), (count, 1))
        self.rows, self.invalid_rows = (self._count(name) for name in ("rows", "invalid_rows"))
        self.weight = self[WEIGHT]
        self.jackknife: Jackknife | None = None
        self.group_totals: Totals | None = None
        if grouped is not None:
            slices, once = numbers(grouped, SLICE), numbers(grouped, "axis") == RESIDUAL
            counts = grouped.select([GROUP.name, "rows", SKETCH.name, UNCLUSTERED.name])
            self.jackknife = Jackknife(keys, counts.filter(once), slices[once])
            places = slices * GROUPS + numbers(grouped, GROUP.name)
            self.group_totals = Totals(grouped, places, (count, GROUPS))

    def _count(self, name: str) -> np.ndarray:
        counts = numbers(self.buckets, name) * self._is_residual
        return np.bincount(numbers(self.buckets, SLICE), counts, len(self.keys))[:, None]

    def __getitem__(self, field: Field) -> np.ndarray:
        return self.totals[field]

    def lacks(self, field: Field) -> np.ndarray:
        return np.isnan(self[field])

    @cached
    def effective_rows(self) -> np.ndarray:
        return intervals.effective_rows(self.weight, self[_WEIGHT_W2])

    @cached
    def largest_error(self) -> np.ndarray:
        ends = (np.abs(numbers(self.buckets, name)) for name in ("min_score", "max_score"))
        largest, on_axis = np.full(len(self.keys), np.nan), self._is_residual
        np.fmax.at(largest, numbers(self.buckets, SLICE)[on_axis], np.fmax(*ends)[on_axis])
        return largest

    def influence(
        self, ratio_of: Callable[[Totals], Ratio], slope: Any = 1.0
    ) -> Callable[[], Influence]:
        """Of a figure that moves with this ratio, at this slope."""

        def uncertainty() -> Uncertainty:
            ratio, rows = ratio_of(self.totals), self.effective_rows
            if self.jackknife is None or self.group_totals is None:
                return Uncertainty(ratio.variance(rows) * slope**2, rows - 1, rows)
            parts = ratio_of(self.group_totals)
            excess = parts.numerator - ratio.value * parts.denominator
            excess[np.abs(excess) <= _ROUNDING * np.abs(parts.numerator)] = 0.0
            return self.jackknife.of_totals(excess * slope / ratio.denominator)

        return lambda: Influence(uncertainty)

    def sorted_along(self, axis: int) -> Iterator[tuple[SortedBuckets, GroupedBuckets | None]]:
        """Batches of slices, whose keys have `SLICE`, each with those of any groups of clusters."""
        for ranked in along(axis, self.buckets, ["model", "slicing", SLICE]):
            if self._grouped is None:
                yield ranked, None
                continue
            position = np.full(len(self.keys), -1)
            position[numbers(ranked.keys, SLICE)] = np.arange(len(ranked.keys))
            slices = position[numbers(self._grouped, SLICE)]
            is_among = (slices >= 0) & (numbers(self._grouped, "axis") == axis)
            grouped = self._grouped.select([*_OF_GROUPS, *_BY_BUCKET[axis]]).filter(is_among)
            yield ranked, GroupedBuckets(ranked, grouped, slices[is_among])

    @cached
    def residuals(self) -> list[tuple[SortedBuckets, GroupedBuckets | None]]:
        return list(self.sorted_along(RESIDUAL))

    @cached
    def predictions(self) -> list[tuple[SortedBuckets, GroupedBuckets | None]]:
        return list(self.sorted_along(PREDICTION))

    @cached
    def sorted_predictions(self) -> list[SortedBuckets]:
        """Of the slices whose predictions an exact pass has sorted."""
        if "area" not in self._further.column_names:
            return []
        rows = self._further.filter(self._further["area"].is_valid())
        return list(
            along(
                PREDICTION,
                with_columns(rows, axis=np.full(len(rows), PREDICTION)),
                ["model", "slicing", SLICE],
            )
        )

    def of_pairing(self, name: str) -> np.ndarray:
        """A sum of the scan that pairs the Ginis. NaN where that has not seen all rows."""
        if name not in self._further.column_names:
            return np.full_like(self.weight, np.nan)
        pairs = self._further.filter(self._further[name].is_valid())
        rows, sums = (
            np.bincount(numbers(pairs, SLICE), numbers(pairs, n), len(self.keys))[:, None]
            for n in ("rows", name)
        )
        return np.where(rows == self.rows, sums, np.nan)

    @cached
    def absolute_errors(self) -> list[tuple[np.ndarray, AbsoluteErrors]]:
        """Batches of slices, each with their positions among the keys."""
        return [(numbers(each.keys, SLICE), AbsoluteErrors(each)) for each, _ in self.residuals]

    @cached
    def median(self) -> Median:
        value, bound, low, high, slope = np.full((5, len(self.keys), 1), np.nan)
        share = Uncertainty(0.25 / (self.effective_rows - 1))
        if self.jackknife:
            by_group = np.full((len(self.keys), GROUPS), np.nan)
            for (at, errors), (_, groups) in zip(self.absolute_errors, self.residuals, strict=True):
                assert groups is not None
                by_group[at] = errors.shares_by_group(groups)
            share = self.jackknife.of_totals(by_group)
        reach = intervals.reach(share.variance, share.freedom).reshape(-1, 1)
        for at, errors in self.absolute_errors:
            value[at], bound[at] = errors.median, errors.bound
            low[at], high[at], slope[at] = errors.around_median(reach[at])
        if self.jackknife:
            # A group with more rows below the median lowers it.
            return Median(value, bound, low, high, self.jackknife.of_totals(by_group * -slope))
        variance = np.where(reach <= 0.5, share.variance * slope**2, np.nan)
        low, high = np.where(variance > 0, (low, high), np.nan)
        return Median(value, bound, low, high, Uncertainty(variance))
