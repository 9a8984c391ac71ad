"""The decision to act on a row: whether its score reaches a threshold."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pyarrow as pa

from evalspark.acting.rule import ScoreRule
from evalspark.core import sql_text
from evalspark.core.arrays import ignore_float_errors


@dataclass(frozen=True, repr=False)
class Decision(ScoreRule):
    """Selects the rows whose score reaches a threshold. Make one with `Report.decision`.

    >>> import evalspark as es
    >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
    >>> report.decision("threshold=0.3")
    <Decision for logit at threshold=0.3: selects score >= 0.3>

    Attributes:
        at: the name of the cut-off.
        threshold: on the scale of the score as it was evaluated. None selects nobody, and an
            infinite one everybody.
        direction: "higher" selects score >= threshold, and "lower" score <= threshold.
    """

    at: str
    threshold: float | None
    direction: str
    float32: bool

    default_name: ClassVar[str] = "selected"
    value_type: ClassVar[pa.DataType] = pa.bool_()

    @property
    def _comparison(self) -> str:
        return ">=" if self.direction == "higher" else "<="

    @ignore_float_errors
    def _rounded(self, values: "np.ndarray | float") -> np.ndarray:
        """A float32 score may come back as a double, as from CSV, and must be judged as it was."""
        return np.asarray(values, np.float32 if self.float32 else np.float64)

    def values(self, scores: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return np.zeros(len(scores), bool)
        reaches = np.greater_equal if self.direction == "higher" else np.less_equal
        return reaches(self._rounded(scores), self._rounded(self.threshold))

    def formula(self, score: str) -> str:
        if self.threshold is None:
            return f"IF({score} IS NULL, NULL, false)"
        sides = [score, sql_text.double(self.threshold)]
        if self.float32:
            sides = [f"CAST({side} AS FLOAT)" for side in sides]
        return f"({sides[0]} {self._comparison} {sides[1]})"

    @property
    def rule(self) -> str:
        """Whom it selects, such as "score >= 0.3"."""
        if self.threshold is None:
            return "nobody"
        if self.threshold == (-math.inf if self.direction == "higher" else math.inf):
            return "everybody"
        return f"score {self._comparison} {self.threshold!r}"

    def __repr__(self) -> str:
        return f"<Decision for {self.model} at {self.at}: selects {self.rule}>"
