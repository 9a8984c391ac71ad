"""How far down the list a chart reaches, where all that matters lies at the top.

zoom.js does the same for the amounts that a reader types.
"""

from collections.abc import Sequence

import numpy as np

from evalspark.binary_metrics.parameters import RARE_SHARE
from evalspark.render.data import View

WIDEST = 0.2
"""A chart that needs more of the list than this shows all of it."""
_ROUND_DEPTHS = tuple(float(f"{size}e{power}") for power in range(-9, 0) for size in (1, 2, 5))
_ROWS_PER_POSITIVE = 10
_TIMES_BEST_DEPTH = 3


def for_positives(view: View) -> float:
    """Past ten rows for each positive, nine in ten are picked in vain even by a perfect model."""
    prevalence = view.value("prevalence")
    if not prevalence or prevalence >= RARE_SHARE:
        return 1.0
    return _rounded_up(_ROWS_PER_POSITIVE * prevalence)


def for_profit(views: Sequence[View]) -> float:
    """Enough to see every model's peak, and the fall after it."""
    deepest = max(view.value("max_profit_depth") or 0 for view in views)
    reach = for_positives(views[0])
    return _rounded_up(max(_TIMES_BEST_DEPTH * deepest, reach / 10)) if deepest else reach


def _rounded_up(depth: float) -> float:
    return next((each for each in _ROUND_DEPTHS if depth <= each <= WIDEST), 1.0)


def up_to(reach: float, depth: np.ndarray, *columns: np.ndarray) -> np.ndarray:
    """The part of a curve that ends at `reach`, as a row of depths and one for each column."""
    curve = np.array([depth, *columns])
    if not len(depth) or not depth[0] < reach < depth[-1]:
        return curve[:, depth <= reach * (1 + 1e-12)]
    end = [np.interp(reach, depth, row) for row in curve]
    return np.column_stack([curve[:, depth < reach], end])
