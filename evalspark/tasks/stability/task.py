"""The stability task: `stability`, its columns and its scan."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from evalspark.binary_metrics.parameters import Model
from evalspark.binary_metrics.points import checked_points
from evalspark.core.arguments import spelled
from evalspark.core.arrays import fingerprint, numbers
from evalspark.core.clusters import by_group
from evalspark.core.expressions import single_precision
from evalspark.core.info import OVERALL
from evalspark.core.lookup import pick_model
from evalspark.core.sql_metric import Metric
from evalspark.core.table import Table
from evalspark.driver import run
from evalspark.engines.opening import Scratch
from evalspark.engines.scan import Grid
from evalspark.engines.state import State
from evalspark.evaluation import Evaluation
from evalspark.histograms.bands import is_single_precision
from evalspark.inference.shift import independence_warnings
from evalspark.inputs.rows import Rows
from evalspark.inputs.scores import Score, Scores, binary_scores
from evalspark.report.report import Report, result_of
from evalspark.settings.setting import Options
from evalspark.settings.shared import MAX_SLICES
from evalspark.sql_metrics.arguments import Outcomes, numeric_outcomes
from evalspark.task import States, Task
from evalspark.tasks.stability.bands import counted_from
from evalspark.tasks.stability.condensing import threshold_cuts
from evalspark.tasks.stability.finish import OF_MODELS, TABLES, finish
from evalspark.tasks.stability.metrics import METRICS
from evalspark.tasks.stability.reference import Reference
from evalspark.tasks.stability.settings import SETTINGS
from evalspark.tasks.stability.state import (
    BUCKETS,
    REFERENCE_BUCKETS,
    REFERENCE_EDGES,
    REFERENCE_GROUPS,
)
from evalspark.tasks.stability.view import OUTLINE

_SAMPLED_ROWS = 1_000
_K, _K_FOR_POINTS = 5, 8
"""The grid is the same for slices as overall, so that a period has the report of its rows alone.
An operating point takes whole buckets, and so needs finer ones."""


def stability(
    df: Any,
    score: str | Sequence[str] | Mapping[str, Any],
    reference: Report,
    *,
    model: str | None = None,
    bands: Sequence[float] | None = None,
    by: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    time: Any = None,
    period: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    weight: str | None = None,
    frequency: Any = None,
    cluster: Any = None,
    invalid: str = "error",
    empty_rows: str | None = None,
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """How far new scores have moved from those of an earlier report. Needs no labels.

    Against a binary report it also gives the metrics to expect once the labels arrive, such as
    `expected_roc_auc`, if the scores still mean what they meant there.

    >>> loans = es.load_credit()
    >>> reference = es.evaluate_binary(loans, label="label", score="logit")
    >>> part_time = loans[loans.job == "partime"]
    >>> es.stability(part_time, score="logit", reference=reference).metric("psi") > 0.25
    True

    Args:
        score: as in `evaluate_binary`, or a regression's prediction. Each is held against the
            reference's model of that name, or against its only model.
        reference: a binary or regression report, fresh or stored.
        model: the reference's model to use instead.
        bands: score edges. By default the reference's `bands`, or else each slice's deciles
            there, with bands of their own for heavy ties and for scores outside its range.
        by: slicings that the reference has too. Each slice is held against its own past, and
            one that has vanished is listed with no rows.
        cluster: for the new rows. The reference keeps its own, which may be the same clusters.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


def _read(rows: Rows, options: Options) -> tuple[Reference, Scores]:
    old = Reference(result_of(options["reference"], "reference"))
    order, positive = old.settings.get("positive_first", False), old.settings.get("positive")
    scores = binary_scores(rows.data, options["score"], positive, positive_first=order)
    scores.add_to(rows)
    is_only = len(old.info.models) == 1
    rows.settings["reference_run_id"] = options["reference"].run_id
    rows.settings["reference_model"] = {
        name: pick_model(old.info, options["model"] or (None if is_only else name))
        for name in scores
    }
    return old, scores


def _outcomes(rows: Rows, columns: tuple[Reference, Scores]) -> Outcomes:
    return numeric_outcomes(rows.per_model["score"], None)


