"""The kernel's other compiled steps. Each gives just what its NumPy form gives."""

from collections.abc import Sequence

import numpy as np

from evalspark.core.clusters import GROUPS
from evalspark.engines.local.compiler import compiled
from evalspark.engines.local.primitives import BLOCK_ROWS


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


def find_intervals(
    scores: np.ndarray, low: np.ndarray, high: np.ndarray, names: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For `Intervals`: the rows whose scores lie in one, and the name of each row's."""
    rows, theirs = np.empty((2, len(scores)), np.int64)
    edges = np.full(2 ** (len(low) - 1).bit_length(), np.nan)  # no score reaches the padding
    edges[: len(low)] = low
    count = compiled(_find_intervals)(scores, edges, high, names, rows, theirs)
    return rows[:count], theirs[:count]


def _find_intervals(
    scores: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    names: np.ndarray,
    rows: np.ndarray,
    theirs: np.ndarray,
) -> int:
    """A binary search. A block's rows take each step together, so that none waits for its last."""
    count, places = 0, np.empty(BLOCK_ROWS, np.int64)
    for first in range(0, len(scores), BLOCK_ROWS):
        block, step = scores[first : first + BLOCK_ROWS], len(low) // 2
        places[:] = 0
        while step:
            for i in range(len(block)):
                places[i] += step * (low[np.uint64(places[i] + step)] <= block[i])
            step //= 2
        for i in range(len(block)):
            place = np.uint64(places[i])
            rows[np.uint64(count)], theirs[np.uint64(count)] = first + i, names[place]
            count += (low[place] <= block[i]) & (block[i] <= high[place])
    return count


def ordered_by_lot(
    lots: np.ndarray, count: int, columns: Sequence[np.ndarray]
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The rows of each of so many lots, and the columns in a stable order by their lots."""
    sizes, results = np.zeros(count, np.int64), [np.empty(len(lots)) for _ in columns]
    compiled(_count_lots)(lots, sizes)
    for values, result in zip(columns, results, strict=True):
        compiled(_scatter)(lots, np.cumsum(sizes) - sizes, values, result)
    return sizes, results


def _count_lots(lots: np.ndarray, sizes: np.ndarray) -> None:
    for lot in lots:
        sizes[lot] += 1


def _scatter(lots: np.ndarray, places: np.ndarray, values: np.ndarray, result: np.ndarray) -> None:
    for row in range(len(lots)):
        place = places[lots[row]]
        result[np.uint64(place)], places[lots[row]] = values[row], place + 1
