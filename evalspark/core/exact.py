"""Exact results at any size, for metrics that depend on the order of the scores.

`ExactPass.plan` cuts each slice into score ranges of a bounded number of rows, and notes the sums
above each range. An engine then gathers each range's rows, and `ExactPass.reduce` sorts them. A
task works out each score's part in its metrics, and adds the scores up again into a few buckets,
with an edge wherever a metric or a table needs one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import (
    ignore_float_errors,
    numbers,
    run_starts,
    sorting_order,
    stacked,
    with_columns,
)
from evalspark.core.errors import changed_input
from evalspark.core.keys import keyed
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import SortedBuckets, layouts, sorted_buckets
from evalspark.core.state import FREQUENCY

Arrays = Mapping[str, np.ndarray]
LayOut = Callable[[Arrays], SortedBuckets]


class RangeRows(NamedTuple):
    """All rows of some score ranges, in no order. `owner` has each one's place in `ranges`."""

    ranges: pa.Table
    owner: np.ndarray
    values: Arrays


class SortedRows:
    """The values of such rows, range after range and best score first."""

    def __init__(self, rows: RangeRows, signs: np.ndarray) -> None:
        score, owner, count = rows.values["score"], rows.owner, rows.ranges.num_rows
        if count == 1:
            order = sorting_order(score)[:: -signs[0]].copy()
        else:
            order = sorting_order(score * -signs[owner])
            order = order[np.argsort(owner[order], kind="stable")]
            owner = owner[order]
        self._values = {name: values.take(order) for name, values in rows.values.items()}
        self._starts = np.flatnonzero(run_starts(owner, self["score"]))
        self._has_ties = len(self._starts) < len(score)
        self.distinct_scores = self["score"]
        if self._has_ties:
            self.distinct_scores, owner = self["score"][self._starts], owner[self._starts]
        ends = owner.searchsorted(np.arange(count, dtype=owner.dtype), "right")
        self.scores_per_range = np.diff(ends, prepend=0)

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def __getitem__(self, name: str) -> np.ndarray:
        return self._values[name]

    def sum_by_score(self, values: np.ndarray) -> np.ndarray:
        if FREQUENCY in self:
            values = values * self[FREQUENCY].astype(np.result_type(values, np.int64))
        return np.add.reduceat(values, self._starts) if self._has_ties else values


class RangeSummary(NamedTuple):
    """What a task wants of the sorted scores.

    columns: those of the result, with `rows` among them.
    of_ranges: the result for ranges that have a bucket for each distinct score.
    of_buckets: the columns that a bucket lacks, for each real bucket of whole slices. They are
        used where the buckets hold one score each, so that no rows need sorting.
    of_classes: a quicker way to the result of one range whose rows bring only their score and a
        flag that some of them lack. It gets those, the sign, and a way to lay out buckets.
    """

    columns: pa.Schema
    of_ranges: Callable[[SortedBuckets], pa.Table]
    of_buckets: Callable[[SortedBuckets], Arrays] | None = None
    of_classes: Callable[[np.ndarray, np.ndarray, int, LayOut], pa.Table] | None = None


