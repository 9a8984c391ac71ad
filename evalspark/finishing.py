"""From a task's states to all tables of its report, for an evaluation and for a merge alike.

The task makes its own tables. What every task gets for `cluster=`, `baseline=` and `metrics=`
is added here.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

import pyarrow as pa

from evalspark.core.clusters import is_grouped
from evalspark.core.metric import Metric
from evalspark.core.schemas import METRICS
from evalspark.core.table import Table, appended
from evalspark.engines.state import State
from evalspark.inference.cluster_counts import CLUSTER_COUNTS, cluster_metrics
from evalspark.inference.comparison import Comparing
from evalspark.inference.jackknife import JACKKNIFE
from evalspark.inference.paired import COMPARISON, PAIRED, Baseline, baseline_among
from evalspark.sql_metrics.state import SQL_SUMS
from evalspark.sql_metrics.tables import SqlTables
from evalspark.task import Finished, States, Stored, Task, Wanted


def finish(
    task: Task,
    states: States,
    settings: Stored,
    wanted: Wanted = None,
    scanned: Mapping[str, Table] | None = None,
) -> Finished:
    """`scanned` has the tables, or further rows for them, that only an evaluation can give."""
    states = task.anonymize(states, settings)
    finished = task.finish(states, settings, wanted)
    tables = appended(finished.tables, scanned or {})
    if wanted or not states:
        return replace(finished, tables=tables)
    state = next(iter(states.values()))
    settings = {**settings, **finished.findings}
    baseline = baseline_among(settings.get("baseline"), state.keys.info.models)
    if baseline and tables.keys() & {"paired", "jackknife"}:
        declared = [replace(each, formula=None) for each in task.metrics if each.difference_of]
        labels = task.tables["comparison"], task.names_differences, task.tested_difference
        reducer = Comparing(baseline, declared, *labels)
        tables = appended(tables, _differences(state, tables, reducer))
    tables.pop("paired", None)
    grouped = {name: state for name, state in states.items() if is_grouped(name)}
    counts = states.get(CLUSTER_COUNTS) or next(iter(grouped.values()), None)
    if counts and settings.get("cluster") and not task.counts_clusters(settings):
        info = replace(state.keys.info, settings=settings)
        schemas = [declare(info) for name, declare in task.states.items() if name in grouped]
        copies = [key.name for schema in schemas for key in schema.keys if key.repeats_rows]
        count = partial(cluster_metrics, models=range(len(info.models)), copies=copies)
        tables = appended(tables, counts.of_model(0).tables(count, {"metrics": METRICS}))
    if SQL_SUMS in states:
        tables = appended(tables, _sql_metrics(task, states, settings, tables, baseline))
    for name, state in grouped.items():
        if name in task.states and name not in tables:
            tables |= state.stored_as(name)
    return replace(finished, tables=tables)


def _differences(state: State, tables: Mapping[str, Table], reducer: Comparing) -> dict[str, Table]:
    keys, outputs = state.keys, {"metrics": METRICS, "comparison": reducer.columns}
    parts = [tables[name] for name in ("metrics", "paired", "jackknife") if name in tables]
    schemas = [pa.schema(list(part.schema)[len(keys.names) :]) for part in parts]
    rows = state.engine.state_of(keys, parts, pa.unify_schemas([*schemas, PAIRED]))
    if "jackknife" in tables:
        outputs["jackknife"] = JACKKNIFE
    return rows.models_together().tables(reducer, outputs)


def _sql_metrics(
    task: Task,
    states: States,
    settings: Stored,
    tables: Mapping[str, Table],
    baseline: Baseline | None,
) -> dict[str, Table]:
    """Their rows of the report's tables, and their state."""

    def compare(estimates: Mapping[str, Table], metrics: Sequence[Metric]) -> dict[str, Table]:
        assert baseline is not None
        declared = [metric for metric in metrics if metric.difference_of]
        return _differences(states[SQL_SUMS], estimates, Comparing(baseline, declared, COMPARISON))

    sql_tables = SqlTables(states, settings, task.metrics, compare)
    rows = sql_tables.rows_to_add(tables)
    lists_every_difference = task.names_differences and not task.tested_difference
    if task.tables.get("comparison") != COMPARISON or not lists_every_difference:
        rows.pop("comparison", None)
    if task.reference_state:
        rows = appended(rows, sql_tables.of_vanished_slices(tables["metrics"]))
    return rows | states[SQL_SUMS].stored_as(SQL_SUMS)
