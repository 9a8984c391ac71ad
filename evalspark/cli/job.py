"""The course of a job: refuse what is bound to fail, evaluate, check, publish, summarise."""

import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import evalspark as es
from evalspark import registry
from evalspark.cli import applying, backfill, console, cross_validation, environment, results, runs
from evalspark.cli.console import Progress
from evalspark.cli.engine import source_of, spark_if_needed
from evalspark.cli.publishing import Publishing
from evalspark.core.errors import EvaluationWarning, InputError
from evalspark.core.info import CATEGORY_ORDER, PERIOD
from evalspark.driver import checked_definitions
from evalspark.io.sources.addresses import shown_address
from evalspark.io.sources.source import Source
from evalspark.io.store.manifest import checked_tags
from evalspark.io.store.opening import open_store
from evalspark.render import markup, workbook
from evalspark.render.page import checked_cover
from evalspark.report.ordering import require_orderable
from evalspark.report.report import ADDED_TABLES, Report
from evalspark.report.requirements import validate
from evalspark.settings.command import Call, Command, StoredRun
from evalspark.settings.job import COVER
from evalspark.settings.option import Settings
from evalspark.settings.setting import arguments_from_flags


def run(command: Command, settings: Settings) -> int:
    """Returns the exit status: 0, or 3 if a check failed."""
    shown = runs.named_store(command, settings) if command is runs.SHOW else None
    checked_tags(settings.get("tags"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", EvaluationWarning)  # the summary ends with them
        if not settings.get("verbose"):
            warnings.filterwarnings("ignore", category=FutureWarning, module="pyspark")
        if command is runs.APPLY:
            return applying.run(settings)
        job = _Job(settings, shown)
        if command.task:
            return job.evaluate(command.call(command.task, settings), command)
        if command.name == cross_validation.NAME:
            return job.cross_validate()
        if command is runs.SHIFTS:
            return job.find_shifts(command)
        return job.show(shown) if shown else job.merge(command)


def _table_names() -> set[str]:
    """Before the scan there is no report to ask for its tables, so these stand for all of them."""
    tasks = filter(None, map(registry.find, (*registry.TASKS, *registry.OF_REPORTS)))
    declared = (name for task in tasks for name in (*task.tables, *task.states))
    return {*declared, *cross_validation.TABLES, *ADDED_TABLES}


def _slicings(settings: Settings) -> list[Sequence[str]]:
    """Those of the report that the gates will see."""
    by = list(settings.get("by", ()))
    if "time" in settings and not settings.get("run_per_period"):
        by += [[PERIOD], *([*columns, PERIOD] for columns in by)]
    return by


class _Job:
    def __init__(self, settings: Settings, shown: StoredRun | None) -> None:
        self.settings = settings
        self.progress = Progress(animate=not settings.get("verbose"))
        self.publishing = Publishing(settings, self.progress, shown)
        self.comparing, self.requirements = self.publishing.comparing, self.publishing.requirements
        if shown is None:
            self.comparing.require_for_gates()

    def evaluate(self, call: Call, command: Command) -> int:
        source, slicings = source_of(self.settings), _slicings(self.settings)
        if task := registry.find(call.task):  # before Spark starts
            checked_definitions(task, call.arguments.get("metrics"))
        validate(
            self.requirements, call.task, call.sql_metrics, models=call.models, slicings=slicings
        )
        require_orderable(self.settings.get(CATEGORY_ORDER, {}), call, slicings)
        function = registry.function(call.task, command.function)
        accepted = [setting.name for setting in command.settings]
        per_period, run_id = self.publishing.per_period, self.publishing.run_id
        # A reference may be an earlier run in the job's own output.
        outputs = {output.place for output in self.publishing.outputs}
        elsewhere = [run for run in call.reports.values() if run.place not in outputs]
        sources = [source, *(each for each in call.arguments.values() if isinstance(each, Source))]
        with self._session(sources, elsewhere) as spark:
            self.comparing.require_fit(call, slicings, None if per_period else run_id)
            references = {name: runs.read(spark, run) for name, run in call.reports.items()}
            for name, run in call.reports.items():
                if run.place in outputs and references[name].run_id == run_id:
                    raise InputError(
                        f"The run {run_id!r} is the job's {name}, and the job would replace it. "
                        "Choose another --run-id, or another run to read."
                    )
            arguments = {
                **(backfill.defaults(self.settings, accepted) if per_period else {}),
                **call.arguments,
                **references,
                "engine": "local" if spark is None else "spark",
                "route": self.settings.get("route", "auto"),
            }
            return self._publish(partial(function, source, **arguments), "exact" in accepted)

    def cross_validate(self) -> int:
        pipelines = cross_validation.named(self.settings["pipeline"])
        arguments = cross_validation.arguments(self.settings)
        source, need = source_of(self.settings), "cross-validate fits Spark ML pipelines"
        if self.settings.get("route") == "direct":
            raise InputError(f"--route direct cannot run this job, because {need}. Leave it out.")
        slicings = [*self.settings.get("by", ()), ["fold"]]
        call = Call(arguments["task"], arguments, models=list(pipelines))
        validate(self.requirements, call.task, models=call.models, slicings=slicings)
        with self._session(
            [source], [StoredRun(path) for path in pipelines.values()], need
        ) as spark:
            self.comparing.require_fit(call, slicings, self.publishing.run_id)
            evaluate = partial(
                cross_validation.validated, spark, source, pipelines, self.progress, **arguments
            )
            return self._publish(evaluate, refinable=True)

    def merge(self, command: Command) -> int:
        arguments = arguments_from_flags(command.settings, self.settings)
        with self._session([], [StoredRun(self.settings["reports"])]) as spark:
            with self.progress.step("merging"):
                report = self._ordered(runs.merged(spark, self.settings, arguments))
            return self.publishing.publish(report, self.publishing.runs_of(report))

    def find_shifts(self, command: Command) -> int:
        store = runs.named_store(command, self.settings)
        arguments = arguments_from_flags(command.settings, self.settings)
        validate(self.requirements, command.name)
        if any(output.is_at(store) for output in self.publishing.outputs):
            raise InputError(
                "The report of shifts would lie among the runs that it searches, and could replace "
                "one. Give it a place of its own, such as --output reports/shifts."
            )
        with self._session([], [store]) as spark:
            with self.progress.step("searching"):
                report = es.find_shifts(store.path, table=store.table, spark=spark, **arguments)
            return self.publishing.publish(report, self.publishing.runs_of(report))

    def show(self, store: StoredRun) -> int:
        with self._session([], [store]) as spark:
            with self.progress.step("reading"):
                shown = runs.shown(spark, self.settings)
            if isinstance(shown, str):
                results.tell(self.settings, shown)
                return 0
            report = self.comparing.applied(self._ordered(shown), shown.run_id, {})
            if "changes" not in report.tables:
                self.comparing.require_for_gates()
            outcome = self.publishing.checked({"": report})
            outcome.run_id = shown.run_id
            place = shown_address(str(store.path or store.table))
            outcome.places = [f"Report: {place}, run {shown.run_id}"]
            return self.publishing.conclude(report, outcome)

    @contextmanager
    def _session(
        self, sources: Sequence[Source], read: Sequence[StoredRun], need: str | None = None
    ) -> Iterator[Any]:
        """The Spark session, or None on the local engine, once the outputs are known to be free.

        read: what the job reads besides its sources. need: why the command itself needs Spark.
        """
        if "html" in self.settings:
            markup.require("The HTML page", *markup.PAGE_LIBRARIES)
        if "excel" in self.settings:
            workbook.check_target(self.settings["excel"])
        checked_cover(*(self.settings.get(option.key) for option in COVER))
        stores = [*read, *self.publishing.outputs, *filter(None, [self.comparing.store])]
        files = [path for source in sources for path in source.paths]
        inputs = [*files, *(run.path for run in read if run.path)]
        with spark_if_needed(self.settings, sources, stores, need, self.progress) as spark:
            self._open_stores(spark, inputs)
            yield spark

    def _open_stores(self, spark: Any, inputs: list[str]) -> None:
        run_id, mode = self.publishing.run_id, self.publishing.mode
        if self.publishing.per_period:  # only the scan will tell the ids
            run_id, mode = backfill.run_id(self.settings, "0"), "overwrite"
        for output in self.publishing.outputs:
            store = open_store(spark, output.path, output.table)
            store.check_target(run_id, mode, inputs, _table_names())
            if output.table and environment.is_submitted():
                from evalspark.io.sources.reader import NO_METASTORE, has_no_metastore

                if has_no_metastore(spark):
                    note = f"evalspark: the tables will end with the job. {NO_METASTORE}"
                    console.write(note, sys.stderr)
        self.comparing.open(spark)

    def _ordered(self, report: Report) -> Report:
        order = self.settings.get(CATEGORY_ORDER)
        return report.order_categories(order) if order else report

    def _publish(self, evaluate: Callable[..., Report], refinable: bool) -> int:
        """If `refinable`, it evaluates again with `exact` when a check is within an error bound."""
        with self.progress.step("evaluating"):
            report = self._ordered(evaluate())
            made = self.publishing.runs_of(report)
        if refinable and not self.settings.get("exact") and self.publishing.is_undecided(made):
            report.unpersist()
            with self.progress.step("evaluating exactly, because a check is too close to call"):
                report = self._ordered(evaluate(exact=True))
                made = self.publishing.runs_of(report)
        return self.publishing.publish(report, made)
