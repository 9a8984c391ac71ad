"""The question that opens a report over time: what shifted, since when and for whom."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evalspark.core.info import PERIOD
from evalspark.core.metric import cached
from evalspark.inference.level_shifts import FEWEST_PERIODS
from evalspark.render import formats as f
from evalspark.render import slices
from evalspark.render.charts import over_time
from evalspark.render.data import Row, Slice, View
from evalspark.render.marks import Chart, Figure
from evalspark.render.outline import Finding, Outline, Question
from evalspark.render.shifts import Shifts, distinct_rows, in_sentence, news, shift_findings

_MOST_CHARTS = 3
_ENOUGH_PERIODS = 10  # with fewer, the search misses even large shifts
_TABLE_FROM = 5  # fewer shifts are all spelled out


@dataclass(frozen=True)
class History:
    """The searches of a report's periods: of the main metric, and then of others in all rows.

    ids: each period's id, by its start.
    shared: the metrics that are the same for every model.
    """

    searches: Sequence[Shifts]
    ids: Mapping[Any, str]
    shared: tuple[str, ...]
    notes: Sequence[str]

    @cached
    def rows(self) -> list[list[Row]]:
        return distinct_rows(self.searches, self.shared)

    def rows_of(self, part: Slice) -> list[list[Row]]:
        """For each search, the shifts of this slice. A period has those that it lies in."""
        whom, start = part.without(PERIOD), part.value_of(PERIOD)
        return [
            [
                row
                for row in rows
                if (not whom.columns or row["part"].key == whom.key)
                and (PERIOD not in part.columns or self.covers(row, start))
            ]
            for rows in self.rows
        ]

    def covers(self, shift: Row, start: Any) -> bool:
        """The ids of one unit sort in the order of time."""
        period = self.ids.get(start)
        return period is not None and shift["since"] <= period <= (shift["until"] or period)


def with_periods(outline: Outline, history: Callable[[], History]) -> Outline:
    """`history` searches when it is first called. A task may ask its own question instead."""
    question = outline.over_time or Question(
        "What shifted, since when and for whom?",
        partial(_findings, history),
        (partial(_charts, history), partial(_tables, history)),
        rest=rest_title,
        is_shared=True,
        marked_periods=partial(_marked_periods, history),
    )
    return replace(outline, questions=(*outline.questions, question))


def rest_title(view: View) -> str:
    unit = view.settings["period"]
    return f"This {unit} in short" if PERIOD in view.slice.columns else f"All {unit}s together"


def _findings(history: Callable[[], History], view: View) -> list[Finding]:
    searches, rows = history().searches, history().rows_of(view.slice)
    main, unit = searches[0], view.settings["period"]
    if PERIOD in view.slice.columns:
        return shift_findings(searches, rows)
    what = main.glossary[main.metrics[0]].in_sentence
    if not main.searched_in(view.slice):
        detail = (
            f"It takes {f.plural(FEWEST_PERIODS, unit)} with a value to tell how healthy ones vary."
        )
        calm = Finding(f"The {what} was not tested for shifts.", detail)
    else:
        whom = f"for {in_sentence(view.slice)}"
        whom += " or any slice" if main.result.info.slicings and not view.slice.columns else ""
        detail = f"It moves no more than these {f.plural(len(main.periods), unit)} usually vary."
        if len(main.periods) < _ENOUGH_PERIODS:
            detail += f" With so few {unit}s, even a large shift can be missed."
        calm = Finding(f"The {what} has not shifted {whom}.", detail)
    notes = [] if view.slice.columns else list(map(Finding, history().notes))
    weak = None
    if not rows[0] and len(main.periods) < _ENOUGH_PERIODS:
        weak = _weak_period(view, tuple(c for c in view.info.slicings if PERIOD in c))
    return [*filter(None, [weak]), *shift_findings(searches, rows, calm), *notes]


def _weak_period(view: View, slicings: slices.Slicings) -> Finding | None:
    """What can be said without a search: that a period is worse than sampling explains."""
    content, metric = view.content, view.content.outline.main
    if view.slice.columns or not content.outline.worst_slice or view.value(metric) is None:
        return None
    if (clear := slices.clearly_worst(content, view.model, metric, slicings)) is None:
        return None
    part, estimate = clear
    whose = f" of {view.name}" if len(view.info.models) > 1 else ""
    return Finding(
        f"The {estimate.words.in_sentence}{whose} is clearly worse for {part.label}.",
        f"It is {estimate.with_uncertainty} there, against {view[metric].text} in all rows. That "
        f"allows for {f.plural(slices.slice_count(content, slicings), 'slice')}.",
        alarming=True,
    )


def with_dates(outline: Outline) -> Outline:
    """For a report without `time=`, which may still be sliced by a column of dates."""
    rest = "All dates together"
    question = Question("How does it go over time?", _of_dates, (_date_chart,), lambda view: rest)
    return replace(outline, questions=(*outline.questions, question))


def _dated(view: View) -> slices.Slicings:
    """The slicings that have dates, the simplest first. Only the view of all rows asks for them."""
    if view.slice.columns or not view.content.outline.worst_slice:
        return ()
    dated = (columns for columns in view.info.slicings if slices.time_column(view.content, columns))
    return tuple(sorted(dated, key=len))


def _of_dates(view: View) -> list[Finding]:
    if not (slicings := _dated(view)):
        return []
    what = view.words(view.content.outline.main).in_sentence
    calm = Finding(f"No date is shown to have a worse {what} than all rows together.")
    answer, column = (
        _weak_period(view, slicings) or calm,
        slices.time_column(view.content, slicings[0]),
    )
    advice = (
        f"Evaluate with time={f.printable(repr(column))} to learn what shifted, and since when."
    )
    return [replace(answer, detail=f"{answer.detail} {advice}".strip())]


def _date_chart(view: View) -> Figure:
    return over_time([view], view.content.outline.main, _dated(view)[0])


def _charts(history: Callable[[], History], view: View) -> list[Chart]:
    """Of the first shifts, and then of the view's own main metric."""
    if PERIOD in view.slice.columns:
        return []
    searches, series = history().searches, dict[Any, Callable[[], Figure]]()
    for search, rows in zip(searches, news(history().rows_of(view.slice)), strict=True):
        for row in (row for row in rows if row["metric"] != "rows"):
            key = row["model"], row["part"].key, row["metric"]
            series.setdefault(key, partial(search.chart, row["model"], row["part"], row["metric"]))
    series, main = dict(list(series.items())[: _MOST_CHARTS - 1]), searches[0].metrics[0]
    key = view.model, view.slice.key, main
    series.setdefault(key, partial(searches[0].chart, view.model, view.slice, main))
    charts = [chart for draw in series.values() if isinstance(chart := draw(), Chart)]
    return [replace(chart, wide=len(charts) != 3 or chart is charts[0]) for chart in charts]


def _tables(history: Callable[[], History], view: View) -> list[Any]:
    if PERIOD in view.slice.columns:
        return []
    pairs = zip(history().searches, history().rows_of(view.slice), strict=True)
    return [search.table(rows) for search, rows in pairs if len(rows) >= _TABLE_FROM]


def _marked_periods(history: Callable[[], History], view: View) -> set[Any]:
    worse = [row for row in history().rows[0] if row["model"] == view.model and row["worse"]]
    spans = {(row["since"], row["until"]): row for row in worse}.values()
    return {start for start in history().ids if any(history().covers(r, start) for r in spans)}
