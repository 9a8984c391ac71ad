"""The metrics and slices in which the model that a report calls the best clearly loses."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import pyarrow as pa

from evalspark.core.info import OVERALL, slicing_name
from evalspark.core.result import Result
from evalspark.core.table import ArrowTable
from evalspark.inference.evidence import UNIT_METRICS
from evalspark.inference.rivals import clear_losses
from evalspark.render import evidence, slices
from evalspark.render import formats as f
from evalspark.render.data import Slice, View
from evalspark.render.outline import Answer
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of
from evalspark.render.words import MetricWords, declared_name

_MOST_ROWS = 100_000  # of `metrics`, to bring into memory
_SPELLED_OUT = 3
_SIZES = (*UNIT_METRICS, "prevalence")
_SEARCHES: "WeakKeyDictionary[View, dict[str, tuple[list[Loss], int]]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Loss:
    """`what` is the metric in a sentence, with the threshold at which it holds."""

    part: Slice
    words: MetricWords
    what: str
    rival: str
    value: float
    rival_value: float

    @property
    def figures(self) -> str:
        write = self.words.write
        return f"{write(self.value)}, against {write(self.rival_value)} for {name(self.rival)}"


@dataclass(frozen=True)
class Caveat(Answer):
    """`exception` says in a few words where the winner does not win."""

    exception: str = ""
    table: DisplayTable | None = None


def caveats(
    winner: View, deciding: str, rival: View | None = None, skipped: tuple[str, ...] = ()
) -> list[Caveat]:
    """Against every other model, or only this `rival`. `skipped` is a slicing to leave out."""
    searches = _SEARCHES.setdefault(winner, {})
    if deciding not in searches:
        searches[deciding] = _search(winner, deciding, skipped)
    every, searched = searches[deciding]
    losses = [loss for loss in every if rival is None or loss.rival == rival.model]
    here = [loss for loss in losses if loss.part.key == winner.slice.key]
    # A metric that is lost on all rows is no news in each slice.
    told = {(loss.words.name, loss.rival) for loss in here}
    in_slices = [loss for loss in losses if (loss.words.name, loss.rival) not in told]
    return [
        *([_on_metrics(winner, _against_best_rival(here))] if here else []),
        *([_in_slices(winner, _against_best_rival(in_slices), searched)] if in_slices else []),
    ]


def _on_metrics(winner: View, losses: Sequence[Loss]) -> Caveat:
    lead = f"{winner.name} clearly loses on {f.listed([loss.what for loss in losses], 3)}."
    figures = " ".join(f"{loss.words.title[0]}{loss.what[1:]}: {loss.figures}." for loss in losses)
    detail = f"{figures} That allows for all that was compared."
    return Caveat(lead, detail, alarming=True, topic="losses", exception="by every metric")


def _in_slices(winner: View, losses: Sequence[Loss], searched: int) -> Caveat:
    by_slice: dict[object, list[Loss]] = {}
    for loss in losses:
        by_slice.setdefault(loss.part.key, []).append(loss)
    groups, total = list(by_slice.values()), slices.slice_count(winner.content)
    lead = f"{winner.name} clearly loses in {len(groups):,} of {f.plural(total, 'slice')}."
    if len(groups) <= 2:
        labels = " and for ".join(group[0].part.label for group in groups)
        lead = f"{winner.name} clearly loses for {labels}."
    sentences = []
    for first, *others in groups[:_SPELLED_OUT]:
        where = "There" if len(groups) == 1 else f"For {first.part.label},"
        also = f.listed([loss.what for loss in others], len(others))
        also = f"; it also loses on {also}" if others else ""
        sentences.append(f"{where} its {first.what} is {first.figures}{also}.")
    table = None
    if rest := groups[_SPELLED_OUT:]:
        sentences.append(f"The table of its losses has the other {len(rest):,} too.")
        table = _table(winner, losses)
    scope = f.plural(total, "slice") if searched == total else f"largest {searched:,} slices"
    sentences.append(f"That allows for all that was compared in the {scope}.")
    detail = " ".join(sentences)
    return Caveat(lead, detail, True, "losses", exception="in every slice", table=table)


def _table(winner: View, losses: Sequence[Loss]) -> DisplayTable | None:
    columns: list[Column] = [
        ("Slice", lambda loss: loss.part.label, plain),
        ("Metric", lambda loss: loss.words.title, plain),
        (winner.name, lambda loss: loss.words.write(loss.value), str),
        ("Better value", lambda loss: loss.words.write(loss.rival_value), str),
        ("Better model", lambda loss: loss.rival, name),
    ]
    return table_of(f"The slices in which {winner.name} clearly loses", losses, columns)


def _against_best_rival(losses: Sequence[Loss]) -> list[Loss]:
    firsts: dict[object, Loss] = {}
    for loss in losses:
        firsts.setdefault((loss.part.key, loss.words.name), loss)
    return list(firsts.values())


def _search(winner: View, deciding: str, skipped: tuple[str, ...]) -> tuple[list[Loss], int]:
    """The losses, by the deciding metric and the widest gap first, and the slices searched."""
    content, info, metrics = winner.content, winner.info, _compared_metrics(winner, deciding)
    differences = {metric: content.glossary.difference_name(metric) for metric in metrics}
    slicings = tuple(columns for columns in info.slicings if columns != skipped)
    if winner.slice.columns or not slicings:
        result, searched = evidence.in_memory(winner.peers()), 0
    else:
        names = [*metrics, *filter(None, differences.values()), *_SIZES]
        result, searched = _with_largest_slices(winner, slicings, names)
    rows = clear_losses(
        result, content.declared, winner.model, differences, deciding, evidence.looks(winner)
    )
    losses = []
    for row in rows.to_pylist():
        words, part = winner.words(row["metric"]), Slice.of(info, row)
        condition = content.outline.condition(winner, words.name)
        if words.write is f.money:  # a reader of the page can change those
            condition = "at the stated amounts"
        what = f"{words.in_sentence} {condition}".strip()
        losses.append(Loss(part, words, what, row["model"], row["winner_value"], row["value"]))

    def order(loss: Loss) -> tuple[int, int, float, str]:
        gap = abs(loss.value - loss.rival_value)
        return len(loss.part.columns), metrics.index(loss.words.name), -gap, loss.part.label

    return sorted(losses, key=order), searched


def _compared_metrics(winner: View, deciding: str) -> list[str]:
    """The main ones that have a better direction, also at each operating point."""
    outline, glossary = winner.content.outline, winner.content.glossary
    main = (deciding, *outline.main_metrics, *outline.slice_metrics)
    at_points = glossary.ordered(m for m in winner.estimates if declared_name(m) in main)
    return [
        metric
        for metric in dict.fromkeys((*main, *at_points))
        if glossary[metric].better
        and not glossary.is_difference(metric)
        and winner.value(metric) is not None
        and outline.condition(winner, metric) is not None
    ]


def _with_largest_slices(
    view: View, slicings: slices.Slicings, metrics: list[str]
) -> tuple[Result, int]:
    """These metrics of all rows and of as many slices as fit, and how many those are."""
    content, info = view.content, view.info
    most = max(_MOST_ROWS // (len(metrics) * len(info.models)), 1)
    total, tables = slices.slice_count(content, slicings), {}
    largest = slices.largest_keys(content, slicings, most) if total > most else None
    for table in {"metrics", "jackknife"} & content.tables.keys():
        rows = content.tables[table].where({"metric": metrics})
        of_slices = rows.where({"slice": list(map(slicing_name, slicings))})
        of_slices = of_slices if largest is None else of_slices.matching(largest)
        parts = rows.where({"slice": OVERALL}).collect(), of_slices.collect()
        tables[table] = ArrowTable(pa.concat_tables(parts))
    return Result(info, tables), min(total, most)
