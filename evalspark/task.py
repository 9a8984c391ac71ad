"""The interface of a task: all that the rest of the package may know about one."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa

from evalspark.acting.calibrators import Calibrator
from evalspark.acting.decision import Decision
from evalspark.core.clusters import by_group, grouped_name, is_grouped
from evalspark.core.expressions import ONE, variable
from evalspark.core.info import ReportInfo
from evalspark.core.keys import report_names
from evalspark.core.metric import Metric, Metrics
from evalspark.core.schemas import METRICS, SHARED_COLUMNS
from evalspark.core.state import StateSchema
from evalspark.core.table import Table
from evalspark.core.tuning import TuningSpec
from evalspark.engines.state import State
from evalspark.evaluation import Evaluation, StateDeclarations
from evalspark.inference.cluster_counts import CLUSTERS
from evalspark.inference.jackknife import JACKKNIFE
from evalspark.inference.paired import COMPARISON, PAIRED, baseline_among, with_differences
from evalspark.inference.sums import of_baseline, sums_state, tables_of_sums
from evalspark.inputs.rows import Rows
from evalspark.render.data import View
from evalspark.render.outline import Outline
from evalspark.settings.setting import Options, Setting
from evalspark.sql_metrics.arguments import Outcomes
from evalspark.sql_metrics.state import SQL_SUMS, sql_state

States = Mapping[str, State]
Stored = Mapping[str, Any]
"""A report's settings, in their stored form."""
Wanted = Sequence[Metric] | None
"""The metrics to compute, in a `metrics` table alone; or None for the whole report."""


@dataclass(frozen=True)
class Finished:
    """What a task makes of its states. `findings` are added to the report's settings."""

    tables: Mapping[str, Table]
    warnings: Sequence[str] = ()
    findings: Stored = field(default_factory=dict)


@dataclass(frozen=True)
class Explaining:
    """How `compare` finds the part of one metric's change that the new scores explain.

    split: takes the `state` of the report and of its reference under the same keys, the names of
        those, and the report's description. It gives each slice's `EXPLAINED_PARTS`.
    """

    metric: str
    state: str
    split: Callable[[pa.Table, pa.Table, list[str], ReportInfo], pa.Table]


@dataclass(frozen=True)
class Acting:
    """What `report.calibrator` and `report.decision` call, with the view of one model and slice,
    and their `method` or `at`."""

    calibrator: Callable[[View, str], Calibrator]
    decision: Callable[[View, Any], Decision]


def nothing_to_finish(states: States, settings: Stored, wanted: Wanted) -> Finished:
    """For a task without states, whose `count` has made the tables."""
    return Finished({})


