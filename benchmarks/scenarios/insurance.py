"""Customers differ in their rate of claims, and each model misjudges each in its own way."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import evalspark as es
from benchmarks.coverage import Scenario, shared_within


def draw(rng: Generator, cluster: np.ndarray) -> dict[str, Any]:
    def factor(size: float) -> np.ndarray:
        return np.exp(size * (shared_within(rng, cluster) + rng.normal(size=len(cluster))))

    known, years = 2 * factor(0.3), rng.uniform(0.5, 1, len(cluster))
    # Rounded predictions keep the state small.
    new, old = (np.ceil(known * factor(0.2) * 4) / 4 for _ in range(2))
    return {
        "claims": rng.poisson(known * factor(0.1) * years),
        "years": years,
        "new": new,
        "old": old,
    }


SCENARIO = Scenario(
    draw,
    partial(
        es.evaluate_regression,
        label="claims",
        prediction=["new", "old"],
        exposure="years",
        tweedie_power=1,
        baseline="old",
        exact=False,
    ),
    rows=800,
    # The scenario `regression` has these, on errors without such long tails and ties.
    fixed=("mse", "rmse", "r2", "baseline_rmse", "median_ae", "mape"),
)
