"""Each class's figures in many slices, their means over the classes, and how those means vary.

The classes share their rows, so the variance of a mean needs their covariances. With clusters, the
groups give those. For independent rows they come from the scan in `covariances`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import numbers, with_columns
from evalspark.core.clusters import GROUP, GROUPS
from evalspark.core.keys import split_slices
from evalspark.core.metric import Estimate, cached
from evalspark.inference.intervals import Uncertainty, effective_rows
from evalspark.inference.jackknife import (
    Jackknife,
    slice_positions,
    split_groups,
    stored_uncertainty,
)
from evalspark.inference.metrics_table import TOLERANCE_MISSED
from evalspark.tasks.multilabel.matching import HIT, MISSED, OUTCOMES, SPURIOUS
from evalspark.tasks.multilabel.metrics import OVERLAPS

SLICE_TOTALS = ("is_valid", "rows", "invalid_rows", "weight", "weight_times_weight")
"""What the statistics read from the state `sums`."""
_FEWEST_ROWS_A_RUN = 30
_AT_MOST = "the interval is an upper limit: the classes' covariances are unknown"


class ClassSettings(NamedTuple):
    """classes: empty if only those count that occur.
    tolerances: the largest error bound of an AUC, overall and in a slice; None without scores.
    """

    classes: Sequence[str]
    tolerances: tuple[float, float] | None = None


def by_outcome(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The hits, the missed and the spurious, from an array whose second axis is the outcome."""
    return sums[:, HIT], sums[:, MISSED], sums[:, SPURIOUS]


def _in_order(names: pa.Array) -> pa.Array:
    """Whole numbers by value, then other names by alphabet."""
    digits = pc.if_else(pc.ascii_is_decimal(names), pc.binary_length(names), None)
    keys = pa.table({"digits": digits, "name": names})
    return names.take(pc.sort_indices(keys, [("digits", "ascending"), ("name", "ascending")]))


