"""The sums of each series: their state, their means over the series, and the worst of them.

The state has a row for each slice, series and group of clusters. So runs that share series merge
into the report of all their rows.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core import metric
from evalspark.core.arrays import group_members, ignore_float_errors, numbers
from evalspark.core.clusters import GROUP, GROUPS
from evalspark.core.expressions import ZERO, variable
from evalspark.core.keys import keyed, split_slices
from evalspark.core.schemas import columns
from evalspark.core.state import Field, Key, StateSchema
from evalspark.tasks.forecast import sums as s

Settings = Mapping[str, Any]

STATE = "series_by_group"
HISTORY_FAULT = Field("history_fault", "max", variable("history_fault"))
"""Why the series has no scale: one of the next three, or 0."""
CONSTANT, TOO_SHORT, ABSENT = 1.0, 2.0, 3.0
IN_HISTORY = Field("in_history", "max", variable("in_history"))
"""1 if a forecast is for a time before its history ends."""

SERIES, UNSCALED_SERIES, WEIGHT, MASE, RMSSE = MEANS = tuple(
    Field(name, "sum", ZERO)
    for name in ("series_count", "unscaled_count", "series_weight", "mase_sum", "rmsse_sum")
)
"""Sums over the series, which `series_totals` makes."""
TOTALS = pa.schema([(GROUP.name, GROUP.type), *((field.name, field.type) for field in MEANS)])
WORST_SERIES = columns(
    "rank:int series:text rows:long mase rmsse mae mean_error wape wql error_share"
)


def id_names(settings: Settings) -> list[str]:
    return [f"series_{index}" for index in range(len(settings["series"] or ()))]


def are_clusters(settings: Settings) -> bool:
    """Whether each series is a cluster."""
    series, cluster = ({name.lower() for name in settings[n] or ()} for n in ("series", "cluster"))
    return bool(series) and series == cluster


def series_state(settings: Settings) -> StateSchema:
    fields = [metric.WEIGHT, s.ABSOLUTE_LABEL]
    if settings["has_point"]:
        fields += [s.ERROR, s.ABSOLUTE_ERROR]
    if settings["levels"]:
        fields.append(s.mean_pinball(settings["levels"]))
    if settings["has_history"]:
        fields += [s.SCALED_WEIGHT, s.SCALED_ABSOLUTE_ERROR, s.SCALED_SQUARED_ERROR, HISTORY_FAULT]
    keys = [Key(name, pa.string()) for name in id_names(settings)]
    if settings["cluster"]:
        keys.append(GROUP)
    return StateSchema(tuple(fields), tuple(keys))


class _Series:
    """The series of some slices, from rows of their state."""

    def __init__(self, table: pa.Table, names: list[str], settings: Settings) -> None:
        self._table, self._of_row, self.ids = table, None, table
        if not are_clusters(settings):
            self.ids, self._of_row = split_slices(table, [*names, *id_names(settings)])
        self.keys, self.slices = split_slices(self.ids, names)

    def __getitem__(self, name: str) -> np.ndarray:
        """Each series' sum; NaN if the state has none."""
        if name not in self._table.column_names:
            return np.full(len(self.ids), np.nan)
        values = numbers(self._table, name)
        return values if self._of_row is None else np.bincount(self._of_row, values)

    def of_rows(self, values: np.ndarray) -> np.ndarray:
        """From a value for each series, that of each row of the state."""
        return values if self._of_row is None else values[self._of_row]


_SCALED = ("rows", metric.WEIGHT.name, s.SCALED_WEIGHT.name)
_SCALED_ERRORS = (s.SCALED_ABSOLUTE_ERROR.name, s.SCALED_SQUARED_ERROR.name)


