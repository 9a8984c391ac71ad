"""The settings of a drift evaluation, and its command."""

from dataclasses import replace
from typing import Any

from evalspark.core.arguments import column_list, spelled
from evalspark.core.errors import InputError
from evalspark.settings import kinds as k
from evalspark.settings import shared
from evalspark.settings.command import Command
from evalspark.settings.option import Option, Settings
from evalspark.settings.setting import Options, Setting, finding, first

_FILES = Option(
    "reference_input", k.TEXTS, "PATH", "or files, which are read as --input is", template=True
)


def _reference_from_flags(job: Settings) -> Any:
    stored = shared.stored_reference(job)
    if sum(map(bool, (stored.path, stored.table, job.get(_FILES.key)))) > 1:
        raise InputError("Give only one of --reference, --reference-table and --reference-input.")
    if stored.path or stored.table:
        return stored
    if stored.run_id:
        raise InputError("--reference-run needs --reference PATH or --reference-table PREFIX.")
    return shared.files_beside(job, job[_FILES.key]) if _FILES.key in job else None


def _measures(options: Options) -> dict[str, Any]:
    codes = options["categorical"]
    return {"features": [name for name in options["columns"] if spelled(name, codes) not in codes]}


def _checked_limit(name: str, value: Any) -> Any:
    return value if value == "auto" else shared.SLICE_LIMIT.checked(value)


SETTINGS = shared.with_shared(
    shared.columns(
        "columns",
        "those to compare (default: all that both sides have)",
        _measures,
        check=column_list,
        stored="never",
    ),
    shared.columns(
        "categorical",
        "numbers that are codes, to compare as categories",
        "class_columns",
        default=(),
        check=column_list,
        canonical=sorted,
    ),
    shared.columns(
        "ids",
        "ids, of which only the missing share is compared",
        None,
        check=column_list,
        heading="columns",
        merge=first,
    ),
    replace(shared.EXACT, help="an exact ks at any size (default: up to 2,000,000 values)"),
    Setting(
        "reference",
        flags=(*shared.reference_flags("drift report", excludes=(_FILES.key,)), _FILES),
        from_flags=_reference_from_flags,
        stored="never",
    ),
    replace(shared.EMPTY_ROWS, role=lambda options: shared.empty_rows_role(options, True)),
    replace(shared.SLICE_LIMIT, default="auto", check=_checked_limit),
    shared.HAS_REFERENCE,
    shared.REFERENCE_RUN,
    shared.REFERENCE_FINGERPRINT,
    shared.REFERENCE_CLUSTER,
    finding("reference_weight", merge=first),
    finding("reference_kinds", merge=first),
    finding("kinds", words="the types of the columns"),
    finding("id_columns", merge=lambda runs: sorted({n for names in runs for n in names or ()})),
    finding("reference_id_columns", merge=first),
    finding("stated_ids", words="ids"),
)

COMMANDS = (
    Command(
        "drift",
        "how far any columns have moved from a reference; needs no labels or scores",
        "--input today.parquet --reference-input training.parquet --require 'shifted == 0'",
        SETTINGS,
    ),
)
