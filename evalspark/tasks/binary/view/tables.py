"""The tables of a binary report."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.render import formats as f
from evalspark.render.data import Row, View
from evalspark.render.paired import p_value_columns
from evalspark.render.tables import (
    MOST_ROWS,
    Column,
    DisplayTable,
    error_bound,
    interval_column,
    name,
    plain,
    table_of,
)
from evalspark.tasks.binary.view import cutoffs

TIED_DEPTH: Column = ("With all ties", "tied", f.percent)
SHARED_TIES = (
    "Where a cut falls among rows with the same score, they are shared pro rata, so counts can be "
    'fractions. That score as a threshold takes in all of them: the share under "With all ties".'
)
_MOST_RANGES = 5


def groups(view: View) -> DisplayTable | None:
    """The decile table, or its like for other groups."""
    deciles = len(view.rows("lift")) == 10 and not view.settings.get("depths")
    return _lift(view, "lift", "Deciles" if deciles else "Groups by score")


def top_groups(view: View) -> DisplayTable | None:
    return _lift(view, "top_lift", "The first tenth in detail")


def _lift(view: View, table: str, title: str) -> DisplayTable | None:
    terms, edge = cutoffs.terms_of(view), "max_score" if view.lowest_first else "min_score"
    rows = [
        {**row, "tied": cutoffs.tied_depth(view, row[edge], row["depth"])}
        for row in view.rows(table)
    ]
    value = name(view.settings.get("value"))
    columns: list[Column] = [
        ("Top", "depth", f.depth),
        (
            "Score <=" if view.lowest_first else "Score >=",
            edge,
            lambda score: cutoffs.printed(view, score),
        ),
        TIED_DEPTH,
        ("Count", "count", f.count),
        (terms.positives.capitalize(), "positives", f.count),
        ("Rate", "response_rate", f.percent),
        ("Lift", "lift", f.times),
        ("Cum. found", "cumulative_response", f.percent),
        ("Cum. lift", "cumulative_lift", f.times),
        ("KS", "ks", f.ratio),
        (f"Value ({value})", "value", f.money),
        ("Cum. value", "cumulative_value", f.percent),
        ("Profit", "profit", f.money),
        ("Cum. profit", "cumulative_profit", f.money),
        interval_column("Lift", "lift", f.times),
        interval_column("Cum. found", "cumulative_response", f.percent),
        interval_column("Cum. profit", "cumulative_profit", f.money),
        ("Bound", "error_bound", error_bound),
    ]
    note = ""
    if any(row["tied"] for row in rows):
        note = SHARED_TIES
    elif any("." in f.count(row[key]) for row in rows for key in ("count", "positives")):
        note = "Rows on the edge of two groups are shared pro rata, so counts can be fractions."
    if cutoffs.limits(view) and rows and "profit" in rows[0]:
        note += f" The profits ignore the {f.listed(cutoffs.limits(view))}."
    shown = table_of(
        title, rows, columns, note.strip(), deciding=("Cum. profit", "Cum. found", "Lift")
    )
    hits, counts = (np.cumsum(view.column(table, key)).tolist() for key in ("positives", "count"))
    points = [
        {"tp": tp, "fp": count - tp, "profit": row.get("cumulative_profit")}
        for row, tp, count in zip(rows, hits, counts, strict=True)
    ]
    return following_amounts(view, shown, points)


def following_amounts(
    view: View, table: DisplayTable | None, points: Sequence[Row], **data: Any
) -> DisplayTable | None:
    """With what profit_tables.js needs: the cut-off of each row, as its counts and its profit."""
    if table and view.has("profit"):
        fields = [[point[key] for key in ("tp", "fp", "profit")] for point in points[:MOST_ROWS]]
        table.script_data = {"points": fields, **data}
    return table


def best_cut_offs(view: View) -> DisplayTable | None:
    rows = [{**c.row, "title": title, "rule": c.rule} for title, c in cutoffs.named(view).items()]
    columns: list[Column] = [
        ("Cut-off", "title", plain),
        ("Rule", "rule", plain),
        (cutoffs.terms_of(view).acted.capitalize(), "depth", f.percent),
        ("Precision", "precision", f.percent),
        ("Recall", "recall", f.percent),
        ("Accuracy", "accuracy", f.percent),
        ("Profit", "profit", f.money),
        ("Note", lambda row: cutoffs.broken_limit(view, row), plain),
    ]
    note = "The best cut-offs were chosen on these same rows, so expect less on new ones."
    table = table_of(
        "Cut-offs", rows, columns, note, deciding=("Rule", "Profit", "Precision", "Recall")
    )
    return following_amounts(view, table, rows, best=cutoffs.HIGHEST_PROFIT)


def band_edges(view: View) -> list[float] | None:
    edges = view.settings.get("bands")
    return edges.get(view.model) if isinstance(edges, dict) else edges


def band_name(row: Row) -> str:
    """With the edges as the caller gave them."""
    return f.span(row["lower"], row["upper"], f.in_full)


def bands(view: View) -> DisplayTable | None:
    terms = cutoffs.terms_of(view)
    columns: list[Column] = [
        ("Score", band_name, plain),
        ("Count", "count", f.count),
        ("Share", "share", f.percent),
        (terms.positives.capitalize(), "positives", f.count),
        ("Rate", "response_rate", f.percent),
        ("95% low", "ci_low", f.percent),
        ("95% high", "ci_high", f.percent),
        ("Mean score", "mean_score", f.scores(view.column("bands", "mean_score"))),
    ]
    return table_of("Score bands", view.rows("bands"), columns, deciding=("Rate",))


def comparison(view: View) -> DisplayTable | None:
    """Every model against the baseline, on this view's slice."""
    rows = [row for peer in view.peers() for row in peer.rows("comparison")]
    columns: list[Column] = [
        ("Model", "model", name),
        ("AUC difference", "auc_difference", f.signed),
        ("95% low", "ci_low", f.signed),
        ("95% high", "ci_high", f.signed),
        *p_value_columns(view),
        ("Bound", "error_bound", error_bound),
        ("ROC curve", "roc_dominance", plain),
        ("Note", "note", plain),
    ]
    title = f"Against the baseline, {name(view.settings.get('baseline'))}"
    return table_of(title, rows, columns, deciding=("AUC difference", "p-value", "Adjusted"))


def cost_ranges(view: View) -> DisplayTable | None:
    if not any(peer.rows("cost_ranges") for peer in view.peers()):
        return None
    rows = []
    for peer in view.peers():
        spans = [
            f.span(row["cost_ratio_low"] or None, row["cost_ratio_high"], f.amount)
            for row in peer.rows("cost_ranges")
        ]
        if len(spans) > _MOST_RANGES + 1:
            spans[_MOST_RANGES:] = [f"and {len(spans) - _MOST_RANGES:,} more ranges"]
        rows += [[peer.name, span] for span in spans or ["none"]]
    return DisplayTable(
        "Which model wins at which costs",
        ["Model", "Cheapest at cost ratios"],
        rows,
        "The ratio is the cost of a false positive divided by that of a false negative.",
        text_columns=(0, 1),
    )
