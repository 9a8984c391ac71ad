"""Pick a few slices out of many, without bringing the rest into memory."""

import re
from datetime import date, datetime, time
from typing import Any
from weakref import WeakKeyDictionary

import pyarrow as pa

from evalspark.core.categories import order_of
from evalspark.core.errors import unknown
from evalspark.core.info import PERIOD, ReportInfo, slicing_name
from evalspark.core.table import ArrowTable, Table
from evalspark.inference.simultaneous import Samples
from evalspark.render.data import Content, MetricValue, Row, Slice, View

Slicings = tuple[tuple[str, ...], ...]

_MOST_IN_TIME = 500_000
_MOST_SUSPECTS = 200
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d")
_COUNTS: "WeakKeyDictionary[Content, dict[Slicings, int]]" = WeakKeyDictionary()


def named_slicings(info: ReportInfo, by: Any) -> Slicings:
    """The slicing that a plot's `by` names, or all of them."""
    if by is None:
        return info.slicings
    wanted = {str(name).lower() for name in (by if isinstance(by, list | tuple) else [by])}
    if matches := tuple(c for c in info.slicings if {name.lower() for name in c} == wanted):
        return matches
    raise unknown("slicing", by, map(list, info.slicings))


def slice_count(content: Content, slicings: Slicings | None = None) -> int:
    slicings = content.info.slicings if slicings is None else slicings
    counts = _COUNTS.setdefault(content, {(): 0})
    if slicings not in counts:
        counts[slicings] = _sizes(content, slicings).count()
    return counts[slicings]


def worst(
    content: Content, model: str, metric: str, slicings: Slicings, most: int
) -> list[tuple[Slice, MetricValue]]:
    """Worst first. Slices where the metric is undefined come last."""
    words, table = content.glossary[metric], _metric(content, model, metric, slicings)
    rows = _first(content, table, "descending" if words.lower_is_better else "ascending", most)
    return [(Slice.of(content.info, row), MetricValue.of(words, row)) for row in rows]


def are_ordered(content: Content, slicings: Slicings) -> bool:
    """Whether these are one slicing whose categories have an order, in which to list them."""
    return len(slicings) == 1 and any(order_of(content.info, name) for name in slicings[0])


def listed(
    content: Content, model: str, metric: str, slicings: Slicings, most: int
) -> list[tuple[Slice, MetricValue]]:
    """The `worst`, but in the order of their categories if they have one."""
    ranking = worst(content, model, metric, slicings, most)
    if are_ordered(content, slicings):
        ranking.sort(key=lambda entry: entry[0].place(content.info))
    return ranking


def clearly_worst(
    content: Content, model: str, metric: str, slicings: Slicings
) -> tuple[Slice, MetricValue] | None:
    """The worst of the slices that are worse than all rows together, allowing for the search."""
    words, table = content.glossary[metric], _metric(content, model, metric, slicings)
    # Only a slice whose own interval is far out can be among them.
    near_end = ("ci_low", "descending") if words.lower_is_better else ("ci_high", "ascending")
    rows = table.first([near_end, *_ties(content)], _MOST_SUSPECTS)
    signs = Samples(content.result, content.declared, rows).against_overall(
        slice_count(content, slicings)
    )
    clear = ArrowTable(rows.filter(signs == (1 if words.lower_is_better else -1)))
    for row in _first(content, clear, "descending" if words.lower_is_better else "ascending", 1):
        return Slice.of(content.info, row), MetricValue.of(words, row)
    return None


def largest(content: Content, slicings: Slicings, most: int) -> list[Slice]:
    rows = _first(content, _sizes(content, slicings), "descending", most)
    return [Slice.of(content.info, row) for row in rows]


def largest_keys(content: Content, slicings: Slicings, most: int) -> pa.Table:
    """The same slices, as their columns `slice` and on."""
    rows = _sizes(content, slicings).first([("value", "descending"), *_ties(content)], most)
    return rows.select([name for name, _ in _ties(content)])


def time_column(content: Content, columns: tuple[str, ...]) -> str | None:
    """The slicing's column of dates or timestamps. From a CSV file, they are ISO text."""
    for name in sorted(columns, key=lambda name: name != PERIOD):
        column = content.info.by_columns[name]
        kind = content.tables["metrics"].schema.field(column).type
        if pa.types.is_date(kind) or pa.types.is_timestamp(kind):
            return name
        if kind == pa.string():
            texts = _sizes(content, (columns,)).collect(_MOST_IN_TIME)[column].drop_null().unique()
            if len(texts) and all(_is_time(text.as_py()) for text in texts):
                return name
    return None


def _is_time(text: str) -> bool:
    try:
        return bool(_ISO_DATE.match(text) and moment(text))
    except ValueError:
        return False


def moment(value: date | str) -> datetime:
    """A value of a time column, in a form that sorts and subtracts."""
    if isinstance(value, str):
        value = datetime.fromisoformat(value.replace("Z", "+00:00"))
    if not isinstance(value, datetime):
        return datetime.combine(value, time())
    offset = value.utcoffset()
    return value.replace(tzinfo=None) - offset if offset is not None else value


def in_time_order(
    content: Content, model: str, metric: str, columns: tuple[str, ...]
) -> list[tuple[Slice, MetricValue]]:
    """Every slice of a slicing that has a time column. Those without a time come first."""
    clock = content.info.by_columns[str(time_column(content, columns))]
    table = _metric(content, model, metric, (columns,))
    rows = table.first([(clock, "descending")], _MOST_IN_TIME).to_pylist()
    rows.sort(key=lambda row: datetime.min if row[clock] is None else moment(row[clock]))
    return [(Slice.of(content.info, r), MetricValue.of(content.glossary[metric], r)) for r in rows]


def periods_to_list(
    view: View, columns: tuple[str, ...], most: int
) -> tuple[list[tuple[Slice, MetricValue]], list[tuple[Slice, MetricValue]]]:
    """The latest periods that lie in a shift, and then the latest others, each in time order."""
    content = view.content
    every = in_time_order(content, view.model, content.outline.main, columns)
    questions = content.outline.questions if columns == (PERIOD,) else ()
    starts = {start for question in questions for start in question.marked_periods(view)}
    shifted = [each for each in every if each[0].values[0] in starts][-most:]
    others = [each for each in every if each[0].values[0] not in starts]
    return shifted, others[max(len(others) + len(shifted) - most, 0) :]


def _sizes(content: Content, slicings: Slicings) -> Table:
    """One row of `metrics` for each slice, whose value is the slice's size."""
    return _metric(content, content.info.models[0], content.size_metric, slicings)


def _metric(content: Content, model: str, metric: str, slicings: Slicings) -> Table:
    names = [slicing_name(columns) for columns in slicings]
    return content.tables["metrics"].where({"metric": metric, "model": model, "slice": names})


def _first(content: Content, table: Table, way: str, most: int) -> list[Row]:
    return table.first([("value", way), *_ties(content)], most).to_pylist()


def _ties(content: Content) -> list[tuple[str, str]]:
    return [(name, "ascending") for name in ("slice", *content.info.by_columns.values())]
