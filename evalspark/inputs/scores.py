"""The scores of binary models: numbers, or one element of vectors, maps or structs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import Expr
from evalspark.engines.dataset import Dataset, InputColumn
from evalspark.inputs.classes import indexed_classes
from evalspark.inputs.columns import (
    ODD_LENGTH,
    USUAL_LENGTH,
    is_keyed,
    model_columns,
    values_by_class,
    vector_in,
)
from evalspark.inputs.labels import is_positive_class
from evalspark.inputs.rows import Rows, Rule


@dataclass(frozen=True)
class Score:
    """One model's score. `odd_length` is a vector's length if that is not 1 or 2, and else -1.

    origin: where other rows will have it, in plain data. `path` leads to the column, and is None
        for an expression. `holds` is "vector", "array", "map" or "struct", unless the column has
        numbers, and `key` is the positive class in a map or a struct.
    """

    value: Expr
    float32: bool
    origin: Mapping[str, Any]
    odd_length: Expr | None = None


class Scores(dict[str, Score]):
    """By model. `positive_first` says that element 0 of a vector is the positive class's."""

    positive_first = False

    def add_to(self, rows: Rows) -> None:
        """As the models, and each one's value `score`."""
        rows.models = list(self)
        rows.per_model["score"] = [score.value for score in self.values()]
        rows.rules += [Rule("score", name, e.is_number(s.value)) for name, s in self.items()]
        if self.has_vectors:
            lengths = (score.odd_length for score in self.values())
            rows.per_model["odd_length"] = [USUAL_LENGTH if n is None else n for n in lengths]
            rows.checks.append(ODD_LENGTH)
            rows.verifiers.append(self.require_lengths)

    @property
    def has_vectors(self) -> bool:
        return any(score.odd_length is not None for score in self.values())

    @property
    def origins(self) -> dict[str, Mapping[str, Any]]:
        """Of the scores that are not simply the numbers in the column with their model's name."""
        return {name: s.origin for name, s in self.items() if s.origin != {"path": [name]}}

    def require_lengths(self, totals: Sequence[Mapping[str, Any]]) -> None:
        for name, total in zip(self, totals, strict=True):
            if total.get("odd_length", -1) >= 0:
                raise InputError(
                    f"The score {name!r} has a row with {total['odd_length']:.0f} elements, where "
                    f"1 or 2 were expected. Pick one: in Spark, score={{{name!r}: "
                    f"vector_to_array({name!r})[2]}} for a vector, or F.col({name!r})[2] for an "
                    "array. For several classes use evaluate_multiclass."
                )


def binary_scores(
    data: Dataset,
    score: Any,
    positive: Any = None,
    label: InputColumn | None = None,
    positive_first: bool = False,
) -> Scores:
    """A vector has the positive class last, unless that class is 0 or false, or a StringIndexer
    has numbered the `label` otherwise."""
    columns, scores = model_columns(data, score, "score"), Scores()
    scores.positive_first = positive_first or positive in (0, "0", "false")
    has_vectors = any(column.is_vector for column in columns.values())
    if has_vectors and label and (classes := indexed_classes(data, label)):
        scores.positive_first = is_positive_class(classes[0], positive)
    for name, column in columns.items():
        odd, kind = None, getattr(column.type, "value_type", column.type)
        path = list(column.value.args) if column.value.op == "column" else None
        origin: dict[str, Any] = {"path": path}
        if column.is_numeric or column.type == pa.bool_():
            value = e.number(column.value)
        elif column.is_vector:
            value = e.element(vector_in(column), 0 if scores.positive_first else -1)
            size = e.length(vector_in(column))
            odd = e.where((size > 2) | (size < 1), size, -1.0)
            origin["holds"] = "vector" if column.is_ml_vector else "array"
        elif is_keyed(column):
            values, kind = values_by_class(data, column)
            key = _positive_key(column, values, positive)
            value = values[key]
            origin["holds"] = "map" if pa.types.is_map(column.type) else "struct"
            origin["key"] = str(key).lower() if isinstance(key, bool) else str(key)
        else:
            raise InputError(
                f"The score {name!r} must be a number, a vector or an array of numbers, but it is "
                f"{column.type_name}. Cast it to double first."
            )
        # Adding 0 turns -0.0 to 0.0.
        scores[name] = Score(value + 0.0, kind == pa.float32(), origin, odd)
    return scores


def _positive_key(column: InputColumn, values: Mapping[Any, Expr], positive: Any) -> Any:
    matches = [key for key in values if is_positive_class(key, positive)]
    if len(matches) != 1:
        raise InputError(
            f"The score {column.name!r} has probabilities for {listing(values, 10)}. Say which is "
            "the positive class with positive= (--positive)."
        )
    return matches[0]
