"""A table of formatted cells, which the terminal and the page both show."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from evalspark.render import formats as f

MOST_ROWS = 200

Column = tuple[str, str | Callable[[Any], Any], Callable[[Any], str]]
"""A heading, the row's field or a function of the row, and the format of that value."""


@dataclass
class DisplayTable:
    """Columns hold numbers, aligned right, except those listed in `text_columns`."""

    kind: ClassVar[str] = "table"

    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    text_columns: tuple[int, ...] = (0,)
    marked: frozenset[int] = frozenset()
    """Rows that need attention."""
    links: dict[int, int] = field(default_factory=dict)
    """For a row, the number of the slice that it opens on the page."""
    folded: bool = False
    deciding: tuple[str, ...] = ()
    """The headings of the columns that the page shows next to the first, for narrow screens."""
    copied: str = ""
    """The heading of a column whose cells each get a button that copies them."""
    script_data: dict[str, Any] = field(default_factory=dict)
    """What a task's script needs to work out the cells again."""

    @property
    def page_order(self) -> list[int]:
        """The columns' indexes, in the order in which the page shows them."""
        others = self.header[1:]
        deciding = [others.index(heading) + 1 for heading in self.deciding if heading in others]
        return list(dict.fromkeys([0, *deciding, *range(len(self.header))]))


def plain(value: Any) -> str:
    """The format of free text, such as a note. A null is blank."""
    return "" if value is None else f.shorten(f.printable(str(value)), 300)


def code(text: str) -> str:
    """The format of a text that is copied into a program, where every character counts."""
    return f.Abridged.of(plain(text), text)


def name(value: Any) -> str:
    """The format of a user's name for something, such as a model, a column or a class."""
    return f.shorten(f.value_text(value), 80)


def error_bound(value: float | None) -> str:
    return f.bound(value or 0)


def interval_column(heading: str, field: str, write: f.Format) -> Column:
    """The interval of a row's `field`, whose own column has this heading."""

    def text(row: Any) -> str:
        low, high = row.get(f"{field}_ci_low"), row.get(f"{field}_ci_high")
        return "" if low is None or high is None else f"{write(low)} to {write(high)}"

    return f"{heading}, 95%", text, str


def table_of(
    title: str,
    rows: Sequence[Any],
    columns: Sequence[Column],
    note: str = "",
    marked: Iterable[int] = (),
    deciding: tuple[str, ...] = (),
) -> DisplayTable | None:
    """The rows formatted, without the columns that are empty throughout. None without rows."""
    if not rows:
        return None
    first_rows = rows[:MOST_ROWS]
    cells = [
        (heading, write, [write(key(row) if callable(key) else row.get(key)) for row in first_rows])
        for heading, key, write in columns
    ]
    filled_columns = [column for column in cells if set(column[2]) - {"", f.MISSING}]
    if len(rows) > len(first_rows):
        note = f"The first {len(first_rows)} of {len(rows):,} rows. {note}".strip()
    header = [heading for heading, _, _ in filled_columns]
    body = [list(row) for row in zip(*(texts for _, _, texts in filled_columns), strict=True)]
    is_text = [write in (plain, name, code) for _, write, _ in filled_columns]
    text_columns = tuple(index for index in range(len(header)) if is_text[index])
    return DisplayTable(
        title, header, body, note, text_columns, frozenset(marked), deciding=deciding
    )
