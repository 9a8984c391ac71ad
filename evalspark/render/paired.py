"""Models against each other: which one wins, and the `comparison` table against a baseline."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from evalspark.inference.multiplicity import are_apart, sign_among_challengers
from evalspark.inference.simultaneous import change_among_clusters
from evalspark.render import evidence, losses, marks
from evalspark.render import formats as f
from evalspark.render.charts import ends, interval_marks, tick_format
from evalspark.render.data import Row, View
from evalspark.render.marks import INK, Blank, Chart, Figure
from evalspark.render.outline import Answer, Finding, Plot
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of

CLEAR = ", by more than chance."
"""How the lead on a clear winner ends."""


def contenders(view: View, by: str | None = None) -> tuple[View, View] | None:
    """The best model by this or the main metric, and its rival: this view, or the second best."""
    metric = by or view.content.outline.main
    sign = 1 if view.words(metric).lower_is_better else -1
    ranked = [peer for peer in view.peers() if peer.value(metric) is not None]
    ranked.sort(key=lambda peer: sign * (peer.value(metric) or 0))
    # Cross-validation has its own ranking, by the folds.
    if len(ranked) < 2 or view not in ranked or "cross_validation" in view.settings:
        return None
    return ranked[0], ranked[1] if view is ranked[0] else view


def challenger(pair: tuple[View, View]) -> View | None:
    """Of two models, the one that was compared row by row with the other, its baseline."""
    baseline = pair[0].settings.get("baseline")
    others = [view for view in pair if view.model != baseline]
    return others[0] if len(others) == 1 else None


def best_model(
    view: View,
    difference: str,
    more: Callable[[View], str] | None = None,
    by: str | None = None,
    flaw: Callable[[View], str] | None = None,
) -> Answer | None:
    """The `leader`, with caveats on every metric and slice in which it clearly loses.

    flaw: gives a clause on a clear fault that no metric ranks, such as "its predictions run high".
    """
    answer, pair = leader(view, difference, more, by), contenders(view, by)
    if answer is None or pair is None:
        return None
    best, rival = pair
    metric = by or view.content.outline.main
    if not view.words(metric).better:
        return answer
    caveats = losses.caveats(best, metric, None if view is best else rival)
    fault = flaw(best) if flaw else ""
    return qualified(answer, view.words(metric).in_sentence, caveats, fault)


def qualified(answer: Answer, what: str, caveats: list[losses.Caveat], fault: str = "") -> Answer:
    """A winner's answer, whose lead then says that the metric `what` is not the whole truth."""
    exceptions = " or ".join(caveat.exception for caveat in caveats)
    buts = [*([f"not {exceptions}"] if caveats else []), *([fault] if fault else [])]
    if not buts:
        return answer
    claim, is_clear = answer.lead.removesuffix(CLEAR), answer.lead.endswith(CLEAR)
    lead = f"{claim} by {what}, but {', and '.join(buts)}." if is_clear else answer.lead
    detail = f"{answer.detail} Its lead is more than chance." if is_clear else answer.detail
    if fault and not is_clear:
        detail += f" But {fault}."
    return replace(answer, lead=lead, detail=detail, caveats=tuple(caveats))


def leader(
    view: View, difference: str, more: Callable[[View], str] | None = None, by: str | None = None
) -> Answer | None:
    """Which model is best by one metric, by how much, and whether that is more than chance.

    difference: the metric that holds a model's paired difference from the baseline.
    more: gives a further sentence on the model that has such a difference.
    by: the metric that decides, if not the main one.
    """
    pair = contenders(view, by)
    if pair is None:
        return None
    best, rival = pair
    metric = by or view.content.outline.main
    first, other = best[metric], rival[metric]
    what, gap = first.words.in_sentence, abs((first.value or 0) - (other.value or 0))
    if not gap:
        lead = f"{best.name} and {rival.name} are level."
        return Answer(lead, f"For both, {what} is {first.text}.", topic="model", model=best.model)

    is_clear, grounds = _is_ahead(best, rival, metric, difference)
    paired = challenger(pair)
    if more and paired and paired[difference].interval:
        grounds += more(paired)
    count = len(view.info.models)
    rest = [peer for peer in view.peers() if peer not in pair and peer.value(metric) is not None]
    doubt = ", but that was not tested." if is_clear is None else ", but that may be chance."
    if not first.words.better:
        lead = f"{first.words.title} is higher for {best.name} than for {rival.name}"
    elif not is_clear:
        lead = f"{best.name} is ahead of {rival.name}"
    elif view is best and all(_is_ahead(best, peer, metric, difference)[0] for peer in rest):
        lead = f"{best.name} is the {'better' if count == 2 else 'best'} model"
    else:
        lead = f"{best.name} is better than {rival.name}"
    margin = first.words.write(gap).replace("%", " points")
    runner_up = ", the next best" if count > 2 and view is best else ""
    against = f"against {other.text} for {rival.name}{runner_up}"
    detail = f"Its {what} is {first.text}, {against}: a lead of {margin}{view.on_units}. {grounds}"
    return Answer(lead + (CLEAR if is_clear else doubt), detail, topic="model", model=best.model)


