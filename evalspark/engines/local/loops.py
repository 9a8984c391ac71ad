"""The kernel's other compiled steps. Each gives just what its NumPy form gives."""

import numpy as np

from evalspark.core.clusters import GROUPS
from evalspark.engines.local.compiler import compiled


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
