"""Arrow has many ways to store one kind of value. Reports use the one that Spark has too."""

import pyarrow as pa

from evalspark.core.arrays import is_ml_vector

_PLAIN = {
    "large_string": pa.string(),
    "string_view": pa.string(),
    "large_binary": pa.binary(),
    "binary_view": pa.binary(),
    "halffloat": pa.float32(),
    "date64[ms]": pa.date32(),
    "uint8": pa.int16(),
    "uint16": pa.int32(),
    "uint32": pa.int64(),
    "uint64": pa.decimal128(20, 0),
}
_SPARK_NAMES = {
    "bool": "boolean",
    "int8": "tinyint",
    "int16": "smallint",
    "int32": "int",
    "int64": "bigint",
    "date32[day]": "date",
    "null": "void",
}


def is_uuid(kind: pa.DataType) -> bool:
    return getattr(kind, "extension_name", None) == "arrow.uuid"


def is_list(kind: pa.DataType) -> bool:
    return hasattr(kind, "value_field")


def plain_type(kind: pa.DataType) -> pa.DataType:
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if is_ml_vector(kind):
        return pa.list_(pa.float64())
    if is_list(kind) and not pa.types.is_map(kind):
        return pa.list_(plain_type(kind.value_type))
    if pa.types.is_timestamp(kind):
        return pa.timestamp("us", kind.tz and "UTC")
    if pa.types.is_duration(kind):
        return pa.duration("us")
    return pa.string() if pa.types.is_time(kind) or is_uuid(kind) else _PLAIN.get(str(kind), kind)


def type_name(kind: pa.DataType) -> str:
    """For a message, in the same words on both engines."""
    kind = plain_type(kind)
    if pa.types.is_map(kind):
        return f"map<{type_name(kind.key_type)},{type_name(kind.item_type)}>"
    if is_list(kind):
        return f"array<{type_name(kind.value_type)}>"
    if pa.types.is_struct(kind):
        return f"struct<{','.join(f'{f.name}:{type_name(f.type)}' for f in kind)}>"
    return "timestamp" if pa.types.is_timestamp(kind) else _SPARK_NAMES.get(str(kind), str(kind))


def computable_type(kind: pa.DataType) -> pa.DataType:
    """Without the layouts that Arrow's functions do not all take, such as views of text."""
    if pa.types.is_dictionary(kind):
        values = computable_type(kind.value_type)
        is_text = plain_type(values) == pa.string()
        return pa.dictionary(pa.int32(), pa.string()) if is_text else values
    is_view = str(kind) in ("string_view", "binary_view")
    return plain_type(kind) if is_view or pa.types.is_time(kind) or is_uuid(kind) else kind