def _terms(sums: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """What each series adds to the means. Its weight is the mean weight of its rows."""
    rows, weight, scaled_weight = (sums[name] for name in _SCALED)
    absolute, squared = (np.maximum(sums[name], 0) / scaled_weight for name in _SCALED_ERRORS)
    counts, weight = (rows > 0) & (scaled_weight > 0), weight / rows
    terms = {WEIGHT: weight, MASE: weight * absolute, RMSSE: weight * np.sqrt(squared)}
    return {field.name: np.where(counts, values, 0.0) for field, values in terms.items()}


@ignore_float_errors
def series_totals(table: pa.Table, names: list[str], settings: Settings) -> pa.Table:
    """`TOTALS` for each slice, with a null group, and for each of its groups of clusters.

    The groups' figures are such that all but one add up to the slice's without that group. Where a
    series lies in one group, they are plain sums.
    """
    series = _Series(table, names, settings)
    count = len(series.keys)
    cells = series.of_rows(series.slices) * GROUPS + numbers(table, GROUP.name)
    is_occupied = np.bincount(cells, minlength=count * GROUPS).reshape(count, GROUPS) > 0
    whole: dict[str, np.ndarray] = {field.name: np.zeros(count) for field in MEANS}
    by_group = {field.name: np.zeros((count, GROUPS)) for field in MEANS}
    whole[SERIES.name] += np.bincount(series.slices)
    if settings["has_history"]:
        sums = {name: series[name] for name in (*_SCALED, *_SCALED_ERRORS)}
        whole[UNSCALED_SERIES.name] += np.bincount(series.slices, sums[s.SCALED_WEIGHT.name] == 0)
        terms = lost = _terms(sums)
        if not are_clusters(settings):
            rest = _terms({n: series.of_rows(v) - numbers(table, n) for n, v in sums.items()})
            lost = {name: series.of_rows(terms[name]) - rest[name] for name in terms}
        for name in terms:
            whole[name] = np.bincount(series.slices, terms[name])
            losses = np.bincount(cells, lost[name], count * GROUPS).reshape(count, GROUPS)
            others = np.maximum(is_occupied.sum(axis=1) - 1, 1)
            by_group[name] = losses + ((whole[name] - losses.sum(axis=1)) / others)[:, None]
    owner, group = np.nonzero(is_occupied)
    values: dict[str, Any] = {n: np.append(whole[n], by_group[n][is_occupied]) for n in whole}
    groups = np.append(np.full(count, -1), group)
    values[GROUP.name] = pa.array(groups, GROUP.type, mask=groups < 0)
    return keyed(series.keys, np.append(np.arange(count), owner), TOTALS, values)


@ignore_float_errors
def worst_series(table: pa.Table, names: list[str], settings: Settings) -> dict[str, pa.Table]:
    """By MASE if there is a history. Else by the summed absolute error, or the pinball loss."""
    series = _Series(table, names, settings)
    absolute, pinball = series[s.ABSOLUTE_ERROR.name], series["mean_pinball_sum"]
    loss = np.where(np.isnan(absolute), pinball, absolute)
    mase = series[s.SCALED_ABSOLUTE_ERROR.name] / series[s.SCALED_WEIGHT.name]
    # Those without a MASE follow the others.
    badness = np.where(np.isnan(mase), -1 / np.nan_to_num(loss), mase)
    ids = series.ids.select(id_names(settings))
    picked = [
        _worst(each, badness, ids, settings["worst"]) for each in group_members(series.slices)
    ]
    chosen = np.concatenate([np.empty(0, np.int64), *picked])

    def of(field: Field) -> np.ndarray:
        return series[field.name][chosen]

    slices, weight = series.slices[chosen], of(metric.WEIGHT)
    labels = np.where(of(s.ABSOLUTE_LABEL) > 0, of(s.ABSOLUTE_LABEL), np.nan)
    values = {
        "rank": np.concatenate([chosen[:0], *(np.arange(1, len(each) + 1) for each in picked)]),
        "series": pc.binary_join_element_wise(*ids.take(chosen).columns, ", "),
        "rows": series["rows"][chosen].astype(np.int64),
        "mase": mase[chosen],
        "rmsse": np.sqrt(of(s.SCALED_SQUARED_ERROR) / of(s.SCALED_WEIGHT)),
        "mae": absolute[chosen] / weight,
        "mean_error": of(s.ERROR) / weight,
        "wape": absolute[chosen] / labels,
        "wql": 2 * pinball[chosen] / labels,
        "error_share": loss[chosen] / np.bincount(series.slices, loss)[slices],
    }
    return {"worst_series": keyed(series.keys, slices, WORST_SERIES, values)}


def _worst(members: np.ndarray, badness: np.ndarray, ids: pa.Table, most: int) -> np.ndarray:
    """Some of the members, worst first. Ties go by name."""
    if len(members) > most > 0:
        values = badness[members]
        members = members[values >= np.partition(values, -most)[-most]]
    ranked = ids.take(members).append_column("badness", pa.array(badness[members]))
    order = [("badness", "descending"), *((name, "ascending") for name in ids.column_names)]
    return members[pc.sort_indices(ranked, order).to_numpy()[:most]]
