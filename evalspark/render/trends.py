"""Metrics over the runs in a folder, as text or as a page."""

from statistics import median

import numpy as np
from pyspark.sql import SparkSession

from evalspark.render import formats as f
from evalspark.render import markup, words
from evalspark.render.charts import marks
from evalspark.render.charts.intervals import ends, metric_axis
from evalspark.render.findings.finding import Finding, qualified
from evalspark.render.grids.grid import Grid, name
from evalspark.render.runs import Trend, read_trends
from evalspark.render.sections import Section
from evalspark.render.slices import lower_is_better
from evalspark.render.text import grid_text, wrap

_TEXT_RUNS = 30


def trends_text(spark: SparkSession, path: markup.PathLike) -> str:
    blocks = []
    for trend in read_trends(spark, path):
        sentences = [wrap(f"* {finding.text}", "  ") for finding in _findings(trend)]
        blocks.append("\n".join([trend.title, *map(wrap, trend.notes), *sentences]))
        blocks += [grid_text(_grid(trend, m, trend.metrics[:3]), _TEXT_RUNS) for m in trend.models]
    return "\n\n".join(blocks)


def trends_html(
    spark: SparkSession, path: markup.PathLike, out: markup.PathLike | None = None
) -> str:
    markup.require_libraries()
    file = None if out is None else markup.local_file(out)
    parts = []
    for trend in read_trends(spark, path):
        grids = [_grid(trend, model, trend.metrics) for model in trend.models]
        charts = [_chart(trend, metric) for metric in trend.metrics]
        parts.append((trend, _findings(trend), Section("", [*charts, *grids])))
    runs = f.plural(sum(len(trend.runs) for trend, _, _ in parts), "run")
    page = str(markup.render("trends.html", title=f"Metrics over {runs}", parts=parts))
    if file is not None:
        markup.save(page, file)
    return page


def _findings(trend: Trend) -> list[Finding]:
    metric, found = trend.metrics[0], []
    for model in trend.models:
        *earlier, latest = trend.series(model, metric)
        if (trend.runs[-1], model, metric) not in trend.values:
            continue
        lead = f"In run {name(trend.runs[-1])}, the {words.in_sentence(metric)} of {name(model)} is"
        if latest.value is None:
            found.append(Finding(f"{lead} undefined.", f"The reason: {latest.note}.", True))
            continue
        detail, worse = "", False
        if values := [estimate.value for estimate in earlier if estimate.value is not None]:
            usual = median(values)
            detail = f"The median of {f.plural(len(values), 'earlier run')} is "
            detail += words.format_of(metric)(usual)
            if latest.ci_low is not None and latest.ci_high is not None:
                inside = latest.ci_low <= usual <= latest.ci_high
                worse = not inside and (latest.value > usual) == lower_is_better(trend.task, metric)
                verdict = "worse" if worse else "better"
                detail += (
                    ", within that interval" if inside else f", so this run is clearly {verdict}"
                )
            detail += "."
        found.append(Finding(f"{lead} {qualified(latest)}.", detail, worse))
    return found


def _grid(trend: Trend, model: str, metrics: list[str]) -> Grid:
    main, *others = (*(metric for metric in metrics if metric != "rows"), "rows")
    rows = [
        [name(run), first.with_interval, *(estimate.text for estimate in rest)]
        for run, first, *rest in zip(
            trend.runs, *(trend.series(model, m) for m in (main, *others)), strict=True
        )
        if (run, model, "rows") in trend.values
    ]
    header = ["Run", *map(words.title, (main, *others))]
    return Grid(f"{name(model)}, latest run first", header, rows[::-1], folded=len(rows) > 15)


def _chart(trend: Trend, metric: str) -> marks.Chart:
    drawn: list[marks.Mark] = []
    seen, many = [], len(trend.runs) > 60
    shared = metric in ("rows", "prevalence") and len(trend.models) > 1
    for index, model in enumerate(trend.models):
        value, low, high = found = ends(trend.series(model, metric))
        if np.isnan(value).all():
            continue
        seen.append(found)
        # Side by side, so that the models' intervals do not hide each other.
        shift = 0 if shared else 0.3 * ((index + 0.5) / len(trend.models) - 0.5)
        at = np.arange(len(trend.runs)) + shift
        colour = marks.INK if shared else marks.colour(index)
        label = "" if shared else f.shorten(name(model), 60)
        drawn.append(marks.Line(at, value, label, colour, marks.dash(index), 1.6))
        drawn.append(marks.segments(at, low, at, high, colour, width=0.4 if many else 1.2))
        drawn.append(marks.Dots(at, value, "", colour, size=3 if many else 6))
    has_intervals = any(np.isfinite(found[1]).any() for found in seen)
    is_main = metric == trend.metrics[0]
    longest = min(max(map(len, trend.runs)), 16)
    x = marks.categories("Run", [f.shorten(run, 16) for run in trend.runs], 36 // (longest + 2))
    y = metric_axis(metric, [0] if metric in ("rows", "prevalence", "psi") else [], *seen)
    caption = "Upright strokes are 95% intervals." if has_intervals else ""
    return marks.Chart(words.title(metric), x, y, drawn, caption, wide=is_main)
