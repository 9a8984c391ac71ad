"""Counted rows for each model and slice: in memory while they are few, and else on the cluster.

Either way the same functions, from Arrow to Arrow, do the work, and each is given whole slices.
"""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from copy import copy
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import (
    conformed,
    filtered,
    group_members,
    numbers,
    reuse_freed_memory,
    stacked,
    with_columns,
)
from evalspark.core.keys import Keys, group_numbers
from evalspark.core.state import UFUNCS, StateSchema
from evalspark.core.table import ArrowTable, Table
from evalspark.io.frames import FrameKind

Step = Callable[[pa.Table, list[str]], pa.Table]
"""Takes the rows of whole slices, and the names of their key columns."""
Reducer = Callable[[pa.Table, list[str]], Mapping[str, pa.Table]]
Result = TypeVar("Result")
Scratch = str | os.PathLike[str] | None

_ROWS_PER_THREAD = 60_000  # with fewer, threads mostly wait for Python, and one alone is quicker
_MOST_SHARE_ROWS = 200_000
"""A core takes more in several shares, whose arrays reuse the memory of the share before."""
_FEW_MODELS = 4


def cores() -> int:
    allowed = getattr(os, "sched_getaffinity", None)
    return len(allowed(0)) if allowed else os.cpu_count() or 1


def parallel_map(
    work: Callable[[Any], Result], items: Iterable[Any], ended: threading.Event | None = None
) -> list[Result]:
    """On all cores. NumPy and Arrow let other threads run while they work.

    `ended` is set when nobody waits for the work any more, as after Ctrl-C.
    """
    items = list(items)
    if len(items) < 2:
        return [*map(work, items)]
    pool = ThreadPoolExecutor(min(cores(), len(items)))
    try:
        return list(pool.map(work, items))
    finally:
        if ended:
            ended.set()
        pool.shutdown(cancel_futures=True)


class Engine(AbstractContextManager):
    """Where states live and tables are made: here, in this process."""

    name = "local"

    def __init__(self, frames: FrameKind) -> None:
        self.frames = frames
        reuse_freed_memory()

    def __exit__(self, *error: Any) -> None:
        """Free all that the finished tables do not need."""

    def release(self) -> None:
        """Free what the finished tables hold."""

    def tables(
        self, state: "ArrowState", reducer: Reducer, columns: Mapping[str, pa.Schema]
    ) -> dict[str, Table]:
        parts = state.for_slices(reducer)
        order = [(name, "ascending") for name in state.keys.names]
        tables: dict[str, Table] = {}
        for name, schema in columns.items():
            rows = stacked((part[name] for part in parts if name in part), state.keys.inner(schema))
            if "invalid_rows" not in schema.names:  # a state's rows are many, and not for people
                rows = rows.sort_by(order)
            tables[name] = ArrowTable(state.keys.to_public_columns(rows))
        return tables

    def reopened(self, keys: Keys, tables: Sequence[Table], schema: StateSchema) -> "State":
        """Stored state under inner keys. The rows of one cell may or may not be added up."""
        return self._in_memory(keys, tables, schema.columns)

    def state_of(self, keys: Keys, tables: Sequence[Table], columns: pa.Schema) -> "State":
        """The rows of finished tables, under inner keys. A column that one lacks is null there."""
        return self._in_memory(keys, tables, columns)

    def _in_memory(self, keys: Keys, tables: Sequence[Table], columns: pa.Schema) -> "State":
        rows = stacked((table.collect() for table in tables), keys.public(columns))
        return ArrowState(keys, self, keys.to_internal_columns(rows))


class State(ABC):
    """Rows that start with the key columns. On a cluster they are lazy until `materialize`."""

    in_memory: bool

    def __init__(self, keys: Keys, engine: Engine) -> None:
        self.keys, self.engine = keys, engine

    def like(self, rows: pa.Table) -> "ArrowState":
        return ArrowState(self.keys, self.engine, rows)

    @property
    @abstractmethod
    def columns(self) -> pa.Schema:
        """Those after the keys."""

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def collect(self) -> pa.Table: ...

    @abstractmethod
    def materialize(self, few: bool = False) -> "State":
        """Compute the rows, once. `few` says that they will very likely fit in memory."""

    @abstractmethod
    def slice_count(self) -> int:
        """The number of pairs of model and slice."""

    @abstractmethod
    def select(
        self, names: Sequence[str], present: str | None = None, absent: str | None = None
    ) -> "State":
        """The keys and these columns, of the rows where `present` is not null, or `absent` is."""

    @abstractmethod
    def of_model(self, model: int) -> "State": ...

    def under(self, keys: Keys) -> "State":
        """The same rows, with other names for the models."""
        state = copy(self)
        state.keys = keys
        return state

    @abstractmethod
    def nest_models(self, keys: Keys, name: str) -> "State":
        """Under `keys`, where each model stands for several of ours; `name` tells those apart."""

    def models_together(self) -> "State":
        """For a reducer that needs all models of a slice. Each row has its own in `member`.

        The reducer's rows say in `model` which one they are about.
        """
        together = Keys(replace(self.keys.info, models=("all",)), self.keys.by_types)
        return self.nest_models(together, "member").under(self.keys)

    @abstractmethod
    def union(self, *others: "State") -> "State":
        """All their rows. A column that one lacks is null there."""

    @abstractmethod
    def distinct(self, name: str, limit: int) -> list:
        """Up to `limit` different values of a column, apart from null."""

    @abstractmethod
    def total(self, name: str) -> float: ...

    @abstractmethod
    def overall(self, ways: Mapping[str, str]) -> list[dict]:
        """For each model, columns added up in these ways over its overall slice."""

    @abstractmethod
    def map(self, step: Step, columns: pa.Schema) -> "State":
        """Apply a step whose results have the keys and these columns."""

    @abstractmethod
    def tables(self, reducer: Reducer, columns: Mapping[str, pa.Schema]) -> dict[str, Table]:
        """Reduce to finished tables, each with the public keys and its `columns`."""

    def stored_as(self, name: str) -> dict[str, Table]:
        """The rows as they are, as a finished table."""
        return self.tables(lambda rows, names: {name: rows}, {name: self.columns})


