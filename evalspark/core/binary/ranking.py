"""The metrics that depend on the order of all rows: the areas, with their bounds.

A bucket's rows count as tied. For an open bucket the truth lies between its best order, all
positives first, and its worst.
"""

from typing import NamedTuple

import numpy as np

from evalspark.core.arrays import pick, row_sums
from evalspark.core.intervals import variance_of_mean
from evalspark.core.ladder import Ladder

TERMS = (
    "area",
    "precision_sum",
    "positives_first",
    "positives_second",
    "negatives_first",
    "negatives_second",
)
"""Each bucket's part in the ranking metrics. They add up, so an exact pass can supply them."""


class Bounded(NamedTuple):
    value: np.ndarray
    bound: np.ndarray


def placements(ladder: Ladder, side: str) -> np.ndarray:
    """For each bucket's positives, the share of negatives they beat; for its negatives, the share
    of positives that beat them. Either one's mean is the AUC."""
    other = "negatives" if side == "positives" else "positives"
    above = (ladder.running(other)[:, :-1] + ladder[other] / 2) / ladder.total(other)
    return 1 - above if side == "positives" else above


def areas(ladder: Ladder) -> np.ndarray:
    """The weight of the pairs in which a bucket's negatives lose; a tie counts a half."""
    if "area" in ladder:
        return ladder["area"]
    return ladder["negatives"] * (ladder.running("positives")[:, 1:] - ladder["positives"] / 2)


def terms(ladder: Ladder) -> dict[str, np.ndarray]:
    if "area" in ladder:
        return {name: ladder[name] for name in TERMS}
    tp = ladder.running("positives")[:, 1:]
    found = {
        "area": areas(ladder),
        "precision_sum": ladder["positives"] * tp / (tp + ladder.running("negatives")[:, 1:]),
    }
    for side in ("positives", "negatives"):
        placed = placements(ladder, side)
        found[f"{side}_first"] = ladder[f"{side}_squared"] * placed
        found[f"{side}_second"] = found[f"{side}_first"] * placed
    return found


def _pairs(ladder: Ladder) -> np.ndarray:
    return ladder.total("positives") * ladder.total("negatives")


def auc_doubt(ladder: Ladder) -> np.ndarray:
    """How far each bucket's inner order can move the AUC."""
    return ladder.open * ladder["positives"] * ladder["negatives"] / (2 * _pairs(ladder))


def precision_doubt(ladder: Ladder) -> tuple[np.ndarray, np.ndarray]:
    """How far each bucket's inner order can move the average precision: (up, down)."""
    hits, is_open = ladder["positives"], ladder.open
    tp, fp = ladder.running("positives"), ladder.running("negatives")
    tied = hits * tp[:, 1:] / (tp[:, 1:] + fp[:, 1:])
    # Best: the positives tie at the top. Worst: they come last, in vanishingly small steps.
    best = hits * tp[:, 1:] / (tp[:, 1:] + fp[:, :-1])
    worst = hits - np.where(fp[:, 1:] > 0, fp[:, 1:] * np.log1p(hits / (tp[:, :-1] + fp[:, 1:])), 0)
    up, down = (np.where(is_open & (hits > 0), gap, 0.0) for gap in (best - tied, tied - worst))
    return up / ladder.total("positives"), np.maximum(down, 0) / ladder.total("positives")


def auc(ladder: Ladder, parts: dict[str, np.ndarray]) -> Bounded:
    value = np.minimum(row_sums(parts["area"]) / _pairs(ladder), 1.0)
    return Bounded(value, row_sums(auc_doubt(ladder)))


def auc_variance(ladder: Ladder, parts: dict[str, np.ndarray], value: np.ndarray) -> np.ndarray:
    """DeLong's variance."""
    positives, negatives = (
        variance_of_mean(
            value,
            ladder.total(side),
            ladder.total(f"{side}_squared"),
            row_sums(parts[f"{side}_first"]),
            row_sums(parts[f"{side}_second"]),
        )
        for side in ("positives", "negatives")
    )
    return positives + negatives


def average_precision(ladder: Ladder, parts: dict[str, np.ndarray]) -> Bounded:
    up, down = precision_doubt(ladder)
    value = np.minimum(row_sums(parts["precision_sum"]) / ladder.total("positives"), 1.0)
    return Bounded(value, np.maximum(row_sums(up), row_sums(down)))


def partial_auc(ladder: Ladder, parts: dict[str, np.ndarray], max_fpr: float) -> Bounded:
    """The area up to `max_fpr` with McClish's correction, so that chance gives 0.5."""
    limit = max_fpr * ladder.total("negatives")
    last = ladder.locate("negatives", limit)
    whole = np.arange(ladder.index.shape[1]) < last
    hits, misses = pick(ladder["positives"], last), pick(ladder["negatives"], last)
    width = limit - pick(ladder.running("negatives"), last)
    climb = np.where(misses > 0, hits * width / misses / 2, 0.0)
    area = row_sums(parts["area"] * whole) + width * (
        pick(ladder.running("positives"), last) + climb
    )
    doubt = pick(ladder.open, last) * width * (hits - climb) / _pairs(ladder)
    doubt += row_sums(auc_doubt(ladder) * whole)
    chance = max_fpr * max_fpr / 2
    scale = 0.5 / (max_fpr - chance)
    return Bounded(0.5 + (area / _pairs(ladder) - chance) * scale, doubt * scale)
