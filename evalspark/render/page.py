"""A report as one self-contained HTML page, for a file or for a notebook."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from itertools import zip_longest
from typing import Any

from evalspark.core.errors import InputError
from evalspark.render import common_tables, markup, packing, slices
from evalspark.render import formats as f
from evalspark.render.charts import by_slice
from evalspark.render.data import ALL_ROWS, Content, Slice, SliceReader, View
from evalspark.render.findings import (
    Reply,
    facts,
    findings_of,
    opening_model,
    opening_replies,
    replies_below_overview,
    row_count,
    task_facts,
)
from evalspark.render.outline import Answer, Finding
from evalspark.render.plots import build_items
from evalspark.render.text import one_line, summary_text

_MOST_SOURCE_ROWS = 2_000_000  # one slice's table can be a million confusion cells
_MOST_COMPARED = 20
_LONGEST_CURRENCY = 8


@dataclass(frozen=True)
class Budget:
    """How much of a report with many slices a page carries.

    views: pairs of model and slice with their own plots and tables.
    size: the bytes that those views may take once packed, together with the overall ones.
    listed: rows of the tables of slices, over all models and slicings.
    """

    views: int = 400
    size: int = 6_000_000
    listed: int = 1000


@dataclass
class Section:
    """`items` are figures, tables or panels; the template picks a macro by their `kind`."""

    title: str
    items: list[Any]


@dataclass(frozen=True)
class Cover:
    """The author's words. `notes` are paragraphs. `currency` is a sign or a code: "$" or "EUR"."""

    title: str = ""
    notes: tuple[str, ...] = ()
    currency: str = ""


def checked_cover(
    title: str | None, notes: str | Sequence[str] | None, currency: str | None
) -> Cover:
    paragraphs = notes if isinstance(notes, list | tuple) else [notes]
    sign = _text("currency", currency, "'$' or 'EUR'")
    if len(sign) > _LONGEST_CURRENCY or not sign.isprintable() or any(map(str.isdigit, sign)):
        raise InputError(
            f"currency must be a sign or a code of up to {_LONGEST_CURRENCY} characters and no "
            f"digits, such as '$' or 'EUR', but it is {currency!r}."
        )
    return Cover(
        _text("title", title, "'Churn model, March'"),
        tuple(filter(None, (_text("notes", note, "'Scored on 1 March.'") for note in paragraphs))),
        sign,
    )


def _text(name: str, value: Any, example: str) -> str:
    if value is not None and not isinstance(value, str):
        raise InputError(f"{name} must be text, such as {example}, but it is {value!r}.")
    return (value or "").strip()


def to_html(content: Content, path: markup.PathLike | None, cover: Cover) -> str:
    with f.in_currency(cover.currency):
        return markup.publish(lambda: render_page(content, Budget(), cover), path)


