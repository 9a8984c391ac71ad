"""The settings that several tasks have."""

from collections.abc import Collection
from dataclasses import fields, replace
from functools import partial
from typing import Any

from evalspark.core import arguments
from evalspark.core.info import MAX_SLICES as MAX_SLICES
from evalspark.core.info import PERIOD_UNITS
from evalspark.core.time_formats import stated_format
from evalspark.core.zones import canonical_zone
from evalspark.settings import kinds as k
from evalspark.settings.command import StoredRun
from evalspark.settings.option import Option, Settings
from evalspark.settings.setting import Options, Role, Setting, choice, finding, first

MOST_GROUPS = 1_000
MOST_BANDS = 200
OVERALL_TOLERANCE, SLICE_TOLERANCE = 1e-4, 1e-3


def column_name(name: Any) -> Any:
    """Columns are found whatever their letter case, and with or without backticks."""
    return name.lower().replace("`", "") if isinstance(name, str) else name


def column(name: str, help: str, role: Any = "numbers", **declaration: Any) -> Setting:
    """A setting that names one column, on which all the metrics depend."""
    declaration = {"defines_metrics": True, "canonical": column_name, **declaration}
    return Setting(name, k.TEXT, "COLUMN", help, role=role, **declaration)


def columns(name: str, help: str, role: Role | Any, **declaration: Any) -> Setting:
    """A setting that lists columns."""
    return Setting(name, k.NAMES, "COLUMN", help, role=role, **declaration)


def _class_name(value: Any) -> str | None:
    from evalspark.inputs.labels import is_usual_positive, label_word  # loads NumPy

    return None if is_usual_positive(value) else label_word(value)


def _period_unit(name: str, value: Any) -> str:
    return arguments.one_of(name, value.lower() if isinstance(value, str) else value, PERIOD_UNITS)


def _time_format(name: str, value: Any) -> str:
    stated_format(name, value)
    return value


def empty_rows_role(options: Options, counts_missing: bool) -> dict[str, str]:
    """Where missing values are what is measured, only the user knows what an empty row is."""
    return {"empty_rows": options.get("empty_rows") or ("ask" if counts_missing else "skip")}


def _if_all_agree(values: list[Any]) -> Any:
    return values[0] if len(set(values)) == 1 else None


def _loosest(tolerances: list[float | None]) -> float | None:
    loosest = max(value or OVERALL_TOLERANCE for value in tolerances)
    return None if None in tolerances and loosest <= OVERALL_TOLERANCE else loosest


BINARY_LABEL = column("label", "the true outcome", "label", required=True)
NUMERIC_LABEL = replace(BINARY_LABEL, role="numbers")
POSITIVE = Setting(
    "positive",
    k.TEXT,
    "VALUE",
    "the positive label, unless it is 1, true or yes",
    role="positive",
    defines_metrics=True,
    canonical=_class_name,
)
_MODELS: dict[str, Any] = {"required": True, "names_models": True, "stored": "never"}
SCORE = columns("score", "the scores, a column per model", "numbers", **_MODELS)
PREDICTION = columns("prediction", "the predictions, a column per model", "numbers", **_MODELS)
BASELINE = Setting(
    "baseline",
    k.TEXT,
    "MODEL",
    "compare the other models with this one",
    merge=_if_all_agree,
    canonical=column_name,
)
DIRECTION = choice(
    "direction",
    ("higher", "lower"),
    "which scores come first (default: higher)",
    per_model=True,
    defines_metrics=True,
)
GROUPS = Setting(
    "groups",
    k.WHOLE,
    "N",
    "equal groups of rows, from the top score down (default: 10)",
    default=10,
    check=partial(arguments.whole_number, low=1, high=MOST_GROUPS),
    merge="replaceable",
)
BANDS = Setting(
    "bands",
    k.NUMBERS,
    "EDGE",
    "fixed score edges",
    check=partial(arguments.increasing, most=MOST_BANDS),
)
EXACT = Setting(
    "exact",
    k.SWITCH,
    help="exact at any size (default: up to 1,000,000 rows)",
    check=partial(arguments.one_of, choices=(None, True, False)),
    merge=lambda values: False,
)
TOLERANCE = Setting(
    "tolerance",
    k.NUMBER,
    "BOUND",
    "the largest error bound of an AUC",
    check=arguments.share,
    merge=_loosest,
)

