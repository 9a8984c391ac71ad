"""Frames, Arrow tables and Arrow streams, as sources of batches."""

import math
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa

from evalspark.core.categories import declared_order, spellings, with_noted_orders
from evalspark.core.errors import InputError
from evalspark.engines.local.types import computable_type, is_uuid
from evalspark.engines.local.vectors import decoded
from evalspark.io.frames import FrameKind, arrow_rows, library_of
from evalspark.io.sources.batches import BatchSource
from evalspark.io.sources.parquet.schema import uuid_texts
from evalspark.io.sources.source import Roles

_PART_ROWS = 2**19
_PART_BYTES, _FEWEST_PART_ROWS = 2**26, 2**16


def open_in_memory(data: Any, roles: Roles, cleanup: ExitStack) -> tuple[BatchSource, FrameKind]:
    """Only the columns with a role are converted, so that no other can cost time or fail."""
    library = library_of(data)
    if library is None:
        raise InputError(
            "Expected a Spark DataFrame, a pandas or Polars frame, an Arrow table or stream, or a "
            f"path, but got {type(data).__module__}.{type(data).__name__}."
        )
    source: BatchSource
    if library == "pandas":
        source = _from_pandas(data, roles)
    elif library == "polars":
        source = _from_polars(data.lazy(), roles.names)
    elif isinstance(rows := arrow_rows(data), pa.Table):
        source = _Table(rows.select(_positions(rows.schema.names, roles.names)), rows.schema.names)
    else:
        source = _Stream(rows, roles.names, cleanup)
    return source, FrameKind(library)


def _from_polars(lazy: Any, wanted: Sequence[str]) -> "_Table":
    import polars

    names = list(lazy.collect_schema() if hasattr(lazy, "collect_schema") else lazy.schema)
    used = polars.nth(_positions(names, wanted) or [0])  # a name could be read as a pattern
    frame = lazy.select(used).collect()
    table = _Table(frame.with_columns(map(_plain_polars, frame.get_columns())).to_arrow(), names)
    enums = {name: kind for name, kind in frame.schema.items() if type(kind).__name__ == "Enum"}
    orders = {name: spellings(kind.categories) for name, kind in enums.items()}
    table.schema = with_noted_orders(table.schema, orders)
    return table


def _plain_polars(series: Any) -> Any:
    """Arrow has no type for 128-bit integers or for Python's objects. As keys, they are text."""
    import polars

    if str(series.dtype) == "Object":
        texts = [None if value is None else str(value) for value in series]
        return polars.Series(series.name, texts, polars.Utf8)
    return series.cast(polars.Utf8) if str(series.dtype).endswith("Int128") else series


def _positions(names: Sequence[str], wanted: Sequence[str]) -> list[int]:
    """Of the columns that are wanted, or that have a field which is."""
    roots = {part for path in map(str.lower, wanted) for part in (path, path.partition(".")[0])}
    return [index for index, name in enumerate(names) if name.lower() in roots]


def _from_pandas(frame: Any, roles: Roles) -> "_Table":
    measures = set(map(str.lower, roles.numbers)) - set(map(str.lower, roles.texts))
    names, arrays = list(map(str, frame.columns)), []
    used = _positions(names, roles.names)
    for index in used:
        name, series = names[index], frame.iloc[:, index]
        # NaN is as missing as null in a measure, and looking for it would take a pass.
        is_measure = name.lower() in measures and series.dtype == np.float64
        try:
            arrays.append(_arrow_column(_plain_series(series), not is_measure))
        except (pa.ArrowException, TypeError, OverflowError) as error:
            raise InputError(
                f"The column {name!r} does not hold values of one type ({error}). Convert it "
                "first, with astype(str) or pandas.to_numeric."
            ) from None
    return _Table(pa.table(arrays, [names[index] for index in used]), names)


def _arrow_column(series: Any, nan_is_null: bool) -> pa.Array:
    """UUIDs, where Arrow does not know them, and whole numbers beyond 64 bits become text."""
    try:
        return pa.array(series, from_pandas=nan_is_null)
    except (pa.ArrowException, OverflowError):
        values = series.astype(object)
        if any(isinstance(value, frozenset) for value in values):
            return pa.array(
                [[*v] if isinstance(v, frozenset) else v for v in values], from_pandas=True
            )
        if not all(isinstance(value, UUID | int | np.integer) for value in values.dropna()):
            raise
        texts = np.array([str(value) for value in values], object)
        return pa.array(texts, pa.string(), mask=values.isna().to_numpy())


