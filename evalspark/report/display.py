"""Hand a result to `render`, together with its task's outline and metrics."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from evalspark import registry
from evalspark.core import lookup
from evalspark.core.errors import InputError
from evalspark.core.info import OVERALL, PERIOD, ReportInfo
from evalspark.core.metric import Metric
from evalspark.core.result import Result
from evalspark.render import markup, text, trends
from evalspark.render.common_tables import with_defaults
from evalspark.render.compared import with_changes
from evalspark.render.data import MOST_ROWS, Content, Slice, SliceReader, View
from evalspark.render.findings import losses_table
from evalspark.render.folds import with_folds
from evalspark.render.formats import listed
from evalspark.render.markup import PathLike
from evalspark.render.outline import Outline, SectionPlan, plain_outline
from evalspark.render.periods import History, with_dates, with_periods
from evalspark.render.shifts import Shifts
from evalspark.render.sql_metrics import with_sql_metrics
from evalspark.render.trends import Trend, trend_of
from evalspark.render.words import Glossary
from evalspark.report import compatibility
from evalspark.report.shifts import search
from evalspark.report.timeline import Timeline, period_ids, timeline_of_periods, timeline_of_runs
from evalspark.sql_metrics.declarations import stored_definitions, stored_sql

if TYPE_CHECKING:
    from evalspark.io.store.manifest import Run
    from evalspark.io.store.snapshot import Snapshot
    from evalspark.io.store.store import Store

# A table that a report of any task may have, and how it extends that task's outline.
_ADDITIONS = {"folds": with_folds, "changes": with_changes}
# Trends search their main metric as `find_shifts` does. The others add few false alarms to that.
_LEVEL_OF_OTHER_METRICS = 0.01
# So many values of the main metric are searched to open a report with `time=`.
_MOST_SEARCHED = 50_000


def content_of(result: Result) -> Content:
    info = result.info
    outline = with_sql_metrics(_outline(info.task), list(stored_sql(info.settings)))
    for table, extend in _ADDITIONS.items():
        if table in result.tables:
            outline = extend(outline)
    if "period" in info.settings and (PERIOD,) in info.slicings:
        outline = with_periods(outline, cache(partial(_history, result)))
    else:
        outline = with_dates(outline)
    outline = replace(
        outline,
        sections=(SectionPlan("", (losses_table,)), *outline.sections),
        text_tables=(losses_table, *outline.text_tables),
    )
    return Content(result, outline, registry.declared(info.task, info.settings))


def view_of(result: Result, model: str | None, where: lookup.Where | None) -> View:
    model = lookup.pick_model(result.info, model)
    lookup.slice_values(result, model, where)  # refuses a slice that is not there
    part = Slice.of(result.info, lookup.slice_filter(result.info, result.tables["metrics"], where))
    return SliceReader(content_of(result), [part]).view(model, part)


def summary_text(result: Result) -> str:
    return text.summary_text(content_of(result))


def trends_text(store: "Store") -> str:
    return trends.trends_text(_trends(store))


def trends_html(store: "Store", path: PathLike | None = None, title: str | None = None) -> str:
    return markup.publish(lambda: trends.trends_page(_trends(store), title), path)


class Followed(NamedTuple):
    """How one task's reports are followed over time.

    settings: the latest report's, with the metrics in SQL of all.
    cautions: sentences on what makes the reports hard to compare.
    """

    outline: Outline
    declared: Mapping[str, Metric]
    settings: dict[str, Any]
    cautions: list[str]


def followed(infos: Sequence[ReportInfo], metrics: Collection[str]) -> Followed:
    """For reports that have these metrics between them. The oldest report is first."""
    task, every = infos[-1].task, [compatibility.with_defaults(info).settings for info in infos]
    defined = {name: one for each in every for name, one in stored_definitions(each).items()}
    latest = {**every[-1], "metrics": defined}
    declared = registry.declared(task, latest)
    outline = with_sql_metrics(_outline(task), list({**stored_sql(every[-1]), **defined}))
    outline = outline.for_metrics(metrics, Glossary(declared))
    differing = [k for k in outline.trends.settings if len({repr(s.get(k)) for s in every}) > 1]
    if any(stored_sql(each).items() - stored_sql(latest).items() for each in every):
        differing.append("metrics")
    cautions = [f"Compare with care: the runs differ in {listed(differing)}."] if differing else []
    return Followed(outline, declared, latest, cautions)


def _outline(name: str) -> Outline:
    task = registry.find(name)
    if task is None:
        return plain_outline(name)
    hidden = (*task.states, "jackknife")
    tables = {table: schema for table, schema in task.tables.items() if table not in hidden}
    return with_defaults(task.outline, name, tables)


def _searches(
    timeline: Timeline,
    of_all_rows: Callable[[Sequence[str]], Timeline],
    plan: Followed,
    present: Collection[str],
) -> list[Shifts]:
    """For shifts of the main metric in its `timeline`, and then of the others in all rows."""
    main, *others = dict.fromkeys([*plan.outline.trends.metrics, "rows"])
    glossary = Glossary(plan.declared, plan.outline.proper_names)
    searches = [Shifts(search(timeline, [main], plan.declared), glossary)]
    if others := [metric for metric in others if metric in present]:
        dates = {row["since"] for row in searches[0].rows() if row["kind"] == "step"}
        level = _LEVEL_OF_OTHER_METRICS
        aside = search(of_all_rows(others), others, plan.declared, level=level, known_dates=dates)
        searches.append(Shifts(aside, glossary, is_aside=True))
    return searches


def _history(result: Result) -> History:
    metrics, ids, notes = result.tables["metrics"], period_ids(result), []
    present = metrics.where({"slice": OVERALL}).collect(MOST_ROWS)["metric"].unique().to_pylist()
    plan = followed([result.info], present)
    main = plan.outline.trends.metrics[:1]
    searched = unsliced = replace(result, info=replace(result.info, slicings=((PERIOD,),)))
    if metrics.where({"metric": main[0]}).count() <= _MOST_SEARCHED:
        searched = result
    elif len(result.info.slicings) > 1:
        notes.append("There are too many slices to search here. find_shifts searches them.")
    timeline = timeline_of_periods(searched, ids, main)
    searches = _searches(timeline, partial(timeline_of_periods, unsliced, ids), plan, present)
    notes += searches[0].result.info.warnings if searches[0].searched else ()
    return History(searches, ids, plan.outline.trends.shared, notes)


def _trends(store: "Store") -> list[Trend]:
    by_task = defaultdict(list)
    for run in store.runs():
        by_task[run.info.task].append(run)
    if not by_task:
        raise store.no_runs_error()
    return [_trend(store, runs) for runs in by_task.values()]


def _trend(store: "Store", runs: list["Run"]) -> Trend:
    def of_snapshot(snapshot: "Snapshot") -> Trend:
        overall = snapshot.table("metrics").where({"slice": OVERALL}).collect(MOST_ROWS)
        present = overall["metric"].unique().to_pylist()
        plan = followed([run.info for run in snapshot.runs], present)
        read = partial(timeline_of_runs, snapshot, pairs_models=plan.outline.overview is None)
        main, notes = plan.outline.trends.metrics[:1], list(plan.cautions)
        try:
            timeline = read(main, with_slices=True)
        except InputError:
            timeline = read(main, with_slices=False)
            notes.append("The runs have too many slices to search here.")
        searches = _searches(timeline, partial(read, with_slices=False), plan, present)
        if len(snapshot.runs) < len(runs):
            notes.append(f"These are the latest {len(snapshot.runs):,} of {len(runs):,} runs.")
        notes += searches[0].result.info.warnings
        return trend_of(snapshot, overall, plan.outline, searches, timeline.renamed, notes)

    tables = ["metrics", "checks", "jackknife"]
    return store.read_runs(runs[-trends.MOST_RUNS :], tables, of_snapshot)
