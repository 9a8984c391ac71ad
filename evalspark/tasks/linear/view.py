"""What the page, the plots and the summary of least squares and feature selection show."""

from collections.abc import Iterator

import numpy as np

from evalspark.core.arguments import one_of
from evalspark.inference.multiplicity import rejected
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import interval_marks, metric_axis
from evalspark.render.data import Row, View, numbers
from evalspark.render.findings import undefined
from evalspark.render.marks import BLUE, Blank, Chart, Dots, Figure, Line
from evalspark.render.outline import Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of

_CRITERIA = ("aic", "bic", "mallows_cp", "adjusted_r2", "r2")


def findings(view: View) -> Iterator[Finding | None]:
    r2, left_out, fitted = (view.value(metric) for metric in ("r2", "loocv_rmse", "rmse"))
    if r2 is None:
        yield undefined("The fit", view["r2"])
        return
    yield _selection(view)
    is_doubtful = view["adjusted_r2"].interval and evidence.sign_against(view, "adjusted_r2", 0) < 1
    doubt = ", but that may be chance" if is_doubtful else ""
    yield Finding(
        f"The fit explains {f.percent(r2)} of the variance{doubt}.",
        f"With {f.plural(view.value('features') or 0, 'feature')}, adjusted R-squared is "
        f"{view['adjusted_r2'].with_uncertainty}.",
    )
    if left_out is not None and fitted is not None:
        overfitted = r2 != 1 and left_out > 1.2 * fitted
        lead = f"On a row left out of the fit, RMSE is {view['loocv_rmse'].with_uncertainty},"
        warning = " A gap this wide is a sign of overfitting." if overfitted else ""
        yield Finding(lead, f"against {view['rmse'].text} on the fitted rows.{warning}", overfitted)
    yield _strongest(view)


def _selection(view: View) -> Finding | None:
    settings = view.settings
    if "selected" not in settings:
        return None
    criterion = {"p_value": "p-value", "cp": "Mallows' Cp"}.get(settings["criterion"])
    features = [name(feature) for feature in settings["selected"]]
    return Finding(
        f"{settings['method'].capitalize()} selection by "
        f"{criterion or view.words(settings['criterion']).in_sentence} kept {len(features)} of "
        f"{f.plural(len(settings['features']), 'feature')}{':' if features else '.'}",
        f"{f.listed(features, 12)}. They were chosen on these same rows, so the fit is optimistic."
        if features
        else "",
    )


def _tested_features(view: View) -> list[Row]:
    """The coefficients that have a t statistic, without the intercept."""
    features = view.settings["features"]
    return [r for r in view.rows("coefficients") if r["feature"] in features and r["t"] is not None]


def _strongest(view: View) -> Finding | None:
    rows = _tested_features(view)
    if not rows:
        return None
    best, p_values = max(rows, key=lambda row: abs(row["t"])), numbers(rows, "p_value")
    clear, slices = len(rejected(list(p_values * evidence.looks(view)))), evidence.allowance(view)
    if not clear:
        return Finding(
            "No coefficient differs clearly from zero.",
            f"Allowing for their number, every p-value is 0.05 or more, on {view.units}.{slices}",
        )
    return Finding(
        f"The clearest effect is that of {name(best['feature'])}:",
        f"{f.amount(best['coefficient'])} per unit, with the other features held fixed. "
        f"Coefficients with p < 0.05, allowing for their number: {clear} of {len(rows)}, "
        f"on {view.units}.{slices}",
    )


def coefficients_chart(view: View, most: int = 25) -> Figure:
    """In standard errors, because the features' own units cannot share one axis."""
    title, rows = "Strength of each coefficient", _tested_features(view)
    if not rows:
        return Blank(title, "Not drawn: no feature has a standard error.")
    if len(rows) > most:
        title += f": the clearest {most} of {len(rows):,}"
    rows = sorted(rows, key=lambda row: -abs(row["t"]))[:most]
    t, error = numbers(rows, "t"), numbers(rows, "standard_error")
    low, high = numbers(rows, "ci_low") / error, numbers(rows, "ci_high") / error
    x = marks.fitted("Coefficient in standard errors (t)", low, high, [-1, 1])
    y = marks.row_axis([name(row["feature"]) for row in rows])
    layers = [*interval_marks(np.array([t, low, high]), BLUE), marks.upright(0, y, "No effect")]
    caption = "Where an interval crosses zero, the feature's effect may be chance."
    return Chart(title, x, y, layers, caption, wide=True)


