"""The normal, beta, binomial, Student's t and Fisher's F distributions, on arrays.

SciPy computes them where it is installed, as it is on most drivers. Executors may lack it, so each
also has an exact form in NumPy.
"""

import math
from importlib import import_module
from statistics import NormalDist
from types import ModuleType
from typing import Any

import numpy as np

from evalspark.core.arrays import ignore_float_errors

Z = NormalDist().inv_cdf(0.975)
_SHIFT = 12
_TINY = 1e-300
_CONVERGED, _FEW_FRACTIONS, _FEW_STEPS = 1e-14, 24, 8
_LARGE_FREEDOM = 1e5  # from here on, expansions about the normal are the more precise
_CORNISH_FISHER = (
    (79 * Z**8 + 776 * Z**6 + 1482 * Z**4 - 1920 * Z**2 - 945) / 92160,
    (3 * Z**6 + 19 * Z**4 + 17 * Z**2 - 15) / 384,
    (5 * Z**4 + 16 * Z**2 + 3) / 96,
    (Z**2 + 1) / 4,
    1,
)


def _scipy() -> ModuleType | None:
    """Imported on first use, because that takes longer than a small evaluation."""
    try:
        return import_module("scipy.special")
    except ImportError:
        return None


def two_sided_p(z: np.ndarray) -> np.ndarray:
    return np.array([math.erfc(abs(value) / math.sqrt(2)) for value in z], float)


