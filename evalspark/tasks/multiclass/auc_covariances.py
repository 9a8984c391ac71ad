"""The scan that sees all classes' AUCs move together, row by row.

It looks up each row's placement for every class, and so its influence on the two mean AUCs. It sums
the squares of those influences, of their parts, and of their differences from the baseline's. Only
the ratios of these sums are used, so coarse steps and a sample of the rows will do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.binary_metrics.counts import SIDES
from evalspark.core.arrays import numbers, stacked, with_columns
from evalspark.core.expressions import variable
from evalspark.core.keys import split_slices
from evalspark.core.schemas import columns
from evalspark.core.sorted_buckets import SortedBuckets
from evalspark.core.state import FREQUENCY, LONG, Field, StateSchema
from evalspark.engines.chunks import Chunk, SliceNumbering
from evalspark.engines.dataset import Dataset
from evalspark.engines.sampling import lots
from evalspark.engines.scan import Scan
from evalspark.engines.state import State
from evalspark.inference.jackknife import slice_positions
from evalspark.tasks.multiclass.auc_sample import as_chunk, is_enough

_SQUARES = [
    f"{mean}_{name}"
    for mean in ("macro", "weighted")
    for name in ("together", "separate", "difference")
]
AUC_COVARIANCES = StateSchema(
    (
        *(Field(name, "sum", variable(name), LONG) for name in ("scanned_rows", "scanned_runs")),
        *(Field(name, "sum", variable(name)) for name in _SQUARES),
    )
)
STEPS = pa.schema([("steps", pa.binary()), *columns("class_share class_rows")])
"""`steps` holds three doubles for each: its lowest score, and the influence of a negative and of a
positive in it, times the slice's weight."""
MOST_SERIES = 40_000
"""With more models times slices times classes, only the overall slice is scanned."""

_OVERALL_STEPS, _SLICE_STEPS = 256, 48
_SAMPLED_ROWS, _FEWEST_OF_A_CLASS = 60_000, 100
_PANEL_VALUES = 2**17  # few enough for the cache, and enough that threads seldom wait for Python


def placement_steps(
    ranked: SortedBuckets, deviations: Mapping[str, np.ndarray], auc: np.ndarray
) -> dict[str, "np.ndarray | pa.Array"]:
    """`STEPS`, from the placements less their mean. They are finest where most placements lie."""
    fineness = np.where(ranked.overall, _OVERALL_STEPS, _SLICE_STEPS)
    is_start = ~np.isnan(auc) & ranked.real
    changes = np.zeros_like(is_start[:, 1:])
    for side in SIDES:
        level = (np.sqrt(np.fmax(1 - auc - deviations[side], 0)) * fineness).astype(np.int16)
        changes |= level[:, 1:] != level[:, :-1]
    is_start[:, 1:] &= changes
    is_start[:, 0] = True
    starts = np.flatnonzero(is_start)
    owner, total = starts // is_start.shape[1], sum(map(ranked.total, SIDES))
    steps = [np.fmin.reduceat(ranked["min_score"].ravel(), starts)]
    for side in reversed(SIDES):
        weight, summed = (
            np.add.reduceat(each.ravel(), starts)
            for each in (ranked[side], ranked[side] * deviations[side])
        )
        steps.append(np.nan_to_num(summed / weight * (total / ranked.total(side))[owner, 0]))
    series = np.split(np.column_stack(steps), np.flatnonzero(np.diff(owner)) + 1)
    return {
        "steps": pa.array([each.tobytes() for each in series], pa.binary()),
        "class_share": (ranked.total("positives") / total).ravel(),
        "class_rows": ranked["positive_rows"].sum(axis=1, dtype=float),
    }


def auc_covariances(
    data: Dataset,
    scan: Scan,
    aucs: State,
    baseline: int | None,
    is_exact: bool,
    drawn: np.ndarray | None,
) -> State:
    """`aucs` has the `STEPS`. The scan is of valid rows, with `place` and `probabilities`.

    There is no scan if the first one has `drawn` enough rows of each class.
    """
    steps = aucs.select(["class", "auc", *STEPS.names], present="steps").collect()
    squaring = _Squaring.of(steps, scan, baseline, is_exact)
    share = float(squaring.chance[squaring.rows > 0].max(initial=0))
    if drawn is not None and not is_exact and is_enough(drawn, squaring.rows[0, :, 0]):
        tables = squaring(iter([as_chunk(drawn, scan)]), SliceNumbering(scan))
        squares: State = aucs.like(stacked(tables, scan.schema_of(AUC_COVARIANCES)))
    elif 0 < share < 0.5 and FREQUENCY not in scan.values and (sample := data.sample(share)):
        squaring = replace(squaring, chance=squaring.chance / share, drawn=share)
        squares = sample.map(scan, squaring, AUC_COVARIANCES)
    else:
        squares = data.map(scan, squaring, AUC_COVARIANCES)
    counted = partial(_of_one_run, keys=squaring.keys, rows=squaring.rows[0].sum(axis=0))
    return squares.map(counted, AUC_COVARIANCES.columns).materialize(scan.has_few_slices)


def _of_one_run(table: pa.Table, names: list[str], keys: pa.Table, rows: np.ndarray) -> pa.Table:
    """With the `rows` of each slice in `keys`, for which the sums stand."""
    counts = rows[slice_positions(table, keys)].astype(np.int64)
    runs, invalid = np.ones_like(counts), np.zeros_like(counts)
    return with_columns(
        table, rows=counts, scanned_rows=counts, scanned_runs=runs, invalid_rows=invalid
    )


