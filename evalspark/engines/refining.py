"""The scans after the first: split buckets that are too coarse, or sort for exact results."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import count

import pyarrow as pa

from evalspark.core.arrays import numbers, with_columns
from evalspark.core.buckets import SPLIT_K, parts_from, replace_with_parts
from evalspark.core.errors import changed_input
from evalspark.core.exact import ExactPass, RangeSummary
from evalspark.core.grid import FINEST_K
from evalspark.core.state import StateSchema
from evalspark.engines.dataset import Dataset
from evalspark.engines.scan import BucketSplit, ByScoreRange, Grid, Scan
from evalspark.engines.state import State

Chooser = Callable[..., pa.Table]
"""`choose(buckets, names, attempt=)` gives the buckets to split, each with its `split_k`."""


class GridScan:
    """The scans of one evaluation that counts its rows into buckets."""

    def __init__(self, data: Dataset, scan: Scan, schema: StateSchema, grid: Grid) -> None:
        self.data, self.scan, self.schema, self.grid = data, scan, schema, grid

    def split(self, splits: State, carried: Sequence[str] = ()) -> State:
        """The parts of these buckets. Later scans take the split into account."""
        split = BucketSplit(splits, carried)
        parts = self.data.aggregate(self.scan, self.schema, self.grid, split=split)
        self.grid.splits.append(splits)
        return parts

    def split_while_needed(
        self, buckets: State, choose: Chooser, parts_of: Callable[[State], State] | None = None
    ) -> State:
        """Split the buckets that `choose` picks, until it picks none."""
        columns = buckets.columns
        put_in_place = partial(replace_with_parts, apart=self.schema.key_names)
        for attempt in count():
            step = partial(choose, attempt=attempt)
            splits = buckets.map(step, columns.append(SPLIT_K)).materialize()
            if not splits.count():
                break
            parts = (parts_of or self.split)(splits)
            buckets = buckets.union(splits, parts).map(put_in_place, columns).materialize()
        return buckets

    def exact_buckets(
        self,
        buckets: State,
        choose: Chooser,
        exact: ExactPass,
        summary: RangeSummary,
        few_rows: int,
    ) -> tuple[State, State]:
        """The buckets to store, split as `choose` says, and those that give exact results.

        Up to `few_rows`, the latter are the distinct scores. Above it they are the summary of
        sorted ranges, and `choose` is told the `most_rows` for a bucket of several scores.
        """
        if buckets.in_memory and buckets.total("rows") <= few_rows:
            return self._from_distinct_scores(buckets, choose)
        buckets = self.split_while_needed(buckets, partial(choose, most_rows=exact.range_rows))
        return buckets, self.in_sorted_ranges(buckets, exact, summary)

    def in_sorted_ranges(self, buckets: State, exact: ExactPass, summary: RangeSummary) -> State:
        """The summary of all rows. It takes a scan, unless each bucket holds one score."""
        plan = buckets.map(partial(exact.plan, summary=summary), exact.plan_columns(summary))
        plan = plan.materialize()
        finished = plan.select(summary.columns.names, present="rows")
        ranges = plan.select(exact.range_columns.names, present="expected_rows").collect()
        if not ranges.num_rows:
            return finished
        scan = self.scan.narrowed([exact.flag, *exact.values])
        scan = replace(scan, work=hash((ByScoreRange, tuple(scan.values.items()))))
        reducer = partial(exact.reduce, names=buckets.keys.names, summary=summary)
        by = ByScoreRange(ranges, exact.flag, [*exact.values, *scan.frequency.variables])
        reduced = self.data.shuffle(scan, by, reducer, summary.columns)
        if reduced.total("rows") != numbers(ranges, "expected_rows").sum():
            raise changed_input()  # a whole range brought no rows back
        return finished.union(reduced)

    def _from_distinct_scores(self, buckets: State, choose: Chooser) -> tuple[State, State]:
        """One scan counts each distinct score, and the parts of split buckets follow from those."""
        first, names = buckets.collect(), buckets.keys.names
        if first["min_score"].equals(first["max_score"]):
            return buckets, buckets
        grid = replace(self.grid, overall_k=FINEST_K, slice_k=FINEST_K)
        finest = self.data.aggregate(self.scan, self.schema, grid).collect()
        finest = finest.filter(finest["k"].is_valid())
        # Treating them as the parts of all buckets checks that both scans saw the same rows.
        first_k = pa.array([self.grid.slice_k, self.grid.overall_k], pa.int32())
        parent_k = first_k.take((numbers(finest, "slicing") == 0).astype(int))
        parents = first.filter(first["k"].is_valid())
        parents = parents.append_column(SPLIT_K, parents["k"])
        parts = with_columns(finest, parent_k=parent_k)
        distinct = buckets.union(buckets.like(parents), buckets.like(parts))
        distinct = distinct.map(replace_with_parts, buckets.columns)

        def parts_of(splits: State) -> State:
            self.grid.splits.append(splits)
            return buckets.like(parts_from(finest, splits.collect(), names, self.schema))

        return self.split_while_needed(buckets, choose, parts_of), distinct
