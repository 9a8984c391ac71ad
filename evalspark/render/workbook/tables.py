"""The sheets of tables: a frozen header with filters, and a number format for each column."""

from collections.abc import Callable, Iterator
from datetime import datetime
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.categories import in_report_order
from evalspark.core.info import slicing_name
from evalspark.core.schemas import EXPLAINED
from evalspark.core.table import ArrowTable, Table
from evalspark.render import formats as f
from evalspark.render.data import Content, pivot_metrics
from evalspark.render.words import declared_name
from evalspark.render.workbook.book import GENERAL, Book, NumberFormat

_IN_THE_METRICS_UNIT = (
    "value",
    "ci_low",
    "ci_high",
    "reference",
    "change",
    "mix",
    "within",
    *EXPLAINED,
)
_BATCH_ROWS = 10_000


def table_sheet(book: Book, content: Content, name: str) -> Any:
    rows = _in_order(content, name, content.tables[name])
    return _write(book, book.sheet(name), content, rows)


def slices_sheet(book: Book, content: Content) -> Any:
    outline = content.outline
    names = dict.fromkeys(["rows", *outline.slice_metrics, *outline.main_metrics])
    rows = _in_order(content, "metrics", content.tables["metrics"].where({"metric": list(names)}))
    wide, columns = pivot_metrics(content.info, rows, names)
    for name, values in columns.items():
        if not np.isnan(values).all():
            wide = wide.append_column(name, pa.array(values, from_pandas=True))
    return _write(book, book.sheet("By slice"), content, wide)


def metric_format(book: Book, content: Content, metric: str, values: Any) -> NumberFormat:
    in_full = declared_name(metric) in content.outline.in_full
    return _fitted(book, "in_full" if in_full else content.glossary[metric].write.__name__, values)


def _fitted(book: Book, shown_as: str, values: Any) -> NumberFormat:
    sizes = np.abs(np.array(values, dtype=float))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    typical = float(np.median(sizes)) if len(sizes) else 0.0
    return book.number_format(shown_as, typical, bool((sizes == sizes.round()).all()))


def _column_format(book: Book, content: Content, name: str, values: Any) -> NumberFormat:
    if content.glossary[name].meaning:
        return metric_format(book, content, name, values)
    return _fitted(book, content.column_format(name), values)


def _in_order(content: Content, name: str, table: Table) -> pa.Table:
    """By model and slice, all rows first. The rows of one slice keep their order if they can."""
    rows = table.collect()
    keys = content.outline.sort_keys(content.info, name, rows) if len(rows) else []
    if not keys and not isinstance(table, ArrowTable):  # a cluster's rows come in any order
        first = rows.column_names[2 + len(content.info.by_columns) :][:2]
        if first[:1] == ["metric"]:
            ordered = content.glossary.ordered(rows["metric"].unique().to_pylist())
            keys.append(pc.index_in(rows["metric"], pa.array(ordered, pa.string())))
        for column in first:
            keys += [rows[column].is_valid(), rows[column]]
    return in_report_order(content.info, rows, keys)


def _write(book: Book, sheet: Any, content: Content, rows: pa.Table) -> Any:
    slice_columns = content.info.by_columns
    zone = content.info.settings.get("timezone") or "UTC"
    header = [
        f"{field.name} ({zone})" if getattr(field.type, "tz", None) else field.name
        for field in rows.schema
    ]
    for index, (name, column) in enumerate(zip(header, rows.columns, strict=True)):
        sheet.set_column(index, index, _width(name, column))
        is_number = pa.types.is_floating(column.type) or pa.types.is_integer(column.type)
        book.text(sheet, 0, index, name, "header beside a filter" if is_number else "header")
    key_count = 2 + len(slice_columns)
    formats = [_formats(book, content, rows, index, key_count) for index in range(len(header))]
    metric_at = rows.column_names.index("metric") if "metric" in rows.column_names else 0
    places = {name: index for index, name in enumerate(slice_columns, 2)}
    key_places = {slicing_name(by): [places[name] for name in by] for by in content.info.slicings}
    for number, values in enumerate(_rows(rows), 1):
        # A slice's null is spelled out, or the row would look like one of another slicing.
        for index in key_places.get(values[1], ()):
            if values[index] in (None, "", "(null)"):
                values[index] = f.value_text(values[index])
        for index, value in enumerate(values):
            if value is not None:
                value = f.in_zone(value, zone) if isinstance(value, datetime) else value
                book.cell(sheet, number, index, value, formats[index](values[metric_at]))
    sheet.freeze_panes(1, 0)
    sheet.repeat_rows(0)
    sheet.autofilter(0, 0, len(rows), len(header) - 1)
    return sheet


def _formats(
    book: Book, content: Content, rows: pa.Table, index: int, key_count: int
) -> Callable[[Any], NumberFormat]:
    """A column's format, given the row's metric if the table has one on each row."""
    name, column = rows.column_names[index], rows.column(index)
    if index < key_count or not pa.types.is_floating(column.type):
        return lambda metric: GENERAL
    shared = _column_format(book, content, name, column.to_numpy())
    if "metric" not in rows.column_names or name not in _IN_THE_METRICS_UNIT:
        return lambda metric: shared

    @cache
    def of_metric(metric: str | None) -> NumberFormat:
        if metric is None:
            return shared
        values = column.filter(pc.equal(rows["metric"], metric)).to_numpy()
        return metric_format(book, content, metric, values)

    return of_metric


def _rows(table: pa.Table) -> Iterator[list[Any]]:
    for batch in table.to_batches(_BATCH_ROWS):
        yield from map(list, zip(*(column.to_pylist() for column in batch.columns), strict=True))


def _width(name: str, column: pa.ChunkedArray) -> float:
    """Excel shows a number or a date that does not fit as ####."""
    if column.type == pa.string():
        longest = pc.max(pc.utf8_length(column)).as_py() or 0
    elif pa.types.is_floating(column.type):
        sizes = np.abs(column.to_numpy())
        longest = max(len(f"{sizes[sizes < 1e15].max(initial=0):,.2f}") + 6, 11)
    else:
        longest = 8 if pa.types.is_int32(column.type) else 19
    return min(max(len(name) + 3, longest), 60) + 2