WEIGHT = column("weight", "sampling weights")
FREQUENCY = column(
    "frequency",
    "how many identical rows each row stands for",
    stored="if set",
    merge=first,  # the state is that of the repeated rows
    defines_metrics=False,
)
CLUSTER = columns(
    "cluster",
    "rows that share these values are not independent, such as those of one user",
    "clusters",
    canonical=lambda names: names and [*map(column_name, names)],
    words="cluster=",
)
BY = Setting(
    "by",
    k.SLICINGS,
    "COLUMN",
    "slice by these columns; repeat for another slicing",
    role="texts",
    stored="never",
)
_OF_PERIODS: dict[str, Any] = {"stored": "if set", "defines_metrics": True, "heading": "columns"}
PERIODS = (
    column(
        "time",
        "dates or timestamps, to slice by period too",
        "time",
        stored="if set",
        merge=first,
        defines_metrics=False,
    ),
    choice(
        "period",
        PERIOD_UNITS,
        "the length of a period (default: day)",
        default=None,
        check=_period_unit,
        words="the periods",
        **_OF_PERIODS,
    ),
    Setting(
        "timezone",
        k.TEXT,
        "ZONE",
        "whose clocks start the periods (default: the session's)",
        canonical=canonical_zone,
        only_with="period",
        words="the periods' timezone",
        **_OF_PERIODS,
    ),
    Setting(
        "time_format",
        k.TEXT,
        "FORMAT",
        "how text spells the times, as in '%d/%m/%Y' (default: from the column)",
        check=_time_format,
        heading="columns",
        stored="if set",
        merge=first,
    ),
)
INVALID = choice(
    "invalid",
    ("error", "drop"),
    "for a row with a missing value: stop (default), or leave it out and count it",
    heading="columns",
)
EMPTY_ROWS = choice(
    "empty_rows",
    ("keep", "skip"),
    "for rows of bare separators in CSV (default: skip, but stop where missing values are counted)",
    default=None,
    role=lambda options: empty_rows_role(options, options["invalid"] == "drop"),
    heading="columns",
    stored="never",
)
SLICE_LIMIT = Setting(
    "max_slices",
    k.WHOLE,
    "N",
    "refuse more slices than this",
    default=MAX_SLICES,
    check=partial(arguments.whole_number, low=1),
    takes_none=True,
    stored="never",
)
SCRATCH = Setting(
    "scratch", k.TEXT, "PATH", "a folder for large tables, if Spark may not cache", stored="never"
)
# A job has flags of its own for these two, as it must know them before it starts an engine.
_ENGINE = (Setting("engine", stored="never"), Setting("route", default="auto", stored="never"))
_OF_EVERY_TASK = (
    WEIGHT,
    FREQUENCY,
    CLUSTER,
    BY,
    *PERIODS,
    INVALID,
    EMPTY_ROWS,
    SLICE_LIMIT,
    SCRATCH,
    *_ENGINE,
)


def with_shared(*settings: Setting, without: Collection[str] = ()) -> tuple[Setting, ...]:
    """A task's settings, and those that the driver handles for every task.

    A task may restate one of the latter, or name it in `without` if it makes no sense there.
    The other settings of periods go with "time".
    """
    stated = {*without, *(setting.name for setting in settings)}
    if "time" in without:
        stated |= {setting.name for setting in PERIODS}
    return (*settings, *(setting for setting in _OF_EVERY_TASK if setting.name not in stated))


REFERENCE_RUN = finding("reference_run_id", merge=_if_all_agree)
REFERENCE_CLUSTER = finding("reference_cluster", words="the reference's cluster=")
REFERENCE_FINGERPRINT = finding("reference_fingerprint")
HAS_REFERENCE = finding("has_reference")


def reference_flags(report: str, excludes: tuple[str, ...] = ()) -> tuple[Option, ...]:
    """The flags that name a stored report to hold the rows against."""
    folder, run = f"the folder of a stored {report}", "the reference's run (default: the newest)"
    others = ("reference", *excludes)
    return (
        Option("reference", k.TEXT, "PATH", folder, template=True, excludes=excludes),
        Option("reference_table", k.TEXT, "PREFIX", "or its catalog tables", excludes=others),
        Option("reference_run", k.TEXT, "ID", run, template=True),
    )


def files_beside(job: Settings, paths: list[str]) -> Any:
    """The source of a job's second input, whose files are read as those of --input are."""
    from evalspark.io.sources.source import Source

    which_rows = ("input", "table", "sql", "views", "jdbc", "where")
    how = [field.name for field in fields(Source) if field.name not in which_rows]
    reading = {name: job[name] for name in how if name in job and "input" in job}
    return Source(input=paths, **reading)


def stored_reference(job: Settings) -> StoredRun:
    return StoredRun(job.get("reference"), job.get("reference_table"), job.get("reference_run"))
