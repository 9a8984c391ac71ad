"""What the page, the plot and the summary of a search for weak slices show."""

from dataclasses import replace

import numpy as np

from evalspark.inference.jackknife import FEWEST_CLUSTERS
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.data import Row, View
from evalspark.render.marks import ALARM, INK, Blank, Chart, Figure
from evalspark.render.outline import Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.tables import Column, DisplayTable, code, plain, table_of

_SPELLED_OUT = 3


def _loss(view: View) -> str:
    return str(view.settings["loss"]).replace("_", " ")


def _interval(row: Row) -> str:
    """That of a slice's loss. An older stored report has none."""
    if row.get("loss_ci_low") is None:
        return ""
    return f"{f.amount(row['loss_ci_low'])} to {f.amount(row['loss_ci_high'])}"


def _is_excess(view: View) -> bool:
    return view.settings.get("searched_loss") == "excess"


def _has_bias(view: View) -> bool:
    """Whether there are slices with a positive rate or a mean error to hold against another."""
    return any("fault" in row for row in view.rows("weak_slices"))


def findings(view: View) -> list[Finding]:
    rows, settings = view.rows("weak_slices"), view.settings
    searched = (
        f"The search covered {view['candidates'].text} rules of up to "
        f"{f.plural(settings['max_depth'], 'feature')}, for slices of at least "
        f"{f.plural(settings['min_rows'], 'row')}, at a false discovery rate of "
        f"{f.depth(settings['fdr'])}."
    )
    if settings.get("cluster"):
        searched += f" A slice needs about {FEWEST_CLUSTERS} clusters to be called weak."
    if _is_excess(view):
        searched += (
            " Each row was held against others with its score, so a fault that they all share "
            "shows only in the model's calibration."
        )
    if not rows and not view.value("candidates"):
        return [Finding(f"No slice could be tested, on {view.units}.", searched)]
    if not rows:
        return [Finding(f"No slice is weaker than chance can explain, on {view.units}.", searched)]
    sentences = [Finding(f"Found {f.plural(len(rows), 'weak slice')}, on {view.units}.", searched)]
    first = "The clearest is" if _is_excess(view) else "The worst is"
    for row in rows[:_SPELLED_OUT]:
        lead = first if row is rows[0] else "Then comes"
        detail = (_excess_in if _is_excess(view) else _loss_in)(view, row)
        headline = f"{lead} {plain(row['rule'])}{_where(view, row)}."
        sentences.append(Finding(headline, detail, alarming=True))
    return sentences


def _where(view: View, row: Row) -> str:
    """What is wrong in a slice, as a clause. An older stored report does not say."""
    if (fault := row.get("fault")) in (None, "unclear"):
        return ""
    if _is_excess(view):
        return f", where the scores are {fault}"
    if fault == "wider":
        return ", where the errors are wider"
    return f", where the predictions are {fault.replace('and wider', 'and the errors wider')}"


def _share(view: View, row: Row) -> str:
    return f"{f.percent(row['share'])} of the {'weight' if view.settings.get('weight') else 'rows'}"


def _loss_in(view: View, row: Row) -> str:
    interval = f" ({_interval(row)})" if _interval(row) else ""
    detail = (
        f"Its {_loss(view)} is {f.amount(row['loss'])}{interval}, against "
        f"{f.amount(row['loss_elsewhere'])} elsewhere. It has {_share(view, row)} and "
        f"{f.percent(row['loss_share'])} of the loss."
    )
    if row.get("bias_share") is not None:
        detail += (
            f" Its mean error is {f.amount(row['mean_error'])}, against "
            f"{f.amount(row['mean_error_elsewhere'])} elsewhere, so bias explains "
            f"{f.percent(row['bias_share'])} of its higher loss."
        )
    return detail


def _excess_in(view: View, row: Row) -> str:
    return (
        f"It has {_share(view, row)}, with a mean score of {f.percent(row['mean_score'])}. Its "
        f"positive rate is {f.percent(row['positive_rate'])} and its log loss "
        f"{f.amount(row['loss'])}, against {f.percent(row['expected_positive_rate'])} and "
        f"{f.amount(row['expected_loss'])} in all rows with the same scores."
    )


