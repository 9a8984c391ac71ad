"""The types that Spark gives Parquet columns, and a file's columns brought to those types."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import types

from evalspark.core.zones import zone_named

INSTANT = pa.timestamp("us", "UTC")
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
_REPLACED = {
    pa.uint8(): pa.int16(),
    pa.uint16(): pa.int32(),
    pa.uint32(): pa.int64(),
    pa.uint64(): pa.decimal128(20, 0),
    pa.float16(): pa.float32(),
    pa.date64(): pa.date32(),
}
_HEX_DIGITS = np.array([list(b"%02x" % byte) for byte in range(256)], "uint8")


class TypeMismatch(Exception):
    """A file holds a column in a type that the table's type cannot stand for."""


def index_columns(schema: pa.Schema) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    stated = _pandas_metadata(schema).get("index_columns", ())
    return [name for name in schema.names if name in stated or is_unnamed_index(name)]


def is_unnamed_index(name: str) -> bool:
    """The name tells, also after a tool has dropped pandas' description of the file."""
    return bool(re.fullmatch(r"__index_level_\d+__|__null_dask_index__", name))


def _pandas_metadata(schema: pa.Schema) -> dict[str, Any]:
    with suppress(ValueError):
        return schema.pandas_metadata or {}
    return {}


def table_schema(file: pq.ParquetFile, columns: Sequence[str] | None) -> pa.Schema:
    """All top-level columns. A struct keeps only those fields that `columns` name in it.

    Unlike in Spark, an instant keeps the zone that its writer stated, and a UUID is text.
    """
    stored = file.schema_arrow
    instants = {leaf.path for leaf in file.schema if leaf.physical_type == "INT96"}
    uuids = {leaf.path for leaf in file.schema if leaf.logical_type.type == "UUID"}
    zones = {
        column.get("name"): (column.get("metadata") or {}).get("timezone")
        for column in _pandas_metadata(stored).get("columns", ())
    }

    def leaf_type(kind: pa.DataType, path: str) -> pa.DataType:
        if path in instants or getattr(kind, "tz", None):
            return _instant_in(zones.get(path) or kind.tz)
        return pa.string() if path in uuids else spark_type(kind)

    def field(item: pa.Field, path: str) -> pa.Field:
        if not types.is_struct(item.type):
            return pa.field(item.name, leaf_type(item.type, path))
        return pa.field(item.name, pa.struct([field(c, f"{path}.{c.name}") for c in item.type]))

    index = json.dumps({"index_columns": index_columns(stored)})
    return pruned(
        pa.schema([field(item, item.name) for item in stored], {"pandas": index}), columns
    )


def pruned(schema: pa.Schema, columns: Sequence[str] | None) -> pa.Schema:
    """A struct keeps only those fields that `columns` name in it."""
    used = [name.lower() for name in columns or ()]

    def field(item: pa.Field, path: str) -> pa.Field:
        if not types.is_struct(item.type) or is_named_or_inside(path, used):
            return item
        inner = [field(child, f"{path}.{child.name.lower()}") for child in item.type]
        named = [child for child in inner if _is_named(f"{path}.{child.name.lower()}", used)]
        return item.with_type(pa.struct(named or inner))

    return pa.schema([field(item, item.name.lower()) for item in schema], schema.metadata)


def can_hold(wanted: pa.DataType, stored: pa.DataType) -> bool:
    """Whether `conform` can bring a file's column to the wanted type."""
    if not (types.is_struct(wanted) and types.is_struct(stored)):
        return _holds(wanted, stored)
    names = [field.name for field in stored]
    places = ((field, position(names, field.name)) for field in wanted)
    return all(at is None or can_hold(field.type, stored[at].type) for field, at in places)


def _instant_in(zone: str | None) -> pa.DataType:
    with suppress(KeyError, ValueError, OSError):  # a name that only its writer knows
        if zone and zone_named(zone):
            return pa.timestamp("us", zone)
    return INSTANT


def is_named_or_inside(path: str, used: list[str]) -> bool:
    return any(f"{path}.".startswith(f"{name}.") for name in used)


def _is_named(path: str, used: list[str]) -> bool:
    return any(f"{name}.".startswith(f"{path}.") for name in used)


