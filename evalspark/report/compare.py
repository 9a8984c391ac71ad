"""`report.compare`: a report against another of other rows, and whether the two are comparable."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark import registry
from evalspark.core.arguments import spelled
from evalspark.core.errors import InputError, listing
from evalspark.core.info import PERIOD, ReportInfo, slicing_name
from evalspark.core.metric import Metric, named
from evalspark.core.result import Result
from evalspark.core.schemas import APPEARED, CHANGES, VANISHED
from evalspark.inference.paired import difference_name
from evalspark.inputs.slice_values import respellings
from evalspark.render.formats import listed
from evalspark.report import changes
from evalspark.report.changes import Names, overridden, positions, taken
from evalspark.report.compatibility import with_defaults
from evalspark.report.explained import with_explained
from evalspark.report.mix import decomposed, with_denominators
from evalspark.settings.setting import Setting
from evalspark.sql_metrics.agreement import differences
from evalspark.sql_metrics.declarations import stored_sql

Slicing = tuple[str, ...]
_NO_CHANGE = dict.fromkeys(set(CHANGES.names) - {"metric", "value", "note"})


def compared(
    result: Result, reference: Result, metrics: Names = None, name: str | None = None
) -> Result:
    if name is not None and not (isinstance(name, str) and name.strip()):
        raise InputError(f"name must be text, such as 'last month', but it is {name!r}.")
    info, names = result.info, changes.key_names(result.info)
    differing = differing_settings(info, reference.info)
    pairs = paired_models(info.models, reference.info.models)
    declared = registry.declared(info.task, info.settings)
    chosen = changes.chosen_metrics(result, metrics)
    wanted = chosen and with_denominators(chosen, declared)
    shared = _shared_slicings(info, reference.info)
    are_clustered = all("jackknife" in each.tables for each in (result, reference))
    new = changes.metric_rows(result, ((), *info.slicings), wanted, are_clustered)
    old = changes.metric_rows(reference, list(shared.values()), wanted, are_clustered)
    under_our_keys = partial(
        _under_our_keys, reference=reference.info, info=info, ours=new, pairs=pairs, shared=shared
    )
    old = under_our_keys(old)

    gone = old.filter((positions(old, new, names) < 0) & (positions(old, new, ["metric"]) >= 0))
    labels = pa.concat_tables(rows.select([*names, "metric"]) for rows in (new, gone))
    now, before = (taken(rows, positions(labels, rows, labels.column_names)) for rows in (new, old))
    rows = changes.held_against(labels, now, before, changes.NO_SUCH_METRIC)
    rows = _without_incomparable(rows, differing, declared)
    rows = _without_redefined(rows, info, reference.info)
    vanished, appeared = np.arange(len(rows)) >= len(new), positions(labels, old, names) < 0
    rows = overridden(overridden(rows, appeared, note=APPEARED), vanished, note=VANISHED)
    unshared = ~_among(rows, list(shared))
    rows = overridden(rows, unshared, note="the reference is not sliced in this way")
    # Time moves on, so it is no news that only one side has a period.
    of_time = [s for s in info.slicings if PERIOD in s and "period" in info.settings]
    rows = rows.filter(~((appeared | vanished) & _among(rows, of_time)))

    whole = [slicing for slicing in shared if slicing and slicing not in of_time]
    rows, mix = decomposed(rows, names, whole, declared)
    if (task := registry.find(info.task)) and task.explaining:
        rows = with_explained(rows, (result, reference), shared, under_our_keys, task.explaining)
    if chosen:
        rows, mix = (t.filter(pc.is_in(t["metric"], pa.array(chosen))) for t in (rows, mix))
    tables = {"changes": rows, **({"mix": mix} if whole else {})}
    description = {"run_id": reference.run_id, "metrics": chosen}
    if name := name or (None if reference.run_id else _origin(reference.info, info)):
        description["name"] = name
    warnings = _warnings(info, reference.info, pairs)
    return changes.with_comparison(result, tables, description, warnings)


def _origin(reference: ReportInfo, info: ReportInfo) -> str | None:
    """What tells a reference that is no stored run from this report: its period or its source."""
    if period := reference.settings.get("split_from"):
        return f"the {period['period']} from {period['start']}"
    theirs, ours = reference.settings.get("source"), info.settings.get("source")
    if not isinstance(theirs, dict):
        return None
    for key in ("table", "input", "where"):
        if (value := theirs.get(key)) and not (isinstance(ours, dict) and ours.get(key) == value):
            text = listed(value, 2) if isinstance(value, list) else value
            return f"the rows where {text}" if key == "where" else text
    return None


def _without_incomparable(
    rows: pa.Table, differing: Mapping[str, list[str]], declared: Mapping[str, Metric]
) -> pa.Table:
    """A metric that depends on a setting in which the reports differ keeps only its value."""
    metrics = {name: named(declared, name) for name in rows["metric"].unique().to_pylist()}
    for setting, models in differing.items():
        dependent = [name for name, each in metrics.items() if each and setting in each.settings]
        affected = pc.and_(
            pc.is_in(rows["metric"], value_set=pa.array(dependent, pa.string())),
            pc.is_in(rows["model"], value_set=pa.array(models)),
        )
        note = f"not comparable: the reference was evaluated with another {setting}="
        rows = overridden(rows, np.asarray(affected), **_NO_CHANGE, note=note)
    return rows


def _without_redefined(rows: pa.Table, info: ReportInfo, reference: ReportInfo) -> pa.Table:
    """So does a metric in SQL that the reference defines in another way."""
    redefined = differences(stored_sql(info.settings), stored_sql(reference.settings))
    names = pa.array([*redefined, *map(difference_name, redefined)], pa.string())
    affected = np.asarray(pc.is_in(rows["metric"], value_set=names))
    note = "not comparable: the reference defines it in another way"
    return overridden(rows, affected, **_NO_CHANGE, note=note)


def _among(rows: pa.Table, slicings: list[Slicing]) -> np.ndarray:
    names = pa.array(map(slicing_name, slicings), pa.string())
    return np.asarray(pc.is_in(rows["slice"], value_set=names))


def _shared_slicings(info: ReportInfo, reference: ReportInfo) -> dict[Slicing, Slicing]:
    """The reference's form of each slicing that it has, whatever the order of the columns."""
    theirs = {frozenset(map(str.lower, s)): s for s in ((), *reference.slicings)}
    ours = {s: frozenset(map(str.lower, s)) for s in ((), *info.slicings)}
    return {slicing: theirs[columns] for slicing, columns in ours.items() if columns in theirs}


