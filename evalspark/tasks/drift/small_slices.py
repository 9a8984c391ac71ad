"""Leave out the slices of so few rows that their names and counts would describe a person."""

from dataclasses import replace
from itertools import compress

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers
from evalspark.core.info import slicing_name
from evalspark.core.keys import Keys
from evalspark.engines.state import State
from evalspark.histograms.sums import FEWEST_ROWS
from evalspark.inference.jackknife import slice_positions
from evalspark.task import States, Stored
from evalspark.tasks.drift.profile import Profile, has_period, slice_labels
from evalspark.tasks.drift.states import OF_THE_REFERENCE, sorted_slices


def without_small_slices(states: States, stored: Stored) -> States:
    """A slice stays, in all its periods, if it has enough rows now or had them in the reference."""
    keys = states["profile"].keys
    if not keys.info.slicings:
        return states
    keys = replace(keys, info=replace(keys.info, settings=dict(stored)))
    slices, sizes = _sizes(states["profile"], "rows", keys)
    labels = slice_labels(keys, slices)
    common = {frozenset(), *compress(labels, sizes >= FEWEST_ROWS)}
    if "reference_profile" in states:
        before, sizes = _sizes(states["reference_profile"], OF_THE_REFERENCE + "rows", keys)
        common.update(compress(slice_labels(keys, before), sizes >= FEWEST_ROWS))
    small = slices.filter(pa.array([label not in common for label in labels]))
    if not len(small):
        return states
    tables = {name: state.collect() for name, state in states.items()}
    return {
        name: states[name].like(table.filter(slice_positions(table, small) < 0))
        for name, table in tables.items()
    }


def _sizes(profile: State, column: str, keys: Keys) -> tuple[pa.Table, np.ndarray]:
    """The slices and their rows, which are the same for every compared column."""
    rows = profile.select([column]).of_model(0).collect()
    slices, owner = sorted_slices(rows, keys)
    return slices, np.bincount(owner, np.nan_to_num(numbers(rows, column)))


def small_slice_warnings(new: Profile) -> list[str]:
    """For each slicing whose slices do not hold all the rows."""
    rows = np.bincount(
        numbers(new.slices, "slicing"), new.totals[0], len(new.keys.info.slicings) + 1
    )
    lacking = {
        slicing_name(names): int(rows[0] - listed)
        for names, listed in zip(new.keys.info.slicings, rows[1:], strict=True)
        if listed < rows[0] and not has_period(new.keys, names)
    }
    return [
        f"The slices of {name} leave out {count:,} of the rows, which count only in the whole. "
        f"A run lists no slice of fewer than {FEWEST_ROWS} rows, since it could single a person "
        "out. Slice by a coarser column to see them."
        for name, count in lacking.items()
    ]
