"""The grid key, floor(g(score) * 2**k). It is part of the stored format: do not change g.

g rises over all doubles and does not depend on the data:

    score   -inf    s < 0             0       0 < s < 1        1    s > 1         +inf
    g       -4096   -ln(-s) - 2048    -1024   ln(s / (1 - s))  64   ln(s) + 128   1024
"""

import math
from collections.abc import Sequence

from pyspark.sql import Column
from pyspark.sql import functions as F

from evalspark.core.buckets import FINEST_K

_UNIT = 2**FINEST_K


def finest_key(score: Column) -> Column:
    """The key at the finest resolution, for a score that is not null or NaN."""

    def steps(value: Column, offset: int = 0) -> Column:
        key = F.floor(value * float(_UNIT))
        return key + offset * _UNIT if offset else key  # added as longs, which lose no digits

    return (
        F.when((score > 0) & (score < 1), steps(F.log(score / (1 - score))))
        .when(score == 0, -1024 * _UNIT)
        .when(score == 1, 64 * _UNIT)
        .when(score == math.inf, 1024 * _UNIT)
        .when(score == -math.inf, -4096 * _UNIT)
        .when(score > 1, steps(F.log(score), 128))
        .otherwise(steps(-F.log(-score), -2048))
    )


def coarsened(key: Column, k: Column) -> Column:
    """The key at resolution k, from the finest."""
    return F.call_function("shiftright", key, FINEST_K - k)


def resolution(tolerance: float) -> int:
    """The k at which ordinary probabilities meet a tolerance: 10 for 1e-4, 7 for 1e-3."""
    return min(max(math.ceil(math.log2(0.1 / tolerance)), 4), 13)


def cuts_below(score: Column, cuts: Sequence[float], start: int = 0) -> Column:
    """How many of the sorted cuts are at or below the score."""
    if not cuts:
        return F.lit(start)
    half = len(cuts) // 2
    below = cuts_below(score, cuts[:half], start)
    return F.when(score < cuts[half], below).otherwise(
        cuts_below(score, cuts[half + 1 :], start + half + 1)
    )
