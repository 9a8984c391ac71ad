"""The settings of a multilabel evaluation, and its command."""

from dataclasses import replace
from functools import partial
from typing import Any

from evalspark.core import arguments
from evalspark.core.errors import InputError
from evalspark.settings import kinds as k
from evalspark.settings import shared
from evalspark.settings.classes import CLASSES, PROBABILITIES, columns_from_flags, require_an_output
from evalspark.settings.command import Command
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.setting import Role, Setting, finding

THRESHOLD = 0.5
_KEEPS_SPELLING: Role = "clusters"  # as a class, the cell "1,0" would be taken for the number 1


def _checked_separator(name: str, value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise InputError(f"{name} must be the text between two names, but it is {value!r}.")
    return value


def _label_names(label: Any) -> Any:
    return (
        [*map(shared.column_name, label)] if isinstance(label, list) else shared.column_name(label)
    )


SETTINGS = shared.with_shared(
    shared.columns(
        "label",
        "the true classes: a column of arrays or of lists as text, or a 0/1 column per class",
        _KEEPS_SPELLING,
        required=True,
        from_flags=partial(columns_from_flags, "label"),
        defines_metrics=True,
        canonical=_label_names,
    ),
    Setting(
        "prediction",
        k.per_model(k.NAMES),
        "[MODEL=]COLUMN",
        "the predicted classes, in the same forms; for several models with a column per class, "
        "MODEL=A,B,C",
        role=_KEEPS_SPELLING,
        from_flags=partial(columns_from_flags, "prediction"),
        stored="never",
    ),
    PROBABILITIES,
    replace(CLASSES, help="all classes, in the order of any columns or vectors"),
    Setting(
        "threshold",
        k.NUMBER,
        "SCORE",
        "without a prediction, the lowest probability that predicts a class (default: 0.5)",
        default=THRESHOLD,
        check=arguments.number,
        per_model=True,
    ),
    Setting(
        "separator",
        k.TEXT,
        "TEXT",
        "what stands between the names in a column of text (default: any of , ; |)",
        check=_checked_separator,
        heading="columns",
        stored="never",
    ),
    finding("class_count", merge=max, words="the number of classes"),
    shared.BASELINE,
    shared.EXACT,
    shared.TOLERANCE,
    SQL_METRICS,
)

COMMANDS = (
    Command(
        "multilabel",
        "sets of classes, such as tags, from predicted sets or a probability per class",
        "--input scored.parquet --label tags --prediction guessed_tags",
        SETTINGS,
        require=partial(require_an_output, "multilabel"),
    ),
)
