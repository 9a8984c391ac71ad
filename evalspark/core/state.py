"""How a task declares its state: what it counts the rows into, and how each field adds up.

Counting on either engine, merging and the checks of a stored run all read this declaration.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import from_numpy, numbers, run_starts, stable_order, with_columns
from evalspark.core.expressions import Expr, substitute, variable
from evalspark.core.grid import FINEST_K
from evalspark.core.keys import row_codes
from evalspark.core.schemas import columns

Aggregation = Literal["sum", "min", "max", "bits", "centre"]
UFUNCS: dict[str, Any] = {"sum": np.add, "min": np.fmin, "max": np.fmax, "bits": np.bitwise_or}
UFUNCS["centre"] = np.fmax

CELL = columns("k:int key:long cut:int")
ROW_COUNTS = columns("rows:long invalid_rows:long")
SCORE = variable("score")
FREQUENCY = "frequency"
"""The value of a scan that says how many identical rows each stands for, if it has one."""
DOUBLE, LONG = pa.float64(), pa.int64()
_FEW_PARTS = 8


@dataclass(frozen=True)
class Key:
    """A column that keeps a slice's rows apart. The scan has a value of this name.

    repeats_rows: whether it numbers copies of the rows, so that each of its values has them all.
    """

    name: str
    type: pa.DataType
    repeats_rows: bool = False


@dataclass(frozen=True)
class Field:
    """A figure of the valid rows that share a key.

    add: how the rows' `value`s combine, and later the figures of several parts. A null sum is
        unknown, and stays so. "bits" is the union of bits. A "centre" is what moments are
        measured from; rows add up only after `StateSchema.recentred` has made theirs agree.
    only: (name, value), to count only rows with that value. The name is one of the scan's
        copies, where the field is null in the others; or one flag, such as the class.
    depends_on: a setting. The field is null in a merge that changes it.
    final: the stored figure, in terms of the plain totals, where it is not the total itself.
    """

    name: str
    add: Aggregation
    value: Expr
    type: pa.DataType = DOUBLE
    only: tuple[str, int] | None = None
    depends_on: str | None = None
    final: Expr | None = None


SCORE_RANGE = (Field("min_score", "min", SCORE), Field("max_score", "max", SCORE))


@dataclass(frozen=True)
class StateSchema:
    """A row for each model, slice and `keys`, with `rows`, `invalid_rows` and the `fields`.

    With `on_grid` there is a row for each bucket of the scan's `score`: see `core.buckets`.
    Invalid rows are counted in a row of their own, which has no fields.
    """

    fields: tuple[Field, ...]
    keys: tuple[Key, ...] = ()
    on_grid: bool = False
    recentred: Callable[[pa.Table, list[str]], pa.Table] | None = None

    @property
    def all_fields(self) -> tuple[Field, ...]:
        return (*SCORE_RANGE, *self.fields) if self.on_grid else self.fields

    @property
    def key_names(self) -> list[str]:
        return [key.name for key in self.keys]

    @property
    def cell_names(self) -> list[str]:
        """The columns that tell the rows of one slice apart."""
        return [*self.key_names, *(CELL.names if self.on_grid else ())]

    @property
    def columns(self) -> pa.Schema:
        place = [*CELL, *((f.name, f.type) for f in SCORE_RANGE)] if self.on_grid else []
        keys, fields = ([(x.name, x.type) for x in part] for part in (self.keys, self.fields))
        return pa.schema([*keys, *place, *ROW_COUNTS, *fields])

    @property
    def ways(self) -> dict[str, Aggregation]:
        counts: dict[str, Aggregation] = dict.fromkeys(ROW_COUNTS.names, "sum")
        return counts | {field.name: field.add for field in self.all_fields}

    def substituting(self, **variables: Expr) -> "StateSchema":
        fields = (replace(field, value=substitute(field.value, variables)) for field in self.fields)
        return replace(self, fields=tuple(fields))

    def repeated(self, times: Expr) -> "StateSchema":
        """For rows that each stand for so many."""
        fields = (replace(f, value=f.value * times) if f.add == "sum" else f for f in self.fields)
        return replace(self, fields=tuple(fields))

    def added(self, table: pa.Table, names: list[str], mapper: Any = map) -> pa.Table:
        """One row for each cell. `names` are the columns of the model and the slice."""
        cells = table.select([*names, *self.cell_names])
        if "cluster_group" in self.key_names:  # so that the groups' rows part from the others
            cells = cells.add_column(
                0, "is_grouped", table["cluster_group"].is_valid().cast("int8")
            )
        # At the finest resolution, each score is a bucket of its own.
        if self.on_grid and (finest := numbers(table, "k") == FINEST_K).any():
            cells = with_columns(cells, score=np.where(finest, numbers(table, "min_score"), 0.0))
        return self.added_by(table, row_codes(cells)[0], mapper)

    def added_by(self, table: pa.Table, groups: np.ndarray, mapper: Any = map) -> pa.Table:
        """One row for each group, with the keys of its first. `mapper` goes over the columns."""
        order = stable_order(groups)
        starts = np.flatnonzero(run_starts(groups[order]))
        if len(starts) == table.num_rows:
            return table
        firsts, ways, sizes = order[starts], self.ways, np.diff(starts, append=len(order))
        # Where groups are tiny, as with a few partial states, `reduceat` is slow. They then get
        # their second rows added all at once, then their third, and so on.
        ranks = range(1, sizes.max()) if sizes.max() <= _FEW_PARTS else ()
        having = [np.flatnonzero(sizes > rank) for rank in ranks]
        later = [order[starts[some] + rank] for rank, some in zip(ranks, having, strict=True)]

        def added_column(name: str) -> pa.Array | pa.ChunkedArray:
            if name not in ways:
                return table[name].take(firsts)
            values = table[name].fill_null(0) if ways[name] == "bits" else table[name]
            combine, values = UFUNCS[ways[name]], values.to_numpy()
            total = values.take(firsts) if ranks else combine.reduceat(values.take(order), starts)
            for some, rows in zip(having, later, strict=True):
                total[some] = combine(total.take(some), values.take(rows))
            return from_numpy(total, table[name].type)

        return pa.table([*mapper(added_column, table.column_names)], schema=table.schema)
