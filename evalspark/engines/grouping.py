"""Count a state and its part for each group of clusters, in one scan."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import ignore_float_errors, numbers, with_columns
from evalspark.core.buckets import cell_numbers, cells
from evalspark.core.clusters import GROUP, GROUP_OF_ROW, GROUPS, by_group, grouped_name
from evalspark.core.keys import split_slices
from evalspark.core.schemas import columns
from evalspark.core.state import Field, StateSchema
from evalspark.engines.dataset import Dataset
from evalspark.engines.scan import Grid, Scan, Units
from evalspark.engines.state import State

_OVERALL_K, _FEW_SLICES_K, _MANY_SLICES_K = 4, 4, 2
_TOO_CROWDED, _FINE_ENOUGH = 0.3, 0.1
_FEWEST_ROWS = 100
_MOST_CELLS = 8_000_000
_NEEDED = columns("overall_k:int slice_k:int")


class Counted(NamedTuple):
    """`by_group` has only valid rows, and is None without clusters."""

    whole: State
    by_group: State | None = None

    def named(self, name: str) -> dict[str, State]:
        """As states of a task."""
        return {name: self.whole} | ({grouped_name(name): self.by_group} if self.by_group else {})


def count_by_group(
    data: Dataset,
    scan: Scan,
    schema: StateSchema,
    grid: Grid | None = None,
    checks: Sequence[Field] = (),
) -> Counted:
    """As `Dataset.aggregate`, for a scan that has `cluster`. The groups get a coarser grid."""
    scan = scan.deriving(**{GROUP.name: GROUP_OF_ROW})
    checked = replace(schema, fields=(*schema.fields, *checks))
    if grid is None:
        both = data.aggregate(scan, by_group(schema), checks=checks)
        whole = both.map(checked.added, checked.columns)
    else:
        both = data.aggregate(scan, schema, replace(grid, group_ks=_group_ks(scan, grid)), checks)
        whole = both.select(checked.columns.names, absent=GROUP.name)
    grouped = both.select(by_group(schema).columns.names, present=GROUP.name)
    return Counted(whole.materialize(scan.has_few_slices), grouped)


def count_by_group_and_unit(
    data: Dataset, scan: Scan, schema: StateSchema, units: Units
) -> tuple[Counted, State]:
    """The same without a grid, and from the same scan the state of each unit."""
    scan = scan.deriving(**{GROUP.name: GROUP_OF_ROW})
    both, by_unit = data.aggregate_with_units(scan, by_group(schema), units)
    whole = both.map(schema.added, schema.columns).materialize(scan.has_few_slices)
    return Counted(whole, both.select(both.columns.names, present=GROUP.name)), by_unit


def with_fine_groups(
    data: Dataset, scan: Scan, schema: StateSchema, grid: Grid, counted: Counted
) -> Counted:
    """Count the groups again if the scores lie so close that their grid hides the order."""
    if counted.by_group is None:
        return counted
    first = _group_ks(scan, grid)
    needed = counted.whole.map(partial(_needed_ks, first=first), _NEEDED).collect()
    overall_k, slice_k = (
        max(k, *needed[name].to_pylist()) for k, name in zip(first, _NEEDED.names, strict=True)
    )
    cells_at_finest = GROUPS * counted.whole.count()
    if counted.whole.total("rows") > _MOST_CELLS:
        while slice_k > first[1] and cells_at_finest >> (grid.slice_k - slice_k) > _MOST_CELLS:
            slice_k -= 1
    if (overall_k, slice_k) == first:
        return counted
    finer = replace(grid, group_ks=(overall_k, slice_k))
    return counted._replace(by_group=count_by_group(data, scan, schema, finer).by_group)


def _group_ks(scan: Scan, grid: Grid) -> tuple[int, int]:
    slice_k = _FEW_SLICES_K if scan.has_few_slices else _MANY_SLICES_K
    return grid.group_ks or (min(_OVERALL_K, grid.overall_k), min(slice_k, grid.slice_k))


@ignore_float_errors
def _needed_ks(buckets: pa.Table, names: list[str], first: tuple[int, int]) -> pa.Table:
    """For each slice, the resolution that its groups need.

    Crowding is the chance that two rows share a group's bucket, though the report tells them apart.
    """
    keys, slices = split_slices(buckets, names)
    is_overall, rows = numbers(keys, "slicing") == 0, numbers(buckets, "rows").astype(float)
    totals = np.bincount(slices, rows)
    needed, limit = np.where(is_overall, *first), _TOO_CROWDED
    waiting, (k, key) = totals >= _FEWEST_ROWS, cells(buckets)
    ties = np.bincount(slices, rows * rows)
    numbered = pa.table({"slice": slices, "cut": buckets["cut"]})
    while waiting.any():
        shift = np.maximum(k - needed[slices], 0)
        coarse = cell_numbers(numbered, ["slice"], k - shift, key >> shift)
        crowding = (
            np.bincount(slices, rows * np.bincount(coarse, rows)[coarse]) - ties
        ) / totals**2
        waiting &= crowding > limit
        needed, limit = needed + waiting, _FINE_ENOUGH
    return with_columns(keys, overall_k=needed * is_overall, slice_k=needed * ~is_overall)
