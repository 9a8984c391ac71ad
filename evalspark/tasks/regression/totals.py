"""Each slice's totals of the buckets' fields, and the ratios of totals that most metrics are.

Every row is counted twice: on the axis `RESIDUAL` in the bucket of its error, and on the axis
`PREDICTION` in that of its prediction. A field that ends in `_w2` has the squared weight for the
weight, and serves only the intervals.
"""

from collections.abc import Callable, Sequence
from math import comb
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers
from evalspark.core.metric import cached
from evalspark.core.state import Field

RESIDUAL, PREDICTION = 0, 1
_ROUNDING = 1e-13


class Ratio(NamedTuple):
    """The sum of w * x over the sum of w * y. The last three sum x², xy and y², each times w²."""

    numerator: np.ndarray
    denominator: np.ndarray
    xx: np.ndarray
    xy: np.ndarray
    yy: np.ndarray

    @property
    def value(self) -> np.ndarray:
        return np.where(self.denominator > 0, self.numerator / self.denominator, np.nan)

    def variance(self, rows: np.ndarray) -> np.ndarray:
        """By the delta method, for so many effective independent rows; NaN for a single one."""
        value = self.value
        spread = self.xx - 2 * value * self.xy + value * value * self.yy
        variance = np.where(spread <= _ROUNDING * self.xx, 0.0, spread) / self.denominator**2
        is_known = (rows > 1 + 1e-12) & np.isfinite(spread)
        return np.where(is_known, variance * rows / (rows - 1), np.nan)


def shifted(moments: Sequence[Any], shift: Any) -> list[Any]:
    """From the sums of the 0th, 1st, 2nd... power of a value, those of the value plus `shift`."""
    result = []
    for power in range(len(moments)):
        total = moments[0]
        for lower in range(1, power + 1):
            total = total * shift + comb(power, lower) * moments[lower]
        result.append(total)
    return result


def with_stand_in(column: Callable[[str], np.ndarray], name: str, plain: str) -> np.ndarray:
    """Each bucket's `_w2` field. Where an older run lacks it, an unweighted `plain` one serves."""
    sums = column(name)
    return np.where(np.isnan(sums) & (column("weight") == column("rows")), column(plain), sums)


class Totals:
    """`totals[field]` has a row for each slice, and one column or one for each group of clusters.

    It is NaN where the state lacks the field. `places` has each bucket's flat position in `shape`.
    """

    def __init__(self, buckets: pa.Table, places: np.ndarray, shape: tuple[int, int]) -> None:
        self._buckets, self._shape = buckets, shape
        # A third axis takes the counts of invalid rows, whose fields are null.
        axis = np.where(numbers(buckets, "rows") > 0, numbers(buckets, "axis"), 2)
        self._cells = axis * np.prod(shape) + places
        self._totals: dict[tuple[str, bool], np.ndarray] = {}

    def __getitem__(self, field: Field) -> np.ndarray:
        return self._total(field, False)

    def absolute(self, field: Field) -> np.ndarray:
        """The total of the field's absolute values. The errors in a bucket share their sign."""
        return self._total(field, True)

    @cached
    def label_centre(self) -> np.ndarray:
        """What the label's moments are measured from. A slice's buckets must agree on it."""
        centres = np.zeros(3 * np.prod(self._shape))
        centres[self._cells] = self._column("label_centre")
        return centres.reshape(3, *self._shape)[PREDICTION]

    @cached
    def squared_predictions(self) -> np.ndarray:
        """Their sum times the squared weight. A bucket's mean stands in for each of its own."""
        means = self._column("score_sum") / self._column("weight")
        weights = with_stand_in(self._column, "label_weight_w2", "weight")
        totals = np.bincount(self._cells, weights * means * means, 3 * np.prod(self._shape))
        return totals.reshape(3, *self._shape)[PREDICTION]

    def _total(self, field: Field, is_absolute: bool) -> np.ndarray:
        if field.name not in self._buckets.column_names:
            return np.full(self._shape, np.nan)
        if (field.name, is_absolute) not in self._totals:
            total = self._added(field, self._column(field.name), is_absolute)
            plain = field.name.removeprefix("label_").removesuffix("_w2")
            if np.isnan(total).any() and plain in self._buckets.column_names:
                values = with_stand_in(self._column, field.name, plain)
                total = self._added(field, values, is_absolute)
            self._totals[field.name, is_absolute] = total
        return self._totals[field.name, is_absolute]

    def _column(self, name: str) -> np.ndarray:
        if name not in self._buckets.column_names:
            return np.full(len(self._buckets), np.nan)
        return numbers(self._buckets, name)

    def _added(self, field: Field, values: np.ndarray, is_absolute: bool) -> np.ndarray:
        values = np.abs(values) if is_absolute else values
        totals = np.bincount(self._cells, values, 3 * np.prod(self._shape))
        return totals.reshape(3, *self._shape)[field.only[1] if field.only else RESIDUAL]