def _under_our_keys(
    rows: pa.Table,
    reference: ReportInfo,
    info: ReportInfo,
    ours: pa.Table,
    pairs: Mapping[str, str],
    shared: Mapping[Slicing, Slicing],
) -> pa.Table:
    models = dict(zip(reference.models, reference.models, strict=True))
    models |= {theirs: model for model, theirs in pairs.items()}
    slices = {slicing_name(theirs): slicing_name(slicing) for slicing, theirs in shared.items()}
    columns = [_renamed(rows["model"], models), _renamed(rows["slice"], slices)]
    places = {name.lower(): f"by_{index}" for index, name in enumerate(reference.by_columns)}
    for name, column in zip(info.by_columns, ours.columns[2:], strict=False):
        if place := places.get(name.lower()):
            _, respelling = respellings(name, [column, rows[place]], column.type)
            columns.append(respelling.of(rows[place]))
        else:
            columns.append(pa.nulls(len(rows), column.type))
    rest = rows.select(rows.column_names[len(changes.key_names(reference)) :])
    schema = pa.schema([*list(ours.schema)[: len(columns)], *rest.schema])
    return pa.table([*columns, *rest.columns], schema=schema)


def _renamed(column: pa.ChunkedArray, names: Mapping[str, str]) -> pa.ChunkedArray:
    return pc.take(pa.array(names.values()), pc.index_in(column, value_set=pa.array(list(names))))


