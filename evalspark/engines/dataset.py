"""The interface of an engine: find columns, and aggregate, map or shuffle the rows into state."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import pyarrow as pa

from evalspark.core.arguments import is_expression as is_expression
from evalspark.core.expressions import ONE, Expr
from evalspark.core.state import Field, StateSchema
from evalspark.engines.chunks import CHUNK_ROWS, Mapper, NamingMapper
from evalspark.engines.local.counting import WAS_COMPILED, counting_mapper, marked, portable
from evalspark.engines.sampling import Sampling
from evalspark.engines.scan import (
    BucketSplit,
    ByGroup,
    ByScoreRange,
    Counting,
    Grid,
    Lookup,
    Scan,
    Units,
)
from evalspark.engines.state import Engine, State
from evalspark.engines.together import Companion, joint_mapper, joint_output, parted
from evalspark.engines.units import BY_UNIT, WHOLE, count_units, names_read, numbered_schema

HEAD_ROWS = 10_000
_WIDE_FIELDS = 32  # a chunk holds every field's values at once, so with more it has fewer rows
_FEWEST_CHUNK_ROWS = 4_096

PartReducer = Callable[[Any], pa.Table]
Output: TypeAlias = StateSchema | pa.Schema
"""The columns that a mapper or a reducer gives after the keys. Under a `StateSchema`, the engine
adds the partial results up. Under plain columns it keeps them all, and the task can combine those
of each slice in any way with `State.map`."""


@dataclass(frozen=True)
class InputColumn:
    """A column of the input, or an expression over it.

    type: its Arrow type. Text is `string` in whichever way it is stored, and a vector of Spark ML
        is a list of doubles.
    type_name: the type for a message, in Spark's words.
    """

    name: str
    value: Expr
    type: pa.DataType
    type_name: str
    is_ml_vector: bool = False

    @property
    def is_numeric(self) -> bool:
        return is_numeric(self.type)

    @property
    def is_text(self) -> bool:
        return self.type in (pa.string(), pa.null())

    @property
    def is_plain(self) -> bool:
        return not pa.types.is_nested(self.type)

    @property
    def is_vector(self) -> bool:
        return pa.types.is_list(self.type) and is_numeric(self.type.value_type)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def indexed_values(metadata: Mapping[str, Any]) -> dict[str, list[str]]:
    """For `Dataset.indexed_columns`, from each column's Spark metadata."""
    attributes = {name: (entry or {}).get("ml_attr", {}) for name, entry in metadata.items()}
    return {name: list(entry["vals"]) for name, entry in attributes.items() if "vals" in entry}


