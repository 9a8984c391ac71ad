"""The table `changes` of a comparison between runs or slices: its rows and its chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from evalspark.core.info import slicing_name
from evalspark.core.schemas import APPEARED, ITSELF, VANISHED
from evalspark.inference.differences import Measured
from evalspark.inference.simultaneous import Samples, count_tests
from evalspark.render import evidence, marks
from evalspark.render import formats as f
from evalspark.render.charts import MOST_SLICES, ends
from evalspark.render.data import Content, MetricValue, Row, Slice, View
from evalspark.render.marks import ALARM, BLUE, GREY, Blank, Chart, Dots, Figure, Mark
from evalspark.render.slices import are_ordered, named_slicings
from evalspark.render.tables import name
from evalspark.render.words import MetricWords

_MOST_SLICES = 200_000
_WIDEST_RATIO = 3.0  # times the largest ratio
_BY_METRIC: "WeakKeyDictionary[View, dict[str, Change]]" = WeakKeyDictionary()
ALLOWS_FOR_SLICES = '"Clearly" allows for how many slices were tested.'
WITHIN_CHANCE, NOT_TESTED = "within chance", "not tested"


@dataclass(frozen=True)
class Change:
    """One row of `changes`.

    sign: 1 or -1 if it clearly rose or fell. For a slice, that allows for how many were tested.
    """

    words: MetricWords
    part: Slice
    row: Row
    sign: int = 0

    @property
    def difference(self) -> MetricValue:
        fields = ("change", "ci_low", "ci_high", "error_bound", "note")
        words = replace(self.words, write=self.words.signed)
        return MetricValue(words, *map(self.row.get, fields))

    @property
    def ratio(self) -> MetricValue:
        fields = ("ratio", "ratio_ci_low", "ratio_ci_high", "ratio_error_bound", "note")
        return MetricValue(replace(self.words, write=f.times), *map(self.row.get, fields))

    @property
    def verdict(self) -> str:
        """Better, worse, higher or lower, if that is clear."""
        return self.words.change_verdict(self.sign)

    @property
    def outcome(self) -> str:
        """The `verdict` for a table, or why there is none."""
        if self.row["note"] == ITSELF:
            return "the reference"
        return outcome_of(self.verdict, self.difference)

    def text(self, column: str) -> str:
        return self.words.write(self.row[column])


def outcome_of(verdict: str, difference: MetricValue) -> str:
    if verdict:
        return f"clearly {verdict}"
    return WITHIN_CHANCE if difference.interval else NOT_TESTED


def compared_by(content: Content) -> tuple[str, ...]:
    """The slicing whose slices were held against each other. Empty after `compare`."""
    return tuple(content.info.settings.get("compared", {}).get("by", ()))


def reference_name(content: Content) -> str:
    """What the reference is, in a few words."""
    compared = content.info.settings.get("compared", {})
    if compared_by(content):
        return f.printable(compared["reference"] or "all the other rows")
    if compared.get("name"):
        return f.shorten(f.printable(compared["name"]), 80)
    if compared.get("run_id"):
        runs = "runs" if len(compared.get("runs", ())) > 1 else "run"
        return f"{runs} {name(compared['run_id'])}"
    return "the reference"


def metrics_to_show(view: View) -> list[str]:
    """The metrics to show, the chief one first. Between groups, the fairness figures lead."""
    content, outline = view.content, view.content.outline
    names = [outline.main, *outline.main_metrics]
    if compared_by(content):
        fairness = [metric for metric in outline.fairness_metrics if view.value(metric) is not None]
        names = [*fairness, outline.main] if fairness else list(outline.slice_metrics)
    if requested := content.info.settings.get("compared", {}).get("metrics"):
        names = [metric for metric in names if metric in requested]
        names += [*requested[1:], requested[0]]
    return [metric for metric in dict.fromkeys(names) if metric in content.metric_names]


def by_metric(view: View) -> dict[str, Change]:
    """The changes of the view's model on the view's slice, by metric."""
    if view not in _BY_METRIC:
        rows, by_name = view.arrow("changes"), {}
        if rows:
            signs = _signs_on_slice(view) if view.slice.columns else _signs_alone(rows)
            for row, sign in zip(rows.to_pylist(), signs, strict=True):
                by_name[row["metric"]] = Change(view.words(row["metric"]), view.slice, row, sign)
        _BY_METRIC[view] = by_name
    return _BY_METRIC[view]


def _signs_alone(rows: pa.Table) -> np.ndarray:
    return Measured.of(rows, "change").clear_sign


def _signs_on_slice(view: View) -> np.ndarray:
    """From the rows that the view has read already, so that a page reads no table again."""
    result = evidence.in_memory([view], ("metrics", "changes", "jackknife"))
    if "metrics" not in result.tables:
        return _signs_alone(view.arrow("changes"))
    samples = Samples(result, view.content.declared, view.arrow("changes"))
    tests = test_count(view.content, metrics_to_show(view)[0])
    return samples.simultaneous("change", tests).clear_sign


def clear_among(views: Sequence[View], metrics: Sequence[str]) -> list[Change]:
    """The clear changes of these models and metrics on all rows, allowing for their number."""
    table, content = evidence.in_memory(views, ["changes"]).tables.get("changes"), views[0].content
    if table is None:
        return []
    rows = table.where({"metric": list(metrics)}).collect()
    if not (tests := count_tests(rows)):
        return []
    signs = Samples(content.result, content.declared, rows).simultaneous("change", tests).clear_sign
    pairs = zip(as_changes(views[0], rows), signs, strict=True)
    clear = [replace(change, sign=sign) for change, sign in pairs if sign]
    return sorted(clear, key=lambda change: metrics.index(change.words.name))


def test_count(content: Content, metric: str) -> int:
    """As many as a gate on this metric's change in every slice would count."""
    if metric not in content.test_counts:
        slicings = list(map(slicing_name, content.info.slicings))
        rows = content.tables["changes"].where({"metric": metric, "slice": slicings})
        content.test_counts[metric] = count_tests(rows.collect())
    return content.test_counts[metric]


