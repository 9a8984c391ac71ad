"""The tables that every kind of report has."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from evalspark.core.schemas import NOT_TESTED
from evalspark.core.version import VERSION
from evalspark.render import formats as f
from evalspark.render.data import Content, MetricValue, Row, Slice, SliceReader, View
from evalspark.render.outline import Outline, SectionPlan
from evalspark.render.slices import are_ordered, listed, periods_to_list, slice_count, time_column
from evalspark.render.tables import MOST_ROWS, Column, DisplayTable, name, plain, table_of
from evalspark.render.words import declared_name

_MOST_PATHS = 5
_PERIODS_PER_SLICE = 3  # a list of periods may be longer than one of the worst slices


def with_defaults(outline: Outline, task: str, tables: Mapping[str, pa.Schema]) -> Outline:
    """An outline without a title is named after its task. One without sections lists `tables`."""
    outline = replace(outline, title=outline.title or _in_words(task))
    listings = tuple(partial(_listing, key, tables[key]) for key in tables if key != "metrics")
    if outline.sections or not listings:
        return outline
    section = SectionPlan("In detail", listings)
    return replace(outline, sections=(section,), text_tables=outline.text_tables or listings)


def _listing(table: str, schema: pa.Schema, view: View) -> DisplayTable | None:
    """A table as it is, with headings and formats that follow from its columns' names and types."""
    columns: list[Column] = []
    for field in schema:
        words, is_float = view.words(field.name), pa.types.is_floating(field.type)
        if is_float and words.meaning:
            columns.append((words.title, field.name, words.write))
        else:
            write = getattr(f, view.content.column_format(field.name)) if is_float else plain
            columns.append((_in_words(field.name), field.name, write))
    return table_of(_in_words(table), view.rows(table), columns)


def _in_words(identifier: str) -> str:
    return identifier.replace("_", " ").capitalize()


def main_metrics(views: Sequence[View], metrics: Sequence[str]) -> DisplayTable:
    """A row per metric and a column per model, with one for its differences from the baseline.

    Those are left to the table of the comparison, where that has a row for each metric.
    """
    words, condition = views[0].words, views[0].content.outline.condition
    row_metrics, rows = [], []
    is_listed = any(len(view.rows("comparison")) > 1 for view in views)
    challengers = [v for v in views if not is_listed and any(map(v.difference, metrics))]
    for metric in metrics:
        conditions = {condition(view, metric) for view in views if view.value(metric) is not None}
        if conditions - {None}:
            shared = conditions.pop() if len(conditions) == 1 else "at each model's own cut-off"
            title = f"{words(metric).title} {shared}".strip()
            row_metrics.append(metric)
            gaps = [_difference(view, metric) for view in challengers]
            rows.append([title, *(view[metric].with_interval for view in views), *gaps])
    notes = []
    if any(view[m].interval for view in views for m in row_metrics):
        notes.append(f"In brackets: 95% intervals{views[0].on_units}.")
    bounds = {m: max(view[m].error_bound or 0 for view in views) for m in row_metrics}
    inexact = [f"{words(m).in_sentence} {f.bound(most)}" for m, most in bounds.items() if most]
    if inexact:
        notes.append(f"Proven error bounds: {', '.join(inexact)}.")
    header = ["Metric", *(view.name for view in views)]
    header += [f"{view.name} minus {name(view.settings['baseline'])}" for view in challengers]
    texts, differences = tuple(range(len(header))), tuple(header[1 + len(views) :])
    return DisplayTable(
        "Main metrics", header, rows, " ".join(notes), texts, deciding=differences[:1]
    )


def _difference(view: View, metric: str) -> str:
    """The metric minus the baseline's, with its paired interval. Shares differ by points."""
    if (gap := view.difference(metric)) is None:
        return ""
    return replace(gap, words=replace(gap.words, write=view.words(metric).signed)).with_interval


def all_metrics(view: View) -> DisplayTable | None:
    outline, glossary = view.content.outline, view.content.glossary

    def value(estimate: MetricValue) -> str:
        if estimate.value is None or declared_name(estimate.words.name) not in outline.in_full:
            return estimate.text
        if estimate.words.name == "threshold":  # as the caller gave it
            return f.in_full(estimate.value)
        return outline.write_threshold(view, estimate.value)

    def bound(estimate: MetricValue) -> str:
        is_unproven = estimate.value is not None and estimate.error_bound is None
        return "none proven" if is_unproven else f.bound(estimate.error_bound or 0)

    beside = set(map(glossary.difference_name, view.estimates))
    rows = [view[metric] for metric in glossary.ordered(view.estimates.keys() - beside)]
    baseline = name(view.settings.get("baseline"))
    columns: list[Column] = [
        ("Metric", lambda estimate: estimate.words.name, plain),
        ("Value", value, str),
        ("95% interval", lambda estimate: estimate.interval, str),
        ("Error bound", bound, str),
        (f"Minus {baseline}", lambda estimate: _difference(view, estimate.words.name), str),
        ("Meaning or note", lambda estimate: estimate.note or estimate.words.meaning, plain),
    ]
    return table_of("All metrics", rows, columns, "A value with no error bound beside it is exact.")


