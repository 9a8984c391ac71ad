"""Whether each rating grade's rate is the one that its scores predict."""

import numpy as np

from evalspark.inference.multiplicity import LEVEL
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import interval_marks
from evalspark.render.data import Row, View, numbers
from evalspark.render.marks import ALARM, Blank, Chart, Dots, Figure, Mark
from evalspark.render.outline import Finding
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of
from evalspark.tasks.binary.view import cutoffs

_MOST_DRAWN, _MOST_NAMED = 40, 3


def _grade(row: Row) -> str:
    return "(no grade)" if row["grade"] is None else name(row["grade"])


def _fails(row: Row, looks: int = 1) -> bool:
    return row["adjusted_p_value"] is not None and row["adjusted_p_value"] * looks < LEVEL


def _has_probabilities(view: View) -> bool:
    return view.value("brier") is not None


def chart(view: View) -> Figure:
    title, every = f"Rate by {name(view.settings['grade'])}", view.rows("grades")
    if not (rows := every[:_MOST_DRAWN]):
        return Blank(title, "Not drawn: there are no valid rows.")
    if len(every) > len(rows):
        title += f": the first {len(rows)} of {len(every):,} grades"
    figures = np.array([numbers(rows, column) for column in ("response_rate", "ci_low", "ci_high")])
    layers: list[Mark] = interval_marks(figures, view.colour, "Observed")
    at, predicted, caption = -np.arange(len(rows)), np.zeros(0), ""
    if (failing := np.array([*map(_fails, rows)])).any():
        layers.append(Dots(figures[0, failing], at[failing], "Clearly above the prediction", ALARM))
    if _has_probabilities(view):
        predicted = numbers(rows, "mean_score")
        layers.insert(0, Dots(predicted, at, "Predicted", hollow=True, size=10))
        caption = "A dot to the right of its ring is a grade whose scores are too low."
    x = marks.fitted(cutoffs.terms_of(view).rate, 0, figures, predicted, write=f.depth)
    return Chart(title, x, marks.row_axis([*map(_grade, rows)]), layers, caption, wide=True)


def table(view: View) -> DisplayTable | None:
    rows, terms = view.rows("grades"), cutoffs.terms_of(view)
    predicted: Column = ("Predicted", "mean_score", f.percent)
    if not _has_probabilities(view):
        predicted = ("Mean score", "mean_score", f.scores(row["mean_score"] for row in rows))

    def interval(row: Row) -> str:
        return (
            ""
            if row["ci_low"] is None
            else f"{f.percent(row['ci_low'])} to {f.percent(row['ci_high'])}"
        )

    columns: list[Column] = [
        ("Grade", _grade, plain),
        ("Verdict", lambda row: "score too low" if _fails(row) else None, plain),
        predicted,
        ("Observed", "response_rate", f.percent),
        ("95% interval", interval, str),
        ("p-value", "jeffreys_p_value", f.p_value),
        ("Adjusted", "adjusted_p_value", f.p_value),
        ("Count", "count", f.count),
        (terms.positives.capitalize(), "positives", f.count),
        ("Share", "share", f.percent),
    ]
    note = ""
    if view.value("grade_p_value") is not None:
        note = (
            "A small p-value, by Jeffreys' test, says that the prediction is too low. The verdict "
            "goes by the adjusted one, which allows for the number of grades."
        )
    failing = [number for number, row in enumerate(rows) if _fails(row)]
    return table_of(f"Grades of {name(view.settings.get('grade'))}", rows, columns, note, failing)


def finding(view: View) -> Finding | None:
    if not (rows := view.rows("grades")):
        return None
    smallest, overall = view["grade_p_value"], view["hosmer_lemeshow_p_value"]
    largest = max(rows, key=lambda row: row["share"])
    spread = (
        f"The largest grade, {_grade(largest)}, holds {f.percent(largest['share'])}, and the "
        f"concentration is {view['grade_concentration'].text}."
    )
    if smallest.value is None:
        return Finding("The grades are not tested:", f"{smallest.note}. {spread}")
    tested, looks = sum(row["adjusted_p_value"] is not None for row in rows), evidence.looks(view)
    together = f"For all grades together, the Hosmer-Lemeshow p-value is {overall.text}"
    details = f"{together}{view.on_units}.{evidence.allowance(view)} {spread}"
    if failing := [row for row in rows if _fails(row, looks)]:
        examples = [
            f"{_grade(row)} ({f.percent(row['response_rate'])} observed, "
            f"{f.percent(row['mean_score'])} predicted)"
            for row in sorted(failing, key=lambda row: row["jeffreys_p_value"])
        ]
        lead = f"The scores are too low in {len(failing):,} of {f.plural(tested, 'grade')}:"
        return Finding(lead, f"{f.listed(examples, _MOST_NAMED)}. {details}", alarming=True)
    lead = f"Of {f.plural(tested, 'grade')}, none has a score that is clearly too low."
    if overall.value is not None and overall.value * looks < LEVEL:
        lead = "No grade's score is clearly too low, but the grades' rates are off as a whole."
    return Finding(lead, details + (f" Note that {overall.note}." if overall.note else ""))
