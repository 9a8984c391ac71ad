"""Where a job writes rows. It replaces nothing but an earlier output of its own kind."""

import os
import re
import shutil
import uuid
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from evalspark.core.errors import InputError
from evalspark.core.files import writing_errors
from evalspark.io.sources import formats
from evalspark.io.sources.addresses import shown_address
from evalspark.io.sources.source import Source
from evalspark.io.store.layout import Folder, path_parts

_SEPARATORS = {"tsv": "\t", "tab": "\t", "psv": "|"}
_PART = re.compile(r"\.?(part-[^/]*|_SUCCESS(\.crc)?)")


@dataclass(frozen=True)
class Output:
    """A `path` or a catalog `table`. A table without a `format` gets the catalog's default."""

    path: str | None
    table: str | None
    format: str | None
    overwrite: bool

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Output":
        path, table = settings.get("output"), settings.get("output_table")
        if (path is None) == (table is None):
            raise InputError(
                "Say where the rows go, with either --output PATH or --output-table NAME."
            )
        kind = settings.get("output_format")
        if path is not None:
            path = Folder.at(path).root
            extension = _extension(path)
            if kind is None and extension and not formats.is_extension(extension):
                raise InputError(
                    f"The format of {shown_address(path)!r} is not clear from its name. End it in "
                    ".parquet or .csv, or pass --output-format."
                )
            kind = kind or extension or "parquet"
        return cls(
            path, table, kind and formats.spark_name(kind), settings.get("mode") == "overwrite"
        )

    def __str__(self) -> str:
        return shown_address(self.path) if self.path else f"the table {self.table}"

    @property
    def why_spark(self) -> str | None:
        if self.table:
            return f"the table {self.table} is in Spark's catalog"
        is_local = self.format in ("parquet", "csv")
        return None if is_local else f"the output format {self.format} needs Spark"

    @property
    def separator(self) -> str:
        return _SEPARATORS.get(_extension(self.path or ""), ",")

    @property
    def as_source(self) -> Source:
        return Source(input=[str(self.path)], format=self.format)

    def refuse_overlap(self, what: str, paths: Iterable[str | None]) -> None:
        """Neither may lie inside the other, under any spelling. A path may be a pattern."""
        if self.path is None:
            return
        for path in filter(None, paths):
            pairs = zip(path_parts(self.path), path_parts(path), strict=False)
            if all(ours == theirs or fnmatchcase(ours, theirs) for ours, theirs in pairs):
                raise InputError(
                    f"The output {self} would replace, or lie among, {what} "
                    f"({shown_address(path)}). Choose a separate place for it."
                )

    def require_replaceable(
        self, files: Sequence[str], columns: Callable[[], Sequence[str]], added: Collection[str]
    ) -> None:
        """For an output that exists, with these `files` below it; "" stands for a file itself.

        An earlier output has one of the `added` columns, which no input may have.
        """
        if not self.overwrite:
            raise InputError(
                f"The output {self} exists. Choose another, or pass --mode overwrite to replace it."
            )
        if foreign := [name for name in files if name and not _PART.fullmatch(name)]:
            problem = f"holds {foreign[0]!r}, which this job did not write"
        elif {name.lower() for name in columns()}.isdisjoint(map(str.lower, added)):
            problem = f"has no column {next(iter(added))!r}, so it is no earlier output of this job"
        else:
            return
        raise InputError(
            f"The output {self} {problem}. Nothing was replaced. Choose another place, or remove "
            "it yourself."
        )

    def require_writable_types(self, nested: Sequence[str]) -> None:
        if self.format == "csv" and nested:
            raise InputError(
                f"CSV cannot hold the column {nested[0]!r}, whose values have parts. Write Parquet."
            )

    @property
    def _on_disk(self) -> Path:
        return Path(os.path.realpath(str(Folder.at(self.path).local_root)))

    def local_files(self) -> list[str]:
        """What is there already, as `require_replaceable` takes it."""
        place = self._on_disk
        if not place.is_dir():
            return [""] if place.exists() else []
        return [entry.name + "/" * entry.is_dir() for entry in sorted(place.iterdir())]

    def write_batches(self, schema: pa.Schema, batches: Iterable[pa.RecordBatch]) -> None:
        """One file on this machine. A path without a format's ending becomes its folder."""
        self.require_writable_types(
            [field.name for field in schema if pa.types.is_nested(field.type)]
        )
        with self.draft() as draft:
            file = draft
            if not _extension(str(self.path)):
                draft.mkdir()
                file = draft / f"part-00000.{self.format}"
            with pa.OSFile(str(file), "wb") as stream, self._writer(stream, schema) as writer:
                for batch in batches:
                    writer.write_batch(batch)

    def _writer(self, stream: pa.NativeFile, schema: pa.Schema) -> Any:
        if self.format == "parquet":
            return pyarrow.parquet.ParquetWriter(stream, schema, version="2.6")  # has nanoseconds
        options = pyarrow.csv.WriteOptions(delimiter=self.separator)
        return pyarrow.csv.CSVWriter(stream, schema, write_options=options)

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """A hidden place on this machine, which becomes the output if the block ends well."""
        place, before = self._on_disk, self.local_files()
        draft, earlier = (place.with_name(f".evalspark-{uuid.uuid4().hex}") for _ in range(2))
        try:
            with writing_errors(place, "output", "Choose another path."):
                place.parent.mkdir(parents=True, exist_ok=True)
                yield draft
                if self.local_files() != before:
                    raise InputError(f"The output {self} changed meanwhile, and was left as it is.")
                _swap(draft, place, earlier)
        finally:
            _remove(draft)
        _remove(earlier)


def _extension(path: str) -> str:
    """Empty for a name such as 2026.12.25."""
    match = re.search(r"[^/.]\.([A-Za-z][A-Za-z0-9]*)$", path)
    return match[1].lower() if match else ""


def _swap(draft: Path, place: Path, earlier: Path) -> None:
    """Only a file can replace a file in one step."""
    if not place.exists() or (draft.is_file() and place.is_file()):
        draft.replace(place)
        return
    place.rename(earlier)
    try:
        draft.rename(place)
    except BaseException:
        earlier.rename(place)
        raise


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
