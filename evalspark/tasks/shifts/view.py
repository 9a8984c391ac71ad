"""What the page, the plot and the summary of a search for shifts show."""

from dataclasses import replace

from evalspark import registry
from evalspark.core.errors import unknown
from evalspark.core.info import ReportInfo
from evalspark.render import formats as f
from evalspark.render.data import Row, View
from evalspark.render.marks import Chart, Figure
from evalspark.render.outline import Finding, Outline, Overview, Plot, SectionPlan, TrendPlan, names
from evalspark.render.shifts import Shifts
from evalspark.render.tables import DisplayTable, name
from evalspark.render.words import Glossary


def _glossary(info: ReportInfo) -> Glossary:
    """The words of the task whose reports were searched."""
    task, definitions = info.settings["source_task"], {"metrics": info.settings["definitions"]}
    known = registry.find(task)
    proper_names = known.outline.proper_names if known else ()
    return Glossary(registry.declared(task, definitions), proper_names)


def _shifts(view: View) -> Shifts:
    return Shifts(view.content.result, _glossary(view.info))


def _rows(view: View) -> list[Row]:
    """The view of all rows shows the shifts of every slice."""
    return _shifts(view).rows(view.model, view.slice if view.slice.columns else None)


def _heading(info: ReportInfo) -> str:
    glossary = _glossary(info)
    metrics = f.listed([glossary[metric].in_sentence for metric in info.settings["metric"]], 3)
    return f"Shifts in the {metrics} of {f.listed([name(model) for model in info.models], 3)}"


def _facts(view: View) -> list[str]:
    periods, unit = view.settings["periods"], view.settings["unit"]
    return [f"{f.plural(len(periods), unit)} from {name(periods[0])} to {name(periods[-1])}"]


def _verdict(view: View, rows: list[Row], searched: float) -> Finding:
    unit, least = view.settings["unit"], view.settings["min_change"]
    if not searched:
        return Finding("Nothing was searched here.", f"Too few {unit}s have a value.")
    scope = f"The search covered {f.plural(searched, 'series', 'series')}"
    scope += f", for shifts of at least {f.amount(least)}." if least else "."
    if not rows:
        return Finding(f"Nothing shifted by more than {unit}s usually vary.", scope)
    lasting = sum(map(_shifts(view).is_alarming, rows))
    lead = "No shift for the worse is ongoing."
    if lasting:
        lead = f"{f.plural(lasting, 'shift for the worse is', 'shifts for the worse are')} ongoing."
    return Finding(lead, scope, lasting > 0)


def findings(view: View) -> list[Finding]:
    rows = _rows(view)
    verdict = _verdict(view, rows, view.value("searched_series") or 0)
    return _in_order(verdict, _shifts(view).findings(rows))


def _in_order(verdict: Finding, shifts: list[Finding]) -> list[Finding]:
    """What shifted comes before the count of such shifts, unless none is a cause for alarm."""
    return [*shifts, verdict] if verdict.alarming else [verdict, *shifts]


def findings_of_all_models(view: View) -> list[Finding]:
    shifts = _shifts(view)
    rows = shifts.rows()
    verdict = _verdict(view, rows, shifts.searched)
    if models := list(dict.fromkeys(name(row["model"]) for row in rows if shifts.is_alarming(row))):
        verdict = replace(verdict, detail=f"Affected: {f.listed(models)}. {verdict.detail}")
    return _in_order(verdict, shifts.findings(rows))


def shifts_table(view: View) -> DisplayTable | None:
    return _shifts(view).table(_rows(view))


def table_of_all_models(view: View) -> DisplayTable | None:
    return _shifts(view).table(_shifts(view).rows())


def shifts_chart(view: View, metric: str | None = None) -> Figure:
    """Of the worst shift, unless a slice is picked. Without any shift, of all rows."""
    if metric is not None and metric not in view.settings["metric"]:
        raise unknown("searched metric", metric, view.settings["metric"])
    rows = [row for row in _rows(view) if metric in (None, row["metric"])]
    if rows:
        return _shifts(view).chart(view.model, rows[0]["part"], rows[0]["metric"])
    return _shifts(view).chart(view.model, view.slice, metric or view.settings["metric"][0])


def chart_of_all_models(view: View) -> list[Figure]:
    """That of the worst shift."""
    return _first_wide(_shifts(view).charts(_shifts(view).rows()[:1]))


def _first_wide(figures: list[Figure]) -> list[Figure]:
    return [
        replace(one, wide=True) if isinstance(one, Chart) else one for one in figures[:1]
    ] + figures[1:]


def charts(view: View) -> list[Figure]:
    """Those of the worst shifts, and then that of the view's own slice."""
    series = {"model": view.model, "part": view.slice}
    quiet = [series | {"metric": metric} for metric in view.settings["metric"]]
    return _first_wide(_shifts(view).charts([*_rows(view), *quiet]))


OUTLINE = Outline(
    "Shifts",
    main_metrics=names("ongoing_shifts total_shifts searched_series"),
    tiles=(),
    heading=_heading,
    facts=(_facts,),
    findings=(findings,),
    plots={"shifts": Plot(shifts_chart, "series")},
    sections=(SectionPlan("Since when, and for whom?", (charts, shifts_table)),),
    text_tables=(shifts_table,),
    slices_title=None,
    worst_slice=None,
    trends=TrendPlan(names("ongoing_shifts"), from_zero=names("ongoing_shifts")),
    overview=Overview(
        "model", findings_of_all_models, (chart_of_all_models, table_of_all_models), fewest=2
    ),
)