@dataclass(frozen=True)
class Task:
    """One kind of evaluation. The driver calls `prepare`, `read`, `count` and `finish` in turn.

    read: adds the task's columns to the rows. What it returns goes to `count`.
    count: scans the rows into states.
    finish: makes the tables from the states, for an evaluation and for a merge alike.
    anonymize: takes out of the states, before `finish`, what a report must not hold.
    prepare: completes the options before the input is opened, given the input.
    states: the tables that hold state. Runs merge if the task has any. Each gets a
        `<state>_by_group` with the same fields, unless the task declares a smaller one.
    reference_state: which of those describes the reference that the rows are held against. Runs
        must share it, it is the same in every period, and it does not add up across slices. That
        holds for every state whose name starts with `reference_`.
    require_mergeable: refuses the settings of a merge if the runs' sums cannot serve them.
    tables: the columns of each finished table, after the key columns.
    names_differences: whether `comparison` calls a row `mae_difference`, rather than `mae`.
    tested_difference: the only one in `comparison`, if that has a single row for each model.
    optional_tables: for a table that not every report has, what asks for it.
    only_with: for a table that needs a setting, its name. Without it, the table's columns take
        no name away from a slice column.
    outcomes: after `read`, what `score` and `label` are in a metric in SQL. A task that has the
        setting `metrics` needs it.
    counts_clusters: whether, under these settings, `finish` gives the metric `clusters` itself.
    ambiguous_metrics: the names that a gate may not use, each with what to write instead.
    fails_if_undecided: whether a requirement fails where a figure's bound leaves it open.
    reworded: maps each warning to the one that its report gives and stores.
    outline: what its page, its plots and its summary show.
    tuning: what cross-validation must know, if a model can be fitted for this task.
    """

    name: str
    settings: Sequence[Setting]
    metrics: Sequence[Metric]
    read: Callable[[Rows, Options], Any]
    count: Callable[[Evaluation, Any], States]
    tables: Mapping[str, pa.Schema]
    outline: Outline = field(default_factory=Outline)
    finish: Callable[[States, Stored, Wanted], Finished] = nothing_to_finish
    anonymize: Callable[[States, Stored], States] = lambda states, settings: states
    prepare: Callable[[Any, Options], Options] = lambda df, options: options
    states: StateDeclarations = field(default_factory=dict)
    reference_state: str | None = None
    require_mergeable: Callable[[Stored], None] = lambda settings: None
    optional_tables: Mapping[str, str] = field(default_factory=dict)
    only_with: Mapping[str, str] = field(default_factory=dict)
    tuning: TuningSpec | None = None
    names_differences: bool = True
    tested_difference: str | None = None
    counts_clusters: Callable[[Stored], bool] = lambda settings: False
    ambiguous_metrics: Mapping[str, str] = field(default_factory=dict)
    fails_if_undecided: bool = False
    reworded: Callable[[str], str] = str
    outcomes: Callable[[Rows, Any], Outcomes] | None = None
    explaining: Explaining | None = None
    acting: Acting | None = None

    def __post_init__(self) -> None:
        """Add what follows from the shared settings, and what trends must know."""
        names = {setting.name for setting in self.settings}
        if "metrics" in names:
            optional = {**self.optional_tables, SQL_SUMS: "metrics="}
            object.__setattr__(self, "states", {**self.states, SQL_SUMS: sql_state})
            object.__setattr__(self, "optional_tables", optional)
        if "baseline" in names:
            object.__setattr__(self, "metrics", with_differences(self.metrics))
        if "cluster" in names and CLUSTERS not in self.metrics:
            grouped = {
                grouped_name(name): partial(_declared_by_group, declare)
                for name, declare in self.states.items()
                if not is_grouped(name)
            }
            optional = dict.fromkeys(["jackknife", *grouped], "cluster=")
            object.__setattr__(self, "metrics", [*self.metrics, CLUSTERS])
            object.__setattr__(self, "states", {**self.states, **grouped, **self.states})
            object.__setattr__(self, "tables", {**self.tables, "jackknife": JACKKNIFE})
            object.__setattr__(self, "optional_tables", {**self.optional_tables, **optional})
        # Trends point out the settings in which their runs differ, if metrics depend on them.
        depended_on = {name for metric in self.metrics for name in metric.settings}
        keys = tuple(s.key for s in self.settings if s.defines_metrics or s.name in depended_on)
        trends = replace(self.outline.trends, settings=keys)
        object.__setattr__(self, "outline", replace(self.outline, trends=trends))

    def by_columns(self, info: ReportInfo) -> dict[str, str]:
        """Each slice column's name in all tables: with a prefix if any table has that name."""
        absent = [table for table, name in self.only_with.items() if not info.settings.get(name)]
        states = [(table, declare(info).columns) for table, declare in self.states.items()]
        schemas = [
            schema for table, schema in (*self.tables.items(), *states) if table not in absent
        ]
        taken = [name for schema in schemas for name in schema.names]
        return report_names(list(info.by_columns), [*SHARED_COLUMNS, *taken])


def _declared_by_group(
    declare: Callable[[ReportInfo], StateSchema], info: ReportInfo
) -> StateSchema:
    return by_group(declare(info))


def with_groups_of(states: States, name: str, whole: State | None = None) -> State:
    """A state, or `whole` in its place, with its groups' rows among its own if it has any."""
    whole, grouped = whole or states[name], states.get(grouped_name(name))
    return whole.union(grouped) if grouped else whole


def inference_tables(settings: Stored) -> dict[str, pa.Schema]:
    """What a task's `finish` gives beside `metrics`, for `finishing` to make differences from."""
    if settings.get("cluster"):
        return {"jackknife": JACKKNIFE}
    return {"paired": PAIRED} if settings.get("baseline") else {}


def task_of_sums(
    name: str,
    settings: Sequence[Setting],
    metrics: Metrics,
    read: Callable[[Rows, Options], None],
    outline: Outline | None = None,
) -> Task:
    """A task whose metrics are formulas of their `sums`, which one scan counts for each slice."""

    def state(info: ReportInfo) -> StateSchema:
        return sums_state(metrics.sums, bool(info.settings.get("baseline")))

    def count(evaluation: Evaluation, columns: None) -> States:
        rows, baseline = evaluation.rows, evaluation.baseline
        if baseline:
            rows.values |= {
                of_baseline(n): each[baseline.model] for n, each in rows.per_model.items()
            }
        schema = sums_state(metrics.sums, bool(baseline), rows.per_model)
        schema = schema if rows.is_weighted else schema.substituting(weight=ONE)
        scan = rows.scan().deriving(is_valid=variable("valid"))
        return rows.count_by_group(scan, schema).named("sums")

    def finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
        info = replace(states["sums"].keys.info, settings=dict(stored))
        baseline = baseline_among(stored.get("baseline"), info.models)
        reducer = partial(
            tables_of_sums,
            schema=state(info),
            metrics=wanted or metrics,
            settings=stored,
            baseline=baseline,
        )
        columns = {"metrics": METRICS, **inference_tables(stored)}
        tables = with_groups_of(states, "sums").tables(reducer, columns)
        return Finished(tables | states["sums"].stored_as("sums"))

    tables, optional = {"metrics": METRICS, "comparison": COMPARISON}, {"comparison": "baseline="}
    outline = outline or Outline()
    return Task(
        name,
        settings,
        metrics,
        read,
        count,
        tables,
        outline,
        finish,
        states={"sums": state},
        optional_tables=optional,
    )