def by_slice(
    view: View, metric: str, slicings: Sequence[tuple[str, ...]], among_metrics: int = 1
) -> list[Change]:
    """The slices' changes, worst first. Those without one come last.

    among_metrics: for how many metrics the verdicts allow, besides the slices.
    """
    words = view.words(metric)
    equal = {"model": view.model, "metric": metric, "slice": list(map(slicing_name, slicings))}
    way = "descending" if words.lower_is_better else "ascending"
    rows = read(view, equal, [("change", way)])
    if not len(rows):
        return []
    content = view.content
    samples = Samples(content.result, content.declared, rows)
    signs = samples.simultaneous("change", test_count(content, metric) * among_metrics).clear_sign
    return [
        replace(each, sign=sign) for each, sign in zip(as_changes(view, rows), signs, strict=True)
    ]


def unmatched_slices(view: View) -> tuple[list[Change], list[Change]]:
    """The slices that appeared and those that vanished, largest first, with their sizes."""
    metric = view.content.size_metric
    appeared, vanished = (
        read(view, {"model": view.model, "metric": metric, "note": note}, [(size, "descending")])
        for note, size in ((APPEARED, "value"), (VANISHED, "reference"))
    )
    return as_changes(view, appeared), as_changes(view, vanished)


def vanished_models(content: Content) -> list[str]:
    rows = content.tables["changes"].where({"slice": slicing_name(()), "note": VANISHED}).collect()
    return [name(model) for model in rows["model"].unique().to_pylist()]


def read(view: View, equal: dict[str, Any], order: list[tuple[str, str]]) -> pa.Table:
    ties = [(column, "ascending") for column in ("slice", *view.info.by_columns.values())]
    return view.content.tables["changes"].where(equal).first([*order, *ties], _MOST_SLICES)


def as_changes(view: View, rows: pa.Table) -> list[Change]:
    return [Change(view.words(r["metric"]), Slice.of(view.info, r), r) for r in rows.to_pylist()]


def changes_chart(
    view: View,
    metric: str | None = None,
    by: object = None,
    ratio: bool | None = None,
    most: int = MOST_SLICES,
) -> Figure:
    """The change of one metric in each slice. Between slices, a proportion is shown as a ratio."""
    content = view.content
    metric = view.checked_metric(metric or metrics_to_show(view)[0])
    words = view.words(metric)
    if ratio is None:
        ratio = bool(compared_by(content)) and words.write is f.percent
    title = f"{words.title}: {'ratio to' if ratio else 'difference from'} {reference_name(content)}"
    slice_changes = by_slice(view, metric, named_slicings(content.info, by))
    column = "ratio" if ratio else "change"
    defined = [each for each in slice_changes if each.row[column] is not None]
    if ratio:
        defined.sort(key=lambda each: each.row["ratio"], reverse=words.lower_is_better)
    rows, overall = defined[:most], by_metric(view).get(metric)
    if are_ordered(content, tuple({each.part.columns for each in rows})):
        rows.sort(key=lambda each: each.part.place(content.info))
    if overall and overall.row["change"] is not None:
        rows.insert(0, overall)
    if not rows:
        return Blank(title, f"Not drawn: {words.in_sentence} could be compared in no slice.")
    alike = len({each.part.columns for each in defined}) == 1
    y = marks.row_axis(
        [c.part.value_label if alike and c.part.columns else c.part.label for c in rows]
    )
    value, low, high = ends([each.ratio if ratio else each.difference for each in rows])
    notes = ["Strokes are 95% intervals."] if np.isfinite(low).any() else []
    if notes and len(defined) > 1:
        notes.append(ALLOWS_FOR_SLICES)
    if ratio and (high > (widest := _WIDEST_RATIO * max(np.nanmax(value), 1))).any():
        high = np.minimum(high, widest)
        notes.append(f"They are cut off at {f.times(widest)}.")
    outcomes, at = np.array([each.outcome for each in rows]), -np.arange(len(rows))
    layers: list[Mark] = [marks.upright(float(ratio), y)]
    for outcome in map(str, dict.fromkeys(outcomes)):
        mask, colour = outcomes == outcome, BLUE if outcome.startswith("clearly") else GREY
        colour = ALARM if outcome in ("clearly worse", "clearly lower") else colour
        is_hollow = outcome == NOT_TESTED
        layers.append(Dots(value[mask], at[mask], outcome.capitalize(), colour, hollow=is_hollow))
        layers.append(marks.segments(low[mask], at[mask], high[mask], at[mask], colour))
    if len(defined) > most:
        notes.append(f"The first {most} of {len(defined):,} slices.")
    if left_out := len(slice_changes) - len(defined):
        notes.append(f"Not drawn: {f.plural(left_out, 'slice')} without such a figure.")
    in_points = words.write in (f.percent, f.points) and not ratio
    label = "Ratio" if ratio else "Difference in percentage points" if in_points else "Difference"
    write = (lambda tick: f"{tick * 100:.4g}") if in_points else None
    x = marks.fitted(label, value, low, high, [float(ratio)], write=write)
    return Chart(title, x, y, layers, " ".join(notes), wide=True)
