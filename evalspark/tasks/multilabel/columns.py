"""A multilabel evaluation's columns: the true set of classes, and each model's set and scores."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError, listing
from evalspark.core.expressions import Expr
from evalspark.engines.dataset import Dataset, InputColumn, is_numeric
from evalspark.inputs.classes import ClassNames, spellings
from evalspark.inputs.columns import MOST_MODELS, model_columns, vector_in
from evalspark.inputs.probabilities import (
    ClassScores,
    ClassVector,
    class_scores,
    class_vector,
    first_length,
    named_classes,
    probabilities_by_model,
)
from evalspark.inputs.rows import Rule
from evalspark.settings.setting import Options, for_each_model
from evalspark.tasks.multilabel.settings import THRESHOLD

NAMES = ClassNames()
_FIRST_ROWS, _FEWEST_ROWS = 100, 10
_SEPARATORS = "[,;|]"
_BETWEEN_QUOTES = r"""["']\s+["']"""  # NumPy prints an array without commas
_SPACED_NUMBERS = re.compile(r"\s*\[\s*[0-9.]+\s+[0-9.][0-9.\s]*\]")
_FLAG_WORDS = {
    **dict.fromkeys(("0", "0.0", "false", "no"), 0),
    **dict.fromkeys(("1", "1.0", "true", "yes"), 1),
}


@dataclass(frozen=True)
class Sets:
    """A set of classes for each row.

    value: a list of names; or with a `cut`, a vector whose elements from there up are in the set.
    name_type: for a list, the type in which its names are compared.
    """

    rule: Rule
    value: Expr
    cut: float | None = None
    name_type: str = "string"

    def flags(self, classes: Sequence[str]) -> Expr:
        """Of a label: a vector with a 0 or a 1 for each class."""
        if self.cut is not None:
            return self.value
        options = [_values_named(name, self.name_type) for name in classes]
        return e.indicators(self.value, options, self.name_type)


@dataclass
class Columns:
    """`classes` is empty unless they are stated, or follow from columns, keys or vectors."""

    label: Sets
    label_names: str | list[str]
    classes: list[str]
    predictions: dict[str, Sets] = field(default_factory=dict)
    probabilities: dict[str, ClassVector] = field(default_factory=dict)
    rules: list[Rule] = field(default_factory=list)


def read_columns(data: Dataset, options: Options) -> Columns:
    label, prediction, probabilities = (
        options[n] for n in ("label", "prediction", "probabilities")
    )
    if prediction is None and probabilities is None:
        raise InputError("Give prediction= (the predicted classes), probabilities=, or both.")
    actual = _source(data, label, "label")
    predicted = {} if prediction is None else _by_model(data, prediction, isinstance(actual, dict))
    by_model = {} if probabilities is None else probabilities_by_model(probabilities, [*predicted])
    scores = {str(model): class_scores(data, model, value) for model, value in by_model.items()}
    if len(predicted | scores) > MOST_MODELS:
        raise InputError(f"There may be {MOST_MODELS} models, not {len(predicted | scores)}.")
    multi_hot = _multi_hot(data, [actual, *predicted.values()])
    classes = _classes(data, options["classes"], [actual, *predicted.values()], scores, multi_hot)

    def sets(source: ClassScores, role: str, name: str) -> Sets:
        if isinstance(source, dict):
            flags = e.vector_of([*_in_class_order(source, classes, role).values()])
            return _of_flags(flags, len(classes), role, name)
        if source.value in multi_hot:
            return _of_flags(vector_in(source), len(classes), role, name)
        return _of_names(data, source, role, options["separator"])

    label_names = [*actual] if isinstance(actual, dict) else actual.name
    described = ", ".join([*actual][:5]) if isinstance(actual, dict) else actual.name
    columns = Columns(sets(actual, "label", described), label_names, classes)
    columns.predictions = {
        model: sets(each, "prediction", model) for model, each in predicted.items()
    }
    columns.rules = [each.rule for each in (columns.label, *columns.predictions.values())]
    thresholds = for_each_model(options["threshold"], [*(predicted | scores)], THRESHOLD)
    for model, source in scores.items():
        cut = thresholds[model]
        if model in predicted and cut != THRESHOLD:
            raise InputError(
                f"The model {model!r} has a prediction, so its threshold would have no effect. "
                "Leave threshold= or prediction= out."
            )
        if _is_single_precision(data, by_model[model]):
            cut = float(np.float32(cut))
        _add_probabilities(data, columns, model, source, cut)
    if not scores and set(thresholds.values()) != {THRESHOLD}:
        raise InputError("threshold= needs probabilities=, to which it applies.")
    return columns


def _source(data: Dataset, argument: Any, role: str) -> ClassScores:
    """One column of sets, or a flag for each class."""
    items = argument if isinstance(argument, list | tuple) and argument else [argument]
    columns = [data.column(item, role) for item in items]
    if len(columns) == 1:
        return columns[0]
    flags = {column.name: _flag(column, role) for column in columns}
    if len(flags) < len(columns):
        raise InputError(f"{role} names a column twice: {listing(items)}.")
    return flags


def _flag(column: InputColumn, role: str) -> Expr:
    if column.is_text:
        return e.number(e.look_up(e.word(column.value), _FLAG_WORDS, 2))
    if not (column.is_numeric or column.type == pa.bool_()):
        raise InputError(
            f"The {role} column {column.name!r} is one of several, so it must hold 0 or 1 for one "
            f"class, but it is {column.type_name}."
        )
    return e.number(column.value)


def _by_model(data: Dataset, prediction: Any, label_has_flags: bool) -> dict[str, ClassScores]:
    """A list is that of one model's flags, or else of several models' sets."""
    if isinstance(prediction, Mapping) and prediction:
        return {str(model): _source(data, each, "prediction") for model, each in prediction.items()}
    if isinstance(prediction, list | tuple) and len(prediction) > 1:
        first = data.column(prediction[0], "prediction")
        if first.is_plain and (label_has_flags or not first.is_text):
            return {"prediction": _source(data, prediction, "prediction")}
    return {**model_columns(data, prediction, "prediction")}


def _multi_hot(data: Dataset, sources: list[ClassScores]) -> set[Expr]:
    """The columns whose arrays hold a flag for each class. As names, those would repeat 0 and 1."""
    columns = [each for each in sources if isinstance(each, InputColumn)]
    typed = {c.value for c in columns if c.is_ml_vector or c.type == pa.list_(pa.bool_())}
    doubtful = [c for c in columns if c.is_vector and c.value not in typed]
    if not doubtful:
        return typed
    first = data.head([*map(vector_in, doubtful)], _FIRST_ROWS, e.is_not_null(doubtful[0].value))
    arrays = {
        c.value: [row for row in rows if row is not None]
        for c, rows in zip(doubtful, first, strict=True)
    }
    if _look_like_flags([row for rows in arrays.values() for row in rows]):
        return typed | set(arrays)
    return typed | {
        value
        for value, rows in arrays.items()
        if len(rows) >= _FEWEST_ROWS and _look_like_flags(rows)
    }


def _look_like_flags(rows: list[list[Any]]) -> bool:
    are_flags = all(value in (0, 1, None) or value != value for row in rows for value in row)
    has_repeats = any(row.count(0) > 1 or row.count(1) > 1 for row in rows)
    return are_flags and has_repeats and len({*map(len, rows)}) == 1


def _classes(
    data: Dataset,
    stated: Sequence[Any] | None,
    sets: list[ClassScores],
    scores: Mapping[str, ClassScores],
    multi_hot: set[Expr],
) -> list[str]:
    """Those stated, the columns' names, the keys, or for vectors 0, 1, 2..."""
    sources = [each for each in sets if isinstance(each, dict) or each.value in multi_hot]
    sources += scores.values()
    if stated is None and not sources:
        return []
    if stated is None:
        stated = next(filter(None, (named_classes(data, each, NAMES) for each in sources)), None)
    if stated is None:
        assert isinstance(sources[0], InputColumn)
        stated = range(first_length(data, sources[0]))
    classes = [NAMES.of(value) for value in stated]
    if not classes or len(set(classes)) < len(classes):
        raise InputError(f"Expected one or more different classes, but got [{listing(classes)}].")
    return classes


def _in_class_order(source: dict[str, Expr], classes: list[str], role: str) -> dict[str, Expr]:
    """Columns that are named after the classes go by name, and others by their place."""
    if len(source) != len(classes):
        raise InputError(
            f"There are {len(source)} {role} columns ({listing(source, 5)}) for {len(classes)} "
            f"classes ({listing(classes, 5)}). Give one for each class, in their order."
        )
    by_name = {NAMES.of(name): value for name, value in source.items()}
    return {name: by_name[name] for name in classes} if set(by_name) == set(classes) else source


def _of_flags(flags: Expr, size: int, role: str, name: str) -> Sets:
    zeros, ones = (e.over_vector("count_equal", flags, size, flag) for flag in (e.ZERO, e.ONE))
    holds = e.length(flags).equals(float(size)) & (zeros + ones).equals(float(size))
    return Sets(Rule(role, name, holds, f"not 0 or 1 for each of the {size} classes"), flags, 0.5)


def _of_names(data: Dataset, column: InputColumn, role: str, separator: str | None) -> Sets:
    if column.is_text:
        pattern = _separator_pattern(data, column, separator)
        return Sets(Rule(role, column.name, e.TRUE), e.listed_names(column.value, pattern))
    kind = column.type.value_type if pa.types.is_list(column.type) else None
    if kind is None or not (is_numeric(kind) or kind in (pa.string(), pa.null())):
        raise InputError(
            f"The {role} column {column.name!r} must hold arrays of text or numbers, or lists as "
            f"text, but it is {column.type_name}. Pass a list of 0/1 columns if each class has its "
            "own, or use evaluate_multiclass if each row has one class."
        )
    name_type = "long" if pa.types.is_integer(kind) else "double" if is_numeric(kind) else "string"
    rule = Rule(role, column.name, e.is_not_null(column.value), "null, and not an empty array,")
    return Sets(rule, column.value, name_type=name_type)


def _separator_pattern(data: Dataset, column: InputColumn, separator: str | None) -> str:
    if separator is not None:
        return "".join(f"\\x{{{ord(character):x}}}" for character in separator)
    (first,) = data.head([e.text(column.value)], _FIRST_ROWS, e.is_not_null(column.value))
    if spaced := next(filter(_SPACED_NUMBERS.fullmatch, first), None):
        raise InputError(
            f"The column {column.name!r} holds {spaced[:40]!r}, with only spaces between the "
            "classes. Pass separator=\" \" (--separator ' ')."
        )
    return f"{_SEPARATORS}|{_BETWEEN_QUOTES}"


def _is_single_precision(data: Dataset, argument: Any) -> bool:
    """A threshold of 0.7 must reach the float32 that is nearest to it, which is a little less."""
    first = argument[0] if isinstance(argument, list | tuple) else argument
    kind = data.column(first, "probabilities").type
    while pa.types.is_nested(kind):
        kind = kind.item_type if pa.types.is_map(kind) else kind.field(0).type
    return kind == pa.float32()


def _add_probabilities(
    data: Dataset, columns: Columns, model: str, source: ClassScores, cut: float
) -> None:
    classes, size = columns.classes, len(columns.classes)
    if isinstance(source, dict):
        source = _in_class_order(source, classes, "probability")
    vector = columns.probabilities[model] = class_vector(data, model, source, classes, NAMES)
    is_complete = e.over_vector("is_complete", vector.values, size)
    holds = e.length(vector.values).equals(float(size)) & is_complete
    rule = Rule("probabilities", model, holds, f"not a number for each of the {size} classes")
    columns.rules.append(rule)
    columns.predictions.setdefault(model, Sets(rule, vector.values, cut))


def _values_named(name: str, kind: str) -> list[Any]:
    """The values of this type that have this name."""
    if kind == "string":
        return spellings(name)
    with suppress(ValueError):
        value = int(name) if kind == "long" else float(name)
        if abs(value) < 2**63 and NAMES.of(value) == name:
            return [value]
    return []
