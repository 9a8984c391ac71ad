"""Draw a random sample of the rows while a scan is counting them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalspark.engines.chunks import Chunk

_HIGHEST_RATE = 0.2
_GOLDEN = (5**0.5 - 1) / 2  # its multiples fall evenly, whatever pattern the rows have


@dataclass(frozen=True)
class Sampling:
    """About `size` rows of each share. `values` gives a matrix row for each drawn position."""

    size: int
    values: Callable[[Chunk, np.ndarray], np.ndarray]


class Reservoir:
    """The sample of one share. It draws with replacement, at a rate that falls as rows arrive."""

    def __init__(self, sampling: Sampling) -> None:
        self._sampling, self._rows = sampling, 0
        self._random = np.random.default_rng(0)
        self._draws: list[tuple[int, np.ndarray]] = []

    def add(self, chunk: Chunk) -> None:
        self._rows += chunk.rows
        positions = self._random.integers(0, chunk.rows, self._count(chunk.rows))
        self._draws.append((chunk.rows, self._sampling.values(chunk, positions)))

    def matrix(self) -> np.ndarray | None:
        """The drawn rows at the last rate. A further column says how many rows each stands for."""
        parts = []
        for rows, values in self._draws:
            count = self._count(rows)
            parts.append(np.column_stack([values[:count], np.full(count, rows / count)]))
        return np.concatenate(parts) if parts else None

    def _count(self, rows: int) -> int:
        return max(round(rows * min(self._sampling.size / self._rows, _HIGHEST_RATE)), 1)


def lots(first_row: int, rows: int) -> np.ndarray:
    """A number from 0 to 1 for each row. A row is drawn if that is below its chance."""
    multiples = np.arange(first_row, first_row + rows) * _GOLDEN
    return multiples - np.floor(multiples)


def packed(matrix: np.ndarray) -> pa.Array:
    """As one binary value, which starts with the number of columns."""
    return pa.array([np.append(matrix.shape[1], matrix).tobytes()], pa.binary())


def unpacked(value: bytes) -> np.ndarray:
    numbers = np.frombuffer(value)
    return numbers[1:].reshape(-1, int(numbers[0])).copy()
