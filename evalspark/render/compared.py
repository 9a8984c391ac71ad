"""What a comparison adds to the outline of any task: its findings, its section and its tables."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from evalspark.core.schemas import APPEARED, ITSELF, VANISHED
from evalspark.render import changes
from evalspark.render import formats as f
from evalspark.render.changes import Change, changes_chart
from evalspark.render.data import View
from evalspark.render.explained import explained_findings, explained_table
from evalspark.render.outline import Answer, Finding, Outline, Question
from evalspark.render.tables import MOST_ROWS, Column, DisplayTable, name, plain, table_of

_MOST_METRICS = 5
_MOST_NAMED = 3
_MOST_TEXT_SLICES = 8


def with_changes(outline: Outline) -> Outline:
    items = _by_slice, _metrics_table, explained_table, _unmatched_table, _mix_table
    question = Question(_title, _findings, items, rest=lambda view: "These rows on their own")
    return replace(
        outline,
        questions=(question, *outline.questions),
        facts=(*outline.facts, _facts),
        text_tables=(
            _metrics_table,
            _slices_in_text,
            partial(explained_table, most=_MOST_TEXT_SLICES),
            _unmatched_table,
            *outline.text_tables,
        ),
    )


def _title(view: View) -> str:
    against = changes.reference_name(view.content)
    if by := changes.compared_by(view.content):
        return f"How do the slices by {f.printable(', '.join(by))} differ from {against}?"
    return f"What changed against {against}?"


def _facts(view: View) -> list[str]:
    size = changes.by_metric(view).get("rows")
    if changes.compared_by(view.content) or size is None or size.row["reference"] is None:
        return []
    rows = f.plural(size.row["reference"], "row")
    return [f"compared with {changes.reference_name(view.content)} ({rows})"]


def _slice_metrics(view: View) -> list[str]:
    """The metrics that are shown for each slice. Between runs, that is only the chief one."""
    if view.slice.columns or not view.info.slicings:
        return []
    most = _MOST_METRICS if changes.compared_by(view.content) else 1
    return changes.metrics_to_show(view)[:most]


def _by_slice(view: View) -> list[Any]:
    metrics = _slice_metrics(view)
    return [build(view, metric) for metric in metrics for build in (changes_chart, _slices_table)]


def _slices_in_text(view: View) -> list[Any]:
    return [_slices_table(view, metric, _MOST_TEXT_SLICES) for metric in _slice_metrics(view)]


def _findings(view: View) -> list[Finding | None]:
    metric = changes.metrics_to_show(view)[0]
    change = changes.by_metric(view).get(metric)
    overall = _overall_change(view, change) if change else None
    if view.slice.columns:
        return [overall]
    if changes.compared_by(view.content):
        others = _slice_metrics(view)[1:]
        gaps = (_widest_gap(view, each, len(others)) for each in others)
        every = [_widest_gap(view, metric), *(gap for gap in gaps if isinstance(gap, Answer))]
        return sorted(every, key=lambda gap: not isinstance(gap, Answer))
    sentences = [overall, *(say(view, metric) for say in (_other_metrics, _worse_slices, _peers))]
    # A calm headline must not hide a slice, a metric or a model that is worse.
    sentences.sort(key=lambda finding: not (finding and finding.alarming))
    return [*sentences, *explained_findings(view), _mix(view), *_unmatched(view)]


def _peers(view: View, metric: str) -> Finding | None:
    """The other models that are clearly worse than they were, allowing for their number."""
    if len(view.info.models) < 2:
        return None
    worse = [
        name(change.row["model"])
        for change in changes.clear_among(view.peers(), [metric])
        if change.verdict == "worse" and change.row["model"] != view.model
    ]
    against, what = changes.reference_name(view.content), view.words(metric).in_sentence
    lead = f"The {what} of {f.listed(worse, 3)} is clearly worse than for {against}."
    return Finding(lead, alarming=True) if worse else None


def _other_metrics(view: View, chief: str) -> Finding | None:
    others = [metric for metric in changes.metrics_to_show(view) if metric != chief]
    clear = changes.clear_among([view], others)
    if not (worse := [change for change in clear if change.verdict == "worse"]):
        return None
    figures = " ".join(
        f"{each.words.title} is {each.text('value')}, against {each.text('reference')}."
        for each in worse
    )
    names = f.listed([each.words.in_sentence for each in worse], 3)
    lead = f"Clearly worse than for {changes.reference_name(view.content)}: {names}."
    return Finding(lead, f"{figures} That allows for the number of metrics.", alarming=True)


def _overall_change(view: View, change: Change) -> Finding | None:
    what, against = change.words.title, changes.reference_name(view.content)
    if change.row["change"] is None:
        return Finding(f"{what} cannot be held against {against}.", f"({change.row['note']})")
    if change.row["note"] == ITSELF:
        return Finding("This slice is the reference.")
    lead = f"{what} is {change.text('value')}, against {change.text('reference')} for {against}"
    lead += f": {change.outcome}"
    detail = f"The difference is {change.difference.with_uncertainty}{view.on_units}."
    if not change.difference.interval:
        detail += f" It has no interval{': ' + change.row['note'] if change.row['note'] else ''}."
    if view.slice.columns and change.difference.excludes(0) and not change.verdict:
        detail += " Among so many slices, that happens by chance."
    return Finding(f"{lead}.", detail, change.verdict == "worse")


def _worse_slices(view: View, metric: str) -> Finding | None:
    every = changes.by_slice(view, metric, view.info.slicings)
    tested, what = [change for change in every if change.difference.interval], view.words(metric)
    if not (every and what.better) or what.is_total:
        return None
    if not tested:
        return Finding(f"No slice's {what.in_sentence} could be tested.", _untested(every).strip())
    if not (worse := [change for change in tested if change.verdict == "worse"]):
        lead = f"No slice's {what.in_sentence} is clearly worse."
        return Finding(lead, f"That is for {f.plural(len(tested), 'slice')}.{_untested(every)}")
    worst = worse[0]
    return Finding(
        f"{worst.words.title} is clearly worse in {len(worse):,} of "
        f"{f.plural(len(tested), 'slice')}.",
        f"Most of all for {worst.part.label}: {worst.difference.with_uncertainty}"
        f"{view.on_slice(worst.part).on_units}.{_allowance(tested)}{_untested(every)}",
        alarming=True,
    )


def _untested(every: Sequence[Change]) -> str:
    """A sentence on the slices whose change has no interval, with the space before it."""
    labels = [change.part.label for change in every if change.outcome == changes.NOT_TESTED]
    more = f"; and {len(labels) - _MOST_NAMED:,} more" if labels[_MOST_NAMED:] else ""
    return f" Not tested: {'; '.join(labels[:_MOST_NAMED])}{more}." if labels else ""


def _allowance(tested: Sequence[Change]) -> str:
    return " That allows for the number of slices." if len(tested) > 1 else ""


def _widest_gap(view: View, metric: str, among_metrics: int = 1) -> Finding | None:
    """The slice that differs most, by the near end of its interval so that no tiny one wins.

    It is an `Answer` if that slice differs clearly.
    """
    by, against = changes.compared_by(view.content), changes.reference_name(view.content)
    every = changes.by_slice(view, metric, [by], among_metrics)
    what = view.words(metric).in_sentence
    if every and every[0].row["change"] is None:
        lead = f"No slice's {what} can be held against {against}."
        return Finding(lead, f"({every[0].row['note']})")
    if not (tested := [c for c in every if c.difference.interval and c.row["note"] != ITSELF]):
        return Finding(f"No slice's {what} could be tested.", _untested(every).strip())
    if not (clear := [change for change in tested if change.verdict]):
        lead = f"No slice's {what} differs from that of {against} beyond chance."
        detail = f"That is for {f.plural(len(tested), 'slice')}{view.on_units} in all."
        return Finding(lead, detail + _untested(every))
    widest = max(clear, key=lambda c: min(abs(c.row["ci_low"]), abs(c.row["ci_high"])))
    gap = widest.difference.with_uncertainty
    if widest.row["ratio"] is not None:
        gap += f", and the ratio {widest.ratio.with_uncertainty}"
    return Answer(
        f"The {what} of {f.plural(len(clear), 'slice')} clearly differs from that of {against}.",
        f"The widest sure gap is for {widest.part.label}: {widest.text('value')} against "
        f"{widest.text('reference')}. The difference is {gap}"
        f"{view.on_slice(widest.part).on_units}.{_allowance(tested)}{_untested(every)}",
    )


def _mix(view: View) -> Finding | None:
    """For the first proportion that clearly moved, the slicing whose mix explains most of it."""
    by_metric = changes.by_metric(view)
    for metric in (*changes.metrics_to_show(view), *view.content.outline.slice_metrics):
        rows = [
            row for row in view.rows("mix") if row["metric"] == metric and row["mix"] is not None
        ]
        if rows and by_metric[metric].verdict:
            row = max(rows, key=lambda row: abs(row["mix"]))
            words, by = view.words(metric), f.printable(row["slicing"])
            write = words.signed
            mostly = "the mix of" if abs(row["mix"]) > abs(row["within"]) else "within the"
            return Finding(
                f"{words.title} moved by {write(row['change'])}, mostly from {mostly} "
                f"slices by {by}.",
                f"Their shares account for {write(row['mix'])}, and changes within them for "
                f"{write(row['within'])}.",
            )
    return None


def _unmatched(view: View) -> list[Finding]:
    appeared, vanished = (
        [c.part.label for c in side if c.part.columns] for side in changes.unmatched_slices(view)
    )
    lists = {
        f"{f.plural(len(appeared), 'slice')} appeared:": appeared,
        f"{f.plural(len(vanished), 'slice')} vanished:": vanished,
        "Only the reference has:": changes.vanished_models(view.content),
    }
    return [Finding(lead, f"{f.listed(names, 3)}.") for lead, names in lists.items() if names]


def _metrics_table(view: View) -> DisplayTable | None:
    """The changes on the view's slice, with a row for each metric."""
    by_metric = changes.by_metric(view)
    metrics = dict.fromkeys([*changes.metrics_to_show(view), "rows"])
    rows = [by_metric[metric] for metric in metrics if metric in by_metric]
    rows = [each for each in rows if (each.row["value"], each.row["reference"]) != (None, None)]
    title = f"Against {changes.reference_name(view.content)}"
    return _changes_table(title, ("Metric", lambda each: each.words.title, plain), rows)


