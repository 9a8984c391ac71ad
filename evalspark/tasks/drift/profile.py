"""One side of the comparison as it is stored: each column's counts in each slice.

It has no name and no number that only a few rows share. A reference of rows is brought into this
form too, so that its report gives the same bands.
"""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arguments import spelled
from evalspark.core.arrays import conformed, fingerprint, numbers, stacked, with_columns
from evalspark.core.errors import InputError
from evalspark.core.info import PERIOD
from evalspark.core.keys import Keys
from evalspark.core.lookup import reference_slicing
from evalspark.core.metric import cached
from evalspark.core.result import Result
from evalspark.histograms.categories import Categories
from evalspark.histograms.counting import CountingRule, Distribution, distributions_of
from evalspark.histograms.numbers import Buckets, Histogram
from evalspark.histograms.overlaps import added, compacted
from evalspark.histograms.ranges import RANGES, anonymous_ranges
from evalspark.histograms.sums import SUM_NAMES
from evalspark.inputs.classes import ClassNames
from evalspark.inputs.features import NUMBERS, common_spellings
from evalspark.tasks.drift import states
from evalspark.tasks.drift.groups import PROFILE_GROUPS, REFERENCE_GROUPS, Column, Groups
from evalspark.tasks.drift.ids import look_like_ids
from evalspark.tasks.drift.number_bands import Ranges

SliceLabel = frozenset[tuple[str, Any]]


def category_rule(old: "Profile | None", name: str) -> CountingRule:
    """The reference's names keep their counts, however many others there are."""
    before = old.columns[old.spelling(name)] if old else None
    known = before.names.to_pylist() if isinstance(before, Categories) else ()
    return CountingRule(known=known, keeps_sample=True)


def anonymous(column: Distribution) -> Column:
    if isinstance(column, Categories):
        column.hide_rare_names()
        return column
    return [*map(Ranges, anonymous_ranges(column))]