def spark_type(kind: pa.DataType) -> pa.DataType:
    """Spark has no unsigned, dictionary or large types, and keeps time in microseconds."""
    if isinstance(kind, pa.BaseExtensionType):
        return spark_type(kind.storage_type)
    if types.is_dictionary(kind):
        return spark_type(kind.value_type)
    if types.is_struct(kind):
        return pa.struct([(item.name, spark_type(item.type)) for item in kind])
    if types.is_map(kind):
        return pa.map_(spark_type(kind.key_type), spark_type(kind.item_type))
    if "list" in str(kind).partition("<")[0]:
        return pa.list_(spark_type(kind.value_type))
    if types.is_timestamp(kind):
        return INSTANT if kind.tz else pa.timestamp("us")
    if types.is_duration(kind):
        return pa.int64()
    if types.is_decimal(kind) and kind.precision <= 38:
        return pa.decimal128(kind.precision, kind.scale)
    if "string" in str(kind):
        return pa.string()
    return pa.binary() if "binary" in str(kind) else _REPLACED.get(kind, kind)


def position(names: Sequence[str], name: str) -> int | None:
    """Where a file has the column: as it is spelled, or else in another letter case."""
    if name in names:
        return names.index(name)
    return next((at for at, other in enumerate(names) if other.lower() == name.lower()), None)


def stored_paths(wanted: Iterable[pa.Field], stored: Iterable[pa.Field]) -> Iterator[str]:
    """The dotted paths, as one file spells them, of those wanted fields that it has."""
    fields = list(stored)
    names = [field.name for field in fields]
    for field in wanted:
        if (at := position(names, field.name)) is None:
            continue
        nested = types.is_struct(field.type) and types.is_struct(fields[at].type)
        inner = list(stored_paths(field.type, fields[at].type)) if nested else []
        yield from [f"{names[at]}.{path}" for path in inner] or [names[at]]


def conform(
    arrays: Sequence[pa.Array], names: Sequence[str], field: pa.Field, rows: int
) -> pa.Array:
    """The field's values among a file's columns. They are null if the file lacks it."""
    at = position(names, field.name)
    if at is None:
        return pa.nulls(rows, field.type)
    array, kind = arrays[at], field.type
    if array.type == kind:
        return array
    if array.null_count == rows:
        return pa.nulls(rows, kind)
    if types.is_struct(kind) and types.is_struct(array.type):
        children, inner = array.flatten(), [child.name for child in array.type]
        values = [conform(children, inner, child, rows) for child in kind]
        mask = array.is_null() if array.null_count else None
        return pa.StructArray.from_arrays(values, fields=list(kind), mask=mask)
    if isinstance(array, pa.ExtensionArray):
        array = array.storage
    if array.type == pa.binary(16) and (kind == pa.string() or types.is_dictionary(kind)):
        array = uuid_texts(array)
    if types.is_fixed_size_list(array.type):  # PyArrow 12 has no cast for it
        offsets = (np.arange(rows + 1, dtype="int32") + array.offset) * array.type.list_size
        array = pa.ListArray.from_arrays(offsets, array.values, mask=array.is_null())
    stored = spark_type(array.type)
    if _holds(kind, stored):
        try:
            if types.is_dictionary(kind):
                return array.cast(kind.value_type).dictionary_encode()
            # Unsafe only in that nanoseconds are dropped.
            return array.cast(stored, safe=not types.is_timestamp(stored)).cast(kind)
        except pa.ArrowInvalid:
            pass
    raise TypeMismatch(f"the column {field.name!r} as {stored}, not as {kind}")


def uuid_texts(array: pa.Array) -> pa.Array:
    """UUIDs of 16 bytes each, in their usual spelling."""
    array = array.storage if isinstance(array, pa.ExtensionArray) else array
    rows = len(array)
    data = np.frombuffer(array.buffers()[1] or b"", "uint8", 16 * rows, 16 * array.offset)
    letters = np.insert(_HEX_DIGITS[data].reshape(rows, 32), [8, 12, 16, 20], ord("-"), axis=1)
    is_null = array.is_null().to_numpy(zero_copy_only=False)
    return pa.array(np.ascontiguousarray(letters).view("S36").ravel(), pa.string(), mask=is_null)


def _holds(kind: pa.DataType, stored: pa.DataType) -> bool:
    """Whether a cast between the types either keeps a value or fails."""
    if types.is_list(kind) and types.is_list(stored):
        return _holds(kind.value_type, stored.value_type)
    if types.is_dictionary(kind):
        return _holds(kind.value_type, stored)
    if types.is_integer(stored):
        return types.is_integer(kind) or types.is_floating(kind) or types.is_decimal(kind)
    texts = (pa.string(), pa.binary())
    return (
        stored in (kind, pa.null())
        or (stored, kind) in ((pa.float32(), pa.float64()), (pa.date32(), pa.timestamp("us")))
        or (stored in texts and kind in texts)
        or (types.is_decimal(stored) and types.is_decimal(kind))
        or (types.is_timestamp(stored) and types.is_timestamp(kind))
    )
