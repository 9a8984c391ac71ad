"""The metrics of a task's stored runs over time, and their shifts, as text or as a page."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from evalspark.core.metric import cached
from evalspark.core.table import ArrowTable
from evalspark.inference.evidence import UNIT_METRICS, independent_units
from evalspark.render import formats as f
from evalspark.render import marks, markup
from evalspark.render.charts import ends, metric_axis, readings
from evalspark.render.data import MOST_ROWS, MetricValue, Row, worst_models
from evalspark.render.marks import PALETTE
from evalspark.render.outline import Finding, Outline
from evalspark.render.page import Section
from evalspark.render.shifts import (
    MANY_PERIODS,
    Shifts,
    distinct_rows,
    period_axis,
    rings,
    shift_findings,
)
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of
from evalspark.render.text import bullets, table_text, wrap
from evalspark.render.words import Glossary

if TYPE_CHECKING:
    from evalspark.io.store.snapshot import Snapshot

MOST_RUNS = 1000
_MOST_MODELS = 12
_TEXT_RUNS = 30


@dataclass(frozen=True)
class Trend:
    """The runs of one task, oldest first. `values` is keyed by run, model and metric.

    failures: how many tests failed, by run, model, requirement and metric.
    units: what the latest run counts as independent, by model.
    searches: for shifts of the main metric in every slice, and then of the others in all rows.
    renamed: for a model that those follow under a later name, that name.
    shifted: the models that differ from their reference in the latest run, as a column may.
    """

    outline: Outline
    glossary: Glossary
    runs: list[str]
    models: list[str]
    values: dict[tuple[str, str, str], MetricValue]
    notes: list[str]
    failures: Mapping[tuple[str, str, str, str], int]
    units: Mapping[str, str]
    searches: Sequence[Shifts]
    renamed: Mapping[str, str]
    shifted: Sequence[str] = ()

    @property
    def metrics(self) -> list[str]:
        """The main metric, then the others that some run has."""
        main, *others = dict.fromkeys((*self.outline.trends.metrics, "rows"))
        defined = {key[2] for key, estimate in self.values.items() if estimate.value is not None}
        return [main, *(metric for metric in others if metric in defined)]

    @property
    def title(self) -> str:
        return f"{self.outline.title}: {f.plural(len(self.runs), 'run')}"

    def series(self, model: str, metric: str) -> list[MetricValue]:
        absent = MetricValue(self.glossary[metric])
        return [self.values.get((run, model, metric), absent) for run in self.runs]

    @cached
    def shifts(self) -> list[list[Row]]:
        """Those of each search. A metric that all models share is told for one of them."""
        return distinct_rows(self.searches, self.outline.trends.shared)

    def shifts_of(self, model: str) -> list[Row]:
        """Worst first, and those of the main metric before the others."""
        name = self.renamed.get(model, model)
        return [row for rows in self.shifts for row in rows if row["model"] == name]


def trend_of(
    snapshot: "Snapshot",
    overall: pa.Table,
    outline: Outline,
    searches: Sequence[Shifts],
    renamed: Mapping[str, str],
    notes: Sequence[str],
) -> Trend:
    """`overall` has the runs' rows of `metrics` that are about all rows."""
    runs, glossary, notes = snapshot.runs, searches[0].glossary, list(notes)
    followed = ArrowTable(overall).where({"metric": [*outline.trends.metrics, "rows"]})
    values = {
        (row["run_id"], row["model"], row["metric"]): MetricValue.of(glossary[row["metric"]], row)
        for row in followed.collect().to_pylist()
    }
    models = list(dict.fromkeys(model for run in runs[::-1] for model in run.info.models))
    latest = ArrowTable(overall).where({"run_id": runs[-1].run_id})
    most, which, noun = _MOST_MODELS, "latest", "model"
    if outline.overview:  # a line each, so no more than there are colours
        models = worst_models(models, latest.collect(), glossary[outline.main])
        most, which, noun = min(outline.overview.most, len(PALETTE)), "worst", outline.overview.noun
    if len(models) > most:
        notes.append(f"These are the {which} {most} of {f.plural(len(models), noun)}.")
    failures = Counter[Any]()
    if any("checks" in run.tables for run in runs):
        failed = snapshot.table("checks").where({"passed": False}).collect(MOST_ROWS)
        columns = failed.select(["run_id", "model", "check", "metric"]).to_pydict().values()
        failures.update(zip(*columns, strict=True))
    settings, sizes = runs[-1].info.settings, latest.where({"metric": list(UNIT_METRICS)})
    units = {
        model: independent_units(settings, sizes.where({"model": model}).collect().to_pylist())
        for model in models[:most]
    }
    run_ids = [run.run_id for run in runs]
    flagged = latest.where({"metric": "shifted", "value": 1.0}).collect()["model"].to_pylist()
    trend = Trend(
        outline, glossary, run_ids, models[:most], values, notes, failures, units, searches, renamed
    )
    return replace(trend, shifted=[model for model in models if model in flagged])


