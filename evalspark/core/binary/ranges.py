"""The rows of score ranges, as Spark packs them, to one bucket for each distinct score."""

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import run_starts
from evalspark.core.buckets import amount_sum
from evalspark.spec.binary import BinarySettings

EPSILON = float(np.finfo(np.float64).eps)
SIDES = ("positives", "negatives")


def list_name(side: str, value: str) -> str:
    """The column that lists one class's values in a range: "score", "weight" or "amount_0"."""
    return f"{side}_{value}_list"


def distinct_scores(
    ranges: pa.Table, signs: np.ndarray, settings: BinarySettings
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The buckets' measures, range after range and best score first, and each range's count."""

    def values(value: str) -> np.ndarray:
        lists = [ranges[list_name(side, value)].combine_chunks() for side in SIDES]
        return np.concatenate([part.flatten().to_numpy() for part in lists])

    lengths = [
        ranges[list_name(side, "score")].combine_chunks().value_lengths().fill_null(0).to_numpy()
        for side in SIDES
    ]
    small = np.min_scalar_type(ranges.num_rows)
    owner = np.concatenate([np.repeat(np.arange(len(n), dtype=small), n) for n in lengths])
    score = values("score")
    order = np.argsort(score * -signs[owner])
    if ranges.num_rows > 1:
        order = order[np.argsort(owner[order], kind="stable")]
    owner, score, positive = owner[order], score[order], order < lengths[0].sum()
    starts = np.flatnonzero(run_starts(owner, score))

    def summed(row_values: np.ndarray) -> np.ndarray:
        return row_values if len(starts) == len(score) else np.add.reduceat(row_values, starts)

    found = {"rows": np.diff(starts, append=len(score))}
    found["positive_rows"] = summed(positive.astype(np.int64))
    weighted = list_name("positives", "weight") in ranges.column_names
    weight = values("weight")[order] if weighted else 1.0
    amounts = [values(f"amount_{i}")[order] for i in range(len(settings.amounts))]
    for side, own in zip(SIDES, (positive * weight, ~positive * weight), strict=True):
        found[side] = summed(own)
        found[f"{side}_squared"] = summed(own * own) if weighted else found[side]
        found.update({amount_sum(i, side): summed(own * a) for i, a in enumerate(amounts)})

    distinct, hits, misses = score[starts], found["positives"], found["negatives"]
    found["min_score"] = found["max_score"] = distinct
    found["weight"] = hits + misses
    found["score_sum"] = np.where(np.isinf(distinct), 0.0, distinct) * found["weight"]
    p = np.clip(distinct, 0, 1)
    found["brier_sum"] = hits * (1 - p) ** 2 + misses * p * p
    loss_if_hit, loss_if_miss = (-np.log(np.clip(q, EPSILON, 1 - EPSILON)) for q in (p, 1 - p))
    found["log_loss_sum"] = hits * loss_if_hit + misses * loss_if_miss
    return found, np.bincount(owner[starts], minlength=ranges.num_rows)
