"""Fit stored runs to what their task declares today, and to each other for a merge."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

import pyarrow as pa

from evalspark import registry
from evalspark.core.categories import merged_orders
from evalspark.core.errors import InputError, listing
from evalspark.core.info import CATEGORY_ORDER, ReportInfo
from evalspark.core.result import Result
from evalspark.core.state import ROW_COUNTS, StateSchema
from evalspark.core.table import Table
from evalspark.settings.setting import Setting
from evalspark.settings.shared import HAS_REFERENCE, REFERENCE_FINGERPRINT
from evalspark.sql_metrics.agreement import require_same_definitions
from evalspark.sql_metrics.declarations import stored_sql
from evalspark.task import Task

Named = Sequence[tuple[str, ReportInfo]]
"""Each report's description, with the name to call it by."""


def with_defaults(info: ReportInfo) -> ReportInfo:
    """With the settings that the run is too old to have."""
    task = registry.find(info.task)
    if task is None:
        return info
    lacking = {
        setting.key: setting.stored_form(setting.default, info.models)
        for setting in task.settings
        if setting.stored == "always" and setting.key not in info.settings
    }
    return replace(info, settings={**info.settings, **lacking})


def upgraded(result: Result) -> Result:
    """A state's field may be absent, and then counts as null. Its keys and counts may not."""
    info, task = with_defaults(result.info), registry.find(result.info.task)
    if task is None:
        return result
    for name, declare in task.states.items():
        if name in result.tables and (wrong := _misfits(declare(info), result.tables[name].schema)):
            raise InputError(
                f"The run {result.run_id!r} is damaged: in its table {name}, the columns "
                f"{listing(wrong)} are absent or of another type. Evaluate the rows again."
            )
    info = replace(info, by_columns=task.by_columns(info))
    names = list(info.by_columns.values())
    tables = {name: with_by_columns(table, names) for name, table in result.tables.items()}
    return replace(result, info=info, tables=tables)


def with_by_columns(table: Table, by_columns: Sequence[str]) -> Table:
    """The table with these names for its slice columns, which follow `model` and `slice`."""
    old = table.schema.names
    new = [*old[:2], *by_columns, *old[2 + len(by_columns) :]]
    return table if new == old else table.renamed(new)


def _misfits(state: StateSchema, stored: pa.Schema) -> list[str]:
    types, needed = {f.name: f.type for f in stored}, [*state.cell_names, *ROW_COUNTS.names]
    return [
        field.name
        for field in state.columns
        if types.get(field.name, None if field.name in needed else field.type) != field.type
    ]


def mergeable_task(name: str, info: ReportInfo, changes: Collection[str]) -> Task:
    """This report's task, if its runs merge and it takes these changes."""
    task = registry.find(info.task)
    if task is None or not task.states:
        mergeable = [each.name for each in registry.all_tasks() if each.states]
        raise InputError(
            f"Cannot merge {name}: it is a {info.task} report. Only {_listed(mergeable)} reports "
            "hold sums that add up."
        )
    for change in set(changes) - set(_replaceable(task)):
        takers = [each for each in registry.all_tasks() if change in _replaceable(each)]
        if not takers:
            raise InputError(f"merge takes no {change}=. To change it, evaluate the rows again.")
        alike, names = _listed(_replaceable(takers[0])), _listed([each.name for each in takers])
        raise InputError(f"{alike} are for {names} reports, not for {info.task}.")
    return task


def _replaceable(task: Task) -> list[str]:
    return [setting.name for setting in task.settings if setting.merge == "replaceable"]


def _listed(names: Collection[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} and {last}" if first else last


def merged_info(task: Task, named: Named, changes: Mapping[str, Any]) -> ReportInfo:
    """The description of the merged report, in which `changes` replace the runs' settings."""
    _, first = named[0]
    _require_equal(named, "the task", [info.task for _, info in named])
    _require_equal(named, "the models", [sorted(info.models) for _, info in named])
    _require_equal(named, "by", [sorted(map(list, info.slicings)) for _, info in named])
    require_same_definitions([(name, stored_sql(info.settings)) for name, info in named])
    if task.reference_state:
        _require_same_reference(named)
    settings = _replaced(task.settings, changes, first.models)
    for setting in task.settings:
        if setting.key in first.settings and setting.key not in settings:
            settings[setting.key] = _merged_value(setting, named)
    if orders := merged_orders(info.settings for _, info in named):
        settings[CATEGORY_ORDER] = orders
    settings["merged"] = len(named)
    task.require_mergeable(settings)
    evaluations = _distinct_evaluations(named)
    info = replace(first, settings=settings, evaluations=evaluations)
    info = replace(info, route=None, route_reason=None, kernel=None)
    return replace(info, by_columns=task.by_columns(info))


def _require_same_reference(named: Named) -> None:
    fingerprints = [info.settings[REFERENCE_FINGERPRINT.key] for _, info in named]
    for (name, info), fingerprint in zip(named, fingerprints, strict=True):
        if fingerprint is None and info.settings.get(HAS_REFERENCE.key, True):
            raise InputError(
                f"Cannot merge {name}: it was made before {info.task} reports stored the counts "
                "of their reference. Evaluate its rows again."
            )
    _require_equal(named, "the reference", fingerprints, "Hold them against the same reference")


def _replaced(
    declared: Sequence[Setting], changes: Mapping[str, Any], models: Sequence[str]
) -> dict[str, Any]:
    """The changed settings, and their alternatives at their defaults."""
    excluded = {name for each in declared if each.name in changes for name in each.excludes}
    return {
        setting.key: setting.stored_form(setting.checked(changes.get(setting.name)), models)
        for setting in declared
        if setting.name in {*changes, *excluded} or changes.keys() & set(setting.excludes)
    }


def _merged_value(setting: Setting, named: Named) -> Any:
    values = [info.settings.get(setting.key) for _, info in named]
    if callable(setting.merge):
        return setting.merge(values)
    if setting.applies_to(*(info.settings for _, info in named)):
        fix = f"Pass {setting.name}= to set it" if setting.merge == "replaceable" else None
        _require_equal(named, setting.words or setting.name, [*map(setting.meaning, values)], fix)
    return values[0]


def _require_equal(named: Named, subject: str, values: list[Any], fix: str | None = None) -> None:
    for (name, _), value in zip(named, values, strict=True):
        if value != values[0]:
            raise InputError(
                f"The reports disagree on {subject}: {named[0][0]} has {values[0]!r}, and {name} "
                f"has {value!r}. {fix or 'Evaluate them alike'}, or merge them apart."
            )


def _distinct_evaluations(named: Named) -> tuple[str, ...]:
    holders: dict[str, str] = {}
    for name, info in named:
        for evaluation in info.evaluations:
            if evaluation in holders:
                raise InputError(
                    f"The same run would count twice: {holders[evaluation]} and {name} hold the "
                    "rows of one evaluation. Leave one of them out."
                )
            holders[evaluation] = name
    return tuple(sorted(holders))
