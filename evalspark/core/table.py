"""A table of a result. Callers need not ask whether it is in memory or stays on a cluster."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.keys import group_numbers

if int(pa.__version__.split(".")[0]) < 12:  # an install with --no-deps has checked nothing
    raise ImportError(
        f"evalspark needs PyArrow 12 or later, but this is {pa.__version__}. Install it, in a "
        "notebook with: %pip install pyarrow==12.0.1"
    )

Order = Sequence[tuple[str, str]]
"""Columns, each with "ascending" or "descending"."""


class Table(ABC):
    @property
    @abstractmethod
    def schema(self) -> pa.Schema: ...

    @abstractmethod
    def count(self) -> int: ...

    @abstractmethod
    def where(self, equal: Mapping[str, Any]) -> "Table":
        """The rows whose columns equal these values. None matches null; a list, any member."""

    @abstractmethod
    def matching(self, wanted: pa.Table) -> "Table":
        """The rows that equal a row of `wanted` in all of its columns."""

    @abstractmethod
    def first(self, order: Order, limit: int) -> pa.Table:
        """The first rows in this order, with nulls last."""

    @abstractmethod
    def collect(self, limit: int | None = None) -> pa.Table:
        """At most `limit` rows, in memory. Rows from a cluster come in no stated order."""

    @abstractmethod
    def renamed(self, names: Sequence[str]) -> "Table":
        """The same rows, with these names for the columns."""

    def followed_by(self, other: "Table") -> "Table":
        """The rows of both tables, which have the same columns."""
        return other.preceded_by(self)

    @abstractmethod
    def preceded_by(self, other: "Table") -> "Table":
        """The other half of `followed_by`, so that a table on a cluster decides on either side."""


class ArrowTable(Table):
    def __init__(self, rows: pa.Table) -> None:
        self.rows = rows

    @property
    def schema(self) -> pa.Schema:
        return self.rows.schema

    def count(self) -> int:
        return self.rows.num_rows

    def where(self, equal: Mapping[str, Any]) -> "ArrowTable":
        rows, tests = self.rows, []
        for name, wanted in equal.items():
            values = pa.array(wanted if isinstance(wanted, list) else [wanted], rows[name].type)
            tests.append(pc.is_in(rows[name], value_set=values))
        return ArrowTable(rows.filter(reduce(pc.and_, tests)) if tests else rows)

    def matching(self, wanted: pa.Table) -> "ArrowTable":
        keys = self.rows.select(wanted.column_names)
        groups = group_numbers(pa.concat_tables([wanted.cast(keys.schema), keys]))
        return ArrowTable(self.rows.filter(np.isin(groups[len(wanted) :], groups[: len(wanted)])))

    def first(self, order: Order, limit: int) -> pa.Table:
        # By position, because Arrow would read a dotted name as a path.
        plain = [(f"key{index}", direction) for index, (_, direction) in enumerate(order)]
        keys = pa.table([self.rows[name] for name, _ in order], [name for name, _ in plain])
        return self.rows.take(pc.sort_indices(keys, plain)[:limit])

    def collect(self, limit: int | None = None) -> pa.Table:
        return self.rows.slice(0, limit)

    def renamed(self, names: Sequence[str]) -> "ArrowTable":
        return ArrowTable(self.rows.rename_columns(names))

    def preceded_by(self, other: Table) -> "ArrowTable":
        return ArrowTable(pa.concat_tables([other.collect(), self.rows]))


def appended(tables: Mapping[str, Table], more: Mapping[str, Table]) -> dict[str, Table]:
    """The tables, each followed by the rows that `more` has for it, and those that are new."""
    longer = {n: tables[n].followed_by(t) if n in tables else t for n, t in more.items()}
    return {**tables, **longer}
