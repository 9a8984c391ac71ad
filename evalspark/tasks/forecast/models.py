"""Each model's point forecast and quantiles, as values of the scan."""

import operator
from collections.abc import Iterable, Mapping
from functools import reduce
from itertools import pairwise
from typing import Any

from evalspark.core import expressions as e
from evalspark.core.arguments import spelled
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import Expr
from evalspark.inputs.columns import MOST_MODELS, model_columns, numeric, require_numeric
from evalspark.inputs.rows import NOT_FINITE, Rows, Rule
from evalspark.tasks.forecast.levels import (
    MEDIAN,
    MOST_LEVELS,
    UNNAMED,
    Quantiles,
    quantiles_by_name,
)
from evalspark.tasks.forecast.sums import quantile_variable

_ONLY_MODEL = "forecast"


def named_forecasts(prediction: Any, columns: list[str]) -> tuple[Any, Quantiles]:
    """The point forecasts, and their quantiles among these columns. Without a `prediction`, the
    models are all those that have such columns."""
    by_name = quantiles_by_name(columns)
    if prediction is None:
        return [model for model in by_name if model in columns] or None, by_name
    quantiles: Quantiles = {}
    for model, column in _stated_models(prediction):
        for name in (column, model):
            if isinstance(name, str) and (stem := spelled(name, list(by_name))) in by_name:
                quantiles.setdefault(model, by_name[stem])
    return prediction, quantiles


def _stated_models(prediction: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(prediction, Mapping):
        return [(str(model), column) for model, column in prediction.items()]
    names = prediction if isinstance(prediction, list | tuple) else [prediction]
    return [(name, name) for name in names if isinstance(name, str)]


def add_forecasts(rows: Rows, prediction: Any, stated: Quantiles) -> None:
    """The models, their values and rules, and the findings `levels` and `has_point`.

    A model that lacks a forecast which another has is given a missing number.
    """
    points = {}
    if prediction is not None:
        for model, column in model_columns(rows.data, prediction, "prediction").items():
            points[model] = e.number(require_numeric(column, "prediction").value)
            rows.rules.append(Rule("prediction", model, e.is_finite(points[model]), NOT_FINITE))
    quantiles: dict[str, dict[float, Expr]] = {model: {} for model in points}
    for name, columns in stated.items():
        values = quantiles.setdefault(_model_name(name, list(points)), {})
        for level in sorted(columns):
            column_name, values[level] = numeric(rows.data, columns[level], "quantile")
            rows.rules.append(Rule("quantile", column_name, e.is_finite(values[level]), NOT_FINITE))
    quantiles = {model: each for model, each in quantiles.items() if each or model in points}
    levels = sorted({level for values in quantiles.values() for level in values})
    _require_sizes(len(quantiles), len(levels))

    rows.models = list(quantiles)
    point_values = [points.get(m, each.get(MEDIAN, e.MISSING)) for m, each in quantiles.items()]
    rows.per_model["prediction"] = point_values
    for level in levels:
        values_at_level = [each.get(level, e.MISSING) for each in quantiles.values()]
        rows.per_model[quantile_variable(level)] = values_at_level
    if len(levels) > 1:
        rows.per_model["is_crossed"] = [_is_crossed(each.values()) for each in quantiles.values()]
    has_point = any(value is not e.MISSING for value in point_values)
    rows.settings |= {"levels": levels, "has_point": has_point}


def _model_name(stated: str, with_points: list[str]) -> str:
    if stated != UNNAMED:
        return spelled(stated, with_points)
    if len(with_points) > 1:
        raise InputError(
            f"There are the models {listing(with_points)}, so quantiles must say whose they are: "
            f"{{{with_points[0]!r}: {{0.9: column}}}}, or --quantiles {with_points[0]}:0.9=COLUMN."
        )
    return with_points[0] if with_points else _ONLY_MODEL


def _require_sizes(models: int, levels: int) -> None:
    if not models:
        raise InputError(
            "There is no forecast to evaluate. Pass prediction= (--prediction), or quantiles= "
            "(--quantiles), or name the columns of intervals like model-lo-80 and model-hi-80."
        )
    if models > MOST_MODELS or levels > MOST_LEVELS:
        raise InputError(
            f"There are {models:,} models and {levels:,} levels of quantiles, and the limits are "
            f"{MOST_MODELS} and {MOST_LEVELS}. Spread them over several evaluations."
        )


def _is_crossed(rising: Iterable[Expr]) -> Expr:
    tests = [higher < lower for lower, higher in pairwise(rising)]
    return e.where(reduce(operator.or_, tests), 1.0, 0.0) if tests else e.MISSING
