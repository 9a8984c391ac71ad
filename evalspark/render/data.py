"""Bounded reads of a result's tables, which may be on a cluster, by model and slice."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timezone
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.categories import order_of, ranks, sorted_by
from evalspark.core.errors import InputError, unknown
from evalspark.core.info import OVERALL, ReportInfo, slicing_name
from evalspark.core.keys import group_numbers
from evalspark.core.metric import Metric
from evalspark.core.result import Result
from evalspark.core.table import ArrowTable, Table
from evalspark.inference.comparison import NEVER_DIFFERS
from evalspark.inference.differences import Measured
from evalspark.inference.evidence import independent_units
from evalspark.inference.intervals import Uncertainty
from evalspark.inference.jackknife import spread_of
from evalspark.render import formats, marks
from evalspark.render.outline import Outline
from evalspark.render.words import Glossary, MetricWords

Row = dict[str, Any]

MOST_ROWS = 10_000_000
"""The most rows of one table that are brought into memory."""
_MOST_OVERLAID = 5
_COLUMN_FORMATS = {
    "in_full": r"(.*_)?(threshold|score)|lower|upper",
    "bound": r"(.*_)?error_bound",
    "p_value": r"(.*_)?p_value",
    "percent": r"(.*_)?(rate|share|depth)",
    "count": r"(.*_)?count",
    "money": r"(.*_)?(profit|revenue|cost)|profit_.*",
}


class Content:
    """What is rendered: a result, its task's outline, and the words for its metrics.

    `models` are those to show in detail: all, or under an overview the worst, worst first.
    `size_metric` measures a slice: its rows, or the main metric if the task counts none.
    """

    def __init__(self, result: Result, outline: Outline, declared: Mapping[str, Metric]) -> None:
        if outline.overview and len(result.info.models) < outline.overview.fewest:
            outline = replace(outline, overview=None)
        self.result, self.declared = result, declared
        self.info, self.tables, self.run_id = result.info, result.tables, result.run_id
        overall = result.tables["metrics"].where({"slice": OVERALL}).collect(MOST_ROWS)
        self.metric_names = frozenset(overall["metric"].unique().to_pylist())
        self.glossary = Glossary(declared, outline.proper_names)
        self.outline = outline.for_metrics(self.metric_names, self.glossary)
        self.size_metric = "rows" if "rows" in self.metric_names else self.outline.main
        self.model_noun = outline.overview.noun if outline.overview else "model"
        self.models = list(self.info.models)
        if outline.overview:
            main = self.glossary[self.outline.main]
            self.models = worst_models(self.models, overall, main)[: outline.overview.most]
        self.test_counts: dict[str, int] = {}
        """For each metric, how many slices' changes were tested, once that has been read."""

    def column_format(self, column: str) -> str:
        """The name of the number format for a table's column."""
        patterns = [*self.outline.column_formats.items(), *_COLUMN_FORMATS.items()]
        return next((key for key, pattern in patterns if re.fullmatch(pattern, column)), "amount")


def worst_models(models: Sequence[str], metrics: pa.Table, words: MetricWords) -> list[str]:
    """Worst first, by each one's last row for this metric. Those without a value come last."""
    rows = ArrowTable(metrics).where({"metric": words.name}).collect()
    values = dict(zip(rows["model"].to_pylist(), rows["value"].to_pylist(), strict=True))
    sign = -1 if words.lower_is_better else 1
    return sorted(models, key=lambda m: math.inf if values.get(m) is None else sign * values[m])


