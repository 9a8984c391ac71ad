"""The jackknife over the 32 groups of clusters: how a figure moves when each is left out.

The table `jackknife` keeps those deviations for every estimate. Any two estimates, of other models,
slices or runs, have the same clusters in the same groups, so it tells how their difference varies.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import filtered, numbers, stacked, with_columns
from evalspark.core.clusters import GROUP, GROUPS, SKETCH, UNCLUSTERED, by_group
from evalspark.core.keys import group_numbers, keyed, split_slices
from evalspark.core.schemas import columns
from evalspark.core.state import UFUNCS, StateSchema
from evalspark.inference.cluster_counts import sketched_clusters
from evalspark.inference.intervals import Uncertainty

FEWEST_CLUSTERS = 10
TOO_FEW_CLUSTERS = f"no interval: there are fewer than about {FEWEST_CLUSTERS} clusters"
ONE_GROUP_DECIDES = "no interval: it rests on too few of the clusters"

_DEVIATIONS = [f"jackknife_{group}" for group in range(GROUPS)]
SPREAD = columns(
    " ".join(["jackknife_freedom", "jackknife_units", "jackknife_jitter", *_DEVIATIONS])
)
JACKKNIFE = pa.schema([("metric", pa.string()), *SPREAD])


def slice_positions(rows: pa.Table, keys: pa.Table) -> np.ndarray:
    """For each row, the row of `keys` that it equals in those columns; -1 if there is none."""
    groups = group_numbers(stacked([keys, rows], keys.schema))
    position = np.full(groups.max(initial=0) + 1, -1)
    position[groups[: keys.num_rows]] = np.arange(keys.num_rows)
    return position[groups[keys.num_rows :]]


def split_groups(table: pa.Table) -> tuple[pa.Table, pa.Table | None]:
    """The union of a state and its grouped state, apart again. The second is None if absent."""
    if GROUP.name not in table.column_names:
        return table, None
    has_group = table[GROUP.name].is_valid().to_numpy()
    whole = table.drop_columns([GROUP.name, SKETCH.name, UNCLUSTERED.name])
    return filtered(whole, ~has_group), filtered(table, has_group)


class Jackknife:
    """The groups of the slices in `keys`. Arrays have a row for each slice, and end in the groups.

    `slices` has the row of `keys` for each row of the `grouped` state, if that is known.
    """

    def __init__(self, keys: pa.Table, grouped: pa.Table, slices: np.ndarray | None = None) -> None:
        if slices is None:
            slices = slice_positions(grouped, keys)
            grouped, slices = grouped.filter(slices >= 0), slices[slices >= 0]
        self.keys, self._grouped = keys, grouped
        self._cells = slices * GROUPS + numbers(grouped, GROUP.name)
        self.rows = self.totals("rows")
        self.occupied = self.rows > 0
        self.groups = self.occupied.sum(axis=1)
        self.clusters = sketched_clusters(grouped, slices, len(keys))
        # The sketch may take two clusters for one.
        self.has_too_few = (self.clusters < FEWEST_CLUSTERS - 1) | (self.groups < 2)

    def of_slices(self, slices: np.ndarray) -> "Jackknife":
        """For figures of which a slice has several, such as one for each class. No `totals`."""
        taken = copy(self)
        taken.keys = self.keys.take(slices)
        for name in ("rows", "occupied", "groups", "clusters", "has_too_few"):
            setattr(taken, name, getattr(self, name)[slices])
        return taken

    def totals(self, name: str) -> np.ndarray:
        """Each group's sum of a field."""
        values = np.nan_to_num(numbers(self._grouped, name))
        totals = np.bincount(self._cells, values, len(self.keys) * GROUPS)
        return totals.astype(float, copy=False).reshape(-1, GROUPS)

    def arranged(self, keys: pa.Table, values: Any) -> np.ndarray:
        """From a value for each row of `keys`, which are those of `without_each_group`."""
        arranged = np.full((len(self.keys), GROUPS), np.nan)
        slices = slice_positions(keys, self.keys)
        arranged[slices, numbers(keys, GROUP.name)] = np.broadcast_to(np.ravel(values), len(slices))
        return arranged

    def of_replicates(self, values: np.ndarray, units: Any = np.inf) -> Uncertainty:
        """From the figure without each group. One that grows with the rows must be rescaled."""
        occupied, groups = self._along(self.occupied, values), self._along(self.groups, values)
        mean = np.where(occupied, values, 0.0).sum(axis=-1, keepdims=True) / groups
        deviations = np.where(occupied, mean - values, 0.0)
        deviations[np.abs(deviations) <= 1e-13 * np.abs(mean)] = 0.0  # only rounding
        deviations *= np.sqrt((groups - 1) / groups)
        return self._uncertainty(deviations, units)

    def of_totals(self, totals: np.ndarray, units: Any = np.inf) -> Uncertainty:
        """From each group's sum of its rows' influence on the figure."""
        share = self.rows / self.rows.sum(axis=1, keepdims=True)
        # Leaving a group out moves the figure by its excess, over the share of rows that remain.
        scale = np.sqrt(1 - 1 / self.groups[:, None]) / (1 - share)
        deviations = totals - self._along(share, totals) * totals.sum(axis=-1, keepdims=True)
        deviations[_squared_length(deviations) <= 1e-26 * _squared_length(totals)] = 0.0
        deviations *= self._along(scale, totals)
        return self._uncertainty(deviations, units)

    def _uncertainty(self, deviations: np.ndarray, units: Any) -> Uncertainty:
        deviations[self.has_too_few] = np.nan
        variance = _squared_length(deviations)
        units = np.fmin(self._along(self.clusters, deviations)[..., 0], units)
        freedom = np.broadcast_to(
            self._along(self.groups, deviations)[..., 0] - 1.0, variance.shape
        )
        return Uncertainty(
            np.where(np.isinf(variance), np.nan, variance), freedom, units, deviations
        )

    @staticmethod
    def _along(figure: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A figure of each slice, or of each slice and group, shaped to go with the values."""
        width = figure.shape[1] if figure.ndim > 1 else 1
        return figure.reshape(len(figure), *[1] * (values.ndim - 2), width)


class GroupedMean(NamedTuple):
    """A weighted mean or a proportion, from each group's part in its `totals` and `weights`.

    Only the groups with some weight count towards the degrees of freedom.
    """

    jackknife: Jackknife
    totals: np.ndarray
    weights: np.ndarray
    units: Any = np.inf

    def uncertainty(self) -> Uncertainty:
        total, weight = (each.sum(axis=1, keepdims=True) for each in (self.totals, self.weights))
        mean, freedom = total / weight, (self.weights > 0).sum(axis=1) - 1.0
        excess = self.totals - mean * self.weights
        excess[np.abs(excess) <= 1e-12 * np.abs(self.totals)] = 0.0  # only rounding
        replicates = np.where(freedom[:, None] > 0, mean - excess / (weight - self.weights), np.nan)
        # While some groups have no weight, few clusters have any, and those seldom share a group.
        units = np.where(freedom < GROUPS / 2, np.fmin(freedom + 1, self.units), self.units)
        return self.jackknife.of_replicates(replicates, units)._replace(freedom=freedom)


def _squared_length(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("...g,...g->...", vectors, vectors)


def without_each_group(grouped: pa.Table, names: list[str], schema: StateSchema) -> pa.Table:
    """For each slice and group, the state of all other groups, with that group as one more key.

    `schema` is that of the state itself, whose rows must be added up within each group.
    """
    if schema.recentred:
        grouped = schema.recentred(grouped, names)
    if schema.on_grid:
        grouped = _on_common_grid(grouped, names, schema)
    cells, cell_of_row = split_slices(grouped, [*names, *schema.cell_names])
    group, slices = numbers(grouped, GROUP.name), group_numbers(cells.select(names))
    is_filled, is_occupied = np.zeros((2, len(cells), GROUPS), bool)
    is_filled[cell_of_row, group] = is_occupied[slices[cell_of_row], group] = True
    remains = is_occupied[slices] & (is_filled.sum(axis=1, keepdims=True) > is_filled)
    cell, left_out = np.nonzero(remains)
    fields = {GROUP.name: pa.array(left_out, GROUP.type)}
    for name, way in schema.ways.items():
        # The groups before and those after. Subtracting would lose light groups beside heavy ones.
        values = np.full((len(cells), GROUPS + 2), 0.0 if way == "sum" else np.nan)
        values[cell_of_row, group + 1] = numbers(grouped, name)
        combine = UFUNCS[way]
        before = combine.accumulate(values, axis=1)[:, :-2]
        after = combine.accumulate(values[:, ::-1], axis=1)[:, ::-1][:, 2:]
        others = combine(before, after)[remains]
        fields[name] = pa.array(others, from_pandas=True).cast(grouped[name].type)
    return with_columns(cells.take(cell), **fields)


def common_cells(grouped: pa.Table, slices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bucket's k and key on the coarsest grid of its slice. Merged runs may have several."""
    k, key = (numbers(grouped, name).astype(np.int64) for name in ("k", "key"))
    if not len(k) or k.min() == k.max():
        return k, key
    coarsest = np.full(slices.max() + 1, k.max())
    for level in np.flatnonzero(np.bincount(k))[::-1]:
        coarsest[slices[k == level]] = level
    return coarsest[slices], key >> (k - coarsest[slices])


def _on_common_grid(grouped: pa.Table, names: list[str], schema: StateSchema) -> pa.Table:
    k, key = common_cells(grouped, group_numbers(grouped.select(names)))
    return by_group(schema).added(with_columns(grouped, k=k, key=key), names)


def jackknife_table(keys: pa.Table, uncertainties: Mapping[str, Uncertainty]) -> pa.Table:
    """A row for each slice and metric that has a variance."""
    parts: list[tuple[np.ndarray, ...]] = []
    for each in uncertainties.values():
        owner = np.flatnonzero(~np.isnan(np.ravel(each.variance)))
        parts.append((owner, np.full(len(owner), len(parts)), spread_values(each)[:, owner]))
    if not parts:
        return pa.schema([*keys.schema, *JACKKNIFE]).empty_table()
    owner, metric_numbers, values = (
        np.concatenate(part, axis=-1) for part in zip(*parts, strict=True)
    )
    metrics = pa.array(list(uncertainties), pa.string()).take(metric_numbers)
    return keyed(
        keys, owner, JACKKNIFE, {"metric": metrics, **dict(zip(SPREAD.names, values, strict=True))}
    )


def spread_values(uncertainty: Uncertainty) -> np.ndarray:
    """A matrix row for each of the `SPREAD` columns."""
    shape = np.shape(uncertainty.variance)
    firsts = [
        np.broadcast_to(each, shape).ravel()
        for each in (uncertainty.freedom, uncertainty.units, uncertainty.jitter)
    ]
    return np.vstack([*firsts, uncertainty.deviations.reshape(-1, GROUPS).T])


def stored_uncertainty(rows: pa.Table) -> Uncertainty:
    """From rows with the `SPREAD` columns. A row of nulls gives NaN."""
    freedom, units, jitter, *groups = (numbers(rows, name) for name in SPREAD.names)
    deviations = np.stack(groups, axis=1)
    return Uncertainty(
        np.square(deviations).sum(axis=1) + jitter, freedom, units, deviations, jitter
    )


def spread_of(rows: Sequence[Mapping[str, Any]]) -> Uncertainty:
    """The same from a few rows as dicts. An empty one gives NaN."""
    return stored_uncertainty(pa.Table.from_pylist(list(rows), SPREAD))


def combined(first: Uncertainty, second: Uncertainty, factor: Any = -1.0) -> Uncertainty:
    """Of the first estimate plus `factor` times the second. Their clusters may overlap."""
    deviations = first.deviations + np.asarray(factor)[..., None] * second.deviations
    variance, parts = (
        np.square(deviations).sum(axis=-1),
        (first.variance, factor**2 * second.variance),
    )
    variance = np.where(variance <= 1e-24 * sum(parts), 0.0, variance)
    jitter = first.jitter + factor**2 * second.jitter
    # Welch and Satterthwaite's degrees of freedom, which the same groups cannot raise.
    freedom = sum(parts) ** 2 / (parts[0] ** 2 / first.freedom + parts[1] ** 2 / second.freedom)
    freedom = np.fmin(freedom, np.maximum(first.freedom, second.freedom))
    return Uncertainty(
        variance + jitter, freedom, np.minimum(first.units, second.units), deviations, jitter
    )
