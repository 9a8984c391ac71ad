"""When a scan's loops are compiled with Numba, and the loops that this process has compiled.

Compiling takes about four seconds and saves some 30 ns for each row. So a scan starts with NumPy,
and turns to Numba once it has proved long. Work of which a process has done much already, as in a
notebook or in the tasks of a large job, is compiled from its start.
"""

import sys
import threading
from collections import Counter
from collections.abc import Callable
from types import ModuleType
from typing import Any

from evalspark.engines.local.primitives import primitives

LONG_SCAN = 200_000_000
WORTH_REPEATING = 20_000_000
SMALLEST_CHUNK = 4_000


class KernelChoice:
    """For one share of a scan's rows. `work` tells scans apart that need different loops."""

    def __init__(self, work: int | None) -> None:
        self._work, self._rows = work, 0
        self._is_repeated = _process().rows_of[work] >= WORTH_REPEATING

    @property
    def starts_compiled(self) -> bool:
        return self._is_repeated and _has_numba()

    def is_compiled(self, rows: int, copies: int) -> bool:
        """For the next chunk, each of whose rows is counted so many times."""
        if self._work is None:  # a mapper of a task's own, which has no compiled form
            return False
        is_worthwhile = self._is_repeated or self._rows >= LONG_SCAN
        self._rows += rows * copies
        return is_worthwhile and rows >= SMALLEST_CHUNK and _has_numba()

    def finish(self) -> None:
        _process().rows_of[self._work] += self._rows


def compiled(loop: Callable[..., Any] | str) -> Callable[..., Any]:
    """Of a function, or of the source of one that is called `loop`."""
    process, key = _process(), loop if isinstance(loop, str) else loop.__code__
    if key not in process.loops:
        import numba

        with process.lock:
            if isinstance(loop, str):
                process.primitives = process.primitives or primitives()
                names = dict(process.primitives)
                exec(loop, names)  # `fusion` writes it, and passes all values as arguments
                loop = names["loop"]
            process.loops.setdefault(key, numba.njit(loop, nogil=True, error_model="numpy"))
    return process.loops[key]


def _has_numba() -> bool:
    process = _process()
    if process.has_numba is None:
        with process.lock:
            try:
                import numba

                process.has_numba = not numba.config.DISABLE_JIT  # type: ignore[attr-defined]
            except ImportError:  # also what Numba raises beside a NumPy that is too new for it
                process.has_numba = False
    return process.has_numba


def _process() -> Any:
    """What outlasts a task. Code that was sent along with one gets fresh globals each time."""
    name = "_evalspark_compiled"
    if name not in sys.modules:
        memory = ModuleType(name)
        vars(memory).update(rows_of=Counter(), loops={}, lock=threading.Lock())
        vars(memory).update(has_numba=None, primitives=None)
        sys.modules.setdefault(name, memory)
    return sys.modules[name]
