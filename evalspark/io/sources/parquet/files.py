"""Cut Parquet files into parts of similar size, and read a part as Arrow batches."""

import dataclasses
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from inspect import signature
from itertools import pairwise
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from evalspark.core.categories import with_noted_orders
from evalspark.core.errors import InputError
from evalspark.io.sources.parquet import schema as schemas
from evalspark.io.sources.parquet.calendars import LegacyCalendar
from evalspark.io.sources.parquet.footers import (
    Footer,
    ParquetFile,
    common_schema,
    empty_columns,
    sparse_vector_parts,
    stored_orders,
)
from evalspark.io.sources.parquet.partitions import Listing, folder_of, list_files, require_all_read
from evalspark.io.sources.parquet.storage import File, Storage, split
from evalspark.io.sources.parquet.table_files import TableFiles

BATCH_ROWS = 1 << 17
PART_BYTES = (4 << 20, 128 << 20)
"""The least and the most that a part should hold. Between them, the files make `_PARTS` parts."""

_PARTS = 64
# PyArrow rounds a column's buffer up to a power of two, and gives it back to the system when idle.
# On a virtual machine, getting a larger one again can cost more than the longer batch saves.
_LONG_BATCH, _LONG_BATCH_VALUES = 4, 1 << 22
_VALUES_OF_A_TEXT = 4
_VALUES_OF_AN_ELEMENT = 3  # of a list, with its levels and the kernel's copy of it
_NO_END = 1 << 62
_OPEN_COST = 256 << 10  # opening a file takes as long as reading this many bytes
_VERIFIES = "page_checksum_verification" in signature(pq.ParquetFile.__init__).parameters


class ByteRange(NamedTuple):
    """The row groups of a file that start in a range of bytes, with its partition values."""

    address: str
    start: int
    stop: int
    values: tuple[Any, ...]


Part = tuple[ByteRange, ...]


