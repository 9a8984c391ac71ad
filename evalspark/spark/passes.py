"""The scans after the first: refine the grid, or sort for exact results."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import count

import pyarrow as pa
from pyspark.sql import DataFrame

from evalspark.core import splitting
from evalspark.core.binary import exact, refine
from evalspark.core.buckets import PLACE
from evalspark.spark import transfer
from evalspark.spark.binary_scan import BinaryScan
from evalspark.spark.shipping import Batches, map_partitions
from evalspark.spark.slices import joined
from evalspark.spark.state import State
from evalspark.spec.binary import BinarySettings
from evalspark.spec.errors import changed_input

RANGE_VALUES = 100_000
"""Values in one score range. Spark builds up to 128 lists at once, outside its memory manager."""
DRIVER_VALUES = 4_000_000
_PARTITION_VALUES = 2_000_000


def split_while_needed(
    buckets: State,
    choose: Callable[..., pa.Table],
    scan: Callable[[State], DataFrame],
    apart: Sequence[str] = (),
) -> State:
    """Rescan and split the buckets that `choose(buckets, names, attempt=)` picks, until it stops.

    `apart` names further columns that keep a slice's buckets apart.
    """

    def replace(table: pa.Table, names: list[str]) -> pa.Table:
        return splitting.replaced(table, [*names, *apart])

    columns = buckets.columns
    for attempt in count():
        step = partial(choose, attempt=attempt)
        splits = buckets.map(step, columns.append(splitting.SPLIT_K)).settled()
        if not splits.count():
            break
        parts = buckets.like(scan(splits)).settled()
        buckets = buckets.union(splits, parts).map(replace, columns).settled()
    return buckets


def refined(buckets: State, scan: BinaryScan, settings: BinarySettings, for_sorting: bool) -> State:
    """Split buckets until the tolerance holds and, `for_sorting`, each fits a score range."""
    most_rows = _range_rows(scan) if for_sorting else None
    choose = partial(refine.splits, settings=settings, most_rows=most_rows)
    return split_while_needed(buckets, choose, scan.split)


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
    members = plan.select([*PLACE.names, "part"], present="part")
    lists = scan.ranges(members, math.ceil(values / _PARTITION_VALUES))
    lists = joined(lists, ranges.lookup, [*names, "part"], "inner")
    if plan.local is not None and values <= DRIVER_VALUES:
        condensed = plan.like(exact.condense(transfer.collect(lists), names, settings))
    else:
        condensed = plan.like(
            map_partitions(lists, condense, buckets.keys.inner(columns))
        ).settled()
    if condensed.total("rows") != plan.total("owed"):  # a whole range brought no rows back
        raise changed_input()
    return finished.union(condensed)


def _range_rows(scan: BinaryScan) -> int:
    return max(RANGE_VALUES // len(scan.listed), 1)