def _slices_table(view: View, metric: str, most: int = MOST_ROWS) -> DisplayTable | None:
    """One metric, a row for each slice."""
    by = changes.compared_by(view.content)
    every = changes.by_slice(view, metric, [by] if by else view.info.slicings)
    every = [each for each in every if by or each.row["note"] not in (APPEARED, VANISHED)]
    if not by and all(each.row["change"] is None for each in every):
        return None
    rows, words = every[:most], view.words(metric)
    title = f"{words.title} of each slice against {changes.reference_name(view.content)}"
    heading = name(", ".join(by)) if by else "Slice"
    label: Column = (heading, lambda each: each.part.value_label if by else each.part.label, plain)
    table = _changes_table(title, label, rows)
    if table and table.note and len(every) > 1:
        table.note += f" {changes.ALLOWS_FOR_SLICES}"
    if table and len(every) > len(rows):
        table.note += f" The first {len(rows)} of {len(every):,} slices; the changes table has all."
    return table


def _changes_table(title: str, label: Column, rows: Sequence[Change]) -> DisplayTable | None:
    columns: list[Column] = [
        label,
        ("Value", lambda each: each.text("value"), str),
        ("Reference", lambda each: each.text("reference"), str),
        ("Difference", lambda each: each.difference.with_interval, str),
        # A ratio says little of a figure such as an AUC, whose scale does not start at 0.
        ("Ratio", lambda c: "" if c.words.write is f.ratio else c.ratio.with_interval, str),
        ("Verdict", lambda each: each.outcome, plain),
        ("Note", lambda each: each.row["note"] if each.row["change"] is None else "", plain),
    ]
    has_intervals = any(each.difference.interval for each in rows)
    note = "In brackets: 95% intervals." if has_intervals else ""
    worse = [place for place, each in enumerate(rows) if each.verdict == "worse"]
    return table_of(title, rows, columns, note, worse, ("Verdict", "Difference"))


