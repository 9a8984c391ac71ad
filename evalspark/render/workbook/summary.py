"""The first two sheets: the findings, and where the figures came from."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from evalspark.render import common_tables
from evalspark.render import formats as f
from evalspark.render.data import View
from evalspark.render.findings import (
    facts,
    findings_of,
    leading,
    opening_replies,
    replies,
    sentences_of,
)
from evalspark.render.outline import Finding
from evalspark.render.workbook.book import Book
from evalspark.render.workbook.tables import metric_format

_MOST_MODELS = 20
_MOST_DESCRIBED = 3
_MOST_CHECKS = 10
_WIDTHS = (44, 22, 18, 18, 18, 13)
_LINE, _TALLEST = 15, 409  # a row's height in points


def described(views: Sequence[View]) -> list[View]:
    """The models that get words and charts, with the one that the page opens on first."""
    return leading(views)[:_MOST_DESCRIBED]


class _Lines:
    """Writes a sheet from the top down."""

    def __init__(self, book: Book, sheet: Any, widths: Sequence[int]) -> None:
        self.book, self.sheet, self.widths, self.row = book, sheet, widths, 0
        sheet.hide_gridlines(2)
        for column, width in enumerate(widths):
            sheet.set_column(column, column, width)

    def paragraph(self, text: str, style: str = "wrapped", column: int = 0) -> None:
        """Excel does not fit a row to merged cells, and a row has a greatest height."""
        scale = 1.6 if style == "title" else 1.0
        width, last = int(sum(self.widths[column:]) / scale), len(self.widths) - 1
        lines = sum(len(textwrap.wrap(part, width)) or 1 for part in text.splitlines()) or 1
        self.sheet.set_row(self.row, min(math.ceil(lines * _LINE * scale) + 3, _TALLEST))
        if column < last:
            self.sheet.merge_range(self.row, column, self.row, last, "", self.book.style(style))
        self.book.text(self.sheet, self.row, column, text, style)
        self.row += 1

    def heading(self, text: str) -> None:
        if self.row:
            self.row += 1
        self.book.text(self.sheet, self.row, 0, text, "heading")
        self.row += 1

    def pair(self, name: str, value: Any) -> None:
        self.book.text(self.sheet, self.row, 0, name)
        if isinstance(value, str):
            self.paragraph(value, column=1)
        else:
            self.sheet.write_number(self.row, 1, value, self.book.style("left", "#,##0"))
            self.row += 1


def write_summary(book: Book, sheet: Any, views: Sequence[View]) -> None:
    content, cover, lines = views[0].content, book.cover, _Lines(book, sheet, _WIDTHS)
    if content.info.settings.get("baseline"):
        sheet.set_column(len(_WIDTHS), len(_WIDTHS) + 2, 20)
    heading = content.outline.heading_for(content.info)
    book.workbook.set_properties({"title": f.shorten(f.printable(cover.title or heading), 250)})
    lines.paragraph(cover.title or heading, "title")
    subtitle = [heading] if cover.title else []
    lines.paragraph("; ".join([*subtitle, content.outline.title, *facts(views[0])]), "quiet")
    for note in cover.notes:
        lines.paragraph(note)
    for warning in content.info.warnings:
        lines.paragraph(f"Warning: {warning}", "alarm")
    if checks := common_tables.checks(content, _MOST_CHECKS):
        lines.heading(checks.title)
        for number in sorted(checks.marked):
            cells = zip(checks.header, checks.rows[number], strict=True)
            lines.paragraph("; ".join(f"{name}: {text}" for name, text in cells if text), "alarm")
    first, *others = described(views)
    for reply in (answered := opening_replies(first)):
        whose = f" ({first.name})" if others and not reply.question.is_shared else ""
        _findings(lines, reply.findings, reply.title + whose)
    if content.outline.overview:
        _findings(lines, content.outline.overview.findings(first), "Findings")
        others.insert(0, first)
    else:
        _findings(lines, findings_of(first), f"Findings on {first.name}" if others else "Findings")
    _main_metrics(lines, views)
    for view in others:
        untold = [one for one in sentences_of(replies(view)) if one not in sentences_of(answered)]
        _findings(lines, [*untold, *findings_of(view)], f"Findings on {view.name}")


def _findings(lines: _Lines, findings: Sequence[Finding], heading: str) -> None:
    if findings:
        lines.heading(heading)
    for finding in findings:
        lines.paragraph(finding.text, "alarm" if finding.alarming else "wrapped")


def _main_metrics(lines: _Lines, views: Sequence[View]) -> None:
    book, sheet, content = lines.book, lines.sheet, views[0].content
    models = leading(views)[:_MOST_MODELS]
    lines.heading("Main metrics")
    noun = content.model_noun
    header = ["Metric", noun.capitalize(), "Value", "95% interval from", "to", "Error bound"]
    if any(view.difference(metric) for view in models for metric in content.outline.main_metrics):
        header += ["Minus the baseline's", "95% interval from", "to"]
    for column, name in enumerate(header):
        book.text(sheet, lines.row, column, name, "header" if column < 2 else "header right")
    lines.row += 1
    for metric in content.outline.main_metrics:
        values = [view.value(metric) for view in models]
        number_format = metric_format(book, content, metric, values)
        for view in models:
            estimate, condition = view[metric], content.outline.condition(view, metric)
            if estimate.value is None or condition is None:
                continue
            cells = [f"{estimate.words.title} {condition}".strip(), view.model, estimate.value]
            for column, value in enumerate([*cells, estimate.ci_low, estimate.ci_high]):
                book.cell(sheet, lines.row, column, value, number_format)
            if estimate.error_bound:
                book.cell(sheet, lines.row, 5, estimate.error_bound, book.number_format("bound"))
            else:
                bound = "exact" if estimate.error_bound == 0 else "none proven"
                book.text(sheet, lines.row, 5, bound, "right")
            if gap := view.difference(metric):
                for column, value in enumerate([gap.value, gap.ci_low, gap.ci_high], 6):
                    book.cell(sheet, lines.row, column, value, number_format)
            lines.row += 1
    if (total := len(content.info.models)) > len(models):
        lines.paragraph(f"{len(models)} of {total:,} {noun}s. The metrics table has all.", "quiet")


def write_about(book: Book, sheet: Any, view: View, contents: Sequence[tuple[Any, str]]) -> None:
    lines, content = _Lines(book, sheet, (34, 100)), view.content
    about = common_tables.provenance(view)
    counts = {view[name].text: view.value(name) for name in ("rows", "invalid_rows")}
    lines.heading(about.title)
    for name, text in about.rows:
        is_count = "rows" in name.lower() and counts.get(text) is not None
        lines.pair(name.replace("Page", "Workbook"), counts[text] if is_count else text)
    lines.heading("Sheets")
    for other, description in contents:
        sheet.write_url(lines.row, 0, f"internal:'{other.name}'!A1", book.style("link"))
        book.text(sheet, lines.row, 0, other.name, "link")
        lines.paragraph(description, column=1)
    lines.heading("Settings")
    for name, value in f.flattened(view.settings):
        lines.pair(name, value)
    lines.heading("Metrics")
    for name in content.glossary.ordered(content.metric_names):
        words = content.glossary[name]
        if words.meaning and not content.glossary.is_difference(name):
            lines.pair(name, f"{words.title}: {words.meaning}")
    if view.settings.get("baseline"):
        lines.pair("..._difference", "The model's figure minus the baseline's, on the same rows")
    if book.shortened:
        lines.heading("Long texts")
        cut = f.plural(book.shortened, "text")
        lines.paragraph(f"The middle of {cut} is left out, since a cell has no room for it.")