def _warnings(info: ReportInfo, reference: ReportInfo, pairs: Mapping[str, str]) -> list[str]:
    warnings = [
        f"The reference has no model {ours!r}, so its only one, {theirs!r}, is used."
        for ours, theirs in pairs.items()
        if ours.lower() != theirs.lower()
    ]
    clustered = [bool(each.settings.get("cluster")) for each in (info, reference)]
    if any(clustered) and not all(clustered):
        warnings.append(
            f"Only {'this report' if clustered[0] else 'the reference'} was evaluated with "
            "cluster=, so the intervals of the changes may be too narrow. Evaluate both with it."
        )
    if set(info.evaluations) & set(reference.evaluations) and not all(clustered):
        warnings.append(
            "The reference holds some of this report's own rows. The intervals of the changes "
            "assume other rows, and so are too wide."
        )
    return warnings


def paired_models(models: Sequence[str], reference: Sequence[str]) -> dict[str, str]:
    """The reference's name for each model that it has. An only model pairs with an only model."""
    if len(models) == len(reference) == 1:
        return {models[0]: reference[0]}
    pairs = {model: spelled(model, reference) for model in models}
    pairs = {m: name for m, name in pairs.items() if name in reference}
    pairs = {m: name for m, name in pairs.items() if m == name or name not in models}
    if not pairs:
        raise InputError(
            f"The reference has none of the models {listing(models)}. Its own are "
            f"{listing(reference)}. Give the same model the same name in both."
        )
    return pairs


def differing_settings(info: ReportInfo, reference: ReportInfo) -> dict[str, list[str]]:
    """The settings in which the reports differ, each with the models for which they do.

    It refuses a difference in one that defines all the metrics.
    """
    _require_task(info.task, reference)
    pairs = paired_models(info.models, reference.models)
    ours, theirs = with_defaults(info).settings, with_defaults(reference).settings
    return {
        setting.name: models
        for setting in _declared(info.task)
        if setting.applies_to(ours, theirs)
        and (models := _differing(setting, ours[setting.key], theirs[setting.key], pairs))
    }


def require_comparable_call(
    task: str, models: Sequence[str] | None, arguments: Mapping[str, Any], reference: ReportInfo
) -> None:
    """Refuse as much as the arguments of an evaluation show before it runs."""
    _require_task(task, reference)
    if models is None:  # a job knows them unless they come from the input
        models = reference.models
    pairs, stored = paired_models(models, reference.models), with_defaults(reference).settings
    for setting in _declared(task):
        if setting.defines_metrics and setting.applies_to(stored):
            value, theirs = arguments.get(setting.name), stored[setting.key]
            ours = setting.stored_form(setting.checked(value), models)
            # The input may respell a list or a value of another type, and fill in for None.
            is_final = isinstance(ours, str | dict) and isinstance(theirs, str | dict | None)
            if is_final or (value is None and setting.role == "numbers"):
                _differing(setting, ours, theirs, pairs)


def _require_task(task: str, reference: ReportInfo) -> None:
    if reference.task != task:
        raise InputError(
            f"The reference is a {reference.task} report, and this is a {task} one. Compare "
            "reports of the same task."
        )


def _declared(task: str) -> Sequence[Setting]:
    known = registry.find(task)
    return known.settings if known else ()


def _differing(setting: Setting, ours: Any, theirs: Any, pairs: Mapping[str, str]) -> list[str]:
    """Our models for which the two stored values mean different things."""
    new, old = setting.meaning(ours), setting.meaning(theirs)
    if setting.per_model:
        models = [model for model, partner in pairs.items() if new[model] != old[partner]]
    else:
        models = [] if new == old else list(pairs)
    if models and setting.defines_metrics:
        raise InputError(
            f"The reports disagree on {setting.words or setting.name}: this one has {ours!r}, and "
            f"the reference has {theirs!r}. Their metrics would not mean the same. Evaluate them "
            "alike, or pick another reference."
        )
    return models
