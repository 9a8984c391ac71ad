"""The scans of a regression: the buckets, their splits, and those for the Gini and double lift."""

from functools import partial

from evalspark.core.expressions import constant, variable, where
from evalspark.core.state import StateSchema
from evalspark.engines.grouping import Counted, count_by_group
from evalspark.engines.refining import GridScan
from evalspark.engines.scan import Grid, Scan
from evalspark.engines.state import State
from evalspark.evaluation import EXACT_ROWS, Evaluation
from evalspark.inputs.numbers import Number
from evalspark.inputs.rows import Rows
from evalspark.task import States
from evalspark.tasks.regression.columns import Columns
from evalspark.tasks.regression.deviance import convex_label, unit_deviance
from evalspark.tasks.regression.double_lift import (
    count_ratios,
)
from evalspark.tasks.regression.gini_scans import (
    by_prediction,
    gini_pairs,
    sorted_predictions,
)
from evalspark.tasks.regression.metrics import LABEL_MOMENTS, MOMENTS
from evalspark.tasks.regression.state import is_spread_lost, regression_state
from evalspark.tasks.regression.tables import splits
from evalspark.tasks.regression.totals import PREDICTION, RESIDUAL

_OVERALL_K, _SLICE_K = 8, 6
_EXACT_GINI_ROWS = 100_000


def count(evaluation: Evaluation, columns: Columns) -> States:
    rows, wanted = evaluation.rows, evaluation.wanted
    scan, schema = _scan_on_both_axes(evaluation, columns), evaluation.schema("buckets")
    if evaluation.settings["exposure"]:  # which weights the rows, even without `weight`
        schema = regression_state(evaluation.settings)
    scans = GridScan(rows.data, _around(scan, 0.0), schema, Grid(_OVERALL_K, _SLICE_K))
    counted = rows.count_by_group(scans.scan, schema, scans.grid)
    counted = _with_centred_groups(rows, scan, schema, counted)
    choose = partial(
        splits,
        exact=evaluation.is_exact,
        ordered_axes=_ordered_axes(evaluation),
        recentre=wanted is None or any(LABEL_MOMENTS in metric.needs for metric in wanted),
    )
    recount = partial(scans.split, carried=["label_centre"])
    buckets = scans.split_while_needed(counted.whole, choose, recount)
    states = counted._replace(whole=buckets).named("buckets")
    return states | _by_prediction(evaluation, columns, scans, buckets)


def _scan_on_both_axes(evaluation: Evaluation, columns: Columns) -> Scan:
    """Each row counts twice: with its error as the `score`, and with its prediction."""
    rows, power = evaluation.rows, evaluation.settings["tweedie_power"]
    if evaluation.baseline:
        theirs = columns.predictions[evaluation.baseline.name]
        rows.values["baseline_error"] = theirs.minus(columns.rate)
        if power and rows.cluster is None:
            rows.values["baseline_deviance"] = unit_deviance(
                power, columns.rate.value, theirs.value
            )
    actual = Number(variable("label"), variable("label_rest"))
    predicted = Number(variable("prediction"), variable("prediction_rest"))
    is_residual = variable("axis").equals(RESIDUAL)
    values = {
        "error": predicted.minus(actual),
        "score": where(is_residual, predicted.minus(actual), predicted.value),
        "label_size": abs(actual.value),
    }
    if power:
        values["deviance"] = unit_deviance(power, actual.value, predicted.value)
        values["convex_label"] = convex_label(power, actual.value)
        values["whole_label"] = actual.value
    return rows.scan().repeated("axis", 2).deriving(**values)


def _by_prediction(
    evaluation: Evaluation, columns: Columns, scans: GridScan, buckets: State
) -> dict[str, State]:
    """The states of the scans for the Gini and the double lift, where the report needs any."""
    rows, baseline = evaluation.rows, evaluation.baseline if evaluation.wanted is None else None
    values = {"label": columns.rate.value, "weight": rows.values.get("weight", rows.weight)}
    scores = [each.value + 0.0 for each in columns.predictions.values()]
    scan, states = rows.only_valid(rows.scan_of(rows.models, values, {"score": scores})), {}
    is_ordered = evaluation.is_exact and PREDICTION in _ordered_axes(evaluation)
    sorts = is_ordered and _is_gini_worth_a_scan(evaluation, _EXACT_GINI_ROWS)
    pairs = baseline and rows.cluster is None and _is_gini_worth_a_scan(evaluation, EXACT_ROWS)
    if sorts or pairs:
        predictions = by_prediction(buckets, evaluation.settings)
        has_curve = True in predictions.distinct("has_curve", 2)
        if has_curve and sorts:
            states["sorted_predictions"] = sorted_predictions(scans, scan, predictions)
        if has_curve and pairs and baseline:
            states["gini_pairs"] = gini_pairs(scans, scan, predictions, baseline.model)
    if baseline:
        lowest = buckets.select(["min_score"], present="label_centre").overall({"min_score": "min"})
        if all(each["min_score"] >= 0 for each in lowest):
            states |= count_ratios(evaluation, scan, baseline.model).named("ratio_buckets")
    return states


def _is_gini_worth_a_scan(evaluation: Evaluation, few_rows: int) -> bool:
    """Most regressions have no use for it, so a large one pays only if its settings ask."""
    settings = evaluation.settings
    is_of_amounts = bool(settings["exposure"]) or settings["tweedie_power"] is not None
    return is_of_amounts or bool(settings["exact"]) or evaluation.rows.totals[0]["rows"] <= few_rows


def _around(scan: Scan, centre: float) -> Scan:
    return scan.deriving(label_centre=constant(centre))


def _with_centred_groups(rows: Rows, scan: Scan, schema: StateSchema, counted: Counted) -> Counted:
    """Count the groups of clusters again around the mean label, if that lies far from zero."""
    if counted.by_group is None:
        return counted
    names = [field.name for field in MOMENTS[0]]
    totals = counted.whole.overall(dict.fromkeys(names, "sum"))[0]
    on_both_axes, first, second = (totals[name] for name in names)
    weight = on_both_axes / 2
    if second is None or not is_spread_lost(weight, first, second):
        return counted
    scan, grid = rows.with_clusters(_around(scan, first / weight)), Grid(_OVERALL_K, _SLICE_K)
    return counted._replace(by_group=count_by_group(rows.data, scan, schema, grid).by_group)


def _ordered_axes(evaluation: Evaluation) -> tuple[int, ...]:
    """The median needs the order of the errors; the deciles and the Gini that of predictions."""
    if evaluation.wanted is None:
        return RESIDUAL, PREDICTION
    ordered = (
        metric.difference_of or metric.name for metric in evaluation.wanted if metric.needs_order
    )
    return tuple(PREDICTION if name == "gini" else RESIDUAL for name in ordered)
