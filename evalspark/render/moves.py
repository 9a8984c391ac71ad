"""What moved between a reference and the new rows, in words: "age rose from 48 to 55"."""

import math
from collections.abc import Sequence

import numpy as np

from evalspark.core.arrays import ignore_float_errors, numbers
from evalspark.core.info import PERIOD, slicing_name
from evalspark.render import formats as f
from evalspark.render.data import Row, Slice, View
from evalspark.render.outline import Finding

_LEVELS = (0.1, 0.5, 0.9)
# Of the reference's range from its 10th to its 90th percentile, which is 2.56 standard deviations.
_NOTABLE_MOVE = 0.06
_NOTABLE_SPREAD = 1.2


def what_moved(
    view: View, bands: Sequence[Row], table: str, ends: tuple[str, str]
) -> Finding | None:
    """The median, or else the spread, or else the share of the band that adds most to the PSI.

    bands: each with a `label`.
    table, ends: the state that counts ranges of the new values, and the columns of their ends.
        The reference's table and sums have the same names, after "reference_".
    """
    band = max(bands, key=lambda row: row["psi"] or 0, default=None)
    if band is None or not band["psi"]:
        return None
    shares = f.percent(band["reference_share"]), f.percent(band["share"])
    if band.get("holds", "range") == "range":
        before = _quantiles(view, view.slice.without(PERIOD), "reference_", table, ends)
        now = _quantiles(view, view.slice, "", table, ends)
        if lead := _of_numbers(view.name, before, now):
            detail = (
                f"The band that adds most to the PSI is {band['label']}. It held {shares[0]} of "
                f"the reference and holds {shares[1]} now."
            )
            return Finding(lead, detail)
    verb = "rose" if band["share"] > band["reference_share"] else "fell"
    label = f.shorten(band["label"], 40)
    which = {"missing": "missing values", "category": f"'{label}'"}.get(
        band.get("holds", ""), label
    )
    lead = f"The share of {which} in {view.name} {verb} from {shares[0]} to {shares[1]}."
    return Finding(lead, "That band adds most to the PSI.", topic=band.get("holds", ""))


@ignore_float_errors
def _of_numbers(name: str, before: np.ndarray, now: np.ndarray) -> str:
    if not np.isfinite([before, now]).all():
        return ""
    move, old_width, new_width = now[1] - before[1], np.ptp(before), np.ptp(now)
    if abs(move) > _NOTABLE_MOVE * old_width:
        old, new = _rounded([before[1], now[1]], move)
        return f"The median of {name} {'rose' if move > 0 else 'fell'} from {old} to {new}."
    if max(old_width, new_width) > _NOTABLE_SPREAD * min(old_width, new_width):
        low, high, new_low, new_high = _rounded([*before[::2], *now[::2]], new_width - old_width)
        return (
            f"The middle 80% of {name} {'widened' if new_width > old_width else 'narrowed'}: it "
            f"was {low} to {high}, and is {new_low} to {new_high}."
        )
    return ""


def _rounded(values: Sequence[float], gap: float) -> list[str]:
    """To the second digit of the gap between them, since they are read off ranges of values."""
    short = [round(float(value), 1 - math.floor(math.log10(abs(gap)))) + 0.0 for value in values]
    return list(map(f.scores(short), short))


@ignore_float_errors
def _quantiles(
    view: View, part: Slice, prefix: str, table: str, ends: tuple[str, str]
) -> np.ndarray:
    """At the `_LEVELS`, with each range's rows spread evenly. NaN if the report lacks the state."""
    nothing = np.full(len(_LEVELS), np.nan)
    state = view.content.tables.get(prefix + table)
    if state is None or not {*ends, f"{prefix}rows"} <= set(state.schema.names):
        return nothing
    columns = (view.info.by_columns[column] for column in part.columns)
    equal = dict(zip(columns, part.values, strict=True))
    rows = state.where(
        {**equal, "model": view.model, "slice": slicing_name(part.columns)}
    ).collect()
    low, high = (numbers(rows, end) for end in ends)
    weight = numbers(rows, f"{prefix}rows")
    if f"{prefix}weight_sum" in rows.column_names:
        weighted = numbers(rows, f"{prefix}weight_sum")
        weight = np.where(np.isnan(weighted), weight, weighted)
    order = np.argsort(low / 2 + high / 2)
    order = order[(low <= high)[order] & (weight > 0)[order]]
    if not len(order):
        return nothing
    low, high, weight = low[order], high[order], weight[order]
    reached, wanted = weight.cumsum(), np.array(_LEVELS) * weight.sum()
    at = np.minimum(reached.searchsorted(wanted), len(order) - 1)
    return high[at] - (high[at] - low[at]) * (reached[at] - wanted) / weight[at]