def _is_ahead(best: View, rival: View, metric: str, difference: str) -> tuple[bool | None, str]:
    """Whether the lead is more than chance, by the sharpest test at hand, and a sentence on it."""
    paired, count = challenger((best, rival)), len(best.info.models)
    if paired and paired[difference].interval:
        return _paired_test(paired, best, difference)
    first, other = best[metric], rival[metric]
    if not first.interval or not other.interval:
        return None, "There is no interval to test that with."
    looks = evidence.looks(best)
    searched = [f"{count} models" if count > 2 else "", f"{looks:,} slices" if looks > 1 else ""]
    allowing = f", allowing for {' and '.join(filter(None, searched))}" if any(searched) else ""
    if best.has("jackknife"):
        spreads, pairs = (best.spread(metric), rival.spread(metric)), count * (count - 1) // 2
        gap = change_among_clusters(first.measured, other.measured, *spreads, pairs * looks)
        low, high = (first.words.signed(float(end[0])) for end in (gap.low, gap.high))
        interval = f"the 95% interval of the difference is {low} to {high}"
        return bool(gap.clear_sign[0]), f"On the same rows, {interval}{allowing}."
    ours, theirs = (evidence.simultaneous(each, metric).measured for each in (best, rival))
    if are_apart(ours, theirs, count):
        return True, f"Their 95% intervals do not overlap{allowing}."
    advice = f"evaluate with baseline={f.printable(repr(rival.name))} for a sharper test"
    return False, f"Their 95% intervals overlap{allowing}; {advice}."


def _paired_test(paired: View, best: View, difference: str) -> tuple[bool, str]:
    estimate = paired[difference]
    low, high = estimate.ci_low or 0, estimate.ci_high or 0
    if paired is not best:
        low, high = -high, -low
    sign, allowance = against_challengers(paired, difference)
    write = estimate.words.write
    return bool(sign), (
        f"On the same rows, the 95% interval of the {estimate.words.in_sentence} is "
        f"{write(low)} to {write(high)}.{allowance}"
    )


def against_challengers(view: View, difference: str) -> tuple[int, str]:
    """1 or -1 if the difference from the baseline is clear, and what that allows for, in words."""
    count = sum(bool(peer[difference].interval) for peer in view.peers())
    rows = (row for row in view.rows("comparison") if _difference_name(view, row) == difference)
    p_value, slices = next(rows, {}).get("adjusted_p_value"), evidence.allowance(view)
    gap = evidence.simultaneous(view, difference).measured
    sign = sign_among_challengers(gap, count, p_value and p_value * evidence.looks(view))
    if count < 2:
        return sign, slices
    if p_value is None:
        return sign, f" The verdict allows for the {count} challengers.{slices}"
    adjusted = f" Adjusted for the {count} challengers, the p-value is {f.p_value(p_value)}."
    return sign, adjusted + slices


def _difference_name(view: View, row: Row) -> str | None:
    """Which difference a row of `comparison` tests. It has that as its metric or as a column."""
    glossary = view.content.glossary
    if "metric" not in row:
        return next(filter(glossary.is_difference, row), None)
    return glossary.difference_name(row["metric"]) or row["metric"]


