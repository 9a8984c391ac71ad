"""Users differ in their chance to respond, and each model misjudges each user in its own way."""

from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

import evalspark as es
from benchmarks.coverage import Scenario, shared_within


def draw(rng: Generator, cluster: np.ndarray) -> dict[str, Any]:
    def chance(of_users: float, of_rows: float) -> np.ndarray:
        noise = of_users * shared_within(rng, cluster) + rng.normal(0, of_rows, len(cluster))
        return 1 / (1 + np.exp(-margin - noise))

    margin = rng.normal(-1.2 + 0.8 * shared_within(rng, cluster), 1.0)
    label = rng.random(len(cluster)) < chance(0.8, 0.0)
    scores = {"new": chance(0.4, 0.4), "old": chance(0.4, 0.4)}
    return {"label": label, **scores, "rating": np.digitize(scores["old"], [0.1, 0.2, 0.5])}


SCENARIO = Scenario(
    draw,
    partial(
        es.evaluate_binary,
        label="label",
        score=["new", "old"],
        baseline="old",
        at=["depth=0.1", "fpr=0.1", "recall=0.8", "precision=0.55", "threshold=0.3"],
        grade="rating",
        max_fpr=0.2,
        profit=es.Profit.retention(value=20, incentive=2, contact=1),
        points=2,
        exact=True,
    ),
    rows=2_500,
    maxima=(
        *("ks", "best_f1", "best_accuracy", "majority_accuracy", "h_measure", "ece"),
        *("max_profit", "expected_max_profit", "grade_concentration"),
    ),
    totals=("profit", "max_profit", "expected_max_profit"),
    fixed=("depth@depth=0.1", "fpr@fpr=0.1", "recall@recall=0.8", "precision@precision=0.55"),
)
