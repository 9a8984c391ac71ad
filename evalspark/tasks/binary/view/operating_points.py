"""The operating points that the caller named, and who changes sides between models at each."""

from collections.abc import Sequence

import numpy as np

from evalspark.core.errors import unknown
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.data import Row, View
from evalspark.render.marks import GREY, INK, Blank, Chart, Figure
from evalspark.render.outline import Finding
from evalspark.render.tables import (
    Column,
    DisplayTable,
    error_bound,
    interval_column,
    name,
    plain,
    table_of,
)
from evalspark.tasks.binary.view import cutoffs
from evalspark.tasks.binary.view.tables import SHARED_TIES, TIED_DEPTH, following_amounts

_MOST_SENTENCES = 3
_STATED = "threshold"


def _rows(view: View) -> list[Row]:
    by_point = {row["at"]: row for row in view.rows("operating_points")}
    return [by_point[at] for at in view.settings.get("at") or () if at in by_point]


def chart(views: Sequence[View]) -> Figure:
    pairs = [(v, rows[i]) for i in range(len(_rows(views[0]))) for v in views if (rows := _rows(v))]
    labels = [f"{row['at']}, {view.name}" if len(views) > 1 else row["at"] for view, row in pairs]
    recalls = [row["recall"] for _, row in pairs]
    positives = cutoffs.terms_of(views[0]).positives
    layers = marks.row_bars(recalls, [view.colour for view, _ in pairs])
    low, high = (
        np.array([row.get(f"recall_ci_{end}") for _, row in pairs], float)
        for end in ("low", "high")
    )
    if (low < high).any():
        at = -np.arange(len(pairs)) - 0.34  # just below each bar
        layers.append(marks.segments(low, at, high, at, INK, "95% interval"))
    return Chart(
        f"{positives.capitalize()} found at each operating point",
        marks.fitted(f"Share of all {positives} found (recall)", 0, recalls, high, write=f.depth),
        marks.row_axis(labels),
        layers,
    )


def table(view: View) -> DisplayTable | None:
    """Every model at each point, on this view's slice."""
    peers, terms, rows = view.peers(), cutoffs.terms_of(view), []
    for peer in peers:
        defined = cutoffs.operating(peer)
        for place, row in enumerate(_rows(peer)):
            cells = {**row, "place": place, "model": name(peer.model) if len(peers) > 1 else None}
            if cut_off := defined.get(row["at"]):
                cells |= {"rule": cut_off.rule, "selected": row["tp"] + row["fp"]}
                if cut_off.rule.startswith("the top"):
                    cells["rule"] = cutoffs.rule(peer, row["threshold"])
                    cells["tied"] = cutoffs.tied_depth(peer, row["threshold"], row["depth"])
            rows.append(cells)
    columns: list[Column] = [
        ("Point", "at", plain),
        ("Model", "model", plain),
        ("Rule", "rule", plain),
        (terms.acted.capitalize(), "selected", f.count),
        ("Depth", "depth", f.percent),
        TIED_DEPTH,
        (terms.positives.capitalize(), "tp", f.count),
        ("Precision", "precision", f.percent),
        ("Recall", "recall", f.percent),
        ("False positive rate", "fpr", f.percent),
        ("Lift", "lift", f.times),
        ("Profit", "profit", f.money),
        interval_column("Precision", "precision", f.percent),
        interval_column("Recall", "recall", f.percent),
        interval_column("Lift", "lift", f.times),
        interval_column("Profit", "profit", f.money),
        ("Bound of recall", "error_bound", error_bound),
        ("Note", "note", plain),
    ]
    rows.sort(key=lambda row: row["place"])
    note = SHARED_TIES if any(row.get("tied") for row in rows) else ""
    deciding = ("Model", "Profit", "Recall", "Precision")
    shown = table_of("Operating points", rows, columns, note, deciding=deciding)
    return following_amounts(view, shown, rows)


def findings(view: View) -> list[Finding]:
    """A sentence for each of the first points, but for the one that the answer has named."""
    answered = cutoffs.recommended(view)
    first = list(cutoffs.operating(view).values())[:_MOST_SENTENCES]
    return [Finding(*cutoffs.outcome(view, cut_off)) for cut_off in first if cut_off != answered]


