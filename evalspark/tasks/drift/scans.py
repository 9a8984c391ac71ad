"""The scans of one side's rows. Their histograms hold rows' values, and are never stored."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.clusters import GROUP
from evalspark.core.errors import InputError, changed_input, prefixed
from evalspark.core.keys import Keys
from evalspark.engines.state import State
from evalspark.histograms.counting import (
    ColumnCounter,
    CountingRule,
    Distribution,
    distribution_state,
    distributions_of,
)
from evalspark.histograms.numbers import Histogram
from evalspark.histograms.refining import refined
from evalspark.inputs.features import NUMBERS, TEXT, Feature
from evalspark.inputs.rows import Rows
from evalspark.tasks.drift.groups import Groups
from evalspark.tasks.drift.ids import look_like_ids
from evalspark.tasks.drift.number_bands import Ranges, sums_between_cuts
from evalspark.tasks.drift.profile import Profile, anonymous, category_rule
from evalspark.tasks.drift.states import slice_totals, sorted_slices

MOST_GROUP_CELLS = 50_000_000
"""The sums that a scan with clusters may hold by default, over all columns and slices."""

Features = Mapping[str, Feature]


@dataclass(frozen=True)
class Counted:
    """Some of a side's columns.

    band_sums: of the columns of numbers, their `sums_between_cuts` of any reference.
    """

    profile: Profile
    histograms: dict[str, Histogram]
    band_sums: dict[str, np.ndarray]


class Scans:
    """`prefix` says in a message which side it is about."""

    def __init__(self, rows: Rows, is_limited: bool, prefix: str = "") -> None:
        self.rows, self._prefix, self._features = rows, prefix, dict[str, Feature]()
        self._most_cells = MOST_GROUP_CELLS if is_limited else math.inf
        self._first: tuple[pa.Table, np.ndarray, np.ndarray] | None = None

    def counted(self, features: Features, old: Profile | None = None) -> Counted:
        """One scan; and more where a histogram is too coarse, or clusters need bands from it."""
        self._features |= features
        rules = {name: _rule(old, name, feature) for name, feature in features.items()}
        has_bands = all(rule.cuts is None or len(rule.cuts) for rule in rules.values())
        has_groups = self.rows.cluster is not None
        columns, grouped = self._scan(features, rules, has_groups and has_bands)
        assert self._first is not None
        keys, (slices, totals, invalid) = self.keys(features), self._first
        reference, band_sums = old.matched_to(keys, slices) if old else None, {}
        for name, column in columns.items():
            if isinstance(column, Histogram) and reference:
                band_sums[name] = sums_between_cuts(column, reference.ranges(name))
                columns[name] = column.without_cuts()

        names = list(columns)
        columns |= zip(names, refined([*columns.values()], partial(self._cut, names)), strict=True)
        histograms = {name: each for name, each in columns.items() if isinstance(each, Histogram)}
        ids = frozenset(name for name in histograms if self._are_ids(name, histograms[name], old))
        stored = {name: anonymous(column) for name, column in columns.items()}
        profile = Profile(keys, slices, totals, invalid, stored, ids)
        if has_groups:
            profile = replace(profile, groups=self._groups(profile, rules, reference, grouped))
        return Counted(profile, histograms, band_sums)

    def recounted(self, cuts: Mapping[str, np.ndarray]) -> dict[str, Any]:
        """The histograms of these columns of numbers, with other cuts."""
        rules = {name: CountingRule(each.tolist()) for name, each in cuts.items()}
        return self._scan({name: self._features[name] for name in cuts}, rules)[0]

    def keys(self, features: Features) -> Keys:
        """With the settings that a `Profile` reads."""
        keys, kinds = self.rows.keys(features), {name: each.kind for name, each in features.items()}
        return replace(
            keys, info=replace(keys.info, settings={**self.rows.settings, "kinds": kinds})
        )

    def _cut(self, names: Sequence[str], cuts: Mapping[int, np.ndarray]) -> list[Distribution]:
        return list(self.recounted({names[at]: each for at, each in cuts.items()}).values())

    def _are_ids(self, name: str, column: Histogram, old: Profile | None) -> bool:
        def as_categories() -> Any:
            feature = replace(self._features[name], kind=TEXT)
            return self._scan({name: feature}, {name: _rule(None, name, feature)})[0][name]

        were_ids = old is not None and old.spelling(name) in old.ids
        return look_like_ids(name, column.fine, were_ids, as_categories)

    def _groups(
        self,
        profile: Profile,
        rules: Mapping[str, CountingRule],
        reference: Profile | None,
        grouped: pa.Table | None,
    ) -> Groups:
        """Numbers are kept in the bands of the reference, or in their own if it has none."""
        bands, rules = dict[str, Sequence[Ranges]](), dict(rules)
        for name, rule in rules.items():
            if rule.cuts is not None and len(rule.cuts) and reference:
                theirs = reference.ranges(name)
                bands[name] = [each if len(each.edges) else theirs[0] for each in theirs]
            elif rule.cuts is not None:
                bands[name] = profile.ranges(name)
                rules[name] = CountingRule(_all_cuts(bands[name]))
        if grouped is None:
            _, grouped = self._scan({name: self._features[name] for name in rules}, rules, True)
        groups = Groups.of(grouped, profile.slices, profile.columns)
        cells = {n: groups.cells[n].by_band(each, profile.ranges(n)) for n, each in bands.items()}
        return replace(groups, cells={**groups.cells, **cells})

    def _scan(
        self, features: Features, rules: Mapping[str, CountingRule], has_groups: bool = False
    ) -> tuple[dict[str, Distribution], Any]:
        """Each column's counts, and any rows of the groups."""
        with prefixed(self._prefix):
            state, grouped = self._state(features, list(rules.values()), has_groups), None
            if has_groups:
                grouped = state.select(state.columns.names, present=GROUP.name).collect()
                state = state.select(state.columns.names, absent=GROUP.name)
            if self._first is None:
                self.rows.verify(state.of_model(0))
            table = state.collect()
            slices, owner = sorted_slices(table, state.keys)
            totals, invalid = slice_totals(table, owner, len(slices))
            self._first = self._first or (slices, totals, invalid)
            if not np.array_equal(totals[0], self._first[1][0]):
                raise changed_input()
        columns = distributions_of(table, owner, list(rules.values()))
        return dict(zip(features, columns, strict=True)), grouped

    def _state(self, features: Features, rules: Sequence[CountingRule], has_groups: bool) -> State:
        rows = self.rows
        scan = rows.scan_of(features, {}, {"value": [each.value for each in features.values()]})
        most = math.inf if rows.max_slices is None else rows.max_slices
        too_many = (
            f"There are more than {most:,} slices, for each of {len(rows.models):,} columns. Slice "
            "by coarser columns or periods, compare fewer columns at a time, or raise max_slices."
        )
        if sum(scan.sampled_slices) > most:
            raise InputError(too_many)
        most_cells = self._most_cells if has_groups else None
        counter = ColumnCounter(scan.keys, rules, rows.is_weighted, most, too_many, most_cells)
        schema = distribution_state(rows.is_weighted, has_groups)
        # A few threads' results are added up as they are read, which is quicker.
        output = schema.columns if rows.data.engine.name == "local" else schema
        state = rows.data.map(rows.with_clusters(scan) if has_groups else scan, counter, output)
        state = state if state.in_memory else state.like(state.collect())
        if rows.slices.slicings and state.slice_count() // len(features) - 1 > most:
            raise InputError(too_many)
        return state


def _rule(old: Profile | None, name: str, feature: Feature) -> CountingRule:
    """New rows are counted so that they fit the reference's bands exactly."""
    if feature.kind != NUMBERS:
        return category_rule(old, name)._replace(is_numeric=feature.column.is_numeric)
    return CountingRule(_all_cuts(old.ranges(name)) if old else [])


def _all_cuts(slices: Sequence[Ranges]) -> list[float]:
    return np.unique(np.concatenate([each.cuts for each in slices])).tolist()
