"""The multiclass task: `evaluate_multiclass`, its scans, and how models are tuned for it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa

from evalspark.core.arguments import whole_number
from evalspark.core.errors import InputError, listing
from evalspark.core.sql_metric import Metric
from evalspark.core.tuning import Label, Predicted, TuningSpec
from evalspark.driver import run
from evalspark.engines.dataset import Dataset
from evalspark.engines.opening import Scratch
from evalspark.evaluation import Evaluation
from evalspark.inference.paired import COMPARISON
from evalspark.inputs.rows import Rows
from evalspark.report.report import Report
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.task import States, Task
from evalspark.tasks.multiclass.auc_covariances import AUC_COVARIANCES, auc_covariances
from evalspark.tasks.multiclass.aucs import BUCKETS
from evalspark.tasks.multiclass.metrics import METRICS, MOST_TOP_K
from evalspark.tasks.multiclass.naming import PAIRED_CELLS
from evalspark.tasks.multiclass.outcomes import class_outcomes
from evalspark.tasks.multiclass.outputs import Outputs, read_outputs, refuse_many, refuse_many_early
from evalspark.tasks.multiclass.probability_checks import probability_warnings
from evalspark.tasks.multiclass.scans import MulticlassScan, is_present
from evalspark.tasks.multiclass.settings import MAX_CLASSES, SETTINGS
from evalspark.tasks.multiclass.tables import (
    MULTICLASS,
    aucs_of,
    finish,
    rank_settings,
    stored_cells,
)
from evalspark.tasks.multiclass.view import OUTLINE


def evaluate_multiclass(
    df: Any,
    label: str,
    prediction: str | Sequence[str] | Mapping[str, Any] | None = None,
    *,
    probabilities: str | Sequence[str] | Mapping[str, Any] | None = None,
    classes: Sequence[Any] | None = None,
    top_k: int | Sequence[int] | None = None,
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
    max_classes: int = MAX_CLASSES,
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """Evaluate predicted classes, class probabilities, or both.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"animal": ["cat", "cat", "dog"], "guess": ["cat", "dog", "dog"]})
    >>> es.evaluate_multiclass(df, label="animal", prediction="guess").metric("recall_macro")
    0.75

    Args:
        label: the column with the true class.
        prediction: the column with the predicted class, a list of them, or {model: column}.
            Without it the most probable class is taken; on a tie, the first.
        probabilities: a column of vectors, arrays, or maps or structs keyed by class; or a list
            with a column for each class. For several models, {model: either}.
        classes: the classes in the order of the probabilities. By default the columns' names or
            the keys; for a vector, the order of a StringIndexer on the label, or else 0, 1, 2...
        top_k: the k of each `top_k_accuracy`. By default 2, 3 and 5, where there are more classes.
        baseline: the model to compare the others with, row by row.
        exact: whether the AUCs are exact. By default they are up to 1,000,000 rows and 20,000,000
            probabilities for each model.
        tolerance: the largest error bound of an AUC. As for binary, but 1e-3 above 20 classes.
        max_classes: refuse more classes than this.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


def _read(rows: Rows, options: Options) -> Outputs:
    arguments = (options[name] for name in ("label", "prediction", "probabilities", "classes"))
    columns = read_outputs(rows.data, *arguments)
    refuse_many(len(columns.classes), options["max_classes"], "classes has")
    ranked_classes = len(columns.classes) if columns.probabilities else 0
    rows.models = list(columns.models)
    rows.settings |= {
        "label": columns.label.name,
        "classes": columns.classes,
        "probabilities": bool(columns.probabilities),
        "top_k": _checked_top_k(options["top_k"], ranked_classes),
    }
    return columns


def _checked_top_k(top_k: Any, classes: int) -> list[int]:
    if top_k is None:
        return [k for k in (2, 3, 5) if k < classes]
    if top_k != [] and not classes:
        raise InputError("top_k needs probabilities=, to rank the classes by.")
    values = top_k if isinstance(top_k, list | tuple) else [top_k]
    return sorted({whole_number("top_k", k, 1, min(classes, MOST_TOP_K)) for k in values})


