"""The sentences that open a forecast report."""

from collections.abc import Iterator
from typing import NamedTuple

from evalspark.inference.multiplicity import stretch, widened
from evalspark.inference.paired import difference_name
from evalspark.render import formats as f
from evalspark.render.data import View
from evalspark.render.findings import undefined
from evalspark.render.outline import Finding
from evalspark.render.paired import against_baseline, best_model
from evalspark.render.tables import name
from evalspark.tasks.forecast.levels import interval_name, level_name, symmetric_pairs

RANKED_BY = ("wql", "mase", "wape", "mae")
_BIASED = 0.1  # of the MAE
_OFF_LEVEL = 0.1  # of the quantile's smaller tail


def findings(view: View) -> Iterator[Finding | None]:
    if metric := deciding_metric(view):
        yield best_model(view, difference_name(metric), by=metric)
    if view.value("mae") is not None:
        yield from _point_errors(view)
    yield from _quantiles(view)
    yield _horizons(view)
    yield _worst_series(view)
    if metric:
        yield from against_baseline(view, difference_name(metric), by=metric)


def deciding_metric(view: View) -> str | None:
    """The first that every model has, or else the first that this one has."""
    candidates = [*RANKED_BY, *(f"pinball@{level_name(q)}" for q in view.settings["levels"])]
    ours = [metric for metric in candidates if view.value(metric) is not None]
    shared = [m for m in ours if all(peer.value(m) is not None for peer in view.peers())]
    return next(iter([*shared, *ours]), None)


def _side_of(view: View, metric: str, value: float, tests: int = 1) -> int:
    """1 or -1 if the metric lies above or below the value beyond chance, among so many tests."""
    declared = view.content.declared[metric.partition("@")[0]]
    ends = widened(view[metric].measured, stretch(tests), declared.low, declared.high)
    return int(ends.low[0] > value) - int(ends.high[0] < value)


def _point_errors(view: View) -> Iterator[Finding]:
    mae, wape = view["mae"], view["wape"]
    if not mae.value:
        yield Finding("Every point forecast is exact.", "Check that the label has not leaked in.")
        return
    detail = f"The MAE is {mae.with_uncertainty}{view.on_units}."
    if wape.value is not None:
        detail += f" The errors add up to {wape.text} of the actual values, which is the WAPE."
    yield Finding(f"Forecasts are off by {mae.text} on average.", detail)
    if "mase" in view.estimates:
        yield _against_naive(view)
    mean = view.value("mean_error") or 0
    if abs(mean) >= _BIASED * mae.value and (side := _side_of(view, "mean_error", 0)):
        size = f"by {f.amount(abs(mean))} on average{view.on_units}."
        yield Finding(f"Forecasts run {'high' if side > 0 else 'low'},", size)


def _against_naive(view: View) -> Finding:
    mase, season = view["mase"], view.settings["season"]
    if mase.value is None:
        return undefined("The MASE", mase)
    lead = {
        -1: "The errors are smaller than those of a naive forecast in the history.",
        0: "The errors cannot be told from those of a naive forecast in the history.",
        1: "The errors are larger than those of a naive forecast in the history.",
    }[_side_of(view, "mase", 1)]
    if not mase.interval:
        lead = (
            f"The errors are {f.times(mase.value)} times those of a naive forecast in the history."
        )
    detail = (
        f"The MASE is {mase.with_uncertainty}, where repeating the value from "
        f"{f.plural(season, 'step')} before gave 1. Forecasts further ahead than that are harder."
    )
    if unscaled := view.value("unscaled_series"):
        detail += f" It leaves out {f.count(unscaled)} series that the history gives no scale."
    return Finding(lead, detail)


class _Miss(NamedTuple):
    """A quantile that lies too high (1) or too low (-1). `size` is in shares of its tail."""

    size: float
    level: float
    side: int


def _misses(view: View, levels: list[float]) -> list[_Miss]:
    """The worst first. Where labels tie with a quantile, as counts do, its level may lie anywhere
    from the share strictly below it to the share at or below it."""
    misses = []
    for level in levels:
        for metric, side in (("share_below", -1), ("share_strictly_below", 1)):
            metric = f"{metric}@{level_name(level)}"
            size = side * ((view.value(metric) or 0) - level) / min(level, 1 - level)
            if size > _OFF_LEVEL and _side_of(view, metric, level, len(levels)) == side:
                misses.append(_Miss(size, level, side))
    return sorted(misses, reverse=True)


