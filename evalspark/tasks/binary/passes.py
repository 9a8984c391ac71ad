"""The scans after the first: refine the grid, or sort for exact results."""

from functools import partial

import numpy as np
import pyarrow as pa

from evalspark.binary_metrics import logistic, ranking
from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.core.arrays import ignore_float_errors, row_sums
from evalspark.core.buckets import to_split
from evalspark.core.exact import ExactPass
from evalspark.core.grid import resolution
from evalspark.core.sorted_buckets import SortedBuckets, sorted_buckets
from evalspark.core.state import StateSchema
from evalspark.engines.dataset import Dataset
from evalspark.engines.refining import GridScan
from evalspark.engines.scan import Grid, Scan
from evalspark.engines.state import State
from evalspark.inference.jackknife import slice_positions
from evalspark.settings.shared import SLICE_TOLERANCE
from evalspark.tasks.binary import exact
from evalspark.tasks.binary.placements import PLACED, Joining, placed_ranges, placed_slices

RANGE_VALUES = 750_000
"""Values in one score range: few enough for the cache, and enough that threads seldom wait."""
DISTINCT_ROWS = 500_000
"""Up to here it is quickest to bring every distinct score into memory."""
TOLERANCE_ROUNDS = 6
SLOPE_ROUNDS = 6
_CROWDED_SHARE, _CROWDED_ROWS, _CROWDED_PARTS, _CROWDED_ROUNDS = 0.1, 50, 500, 2
_MOST_PARTS = (20_000, 200_000)  # in one round: for a slice, and overall


class BinaryScan(GridScan):
    """Counts rows into score buckets. `scan` has `positive`, `score`, `weight` and `amount_i`."""

    def __init__(
        self, data: Dataset, scan: Scan, schema: StateSchema, settings: BinarySettings
    ) -> None:
        overall_k, slice_k = (resolution(float(settings.tolerance_for(o))) for o in (True, False))
        cuts = [settings.cuts(model) for model in range(len(settings.models))]
        super().__init__(data, scan, schema, Grid(overall_k, slice_k, cuts))
        self._is_weighted = scan.values["weight"].op != "constant"

    def refine_buckets(
        self, buckets: State, settings: BinarySettings, exactly: bool, as_reference: bool = False
    ) -> tuple[State, State]:
        """The first scan's buckets, refined to the tolerance; and those to read the report from.

        `as_reference` also splits crowded buckets of one class, which no metric here needs. A
        later `stability` could not see their scores move.
        """
        choose = partial(splits, settings=settings, split_crowded=as_reference)
        if not exactly:
            buckets = self.split_while_needed(buckets, choose)
            return buckets, buckets
        sorting = exact.exact_pass(settings, self._is_weighted, RANGE_VALUES)
        summary = exact.report_buckets(settings)
        buckets, ranked = self.exact_buckets(buckets, choose, sorting, summary, DISTINCT_ROWS)
        if logistic.MOMENTS[0] in ranked.columns.names:
            ranked = self._narrowed_for_slopes(buckets, ranked, sorting, settings)
        return buckets, ranked

    def _narrowed_for_slopes(
        self, buckets: State, ranked: State, sorting: ExactPass, settings: BinarySettings
    ) -> State:
        """Sort the slices with a steep calibration slope again, into buckets that suit it."""
        latest = ranked
        for _ in range(SLOPE_ROUNDS):
            fits = latest.map(partial(exact.steep_fits, settings=settings), exact.STEEP_FITS)
            if not (steep := fits.collect()).num_rows:
                break
            again = buckets.map(partial(_of_slices, slices=steep, among=True), buckets.columns)
            latest = self.in_sorted_ranges(again, sorting, exact.report_buckets(settings, steep))
            others = ranked.map(partial(_of_slices, slices=steep, among=False), ranked.columns)
            ranked = others.union(latest).materialize()
        return ranked

    def score_placements(
        self, buckets: State, ranked: State, settings: BinarySettings, joining: Joining
    ) -> State:
        """The exact placements of all rows, from the two results of `refine_buckets`."""
        if "area" not in ranked.columns.names:  # it has the distinct scores
            return ranked.map(partial(placed_slices, signs=settings.signs, joining=joining), PLACED)
        sorting = exact.exact_pass(settings, self._is_weighted, RANGE_VALUES)
        return self.in_sorted_ranges(buckets, sorting, placed_ranges(joining))


def _of_slices(table: pa.Table, names: list[str], slices: pa.Table, among: bool) -> pa.Table:
    """The rows that are among these slices, or those that are not."""
    return table.filter((slice_positions(table, slices.select(names)) >= 0) == among)


@ignore_float_errors
def splits(
    buckets: pa.Table,
    names: list[str],
    settings: BinarySettings,
    attempt: int,
    most_rows: int | None = None,
    split_crowded: bool = False,
) -> pa.Table:
    """The buckets to split, each with its new resolution in `split_k`.

    These are the ones to blame for a missed tolerance, and any open one above `most_rows`.
    """
    places, counts = [np.empty(0, np.int64)], [np.empty(0)]
    for ranked in sorted_buckets(buckets, names, settings.signs, settings.kinds):
        parts = np.zeros(ranked.index.shape)
        if attempt < TOLERANCE_ROUNDS:
            parts = _parts_for(ranked, settings.tolerance_for(ranked.overall))
        if split_crowded and attempt < _CROWDED_ROUNDS:
            parts = np.maximum(parts, _is_crowded(ranked) * _CROWDED_PARTS)
        if most_rows is not None:
            # A heavy tie stays in one part however we split, so each attempt splits more finely.
            needed = np.maximum(4 * ranked["rows"] / most_rows, 8 * 32.0 ** min(attempt, 2))
            parts = np.maximum(parts, np.where(ranked["rows"] > most_rows, needed, 0))
        chosen = ranked.has_multiple_scores & (parts > 1)
        places.append(ranked.index[chosen])
        counts.append(parts[chosen])
    return to_split(buckets.take(np.concatenate(places)), np.concatenate(counts))


def _is_crowded(ranked: SortedBuckets) -> np.ndarray:
    """A bucket with much of both classes is left to the tolerance."""
    is_heavy = ranked["weight"] > _CROWDED_SHARE * ranked.total("weight")
    is_mixed = ranking.auc_error_bound(ranked) > SLICE_TOLERANCE
    return is_heavy & ~is_mixed & (ranked["rows"] >= _CROWDED_ROWS)


def _parts_for(ranked: SortedBuckets, tolerance: np.ndarray) -> np.ndarray:
    """How many parts each bucket needs. Splitting one into m divides its blame by about m."""
    auc = np.nan_to_num(ranking.auc_error_bound(ranked)) / tolerance
    up, down = (
        np.nan_to_num(part) / (10 * tolerance) for part in ranking.precision_error_bound(ranked)
    )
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
    allowed = np.where(ranked.overall, _MOST_PARTS[1], _MOST_PARTS[0])
    excess = np.maximum(row_sums(np.minimum(parts, ranked["rows"])) / allowed, 1)
    hopeless = (excess > 1) & (ranked.size >= allowed)
    return np.where((root > 0) & ~hopeless, np.maximum(parts / excess, 2), 0.0)
