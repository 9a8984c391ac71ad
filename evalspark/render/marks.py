"""The marks that charts are made of. `draw` shows them in matplotlib, and `svg` on the page."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np

from evalspark.render import formats as f

# Okabe and Ito's colours, which stay distinct under every common colour blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
BLUE, ALARM = PALETTE[:2]
INK, GREY, FAINT = "#1c2733", "#78838f", "#e4e8ec"

_BAND_STEP = 0.03  # of an axis

Dash = Literal["solid", "dashed", "dotted", "dashdot"]
_DASHES: tuple[Dash, ...] = ("solid", "dashdot", "dashed", "dotted")


def colour(model: int) -> str:
    return PALETTE[model % len(PALETTE)]


def dash(model: int) -> Dash:
    """Tells models apart once the colours repeat."""
    return _DASHES[model // len(PALETTE) % len(_DASHES)]


@dataclass
class Line:
    """A NaN breaks the line."""

    kind: ClassVar[str] = "line"
    x: Any
    y: Any
    label: str = ""
    colour: str = GREY
    dash: Dash = "solid"
    width: float = 2.0


@dataclass
class Dots:
    kind: ClassVar[str] = "dots"
    x: Any
    y: Any
    label: str = ""
    colour: str = INK
    hollow: bool = False
    size: float = 7.0


@dataclass
class Bars:
    """Upright bars that start at zero."""

    kind: ClassVar[str] = "bars"
    left: Any
    right: Any
    height: Any
    label: str = ""
    colour: str = BLUE
    opacity: float = 1.0


@dataclass
class Band:
    """The shaded intervals along a line. Points without one are left out."""

    kind: ClassVar[str] = "band"
    opacity: ClassVar[float] = 0.16
    x: Any
    low: Any
    high: Any
    label: str = ""
    colour: str = BLUE

    @property
    def points(self) -> np.ndarray:
        """Three rows: x, and the lower and the upper ends."""
        points = np.array([self.x, self.low, self.high], float)
        return points[:, np.isfinite(points).all(axis=0)]

    def thinned(self, x: "Axis", y: "Axis") -> np.ndarray:
        """Just enough of the `points` to look the same on these axes."""
        points = self.points
        spans = np.array([[x.high - x.low], [y.high - y.low], [y.high - y.low]])
        steps = np.abs(np.diff(points / spans)).max(axis=0, initial=0) / _BAND_STEP
        keep = np.ones(points.shape[1], bool)
        is_further = np.diff(np.floor(np.cumsum(np.append(0, steps)))) > 0
        keep[1:-1] = is_further[:-1] | (steps[1:] > 1)
        return points[:, keep]


Mark = Line | Dots | Bars | Band


@dataclass
class Axis:
    """`write` formats the ticks of a number axis. An axis of categories has `names` instead."""

    label: str
    low: float
    high: float
    write: Callable[[float], str] | None = None
    names: dict[int, str] | None = None

    def ticks(self) -> dict[float, str]:
        if self.names is not None:
            return {float(position): text for position, text in self.names.items()}
        from matplotlib.ticker import MaxNLocator

        slack = (self.high - self.low) * 1e-9
        for bins in (6, 3, 2):  # fewer, until the labels have room on a phone
            candidates = MaxNLocator(bins, steps=[1, 2, 2.5, 5, 10]).tick_values(
                self.low, self.high
            )
            places = [float(t) for t in candidates if self.low - slack <= t <= self.high + slack]
            places = [0.0 if abs(place) < slack else place for place in places]
            texts = list(map(self.write or _number_format(places), places))
            if sum(map(len, texts)) <= 36:
                break
        return dict(zip(places, texts, strict=True))


@dataclass
class Marker:
    """A ring on the page's chart, which a task's script moves by the fields named `x` and `y`."""

    x: str
    y: str
    label: str = "Your cut-off"


@dataclass
class Readings:
    """What the page shows for the period under the pointer. `x` has each period's place.

    lines: a label, a colour, and a text for each period.
    """

    x: Any
    periods: Sequence[str]
    lines: Sequence[tuple[str, str, Sequence[str]]]


@dataclass
class Chart:
    kind: ClassVar[str] = "chart"
    title: str
    x: Axis
    y: Axis
    marks: Sequence[Mark]
    caption: str = ""
    marker: Marker | None = None
    wide: bool = False
    readings: Readings | None = None


@dataclass
class Matrix:
    """Cells of text on shades from 0 to 1. Rows are actual classes, columns predicted ones."""

    kind: ClassVar[str] = "matrix"
    title: str
    names: list[str]
    texts: list[list[str]]
    shades: list[list[float]]
    caption: str = ""
    wide: bool = False


@dataclass
class Blank:
    """Stands in for a plot that this data does not have, and says why."""

    kind: ClassVar[str] = "blank"
    title: str
    reason: str


Figure = Chart | Matrix | Blank


def share_axis(label: str, high: float = 1.0) -> Axis:
    return Axis(label, 0, high, f.depth)


def fitted(label: str, *values: Any, write: Any = None, pad: float = 0.06) -> Axis:
    """An axis around the finite values. Pass a 0 among them to anchor it there."""
    numbers = np.concatenate([np.ravel(np.array(part, dtype=float)) for part in values])
    numbers = np.clip(numbers[np.isfinite(numbers)], -1e300, 1e300)
    low, high = (float(numbers.min()), float(numbers.max())) if len(numbers) else (0.0, 1.0)
    margin = (high - low) * pad
    if high - low <= max(abs(high) * 1e-12, 1e-250):
        margin = max(abs(high) * 0.05, 1e-250) if high else 1.0
    return Axis(label, low - margin if low else 0, high + margin, write)


def categories(label: str, names: Sequence[str], most: int = 12) -> Axis:
    """A horizontal axis with categories at 0, 1, 2... Past `most`, only some are named."""
    named = np.unique(np.linspace(0, len(names) - 1, most).round().astype(int)).tolist()
    return Axis(label, -0.6, len(names) - 0.4, names={i: names[i] for i in named})


def row_axis(names: Sequence[str]) -> Axis:
    """A vertical axis with a row for each name, at 0, -1, -2... so the first is at the top."""
    texts = {-i: f.shorten(text, 34) for i, text in enumerate(names)}
    return Axis("", 0.4 - len(names), 0.6, names=texts)


def level(y: float, x: Axis, label: str = "", dash: Dash = "dashed", colour: str = GREY) -> Line:
    return Line([x.low, x.high], [y, y], label, colour, dash, 1.2)


def upright(x: float, y: Axis, label: str = "", dash: Dash = "dashed", colour: str = GREY) -> Line:
    return Line([x, x], [y.low, y.high], label, colour, dash, 1.2)


def diagonal(label: str, low: float = 0, high: float = 1) -> Line:
    return Line([low, high], [low, high], label, GREY, "dashed", 1.2)


def row_bars(values: Sequence[float | None], colours: Sequence[str]) -> list[Mark]:
    """A bar from zero for each row of a `row_axis`."""
    bars = enumerate(zip(values, colours, strict=True))
    return [Line([0, value or 0], [-row, -row], "", c, width=14) for row, (value, c) in bars]


def dumbbells(first: Any, second: Any, labels: tuple[str, str], colour: str) -> list[Mark]:
    """On each row of a `row_axis`, a stroke from a hollow grey dot to a full one."""
    at = -np.arange(len(first))
    dots = [Dots(first, at, labels[0], GREY, hollow=True), Dots(second, at, labels[1], colour)]
    return [segments(first, at, second, at, colour), *dots]


def segments(
    x0: Any, y0: Any, x1: Any, y1: Any, colour: str, label: str = "", width: float = 1.5
) -> Line:
    """Separate strokes, such as intervals."""
    gaps = np.full(len(x0), np.nan)
    x, y = (np.array([a, b, gaps], dtype=float).T.ravel() for a, b in ((x0, x1), (y0, y1)))
    return Line(x, y, label, colour, width=width)


def _number_format(places: list[float]) -> Callable[[float], str]:
    """Writes these evenly spaced ticks alike, with the digits that their step needs."""
    largest = max(map(abs, places), default=0)
    step = places[1] - places[0] if len(places) > 1 else largest or 1
    if not 1e-4 <= largest < 1e13:
        digits = min(int(np.log10(max(largest / step, 1))) + 3, 17)
        return lambda value: f"{value:.{digits}g}"
    size, unit = next(
        ((s, u) for s, u in f.UNITS if step >= s / 10 and largest >= max(s, 5e3)), (1, "")
    )
    step /= size
    decimals = next((d for d in range(17) if abs(round(step, d) - step) < step / 100), 17)
    return lambda value: f"{value / size:,.{decimals}f}{unit}" if value else "0"
