"""Whom to act on and what it earns: response, lift and profit by depth."""

from collections.abc import Sequence

import numpy as np

from evalspark.core.arguments import number
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import blank, model_bands, model_line, profit_marks
from evalspark.render.data import View, numbers
from evalspark.render.marks import INK, Axis, Band, Bars, Blank, Chart, Figure, Line, Mark
from evalspark.render.tables import name
from evalspark.tasks.binary.view import cutoffs, zoom

_CURVE = "cumulative_response"


def depth_axis(views: Sequence[View], reach: float = 1.0) -> marks.Axis:
    labels = {cutoffs.depth_label(view) for view in views}
    mixed = f"Share {cutoffs.terms_of(views[0]).acted}, likeliest first"
    return marks.share_axis(labels.pop() if len(labels) == 1 else mixed, reach)


def cumulative_response(views: Sequence[View]) -> Figure:
    title, first = "Cumulative response", views[0]
    prevalence = first.value("prevalence")
    if not prevalence:
        return blank(title, first, "perfect_lift")
    layers: list[Mark] = [
        model_line(view, [0, *view.column(_CURVE, "depth")], [0, *view.column(_CURVE, _CURVE)])
        for view in views
    ]
    layers += model_bands(views, _response_band)
    layers.append(Line([0, prevalence, 1], [0, 1, 1], "Perfect model", INK, "dotted", 1.2))
    layers.append(marks.diagonal("Random"))
    positives = cutoffs.terms_of(first).positives
    return Chart(
        title,
        depth_axis(views),
        marks.share_axis(f"Share of all {positives} found"),
        layers,
        f"How many of the {positives} you reach by going this far down the ranked list.",
        marks.Marker("depth", "recall"),
    )


def _response_band(view: View) -> np.ndarray:
    return np.array([view.column(_CURVE, "depth"), *view.interval_columns(_CURVE)])


def _checked(depth: float | None) -> float | None:
    return None if depth is None else number("depth", depth, 1e-9, 1)


def _lift_curve(view: View, reach: float) -> np.ndarray:
    """Whole percents are too coarse for the top of the list, whose very first rows are noise."""
    table = _CURVE if reach > zoom.WIDEST else "thresholds"
    curve = zoom.up_to(reach, view.column(table, "depth"), view.column(table, "lift"))
    return curve[:, curve[0] >= reach / 100]


def _lift_band(view: View, reach: float) -> np.ndarray:
    top = np.array([view.column("top_lift", "depth"), *view.interval_columns("top_lift", _CURVE)])
    is_finer = (top[0] < 0.01) & (reach <= zoom.WIDEST) & (top[0] >= reach / 100)
    depth, low, high = np.hstack([top[:, is_finer], _response_band(view)])
    return zoom.up_to(reach, depth, low / depth, high / depth)


def lift(views: Sequence[View], depth: float | None = None) -> Figure:
    if not views[0].value("prevalence"):
        return blank("Lift", views[0], "perfect_lift")
    reach = _checked(depth) or zoom.for_positives(views[0])
    x, curves = depth_axis(views, reach), [_lift_curve(view, reach) for view in views]
    layers = [model_line(view, *curve) for view, curve in zip(views, curves, strict=True)]
    lifts = [curve[1] for curve in curves]
    bands = model_bands(views, lambda view: _lift_band(view, reach))
    return Chart(
        "Lift",
        x,
        marks.fitted("Times better than random", 0, 1, *lifts, *(band.high for band in bands)),
        [*layers, *bands, marks.level(1, x, "Random")],
        f"How many times more {cutoffs.terms_of(views[0]).positives} you reach than by picking the "
        "same number of rows at random.",
        marks.Marker("depth", "lift"),
    )


def profit(views: Sequence[View], depth: float | None = None) -> Figure:
    first, reach = views[0], _checked(depth) or zoom.for_profit(views)
    curves = [
        zoom.up_to(reach, view.column("profit", "depth"), view.column("profit", "profit"))
        for view in views
    ]
    bands = profit_bands(views, reach)
    heights = [*(values for _, values in curves), *(band.points[1:] for band in bands)]
    x, y = depth_axis(views, reach), marks.fitted("Total profit", 0, *heights)
    layers, lines = [*profit_marks(views, curves, x), *bands], list[Line]()
    limits = first.settings["profit"]
    if (capacity := limits.get("capacity")) is not None:
        label = f"Capacity ({f.count(capacity)})"
        lines += _limit_lines(views, "contacts", capacity, y, label, "dashed")
    if (budget := limits.get("budget")) is not None:
        lines += _limit_lines(views, "cost", budget, y, f"Budget ({f.money(budget)})", "dotted")
    layers += [line for line in lines if line.x[0] <= reach]
    return Chart("Profit", x, y, layers, profit_caption(first), marks.Marker("depth", "profit"))


