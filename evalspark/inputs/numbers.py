"""A numeric label and its predictions, whose differences keep every digit."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError
from evalspark.core.expressions import Expr
from evalspark.engines.dataset import InputColumn
from evalspark.inputs.columns import (
    ODD_LENGTH,
    USUAL_LENGTH,
    model_columns,
    require_numeric,
    vector_in,
)
from evalspark.inputs.rows import NOT_FINITE, Rows, Rule


class Number(NamedTuple):
    """Two doubles that add up to a number, so that longs and decimals keep their last digits.

    `odd_length` is an array's length where that is not 1, and else -1.
    """

    leading: Expr
    rest: Expr = e.ZERO
    odd_length: Expr = USUAL_LENGTH

    @property
    def value(self) -> Expr:
        return self.leading if self.rest == e.ZERO else self.leading + self.rest

    def minus(self, other: "Number") -> Expr:
        return (self.leading - other.leading) + (self.rest - other.rest)


def number_in(column: InputColumn, role: str) -> Number:
    kind = column.type
    if column.is_vector and role == "prediction":
        size = e.length(vector_in(column))
        odd = e.where((size > 1) | (size < 1), size, -1.0)
        return Number(e.element(vector_in(column), 0), odd_length=odd)
    value = require_numeric(column, role).value
    if kind == pa.int64() or pa.types.is_decimal(kind):
        unit = 2048 if kind == pa.int64() else 1 if kind.scale else 10**9
        return Number(e.leading_digits(value, unit), e.last_digits(value, unit))
    return Number(e.number(value))


def add_predictions(rows: Rows, label: Any, prediction: Any) -> tuple[Number, dict[str, Number]]:
    """The label and each model's prediction. It adds the models and their rules, but no values."""
    column = rows.data.column(label, "label")
    actual, columns = number_in(column, "label"), model_columns(rows.data, prediction, "prediction")
    predicted = {model: number_in(each, "prediction") for model, each in columns.items()}
    rows.models, rows.settings["label"] = list(predicted), column.name
    rows.rules.append(Rule("label", column.name, e.is_finite(actual.leading), NOT_FINITE))
    for model, value in predicted.items():
        rows.rules.append(Rule("prediction", model, e.is_finite(value.leading), NOT_FINITE))
    if any(each.is_vector for each in columns.values()):
        rows.per_model["odd_length"] = [value.odd_length for value in predicted.values()]
        rows.checks.append(ODD_LENGTH)
        rows.verifiers.append(lambda totals: _require_single(rows.models, totals))
    return actual, predicted


def _require_single(names: Sequence[str], totals: Sequence[Mapping[str, Any]]) -> None:
    for name, total in zip(names, totals, strict=True):
        if total.get("odd_length", -1) >= 0:
            raise InputError(
                f"The prediction {name!r} has a row with {total['odd_length']:.0f} elements, where "
                "one was expected. Pass the element to evaluate as a column of its own."
            )