@ignore_float_errors
def student_p_value(t: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """Two-sided. Fewer degrees of freedom than 1 count as 1, and they need not be whole."""
    freedom = np.maximum(freedom, 1.0)
    if special := _scipy():
        return 2 * special.stdtr(freedom, -np.abs(t))
    p_value = two_sided_p(np.sqrt((freedom - 0.5) * np.log1p(t * t / freedom)))
    is_small = np.isfinite(t) & (freedom < _LARGE_FREEDOM)
    squared, few = t[is_small] ** 2, freedom[is_small]
    shares = few / (squared + few), squared / (squared + few)
    p_value[is_small] = _beta_below(*shares, few / 2, np.full(len(few), 0.5))
    return p_value


@ignore_float_errors
def student_quantile(freedom: Any) -> np.ndarray:
    """How many standard errors a 95% interval reaches to each side, with `freedom` as above."""
    distinct, positions = np.unique(np.maximum(freedom, 1.0), return_inverse=True)
    if special := _scipy():
        return special.stdtrit(distinct, 0.975)[positions].reshape(np.shape(freedom))
    quantile = Z * np.polyval(_CORNISH_FISHER, 1 / distinct)
    is_small = distinct < 300  # above it, the series leaves nothing for Newton's method to mend
    t, few = quantile[is_small], distinct[is_small]
    scale = np.exp(_log_gamma((few + 1) / 2) - _log_gamma(few / 2)) / np.sqrt(few * np.pi)
    for _ in range(4):
        density = scale * (1 + t * t / few) ** (-(few + 1) / 2)
        t += (student_p_value(t, few) - 0.05) / (2 * density)
    quantile[is_small] = t
    return quantile[positions].reshape(np.shape(freedom))


@ignore_float_errors
def student_tail_quantile(freedom: Any, tail: float) -> np.ndarray:
    """The t that is exceeded with the chance `tail`, which is at most 0.025.

    This is Hill's algorithm 396, good to three digits. A summary need not import SciPy for it.
    """
    n, x = np.clip(freedom, 1.0, 1e9), NormalDist().inv_cdf(tail)
    a = 1 / (n - 0.5)
    b = 48 / (a * a)
    c = ((20700 * a / b - 98) * a - 16) * a + 96.36
    d = ((94.5 / (b + c) - 3) / b + 1) * np.sqrt(a * math.pi / 2) * n
    y = (2 * d * tail) ** (2 / n)
    far = 1 / (((n + 6) / (n * y) - 0.089 * d - 0.822) * (n + 2) * 3) + 0.5 / (n + 4)
    far = (far * y - 1) * (n + 1) / (n + 2) + 1 / y
    c = c + np.where(n < 5, 0.3 * (n - 4.5) * (x + 0.6), 0.0)
    c = (((0.05 * d * x - 5) * x - 7) * x - 2) * x + b + c
    near = (((((0.4 * x * x + 6.3) * x * x + 36) * x * x + 94.5) / c - x * x - 3) / b + 1) * x
    quantile = np.sqrt(n * np.where(y > 0.05 + a, np.expm1(a * near * near), far))
    return np.where(n < 2, 1 / math.tan(math.pi * tail), quantile)  # as with one degree


def student_variance(variance: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The variance whose normal 95% interval is Student's, for a mean of `size` values."""
    return variance * (student_quantile(size - 1) / Z) ** 2


@ignore_float_errors
def fisher_p_value(ratio: np.ndarray, freedom: np.ndarray, other_freedom: np.ndarray) -> np.ndarray:
    """P(F > ratio). Its denominator has `other_freedom`, which is infinite for chi-squared.

    Every drift report has this test, so it does not pay for importing SciPy.
    """
    other_freedom = np.minimum(other_freedom, _LARGE_FREEDOM)
    total = other_freedom + freedom * ratio
    shares = other_freedom / total, freedom * ratio / total
    return _beta_below(*shares, other_freedom / 2, freedom / 2)


@ignore_float_errors
def chi_squared_p_value(statistic: np.ndarray, freedom: np.ndarray) -> np.ndarray:
    """P(X > statistic), for whole degrees of freedom. NaN where there are none."""
    half, is_odd = statistic / 2, freedom % 2 == 1
    p_value = np.where(is_odd, two_sided_p(np.sqrt(statistic)), 0.0)
    for step in range(int(freedom.max(initial=0)) // 2):
        power = step + is_odd / 2
        term = np.exp(power * np.log(half) - half - _log_gamma(power + 1))
        p_value += np.where(step < freedom // 2, term, 0.0)
    cases = [freedom < 1, statistic == 0, statistic == np.inf]
    return np.select(cases, [np.nan, 1.0, 0.0], np.minimum(p_value, 1))


def _log_gamma(x: np.ndarray) -> np.ndarray:
    """Stirling's series, at an argument moved up until that is good to 1e-13."""
    z, steps = x + _SHIFT, x * 1.0
    for step in range(1, _SHIFT):
        steps *= x + step
    r = 1 / (z * z)
    series = (1 / 12 - r * (1 / 360 - r * (1 / 1260 - r / 1680))) / z
    return (z - 0.5) * np.log(z) - z + math.log(2 * math.pi) / 2 + series - np.log(steps)


def beta_above(x: Any, a: Any, b: Any) -> np.ndarray:
    """P(X > x) for X ~ Beta(a, b)."""
    x = np.clip(x, 0, 1)
    if special := _scipy():
        return special.betainc(b, a, 1 - x)
    return _beta_below(1 - x, x, *(np.full(x.shape, shape, float) for shape in (b, a)))


def _beta_below(x: np.ndarray, rest: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The regularised incomplete beta function. `rest` is 1 - x, without its rounding."""
    log_beta = _log_gamma(a) + _log_gamma(b) - _log_gamma(a + b)
    front = np.exp(a * np.log(x) + b * np.log(rest) - log_beta)
    swap = x > (a + 1) / (a + b + 2)  # the fraction converges only left of about the mean
    x, a, b = np.where(swap, rest, x), np.where(swap, b, a), np.where(swap, a, b)
    tail = front * _continued_fraction(x, a, b) / a
    return np.where(swap, 1 - tail, tail)


def _continued_fraction(x: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The incomplete beta function's continued fraction, by Lentz's method."""
    fractions, rows = np.empty(len(x)), np.arange(len(x))
    c, d = np.ones(len(x)), 1 / (1 - (a + b) * x / (a + 1) + _TINY)
    value, m = d, 0
    while len(rows) > (_FEW_FRACTIONS if m > _FEW_STEPS else 0):
        m += 1
        c, d, value = _lentz_step(m, x, a, b, c, d, value)
        fractions[rows] = value
        more = np.abs(c * d - 1) > _CONVERGED
        if not more.all():
            rows, x, a, b, c, d, value = (v[more] for v in (rows, x, a, b, c, d, value))
    # Large counts take hundreds of steps, which plain floats make sooner than short arrays.
    for row, *state in zip(*(v.tolist() for v in (rows, x, a, b, c, d, value)), strict=True):
        fractions[row] = _finished_fraction(m, *state)
    return fractions


def _finished_fraction(
    m: int, x: float, a: float, b: float, c: float, d: float, value: float
) -> float:
    while True:
        m += 1
        c, d, value = _lentz_step(m, x, a, b, c, d, value)
        if not abs(c * d - 1) > _CONVERGED:
            return value


def _lentz_step(m: int, x: Any, a: Any, b: Any, c: Any, d: Any, value: Any) -> tuple[Any, Any, Any]:
    """Takes numbers or arrays."""
    middle = a + 2 * m
    for term in (m * (b - m) / (middle - 1), -(a + m) * (a + b + m) / (middle + 1)):
        term *= x / middle
        c, d = 1 + term / c + _TINY, 1 / (1 + term * d + _TINY)
        value = value * c * d
    return c, d, value


def binomial_test(hits: np.ndarray, trials: np.ndarray, chance: np.ndarray) -> np.ndarray:
    """The exact two-sided p-value: the chance of an outcome no more likely than `hits`.

    The counts are whole numbers. The result is NaN where there are no trials. Every binary
    report has this test, so it does not pay for importing SciPy, which has none for arrays.
    """
    p_value = np.where(trials > 0, (hits == trials * chance) * 1.0, np.nan)
    has_tails = (trials > 0) & (chance > 0) & (chance < 1) & (hits != trials * chance)
    k, n, p = hits[has_tails], trials[has_tails], chance[has_tails]
    mirror = k > n * p  # count the misses instead, so that k lies below the mean
    k, p, q = np.where(mirror, n - k, k), np.where(mirror, 1 - p, p), np.where(mirror, p, 1 - p)
    log_odds = np.log(p) - np.log(q)

    def log_chance(j: np.ndarray) -> np.ndarray:
        return j * log_odds - _log_gamma(j + 1) - _log_gamma(n - j + 1)

    # Bisect for the first outcome above the mean that is no more likely; n + 1 if there is none.
    limit, low, high = log_chance(k) + 1e-7, np.maximum(np.ceil(n * p), k + 1), n + 1
    while (is_open := low < high).any():
        middle = np.minimum((low + high) // 2, n)
        likelier = log_chance(middle) > limit
        low = np.where(is_open & likelier, middle + 1, low)
        high = np.where(is_open & ~likelier, middle, high)
    tails = (q, p), (p, q), (n - k, low), (k + 1, np.maximum(n - low + 1, 1))
    below, above = _beta_below(*map(np.concatenate, tails)).reshape(2, -1)
    p_value[has_tails] = np.minimum(below + np.where(low > n, 0.0, above), 1)
    return p_value
