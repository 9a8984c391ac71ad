"""The binary task's part in the exact pass of `core.exact`."""

import math
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.binary_metrics import hull, logistic, ranking
from evalspark.binary_metrics.counts import SIDES, amount_product, amount_products, amount_sum
from evalspark.binary_metrics.operating_points import select
from evalspark.binary_metrics.parameters import PERCENT_STEPS, TOP_DEPTHS, BinarySettings
from evalspark.binary_metrics.profit_curve import peaks_on_hull, profit_at_points, profit_points
from evalspark.core.arrays import ignore_float_errors, numbers, run_sums, stacked
from evalspark.core.buckets import PLACE
from evalspark.core.exact import Arrays, ExactPass, LayOut, RangeSummary, SortedRows, joined_buckets
from evalspark.core.keys import keyed
from evalspark.core.losses import EPSILON
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import SortedBuckets, sorted_buckets
from evalspark.inference.jackknife import slice_positions
from evalspark.tasks.binary import curves
from evalspark.tasks.binary.calibration import band_of
from evalspark.tasks.binary.class_runs import ClassRuns
from evalspark.tasks.binary.state import binary_state

STEEP_FITS = columns("intercept slope")


def exact_pass(settings: BinarySettings, is_weighted: bool, range_values: int) -> ExactPass:
    amounts = range(len(settings.amounts))
    values = ["score", *(f"amount_{index}" for index in amounts)]
    if is_weighted:
        values.append("weight")
    return ExactPass(
        flag="positive",
        values=values,
        score_sums=partial(_score_sums, amounts=len(amounts)),
        signs=settings.signs,
        carried=["weight", *SIDES, *(amount_sum(i, side) for i in amounts for side in SIDES)],
        range_rows=max(range_values // len(values), 1),
        counts=("rows", "positive_rows"),
    )


def report_buckets(settings: BinarySettings, steep: pa.Table | None = None) -> RangeSummary:
    """A few buckets that carry their parts in the ranking metrics, to read the report from.

    `steep` is the result of `steep_fits`, if the pass is repeated for those slices.
    """
    sums = [f for f in binary_state(settings).columns if f.name not in (*PLACE.names, "upside")]
    names = ["min_score", "max_score", *ranking.TERMS]
    if any(model.gives_probabilities for model in settings.models):
        names += logistic.MOMENTS
    schema = pa.schema([*sums, *columns(" ".join(names))])
    summed = [field.name for field in sums if field.name != "invalid_rows"]
    options: dict[str, Any] = {"settings": settings, "schema": schema, "steep": steep}
    summary = RangeSummary(schema, partial(_condensed, summed=summed, **options), _ranking_terms)
    if settings.profit and not peaks_on_hull(settings.profit):
        return summary
    return summary._replace(of_classes=partial(_condensed_classes, **options))


@ignore_float_errors
def steep_fits(buckets: pa.Table, names: list[str], settings: BinarySettings) -> pa.Table:
    """The slices whose `report_buckets` are too wide for an exact calibration slope."""
    tables = []
    for ranked in sorted_buckets(buckets, names, settings.signs):
        if settings.models[ranked.model].gives_probabilities:
            line = logistic.rough_line(ranked)
            # With a margin, since the final fit will differ a little.
            (steep,) = np.nonzero(logistic.too_wide(ranked, line, 0.9 * logistic.WIDEST)[:, 0])
            values = {name: column[steep, 0] for name, column in line._asdict().items()}
            tables.append(keyed(ranked.keys, steep, STEEP_FITS, values))
    return stacked(tables, pa.schema([*buckets.select(names).schema, *STEEP_FITS]))


def _score_sums(rows: SortedRows, amounts: int) -> Arrays:
    summed, positive, is_weighted = rows.sum_by_score, rows["positive"], "weight" in rows
    weight = rows["weight"] if is_weighted else 1.0
    hits = positive * weight
    sums = {"positive_rows": summed(positive.astype(np.int64))}
    for side, side_weight in zip(SIDES, (hits, weight - hits), strict=True):
        sums[side] = summed(side_weight)
        sums[f"{side}_squared"] = summed(side_weight * side_weight) if is_weighted else sums[side]
        for index in range(amounts):
            sums[amount_sum(index, side)] = summed(side_weight * rows[f"amount_{index}"])
        for indexes in amount_products(amounts):
            factors = (rows[f"amount_{index}"] for index in indexes)
            sums[amount_product(indexes, side)] = summed(math.prod(factors, start=side_weight**2))
    sums["weight"] = sums["positives"] + sums["negatives"]
    for name, terms in _of_each_row(rows["score"], positive).items():
        sums[name] = summed(terms * weight)
    return sums


def _of_each_row(scores: np.ndarray, positive: "np.ndarray | np.bool_") -> Arrays:
    miss = np.clip(scores, 0, 1)
    loss = np.abs(~positive - miss)
    np.log(np.clip(loss, EPSILON, 1 - EPSILON, out=loss), out=loss)
    miss -= positive
    is_infinite = np.isinf(scores)
    return {
        "score_sum": np.where(is_infinite, 0.0, scores) if is_infinite.any() else scores,
        "brier_sum": np.square(miss, out=miss),
        "log_loss_sum": np.negative(loss, out=loss),
    }


def _ranking_terms(ranked: SortedBuckets) -> Arrays:
    return {name: term[ranked.real] for name, term in ranking.terms(ranked).items()}


def _condensed(
    ranked: SortedBuckets,
    settings: BinarySettings,
    summed: list[str],
    schema: pa.Schema,
    steep: pa.Table | None,
) -> pa.Table:
    is_start = _starts(ranked, settings, steep) | hull.hull_corners(ranked)[:, :-1]
    starts = np.flatnonzero(is_start & ranked.real)
    values = joined_buckets(ranked, starts, {n: ranked[n] for n in summed} | ranking.terms(ranked))
    if settings.models[ranked.model].gives_probabilities:
        values |= logistic.moments(ranked, logistic.logit(ranked.best), starts)
    else:
        values |= dict.fromkeys(logistic.MOMENTS, np.full(len(starts), np.nan))
    return keyed(ranked.keys, starts // ranked.real.shape[1], schema, values)


def _condensed_classes(
    scores: np.ndarray,
    is_positive: np.ndarray,
    sign: int,
    lay_out: LayOut,
    settings: BinarySettings,
    schema: pa.Schema,
    steep: pa.Table | None,
) -> pa.Table:
    """What `_condensed` gives. Only the hull and the ranking's terms need every run."""
    runs, starts = ClassRuns.of(scores, is_positive, sign).cut_at_edges(
        lambda some: _starts(lay_out(some.columns()), settings, steep)[0],
        # An operating point may lie at any peak of the precision, which wider buckets would hide.
        looks_closely=bool(settings.at),
    )
    ranked = lay_out(runs.counts())
    is_start = hull.hull_corners(ranked)[0, :-1]
    is_start[starts] = True
    starts = np.flatnonzero(is_start)
    joined = runs.joined(starts)
    values = {**joined.columns(), "invalid_rows": np.zeros(len(starts), np.int64)}
    values |= {
        name: np.add.reduceat(term[0], starts) for name, term in ranking.terms(ranked).items()
    }
    classes = joined.classes()
    of_positives, of_negatives = map(_class_sums, (np.True_, np.False_), classes)
    values |= {name: of_positives[name] + of_negatives[name] for name in of_positives}
    if settings.models[ranked.model].gives_probabilities:
        values |= logistic.moments_of_rows(classes, values["min_score"], values["max_score"])
    else:
        values |= dict.fromkeys(logistic.MOMENTS, np.full(len(starts), np.nan))
    return keyed(ranked.keys, np.zeros(len(starts), np.int64), schema, values)


def _class_sums(positive: np.bool_, of_class: tuple[np.ndarray, np.ndarray]) -> Arrays:
    """The sums of `_of_each_row`, from a class's sorted scores and their number in each bucket."""
    scores, sizes = of_class
    if not (len(scores) and all(EPSILON <= end <= 1 - EPSILON for end in scores[[0, -1]])):
        return {name: run_sums(v, sizes) for name, v in _of_each_row(scores, positive).items()}
    truth, miss = (scores, 1 - scores) if positive else (1 - scores, scores)
    return {
        "score_sum": run_sums(scores, sizes),
        "brier_sum": run_sums(miss * miss, sizes),
        "log_loss_sum": -run_sums(np.log(truth), sizes),
    }


def _starts(ranked: SortedBuckets, settings: BinarySettings, steep: pa.Table | None) -> np.ndarray:
    """True for the buckets that must not be joined with the one before, as the hull's corners
    must not either."""
    is_start, line = _edges(ranked, settings)[:, :-1], None
    if not settings.models[ranked.model].gives_probabilities:
        return is_start
    if steep is not None:
        fits = steep.take(slice_positions(ranked.keys, steep.select(ranked.keys.column_names)))
        line = logistic.Line(*(numbers(fits, name)[:, None] for name in STEEP_FITS.names))
    return is_start | logistic.bucket_starts(ranked, logistic.logit(ranked.best), line)


def _edges(ranked: SortedBuckets, settings: BinarySettings) -> np.ndarray:
    """The points of each range that the report could name or show, apart from the hull's."""
    model, points = settings.models[ranked.model], settings.points_for(ranked.overall)
    keep = curves.evenly_spaced(ranked, 2 * points)
    keep |= (ranked.size <= points) | curves.top_of_the_list(ranked, settings)
    if bands := settings.bands_of(model):
        keep[:, 1:-1] |= np.diff(band_of(ranked.best, bands, model), axis=1) != 0

    named = []  # every criterion of `best_by` peaks at a corner of the hull
    if model.threshold is not None:
        named.append(ranked.reaching(model.rounded(model.threshold)))
    if settings.profit and not peaks_on_hull(settings.profit):
        named += profit_points(ranked, profit_at_points(ranked, settings.profit, settings.amounts))
    for point in settings.at:
        bucket = select(ranked, point, model).bucket
        named += [bucket, bucket + 1]
    ends = [*PERCENT_STEPS, *settings.group_ends, *TOP_DEPTHS]
    depths = np.array(ends) * ranked.total("weight")
    crossings = [("weight", depths), ("weight", ranked.total("positives"))]
    if settings.max_fpr is not None:
        crossings.append(("negatives", settings.max_fpr * ranked.total("negatives")))
    for name, amounts in crossings:
        bucket = ranked.locate(name, amounts)
        named += [bucket, bucket + 1]
    np.put_along_axis(keep, np.hstack(named), True, axis=1)
    return keep
