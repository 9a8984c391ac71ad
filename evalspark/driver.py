"""The one course of every evaluation: open the input, check the columns, count and finish."""

import uuid
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from evalspark.core.errors import InputError
from evalspark.engines.dataset import Dataset
from evalspark.engines.opening import Uses, open_dataset
from evalspark.evaluation import Evaluation
from evalspark.finishing import finish
from evalspark.inference.paired import checked_baseline
from evalspark.inputs.rows import Rows
from evalspark.io.sources.cells import feature_to_read_as_text
from evalspark.report.report import Report, new_report
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.setting import Options, Setting, checked_options, stored_settings
from evalspark.sql_metrics.counting import SqlScan
from evalspark.sql_metrics.definitions import (
    Definition,
    definitions_of,
    pointed_at_column,
    require_free_names,
    require_known_metrics,
)
from evalspark.sql_metrics.state import SQL_SUMS
from evalspark.task import Task, Wanted

_OF_THE_ROWS = (
    "weight",
    "frequency",
    "cluster",
    "by",
    "time",
    "period",
    "timezone",
    "time_format",
    "invalid",
    "max_slices",
)


def run(task: Task, df: Any, arguments: Mapping[str, Any], metrics: Wanted = None) -> Report:
    """Evaluate `df`. With `metrics`, only those, by no more scans than they need.

    A public function passes its `locals()` as the arguments, so `df` may be among them.
    """
    stated = {name: value for name, value in arguments.items() if name != "df"}
    options = task.prepare(df, checked_options(task.settings, stated))
    definitions = checked_definitions(task, options.get("metrics"))
    reading = options["engine"], options["route"], options.get("scratch")
    restart_warnings: list[str] = []
    while True:
        try:
            with open_dataset(df, column_uses(task.settings, options), *reading) as data:
                data.warnings = [*data.warnings, *restart_warnings]
                return _evaluate(task, data, options, metrics)
        except InputError as error:
            # A file's first rows decide a feature's type. If later ones hold text, start again.
            name, warnings = feature_to_read_as_text(str(error))
            texts = options.get("text_features", ())
            is_read_once = any(map(_is_stream, [df, *options.values()]))
            if pointed := pointed_at_column(error, definitions):
                raise pointed from None
            if name is None or name in texts or is_read_once:
                raise
            options = {**options, "text_features": (*texts, name)}
            restart_warnings += warnings


def checked_definitions(task: Task, metrics: Any) -> Sequence[Definition]:
    """Those of `metrics=`. It refuses what is wrong with them for this task on any input."""
    sql = {name: metric.sql for name, metric in (SQL_METRICS.checked(metrics) or {}).items()}
    built_in = {metric.name: metric for metric in task.metrics}
    require_free_names(sql, task.name, built_in)
    definitions = definitions_of(sql)
    for definition in definitions:
        require_known_metrics(definition, built_in)
    return definitions


def _is_stream(value: Any) -> bool:
    return isinstance(value, pa.RecordBatchReader)


def column_uses(settings: Sequence[Setting], options: Options) -> Uses:
    """What the options use each column for."""
    uses = Uses(text_features=options.get("text_features", ()))
    for setting in settings:
        if callable(setting.role):
            uses = uses.adding(**setting.role(options))
        elif setting.role:
            uses = uses.adding(**{setting.role: options[setting.name]})
    return uses


def _evaluate(task: Task, data: Dataset, options: Options, wanted: Wanted) -> Report:
    rows = Rows(data, task.name, **{n: options[n] for n in _OF_THE_ROWS if n in options})
    columns = task.read(rows, options)
    if "baseline" in options:
        rows.settings["baseline"] = checked_baseline(options["baseline"], rows.models)
    settings = stored_settings(task.settings, options, rows.settings, rows.models)
    rows.slices.by_columns = task.by_columns(replace(rows.keys().info, settings=settings))

    evaluation = Evaluation(rows, options, settings, task.states, wanted)
    if task.outcomes and settings.get("metrics") and wanted is None:
        evaluation.sql_scan = SqlScan(rows, task.outcomes(rows, columns), settings, task.metrics)
    states = task.count(evaluation, columns)
    if evaluation.sql_scan and SQL_SUMS not in states:
        states = {**states, **evaluation.sql_scan.count()}
    if rows.cluster is not None and wanted is None and not task.counts_clusters(settings):
        states = {**states, **evaluation.cluster_counts(states)}
    finished = finish(task, states, evaluation.settings, wanted, evaluation.tables)

    settings = {**evaluation.settings, **finished.findings}
    if data.source is not None:
        settings["source"] = data.source
    warnings = *data.warnings, *rows.warnings, *evaluation.warnings, *finished.warnings
    info = replace(
        rows.keys().info,
        settings=settings,
        warnings=tuple(map(task.reworded, warnings)),
        evaluations=(uuid.uuid4().hex,),
        route=data.route,
        route_reason=data.route_reason,
        kernel=data.kernel,
    )
    return new_report(data.engine, info, finished.tables, data.category_orders())