@dataclass(frozen=True)
class Slice:
    """The input columns of a slicing, and their values. With neither, all rows.

    Timestamps are held in UTC, and shown in `zone`.
    """

    columns: tuple[str, ...] = ()
    values: tuple[Any, ...] = ()
    zone: str | None = None

    @classmethod
    def of(cls, info: ReportInfo, row: Row, names: Mapping[str, str] | None = None) -> "Slice":
        """`names` are those of the slice columns in the row's table, if it prefixes any."""
        columns = next((c for c in info.slicings if slicing_name(c) == row["slice"]), ())
        values = tuple(_in_utc(row[(names or info.by_columns)[name]]) for name in columns)
        return cls(columns, values, info.settings.get("timezone"))

    @property
    def key(self) -> tuple[Any, ...]:
        """Equal for equal slices, even when a value is NaN."""
        return self.columns, *(math.nan if value != value else value for value in self.values)

    def value_of(self, column: str) -> Any:
        return dict(zip(self.columns, self.values, strict=True)).get(column)

    def only(self, *columns: str) -> "Slice":
        return Slice(columns, tuple(map(self.value_of, columns)), self.zone)

    def without(self, column: str) -> "Slice":
        return self.only(*(name for name in self.columns if name != column))

    def place(self, info: ReportInfo) -> list[tuple[Any, ...]]:
        """Sorts the slices of one slicing: by the order of their categories, or else by value."""
        return [
            (ranks([v], order_of(info, column))[0], v is None, v != v, v if v == v else None)
            for column, v in zip(self.columns, self.values, strict=True)
        ]

    @property
    def value_label(self) -> str:
        return formats.shorten(", ".join(self._texts), 120)

    @property
    def label(self) -> str:
        pairs = zip(self.columns, self._texts, strict=True)
        text = ", ".join(f"{formats.printable(c)} = {v}" for c, v in pairs)
        return formats.shorten(text, 160) or "All rows"

    @property
    def _texts(self) -> list[str]:
        return [formats.value_text(formats.in_zone(value, self.zone)) for value in self.values]


ALL_ROWS = Slice()


@dataclass(frozen=True)
class MetricValue:
    """One row of the `metrics` table."""

    words: MetricWords
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    error_bound: float | None = None
    note: str | None = None

    @classmethod
    def of(cls, words: MetricWords, row: Row) -> "MetricValue":
        return cls(words, *(row[n] for n in ("value", "ci_low", "ci_high", "error_bound", "note")))

    @property
    def text(self) -> str:
        return self.words.write(self.value)

    @property
    def interval(self) -> str:
        if self.value is None or self.ci_low is None or self.ci_high is None:
            return ""
        write = self.words.write
        return f"{write(self.ci_low)} to {write(self.ci_high)}"

    @property
    def measured(self) -> Measured:
        """For the inference package. A bound that is not proven counts as none."""
        figures = [[self.value], [self.ci_low], [self.ci_high], [self.error_bound or 0]]
        return Measured(*np.array(figures, float))

    def excludes(self, value: float) -> bool:
        """Whether there is an interval, and `value` lies outside it."""
        low, high = self.ci_low, self.ci_high
        return low is not None and high is not None and not low <= value <= high

    def covers(self, value: float) -> bool:
        return self.ci_low is not None and self.ci_high is not None and not self.excludes(value)

    @property
    def with_interval(self) -> str:
        return f"{self.text} ({self.interval})" if self.interval else self.text

    @property
    def with_uncertainty(self) -> str:
        """The value, followed by its interval and its error bound where it has them."""
        extras = [f"95% interval {self.interval}"] if self.interval else []
        if self.error_bound:
            extras.append(f"error bound {formats.bound(self.error_bound)}")
        return f"{self.text} ({'; '.join(extras)})" if extras else self.text


