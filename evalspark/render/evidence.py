"""What the rows of one view can show. On a slice, a verdict allows for the number of slices."""

from collections.abc import Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from evalspark.core.result import Result
from evalspark.core.table import ArrowTable
from evalspark.inference.differences import Measured
from evalspark.inference.simultaneous import Samples
from evalspark.render import formats as f
from evalspark.render.data import MetricValue, View
from evalspark.render.slices import slice_count

FEWEST_ROWS = 10
_SIMULTANEOUS: "WeakKeyDictionary[View, dict[str, MetricValue]]" = WeakKeyDictionary()


def looks(view: View) -> int:
    """Among how many views a reader may have picked this one for what it says."""
    return max(slice_count(view.content), 1) if view.slice.columns else 1


def allowance(view: View) -> str:
    """A sentence to add to a verdict on a slice, with the space before it."""
    return f" The verdict allows for the {looks(view):,} slices." if looks(view) > 1 else ""


def simultaneous(view: View, metric: str) -> MetricValue:
    """The metric with the interval that a verdict goes by. On all rows, that is its own."""
    if looks(view) == 1 or not view[metric].interval:
        return view[metric]
    if view not in _SIMULTANEOUS:
        rows = view.arrow("metrics")
        samples = Samples(in_memory([view]), view.content.declared, rows)
        _, lows, highs, _ = samples.simultaneous("value", looks(view))
        _SIMULTANEOUS[view] = {
            name: replace(view[name], ci_low=float(low), ci_high=float(high))
            for name, low, high in zip(rows["metric"].to_pylist(), lows, highs, strict=True)
        }
    return _SIMULTANEOUS[view][metric]


def sign_against(view: View, metric: str, level: float) -> int:
    """1 or -1 if the metric is above or below this level by more than chance, and otherwise 0."""
    value, low, high, bound = simultaneous(view, metric).measured
    return int(Measured(value - level, low - level, high - level, bound).clear_sign[0])


def too_few(view: View) -> str:
    """Such as "2 rows" or "3 queries", if there are so few that nothing follows from them."""
    for metric, nouns in (("queries", ("query", "queries")), ("rows", ("row", "rows"))):
        if 0 < (count := view.value(metric) or np.inf) < FEWEST_ROWS:
            return f.plural(count, *nouns)
    return ""


def in_memory(views: Sequence[View], names: Sequence[str] = ("metrics", "jackknife")) -> Result:
    """The rows that these views have read already, so that a page reads no table again."""
    parts = {name: [view.arrow(name) for view in views if view.arrow(name)] for name in names}
    tables = {name: ArrowTable(pa.concat_tables(rows)) for name, rows in parts.items() if rows}
    return Result(views[0].info, tables)
