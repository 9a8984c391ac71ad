"""A report as one self-contained HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import TYPE_CHECKING, Any

from evalspark.render import formats as f
from evalspark.render import markup, sections, slices, words
from evalspark.render.charts.intervals import by_slice
from evalspark.render.data import ALL_ROWS, Slice, Source, View
from evalspark.render.grids import common
from evalspark.render.markup import require_libraries as require_libraries
from evalspark.render.outline import Outline, facts, heading, outline_of
from evalspark.render.sections import Section

if TYPE_CHECKING:
    from evalspark.report.report import Report

_MOST_SOURCE_ROWS = 2_000_000


@dataclass(frozen=True)
class Budget:
    """How much of a report with many slices a page carries.

    views: pairs of model and slice with their own plots and tables.
    size: the bytes that those views may take, together with the overall ones.
    listed: rows of the tables of slices, over all models and slicings.
    """

    views: int = 120
    size: int = 6_000_000
    listed: int = 1000


def to_html(report: "Report", path: markup.PathLike | None = None) -> str:
    require_libraries()
    file = None if path is None else markup.local_file(path)
    page = render_page(report, Budget())
    if file is not None:
        markup.save(page, file)
    return page


def render_page(report: "Report", budget: Budget) -> str:
    outline, source = outline_of(report), Source(report)
    overall = source.views()
    views = [_view(view, outline) for view in overall]
    total = slices.slice_count(report)
    # No slice's table is longer than the overall one, which can be a million confusion cells.
    most = min(budget.views // len(overall), _MOST_SOURCE_ROWS // source.longest_table())
    candidates = _candidates(report, outline, most)
    detailed = _details(report, outline, candidates, budget.size - _size(views))
    numbers = {part.key: number for number, (part, _) in enumerate(detailed, 1)}
    left_out = ""
    if len(detailed) < total:
        left_out = (
            f"To stay small, this page has plots and tables for {len(detailed):,} of the "
            f"{total:,} slices: the largest, and the worst by {words.in_sentence(outline.main)}. "
            f"It leaves out those of the other {total - len(detailed):,}, which are in the "
            "report's tables."
        )
    checks = common.checks(report)
    best = report.settings.get("cross_validation", {}).get("best")
    page = markup.render(
        "report.html",
        title=heading(report),
        kicker=outline.title,
        facts=facts(overall[0]),
        warnings=[f.shorten(text, 1000) for text in report.warnings],
        models=[view.name for view in overall],
        opening=report.models.index(best) if best else 0,
        views=views,
        slices=[(ALL_ROWS.label, []), *((part.label, parts) for part, parts in detailed)],
        slice_sections=[_slice_section(view, outline, numbers, budget) for view in overall],
        left_out=left_out,
        checks=checks,
        settings=common.settings(report),
    )
    return str(page)


def _view(view: View, outline: Outline) -> Any:
    several = len(view.source.info.models) > 1
    scope = [view.name] * several + [view.slice.label] * bool(view.source.info.slicings)
    return markup.render(
        "view.html",
        scope=scope + [f.plural(view.value("rows") or 0, "row")] * bool(view.slice.columns),
        findings=outline.findings(view),
        tiles=sections.tiles(view),
        sections=sections.sections(view, outline),
    )


def _size(views: Sequence[str]) -> int:
    return sum(len(view.encode("utf-8", "backslashreplace")) for view in views)


def _candidates(report: "Report", outline: Outline, most: int) -> list[Slice]:
    """The slices that most deserve a view: in turn, the largest and worst of each slicing."""
    rankings = []
    for columns in report._info.slicings if most else ():
        rankings.append(slices.largest(report, (columns,), most))
        for model in report.models[:3]:
            worst = slices.worst(report, model, outline.main, (columns,), most)
            rankings.append([part for part, _ in worst])
    in_turn = {part.key: part for turn in zip_longest(*rankings) for part in turn if part}
    return list(in_turn.values())[:most]


def _details(
    report: "Report", outline: Outline, candidates: list[Slice], room: int
) -> list[tuple[Slice, list[Any]]]:
    """Each slice with a view per model, for as many as fit, in the order of their values."""
    source, detailed = Source(report, candidates), []
    for part in candidates:
        views = [_view(view, outline) for view in source.views(part)]
        room -= _size(views)
        if room < 0:
            break
        detailed.append((part, views))

    def order(item: tuple[Slice, Any]) -> tuple[Any, ...]:
        values = [(v is None, v != v, v if v == v else None) for v in item[0].values]
        return report._info.slicings.index(item[0].columns), values

    return sorted(detailed, key=order)


def _slice_section(
    view: View, outline: Outline, numbers: dict[Any, int], budget: Budget
) -> Section:
    report, items = view.source.report, list[Any]()
    slicings = report._info.slicings
    for columns in slicings:
        most = min(max(budget.listed // (len(report.models) * len(slicings)), 10), 200)
        grid, parts = common.slice_grid(report, view.model, columns, outline.slice_metrics, most)
        grid.links = {row: numbers[p.key] for row, p in enumerate(parts) if p.key in numbers}
        items += [by_slice(view, outline.main, (columns,), min(most, 25)), grid]
    title = "Does it hold in every slice?" if report.task != "stability" else "Slice by slice"
    return Section(title + (f" ({view.name})" if len(report.models) > 1 else ""), items)