@dataclass(frozen=True)
class _Squaring:
    """The mapper. Arrays other than the steps' have an entry for each model, class and slice.

    keys: the slices, without the model.
    edges, heights: the lowest score of each step, best first, and its two influences.
    first, last: the steps of each class.
    share, excess: the class's share of the weight, and its AUC less the weighted mean.
    rows, chance: the class's rows, and the chance with which one that is read is in the sample.
    drawn: the share of the rows that is read.
    """

    keys: pa.Table
    edges: np.ndarray
    heights: np.ndarray
    first: np.ndarray
    last: np.ndarray
    share: np.ndarray
    excess: np.ndarray
    rows: np.ndarray
    chance: np.ndarray
    baseline: int | None
    drawn: float = 1.0

    @classmethod
    def of(cls, table: pa.Table, scan: Scan, baseline: int | None, is_exact: bool) -> "_Squaring":
        keys, slices = split_slices(table, scan.keys.names[1:])
        model, place = numbers(table, "model"), numbers(table, "class")

        def arranged(values: np.ndarray) -> np.ndarray:
            cube = np.zeros((model.max() + 1, place.max() + 1, len(keys)), values.dtype)
            cube[model, place, slices] = values
            return cube

        steps = np.frombuffer(b"".join(table["steps"].to_pylist())).reshape(-1, 3)
        sizes = pc.binary_length(table["steps"]).to_numpy().astype(np.int64) // steps[0].nbytes
        share, auc, rows = (
            arranged(np.nan_to_num(numbers(table, name)))
            for name in ("class_share", "auc", "class_rows")
        )
        wanted = np.inf if is_exact else max(_SAMPLED_ROWS / rows.shape[1], _FEWEST_OF_A_CLASS)
        return cls(
            keys,
            edges=steps[:, 0].copy(),
            heights=steps[:, 1:].ravel(),
            first=arranged(np.cumsum(sizes) - sizes),
            last=arranged(np.cumsum(sizes) - 1),
            share=share,
            excess=auc - (share * auc).sum(axis=1, keepdims=True),
            rows=rows,
            chance=np.minimum(wanted / np.maximum(rows, 1), 1),
            baseline=baseline,
        )

    def __call__(self, chunks: Iterator[Chunk], numbering: SliceNumbering) -> Iterator[pa.Table]:
        models, _, count = self.first.shape
        squares, seen = np.zeros((models, len(_SQUARES), count)), 0
        slices_by_number = numbering.rows_by_number(self.keys)
        for chunk in chunks:
            place, weight, times = (
                np.broadcast_to(chunk.values.get(name, 1.0), chunk.rows)
                for name in ("place", "weight", FREQUENCY)
            )
            lot = lots(seen, chunk.rows)
            seen += chunk.rows
            for slicing, by_number in slices_by_number.items():
                slices = chunk.slice_positions(slicing, by_number)
                chance = self.chance[0].take(place * np.int64(count) + slices) * times
                drawn = np.flatnonzero(lot < chance)
                scale = weight[drawn] ** 2 * times[drawn] / np.minimum(chance[drawn], 1)
                for model, terms in enumerate(self._terms(chunk, drawn, slices[drawn])):
                    squares[model] += [np.bincount(slices[drawn], scale * t, count) for t in terms]
        for model in range(models):
            sums = dict(zip(_SQUARES, squares[model] / self.drawn, strict=True))
            yield with_columns(self.keys, model=np.full(count, model), **sums)

    def _terms(
        self, chunk: Chunk, drawn: np.ndarray, slices: np.ndarray
    ) -> Iterator[list[np.ndarray]]:
        """For each model, what the drawn rows add to the `_SQUARES`."""
        models, classes, _ = self.first.shape
        place = np.broadcast_to(chunk.values["place"], chunk.rows)[drawn]
        width, influences = max(_PANEL_VALUES // max(len(drawn), 1), 1), []
        for model in range(models):
            panels = chunk.values["probabilities", model].panels(classes, drawn, width)
            influences.append(self._influences(model, panels, place, slices))
        for model, (totals, separate) in enumerate(influences):
            gaps = totals - influences[model if self.baseline is None else self.baseline][0]
            yield [term[mean] for mean in range(2) for term in (totals**2, separate, gaps**2)]

    def _influences(
        self, model: int, panels: Iterator[np.ndarray], place: np.ndarray, slices: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """On the two means: each row's, and the sum of the squares of its parts.

        A panel has the scores of some classes, in order, with a column for each row.
        """
        totals, separate = np.zeros((2, 2, len(place)))
        totals[1] = self.excess[model, place, slices]  # a row also raises its class's share
        separate[1], start = totals[1] ** 2, 0
        if len(self.keys) == 1:  # what is looked up for one row then serves all
            slices = slices[:1]
        for scores in panels:
            classes = np.arange(start, start + len(scores))
            first, last, share = (
                each[model, classes].take(slices, axis=1)
                for each in (self.first, self.last, self.share)
            )
            is_positive = place == classes[:, None]
            part = self.heights.take(2 * self._step(scores, first, last) + is_positive)
            for mean, term in ((0, part), (1, part * share)):
                totals[mean] += term.sum(axis=0)
                separate[mean] += np.einsum("ij,ij->j", term, term)
            start += len(scores)
        return totals, separate

    def _step(self, scores: np.ndarray, first: np.ndarray, last: np.ndarray) -> np.ndarray:
        """The first step that each score reaches, by a binary search among its own."""
        at = np.broadcast_to(first, scores.shape).copy()
        for level in reversed(range(int((last - first).max(initial=0)).bit_length())):
            at += (self.edges.take(np.minimum(at + (2**level - 1), last)) > scores) << level
        return np.minimum(at, last)
