"""The multilabel task: `evaluate_multilabel`, and the order of its scans."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalspark.core.expressions import TRUE
from evalspark.core.sql_metric import Metric
from evalspark.driver import run
from evalspark.engines.opening import Scratch
from evalspark.evaluation import Evaluation
from evalspark.inference.paired import COMPARISON
from evalspark.inputs.rows import Rows
from evalspark.report.report import Report
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.sql_metrics.arguments import Outcomes
from evalspark.sql_metrics.values import Opaque
from evalspark.task import States, Task
from evalspark.tasks.multilabel.columns import Columns, read_columns
from evalspark.tasks.multilabel.counting import CLASS_COUNTS, count_sets
from evalspark.tasks.multilabel.covariances import COVARIANCES, covariances
from evalspark.tasks.multilabel.metrics import METRICS, row_sums_state
from evalspark.tasks.multilabel.rankings import BUCKETS, class_rankings, count_buckets
from evalspark.tasks.multilabel.settings import SETTINGS, THRESHOLD
from evalspark.tasks.multilabel.tables import MULTILABEL, class_settings, finish, is_paired
from evalspark.tasks.multilabel.view import OUTLINE


def evaluate_multilabel(
    df: Any,
    label: str | Sequence[str],
    prediction: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    probabilities: str | Sequence[str] | Mapping[str, Any] | None = None,
    classes: Sequence[Any] | None = None,
    threshold: float | Mapping[str, float] = THRESHOLD,
    separator: str | None = None,
    weight: str | None = None,
    frequency: Any = None,
    cluster: Any = None,
    by: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    time: Any = None,
    period: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    invalid: str = "error",
    empty_rows: str | None = None,
    baseline: str | None = None,
    exact: bool | None = None,
    tolerance: float | None = None,
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """Evaluate predicted sets of classes, a probability for each class, or both.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"tags": [["a", "b"], ["c"]], "guess": [["b", "a"], ["a"]]})
    >>> es.evaluate_multilabel(df, label="tags", prediction="guess").metric("subset_accuracy")
    0.5

    Args:
        label: the true classes: a column of arrays of names, of lists as text such as "a|b", or of
            0/1 vectors; or a list with a 0/1 column for each class.
        prediction: the predicted classes, in any of those forms. For several models, a list of
            columns, or {model: any of those forms}.
        probabilities: a column of vectors, arrays, or maps or structs keyed by class; or a list
            with a column for each class. For several models, {model: either}.
        classes: all classes, in the order of any columns or vectors. By default the columns' names
            or the keys, for vectors 0, 1, 2..., and otherwise the names that occur.
        threshold: without a prediction, the lowest probability that predicts a class; or
            {model: threshold}.
        separator: what stands between the names in text. By default any of `,`, `;` and `|`.
        baseline: the model to compare the others with, row by row.
        exact: whether the AUCs and average precisions are exact. By default they are up to
            1,000,000 rows and 20,000,000 probabilities for each model.
        tolerance: the largest error bound of an AUC. As for binary, but 1e-3 above 20 classes.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


def _read(rows: Rows, options: Options) -> Columns:
    columns = read_columns(rows.data, options)
    rows.models = list(columns.predictions)
    rows.rules += columns.rules
    rows.settings |= {
        "label": columns.label_names,
        "classes": columns.classes,
        "probabilities": bool(columns.probabilities),
    }
    return columns


def _outcomes(rows: Rows, columns: Columns) -> Outcomes:
    sets = Opaque(TRUE, "a set of classes")
    return Outcomes([sets] * len(rows.models), sets)


def _count(evaluation: Evaluation, columns: Columns) -> States:
    rows, settings = evaluation.rows, evaluation.settings
    baseline = evaluation.baseline.model if evaluation.baseline and is_paired(settings) else None
    states = count_sets(rows, columns, baseline)
    if columns.probabilities:
        is_exact = evaluation.is_exact_for(len(columns.classes))
        states |= count_buckets(rows, columns, settings, is_exact)
        states["rankings"] = class_rankings(states, settings, with_steps=rows.cluster is None)
    if rows.cluster is None:
        states["covariances"] = covariances(
            rows, columns, states, class_settings(settings), baseline
        )
    return states


TASK = Task(
    name="multilabel",
    settings=SETTINGS,
    metrics=METRICS,
    read=_read,
    outcomes=_outcomes,
    count=_count,
    finish=finish,
    states={
        "sums": lambda info: row_sums_state(is_paired(info.settings)),
        "class_counts": lambda info: CLASS_COUNTS,
        "covariances": lambda info: COVARIANCES,
        "buckets": lambda info: BUCKETS,
    },
    tables={**MULTILABEL, "comparison": COMPARISON},
    optional_tables={"comparison": "baseline=", "buckets": "probabilities="},
    outline=OUTLINE,
)