def _quantiles(view: View) -> Iterator[Finding]:
    levels = [
        q for q in view.settings["levels"] if view.value(f"pinball@{level_name(q)}") is not None
    ]
    if not levels:
        return
    misses, intervals = _misses(view, levels), ""
    pairs = symmetric_pairs(levels)
    for low, _ in pairs[:1] + pairs[1:][-1:]:
        held = view[f"interval_coverage@{interval_name(low)}"]
        intervals += f" The {interval_name(low)}% interval holds {held.text} of the labels."
    if misses:
        yield _miscalibrated(view, misses, pairs, intervals)
    elif all(view[f"share_below@{level_name(level)}"].interval for level in levels):
        detail = f"That goes by the share of labels below each{view.on_units}."
        yield Finding("No quantile is clearly off its level.", detail + intervals)
    else:
        shares = (f"{view[f'share_below@{level_name(q)}'].text} at {level_name(q)}" for q in levels)
        detail = f"The shares below have no interval. They are {f.listed(list(shares))}."
        yield Finding("The quantiles could not be tested.", detail + intervals)
    if view.value("crossed_quantiles"):
        lead = f"The quantiles are out of order in {view['crossed_quantiles'].text} of the rows."
        yield Finding(lead, "They were evaluated as they are, without sorting.", alarming=True)


def _miscalibrated(
    view: View, misses: list[_Miss], pairs: list[tuple[float, float]], intervals: str
) -> Finding:
    sides, worst = {miss.level: miss.side for miss in misses}, misses[0]
    level = level_name(worst.level)
    lead = f"The {level} quantile is too {'high' if worst.side > 0 else 'low'}."
    for low, high in pairs:
        if worst.level in (low, high) and sides.get(low, 0) * sides.get(high, 0) < 0:
            width = "narrow" if sides[low] > 0 else "wide"
            lead = f"The {interval_name(low)}% interval is too {width}."
    where = "below" if worst.side > 0 else "at or below"
    share = view[f"{'share_strictly_below' if worst.side > 0 else 'share_below'}@{level}"]
    detail = (
        f"{share.with_uncertainty} of the labels lie {where} the {level} quantile{view.on_units}, "
        f"where {level_name(round(100 * worst.level, 7))}% should."
    )
    if others := [level_name(miss.level) for miss in sorted(misses[1:], key=lambda m: m.level)]:
        detail += f" Also off: {f.listed(others)}."
    return Finding(lead, detail + intervals, alarming=True)


def horizon_metric(view: View) -> str:
    """A ratio, if there is one, since the labels' size may change with the horizon too."""
    names = [name for name in ("wape", "mae", "wql") if name in view.estimates]
    return next((name for name in names if view.value(name) is not None), names[-1])


def _horizons(view: View) -> Finding | None:
    metric = horizon_metric(view)
    rows = [r for r in view.rows("horizons") if r["metric"] == metric and r["value"] is not None]
    if len(rows) < 2:
        return None
    words = view.words(metric)
    first, last = (
        f"{words.write(row['value'])} at horizon {row['horizon']:g}" for row in (rows[0], rows[-1])
    )
    return Finding(f"The {words.in_sentence} is {first},", f"and {last}.")


def _worst_series(view: View) -> Finding | None:
    rows, count = view.rows("worst_series"), view.value("series") or 0
    if not rows or count < 2 or not rows[0]["error_share"]:
        return None
    worst = rows[0]
    error = "absolute error" if worst["mae"] is not None else "pinball loss"
    share = f"{f.percent(worst['error_share'])} of all {error}, among {f.count(count)} series"
    if worst["mase"] is None:
        return Finding(
            f"The series with the most error is {name(worst['series'])}.", f"It has {share}."
        )
    detail = f"Its MASE is {f.ratio(worst['mase'])}, and it has {share}."
    return Finding(f"The series with the highest MASE is {name(worst['series'])}.", detail)