class ClassStatistics:
    """An entry is a class in a slice. Stated classes have one in the overall slice in any case.

    The table has the `SLICE_TOTALS` and the class counts, and may have their groups of clusters,
    the class rankings and the covariances.

    owner, class_number: each entry's slice, and its place in `names`.
    counts, weights, squares: for each entry and outcome, the rows and their summed weights.
    """

    def __init__(self, table: pa.Table, names: list[str], settings: ClassSettings) -> None:
        self.settings = settings
        self._table, self._grouped = split_groups(table)
        totals = self._rows_with("is_valid")
        self.keys, slices = split_slices(totals, names)
        self.rows, self.invalid_rows, self.weight, squared = (
            np.bincount(slices, np.nan_to_num(numbers(totals, name))) for name in SLICE_TOTALS[1:]
        )
        self.effective_rows = effective_rows(self.weight, squared)
        self.jackknife = None
        if self._grouped is not None:
            self.jackknife = Jackknife(self.keys, self._grouped.filter(self._grouped["is_valid"]))

        cells = self._rows_with("outcome")
        self.names = pa.array(settings.classes, pa.string())
        if not settings.classes:
            self.names = _in_order(cells["class"].unique())
        self._width = max(len(self.names), 1)
        codes = self._codes_of(cells)
        overall = np.flatnonzero((numbers(self.keys, "slicing") == 0) & (self.rows > 0))
        stated = overall[:, None] * self._width + np.arange(len(settings.classes))
        self.codes, entry = np.unique(np.append(codes, stated), return_inverse=True)
        self.owner, self.class_number = np.divmod(self.codes, self._width)
        places = entry[: len(codes)] * OUTCOMES + numbers(cells, "outcome")
        self.counts, self.weights, self.squares = (
            np.bincount(places, numbers(cells, name), len(self.codes) * OUTCOMES).reshape(
                -1, OUTCOMES
            )
            for name in ("rows", "weight", "weight_squared")
        )
        self._means: dict[str, ClassMean] = {}

    def class_sum(self, values: np.ndarray) -> np.ndarray:
        """For each slice. The values may have a column for each group of clusters."""
        if values.ndim == 2:
            return np.column_stack([*map(self.class_sum, values.T)])
        return np.bincount(self.owner, values, len(self.keys))

    @cached
    def group_weights(self) -> np.ndarray:
        """For each entry, outcome and group of clusters."""
        assert self._grouped is not None
        cells = self._grouped.filter(self._grouped["outcome"].is_valid())
        places = self.codes.searchsorted(self._codes_of(cells)) * OUTCOMES + numbers(
            cells, "outcome"
        )
        places = places * GROUPS + numbers(cells, GROUP.name)
        sums = np.bincount(places, numbers(cells, "weight"), len(self.codes) * OUTCOMES * GROUPS)
        return sums.reshape(-1, OUTCOMES, GROUPS)

    def slopes(self, name: str) -> np.ndarray:
        """How a unit of weight with each outcome moves each entry's overlap of this name."""
        overlap, sums = OVERLAPS[name], by_outcome(self.weights)
        value, slopes = overlap.of(*sums), np.zeros_like(self.weights)
        slopes[:, HIT] = overlap.hits * (1 - value)
        slopes[:, MISSED], slopes[:, SPURIOUS] = -overlap.missed * value, -overlap.spurious * value
        return np.nan_to_num(slopes / overlap.denominator(*sums)[:, None])

    def ranking(self, name: str) -> pa.Table:
        """Each entry's row among the class rankings. It is null where the figure is undefined."""
        rows = self._table.filter(pc.equal(self._table["ranking"], name))
        codes = slice_positions(rows, self.keys) * self._width + numbers(rows, "class_number")
        positions = np.full(len(self.codes), -1)
        positions[self.codes.searchsorted(codes)] = np.arange(len(rows))
        return rows.take(pa.array(positions, mask=positions < 0))

    def scanned(self, name: str, column: str) -> np.ndarray:
        """A sum of the covariances. NaN unless all rows were scanned, in runs that were large
        enough to tell each row's influence."""
        sums = np.full(len(self.keys), np.nan)
        if "figure" in self._table.column_names:
            rows = self._table.filter(pc.equal(self._table["figure"], name))
            slices, runs, count = (
                slice_positions(rows, self.keys),
                *(numbers(rows, n) for n in ("runs", "rows")),
            )
            is_usable = (count == self.rows[slices]) & (
                (runs == 1) | (count >= _FEWEST_ROWS_A_RUN * runs)
            )
            sums[slices] = np.where(is_usable, numbers(rows, column), np.nan)
        return sums

    def class_mean(self, name: str) -> "ClassMean":
        if name not in self._means:
            self._means[name] = (_of_overlap if name in OVERLAPS else _of_ranking)(self, name)
        return self._means[name]

    def mean(self, name: str) -> Estimate | None:
        """Of an overlap or a ranking. A report without probabilities has none of the latter."""
        if name not in OVERLAPS and self.settings.tolerances is None:
            return None
        mean = self.class_mean(name)
        notes = mean.notes if self.jackknife else [*mean.notes, (~mean.is_measured, _AT_MOST)]
        undefined = (
            "no class has both true and other rows"
            if name == "roc_auc"
            else "no class is ever true"
        )
        notes = [(where & ~np.isnan(mean.value), text) for where, text in notes]
        return Estimate(
            mean.value, undefined, bound=mean.bound, notes=notes, influence=lambda: mean
        )

    def _rows_with(self, column: str) -> pa.Table:
        return self._table.filter(self._table[column].is_valid())

    def _codes_of(self, cells: pa.Table) -> np.ndarray:
        class_numbers = pc.index_in(cells["class"], value_set=self.names).to_numpy()
        return slice_positions(cells, self.keys) * self._width + class_numbers


