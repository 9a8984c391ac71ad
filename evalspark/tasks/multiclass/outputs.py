"""A multiclass evaluation's columns: the label, and each model's class and probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalspark.core import expressions as e
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import Expr
from evalspark.engines.dataset import HEAD_ROWS, Dataset, InputColumn
from evalspark.inputs.classes import ClassNames, indexed_classes
from evalspark.inputs.columns import model_columns, vector_in
from evalspark.inputs.probabilities import (
    ClassScores,
    class_scores,
    class_vector,
    first_length,
    named_classes,
    probabilities_by_model,
)


@dataclass
class Outputs:
    """What each model gives. Every model has probabilities, or none has.

    classes: the classes' names, in the order of the probabilities.
    unlisted: for a model with a map, how many of a row's keys are not among the classes.
    indexed: the models whose prediction is a position in `classes`.
    """

    label: InputColumn
    names: ClassNames
    predictions: dict[str, InputColumn]
    classes: list[str]
    probabilities: dict[str, Expr] = field(default_factory=dict)
    unlisted: dict[str, Expr] = field(default_factory=dict)
    indexed: set[str] = field(default_factory=set)

    @property
    def models(self) -> list[str]:
        return list({**self.predictions, **self.probabilities})


def read_outputs(
    data: Dataset, label: Any, prediction: Any, probabilities: Any, classes: Sequence[Any] | None
) -> Outputs:
    actual = _require_plain("label", data.column(label, "label"))
    if prediction is None and probabilities is None:
        raise InputError("Give prediction= (the predicted class), probabilities=, or both.")
    predictions = {} if prediction is None else model_columns(data, prediction, "prediction")
    columns = [actual, *(_require_plain("prediction", c) for c in predictions.values())]
    names = ClassNames.among(columns, classes or ())
    outputs = Outputs(actual, names, predictions, [names.of(value) for value in classes or ()])
    if probabilities is not None:
        by_model = probabilities_by_model(probabilities, list(predictions))
        sources = {str(name): class_scores(data, name, value) for name, value in by_model.items()}
        if classes is None:
            outputs.classes = _implied_classes(data, outputs, sources)
        for name, source in sources.items():
            vector = class_vector(data, name, source, outputs.classes, names)
            outputs.probabilities[name], outputs.unlisted[name] = vector
    has_classes = classes is not None or probabilities is not None
    if has_classes and len(set(outputs.classes)) < max(len(outputs.classes), 2):
        raise InputError(
            f"Expected two or more different classes, but got {listing(outputs.classes)}."
        )
    return outputs


def _implied_classes(
    data: Dataset, outputs: Outputs, sources: Mapping[str, ClassScores]
) -> list[str]:
    """The columns' names, the keys, the order of a StringIndexer, or else 0, 1, 2..."""
    for source in sources.values():
        if (named := named_classes(data, source, outputs.names)) is not None:
            return named
    first = next(iter(sources.values()))
    assert isinstance(first, InputColumn)
    count = first_length(data, first)
    indexed = indexed_classes(data, outputs.label)
    if indexed is None or len(indexed) != count:
        return [outputs.names.of(index) for index in range(count)]
    outputs.indexed = {
        n for n, c in outputs.predictions.items() if _is_index(data, c, sources[n], count)
    }
    return [*map(outputs.names.of, indexed)]


def _is_index(data: Dataset, prediction: InputColumn, source: ClassScores, classes: int) -> bool:
    """Whether the prediction is, as in Spark ML, the place of the largest probability."""
    if not (prediction.is_numeric and isinstance(source, InputColumn)):
        return False
    vector = vector_in(source)
    compared = [e.number(prediction.value), e.over_vector("argmax", vector, classes)]
    predicted, likeliest = data.head(compared, 1_000, e.over_vector("is_complete", vector, classes))
    return predicted == likeliest


def _require_plain(role: str, column: InputColumn) -> InputColumn:
    if not column.is_plain:
        raise InputError(
            f"The {role} column {column.name!r} must hold one class for each row, but it is "
            f"{column.type_name}. Pass a vector as probabilities=."
        )
    return column


def refuse_many_early(data: Dataset, outputs: Outputs, condition: Expr | None, limit: int) -> None:
    """A continuous column shows in its first rows, before any scan is paid for."""
    columns = {outputs.label.name: outputs.label, **outputs.predictions}
    first = data.head([e.text(column.value) for column in columns.values()], HEAD_ROWS, condition)
    for name, values in zip(columns, first, strict=True):
        refuse_many(len(set(values) - {None}), limit, f"The column {name!r} has")


def refuse_many(count: int, limit: int, subject: str = "Labels and predictions have") -> None:
    if count > limit:
        raise InputError(
            f"{subject} at least {count:,} different values, and the limit is {limit:,} classes. "
            "If it is a continuous number, use evaluate_regression; otherwise raise max_classes."
        )
