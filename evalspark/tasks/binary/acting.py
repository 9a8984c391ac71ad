"""`report.calibrator` and `report.decision`, from the view of one model and slice."""

import math
from typing import Any

import numpy as np

from evalspark.acting.calibrators import Calibrator
from evalspark.acting.decision import Decision
from evalspark.acting.fitting import fit_calibrator
from evalspark.acting.score_column import ScoreColumn
from evalspark.binary_metrics.operating_points import select
from evalspark.binary_metrics.parameters import BinarySettings, Model
from evalspark.binary_metrics.points import OperatingPoint, checked_points
from evalspark.core.arguments import one_of
from evalspark.core.arrays import ignore_float_errors, pick
from evalspark.core.errors import InputError, listing, warn
from evalspark.core.sorted_buckets import of_one_slice
from evalspark.render import formats as f
from evalspark.render.data import View
from evalspark.settings.acting import METHODS, OPTIMA
from evalspark.tasks.binary.view import advice, cutoffs


def calibrator(view: View, method: str) -> Calibrator:
    one_of("method", method, METHODS)
    column = ScoreColumn.of(view.settings, view.model)
    return fit_calibrator(method, _buckets(view), _model(view), column)


def decision(view: View, at: Any) -> Decision:
    _buckets(view)
    if at is None:
        name, threshold = _recommended(view)
    elif isinstance(at, str) and at in OPTIMA:
        name, threshold = at, _optimum(view, at)
    else:
        point = _one_point(at)
        name, threshold = point.name, _at_point(view, point)
    if threshold is None:
        warn(f"The decision at {name} selects nobody, as that cut-off does in the report.")
    model, column = _model(view), ScoreColumn.of(view.settings, view.model)
    return Decision(column, name, threshold, model.direction, model.float32)


def _model(view: View) -> Model:
    return BinarySettings.from_json(view.settings, view.info.models).models[view.index]


def _buckets(view: View) -> Any:
    if view.is_empty or not view.arrow("buckets"):
        raise InputError(
            f"The report has no counted scores of {view.model!r} here. Use a report, or a slice, "
            "that has valid rows."
        )
    return view.arrow("buckets")


def _recommended(view: View) -> tuple[str, float | None]:
    cut_off = cutoffs.recommended(view)
    if cut_off is None or not advice.has_ground(view, cut_off):
        raise InputError(
            f"The report recommends no cut-off for {view.model!r}, because its ranking is not "
            "shown to be better than random. To cut all the same, name a point, as in "
            'at="threshold=0.5" (--at threshold=0.5).'
        )
    if cut_off.title in (view.settings.get("at") or ()):
        return cut_off.title, _at_point(view, _one_point(cut_off.title))
    if cut_off.title == cutoffs.STATED:
        return f"threshold={view.value('threshold')!r}", view.value("threshold")
    name = "max_profit" if cut_off.title == cutoffs.HIGHEST_PROFIT else "best_f1"
    return name, _optimum(view, name)


def _optimum(view: View, metric: str) -> float | None:
    if view.value(metric) is None:
        raise InputError(f"The report has no {metric} to cut at: {view[metric].note}.")
    threshold = view.value(f"{metric}_threshold")
    if cutoffs.rule(view, threshold) == cutoffs.EVERYBODY:  # new rows may score worse still
        return -_model(view).sign * math.inf
    return threshold


def _one_point(at: Any) -> OperatingPoint:
    try:
        points = checked_points(at)
    except InputError as error:
        raise InputError(f"{error} A decision also takes {listing(OPTIMA)}.") from None
    if len(points) != 1:
        raise InputError(f"A decision has one operating point, but at names {len(points)}.")
    return points[0]


@ignore_float_errors
def _at_point(view: View, point: OperatingPoint) -> float | None:
    """The report's own threshold if it has the point, since that may be exact."""
    if point.kind == "threshold":
        return point.value
    model = _model(view)
    ranked = of_one_slice(_buckets(view), model.sign)
    selection = select(ranked, point, model)
    if np.any(selection.undefined):
        reason = selection.notes[-1][1]
        raise InputError(f"The point {point.name} has no threshold, because {reason}.")
    threshold: float | None = selection.threshold.item()
    if point.kind in ("top", "depth"):
        best, rows, weight = (
            pick(values, selection.bucket).item()
            for values in (ranked.best, ranked["rows"], ranked["weight"])
        )
        share = selection.fraction.item()
        if best == threshold:
            _warn_of_tie(point, (selection.tp + selection.fp).item(), weight * (1 - share), rows)
        elif share < 1:  # as if the bucket's scores were evenly spaced
            threshold = best + (threshold - best) * max(share * rows - 1, 0) / (rows - 1)
    for stated in checked_points(view.settings.get("at") or ()):
        if (stated.kind, stated.value) == (point.kind, point.value):
            threshold = view.value(f"threshold@{stated.name}")
    return None if threshold is None or math.isnan(threshold) else threshold


def _warn_of_tie(point: OperatingPoint, wanted: float, excess: float, tied_rows: int) -> None:
    if tied_rows > 1 and excess > wanted / 100:
        warn(
            f"{point.name} ends among rows with the same score, and a threshold takes them all: "
            f"on the report's rows, the decision selects {f.count(wanted + excess)} instead of "
            f"{f.count(wanted)}."
        )
