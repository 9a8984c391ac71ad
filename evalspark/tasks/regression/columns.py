"""A regression's columns: the label, any exposure, and each model's prediction."""

from typing import NamedTuple

from evalspark.core.expressions import is_finite
from evalspark.inputs.columns import numeric
from evalspark.inputs.numbers import Number, add_predictions
from evalspark.inputs.rows import Rows, Rule
from evalspark.settings.setting import Options
from evalspark.sql_metrics.arguments import Outcomes, numeric_outcomes
from evalspark.tasks.regression.deviance import domain_rules


class Columns(NamedTuple):
    """`label` is as it stands in the input, and `rate` is that over any exposure."""

    label: Number
    rate: Number
    predictions: dict[str, Number]


def read_columns(rows: Rows, options: Options) -> Columns:
    label, predicted = add_predictions(rows, options["label"], options["prediction"])
    rate = label
    if options["exposure"] is not None:
        rows.settings["exposure"], exposure = numeric(rows.data, options["exposure"], "exposure")
        is_usable = (exposure > 0) & is_finite(exposure)
        fault = "null, NaN, infinite, 0 or negative"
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


def outcomes(rows: Rows, columns: Columns) -> Outcomes:
    return numeric_outcomes(
        [each.value for each in columns.predictions.values()], columns.label.value
    )
