"""Whether the scores can be read as probabilities, and what acting on them is worth."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.inference.multiplicity import rejected
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import model_line
from evalspark.render.data import Row, View, numbers
from evalspark.render.marks import GREY, INK, Axis, Blank, Chart, Dots, Figure, Line, Mark
from evalspark.render.outline import Finding
from evalspark.render.tables import Column, DisplayTable, plain, table_of
from evalspark.tasks.binary.tables import group_tests
from evalspark.tasks.binary.view import cutoffs
from evalspark.tasks.binary.view.tables import band_edges, band_name

# The probabilities pass only if their level is known to within this factor.
_TOLERANCE = 1.5


def _tests(view: View) -> list[Row]:
    """The `calibration` table. An older run may have shared a tie among its groups, and is then
    tested again from its buckets."""
    rows = view.rows("calibration")
    is_shared = any(one["lower"] == other["upper"] for one, other in pairwise(rows))
    if not is_shared or band_edges(view) or not view.arrow("buckets"):
        return rows
    settings = BinarySettings.from_json(view.settings, view.info.models)
    return group_tests(view.arrow("buckets"), settings, view.index).to_pylist()


def _groups(view: View) -> list[Row]:
    """Runs that were stored before there was a `calibration` table have only the lift table."""
    return [row for row in _tests(view) or view.rows("lift") if row["count"]]


def _failing(rows: Sequence[Row]) -> list[int]:
    """The groups that are off by more than chance, allowing for their number."""
    return rejected([row.get("p_value") for row in rows])


def chart(views: Sequence[View]) -> Figure:
    probabilities = all(view.value("brier") is not None for view in views)
    x, y = ([numbers(_groups(v), name) for v in views] for name in ("mean_score", "response_rate"))
    layers: list[Mark] = []
    for view, scores, rates in zip(views, x, y, strict=True):
        brier = f"Brier score {view['brier'].text}" if probabilities else ""
        layers.append(model_line(view, scores, rates, brier, 1.6))
        layers.append(Dots(scores, rates, colour=view.colour, size=6))
    if not probabilities:
        return Chart(
            "Positive rate by score",
            marks.fitted("Mean score of the group", *x),
            marks.fitted("Observed positive rate", 0, *y, write=f.depth),
            layers,
            "These scores are not probabilities, so there is no ideal line. "
            "Each dot is a group of rows with similar scores.",
        )
    high = np.zeros(0)
    if views[0].rows("calibration"):
        low, high = (numbers(_groups(views[0]), end) for end in ("ci_low", "ci_high"))
        colour = views[0].colour
        layers.append(marks.segments(x[0], low, x[0], high, colour, "95% interval", 1.0))
    top = min(marks.fitted("", 0, *x, *y, high).high, 1.0)
    return Chart(
        "Calibration",
        marks.share_axis("Predicted probability", top),
        marks.share_axis("Observed positive rate", top),
        [*layers, marks.diagonal("Perfect calibration", high=top)],
        "Each dot is a group of rows with similar scores. Above the line, the model predicts "
        "too little; below it, too much.",
    )


def has_net_benefit(view: View) -> bool:
    return any(row.get("net_benefit") is not None for row in view.rows("thresholds"))


def decision_curve(views: Sequence[View]) -> Figure:
    title, rate, terms = "Decision curve", views[0].value("prevalence"), cutoffs.terms_of(views[0])
    views = [view for view in views if has_net_benefit(view)]
    if not views:
        return Blank(title, "Not drawn: net benefit needs scores that are probabilities.")
    if not rate:
        return Blank(title, "Not drawn: there are no positives.")
    curves = [
        [v.column("thresholds", name) for name in ("threshold", "net_benefit")] for v in views
    ]
    useful = [t[benefit > rate / 50] for t, benefit in curves]
    highest = marks.fitted("", 0, 2 * rate, *useful, pad=0.1).high
    x = marks.share_axis("Threshold probability", min(highest, 1.0))
    y = Axis("Net benefit: true positives for each 100 rows", -15 * rate, 110 * rate)
    layers: list[Mark] = [
        model_line(view, t, np.where((100 * benefit < y.low) | (t > x.high), np.nan, 100 * benefit))
        for view, (t, benefit) in zip(views, curves, strict=True)
    ]
    # Acting on everybody is worth rate - (1 - rate) t / (1 - t), which leaves the axis at `last`.
    last = min((rate - y.low / 100) / (1 - y.low / 100), x.high, 0.999)
    t, act = np.linspace(0, last, 30), terms.act.capitalize()
    everybody = 100 * (rate - (1 - rate) * t / (1 - t))
    layers.append(Line(t, everybody, f"{act} everybody", GREY, "dashed", 1.2))
    layers.append(marks.level(0, x, f"{act} nobody", "dotted", INK))
    return Chart(
        title,
        x,
        y,
        layers,
        "A threshold of 20% says that one true positive is worth four false ones. A model is of "
        "use at the thresholds where it lies above both broken lines.",
    )


def _depth_names(view: View, groups: Sequence[Row]) -> list[str]:
    """Each group's place in the list. With ties, it is not that of the lift table's group."""
    if not groups:
        return []
    first = view.rows("lift")[0]
    ends = np.cumsum(numbers(groups, "count")) * first["depth"] / first["count"]
    return [f.span(start, end, f.depth) for start, end in pairwise([0, *ends.round(12)])]


def table(view: View) -> DisplayTable | None:
    rows, edges = _tests(view), band_edges(view)
    names = map(band_name, rows) if edges else _depth_names(view, rows)
    rows = [{**row, "name": name} for row, name in zip(rows, names, strict=False) if row["count"]]
    columns: list[Column] = [
        ("Score" if edges else "From the top", "name", plain),
        ("Count", "count", f.count),
        ("Predicted", "mean_score", f.percent),
        ("Observed", "response_rate", f.percent),
        ("95% low", "ci_low", f.percent),
        ("95% high", "ci_high", f.percent),
        ("p-value", "p_value", f.p_value),
        ("Verdict", "verdict", plain),
    ]
    failing = _failing(rows)
    for index in failing:
        rows[index]["verdict"] = "off"
    note = "The p-value tests the observed rate against the predicted one."
    if failing:
        note += f" A row is off if it fails at the 5% level over all {len(rows)} tests."
    return table_of(
        "Calibration tests",
        rows,
        columns,
        note,
        failing,
        ("Verdict", "Predicted", "Observed", "p-value"),
    )


def failed_table(view: View) -> DisplayTable | None:
    """For the terminal, which has room for the tests only if one fails or bands were asked for."""
    return table(view) if _failing(_groups(view)) or band_edges(view) else None


def _level_fault(view: View) -> str:
    """A fault is named only if it is both sizeable and more than chance."""
    ratio, rate = view.value("observed_expected"), view.value("prevalence")
    if not ratio or rate is None or 0.9 <= ratio <= 1.1:
        return ""
    has_interval = view["observed_expected"].interval  # an older run has none
    metric, ideal = ("observed_expected", 1.0) if has_interval else ("prevalence", rate / ratio)
    return {1: "run low", -1: "run high", 0: ""}[evidence.sign_against(view, metric, ideal)]


def _slope_fault(view: View) -> str:
    if 0.9 <= (view.value("calibration_slope") or 1) <= 1.1:
        return ""
    sign = evidence.sign_against(view, "calibration_slope", 1)
    return {1: "are too cautious", -1: "are too extreme", 0: ""}[sign]


def _faults(view: View) -> str:
    return " and ".join(filter(None, (_level_fault(view), _slope_fault(view))))


def flaw(view: View) -> str:
    """The faults, as a clause on a model that ranks best."""
    return f"its probabilities {faults}" if (faults := _faults(view)) else ""


def _is_level_known(view: View) -> bool:
    """Whether there are enough rows for a large fault to have shown."""
    rate = view["prevalence"]
    if rate.value is None or rate.ci_low is None or rate.ci_high is None:
        return False
    rarer = min(rate.value, 1 - rate.value)
    return rate.ci_high - rate.ci_low <= rarer * (_TOLERANCE - 1 / _TOLERANCE)


def finding(view: View) -> Finding | None:
    ratio, rate = view.value("observed_expected"), view["prevalence"]
    slope, error, rows = view["calibration_slope"], view["ece"], _groups(view)
    if not ratio or rate.value is None:
        return None
    details, failing = [], len(_failing(rows))
    if _level_fault(view):
        details.append(
            f"They average {f.percent(rate.value / ratio)}, but {rate.text} are positive."
        )
    if slope.value is not None:
        details.append(f"The calibration slope is {slope.with_uncertainty}, where 1 is ideal.")
    if error.value is not None:
        details.append(
            f"A group's rate is off by {f.percent(error.value).replace('%', ' points')} on average."
        )
    tests = sum(row.get("p_value") is not None for row in rows)
    if tests:
        details.append(f"Of {f.plural(tests, 'test')}, {failing or 'none'} failed{view.on_units}.")
    elif view.units:
        details.append(f"That is on {view.units}.")
    if faults := _faults(view):
        lead = f"As probabilities, the scores {faults}."
        details.append("That does not harm the ranking. The report's calibrator corrects it.")
        return Finding(lead, " ".join(details), True)
    if error.value is None:
        return None
    p_values = np.array([row.get("p_value") for row in rows], float) * evidence.looks(view)
    lead = "The probabilities show no clear fault."
    if rejected(list(p_values)):
        lead = "The probabilities are off in places."
    elif not _is_level_known(view):
        lead = "There is too little here to judge the probabilities by."
    return Finding(lead, " ".join(details) + (evidence.allowance(view) if failing else ""))
