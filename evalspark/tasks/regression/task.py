"""The regression task: `evaluate_regression`, its scans and its warnings."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from evalspark.core import schemas
from evalspark.core.expressions import constant, is_finite, variable, where
from evalspark.core.sql_metric import Metric
from evalspark.core.state import StateSchema
from evalspark.core.table import Table
from evalspark.core.tuning import Label, TuningSpec
from evalspark.driver import run
from evalspark.engines.dataset import Dataset
from evalspark.engines.grouping import Counted, count_by_group
from evalspark.engines.opening import Scratch
from evalspark.engines.refining import GridScan
from evalspark.engines.scan import Grid, Scan
from evalspark.engines.state import State
from evalspark.evaluation import Evaluation
from evalspark.inference.metrics_table import overall_rows
from evalspark.inference.paired import COMPARISON, baseline_among
from evalspark.inputs.columns import numeric
from evalspark.inputs.numbers import Number, add_predictions
from evalspark.inputs.rows import NOT_FINITE, Rows, Rule
from evalspark.report.report import Report
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.sql_metrics.arguments import Outcomes, numeric_outcomes
from evalspark.task import Finished, States, Stored, Task, Wanted, inference_tables, with_groups_of
from evalspark.tasks.regression.deviance import convex_label, domain_rules, unit_deviance
from evalspark.tasks.regression.differences import PAIRED
from evalspark.tasks.regression.double_lift import (
    DOUBLE_LIFT,
    RATIO_BUCKETS,
    count_ratios,
    double_lift_table,
    stored_ratios,
)
from evalspark.tasks.regression.gini_scans import (
    GINI_PAIRS,
    by_prediction,
    gini_pairs,
    sorted_predictions,
)
from evalspark.tasks.regression.metrics import LABEL_MOMENTS, MOMENTS
from evalspark.tasks.regression.settings import SETTINGS
from evalspark.tasks.regression.state import is_spread_lost, regression_state
from evalspark.tasks.regression.tables import ALL_METRICS, REGRESSION, metrics_alone, reduce, splits
from evalspark.tasks.regression.totals import PREDICTION, RESIDUAL
from evalspark.tasks.regression.view import OUTLINE

_OVERALL_K, _SLICE_K = 8, 6
_FEWEST_ROWS = 10
_EXACT_GINI_ROWS = 100_000


def evaluate_regression(
    df: Any,
    label: str,
    prediction: str | Sequence[str] | Mapping[str, Any],
    *,
    exposure: str | None = None,
    tweedie_power: float | None = None,
    weight: str | None = None,
    frequency: Any = None,
    cluster: Any = None,
    by: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    time: Any = None,
    period: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    invalid: str = "error",
    empty_rows: str | None = None,
    baseline: str | None = None,
    exact: bool | None = None,
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """Evaluate numeric predictions. A row's error is its prediction minus its label.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"actual": [10, 10, 10], "predicted": [13, 3, 11]})
    >>> es.evaluate_regression(df, label="actual", prediction="predicted").metric("max_error")
    7.0

    Args:
        label: the column with the true value.
        prediction: a column of numbers or of arrays of one, a list of them, or {model: column}.
        exposure: a column such as the years insured. The label is a total over it, and the
            prediction a rate. Every figure is then of the label's rate, weighted by the exposure.
        tweedie_power: adds `deviance` and `d2`. 1 is Poisson, 2 is gamma, and in between lie
            amounts that are often 0. A label or prediction outside its domain is invalid.
        baseline: the model to compare the others with, row by row.
        exact: whether `median_ae`, `gini` and the tenths' edges are exact, which takes further
            scans. By default they are up to 1,000,000 rows; `gini` up to 100,000 if there is no
            `exposure` or `tweedie_power`. Every other metric is always exact.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


class Columns(NamedTuple):
    """`label` is as it stands in the input, and `rate` is that over any exposure."""

    label: Number
    rate: Number
    predictions: dict[str, Number]


def _read(rows: Rows, options: Options) -> Columns:
    label, predicted = add_predictions(rows, options["label"], options["prediction"])
    rate = label
    if options["exposure"] is not None:
        rows.settings["exposure"], exposure = numeric(rows.data, options["exposure"], "exposure")
        is_usable, fault = (
            (exposure > 0) & is_finite(exposure),
            "null, NaN, infinite, 0 or negative",
        )
        rows.rules.append(Rule("exposure", rows.settings["exposure"], is_usable, fault))
        rate, rows.values["weight"] = Number(label.value / exposure), rows.weight * exposure
    if options["tweedie_power"] is not None:
        values = {model: each.value for model, each in predicted.items()}
        rows.rules += domain_rules(
            options["tweedie_power"], (rows.settings["label"], label.value), values
        )
    rows.values |= {"label": rate.leading, "label_rest": rate.rest}
    rows.per_model["prediction"] = [value.leading for value in predicted.values()]
    rows.per_model["prediction_rest"] = [value.rest for value in predicted.values()]
    return Columns(label, rate, predicted)


def _outcomes(rows: Rows, columns: Columns) -> Outcomes:
    return numeric_outcomes(
        [each.value for each in columns.predictions.values()], columns.label.value
    )


