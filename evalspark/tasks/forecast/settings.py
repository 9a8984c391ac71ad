"""The settings of a forecast evaluation, and its command."""

from dataclasses import replace
from functools import partial
from typing import Any

from evalspark.core.arguments import whole_number
from evalspark.core.errors import InputError
from evalspark.settings import kinds as k
from evalspark.settings import shared
from evalspark.settings.command import Command
from evalspark.settings.metrics import SQL_METRICS
from evalspark.settings.option import Option, Settings
from evalspark.settings.setting import Setting, finding, first
from evalspark.tasks.forecast.levels import checked_quantiles

_LEVELS = replace(
    k.PAIRS, expected="LEVEL=COLUMN pairs", argparse={"nargs": "+", "action": "extend"}
)
_HISTORY_FLAGS = (
    Option(
        "history",
        k.TEXTS,
        "PATH",
        "the training rows, for mase and rmsse; read as --input is",
        template=True,
        excludes=("history_table",),
    ),
    Option("history_table", k.TEXT, "NAME", "or their table", template=True),
    Option(
        "history_where", k.TEXT, "CONDITION", "keep only these rows of the history", is_sql=True
    ),
)


def _history_from_flags(job: Settings) -> Any:
    from evalspark.io.sources.source import Source

    paths, table, where = (job.get(option.key) for option in _HISTORY_FLAGS)
    if paths and table:
        raise InputError("Give either --history or --history-table.")
    if paths:
        return replace(shared.files_beside(job, paths), where=where, parameters=_parameters(job))
    if table:
        connection = ("jdbc", "options", "options_env") if "jdbc" in job else ()
        reading = {name: job[name] for name in connection if name in job}
        return Source(table=table, where=where, parameters=_parameters(job), **reading)
    if where:
        raise InputError("--history-where needs --history PATH or --history-table NAME.")
    return None


def _parameters(job: Settings) -> dict[str, Any]:
    return job.get("parameters", {})


SETTINGS = shared.with_shared(
    replace(shared.NUMERIC_LABEL, help="the actual value"),
    replace(
        shared.PREDICTION,
        help="the point forecasts, a column per model (default: the 0.5 quantile)",
        required=False,
        names_models=False,
    ),
    Setting(
        "quantiles",
        _LEVELS,
        "[MODEL:]LEVEL=COLUMN",
        "such as 0.1=q10 0.9=q90 (default: the columns named like MODEL-lo-80)",
        check=checked_quantiles,
        role="numbers",
        stored="never",
    ),
    shared.columns(
        "series",
        "what the rows of one series share",
        "clusters",
        canonical=lambda names: names and [*map(shared.column_name, names)],
    ),
    shared.column(
        "horizon",
        "how many steps ahead each forecast was made (default: the steps since the history)",
        defines_metrics=False,
    ),
    Setting("history", flags=_HISTORY_FLAGS, from_flags=_history_from_flags, stored="never"),
    shared.column(
        "order",
        "the time column of the history (default: --time)",
        lambda options: {"features": options.get("order_of_forecasts")},
        defines_metrics=False,
        merge=first,
    ),
    Setting(
        "season",
        k.WHOLE,
        "N",
        "the lag of the naive forecast that scales mase and rmsse (default: 1)",
        default=1,
        check=partial(whole_number, low=1),
    ),
    Setting(
        "worst",
        k.WHOLE,
        "N",
        "how many of the worst series to list in each slice (default: 20)",
        default=20,
        check=partial(whole_number, low=0, high=2**31 - 1),
        merge="replaceable",
    ),
    shared.BASELINE,
    replace(shared.CLUSTER, help="rows that share these are not independent (default: --series)"),
    SQL_METRICS,
    finding("levels", words="the levels of the quantiles"),
    finding("has_point", words="whether there is a point forecast"),
    finding("has_history", words="whether there is a history"),
    finding("derives_horizon", words="whether the horizon counts from the history's end"),
    finding("cluster_nouns", stored="if set", merge=first),
)

COMMANDS = (
    Command(
        "forecast",
        "point and quantile forecasts of many series",
        "--input forecasts.parquet --label sold --quantiles 0.1=q10 0.5=q50 0.9=q90 --series item",
        SETTINGS,
    ),
)
