"""The regression task: `evaluate_regression`, its tables and its warnings."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from evalspark.core import schemas
from evalspark.core.expressions import is_finite
from evalspark.core.sql_metric import Metric
from evalspark.core.table import Table
from evalspark.core.tuning import Label, TuningSpec
from evalspark.driver import run
from evalspark.engines.dataset import Dataset
from evalspark.engines.opening import Scratch
from evalspark.inference.metrics_table import overall_rows
from evalspark.inference.paired import COMPARISON, baseline_among
from evalspark.inputs.columns import numeric
from evalspark.inputs.rows import NOT_FINITE
from evalspark.report.report import Report
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.task import Finished, States, Stored, Task, Wanted, inference_tables, with_groups_of
from evalspark.tasks.regression.columns import outcomes, read_columns
from evalspark.tasks.regression.differences import PAIRED
from evalspark.tasks.regression.double_lift import (
    DOUBLE_LIFT,
    RATIO_BUCKETS,
    double_lift_table,
    stored_ratios,
)
from evalspark.tasks.regression.gini_scans import (
    GINI_PAIRS,
)
from evalspark.tasks.regression.scans import count
from evalspark.tasks.regression.settings import SETTINGS
from evalspark.tasks.regression.state import regression_state
from evalspark.tasks.regression.tables import ALL_METRICS, REGRESSION, metrics_alone, reduce
from evalspark.tasks.regression.view import OUTLINE

_FEWEST_ROWS = 10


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
    read=read_columns,
    outcomes=outcomes,
    count=count,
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
