"""The settings of a multiclass evaluation, and its command."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from evalspark.core import arguments
from evalspark.settings import kinds as k
from evalspark.settings import shared
from evalspark.settings.classes import CLASSES, PROBABILITIES, require_an_output
from evalspark.settings.command import Command
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.setting import Options, Setting

MAX_CLASSES = 2_000


def _known_classes(options: Options) -> dict[str, Any]:
    """The `classes`, or else the names of the columns that hold one class's probability each."""
    probabilities = options["probabilities"]
    by_model = probabilities.values() if isinstance(probabilities, Mapping) else [probabilities]
    named = (names for names in by_model if isinstance(names, list | tuple) and len(names) > 1)
    return {"classes": options["classes"] or next(named, ())}


SETTINGS = shared.with_shared(
    replace(shared.BINARY_LABEL, role="class_columns"),
    replace(shared.PREDICTION, role="class_columns", required=False, names_models=False),
    PROBABILITIES,
    replace(CLASSES, role=_known_classes),
    Setting(
        "top_k",
        k.WHOLES,
        "K",
        "report the accuracy among the K most probable classes",
        canonical=lambda values: list(values or ()),
    ),
    Setting(
        "max_classes",
        k.WHOLE,
        "N",
        "refuse more classes than this",
        default=MAX_CLASSES,
        check=partial(arguments.whole_number, low=2),
        stored="never",
    ),
    shared.BASELINE,
    shared.EXACT,
    shared.TOLERANCE,
    SQL_METRICS,
)

COMMANDS = (
    Command(
        "multiclass",
        "confusion matrix and per-class metrics, from predicted classes or probabilities",
        "--input scored.parquet --label topic --prediction guess",
        SETTINGS,
        require=partial(require_an_output, "multiclass"),
    ),
)