def trends_text(trends: Sequence[Trend]) -> str:
    blocks = []
    for trend in trends:
        lines = [trend.title, *map(wrap, trend.notes), bullets(_findings(trend))]
        blocks.append("\n".join(filter(None, lines)))
        metrics = trend.metrics[: trend.outline.trends.most_in_text]
        blocks += map(table_text, _shift_tables(trend))
        blocks += [
            table_text(_table(trend, m, metrics, _TEXT_RUNS), _TEXT_RUNS) for m in trend.models
        ]
        blocks += [table_text(table) for table in _failed_checks(trend)]
    return "\n\n".join(blocks)


def trends_page(trends: Sequence[Trend], title: str | None = None) -> str:
    parts = []
    for trend in trends:
        tables = [_table(trend, model, trend.metrics) for model in trend.models]
        main, *others = (_chart(trend, metric) for metric in trend.metrics)
        # The main chart has the shifts of all rows, unless it leaves their model out.
        apart = [r for r in trend.shifts[0] if r["part"].columns or r["model"] not in trend.models]
        shifts = [*trend.searches[0].charts(apart), *_shift_tables(trend)]
        section = Section("", [main, *shifts, *others, *_failed_checks(trend), *tables])
        parts.append((trend, _findings(trend), section))
    runs = f.plural(sum(len(trend.runs) for trend in trends), "run")
    return str(markup.render("trends.html", title=title or f"Metrics over {runs}", parts=parts))


def _findings(trend: Trend) -> list[Finding]:
    metric, main, calm = trend.metrics[0], trend.searches[0], None
    words = trend.glossary[metric]
    if main.searched:
        where = "for all rows or any slice" if main.result.info.slicings else "for all rows"
        lead = f"The {words.in_sentence} has not shifted {where}."
        calm = Finding(lead, "It moves no more than these runs usually vary.")
    sentences = shift_findings(trend.searches, trend.shifts, calm)
    if trend.shifted:  # a PSI that has been high from the first run on has no shift
        which = f.listed(list(map(name, trend.shifted)), 3)
        lead = f"In run {name(trend.runs[-1])}, there is a clear shift from the reference:"
        sentences.insert(int(sentences[:1] != [calm]), Finding(lead, f"{which}.", alarming=True))
    for model in trend.models:
        latest = trend.series(model, metric)[-1]
        if (trend.runs[-1], model, metric) not in trend.values:
            continue
        lead = f"In run {name(trend.runs[-1])}, the {words.in_sentence} of {name(model)} is"
        if latest.value is None:
            sentences.append(Finding(f"{lead} undefined.", f"The reason: {latest.note}.", True))
            continue
        on_units = f", on {trend.units[model]}" if trend.units[model] else ""
        sentences.append(Finding(f"{lead} {latest.with_uncertainty}{on_units}."))
    failing = {run for run, *_ in trend.failures}
    if failed := [run for run in trend.runs[::-1] if run in failing]:
        lead = f"Checks failed in {len(failed):,} of {f.plural(len(trend.runs), 'run')}:"
        names = f.listed(list(map(name, failed)), 3)
        sentences.append(Finding(lead, f"{names}.", failed[0] == trend.runs[-1]))
    return sentences


def _shift_tables(trend: Trend) -> list[DisplayTable]:
    tables = map(Shifts.table, trend.searches, trend.shifts)
    return [table for table in tables if table]


def _failed_checks(trend: Trend) -> list[DisplayTable]:
    places = {run: place for place, run in enumerate(trend.runs)}
    rows = [
        {"run": run, "model": model, "check": check, "count": count}
        for (run, model, check, _), count in sorted(trend.failures.items())
    ]
    rows.sort(key=lambda row: -places[str(row["run"])])
    columns: list[Column] = [
        ("Run", "run", name),
        ("Requirement", "check", plain),
        ("Model", "model", name),
        ("Failed tests", "count", f.count),
    ]
    table = table_of("Failed checks, latest run first", rows, columns)
    return [table] if table else []


