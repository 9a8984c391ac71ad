"""What to read, as plain data that can be checked before Spark starts."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from evalspark.core.errors import InputError
from evalspark.io.sources import secrets
from evalspark.io.sources.addresses import hide_addresses, shown_address

INPUT_VIEW = "input"
"""The name under which a query sees the input files."""

_QUOTED_OR_COMMENT = re.compile(
    r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|`[^`]*`|--[^\n]*|/\*.*?\*/""", re.DOTALL
)


def parameter_names(sql: str | None) -> set[str]:
    """The `:name` markers in a query or condition."""
    return set(re.findall(r"(?<![:\w]):([A-Za-z_]\w*)", _QUOTED_OR_COMMENT.sub(" ", sql or "")))


@dataclass(frozen=True)
class Roles:
    """What the job will do with each column. CSV has no types, so they follow from this.

    numbers: scores, weights and amounts.
    texts: slice columns and keys, which keep their spelling.
    only_clusters: those of them that only tell clusters apart, where ids may well look alike.
    features: numbers, unless the column holds words or codes.
    text_features: those of them in which an earlier scan has met text, below the first rows.
    label, positive: a two-class label, and its positive value if one was stated.
    class_columns, classes: columns that hold class names, and the names if they were stated.
    others: whether the remaining columns may be used too, as by a pipeline.
    keeps_all: whether the remaining columns are written out again. Then none may be left out,
        and those of a CSV file stay text.
    empty_rows: what to do with a CSV row of bare separators: "skip" it, "keep" it, or "ask" the
        user, by an error, if it is among the data.
    """

    numbers: Sequence[str] = ()
    texts: Sequence[str] = ()
    features: Sequence[str] = ()
    label: str | None = None
    positive: str | None = None
    class_columns: Sequence[str] = ()
    classes: Sequence[str] = ()
    others: bool = False
    text_features: Sequence[str] = ()
    empty_rows: str = "skip"
    only_clusters: Sequence[str] = ()
    keeps_all: bool = False

    @property
    def names(self) -> list[str]:
        label = [self.label] if self.label else []
        names = [*label, *self.class_columns, *self.numbers, *self.features, *self.texts]
        return list(dict.fromkeys(names))

    @property
    def read(self) -> list[str] | None:
        """The columns to read, or None for all."""
        return None if self.others or self.keeps_all else self.names

    def require_shared(self, columns: Sequence[Sequence[str]]) -> None:
        """Of several inputs, only the columns that all have are read."""
        lacking = [
            name for names in columns for name in names if any(name not in n for n in columns)
        ]
        if self.keeps_all and lacking:
            raise InputError(
                f"Only some of the inputs have the column {lacking[0]!r}, so it would be lost. "
                "Give them the same columns, or run the job for each."
            )

    def may_be_text(self, name: str, source: "Source") -> bool:
        """Whether only its values say if this column holds numbers."""
        numbers = map(str.lower, [*self.numbers, *source.number_columns])
        return name.lower() in map(str.lower, self.features) and name.lower() not in numbers


@dataclass(frozen=True)
class Source:
    """Each field is the job setting of the same name."""

    input: Sequence[str] = ()
    format: str | None = None
    table: str | None = None
    sql: str | None = None
    views: Mapping[str, str] = field(default_factory=dict)
    jdbc: str | None = field(default=None, repr=False)
    where: str | None = None
    parameters: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, str] = field(default_factory=dict, repr=False)
    options_env: Mapping[str, str] = field(default_factory=dict)
    decimal: str | None = None
    missing: Sequence[str] | None = None
    text_columns: Sequence[str] = ()
    number_columns: Sequence[str] = ()

    def __post_init__(self) -> None:
        secrets.refuse_written_secrets([*self.paths, self.jdbc or ""], self.options)
        secrets.from_environment(self.options_env)
        self._check_combination()
        if self.jdbc:
            self._check_jdbc(self.jdbc)
        unbound = (parameter_names(self.sql) | parameter_names(self.where)) - set(self.parameters)
        if unbound:
            name = min(unbound)
            raise InputError(
                f"The parameter :{name} has no value. Pass --param {name}=VALUE, "
                "or set it under [parameters] in the settings file."
            )
        for name in self.views:
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise InputError(
                    f"A view's name may hold letters, digits and underscores, but it is {name!r}."
                )

    def _check_combination(self) -> None:
        if not (self.input or self.table or self.sql or self.jdbc or self.format):
            raise InputError("Nothing to read. Pass --input PATH, --table NAME or --sql QUERY.")
        exclusive = [
            ("input", "table"),
            ("input", "jdbc"),
            ("table", "sql"),
            ("table", "format"),
            ("jdbc", "format"),
            ("jdbc", "views"),
        ]
        for first, second in exclusive:
            if getattr(self, first) and getattr(self, second):
                raise InputError(f"The settings {first} and {second} exclude each other. Keep one.")
        if self.views and not self.sql:
            raise InputError("A view is only read by a query. Pass --sql, or use --input.")
        if self.sql and not (self.paths or self.jdbc) and (self.format or self.options):
            raise InputError(
                "format and options apply to files, but the query reads the catalog. "
                "Name the files with --input or --view."
            )

    def _check_jdbc(self, url: str) -> None:
        if not url.startswith("jdbc:"):
            raise InputError("jdbc must be an address such as jdbc:postgresql://host/database.")
        if not (self.table or self.sql):
            raise InputError("--jdbc needs --table NAME or --sql QUERY.")
        if self.sql and "partitioncolumn" in map(str.lower, self.options):
            raise InputError(
                "Spark cannot split a query by partitionColumn. Give it as a subquery with a name "
                'instead of --sql: --table "(SELECT ...) scores".'
            )
        if parameter_names(self.sql):
            raise InputError(
                "Spark cannot bind parameters in a query that the database runs. Move the "
                "condition to --where: it is bound there, and Spark pushes it to the database."
            )

    @property
    def paths(self) -> list[str]:
        return [*self.input, *self.views.values()]

    @property
    def uses_catalog(self) -> bool:
        """Whether a catalog table may be read. A query over views alone is taken not to."""
        if self.jdbc or not self.sql:
            return bool(self.table and not self.jdbc)
        query = re.sub(r"'[^']*'", " ", self.sql.lower())
        known = {INPUT_VIEW, *map(str.lower, self.views), *re.findall(r"(\w+)\s+as\s*\(", query)}
        return not set(re.findall(r"\b(?:from|join|table)\s+([\w.`]+)", query)) <= known

    def describe(self) -> dict[str, Any]:
        """The settings that were given, as JSON data, without any value that may be a secret."""
        settings = {item.name: getattr(self, item.name) for item in fields(self)}
        settings["options"] = secrets.shown_options(self.options)
        return {name: _plain(value) for name, value in settings.items() if value}

    def scrub(self, text: str) -> str:
        """The text without anything of this source that may be a secret."""
        return secrets.scrub(text, vars(self))

    def hide_paths(self, text: str) -> str:
        """A remark that names input files, as it may be stored."""
        return hide_addresses(text, self.paths)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, int | float) else shown_address(str(value))
