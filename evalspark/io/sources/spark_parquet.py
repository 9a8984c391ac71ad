"""Read Parquet files as a DataFrame, with what Spark's own reader would refuse or forget.

Spark refuses some types, and a column of nulls whose type its writer had to guess. It forgets a
column's time zone, the order of its categories, and which columns are pandas' index. The files'
footers tell all of these.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial, reduce

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.types import StructField, StructType

from evalspark.core.errors import InputError
from evalspark.io.sources import spark_listing
from evalspark.io.sources.hadoop_files import HadoopFiles
from evalspark.io.sources.parquet import schema as schemas
from evalspark.io.sources.parquet.footers import (
    Footer,
    ParquetFile,
    common_schema,
    empty_columns,
    footer_length,
    ordered_columns,
    stored_orders,
)
from evalspark.io.sources.parquet.storage import Storage
from evalspark.io.sources.spark_listing import SparkFiles
from evalspark.io.spark.columns import col
from evalspark.io.spark.transfer import spark_schema

_REFUSED_TYPE = re.compile(r"Illegal Parquet type|Parquet type not (yet )?supported|PARQUET_TYPE_")
_UNREADABLE = re.compile(r"nanoseconds|^Float16|^Time\(|^UUID")
_WRITTEN_BY_SPARK = re.compile(r"/part-\d{5}-[^/]*[-.]c\d{3}[^/]*$")
_ZONES, INDEX, _ORDER = "evalspark.zones", "evalspark.index", "evalspark.order"
_USUAL_FOOTER, _LONGEST_FOOTER = 2**16, 2**25
_LARGEST_FETCHED = 2**28
_MOST_REMOTE_FOOTERS = 32

_Groups = dict[frozenset[str], list[str]]


def read(
    spark: SparkSession,
    files: SparkFiles,
    options: Mapping[str, str],
    used: Sequence[str],
    queried: Sequence[str],
    keeps_all: bool = False,
) -> DataFrame:
    """The job needs the columns that are `used`, or all, and may need those that are `queried`."""
    footers = _Footers(spark, files, options, [*used, *queried])
    load = partial(_load, spark, options)
    frame: DataFrame | None
    try:
        frame = loaded = load(files, None)
    except Exception as error:
        if not _REFUSED_TYPE.search(str(error)) or not (first := footers.first or footers.any()):
            raise
        frame = None
    else:
        if not (first := footers.first):
            return loaded
    schema, groups = footers.by_mistyped_columns(first)
    if frame is None or any(groups):
        fields, uuids = _readable(first, schema, schema.names if keeps_all else used)
        frames = [
            load(
                files.only(addresses) if any(groups) else files,
                StructType([field for field in fields if field.name not in mistyped]),
            )
            for mistyped, addresses in groups.items()
        ]
        frame = reduce(lambda a, b: a.unionByName(b, allowMissingColumns=True), frames)
        if uuids:
            frame = frame.withColumns({name: _uuid_text(col(name)) for name in uuids})
    return _with_notes(frame, schema, footers.category_orders())


def stated_zone(field: StructField, inner: Sequence[str]) -> str | None:
    """The zone that the files give a column of instants, or a field within the column."""
    return field.metadata.get(_ZONES, {}).get(".".join(["", *inner]))


def category_orders(schema: StructType) -> dict[str, list[str]]:
    return {
        field.name: list(field.metadata[_ORDER]) for field in schema if _ORDER in field.metadata
    }


def is_index(field: StructField) -> bool:
    return INDEX in field.metadata or schemas.is_unnamed_index(field.name)


def _load(
    spark: SparkSession, options: Mapping[str, str], files: SparkFiles, schema: StructType | None
) -> DataFrame:
    reader = spark.read.options(**options).options(**files.options)
    frame = (reader if schema is None else reader.schema(schema)).parquet(*files.patterns)
    _ = frame.schema  # Spark Connect would wait with its errors
    return files.with_partitions(frame)


class _Footers:
    """Reads footers on the driver. One that is out of reach is left for Spark to report."""

    def __init__(
        self,
        spark: SparkSession,
        files: SparkFiles,
        options: Mapping[str, str],
        used: Sequence[str],
    ) -> None:
        self._spark, self._files, self._used = spark, files, used
        self._addresses = [file.address for file in files.listing.files] if files.listing else []
        self.first: ParquetFile | None = None
        self._access: Storage | HadoopFiles | None = None
        # What Spark wrote, it reads whole.
        if not all(map(_WRITTEN_BY_SPARK.search, self._addresses)):
            self._access = spark_listing.file_access(spark, self._addresses[0], options)
            self.first = next(filter(None, map(self._open, self._addresses[:3])), None)

    def any(self) -> ParquetFile | None:
        """Some file's footer, even if a task must read a large file for it."""
        return self._fetch(self._files.patterns, 2**31 - 1)

    def by_mistyped_columns(self, file: ParquetFile) -> tuple[pa.Schema, _Groups]:
        """The table's schema, and its files by the columns that they hold as nulls of another type.

        In a store, many footers are read only if the first file has a column of nulls.
        """
        first = self._describe(file)
        if len(self._addresses) < 2 or not (first.empty or self._are_cheap()):
            return first.schema, {frozenset(): self._addresses}
        footers = {}
        for address in self._addresses:
            if (other := self._open(address)) and (first.empty or empty_columns(other, self._used)):
                footers[address] = self._describe(other)
        schema = common_schema(iter([first, *footers.values()]))
        groups = defaultdict(list)
        for address in self._addresses:
            groups[_mistyped(footers.get(address), schema)].append(address)
        return schema, groups

    def category_orders(self) -> dict[str, list[str]]:
        """They may lie among the rows, so the driver must be able to read the files itself."""
        if not (self.first and ordered_columns(self.first) and isinstance(self._access, Storage)):
            return {}
        with suppress(OSError, pa.ArrowException), self._access.open(self._addresses[0]) as stream:
            orders = stored_orders(ParquetFile(stream), self._used)
            return {name: order for name, order in orders.items() if order}
        return {}

    def _are_cheap(self) -> bool:
        is_few = len(self._addresses) <= _MOST_REMOTE_FOOTERS
        return isinstance(self._access, Storage) or (self._access is not None and is_few)

    def _describe(self, file: ParquetFile) -> Footer:
        empty = empty_columns(file, self._used)
        return Footer(schemas.table_schema(file, None), empty)

    def _open(self, address: str) -> ParquetFile | None:
        with suppress(Exception):  # Hadoop's errors have no class of their own in Python
            if self._access is None:
                return self._fetch(self._files.only([address]).patterns, _LARGEST_FETCHED)
            end = self._access.content(address, _USUAL_FOOTER)
            length = footer_length(end)
            if len(end) < length <= _LONGEST_FOOTER:
                end = self._access.content(address, length)
            return ParquetFile(pa.BufferReader(b"PAR1" + end))
        return None

    def _fetch(self, patterns: list[str], limit: int) -> ParquetFile | None:
        """The footer of the smallest of these files, from a task that reads all of it."""
        options = self._files.options
        listed = self._spark.read.format("binaryFile").options(**options).load(patterns)
        listed = listed.where(F.col("length").between(1, limit))
        if not (smallest := listed.agg(F.min("length")).collect()[0][0]):
            return None
        end = F.substring("content", -min(smallest, _LONGEST_FOOTER), _LONGEST_FOOTER)
        footer = listed.where(F.col("length") == smallest).select(end).head(1)[0][0]
        return ParquetFile(pa.BufferReader(b"PAR1" + bytes(footer)))


