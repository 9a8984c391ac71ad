"""The charts that every task has, by slice and over time, and the parts that tasks share."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from typing import Any

import numpy as np

from evalspark.render import formats as f
from evalspark.render import marks, slices
from evalspark.render.data import MetricValue, Slice, View
from evalspark.render.marks import Axis, Band, Blank, Chart, Dots, Figure, Line, Mark, Readings
from evalspark.render.tables import name
from evalspark.render.words import MetricWords

MOST_SLICES = 25
MOST_LINES = len(marks.PALETTE)
_MOST_DOTS = 400
_MOST_READ_INTERVALS = 2000
Series = list[tuple[Slice, MetricValue]]


def model_line(view: View, x: object, y: object, detail: str = "", width: float = 2.0) -> Line:
    label = f"{view.name} ({detail})" if detail else view.name
    return Line(x, y, label, view.colour, marks.dash(view.index), width)


def model_bands(views: Sequence[View], ends: Callable[[View], Iterable[Any]]) -> list[Band]:
    """The intervals along each model's line, whose x, lower and upper `ends` are given.

    More than two would hide each other, so then only the first model has them.
    """
    shown = views if len(views) <= 2 else views[:1]
    bands: list[Band] = []
    for view in shown:
        x, low, high = ends(view)
        band = Band(x, low, high, "" if bands else "95% interval", view.colour)
        if band.points.shape[1] > 1:
            bands.append(band)
    return bands


def profit_marks(views: Sequence[View], curves: Iterable[Any], x: Axis) -> list[Mark]:
    """Each model's curve, given as depths and profits, with its peak and the line of no profit."""
    lines = [
        model_line(v, depth, profit, f"best {v['max_profit'].text} at {v['max_profit_depth'].text}")
        for v, (depth, profit) in zip(views, curves, strict=True)
    ]
    depths, peaks = ([view.value(m) for view in views] for m in ("max_profit_depth", "max_profit"))
    dots = np.array([depths, peaks], float)
    dots = dots[:, ~(dots[0] > x.high)]
    return [
        *lines,
        marks.level(0, x, dash="solid"),
        Dots(dots[0], dots[1], "Most profitable cut-off"),
    ]


def blank(title: str, view: View, metric: str) -> Blank:
    """What stands in for a chart whose metric is undefined, with the metric's note as reason."""
    return Blank(title, f"Not drawn: {view[metric].note or 'it is undefined here'}.")


def metric_axis(words: MetricWords, *values: object) -> Axis:
    return marks.fitted(words.title, *values, write=tick_format(words))


def tick_format(words: MetricWords) -> Callable[[float], str] | None:
    """For an axis in the unit in which the metric is written."""
    if words.write is f.points:
        return lambda tick: f"{tick * 100:.4g} pt"
    return f.depth if words.write is f.percent else None


def interval_marks(figures: np.ndarray, colour: str, label: str = "") -> list[Mark]:
    """A dot and a stroke on each row of a `row_axis`. `figures` has the three rows of `ends`."""
    value, low, high = figures
    at = -np.arange(len(value))
    interval = "95% interval" if np.isfinite(low).any() else ""
    return [Dots(value, at, label, colour), marks.segments(low, at, high, at, colour, interval)]


def ends(estimates: Sequence[MetricValue]) -> np.ndarray:
    """Three rows: the values, and the lower and upper ends of their intervals."""
    return np.array([(e.value, e.ci_low, e.ci_high) for e in estimates], float).reshape(-1, 3).T


def readings(
    x: Any, periods: Sequence[str], lines: Sequence[tuple[str, str, Sequence[MetricValue]]]
) -> Readings:
    """Each line has a label, a colour and a value for each period. Very many lose the intervals."""
    is_short = len(periods) * len(lines) <= _MOST_READ_INTERVALS
    texts = [
        (label, colour, [each.with_interval if is_short else each.text for each in values])
        for label, colour, values in lines
    ]
    return Readings(x, periods, texts)


def by_slice(view: View, metric: str, slicings: slices.Slicings, most: int = MOST_SLICES) -> Figure:
    """One metric with a row for each slice, worst first. A slicing by time gets a line."""
    content, words = view.content, view.words(metric)
    if len(slicings) == 1 and slices.time_column(content, slicings[0]):
        return over_time([view], metric, slicings[0])
    by = f.listed([name(" x ".join(columns)) for columns in slicings])
    title = f"{words.title} by {by}"
    ranked = slices.listed(content, view.model, metric, slicings, most)
    rows = [(part, estimate) for part, estimate in ranked if estimate.value is not None]
    if not rows:
        return Blank(title, f"Not drawn: {words.in_sentence} is undefined in every slice.")
    names = [part.value_label if len(slicings) == 1 else part.label for part, _ in rows]
    figures = ends([estimate for _, estimate in rows])
    overall = None if words.is_total else view.value(metric)
    y = marks.row_axis(names)
    layers = interval_marks(figures, view.colour, view.name)
    if overall is not None:
        layers.append(marks.upright(overall, y, f"All rows ({view[metric].text})"))
    total = slices.slice_count(content, slicings)
    caption = "Small slices vary a lot by chance, so mind their size before drawing conclusions."
    sorting = "" if slices.are_ordered(content, slicings) else f", {words.worst} first"
    if len(rows) < len(ranked):
        title += f"{sorting} ({total - len(rows):,} undefined)"
    elif total > len(rows):
        title += f": the {words.worst} {len(rows)} of {total:,}"
    else:
        title += sorting
    x = metric_axis(words, figures, [overall])
    return Chart(title, x, y, layers, caption, wide=True)


