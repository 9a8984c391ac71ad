"""What the page, the plots and the summary of a multiclass report show."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.categories import order_of
from evalspark.inference.multiplicity import stretch, widened
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import blank
from evalspark.render.data import MetricValue, Row, View, numbers
from evalspark.render.findings import against_majority, undefined
from evalspark.render.marks import INK, Chart, Dots, Figure, Mark, Matrix
from evalspark.render.outline import Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.paired import against_baseline, best_model, comparison_plot, comparison_table
from evalspark.render.tables import Column, DisplayTable, error_bound, name, table_of

MOST_CLASSES = 12


def findings(view: View) -> Iterator[Finding | None]:
    if view.value("accuracy") is None:
        yield undefined("Accuracy", view["accuracy"])
        return
    yield best_model(view, "accuracy_difference")
    yield against_majority(view)
    classes = [row for row in by_weakness(view.rows("classes")) if row["support"]]
    if len(classes) > 1 and classes[0]["f1"] < 1:
        ends = _interval_text(classes[0], "recall", f.percent)
        doubt = f" (95% interval {ends}, on {view.units})" if ends else ""
        lead = f"The weakest of the {len(classes):,} classes is {name(classes[0]['class'])}"
        yield Finding(
            lead + ("." if _stands_out(view, classes) else ", but that may be chance."),
            f"The model finds {f.percent(classes[0]['recall'])} of it{doubt}, against "
            f"{view['balanced_accuracy'].text} of the average class.",
        )
    if cells := mistakes(view):
        worst = cells[0]
        mistake = f"{name(worst['actual'])} taken for {name(worst['predicted'])}"
        detail = f"{f.plural(worst['count'], 'time')}, {f.percent(worst['share'])} of that class."
        yield Finding(f"The most frequent mistake is {mistake}:", detail)
    if missed := [name(row["class"]) for row in classes if not row["predicted"]]:
        lead = f"{f.plural(len(missed), 'class is', 'classes are')} never predicted:"
        yield Finding(lead, f"{f.listed(missed)}.", alarming=True)
    yield from against_baseline(view, "accuracy_difference")


def _stands_out(view: View, classes: Sequence[Row]) -> bool:
    """Whether the first class's F1 is below the average, allowing for the number of classes."""
    f1 = MetricValue(view.words("f1_macro"), classes[0]["f1"], *_interval(classes[0], "f1"))
    wide = widened(f1.measured, stretch(len(classes) * evidence.looks(view)), 0.0, 1.0)
    return bool(wide.high[0] < (view.value("f1_macro") or 0))


def confusion_chart(view: View, most: int = MOST_CLASSES) -> Figure:
    """Past `most` classes, those outside the largest mistakes share one row and one column."""
    title, cells = "Confusion matrix", view.arrow("confusion")
    if not cells:
        return blank(title, view, "accuracy")
    present = {*cells["actual"].unique().to_pylist(), *cells["predicted"].unique().to_pylist()}
    stated = order_of(view.info, view.settings["label"]) or view.settings.get("classes") or ()
    places = {str(value): i for i, value in enumerate(stated)}
    ordered = sorted(
        present, key=lambda value: (places.get(value, len(places)), class_order(value))
    )
    every = pa.array(ordered, pa.string())
    actual, predicted = (
        pc.index_in(cells[side], every).to_numpy() for side in ("actual", "predicted")
    )
    weight = cells["count"].to_numpy()
    visible, is_cut = np.arange(len(every)), len(every) > most
    caption = "Shading is the cell's share of its actual class."
    if is_cut:
        visible = _most_confused(actual, predicted, weight, most - 1)
        title += f": the {len(visible)} most confused of {len(every):,} classes"
        caption += " The last cell holds all other classes, predicted rightly or not."
    names = [f.shorten(name(value), 18) for value in every.take(visible).to_pylist()]
    if is_cut:
        names.append("(others)")
    position = np.full(len(every), -1)
    position[visible] = np.arange(len(visible))
    counts = np.zeros((len(names), len(names)))
    np.add.at(counts, (position[actual], position[predicted]), weight)
    totals = counts.sum(axis=1, keepdims=True)
    shades = counts / np.where(totals > 0, totals, 1)
    if is_cut:
        shades[-1, -1] = 0  # it mixes right and wrong, so it must not look like a success
    write = f.count if len(names) <= 6 else _compact
    texts = [[write(count) if count else "" for count in row] for row in counts]
    return Matrix(title, names, texts, shades.tolist(), caption, wide=len(names) > 6)


def _most_confused(
    actual: np.ndarray, predicted: np.ndarray, weight: np.ndarray, count: int
) -> np.ndarray:
    """The classes of the largest mistakes, so that both sides of each one are in view."""
    order = np.lexsort((predicted, actual, -weight, actual == predicted))
    in_turn = np.column_stack([actual[order], predicted[order]]).ravel()
    classes, first = np.unique(in_turn, return_index=True)
    return np.sort(classes[np.argsort(first)[:count]])


def _compact(count: float) -> str:
    for size, unit in f.UNITS:
        if count >= size * 0.9995:
            return f"{count / size:.3g}{unit}"
    return f"{count:.3g}"