def profit_bands(views: Sequence[View], reach: float) -> list[Band]:
    def ends(view: View) -> np.ndarray:
        return zoom.up_to(reach, view.column("profit", "depth"), *view.interval_columns("profit"))

    return model_bands(views, ends)


def profit_caption(view: View) -> str:
    return f"The profit from {cutoffs.terms_of(view).acting} everybody down to this depth."


def _limit_lines(
    views: Sequence[View], column: str, limit: float, y: Axis, label: str, dash: marks.Dash
) -> list[Line]:
    """Where `column` reaches its limit: one line if the models agree, and else one for each.

    They differ when rows have their own costs, since each model takes the rows in its own order.
    """
    depths = {
        view: float(np.interp(limit, spent, view.column("profit", "depth")))
        for view in views
        if len(spent := view.column("profit", column)) and limit < spent[-1]
    }
    if len(depths) == len(views) and np.allclose(list(depths.values()), depths[views[0]]):
        return [marks.upright(depths[views[0]], y, label, dash, INK)]
    return [
        marks.upright(depth, y, f"{label} for {view.name}", dash, view.colour)
        for view, depth in depths.items()
    ]


def value(views: Sequence[View]) -> Figure:
    title, column = "Value found", views[0].settings.get("value")
    if not column:
        return Blank(title, "Not drawn: it needs value=.")
    if not np.isfinite(views[0].column("lift", "cumulative_value")).any():
        return Blank(title, "Not drawn: the positives have no value here.")
    groups = [
        sorted([*v.rows("top_lift"), *v.rows("lift")], key=lambda row: row["depth"]) for v in views
    ]
    positives = cutoffs.terms_of(views[0]).positives
    shares = [[0, *numbers(rows, "cumulative_value")] for rows in groups]
    layers: list[Mark] = [
        model_line(view, [0, *numbers(rows, "depth")], curve)
        for view, rows, curve in zip(views, groups, shares, strict=True)
    ]
    return Chart(
        title,
        depth_axis(views),
        marks.fitted(f"Share of {name(column)} found", 0, 1, *shares, write=f.depth, pad=0),
        [*layers, marks.diagonal("Random")],
        f"The same as the cumulative response, with each of the {positives} counted by its amount.",
    )


def top_lift(views: Sequence[View]) -> Figure:
    title, positives = "The very top of the list", cutoffs.terms_of(views[0]).positives
    if not views[0].value("prevalence"):
        return blank(title, views[0], "perfect_lift")
    depths = views[0].column("top_lift", "depth")
    at, width, layers = np.arange(len(depths)) - 0.4, 0.8 / len(views), list[Mark]()
    recalls = [view.column("top_lift", _CURVE) for view in views]
    for place, (view, shares) in enumerate(zip(views, recalls, strict=True)):
        left = at + place * width
        layers.append(Bars(left, left + width * 0.94, shares, view.name, view.colour))
    return Chart(
        title,
        marks.categories(depth_axis(views).label, [f.depth(depth) for depth in depths]),
        marks.fitted(f"Share of all {positives} found", 0, *recalls, write=f.depth),
        layers,
        f"With so few {positives}, what matters happens within the first tenth.",
    )


def groups(view: View) -> Figure:
    rate, terms = view.column("lift", "response_rate"), cutoffs.terms_of(view)
    ends = view.column("lift", "depth")
    starts = np.concatenate([[0], ends[:-1]])
    gap = np.minimum((ends - starts) * 0.08, 0.008)
    x = marks.share_axis(cutoffs.depth_label(view).replace(f"Share {terms.acted}", "Rows ranked"))
    bars = Bars(starts + gap, ends - gap, rate, view.name, view.colour)
    average, middle = view["prevalence"], (starts + ends) / 2
    layers: list[Mark] = [bars]
    low, high = view.interval_columns("lift", "response_rate")
    if np.isfinite(low).any():
        layers.append(marks.segments(middle, low, middle, high, INK, "95% interval", 1.0))
    return Chart(
        f"{terms.rate} by group",
        x,
        marks.fitted(terms.rate, 0, rate, high, write=f.depth),
        [*layers, marks.level(average.value or 0, x, f"Average ({average.text})", colour=INK)],
        "With a good model the bars fall steadily from left to right.",
    )
