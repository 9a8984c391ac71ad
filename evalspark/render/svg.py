"""Place a chart's marks for the page's template.

The page draws its own SVG because it holds hundreds of charts, which must be small, quick to
make, and stretch to any width while their text keeps its size. Positions are percentages.
"""

from typing import Any

import numpy as np

from evalspark.render.marks import Axis, Band, Bars, Chart, Dots, Line, Readings

GRID = 1000
"""Lines and bars are drawn on a square of this size, in whole units."""

_BAND_UNITS = 4  # about a pixel: a pale band needs no more, and packs smaller
_DASHES = {"solid": None, "dashed": "6 4", "dotted": "2 3", "dashdot": "8 3 2 3"}


def layout(chart: Chart) -> dict[str, Any]:
    x_ticks, y_ticks = chart.x.ticks(), chart.y.ticks()
    rows = chart.y.names is not None
    across, down = _share(chart.x, list(x_ticks)), _down(chart.y, list(y_ticks))
    rules = [f"M{x:.0f} 0v{GRID}" for x in _units(across)]
    rules += [f"M0 {y:.0f}h{GRID}" for y in _units(down)]
    return {
        "x_ticks": list(zip(across.round(1).tolist(), x_ticks.values(), strict=True)),
        "y_ticks": list(zip(down.round(1).tolist(), y_ticks.values(), strict=True)),
        "rules": "".join(rules),
        "margin": max(map(len, y_ticks.values()), default=0),
        "height": max(24 * len(y_ticks), 36 * min(len(y_ticks), 4), 60) if rows else None,
        "lines": [(m, _path(chart, m)) for m in reversed(chart.marks) if isinstance(m, Line)],
        "bands": [(m, _outline(chart, m)) for m in chart.marks if isinstance(m, Band)],
        "bars": [(m, _boxes(chart, m)) for m in chart.marks if isinstance(m, Bars)],
        "dots": [(m, _points(chart, m)) for m in chart.marks if isinstance(m, Dots)],
        "dashes": _DASHES,
        "readings": chart.readings and _readings(chart.x, chart.readings),
    }


def _readings(axis: Axis, readings: Readings) -> dict[str, Any]:
    return {**vars(readings), "x": _share(axis, readings.x).round(2).tolist()}


def _share(axis: Axis, values: Any) -> np.ndarray:
    """How far along the axis each value lies, in percent."""
    values = np.array(values, dtype=float)
    inside = np.clip(np.where(np.isfinite(values), values, np.nan), axis.low, axis.high)
    return 100 * ((inside - axis.low) / (axis.high - axis.low))


def _down(axis: Axis, values: Any) -> np.ndarray:
    return 100 - _share(axis, values)


def _units(percent: np.ndarray, step: int = 1) -> list[float]:
    return (np.round(percent * (GRID / 100 / step)) * step).tolist()


def _path(chart: Chart, line: Line, step: int = 1) -> str:
    steps, last = [], None
    for x, y in zip(
        _units(_share(chart.x, line.x), step), _units(_down(chart.y, line.y), step), strict=True
    ):
        if x != x or y != y:
            last = None
        elif (x, y) != last:
            steps.append(f"l{x - last[0]:.0f} {y - last[1]:.0f}" if last else f"M{x:.0f} {y:.0f}")
            last = x, y
    return "".join(steps)


def _outline(chart: Chart, band: Band) -> str:
    x, low, high = band.thinned(chart.x, chart.y)
    return _path(chart, Line(np.r_[x, x[::-1]], np.r_[low, high[::-1]]), _BAND_UNITS)


def _boxes(chart: Chart, bars: Bars) -> str:
    floor = _units(_down(chart.y, [0]))[0]
    left, right = _units(_share(chart.x, bars.left)), _units(_share(chart.x, bars.right))
    return "".join(
        f"M{x0:.0f} {floor:.0f}V{top:.0f}H{x1:.0f}V{floor:.0f}z"
        for x0, x1, top in zip(left, right, _units(_down(chart.y, bars.height)), strict=True)
        if np.isfinite(x0 + x1 + top)
    )


def _points(chart: Chart, dots: Dots) -> list[tuple[float, float]]:
    places = np.round([_share(chart.x, dots.x), _down(chart.y, dots.y)], 1).T
    return [(x, y) for x, y in places.tolist() if np.isfinite(x + y)]
