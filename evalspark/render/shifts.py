"""The sentences, table and charts of a search for shifts, for its own report and for trends."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from evalspark.core.info import slicing_name
from evalspark.core.result import Result
from evalspark.core.table import Table
from evalspark.inference.metrics_table import overall_rows
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import metric_axis, readings
from evalspark.render.data import MOST_ROWS, MetricValue, Row, Slice
from evalspark.render.outline import Finding
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of
from evalspark.render.words import Glossary

_SPELLED_OUT = 4
_FIGURES = ("value", "ci_low", "ci_high")
MOST_CHARTS = 6
MANY_PERIODS = 60


@dataclass(frozen=True)
class Shifts:
    """The `result` of a search, with the words for the metrics that it searched.

    is_aside: whether the user did not ask for those, so that a mere change of one is no alarm.
    """

    result: Result
    glossary: Glossary
    is_aside: bool = False

    @property
    def periods(self) -> list[str]:
        return list(self.result.info.settings["periods"])

    @property
    def unit(self) -> str:
        return str(self.result.info.settings["unit"])

    @property
    def metrics(self) -> list[str]:
        return list(self.result.info.settings["metric"])

    def searched_in(self, part: Slice) -> bool:
        """Whether any model has enough values there. All rows stand for their slices too."""
        if part.columns and part.columns not in self.result.info.slicings:
            return False
        table = self._of(self.result.tables["metrics"], None, part)
        return any(table.where({"metric": "searched_series"}).collect()["value"].to_pylist())

    @property
    def searched(self) -> int:
        """How many series, of all models."""
        rows = overall_rows(self.result.tables["metrics"], metric="searched_series")
        return round(sum(row["value"] for row in rows))

    def rows(self, model: str | None = None, part: Slice | None = None) -> list[Row]:
        """Worst first, each with its slice as `part`. By default, of all models and slices."""
        info, table = self.result.info, self._of(self.result.tables["shifts"], model, part)
        rows = table.first([("rank", "ascending")], MOST_ROWS).to_pylist()
        return [{**row, "part": Slice.of(info, row)} for row in rows]

    def is_alarming(self, row: Row) -> bool:
        is_worse = self.verdict(row) == "worse" if self.is_aside else row["worse"]
        return bool(is_worse and row["ongoing"])

    def verdict(self, row: Row) -> str:
        """Such as "worse", or "higher" for a metric that has no better direction."""
        return self.glossary[row["metric"]].change_verdict(int(np.sign(row["change"])))

    def findings(self, rows: Sequence[Row]) -> list[Finding]:
        """Where there are too many to spell out, an alarm about all rows is told first."""
        if len(rows) > _SPELLED_OUT + 1:
            whole = next(
                (r for r in rows if self.is_alarming(r) and not r["part"].columns), rows[0]
            )
            rows = [whole, *(row for row in rows if row is not whole)]
        most = _SPELLED_OUT + (len(rows) == _SPELLED_OUT + 1)
        sentences = [self._finding(row) for row in rows[:most]]
        if rest := rows[most:]:
            lasting = sum(map(self.is_alarming, rest))
            lead = f"{len(rest):,} more shifts were found."
            sentences.append(Finding(lead, f"Ongoing and for the worse: {lasting:,}.", lasting > 0))
        return sentences

    def table(self, rows: Sequence[Row]) -> DisplayTable | None:
        def level(column: str) -> Column:
            return column.capitalize(), lambda r: self.glossary[r["metric"]].write(r[column]), str

        columns: list[Column] = [("Slice", lambda row: row["part"].label, plain)]
        if len(self.result.info.models) > 1:
            columns.append(("Model", "model", name))
        if len(self.metrics) > 1:
            columns.append(("Metric", lambda row: self.glossary[row["metric"]].title, plain))
        columns += [
            ("Kind", "kind", plain),
            ("Since", "since", name),
            ("Until", lambda row: row["until"] or "ongoing", name),
            level("before"),
            level("after"),
            ("Change", lambda row: self.glossary[row["metric"]].signed(row["change"]), str),
            ("p-value", "p_value", f.p_value),
        ]
        marked = [place for place, row in enumerate(rows) if self.is_alarming(row)]
        note = "The p-value allows for all the slices and dates that were searched."
        metrics = self.metrics
        of = f" in the {self.glossary[metrics[0]].in_sentence}" if len(metrics) == 1 else ""
        return table_of(
            f"Shifts{of}, worst first", rows, columns, note, marked, ("Change", "Since")
        )

    def charts(self, rows: Sequence[Row]) -> list[marks.Figure]:
        """One for each of the first few series that these shifts are in."""
        series = {(row["model"], row["part"].key, row["metric"]): row["part"] for row in rows}
        chosen = list(series.items())[:MOST_CHARTS]
        return [self.chart(model, part, metric) for (model, _, metric), part in chosen]

    def chart(self, model: str, part: Slice, metric: str) -> marks.Figure:
        """The value in each period, the fitted level, and a ring where a shift begins."""
        words, periods = self.glossary[metric], self.periods
        title = f"{words.title}{self._whose(model)} for {in_sentence(part)}"
        table = self._of(self.result.tables["series"], model, part)
        rows = table.where({"metric": metric}).collect().to_pylist()
        if not rows:
            return marks.Blank(title, "Not drawn: the report holds no values of this slice.")
        by_period = {row["period"]: row for row in rows}
        value, low, high, level = (
            np.array([by_period.get(period, {}).get(column) for period in periods], float)
            for column in (*_FIGURES, "level")
        )
        at, many, has_level = np.arange(len(periods)), len(periods) > MANY_PERIODS, level == level
        layers: list[marks.Mark] = [
            marks.segments(at, low, at, high, marks.BLUE, width=0.4 if many else 1.0),
            marks.Dots(at, value, f"Each {self.unit}", marks.BLUE, size=3 if many else 5),
        ]
        if has_level.any():
            layers.append(
                marks.Line(at[has_level], level[has_level], "Level", marks.INK, width=1.4)
            )
        starts = [
            periods.index(r["since"]) for r in self.rows(model, part) if r["metric"] == metric
        ]
        if starts:
            layers.insert(0, rings(at[starts], value[starts], len(periods)))
        caption = "Upright strokes are 95% intervals." if np.isfinite(low).any() else ""
        x, y = period_axis(self.unit, periods), metric_axis(words, value, low, high)
        values = [MetricValue(words, *map(by_period.get(p, {}).get, _FIGURES)) for p in periods]
        read = readings(at, periods, [("", marks.BLUE, values)])
        return marks.Chart(title, x, y, layers, caption, readings=read)

    def _finding(self, row: Row) -> Finding:
        words, since = self.glossary[row["metric"]], name(row["since"])
        count = "count of " if words.write is f.count else ""
        what = f"the {count}{words.in_sentence}{self._whose(row['model'])}"
        how = f"{self.verdict(row)} for {in_sentence(row['part'])}"
        if row["ongoing"] and row["kind"] == "trend":
            lead = f"Since about {since}, {what} has slowly grown {how}."
        elif row["ongoing"]:
            lead = f"Since {since}, {what} is {how}."
        elif row["until"] == row["since"]:
            lead = f"In the {self.unit} {since} alone, {what} was {how}."
        else:
            lead = f"From {since} to {name(row['until'])}, {what} was {how}."
        periods = self.periods
        length = periods.index(row["until"] or periods[-1]) - periods.index(row["since"]) + 1
        before, after = words.write(row["before"]), words.write(row["after"])
        change, low, high = (words.signed(row[key]) for key in ("change", "ci_low", "ci_high"))
        detail = (
            f"It went from {before} to {after}, a change of {change} (95% interval {low} to "
            f"{high}). That {'has lasted' if row['ongoing'] else 'ended after'} "
            f"{f.plural(length, self.unit)}."
        )
        return Finding(lead, detail, self.is_alarming(row))

    def _of(self, table: Table, model: str | None, part: Slice | None) -> Table:
        wanted = {} if model is None else {"model": model}
        if part is not None:
            columns = (self.result.info.by_columns[column] for column in part.columns)
            wanted |= dict(zip(columns, part.values, strict=True), slice=slicing_name(part.columns))
        return table.where(wanted)

    def _whose(self, model: str) -> str:
        return f" of {name(model)}" if len(self.result.info.models) > 1 else ""


def distinct_rows(searches: Sequence[Shifts], shared: Collection[str]) -> list[list[Row]]:
    """The shifts of each search. A metric that all models have `shared` is told for one of them."""
    distinct = []
    for search in searches:
        firsts: dict[Any, Row] = {}
        for row in search.rows():
            whose = None if row["metric"] in ("rows", *shared) else row["model"]
            firsts.setdefault((row["metric"], row["since"], row["part"].key, whose), row)
        distinct.append(list(firsts.values()))
    return distinct


def news(shifts: Sequence[list[Row]]) -> list[list[Row]]:
    """Once the main metric of all rows has shifted, the others mostly tell the same again."""
    main, *others = shifts
    told = {row["model"] for row in main if row["ongoing"] and not row["part"].columns}
    return [main, *([row for row in rows if row["model"] not in told] for rows in others)]


def shift_findings(
    searches: Sequence[Shifts], shifts: Sequence[list[Row]], calm: Finding | None = None
) -> list[Finding]:
    """`calm` is for a main metric without shifts. It leads only if no other metric has one."""
    told = news(shifts)
    pairs = zip(searches, told, strict=True)
    sentences = [finding for search, rows in pairs for finding in search.findings(rows)]
    if shifts[0] or calm is None:
        return sentences
    has_news = any(row["metric"] != "rows" for rows in told for row in rows)
    return [*sentences, calm] if has_news else [calm, *sentences]


def rings(x: np.ndarray, y: np.ndarray, periods: int) -> marks.Dots:
    size = 9 if periods > MANY_PERIODS else 12
    return marks.Dots(x, y, "A shift begins", marks.INK, hollow=True, size=size)


def period_axis(unit: str, periods: Sequence[str]) -> marks.Axis:
    longest = min(max(map(len, periods)), 16)
    names = [f.shorten(period, 16) for period in periods]
    return marks.categories(unit.capitalize(), names, 36 // (longest + 2))


def in_sentence(part: Slice) -> str:
    return part.label if part.columns else "all rows"
