"""From the states to a multilabel report's tables, for an evaluation or a merge."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core import schemas
from evalspark.core.arrays import ignore_float_errors, numbers, with_columns
from evalspark.core.clusters import GROUP, SKETCH, UNCLUSTERED, grouped_name
from evalspark.core.errors import listing
from evalspark.core.keys import keyed
from evalspark.core.table import Table, appended
from evalspark.engines.state import State
from evalspark.inference import intervals
from evalspark.inference.jackknife import GroupedMean
from evalspark.inference.metrics_table import metric_tables, overall_rows, tolerance_warnings
from evalspark.inference.paired import PAIRED, baseline_among, paired_table
from evalspark.inference.sums import tables_of_sums
from evalspark.task import Finished, States, Stored, Wanted, inference_tables, with_groups_of
from evalspark.tasks.multilabel.metrics import (
    OF_CLASSES,
    OF_ROWS,
    OVERLAPS,
    RANKINGS,
    row_sums_state,
)
from evalspark.tasks.multilabel.rankings import (
    BUCKETS,
    binary_settings,
    class_rankings,
    figure_columns,
    stored_buckets,
)
from evalspark.tasks.multilabel.statistics import (
    SLICE_TOTALS,
    ClassSettings,
    ClassStatistics,
    by_outcome,
)

_FIGURES = *OVERLAPS, *RANKINGS
MULTILABEL = {
    "metrics": schemas.METRICS,
    "classes": schemas.columns(
        f"class:text support predicted hits {' '.join(_FIGURES)} error_bound "
        "average_precision_error_bound "
        + " ".join(f"{name}_ci_low {name}_ci_high" for name in _FIGURES)
    ),
}
_ANY_NUMBER = 2**31 - 1
_NO_PAIRS = "no test: there are too few rows, or too many classes in too many slices"


def is_paired(settings: Stored) -> bool:
    """With clusters, their groups pair the models, so no products are summed for that."""
    return bool(settings["baseline"]) and not settings.get("cluster")


def class_settings(settings: Stored) -> ClassSettings:
    if not settings["probabilities"]:
        return ClassSettings(settings["classes"])
    overall, of_slice = binary_settings(settings, 1).tolerance_for(np.array([True, False]))
    return ClassSettings(settings["classes"], (overall, of_slice))


def finish(states: States, settings: Stored, wanted: Wanted) -> Finished:
    sums, counts = states["sums"], states["class_counts"]
    classes = settings["classes"] or counts.distinct("class", _ANY_NUMBER)
    findings = {"class_count": len(classes)}
    baseline = baseline_among(settings["baseline"], sums.keys.info.models)
    baseline = baseline if is_paired(settings) else None
    of_rows = partial(
        tables_of_sums,
        schema=row_sums_state(bool(baseline)),
        metrics=OF_ROWS,
        settings={**settings, **findings},
        baseline=baseline,
    )
    inference = inference_tables(settings)
    tables = with_groups_of(states, "sums").tables(
        of_rows, {"metrics": schemas.METRICS, **inference}
    )

    parts, shared = _of_classes(states, settings), class_settings(settings)
    columns = {**MULTILABEL, **({} if baseline else inference)}
    tables = appended(tables, parts.tables(partial(_class_tables, settings=shared), columns))
    if baseline:
        reducer = partial(_paired, settings=shared, baseline=baseline.model)
        tables = appended(tables, parts.models_together().tables(reducer, {"paired": PAIRED}))
    for name in ("sums", "class_counts", "covariances"):
        if name in states:
            tables |= states[name].stored_as(name)
    if "buckets" in states:
        tables |= states["buckets"].tables(stored_buckets, {"buckets": BUCKETS.columns})
    warnings = [*tolerance_warnings(tables["metrics"]), *_naming_warnings(tables)]
    return Finished(tables, warnings, findings)


def _of_classes(states: States, settings: Stored) -> State:
    """What `ClassStatistics` take."""
    parts = [states["sums"].select(SLICE_TOTALS), with_groups_of(states, "class_counts")]
    if grouped := states.get(grouped_name("sums")):
        parts.append(grouped.select([*SLICE_TOTALS, GROUP.name, SKETCH.name, UNCLUSTERED.name]))
    if "buckets" in states:
        rankings = states.get("rankings") or class_rankings(states, settings)
        parts.append(rankings.select(figure_columns(settings).names))
    if "covariances" in states:
        parts.append(states["covariances"])
    return parts[0].union(*parts[1:])


@ignore_float_errors
def _class_tables(
    table: pa.Table, names: list[str], settings: ClassSettings
) -> dict[str, pa.Table]:
    classes = ClassStatistics(table, names, settings)
    tables = metric_tables(classes.keys, OF_CLASSES, classes, classes.jackknife)
    return tables | {"classes": _classes(classes)}


def _classes(classes: ClassStatistics) -> pa.Table:
    hits, missed, spurious = by_outcome(classes.weights)
    values: dict[str, Any] = dict.fromkeys(MULTILABEL["classes"].names, np.full(len(hits), np.nan))
    values |= {"class": classes.names.take(classes.class_number), "hits": hits}
    values |= {"support": hits + missed, "predicted": hits + spurious}
    for name, overlap in OVERLAPS.items():
        values[name] = overlap.of(hits, missed, spurious)
        # F1 is 2J / (1 + J), for the share J of hits among the rows that have or get the class.
        shares = _interval_of_hits(classes, overlap.missed, overlap.spurious)
        ends = (overlap.of(share, 1 - share, 0) if name == "f1" else share for share in shares)
        values[f"{name}_ci_low"], values[f"{name}_ci_high"] = ends
    for name in RANKINGS if classes.settings.tolerances else ():
        bound = "error_bound" if name == "roc_auc" else f"{name}_error_bound"
        sources = {
            name: "value",
            bound: "bound",
            f"{name}_ci_low": "low",
            f"{name}_ci_high": "high",
        }
        rows = classes.ranking(name)
        values |= {column: numbers(rows, source) for column, source in sources.items()}
    return keyed(classes.keys, classes.owner, MULTILABEL["classes"], values)


def _interval_of_hits(classes: ClassStatistics, missed: int, spurious: int) -> tuple[Any, Any]:
    """Of their share beside the errors. Each kind of error counts 0 or 1 times."""

    def hits_and_errors(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hits, *errors = by_outcome(sums)
        return hits, missed * errors[0] + spurious * errors[1]

    (hits, errors), squares = map(hits_and_errors, (classes.weights, classes.squares))
    if classes.jackknife is None:
        return intervals.wilson(hits, errors, *squares)
    group_hits, group_errors = hits_and_errors(classes.group_weights)
    units = intervals.effective_rows(hits + errors, sum(squares))
    jackknife = classes.jackknife.of_slices(classes.owner)
    mean = GroupedMean(jackknife, group_hits, group_hits + group_errors, units)
    return mean.uncertainty().interval(hits / (hits + errors), 0, 1)


@ignore_float_errors
def _paired(
    table: pa.Table, names: list[str], settings: ClassSettings, baseline: int
) -> dict[str, pa.Table]:
    """Takes all models of a slice together."""
    classes = ClassStatistics(with_columns(table, model=numbers(table, "member")), names, settings)
    differences = {
        f"{name}_macro": classes.class_mean(name).difference(baseline)
        for name in (_FIGURES if settings.tolerances else OVERLAPS)
    }
    return {"paired": paired_table(classes.keys, differences, _NO_PAIRS)}


def _naming_warnings(tables: dict[str, Table]) -> list[str]:
    """For each model that never predicts a class that is ever true."""
    warnings = []
    for row in overall_rows(tables["metrics"], metric="f1_micro"):
        if row["value"] != 0:
            continue
        classes = overall_rows(tables["classes"], model=row["model"])
        true, predicted = ([c["class"] for c in classes if c[n]] for n in ("support", "predicted"))
        if true and predicted and not set(true) & set(predicted):
            warnings.append(
                f"No class that {row['model']!r} predicts ({listing(predicted, 5)}) is among the "
                f"labels ({listing(true, 5)}). Check that both name the classes in the same way."
            )
    return warnings
