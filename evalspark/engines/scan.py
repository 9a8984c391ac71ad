"""What a task asks an engine to read from the rows."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from evalspark.core.clusters import SKETCH, UNCLUSTERED, by_group
from evalspark.core.expressions import ONE, Expr, variable
from evalspark.core.keys import Keys
from evalspark.core.state import FREQUENCY, Field, Key, StateSchema

if TYPE_CHECKING:
    from evalspark.engines.state import State


def inputs_of(values: Iterable[Expr | None]) -> list[str]:
    return sorted({name for value in values if value is not None for name in value.inputs})


@dataclass(frozen=True)
class Scan:
    """The named values of each row. State is declared in terms of these names.

    keys: the models and the slicings.
    values: from the input's columns. They include `valid` and each slice column, `by_0` and so on.
        If they include `frequency`, a row counts that many times in `Dataset.aggregate`.
    per_model: the same, with an expression for each model.
    kept: if given, the other rows are read as if deleted.
    copies: each row is counted this many times for each name, which numbers the copies from 0.
        `model` is always among them.
    derived: values in terms of the names before them, in steps.
    sampled_slices: for each slicing, how many slices the first rows have; empty if unknown.
    chunk_rows: about how many rows a mapper gets at a time, if the usual number is too many.
    work: the same number for scans that need the same compiled loops, if they should be compiled
        when a process repeats them.
    """

    keys: Keys
    values: Mapping[str, Expr]
    per_model: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    kept: Expr | None = None
    copies: Mapping[str, int] = field(default_factory=lambda: {"model": 1})
    derived: tuple[Mapping[str, Expr], ...] = ()
    sampled_slices: tuple[int, ...] = ()
    chunk_rows: int | None = None
    work: int | None = None

    def repeated(self, name: str, count: int) -> "Scan":
        return replace(self, copies={**self.copies, name: count})

    def deriving(self, **values: Expr) -> "Scan":
        return replace(self, derived=(*self.derived, values))

    def narrowed(self, names: Iterable[str]) -> "Scan":
        """Without the values that are not needed for these, so that they are not computed."""
        needed = {"valid", FREQUENCY, *self.keys.names, *names}
        needed.update(*(value.variables for step in self.derived for value in step.values()))
        values = {name: value for name, value in self.values.items() if name in needed}
        per_model = {name: value for name, value in self.per_model.items() if name in needed}
        return replace(self, values=values, per_model=per_model)

    def schema_of(self, output: StateSchema | pa.Schema) -> pa.Schema:
        """The key columns, followed by those of a mapper's or a reducer's output."""
        return self.keys.inner(output.columns if isinstance(output, StateSchema) else output)

    @property
    def frequency(self) -> Expr:
        return variable(FREQUENCY) if FREQUENCY in self.values else ONE

    @property
    def slicings(self) -> list[list[str]]:
        """The inner slice columns of each slicing, starting with the overall slice's none."""
        inner = {name: f"by_{index}" for index, name in enumerate(self.keys.info.by_columns)}
        return [[inner[name] for name in names] for names in ((), *self.keys.info.slicings)]

    @property
    def inputs(self) -> list[str]:
        """The input's columns that it reads."""
        each = (value for values in self.per_model.values() for value in values)
        return inputs_of([*self.values.values(), *each, self.kept])

    @property
    def has_few_slices(self) -> bool:
        """Whether the state will very likely fit the driver."""
        series = math.prod(self.copies.values()) // self.copies["model"]
        slices = sum(self.sampled_slices) if self.keys.info.slicings else 1
        return series <= 10 and 0 < slices <= 100


@dataclass(frozen=True)
class Grid:
    """The buckets of a scan's `score`.

    overall_k, slice_k: the resolutions of the first scan.
    cuts: for each model, the scores that start a new bucket; or one list for all models.
    splits: the buckets that each further scan has split so far, with their `split_k`.
    group_ks: to count each group of clusters too: its resolutions overall and in a slice.
    """

    overall_k: int
    slice_k: int
    cuts: Sequence[Sequence[float]] = ((),)
    splits: list["State"] = field(default_factory=list)
    group_ks: tuple[int, int] | None = None

    def cuts_of(self, model: int) -> Sequence[float]:
        return self.cuts[model if len(self.cuts) > 1 else 0]


@dataclass(frozen=True)
class Lookup:
    """Give each row some columns of the bucket that its `score` lies in, under `model`.

    buckets: a `State`, with `min_score` and `max_score`.
    grid: the grid that they lie on; None if each holds one score.
    model: None for the `model` of the row's copy.
    in_runs: without a grid, whether a bucket may hold a run of scores. Spark cannot join on that.
    carried: the name that each of these columns gets.
    """

    buckets: Any
    grid: Grid | None
    model: int | None
    score: str
    carried: Mapping[str, str]
    in_runs: bool = False


@dataclass(frozen=True)
class BucketSplit:
    """Count only the rows of these buckets, each at its `split_k` and with its `parent_k`.

    The `carried` columns of a bucket replace the scan's values of those names.
    """

    buckets: Any  # a `State`
    carried: Sequence[str] = ()


@dataclass(frozen=True)
class Counting:
    """The arguments of one `Dataset.aggregate`."""

    scan: Scan
    schema: StateSchema
    grid: Grid | None
    checks: Sequence[Field]
    lookups: Sequence[Lookup]
    split: BucketSplit | None
    frequency: Expr = ONE

    @property
    def group_ks(self) -> tuple[int, int] | None:
        return self.grid.group_ks if self.grid else None

    @property
    def output(self) -> StateSchema:
        """With `group_ks`, the buckets of all groups together have a null group."""
        schema = by_group(self.schema) if self.group_ks else self.schema
        parent = (Key("parent_k", pa.int32()),) if self.split else ()
        fields = (*schema.fields, *self.checks)
        return replace(schema, keys=(*schema.keys, *parent), fields=fields)

    @property
    def cluster_fields(self) -> tuple[Field, ...]:
        return StateSchema((SKETCH, UNCLUSTERED)).repeated(self.frequency).fields


@dataclass(frozen=True)
class Units:
    """Things that rows belong to, such as series, of which there may be millions.

    ids: the scan's values that together name a row's unit. With none, all rows are one unit.
    schema: the state of each unit's valid rows. The `ids` are among its keys, as text.
    values: in terms of the `ids`. They are computed once for each unit, and its rows get them.
    look_up: from arrays of those, gives further values for the same units.
    described: the fields of the `schema` that are such values themselves, and need no counting.
    converters: for some of the scan's values, NumPy code whose result takes their place.
    """

    ids: Sequence[str]
    schema: StateSchema
    values: Mapping[str, Expr] = field(default_factory=dict)
    look_up: Callable[[Mapping[str, Any]], Mapping[str, Any]] | None = None
    described: Sequence[str] = ()
    converters: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)


@dataclass(frozen=True)
class ByGroup:
    """Bring together the rows that share this value of the scan, such as a query's.

    The reducer gets a table of whole groups, in no order, with a column for each of the scan's
    values and `<name>_<model>` for those of each model.
    """

    value: str


@dataclass(frozen=True)
class ByScoreRange:
    """Bring together the valid rows whose `score` lies in each of these ranges.

    `ranges` has the key columns, `min_score`, `max_score` and `expected_rows`. The reducer gets
    the `RangeRows` of a few ranges, with the scan's boolean `flag` and these double `values`.
    """

    ranges: pa.Table
    flag: str
    values: Sequence[str]
