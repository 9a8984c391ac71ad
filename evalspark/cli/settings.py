"""The settings of one job: the TOML file's, overridden by the flags."""

import re
import sys
import unicodedata
from collections.abc import Mapping
from typing import Any

from evalspark.core.errors import InputError, listing, unknown
from evalspark.io.sources import paths
from evalspark.io.sources.source import parameter_names
from evalspark.io.sources.text import decode
from evalspark.settings.command import Command
from evalspark.settings.job import PERIOD_FIELD
from evalspark.settings.option import Option, Settings

_PLACEHOLDER = re.compile(r"\{([A-Za-z_]\w*)\}")


def resolve(command: Command, flags: Mapping[str, Any]) -> Settings:
    """Only the settings that were given; the library's functions hold the defaults."""
    known = command.options
    path = flags.get("config")
    settings = _from_file(command, path) if path is not None else {}
    for option in known.values():
        for other in option.excludes:
            for key, excluded in ((option.key, other), (other, option.key)):
                if key in flags:
                    settings.pop(excluded, None)
    for key, words in flags.items():
        if key in known:
            option = known[key]
            value = _converted(option, option.kind.from_flag, words, option.flag)
            if key == "parameters":
                value = _keeping_text(value, words, settings.get(key, {}))
            settings[key] = {**settings.get(key, {}), **value} if option.kind.merges else value
    lacking = [o.flag for o in known.values() if o.required and not settings.get(o.key)]
    if lacking:
        raise InputError(
            f"evalspark {command.name} needs {' and '.join(lacking)}, on the command line or in a "
            f"--config file. For example: evalspark {command.name} {command.example}"
        )
    if "password_env" in settings:
        variables = settings.get("options_env", {})
        settings["options_env"] = {**variables, "password": settings.pop("password_env")}
    return {**_with_parameters(command, settings), **({"config": path} if path else {})}


def _from_file(command: Command, path: str) -> Settings:
    known = command.options
    settings = {}
    for name, value in _load(path).items():
        key = name.replace("-", "_")
        if key not in known:
            raise InputError(f"{path}: {unknown(f'{command.name} setting', name, known)}")
        settings[key] = _converted(known[key], known[key].kind.from_file, value, f"{path}: {name}")
    return settings


def _load(path: str) -> dict[str, Any]:
    # Imported here, because a Python 3.10 cluster that is given flags alone may lack tomli.
    try:
        if sys.version_info >= (3, 11):
            import tomllib
        else:
            import tomli as tomllib
    except ImportError:
        raise InputError("On Python 3.10, --config needs `pip install tomli`.") from None
    try:
        with open(path, "rb") as file:
            text = re.sub(r"\r\n?", "\n", decode(file.read()))
        return tomllib.loads(text)
    except FileNotFoundError:
        if not paths.is_plain_local(path):
            raise InputError(
                f"The settings file {path} must be on the driver's disk. Ship it with "
                "spark-submit --files, and pass its bare name."
            ) from None
        raise paths.not_found(path, "settings file") from None
    except OSError as error:
        raise InputError(f"The settings file {path} cannot be read: {error.strerror}.") from None
    except InputError as error:
        raise InputError(f"The settings file {path} cannot be read. {error}") from None
    except tomllib.TOMLDecodeError as error:
        hint = _hint(text, str(error))
        raise InputError(f"{path} is not valid TOML: {error}. {hint}") from None


def _hint(text: str, error: str) -> str:
    """The likely cause of a syntax error. The line is not quoted: it could hold a secret."""
    place = re.search(r"at line (\d+), column (\d+)", error)
    rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :] if place else ""
    if rest.startswith("```"):
        return "Remove the lines of backticks around the settings."
    if not rest[:1].isascii() and not rest[0].isalnum():
        name = unicodedata.name(rest[0], repr(rest[0])).lower()
        return f"A {name} stands there, as from a word processor. Type a plain space or quote."
    if re.match(r"(?i)(true|false|yes|no)\b", rest):
        return "Write true or false in lower case, and put quotes around text."
    return "Text needs quotes, and a Windows path 'single' ones."


def _converted(option: Option, convert: Any, value: Any, where: str) -> Any:
    try:
        return convert(value)
    except ValueError:
        shown = value[0] if isinstance(value, list) and len(value) == 1 else value
        actual = "" if option.kind.merges else f", but it is {shown!r}"  # pairs may hold a secret
        raise InputError(f"{where} must be {option.kind.expected}{actual}.") from None


def _keeping_text(values: Settings, words: list[str], in_file: Settings) -> Settings:
    """A parameter that the file gives as text stays text when a flag overrides it."""
    typed = dict(word.split("=", 1) for word in words)
    return {
        name: typed[name] if type(in_file.get(name)) is str and type(value) is not str else value
        for name, value in values.items()
    }


def _with_parameters(command: Command, settings: Settings) -> Settings:
    """Fill {name} in paths and run ids, and refuse a parameter that nothing uses."""
    parameters = settings.get("parameters", {})
    in_sql = ["sql", "where", *(key for key, option in command.options.items() if option.is_sql)]
    used = {name for key in in_sql for name in parameter_names(settings.get(key))}
    for_each_period = settings.get("run_id") if settings.get("run_per_period") else None

    def substitute(match: re.Match[str]) -> str:
        if match[0] == PERIOD_FIELD and match.string == for_each_period:
            return match[0]
        if match[1] not in parameters:
            raise InputError(
                f"{match[0]} in {match.string!r} has no value. Pass --param {match[1]}=VALUE."
            )
        used.add(match[1])
        return str(parameters[match[1]])

    def fill(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: fill(item) for name, item in value.items()}
        if isinstance(value, list):
            return [fill(item) for item in value]
        return _PLACEHOLDER.sub(substitute, value)

    templates = {key for key, option in command.options.items() if option.template}
    filled = {key: fill(value) if key in templates else value for key, value in settings.items()}
    if unused := set(parameters) - used:
        name = min(unused)
        raise InputError(
            f"Nothing uses the parameter {name!r}. Write :{name} in the condition or query, or "
            f"{{{name}}} in a path or run id. In use: {listing(sorted(used))}. (In TOML, every "
            "line below [parameters] is a parameter.)"
        )
    return filled
