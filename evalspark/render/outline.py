"""What a task's page, plots, text and trends show. Each task declares one `Outline`.

A list of metrics may hold patterns, such as "ndcg@*", which stand for the report's own metrics.
The functions of an outline get a `data.View`, which is typed as `Any` here because it holds one.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from types import SimpleNamespace
from typing import Any, Literal

import pyarrow as pa

from evalspark.core.categories import CategoryColumns, category_keys
from evalspark.core.info import ReportInfo
from evalspark.render import formats as f
from evalspark.render.marks import Figure
from evalspark.render.tables import name
from evalspark.render.words import Glossary, expanded

_MOST_HEADLINES = 4

Item = str | Callable[[Any], Any]
"""The name of a plot, or a function that makes a figure, table or panel, a list of them or None."""


class Panel(SimpleNamespace):
    """A task's own HTML. Its `template`, named as "package/file", gets the panel as `item`."""

    kind = "panel"


@dataclass(frozen=True)
class Finding:
    """`lead` is the conclusion in a few words, and `detail` the figures behind it."""

    lead: str
    detail: str = ""
    alarming: bool = False
    topic: str = ""
    """What the page's scripts find it by."""

    @property
    def text(self) -> str:
        return f"{self.lead} {self.detail}".strip()


@dataclass(frozen=True)
class Answer(Finding):
    """A finding that opens the page, on `model` if there is one. Its `caveats` follow it."""

    model: str | None = None
    caveats: tuple["Answer", ...] = ()


@dataclass(frozen=True)
class Plot:
    """A kind of `report.plot`, which draws the report's `table`.

    build: makes the figure from a view. Its further parameters are the plot's options.
    shows: "each" overlays the models, and `build` gets a list of views. With "one" model, or
        "all" of them at once, it gets one view.
    needs: what asks for the table, if not every report has it.
    on_page: whether the page has a use for the plot in this view.
    """

    build: Callable[..., Figure]
    table: str
    shows: Literal["each", "one", "all"] = "one"
    needs: str = ""
    on_page: Callable[[Any], object] = field(default=lambda view: True)


@dataclass(frozen=True)
class SectionPlan:
    """A part of the page. Plots without their table are left out, and so is an empty section."""

    title: str | Callable[[Any], str]
    items: tuple[Item, ...]


@dataclass(frozen=True)
class TrendPlan:
    """What is followed from run to run.

    metrics: the first is searched for shifts in every slice. By default the `slice_metrics`.
    shared: metrics of the rows, which are the same for every model.
    from_zero: metrics whose axis starts at zero.
    settings: those that make runs hard to compare when they differ. `Task` fills them in.
    """

    metrics: tuple[str, ...] = ()
    shared: tuple[str, ...] = ()
    from_zero: tuple[str, ...] = ()
    settings: tuple[str, ...] = ("label", "weight")
    most_in_text: int | None = 3


@dataclass(frozen=True)
class Overview:
    """For a task whose "models" are many things to rank, such as columns, and not rivals.

    The page opens with `findings` and `items`, which get one view and use its `peers()`. Only the
    `most` worst by the main metric get views of their own. `noun` is what one of them is called.
    A report with under `fewest` models has no overview.
    """

    noun: str
    findings: Callable[[Any], list[Finding]]
    items: tuple[Item, ...]
    most: int = 20
    fewest: int = 1


@dataclass(frozen=True)
class Question:
    """What a report was made to answer, such as what changed. It comes before the task's findings.

    findings: the first is the answer. Where there are none, the question is left out.
    rest: the heading of the task's own findings, which then follow.
    is_shared: whether the findings speak of all models, so that an overview can open with them.
    marked_periods: the starts of those that a table of the view's periods lists first.
    """

    title: str | Callable[[Any], str]
    findings: Callable[[Any], Iterable[Finding | None]]
    items: tuple[Item, ...]
    rest: Callable[[Any], str]
    is_shared: bool = False
    marked_periods: Callable[[Any], Collection[Any]] = field(default=lambda view: ())


