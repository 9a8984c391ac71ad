"""Hold each column of one profile against the other's."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core import schemas
from evalspark.core.arrays import ignore_float_errors, numbers, with_columns
from evalspark.core.clusters import GROUPS
from evalspark.core.keys import keyed
from evalspark.core.table import ArrowTable
from evalspark.histograms.categories import Categories
from evalspark.inference.cluster_counts import CLUSTER_COUNTS
from evalspark.inference.jackknife import jackknife_table, slice_positions
from evalspark.inference.metrics_table import metrics_table
from evalspark.inputs.features import BOOLEANS
from evalspark.task import Finished, States, Stored, Wanted
from evalspark.tasks.drift.banded import HOLDS, RANGE, Banded, one_band
from evalspark.tasks.drift.category_bands import category_bands
from evalspark.tasks.drift.groups import Column
from evalspark.tasks.drift.ks import has_single_precision, largest_gaps
from evalspark.tasks.drift.metrics import METRICS
from evalspark.tasks.drift.number_bands import number_bands
from evalspark.tasks.drift.profile import Profile
from evalspark.tasks.drift.small_slices import small_slice_warnings
from evalspark.tasks.drift.states import band_sums_in, present_sums
from evalspark.tasks.drift.statistics import SufficientStatistics

DRIFT = {
    "metrics": schemas.METRICS,
    "drift": schemas.columns(
        "band:int holds:text category:text lower upper reference_count:long count:long "
        "reference_share share psi note:text"
    ),
}
KS = "ks"
"""The state of an evaluation that has `ks` as the rows gave it. It is not stored."""
_OF_THE_ROWS = "profile", "profile_by_group"
_OF_THE_REFERENCE = "reference_profile", "reference_profile_by_group"
_NOTES = [None, "new", "vanished", "below the reference", "above the reference"]
_CELLS_AT_ONCE = 200_000


def ks_table(new: Profile, ks: Mapping[str, np.ndarray]) -> pa.Table:
    """With a row for each column and slice, in their order."""
    nothing = np.full((2, len(new.slices)), np.nan)
    value, bound = np.hstack([ks.get(name, nothing) for name in new.columns])
    return with_columns(_pairs(new.slices, range(len(new.columns))), value=value, bound=bound)


@ignore_float_errors
def finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
    keys = states["profile"].keys
    keys = replace(keys, info=replace(keys.info, settings=dict(stored)))
    rows = {name: state.collect() for name, state in states.items() if name != CLUSTER_COUNTS}
    old = None
    if stored["has_reference"]:
        old = Profile.of_reference(keys, rows["reference_profile"], rows.get(_OF_THE_REFERENCE[1]))
    new = Profile.of(keys, rows["profile"], rows.get("profile_by_group"), old)
    lacking = "the reference lists no rows in this slice" if old else "there is no reference"
    old = old.matched_to(keys, new.slices) if old else _nothing_like(new)
    ids = stored["stated_ids"]
    if ids is None:
        ids = new.ids & old.ids if stored["has_reference"] else new.ids
    ids = [name for name in new.columns if name in ids]

    ks = _ks(old, new, rows.get(KS))
    ks[:, [name in ids for name in new.columns]] = np.nan
    bands = _bands(old, new, rows.get("band_counts"), ids, stored)
    parts: dict[str, list[pa.Table]] = {"metrics": [], "drift": []}
    for columns, models in _batches(
        bands, len(new.slices) * (GROUPS if old.groups or new.groups else 1)
    ):
        statistics = SufficientStatistics(columns, old, new, ks[:, models].reshape(2, -1), lacking)
        pairs = _pairs(new.slices, models)
        parts["metrics"].append(metrics_table(pairs, METRICS, statistics))
        parts["drift"].append(_drift_table(pairs, statistics))
        if new.groups:
            parts.setdefault("jackknife", []).append(
                jackknife_table(pairs, statistics.uncertainties)
            )
    tables = {name: pa.concat_tables(each) for name, each in parts.items()}
    # An evaluation's profile is as it will be stored. A merge's may have become too long.
    tables |= new.tables() if "merged" in stored else _among(rows, _OF_THE_ROWS)
    tables |= _among(rows, (*_OF_THE_REFERENCE, "band_counts"))
    public = {name: ArrowTable(keys.to_public_columns(table)) for name, table in tables.items()}
    findings = {"ids": ids, "id_columns": sorted(new.ids)}
    return Finished(public, findings=findings, warnings=small_slice_warnings(new))


def _among(tables: Mapping[str, pa.Table], names: Iterable[str]) -> dict[str, pa.Table]:
    return {name: tables[name] for name in names if name in tables}


def _nothing_like(new: Profile) -> Profile:
    """A reference without rows."""
    empty: dict[str, Column] = {name: Categories() for name in new.columns}
    nothing = Profile(new.keys, new.slices[:1], np.zeros((1, 1)), np.zeros(1), empty)
    return nothing.matched_to(new.keys, new.slices)


def _ks(old: Profile, new: Profile, counted: pa.Table | None) -> np.ndarray:
    """The values and the bounds, for each column and slice. A merge has only the stored ranges."""
    ks = np.full((2, len(new.columns), len(new.slices)), np.nan)
    if counted is not None:
        return np.array([numbers(counted, name) for name in ("value", "bound")]).reshape(ks.shape)
    for model, name in enumerate(new.columns if old.totals.any() else ()):
        sides = zip(old.ranges(name), new.ranges(name), strict=True)
        pairs = [(before.buckets, now.buckets) for before, now in sides]
        single = has_single_precision(*pairs[0])
        ks[:, model] = np.hstack([largest_gaps(*pair, single)[:2] for pair in pairs])
    return ks


def _bands(
    old: Profile, new: Profile, band_counts: pa.Table | None, ids: list[str], stored: Stored
) -> Iterator[tuple[str, Banded]]:
    old_kinds, sums = stored["reference_kinds"] or {}, None
    if band_counts is not None:
        owner = slice_positions(band_counts, new.slices)
        sums = band_sums_in(band_counts, owner, len(new.columns), len(new.slices))
    for model, (name, column) in enumerate(new.columns.items()):
        before: Any = old.columns[name]
        if name in ids:
            yield name, one_band(present_sums(before), present_sums(column))
        elif isinstance(column, Categories):
            has_booleans = BOOLEANS in (old_kinds.get(name), stored["kinds"][name])
            groups = [side.groups.cells[name] if side.groups else None for side in (old, new)]
            yield name, category_bands(before, column, has_booleans, groups)
        else:
            counts = present_sums(column)[..., None] if sums is None else sums[:, model]
            yield name, number_bands(old.ranges(name), counts)


def _batches(
    bands: Iterable[tuple[str, Banded]], cells_of_a_band: int
) -> Iterator[tuple[dict[str, Banded], range]]:
    """Consecutive columns and their numbers. Formulas cost as much for one as for hundreds."""
    batch, start, width = dict[str, Banded](), 0, 0
    for name, banded in bands:
        if batch and max(width, banded.width) * cells_of_a_band * len(batch) > _CELLS_AT_ONCE:
            yield batch, range(start, start + len(batch))
            batch, start, width = {}, start + len(batch), 0
        batch[name], width = banded, max(width, banded.width)
    yield batch, range(start, start + len(batch))


def _pairs(slices: pa.Table, models: range) -> pa.Table:
    """The key columns of each slice of these columns."""
    pairs = slices.take(np.tile(np.arange(len(slices)), len(models)))
    return pairs.add_column(0, "model", [np.array(models, np.int32).repeat(len(slices))])


def _drift_table(keys: pa.Table, f: SufficientStatistics) -> pa.Table:
    """Without the bands that are empty on both sides."""
    at = pair, band = np.nonzero(f.old + f.new)
    lower, upper = f.per_band("lower", np.nan)[at], f.per_band("upper", np.nan)[at]
    is_new = (f.old[at] == 0) & f.old.any(axis=1)[pair]
    is_outside = is_new & (f.holds[at] == RANGE) & (np.isinf(lower) != np.isinf(upper))
    notes = np.where(is_outside, 3 + np.isinf(upper), is_new + 2 * (f.new[at] == 0))
    is_missing = band == f.holds.shape[1] - 1
    values = {
        "band": np.where(is_missing, f.widths[pair], band) + 1,
        "holds": pa.array(HOLDS).take(f.holds[at]),
        "category": pa.array(f.per_band("category", None)[at], pa.string()),
        "lower": lower,
        "upper": upper,
        "reference_count": f.old[at].astype(np.int64),
        "count": f.new[at].astype(np.int64),
        "reference_share": f.old_share[at],
        "share": f.share[at],
        "psi": f.shift.psi_parts[at],
        "note": pa.array(_NOTES, pa.string()).take(notes),
    }
    return keyed(keys, pair, DRIFT["drift"], values)
