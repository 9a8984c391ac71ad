"""A model's probability for each class: a vector, a map, a struct, or a column for each class."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import Expr
from evalspark.engines.dataset import Dataset, InputColumn
from evalspark.inputs.classes import ClassNames, in_order
from evalspark.inputs.columns import is_keyed, numeric, values_by_class, vector_in

ClassScores = InputColumn | dict[str, Expr]
"""One column that holds all probabilities, or a column for each class, by name."""


class ClassVector(NamedTuple):
    """`unlisted` is, for a map, how many of a row's keys are not among the classes."""

    values: Expr
    unlisted: Expr = e.ZERO


def probabilities_by_model(probabilities: Any, models: list[str]) -> Mapping[Any, Any]:
    """The argument for each model. `models` are those that have a prediction."""
    if not isinstance(probabilities, Mapping):
        default_name = probabilities if isinstance(probabilities, str) else "probabilities"
        probabilities = {next(iter(models), default_name): probabilities}
    missing = [name for name in models if name not in probabilities]
    if missing or not probabilities:
        raise InputError(
            f"There are no probabilities for {listing(missing)}. With several models, pass "
            "probabilities={model: column} for each of them."
        )
    return probabilities


def class_scores(data: Dataset, name: str, value: Any) -> ClassScores:
    if isinstance(value, list | tuple) and len(value) > 1:
        columns = [numeric(data, item, "probability") for item in value]
        if len(dict(columns)) < len(columns):
            raise InputError(
                f"The probabilities of {name!r} name a column twice: {listing(value)}."
            )
        return {
            item if isinstance(item, str) else column_name: values
            for item, (column_name, values) in zip(value, columns, strict=True)
        }
    column = data.column(
        value[0] if isinstance(value, list | tuple) and value else value, "probabilities"
    )
    if not (column.is_vector or is_keyed(column)):
        raise InputError(
            f"The probabilities of {name!r} must be a vector, an array, a map, or a list with a "
            f"column for each class, not {column.type_name}. For one score use evaluate_binary."
        )
    return column


def named_classes(data: Dataset, source: ClassScores, names: ClassNames) -> list[str] | None:
    """The columns' names, or the keys. A vector names none."""
    if isinstance(source, dict):
        return [*map(names.of, source)]
    if is_keyed(source):
        return in_order([*{names.of(key) for key in values_by_class(data, source)[0]}])
    return None


def first_length(data: Dataset, source: InputColumn) -> int:
    """That of the first vector; 2 if there is none."""
    size = e.length(vector_in(source))
    (sizes,) = data.head([size], 1, e.is_number(size))
    return int(sizes[0]) if sizes else 2


def class_vector(
    data: Dataset, model: str, source: ClassScores, classes: Sequence[str], names: ClassNames
) -> ClassVector:
    """The probabilities in the order of the classes."""
    if isinstance(source, dict):
        return ClassVector(e.vector_of(list(source.values())))
    if source.is_vector:
        return ClassVector(vector_in(source))
    values = values_by_class(data, source)[0]
    if pa.types.is_map(source.type):
        unseen = set(classes) - {names.of(key) for key in values}
        values = values_by_class(data, source, _as_keys(unseen, source.type.key_type))[0]
    by_name = {names.of(key): (key, value) for key, value in values.items()}
    if set(by_name) != set(classes):
        raise InputError(
            f"The probabilities of {model!r} are for {listing(by_name, 10)}, but the classes are "
            f"{listing(classes, 10)}. Pass classes= with all of them."
        )
    vector = e.vector_of([by_name[name][1] for name in classes])
    if not pa.types.is_map(source.type):
        return ClassVector(vector)
    return ClassVector(vector, e.other_keys(source.value, [key for key, _ in by_name.values()]))


def unlisted_key(model: str, classes: Sequence[str]) -> InputError:
    return InputError(
        f"A row's probabilities for {model!r} have a key that is not among "
        f"{listing(classes, 10)}. Pass classes= with all of them."
    )


def _as_keys(names: set[str], kind: pa.DataType) -> list[Any]:
    with suppress(pa.ArrowException):
        return pa.array(sorted(names), pa.string()).cast(kind).to_pylist()
    return []