def _swap_sets(view: View) -> dict[str, dict[str, Row]]:
    """By point and then by who selects, without the points at which neither selects anybody."""
    points = _STATED, *(view.settings.get("at") or ())
    by_point: dict[str, dict[str, Row]] = {at: {} for at in points}
    for row in view.rows("swap_sets"):
        if row["count"] is not None:
            rate = row["positives"] / row["count"] if row["count"] else None
            by_point[row["at"]][row["selected_by"]] = {**row, "rate": rate}
    return {
        at: sets
        for at, sets in by_point.items()
        if any(row["count"] for side, row in sets.items() if side != "neither")
    }


def _sides(view: View) -> dict[str, str]:
    only = {"model": f"only {view.name}", "baseline": f"only {name(view.settings['baseline'])}"}
    return {"both": "both", **only, "neither": "neither"}


def _point_name(view: View, at: str) -> str:
    if at != _STATED:
        return at
    baseline = view.reader.view(view.settings["baseline"], view.slice)
    rules = {cutoffs.stated_rule(view), cutoffs.stated_rule(baseline)}
    return rules.pop() if len(rules) == 1 else "the stated thresholds"


def swap_chart(view: View, at: str | None = None) -> Figure:
    """The positive rate by who selects a row. The baseline shows the first other model's sets."""
    view = next((peer for peer in (view, *view.peers()) if peer.rows("swap_sets")), view)
    by_point, points = _swap_sets(view), [*(view.settings.get("at") or ()), _STATED]
    if at is not None and at not in points:
        raise unknown("operating point", at, points)
    at = at or next((point for point in points if point in by_point), _STATED)
    if at not in by_point:
        return Blank("Swap sets", "Not drawn: neither model selects anybody here.")
    sets, terms = by_point[at], cutoffs.terms_of(view)
    sides, rates = _sides(view), [sets[side]["rate"] for side in _sides(view)]
    baseline = view.reader.view(view.settings["baseline"], view.slice)
    labels = [f"{text} ({f.count(sets[side]['count'])})" for side, text in sides.items()]
    return Chart(
        f"Swap sets at {_point_name(view, at)}",
        marks.fitted(terms.rate, 0, rates, write=f.depth),
        marks.row_axis(labels),
        marks.row_bars(rates, [GREY, view.colour, baseline.colour, GREY]),
        f"The rows {terms.acted} by both models, by one or by neither, with their number. A better "
        "model takes in likelier rows than it gives up.",
    )


def swap_table(view: View) -> DisplayTable | None:
    terms = cutoffs.terms_of(view)
    rows = [
        {**sets[side], "at": _point_name(view, at), "side": text}
        for at, sets in _swap_sets(view).items()
        for side, text in _sides(view).items()
    ]
    columns: list[Column] = [
        ("At", "at", plain),
        (f"{terms.acted.capitalize()} by", "side", plain),
        ("Count", "count", f.count),
        (terms.positives.capitalize(), "positives", f.count),
        ("Rate", "rate", f.percent),
        ("Bound", "error_bound", error_bound),
    ]
    note = cutoffs.why_fractional(view, (row["count"] for row in rows)).strip()
    title = f"Swap sets: {view.name} in place of the baseline"
    return table_of(title, rows, columns, note, deciding=(columns[1][0], "Rate"))


def swap_finding(view: View) -> Finding | None:
    by_point = _swap_sets(view)
    points = *(view.settings.get("at") or ()), _STATED
    at = next((point for point in points if point in by_point), None)
    if at is None or not any(by_point[at][side]["count"] for side in ("model", "baseline")):
        return None
    gain, loss = by_point[at]["model"], by_point[at]["baseline"]
    positives = cutoffs.terms_of(view).positives
    return Finding(
        f"At {_point_name(view, at)}, {view.name} takes in {f.plural(gain['count'], 'row')} that "
        f"{name(gain['baseline'])} does not,",
        f"with {f.count(gain['positives'])} {positives}. It gives up {f.count(loss['count'])}, "
        f"with {f.count(loss['positives'])}."
        + cutoffs.why_fractional(view, (gain["count"], gain["positives"])),
    )