def classes_chart(view: View, most: int = 25) -> Figure:
    title, rows = "Precision and recall by class", by_weakness(view.rows("classes"))
    if not rows:
        return blank(title, view, "accuracy")
    title += f": the weakest {most} of {len(rows):,}" if len(rows) > most else ", weakest first"
    rows = rows[:most]
    at, layers = -np.arange(len(rows)), list[Mark]()
    for column, y, colour in (("precision", at + 0.15, INK), ("recall", at - 0.15, view.colour)):
        low, high = np.array([_interval(row, column) for row in rows], float).T
        layers.append(marks.segments(low, y, high, y, colour, width=1.2))
        is_hollow = column == "precision"
        layers.append(Dots(numbers(rows, column), y, column.capitalize(), colour, hollow=is_hollow))
    return Chart(
        title,
        marks.share_axis("Share"),
        marks.row_axis([name(row["class"]) for row in rows]),
        layers,
        "Recall is how much of the class is found; precision, how often predicting it is right. "
        "The strokes are 95% intervals.",
        wide=len(rows) > 6,
    )


def class_order(value: str) -> tuple[float, str]:
    """Classes are stored as text, but 10 belongs after 9."""
    try:
        number = float(value)
    except ValueError:
        number = math.inf
    return math.inf if math.isnan(number) else number, value


def by_weakness(classes: Sequence[Row]) -> list[Row]:
    """Lowest F1 first, and among equals the larger class. Classes with no F1 come last."""
    return sorted(
        classes,
        key=lambda row: (row["f1"] is None, row["f1"], -row["support"], class_order(row["class"])),
    )


def mistakes(view: View) -> list[Row]:
    """The cells off the diagonal, largest first, each with its share of the actual class."""
    support = {row["class"]: row["support"] for row in view.rows("classes")}
    cells = view.arrow("confusion")
    if not cells:
        return []
    wrong = cells.filter(pc.not_equal(cells["actual"], cells["predicted"]))
    order = [("count", "descending"), ("actual", "ascending"), ("predicted", "ascending")]
    largest = wrong.take(pc.sort_indices(wrong, order)[:10]).to_pylist()
    return [{**row, "share": row["count"] / support[row["actual"]]} for row in largest]


def classes_table(view: View) -> DisplayTable | None:
    columns: list[Column] = [
        ("Class", "class", name),
        ("Actual", "support", f.count),
        ("Predicted", "predicted", f.count),
        ("Precision", "precision", f.percent),
        ("Recall", "recall", f.percent),
        ("F1", "f1", f.ratio),
        ("AUC", "roc_auc", f.ratio),
        ("AUC bound", "error_bound", error_bound),
    ]
    return table_of(
        "Classes, weakest first",
        by_weakness(view.rows("classes")),
        columns,
        deciding=("F1", "Precision", "Recall"),
    )


def class_intervals_table(view: View) -> DisplayTable | None:
    figures = [
        ("Precision", "precision", f.percent),
        ("Recall", "recall", f.percent),
        ("F1", "f1", f.ratio),
        ("AUC", "roc_auc", f.ratio),
    ]
    rows = []
    for row in by_weakness(view.rows("classes")):
        texts = {column: _interval_text(row, column, write) for _, column, write in figures}
        if any(texts.values()):
            rows.append({"class": row["class"], **texts})
    columns: list[Column] = [("Class", "class", name)]
    columns += [(title, column, str) for title, column, _ in figures]
    return table_of(
        "95% intervals of the classes",
        rows,
        columns,
        f"They rest on {view.units}.",
        deciding=("F1",),
    )


def _interval(row: Row, column: str) -> tuple[float | None, float | None]:
    """An older stored report has no such columns."""
    return row.get(f"{column}_ci_low"), row.get(f"{column}_ci_high")


def _interval_text(row: Row, column: str, write: f.Format) -> str:
    low, high = _interval(row, column)
    return "" if low is None else f.span(low, high, write)


def confusions_table(view: View) -> DisplayTable | None:
    columns: list[Column] = [
        ("Actual", "actual", name),
        ("Predicted", "predicted", name),
        ("Count", "count", f.count),
        ("Share of the actual class", "share", f.percent),
    ]
    return table_of("Most frequent mistakes", mistakes(view), columns)


OUTLINE = Outline(
    "Multiclass classification",
    main_metrics=names(
        "accuracy majority_accuracy balanced_accuracy f1_macro f1_weighted kappa mcc "
        "roc_auc_macro log_loss top_*_accuracy"
    ),
    slice_metrics=names("accuracy f1_macro roc_auc_macro"),
    tiles=names("accuracy balanced_accuracy f1_macro roc_auc_macro"),
    proper_names=("Matthews", "Cohen's"),
    findings=(findings,),
    plots={
        "confusion": Plot(confusion_chart, "confusion"),
        "classes": Plot(classes_chart, "classes"),
        "comparison": comparison_plot("accuracy_difference"),
    },
    sections=(
        SectionPlan(
            "Which classes are confused?",
            ("confusion", "classes", confusions_table, classes_table, class_intervals_table),
        ),
    ),
    side_by_side=("comparison", comparison_table),
    shared_tables=(comparison_table,),
    text_tables=(classes_table, class_intervals_table, confusions_table),
    column_formats={"count": "support|predicted"},
    category_columns={
        "classes": {"class": "label"},
        "confusion": {"actual": "label", "predicted": "label"},
    },
    trends=TrendPlan(names("accuracy balanced_accuracy f1_macro log_loss")),
)
