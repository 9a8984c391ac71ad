"""Counts between fixed score edges. A band holds lower <= score < upper."""

from collections.abc import Sequence

import numpy as np

from evalspark.core.ladder import Ladder
from evalspark.spec.binary import Model


def band_of(scores: np.ndarray, edges: Sequence[float], model: Model) -> np.ndarray:
    return np.searchsorted([model.rounded(edge) for edge in edges], scores, side="right")


def band_sums(ladder: Ladder, band: np.ndarray, bands: int, values: np.ndarray) -> np.ndarray:
    """A matrix with the sum of the buckets' values for each slice and band."""
    rows = len(band)
    cell = band + np.arange(rows)[:, None] * bands
    return np.bincount(cell[ladder.real], values[ladder.real], rows * bands).reshape(rows, bands)


def bands(ladder: Ladder, edges: Sequence[float], model: Model) -> dict[str, np.ndarray]:
    band = band_of(ladder["min_score"], edges, model)
    extremes = sum(
        np.where(np.isinf(ladder[end]), ladder[end], 0) for end in ("min_score", "max_score")
    )
    count, positives, scores = (
        band_sums(ladder, band, len(edges) + 1, values)
        for values in (ladder["weight"], ladder["positives"], ladder["score_sum"] + extremes)
    )
    return {
        "lower": np.array([-np.inf, *edges]),
        "upper": np.array([*edges, np.inf]),
        "count": count,
        "share": count / ladder.total("weight"),
        "positives": positives,
        "response_rate": positives / count,
        "mean_score": scores / count,
    }