def _plain_series(series: Any) -> Any:
    """Arrow has no type for the periods and intervals that `to_period` and `cut` make."""
    values = getattr(series.dtype, "categories", series)
    if not str(values.dtype).startswith(("period", "interval")):
        return series.sparse.to_dense() if str(series.dtype).startswith("Sparse") else series
    return series.astype("category").cat.rename_categories(str)


def _schema(used: pa.Schema, names: Sequence[str]) -> pa.Schema:
    """The unused columns stay in it, without a type, for the message about a misspelled one."""
    types, used_names = iter(used.types), set(used.names)
    fields = [(n, computable_type(next(types)) if n in used_names else pa.null()) for n in names]
    return pa.schema(fields, used.metadata)


def _with_orders(schema: pa.Schema, rows: "pa.Table | pa.RecordBatch") -> pa.Schema:
    columns = zip(rows.schema.names, rows.columns, strict=True)
    return with_noted_orders(schema, {name: declared_order(column) for name, column in columns})


def _conform(batch: pa.RecordBatch, schema: pa.Schema, columns: Sequence[str]) -> pa.RecordBatch:
    arrays = []
    for name in columns:
        array, kind = batch.column(name), schema.field(name).type
        if array.type != kind and pa.types.is_dictionary(kind):
            texts = array.dictionary.cast(pa.string())
            array = pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), texts)
        elif array.type != kind:
            array = decoded(array)
            array = uuid_texts(array) if is_uuid(array.type) else array
        arrays.append(array if array.type == kind else array.cast(kind))
    return pa.RecordBatch.from_arrays(arrays, list(columns))


def _part_rows(table: pa.Table) -> int:
    """Wide rows, such as a thousand probabilities each, are worth several cores even if few."""
    parts = min(table.get_total_buffer_size() // _PART_BYTES, table.num_rows // _FEWEST_PART_ROWS)
    if parts < 2:
        return _PART_ROWS
    parts = 2 ** int(math.log2(parts))  # so that the cores get equally many
    return min(math.ceil(table.num_rows / parts), _PART_ROWS)


class _Table:
    def __init__(self, table: pa.Table, names: Sequence[str]) -> None:
        self._table, self.schema = table, _with_orders(_schema(table.schema, names), table)
        self._part_rows = _part_rows(table)

    def parts(self) -> Sequence[int]:
        return range(0, self._table.num_rows, self._part_rows)

    def read(self, part: int, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        for batch in self._table.slice(part, self._part_rows).to_batches():
            yield _conform(batch, self.schema, columns)


class _Stream:
    """A stream can be read only once, so its columns are kept in temporary files."""

    def __init__(self, reader: pa.RecordBatchReader, wanted: Sequence[str], cleanup: ExitStack):
        self._reader, self._cleanup = reader, cleanup
        positions = _positions(reader.schema.names, wanted)
        used = pa.schema([reader.schema.field(at) for at in positions], reader.schema.metadata)
        self.schema = _schema(used, reader.schema.names)
        self._file_schema = pa.schema([self.schema.field(at) for at in positions])
        self._files: list[str] | None = None

    def parts(self) -> Sequence[str]:
        if self._files is None:
            folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="evalspark-"))
            self._files, batches = [], iter(self._reader)
            while (batch := next(batches, None)) is not None:
                if not self._files:
                    self.schema = _with_orders(self.schema, batch)
                self._files.append(str(Path(folder, f"{len(self._files)}.arrows")))
                with pa.OSFile(self._files[-1], "wb") as file:
                    self._write(file, batch, batches)
        return self._files

    def _write(self, file: Any, batch: Any, rest: Iterator[pa.RecordBatch]) -> None:
        with pa.ipc.new_stream(file, self._file_schema) as writer:
            rows = 0
            while batch is not None:
                writer.write_batch(_conform(batch, self.schema, self._file_schema.names))
                rows += batch.num_rows
                batch = next(rest, None) if rows < _PART_ROWS else None

    def read(self, part: str, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        with pa.OSFile(part) as file:
            yield from (_conform(b, self.schema, columns) for b in pa.ipc.open_stream(file))
