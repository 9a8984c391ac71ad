"""The settings of a regression evaluation, and its command."""

from typing import Any

from evalspark.core import arguments
from evalspark.core.errors import InputError
from evalspark.settings import kinds, shared
from evalspark.settings.command import Command
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.setting import Setting


def _checked_power(name: str, value: Any) -> float:
    if 0 < (power := arguments.number(name, value)) < 1:
        raise InputError(
            f"No Tweedie distribution has a power between 0 and 1, but {name} is {value!r}. Take 1 "
            "for counts, 2 for amounts above 0, or one in between for amounts that are often 0."
        )
    return power


SETTINGS = shared.with_shared(
    shared.NUMERIC_LABEL,
    shared.PREDICTION,
    shared.column("exposure", "the label is a total over this exposure, and the prediction a rate"),
    Setting(
        "tweedie_power",
        kinds.NUMBER,
        "POWER",
        "also measure the Tweedie deviance of this power: 1 is Poisson, 2 gamma",
        check=_checked_power,
    ),
    shared.BASELINE,
    shared.EXACT,
    SQL_METRICS,
)

COMMANDS = (
    Command(
        "regression",
        "errors of numeric predictions",
        "--input scored.parquet --label price --prediction estimate",
        SETTINGS,
    ),
)
