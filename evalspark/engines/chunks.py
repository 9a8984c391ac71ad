"""A scan's values as NumPy arrays, some thousand rows at a time: what `Dataset.map` hands out."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import conformed, reuse_freed_memory
from evalspark.core.errors import changed_input
from evalspark.core.expressions import Expr
from evalspark.core.numbering import CellNumbering, Finder, ValueNumbering
from evalspark.engines.local.compiler import KernelChoice
from evalspark.engines.local.compute import Scope, as_numpy
from evalspark.engines.local.fusion import FUSED
from evalspark.engines.local.loops import find_numbers
from evalspark.engines.local.vectors import Vectors as Vectors
from evalspark.engines.local.vectors import from_lists
from evalspark.engines.scan import Scan

CHUNK_ROWS = 131_072
"""Few enough for the processor's cache, and enough that threads seldom wait for Python."""
_LONG_CHUNK, _FEW_VALUES = 4, 16
"""Compiled loops over so few values take chunks so many times as long, to save Python time."""
_CHUNK_VALUES = 2**22
_FIRST_ROWS = 50_000


def for_vectors(scan: Scan, size: int, fewest_rows: int) -> Scan:
    """A chunk has fewer rows the longer their vectors are."""
    rows = max(_CHUNK_VALUES // max(size, 1), fewest_rows)
    return replace(scan, chunk_rows=rows) if rows < CHUNK_ROWS else scan


class SliceNumbering:
    """Numbers the slices of each slicing from 0, as they appear."""

    def __init__(self, scan: Scan) -> None:
        self._slicings, slice_columns = scan.slicings, list(scan.keys.schema)[2:]
        self._values = {field.name: ValueNumbering(field.type) for field in slice_columns}
        self._cells = [CellNumbering(len(names)) for names in self._slicings]

    def of(
        self, columns: dict[str, pa.Array], finder: Finder | None = None
    ) -> list[np.ndarray | None]:
        """For each slicing, each row's slice; None for the overall one."""
        codes = {name: self._values[name].of(values, finder) for name, values in columns.items()}
        return [self._slices(slicing, codes) for slicing in range(len(self._slicings))]

    def of_table(self, table: pa.Table, slicing: int) -> np.ndarray | None:
        names = self._slicings[slicing]
        codes = {name: self._values[name].of(table[name].combine_chunks()) for name in names}
        return self._slices(slicing, codes)

    def rows_by_number(self, keys: pa.Table) -> dict[int, np.ndarray]:
        """For each slicing in `keys`, the row there of each slice's number. Call it before `of`."""
        slicings, by_number = keys["slicing"].to_numpy(), {}
        for slicing in np.unique(slicings).tolist():
            members = np.flatnonzero(slicings == slicing)
            numbered = self.of_table(keys.take(members), slicing)
            by_number[slicing] = members if numbered is None else members[np.argsort(numbered)]
        return by_number

    def keys(self, slicing: int, numbers: np.ndarray) -> dict[str, pa.Array]:
        """The slice columns for these numbers."""
        names, parts = self._slicings[slicing], [numbers]
        if len(names) > 1:
            parts = [part[numbers] for part in self._cells[slicing].parts()]
        return {n: self._values[n].values.take(p) for n, p in zip(names, parts, strict=False)}

    def _slices(self, slicing: int, codes: dict[str, np.ndarray]) -> np.ndarray | None:
        parts = [codes[name] for name in self._slicings[slicing]]
        if len(parts) > 1:
            return self._cells[slicing].of(parts)
        return parts[0] if parts else None


class _DeferredValues(Mapping[Any, Any]):
    """A compiled chunk's values. Those that a loop can compute need seldom become arrays."""

    def __init__(self, named: Mapping[Any, Expr], inputs: Scope) -> None:
        self.inputs = inputs
        self.named = {
            name: value if _is_computed(value) else _chunk_value(inputs(value))
            for name, value in named.items()
        }

    def __getitem__(self, name: Any) -> Any:
        value = self.named[name]
        return _chunk_value(self.inputs(value)) if isinstance(value, Expr) else value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.named)

    def __len__(self) -> int:
        return len(self.named)


@dataclass(frozen=True)
class Chunk:
    """Some rows of a scan.

    values: by name, or by (name, model). Each is an array, `Vectors`, or one value for all rows.
    slices: for each slicing, the number of each row's slice; None for the overall slice.
    """

    scan: Scan
    values: Mapping[Any, Any]
    slices: list[np.ndarray | None]
    rows: int
    is_compiled: bool = False

    def split_invalid(self) -> tuple["Chunk", "Chunk"]:
        """The valid rows, and the slices and any frequency of the others."""
        valid = np.broadcast_to(self.values["valid"], self.rows)
        if valid.all():
            return self, Chunk(self.scan, {}, [], 0)
        counted = {name: self.values[name] for name in self.scan.frequency.variables}
        return self._filtered(self.values, valid), self._filtered(counted, ~valid)

    def slice_positions(self, slicing: int, by_number: np.ndarray) -> np.ndarray:
        """Each row's slice among those of an earlier scan, by `SliceNumbering.rows_by_number`."""
        if (numbered := self.slices[slicing]) is None:
            return np.broadcast_to(by_number, self.rows)
        if numbered.max() >= len(by_number):
            raise changed_input()
        return by_number.take(numbered)

    def copies(self) -> Iterator[Scope]:
        """The values of each copy of the rows, with the derived ones."""
        scan, named, inputs = self.scan, self.values, None
        if isinstance(self.values, _DeferredValues):
            named, inputs = self.values.named, self.values.inputs
        shared = Scope(named, inputs, is_compiled=self.is_compiled)
        others = {name: range(count) for name, count in scan.copies.items() if name != "model"}
        for model in range(scan.copies["model"]):
            model_values = {name: named.get((name, model)) for name in scan.per_model}
            per_model = Scope({"model": model, **model_values}, shared)
            for numbers in product(*others.values()):
                scope = Scope(dict(zip(others, numbers, strict=True)), per_model)
                for step in scan.derived:
                    scope = Scope(step, scope)
                yield scope

    def _filtered(self, values: Mapping[Any, Any], mask: np.ndarray) -> "Chunk":
        slices = [_filtered(numbers, mask) for numbers in self.slices]
        values = {name: _filtered(value, mask) for name, value in values.items()}
        return Chunk(self.scan, values, slices, int(mask.sum()), self.is_compiled)


