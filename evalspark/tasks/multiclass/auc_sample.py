"""The rows that the first scan draws for `auc_covariances`, which so needs no scan of its own.

A row of the sample has the label's place, the weight, each model's probabilities, and
the number of the input's rows that it stands for.
"""

from functools import partial
from typing import Any

import numpy as np

from evalspark.core.state import FREQUENCY
from evalspark.engines.chunks import Chunk, Vectors
from evalspark.engines.sampling import Sampling
from evalspark.engines.scan import Scan

_SIZE = 60_000
_FEWEST_OF_A_CLASS = 1_000
_FEWEST_ROWS = 300_000  # below it, a scan of all rows costs little
_OF_A_ROW = "place", "weight"


def sampling_of(scan: Scan, classes: int) -> Sampling | None:
    """None with slices, or with frequencies: either needs rows drawn with unequal chances."""
    if scan.keys.info.slicings or FREQUENCY in scan.values:
        return None
    return Sampling(_SIZE, partial(_values, classes))


def _values(classes: int, chunk: Chunk, positions: np.ndarray) -> np.ndarray:
    columns = [
        np.broadcast_to(chunk.values.get(name, 1.0), chunk.rows)[positions] for name in _OF_A_ROW
    ]
    for model in range(chunk.scan.copies["model"]):
        columns.extend(chunk.values["probabilities", model].columns(classes).take(positions, 1))
    return np.column_stack(columns)


def is_enough(sample: np.ndarray, class_rows: np.ndarray) -> bool:
    """By the effective size of each class that occurs, since shares may differ in their rates."""
    place, stands_for = sample[:, 0].astype(np.int64), sample[:, -1]
    total, squares = (np.bincount(place, stands_for**power, len(class_rows)) for power in (1, 2))
    has_enough = (total > 0) & (total**2 >= _FEWEST_OF_A_CLASS * squares)
    return bool(class_rows.sum() >= _FEWEST_ROWS and has_enough[class_rows > 0].all())


def as_chunk(sample: np.ndarray, scan: Scan) -> Chunk:
    place, weight, *probabilities, stands_for = np.ascontiguousarray(sample.T)
    values: dict[Any, Any] = {"place": place.astype(np.int64), "weight": weight}
    values[FREQUENCY] = stands_for
    for model, columns in enumerate(np.split(np.array(probabilities), scan.copies["model"])):
        values["probabilities", model] = Vectors(columns=columns)
    return Chunk(scan, values, [None], len(sample))
