"""The settings of the tasks whose models choose among named classes."""

from functools import partial
from typing import Any

from evalspark.core.errors import InputError
from evalspark.settings import kinds as k
from evalspark.settings.option import Settings
from evalspark.settings.setting import Setting


def _checked_classes(name: str, classes: Any) -> list[Any]:
    if isinstance(classes, str) or not hasattr(classes, "__iter__"):
        raise InputError(f"{name} must be a list, but it is {classes!r}.")
    return list(classes)


def columns_from_flags(name: str, job: Settings) -> Any:
    """A single name is that of a vector or an array."""

    def columns(names: list[str]) -> str | list[str]:
        return names[0] if len(names) == 1 else names

    stated = job.get(name)
    if isinstance(stated, dict):
        return {model: columns(names) for model, names in stated.items()} or None
    return columns(stated) if stated else None


def require_an_output(command: str, job: Settings) -> None:
    if not (job.get("prediction") or job.get("probabilities")):
        raise InputError(f"evalspark {command} needs --prediction, --probabilities or both.")


PROBABILITIES = Setting(
    "probabilities",
    k.per_model(k.NAMES),
    "[MODEL=]COLUMN",
    "a vector or array column, or a column per class; for several models, MODEL=A,B,C",
    role="numbers",
    from_flags=partial(columns_from_flags, "probabilities"),
)
CLASSES = Setting(
    "classes",
    k.NAMES,
    "CLASS",
    "the classes, in the order of the probabilities",
    check=_checked_classes,
    defines_metrics=True,
)
