"""The rate of positives in a part of the rows, such as a band of scores or a rating grade.

`weights` and `squares` each hold two arrays: the sums over the positives, and over the negatives.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.core.distributions import Z
from evalspark.core.sorted_buckets import SLACK
from evalspark.inference import intervals

Sides = Sequence[np.ndarray]


def design_effect(
    among_clusters: np.ndarray, independent: np.ndarray, groups: np.ndarray, cluster_size: Any
) -> np.ndarray:
    """How many times clusters raise a variance, allowing for how roughly `groups` tell that.

    Where it cannot be measured, the rows of a cluster may be alike throughout. That is so within
    one cluster, whose deviation from its own rate is only rounding.
    """
    effect = (intervals.reach(among_clusters, np.maximum(groups - 1.0, 1)) / Z) ** 2 / independent
    return np.maximum(np.where(effect > 1e-9, effect, cluster_size), 1)


def rate_interval(weights: Sides, squares: Sides, effect: Any) -> tuple[np.ndarray, np.ndarray]:
    """Wilson's, or NaN where the design `effect` is."""
    ends = intervals.wilson(*weights, *(each * effect for each in squares))
    low, high = np.where(np.isnan(effect), np.nan, ends)
    return low, high


def effective_trials(
    weights: Sides, squares: Sides, chance: np.ndarray, all_weights: Sides, all_squares: Sides
) -> np.ndarray:
    """The number of unweighted rows whose rate would vary as much, if it truly were `chance`.

    A part that lacks a class takes that class's usual weight from all rows.
    """
    count, of_any_class = weights[0] + weights[1], sum(all_squares) / sum(all_weights)
    usual = (
        np.where(weight > 0, square / weight, of_any_class)
        for weight, square in zip(all_weights, all_squares, strict=True)
    )
    hit, miss = (
        np.where(weight > SLACK * count, square / weight, otherwise)
        for weight, square, otherwise in zip(weights, squares, usual, strict=True)
    )
    return count / ((1 - chance) * hit + chance * miss)
