"""The confusion counts at a threshold, and the best threshold by a criterion of those counts."""

from collections.abc import Callable, Sequence
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np

from evalspark.core.arrays import pick, row_sums
from evalspark.core.sorted_buckets import SLACK, SortedBuckets

SIDES = ("positives", "negatives")


def amount_sum(index: int, side: str) -> str:
    """The column with the weighted sum of an amount over "positives" or "negatives"."""
    return f"amount_{index}_{side}"


def amount_product(indexes: Sequence[int], side: str) -> str:
    """The column with the sum of the squared weight times one amount, or two."""
    return f"amount_{'_'.join(map(str, indexes))}_w2_{side}"


def amount_products(amounts: int) -> list[tuple[int, ...]]:
    """The indexes of each `amount_product`."""
    every = range(amounts)
    return [*((index,) for index in every), *combinations_with_replacement(every, 2)]


def parts_of(field: str) -> tuple[str, tuple[int, ...]]:
    """The side of one of the `SIDES` or of an `amount_sum`, and the latter's index."""
    *amount, side = field.split("_")
    return side, tuple(map(int, amount[1:]))


def product_of(one: str, other: str) -> str | None:
    """For `Sample.product`."""
    (side, ours), (other_side, theirs) = parts_of(one), parts_of(other)
    if side != other_side:
        return None
    return amount_product(sorted(ours + theirs), side) if ours + theirs else f"{side}_squared"


def products_in(ranked: SortedBuckets) -> Callable[[str, str], str | None]:
    """As `product_of`. Without weights a side is its own square, whose sums are then shared."""
    same = {f"{side}_squared": side for side in SIDES if ranked.are_equal(side, f"{side}_squared")}

    def product(one: str, other: str) -> str | None:
        name = product_of(one, other)
        return name and same.get(name, name)

    return product


class Counts(NamedTuple):
    """Weighted confusion counts: numbers, or arrays of one shape."""

    tp: Any
    fp: Any
    fn: Any
    tn: Any


def counts(ranked: SortedBuckets, tp: np.ndarray, fp: np.ndarray) -> Counts:
    return Counts(tp, fp, ranked.total("positives") - tp, ranked.total("negatives") - fp)


def confusion_at(ranked: SortedBuckets, point: np.ndarray) -> tuple[Counts, Counts]:
    """The counts at a point, and the sums of their squared weights.

    Each of those is added up separately: a difference would lose light rows beside heavy ones.
    """
    acted = np.arange(ranked.index.shape[1]) < point
    squares = (row_sums(ranked[f"{s}_squared"] * rows) for rows in (acted, ~acted) for s in SIDES)
    tp, fp = (pick(ranked.running(side), point) for side in SIDES)
    return counts(ranked, tp, fp), Counts(*squares)


class BestThreshold(NamedTuple):
    point: np.ndarray
    value: np.ndarray
    bound: np.ndarray
    certain: np.ndarray  # no threshold inside an open bucket can do as well
    curve: np.ndarray  # the criterion at every point


def first_peak(
    values: np.ndarray, allowed: np.ndarray, scale: "np.ndarray | float" = 1.0
) -> np.ndarray:
    """The first allowed point that ties with the highest: on a tie, the fewest contacts."""
    values = np.where(allowed & ~np.isnan(values), values, -np.inf)
    peak = values.max(axis=1, keepdims=True)
    return np.argmax(values >= peak - SLACK * scale, axis=1)[:, None]


def best_by(
    ranked: SortedBuckets, every: Counts, criterion: Callable[[Counts], Any]
) -> BestThreshold:
    """The peak of a criterion, given the counts at every point.

    The criterion must rise with tp and fall with fp, which its bound rests on. It must be a ratio
    of linear functions of the two, so that it peaks at a corner of the ROC hull.
    """
    values = criterion(every)
    point = first_peak(values, ranked.points)
    if not ranked.any_open:
        return bounded_peak(values, point, np.full((1, 1), -np.inf))
    mixed = ranked.has_multiple_scores & (ranked["positives"] > 0) & (ranked["negatives"] > 0)
    corners = Counts(every.tp[:, 1:], every.fp[:, :-1], every.fn[:, 1:], every.tn[:, :-1])
    return bounded_peak(values, point, np.where(mixed, criterion(corners), -np.inf))


def bounded_peak(values: np.ndarray, point: np.ndarray, ceilings: np.ndarray) -> BestThreshold:
    """The value at `point`, and how far the `ceilings` inside the buckets could exceed it."""
    value = pick(values, point)
    ceiling = ceilings.max(axis=1, keepdims=True)
    return BestThreshold(point, value, np.maximum(ceiling - value, 0), ceiling < value, values)
