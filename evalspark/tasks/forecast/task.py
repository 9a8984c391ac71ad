"""The forecast task: `evaluate_forecast` and its columns."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalspark.core.arguments import spelled
from evalspark.core.clusters import by_group
from evalspark.core.errors import InputError
from evalspark.core.sql_metric import Metric
from evalspark.driver import run
from evalspark.engines.opening import Scratch, Uses
from evalspark.inference.paired import COMPARISON
from evalspark.inputs.features import all_columns
from evalspark.inputs.rows import Rows
from evalspark.report.report import Report
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.sql_metrics.arguments import Outcomes, numeric_outcomes
from evalspark.task import Task
from evalspark.tasks.forecast import series as per_series
from evalspark.tasks.forecast.counting import count
from evalspark.tasks.forecast.identifiers import SeriesColumns
from evalspark.tasks.forecast.metrics import METRICS
from evalspark.tasks.forecast.models import add_forecasts, named_forecasts
from evalspark.tasks.forecast.settings import SETTINGS
from evalspark.tasks.forecast.tables import FORECAST, finish, pooled_state
from evalspark.tasks.forecast.view import OUTLINE

_COVERAGE = (
    "For the share of labels inside an interval, write interval_coverage@80, or share_below@0.9 "
    "for one quantile. For the share of rows that are valid, write valid_share."
)


def evaluate_forecast(
    df: Any,
    label: str,
    prediction: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    quantiles: Mapping[Any, Any] | None = None,
    series: Any = None,
    horizon: Any = None,
    history: Any = None,
    season: int = 1,
    order: Any = None,
    worst: int = 20,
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
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """Evaluate point and quantile forecasts, from a row for each series and time.

    A row's error is its forecast minus its label.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"sold": [4, 9, 7, 12], "q10": [3, 3, 3, 3], "q90": [10, 10, 10, 10]})
    >>> report = es.evaluate_forecast(df, label="sold", quantiles={0.1: "q10", 0.9: "q90"})
    >>> report.metric("interval_coverage@80")
    0.75

    Args:
        label: the column with the actual value.
        prediction: the point forecasts: a column, a list of them, or {model: column}. A model
            without one has its 0.5 quantile in that place.
        quantiles: {level: column}, or {model: {level: column}}. By default, the columns that are
            named like `model-lo-80`, `model-hi-80` and `model-median`. With {}, none.
        series: the column that names a row's series, or a list of columns that do so together.
        horizon: a column with the number of steps ahead. By default, if `df` has the column
            `order`, the steps since the end of the series' history.
        history: the training rows, as a frame or a path, with the columns `series`, `label` and
            `order`. They give the scales of `mase` and `rmsse`.
        season: the lag of the naive forecast whose errors in the history are those scales.
        order: the history's column of dates, timestamps or numbers. By default `time`.
        worst: how many series the table `worst_series` lists for each model and slice.
        cluster: by default `series`.
        invalid: "drop" also lets a series have no history. Only `mase` and `rmsse` leave it out.
        baseline: the model to compare the others with, row by row.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


def _prepare(df: Any, options: Options) -> Options:
    """With the defaults that follow from other options, or from the names of the columns."""
    options = {**options, **_history_options(options), "order_of_forecasts": None}
    if options["cluster"] is None and options["series"] not in ([], ()):
        options["cluster"] = options["series"]
    order = options["order"]
    may_derive_horizon = isinstance(order, str) and options["horizon"] is None
    if options["quantiles"] is None or may_derive_horizon:
        names = all_columns(df, options["engine"], options["route"], Uses())
        if options["quantiles"] is None:
            forecasts = named_forecasts(options["prediction"], names)
            options["prediction"], options["quantiles"] = forecasts
        if may_derive_horizon and spelled(order, names) in names:
            options["order_of_forecasts"] = order
    return options


def _history_options(options: Options) -> dict[str, Any]:
    """Without periods, `time_format` is that of `order`."""
    order, time = options["order"], options["time"]
    if options["history"] is None:
        if order is not None or options["season"] != 1:
            raise InputError(
                "order and season describe the training rows. Pass those as history= (--history), "
                "or leave both out. For the steps ahead without a history, pass horizon=."
            )
        return {}
    if order is None and time is None:
        raise InputError("history needs order= (--order), the name of its time column.")
    if time is None:
        return {"order_format": options["time_format"], "time_format": None}
    is_time = order is None or (isinstance(order, str) and isinstance(time, str) and order == time)
    if is_time:
        return {"order": time, "order_format": options["time_format"]}
    return {"order_format": None}


def _read(rows: Rows, options: Options) -> SeriesColumns:
    rows.add_number("label", options["label"])
    add_forecasts(rows, options["prediction"], options["quantiles"])
    if options["horizon"] is not None:
        rows.add_number("horizon", options["horizon"])
    ids = SeriesColumns(rows, options["series"])
    rows.values |= ids.values
    has_history = options["history"] is not None
    if has_history and not rows.settings["has_point"]:
        raise InputError(
            "The history scales the errors of point forecasts, but there are none. Pass "
            "prediction= (--prediction) or the 0.5 quantile, or leave history out."
        )
    findings = {"has_history": has_history, "derives_horizon": False, "order": None}
    rows.settings |= {"series": ids.names or None, **findings}
    if per_series.are_clusters({"cluster": None, **rows.settings}):
        rows.settings["cluster_nouns"] = ["series", "series"]
    return ids


def _outcomes(rows: Rows, ids: SeriesColumns) -> Outcomes:
    return numeric_outcomes(rows.per_model["prediction"], rows.values["label"])


TASK = Task(
    name="forecast",
    settings=SETTINGS,
    metrics=METRICS,
    prepare=_prepare,
    read=_read,
    outcomes=_outcomes,
    count=count,
    finish=finish,
    states={
        "sums": lambda info: pooled_state(info.settings),
        "sums_by_group": lambda info: by_group(pooled_state(info.settings)),
        per_series.STATE: lambda info: per_series.series_state(info.settings),
    },
    tables={**FORECAST, "comparison": COMPARISON},
    optional_tables={
        "comparison": "baseline=",
        "horizons": "horizon=, or history= and the column order= in the forecasts",
        "quantiles": "quantiles=",
        "worst_series": "series=",
        per_series.STATE: "series=",
    },
    counts_clusters=per_series.are_clusters,
    ambiguous_metrics={"coverage": _COVERAGE},
    outline=OUTLINE,
)
