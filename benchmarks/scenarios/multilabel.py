"""Users favour all classes or none, and each model's errors go together across the classes."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import evalspark as es
from benchmarks.coverage import Scenario, shared_within

LIMITS = {"a": 0.0, "b": 0.4, "c": 0.8}
MODELS = {model: [f"{model}_{name}" for name in LIMITS] for model in ("new", "old")}


def draw(rng: Generator, cluster: np.ndarray) -> dict[str, Any]:
    def common() -> np.ndarray:
        return 0.5 * (shared_within(rng, cluster) + rng.normal(size=len(cluster)))

    taste, errors, columns = common(), {model: common() for model in MODELS}, {}
    for name, limit in LIMITS.items():
        margin = taste + rng.normal(-limit, 0.7, len(cluster))
        columns[name] = margin > 0
        for model, error in errors.items():
            # Few distinct values make few buckets, which keeps the trials quick.
            chance = 1 / (1 + np.exp(-rng.normal(margin + error, 0.6)))
            columns[f"{model}_{name}"] = np.round(chance * 12) / 12
    return columns


SCENARIO = Scenario(
    draw,
    partial(
        es.evaluate_multilabel, label=[*LIMITS], probabilities=MODELS, baseline="old", exact=False
    ),
    rows=600,
)
