"""The running counts of the first scan, for one model and one slicing."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.core.clusters import (
    GROUPS,
    sketch_bit,
)
from evalspark.core.numbering import CellNumbering
from evalspark.core.state import FREQUENCY
from evalspark.engines.chunks import Chunk
from evalspark.tasks.multilabel.matching import (
    OUTCOMES,
    Matches,
)


class Cells:
    """Running sums for each combination of some whole numbers."""

    def __init__(self, parts: int, sums: int) -> None:
        self.numbering, self.sums = CellNumbering(parts), np.zeros((sums, 0))

    def add(self, parts: Sequence[np.ndarray], values: Sequence[np.ndarray | None]) -> np.ndarray:
        """None stands for 1. It gives the number of each entry's cell."""
        cells, count = self.numbering.of(parts), len(self.numbering)
        self.sums = np.pad(self.sums, ((0, 0), (0, count - self.sums.shape[1])))
        totals: dict[int, np.ndarray] = {}
        for sums, value in zip(self.sums, values, strict=True):
            if id(value) not in totals:
                totals[id(value)] = np.bincount(cells, value, count)
            sums += totals[id(value)]
        return cells


class SlicingTally:
    """One model's cells in one slicing. A `unit` is a slice, or a group of clusters within one."""

    def __init__(self, has_units: bool, sizes: int) -> None:
        self.has_units = has_units
        self.of_sizes, self.of_classes = Cells(has_units + sizes, 4), Cells(has_units + 1, 3)
        self.sketches = np.zeros(0, np.int64)

    def add(self, chunk: Chunk, units: Any, sizes: list[np.ndarray], matches: Matches) -> None:
        weights, hashes = _weights(chunk), chunk.values.get("cluster")
        unclustered = weights[0]
        if hashes is not None:
            unclustered = ((hashes >= 0) & (hashes < GROUPS)) * chunk.values.get(FREQUENCY, 1.0)
            self._sketch(units, sketch_bit(hashes))
        self.of_sizes.add([units, *sizes] if self.has_units else sizes, [*weights, unclustered])
        cells = matches.class_number * OUTCOMES + matches.outcome
        taken = {id(each): None if each is None else each.take(matches.row) for each in weights}
        parts = [units.take(matches.row), cells] if self.has_units else [cells]
        self.of_classes.add(parts, [taken[id(each)] for each in weights])

    def _sketch(self, units: np.ndarray, bits: np.ndarray) -> None:
        self.sketches = np.pad(self.sketches, (0, max(units.max() + 1 - len(self.sketches), 0)))
        new = np.flatnonzero(bits & ~self.sketches.take(units))
        np.bitwise_or.at(self.sketches, units[new], bits[new])

    def parts(self, cells: Cells) -> list[np.ndarray]:
        """Each cell's unit, and its other parts."""
        parts = cells.numbering.parts()
        return parts if self.has_units else [np.zeros_like(parts[0]), *parts]


def _weights(chunk: Chunk) -> list[np.ndarray | None]:
    """What a row adds to the rows, to their weight and to their squared weight. None is 1."""
    times, weight = chunk.values.get(FREQUENCY), chunk.values["weight"]
    times = None if times is None else np.broadcast_to(times, chunk.rows)
    if not np.ndim(weight):
        return [times] * 3
    total = weight if times is None else weight * times
    return [times, total, total * weight]
