"""A report for the terminal and for `repr`. Needs no plotting library."""

import textwrap
import unicodedata

from evalspark.render import common_tables
from evalspark.render import formats as f
from evalspark.render.data import Content, SliceReader, View
from evalspark.render.findings import (
    facts,
    findings_of,
    leading,
    opening_replies,
    replies,
    row_count,
    sentences_of,
)
from evalspark.render.outline import Finding
from evalspark.render.plots import build_items
from evalspark.render.tables import DisplayTable

WIDTH = 100
_CELL = 44
_GAP = "  "
_MOST_ROWS = 25
_MOST_MODELS = 5
_MOST_WORST = 3
_MOST_SLICES = 8


def one_line(content: Content) -> str:
    outline = content.outline
    views = SliceReader(content).views()
    values = [f"{f.shorten(view.name, 24)} {view[outline.main].text}" for view in views[:3]]
    if (count := len(content.info.models)) > 3:
        values.append(f"{count - 3} more")
    by = f.shorten(f.printable(", ".join(content.info.by_columns)), 40)
    parts = [
        " ".join([*row_count(views[0]), f"by {by}"] if by else row_count(views[0])),
        f"{f.printable(outline.main)}: {', '.join(values)}",
        f.plural(len(content.info.warnings), "warning") if content.info.warnings else "",
    ]
    return f"<Report {f.printable(content.info.task)}, {'; '.join(filter(None, parts))}>"


def summary_text(content: Content) -> str:
    """The main figures for all rows, the worst slices, checks and warnings, in 100 columns."""
    outline = content.outline
    views = SliceReader(content).views()
    subtitle = "; ".join([outline.title, *facts(views[0])])
    blocks = [f"{wrap(outline.heading_for(content.info))}\n{wrap(subtitle)}"]
    first = leading(views)[0]
    for reply in (answered := opening_replies(first)):
        whose = f" ({first.name})" if len(views) > 1 and not reply.question.is_shared else ""
        blocks.append(f"{wrap(reply.title + whose)}\n{bullets(reply.findings)}")
    opening = sentences_of(answered)
    if outline.overview:
        blocks.append(bullets(outline.overview.findings(views[0])))
    else:
        blocks.append(table_text(common_tables.main_metrics(views, outline.main_metrics)))
    blocks += map(table_text, build_items(views[0], outline.shared_tables))
    most, noun = _MOST_WORST if outline.overview else _MOST_MODELS, content.model_noun
    for view in views[:most]:
        blocks += _model_blocks(view, opening)
    if (count := len(content.info.models)) > most:
        blocks.append(f"The report's tables have the details of all {f.plural(count, noun)}.")
    if checks := common_tables.checks(content, _MOST_ROWS):
        blocks.append(table_text(checks))
    if content.info.warnings:
        blocks.append("\n".join(wrap(f"Warning: {text}", "  ") for text in content.info.warnings))
    return "\n\n".join(filter(None, blocks))


def bullets(findings: list[Finding]) -> str:
    return "\n".join(wrap(f"* {finding.text}", "  ") for finding in findings)


def _model_blocks(view: View, told: list[Finding]) -> list[str]:
    content, outline = view.content, view.content.outline
    rule = f"== {_clip(view.name, WIDTH - 8)} "
    findings = [
        *(one for one in sentences_of(replies(view)) if one not in told),
        *findings_of(view),
    ]
    blocks = [f"{rule}{'=' * (WIDTH - _width(rule))}\n{bullets(findings)}".rstrip()]
    tables = build_items(view, outline.text_tables)
    for columns in outline.listed_slicings(content.info):
        tables.append(common_tables.slice_table(view, columns, _MOST_SLICES)[0])
    return blocks + [table_text(table) for table in tables]


def wrap(text: str, indent: str = "") -> str:
    text = f.printable(" ".join(text.split()))
    for width in range(WIDTH, 0, -10):  # narrower until double-width characters fit too
        lines = textwrap.wrap(text, width, subsequent_indent=indent, break_on_hyphens=False)
        if all(_width(line) <= WIDTH for line in lines):
            break
    return "\n".join(lines)


def table_text(table: DisplayTable, most_rows: int = _MOST_ROWS) -> str:
    """The table in aligned columns. Those that do not fit continue in a block below."""
    rows = [[_clip(cell, _CELL) for cell in row] for row in [table.header, *table.rows[:most_rows]]]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    # Each block repeats what tells the rows apart, which may take a second column.
    is_ambiguous = len({row[0] for row in rows}) < len(rows) and 1 in table.text_columns
    keys = [0, 1] if is_ambiguous and sum(widths[:2]) <= _CELL else [0]
    blocks = [[*keys]]
    for index, width in enumerate(widths[len(keys) :], len(keys)):
        if sum(widths[i] + len(_GAP) for i in blocks[-1]) + len(_GAP) + width > WIDTH:
            blocks.append([*keys])
        blocks[-1].append(index)

    def line(row: list[str], block: list[int]) -> str:
        cells = []
        for i in block:
            padding = " " * (widths[i] - _width(row[i]))
            cells.append(row[i] + padding if i in table.text_columns else padding + row[i])
        return (_GAP + _GAP.join(cells)).rstrip()

    body = "\n\n".join("\n".join(line(row, block) for row in rows) for block in blocks)
    note = table.note
    if (left_out := len(table.rows) - most_rows) > 0:
        note = f"Not shown: {f.plural(left_out, 'more row')}. {note}"
    return "\n".join(filter(None, [wrap(table.title), body, wrap(note)]))


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide


def _clip(text: str, most: int) -> str:
    length = most
    while _width(short := f.shorten(text, length)) > most:
        length -= 1
    return short
