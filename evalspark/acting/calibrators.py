"""Maps from a score to a probability, each in NumPy and in SQL with the same arithmetic."""

from abc import abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from evalspark.acting.rule import ScoreRule
from evalspark.core import sql_text
from evalspark.core.arrays import ignore_float_errors
from evalspark.core.errors import InputError
from evalspark.core.sql_text import double

NO_PROBABILITY = (
    "The calibrator was fitted on probabilities, but a score lies outside [0, 1]. Pass the same "
    "kind of score that the report evaluated."
)
_TINY = 1e-300  # stands in for 0 under a logarithm
_HUGE = 1e300


@dataclass(frozen=True, repr=False)
class Calibrator(ScoreRule):
    """Turns a score into the probability of a positive. Make one with `Report.calibrator`.

    >>> import evalspark as es
    >>> report = es.evaluate_binary(es.load_credit(), "label", "tree")
    >>> report.calibrator("platt")
    <Calibrator for tree: platt, fitted on scores from 0.0680346 to 0.843284; beyond them ...>

    Attributes:
        method: "isotonic", "platt" or "beta".
        fitted_range: the lowest and the highest finite score of the report's rows.
        outside: what it does with a score beyond that range.
        parameters: the numbers that define it, by name.
    """

    fitted_range: tuple[float, float]

    method: ClassVar[str]
    default_name: ClassVar[str] = "calibrated"
    value_type: ClassVar[pa.DataType] = pa.float64()

    @property
    @abstractmethod
    def outside(self) -> str: ...

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]: ...

    @property
    def description(self) -> str:
        low, high = self.fitted_range
        fitted = f"fitted on scores from {low:.6g} to {high:.6g}"
        return f"{self.method}, {fitted}; beyond them it {self.outside}"

    def __repr__(self) -> str:
        return f"<Calibrator for {self.model}: {self.description}>"


@dataclass(frozen=True, repr=False)
class IsotonicCalibrator(Calibrator):
    """Straight lines between points, whose `scores` rise strictly."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]

    method: ClassVar[str] = "isotonic"

    @property
    def outside(self) -> str:
        return "gives the value of the nearest end"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"scores": list(self.scores), "probabilities": list(self.probabilities)}

    @ignore_float_errors
    def values(self, scores: np.ndarray) -> np.ndarray:
        x, y = np.array(self.scores), np.array(self.probabilities)
        left = np.clip(np.searchsorted(x, scores, "right") - 1, 0, len(x) - 1)
        right = np.minimum(left + 1, len(x) - 1)
        between = y[left] + (y[right] - y[left]) * ((scores - x[left]) / (x[right] - x[left]))
        return np.select([scores <= x[0], scores >= x[-1]], [y[0], y[-1]], between)

    def formula(self, score: str) -> str:
        """A binary search. A CASE with a branch for each point would outgrow Spark's compiler."""
        last = len(self.scores) - 1
        strides = ", ".join(str(2**power) for power in range(max(last.bit_length(), 1))[::-1])
        stride = f"(i, d) -> IF(f.x[least(i + d, {last})] <= f.s, i + d, i)"
        line = "i -> f.y[i] + (f.y[i + 1] - f.y[i]) * ((f.s - f.x[i]) / (f.x[i + 1] - f.x[i]))"
        points = f"'x', {_array(self.scores)}, 'y', {_array(self.probabilities)}"
        return (
            f"transform(array(named_struct('s', {score}, {points})), f -> CASE "
            f"WHEN f.s <= f.x[0] THEN f.y[0] WHEN f.s >= f.x[{last}] THEN f.y[{last}] "
            f"WHEN f.s IS NOT NULL THEN aggregate(array({strides}), 0, {stride}, {line}) END)[0]"
        )


@dataclass(frozen=True, repr=False)
class BetaCalibrator(Calibrator):
    """The log odds are intercept + a ln(score) - b ln(1 - score).

    The probability stays between `floor` and `ceiling`, which serve the scores 0 and 1.
    """

    intercept: float
    a: float
    b: float
    floor: float = 0.0
    ceiling: float = 1.0

    method: ClassVar[str] = "beta"

    @property
    def outside(self) -> str:
        return "continues its curve, and it refuses a score outside [0, 1]"

    @property
    def parameters(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("intercept", "a", "b", "floor", "ceiling")}

    def values(self, scores: np.ndarray) -> np.ndarray:
        if np.any((scores < 0) | (scores > 1)):
            raise InputError(NO_PROBABILITY)
        of_score, of_rest = (np.log(np.maximum(each, _TINY)) for each in (scores, 1 - scores))
        log_odds = self.intercept + self.a * of_score - self.b * of_rest
        return np.clip(_logistic(log_odds), self.floor, self.ceiling)

    def formula(self, score: str) -> str:
        of_score, of_rest = (f"ln(greatest({s}, {double(_TINY)}))" for s in (score, f"1 - {score}"))
        terms = f"{double(self.a)} * {of_score} - {double(self.b)} * {of_rest}"
        value = _logistic_sql(f"{double(self.intercept)} + {terms}")
        if (self.floor, self.ceiling) != (0, 1):
            value = _clipped_sql(value, self.floor, self.ceiling)
        return (
            f"CASE WHEN {score} BETWEEN 0 AND 1 THEN {value} "
            f"WHEN {score} IS NOT NULL THEN raise_error({sql_text.text(NO_PROBABILITY)}) END"
        )


class PlattCalibrator(BetaCalibrator):
    """With a equal to b, the log odds are a straight line in logit(score)."""

    method: ClassVar[str] = "platt"

    @property
    def parameters(self) -> dict[str, Any]:
        limits = {"floor": self.floor, "ceiling": self.ceiling}
        return {"intercept": self.intercept, "slope": self.a, **limits}


@dataclass(frozen=True, repr=False)
class MarginCalibrator(Calibrator):
    """Platt's method for scores that are not probabilities: a straight line in the score."""

    intercept: float
    slope: float

    method: ClassVar[str] = "platt"

    @property
    def outside(self) -> str:
        return "continues its curve"

    @property
    def parameters(self) -> dict[str, Any]:
        return {"intercept": self.intercept, "slope": self.slope}

    @ignore_float_errors
    def values(self, scores: np.ndarray) -> np.ndarray:
        return _logistic(self.intercept + self.slope * np.clip(scores, -_HUGE, _HUGE))

    def formula(self, score: str) -> str:
        finite = _clipped_sql(score, -_HUGE, _HUGE)
        value = _logistic_sql(f"{double(self.intercept)} + {double(self.slope)} * {finite}")
        return f"CASE WHEN {score} IS NOT NULL THEN {value} END"


@ignore_float_errors
def _logistic(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def _logistic_sql(log_odds: str) -> str:
    return f"1 / (1 + exp(-({log_odds})))"


def _clipped_sql(value: str, low: float, high: float) -> str:
    return f"least(greatest({value}, {double(low)}), {double(high)})"


def _array(values: Iterable[float]) -> str:
    return f"array({', '.join(map(double, values))})"
