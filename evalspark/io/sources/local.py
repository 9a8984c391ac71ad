"""Open local CSV, JSON, Parquet or Delta files as Arrow batches, without Spark."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from evalspark.core.errors import InputError
from evalspark.io.sources import delta, formats, paths, text_files
from evalspark.io.sources.batches import BatchSource
from evalspark.io.sources.parquet import ParquetFiles
from evalspark.io.sources.parquet.partitions import Listing, list_files, require_all_read
from evalspark.io.sources.parquet.storage import Storage
from evalspark.io.sources.source import Roles, Source

_JSON_OPTIONS = ("multiline", "encoding")


@dataclass(frozen=True)
class LocalInput:
    """The rows, a description for the manifest, and what the user should know about the reading."""

    batches: BatchSource
    description: dict[str, Any]
    warnings: list[str]


def why_not_local(source: Source, asked: bool = False) -> str | None:
    """What the source needs Spark for. A mistake in it is no reason: `open_local` names that.

    A Delta table is read locally only if the user `asked` for the local engine.
    """
    is_delta = asked and delta.is_delta(source)
    for name in ("jdbc", "table", "sql", "where", "options_env"):
        if getattr(source, name):
            return f"--{name.replace('options_', 'option-')} needs Spark"
    kind = source.format and formats.spark_name(source.format)
    if kind and kind not in ("csv", "json", "parquet") and not is_delta:
        return f"the format {source.format} needs Spark"
    if remote := next(filter(paths.has_scheme, source.input), None):
        return f"the path {remote} needs Spark"
    if not source.input:
        return "a source without --input needs Spark"
    if is_delta:
        return delta.why_not_local(source)
    if listed := formats.listing_options(source.options):
        return f"the option {min(listed)} needs Spark"
    return next(filter(None, (_why_not(path, source) for path in source.input)), None)


def _why_not(path: str, source: Source) -> str | None:
    if not source.format and (table := formats.table_at(path)):
        return f"the format {table.format} needs Spark"
    if formats.on_disk(path, "_spark_metadata"):
        return f"only Spark reads the log of the stream that wrote {path}"
    try:
        files = _addresses(list_files([path], Storage()))
        kind = _format(path, files, source)
    except InputError:
        return None
    if kind not in ("csv", "json", "parquet"):
        return f"the format {kind} needs Spark"
    known = {"json": _JSON_OPTIONS, "parquet": ()}.get(kind)
    others = [name for name in source.options if known is not None and name.lower() not in known]
    if others:
        return f"the option {others[0]} needs Spark"
    codecs = {match[1] for file in files if (match := formats.COMPRESSED.search(file))}
    unread = codecs - set(text_files.OPENERS)
    return f"text compressed as .{min(unread)} needs Spark" if unread else None


@contextmanager
def open_local(source: Source, roles: Roles) -> Iterator[LocalInput]:
    if reason := why_not_local(source, asked=True):
        raise InputError(f"The local engine cannot read this input: {reason}. Use --engine spark.")
    if delta.is_delta(source):
        rows = delta.DeltaRows(source.input[0])
        details = {**source.describe(), "format": "delta", "version": rows.version}
        yield LocalInput(_plain_files(rows, roles) or rows, details, [])
        return
    listings = {path: list_files([path], Storage()) for path in source.input}
    require_all_read(listings.values())
    kind = formats.common_format(
        _format(path, _addresses(at), source) for path, at in listings.items()
    )
    description: dict[str, Any] = {**source.describe(), "format": kind}
    warnings: list[str] = []
    batches: BatchSource
    if kind == "csv":
        from evalspark.io.sources.csv.local import CsvFiles

        files = {path: CsvFiles(listing, source, roles) for path, listing in listings.items()}
        description["csv"] = {path: each.plan.describe() for path, each in files.items()}
        warnings = [text for path, each in files.items() for text in each.plan.warnings(path)]
        batches = _ConcatenatedSources(list(files.values()), roles)
    elif kind == "json":
        from evalspark.io.sources.json.local import JsonFiles

        batches = records = JsonFiles(list_files(source.input, Storage()), source, roles)
        warnings = records.warnings
    else:
        from evalspark.io.sources.parquet import ParquetFiles

        for path, listing in listings.items():
            if table := formats.table_above(_addresses(listing)):
                if not source.format:
                    raise table.refusal(path)
                warnings.append(table.warning(path))
        batches = ParquetFiles.open(source.input, roles.read)
        if roles.keeps_all:
            batches = batches.with_stored_times()
    yield LocalInput(batches, description, warnings)


def _addresses(listing: Listing) -> list[str]:
    return [file.address for file in listing.files]


def _format(path: str, files: list[str], source: Source) -> str:
    return formats.spark_name(source.format) if source.format else formats.of_files(path, files)


class _ConcatenatedSources:
    """The rows of several sources, in the columns that they all have."""

    def __init__(self, sources: Sequence[BatchSource], roles: Roles):
        self._sources = sources
        roles.require_shared([source.schema.names for source in sources])
        shared = [f for f in sources[0].schema if all(f in list(s.schema) for s in sources)]
        self.schema = pa.schema(shared, sources[0].schema.metadata)
        for name in set(roles.names) - set(self.schema.names):
            if all(name in source.schema.names for source in sources):
                raise InputError(
                    f"The column {name!r} holds numbers in one input and something else in "
                    "another. Write it in one way."
                )

    def parts(self) -> list[tuple[int, Any]]:
        return [(at, part) for at, source in enumerate(self._sources) for part in source.parts()]

    def read(self, part: tuple[int, Any], columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        return self._sources[part[0]].read(part[1], columns)


def _plain_files(table: delta.DeltaRows, roles: Roles) -> ParquetFiles | None:
    """A Delta table's files are read on all cores, where they alone give its rows."""
    try:
        return ParquetFiles.of_table(table.files(), roles.read, Storage())
    except InputError:
        return None
