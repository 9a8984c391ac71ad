"""Series differ in size, and each model misjudges each series in its own way."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

import evalspark as es
from benchmarks.coverage import Scenario, shared_within

_SHIFTS = {0.1: -9.0, 0.5: 0.0, 0.9: 9.0}


def draw(rng: Generator, cluster: np.ndarray) -> dict[str, Any]:
    def noise(size: float) -> np.ndarray:
        return size * (shared_within(rng, cluster) + rng.normal(size=len(cluster)))

    expected, columns = 100 + noise(8), {}
    for model in ("new", "old"):
        median = expected + noise(2)
        columns |= {f"{model}{level}": median + by + noise(3) for level, by in _SHIFTS.items()}
    return {"label": expected + noise(4), **columns}


def evaluate(rows: pa.Table, **options: Any) -> es.Report:
    """Clusters are series, each with a history of two rows."""
    if "cluster" in options:
        users = rows["user"].unique().to_numpy()
        history = {
            "user": np.tile(users, 2),
            "step": np.repeat([0, 1], len(users)),
            "label": np.append(np.zeros(len(users)), 4 + users % 5),
        }
        options |= {"series": "user", "history": pa.table(history), "order": "step"}
    quantiles = {model: {q: f"{model}{q}" for q in _SHIFTS} for model in ("new", "old")}
    return es.evaluate_forecast(rows, "label", quantiles=quantiles, baseline="old", **options)


SCENARIO = Scenario(draw, evaluate, rows=1_000)
