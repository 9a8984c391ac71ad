"""The question that opens a drift or stability report with `time=`: since when, and for whom.

Each period has a test of its own against the reference, so there is no level to search for shifts.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from evalspark.core.info import PERIOD, slicing_name
from evalspark.render import formats as f
from evalspark.render import slices
from evalspark.render.charts import MOST_LINES, over_time
from evalspark.render.data import MOST_ROWS, Content, Slice, SliceReader, View
from evalspark.render.marks import Figure
from evalspark.render.outline import Finding, Question
from evalspark.render.periods import rest_title
from evalspark.render.shifts import in_sentence

_SPELLED_OUT = 4
_MOST_NAMED = 3
Describe = Callable[[View], Finding | None]


@dataclass(frozen=True)
class _Episode:
    """The periods in which one model differs from the reference for one slice, oldest first.

    lasting: how many of the report's latest periods in a row are among them.
    """

    model: str
    whom: Slice
    parts: list[Slice]
    lasting: int

    @property
    def urgency(self) -> tuple[int, int, int]:
        return self.lasting, len(self.parts), -len(self.whom.columns)


def shifted_periods(what_moved: Describe) -> Question:
    """`what_moved` says in words how a view differs from its reference."""
    return Question(
        "What shifted, since when and for whom?",
        partial(_findings, what_moved),
        (_charts,),
        rest=rest_title,
        is_shared=True,
        marked_periods=_marked_periods,
    )


def _starts(content: Content) -> list[Any]:
    in_order = slices.in_time_order(content, content.info.models[0], "rows", (PERIOD,))
    return [part.values[0] for part, _ in in_order if part.values[0] is not None]


def _episodes(content: Content, whom: Slice) -> list[_Episode]:
    """Those of this slice, or for all rows of every slice. The most urgent is first."""
    names = [slicing_name(columns) for columns in content.info.slicings if PERIOD in columns]
    wanted = {"metric": "shifted", "value": 1.0, "slice": names}
    by_series: dict[Any, dict[Any, Slice]] = {}
    for row in content.tables["metrics"].where(wanted).collect(MOST_ROWS).to_pylist():
        part = Slice.of(content.info, row)
        if (key := part.without(PERIOD).key) == whom.key or not whom.columns:
            by_series.setdefault((row["model"], key), {})[part.value_of(PERIOD)] = part
    starts, episodes = _starts(content), []
    for (model, _), by_start in by_series.items():
        if parts := [by_start[start] for start in starts if start in by_start]:
            healthy = (age for age, start in enumerate(reversed(starts)) if start not in by_start)
            lasting = next(healthy, len(starts))
            episodes.append(_Episode(model, parts[0].without(PERIOD), parts, lasting))
    episodes.sort(key=lambda episode: (episode.model, episode.whom.label))
    return sorted(episodes, key=lambda episode: episode.urgency, reverse=True)


def _by_model(view: View) -> dict[str, list[_Episode]]:
    """Under an overview, the view of a slice is about its own column."""
    by_model: dict[str, list[_Episode]] = {}
    for episode in _episodes(view.content, view.slice):
        if not view.slice.columns or episode.model == view.model:
            by_model.setdefault(episode.model, []).append(episode)
    return by_model


def _findings(what_moved: Describe, view: View) -> list[Finding]:
    if PERIOD in view.slice.columns or all(p.value("shifted") is None for p in view.peers()):
        return []
    unit, count = view.settings["period"], len(_starts(view.content))
    if not (by_model := _by_model(view)):
        whom = f" for {view.slice.label}" if view.slice.columns else ""
        detail = f"That allows for the {f.plural(count, unit)}, and all else that was looked at."
        return [Finding(f"No {unit} clearly differs from the reference{whom}.", detail)]
    every = list(by_model.values())
    sentences = [_finding(what_moved, view, episodes, count) for episodes in every[:_SPELLED_OUT]]
    if rest := every[_SPELLED_OUT:]:
        names = f.listed([view.reader.view(episodes[0].model).name for episodes in rest])
        is_lasting = any(episodes[0].lasting for episodes in rest)
        sentences.append(Finding(f"Some {unit}s also differ in", f"{names}.", is_lasting))
    return sentences


def _finding(what_moved: Describe, view: View, episodes: list[_Episode], count: int) -> Finding:
    """On one model. Where only one of the slices has shifted with all rows, it is the cause."""
    in_slices = [episode for episode in episodes if episode.whom.columns]
    first, unit = episodes[0], view.settings["period"]
    if len(in_slices) == 1 and in_slices[0].urgency[:2] >= first.urgency[:2]:
        first = in_slices[0]
    latest = SliceReader(view.content, first.parts[-1:]).view(first.model, first.parts[-1])
    whom = f"for {in_sentence(first.whom)}"
    dates = [part.only(PERIOD).value_label for part in first.parts]
    if first.lasting:
        lead = f"Since {dates[-first.lasting]}, {latest.name} has shifted {whom}."
    else:
        lead = f"For a time, {latest.name} had shifted {whom}: {f.listed(dates, _MOST_NAMED)}."
    details = [f"It differs from the reference in {len(dates):,} of {f.plural(count, unit)}."]
    if moved := what_moved(latest):
        details.append(f"In the last of those, {moved.lead[0].lower()}{moved.lead[1:]}")
    if others := [in_sentence(each.whom) for each in episodes if each is not first]:
        more = f"; and {len(others) - _MOST_NAMED:,} more" if others[_MOST_NAMED:] else ""
        details.append(f"Also shifted: {'; '.join(others[:_MOST_NAMED])}{more}.")
    return Finding(lead, " ".join(details), alarming=first.lasting > 0)


def _charts(view: View) -> list[Figure]:
    """A line for each of the models that shifted, and for each slice of the first of them."""
    if PERIOD in view.slice.columns:
        return []
    content, by_model = view.content, _by_model(view)
    charts: list[Figure] = []
    if not view.slice.columns:
        models = list(by_model or content.models)[:MOST_LINES]
        views = [view.reader.view(model) for model in models]
        charts.append(over_time(views, content.outline.main, (PERIOD,)))
    episodes: list[_Episode] = next(iter(by_model.values()), [])
    if crossed := next((each for each in episodes if each.whom.columns), None):
        model = view.reader.view(crossed.model, view.slice)
        shifted, columns = {each.whom.key for each in episodes}, crossed.parts[0].columns
        chart = over_time([model], content.outline.main, columns, first=shifted)
        charts.append(replace(chart, title=f"{model.name}: {chart.title}"))
    return charts


def _marked_periods(view: View) -> set[Any]:
    episodes = (each for each in _episodes(view.content, Slice()) if each.model == view.model)
    return {part.value_of(PERIOD) for episode in episodes for part in episode.parts}