@dataclass(frozen=True)
class ParquetFiles:
    """A `BatchSource`. Its pickle leaves the list of files behind: a part is enough to read it."""

    schema: pa.Schema
    partition_columns: list[str]
    first_file: str
    storage: Storage
    stored_names: Mapping[str, str] = dataclasses.field(default_factory=dict)
    _parts: list[Part] | None = None
    has_large_parts: bool = False
    size_bytes: int = 0
    batch_rows: int | None = None

    @classmethod
    def open(
        cls, paths: str | os.PathLike[str] | Sequence[Any], columns: Sequence[str] | None = None
    ) -> "ParquetFiles":
        """Files, folders or patterns. `columns` are those that will be used, in any letter case."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        listing = list_files([os.fspath(path) for path in paths], Storage())
        require_all_read([listing])
        return cls.of(listing, columns)

    @classmethod
    def of(
        cls, listing: Listing, columns: Sequence[str] | None, storage: Storage | None = None
    ) -> "ParquetFiles":
        """The first file gives the columns, as in Spark, and a folder's name overrides one."""
        storage, first = storage or Storage(), listing.files[0].address

        def footer(file: File) -> Footer:
            with _open(storage, file.address) as opened:
                schema = schemas.table_schema(opened, columns)
                if file.address == first:
                    schema = with_noted_orders(schema, stored_orders(opened, columns))
                return Footer(schema, empty_columns(opened, columns))

        stored = common_schema(map(footer, listing.files))
        partitions = {field.name.lower(): field for field in listing.partition_schema}
        fields = [partitions.pop(field.name.lower(), field) for field in stored]
        schema = pa.schema([*fields, *partitions.values()], stored.metadata)
        parts = _plan_parts(listing, storage)
        return cls(
            schema,
            listing.partition_schema.names,
            first,
            storage,
            {},
            parts,
            _are_large(listing, parts),
            sum(file.size for file in listing.files),
        )

    @classmethod
    def of_table(
        cls, table: TableFiles, columns: Sequence[str] | None, storage: Storage
    ) -> "ParquetFiles":
        """The table gives the columns. Raises an InputError if its first file has other types."""
        listing, schema = table.listing(), schemas.pruned(table.schema, columns)
        first, partitions = listing.files[0].address, table.partitions.names
        with _open(storage, first) as opened:
            stored = schemas.table_schema(opened, None)
        for item in schema:
            name = table.stored_names.get(item.name, item.name)
            at = None if name in partitions else schemas.position(stored.names, name)
            if at is not None and not schemas.can_hold(item.type, stored.field(at).type):
                raise InputError(f"the files hold {name!r} as {stored.field(at).type}")
        parts = _plan_parts(listing, storage)
        return cls(
            schema,
            partitions,
            first,
            storage,
            table.stored_names,
            parts,
            _are_large(listing, parts),
            sum(file.size for file in listing.files),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        where = self.first_file, self.storage
        arguments = self.schema, self.partition_columns, *where, self.stored_names
        return ParquetFiles, arguments, {"batch_rows": self.batch_rows}

    def parts(self) -> list[Part]:
        if self._parts is None:
            raise RuntimeError("Only the process that listed the files knows their parts.")
        return self._parts

    def with_dictionaries(self, columns: Iterable[str]) -> "ParquetFiles":
        """The same rows with these columns as dictionaries, where they hold strings.

        That is quicker for columns of few values. Each batch has a dictionary of its own.
        """
        names, coded = {name.lower() for name in columns}, pa.dictionary(pa.int32(), pa.string())
        fields = [
            item.with_type(coded) if item.name.lower() in names and item.type == "string" else item
            for item in self.schema
        ]
        return replace(self, schema=pa.schema(fields, self.schema.metadata))

    def in_batches_of(self, rows: int) -> "ParquetFiles":
        """The same rows in batches of this length, however narrow they are."""
        return replace(self, batch_rows=rows)

    def with_stored_times(self) -> "ParquetFiles":
        """The same rows with their nanoseconds and durations, which Spark's types would lose."""
        with _open(self.storage, self.first_file) as opened:
            stored = {
                item.name: item.type
                for item in opened.schema_arrow
                if pa.types.is_duration(item.type) or getattr(item.type, "unit", None) == "ns"
            }
        fields = [
            item
            if item.name in self.partition_columns
            else item.with_type(stored.get(item.name, item.type))
            for item in self.schema
        ]
        return replace(self, schema=pa.schema(fields, self.schema.metadata))

    def read(self, part: Part, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        wanted = pa.schema([self.schema.field(name) for name in columns])
        return _coalesce(batch for each in part for batch in self._read(each, wanted))

    def _read(self, where: ByteRange, wanted: pa.Schema) -> Iterator[pa.RecordBatch]:
        values = dict(zip(self.partition_columns, where.values, strict=True))
        fields = [item.with_name(self.stored_names.get(item.name, item.name)) for item in wanted]
        stored = [field for field in fields if field.name not in values]
        coded = [field.name.lower() for field in stored if pa.types.is_dictionary(field.type)]
        try:
            with _open(self.storage, where.address, coded) as file:
                calendar = LegacyCalendar(file)
                for batch in _batches(file, where, stored, self.batch_rows):
                    columns, names, rows = batch.columns, batch.schema.names, batch.num_rows
                    arrays = [
                        _repeat(values[field.name], field.type, rows)
                        if field.name in values
                        else calendar.rebased(schemas.conform(columns, names, field, rows))
                        for field in fields
                    ]
                    yield pa.RecordBatch.from_arrays(arrays, schema=wanted) if arrays else batch
        except schemas.TypeMismatch as mismatch:
            raise InputError(
                f"The input cannot be read: {where.address} holds {mismatch} like "
                f"{self.first_file}. Write all files with the same types."
            ) from None


@contextmanager
def _open(storage: Storage, address: str, coded: Sequence[str] = ()) -> Iterator[ParquetFile]:
    # With a buffer, PyArrow reads a column page by page, however large its row group is.
    buffer_size = 8 << 20 if split(address)[0] else 1 << 16
    options = {"buffer_size": buffer_size, "pre_buffer": False, "coerce_int96_timestamp_unit": "us"}
    if _VERIFIES:
        options["page_checksum_verification"] = True
    try:
        with storage.open(address) as stream:
            file = ParquetFile(stream, **options)
            if coded:
                paths = [file.schema.column(at).path.lower() for at in range(len(file.schema))]
                indices = [at for at, path in enumerate(paths) if path in coded]
                options.update(metadata=file.metadata, read_dictionary=indices)
                file = ParquetFile(stream, **options)
            yield file
    except MemoryError:
        raise
    except (OSError, UnicodeError, pa.ArrowException) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        if re.search("(en|de)crypt", cause.replace(address, ""), re.IGNORECASE):
            raise InputError(
                f"The input cannot be read: {address} is encrypted. Use --engine spark, in a "
                "session that has the keys (parquet.crypto.factory.class)."
            ) from error
        if "magic bytes" in cause or "file size is" in cause:
            raise InputError(
                f"The input cannot be read: {address} is not a Parquet file, or is cut short. "
                "Name the files' format with --format, or leave the damaged file out."
            ) from error
        raise InputError(
            f"The input cannot be read: {address} is damaged or out of reach ({cause}). "
            "Restore the file, or leave it out."
        ) from error


def _batches(
    file: ParquetFile, where: ByteRange, fields: list[pa.Field], size: int | None
) -> Iterator[pa.RecordBatch]:
    groups = _row_groups(file.metadata)
    if (where.start, where.stop) != (0, _NO_END):
        starts = _row_group_starts(file)
        groups = [group for group in groups if where.start <= starts[group] < where.stop]
    wanted = list(schemas.stored_paths(fields, file.schema_arrow))
    vectors = list(sparse_vector_parts(file, fields))
    for group in groups:
        footer = file.metadata.row_group(group)
        unused = {path for parts in vectors if parts.are_unused(footer) for path in parts.paths}
        paths = [path for path in wanted if path.lower() not in unused]
        size = size or _batch_rows(file, group, paths)
        missing = footer.num_rows
        for batch in file.iter_batches(size, [group], paths, use_threads=False):
            missing -= batch.num_rows
            yield batch
        if missing:
            raise OSError("its pages do not hold the rows that its footer counts")


def _batch_rows(file: ParquetFile, like: int, paths: list[str]) -> int:
    """Narrow rows come in longer batches, since each costs the kernel a fixed time.

    The row group `like` tells how many values a row has.
    """
    group = file.metadata.row_group(like)
    if group.num_rows <= BATCH_ROWS or file.has_encrypted_columns:
        return BATCH_ROWS
    prefixes, values = tuple(f"{path}." for path in paths), 1
    for leaf in map(group.column, range(group.num_columns)):
        if not f"{leaf.path_in_schema}.".startswith(prefixes):
            continue
        if "BYTE" in leaf.physical_type:
            values += leaf.num_values * _VALUES_OF_A_TEXT
        elif leaf.num_values > group.num_rows:
            values += leaf.num_values * _VALUES_OF_AN_ELEMENT
        else:
            values += leaf.num_values
    batches = max(values / _LONG_BATCH_VALUES, group.num_rows / (_LONG_BATCH * BATCH_ROWS))
    return max(math.ceil(group.num_rows / math.ceil(batches)), BATCH_ROWS)


def _row_groups(footer: pq.FileMetaData) -> list[int]:
    """Those that have rows."""
    rows = [footer.row_group(group).num_rows for group in range(footer.num_row_groups)]
    if footer.num_rows not in (0, sum(rows)):
        raise OSError("its footer's counts of rows do not add up")
    return [group for group, count in enumerate(rows) if count]


def _row_group_starts(file: ParquetFile) -> dict[int, int]:
    """The row groups that have rows, each with the byte at which its first column starts."""
    footer, groups = file.metadata, _row_groups(file.metadata)
    if file.has_encrypted_columns:
        return dict.fromkeys(groups, 0)
    return {group: max(footer.row_group(group).column(0).data_page_offset, 0) for group in groups}


def _repeat(value: Any, kind: pa.DataType, rows: int) -> pa.Array:
    if value is None:
        return pa.nulls(rows, kind)
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(_repeat(0, pa.int32(), rows), [value])
    return pa.repeat(pa.scalar(value, kind), rows)


def _coalesce(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Small batches put together in their order, since each costs its reader a fixed time."""
    waiting: list[pa.RecordBatch] = []
    rows = 0
    for batch in batches:
        is_large = batch.num_rows >= BATCH_ROWS // 4 or not batch.num_columns
        if not is_large:
            waiting.append(batch)
            rows += batch.num_rows
        if waiting and (is_large or rows >= BATCH_ROWS // 2):
            yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()
            waiting, rows = [], 0
        if is_large:
            yield batch
    if waiting:
        yield from pa.Table.from_batches(waiting).combine_chunks().to_batches()


def _are_large(listing: Listing, parts: list[Part]) -> bool:
    """As where a file is one huge row group, which cannot be cut."""
    return sum(file.size for file in listing.files) > 2 * PART_BYTES[0] * len(parts)


def _plan_parts(listing: Listing, storage: Storage) -> list[Part]:
    """Large files are cut and small ones packed. Footers are read only of a few large files."""
    least, most = PART_BYTES
    total = sum(file.size + _OPEN_COST for file in listing.files)
    target = min(max(total // _PARTS, least), most)
    large = [file for file in listing.files if file.size > target]

    def row_group_cuts(file: File) -> list[int]:
        with _open(storage, file.address) as opened:
            starts = sorted(_row_group_starts(opened).values())
        cuts = [0]
        for start in starts[1:]:
            if start - cuts[-1] >= target:
                cuts.append(start)
        return cuts

    known = {}
    if len(large) <= _PARTS:
        with ThreadPoolExecutor(8) as pool:
            known = dict(zip(large, pool.map(row_group_cuts, large), strict=True))
    parts: list[list[ByteRange]] = []
    filled = target
    for file in listing.files:
        values = listing.partition_values.get(folder_of(file.address), ())
        for start, stop in pairwise([*known.get(file, range(0, file.size, most)), file.size]):
            if filled + stop - start > target:
                parts.append([])
                filled = 0
            # The last range has no end, so that a file that has grown loses no rows.
            end = stop if stop < file.size else _NO_END
            parts[-1].append(ByteRange(file.address, start, end, values))
            filled += stop - start + _OPEN_COST
    return [tuple(part) for part in parts]