def over_time(
    views: Sequence[View],
    metric: str,
    columns: tuple[str, ...],
    most: int = MOST_LINES,
    first: Collection[Any] = (),
) -> Figure:
    """A line for each model, or, if other columns cross the time, for their largest slices.

    first: the keys of slices that get a line however small they are.
    """
    view = views[0]
    content, words = view.content, view.words(metric)
    clock = columns.index(slices.time_column(content, columns))
    title = f"{words.title} by {name(' x '.join(columns))}"
    if len(columns) == 1:
        colours = range(len(views)) if content.outline.overview else [v.index for v in views]
        lines = [
            (v.name, colour, slices.in_time_order(content, v.model, metric, columns))
            for v, colour in zip(views, colours, strict=True)
        ]
    else:
        lines, total = _crossed(view, metric, columns, clock, most, first)
        if total > len(lines):
            title += f": {'' if first else 'the largest '}{len(lines)} of {total:,} lines"
    times = {
        slices.moment(part.values[clock]): part.values[clock]
        for _, _, series in lines
        for part, _ in series
        if part.values[clock] is not None
    }
    values = [estimate.value for _, _, series in lines for _, estimate in series]
    if not times or all(value is None for value in values):
        return Blank(title, f"Not drawn: {words.in_sentence} is undefined in every period.")
    places, periods = _time_places(times, content.info.settings.get("timezone"))
    x, read_lines = _time_axis(name(columns[clock]), places, periods), []
    layers: list[Mark] = []
    y_values, undefined = [], 0
    for place, (label, index, series) in enumerate(lines):
        dated = [(p.values[clock], e) for p, e in series if p.values[clock] is not None]
        at = np.array([(slices.moment(when) - min(times)).total_seconds() for when, _ in dated])
        at += -x.low * 0.5 * ((place + 0.5) / len(lines) - 0.5)  # so that no stroke hides another
        value, low, high = ends([estimate for _, estimate in dated])
        colour, many = marks.colour(index), len(times) > 60
        layers.append(marks.Line(at, value, label, colour, marks.dash(index), 1.0 if many else 1.6))
        if len(columns) == 1:  # crossed, they would hide the lines
            layers.append(marks.segments(at, low, at, high, colour, width=0.4 if many else 1.2))
            y_values += [low, high]
        gaps = np.isnan(np.r_[np.nan, value, np.nan])
        dotted = (gaps[:-2] & gaps[2:]) | (len(times) <= _MOST_DOTS)  # a lone point has no line
        layers.append(marks.Dots(at[dotted], value[dotted], "", colour, size=3 if many else 6))
        y_values.append(value)
        undefined += int(np.isnan(value).sum())
        by_moment, absent = {slices.moment(when): e for when, e in dated}, MetricValue(words)
        read_lines.append((label, colour, [by_moment.get(each, absent) for each in sorted(times)]))
    if len(views) == 1 and not words.is_total and (overall := view.value(metric)) is not None:
        layers.append(marks.level(overall, x, f"All rows ({view[metric].text})"))
        y_values.append(np.array([overall]))
    notes = []
    if any(isinstance(m, Line) and not m.label and np.isfinite(m.y).any() for m in layers):
        notes.append("Upright strokes are 95% intervals.")
    if undefined:
        notes.append(f"{words.title} is undefined at {f.plural(undefined, 'point')}.")
    y = metric_axis(words, [0] if words.is_total else [], *y_values)
    read = readings(places, periods, read_lines)
    return Chart(title, x, y, layers, " ".join(notes), wide=True, readings=read)


def _crossed(
    view: View, metric: str, columns: tuple[str, ...], clock: int, most: int, first: Collection[Any]
) -> tuple[list[tuple[str, int, Series]], int]:
    """A line for each of the largest slices that cross the time column, and how many there are."""

    def split(of: str) -> dict[Any, Series]:
        lines: dict[Any, Series] = {}
        for part, estimate in slices.in_time_order(view.content, view.model, of, columns):
            lines.setdefault(part.without(columns[clock]).key, []).append((part, estimate))
        return lines

    lines, sizes = split(metric), split("rows")
    size = {key: sum(rows.value or 0 for _, rows in sizes.get(key, ())) for key in lines}
    in_order = sorted(lines, key=lambda key: (key in first, size[key]), reverse=True)
    largest = [lines[key] for key in in_order[:most]]
    labels = [f.shorten(each[0][0].without(columns[clock]).value_label, 40) for each in largest]
    return list(zip(labels, range(len(largest)), largest, strict=True)), len(lines)


def _time_places(times: dict[datetime, Any], zone: str | None) -> tuple[np.ndarray, list[str]]:
    """Each period's name, and its seconds since the first, so that one without rows is a gap."""
    moments = sorted(times)
    at = np.array([(moment - moments[0]).total_seconds() for moment in moments])
    local_times = [f.in_zone(times[moment], zone) for moment in moments]
    texts = [f"{v:%Y-%m-%d %H:%M}" if isinstance(v, datetime) else str(v) for v in local_times]
    if all(text.endswith(" 00:00") for text in texts):
        texts = [text.removesuffix(" 00:00") for text in texts]
    return at, texts


def _time_axis(label: str, at: np.ndarray, texts: list[str]) -> Axis:
    targets = np.linspace(0, at[-1], 3 if len(texts[0]) <= 10 else 2)  # as many as fit a phone
    nearest = [int(np.abs(at - place).argmin()) for place in targets]
    inner = [
        i for i, place in zip(nearest, targets, strict=True) if abs(at[i] - place) <= at[-1] / 20
    ]
    ticks = inner
    margin = 0.6 * np.diff(at).min() if len(at) > 1 else 1.0
    return Axis(label, -margin, at[-1] + margin, names={round(at[i]): texts[i] for i in ticks})
