"""The sentences that open a forecast report."""

from collections.abc import Iterator
from typing import NamedTuple

from evalspark.inference.multiplicity import stretch, widened
from evalspark.inference.paired import difference_name
from evalspark.render import evidence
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
        yield best_model(view, difference_name(metric), by=metric, flaw=_flaw)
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


def _flaw(view: View) -> str:
    """A clause on a winner's fault that no loss shows."""
    if misses := _misses(view):
        return f"its {_fault(view, misses)}"
    return f"its forecasts run {side}" if (side := _bias(view)) else ""


def _bias(view: View) -> str:
    """Whether the forecasts run "high" or "low", by a margin that is sizeable and beyond chance."""
    if abs(view.value("mean_error") or 0) <= _BIASED * (view.value("mae") or 0):
        return ""
    return {1: "high", -1: "low", 0: ""}[evidence.sign_against(view, "mean_error", 0)]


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
    if side := _bias(view):
        size = f"by {f.amount(abs(view.value('mean_error') or 0))} on average{view.on_units}."
        yield Finding(f"Forecasts run {side},", size)


def _against_naive(view: View) -> Finding:
    mase, season = view["mase"], view.settings["season"]
    if mase.value is None:
        return undefined("The MASE", mase)
    lead = {
        -1: "The errors are smaller than those of a naive forecast in the history.",
        0: "The errors cannot be told from those of a naive forecast in the history.",
        1: "The errors are larger than those of a naive forecast in the history.",
    }[evidence.sign_against(view, "mase", 1)]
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


def _levels(view: View) -> list[float]:
    """Those that the model forecasts."""
    levels = view.settings["levels"]
    return [level for level in levels if view.value(f"pinball@{level_name(level)}") is not None]


def _misses(view: View) -> list[_Miss]:
    """The worst first. Where labels tie with a quantile, as counts do, its level may lie anywhere
    from the share strictly below it to the share at or below it."""
    misses, levels = [], _levels(view)
    reach = stretch(len(levels) * evidence.looks(view))
    for level in levels:
        for metric, side in (("share_below", -1), ("share_strictly_below", 1)):
            share = widened(view[f"{metric}@{level_name(level)}"].measured, reach, 0, 1)
            size = side * (share.value[0] - level) / min(level, 1 - level)
            is_clear = share.low[0] > level if side > 0 else share.high[0] < level
            if size > _OFF_LEVEL and is_clear:
                misses.append(_Miss(size, level, side))
    return sorted(misses, reverse=True)


def _fault(view: View, misses: list[_Miss]) -> str:
    """Such as "80% interval is too narrow"."""
    sides, worst = {miss.level: miss.side for miss in misses}, misses[0]
    for low, high in symmetric_pairs(_levels(view)):
        if worst.level in (low, high) and sides.get(low, 0) * sides.get(high, 0) < 0:
            return f"{interval_name(low)}% interval is too {'narrow' if sides[low] > 0 else 'wide'}"
    return f"{level_name(worst.level)} quantile is too {'high' if worst.side > 0 else 'low'}"


def _quantiles(view: View) -> Iterator[Finding]:
    if not (levels := _levels(view)):
        return
    pairs, intervals = symmetric_pairs(levels), ""
    for low, _ in pairs if len(pairs) < 3 else (pairs[0], pairs[-1]):
        held = view[f"interval_coverage@{interval_name(low)}"]
        intervals += f" The {interval_name(low)}% interval holds {held.text} of the labels."
    if misses := _misses(view):
        detail = _on_misses(view, misses) + intervals + evidence.allowance(view)
        yield Finding(f"The {_fault(view, misses)}.", detail, alarming=True)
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


def _on_misses(view: View, misses: list[_Miss]) -> str:
    worst, level = misses[0], level_name(misses[0].level)
    where = "below" if worst.side > 0 else "at or below"
    share = view[f"{'share_strictly_below' if worst.side > 0 else 'share_below'}@{level}"]
    detail = (
        f"{share.text} of the labels lie {where} the {level} quantile (95% interval "
        f"{share.interval}{view.on_units}), where {100 * worst.level:.7g}% should."
    )
    if others := sorted(miss.level for miss in misses[1:]):
        levels = f.listed([*map(level_name, others)])
        detail += f" The {levels} {'quantile is' if len(others) == 1 else 'quantiles are'} off too."
    return detail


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
