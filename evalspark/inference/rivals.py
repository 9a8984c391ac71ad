"""Where the model that wins overall is clearly worse than another: by which metric, in which slice.

There are three searches: the metrics of all rows, the deciding metric in the slices, and the other
metrics in the slices. Each has the chance of a false alarm that a gate has, at most 1 in 40.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import ignore_float_errors
from evalspark.core.info import OVERALL
from evalspark.core.metric import Metric, named
from evalspark.core.result import Result
from evalspark.inference.differences import Measured
from evalspark.inference.jackknife import slice_positions, stored_uncertainty
from evalspark.inference.simultaneous import Samples, change_among_clusters


@ignore_float_errors
def clear_losses(
    result: Result,
    declared: Mapping[str, Metric],
    winner: str,
    differences: Mapping[str, str | None],
    deciding: str,
    looks: int = 1,
) -> pa.Table:
    """The rivals' rows of `metrics` that beat the winner's, each with that one's `winner_value`.

    result: the slices to look at, with their sizes, the differences and any jackknife.
    differences: the metrics to look at, each with the name of its difference from the baseline.
    deciding: the metric that made the winner.
    looks: among how many such results this one was picked.
    """
    pairs = _Pairs(result, declared, winner, differences)
    theirs = pairs.theirs
    is_overall = np.asarray(pc.equal(theirs["slice"], OVERALL))
    is_deciding = np.asarray(pc.equal(theirs["metric"], deciding))
    families = np.where(is_overall, 0, 1 + is_deciding)[pairs.are_tested]
    signs = np.zeros(len(theirs), int)
    for family, count in zip(*np.unique(families, return_counts=True), strict=True):
        members = np.flatnonzero(pairs.are_tested)[families == family]
        signs[members] = pairs.clear_signs(int(count) * looks)[members]
    lower_is_better = [m for m in differences if (d := named(declared, m)) and d.better == "lower"]
    is_lower = np.asarray(pc.is_in(theirs["metric"], pa.array(lower_is_better, pa.string())))
    rows = theirs.append_column("winner_value", pa.array(pairs.winner_values))
    return rows.filter(pa.array(signs == np.where(is_lower, 1, -1)))


class _Pairs:
    """Each of the rivals' estimates, `theirs`, beside the winner's on the same slice."""

    def __init__(
        self,
        result: Result,
        declared: Mapping[str, Metric],
        winner: str,
        differences: Mapping[str, str | None],
    ) -> None:
        self._result, self._rows = result, result.tables["metrics"].collect()
        self._samples = Samples(result, declared, self._rows)
        rows, metrics = self._rows, pa.array(list(differences), pa.string())
        is_rivals = pc.and_(pc.is_in(rows["metric"], metrics), pc.not_equal(rows["model"], winner))
        self.theirs = rows.filter(is_rivals)
        self._key_names = [*rows.column_names[: 2 + len(result.info.by_columns)], "metric"]

        names = pa.array([name or "" for name in differences.values()], pa.string())
        paired = names.take(pc.index_in(self.theirs["metric"], value_set=metrics))
        self._models = pa.repeat(winner, len(self.theirs)), self.theirs["model"]
        self._values = [self._places(rows, each, self.theirs["metric"]) for each in self._models]
        self._paired = [self._places(rows, each, paired) for each in self._models]
        baseline = result.info.settings.get("baseline") or ""
        self._is_baseline = [np.asarray(pc.equal(each, baseline)) for each in self._models]

        plain = Measured.of(rows)
        self.winner_values = _at(plain, self._values[0]).value
        gaps = self._gap_of_values(plain), self._gap_of_differences(plain)
        self.are_tested = (gaps[0].low < gaps[0].high) | (gaps[1].low < gaps[1].high)

    def clear_signs(self, tests: int) -> np.ndarray:
        """1 or -1 where the winner's value is above or below theirs, by the sharpest test."""
        wide = self._samples.simultaneous("value", tests)
        paired = self._gap_of_differences(wide)
        signs = np.sign(self._gap_of_values(wide).clear_sign + paired.clear_sign)
        if "jackknife" in self._result.tables:
            jackknife = self._result.tables["jackknife"].collect()
            places = (self._places(jackknife, m, self.theirs["metric"]) for m in self._models)
            ours, theirs = (
                stored_uncertainty(jackknife.take(pa.array(at, mask=at < 0))) for at in places
            )
            first, second = (_at(Measured.of(self._rows), at) for at in self._values)
            shared = change_among_clusters(first, second, ours, theirs, tests)
            signs = np.where((ours.variance > 0) & (theirs.variance > 0), shared.clear_sign, signs)
        is_paired = np.logical_or(*self._is_baseline) & (paired.low < paired.high)
        return np.where(is_paired, paired.clear_sign, signs)

    def _gap_of_values(self, estimates: Measured) -> Measured:
        return _at_any_correlation(*(_at(estimates, places) for places in self._values))

    def _gap_of_differences(self, estimates: Measured) -> Measured:
        """The baseline's own difference is exactly 0, which leaves the other's paired interval."""
        sides = (
            Measured(*(np.where(is_baseline, 0.0, part) for part in _at(estimates, places)))
            for places, is_baseline in zip(self._paired, self._is_baseline, strict=True)
        )
        return _at_any_correlation(*sides)

    def _places(self, table: pa.Table, models: Any, metrics: Any) -> np.ndarray:
        """Where `table` has these models and metrics on the slices of `theirs`, or -1."""
        slices = self.theirs.select(self._key_names[1:-1]).columns
        wanted = pa.table([models, *slices, metrics], self._key_names)
        return slice_positions(wanted, table.select(self._key_names))


def _at(estimates: Measured, places: np.ndarray) -> Measured:
    return Measured(*(np.append(part, np.nan)[places] for part in estimates))


def _at_any_correlation(first: Measured, second: Measured) -> Measured:
    """Their difference, with an interval that holds however the two vary together."""
    bound = np.nan_to_num(first.bound) + np.nan_to_num(second.bound)
    return Measured(
        first.value - second.value, first.low - second.high, first.high - second.low, bound
    )
