"""The multilabel metrics. Precision, recall, F1 and Jaccard are one ratio, with three means."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from evalspark.core.expressions import variable
from evalspark.core.metric import TOTAL_WEIGHT, WEIGHT, WEIGHTED_ROWS, Estimate, Metric, Metrics
from evalspark.core.state import Field, StateSchema
from evalspark.inference.sums import Sums, sums_state


class Overlap(NamedTuple):
    """Hits over hits and errors. The last three say how many times each kind counts."""

    title: str
    meaning: str
    hits: int
    missed: int
    spurious: int

    def denominator(self, hits: Any, missed: Any, spurious: Any) -> np.ndarray:
        return self.hits * hits + self.missed * missed + self.spurious * spurious

    def of(self, hits: Any, missed: Any, spurious: Any) -> np.ndarray:
        """NaN where there is nothing to divide by."""
        return self.hits * hits / self.denominator(hits, missed, spurious)


OVERLAPS = {
    "precision": Overlap("precision", "share of the predicted that are true", 1, 0, 1),
    "recall": Overlap("recall", "share of the true that are predicted", 1, 1, 0),
    "f1": Overlap("F1", "harmonic mean of precision and recall", 2, 1, 1),
    "jaccard": Overlap("Jaccard", "true and predicted, over true or predicted", 1, 1, 1),
}
RANKINGS = {"roc_auc": "ROC AUC", "average_precision": "average precision"}

OF_ROWS = Metrics(WEIGHTED_ROWS)
"""The metrics that are formulas of sums over the rows."""
_mean = partial(OF_ROWS.declare, denominator=TOTAL_WEIGHT)
_ROW_VALUES = "hits", "missed", "spurious", "is_exact", *OVERLAPS
HITS, MISSED, SPURIOUS, _EXACT, *_OF_SAMPLES = (
    OF_ROWS.sum(f"{name}_sum", variable(name)) for name in _ROW_VALUES
)


def row_values(hits: np.ndarray, missed: np.ndarray, spurious: np.ndarray) -> dict[str, np.ndarray]:
    """What the sums add up, from how many classes of a row have each outcome."""
    overlaps = [np.nan_to_num(each.of(hits, missed, spurious)) for each in OVERLAPS.values()]
    values = hits, missed, spurious, missed + spurious == 0, *overlaps
    return dict(zip(_ROW_VALUES, values, strict=True))


def row_sums_state(paired: bool) -> StateSchema:
    together = [(WEIGHT, HITS, MISSED, SPURIOUS), *((WEIGHT, f) for f in (_EXACT, *_OF_SAMPLES))]
    return sums_state(OF_ROWS.sums, paired, _ROW_VALUES, together)


@_mean("Subset accuracy", "share of rows whose set is exactly right", 0, 1, "higher", "percent")
def subset_accuracy(sums: Sums) -> np.ndarray:
    return sums[_EXACT] / sums.weight


@_mean(
    "Hamming loss",
    "share of wrong answers among all pairs of a row and a class",
    0,
    1,
    "lower",
    depends_on=("class_count",),
)
def hamming_loss(sums: Sums) -> np.ndarray:
    return (sums[MISSED] + sums[SPURIOUS]) / sums.weight / max(sums.settings["class_count"], 1)


@_mean("True classes per row", "mean size of the true set", 0, has_difference=False)
def labels_per_row(sums: Sums) -> np.ndarray:
    return (sums[HITS] + sums[MISSED]) / sums.weight


@_mean("Predicted classes per row", "mean size of the predicted set", 0)
def predictions_per_row(sums: Sums) -> np.ndarray:
    return (sums[HITS] + sums[SPURIOUS]) / sums.weight


def _micro(overlap: Overlap, sums: Sums) -> Estimate:
    value = overlap.of(sums[HITS], sums[MISSED], sums[SPURIOUS])
    note = np.isnan(value), "there is nothing to divide by, which counts as 0"
    return Estimate(np.nan_to_num(value), notes=[note])


def _samples(total: Field, sums: Sums) -> np.ndarray:
    return sums[total] / sums.weight


def _macro(name: str, classes: Any) -> Estimate | None:
    """`classes` are `ClassStatistics`."""
    return classes.mean(name)


def _share(name: str, title: str, meaning: str, formula: Any, **declaration: Any) -> Metric:
    shown_as = "percent" if name.startswith(("precision", "recall")) else "ratio"
    return Metric(name, meaning, 0, 1, "higher", title, shown_as, formula, **declaration)


OF_CLASSES = Metrics()
"""The means over the classes."""
for (_name, _overlap), _total in zip(OVERLAPS.items(), _OF_SAMPLES, strict=True):
    OF_ROWS += [
        _share(
            f"{_name}_micro",
            f"Micro {_overlap.title}",
            f"{_overlap.meaning}, over all pairs of a row and a class",
            partial(_micro, _overlap),
        ),
        _share(
            f"{_name}_samples",
            f"Row-wise {_overlap.title}",
            f"mean of each row's {_name}; 0 / 0 counts as 0",
            partial(_samples, _total),
            denominator=TOTAL_WEIGHT,
        ),
    ]
    OF_CLASSES.append(
        _share(
            f"{_name}_macro",
            f"Macro {_overlap.title}",
            f"mean of each class's {_name}; 0 / 0 counts as 0",
            partial(_macro, _name),
        )
    )
OF_CLASSES += [
    _share(
        f"{name}_macro",
        f"Macro {title}",
        f"mean of each class's {name}; only with `probabilities`",
        partial(_macro, name),
        needs_order=True,
    )
    for name, title in RANKINGS.items()
]
METRICS = [*OF_ROWS, *OF_CLASSES]
