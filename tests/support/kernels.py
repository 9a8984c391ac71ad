"""Make the kernel take its loops, which it otherwise keeps for large inputs."""

import sys

import numpy as np

from evalspark.engines.local import compiler, primitives


def add_all(array, start, values):
    array[start : start + len(values)] += values


INSTRUCTIONS = {
    "block": lambda kind: np.zeros(primitives.BLOCK_ROWS, kind),
    "prefetch": lambda array, index: None,
    "add_all": add_all,
}


def use_loops(monkeypatch, with_numba):
    """Without Numba the same loops run as plain Python, which spares a test their compiling."""
    monkeypatch.setattr(compiler, "LONG_SCAN", 0)
    monkeypatch.setattr(compiler, "SMALLEST_CHUNK", 0)
    if not with_numba:
        as_in_a_new_process(monkeypatch)
        monkeypatch.setattr("numba.njit", lambda loop, **options: loop)
        monkeypatch.setattr(primitives, "_instructions", lambda: INSTRUCTIONS)


def as_in_a_new_process(monkeypatch):
    compiler._process()
    monkeypatch.delitem(sys.modules, "_evalspark_compiled")
