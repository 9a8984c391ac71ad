"""Each feature's bins, and the conditions on it, each of which is a run of bins.

The last bin holds the missing values.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core import sql_text
from evalspark.histograms.categories import GROUPS, Categories
from evalspark.histograms.numbers import Buckets
from evalspark.inputs.features import Feature, category_codes

MOST_CATEGORIES = 100
_FEW_VALUES = 16
_QUANTILES = (0.02, 0.05, *(tenth / 10 for tenth in range(1, 10)), 0.95, 0.98)
_HEAVY_SHARE = 0.1


@dataclass(frozen=True)
class Bins:
    """Of numbers between `edges`, or else of `names`, after which comes a bin for the others.

    first, last: the bins of each condition. rules: each condition in SQL.
    """

    size: int
    first: np.ndarray
    last: np.ndarray
    rules: list[str]
    edges: np.ndarray | None = None
    names: tuple[str, ...] = ()
    is_numeric: bool = False

    @property
    def members(self) -> np.ndarray:
        """For each condition, whether it takes in each bin."""
        bins = np.arange(self.size)
        return (self.first[:, None] <= bins) & (bins <= self.last[:, None])

    def touching(self, conditions: np.ndarray, other: int) -> np.ndarray:
        """Whether each shares a bin with the other condition, or lies next to its range."""
        ranges = (self.last < self.size - 1) & (self.edges is not None)
        margin = ranges[conditions] & ranges[other]
        first, last = self.first[conditions] - margin, self.last[conditions] + margin
        return (first <= self.last[other]) & (self.first[other] <= last)

    def of(self, values: Any) -> np.ndarray:
        """Each row's bin."""
        if self.edges is None:
            codes, names = category_codes(values, self.is_numeric, as_written=True)
            bins = pc.index_in(names, value_set=pa.array(self.names, pa.string()))
            bins = pc.if_else(names.is_valid(), bins.fill_null(self.size - 2), self.size - 1)
            return bins.to_numpy().astype(np.uint8).take(codes)
        bins = np.isnan(values) * np.uint8(self.size - 1)
        for edge in self.edges:  # several times as quick as a search
            bins += values >= edge
        return bins


def number_bins(feature: Feature, buckets: Buckets, rows: int, min_rows: int) -> Bins:
    low, high, counts = buckets.low, buckets.high, buckets.rows
    edges = _edges(buckets)
    places = edges.searchsorted(low, "right")
    sizes = np.append(np.bincount(places, counts, len(edges) + 1), rows - counts.sum())
    name, top = sql_text.identifier(feature.column.value.args), len(edges)
    may_be_nan = pa.types.is_floating(feature.column.type) and bool(sizes[-1])
    texts = [*map(sql_text.number, edges)]
    # The least and the greatest value that each bin may hold.
    least = np.append(low, np.nan)[np.append(0, high.searchsorted(edges))].tolist()
    most = np.append(np.nan, high)[np.append(low.searchsorted(edges), len(low))].tolist()

    def rule(first: int, last: int) -> str:
        if first > top:
            return _is_missing(name, may_be_nan)
        if least[first] == most[last] and _is_whole(least[first]):
            return f"{name} = {sql_text.number(least[first])}"
        parts = [f"{name} >= {texts[first - 1]}"] if first else []
        if last < top:
            return " AND ".join([*parts, f"{name} < {texts[last]}"])
        # In Spark, NaN is above every number.
        parts = parts or [f"{name} IS NOT NULL"]
        return " AND ".join([*parts, f"NOT isnan({name})"] if may_be_nan else parts)

    runs = [(first, last) for first in range(top + 1) for last in range(first, top + 1)]
    runs.sort(key=lambda run: (run[0] > 0) + (run[1] < top))  # on a tie, the shorter rule wins
    # An edge may lie inside a bucket, so these sizes are near, and the search has the exact ones.
    below = [0, *np.cumsum(sizes).tolist()]
    runs = [
        (first, last)
        for first, last in [*runs, (top + 1, top + 1)]
        if min_rows / 2 <= below[last + 1] - below[first] <= rows - min_rows / 2
    ]
    first, last = np.array(runs, np.int64).reshape(-1, 2).T
    return Bins(top + 2, first, last, [rule(*run) for run in runs], edges)


def category_bins(
    feature: Feature, counts: Categories, rows: int, min_rows: int
) -> tuple[Bins, int]:
    """The bins, and how many categories were large enough but are left out."""
    sizes = zip(counts.sums[0, 0, GROUPS:].tolist(), counts.names.to_pylist(), strict=True)
    large = sorted((-size, name) for size, name in sizes if min_rows <= size <= rows - min_rows)
    names, column = tuple(name for _, name in large[:MOST_CATEGORIES]), feature.column
    name = sql_text.identifier(column.value.args)

    def literal(value: str) -> str:
        if column.is_text:
            return sql_text.text(value)
        if column.type == pa.float32():
            return f"float('{value}')"
        return sql_text.number(float(value)) if value.endswith("inf") else value

    rules = {at: f"{name} = {literal(value)}" for at, value in enumerate(names)}
    if min_rows <= rows - counts.sums[0, 0].sum() <= rows - min_rows:
        rules[len(names) + 1] = _is_missing(name, pa.types.is_floating(column.type))
    places = np.array(list(rules), np.int64)
    bins = Bins(len(names) + 2, places, places, [*rules.values()], None, names, column.is_numeric)
    return bins, len(large) - len(names)


def _is_missing(name: str, may_be_nan: bool) -> str:
    return f"({name} IS NULL OR isnan({name}))" if may_be_nan else f"{name} IS NULL"


def _is_whole(value: float) -> bool:
    return abs(value) < 2**53 and value == int(value)


def _edges(buckets: Buckets) -> np.ndarray:
    """Between all of a few values; or else round numbers near quantiles, and around heavy ties."""
    low, high, counts = buckets.low, buckets.high, buckets.rows
    starts = np.arange(1, len(low))
    spans = np.column_stack([starts, starts])
    if len(low) > _FEW_VALUES:
        shares = np.cumsum(counts) / counts.sum()
        heavy = np.flatnonzero(counts >= _HEAVY_SHARE * counts.sum())
        quantiles = np.array(_QUANTILES)
        room = np.minimum(np.minimum(quantiles, 1 - quantiles), 0.1) / 4
        near = np.column_stack([quantiles - room, quantiles + room])
        spans = shares.searchsorted(near) + np.array([1, 0])
        spans = np.vstack([spans, *(np.column_stack([at, at]) for at in (heavy, heavy + 1))])
        spans[:, 1] = spans.max(axis=1)
        spans = spans[(spans[:, 0] > 0) & (spans[:, 1] < len(low))]
    edges = {
        low[last]
        if first == last and _is_whole(low[last])
        else _roundest(high[first - 1], low[last])
        for first, last in spans
    }
    return np.array(sorted(edge for edge in edges if math.isfinite(edge)), float)


def _roundest(above: float, most: float) -> float:
    """The number with the fewest digits in (above, most]."""
    above, most = float(above), float(most)
    if above < 0 <= most:
        return 0.0
    middle = above / 2 + most / 2
    tried = (float(f"{middle:.{digits}g}") for digits in range(1, 18))
    return next((value for value in tried if above < value <= most), most)
