"""The page's interactive parts: the form for the amounts, and the control for the cut-off."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.core import profit as profits
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.data import Row, View
from evalspark.render.marks import Chart
from evalspark.render.outline import Panel
from evalspark.tasks.binary.view import advice, cutoffs, targeting, zoom
from evalspark.tasks.binary.view.cutoffs import CutOff
from evalspark.tasks.binary.view.known_scores import known_scores

_SHOWN = {
    **dict.fromkeys(("tp", "fp", "fn", "tn", "selected"), f.count),
    **dict.fromkeys(("depth", "precision", "recall", "accuracy"), f.percent),
    "lift": f.times,
    "profit": f.money,
}
_ALL_STOPS = 10_000  # of the controls of one slice, shared among the models
_MOST_POINTS = 6  # operating points that get a button


@dataclass(frozen=True)
class AmountInput:
    """One input of the form. `stated` is the report's amount: a number, a column's name or None."""

    key: str
    label: str
    stated: Any = None
    low: float | None = 0
    high: float | None = None
    when_empty: str = "0"

    @property
    def column(self) -> str:
        return self.stated if isinstance(self.stated, str) else ""

    @property
    def text(self) -> str:
        return "" if self.column or self.stated is None else f.in_full(float(self.stated))


def amounts(view: View) -> Panel | None:
    """The form for the amounts, beside the chart of the profit."""
    if not view.rows("thresholds"):
        return None
    has_profit = view.has("profit")
    # A slice is shown only where scripts run, and they draw the chart.
    is_drawn = has_profit and not view.slice.columns
    chart = targeting.profit(view.overlaid()) if is_drawn else _empty_chart(view)
    return Panel(
        template=f"{__package__}/amounts.html",
        fields=_fields(view),
        chart=chart,
        has_profit=has_profit,
        has_slices=bool(view.info.slicings),
    )


def _empty_chart(view: View) -> Chart:
    x, y = targeting.depth_axis(view.overlaid()), marks.Axis("Total profit", 0, 1, names={})
    caption = targeting.profit_caption(view)
    return Chart("Profit", x, y, [], caption, marks.Marker("depth", "profit"))


def _fields(view: View) -> list[AmountInput]:
    stated, terms = dict(view.settings.get("profit") or {}), cutoffs.terms_of(view)
    if uncertain := stated and profits.from_settings(stated).uncertain:
        stated["rate"] = float(f"{uncertain.mean:.15g}")
    if "incentive" in stated:
        fields = [
            AmountInput("value", "Value of a customer kept"),
            AmountInput("incentive", "Cost of the incentive"),
            AmountInput("contact", "Cost of each contact"),
            AmountInput("rate", "Mean acceptance rate, 0 to 1", high=1),
        ]
    elif "roi" in stated:
        fields = [
            AmountInput("roi", "Return on a good loan of 1"),
            AmountInput("rate", "Mean share lost on a default, 0 to 1", high=1),
        ]
    elif "tp" in stated:
        fields = [
            AmountInput("tp", "Gain from a true positive", low=None),
            AmountInput("fp", "Gain from a false positive", low=None),
            AmountInput("fn", "Gain from a false negative", low=None),
            AmountInput("tn", "Gain from a true negative", low=None),
        ]
    else:
        gain, cost = ("respondent", "contact") if stated else ("positive selected", "row selected")
        fields = [
            AmountInput("per_response", f"Gain from each {gain}"),
            AmountInput("per_contact", f"Cost of each {cost}"),
        ]
    fields.append(AmountInput("fixed", "Fixed cost"))
    fields.append(AmountInput("capacity", f"Capacity: most to {terms.act}", when_empty="no limit"))
    if fields[0].key == "per_response":
        fields.append(AmountInput("budget", "Budget", when_empty="no limit"))
    return [replace(field, stated=stated.get(field.key)) for field in fields]


def control(view: View) -> Panel | None:
    """The slider for the cut-off. `texts` are its first figures, for a page without scripts."""
    points, named = cutoffs.threshold_rows(view), cutoffs.named(view)
    if not points:
        return None
    operating = list(cutoffs.operating(view).values())
    start = cutoffs.recommended(view) or CutOff("", cutoffs.EVERYBODY, ("depth", "1"), points[-1])
    selected = start.row["tp"] + start.row["fp"]
    total = selected + start.row["fn"] + start.row["tn"]
    accuracy = (start.row["tp"] + start.row["tn"]) / total
    row = {**start.row, "selected": selected, "accuracy": accuracy}
    texts = {key: write(row.get(key)) for key, write in _SHOWN.items()}
    texts |= {"rule": start.rule, "limit": cutoffs.broken_limit(view, row)}
    presets = [cut_off for title, cut_off in named.items() if title != cutoffs.HIGHEST_PROFIT]
    return Panel(
        template=f"{__package__}/control.html",
        texts=texts,
        presets=[*operating[:_MOST_POINTS], *presets],
        terms=cutoffs.terms_of(view),
        has_profit=view.has("profit"),
        curve=_curve(view, points, [*named.values(), *operating]) | {"start": start.typed},
    )


def _curve(view: View, points: list[Row], cut_offs: list[CutOff]) -> dict[str, Any]:
    """What curve.js reads. Its stops are the rows of the `thresholds` table, or some of them."""
    corners = {row["threshold"] for row in view.rows("roc") if row["on_hull"]}
    most = min(max(_ALL_STOPS // len(view.info.models), 600), 2500)
    step = math.ceil(len(points) / most)
    hull_is_whole = len(corners) <= most and _keeps_hull(view, len(corners))
    needed = {points[-1]["threshold"], *(cut_off.row["threshold"] for cut_off in cut_offs)}
    needed |= corners if len(corners) <= most else set()
    stops = [row for i, row in enumerate(points) if i % step == 0 or row["threshold"] in needed]
    scores = [f.in_full(row["threshold"]) for row in stops]
    printed = [cutoffs.printed(view, row["threshold"]) for row in stops]
    skipped = known_scores(view).skipped(stops)
    return {
        "name": view.name,
        "terms": asdict(cutoffs.terms_of(view)),
        "lower": view.lowest_first,
        "float32": known_scores(view).float32,
        "weighted": bool(view.settings.get("weight")),
        "colour": view.colour,
        "dash": marks.dash(view.index),
        "models": len(view.info.models),
        "overlaid": [peer.index for peer in view.overlaid()],
        "beatsChance": advice.against_random(view) > 0,
        "sliced": bool(view.slice.columns),
        "scores": [score.replace("inf", "Infinity") for score in scores],
        "printed": [
            "" if short == score else short for short, score in zip(printed, scores, strict=True)
        ],
        "tp": [_compact(row["tp"]) for row in stops],
        "fp": [_compact(row["fp"]) for row in stops],
        "skipped": "".join(str(int(flag)) for flag in skipped),
        "hullIsWhole": hull_is_whole,
        "exactThresholds": [
            [float(cut_off.typed[1]), _compact(cut_off.row["tp"] + cut_off.row["fp"])]
            for cut_off in cut_offs
            if cut_off.typed[0] == "threshold"
            and math.isfinite(float(cut_off.typed[1]))
            and not cut_off.row.get("error_bound")
        ],
        "exactDepths": _exact_depths(view) if any(skipped) else [],
        **_column_amounts(view, stops),
        "band": _profit_band(view),
        "reach": zoom.for_positives(view),
    }


def _profit_band(view: View) -> list[list[float]]:
    """Depths, each with the interval of the profit there. It holds for the stated amounts only."""
    if not view.has("profit"):
        return []
    points = set()
    for reach in {zoom.for_profit(view.overlaid()), 1.0}:
        for band in targeting.profit_bands([view], reach):
            axes = marks.share_axis("", reach), marks.fitted("", 0, band.points[1:])
            points |= set(map(tuple, band.thinned(*axes).T.tolist()))
    return [[_compact(float(f"{x:.3g}")) for x in point] for point in sorted(points)]


def _keeps_hull(view: View, corners: int) -> bool:
    """Whether the tables surely have every corner of the exact ROC hull.

    When `curves.thinned` drops corners, it still keeps more than 3/8 of its number of points.
    """
    allowed = BinarySettings(points=view.settings.get("points")).points_for(not view.slice.columns)
    return view["roc_auc"].error_bound == 0 and bool(corners <= 0.375 * allowed)


def _exact_depths(view: View) -> list[list[float]]:
    """Depths at which another table knows the positives found, for a reader who types one."""
    positives = view.value("positives") or 0
    rows = [*view.rows("cumulative_response"), *view.rows("top_lift")]
    counts = [(row, (row["cumulative_response"] or 0) * positives) for row in rows]
    counts += [(cut_off.row, cut_off.row["tp"]) for cut_off in cutoffs.operating(view).values()]
    return [
        [row["depth"], _compact(float(f"{tp:.10g}"))]
        for row, tp in counts
        if not row["error_bound"]
    ]


def _column_amounts(view: View, stops: list[Row]) -> dict[str, list[float]]:
    """The parts of each stop's profit and cost that come from columns, and cannot be changed."""
    stated = view.settings.get("profit")
    profit = stated and profits.from_settings(stated)
    if not profit or not profits.amount_columns(profit):
        return {}
    numeric = [term for term in profits.terms(profit) if not isinstance(term[2], str)]
    gains, costs = [], []
    for row in stops:
        fixed = profit.fixed if row["contacts"] > 0 else 0
        from_numbers = sum(sign * amount * row[outcome] for outcome, sign, amount in numeric)
        gains.append(_compact(row["profit"] + fixed - from_numbers))
        costs.append(_compact(row["cost"] - fixed))
    if isinstance(profit.per_contact, str):
        return {"columnProfit": gains, "columnCost": costs}
    return {"columnProfit": gains}


def _compact(value: float) -> float:
    return int(value) if value % 1 == 0 and abs(value) < 1e15 else value
