"""What calibrators and decisions share: a function of the score, for frames and as SQL."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from evalspark.acting import local
from evalspark.acting.score_column import ScoreColumn, as_double
from evalspark.core import sql_text
from evalspark.core.errors import InputError
from evalspark.io.frames import is_spark_frame


@dataclass(frozen=True)
class ScoreRule(ABC):
    column: ScoreColumn = field(repr=False)

    default_name: ClassVar[str]
    value_type: ClassVar[pa.DataType]

    @abstractmethod
    def values(self, scores: np.ndarray) -> np.ndarray:
        """The rule in NumPy. What it gives for NaN is not used."""

    @abstractmethod
    def formula(self, score: str) -> str:
        """The rule in SQL, for a double that is never NaN. Null gives null."""

    @property
    def model(self) -> str:
        return self.column.model

    def apply(self, df: Any, name: str | None = None, *, score: Any = None) -> Any:
        """The frame with one more column, which is null where the score is null or NaN.

        A frame that is lazy or a stream stays so.

        >>> import evalspark as es
        >>> loans = es.load_credit()
        >>> report = es.evaluate_binary(loans, "label", "logit")
        >>> int(report.decision("top=500").apply(loans, name="refused").refused.sum())
        500

        Args:
            df: a Spark, pandas or Polars frame, or an Arrow table or stream.
            name: that of the new column; by default `calibrated` or `selected`.
            score: the column with the score, if it is not the one that was evaluated. On Spark it
                may be an expression.

        Raises:
            InputError: if the frame lacks the score, or already has a column of that name.
        """
        name = self.default_name if name is None else name
        if not isinstance(name, str) or not name:
            raise InputError(f"name must be the name of the new column, but it is {name!r}.")
        score = self.column.name if score is None else score
        if is_spark_frame(df):
            from evalspark.acting import spark

            return spark.with_column(df, self, name, score)
        return local.with_column(df, self, name, score)

    @property
    def sql(self) -> str:
        """A Spark SQL expression that gives the values of `apply`, and needs no evalspark.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.decision("threshold=0.3").sql
        '(nanvl(CAST(logit AS DOUBLE), NULL) >= 0.3D)'
        """
        if self.column.holds == "number":
            return self.formula(self.column.sql)
        return f"transform(array({self.column.sql}), score -> {self.formula('score')})[0]"

    def sql_for(self, score: str) -> str:
        """As `sql`, for a score in the column of numbers that has this name.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.decision("threshold=0.3").sql_for("new score")
        '(nanvl(CAST(`new score` AS DOUBLE), NULL) >= 0.3D)'
        """
        if not isinstance(score, str) or not score:
            raise InputError(f"score must be the name of a column, but it is {score!r}.")
        return self.formula(as_double(sql_text.identifier([score])))
