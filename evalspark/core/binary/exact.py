"""Exact results at any size.

`plan` cuts each slice into score ranges of a bounded number of rows. `condense` sorts one range's
rows, works out each score's part in the ranking metrics, and adds the scores up again into a few
buckets, cutting wherever a metric or a table needs an edge. The usual reducer then finds nothing
open in those buckets.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, quietly, run_starts, stacked, with_columns
from evalspark.core.binary import curves, optima, ranking
from evalspark.core.binary.bands import band_of
from evalspark.core.binary.profit import ledger, peaks_on_hull
from evalspark.core.binary.ranges import distinct_scores
from evalspark.core.buckets import PLACE, binary_columns
from evalspark.core.keys import keyed
from evalspark.core.ladder import Ladder, ladders, layouts
from evalspark.spec.binary import PERCENT_STEPS, BinarySettings
from evalspark.spec.errors import changed_input
from evalspark.spec.tables import columns

_CHUNK_ROWS = 50_000


def _measures(settings: BinarySettings) -> pa.Schema:
    buckets = binary_columns(len(settings.amounts), upside=False)
    return pa.schema([field for field in buckets if field.name not in PLACE.names])


def _carried(settings: BinarySettings) -> list[str]:
    """The measures of which a range must know the sum above it and in the whole slice."""
    amounts = [name for name in _measures(settings).names if name.startswith("amount_")]
    return ["weight", "positives", "negatives", *amounts]


def condensed_columns(settings: BinarySettings) -> pa.Schema:
    rest = columns(" ".join(["min_score max_score", *ranking.TERMS]))
    return pa.schema([*_measures(settings), *rest])


def range_columns(settings: BinarySettings) -> pa.Schema:
    """`owed` is the number of rows that the range must bring back."""
    sums = [f"{place}_{name}" for place in ("above", "total") for name in _carried(settings)]
    return columns(" ".join(["part:int owed:long owed_positives:long", *sums]))


def plan_columns(settings: BinarySettings) -> pa.Schema:
    fields = [*PLACE, *condensed_columns(settings), *range_columns(settings), *columns("kept:flag")]
    return pa.schema({field.name: field.type for field in fields})


@quietly
def plan(buckets: pa.Table, names: list[str], settings: BinarySettings, most_rows: int) -> pa.Table:
    """Three kinds of row: a bucket to sort, with its range in `part`; a range, which has `owed`;
    and a bucket that needs no sorting, marked `kept`. No two ranges of a call share a number."""
    schema = pa.schema([*buckets.select(names).schema, *plan_columns(settings)])
    invalid = buckets.filter(numbers(buckets, "rows") == 0)
    finished = [invalid]
    members, numbered = [], 0
    for ladder in ladders(buckets, names, settings.signs):
        part = _range_numbers(ladder, most_rows) + numbered
        numbered = part.max()
        owner, at = np.nonzero(ladder.real)
        starts = np.flatnonzero(run_starts(part[ladder.real]))
        if not len(starts):
            continue
        needed = np.logical_or.reduceat(ladder.open[ladder.real], starts)
        sort = np.repeat(needed, np.diff(starts, append=len(owner)))
        index = ladder.index[ladder.real]
        members.append(with_columns(buckets.take(index[sort]), part=part[ladder.real][sort]))
        terms = {name: term[ladder.real][~sort] for name, term in ranking.terms(ladder).items()}
        finished.append(with_columns(buckets.take(index[~sort]), **terms))

        first = owner[starts[needed]], at[starts[needed]]
        values = {"part": part[first]}
        for name, count in (("owed", "rows"), ("owed_positives", "positive_rows")):
            values[name] = np.add.reduceat(ladder[count][ladder.real], starts)[needed]
        for name in _carried(settings):
            values[f"above_{name}"] = ladder.running(name)[first]
            values[f"total_{name}"] = ladder.total(name)[first[0], 0]
        members.append(keyed(ladder.keys, first[0], range_columns(settings), values))
    kept = [with_columns(table, kept=np.ones(table.num_rows, bool)) for table in finished]
    return stacked([*members, *kept], schema)


def _range_numbers(ladder: Ladder, most_rows: int) -> np.ndarray:
    """Ranges hold under twice `most_rows`. A heavier bucket is one score, and stands alone."""
    heavy = ladder["rows"] > most_rows
    step = ladder.running("rows")[:, :-1] // most_rows
    starts = heavy | (np.diff(step, axis=1, prepend=-1) > 0)
    return np.cumsum(starts, dtype=np.int32).reshape(starts.shape)


@quietly
def condense(ranges: pa.Table, names: list[str], settings: BinarySettings) -> pa.Table:
    """The buckets of ranges that come with their rows, as `distinct_scores` takes them."""
    schema = pa.schema([*ranges.select(names).schema, *condensed_columns(settings)])
    # A few ranges at a time, so that the arrays stay in the processor's cache.
    starts = np.flatnonzero(run_starts(np.cumsum(numbers(ranges, "owed")) // _CHUNK_ROWS))
    chunks = (ranges.slice(start, end - start) for start, end in pairwise([*starts, len(ranges)]))
    return stacked((t for chunk in chunks for t in _condense(chunk, names, settings)), schema)


def _condense(ranges: pa.Table, names: list[str], settings: BinarySettings) -> Iterator[pa.Table]:
    models = numbers(ranges, "model")
    source, sizes = distinct_scores(ranges, np.array(settings.signs)[models], settings)
    keys = ranges.select(names)
    for members, index in layouts(sizes, models):
        above, totals = (
            {name: numbers(ranges, f"{place}_{name}")[members, None] for name in _carried(settings)}
            for place in ("above", "total")
        )
        sign = settings.signs[models[members[0]]]
        ladder = Ladder(keys.take(members), source, index, sign, above, totals)
        for count, owed in (("rows", "owed"), ("positive_rows", "owed_positives")):
            if (ladder[count].sum(axis=1) != numbers(ranges, owed)[members]).any():
                raise changed_input()
        yield _condensed(ladder, settings)


def _condensed(ladder: Ladder, settings: BinarySettings) -> pa.Table:
    first = _edges(ladder, settings)[:, :-1] & ladder.real
    starts = np.flatnonzero(first)
    summed = {name: ladder[name] for name in _measures(settings).names if name in ladder}
    values = {
        name: np.add.reduceat(matrix.ravel(), starts)
        for name, matrix in {**summed, **ranking.terms(ladder)}.items()
    }
    values["min_score"] = np.fmin.reduceat(ladder["min_score"].ravel(), starts)
    values["max_score"] = np.fmax.reduceat(ladder["max_score"].ravel(), starts)
    values["invalid_rows"] = np.zeros(len(starts), np.int64)
    return keyed(ladder.keys, starts // first.shape[1], condensed_columns(settings), values)


def _edges(ladder: Ladder, settings: BinarySettings) -> np.ndarray:
    """The points of each range that the report could name or show."""
    model, points = settings.models[ladder.model], settings.points_for(ladder.overall)
    keep = curves.hull_corners(ladder) | curves.evenly_spaced(ladder, 2 * points)
    keep |= ladder.size <= points
    if settings.bands:
        keep[:, 1:-1] |= np.diff(band_of(ladder.best, settings.bands, model), axis=1) != 0

    named = []  # every criterion of `optima` peaks at a corner of the hull
    if model.threshold is not None:
        named.append(ladder.reaching(model.rounded(model.threshold)))
    if settings.profit and not peaks_on_hull(settings.profit):
        named += optima.profit_points(ladder, ledger(ladder, settings.profit, settings.amounts))
    depths = np.array([*PERCENT_STEPS, *settings.group_ends]) * ladder.total("weight")
    crossings = [("weight", depths), ("weight", ladder.total("positives"))]
    if settings.max_fpr is not None:
        crossings.append(("negatives", settings.max_fpr * ladder.total("negatives")))
    for name, amounts in crossings:
        bucket = ladder.locate(name, amounts)
        named += [bucket, bucket + 1]
    np.put_along_axis(keep, np.hstack(named), True, axis=1)
    return keep
