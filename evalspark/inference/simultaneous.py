"""Intervals that hold for many slices or models at once, from a report's stored tables.

Gates and the sentences of pages both come here, so they judge a slice alike.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import ignore_float_errors, numbers
from evalspark.core.distributions import student_tail_quantile
from evalspark.core.info import OVERALL
from evalspark.core.metric import Metric, cached, named
from evalspark.core.result import Result
from evalspark.inference.differences import Measured, among_clusters
from evalspark.inference.evidence import UNIT_METRICS, independent_units
from evalspark.inference.intervals import Uncertainty
from evalspark.inference.jackknife import combined, slice_positions, stored_uncertainty
from evalspark.inference.multiplicity import LEVEL, implied_rows, stretch, widened

_PREVALENCE = "prevalence"
_FEW_SLICES = 500  # for so few, it pays to pick their rows out on the cluster
_ENOUGH_OF_THE_RARER_CLASS = 50


def count_tests(rows: pa.Table) -> int:
    """How many rows of `metrics` or `changes` have an interval that chance could move."""
    return int(np.sum(numbers(rows, "ci_low") < numbers(rows, "ci_high")))


class Samples:
    """What stands behind some rows of a report's `metrics` or `changes`: their slices' sizes.

    `rows` start with the report's key columns, and have a `metric`.
    """

    def __init__(self, result: Result, declared: Mapping[str, Metric], rows: pa.Table) -> None:
        self.rows, self._result = rows, result
        self._keys = rows.select(range(2 + len(result.info.by_columns)))
        names = rows["metric"].combine_chunks().dictionary_encode()
        self._names, self._codes = names.dictionary.to_pylist(), names.indices.to_numpy()
        self._metrics = [named(declared, name) or Metric(name, "") for name in self._names]
        self._sizes = self._read("metrics", [*UNIT_METRICS, _PREVALENCE])

    def simultaneous(self, estimate: str, tests: int) -> Measured:
        """The `value`, `change` or `ratio`, with intervals that hold for `tests` at once."""
        low: Any = self._each([-np.inf if m.difference_of else m.low for m in self._metrics])
        high: Any = self._each([np.inf if m.difference_of else m.high for m in self._metrics])
        if estimate != "value":
            low, high = 0.0 if estimate == "ratio" else -np.inf, np.inf
        stated = np.nan_to_num(self._spread.freedom, nan=np.inf, posinf=np.inf)
        factor = stretch(tests, self._freedom(estimate != "value"), stated)
        if estimate == "value" and tests > 1 and "jackknife" not in self._result.tables:
            factor = factor / self._student_factor()
        return widened(Measured.of(self.rows, estimate), factor, low, high)

    def against_overall(self, tests: int) -> np.ndarray:
        """1 or -1 where a slice is above or below all rows together, beyond chance in `tests`."""
        ours = self.simultaneous("value", tests)
        overall = self._of_overall("metrics", self._names, self.rows["metric"])
        whole = Measured.of(overall)
        bound = np.nan_to_num(ours.bound) + np.nan_to_num(whole.bound)
        value, low, high = (each - whole.value for each in ours[:3])
        gap = Measured(value, low, high, bound)
        if "jackknife" not in self._result.tables:
            return gap.clear_sign
        spread = stored_uncertainty(self._of_overall("jackknife", self._names, self.rows["metric"]))
        spreads = self._spread, spread
        shared = change_among_clusters(
            Measured.of(self.rows), whole, *spreads, tests, self._freedom()
        )
        both_vary = (spreads[0].variance > 0) & (spread.variance > 0)
        return np.where(both_vary, shared._replace(bound=bound).clear_sign, gap.clear_sign)

    def are_small(self, is_change: bool) -> np.ndarray:
        """Whether a slice has rows, but so few that chance may leave a metric undefined there."""
        rows = self._units()
        if is_change:
            rows = np.minimum(rows, rows * self._reference_scale())
        wanted = pa.repeat(_PREVALENCE, len(self.rows))
        share = numbers(self._of_overall("metrics", [_PREVALENCE], wanted), "value")
        rarer = np.nan_to_num(np.minimum(share, 1 - share), nan=1.0)
        has_rows = numbers(self._size("rows"), "value") > 0
        return has_rows & (rows * rarer < _ENOUGH_OF_THE_RARER_CLASS)

    def phrases(self) -> list[str]:
        """For each row, what its interval counts as independent, such as "1,200 users"."""
        counts = zip(*(self._size(name).to_pylist() for name in UNIT_METRICS), strict=True)
        return [independent_units(self._result.info.settings, rows) for rows in counts]

    @ignore_float_errors
    def _freedom(self, is_change: bool = False) -> np.ndarray:
        """A variance rests on the rows or queries, and in a binary task on the rarer class.

        Not so a proportion's, which follows from its value.
        """
        prevalence = Measured.of(self._size(_PREVALENCE))
        rarer = implied_rows(prevalence) * np.minimum(prevalence.value, 1 - prevalence.value)
        is_proportion = self._each(
            [bool(m.denominator) and m.shown_as == "percent" for m in self._metrics]
        )
        units = np.where(is_proportion, self._units(), np.fmin(self._units(), rarer))
        units = np.maximum(units, 2)
        freedom = units - 1
        if is_change:  # Welch and Satterthwaite's, for two samples that vary alike
            others = np.maximum(units * np.nan_to_num(self._reference_scale(), nan=1.0), 2)
            parts = 1 / (units**2 * (units - 1)) + 1 / (others**2 * (others - 1))
            freedom = (1 / units + 1 / others) ** 2 / parts
        return np.where(np.isnan(freedom), np.inf, freedom)

    def _student_factor(self) -> np.ndarray:
        """A paired difference over queries has Student's interval, which is not widened twice."""
        queries = numbers(self._size("queries"), "value")
        is_student = (self._each([bool(m.difference_of) for m in self._metrics]) > 0) & (
            queries > 1
        )
        freedom = np.where(is_student, queries - 1, np.inf)
        return student_tail_quantile(freedom, LEVEL / 2) / student_tail_quantile(np.inf, LEVEL / 2)

    def _units(self) -> np.ndarray:
        queries, rows = (numbers(self._size(name), "value") for name in ("queries", "rows"))
        return np.fmin(queries, rows)

    @ignore_float_errors
    def _reference_scale(self) -> np.ndarray:
        """How many times as many rows each slice had in the reference."""
        sizes = self._matched(self._read("changes", ["rows"]), self._keys)
        return numbers(sizes, "reference") / numbers(sizes, "value")

    @cached
    def _spread(self) -> Uncertainty:
        if "jackknife" not in self._result.tables:
            return Uncertainty(np.full(len(self.rows), np.nan))
        keys = self._keys.append_column("metric", self.rows["metric"])
        return stored_uncertainty(self._matched(self._read("jackknife", self._names), keys))

    def _size(self, metric: str) -> pa.Table:
        return self._matched(
            self._sizes.filter(pc.equal(self._sizes["metric"], metric)), self._keys
        )

    def _of_overall(self, table: str, metrics: list[str], wanted: Any) -> pa.Table:
        """For each row, that of its model and of the `wanted` metric on all rows."""
        rows = self._result.tables[table].where({"slice": OVERALL, "metric": metrics}).collect()
        return self._matched(rows, self._keys.select(["model"]).append_column("metric", wanted))

    def _read(self, table: str, metrics: list[str]) -> pa.Table:
        names = self._keys.column_names if len(self._keys) <= _FEW_SLICES else ["model", "slice"]
        equal = {name: self._keys[name].unique().to_pylist() for name in names}
        return self._result.tables[table].where({**equal, "metric": metrics}).collect()

    @staticmethod
    def _matched(rows: pa.Table, keys: pa.Table) -> pa.Table:
        """For each of the keys its row, or one of nulls."""
        places = slice_positions(keys, rows.select(keys.column_names))
        return rows.take(pa.array(places, mask=places < 0))

    def _each(self, of_metrics: Sequence[Any]) -> np.ndarray:
        return np.array(of_metrics, float)[self._codes]


@ignore_float_errors
def change_among_clusters(
    new: Measured,
    old: Measured,
    new_spread: Uncertainty,
    old_spread: Uncertainty,
    tests: int,
    freedom: Any = np.inf,
) -> Measured:
    """The difference of estimates that may share clusters, as one of `tests` such differences.

    Where either has no jackknife, which is NaN, they count as independent.
    """
    change, _ = among_clusters(new, old, new_spread, old_spread)
    stated = np.nan_to_num(combined(new_spread, old_spread).freedom, nan=np.inf)
    return widened(change, stretch(tests, freedom, stated))