def _count(evaluation: Evaluation, columns: Columns) -> States:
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
    rows, settings, baseline = evaluation.rows, evaluation.settings, evaluation.baseline
    if evaluation.wanted is not None:
        baseline = None
    is_of_amounts = settings["exposure"] or settings["tweedie_power"] is not None
    is_worth_a_scan = (
        is_of_amounts or settings["exact"] or rows.totals[0]["rows"] <= _EXACT_GINI_ROWS
    )
    sorts = evaluation.is_exact and is_worth_a_scan and PREDICTION in _ordered_axes(evaluation)
    pairs = baseline and rows.cluster is None
    values = {"label": columns.rate.value, "weight": rows.values.get("weight", rows.weight)}
    scan = rows.scan_of(
        rows.models, values, {"score": [each.value + 0.0 for each in columns.predictions.values()]}
    )
    scan, states = rows.only_valid(scan), {}
    if sorts or pairs:
        predictions = by_prediction(buckets, settings)
        if True in predictions.distinct("has_curve", 2):
            if sorts:
                states["sorted_predictions"] = sorted_predictions(scans, scan, predictions)
            if baseline and pairs:
                states["gini_pairs"] = gini_pairs(scans, scan, predictions, baseline.model)
    if baseline:
        lowest = buckets.select(["min_score"], present="label_centre").overall({"min_score": "min"})
        if all(each["min_score"] >= 0 for each in lowest):
            states |= count_ratios(evaluation, scan, baseline.model).named("ratio_buckets")
    return states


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


def _finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
    buckets, models = with_groups_of(states, "buckets"), states["buckets"].keys.info.models
    if further := [states[name] for name in ("sorted_predictions", "gini_pairs") if name in states]:
        buckets = buckets.union(*further)
    if wanted:
        reducer = partial(metrics_alone, metrics=wanted, settings=stored)
        return Finished(buckets.tables(reducer, {"metrics": schemas.METRICS}))
    schema = regression_state(stored)
    columns = {**REGRESSION, **inference_tables(stored), "buckets": schema.columns}
    baseline = baseline_among(stored["baseline"], models) if "paired" in columns else None
    reducer = partial(reduce, schema=schema, baseline=baseline, settings=stored)
    tables = (buckets.models_together() if baseline else buckets).tables(reducer, columns)
    if baseline and "gini_pairs" in states:
        tables |= states["gini_pairs"].stored_as("gini_pairs")
    if stored["baseline"] and _has_every_ratio(states):
        tables |= with_groups_of(states, "ratio_buckets").tables(
            double_lift_table, {"double_lift": DOUBLE_LIFT}
        )
        tables |= states["ratio_buckets"].tables(
            stored_ratios, {"ratio_buckets": RATIO_BUCKETS.columns}
        )
    return Finished(tables, [text for model in models if (text := _scale_warning(tables, model))])


def _has_every_ratio(states: States) -> bool:
    """In a merge, a run may be too old to have counted them, or have a negative prediction."""
    if "ratio_buckets" not in states:
        return False
    ratios, on_both_axes = (
        states[name].overall({"rows": "sum"}) for name in ("ratio_buckets", "buckets")
    )
    return bool(ratios) and 2 * ratios[0]["rows"] == on_both_axes[0]["rows"]


def _scale_warning(tables: Mapping[str, Table], model: str) -> str | None:
    """If the predictions are at least twice, or at most half, as large as the labels, and that is
    no accident of a mean near zero; or if they vary several times as much."""
    value = {row["metric"]: row["value"] for row in overall_rows(tables["metrics"], model=model)}
    if value["rows"] < _FEWEST_ROWS or None in (value["rmse"], value["baseline_rmse"]):
        return None
    groups = overall_rows(tables["deciles"], model=model)
    total = sum(group["count"] for group in groups)
    label = sum(group["count"] * group["mean_label"] for group in groups) / total
    bias, spread, error = (value[name] for name in ("mean_error", "baseline_rmse", "rmse"))
    is_off = abs(bias) > max(abs(label), abs(label + bias)) / 2 and error > spread
    is_sure = abs(bias) > 4 * error / math.sqrt(value["rows"])
    is_wild = error * error - bias * bias > 25 * spread * spread > 0
    if not ((is_off and is_sure) or is_wild):
        return None
    return (
        f"The predictions of {model!r} seem to be on another scale than the label: their mean is "
        f"{label + bias:.4g} against {label:.4g}, and the RMSE is {error:.4g} against {spread:.4g} "
        "for a constant. If the model was fitted on a logarithm, on standardised values or in "
        "another unit, transform its predictions back first."
    )


def _label(data: Dataset, name: str, options: Options) -> Label:
    name, value = numeric(data, name, "label")
    return Label(name, value, is_finite(value), NOT_FINITE, has_classes=False)


TASK = Task(
    name="regression",
    settings=SETTINGS,
    metrics=[*ALL_METRICS, *PAIRED],
    read=_read,
    outcomes=_outcomes,
    count=_count,
    finish=_finish,
    states={
        "buckets": lambda info: regression_state(info.settings),
        "gini_pairs": lambda info: GINI_PAIRS,
        "ratio_buckets": lambda info: RATIO_BUCKETS,
    },
    tables={**REGRESSION, "comparison": COMPARISON, "double_lift": DOUBLE_LIFT},
    optional_tables={
        "comparison": "baseline=",
        "double_lift": "baseline=, and predictions that are never negative",
    },
    outline=OUTLINE,
    tuning=TuningSpec(
        "rmse",
        _label,
        {"prediction": "number"},
        settings=("exposure", "tweedie_power", "invalid", "exact"),
    ),
)
