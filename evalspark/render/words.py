"""What readers call each metric and how its values are written, from the declarations."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from evalspark.core.metric import ROW_COUNTS, Metric, named
from evalspark.render import formats as f

_ROW_COUNTS = {metric.name: metric for metric in ROW_COUNTS}


@dataclass(frozen=True)
class MetricWords:
    """How to speak of one metric: in a heading, in a sentence and as a number.

    `worst` is the word for the end of its values at which a list of slices starts.
    """

    name: str
    title: str
    in_sentence: str
    write: f.Format = f.amount
    meaning: str = ""
    better: str | None = None
    worst: str = "worst"

    @property
    def lower_is_better(self) -> bool:
        return self.better == "lower"

    @property
    def is_total(self) -> bool:
        """A count or a sum of money, whose value on all rows is no level to compare slices with."""
        return self.write in (f.count, f.money)

    def signed(self, value: float | None) -> str:
        """A change of the metric. That of a percentage is in points."""
        if self.write in (f.percent, f.points):
            return f.points(value)
        if self.write is f.signed:
            return f.signed(value)
        text = self.write(None if value is None else abs(value))
        if self.write is f.ratio and value is not None:
            text = f"{abs(value):.3f}"
        return ("-" if value < 0 else "+") + text if value else text

    def change_verdict(self, sign: int) -> str:
        """The `verdict` against other rows. A total grows with them, so more is not better."""
        return replace(self, better=None).verdict(sign) if self.is_total else self.verdict(sign)

    def verdict(self, sign: int) -> str:
        """A move up (1) or down (-1) as "better" or "worse", or else "higher" or "lower"."""
        way = {1: "higher", -1: "lower"}.get(sign, "")
        if not (way and self.better):
            return way
        return "better" if way == self.better else "worse"


class Glossary:
    """The words for any metric's name. One that is not declared goes by its name."""

    def __init__(self, declared: Mapping[str, Metric], proper_names: Collection[str] = ()) -> None:
        self._declared = {**_ROW_COUNTS, **declared}
        self._proper_names = proper_names
        self._differences = {m.difference_of: m.name for m in declared.values() if m.difference_of}
        self._words: dict[str, MetricWords] = {}

    def __getitem__(self, name: str) -> MetricWords:
        if name not in self._words:
            self._words[name] = self._look_up(name)
        return self._words[name]

    def is_difference(self, name: str) -> bool:
        """Whether it is another metric's difference from the baseline's."""
        return declared_name(name) in self._differences.values()

    def difference_name(self, name: str) -> str | None:
        """Such as "recall_difference@fpr=0.01" for "recall@fpr=0.01"."""
        base, sign, point = name.partition("@")
        return f"{self._differences[base]}{sign}{point}" if base in self._differences else None

    def ordered(self, names: Iterable[str]) -> list[str]:
        """In the order of the declarations, with the undeclared ones last."""
        places = {name: place for place, name in enumerate(self._declared)}
        by_name = sorted(names, key=_natural)
        return sorted(by_name, key=lambda name: places.get(declared_name(name), len(places)))

    def _look_up(self, name: str) -> MetricWords:
        metric = named(self._declared, name)
        if metric is None:
            return MetricWords(name, f.printable(name), f.printable(name), worst="lowest")
        title = f.printable(metric.title)
        keeps_capital = not title[1:2].islower() or title.split()[0] in self._proper_names
        in_sentence = title if keeps_capital else title[0].lower() + title[1:]
        write = getattr(f, metric.shown_as)
        return MetricWords(name, title, in_sentence, write, metric.meaning, metric.better)


def declared_name(name: str) -> str:
    """The name under which a metric is declared: "ndcg" for "ndcg@10"."""
    return name.partition("@")[0]


def expanded(names: Sequence[str], present: Collection[str]) -> tuple[str, ...]:
    """The names, with each pattern replaced by its matches. Counts of rows match no pattern."""
    candidates = sorted(set(present) - set(_ROW_COUNTS), key=_natural)
    matches: list[str] = []
    for name in names:
        matches += [one for one in candidates if fnmatchcase(one, name)] if "*" in name else [name]
    return tuple(dict.fromkeys(matches))


def _natural(name: str) -> list[str | float]:
    """A sort key by which "ndcg@5" comes before "ndcg@10"."""
    parts = re.split(r"(\d+(?:\.\d+)?)", name)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]
