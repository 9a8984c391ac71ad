"""Where a report of any task shows the metrics that its user defined in SQL."""

from collections.abc import Sequence
from dataclasses import replace

from evalspark.inference.paired import difference_name
from evalspark.render.data import MetricValue, View
from evalspark.render.outline import Outline, SectionPlan
from evalspark.render.tables import Column, DisplayTable, plain, table_of

_MOST_BESIDE = 2  # the task's, in tiles, tables of slices and trends


def with_sql_metrics(outline: Outline, names: Sequence[str]) -> Outline:
    """They follow the task's main metrics. For a task that names none, they are the main ones."""
    if not names:
        return outline
    table = SectionPlan("Your own metrics", (definitions_table,))
    if not outline.main_metrics:
        return replace(outline, main_metrics=tuple(names), sections=(*outline.sections, table))

    def extended(metrics: tuple[str, ...]) -> tuple[str, ...]:
        return (*metrics, *names[:_MOST_BESIDE]) if metrics else ()

    return replace(
        outline,
        main_metrics=(*outline.main_metrics, *names),
        slice_metrics=extended(outline.slice_metrics),
        tiles=outline.tiles and extended(outline.tiles),
        trends=replace(outline.trends, metrics=extended(outline.trends.metrics)),
        sections=(table, *outline.sections),
    )


def definitions_table(view: View) -> DisplayTable | None:
    def difference(estimate: MetricValue) -> str:
        paired = view[difference_name(estimate.words.name)]
        return "" if paired.value is None else paired.with_interval

    columns: list[Column] = [
        ("Metric", lambda estimate: estimate.words.title, plain),
        ("Value", lambda estimate: estimate.text, str),
        ("95% interval", lambda estimate: estimate.interval, str),
        ("Minus the baseline's", difference, str),
        ("Definition", lambda estimate: estimate.words.meaning, plain),
        ("Note", lambda estimate: estimate.note, plain),
    ]
    return table_of(
        "Definitions",
        [view[name] for name in view.settings["metrics"]],
        columns,
        deciding=("Value", "Minus the baseline's"),
    )
