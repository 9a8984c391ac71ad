"""Where new rows have a model's score."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from evalspark.core import sql_text
from evalspark.core.errors import InputError
from evalspark.engines.dataset import Dataset
from evalspark.inputs.scores import Score, binary_scores

ODD_VECTOR = "A row's score is a vector or an array, but not one of 1 or 2 elements."
_VECTOR = "v struct<type: int, size: int, indices: array<int>, values: array<double>>"


@dataclass(frozen=True)
class ScoreColumn:
    """`path`, `holds` and `key` are those of `Score.origin`."""

    model: str
    path: tuple[str, ...] | None
    holds: str = "number"
    key: str | None = None
    positive: Any = None
    positive_first: bool = False

    @classmethod
    def of(cls, settings: Mapping[str, Any], model: str) -> "ScoreColumn":
        origin = (settings.get("score_columns") or {}).get(model, {"path": [model]})
        return cls(
            model,
            origin["path"] and tuple(origin["path"]),
            origin.get("holds", "number"),
            origin.get("key"),
            settings.get("positive"),
            bool(settings.get("positive_first")),
        )

    @property
    def name(self) -> str:
        return ".".join(self._known_path)

    @property
    def _known_path(self) -> tuple[str, ...]:
        if self.path is None:
            raise InputError(
                f"The score of {self.model!r} was a Spark expression, which a report does not "
                'keep. Say where the new rows have it: apply(df, score="p"), sql_for("p"), or in '
                "a job --score p."
            )
        return self.path

    def read_from(self, data: Dataset, column: Any) -> Score:
        """The score in this column or expression, read as an evaluation reads it."""
        named = {self.model: column}
        scores = binary_scores(data, named, self.positive, positive_first=self.positive_first)
        return scores[self.model]

    @property
    def sql(self) -> str:
        """The score as a double, which is null where it is missing."""
        column = sql_text.identifier(self._known_path)
        if self.holds == "number":
            return as_double(column)
        if self.holds == "array":
            return self._element(f"size({column})", f"element_at({column}, {self._place})")
        if self.holds == "vector":
            return self._vector_element(column)
        if self.holds == "struct":
            value = sql_text.identifier([*self._known_path, str(self.key)])
        else:
            entries = f"transform_keys({column}, (k, v) -> CAST(k AS STRING))"
            value = f"try_element_at({entries}, {sql_text.text(str(self.key))})"
        return f"IF({column} IS NULL, NULL, coalesce({as_double(value)}, 0D))"

    @property
    def _place(self) -> int:
        return 1 if self.positive_first else -1

    def _vector_element(self, column: str) -> str:
        """SQL has no function for the vectors of Spark ML, but it can write one as JSON."""
        fields = f"from_json(to_json(named_struct('v', {column})), '{_VECTOR}').v"
        index = "0" if self.positive_first else "v.size - 1"
        is_stored = f"v.type = 1 OR try_element_at(v.indices, {self._place}) = {index}"
        value = f"IF({is_stored}, element_at(v.values, {self._place}), 0D)"
        element = self._element("coalesce(v.size, size(v.values))", value, whole="v")
        return f"transform(array({fields}), v -> {element})[0]"

    def _element(self, length: str, value: str, whole: str | None = None) -> str:
        whole = whole or sql_text.identifier(self._known_path)
        return (
            f"CASE WHEN {whole} IS NULL THEN NULL WHEN {length} IN (1, 2) THEN {as_double(value)} "
            f"ELSE raise_error({sql_text.text(ODD_VECTOR)}) END"
        )


def as_double(value: str) -> str:
    """Spark takes NaN for the largest number, so it becomes null."""
    return f"nanvl(CAST({value} AS DOUBLE), NULL)"


def require_new_name(name: str, present: Iterable[object]) -> None:
    """In any letter case, since Spark would replace such a column."""
    for other in map(str, present):
        if other.lower() == name.lower():
            raise InputError(
                f"The rows already have a column {other!r}. Give the new one another name, with "
                "name= (in a job, --calibrated-name or --selected-name)."
            )
