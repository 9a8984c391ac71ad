"""The best threshold by each criterion."""

from typing import NamedTuple

import numpy as np

from evalspark.core.arrays import pick
from evalspark.core.binary.profit import Ledger, upside
from evalspark.core.ladder import SLACK, Ladder
from evalspark.spec.metrics.binary import FORMULAS, Counts
from evalspark.spec.profit import Profit

CRITERIA = {
    "best_f1": FORMULAS["f1"].of,
    "best_accuracy": FORMULAS["accuracy"].of,
    "ks": lambda c: c.tp / (c.tp + c.fn) - c.fp / (c.fp + c.tn),
}
"""Each rises with tp and falls with fp, which their bounds rest on. Each is a ratio of linear
functions of the two, and so peaks at a corner of the ROC hull."""


class Optimum(NamedTuple):
    point: np.ndarray
    value: np.ndarray
    bound: np.ndarray
    certain: np.ndarray  # no threshold inside an open bucket can do as well


def counts(ladder: Ladder, tp: np.ndarray, fp: np.ndarray) -> Counts:
    return Counts(tp, fp, ladder.total("positives") - tp, ladder.total("negatives") - fp)


def first_peak(
    values: np.ndarray, allowed: np.ndarray, scale: "np.ndarray | float" = 1.0
) -> np.ndarray:
    """The first allowed point that ties with the highest: on a tie, the fewest contacts."""
    values = np.where(allowed & ~np.isnan(values), values, -np.inf)
    peak = values.max(axis=1, keepdims=True)
    return np.argmax(values >= peak - SLACK * scale, axis=1)[:, None]


def best_by(ladder: Ladder, criterion: str) -> Optimum:
    tp, fp = ladder.running("positives"), ladder.running("negatives")
    values = CRITERIA[criterion](counts(ladder, tp, fp))
    point = first_peak(values, ladder.points)
    mixed = ladder.open & (ladder["positives"] > 0) & (ladder["negatives"] > 0)
    corners = CRITERIA[criterion](counts(ladder, tp[:, 1:], fp[:, :-1]))
    return _optimum(values, point, np.where(mixed, corners, -np.inf))


class ProfitPoints(NamedTuple):
    best: np.ndarray
    best_without_limits: np.ndarray
    last_allowed: np.ndarray


def profit_points(ladder: Ladder, books: Ledger) -> ProfitPoints:
    turnover = (np.abs(books.revenue) + np.abs(books.cost)).max(axis=1, keepdims=True)
    return ProfitPoints(
        first_peak(books.profit, books.allowed, turnover),
        first_peak(books.profit, ladder.points, turnover),
        first_peak(ladder.running("weight"), books.allowed, 0.0),
    )


def most_profitable(ladder: Ladder, profit: Profit, books: Ledger, point: np.ndarray) -> Optimum:
    first = ladder.running("weight")[:, :-1] == 0
    ceiling = books.profit[:, :-1] + upside(ladder, profit) - first * profit.fixed
    reachable = ladder.open & books.allowed[:, :-1]
    return _optimum(books.profit, point, np.where(reachable, ceiling, -np.inf))


def _optimum(values: np.ndarray, point: np.ndarray, ceilings: np.ndarray) -> Optimum:
    value = pick(values, point)
    ceiling = ceilings.max(axis=1, keepdims=True)
    return Optimum(point, value, np.maximum(ceiling - value, 0), ceiling < value)