class SliceReader:
    """Some slices of a report. Each table is read once, for all of them, when first needed."""

    def __init__(self, content: Content, slices: Sequence[Slice] = (ALL_ROWS,)) -> None:
        self.content = content
        self.info = content.info
        self._slices = slices
        self._read: dict[str, dict[Any, pa.Table]] = {}
        self._views: dict[Any, View] = {}

    def view(self, model: str, part: Slice = ALL_ROWS) -> "View":
        if (model, part.key) not in self._views:
            self._views[model, part.key] = View(self, model, part)
        return self._views[model, part.key]

    def views(self, part: Slice = ALL_ROWS) -> list["View"]:
        return [self.view(model, part) for model in self.content.models]

    def arrow(self, table: str, model: str, part: Slice) -> pa.Table:
        if table not in self._read:
            self._read[table] = self._grouped(table) if table in self.content.tables else {}
        return self._read[table].get((model, part.key), pa.table({}))

    def slices_that_fit(self, wanted: int, most_rows: int) -> int:
        """How many slices can be read without any table giving more than `most_rows`.

        For a reader of all rows, whose tables are as long as any slice's can be.
        """
        for name, groups in self._read.items():
            length = sum(map(len, groups.values()))
            if length * wanted > most_rows and self.content.tables[name].count() > most_rows:
                wanted = most_rows // length
        return wanted

    def _grouped(self, name: str) -> dict[Any, pa.Table]:
        groups = {}
        for columns in dict.fromkeys(part.columns for part in self._slices):
            parts = [part for part in self._slices if part.columns == columns]
            table = _read(self.info, self.content.tables[name], parts)
            if len(table) >= MOST_ROWS:
                raise InputError(
                    f"The {name} table has {MOST_ROWS:,} rows or more, too many to show. "
                    f"Work on report.{name} itself, or evaluate fewer models at once."
                )
            names = self.info.by_columns
            group = group_numbers(table.select(["model", *names.values()]))
            order = np.argsort(group, kind="stable")
            starts = np.flatnonzero(np.diff(group[order])) + 1
            for row_numbers in filter(len, np.split(order, starts)):
                rows = table.take(row_numbers)
                first = rows.slice(0, 1).to_pylist()[0]
                groups[first["model"], Slice.of(self.info, first, names).key] = rows
        return groups