@dataclass(frozen=True)
class Profile:
    """`slices` has the key columns after `model`, in order. `totals` and `invalid` follow it.

    ids: the columns of numbers that look like ids.
    groups: None if the rows count as independent.
    """

    keys: Keys
    slices: pa.Table
    totals: np.ndarray
    invalid: np.ndarray
    columns: Mapping[str, Column]
    ids: frozenset[str] = frozenset()
    groups: Groups | None = None

    @classmethod
    def of(
        cls, keys: Keys, state: pa.Table, grouped: pa.Table | None, old: "Profile | None" = None
    ) -> "Profile":
        """From a `profile_state`, of one run or several, and any groups. `old` is the reference."""
        slices, owner = states.sorted_slices(state, keys)
        totals, invalid = states.slice_totals(state, owner, len(slices))
        names, settings = keys.info.models, keys.info.settings
        is_range = state["lowest"].is_valid().to_numpy() & state["shift"].is_null().to_numpy()
        pairs = numbers(state, "model").astype(np.int64) * len(slices) + owner
        ends = state.select(
            [n for n in ("lowest", "highest", *SUM_NAMES) if n in state.column_names]
        )
        ranges = states.ranges_in(ends.filter(is_range), pairs[is_range])
        rules = [
            CountingRule(()) if settings["kinds"][name] == NUMBERS else category_rule(old, name)
            for name in names
        ]
        counts = distributions_of(state.filter(~is_range), owner[~is_range], rules)
        columns, ids = dict[str, Column](), set(settings.get("id_columns") or ())
        for model, (name, column) in enumerate(zip(names, counts, strict=True)):
            columns[name] = stored = anonymous(column)
            if isinstance(column, Histogram) and not isinstance(stored, Categories):
                further = map(ranges.get, range(model * len(slices), (model + 1) * len(slices)))
                columns[name] = [*map(_with_ranges, stored, further)]
                if len(column.fine.low) and look_like_ids(name, column.fine):
                    ids.add(name)
        groups = None if grouped is None else Groups.of(grouped, slices, columns)
        return cls(keys, slices, totals, invalid, columns, frozenset(ids), groups)

    @classmethod
    def stored(cls, result: Result) -> "Profile":
        """The rows that a drift report was made from."""
        if result.info.task != "drift":
            raise InputError(
                f"reference must be rows or a drift report, but it is a {result.info.task} report. "
                "To hold scores against a binary report, use stability."
            )
        table = result.tables["profile"].collect()
        keys = Keys(result.info, tuple(table.schema.types[2 : 2 + len(result.info.by_columns)]))
        table = keys.to_internal_columns(table)
        names = common_spellings(table["category"].combine_chunks())
        table = with_columns(table.drop(["category"]), category=names)
        grouped = None
        if "profile_by_group" in result.tables:
            grouped = keys.to_internal_columns(result.tables["profile_by_group"].collect())
        return cls.of(keys, table, grouped)

    @classmethod
    def of_reference(cls, keys: Keys, state: pa.Table, grouped: pa.Table | None) -> "Profile":
        """The reverse of `reference_tables`, with the types of the new side's columns.

        The reference's differ only where it has no values.
        """
        state = state.drop(["rows"])
        names = [name.removeprefix(states.OF_THE_REFERENCE) for name in state.column_names]
        profile = cls.of(keys, state.rename_columns(names), grouped)
        return replace(profile, ids=frozenset(keys.info.settings["reference_id_columns"]))

    @classmethod
    def joined(cls, keys: Keys, parts: Sequence["Profile"]) -> "Profile":
        """Of the same rows' profiles, each of which has some of the columns."""
        columns = {name: column for part in parts for name, column in part.columns.items()}
        ids, groups = frozenset(name for part in parts for name in part.ids), parts[0].groups
        if groups:
            cells = {n: c for part in parts if part.groups for n, c in part.groups.cells.items()}
            groups = replace(groups, cells=cells)
        return replace(parts[0], keys=keys, columns=columns, ids=ids, groups=groups)

    def tables(self) -> dict[str, pa.Table]:
        """What a merge or a later comparison needs."""
        parts = states.profile_parts(self.columns.values(), self.slices, self.totals, self.invalid)
        schema = self.keys.inner(states.profile_state(self.is_weighted).columns)
        tables = {"profile": stacked(parts, schema)}
        if self.groups:
            parts = self.groups.parts(self.slices, self.columns)
            tables["profile_by_group"] = stacked(parts, self.keys.inner(PROFILE_GROUPS.columns))
        return tables

    def reference_tables(self, keys: Keys, slices: pa.Table) -> dict[str, pa.Table]:
        """This reference's states for another side's slices, apart from its periods."""
        slices = slices.filter(numbers(slices, "slicing") <= len(_without_periods(keys)))
        matched = self.matched_to(keys, slices)
        state = replace(matched, groups=None).tables()["profile"]
        names = [states.OF_THE_REFERENCE + n if n in SUM_NAMES else n for n in state.column_names]
        state = with_columns(state.rename_columns(names), rows=np.zeros(len(state), np.int64))
        schema = keys.inner(states.reference_state(self.is_weighted).columns)
        tables = {"reference_profile": conformed(state, schema)}
        if matched.groups:
            parts = matched.groups.parts(slices, matched.columns, as_reference=True)
            schema = keys.inner(REFERENCE_GROUPS.columns)
            tables["reference_profile_by_group"] = stacked(parts, schema)
        return tables

    def places_of(self, keys: Keys, slices: pa.Table) -> list[int]:
        """Which of our slices each of another side's is held against, or -1.

        A period gets its slice as a whole.
        """
        return [self._places_by_label.get(label, -1) for label in slice_labels(keys, slices)]

    def matched_to(self, keys: Keys, slices: pa.Table) -> "Profile":
        """This reference in another side's columns and slices. A slice that it lacks is empty."""
        places = self.places_of(keys, slices)

        def for_slices(sums: np.ndarray) -> np.ndarray:
            return np.concatenate([sums, 0 * sums[:, :1]], axis=1).take(places, axis=1)

        spellings = {name: self.spelling(name) for name in keys.info.models}
        matched, nothing = dict[str, Column](), self._no_numbers()
        for name, spelling in spellings.items():
            if isinstance(column := self.columns[spelling], Categories):
                matched[name] = column = copy(column)
                column.sums = for_slices(column.sums)
            else:
                matched[name] = [nothing if place < 0 else column[place] for place in places]
        ids = frozenset(name for name, spelling in spellings.items() if spelling in self.ids)
        groups = self.groups.taken(np.array(places), spellings) if self.groups else None
        totals, invalid = for_slices(self.totals), np.zeros(len(slices))
        return Profile(keys, slices, totals, invalid, matched, ids, groups)

    def ranges(self, name: str) -> Sequence[Ranges]:
        """Those of each slice. A column without values may have been taken for categories."""
        column = self.columns[self.spelling(name)]
        return [self._no_numbers()] * len(self.slices) if isinstance(column, Categories) else column

    def _no_numbers(self) -> Ranges:
        return Ranges(Buckets(np.empty(0), np.empty(0), np.empty((len(self.totals), 0))))

    def fingerprint(self, keys: Keys) -> str:
        """Of what a report with these keys uses, whichever slices its own rows have."""
        slicings = {frozenset(map(str.lower, names)) for names in ((), *keys.info.slicings)}
        labelled = sorted(
            (repr(sorted(label)), at)
            for label, at in self._places_by_label.items()
            if frozenset(dict(label)) in slicings
        )
        # Sums of weights depend on the order of the rows in their last digits.
        parts: list[Any] = [[text for text, _ in labelled], [f"{x:.8g}" for x in self.totals[:, 0]]]
        places = [at for _, at in labelled]
        for name in sorted(keys.info.models, key=str.lower):
            column = self.columns[self.spelling(name)]
            if isinstance(column, Categories):  # `distributions_of` has put the names in order
                parts += [column.names.to_pylist(), column.fingerprints, column.sums[0, places]]
                continue
            for buckets in (column[at].buckets for at in places):
                parts += [buckets.low, buckets.high, buckets.rows]
        return fingerprint(parts)

    @property
    def kinds(self) -> Mapping[str, str]:
        return self.keys.info.settings["kinds"]

    @property
    def is_weighted(self) -> bool:
        return len(self.totals) > 1

    def spelling(self, name: str) -> str:
        return name if name in self.columns else spelled(name, list(self.columns))

    def require_slicings(self, keys: Keys) -> None:
        for names in _without_periods(keys):
            reference_slicing(names, _without_periods(self.keys))

    @cached
    def _places_by_label(self) -> dict[SliceLabel, int]:
        labels = slice_labels(self.keys, self.slices)
        return {labels[at]: at for at in reversed(range(len(labels)))}


