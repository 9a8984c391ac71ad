"""Make the kernel take its loops, which it otherwise keeps for large inputs."""

import operator
import sys

from evalspark.engines.local import compiler


def use_loops(monkeypatch, with_numba):
    """Without Numba the same loops run as plain Python, which spares a test their compiling."""
    monkeypatch.setattr(compiler, "LONG_SCAN", 0)
    monkeypatch.setattr(compiler, "SMALLEST_CHUNK", 0)
    if not with_numba:
        as_in_a_new_process(monkeypatch)
        monkeypatch.setattr("numba.njit", lambda loop, **options: loop)
        monkeypatch.setattr(compiler, "_prefetch", lambda: operator.getitem)


def as_in_a_new_process(monkeypatch):
    compiler._process()
    monkeypatch.delitem(sys.modules, "_evalspark_compiled")