def _unmatched_table(view: View) -> DisplayTable | None:
    if view.slice.columns:
        return None
    appeared, vanished = changes.unmatched_slices(view)
    states = [(change, "new", "value") for change in appeared]
    states += [(change, "vanished", "reference") for change in vanished]
    rows = [{"slice": c.part.label, "state": state, "size": c.text(at)} for c, state, at in states]
    size = (*appeared, *vanished)[0].words.title if rows else ""
    columns: list[Column] = [
        ("Slice", "slice", plain),
        ("State", "state", plain),
        (size, "size", str),
    ]
    return table_of("Slices that only one of the two has", rows, columns)


def _mix_table(view: View) -> DisplayTable | None:
    metrics, rows = (*changes.metrics_to_show(view), *view.content.outline.slice_metrics), []
    for row in view.rows("mix"):
        if row["metric"] in metrics and row["mix"] is not None:
            words = view.words(row["metric"])
            texts = {key: words.signed(row[key]) for key in ("change", "mix", "within")}
            rows.append({**row, **texts, "metric": words.title})
    columns: list[Column] = [
        ("Metric", "metric", plain),
        ("Sliced by", "slicing", name),
        ("Difference", "change", str),
        ("From the mix", "mix", str),
        ("Within slices", "within", str),
    ]
    note = "The mix is the part that comes from the slices' shares of the rows having changed."
    return table_of(
        "The mix of slices, and the change within them",
        rows,
        columns,
        note,
        deciding=("From the mix", "Within slices"),
    )
