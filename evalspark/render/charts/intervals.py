"""Estimates with their intervals, a row each: slices, and models against a baseline."""

from collections.abc import Sequence

import numpy as np

from evalspark.render import formats as f
from evalspark.render import slices, words
from evalspark.render.charts import marks
from evalspark.render.charts.marks import INK, Axis, Blank, Chart, Dots, Figure, Line, Mark
from evalspark.render.data import Estimate, View
from evalspark.render.grids.grid import name

MOST_SLICES = 25


def metric_axis(metric: str, *values: object) -> Axis:
    is_share = words.format_of(metric) is f.percent
    return marks.fitted(words.title(metric), *values, write=f.depth if is_share else None)


def interval_marks(estimates: Sequence[Estimate], colour: str, label: str = "") -> list[Mark]:
    value, low, high = ends(estimates)
    at = -np.arange(len(estimates))
    interval = "95% interval" if np.isfinite(low).any() else ""
    return [Dots(value, at, label, colour), marks.segments(low, at, high, at, colour, interval)]


def ends(estimates: Sequence[Estimate]) -> np.ndarray:
    """Three rows: the values, and the lower and upper ends of their intervals."""
    return np.array([(e.value, e.ci_low, e.ci_high) for e in estimates], dtype=float).T


def by_slice(view: View, metric: str, slicings: slices.Slicings, most: int = MOST_SLICES) -> Figure:
    report = view.source.report
    by = f.listed([name(" x ".join(columns)) for columns in slicings])
    title = f"{words.title(metric)} by {by}"
    ranked = slices.worst(report, view.model, metric, slicings, most)
    found = [(part, estimate) for part, estimate in ranked if estimate.value is not None]
    if not found:
        return Blank(title, f"Not drawn: {words.in_sentence(metric)} is undefined in every slice.")
    names = [part.value_label if len(slicings) == 1 else part.label for part, _ in found]
    estimates, overall = [estimate for _, estimate in found], view.value(metric)
    y = marks.row_axis(names)
    drawn = interval_marks(estimates, marks.colour(view.index), view.name)
    # A count over all rows is a total, not a level to compare slices with.
    if overall is None or words.format_of(metric) is f.count or metric.endswith("profit"):
        overall = None
    else:
        drawn.append(marks.upright(overall, y, f"All rows ({view[metric].text})"))
    total = slices.slice_count(report, slicings)
    caption = "Small slices vary a lot by chance, so mind their size before drawing conclusions."
    if len(found) < len(ranked):
        title += f", worst first ({total - len(found):,} undefined)"
    else:
        title += f": the worst {len(found)} of {total:,}" if total > len(found) else ", worst first"
    return Chart(
        title, metric_axis(metric, ends(estimates), [overall]), y, drawn, caption, wide=True
    )


def comparison(view: View) -> Figure:
    baseline = name(view.settings.get("baseline"))
    title = f"AUC against the baseline, {baseline}"
    others = [peer for peer in view.peers() if peer.value("auc_difference") is not None]
    if not others:
        return Blank(title, "Not drawn: the AUC difference is undefined here.")
    estimates = [peer["auc_difference"] for peer in others]
    y = marks.row_axis([peer.name for peer in others])
    reach = np.nanmax(np.abs(ends(estimates))) or 0.01
    return Chart(
        title,
        marks.fitted("AUC minus the baseline's", [-reach, reach]),
        y,
        [*interval_marks(estimates, INK), marks.upright(0, y, "No difference")],
        "Where an interval crosses zero, the difference may be chance.",
    )


def cost_ranges(view: View) -> Figure:
    title = "Which model wins at which costs"
    won = [(peer, peer.rows("cost_ranges")) for peer in view.peers()]
    ratios = [row["cost_ratio_low"] for _, rows in won for row in rows]
    if not ratios:
        return Blank(title, "Not drawn: no model wins, or only one class is present.")
    powers = np.log10([1, *(ratio for ratio in ratios if 0 < ratio < np.inf)])
    low, high = int(np.floor(powers.min() - 0.3)), int(np.ceil(powers.max() + 0.3))
    step = (high - low) // 6 + 1
    ticks = {power: f"{10.0**power:g}" for power in range(low, high + 1, step)}
    drawn: list[Mark] = []
    for at, (peer, rows) in enumerate(won):
        for row in rows:
            span = np.clip([row["cost_ratio_low"], row["cost_ratio_high"]], 10.0**low, 10.0**high)
            drawn.append(Line(np.log10(span), [-at, -at], "", marks.colour(peer.index), width=14))
    return Chart(
        title,
        Axis("Cost of a false positive / cost of a false negative", low, high, names=ticks),
        marks.row_axis([peer.name for peer, _ in won]),
        drawn,
        "A bar marks the cost ratios at which that model, at its best cut-off, is cheapest.",
    )