@dataclass(frozen=True)
class Outline:
    """All that rendering knows about a task. `Outline()` gives a page from its declarations alone.

    title: the kind of report; by default the task's name.
    main_metrics: those of the summary, and of the models side by side. By default all, in the
        order of their declarations, but first those that say which way is better.
    slice_metrics: those of the tables of slices; by default the first main ones. The first of
        them ranks the models and the slices.
    tiles: the metrics shown large at the top of the page; by default the first of `slice_metrics`.
    fairness_metrics: those that lead a comparison between slices.
    condition: words that a tile or a main metric needs beside it, such as "at score >= 0.5".
        With None the metric says nothing here, and is left out of both.
    in_full: metrics that are thresholds, which rounding would change.
    write_threshold: gives such a value's text in a view, so that it selects the same rows.
    proper_names: words that keep their capital when a metric's title is used in a sentence.
    heading: text in which "{models}" and any setting, such as "{label}", are filled in.
    sections: the parts of the page; by default one that lists each of the task's tables.
    column_formats: a format's name in `formats`, and a pattern for the table columns that take it.
    facts: a few words each on the rows, for the line under the heading.
    side_by_side: what the page shows about all models at once.
    text_tables, shared_tables: the summary's tables on each model, and on all models at once.
    slices_title: the heading of the lists of slices. With None there are no such lists.
    worst_slice: what a finding calls the worst slice. With None there is no such finding.
    table_order: the number columns by which `View.rows` sorts a table, with nulls first.
    category_columns: for a table, the columns whose categories may have an order, which then
        comes before `table_order`.
    styles, scripts: files for the page, each as "package/file".
    questions: those of a comparison and of `time=`, which any task's report gets.
    over_time: the question of a report with `time=`, if it is not a search for shifts.
    """

    title: str = ""
    main_metrics: tuple[str, ...] = ()
    slice_metrics: tuple[str, ...] = ()
    tiles: tuple[str, ...] | None = None
    fairness_metrics: tuple[str, ...] = ()
    condition: Callable[[Any, str], str | None] = field(default=lambda view, metric: "")
    in_full: tuple[str, ...] = ()
    write_threshold: Callable[[Any, float], str] = field(default=lambda view, x: f.in_full(x))
    proper_names: tuple[str, ...] = ()
    heading: str | Callable[[ReportInfo], str] = ""
    facts: tuple[Callable[[Any], list[str]], ...] = ()
    findings: tuple[Callable[[Any], Iterable[Finding | None]], ...] = ()
    plots: Mapping[str, Plot] = field(default_factory=dict)
    sections: tuple[SectionPlan, ...] = ()
    column_formats: Mapping[str, str] = field(default_factory=dict)
    side_by_side: tuple[Item, ...] = ()
    text_tables: tuple[Callable[[Any], Any], ...] = ()
    shared_tables: tuple[Callable[[Any], Any], ...] = ()
    slices_title: str | None = "Does it hold in every slice?"
    worst_slice: str | None = "weakest"
    trends: TrendPlan = TrendPlan()
    table_order: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    category_columns: Mapping[str, CategoryColumns] = field(default_factory=dict)
    styles: tuple[str, ...] = ()
    scripts: tuple[str, ...] = ()
    overview: Overview | None = None
    questions: tuple[Question, ...] = ()
    over_time: Question | None = None

    @property
    def main(self) -> str:
        return self.slice_metrics[0]

    def listed_slicings(self, info: ReportInfo) -> tuple[tuple[str, ...], ...]:
        return info.slicings if self.slices_title else ()

    def sort_keys(self, info: ReportInfo, table: str, rows: pa.Table) -> list[Any]:
        """The arrays that order each slice's rows of a table. Empty if any order will do."""
        keys: list[Any] = category_keys(info, rows, self.category_columns.get(table, {}))
        for column in self.table_order.get(table, ()):
            # A null is an open lower end, or the point before any row is selected.
            keys += [rows[column].is_valid(), rows[column]]
        return keys

    def heading_for(self, info: ReportInfo) -> str:
        if callable(self.heading):
            return self.heading(info)
        words = defaultdict(lambda: name(None), {key: name(v) for key, v in info.settings.items()})
        words["models"] = f.listed([name(model) for model in info.models], 3)
        subject = "Predicting '{label}' with" if "label" in words else "Metrics of"
        return (self.heading or subject + " {models}").format_map(words)

    def for_metrics(self, names: Iterable[str], glossary: Glossary) -> "Outline":
        """The outline of a report that has these metrics, with no pattern or default left."""
        present = set(names)
        every = glossary.ordered(expanded(["*"], present))
        every = [metric for metric in every if not glossary.is_difference(metric)]
        every.sort(key=lambda metric: not glossary[metric].better)
        main = expanded(self.main_metrics or every, present)
        by_slice = expanded(self.slice_metrics or main[:_MOST_HEADLINES], present) or ("rows",)
        return replace(
            self,
            main_metrics=main,
            slice_metrics=by_slice,
            tiles=by_slice[:_MOST_HEADLINES]
            if self.tiles is None
            else expanded(self.tiles, present),
            worst_slice=self.worst_slice if glossary[by_slice[0]].better else None,
            trends=replace(self.trends, metrics=expanded(self.trends.metrics, present) or by_slice),
        )


def plain_outline(task: str) -> Outline:
    """For a stored run of a task that this version does not know: its metrics, with no verdict."""
    note = Finding(
        "This version of evalspark does not know the task.", "It shows only its metrics."
    )
    return Outline(
        f"Task {task!r}",
        slice_metrics=("*",),
        tiles=(),
        heading="Metrics of {models}",
        findings=(lambda view: [note],),
        trends=TrendPlan(most_in_text=None),
    )


def names(text: str) -> tuple[str, ...]:
    """A list of metrics, written as one string."""
    return tuple(text.split())
