"""The settings of a binary evaluation, and its command."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from evalspark.binary_metrics.points import checked_points
from evalspark.core import arguments
from evalspark.core.errors import InputError
from evalspark.settings import kinds as k
from evalspark.settings import shared
from evalspark.settings.command import Command
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.profit import PROFIT
from evalspark.settings.setting import Setting, finding, first


def _checked_depths(name: str, value: Any) -> tuple[float, ...]:
    depths = arguments.increasing(name, value, shared.MOST_GROUPS)
    return tuple(arguments.share("Each of depths", depth) for depth in depths)


def _checked_bands(name: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {model: shared.BANDS.checked(edges) for model, edges in value.items()}
    return shared.BANDS.checked(value)


def _checked_value(name: str, value: Any) -> Any:
    if not (arguments.is_expression(value) or (isinstance(value, str) and value)):
        raise InputError(
            f"{name} must be the name of a column of amounts or an expression, but it is {value!r}."
        )
    return value


SETTINGS = shared.with_shared(
    shared.BINARY_LABEL,
    shared.SCORE,
    shared.POSITIVE,
    Setting(
        "threshold",
        k.NUMBER,
        "SCORE",
        "positive means score >= threshold (default: 0.5 for probabilities)",
        check=arguments.number,
        per_model=True,
        stored_as="stated_threshold",
        canonical=lambda value: 0.5 if value is None else value,  # 0.5 is a cut, stated or not
    ),
    replace(shared.DIRECTION, help="which scores mean positive (default: higher)"),
    shared.BASELINE,
    replace(shared.GROUPS, excludes=("depths",)),
    Setting(
        "depths",
        k.NUMBERS,
        "SHARE",
        "the ends of the groups instead, such as 0.01 0.1 1",
        check=_checked_depths,
        merge="replaceable",
    ),
    Setting(
        "bands",
        k.per_model(k.NUMBERS),
        "[MODEL=]EDGE",
        "fixed score edges; for each model its own, MODEL=A,B,C",
        check=_checked_bands,
    ),
    shared.column(
        "grade", "rating grades, to test the rate of each", "texts", defines_metrics=False
    ),
    PROFIT,
    Setting(
        "at",
        k.NAMES,
        "POINT",
        "operating points: top=500 depth=0.1 fpr=0.01 precision=0.8 recall=0.9 threshold=0.3",
        check=lambda name, at: [point.name for point in checked_points(at)] or None,
        merge="replaceable",
    ),
    Setting(
        "value",
        k.TEXT,
        "COLUMN",
        "amounts: the lift table shows those of the positives",
        check=_checked_value,
        role="numbers",
    ),
    Setting("max_fpr", k.NUMBER, "RATE", "where the partial AUC ends", check=arguments.share),
    Setting(
        "points",
        k.WHOLE,
        "N",
        "rows to keep of each curve",
        check=partial(arguments.whole_number, low=2, high=1_000_000),
    ),
    shared.EXACT,
    shared.TOLERANCE,
    finding("amounts", default=(), words="the profit's columns"),
    finding("float32", per_model=True, words="whether the score is float32"),
    finding("probability", default=True, per_model=True, merge=first),
    finding("rare", default=False, merge=first),
    finding("positive_first", stored="if set", merge=first),
    finding("score_columns", stored="if set", merge=first),
    SQL_METRICS,
)

COMMANDS = (
    Command(
        "binary",
        "ROC, lift, cumulative response and profit of scores against a two-class label",
        "--input scored.parquet --label responded --score p --by region --output reports",
        SETTINGS,
    ),
)
