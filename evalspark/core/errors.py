"""The error and the warning that users see, and the wording they share."""

import inspect
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """The data or an argument cannot be evaluated. The message gives the cause and the fix.

    >>> try:
    ...     es.evaluate_binary(es.load_credit(), label="label", score="logti")
    ... except es.InputError as error:
    ...     print(error)
    There is no score column 'logti'. Did you mean 'logit'? ...
    """


class NoRowsError(InputError):
    """The input is empty, or `invalid="drop"` left nothing. A stream skips such a batch.

    >>> try:
    ...     es.evaluate_binary(es.load_credit()[:0], label="label", score="logit")
    ... except es.NoRowsError as error:
    ...     print(error)
    The input has no rows. ...
    """


class EvaluationWarning(UserWarning):
    """The report was made, but something in it deserves a second look.

    The text is also kept in `report.warnings`. A filter turns such warnings into errors:

    >>> import warnings
    >>> loans = es.load_credit()
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", es.EvaluationWarning)
    ...     es.evaluate_binary(loans, label="label", score="logit", direction="lower")
    Traceback (most recent call last):
    evalspark.core.errors.EvaluationWarning: The AUC of 'logit' is 0.170, clearly under 0.5. ...
    """


def warn(text: str) -> None:
    """Give an `EvaluationWarning` at the line of the user's call, outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("evalspark."):
        level, frame = level + 1, frame.f_back
    warnings.warn(text, EvaluationWarning, stacklevel=level)


@contextmanager
def prefixed(prefix: str) -> Iterator[None]:
    """Start the message of any `InputError` with this."""
    try:
        yield
    except InputError as error:
        if not prefix:
            raise
        raise InputError(f"{prefix}{error}") from None


def listing(values: Iterable[object], most: int = 30) -> str:
    """Quote values for a message, cutting a long list short."""
    items = [repr(value) for value in values]
    rest = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest if items else "none"


def unknown(kind: str, name: object, choices: Iterable[object]) -> InputError:
    """The error for a name that is not among the choices, suggesting the nearest."""
    options = list(choices)
    by_text = {str(option).lower(): option for option in options}
    nearest = get_close_matches(str(name).lower(), by_text, n=1)
    hint = f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""
    return InputError(f"There is no {kind} {name!r}.{hint} Available: {listing(options)}.")


def library(module: str, purpose: str, package: str | None = None) -> ModuleType:
    """Import an optional library, or fail with the command that installs its `package`."""
    try:
        return import_module(module)
    except ImportError as error:
        install = f"pip install {package or module}"
        raise InputError(
            f"{purpose} needs {module}, which this Python cannot import ({error}). Install it "
            f"(with Spark, on the driver only): {install}. In a notebook: %{install}."
        ) from None


def changed_input() -> InputError:
    return InputError(
        "The input is not deterministic: two scans of it gave different counts. It may use rand(), "
        "sample() or limit(), or its source changed meanwhile. Write it to Parquet, and evaluate "
        "that."
    )
