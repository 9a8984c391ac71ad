"""How each row moves every class's figures, looked up for the scans of the covariances."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import ordered_bits
from evalspark.core.errors import changed_input
from evalspark.core.numbering import CodeNumbering
from evalspark.engines.chunks import Chunk
from evalspark.tasks.multilabel.columns import Columns
from evalspark.tasks.multilabel.matching import OUTCOMES, ClassNumbering, matched
from evalspark.tasks.multilabel.metrics import OVERLAPS, RANKINGS
from evalspark.tasks.multilabel.rankings import STEPS
from evalspark.tasks.multilabel.statistics import (
    ClassStatistics,
)

_SCORE_BITS = 40

Influences = Callable[[Chunk, np.ndarray, int, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""Given a chunk, which of its rows are drawn, a model and those rows' slices: for each figure and
row, the sum of its influence on all classes, and the sum of the squares."""


def _drawn(value: Any, is_drawn: np.ndarray) -> Any:
    if is_drawn.all():
        return value
    return value.filter(pa.array(is_drawn) if isinstance(value, pa.Array) else is_drawn)


class SetInfluences:
    """On the overlaps. Each share of the rows calls it for `Influences` of its own."""

    def __init__(self, classes: ClassStatistics, columns: Columns) -> None:
        self._names, self._codes = classes.names, classes.codes
        self._slopes = np.array([classes.slopes(name).ravel() for name in OVERLAPS])
        self._label_cut, self._cuts = (
            columns.label.cut,
            [each.cut for each in columns.predictions.values()],
        )

    def __call__(self) -> Influences:
        classes, numbering = (
            ClassNumbering(self._names, complete=False),
            CodeNumbering(),
        )
        entries, width = np.argsort(numbering.of(self._codes)), max(len(self._names), 1)

        def influences(chunk: Chunk, is_drawn: np.ndarray, model: int, slices: np.ndarray) -> Any:
            actual = classes.members(_drawn(chunk.values["label"], is_drawn), self._label_cut)
            predicted = classes.members(
                _drawn(chunk.values["predicted", model], is_drawn), self._cuts[model]
            )
            matches = matched(actual, predicted, len(slices), len(classes.names))
            numbered = numbering.of(slices.take(matches.row) * width + matches.class_number)
            if len(numbering.codes) > len(entries) or len(classes.names) > width:
                raise changed_input()
            places, row = (
                entries.take(numbered) * OUTCOMES + matches.outcome,
                matches.row.astype(np.intp),
            )
            sums = np.zeros((2, len(self._slopes), len(slices)))
            for figure, slopes in enumerate(self._slopes):
                parts = slopes.take(places)
                sums[:, figure] = [
                    np.bincount(row, each, len(slices)) for each in (parts, parts * parts)
                ]
            return sums

        return influences


class ScoreInfluences:
    """On the rankings, from each class's steps."""

    def __init__(self, classes: ClassStatistics) -> None:
        self._size = len(classes.names)
        self._steps = []
        for name in RANKINGS:
            packed = classes.ranking(name)[STEPS.name].fill_null(b"")
            steps = np.frombuffer(b"".join(packed.to_pylist())).reshape(-1, 3)
            series = np.repeat(classes.codes, pc.binary_length(packed).to_numpy() // (3 * 8))
            # A last step stands for the classes that have none.
            edges = np.append(_descending(series, steps[:, 0].copy()), 2**63 - 1)
            self._steps.append((edges, np.append(steps[:, 1:], [0.0, 0.0])))

    def __call__(self) -> Influences:
        return self._influences

    def _influences(
        self, chunk: Chunk, is_drawn: np.ndarray, model: int, slices: np.ndarray
    ) -> Any:
        flags, scores = (
            _drawn(chunk.values[name], is_drawn).columns(self._size)
            for name in ("flags", ("probabilities", model))
        )
        sums = np.zeros((2, len(self._steps), len(slices)))
        for place in range(self._size):
            series, is_positive = slices * self._size + place, flags[place] > 0.5
            wanted = _descending(series, scores[place] + 0.0)
            for figure, (edges, heights) in enumerate(self._steps):
                step = edges.searchsorted(wanted)
                parts = heights.take(2 * step + is_positive) * (
                    edges.take(step) >> _SCORE_BITS == series
                )
                sums[0, figure] += parts
                sums[1, figure] += parts * parts
        return sums


def _descending(series: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Whole numbers that rise with the series, and within one as the leading digits fall."""
    return (
        (series << _SCORE_BITS)
        + (2 ** (_SCORE_BITS - 1) - 1)
        - (ordered_bits(scores) >> (63 - _SCORE_BITS))
    )