def _count(evaluation: Evaluation, columns: Outputs) -> States:
    """The confusion `cells`; and with probabilities, each class's `buckets` against the rest."""
    rows, max_classes = evaluation.rows, evaluation.options["max_classes"]
    refuse_many_early(rows.data, columns, rows.kept, max_classes)
    ranks = rank_settings(evaluation.settings)
    scans = MulticlassScan(rows, columns, ranks if evaluation.needs_order else None)
    baseline = evaluation.baseline if rows.cluster is None else None  # the groups pair the models
    states = scans.count(evaluation.settings["top_k"], max_classes, baseline)
    cells = states["cells"]
    classes = {c for name in ("actual", "predicted") for c in cells.distinct(name, max_classes + 1)}
    refuse_many(len(classes), max_classes)
    if ranks is None:
        return states
    evaluation.warnings += probability_warnings(cells, rows.totals, columns)
    schema = evaluation.schema("cells")
    states["cells"] = cells.map(schema.added, schema.columns).materialize()
    if not evaluation.needs_order:
        return states
    is_exact = evaluation.is_exact_for(len(columns.classes))
    states |= scans.one_vs_rest(states["cells"], is_exact)
    if rows.cluster is None and evaluation.wanted is None:
        states["aucs"] = aucs_of(states, evaluation.settings, with_steps=True)
        scan, model = scans.valid_probabilities(), baseline.model if baseline else None
        states["auc_covariances"] = auc_covariances(
            rows.data, scan, states["aucs"], model, is_exact, scans.sample
        )
    return states


def _tuning_label(data: Dataset, name: str, options: Options) -> Label:
    column = data.column(name, "label")
    if not (column.is_numeric or column.is_text or column.type == pa.bool_()):
        raise InputError(
            f"The label column {column.name!r} must hold numbers, booleans or text, but it is "
            f"{column.type_name}. Derive a column of classes from it."
        )
    return Label(column.name, column.value, is_present(column))


def _tuning_arguments(predicted: Predicted, options: Options) -> tuple[dict[str, Any], list[str]]:
    """An evaluation takes probabilities from all models or from none."""
    arguments = {**options, **predicted.columns}
    probabilities = predicted.columns.get("probabilities", {})
    if lacking := [name for name in predicted.models if name not in probabilities]:
        caution = f"No model is judged on probabilities: {listing(lacking)} gave none."
        return arguments | {"probabilities": None, "top_k": None}, [caution]
    return arguments | {"classes": predicted.classes or None}, []


def _narrowed(data: Dataset, metric: str, arguments: dict[str, Any]) -> dict[str, Any]:
    """The probabilities are slow to read, and so are left out where the predictions will do."""
    top_k = [int(k) for k in re.findall(r"^top_(\d+)_", metric)]
    if metric.startswith("roc_auc") or top_k or metric == "log_loss":
        if arguments.get("probabilities") is None:
            raise InputError(f"{metric!r} needs the model's probabilities, and there are none.")
    elif arguments.get("prediction") and not data.indexed_columns():  # else it may be an index
        arguments = arguments | {"probabilities": None}
    return arguments | {"top_k": top_k}


TUNING = TuningSpec(
    default_metric="accuracy",
    label=_tuning_label,
    outputs={"prediction": "predicted_class", "probabilities": "class_probabilities"},
    settings=("classes", "invalid", "exact", "tolerance"),
    narrowed=_narrowed,
    arguments=_tuning_arguments,
    supplied=("classes",),
    default_for=("accuracy_difference",),
)
TASK = Task(
    name="multiclass",
    settings=SETTINGS,
    metrics=METRICS,
    read=_read,
    outcomes=class_outcomes,
    count=_count,
    finish=finish,
    states={
        "cells": lambda info: stored_cells(info.settings),
        "buckets": lambda info: BUCKETS,
        "auc_covariances": lambda info: AUC_COVARIANCES,
        "paired_cells": lambda info: PAIRED_CELLS,
    },
    tables={**MULTICLASS, "comparison": COMPARISON},
    optional_tables={"comparison": "baseline="},
    outline=OUTLINE,
    tuning=TUNING,
    tested_difference="accuracy_difference",
)