def _on_clusters(view: View) -> str:
    if not view.settings.get("cluster"):
        return ""
    return "A cluster-robust test decided each move, while the criteria shown count every row."


def steps_chart(view: View, metric: str | None = None) -> Figure:
    criterion = view.settings["criterion"]
    default = {"cp": "mallows_cp", "p_value": "adjusted_r2"}.get(criterion, criterion)
    metric = one_of("metric", metric or default, _CRITERIA)
    words = view.words(metric)
    title = f"{words.title} after each selection step"
    rows, values = view.rows("steps"), view.column("steps", metric)
    if np.isnan(values).all():
        return Blank(title, f"Not drawn: {words.in_sentence} is undefined for these fits.")
    at = -np.arange(len(rows))
    x = metric_axis(words, values)
    if words.lower_is_better:
        x.label += " (lower is better)"
    caption = "Read from the top. The search stopped when no further move paid."
    label = f"Chosen: {f.plural(rows[-1]['features'], 'feature')}"
    return Chart(
        title,
        x,
        marks.row_axis([_step_label(row) for row in rows]),
        [
            Line(values, at, "", BLUE, width=1.5),
            Dots(values[:-1], at[:-1], "", BLUE, hollow=True),
            Dots(values[-1:], at[-1:], label, BLUE, size=9),
        ],
        f"{caption} {_on_clusters(view)}".strip(),
        wide=True,
    )


def coefficients_table(view: View) -> DisplayTable | None:
    columns: list[Column] = [
        ("Feature", "feature", name),
        ("Coefficient", "coefficient", f.amount),
        ("Std. error", "standard_error", f.amount),
        ("95% low", "ci_low", f.amount),
        ("95% high", "ci_high", f.amount),
        ("t", "t", f.times),
        ("p-value", "p_value", f.p_value),
        ("Note", "note", plain),
    ]
    note = "The features were chosen on these same rows, so p-values and intervals are optimistic."
    notes = [note] if view.has("steps") else []
    if view.settings.get("cluster"):
        notes.append(f"The standard errors are cluster-robust, on {view.units}.")
    elif view.settings.get("weight"):
        notes.append("The standard errors are robust (HC3), to allow for the sampling weights.")
    order = {feature: index for index, feature in enumerate(view.settings["features"])}
    rows = sorted(view.rows("coefficients"), key=lambda row: order.get(row["feature"], -1))
    return table_of(
        "Coefficients", rows, columns, " ".join(notes), deciding=("Coefficient", "p-value")
    )


def _step_label(step: Row) -> str:
    if step["feature"] is None:
        return step["action"]
    return f"{step['action']} {name(step['feature'])}"


def steps_table(view: View) -> DisplayTable | None:
    columns: list[Column] = [
        ("Step", lambda row: f"{row['step']}. {_step_label(row)}", plain),
        ("Features", "features", f.count),
        ("p-value", "p_value", f.p_value),
        ("R2", "r2", f.ratio),
        ("Adjusted R2", "adjusted_r2", f.ratio),
        ("AIC", "aic", f.times),
        ("BIC", "bic", f.times),
        ("Cp", "mallows_cp", f.times),
    ]
    if view.settings.get("cluster"):
        columns.insert(3, ("Design effect", "design_effect", f.times))
    criterion = view.settings.get("criterion")
    criterion = "mallows_cp" if criterion == "cp" else criterion
    deciding = tuple(heading for heading, field, _ in columns if field == criterion)
    note = _on_clusters(view)
    return table_of("Selection steps", view.rows("steps"), columns, note, deciding=deciding)


OUTLINE = Outline(
    "Least squares",
    main_metrics=names("r2 adjusted_r2 rmse loocv_rmse loocv_mae aic bic mallows_cp"),
    proper_names=("Mallows'",),
    heading="Predicting '{label}'",
    findings=(findings,),
    plots={
        "coefficients": Plot(coefficients_chart, "coefficients"),
        "steps": Plot(steps_chart, "steps", needs="select_features"),
    },
    sections=(
        SectionPlan("Which features matter?", ("coefficients", coefficients_table)),
        SectionPlan("How they were chosen", ("steps", steps_table)),
    ),
    text_tables=(coefficients_table, steps_table),
    trends=TrendPlan(names("r2 adjusted_r2 loocv_rmse")),
    table_order={"steps": ("step",)},
)
