"""What cross-validation adds to the report of any task, from the tables `folds` and `ranking`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from evalspark.inference.multiplicity import LEVEL
from evalspark.render import formats as f
from evalspark.render import losses, marks, slices
from evalspark.render.charts import metric_axis
from evalspark.render.data import Row, View
from evalspark.render.marks import GREY, INK, Blank, Chart, Dots, Figure, Line, Mark
from evalspark.render.outline import Answer, Finding, Outline, SectionPlan
from evalspark.render.paired import CLEAR, qualified
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of

_MOST_FOLDS = 1000


def with_folds(outline: Outline) -> Outline:
    spread = partial(_folds_table, metrics=outline.main_metrics)
    section = SectionPlan("How much do the folds differ?", ("folds", _ranking_table, spread))
    return replace(
        outline,
        title=f"Cross-validated {outline.title.lower()}",
        findings=(_findings, *outline.findings),
        sections=(section, *outline.sections),
        text_tables=(spread, *outline.text_tables),
        shared_tables=(_ranking_table, *outline.shared_tables),
        worst_slice=None,
    )


def folds_chart(view: View, metric: str | None = None) -> Figure:
    content, ranks = view.content, _ranked(view)
    metric = view.checked_metric(metric or (ranks[0]["metric"] if ranks else content.outline.main))
    words = view.words(metric)
    title = f"{words.title} over the folds"
    peers = [view.reader.view(row["model"]) for row in ranks] or view.peers()
    slicings = tuple(columns for columns in view.info.slicings if columns == ("fold",))
    fold_values: list[tuple[float | None, int]] = []
    layers: list[Mark] = []
    for place, peer in enumerate(peers):
        for row in (row for row in peer.rows("folds") if row["metric"] == metric):
            mean = row["pooled"] if row["mean"] is None else row["mean"]
            if mean is not None:
                spread, colour = row["standard_deviation"] or 0, peer.colour
                layers.append(Line([mean - spread, mean + spread], [-place] * 2, "", colour))
                layers.append(Dots([mean], [-place], "", colour, size=10))
        if slicings:
            folds = slices.worst(content, peer.model, metric, slicings, _MOST_FOLDS)
            fold_values += [(estimate.value, -place) for _, estimate in folds]
    if not layers:
        return Blank(title, f"Not drawn: {words.in_sentence} is undefined over the folds.")
    if fold_values:
        values, places = np.array(fold_values, dtype=float).T
        layers.insert(0, Dots(values, places - 0.2, "One fold", GREY, hollow=True, size=5))
    layers.append(Dots([], [], "Mean, with one standard deviation", INK))
    x = metric_axis(words, *(mark.x for mark in layers if not isinstance(mark, marks.Bars)))
    caption = "Candidates whose strokes overlap widely may be equally good."
    y = marks.row_axis([peer.name for peer in peers])
    return Chart(title, x, y, layers, caption if len(peers) > 1 else "", wide=True)


def _ranked(view: View) -> list[Row]:
    """The candidates, best first. One that could not be ranked comes last."""
    rows = [row for peer in view.peers() for row in peer.rows("ranking")]
    return sorted(rows, key=lambda row: (row["rank"] is None, row["rank"]))


def _ranking_table(view: View) -> DisplayTable | None:
    rows = _ranked(view)
    if len(rows) < 2:
        return None
    words = view.words(rows[0]["metric"])
    columns: list[Column] = [
        ("Candidate", "model", name),
        ("Rank", "rank", f.count),
        (words.title, "value", words.write),
        ("Standard deviation", "standard_deviation", words.write),
        ("Pooled", "pooled", words.write),
        ("Folds", "folds", f.count),
        ("Note", "note", plain),
    ]
    note = ""
    if any(row.get("adjusted_p_value") is not None for row in rows):
        columns.insert(-1, ("Adjusted p", "adjusted_p_value", f.p_value))
        note = "The p-value tests the gap to the best, and allows for the number of candidates."
    return table_of(
        f"Candidates ranked by {words.in_sentence}",
        rows,
        columns,
        note,
        deciding=(words.title, "Adjusted p"),
    )


def _folds_table(view: View, metrics: Sequence[str]) -> DisplayTable | None:
    by_metric = {row["metric"]: row for row in view.rows("folds") if row["mean"] is not None}

    def in_metric_format(key: str) -> Callable[[Row], str]:
        return lambda row: view.words(row["metric"]).write(row[key])

    rows = [by_metric[metric] for metric in metrics if metric in by_metric]
    columns: list[Column] = [
        ("Metric", lambda row: view.words(row["metric"]).title, plain),
        ("Mean", in_metric_format("mean"), str),
        ("Standard deviation", in_metric_format("standard_deviation"), str),
        ("Lowest", in_metric_format("min"), str),
        ("Highest", in_metric_format("max"), str),
        ("Pooled", in_metric_format("pooled"), str),
        ("Folds", "folds", f.count),
    ]
    note = "Pooled is the metric of all out-of-fold predictions together."
    return table_of("Over the folds", rows, columns, note)


def _findings(view: View) -> Iterator[Finding]:
    """Empty for a single fold, which has no `ranking` rows."""
    rows = _ranked(view)
    entry = next((row for row in rows if row["model"] == view.model), None)
    if entry is None:
        return
    what, write = view.words(entry["metric"]).in_sentence, view.words(entry["metric"]).write
    if entry["value"] is None:
        yield Finding(f"{view.name} has no {what} to rank it by.", entry["note"] or "", True)
        return
    spread = entry["standard_deviation"]
    result = f"is {write(entry['value'])}"
    if spread is not None:
        result = f"averages {write(entry['value'])}"
        result += f" (standard deviation {write(spread)} over {entry['folds']} folds)"
    pooled = "The figures below pool those out-of-fold predictions."
    if winner := _winner(view, rows, entry):
        yield winner
    yield Answer(f"On rows that it was not trained on, {what} {result}.", pooled)


def _winner(view: View, rows: list[Row], entry: Row) -> Answer | None:
    """The best candidate against this view's, or against the next best."""
    ranked = [row for row in rows if row["value"] is not None and row["rank"] is not None]
    if len(ranked) < 2 or entry not in ranked:
        return None
    first, is_best = ranked[0], entry is ranked[0]
    other, words = ranked[1] if is_best else entry, view.words(first["metric"])
    best, rival = (view.reader.view(row["model"]) for row in (first, other))
    detail = (
        f"{view.name} ranks {entry['rank']} of {len(rows)}. Over the folds, the "
        f"{words.in_sentence} is {words.write(first['value'])} for {best.name} and "
        f"{words.write(other['value'])} for {rival.name}."
    )
    lead = f"{best.name} is ahead of {rival.name}, but that was not tested."
    if (p_value := other.get("adjusted_p_value")) is not None:
        detail += (
            f" Chance {'cannot' if p_value < LEVEL else 'can'} explain that gap, on "
            f"{entry['folds']} folds of {view.units} in all, and allowing for {len(rows)} "
            "candidates."
        )
        lead = f"{best.name} is ahead of {rival.name}, but that may be chance."
        if p_value < LEVEL:
            lead = f"{best.name} is better than {rival.name}{CLEAR}"
    caveats = losses.caveats(best, words.name, None if is_best else rival, skipped=("fold",))
    answer = Answer(lead, detail, topic="model", model=best.model)
    return qualified(answer, words.in_sentence, caveats)
