"""The tables of a regression report that depend on order: the deciles and the histogram."""

from typing import Any, NamedTuple

import numpy as np

from evalspark.core.arrays import between, pick, search
from evalspark.core.sorted_buckets import SLACK, SortedBuckets
from evalspark.inference import intervals
from evalspark.inference.grouped_buckets import GroupedBuckets
from evalspark.tasks.regression.totals import Ratio, with_stand_in

BINS = 40
DECILE_SUMS = "offset_sum", "label_weight_w2", "offset_sum_w2", "squared_offset_sum_w2"
_HEAVY_SHARE, _PARTS = 0.02, 4_096
_TENTHS = np.arange(1, 11) / 10


class Parts(NamedTuple):
    """Consecutive parts of each slice's buckets. Each ends after `fraction` of its `bucket`."""

    buckets: SortedBuckets
    bucket: np.ndarray
    fraction: np.ndarray

    def sums(self, name: str) -> np.ndarray:
        return between(self.buckets[name], self.bucket, self.fraction)

    def _squared_weights(self, name: str, plain: str) -> np.ndarray:
        """Of a `_w2` field. A row that parts share has only that share of its weight in each."""
        values = self.buckets[name]
        if plain in self.buckets and np.isnan(values).any():
            values = with_stand_in(self.buckets.__getitem__, name, plain)
        first, before = (np.pad(each[:, :-1], ((0, 0), (1, 0))) for each in self[1:])
        is_inside_one = first == self.bucket
        leading = np.where(is_inside_one, 0.0, 1 - before)
        trailing = np.where(is_inside_one, self.fraction - before, self.fraction)
        sums = between(values, self.bucket, self.fraction)
        for bucket, share in ((first, leading), (self.bucket, trailing)):
            sums = sums - share * (1 - share) * pick(values, bucket)
        return sums

    def mean_offset(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the labels: the mean, its variance among independent rows, and their number."""
        ratio = Ratio(
            self.sums("offset_sum"),
            self.sums("weight"),
            self._squared_weights("squared_offset_sum_w2", "squared_offset_sum"),
            self._squared_weights("offset_sum_w2", "offset_sum"),
            self._squared_weights("label_weight_w2", "weight"),
        )
        rows = intervals.effective_rows(ratio.denominator, ratio.yy)
        return ratio.value, ratio.variance(rows), rows


def decile_buckets(predictions: SortedBuckets) -> np.ndarray:
    """The bucket in which each tenth ends."""
    return predictions.locate("weight", _TENTHS * predictions.total("weight"))


def on_a_decile_edge(ranked: SortedBuckets) -> np.ndarray:
    on_edge = np.zeros_like(ranked.real)
    np.put_along_axis(on_edge, decile_buckets(ranked)[:, :-1], True, axis=1)
    return on_edge


def parts_needed(ranked: SortedBuckets, deciding: np.ndarray | None) -> np.ndarray:
    """Into how many parts to split the open buckets that are heavy or `deciding`; 0 for others."""
    share = ranked["weight"] / ranked.total("weight")
    parts = np.where(share > _HEAVY_SHARE, 2_000 * share, 0.0)
    if deciding is not None:
        parts[deciding] = _PARTS
    return parts * ranked.has_multiple_scores


class Tenths(NamedTuple):
    """`low` and `high` are each one's scores. `columns` are those on its rows and their labels."""

    parts: Parts
    low: np.ndarray
    high: np.ndarray
    columns: dict[str, np.ndarray]

    def mean(self, name: str) -> np.ndarray:
        return self.parts.sums(name) / self.columns["count"]


def deciles(predictions: SortedBuckets, groups: GroupedBuckets | None) -> dict[str, np.ndarray]:
    each = tenths(predictions, groups, predictions["label_centre"][:, :1])
    mean = np.clip(each.mean("score_sum"), each.low, each.high)
    return each.columns | {
        "min_prediction": each.low,
        "max_prediction": each.high,
        "mean_prediction": mean,
    }


def tenths(ranked: SortedBuckets, groups: GroupedBuckets | None, centre: Any) -> Tenths:
    """From the lowest score up. Equal scores on a cut are shared pro rata.

    An open bucket goes whole to the nearer side, so that each group's figures are exact.
    """
    total, bucket = ranked.total("weight"), decile_buckets(ranked)
    before, weight = (
        pick(ranked.running("weight"), bucket),
        pick(ranked["weight"], bucket),
    )
    fraction = np.clip((_TENTHS * total - before) / weight, 0, 1)
    fraction = np.where(
        pick(ranked.has_multiple_scores, bucket) | (fraction > 1 - SLACK),
        fraction.round(),
        fraction,
    )
    ends = before + fraction * weight
    starts = np.hstack([np.zeros_like(total), ends[:, :-1]])
    count = np.where(ends - starts > SLACK * total, ends - starts, 0.0)
    low = pick(ranked["min_score"], ranked.locate("weight", starts, side=1))
    high = pick(ranked["max_score"], ranked.locate("weight", ends))
    parts = Parts(ranked, bucket, fraction)
    offset, variance, rows = parts.mean_offset()
    effect, freedom = (1.0, rows - 1) if groups is None else _design_effect(groups, ends)
    variance = np.where(variance * effect > 0, variance * effect, np.nan)
    reach = intervals.reach(variance, np.fmax(np.fmin(freedom, rows - 1), 1))
    label = centre + offset
    columns = {
        "group": np.arange(1, 11),
        "count": count,
        "mean_label": label,
        "mean_label_ci_low": label - reach,
        "mean_label_ci_high": label + reach,
    }
    return Tenths(parts, low, high, columns)


def _design_effect(groups: GroupedBuckets, ends: np.ndarray) -> tuple[Any, Any]:
    """How many times the clusters raise the variance of each decile's mean label, and its freedom.

    It is measured on the groups' coarse buckets, which deciles that end at these weights share.
    """
    coarse = groups.buckets
    bucket = coarse.locate("weight", ends)
    inside = (ends - pick(coarse.running("weight"), bucket)) / pick(coarse["weight"], bucket)
    parts = Parts(coarse, bucket, np.clip(inside, 0, 1))
    mean, variance, _ = parts.mean_offset()
    weight, offset = (
        np.diff(groups.up_to(name, bucket, parts.fraction), prepend=0, axis=1)
        for name in ("weight", "offset_sum")
    )
    total = weight.sum(axis=-1, keepdims=True)
    is_occupied = weight > 1e-9 * total
    count = is_occupied.sum(axis=-1)
    # The jackknife over the groups that have rows in the decile.
    moves = np.where(is_occupied, (offset - mean[..., None] * weight) / (total - weight), 0.0)
    spread = np.square(moves).sum(axis=-1) - moves.sum(axis=-1) ** 2 / count
    has_enough = (count > 1) & ~groups.jackknife.has_too_few[:, None]
    effect = np.where(has_enough & (variance > 0), spread * (count - 1) / count / variance, np.nan)
    return effect, count - 1.0


def histogram(residuals: SortedBuckets) -> dict[str, np.ndarray]:
    """Bins with lower <= residual < upper, of about equal width over the middle 99%.

    The first and last reach out to the extremes. An edge inside a bucket moves to its start.
    """
    total, low, high = residuals.total("weight"), residuals["min_score"], residuals["max_score"]
    ends = residuals.locate("weight", np.array([0.005, 0.995]) * total)
    start, stop = pick(low, ends[:, :1]), pick(high, ends[:, 1:])
    edges = start + (stop - start) * np.arange(BINS) / BINS
    point = np.minimum(search(high, edges), np.maximum(residuals.size - 1, 0))
    edges = np.hstack([low[:, :1], np.minimum(edges, pick(low, point))])
    points = np.hstack([np.zeros_like(residuals.size), point, residuals.size])
    count = np.diff(pick(residuals.running("weight"), points), axis=1)
    upper = np.hstack([edges[:, 1:], pick(high, np.maximum(residuals.size - 1, 0))])
    return {"lower": edges, "upper": upper, "count": count, "share": count / total}
