"""A flag of a command, which is also a key of its settings file."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from evalspark.settings.kinds import Kind

Settings = dict[str, Any]
"""The values that a job was given, by key. The library's functions hold the defaults."""


@dataclass(frozen=True)
class Option:
    """key: the name in TOML. value: its placeholder in the help.

    singular: the flag's name, where one flag gives one entry of a table.
    positional: whether the command line gives it without a flag.
    template: whether a parameter fills {name} in it.
    is_sql: whether a parameter is bound to :name in it, as in --sql and --where.
    excludes: the keys of its alternatives. A flag for either side sets the other aside in the file.
    """

    key: str
    kind: Kind
    value: str
    help: str
    required: bool = False
    singular: str | None = None
    positional: bool = False
    template: bool = False
    excludes: tuple[str, ...] = ()
    is_sql: bool = False

    @property
    def flag(self) -> str:
        return (
            self.value if self.positional else "--" + (self.singular or self.key).replace("_", "-")
        )


def required(option: Option) -> Option:
    return replace(option, required=True)


def pick(settings: Settings, options: Iterable[Option]) -> Settings:
    """The given settings among these options, as keyword arguments."""
    return {option.key: settings[option.key] for option in options if option.key in settings}
