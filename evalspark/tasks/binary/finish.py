"""From buckets to a binary report's tables and warnings, for an evaluation or a merge."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import pyarrow as pa

from evalspark.binary_metrics.counts import SIDES
from evalspark.binary_metrics.parameters import RARE_SHARE, BinarySettings
from evalspark.core.buckets import compacted
from evalspark.core.clusters import grouped_name
from evalspark.core.schemas import METRICS
from evalspark.core.table import Table, appended
from evalspark.engines.state import State
from evalspark.inference.jackknife import JACKKNIFE
from evalspark.inference.metrics_table import overall_rows, tolerance_warnings
from evalspark.inference.paired import baseline_among
from evalspark.task import Finished, States, Stored, Wanted, with_groups_of
from evalspark.tasks.binary.comparison import curve_tables
from evalspark.tasks.binary.grades import grade_tables
from evalspark.tasks.binary.state import binary_state
from evalspark.tasks.binary.tables import metrics_alone, reduce, table_columns


def finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
    buckets, models = states["buckets"], states["buckets"].keys.info.models
    ranked = states.get("ranked", buckets)
    # Only an evaluation that has refined its buckets has looked at their totals already.
    findings = {} if "ranked" in states else findings_of(buckets, stored)
    settings = BinarySettings.from_json({**stored, **findings}, models)
    if wanted:
        reducer = partial(metrics_alone, settings=settings, wanted=[m.name for m in wanted])
        return Finished(ranked.tables(reducer, {"metrics": METRICS}))
    tables = appended(binary_tables(states, settings), grade_tables(states, settings))
    if baseline := baseline_among(stored["baseline"], models):
        if "ranked" in states or stored["cluster"]:
            tables |= curve_tables(states.get("exact_curves", ranked), settings.signs, baseline)
        else:  # only the groups of clusters hold what pairs the models in a merge
            findings["baseline"] = None
    warnings = _warnings(tables, models, settings, has_vectors="positive_first" in stored)
    return Finished(tables, warnings, findings)


def findings_of(buckets: State, stored: Stored) -> dict[str, Any]:
    """What only the counts can tell: which models give probabilities, and so have a threshold by
    default, and whether positives are rare."""
    aggregations = {"min_score": "min", "max_score": "max", **dict.fromkeys(SIDES, "sum")}
    models, totals = buckets.keys.info.models, buckets.overall(aggregations)
    if not any(totals[0][side] for side in SIDES):  # a merge of periods without a valid row
        return {}
    probability = {
        model: 0 <= total["min_score"] <= total["max_score"] <= 1
        for model, total in zip(models, totals, strict=True)
    }
    settings = BinarySettings.from_json({**stored, "probability": probability}, models)
    positives, negatives = (totals[0][side] for side in SIDES)
    return {
        "probability": probability,
        "threshold": {
            name: model.threshold for name, model in zip(models, settings.models, strict=True)
        },
        "rare": 0 < positives < RARE_SHARE * (positives + negatives),
    }


def binary_tables(states: States, settings: BinarySettings) -> dict[str, Table]:
    """The state `ranked` is the buckets themselves, or the result of an exact pass over them."""
    schema, buckets = binary_state(settings), states["buckets"]
    ranked, columns = (
        with_groups_of(states, "buckets", states.get("ranked")),
        table_columns(settings),
    )
    if grouped_name("buckets") in states:
        columns["jackknife"] = JACKKNIFE

    def store(table: pa.Table, names: list[str]) -> dict[str, pa.Table]:
        return {"buckets": compacted(table, names, list(SIDES), schema)}

    def both(table: pa.Table, names: list[str]) -> dict[str, pa.Table]:
        return {**reduce(table, names, settings), **store(table, names)}

    stored = {"buckets": schema.columns}
    if ranked is buckets:
        return buckets.tables(both, columns | stored)
    return ranked.tables(partial(reduce, settings=settings), columns) | buckets.tables(
        store, stored
    )


def _warnings(
    tables: Mapping[str, Table],
    names: Sequence[str],
    settings: BinarySettings,
    has_vectors: bool,
) -> list[str]:
    warnings = []
    for name, model in zip(names, settings.models, strict=True):
        (auc,) = overall_rows(tables["metrics"], 1, model=name, metric="roc_auc")
        is_reversed = auc["ci_high"] is not None and auc["ci_high"] + auc["error_bound"] < 0.5
        if is_reversed or auc["value"] == 0:
            other = "lower" if model.sign > 0 else "higher"
            warnings.append(
                f"The AUC of {name!r} is {auc['value']:.3f}, clearly under 0.5. Check the positive "
                f'class, or pass direction="{other}" if {other} scores mean positive.'
                + (_VECTOR_ORDER if has_vectors else "")
            )
        buckets = overall_rows(tables["buckets"], 4, model=name)
        scores = {row[end] for row in buckets if row["rows"] for end in ("min_score", "max_score")}
        if scores and scores <= {0, 1}:
            warnings.append(
                f"The scores of {name!r} are only 0 and 1, so its curves have a single point. "
                "Pass the model's probability or margin instead of its predicted class."
            )
    return [*warnings, *tolerance_warnings(tables["metrics"])]


_VECTOR_ORDER = (
    " A StringIndexer gives index 0 to the commonest class, so the vector may be in the other "
    "order: keep the indexer's output column in the input, or pass the right element as the score."
)
