"""Choose the buckets that a further scan should split, and put their parts in their place."""

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, quietly, row_sums, stacked, with_columns
from evalspark.core.binary import ranking
from evalspark.core.buckets import FINEST_K, cell_numbers, cells
from evalspark.core.ladder import Ladder, ladders
from evalspark.spec.binary import BinarySettings
from evalspark.spec.errors import changed_input

TOLERANCE_ROUNDS = 6
_MOST_PARTS = (20_000, 200_000)  # in one round: for a slice, and overall
_FEW_ROWS = 32


@quietly
def splits(
    buckets: pa.Table,
    names: list[str],
    settings: BinarySettings,
    attempt: int,
    most_rows: int | None,
) -> pa.Table:
    """The buckets to split, each with its new resolution in `split_k`.

    These are the ones to blame for a missed tolerance, and any open one above `most_rows`.
    """
    found = []
    for ladder in ladders(buckets, names, settings.signs):
        parts = np.zeros(ladder.index.shape)
        if attempt < TOLERANCE_ROUNDS:
            parts = _parts_for(ladder, settings.tolerance_for(ladder.overall))
        if most_rows is not None:
            # A heavy tie stays in one part however we split, so each attempt splits more finely.
            needed = np.maximum(4 * ladder["rows"] / most_rows, 8 * 32.0 ** min(attempt, 2))
            parts = np.maximum(parts, np.where(ladder["rows"] > most_rows, needed, 0))
        chosen = ladder.open & (parts > 1)
        table = buckets.take(ladder.index[chosen])
        found.append(with_columns(table, split_k=_resolution(table, parts[chosen])))
    return stacked(found, buckets.schema.append(pa.field("split_k", pa.int32())))


def _parts_for(ladder: Ladder, tolerance: np.ndarray) -> np.ndarray:
    """How many parts each bucket needs. Splitting one into m divides its blame by about m."""
    auc = np.nan_to_num(ranking.auc_doubt(ladder)) / tolerance
    up, down = (np.nan_to_num(part) / (10 * tolerance) for part in ranking.precision_doubt(ladder))
    missed = np.maximum.reduce([row_sums(part) for part in (auc, up, down)]) > 1
    if not missed.any():
        return np.zeros_like(auc)
    blame = np.maximum.reduce([auc, up, down])
    # Leave the most innocent buckets alone while they use up half of the tolerance.
    ordered = np.sort(blame, axis=1)
    guilty = np.where(np.cumsum(ordered, axis=1) > 0.5, ordered, np.inf).min(axis=1, keepdims=True)
    root = np.where(missed & (blame >= guilty), np.sqrt(blame), 0.0)
    # Parts in proportion to the root of the blame are the fewest that bring the rest to 0.3.
    parts = root * row_sums(root) / 0.3
    allowed = np.where(ladder.overall, _MOST_PARTS[1], _MOST_PARTS[0])
    excess = np.maximum(row_sums(np.minimum(parts, ladder["rows"])) / allowed, 1)
    hopeless = (excess > 1) & (ladder.size >= allowed)
    return np.where((root > 0) & ~hopeless, np.maximum(parts / excess, 2), 0.0)


def _resolution(buckets: pa.Table, parts: np.ndarray) -> np.ndarray:
    """The k that cuts each bucket's observed range into about this many parts."""
    low, high = numbers(buckets, "min_score"), numbers(buckets, "max_score")
    # Only the width matters here, so NumPy's logarithm may stand in for Spark's.
    width = np.abs(np.log(high / low)) + np.where(
        (low > 0) & (high < 1), np.log((1 - low) / (1 - high)), 0
    )
    k = np.maximum(np.ceil(np.log2(parts / width)), numbers(buckets, "k") + 1)
    few = numbers(buckets, "rows") <= np.maximum(parts, _FEW_ROWS)
    return np.where(few, FINEST_K, np.minimum(k, FINEST_K)).astype(np.int32)


def replaced(table: pa.Table, names: list[str]) -> pa.Table:
    """The buckets after a split.

    The table holds the old buckets, again those that were split (with `split_k`), and their
    parts (with `parent_k`). The parts must hold exactly the rows that were counted before.
    """
    k, key = cells(table)
    parent_k = table["parent_k"].fill_null(-1).to_numpy()
    is_part, is_split = parent_k >= 0, table["split_k"].is_valid().to_numpy()
    shift = np.where(is_part, k - parent_k, 0)
    parent = cell_numbers(table, names, k - shift, key >> shift)
    for count in ("rows", "positive_rows"):
        if np.bincount(parent, numbers(table, count) * (is_part.astype(int) - is_split)).any():
            raise changed_input()
    return table.filter(is_part | ~np.isin(parent, parent[is_split]))