@dataclass(frozen=True)
class ExactPass:
    """How a task's rows are sorted in ranges.

    flag, values: the scan's boolean and its doubles that each row brings, `score` among them.
    score_sums: the task's sums for each distinct score.
    signs: each model's direction.
    carried: the sums of which a range must know how much lies above it, and in the whole slice.
    counts: the counts of rows that must come out as in the first scan.
    """

    flag: str
    values: Sequence[str]
    score_sums: Callable[[SortedRows], Arrays]
    signs: Sequence[int]
    carried: Sequence[str]
    range_rows: int
    counts: Sequence[str] = ("rows",)

    @property
    def range_columns(self) -> pa.Schema:
        counts = [f"expected_{name}:long" for name in self.counts]
        sums = [f"{place}_{name}" for place in ("above", "total") for name in self.carried]
        return columns(" ".join(["min_score max_score", *counts, *sums]))

    def plan_columns(self, summary: RangeSummary) -> pa.Schema:
        return pa.unify_schemas([summary.columns, self.range_columns])

    @ignore_float_errors
    def plan(self, buckets: pa.Table, names: list[str], summary: RangeSummary) -> pa.Table:
        """The ranges to sort, which have `expected_rows`, and the other buckets, which have `rows`.

        A range holds under twice `range_rows`. A heavier bucket is one score, and stands alone.
        """
        tables = [buckets.filter(numbers(buckets, "rows") == 0)]
        for ranked in sorted_buckets(buckets, names, self.signs):
            if not ranked.real.any():
                continue
            step = ranked.running("rows")[:, :-1] // self.range_rows
            is_start = (ranked["rows"] > self.range_rows) | (np.diff(step, prepend=-1) > 0)
            starts = np.flatnonzero(is_start[ranked.real])
            needs_sort = np.logical_or.reduceat(ranked.has_multiple_scores[ranked.real], starts)
            is_final = ~np.repeat(needs_sort, np.diff(starts, append=ranked.size.sum()))
            terms = summary.of_buckets(ranked) if summary.of_buckets else {}
            final = buckets.take(ranked.index[ranked.real][is_final])
            tables.append(with_columns(final, **{n: term[is_final] for n, term in terms.items()}))
            tables.append(self._ranges(ranked, starts, needs_sort))
        schema = pa.schema([*buckets.select(names).schema, *self.plan_columns(summary)])
        return stacked(tables, schema)

    def _ranges(self, ranked: SortedBuckets, starts: np.ndarray, chosen: np.ndarray) -> pa.Table:
        def over_range(ufunc: np.ufunc, name: str) -> np.ndarray:
            return ufunc.reduceat(ranked[name][ranked.real], starts)[chosen]

        owner, first = (places[starts[chosen]] for places in np.nonzero(ranked.real))
        values = {f"expected_{name}": over_range(np.add, name) for name in self.counts}
        values["min_score"] = over_range(np.minimum, "min_score")
        values["max_score"] = over_range(np.maximum, "max_score")
        for name in self.carried:
            values[f"above_{name}"] = ranked.running(name)[owner, first]
            values[f"total_{name}"] = ranked.total(name)[owner, 0]
        return keyed(ranked.keys, owner, self.range_columns, values)

    @ignore_float_errors
    def reduce(self, rows: RangeRows, names: list[str], summary: RangeSummary) -> pa.Table:
        """Sort the rows of planned ranges, and give their summary."""
        schema = pa.schema([*rows.ranges.select(names).schema, *summary.columns])
        score, flag = rows.values["score"], rows.values[self.flag]
        is_plain = len(rows.ranges) == 1 and len(rows.values) == 2
        if not (summary.of_classes and is_plain and not flag.all()):
            return stacked(map(summary.of_ranges, self._distinct_scores(rows, names)), schema)

        def lay_out(sums: Arrays) -> SortedBuckets:
            return next(self._laid_out(rows.ranges, names, sums, np.array([len(sums["rows"])])))

        sign = self.signs[rows.ranges["model"][0].as_py()]
        return stacked([summary.of_classes(score, flag, sign, lay_out)], schema)

    def _distinct_scores(self, rows: RangeRows, names: list[str]) -> Iterator[SortedBuckets]:
        ranges, models = rows.ranges, numbers(rows.ranges, "model")
        ordered = SortedRows(rows, np.array(self.signs)[models])
        sums, sizes = dict(self.score_sums(ordered)), ordered.scores_per_range
        sums["rows"] = ordered.sum_by_score(np.ones(len(rows.owner), np.int64))
        sums["min_score"] = sums["max_score"] = ordered.distinct_scores
        return self._laid_out(ranges, names, sums, sizes)

    def _laid_out(
        self, ranges: pa.Table, names: list[str], sums: Arrays, sizes: np.ndarray
    ) -> Iterator[SortedBuckets]:
        """`sizes` has each range's number of buckets."""
        models = numbers(ranges, "model")
        for members, index in layouts(sizes, models):
            above, totals = (
                {name: numbers(ranges, f"{place}_{name}")[members, None] for name in self.carried}
                for place in ("above", "total")
            )
            keys, sign = ranges.select(names).take(members), self.signs[models[members[0]]]
            ranked = SortedBuckets(keys, sums, index, sign, above, totals)
            for name in self.counts:
                if (ranked[name].sum(axis=1) != numbers(ranges, f"expected_{name}")[members]).any():
                    raise changed_input()
            yield ranked


def joined_buckets(
    ranked: SortedBuckets, starts: np.ndarray, summands: Arrays
) -> dict[str, np.ndarray]:
    """The columns of wider buckets, which begin at these positions of the flattened matrices."""
    values = {name: np.add.reduceat(matrix.ravel(), starts) for name, matrix in summands.items()}
    values["min_score"] = np.fmin.reduceat(ranked["min_score"].ravel(), starts)
    values["max_score"] = np.fmax.reduceat(ranked["max_score"].ravel(), starts)
    values["invalid_rows"] = np.zeros(len(starts), np.int64)
    return values
