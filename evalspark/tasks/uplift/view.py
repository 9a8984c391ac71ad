"""The plots and tables of an uplift report, and its outline."""

from collections.abc import Sequence

import numpy as np

from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import blank, model_bands, model_line, profit_marks
from evalspark.render.data import Row, View
from evalspark.render.marks import GREY, INK, Band, Bars, Blank, Chart, Figure, Line, Mark
from evalspark.render.outline import Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.paired import comparison_plot, comparison_table
from evalspark.render.tables import Column, DisplayTable, plain, table_of
from evalspark.tasks.uplift.findings import DIFFERENCE, facts, findings, in_points, printed

_NOISY_DEPTH = 0.02


def _depth_axis(views: Sequence[View], what: str = "Share contacted") -> marks.Axis:
    ends = {"lowest" if view.lowest_first else "highest" for view in views}
    return marks.share_axis(f"{what}, {ends.pop() if len(ends) == 1 else 'best'} score first")


def _curve(view: View, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Depth and a column of `qini_curve`, from 0. Points that lack an arm are left out."""
    depth, values = (np.append(0, view.column("qini_curve", column)) for column in ("depth", name))
    return depth[~np.isnan(values)], values[~np.isnan(values)]


def _bands(views: Sequence[View], name: str, per_contact: bool = False) -> list[Band]:
    def ends_of(view: View) -> list[np.ndarray]:
        depth, ends = view.column("qini_curve", "depth"), view.interval_columns("qini_curve", name)
        if per_contact:
            ends = 100 * ends / view.column("qini_curve", "contacts")
            ends[:, depth < _NOISY_DEPTH] = np.nan
        return [depth, *ends]

    return model_bands(views, ends_of)


def _average(effect: float) -> str:
    return f"Average ({in_points(effect)(effect)})"


def _against_random(
    views: Sequence[View], name: str, metric: str, title: str, label: str, caption: str
) -> Figure:
    if views[0].value("ate") is None:
        return blank(title, views[0], "ate")
    lines = [_curve(view, name) for view in views]
    layers: list[Mark] = [
        model_line(view, *line, f"{view[metric].words.title.split()[0]} {view[metric].text}")
        for view, line in zip(views, lines, strict=True)
    ]
    layers.append(Line([0, 1], [0, lines[0][1][-1]], "Random", GREY, "dashed", 1.2))
    bands = _bands(views, name)
    y = marks.fitted(
        label, 0, *(values for _, values in lines), *(band.points[1:] for band in bands)
    )
    return Chart(title, _depth_axis(views), y, [*layers, *bands], caption)


def qini(views: Sequence[View]) -> Figure:
    caption = (
        "The responses of the treated rows down to this depth, beyond what the controls show they "
        "would have given anyway. The further above the dashed line, the better the ranking."
    )
    label = "Extra responses among the treated"
    return _against_random(views, "qini", "qini", "Qini curve", label, caption)


def uplift(views: Sequence[View]) -> Figure:
    caption = (
        "The responses that contacting everyone down to this depth would cause. Where the curve "
        "falls, a contact puts people off."
    )
    return _against_random(views, "uplift", "auuc", "Uplift curve", "Responses caused", caption)


def toc(views: Sequence[View]) -> Figure:
    title, average = "Effect in the top of the list", views[0].value("ate")
    if average is None:
        return blank(title, views[0], "ate")
    layers: list[Mark] = []
    curves = []
    for view in views:
        depth = view.column("qini_curve", "depth")
        effect = view.column("qini_curve", "uplift") / view.column("qini_curve", "contacts")
        is_steady = depth >= _NOISY_DEPTH
        curves.append(100 * effect[is_steady])
        layers.append(model_line(view, depth[is_steady], curves[-1], f"AUTOC {view['autoc'].text}"))
    x = _depth_axis(views)
    layers.append(marks.level(100 * average, x, _average(average)))
    caption = (
        "The effect among all rows down to this depth. AUTOC is the area between this curve and "
        f"the average. The top {f.depth(_NOISY_DEPTH)} is too noisy to draw."
    )
    bands = _bands(views, "uplift", per_contact=True)
    y = marks.fitted("Uplift, in points", 0, *curves, *(band.points[1:] for band in bands))
    return Chart(title, x, y, [*layers, *bands], caption)


def profit(views: Sequence[View]) -> Figure:
    first, limits = views[0], views[0].settings["profit"]
    if limits is None:
        return Blank("Profit", "Not drawn: it needs profit=.")
    if first.value("max_profit") is None:
        return blank("Profit", first, "max_profit")
    lines = [_curve(view, "profit") for view in views]
    x = _depth_axis(views)
    bands = _bands(views, "profit")
    y = marks.fitted(
        "Profit caused", 0, *(v for _, v in lines), *(band.points[1:] for band in bands)
    )
    layers = [*profit_marks(views, lines, x), *bands]
    everyone, per_contact = first.column("qini_curve", "contacts")[-1], limits["per_contact"]
    if (capacity := limits.get("capacity", everyone)) < everyone:
        label = f"Capacity ({f.count(capacity)})"
        layers.append(marks.upright(capacity / everyone, y, label, colour=INK))
    if "budget" in limits and not isinstance(per_contact, str) and per_contact:
        depth = max(limits["budget"] - limits["fixed"], 0) / per_contact / everyone
        label = f"Budget ({f.money(limits['budget'])})"
        if depth < 1:
            layers.append(marks.upright(depth, y, label, "dotted", INK))
    caption = "What the responses that the contacts cause bring in, less the cost of all contacts."
    return Chart("Profit", x, y, layers, caption)


def _spans(view: View) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Where each group's bar starts, has its middle and ends."""
    ends = view.column("uplift", "depth")
    width = 1 / len(ends)
    gap = min(0.08 * width, 0.008)
    return ends - width + gap, ends - width / 2, ends - gap


def groups(view: View) -> Figure:
    title, average = "Uplift by group", view.value("ate")
    if average is None:
        return blank(title, view, "ate")
    effect, low, high = (100 * view.column("uplift", n) for n in ("uplift", "ci_low", "ci_high"))
    x, has_bar = _depth_axis([view], "Rows ranked"), ~np.isnan(effect)
    left, middle, right = (place[has_bar] for place in _spans(view))
    layers: list[Mark] = [
        Bars(left, right, effect[has_bar], view.name, view.colour, 0.8),
        marks.segments(middle, low[has_bar], middle, high[has_bar], INK, "95% interval"),
        marks.level(0, x, dash="solid"),
        marks.level(100 * average, x, _average(average), colour=INK),
    ]
    caption = "With a good model the bars fall from left to right. Below zero, a contact does harm."
    if not has_bar.all():
        caption += " A group that lacks an arm has no bar."
    y = marks.fitted("Uplift, in points", 0, 100 * average, low, high)
    return Chart(title, x, y, layers, caption)


def response_rates(view: View) -> Figure:
    title = "Response rates by group"
    if view.value("ate") is None:
        return blank(title, view, "ate")
    left, middle, right = _spans(view)
    arms = {
        "treated": (left, middle, "Treated", view.colour),
        "control": (middle, right, "Controls", GREY),
    }
    rates = {arm: np.nan_to_num(view.column("uplift", f"{arm}_response_rate")) for arm in arms}
    return Chart(
        title,
        _depth_axis([view], "Rows ranked"),
        marks.fitted("Response rate", 0, *rates.values(), write=f.depth),
        [Bars(a, b, rates[arm], label, colour) for arm, (a, b, label, colour) in arms.items()],
        "The grey bars show who responds anyway. Only the gap within a pair is due to the contact.",
    )


def groups_table(view: View) -> DisplayTable | None:
    rows = view.rows("uplift")

    def interval(row: Row) -> str:
        return "" if row["note"] else f"{f.points(row['ci_low'])} to {f.points(row['ci_high'])}"

    columns: list[Column] = [
        ("Group", "group", f.count),
        ("Min score", "min_score", f.scores(row["min_score"] for row in rows)),
        ("Treated", "treated", f.count),
        ("Controls", "controls", f.count),
        ("Treated rate", "treated_response_rate", f.percent),
        ("Control rate", "control_response_rate", f.percent),
        ("Uplift", "uplift", f.points),
        ("95% interval", interval, str),
        ("Note", "note", plain),
    ]
    note = "Uplift is the treated response rate minus the controls', in percentage points."
    return table_of("Uplift by group", rows, columns, note, deciding=("Uplift", "95% interval"))


OUTLINE = Outline(
    "Uplift",
    main_metrics=names(
        "qini auuc autoc ate treated_response_rate control_response_rate max_profit "
        "max_profit_depth"
    ),
    slice_metrics=names("qini autoc ate max_profit"),
    in_full=names("max_profit_threshold"),
    write_threshold=printed,
    proper_names=("Qini",),
    heading="The effect of '{treatment}' on '{label}', ranked by {models}",
    facts=(facts,),
    findings=(findings,),
    plots={
        "qini": Plot(qini, "qini_curve", "each"),
        "uplift": Plot(uplift, "qini_curve", "each"),
        "toc": Plot(toc, "qini_curve", "each"),
        "profit": Plot(profit, "qini_curve", "each", on_page=lambda v: v.settings["profit"]),
        "groups": Plot(groups, "uplift"),
        "response_rates": Plot(response_rates, "uplift"),
        "comparison": comparison_plot(DIFFERENCE),
    },
    sections=(
        SectionPlan(
            "Whom does the treatment move?",
            ("profit", "uplift", "groups", "response_rates", groups_table),
        ),
        SectionPlan("Does the ranking beat chance?", ("qini", "toc")),
    ),
    side_by_side=("comparison", comparison_table),
    text_tables=(groups_table,),
    shared_tables=(comparison_table,),
    trends=TrendPlan(
        names("qini autoc max_profit ate treated_share"),
        shared=("ate", "treated_share"),
        from_zero=("treated_share",),
    ),
    column_formats={"count": "contacts"},
    table_order={"qini_curve": ("depth",), "uplift": ("group",)},
)
