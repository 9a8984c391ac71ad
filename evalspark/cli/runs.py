"""The commands that start from stored runs. `spark` is None on the local engine."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import evalspark as es
from evalspark.core.errors import InputError, listing, unknown
from evalspark.io.sources.addresses import shown_address
from evalspark.settings import acting
from evalspark.settings import job as o
from evalspark.settings import kinds as k
from evalspark.settings.command import Command, StoredRun
from evalspark.settings.option import Option, Settings, required
from evalspark.settings.shared import SCRATCH
from evalspark.tasks.shifts import settings as shifts

_REPORTS = Option(
    "reports", k.TEXT, "REPORTS", "the folder of stored runs", positional=True, template=True
)
_RUNS = (
    required(_REPORTS),
    Option(
        "runs",
        k.NAMES,
        "ID",
        "run ids or patterns, such as '2026-12-*' (default: all)",
        template=True,
    ),
    Option("first", k.TEXT, "ID", "leave out the run ids that sort before this", template=True),
    Option("last", k.TEXT, "ID", "leave out the run ids that sort after this", template=True),
)
_STORE = (
    _REPORTS,
    Option("table", k.TEXT, "PREFIX", "catalog tables, instead of a folder", excludes=("reports",)),
)
_SHOWN = (
    *_STORE,
    Option("run_id", k.TEXT, "ID", "the run to show", template=True, excludes=("latest",)),
    Option("latest", k.SWITCH, "", "show the newest run, rather than trends over all"),
)

SHOW = Command(
    "show",
    "a stored run, or trends over a folder of runs, in the terminal or as a page",
    "reports --latest --html report.html",
    job_options={
        "report": _SHOWN,
        "comparison": o.COMPARING,
        "output": (o.ORDER, *o.RESULTS),
        "running": o.RUNNING,
    },
)
SHIFTS = Command(
    "shifts",
    "since when, and in which slices, a metric of stored runs has changed",
    "reports/daily --min-change 0.01 --require 'ongoing_shifts == 0'",
    shifts.SETTINGS,
    job_options={"runs": _STORE, "output": (*o.STORE, *o.RESULTS), "running": o.RUNNING},
)
APPLY = Command(
    "apply",
    "write new rows with their calibrated score and decision, from a stored binary run",
    "reports --run-id 2026-12 --input new.parquet --output decided.parquet",
    job_options={
        "report": (_REPORTS, *acting.REPORT),
        "new columns": acting.NEW_COLUMNS,
        "source": o.SOURCE,
        "CSV input": o.CSV,
        "output": acting.OUTPUT,
        "running": o.RUNNING,
    },
)


def named_store(command: Command, settings: Settings) -> StoredRun:
    store = StoredRun(settings.get("reports"), settings.get("table"))
    if (store.path is None) == (store.table is None):
        raise InputError(
            f"evalspark {command.name} needs either a folder of reports or --table PREFIX."
        )
    return store


def merge_command(evaluations: Sequence[Command]) -> Command:
    """Besides its own options, it takes those with which these commands' reports are remade."""
    changes = {
        setting.name: setting
        for command in reversed(evaluations)  # of two with one name, the first task's stays
        for setting in command.settings
        if setting.merge == "replaceable"
    }
    return Command(
        "merge",
        "one report from several stored runs, or one run with other costs",
        "reports/daily --runs '2026-12-*' --output reports/monthly --run-id 2026-12",
        (*changes.values(), SCRATCH),
        job_options={
            "runs": _RUNS,
            "comparison": o.COMPARING,
            "output": (*o.STORE, o.ORDER, *o.RESULTS),
            "running": o.RUNNING,
        },
    )


def chosen(stored: Sequence[str], settings: Settings) -> list[str]:
    """The run ids that --runs, --first and --last pick."""
    picked: list[str] = []
    for pattern in settings.get("runs", ["*"]):
        matches = [pattern] if pattern in stored else [r for r in stored if fnmatchcase(r, pattern)]
        if not matches:
            raise unknown("complete run", pattern, stored)
        if twice := [run for run in matches if run in picked]:
            raise InputError(f"--runs names the run {twice[0]!r} twice. Name each run once.")
        picked += matches
    within = [r for r in picked if settings.get("first", r) <= r <= settings.get("last", r)]
    if not within:
        raise InputError(
            f"No run id sorts from --first to --last. Available: {listing(sorted(picked))}."
        )
    return sorted(within)


def read(spark: Any, run: StoredRun) -> "es.Report":
    return es.read_report(spark, run.path, run.run_id, table=run.table)


def merged(spark: Any, settings: Settings, arguments: Settings) -> "es.Report":
    from evalspark.io.store.opening import open_store
    from evalspark.report.report import result_of, with_result

    path = settings["reports"]
    stored = [run.run_id for run in open_store(spark, path).runs()]
    if not stored:
        raise InputError(f"There is no complete run in {path}. Name the folder given as --output.")
    run_ids = chosen(stored, settings)
    report = es.merge_runs(spark, path, run_ids, **arguments)
    source = {"reports": shown_address(path), "runs": run_ids}
    return with_result(report, result_of(report).with_settings({"source": source}))


def shown(spark: Any, settings: Settings) -> "es.Report | str":
    """One run, or the text of the trends, whose page is then written here."""
    from evalspark.io.store.opening import open_store
    from evalspark.report import display

    run = StoredRun(settings.get("reports"), settings.get("table"), settings.get("run_id"))
    of_one_run = ("table", "run_id", "latest", "require", "json", "excel", o.ORDER.key)
    if any(map(settings.get, (*of_one_run, *(option.key for option in o.COMPARING)))):
        return read(spark, run)
    store = open_store(spark, run.path)
    if len(store.runs()) < 2:
        return read(spark, run)
    lines = [display.trends_text(store), "", "For one run, pass --latest or --run-id ID."]
    if "html" in settings:
        if cover := [option.flag for option in o.COVER[1:] if option.key in settings]:
            raise InputError(f"{cover[0]} is for one run's page. Add --latest or --run-id ID.")
        display.trends_html(store, settings["html"], settings.get("title"))
        lines.append(f"Page: {settings['html']}")
    return "\n".join(lines)