Mapper = Callable[[Iterator[Chunk], SliceNumbering], Iterator[pa.Table]]
NamingMapper = Callable[[Iterator[Chunk], SliceNumbering], Iterator[tuple[str, pa.Table]]]
"""Gives each table with the name of the state that it belongs to."""


def mapped(
    scan: Scan, mapper: Mapper, schema: pa.Schema, batches: Iterable[pa.RecordBatch]
) -> Iterator[pa.Table]:
    """What the mapper gives for one share of the rows."""
    numbering = SliceNumbering(scan)
    with np.errstate(all="ignore"):
        for table in mapper(chunks(scan, batches, numbering), numbering):
            yield conformed(table, schema)


def mapped_by_name(
    scan: Scan,
    mapper: NamingMapper,
    schemas: Mapping[str, pa.Schema],
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.Table]:
    """The same, with each table's name in its metadata."""
    numbering = SliceNumbering(scan)
    with np.errstate(all="ignore"):
        for name, table in mapper(chunks(scan, batches, numbering), numbering):
            yield conformed(table, schemas[name]).replace_schema_metadata({"state": name})


def state_name(table: pa.Table) -> str:
    return table.schema.metadata[b"state"].decode()


def chunks(
    scan: Scan, batches: Iterable[pa.RecordBatch], numbering: SliceNumbering
) -> Iterator[Chunk]:
    reuse_freed_memory()
    by = scan.keys.names[2:]
    named: dict[Any, Expr] = {name: value for name, value in scan.values.items() if name not in by}
    for name, options in scan.per_model.items():
        named |= {(name, model): value for model, value in enumerate(options)}
    choice, copies = KernelChoice(scan.work), math.prod(scan.copies.values()) * len(scan.slicings)
    is_long = choice.starts_compiled and len(named) <= _FEW_VALUES
    kept = kept_batches(batches, scan.kept, scan.chunk_rows, _LONG_CHUNK if is_long else 1)
    for batch in _with_short_start(kept) if choice.starts_compiled else kept:
        is_compiled = choice.is_compiled(batch.num_rows, copies)
        inputs = Scope({}, batch=batch, is_compiled=is_compiled)
        values: Mapping[Any, Any]
        if is_compiled:
            values = _DeferredValues(named, inputs)
        else:
            values = {name: _chunk_value(inputs(value)) for name, value in named.items()}
        columns = {name: inputs(scan.values[name]) for name in by}
        slices = numbering.of(columns, find_numbers if is_compiled else None)
        yield Chunk(scan, values, slices, batch.num_rows, is_compiled)
    choice.finish()


def _with_short_start(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Loops find only the cells that are known, and NumPy numbers all rows of the first chunk."""
    for first in islice(batches, 1):
        is_long = first.num_rows >= 2 * _FIRST_ROWS
        yield from (first[:_FIRST_ROWS], first[_FIRST_ROWS:]) if is_long else (first,)
    yield from batches


def kept_batches(
    batches: Iterable[pa.RecordBatch],
    condition: Expr | None,
    size: int | None = None,
    factor: int = 1,
) -> Iterator[pa.RecordBatch]:
    """The rows that meet the condition, in batches of about `size`, or up to `factor` times that
    where they come so. None is empty."""
    for batch in _resized(batches, size or CHUNK_ROWS, factor):
        if condition is not None:
            mask = np.broadcast_to(as_numpy(Scope({}, batch=batch)(condition)), batch.num_rows)
            batch = batch if mask.all() else batch.filter(pa.array(mask))
        if batch.num_rows:
            yield batch


def _resized(batches: Iterable[pa.RecordBatch], size: int, factor: int) -> Iterator[pa.RecordBatch]:
    """The same rows, with small batches joined and large ones cut."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        if batch.num_rows >= size // 2 or not batch.num_columns:
            step = -(-batch.num_rows // max(round(batch.num_rows / size / factor), 1))
            yield from (batch.slice(at, step) for at in range(0, batch.num_rows, max(step, 1)))
            continue
        waiting.append(batch)
        rows += batch.num_rows
        if rows >= size // 2:
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting, rows = [], 0
    if rows:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def _is_computed(value: Expr) -> bool:
    """Whether it is a loop's work, and cannot be a column that is passed on with its nulls."""
    if value.op == "where":
        return all(each.op == "constant" or _is_computed(each) for each in value.args[1:])
    return value.op in FUSED and value.op != "whole_number"


def _chunk_value(value: Any) -> Any:
    is_list = isinstance(value, pa.Array) and pa.types.is_list(value.type)
    if is_list and value.type.value_type == pa.float64():
        return from_lists(value)
    is_text = isinstance(value, pa.DictionaryArray) and value.type.value_type == pa.string()
    return value if is_text else as_numpy(value)


def _filtered(value: Any, mask: np.ndarray) -> Any:
    if isinstance(value, pa.Array | Vectors):
        return value.filter(pa.array(mask) if isinstance(value, pa.Array) else mask)
    return value[mask] if np.ndim(value) else value