def slice_table(
    overall: View, columns: tuple[str, ...], most: int
) -> tuple[DisplayTable, list[Slice]]:
    """The table of one slicing's worst slices or latest periods, and the slice of each row."""
    content, model, shifted = overall.content, overall.model, list[Any]()
    main, *others = content.outline.slice_metrics
    words = content.glossary[main]
    in_time = len(columns) == 1 and time_column(content, columns)
    if in_time:
        shifted, ranking = periods_to_list(overall, columns, _PERIODS_PER_SLICE * most)
        ranking = [*shifted, *ranking]
    else:
        ranking = listed(content, model, main, (columns,), most)
    parts = [part for part, _ in ranking]
    reader = SliceReader(content, parts)
    views = [reader.view(model, part) for part in parts]
    others = [m for m in others if any(view.value(m) is not None for view in views)]
    by = f.printable(", ".join(columns))
    header = [by, "Rows", words.title, *(content.glossary[m].title for m in others)]
    rows = [
        [
            view.slice.value_label,
            view["rows"].text,
            view[main].with_interval,
            *(view[metric].text for metric in others),
        ]
        for view in views
    ]
    total = slice_count(content, (columns,))
    notes = ["In time order." if in_time else f"{words.worst.capitalize()} first."]
    if are_ordered(content, (columns,)) and not in_time:
        notes = ["In the order of the categories."]
    if total > len(rows):
        extent = f"The {'latest' if in_time else words.worst} {len(rows):,} of {total:,} slices"
        notes = [f"{extent}; the metrics table has them all."]
    if shifted:
        notes.insert(0, "The marked periods lie in a shift, and come first.")
    largest_bound = max((view[main].error_bound or 0 for view in views), default=0)
    if largest_bound:
        notes.append(f"Proven error bound of {words.in_sentence}: {f.bound(largest_bound)}.")
    reasons = [view[main].note or "no reason given" for view in views if view.value(main) is None]
    if reasons:
        why = "; ".join(list(dict.fromkeys(reasons))[:3])
        notes.append(f"{words.title} is undefined in {len(reasons):,} of these: {why}.")
    title, note, marked = f"By {by}", " ".join(notes), frozenset(range(len(shifted)))
    return DisplayTable(title, header, rows, note, marked=marked, deciding=(words.title,)), parts


def checks(content: Content, most: int = MOST_ROWS) -> DisplayTable | None:
    """The outcome of each requirement: the failed ones first, then the undecided ones."""
    if "checks" not in content.tables:
        return None
    table = content.tables["checks"]
    failed, passed = table.where({"passed": False}), table.where({"passed": True})
    total = table.count()
    groups, undecided = [failed, passed], 0
    if "undecided" in table.schema.names:  # older stored runs lack it
        groups[1:] = (passed.where({"undecided": which}) for which in (True, [False, None]))
        undecided = table.where({"undecided": True}).count()
    rows: list[Row] = []
    for group in groups:
        rows += group.collect(most - len(rows)).to_pylist()
    for row in rows:
        row["result"] = "passed" if row["passed"] else "FAILED"
        if (row["note"] or "").startswith(NOT_TESTED):
            row["result"], row["note"] = "not tested", row["note"].removeprefix(NOT_TESTED)
        row["result"] += ", undecided" if row.get("undecided") else ""
    columns: list[Column] = [
        ("Result", "result", plain),
        ("Requirement", "check", plain),
        ("Model", "model", name),
        ("Slice", lambda row: Slice.of(content.info, row).label, plain),
        ("Found", "value", f.amount),
        ("Note", "note", plain),
    ]
    counts = {"failed": failed.count(), "undecided": undecided}
    counts["too small to test"] = passed.where({"value": None}).count()
    outcome = ", ".join(f"{count:,} of {total:,} {word}" for word, count in counts.items() if count)
    if not (counts["failed"] or undecided):
        outcome = ", but ".join(filter(None, ["all passed", outcome]))
    title = f"Checks: {outcome}"
    note = f"{len(rows):,} of {total:,} shown; the checks table has them all."
    marked = [i for i, row in enumerate(rows) if row["result"] not in ("passed", "not tested")]
    return table_of(
        title, rows, columns, note if total > len(rows) else "", marked, ("Requirement", "Found")
    )


def settings(content: Content) -> DisplayTable:
    rows = [[key, plain(_setting(value))] for key, value in content.info.settings.items()]
    rows = [row for row in rows if row[1]]
    return DisplayTable("Settings", ["Setting", "Value"], rows, text_columns=(0, 1), folded=True)


def _setting(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{k}: {_setting(v)}" for k, v in value.items() if v is not None)
    if isinstance(value, list | tuple):
        return ", ".join(map(_setting, value))
    return "" if value is None else str(value)


def provenance(view: View) -> DisplayTable:
    """The source, the counts of rows and the version, from the view of all rows."""
    rows = [["Source", _source(view.settings.get("source"))]]
    for title, metric in (("Rows evaluated", "rows"), ("Invalid rows left out", "invalid_rows")):
        if view.value(metric) is not None:
            rows.append([title, view[metric].text])
    if len(view.info.evaluations) > 1:
        rows.append(["Merged from", f.plural(len(view.info.evaluations), "evaluation")])
    if view.content.run_id:
        rows.append(["Run", plain(view.content.run_id)])
    rows.append(["Page made by", f"evalspark {VERSION}"])
    return DisplayTable("About this report", ["Item", "Value"], rows, text_columns=(0, 1))


def _source(source: Any) -> str:
    if not isinstance(source, dict):
        return plain(source) or "not recorded: the rows came from a data frame or from other runs"
    paths = f.listed([plain(path) for path in source.get("input") or ()], _MOST_PATHS)
    named = [
        f"{key}: {plain(value)}" for key, value in source.items() if isinstance(value, str | float)
    ]
    return "; ".join(filter(None, [paths, *named]))