@dataclass
class ClassMean:
    """The mean of a figure over `count` classes in each slice.

    variances: that of each entry's figure among independent rows.
    units: as in `Uncertainty`.
    """

    classes: ClassStatistics
    name: str
    value: np.ndarray
    count: np.ndarray
    variances: np.ndarray
    units: np.ndarray
    notes: list[tuple[np.ndarray, str]]
    bound: "np.ndarray | float" = 0.0

    @cached
    def separate(self) -> np.ndarray:
        """The variance if the classes had no rows in common."""
        return self.classes.class_sum(self.variances) / np.maximum(self.count, 1) ** 2

    @cached
    def is_measured(self) -> np.ndarray:
        return (self.separate == 0) | (self.classes.scanned(self.name, "separate") > 0)

    def uncertainty(self) -> Uncertainty:
        classes = self.classes
        if classes.jackknife:
            return self._among_clusters(classes.jackknife)
        together, separate = (classes.scanned(self.name, n) for n in ("together", "separate"))
        measured = np.where(self.separate == 0, 0.0, self.separate * together / separate)
        # However they are correlated, the classes' errors can do no more than add up.
        at_most = (classes.class_sum(np.sqrt(self.variances)) / self.count) ** 2
        return self._of_rows(np.where(self.is_measured, measured, at_most))

    def difference(self, baseline: int) -> Uncertainty:
        """From the baseline's mean. The statistics must have all models of their slices."""
        keys = self.classes.keys
        theirs = slice_positions(with_columns(keys, model=np.full(len(keys), baseline)), keys)
        gaps, scanned = (self.classes.scanned(self.name, n) for n in ("difference", "separate"))
        both, scanned = self.separate + self.separate[theirs], scanned + scanned[theirs]
        variance = np.where(scanned > 0, gaps * both / scanned, np.nan)
        return self._of_rows(np.where(both == 0, 0.0, variance))

    def _of_rows(self, variance: np.ndarray) -> Uncertainty:
        rows = self.classes.effective_rows
        return Uncertainty(np.where(self.classes.rows > 1, variance, np.nan), rows - 1, self.units)

    def _among_clusters(self, jackknife: Jackknife) -> Uncertainty:
        classes, count = self.classes, np.maximum(self.count, 1)[:, None]
        if self.name in OVERLAPS:
            totals = np.einsum("eo,eog->eg", classes.slopes(self.name), classes.group_weights)
            return jackknife.of_totals(classes.class_sum(totals) / count, self.units)
        each = stored_uncertainty(classes.ranking(self.name)).deviations
        deviations = classes.class_sum(np.nan_to_num(each, posinf=0, neginf=0)) / count
        deviations[jackknife.has_too_few] = np.nan
        units = np.fmin(jackknife.clusters, self.units)
        return Uncertainty(
            np.square(deviations).sum(axis=1), jackknife.groups - 1.0, units, deviations
        )


def _of_overlap(classes: ClassStatistics, name: str) -> ClassMean:
    values = OVERLAPS[name].of(*by_outcome(classes.weights))
    count = classes.class_sum(np.ones(len(values)))
    if classes.settings.classes:
        count = np.full(len(count), float(len(classes.settings.classes)))
    value = classes.class_sum(np.nan_to_num(values)) / np.maximum(count, 1)
    rows = classes.rows[classes.owner]
    variances = (
        (classes.slopes(name) ** 2 * classes.squares).sum(axis=1) * rows / np.maximum(rows - 1, 1)
    )
    some_lack_it = classes.class_sum(~np.isnan(values)) < count
    notes = [(some_lack_it, "some classes have nothing to divide by, and count as 0")]
    return ClassMean(classes, name, value, count, variances, classes.effective_rows, notes)


def _of_ranking(classes: ClassStatistics, name: str) -> ClassMean:
    rows = classes.ranking(name)
    count = classes.class_sum(~np.isnan(numbers(rows, "value")))
    values, bounds, variances, sizes = (
        np.nan_to_num(numbers(rows, column)) for column in ("value", "bound", "variance", "units")
    )
    value, bound, units = (classes.class_sum(each) / count for each in (values, bounds, sizes))
    assert classes.settings.tolerances is not None
    tolerance = np.where(numbers(classes.keys, "slicing") == 0, *classes.settings.tolerances)
    notes = [
        (count < len(classes.settings.classes), "classes for which it is undefined are left out"),
        (bound > tolerance * (1 if name == "roc_auc" else 10), TOLERANCE_MISSED),
    ]
    return ClassMean(classes, name, value, count, variances, units, notes, bound)
