"""The geometry of ROC curves: their upper convex hulls, and which curve lies above which."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from evalspark.core.arrays import run_starts
from evalspark.core.sorted_buckets import SortedBuckets

_FLAT = 1e-12
_SAME = 1e-11
_MANY_POINTS, _FEW_POINTS = 4_000, 100


def hull_corners(ranked: SortedBuckets) -> np.ndarray:
    # A corner between the ends has a step up before it and a step right after it.
    possible = np.ones_like(ranked.points)
    possible[:, 1:-1] = (ranked["positives"][:, :-1] > 0) & (ranked["negatives"][:, 1:] > 0)
    np.put_along_axis(possible, ranked.size, True, axis=1)
    fp, tp = ranked.running("negatives"), ranked.running("positives")
    return corners(fp, tp, possible & ranked.points)


class Segments(NamedTuple):
    """The straight stretches of the slices' hulls: the weight of each class that one adds."""

    owner: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray
    slices: int

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self.owner, values, self.slices)[:, None]


def segments(fp: np.ndarray, tp: np.ndarray, corner: np.ndarray) -> Segments:
    owner, _ = np.nonzero(corner)
    within = owner[1:] == owner[:-1]
    positives, negatives = (np.diff(side[corner])[within] for side in (tp, fp))
    return Segments(owner[1:][within], positives, negatives, len(corner))


def best_segments(ranked: SortedBuckets) -> Segments:
    """The hull if each open bucket had its positives first. The exact one lies under it."""
    fp, tp = ranked.running("negatives"), ranked.running("positives")
    fp = np.hstack(
        [fp[:, :1], np.where(ranked.has_multiple_scores, fp[:, :-1], fp[:, 1:]), fp[:, -1:]]
    )
    tp = np.hstack([tp, tp[:, -1:]])
    possible = np.ones(tp.shape, bool)
    possible[:, 1:-1] = ranked["positives"] > 0
    return segments(fp, tp, corners(fp, tp, possible))


def corners(x: np.ndarray, y: np.ndarray, present: np.ndarray) -> np.ndarray:
    """True at the corners of each row's hull, its two ends included.

    Along a row neither x nor y falls. A point on a straight stretch is no corner.
    """
    at = np.flatnonzero(present)
    if len(x) == 1 and len(at) > _MANY_POINTS:
        at = at.compress(~_lie_under_chords(x[0].take(at), y[0].take(at)))
    xs, ys, row = x.ravel()[at], y.ravel()[at], at // x.shape[1]
    moved = run_starts(row, xs, ys)
    at, xs, ys, row = at[moved], xs[moved], ys[moved], row[moved]
    # A point on or under the line between its neighbours is no corner, whatever else is dropped.
    # On real curves each sweep drops about half; the few rows where it stalls are finished singly.
    for _ in range(30):
        dx, dy = np.diff(xs), np.diff(ys)
        keep = np.ones(len(at), bool)
        keep[1:-1] = _turns(dx[:-1], dy[:-1], dx[1:], dy[1:]) | (row[:-2] != row[2:])
        unfinished = row[~keep]
        if not len(unfinished):
            break
        at, xs, ys, row = at[keep], xs[keep], ys[keep], row[keep]
    is_corner = np.zeros(present.size, bool)
    is_corner[at] = True
    for number in np.unique(unfinished):
        in_row = slice(*row.searchsorted([number, number + 1]))
        is_corner[at[in_row]] = False
        is_corner[at[in_row][chain(xs[in_row].tolist(), ys[in_row].tolist())]] = True
    return is_corner.reshape(present.shape)


