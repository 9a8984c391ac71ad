"""The compiled loops that add rows up: into the totals of their cells, or all together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evalspark.core.expressions import Expr
from evalspark.core.state import UFUNCS
from evalspark.engines.local.compute import Scope, as_numpy
from evalspark.engines.local.fusion import CACHE_LINE, DOUBLE, WHOLE, Loop, Term
from evalspark.engines.local.primitives import BLOCK_ROWS

Figure = tuple[str, Expr]
"""How some values add up, and the values."""

_UPDATES = {
    "min": "{total} = {value} if {value} < {total} else {total}",
    "max": "{total} = {value} if {value} > {total} else {total}",
    "bits": "{total} |= {value}",
}
_UPDATES["centre"] = _UPDATES["max"]
_WHOLE_STARTS = {"min": np.int64(2**63 - 1), "max": np.int64(-(2**63)), "bits": np.int64(0)}
_PREFETCHED_ROWS = 24  # a row's cell is seldom in the nearest cache, so it is asked for this early
_MOST_PREFETCHES = 4


def add_rows(
    totals: np.ndarray,
    cells: np.ndarray,
    side: Expr | None,
    figures: Sequence[Figure],
    scope: Scope,
) -> None:
    """Update all figures of each row's cell, which lie side by side in a row of `totals`.

    The sums come first. With a `side`, each cell has two rows there.
    """
    loop, width = Loop(), len(figures)
    place = loop.term(cells).name
    if side is not None:
        place = f"2 * {place} + {term_of(loop, side, scope).read_as(WHOLE)}"
    starts = loop.block(WHOLE)
    loop.lines.append(f"{starts}[i] = ({place}) * {width}")
    kinds = [WHOLE if way == "bits" else DOUBLE for way, _ in figures]
    values = [
        loop.kept(term_of(loop, value, scope, way == "sum"), kind)
        for (way, value), kind in zip(figures, kinds, strict=True)
    ]
    flat = totals.reshape(-1)
    arrays = {DOUBLE: loop.passed(flat), WHOLE: loop.passed(flat.view(np.int64))}
    steps = [f"start, later = {starts}[i], {starts}[min(i + {_PREFETCHED_ROWS}, size - 1)]"]
    for offset in sorted({*range(0, width, CACHE_LINE), width - 1})[:_MOST_PREFETCHES]:
        steps.append(f"prefetch({arrays[DOUBLE]}, later + {offset})")
    sums = sum(way == "sum" for way, _ in figures)
    for start in range(0, sums, CACHE_LINE):
        added = ", ".join(values[start : min(start + CACHE_LINE, sums)])
        steps.append(f"add_all({arrays[DOUBLE]}, start + {start}, ({added},))")
    for index in range(sums, width):
        total = f"{arrays[kinds[index]]}[np.uint64(start + {index})]"
        steps.append(_UPDATES[figures[index][0]].format(total=total, value=values[index]))
    loop.run(len(cells), steps)


def extremes(figures: Sequence[Figure], scope: Scope, rows: int) -> list[Any]:
    """Each figure over all the rows. They add up by "min", "max" or "bits"."""
    loop, results, before, after = Loop(), [], [], []
    for way, expr in figures:
        if not isinstance(value := loop.trace(expr, scope), Term):
            results.append(np.atleast_1d(as_numpy(value)))
            continue
        # Each place in a block has a total of its own, so that no row waits for the one before.
        total, name = f"{loop.block(DOUBLE if value.kind == DOUBLE else WHOLE)}[i]", value.name
        update = _UPDATES[way].format(total=total, value=name)
        if value.kind == DOUBLE:
            loop.lines.append(f"{total} = {total} if {total} == {total} else {name}")
        loop.lines.append(update)
        start = np.nan if value.kind == DOUBLE else _WHOLE_STARTS[way]
        results.append(np.full(BLOCK_ROWS, start))
        result = f"{loop.passed(results[-1])}[i]"
        before.append(f"for i in range({BLOCK_ROWS}): {total} = {result}")
        after.append(f"for i in range({BLOCK_ROWS}): {result} = {total}")
    if before:
        loop.run(rows, before=before, after=after)
    return [UFUNCS[way].reduce(each) for (way, _), each in zip(figures, results, strict=True)]


def term_of(loop: Loop, expr: Expr, scope: Scope, is_summed: bool = False) -> Term:
    return loop.term(as_numpy(loop.trace(expr, scope, is_summed)))