def _dumbbells(view: View, name: str, title: str, against: str, caption: str) -> Figure:
    """A column of the table with its interval, beside the column that it is held against."""
    rows, heading = view.rows("weak_slices"), f"The {title} of each weak slice"
    if not rows:
        return Blank(heading, "Not drawn: no weak slice was found.")
    inside, outside = (view.column("weak_slices", column) for column in (name, against))
    low, high = (
        np.array([r.get(f"{name}_ci_{end}") for r in rows], float) for end in ("low", "high")
    )
    below = -np.arange(len(rows)) - 0.2
    intervals = marks.segments(low, below, high, below, INK, "95% interval", width=1)
    write = f.depth if name == "positive_rate" else None
    others = "All rows with the same scores" if _is_excess(view) else "Elsewhere"
    return Chart(
        heading,
        marks.fitted(title.capitalize(), 0, inside, outside, low, high, write=write),
        marks.row_axis([f"{row['rank']}. {f.printable(row['rule'])}" for row in rows]),
        [*marks.dumbbells(outside, inside, (others, "In the slice"), ALARM), intervals],
        caption,
        wide=True,
    )


def weak_slices_chart(view: View) -> Figure:
    if _is_excess(view):
        caption = "Low scores that are too high have a lower loss than the same scores elsewhere."
        return _dumbbells(view, "loss", "mean log loss", "expected_loss", caption)
    caption = "The longer a stroke, the worse the model does there than on the other rows."
    return _dumbbells(view, "loss", f"mean {_loss(view)}", "loss_elsewhere", caption)


def bias_chart(view: View) -> Figure:
    if _is_excess(view):
        caption = "A red dot to the right means that the scores are too low there."
        return _dumbbells(view, "positive_rate", "positive rate", "expected_positive_rate", caption)
    if not _has_bias(view):
        reason = "Not drawn: it needs a weak slice of a prediction, or of the excess loss."
        return Blank("The bias of each weak slice", reason)
    caption = "The error is the prediction less the label. A slice that is only wider lies near 0."
    return _dumbbells(view, "mean_error", "mean error", "mean_error_elsewhere", caption)


def weak_slices_table(view: View) -> DisplayTable | None:
    rows = view.rows("weak_slices")
    columns: list[Column] = [
        ("Rank", "rank", plain),
        ("Rule", "rule", code),
        ("Rows", "rows", f.count),
    ]
    loss: list[Column] = [("Loss", "loss", f.amount), ("95% interval", _interval, str)]
    note = (
        "Each rule is a condition in Spark SQL. The q-value allows for everything searched, and "
        "the interval does not."
    )
    if _is_excess(view):
        columns += [
            ("Scores are", "fault", plain),
            ("Positive", "positive_rate", f.percent),
            ("Expected", "expected_positive_rate", f.percent),
            *loss,
            ("Expected loss", "expected_loss", f.amount),
        ]
        note += " What is expected is what all rows with the same scores have."
    else:
        columns += [*loss, ("Elsewhere", "loss_elsewhere", f.amount)]
        columns.append(("Of all loss", "loss_share", f.percent))
        if _has_bias(view):
            columns += [("Errors are", "fault", plain), ("Mean error", "mean_error", f.amount)]
    title = f"Weak slices, {'clearest' if _is_excess(view) else 'worst'} first"
    columns.append(("q-value", "q_value", f.p_value))
    deciding = ("Rule", "Scores are" if _is_excess(view) else "Loss")
    table = table_of(title, rows, columns, note, deciding=deciding)
    return table and replace(table, copied="Rule")


OUTLINE = Outline(
    "Weak spots",
    main_metrics=names("weak_slices worst_loss_ratio loss"),
    tiles=names("weak_slices worst_loss_ratio loss candidates"),
    facts=(lambda view: [f.plural(len(view.settings["features"]), "feature")],),
    findings=(findings,),
    plots={
        "weak_slices": Plot(weak_slices_chart, "weak_slices"),
        "bias": Plot(bias_chart, "weak_slices", on_page=_has_bias),
    },
    sections=(SectionPlan("Where is the model weak?", (weak_slices_table, "weak_slices", "bias")),),
    text_tables=(weak_slices_table,),
    worst_slice=None,
    trends=TrendPlan(from_zero=("weak_slices",)),
    table_order={"weak_slices": ("rank",)},
)
