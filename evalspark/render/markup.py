"""The template engine, the optional libraries that it needs, and writing a page to a file."""

import os
import re
from collections.abc import Callable
from functools import cache
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from evalspark.core.errors import InputError
from evalspark.core.files import save
from evalspark.core.version import VERSION
from evalspark.render import svg
from evalspark.render.formats import Abridged

PAGE_LIBRARIES = ("jinja2", "matplotlib")
INSTALL = "pip install matplotlib jinja2"
_PACKAGE = "evalspark.render"
_LONGEST_UNBROKEN = len("0.812 to 0.843)")

PathLike = str | os.PathLike[str]


def missing(*names: str) -> list[str]:
    absent = []
    for name in names:
        try:
            import_module(name)
        except ImportError:
            absent.append(name)
    return absent


def require(purpose: str, *names: str) -> None:
    if absent := missing(*names):
        raise InputError(
            f"{purpose} needs {' and '.join(absent)}, which this Python does not have. "
            f"Install it (with Spark, on the driver only): {INSTALL}. In a notebook: %{INSTALL}."
        )


def publish(make_page: Callable[[], str], path: PathLike | None) -> str:
    """Make a page, and write it to `path` if there is one. A bad path is refused first."""
    require("The HTML page", *PAGE_LIBRARIES)
    if path is None:
        return make_page()
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise InputError(
            f"The page's path must be a file name such as 'report.html', not {path!r}."
        )
    advice = "Give a local path, or upload the text that to_html() returns."
    file = local_file(path, "page", "report.html", advice)
    page = make_page()
    save(page.encode("utf-8", "backslashreplace"), file, "page", "Choose another path.")
    return page


def render(template: str, **values: Any) -> Any:
    """Markup, in which every value is escaped unless it is itself the result of this function."""
    from markupsafe import Markup

    return Markup(_environment().get_template(template).render(**values))


def _with_breaks(figure: str) -> Any:
    """A table's figure, marked where a narrow screen may break its interval onto a new line."""
    from markupsafe import Markup

    value, bracket, interval = figure.partition(" (")
    if bracket:
        text = _with_breaks(interval) if len(interval) > _LONGEST_UNBROKEN else interval
        return Markup("%s <small>(%s</small>") % (value, text)
    low, to, high = figure.partition(" to ")
    return Markup("%s <span>to %s</span>") % (low, high) if to else figure


@cache
def _environment() -> Any:
    import jinja2

    def source(name: str) -> str:
        package, _, file = name.rpartition("/")  # a task's own file comes with its package
        folder = resources.files(package) if package else resources.files(_PACKAGE) / "templates"
        text = (folder / file).read_text("utf-8")
        return re.sub(r"(?m)^ +", "", text)  # indentation would be repeated for every slice

    environment = jinja2.Environment(
        loader=jinja2.FunctionLoader(source),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["with_breaks"] = _with_breaks
    environment.tests["abridged"] = lambda text: isinstance(text, Abridged)
    environment.globals.update(layout=svg.layout, grid_size=svg.GRID, version=VERSION)
    return environment


def local_file(path: PathLike, what: str, example: str, advice: str) -> Path:
    """The file for a page or a workbook. A folder is refused, and so is a URL, with `advice`."""
    if re.match(r"[a-zA-Z][\w+.-]+:/", os.fspath(path)):
        raise InputError(
            f"The {what} is written to the driver's own disk, so {os.fspath(path)!r} cannot be its "
            f"path. {advice}"
        )
    file = Path(path).expanduser()
    if os.path.isdir(file):
        raise InputError(f"{str(file)!r} is a folder. Give a file name, such as {example!r}.")
    return file