def _lie_under_chords(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """True for most points of one long curve: those clearly under the hull of a few of them."""
    few = np.append(np.arange(0, len(x) - 1, len(x) // _FEW_POINTS), len(x) - 1)
    few = few[chain(x[few].tolist(), y[few].tolist())]
    sizes = np.diff(few)
    ends = [side[few] for side in (x, y)]
    dx, dy = (np.repeat(np.diff(side), sizes) for side in ends)
    right, up = (a[:-1] - np.repeat(b[:-1], sizes) for a, b in zip((x, y), ends, strict=True))
    return np.append(_turns(dx, dy, right, up), False)


def _turns(dx1: Any, dy1: Any, dx2: Any, dy2: Any) -> Any:
    """Whether the second step is flatter than the first. Takes numbers or arrays."""
    return dy1 * dx2 > dy2 * dx1 * (1 + _FLAT)


def chain(x: list[float], y: list[float]) -> list[int]:
    """Andrew's monotone chain."""
    hull: list[int] = []
    for new in range(len(x)):
        while len(hull) > 1:
            a, b = hull[-2:]
            if _turns(x[b] - x[a], y[b] - y[a], x[new] - x[b], y[new] - y[b]):
                break
            hull.pop()
        hull.append(new)
    return hull


class Curve(NamedTuple):
    fpr: np.ndarray
    tpr: np.ndarray
    unordered: np.ndarray  # for each step: the true curve may take any path through its box
    corner: np.ndarray


def dominance(model: Curve, baseline: Curve) -> str:
    """How the model's curve lies to the baseline's, whatever the order inside the buckets."""
    surely_above = _highest_gap(_edge(model, upper=False), _edge(baseline, upper=True)) > _SAME
    surely_below = _highest_gap(_edge(baseline, upper=False), _edge(model, upper=True)) > _SAME
    if surely_above and surely_below:
        return "crosses"
    maybe_above = _highest_gap(_edge(model, upper=True), _edge(baseline, upper=False)) > _SAME
    maybe_below = _highest_gap(_edge(baseline, upper=True), _edge(model, upper=False)) > _SAME
    if surely_above and not maybe_below:
        return "better"
    if surely_below and not maybe_above:
        return "worse"
    return "undetermined" if maybe_above or maybe_below else "equal"


def _edge(curve: Curve, upper: bool) -> tuple[np.ndarray, np.ndarray]:
    """The highest or lowest path that the curve may take, turned by 45 degrees.

    Turned, a curve has no vertical steps, and so is a function that can be interpolated.
    """
    x, y = curve.fpr, curve.tpr
    steps = np.flatnonzero(curve.unordered)
    x = np.insert(x, steps + 1, x[steps if upper else steps + 1])
    y = np.insert(y, steps + 1, y[steps + 1 if upper else steps])
    return x + y, y - x


def _highest_gap(one: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> float:
    at_first = one[1] - np.interp(one[0], *other)
    at_second = np.interp(other[0], *one) - other[1]
    return max(at_first.max(), at_second.max())


def cost_ranges(hulls: Sequence[np.ndarray]) -> list[tuple[int, float, float]]:
    """(model, lowest slope, highest slope) for each stretch of the joint hull that a model owns.

    `hulls` has each model's corners, as a row of fpr and a row of tpr. Models that reach the same
    corner share it. The hull's two ends, acting on nobody and on everybody, need no model and get
    no row.
    """
    owners: dict[tuple[float, float], list[int]] = {}
    for model, points in enumerate(hulls):
        for x, y in np.round(points, 12).T.tolist():
            owners.setdefault((x, y), []).append(model)
    x, y = np.array(sorted(owners)).T
    rising = y >= np.maximum.accumulate(y)
    x, y = x[rising], y[rising]
    on_hull = chain(x.tolist(), y.tolist())
    x, y = x[on_hull], y[on_hull]
    slopes = np.diff(y) / np.diff(x)
    ranges: list[tuple[int, float, float]] = []
    for model in range(len(hulls)):
        owned = [model in owners[point] for point in zip(x[1:-1], y[1:-1], strict=True)]
        changes = np.flatnonzero(np.diff(np.array([False, *owned, False], int)))
        ranges += [(model, slopes[end], slopes[start]) for start, end in changes.reshape(-1, 2)]
    return sorted(ranges, key=lambda row: row[1])
