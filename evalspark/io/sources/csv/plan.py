"""Decide how a file is read: from each column's use in the job, or else from the sample."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import takewhile

from evalspark.core.errors import InputError, unknown
from evalspark.io.sources import cells
from evalspark.io.sources.cells import CellRule, CellType, class_warnings, name_key, slice_warnings
from evalspark.io.sources.csv import layout
from evalspark.io.sources.csv.layout import CsvOptions
from evalspark.io.sources.csv.rows import TOTALS, RowRule
from evalspark.io.sources.source import Roles, Source
from evalspark.io.sources.text import TextSample, is_wide

WHOLE_FILE_BYTES = 32 * 2**20
"""A file up to this size is read in one piece, which lets a quoted line break be anywhere."""


class CsvPlan:
    """How both engines read a file: its layout, and the rules for its rows and cells.

    rules: by position, for the columns that may be used; the others stay as they are written.
    compared: for slices and labels that look like numbers, the rule by which `where` sees them so.
    """

    def __init__(
        self,
        sample: TextSample,
        options: CsvOptions,
        source: Source,
        roles: Roles,
        partitions: Sequence[str] = (),
    ):
        self._sample, self._options, self._source, self._roles = sample, options, source, roles
        wanted = [name for name in roles.names if not _among(name, partitions)]
        self.layout = layout.detect(sample, options, wanted)
        self.encoding = sample.encoding
        old_mac = len(re.findall("\r(?!\n)", sample.text)) >= sample.text.count("\n")
        self.line_end = "\r" if old_mac and "\r" in sample.text else "\n"
        self.names = self._names(partitions)

        missing = cells.missing_texts(source.missing)
        self._values = [
            [value for value in self.layout.values(index) if value.lower() not in missing]
            for index in range(len(self.names))
        ]
        used = [index for index, name in enumerate(self.names) if self._may_be_used(name)]
        self._kinds = {index: self._kind(index) for index in used}
        self.rules = {index: self._rule(index, missing) for index in used}
        self.compared = {
            index: replace(rule, kind=CellType.GUESSED_NUMBER, mark=self._mark(index))
            for index, rule in self.rules.items()
            if source.where and not source.sql and not rule.is_number and self._is_numbers(index)
            if not _among(rule.name, source.text_columns)
        }

        firsts = Counter(name_key(row[0]) for row in self.layout.rows)
        totals = [word for word in TOTALS if firsts[word] < 2]
        totals = [] if _among(self.names[0], source.text_columns) else totals
        dialect, above = self.layout.dialect, self.layout.above
        self.rows = RowRule(
            dialect,
            self.names,
            above,
            totals,
            not options.multiline,
            roles.empty_rows,
            self.layout.empty_above,
        )

    def splits(self, size: int) -> bool:
        """Whether a file of this size is cut at line ends, to be read by several cores."""
        if self._options.multiline is not None:
            return not self._options.multiline
        return size > WHOLE_FILE_BYTES and not self._has_line_breaks

    @property
    def has_a_row_per_line(self) -> bool:
        """Whether, by all that is known, a reader of plain lines sees the file's rows."""
        return not (self._options.multiline or self._has_line_breaks or is_wide(self.encoding))

    @property
    def _has_line_breaks(self) -> bool:
        rows = (*self.layout.above, *self.layout.rows)
        return any("\n" in cell for row in rows for cell in row)

    @property
    def index_columns(self) -> list[str]:
        """The first columns, if the header has no names for them: an index, or R's row names."""
        unnamed = takewhile(lambda at: self.layout.names[at] == f"_c{at}", range(len(self.names)))
        names = [self.names[at] for at in unnamed]
        return names if len(names) < len(self.names) else []

    def describe(self) -> dict[str, object]:
        numbers = [rule for rule in self.rules.values() if rule.kind is CellType.NUMBER]
        description: dict[str, object] = {
            "encoding": self.encoding,
            "separator": self.layout.dialect.separator,
            "rows_above_header": max(len(self.layout.above) - 1, 0),
            "decimal": {rule.name: rule.mark or "." for rule in numbers},
        }
        if self._roles.empty_rows == "keep":
            description["empty_rows"] = "keep"
        return description

    def warnings(self, path: str) -> Iterator[str]:
        named = {at: rule for at, rule in self.rules.items() if rule.name in self._roles.names}
        for index, rule in named.items():
            if rule.kind is CellType.CLASS and not self._roles.classes:
                yield from class_warnings(rule.name, self.layout.values(index))
            elif rule.kind is CellType.TEXT and _among(rule.name, self._roles.texts):
                if not _among(rule.name, self._roles.only_clusters):
                    yield from slice_warnings(rule.name, self.layout.values(index))
            elif rule.kind is CellType.WORD:
                yield from cells.text_feature_warnings(rule.name, self._values[index])
        # Code pages cannot be told apart, which matters only if a value that is used shows it.
        texts = (v for at, rule in named.items() if not rule.is_number for v in self._values[at])
        example = next((value for value in texts if not value.isascii()), None)
        if example and self.encoding == "cp1252" and not self._options.encoding:
            yield (
                f"{path} is not UTF-8, and was read as Windows-1252. If {example!r} looks wrong, "
                "name the encoding, as in --option encoding=windows-1250."
            )
        if self.layout.row_names and not layout.starts_quoted(self._sample):
            yield (
                f"The header of {path} is one cell short, so the first column was taken for row "
                "names, as R writes them. If another column lacks its name, add it."
            )

    def _names(self, partitions: Sequence[str]) -> list[str]:
        """The header's names, spelled as the job spells them, and made unique."""
        source, header = self._source, self.layout.names
        wanted = [*self._roles.names, *source.text_columns, *source.number_columns]
        spelled = {name_key(name): name for name in reversed(wanted)}
        counts = Counter(map(name_key, header))
        names = []
        for position, name in enumerate(header, 1):
            count = counts[name_key(name)]
            if count > 1 and name_key(name) in spelled:
                raise InputError(f"The header has {count} columns {name!r}. Rename one.")
            names.append(f"{name}_{position}" if count > 1 else spelled.get(name_key(name), name))
        absent = [name for name in wanted if not _among(name, [*names, *partitions])]
        if not absent or source.sql:  # a query may take its columns from anywhere
            return names
        hint = ""
        if any(map(cells.is_number, header)):
            hint = " If the file has no header, pass --option header=false and use _c0, _c1, ..."
        elif len(header) == 1:
            hint = " If the file has several columns, name their separator with --option sep=X."
        if not all(map(str.isascii, header)):
            hint += " If the names look wrong, name the encoding with --option encoding=NAME."
        raise InputError(f"{unknown('column', absent[0], [*names, *partitions])}{hint}")

    def _may_be_used(self, name: str) -> bool:
        source, roles = self._source, self._roles
        mentioned = name.lower().replace("`", "``") in (source.where or "").lower()
        stated = name in (*roles.names, *source.number_columns)
        return mentioned or stated or roles.read is None or bool(source.sql)

    def _is_numbers(self, index: int) -> bool:
        values = set(self._values[index])
        return bool(values) and all(
            cells.is_number(v) and not cells.CODE.fullmatch(v) for v in values
        )

    def _kind(self, index: int) -> CellType:
        name, values, roles = self.names[index], self._values[index], self._roles
        if _among(name, self._source.text_columns):
            return CellType.TEXT
        if _among(name, [*roles.numbers, *self._source.number_columns]):
            return CellType.VECTOR if values and cells.vector(values[0]) else CellType.NUMBER
        if _among(name, roles.features):
            is_text = _among(name, roles.text_features) or cells.is_text_feature(values)
            return CellType.WORD if is_text else CellType.NUMBER
        if _among(name, [roles.label or ""]):
            return CellType.LABEL
        if _among(name, roles.class_columns):
            return CellType.CLASS
        is_text = _among(name, roles.texts) or (roles.keeps_all and not self._source.sql)
        guessed = not is_text and self._is_numbers(index)
        return CellType.GUESSED_NUMBER if guessed else CellType.TEXT

    def _mark(self, index: int) -> str | None:
        """As stated, or as the column shows it, or else as the file's other numbers do."""
        of_column = cells.decimal_mark(self._values[index][:200])
        return self._source.decimal or of_column or self._mark_of_file

    @cached_property
    def _mark_of_file(self) -> str | None:
        numeric = (CellType.NUMBER, CellType.GUESSED_NUMBER)
        numbers = [values for at, values in enumerate(self._values) if self._kind(at) in numeric]
        return cells.decimal_mark(value for values in numbers for value in values[:200])

    def _rule(self, index: int, missing: frozenset[str]) -> CellRule:
        roles, kind = self._roles, self._kinds[index]
        guessed = None if self._options.encoding or self.encoding != "utf-8" else self.encoding
        rule = CellRule(self.names[index], kind, missing, guessed_encoding=guessed)
        if rule.is_number:
            rule = replace(rule, mark=self._mark(index))
            if kind is CellType.NUMBER:
                self._refuse_ambiguous(index, rule)
            if roles.may_be_text(rule.name, self._source):
                rule = replace(rule, text_pattern=cells.text_pattern(self._values[index]))
            return rule
        stated = [*roles.classes, *filter(None, [roles.positive])]
        meant = {name.lower() for name in stated}  # a class named NA is no missing value
        seen = Counter(
            cells.without_point(value)
            for at in self._kinds
            if self._kinds[at] is CellType.CLASS is kind
            for value in self._values[at]
        )
        commonest = {value.lower(): value for value, _ in reversed(seen.most_common())}
        others = [value for key, value in commonest.items() if key not in meant]
        return replace(rule, missing=missing - meant, spellings=[*others, *stated])

    def _refuse_ambiguous(self, index: int, rule: CellRule) -> None:
        def first(pattern: str) -> str | None:
            matches = (value for value in self._values[index] if re.search(pattern, value))
            return next(filter(cells.is_number, matches), None)

        if rule.mark is None and (comma := first(",")):
            raise InputError(
                f"The column {rule.name!r} holds {comma!r}, where the comma may mark decimals or "
                "thousands. Pass --decimal , or --decimal . to say which mark is the decimal one."
            )
        if (percent := first("%")) and (bare := first("^([2-9]|1[0-9])[^%eE]*$")):
            raise InputError(
                f"The column {rule.name!r} holds both {percent!r} and {bare!r}, which may or may "
                "not be a percentage. Write all of its values in one way."
            )
        for row in self.layout.above[:-1]:
            if len(row) == len(self.names) > 2 and all(row) and cells.is_number(row[index]):
                raise InputError(
                    f"The row {self.layout.dialect.separator.join(row)!r} looks like data, but it "
                    "is above the header. Move the header to the top, or remove the row."
                )


def _among(name: str, names: Sequence[str]) -> bool:
    return name_key(name) in map(name_key, names)
