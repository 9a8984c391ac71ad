"""The kernel's other compiled steps. Each gives just what its NumPy form gives."""

from collections.abc import Sequence

import numpy as np

from evalspark.core.clusters import GROUPS
from evalspark.core.grid import ABOVE_ONE, BELOW_ZERO, FIXED_POINTS
from evalspark.engines.local.compiler import compiled

FEW_CUTS = 4


def grid_keys(scores: np.ndarray, k: int, cuts: Sequence[float] = ()) -> np.ndarray:
    """As `core.grid.grid_keys`, with NumPy's logarithm, which is also the quicker one.

    Each key is raised by one for each of `FEW_CUTS` or fewer that its score reaches.
    """
    logarithms = np.empty(len(scores))
    compiled(_sizes)(scores, logarithms)
    np.log(logarithms, out=logarithms)
    keys = np.empty(len(scores), np.int64)
    places = (ABOVE_ONE, BELOW_ZERO, *(FIXED_POINTS[s] for s in (0.0, 1.0, np.inf, -np.inf)))
    padded = (*map(float, cuts), *[np.nan] * (FEW_CUTS - len(cuts)))
    compiled(_keys)(scores, logarithms, keys, 2.0**k, padded, *(place << k for place in places))
    return keys


def _sizes(scores: np.ndarray, sizes: np.ndarray) -> None:
    for row in range(len(scores)):
        score = scores[row]
        size = abs(score) / (1 - score if (score > 0) & (score < 1) else 1.0)
        sizes[row] = size if (size > 0) & (size < np.inf) else 1.0


def _keys(
    scores: np.ndarray,
    logarithms: np.ndarray,
    keys: np.ndarray,
    factor: float,
    cuts: tuple[float, float, float, float],
    above_one: int,
    below_zero: int,
    zero: int,
    one: int,
    highest: int,
    lowest: int,
) -> None:
    for row in range(len(scores)):
        score = scores[row]
        offset = above_one if score > 1 else below_zero if score < 0 else 0
        offset = zero if score == 0 else one if score == 1 else offset
        offset = highest if score == np.inf else lowest if score == -np.inf else offset
        offset += (score >= cuts[0]) + (score >= cuts[1]) + (score >= cuts[2]) + (score >= cuts[3])
        keys[row] = (
            np.int64(np.floor(logarithms[row] * (-factor if score < 0 else factor))) + offset
        )


def find_numbers(codes: np.ndarray, table: np.ndarray, low: int) -> tuple[np.ndarray, int]:
    """For `CodeNumbering`: each code's number, or -1, and how many have none."""
    numbers = np.empty(len(codes), np.int64)
    return numbers, compiled(_find_numbers)(codes, table, low, numbers)


def _find_numbers(codes: np.ndarray, table: np.ndarray, low: int, numbers: np.ndarray) -> int:
    unknown, size = 0, np.uint64(len(table))
    for row in range(len(codes)):
        place = np.uint64(np.int64(codes[row]) - low)
        entry = table[place] if place < size else 0
        numbers[row] = entry - 1
        unknown += entry == 0
    return unknown


def group_places(first_places: np.ndarray, cells: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    """The first place of each row's cell, plus the group of its cluster."""
    places = np.empty(len(cells), np.int32)
    compiled(_group_places)(first_places, cells, hashes, GROUPS - 1, places)
    return places


def _group_places(
    first_places: np.ndarray, cells: np.ndarray, hashes: np.ndarray, mask: int, places: np.ndarray
) -> None:
    for row in range(len(cells)):
        places[row] = first_places[np.uint64(cells[row])] + (hashes[row] & mask)
