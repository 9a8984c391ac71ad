"""Tell the format of an input from its files' names, or from the log of a table beside them."""

import glob
import os
import re
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from evalspark.core.errors import InputError, listing

LISTING_OPTIONS = (
    "basePath",
    "modifiedAfter",
    "modifiedBefore",
    "pathGlobFilter",
    "recursiveFileLookup",
)
COMPRESSED = re.compile(r"\.(gz|bz2|deflate|lz4|snappy|zstd?)$", re.IGNORECASE)
TABLE_FILES = ("parquet", "orc", "avro")
"""The formats in which Delta, Hudi and Iceberg keep their rows."""

_BY_EXTENSION = {
    "avro": "avro",
    "csv": "csv",
    "json": "json",
    "jsonl": "json",
    "ndjson": "json",
    "orc": "orc",
    "parq": "parquet",
    "parquet": "parquet",
    "pq": "parquet",
    "psv": "csv",
    "tab": "csv",
    "tsv": "csv",
    "txt": "csv",
}
_LOGS = {"delta": "_delta_log", "hudi": ".hoodie", "iceberg": "metadata/*.metadata.json*"}

Exists = Callable[[str, str], bool]
"""Whether a folder holds something that matches a pattern."""


def spark_name(name: str) -> str:
    """Spark's name for a format that the user named, such as "json" for "jsonl"."""
    return _BY_EXTENSION.get(name.lower(), name)


def is_extension(name: str) -> bool:
    return name.lower() in _BY_EXTENSION


def of_files(path: str, files: Iterable[str]) -> str:
    """The format of the files that a path stands for."""
    names = [file.rsplit("/", 1)[-1] for file in files]
    extensions = {COMPRESSED.sub("", name).rpartition(".")[2].lower() for name in names}
    kinds = {_BY_EXTENSION.get(extension) for extension in extensions}
    if extensions & {"xls", "xlsx", "ods", "zip"}:
        raise InputError(f"{path!r} is a workbook or an archive. Save or unpack it as CSV.")
    if len(kinds) > 1 or (kind := kinds.pop()) is None:
        one_of_each = {name.rpartition(".")[2]: name for name in sorted(names)}.values()
        raise InputError(
            f"The format of {path!r} is not clear from the names {listing(one_of_each, 4)}. Pass "
            "--format (parquet, orc, json, csv or another), or pick files with a pattern such as "
            "'folder/*.csv'."
        )
    return kind


def common_format(kinds: Iterable[str]) -> str:
    """The format that all inputs must have."""
    distinct = sorted(set(kinds))
    if len(distinct) > 1:
        raise InputError(
            f"The inputs have different formats: {listing(distinct)}. "
            "Name each with --view, and combine them with --sql."
        )
    return distinct[0]


def listing_options(options: Mapping[str, str]) -> dict[str, str]:
    """The options that say how to find and reach files. Those with a dot are Hadoop's."""
    known = [name.lower() for name in LISTING_OPTIONS]
    return {name: value for name, value in options.items() if name.lower() in known or "." in name}


class LoggedTable(NamedTuple):
    """A Delta, Hudi or Iceberg table. Its files keep deleted rows, and only its log says which."""

    format: str
    root: str

    def refusal(self, path: str) -> InputError:
        return InputError(
            f"{self._inside(path)} Read the table itself, and pick rows with --where. To read "
            "the files as they are, pass --format parquet."
        )

    def warning(self, path: str) -> str:
        return f"{self._inside(path)} They were read as they are, because the format was stated."

    def _inside(self, path: str) -> str:
        return (
            f"The files of {path!r} belong to the {self.format.title()} table {self.root!r}, and "
            "may hold rows that the table has deleted or replaced."
        )


def on_disk(folder: str, pattern: str) -> bool:
    return bool(glob.glob(os.path.join(glob.escape(folder), pattern)))


def table_at(folder: str, exists: Exists = on_disk) -> LoggedTable | None:
    """The table whose root is this folder."""
    kind = next((kind for kind, log in _LOGS.items() if exists(folder, log)), None)
    return LoggedTable(kind, folder) if kind else None


def table_above(files: Iterable[str], exists: Exists = on_disk) -> LoggedTable | None:
    """The table that one of these files lies in. Their paths must be absolute."""
    seen: set[str] = set()
    for path in files:
        child = path
        while (folder := child.rpartition("/")[0]) and not folder.endswith((":", "/")):
            if folder in seen:
                break
            seen.add(folder)
            is_partition = "=" in folder.rpartition("/")[2]
            if not is_partition and (table := table_at(folder, exists)):
                return table
            child = folder
    return None