class ArrowState(State):
    in_memory = True

    def __init__(self, keys: Keys, engine: Engine, rows: pa.Table) -> None:
        super().__init__(keys, engine)
        self._rows = rows
        self._slices: np.ndarray | None = None

    @property
    def columns(self) -> pa.Schema:
        return pa.schema(list(self._rows.schema)[len(self.keys.names) :])

    def count(self) -> int:
        return self._rows.num_rows

    def collect(self) -> pa.Table:
        return self._rows

    def materialize(self, few: bool = False) -> State:
        return self

    def slice_count(self) -> int:
        return int(self._slice_numbers().max(initial=-1)) + 1

    def select(
        self, names: Sequence[str], present: str | None = None, absent: str | None = None
    ) -> State:
        rows = self._rows.select([*self.keys.names, *names])
        if absent or present:
            is_valid = self._rows[absent or present].is_valid().to_numpy()
            rows = filtered(rows, ~is_valid if absent else is_valid)
        return self.like(rows)

    def of_model(self, model: int) -> State:
        return self.like(filtered(self._rows, numbers(self._rows, "model") == model))

    def nest_models(self, keys: Keys, name: str) -> State:
        size = len(self.keys.info.models) // len(keys.info.models)
        outer, inner = np.divmod(numbers(self._rows, "model"), np.int32(size))
        return ArrowState(keys, self.engine, with_columns(self._rows, model=outer, **{name: inner}))

    def union(self, *others: State) -> State:
        states = sorted([self, *others], key=lambda state: state.in_memory)
        if not states[0].in_memory:
            return states[0].union(*states[1:]).under(self.keys)
        tables = [state.collect() for state in states]
        return self.like(stacked(tables, pa.unify_schemas([table.schema for table in tables])))

    def distinct(self, name: str, limit: int) -> list:
        return self._rows[name].drop_null().unique()[:limit].to_pylist()

    def total(self, name: str) -> float:
        return self._rows[name].drop_null().to_numpy().sum().item()

    def overall(self, ways: Mapping[str, str]) -> list[dict]:
        rows = self._rows.select(["model", *ways]).filter(numbers(self._rows, "slicing") == 0)
        rows, totals = rows.combine_chunks(), []
        for members in group_members(numbers(rows, "model")):
            values = {name: rows[name].take(members).drop_null().to_numpy() for name in ways}
            totals.append(
                {n: UFUNCS[ways[n]].reduce(v).item() if len(v) else None for n, v in values.items()}
            )
        return totals

    def map(self, step: Step, columns: pa.Schema) -> State:
        schema = self.keys.inner(columns)
        return self.like(pa.concat_tables(conformed(t, schema) for t in self.for_slices(step)))

    def tables(self, reducer: Reducer, columns: Mapping[str, pa.Schema]) -> dict[str, Table]:
        return self.engine.tables(self, reducer, columns)

    def for_slices(self, work: Callable[[pa.Table, list[str]], Result]) -> list[Result]:
        """Share the slices out among the cores."""
        rows, names = self._rows, self.keys.names
        if len(rows["model"].unique()) > _FEW_MODELS:  # or Arrow would do so in each model's `take`
            rows = rows.combine_chunks()
        rounds = 1 + rows.num_rows // (cores() * _MOST_SHARE_ROWS)
        shares = min(rounds * cores(), rows.num_rows // _ROWS_PER_THREAD)
        if shares < 2 or (shares := min(shares, self.slice_count())) < 2:
            return [work(rows, names)]
        sizes = np.bincount(self._slice_numbers())
        middles = np.cumsum(sizes) - sizes / 2
        owners = (middles * shares / rows.num_rows).astype(np.int16)
        owner = owners.take(self._slice_numbers())
        return parallel_map(
            lambda one: work(filtered(rows, owner == one), names), np.unique(owners)
        )

    def _slice_numbers(self) -> np.ndarray:
        if self._slices is None:
            self._slices = group_numbers(self._rows.select(self.keys.names))
        return self._slices
