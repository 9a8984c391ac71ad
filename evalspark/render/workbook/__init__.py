"""A report as an Excel workbook: a summary, charts, and a sheet for each table."""

import io
import os
import tempfile
from collections.abc import Collection
from pathlib import Path
from typing import Any

from evalspark.core.errors import InputError, library, unknown
from evalspark.core.files import save
from evalspark.render import formats as f
from evalspark.render.data import Content, SliceReader
from evalspark.render.markup import PathLike, local_file
from evalspark.render.page import Cover
from evalspark.render.workbook import charts, summary, tables
from evalspark.render.workbook.book import Book

MOST_ROWS = 1_048_575
"""What a sheet holds below its header."""
STREAMED_CELLS = 1_000_000
"""From here on, each row leaves memory once it is written."""


def to_excel(
    content: Content, path: PathLike, cover: Cover, tables: Any, states: Collection[str]
) -> None:
    """`tables` names those that get a sheet. By default all but `states` and `jackknife`."""
    file = check_target(path)
    counts = _row_counts(content, tables, states)
    cells = sum(count * len(content.tables[name].schema) for name, count in counts.items())
    data = io.BytesIO()
    with tempfile.TemporaryDirectory(prefix="evalspark-") as folder, f.in_currency(cover.currency):
        options = {"constant_memory": cells >= STREAMED_CELLS, "tmpdir": folder, "use_zip64": True}
        with library("xlsxwriter", "The workbook").Workbook(data, options) as workbook:
            _fill(Book(workbook, cover), content, counts)
    save(data.getbuffer(), file, "workbook", "Close it if it is open, or choose another path.")


def check_target(path: PathLike) -> Path:
    """Where a workbook can be written. A job asks before it evaluates."""
    library("xlsxwriter", "The workbook")
    if not isinstance(path, str | os.PathLike) or not os.fspath(path).lower().endswith(".xlsx"):
        raise InputError(
            f"The workbook's path must end in .xlsx, as 'report.xlsx' does, but it is {path!r}."
        )
    return local_file(path, "workbook", "report.xlsx", "Give a local path, and upload the file.")


def _row_counts(content: Content, names: Any, states: Collection[str]) -> dict[str, int]:
    if names is None:
        names = [name for name in content.tables if name not in (*states, "jackknife")]
    counts = {}
    for name in names if isinstance(names, list | tuple) else [names]:
        if not isinstance(name, str) or name not in content.tables:
            raise unknown("table", name, content.tables)
        counts[name] = content.tables[name].count()
    if long := [f"{name!r} has {count:,}" for name, count in counts.items() if count > MOST_ROWS]:
        fitting = [name for name, count in counts.items() if count <= MOST_ROWS]
        raise InputError(
            f"An Excel sheet holds {MOST_ROWS:,} rows below its header, but the table "
            f"{f.listed(long)}. Nothing was written. Evaluate with fewer slices or models, or "
            f"keep only the other tables: to_excel(path, tables={fitting})."
        )
    return counts


def _fill(book: Book, content: Content, counts: dict[str, int]) -> None:
    views = SliceReader(content).views()
    front, about = book.sheet("Summary"), book.sheet("About")
    contents = []
    figures = charts.figures_of(summary.described(views))
    if figures:
        chart_sheet = book.sheet("Charts")
        contents.append((chart_sheet, f.plural(len(figures), "chart")))
    if content.info.slicings and "metrics" in counts:
        sheet = tables.slices_sheet(book, content)
        contents.append((sheet, "the main metrics, with a row for each model and slice"))
    for name, count in counts.items():
        contents.append((tables.table_sheet(book, content, name), f.plural(count, "row")))
    if figures:
        data_sheet = book.sheet("Chart data")
        charts.draw(book, chart_sheet, data_sheet, figures)
        contents.append((data_sheet, "the points that the charts show"))
    summary.write_summary(book, front, views)
    summary.write_about(book, about, views[0], contents)
