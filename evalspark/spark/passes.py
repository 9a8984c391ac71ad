"""The scans after the first: refine the grid, or sort for exact results."""

import math
from collections.abc import Iterator
from functools import partial
from itertools import count

import pyarrow as pa

from evalspark.core.binary import exact, refine
from evalspark.spark import transfer
from evalspark.spark.binary_scan import BinaryScan
from evalspark.spark.shipping import Batches, map_partitions
from evalspark.spark.slices import joined
from evalspark.spark.state import State
from evalspark.spec.binary import BinarySettings

RANGE_VALUES = 100_000
"""Values in one score range. Spark builds up to 128 lists at once, outside its memory manager."""
DRIVER_VALUES = 4_000_000
_PARTITION_VALUES = 2_000_000


def refined(buckets: State, scan: BinaryScan, settings: BinarySettings, for_sorting: bool) -> State:
    """Split buckets until the tolerance holds and, `for_sorting`, each fits a score range."""
    most_rows = _range_rows(scan) if for_sorting else None
    columns = buckets.columns
    for attempt in count():
        choose = partial(refine.splits, settings=settings, attempt=attempt, most_rows=most_rows)
        splits = buckets.map(choose, columns.append(pa.field("split_k", pa.int32()))).settled()
        if not splits.count():
            break
        parts = buckets.like(scan.split(splits)).settled()
        buckets = buckets.union(splits, parts).map(refine.replaced, columns).settled()
    return buckets


def sorted_exactly(buckets: State, scan: BinaryScan, settings: BinarySettings) -> State:
    """Buckets with nothing open. See `core.binary.exact`."""
    plan_step = partial(exact.plan, settings=settings, most_rows=_range_rows(scan))
    plan = buckets.map(plan_step, exact.plan_columns(settings)).settled()
    columns, names = exact.condensed_columns(settings), buckets.keys.names
    finished = plan.select(columns.names, present="kept")
    values = plan.total("owed") * len(scan.listed)
    if not values:
        return finished

    def condense(batches: Batches) -> Iterator[pa.Table]:
        for batch in batches:
            yield exact.condense(pa.Table.from_batches([batch]), names, settings)

    ranges = plan.select(exact.range_columns(settings).names, present="owed")
    lists = scan.ranges(plan, math.ceil(values / _PARTITION_VALUES))
    lists = joined(lists, ranges.lookup, [*names, "part"], "inner")
    if plan.local is not None and values <= DRIVER_VALUES:
        return finished.union(plan.like(exact.condense(transfer.collect(lists), names, settings)))
    condensed = plan.like(map_partitions(lists, condense, buckets.keys.inner(columns)))
    return finished.union(condensed if plan.local is None else condensed.settled())


def _range_rows(scan: BinaryScan) -> int:
    return max(RANGE_VALUES // len(scan.listed), 1)
