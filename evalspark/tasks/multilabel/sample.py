"""A sample of the sets, drawn during the first scan, which can save the covariances a second."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, pack
from evalspark.core.state import FREQUENCY, Key
from evalspark.engines.chunks import Chunk
from evalspark.engines.scan import Scan

SAMPLE = Key("sample", pa.binary())
SAMPLE_ROWS = 200_000
_HIGHEST_RATE = 0.2


class SetReservoir:
    """About `size` rows of one share, whose sets are lists. The rate falls as rows arrive."""

    def __init__(self, size: int, models: int) -> None:
        self._size, self._models, self._rows = size, models, 0
        self._random = np.random.default_rng(0)
        self._draws: list[tuple[int, pa.Table]] = []

    def add(self, chunk: Chunk) -> None:
        self._rows += chunk.rows
        drawn = self._random.choice(chunk.rows, self._count(chunk.rows), replace=False)
        sets = [chunk.values["label"], *(chunk.values["predicted", m] for m in range(self._models))]
        lists = [(each if isinstance(each, pa.Array) else each.lists).take(drawn) for each in sets]
        weight = np.broadcast_to(chunk.values["weight"], chunk.rows)[drawn]
        names = ["weight", "label", *map(str, range(self._models))]
        self._draws.append((chunk.rows, pa.table([weight, *lists], names)))

    def tables(self) -> Iterator[pa.Table]:
        """A row with the `SAMPLE`, in which a frequency says how many rows each stands for."""
        parts = []
        for rows, drawn in self._draws:
            count = self._count(rows)
            parts.append(drawn[:count].append_column(FREQUENCY, [np.full(count, rows / count)]))
        if parts:
            packed = pack(pa.concat_tables(parts).combine_chunks())
            yield pa.table({"model": [0], "slicing": [0], "rows": [1], SAMPLE.name: [packed]})

    def _count(self, rows: int) -> int:
        return max(round(rows * min(self._size / self._rows, _HIGHEST_RATE)), 1)


def sampled_chunks(samples: pa.Table, scan: Scan) -> list[Chunk]:
    """Shares that drew the very same rows have been added up, and `rows` counts them."""
    chunks = []
    for packed, shares in zip(samples[SAMPLE.name], numbers(samples, "rows"), strict=True):
        for batch in pa.ipc.open_stream(packed.as_buffer()):
            weight, label, *predicted, times = batch.columns
            values: dict[Any, Any] = {("predicted", m): each for m, each in enumerate(predicted)}
            values |= {"label": label, "weight": weight.to_numpy()}
            chunks.append(
                Chunk(scan, values | {FREQUENCY: times.to_numpy() * shares}, [None], len(batch))
            )
    return chunks