def _table(trend: Trend, model: str, metrics: list[str], shown: int = MOST_RUNS) -> DisplayTable:
    columns = (*(metric for metric in metrics if metric != "rows"), "rows")
    series = [trend.series(model, metric) for metric in columns]
    failed = {run for run, whose, *_ in trend.failures if whose == model}
    shifts = trend.shifts_of(model)
    rows, marked = list[list[str]](), set[int]()
    for place, run in reversed(list(enumerate(trend.runs))):
        if any((run, model, metric) in trend.values for metric in columns):
            first, *rest = (values[place] for values in series)
            remarks = ["FAILED a check"] if run in failed else []
            begun = [shift for shift in shifts if shift["since"] == run]
            if begun:
                remarks.append(_remark(trend, begun))
            if run in failed or "worse" in map(trend.searches[0].verdict, begun):
                marked.add(len(rows))
            rows.append(
                [name(run), first.with_interval, *(e.text for e in rest), ", ".join(remarks)]
            )
    header = ["Run", *(trend.glossary[metric].title for metric in columns), "Remarks"]
    note = "A remark names a shift that begins with that run."
    if not any(row[-1] for row in rows[:shown]):
        header, rows, note = header[:-1], [row[:-1] for row in rows], ""
    title, texts = f"{name(model)}, latest run first", (0, len(columns) + 1)
    table = DisplayTable(title, header, rows, note, texts, frozenset(marked), folded=len(rows) > 15)
    table.deciding, table.script_data = (header[1], "Remarks"), {"model": model}
    return table


def _remark(trend: Trend, shifts: Sequence[Row]) -> str:
    first, *others = shifts
    text = f"{trend.glossary[first['metric']].in_sentence} {trend.searches[0].verdict(first)}"
    if first["part"].columns:
        text += f" for {first['part'].label}"
    return f"{text}, and {len(others):,} more" if others else text


def _chart(trend: Trend, metric: str) -> marks.Chart:
    layers: list[marks.Mark] = []
    read_lines: list[tuple[str, str, list[MetricValue]]] = []
    y_values, many, charted = [], len(trend.runs) > MANY_PERIODS, trend.metrics
    jumps: list[np.ndarray] = [np.empty((2, 0))]
    misses: list[np.ndarray] = [np.empty(0)]
    plan, words = trend.outline.trends, trend.glossary[metric]
    shared = metric in ("rows", *plan.shared) and len(trend.models) > 1
    for index, model in enumerate(trend.models):
        value, low, high = figures = ends(trend.series(model, metric))
        if np.isnan(value).all():
            continue
        y_values.append(figures)
        # Side by side, so that the models' intervals do not hide each other.
        shift = 0 if shared else 0.3 * ((index + 0.5) / len(trend.models) - 0.5)
        at = np.arange(len(trend.runs)) + shift
        colour = marks.INK if shared else marks.colour(index)
        label = "" if shared else f.shorten(name(model), 60)
        layers.append(marks.Line(at, value, label, colour, marks.dash(index), 1.6))
        layers.append(marks.segments(at, low, at, high, colour, width=0.4 if many else 1.2))
        layers.append(marks.Dots(at, value, "", colour, size=3 if many else 6))
        if not (shared and read_lines):
            read_lines.append((label, colour, trend.series(model, metric)))
        starts = [
            row["since"]
            for row in trend.shifts_of(model)
            if row["metric"] == metric and not row["part"].columns
        ]
        moved = np.isin(trend.runs, starts) & ~np.isnan(value)
        # A requirement on a metric that has no chart is marked on the first.
        failed = {
            run
            for run, whose, _, tested in trend.failures
            if whose == model and metric == (tested if tested in charted else charted[0])
        }
        jumps.append(np.stack([at, value])[:, moved])
        misses.append(at[np.isin(trend.runs, list(failed))].round())
    has_intervals = any(np.isfinite(figures[1]).any() for figures in y_values)
    is_main = metric == trend.metrics[0]
    x = period_axis("run", trend.runs)
    y = metric_axis(words, [0] if metric in ("rows", *plan.from_zero) else [], *y_values)
    caption = "Upright strokes are 95% intervals." if has_intervals else ""
    if len(places := np.unique(np.concatenate(misses))):
        low, high = np.full(len(places), y.low), np.full(len(places), y.high)
        strokes = marks.segments(places, low, places, high, marks.ALARM, "A check failed", 1.2)
        layers.append(replace(strokes, dash="dotted"))
    if (ringed := np.hstack(jumps)).size:
        layers.insert(0, rings(ringed[0], ringed[1], len(trend.runs)))
    read = readings(np.arange(len(trend.runs)), list(map(name, trend.runs)), read_lines)
    return marks.Chart(words.title, x, y, layers, caption, wide=is_main, readings=read)