class View:
    """One model on one slice."""

    def __init__(self, reader: SliceReader, model: str, part: Slice) -> None:
        self.reader = reader
        self.content = reader.content
        self.info = reader.info
        self.model = model
        self.slice = part
        self.settings = reader.info.settings
        self.name = formats.shorten(formats.printable(model), 60)
        self.index = reader.info.models.index(model)
        self.colour = marks.colour(self.index)
        self._rows: dict[str, list[Row]] = {}
        self.estimates = {
            row["metric"]: MetricValue.of(self.words(row["metric"]), row)
            for row in self.rows("metrics")
        }

    @property
    def is_empty(self) -> bool:
        """Whether no valid row is here. A task need not count its rows."""
        return not (self.value("rows") if "rows" in self.estimates else self.estimates)

    @property
    def units(self) -> str:
        """What the intervals here count as independent, such as "1,200 users"."""
        return independent_units(self.settings, self.rows("metrics"))

    @property
    def on_units(self) -> str:
        """The end of a verdict's sentence, such as ", on 1,200 users"."""
        return f", on {self.units}" if self.units else ""

    def spread(self, metric: str) -> Uncertainty:
        """The metric's jackknife. It is NaN without `cluster=`."""
        return spread_of([next((r for r in self.rows("jackknife") if r["metric"] == metric), {})])

    def difference(self, metric: str) -> MetricValue | None:
        """The metric's difference from the baseline's, unless it is 0 in every sample."""
        estimate = self.estimates.get(self.content.glossary.difference_name(metric) or "")
        if estimate is None or estimate.value is None:
            return None
        is_fixed = abs(estimate.value) < 1e-12 and NEVER_DIFFERS in (estimate.note or "")
        return None if is_fixed else estimate

    @property
    def lowest_first(self) -> bool:
        """Whether the model ranks its lowest scores at the top."""
        return (self.settings.get("direction") or {}).get(self.model) == "lower"

    def has(self, table: str) -> bool:
        return table in self.content.tables

    def words(self, metric: str) -> MetricWords:
        return self.content.glossary[metric]

    def __getitem__(self, metric: str) -> MetricValue:
        return self.estimates.get(metric) or MetricValue(self.words(metric))

    def value(self, metric: str) -> float | None:
        return self[metric].value

    def checked_metric(self, metric: str) -> str:
        """A metric's name that the user gave, or an InputError if the report lacks it."""
        if not isinstance(metric, str) or metric not in self.estimates:
            raise unknown("metric", metric, self.estimates)
        return metric

    def rows(self, table: str) -> list[Row]:
        if table not in self._rows:
            outline, stored = self.content.outline, self.arrow(table)
            if stored and (within := outline.sort_keys(self.info, table, stored)):
                stored = sorted_by(stored, within)
            self._rows[table] = stored.to_pylist()
        return self._rows[table]

    def arrow(self, table: str) -> pa.Table:
        """The same rows unsorted, for a table that may be too long for dicts."""
        return self.reader.arrow(table, self.model, self.slice)

    def column(self, table: str, name: str) -> np.ndarray:
        return numbers(self.rows(table), name)

    def interval_columns(self, table: str, of: str = "") -> np.ndarray:
        """Two rows: `ci_low` and `ci_high`, or those `of` a column. NaN in an older run."""
        names = [f"{of}_{end}".lstrip("_") for end in ("ci_low", "ci_high")]
        return np.array([[row.get(name) for row in self.rows(table)] for name in names], float)

    def on_slice(self, part: Slice) -> "View":
        """The same model on another slice, which is read for this."""
        return SliceReader(self.content, [part]).view(self.model, part)

    def peers(self) -> list["View"]:
        """Every model on this slice."""
        return [self.reader.view(model, self.slice) for model in self.info.models]

    def overlaid(self) -> list["View"]:
        """This view, and the other models that the page's charts show beside it."""
        if self.content.outline.overview:
            return [self]
        others = [peer for peer in self.peers() if peer is not self]
        others.sort(key=lambda peer: peer.model != self.settings.get("baseline"))
        return [self, *others][:_MOST_OVERLAID]


def numbers(rows: Sequence[Row], name: str) -> np.ndarray:
    """One column, with NaN for null."""
    return np.array([row[name] for row in rows], dtype=float)


def pivot_metrics(
    info: ReportInfo, rows: pa.Table, metrics: Iterable[str]
) -> tuple[pa.Table, dict[str, np.ndarray]]:
    """Each pair of model and slice in these rows, in their order, and each metric's values."""
    keys = rows.select(range(2 + len(info.by_columns)))
    _, first, group = np.unique(group_numbers(keys), return_index=True, return_inverse=True)
    names = rows["metric"].combine_chunks().dictionary_encode()
    values = np.full((len(first), len(names.dictionary)), np.nan)
    values[group, names.indices.to_numpy()] = rows["value"].to_numpy()
    columns = dict(zip(names.dictionary.to_pylist(), values[np.argsort(first)].T, strict=True))
    return keys.take(np.sort(first)), {name: columns[name] for name in metrics if name in columns}


def _in_utc(value: Any) -> Any:
    """Within one zone, Python takes the two readings of a repeated autumn hour for equal."""
    return value.astimezone(timezone.utc) if isinstance(value, datetime) and value.tzinfo else value


def _read(info: ReportInfo, table: Table, parts: list[Slice]) -> pa.Table:
    """The rows of these slices, which share one slicing."""
    names = [info.by_columns[name] for name in parts[0].columns]
    wanted = {name: [part.values[i] for part in parts] for i, name in enumerate(names)}
    near = table.where({"slice": slicing_name(parts[0].columns), **wanted})
    if len(names) > 1:  # column by column, that also lets through other pairings of the values
        schema = table.schema
        near = near.matching(pa.table(wanted, schema=pa.schema(map(schema.field, names))))
    return near.collect(MOST_ROWS)