class Dataset(ABC):
    """Rows on one engine.

    source, warnings: a description of the files or table that were read, and remarks on them.
    route, route_reason, kernel: as in `ReportInfo`.
    """

    engine: Engine
    source: Mapping[str, Any] | None = None
    warnings: Sequence[str] = ()
    route: str | None = None
    route_reason: str | None = None
    kernel: str | None = None
    _companion: Companion | None = None

    @abstractmethod
    def column(self, argument: object, role: str) -> InputColumn:
        """The column with this name or path, or this Spark expression. `role` is for messages."""

    @abstractmethod
    def column_names(self) -> list[str]:
        """The columns that hold data, which an index that pandas stored does not."""

    @abstractmethod
    def indexed_columns(self) -> dict[str, list[str]]:
        """The columns that a StringIndexer made, each with the text of its values 0, 1, 2..."""

    @abstractmethod
    def category_orders(self) -> dict[str, list[str]]:
        """The categories of each column that has them in an order. A stream tells once read."""

    @abstractmethod
    def timezone(self, column: InputColumn) -> str:
        """The zone in which people read this column of instants."""

    @abstractmethod
    def head(self, values: Sequence[Expr], rows: int, kept: Expr | None = None) -> list[list[Any]]:
        """A list for each of these values, of the first rows."""

    @abstractmethod
    def commonest(self, value: Expr, kept: Expr, limit: int) -> list[Any]:
        """The most frequent values, for a message."""

    @abstractmethod
    def excess_slices(self, scan: Scan, limit: int) -> str | None:
        """The number of slices in words, if a cheap look shows that it is above the limit."""

    def here_if_small(self) -> "Dataset":
        """The same rows on the local engine, if this process can read them sooner than a cluster
        would start its tasks."""
        return self

    def sample(self, share: float) -> "Dataset | None":
        """Each row with this chance. None if drawing them in a mapper would cost no more."""
        return None

    def aggregate(
        self,
        scan: Scan,
        schema: StateSchema,
        grid: Grid | None = None,
        checks: Sequence[Field] = (),
        lookups: Sequence[Lookup] = (),
        split: BucketSplit | None = None,
    ) -> State:
        """Count the rows into the declared state, by key or by bucket of the grid.

        `checks` are further columns, which add up by "min", "max" or "bits". They see invalid
        rows too, and only their totals over each model's overall slice mean anything.
        """
        try:
            return self._count(_counting(scan, schema, grid, checks, lookups, split))
        finally:
            self._companion = None

    def aggregate_with_units(
        self, scan: Scan, schema: StateSchema, units: Units
    ) -> tuple[State, State]:
        """As `aggregate` without a grid, and from the same scan the state of each unit."""
        values = {name: value for name, value in scan.values.items() if name not in units.values}
        work = hash((schema.fields, units.schema.fields, tuple(values.items())))
        whole = _counting(replace(scan, values=values, work=work), schema, None)
        by_unit = _counting(whole.scan, numbered_schema(units), None)
        read = names_read(scan, schema, by_unit.schema)
        mapper = partial(count_units, portable(whole), portable(by_unit), units, read)
        outputs = {WHOLE: marked(whole), BY_UNIT: units.schema}
        # Much of a chunk's cost does not depend on its length.
        scan = replace(whole.scan, chunk_rows=whole.scan.chunk_rows or 2 * CHUNK_ROWS)
        states = self.map_to_states(scan, mapper, outputs)
        self.kernel = "numba" if states[WHOLE].total(WAS_COMPILED.name) else "numpy"
        return states[WHOLE].select(schema.columns.names), states[BY_UNIT]

    def shares(self) -> int | None:
        """About how many shares of the rows `map` makes, if that is known beforehand."""
        return None

    def along_with_next(
        self, scan: Scan, schema: StateSchema, grid: Grid, sampling: Sampling | None = None
    ) -> Companion:
        """Offer an aggregate to be counted in the scan of the next one. Both must be small.

        The size of `sampling` is for all shares together.
        """
        shares = self.shares()
        sampling = replace(sampling, size=sampling.size // shares) if sampling and shares else None
        self._companion = Companion(_counting(scan, schema, grid), sampling)
        return self._companion

    def _count(self, counting: Counting) -> State:
        """The kernel counts, unless the engine has a quicker way."""
        scan, companion = counting.scan, self._companion
        cells = bool(counting.split), bool(counting.group_ks), len(counting.lookups)
        work = hash((counting.schema.fields, tuple(scan.values.items()), cells))
        scan = replace(scan, work=work)
        if companion is None:
            state = self.map(scan, counting_mapper(counting), marked(counting))
        else:
            scan = replace(scan, chunk_rows=companion.counting.scan.chunk_rows or scan.chunk_rows)
            output = joint_output(counting, companion.counting)
            joint = self.map(scan, joint_mapper(counting, companion), output)
            state = parted(joint, counting, companion)
        is_compiled = self.kernel == "numba" or state.total(WAS_COMPILED.name)
        self.kernel = "numba" if is_compiled else "numpy"
        return state.select(counting.output.columns.names)

    @abstractmethod
    def map(self, scan: Scan, mapper: Mapper, output: Output, result_bytes: int = 0) -> State:
        """Run a task's NumPy code over the rows.

        The mapper is called for each share of the rows, with their `Chunk`s and the numbering of
        their slices. It gives tables with the key columns and the output's. Results that do not
        add up all go to the driver: `result_bytes`, their size for one share, limits the shares.
        """

    @abstractmethod
    def map_to_states(
        self, scan: Scan, mapper: NamingMapper, outputs: Mapping[str, StateSchema]
    ) -> dict[str, State]:
        """As `map`, for several states of any size."""

    @abstractmethod
    def shuffle(
        self, scan: Scan, by: ByGroup | ByScoreRange, reducer: PartReducer, output: Output
    ) -> State:
        """Bring rows together, for a reducer that needs each group or score range in one piece.

        The reducer gives a table with the key columns and the output's.
        """


def _counting(
    scan: Scan,
    schema: StateSchema,
    grid: Grid | None,
    checks: Sequence[Field] = (),
    lookups: Sequence[Lookup] = (),
    split: BucketSplit | None = None,
) -> Counting:
    schema = schema if scan.frequency == ONE else schema.repeated(scan.frequency)
    if len(schema.fields) > _WIDE_FIELDS and not scan.chunk_rows:
        rows = max(CHUNK_ROWS * _WIDE_FIELDS // len(schema.fields), _FEWEST_CHUNK_ROWS)
        scan = replace(scan, chunk_rows=rows)
    return Counting(scan, schema, grid, checks, lookups, split, scan.frequency)