def difference_chart(view: View, metric: str) -> Figure:
    """`metric` is a difference from the baseline, such as "mae_difference"."""
    words = view.words(metric)
    title = f"{words.title} from the baseline, {name(view.settings['baseline'])}"
    others = [peer for peer in view.peers() if peer.value(metric) is not None]
    if not others:
        return Blank(title, f"Not drawn: the {words.in_sentence} is undefined here.")
    estimates = [peer[metric] for peer in others]
    y = marks.row_axis([peer.name for peer in others])
    reach = np.nanmax(np.abs(ends(estimates))) or 0.01
    side = "left" if words.lower_is_better else "right"
    return Chart(
        title,
        marks.fitted(
            "The model's figure minus the baseline's", [-reach, reach], write=tick_format(words)
        ),
        y,
        [*interval_marks(ends(estimates), INK), marks.upright(0, y, "No difference")],
        f"To the {side} of zero the model is {words.verdict(1 if side == 'right' else -1)}. Where "
        "an interval crosses zero, the difference may be chance.",
    )


def comparison_plot(difference: str) -> Plot:
    """The plot "comparison" of a task that has one paired difference, such as "auc_difference"."""
    return Plot(lambda view: difference_chart(view, difference), "comparison", "all", "baseline=")


def comparison_table(view: View, also: Sequence[str] = ()) -> DisplayTable | None:
    """The tests of the main metrics, and `also` these. All metrics lists the other differences."""
    glossary, outline, rows = view.content.glossary, view.content.outline, []
    names = (*outline.main_metrics, *outline.slice_metrics, *also)
    telling = [metric for metric in names if outline.condition(view, metric) is not None]
    shown = {glossary.difference_name(metric) or metric for metric in telling}
    for peer in view.peers():
        tests = [row for row in peer.rows("comparison") if _difference_name(view, row) in shown]
        by_metric = {row["metric"]: row for row in tests}
        ordered = glossary.ordered(by_metric)
        rows += [{**by_metric[metric], "words": view.words(metric)} for metric in ordered]

    def in_unit(key: str) -> Callable[[Row], str]:
        return lambda row: glossary[_difference_name(view, row) or ""].signed(row[key])

    columns: list[Column] = [
        ("Model", "model", name),
        ("Metric", lambda row: row["words"].title, plain),
        ("Difference", in_unit("difference"), str),
        ("95% low", in_unit("ci_low"), str),
        ("95% high", in_unit("ci_high"), str),
        *p_value_columns(view),
        ("Note", "note", plain),
    ]
    title = f"Against the baseline, {name(view.settings.get('baseline'))}"
    note = "The model's figure minus the baseline's, on the same rows."
    return table_of(title, rows, columns, note, deciding=("Metric", "Difference", "p-value"))


def p_value_columns(view: View) -> list[Column]:
    """For rows of `comparison`. The adjusted one differs only with several challengers."""
    columns: list[Column] = [("p-value", "p_value", f.p_value)]
    if len(view.info.models) > 2:
        columns.append(("Adjusted", "adjusted_p_value", f.p_value))
    return columns


def against_baseline(
    view: View, difference: str, more: Callable[[View], str] | None = None, by: str | None = None
) -> Iterator[Finding]:
    """A verdict on each model against the baseline, unless `best_model` has already given it.

    The baseline's view speaks of the other models, and any other view of its model alone.
    """
    pair = contenders(view, by)
    peers = view.peers() if view.model == view.settings.get("baseline") else [view]
    for peer in [peer for peer in peers if not pair or peer is not challenger(pair)][:4]:
        estimate = peer[difference]
        if estimate.value is None:
            continue
        baseline = name(view.settings["baseline"])
        sign, allowance = against_challengers(peer, difference)
        lead = f"{peer.name} and the baseline, {baseline}, cannot be told apart."
        if way := estimate.words.verdict(sign):
            lead = f"{peer.name} is {way} than the baseline, {baseline}."
        elif not estimate.interval:
            lead = f"{peer.name} was not tested against the baseline, {baseline}."
        what = estimate.words.in_sentence
        detail = f"The {what} is {estimate.with_uncertainty}{peer.on_units}.{allowance}"
        yield Finding(lead, detail + more(peer) if more else detail)