def _with_ranges(of_buckets: Ranges, stored: Buckets | None) -> Ranges:
    """What an older run's buckets gave, and the ranges that other runs stored."""
    if stored is None:
        return of_buckets
    if len(of_buckets.buckets.low):
        stored = added(stored.followed_by(of_buckets.buckets))
    return Ranges(compacted(stored, RANGES))


def has_period(keys: Keys, names: Sequence[str]) -> bool:
    return PERIOD in names and "time" in keys.info.settings


def _without_periods(keys: Keys) -> list[tuple[str, ...]]:
    return [names for names in keys.info.slicings if not has_period(keys, names)]


def _slice_name(value: Any) -> str:
    """Values are named as classes are, so that 1 in one file is "1.0" in another."""
    return ClassNames(boolean=str(value).lower() in ("true", "false")).of(value)


def slice_labels(keys: Keys, slices: pa.Table) -> list[SliceLabel]:
    """The values of each slice, apart from its period."""
    slicings = ((), *keys.info.slicings)
    values = {
        name: [None if value is None else _slice_name(value) for value in column.to_pylist()]
        for name, column in zip(keys.info.by_columns, slices.columns[1:], strict=True)
        if not has_period(keys, [name])
    }
    return [
        frozenset((name.lower(), values[name][at]) for name in slicings[slicing] if name in values)
        for at, slicing in enumerate(slices["slicing"].to_pylist())
    ]
