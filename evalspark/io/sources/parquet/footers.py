"""Open a Parquet file's footer, and find a table's schema from the footers of its files."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from evalspark.core.arrays import is_ml_vector
from evalspark.core.categories import declared_order, spellings
from evalspark.io.sources.parquet.schema import is_named_or_inside, position

_POLARS_ENUM = b"_PL_ENUM_VALUES2"


def footer_length(end: bytes) -> int:
    """How many bytes at a file's end are its footer, from at least the last eight."""
    return int.from_bytes(end[-8:-4], "little") + 8


class ParquetFile(pq.ParquetFile):
    """It also opens if its writer describes a type that Arrow lacks, as Polars' Int128."""

    def __init__(self, stream: pa.NativeFile, **options: Any) -> None:
        self._stream = stream
        try:
            super().__init__(stream, **options)
        except pa.ArrowNotImplementedError:
            # Without that description, the columns have the types that Parquet itself gives them.
            footer = self._end(footer_length(self._end(8)))
            plain = pa.BufferReader(b"PAR1" + footer.replace(b"ARROW:schema", b"ARROW:unread"))
            super().__init__(stream, metadata=pq.read_metadata(plain), **options)

    @cached_property
    def has_encrypted_columns(self) -> bool:
        """Then a signature follows the footer, and a look at such a column's chunks ends Python."""
        return footer_length(self._end(8)) - 8 != self.metadata.serialized_size

    def _end(self, length: int) -> bytes:
        return self._stream.read_at(length, self._stream.size() - length)


class Footer(NamedTuple):
    """A file's columns, and those among the used ones in which it has no value."""

    schema: pa.Schema
    empty: set[str]


class SparseParts(NamedTuple):
    """The size and indices of ML vectors. Dense ones have nulls there, which take time to read."""

    paths: list[str]
    leaves: list[int]

    def are_unused(self, group: pq.RowGroupMetaData) -> bool:
        return all(_is_all_null(group.column(leaf)) for leaf in self.leaves)


def empty_columns(file: ParquetFile, columns: Sequence[str] | None) -> set[str]:
    """The top-level columns in which the file has nothing of `columns`, or of any field."""
    names = file.schema_arrow.names
    used = [name.lower() for name in (names if columns is None else columns)]
    is_empty: dict[str, bool] = {}
    for index, leaf in enumerate(file.schema):
        if is_named_or_inside(leaf.path.lower(), used):
            name = leaf.path if leaf.path in names else leaf.path.partition(".")[0]
            is_empty[name] = is_empty.get(name, True) and _has_no_value(file, index)
    return {name for name in names if is_empty.get(name)}


def sparse_vector_parts(file: ParquetFile, fields: Iterable[pa.Field]) -> Iterator[SparseParts]:
    """Of the ML vectors among these fields or inside them. The paths are in lower case."""
    for field in fields:
        if is_ml_vector(field.type) and not file.has_encrypted_columns:
            paths = [f"{field.name.lower()}.{part}" for part in ("size", "indices")]
            stored = enumerate(leaf.path.lower() for leaf in file.schema)
            yield SparseParts(paths, [at for at, path in stored if is_named_or_inside(path, paths)])
        elif pa.types.is_struct(field.type):
            yield from sparse_vector_parts(file, field.flatten())


def stored_orders(file: ParquetFile, columns: Sequence[str] | None) -> dict[str, list[str] | None]:
    """Of the ordered columns among these. Polars lists the categories in the footer, while pandas
    and Arrow leave them in the dictionary of each row group."""
    used = None if columns is None else {name.lower() for name in columns}
    orders: dict[str, list[str] | None] = {}
    for field in ordered_columns(file):
        if used is not None and field.name.lower() not in used:
            continue
        if listed := (field.metadata or {}).get(_POLARS_ENUM):
            orders[field.name] = spellings(_enum_values(listed))
        elif first := next(file.iter_batches(1, columns=[field.name], use_threads=False), None):
            orders[field.name] = declared_order(first.column(0))
    return orders


def ordered_columns(file: ParquetFile) -> list[pa.Field]:
    return [
        field
        for field in file.schema_arrow
        if getattr(field.type, "ordered", False) or _POLARS_ENUM in (field.metadata or {})
    ]


def _enum_values(listed: bytes) -> Iterator[str]:
    """Each follows its length and a semicolon."""
    while listed:
        length, _, rest = listed.partition(b";")
        yield rest[: int(length)].decode()
        listed = rest[int(length) :]


def common_schema(footers: Iterator[Footer]) -> pa.Schema:
    """The first file's columns, each in the type of the first file that has a value in it.

    A writer can only guess the type of a column of nulls. Footers are taken only while one is open.
    """
    schema, untyped = next(footers)
    while untyped and (later := next(footers, None)):
        for name in untyped:
            at = position(later.schema.names, name)
            if at is not None and later.schema.names[at] not in later.empty:
                field = later.schema.field(at).with_name(name)
                schema, untyped = schema.set(schema.names.index(name), field), untyped - {name}
    return schema


def _has_no_value(file: ParquetFile, leaf: int) -> bool:
    if str(file.schema.column(leaf).logical_type) == "Null":
        return True
    if file.has_encrypted_columns:
        return False
    footer = file.metadata
    chunks = (footer.row_group(group).column(leaf) for group in range(footer.num_row_groups))
    return all(map(_is_all_null, chunks))


def _is_all_null(chunk: pq.ColumnChunkMetaData) -> bool:
    return not chunk.num_values or getattr(chunk.statistics, "null_count", 0) == chunk.num_values
