"""One number for each bucket of a grid, by which the kernel tells its cells apart."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.core.grid import grid_keys

_MOST_COMPARED = 100  # with more cuts, a search is quicker than a comparison with each


class Slots:
    """The slots of some scores. A slot is a bucket's key plus the number of cuts below it.

    Both rise with the score, so no two buckets have the same sum.
    """

    def __init__(self, scores: np.ndarray, cuts: Sequence[float], finest: int) -> None:
        self._finest, self._keys = finest, grid_keys(scores, finest)
        self._cuts = cuts_below(scores, cuts) if len(cuts) else None

    def at(self, k: int, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        """On any grid up to the finest."""
        keys = self._keys[rows] >> (self._finest - k) if k < self._finest else self._keys[rows]
        return keys if self._cuts is None else keys + self._cuts[rows]


def cuts_below(scores: np.ndarray, cuts: Sequence[float]) -> Any:
    """How many cuts lie at or below each score."""
    if len(cuts) > _MOST_COMPARED:
        return np.searchsorted(cuts, scores, "right")
    count = np.zeros(len(scores), np.uint8)
    for cut in cuts:
        count += scores >= cut
    return count