def _mistyped(footer: Footer | None, table: pa.Schema) -> frozenset[str]:
    """The table's columns that a file holds as nulls of another type."""
    if footer is None:
        return frozenset()
    types = {name.lower(): footer.schema.field(name).type for name in footer.empty}
    return frozenset(f.name for f in table if types.get(f.name.lower(), f.type) != f.type)


def _readable(
    file: ParquetFile, schema: pa.Schema, used: Sequence[str]
) -> tuple[list[StructField], list[str]]:
    """The columns as Spark can read them, and the UUIDs among them, which it reads as bytes."""
    kinds = {leaf.path: str(leaf.logical_type) for leaf in file.schema}
    uuids = [name for name in schema.names if kinds.get(name) == "UUID"]
    refused = [path for path, kind in kinds.items() if _UNREADABLE.search(kind)]
    fields = []
    for field in schema:
        if field.name in uuids:
            fields.append(field.with_type(pa.binary()))
        elif not any(f"{path}.".startswith(f"{field.name}.") for path in refused):
            fields.append(field)
        elif field.name.lower() in map(str.lower, used):
            raise InputError(
                f"Spark cannot read the column {field.name!r}, which the file holds as "
                f"{file.schema_arrow.field(field.name).type}. Use --engine local, or write it "
                "with microseconds or as float32."
            )
    return spark_schema(pa.schema(fields)).fields, uuids


def _uuid_text(data: Column) -> Column:
    return F.regexp_replace(F.lower(F.hex(data)), "(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")


def _with_notes(frame: DataFrame, schema: pa.Schema, orders: Mapping[str, list[str]]) -> DataFrame:
    """The notes are the columns' metadata, so they pass through a condition or a query."""
    index, types = schemas.index_columns(schema), {field.name: field.type for field in schema}
    for field in frame.schema:
        notes: dict[str, object] = {INDEX: True} if field.name in index else {}
        if zones := dict(_zones(types.get(field.name, pa.null()), "")):
            notes[_ZONES] = zones
        if field.name in orders:
            notes[_ORDER] = orders[field.name]
        if notes:
            noted = col(field.name).alias(field.name, metadata={**field.metadata, **notes})
            frame = frame.select([noted if n == field.name else col(n) for n in frame.columns])
    return frame


def _zones(kind: pa.DataType, path: str) -> Iterator[tuple[str, str]]:
    if pa.types.is_struct(kind):
        for child in kind:
            yield from _zones(child.type, f"{path}.{child.name}")
    elif getattr(kind, "tz", None) not in (None, "UTC"):  # Parquet says UTC for any instant
        yield path, kind.tz
