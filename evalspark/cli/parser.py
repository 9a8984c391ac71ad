"""The subcommands, and how a command line splits into one of them and its settings."""

import argparse
import re
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any, NoReturn

from evalspark import registry
from evalspark.cli import cross_validation, runs
from evalspark.core.errors import InputError, unknown
from evalspark.core.version import VERSION
from evalspark.settings import kinds
from evalspark.settings.command import Command
from evalspark.settings.option import Option

_STATUSES = "exit status: 0 done, 2 bad input or usage, 3 a --require check failed, 1 anything else"


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings
        )
        # Otherwise "--bands -1,0,1" and "--threshold -1e-3" would look like further flags.
        self._negative_number_matcher = re.compile(r"^-\.?\d")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See {self.prog} --help.")


def parse(words: Sequence[str]) -> tuple[Command, dict[str, Any]]:
    """Only the settings that were given are returned. --help and --version raise SystemExit."""
    if not words or words[0] in ("-h", "--help", "--version"):
        _overview().parse_args(words[:1])
        raise InputError(f"Name a command.\n\n{_overview().format_help().rstrip()}")
    command = find_command(words[0])
    flags, strays = _parser(command).parse_known_args(words[1:])
    if strays:
        raise _stray_error(command, strays)
    return command, {key: value for key, value in vars(flags).items() if value is not None}


def _overview() -> _Parser:
    lines = "\n".join(f"  {name:<16}{summary}" for name, summary in command_summaries().items())
    parser = _Parser(
        prog="evalspark",
        usage="evalspark COMMAND [--config FILE] [flags]",
        description=f"Evaluate model predictions, with Spark or without.\n\ncommands:\n{lines}",
        epilog=f"evalspark COMMAND --help lists a command's flags.\n{_STATUSES}",
    )
    parser.add_argument("--version", action="version", version=f"evalspark {VERSION}")
    return parser


def _parser(command: Command) -> _Parser:
    program = f"evalspark {command.name}"
    needed = [option for option in command.options.values() if option.positional or option.required]
    words = [o.value if o.positional else f"{o.flag} {o.value}" for o in needed]
    parser = _Parser(
        prog=program,
        usage=" ".join([program, *words, "[--config FILE] [flags]"]),
        description=f"{command.summary}\n\nexample:\n  {program} {command.example}",
        epilog=_STATUSES,
    )
    parser.add_argument(
        "--config",
        metavar="FILE",
        help="a TOML file with these settings, such as run_id for --run-id; flags override it",
    )
    for title, options in command.groups.items():
        group = parser.add_argument_group(title)
        for option in options:
            _add(group, option)
    return parser


def _add(group: Any, option: Option) -> None:
    text = option.help.replace("%", "%%") + (f" (TOML: [{option.key}])" if option.singular else "")
    if option.positional:
        group.add_argument(option.key, nargs="?", metavar=option.value, help=text)
    elif option.kind is kinds.SWITCH:
        action = argparse.BooleanOptionalAction
        group.add_argument(option.flag, dest=option.key, action=action, help=text)
    else:
        how = option.kind.argparse
        group.add_argument(option.flag, dest=option.key, metavar=option.value, help=text, **how)


def _stray_error(command: Command, strays: list[str]) -> InputError:
    # A value is never repeated in the message: it could be a password.
    flags = [word.partition("=")[0] for word in strays if re.match("--?[A-Za-z]", word)]
    if not flags:
        return InputError(
            "A word on the command line belongs to no flag. Put quotes around a value with "
            f"spaces, and see evalspark {command.name} --help."
        )
    known = [option.flag for option in command.options.values() if not option.positional]
    return unknown("flag", flags[0], [*known, "--config"])


def command_summaries() -> dict[str, str]:
    """Each command's line in the help, by its name."""
    known = {name: command.summary for name, command in _declared().items()}
    return {**known, cross_validation.NAME: cross_validation.SUMMARY}


def find_command(name: str) -> Command:
    if name == cross_validation.NAME:
        return cross_validation.command()
    if name not in (commands := _declared()):
        word = name.partition("=")[0]  # a value may be a secret
        raise unknown("command", word, command_summaries())
    return commands[name]


def _declared() -> dict[str, Command]:
    """Only each task's module `settings` is imported. A whole task would keep --help waiting."""
    of_tasks = [
        replace(command, task=task)
        for task in registry.TASKS
        for command in import_module(f"evalspark.tasks.{task}.settings").COMMANDS
    ]
    of_runs = (runs.merge_command(of_tasks), runs.SHOW, runs.SHIFTS, runs.APPLY)
    return {command.name: command for command in (*of_tasks, *of_runs)}