def _count(evaluation: Evaluation, columns: tuple[Reference, Scores]) -> States:
    rows, options, (old, scores) = evaluation.rows, evaluation.options, columns
    old_models = list(rows.settings["reference_model"].values())
    old_keys = old.keys_like(rows.keys(), has_periods=options["time"] is not None)

    before = [old.scores(name) for name in old_models]
    samples = rows.data.head(rows.per_model["score"], _SAMPLED_ROWS)
    models = [
        _model(old.model(name), past, score, sample, options["bands"])
        for name, past, score, sample in zip(
            old_models, before, scores.values(), samples, strict=True
        )
    ]
    rows.per_model["score"] = [
        single_precision(score.value) if model.float32 else score.value
        for score, model in zip(scores.values(), models, strict=True)
    ]
    scan = rows.scan()
    tables = old.condensed(rows.data.engine, old_keys, old_models, models)
    points = checked_points(old.settings.get("at") or ())
    thresholds = [point.value for point in points if point.kind == "threshold"]
    cuts = [_cuts(tables, *each, thresholds) for each in zip(scores, models, strict=True)]
    k = _K_FOR_POINTS if points else _K
    grid = Grid(k, k, cuts, group_ks=None if rows.cluster is None else (0, 0))
    counted = rows.count_by_group(scan, evaluation.schema("buckets"), grid)
    states = counted.named("buckets") | old.spelled_like(counted.whole, old_keys, tables)
    if options["time"] is not None:
        _require_few_slices(rows, counted.whole, old.slice_count(old_keys))

    by_name = dict(zip(scores, models, strict=True))
    evaluation.settings |= {
        "reference_fingerprint": old.fingerprint(before),
        "reference_cluster": old.settings.get("cluster"),
        "reference_task": old.info.task,
        "bands_fingerprint": _bands_fingerprint(models, cuts),
        **{key: {n: getattr(model, key) for n, model in by_name.items()} for key in OF_MODELS},
        **{key: old.settings.get(key) for key in ("max_fpr", "profit", "at")},
    }
    evaluation.warnings += [
        f"The reference has no model {name!r}, so its only one, {only!r}, is used. If that is "
        f"meant, say so with model={only!r} (--model); otherwise pass the right reference."
        for name, only in zip(scores, old_models, strict=True)
        if options["model"] is None and spelled(name, [only]) != only
    ]
    if (exposure := old.settings.get("exposure")) and not rows.is_weighted:
        evaluation.warnings.append(
            f"The reference is weighted by its exposure, {exposure!r}, and these rows are not, so "
            "their shares may differ for that alone. Pass their exposure as weight= (--weight)."
        )
    evaluation.warnings += independence_warnings(evaluation.settings)
    return {name: state.materialize(scan.has_few_slices) for name, state in states.items()}


def _model(
    old: Model,
    before: np.ndarray,
    score: Score,
    sample: list[float | None],
    bands: tuple[float, ...] | None,
) -> Model:
    """If either side holds float32, both are compared so: a change of type alone is no drift."""
    sides = before[:_SAMPLED_ROWS], np.array(sample, float)
    single = old.float32 or score.float32 or any(map(is_single_precision, sides))
    return replace(old, float32=single, bands=bands or old.bands)


def _cuts(
    reference: Mapping[str, Table], name: str, model: Model, thresholds: Sequence[float]
) -> list[float]:
    """The scores that start a new bucket: the thresholds, the edges of every slice's bands, and
    the reference's overall buckets, which tell scores apart wherever they are dense."""
    edges = numbers(reference["reference_edges"].where({"model": name}).collect(), "counted_from")
    overall = reference["reference_buckets"].where({"model": name, "slice": OVERALL}).collect()
    starts = counted_from(numbers(overall, "min_score"), model.float32)
    cuts = np.unique(np.concatenate([edges, starts, threshold_cuts(model, thresholds)]))
    return cuts[np.isfinite(cuts)].tolist()


def _bands_fingerprint(models: Sequence[Model], cuts: Sequence[Sequence[float]]) -> str:
    parts = zip(models, map(np.array, cuts), strict=True)
    return fingerprint(sorted(fingerprint([m.float32, m.bands, each]) for m, each in parts))


def _require_few_slices(rows: Rows, new: State, reference_slices: int) -> None:
    """Each slice of the reference gets a row in each period, also if it has vanished."""
    if rows.max_slices is not None:
        periods = len(new.distinct(new.keys.names[-1], rows.max_slices))
        if (count := reference_slices * (periods + 1) - 1) > rows.max_slices:
            raise rows.slices.too_many(f"{count:,}", rows.max_slices)


TASK = Task(
    name="stability",
    settings=SETTINGS,
    metrics=METRICS,
    read=_read,
    outcomes=_outcomes,
    count=_count,
    finish=finish,
    states={
        "buckets": lambda info: BUCKETS,
        "reference_buckets": lambda info: REFERENCE_BUCKETS,
        "reference_edges": lambda info: REFERENCE_EDGES,
        "buckets_by_group": lambda info: by_group(BUCKETS),
        "reference_buckets_by_group": lambda info: REFERENCE_GROUPS,
    },
    reference_state="reference_buckets",
    tables=TABLES,
    outline=OUTLINE,
)