def render_page(content: Content, budget: Budget, cover: Cover | None = None) -> str:
    cover = cover or Cover()
    outline, reader = content.outline, SliceReader(content)
    overall = reader.views()
    findings = [findings_of(view) for view in overall]
    views = list(map(_view, overall, findings))
    most = reader.slices_that_fit(budget.views // len(overall), _MOST_SOURCE_ROWS)
    candidates = _candidates(content, most)
    detailed = _details(content, candidates, budget.size - _size(views))
    numbers = {part.key: number for number, (part, _) in enumerate(detailed, 1)}
    overview = None
    if plan := outline.overview:
        overview = plan.findings(overall[0]), Section("", build_items(overall[0], plan.items))
    best = opening_model(overall[0], findings[0])
    labels = _distinct([ALL_ROWS.label, *(part.label for part, _ in detailed)])
    page = markup.render(
        "report.html",
        content=content,
        cover=cover,
        title=cover.title or outline.heading_for(content.info),
        overview=overview,
        replies=_with_items(overall[0], opening_replies(overall[0])) if overview else [],
        facts=facts(overall[0]),
        warnings=[f.shorten(text, 1000) for text in content.info.warnings],
        models=_distinct([view.name for view in overall]),
        opening=content.models.index(best) if best in content.models else 0,
        views=views,
        slices=labels,
        packed_views=packing.pack([view for _, parts in detailed for view in parts]),
        amounts=dict(f.flattened(content.info.settings.get("profit") or {})),
        slice_sections=[_slice_section(view, numbers, budget) for view in overall],
        left_out=slices.slice_count(content) - len(detailed),
        checks=common_tables.checks(content),
        provenance=common_tables.provenance(overall[0]),
        settings=common_tables.settings(content),
    )
    return str(page)


def _distinct(labels: list[str]) -> list[str]:
    """Numbers the repeats: the page's address names a view by its label, which may be cut short."""
    counts, unique_labels = Counter[str](), []
    for label in labels:
        counts[label] += 1
        unique_labels.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return unique_labels


def _view(view: View, findings: list[Finding]) -> Any:
    outline, scope, slice_facts = view.content.outline, [], []
    if len(view.info.models) > 1:
        scope.append(view.name)
    if view.info.slicings:
        scope.append(view.slice.label)
    if view.slice.columns:
        scope += row_count(view)
        slice_facts = [view.slice.label, *row_count(view), *task_facts(view)]
    defined = [metric for metric in outline.tiles or () if view.value(metric) is not None]
    tiles = [(view[metric], outline.condition(view, metric)) for metric in defined]
    replies = replies_below_overview(view)
    return markup.render(
        "view.html",
        replies=_with_items(view, replies),
        title=replies[0].question.rest(view) if replies else "In short",
        bound=f.bound,
        scope=scope,
        facts=slice_facts,
        answers=[finding for finding in findings if isinstance(finding, Answer)],
        findings=[finding for finding in findings if not isinstance(finding, Answer)],
        tiles=[(estimate, words) for estimate, words in tiles if words is not None],
        sections=sections(view),
    )


def _with_items(view: View, replies: Sequence[Reply]) -> list[tuple[Reply, Section]]:
    return [(reply, Section("", build_items(view, reply.question.items))) for reply in replies]


def _size(views: Sequence[str]) -> int:
    return sum(len(view.encode("utf-8", "backslashreplace")) for view in views)


def _candidates(content: Content, most: int) -> list[Slice]:
    """The slices that most deserve a view: in turn, the largest and worst of each slicing."""
    if not most:
        return []
    rankings = []
    for columns in content.info.slicings:
        rankings.append(slices.largest(content, (columns,), most))
        for model in content.models[:3]:
            worst = slices.worst(content, model, content.outline.main, (columns,), most)
            rankings.append([part for part, _ in worst])
    in_turn = {part.key: part for turn in zip_longest(*rankings) for part in turn if part}
    return list(in_turn.values())[:most]


def _details(content: Content, candidates: list[Slice], room: int) -> list[tuple[Slice, list[Any]]]:
    """Each slice with a view per model, for as many as fit, in the order of their values."""
    reader, detailed = SliceReader(content, candidates), []
    known_lines: set[str] = set()
    for part in candidates:
        views = [_view(view, findings_of(view)) for view in reader.views(part)]
        room -= packing.added_size(views, known_lines)
        if room < 0:
            break
        detailed.append((part, views))

    def order(item: tuple[Slice, Any]) -> tuple[Any, ...]:
        return content.info.slicings.index(item[0].columns), item[0].place(content.info)

    return sorted(detailed, key=order)


def _slice_section(view: View, numbers: dict[Any, int], budget: Budget) -> Section:
    content, items = view.content, list[Any]()
    slicings = content.outline.listed_slicings(content.info)
    for columns in slicings:
        most = min(max(budget.listed // (len(content.models) * len(slicings)), 10), 200)
        table, parts = common_tables.slice_table(view, columns, most)
        table.links = {row: numbers[p.key] for row, p in enumerate(parts) if p.key in numbers}
        items += [by_slice(view, content.outline.main, (columns,), min(most, 25)), table]
    title = content.outline.slices_title or ""
    return Section(title + (f" ({view.name})" if len(content.models) > 1 else ""), items)


def notebook_html(content: Content) -> str:
    """The page in a sandboxed frame, so that no script or style crosses in either direction."""
    if markup.missing(*markup.PAGE_LIBRARIES):
        hint = f"For plots and the interactive page: %{markup.INSTALL}"
        return f"<pre>{escape(summary_text(content))}\n\n{escape(hint)}</pre>"
    # The output is saved in the notebook, so it carries less than a page written to a file.
    page = render_page(content, Budget(views=16, size=1_200_000, listed=100))
    return str(markup.render("frame.html", page=page, caption=one_line(content)))


def sections(view: View) -> list[Section]:
    """The task's sections, the models side by side and all metrics. Empty ones are left out."""
    plans, parts = view.content.outline.sections, []
    if not view.is_empty:
        for plan in plans:
            title = plan.title(view) if callable(plan.title) else plan.title
            parts.append(Section(title, build_items(view, plan.items)))
    parts.append(_side_by_side(view))
    if all_metrics := common_tables.all_metrics(view):
        all_metrics.folded = any(plan.title for plan in plans)  # or else there is nothing to see
        parts.append(Section("", [all_metrics]))
    return [section for section in parts if section.items]


def _side_by_side(view: View) -> Section:
    outline, items = view.content.outline, []
    peers = [] if outline.overview else view.peers()
    if len(peers) > 1:
        table = common_tables.main_metrics(peers[:_MOST_COMPARED], outline.main_metrics)
        items.append(replace(table, text_columns=(0,)))
        if len(peers) > _MOST_COMPARED:
            items[0].note += f" The first {_MOST_COMPARED} of {len(peers)} models."
    return Section("The models side by side", [*items, *build_items(view, outline.side_by_side)])
