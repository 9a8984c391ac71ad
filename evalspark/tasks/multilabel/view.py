"""What the page, the plots and the summary of a multilabel report show."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from evalspark.core.info import ReportInfo
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import blank
from evalspark.render.data import Row, View, numbers
from evalspark.render.findings import undefined
from evalspark.render.marks import INK, Axis, Chart, Dots, Figure, Mark
from evalspark.render.outline import Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.paired import against_baseline, best_model, comparison_table, difference_chart
from evalspark.render.tables import MOST_ROWS, Column, DisplayTable, interval_column, name, table_of

_DECIDING = "f1_micro_difference"
_MOST_DOTS = 2_000
_WORSE_ON_AVERAGE = 0.9


def findings(view: View) -> Iterator[Finding | None]:
    if view.value("f1_micro") is None:
        yield undefined("F1", view["f1_micro"])
        return
    yield best_model(view, _DECIDING)
    yield from against_baseline(view, _DECIDING)
    if not view.value("predictions_per_row"):
        yield Finding("No class is ever predicted.", "Check the threshold.", alarming=True)
        return
    yield Finding(
        f"The model finds {view['recall_micro'].text} of the true classes, and "
        f"{view['precision_micro'].text} of those it predicts are right.",
        f"Over all rows and classes, F1 is {view['f1_micro'].with_uncertainty}{view.on_units}.",
    )
    yield Finding(
        f"The whole set is right in {view['subset_accuracy'].text} of the rows.",
        f"The average row has {view['labels_per_row'].text} classes, and the model gives it "
        f"{view['predictions_per_row'].text}.",
    )
    yield from _on_classes(view)


def _on_classes(view: View) -> Iterator[Finding]:
    classes = view.arrow("classes")
    is_lower = (view["f1_macro"].ci_high or 1) < _WORSE_ON_AVERAGE * (view["f1_micro"].ci_low or 0)
    if is_lower and not view["f1_macro"].note:  # classes that a slice lacks lower it too
        yield Finding(
            "Rare classes fare worse than common ones.",
            f"F1 is {view['f1_macro'].text} for the average class, against "
            f"{view['f1_micro'].text} where each counts by its size.",
        )
    worst = by_errors(view, 1)
    if len(classes) > 1 and _errors(worst[0]):
        row = worst[0]
        yield Finding(
            f"Of {len(classes):,} classes, {name(row['class'])} has the most errors.",
            f"It is missed {f.plural(row['support'] - row['hits'], 'time')} and wrongly predicted "
            f"{f.plural(row['predicted'] - row['hits'], 'time')}.",
        )
    unused = classes.filter(
        pc.and_(pc.equal(classes["predicted"], 0), pc.greater(classes["support"], 0))
    )
    if len(unused):
        largest = unused.sort_by([("support", "descending")])["class"].to_pylist()
        lead = f"{f.plural(len(unused), 'class is', 'classes are')} never predicted:"
        yield Finding(lead, f"{f.listed([*map(name, largest)])}.", alarming=True)


def _errors(row: Row) -> float:
    return row["support"] + row["predicted"] - 2 * row["hits"]


def by_errors(view: View, most: int) -> list[Row]:
    """The classes that are missed or wrongly predicted most often."""
    classes = view.arrow("classes")
    if not classes:
        return []
    support, predicted, hits = (classes[n].to_numpy() for n in ("support", "predicted", "hits"))
    return classes.take(
        np.argsort(2 * hits - support - predicted, kind="stable")[:most]
    ).to_pylist()


def classes_chart(view: View, most: int = 25) -> Figure:
    title, rows = "Precision and recall by class", by_errors(view, most)
    if not rows:
        return blank(title, view, "f1_macro")
    count = len(view.arrow("classes"))
    title += (
        f": the {most} of {count:,} with the most errors" if count > most else ", most errors first"
    )
    layers: list[Mark] = []
    for figure, offset, colour in (("precision", 0.15, INK), ("recall", -0.15, view.colour)):
        y = offset - np.arange(len(rows))
        value, low, high = (numbers(rows, figure + end) for end in ("", "_ci_low", "_ci_high"))
        layers.append(marks.segments(low, y, high, y, colour, width=1.2))
        layers.append(Dots(value, y, figure.capitalize(), colour, hollow=colour == INK))
    caption = (
        "Recall is the share of a class's rows that get it, and precision the share of the rows "
        "that get it for which it is true. The strokes are 95% intervals."
    )
    y_axis = marks.row_axis([name(row["class"]) for row in rows])
    return Chart(title, marks.share_axis("Share"), y_axis, layers, caption, wide=len(rows) > 6)


def support_chart(view: View) -> Figure:
    title, classes = "F1 by the size of the class", view.arrow("classes")
    if not classes or not pc.max(classes["support"]).as_py():
        return blank(title, view, "f1_macro")
    classes = classes.filter(pc.greater(classes["support"], 0)).sort_by("support")
    shown = classes.take(np.unique(np.linspace(0, len(classes) - 1, _MOST_DOTS).astype(int)))
    size = np.log10(shown["support"].to_numpy())
    low, high = int(np.floor(size.min())), int(np.floor(size.max())) + 1
    ticks = {power: f"{10.0**power:,.{max(-power, 0)}f}" for power in range(low, high + 1)}
    x = Axis("Rows that have the class", low - 0.05, high + 0.05, names=ticks)
    layers: list[Mark] = [Dots(size, shown["f1"].to_numpy(), colour=view.colour, size=5)]
    layers.append(marks.level(view.value("f1_micro") or 0, x, "Micro F1", "solid"))
    layers.append(marks.level(view.value("f1_macro") or 0, x, "Macro F1"))
    caption = "Each dot is a class. Micro F1 follows the large ones, and macro F1 counts all alike."
    if len(shown) < len(classes):
        caption += f" Of {len(classes):,} classes, {len(shown):,} are drawn."
    return Chart(title, x, Axis("F1", -0.03, 1.03), layers, caption)


def comparison_chart(view: View, metric: str = "f1_micro") -> Figure:
    return difference_chart(view, f"{view.checked_metric(metric)}_difference")


def classes_table(view: View) -> DisplayTable | None:
    columns: list[Column] = [
        ("Class", "class", name),
        ("True", "support", f.count),
        ("Predicted", "predicted", f.count),
        ("Precision", "precision", f.percent),
        ("Recall", "recall", f.percent),
        ("F1", "f1", f.ratio),
        interval_column("F1", "f1", f.ratio),
        ("AUC", "roc_auc", f.ratio),
        ("Average precision", "average_precision", f.ratio),
    ]
    count = len(view.arrow("classes"))
    note = f"The first {MOST_ROWS} of {count:,} classes." if count > MOST_ROWS else ""
    return table_of(
        "Classes, most errors first",
        by_errors(view, MOST_ROWS),
        columns,
        note,
        deciding=("Class", "F1"),
    )


def _facts(view: View) -> list[str]:
    return [f.plural(view.settings["class_count"], "class", "classes")]


def _heading(info: ReportInfo) -> str:
    label, models = info.settings["label"], f.listed([*map(name, info.models)], 3)
    subject = f.listed([*map(name, label)], 3) if isinstance(label, list) else f"'{name(label)}'"
    return f"Predicting {subject} with {models}"


OUTLINE = Outline(
    "Multilabel classification",
    heading=_heading,
    facts=(_facts,),
    main_metrics=names(
        "f1_micro f1_macro f1_samples precision_micro recall_micro subset_accuracy hamming_loss "
        "*auc_macro average_*_macro"
    ),
    slice_metrics=names("f1_micro f1_samples subset_accuracy hamming_loss"),
    tiles=names("f1_micro f1_macro subset_accuracy hamming_loss"),
    proper_names=("Hamming",),
    findings=(findings,),
    plots={
        "classes": Plot(classes_chart, "classes"),
        "support": Plot(support_chart, "classes"),
        "comparison": Plot(comparison_chart, "comparison", "all", needs="baseline="),
    },
    sections=(SectionPlan("Which classes go wrong?", ("classes", "support", classes_table)),),
    side_by_side=("comparison", comparison_table),
    shared_tables=(comparison_table,),
    text_tables=(classes_table,),
    column_formats={"count": "support|predicted|hits"},
    trends=TrendPlan(names("f1_micro f1_macro subset_accuracy hamming_loss")),
)
