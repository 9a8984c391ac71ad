"""What every evaluation returns."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from evalspark import registry
from evalspark.acting.calibrators import Calibrator
from evalspark.acting.decision import Decision
from evalspark.core import lookup
from evalspark.core.errors import InputError, listing, unknown, warn
from evalspark.core.info import ReportInfo
from evalspark.core.lookup import Where
from evalspark.core.result import Result
from evalspark.core.table import Table
from evalspark.engines.state import Engine
from evalspark.io.frames import FrameKind, to_pandas
from evalspark.io.store.opening import open_store
from evalspark.render import plots, workbook
from evalspark.render.page import checked_cover, notebook_html, to_html
from evalspark.render.text import one_line
from evalspark.report import export, periods
from evalspark.report.changes import Names
from evalspark.report.checks import CheckResult, appended, run_checks
from evalspark.report.compare import compared
from evalspark.report.compare_slices import slices_compared
from evalspark.report.display import content_of, view_of
from evalspark.report.ordering import in_category_order, with_input_orders, with_stated_orders
from evalspark.task import Acting

if TYPE_CHECKING:
    import pandas as pd

ADDED_TABLES = {
    "checks": "a call of check()",
    "changes": "a call of compare() or compare_slices()",
    "mix": "a call of compare(), with a slicing that both reports have",
}
"""The tables that a report of any task may gain, and what asks for each."""


class Report:
    """Metrics and tables for each model and slice. Make one with an `evaluate_*` function.

    Each table is an attribute (`report.lift`) and an entry of `report.tables`. It is a frame of
    the input's kind: Spark, pandas, Polars or Arrow. For a path on the local engine it is pandas.

    >>> import evalspark as es
    >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
    >>> report
    <Report binary, 4,454 rows; roc_auc: logit 0.830>
    >>> len(report.lift)
    10
    """

    def __init__(
        self, result: Result, frames: FrameKind, release: Callable[[], None] | None = None
    ) -> None:
        self._result = result
        self._frames = frames
        self._release = release
        self._handed_out: dict[Table, Any] = {}
        self.run_id = result.run_id

    @property
    def task(self) -> str:
        return self._result.info.task

    @property
    def models(self) -> list[str]:
        return list(self._result.info.models)

    @property
    def settings(self) -> dict[str, Any]:
        return self._result.info.to_json()["settings"]

    @property
    def warnings(self) -> list[str]:
        return list(self._result.info.warnings)

    @property
    def engine(self) -> str:
        """The engine that counted the rows: "spark" or "local"."""
        return self._result.info.engine

    @property
    def route(self) -> str | None:
        """How Spark read the rows, "direct" or "sql". None if Spark read none."""
        return self._result.info.route

    @property
    def kernel(self) -> str | None:
        """What counted the rows: "numba" or "numpy". None if Spark's own aggregate did."""
        return self._result.info.kernel

    @property
    def tables(self) -> Mapping[str, Any]:
        return _Tables(lambda: list(self._result.tables), self._frame)

    @property
    def selected(self) -> list[str]:
        """The features that `select_features` chose."""
        if "selected" not in self._result.info.settings:
            raise AttributeError
        return list(self._result.info.settings["selected"])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return self._frame(name, AttributeError)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._result.tables]

    def to_arrow(self, table: str) -> pa.Table:
        """One whole table in memory, as Arrow, whichever engine made the report.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.to_arrow("lift").num_rows
        10
        """
        return self._table(table, InputError).collect()

    def to_pandas(self, table: str) -> "pd.DataFrame":
        """One whole table in memory, as a pandas frame, whichever engine made the report.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> len(report.to_pandas("lift"))
        10
        """
        return to_pandas(self.to_arrow(table))

    def metric(
        self, name: str, model: str | None = None, where: Where | None = None
    ) -> float | None:
        """One value, or None where it is undefined; the `metrics` table then says why.

        `where={"region": "north"}` picks a slice; without it the value is the overall one.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> round(report.metric("roc_auc"), 2)
        0.83
        """
        model = lookup.pick_model(self._result.info, model)
        values = lookup.slice_values(self._result, model, where)
        if name not in values:
            raise unknown("metric", name, values)
        return values[name]

    def summary(self) -> "pd.DataFrame":
        """A pandas frame with a row per model and slice, and a column per metric.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit", by="records")
        >>> list(report.summary()["records"])
        [None, 'no', 'yes']
        """
        return export.wide(self._result)

    def to_dict(self, where: Where | None = None) -> dict[str, float]:
        """One slice's finite values, flat. `to_mlflow` logs them, under names that it allows.

        Keys are metric names, or "model.metric" when there are several models.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.to_dict()["rows"]
        4454.0
        """
        return export.flat(self._result, where)

    def check(self, requirements: str | Sequence[str], *, append: bool = False) -> CheckResult:
        """Test requirements such as "roc_auc >= 0.75", and make the outcome the `checks` table.

        `append=True` keeps the table's rows for other requirements. The result that is returned is
        about these requirements alone.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.check(["roc_auc >= 0.75", "rows > 1000"]).passed
        True
        """
        table, failures, undecided = run_checks(self._result, requirements)
        for sentence in undecided:
            warn(f"Undecided: {sentence} Evaluate the rows with exact=True to decide it.")
        earlier = self._result.tables.get("checks") if append else None
        self._result = self._result.with_tables(checks=appended(earlier, table))
        return CheckResult(not failures, failures, undecided, table, self._frames)

    def compare(
        self, reference: "Report", *, metrics: Names = None, name: str | None = None
    ) -> "Report":
        """This report with a table `changes`, which holds each metric against the reference's.

        `reference` is a report of the same task and settings, on other rows. With slices, a table
        `mix` says how much of a proportion's change comes from their shares. A change of the
        AUC is split into what the new scores explain and the rest. `metrics` keeps only some. Gates
        then take names such as "roc_auc.change" and "roc_auc.unexplained". `name` is what the
        page and the summary call the reference; by default its run id, period or source.

        >>> import evalspark as es
        >>> rows = es.load_credit()
        >>> old = es.evaluate_binary(rows[rows.fold <= 2], "label", "logit", by="records")
        >>> new = es.evaluate_binary(rows[rows.fold > 2], "label", "logit", by="records")
        >>> new.compare(old).check("roc_auc.change.ci_high >= 0 on every slice").passed
        True
        """
        theirs = result_of(reference, "reference")
        return with_result(self, compared(self._result, theirs, metrics, name))

    def compare_slices(
        self, by: str | Sequence[str], reference: Any = None, *, metrics: Names = None
    ) -> "Report":
        """This report with a table `changes`, which holds each slice of `by` against a reference.

        `reference` is a value of that column, or one for each column. Without it, each slice is
        held against all the other rows. Gates then take names such as "selection_rate.ratio".

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit", by="job")
        >>> groups = report.compare_slices("job", reference="fixed")
        >>> groups.check("selection_rate.ratio >= 0.8 on every slice").passed
        True
        """
        return with_result(self, slices_compared(self._result, by, reference, metrics))

    def calibrator(
        self, method: str = "isotonic", model: str | None = None, *, where: Where | None = None
    ) -> Calibrator:
        """The map from a binary model's score to a probability, fitted on this report's rows.

        `method` is "isotonic", "platt" or "beta". `where` fits it on one slice alone.

        >>> import evalspark as es
        >>> rows = es.load_credit().assign(low=lambda rows: rows.logit / 2)
        >>> calibrator = es.evaluate_binary(rows, "label", "low").calibrator("beta")
        >>> round(float(calibrator.apply(rows).calibrated.sum() / rows.label.sum()), 3)
        1.0
        """
        return acting_on(self._result).calibrator(view_of(self._result, model, where), method)

    def decision(
        self, at: str | None = None, model: str | None = None, *, where: Where | None = None
    ) -> Decision:
        """The rule that selects the rows whose score reaches one of a binary report's cut-offs.

        `at` is an operating point, such as "fpr=0.01", or the best threshold for "max_profit",
        "best_f1", "best_accuracy" or "ks". By default it is the cut-off that the page names.
        `where` takes the threshold from one slice alone.

        >>> import evalspark as es
        >>> rows = es.load_credit()
        >>> report = es.evaluate_binary(rows, "label", "logit", at="top=500")
        >>> int(report.decision().apply(rows).selected.sum())
        500
        """
        return acting_on(self._result).decision(view_of(self._result, model, where), at)

    def order_categories(self, order: Mapping[str, Sequence[Any]]) -> "Report":
        """This report with the categories of some columns in a stated order, everywhere.

        A column that is ordered in pandas, Polars or Arrow needs no call of this. Categories that
        are not listed come last.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit", by="records")
        >>> list(report.order_categories({"records": ["yes", "no"]}).summary()["records"])
        [None, 'yes', 'no']
        """
        return with_result(self, with_stated_orders(self._result, order))

    def split_periods(self) -> dict[str, "Report"]:
        """For a report with `time=`, each period's own report, by ids such as "2026-12-25".

        >>> import evalspark as es
        >>> rows = es.load_credit().assign(day=lambda rows: "2026-12-0" + rows.fold.astype(str))
        >>> list(es.evaluate_binary(rows, "label", "logit", time="day").split_periods())
        ['2026-12-01', '2026-12-02', '2026-12-03', '2026-12-04', '2026-12-05']
        """
        parts = periods.split(self._result)
        return {name: Report(part, self._frames) for name, part in parts.items()}

    def write(
        self,
        path: "str | os.PathLike[str]",
        run_id: str = "default",
        mode: str = "error",
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the report as Parquet under `path`. `mode="overwrite"` replaces this run alone.

        `tags`, such as the model's version, are stored with the run and come back in its history.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.write("reports", run_id="2026-12-25", mode="overwrite", tags={"version": 7})
        """
        self._result = open_store(self._frames.spark, path).write(self._result, run_id, mode, tags)

    def write_table(
        self,
        prefix: str,
        run_id: str = "default",
        mode: str = "error",
        tags: Mapping[str, Any] | None = None,
    ) -> None:
        """Store the report in catalog tables named after `prefix`, such as "db.churn".

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> _ = spark.sql("CREATE DATABASE IF NOT EXISTS credit")
        >>> report.write_table("credit.logit", run_id="2026-12-25", mode="overwrite")
        """
        store = open_store(self._frames.spark, table=prefix)
        self._result = store.write(self._result, run_id, mode, tags)

    def plot(
        self,
        kind: str,
        model: str | None = None,
        where: Where | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Any:
        """Draw one plot and return its matplotlib axes. Needs `evalspark[plot]`.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> axes = report.plot("roc")
        """
        return plots.plot(content_of(self._result), kind, model, where, ax, options)

    def to_html(
        self,
        path: "str | os.PathLike[str] | None" = None,
        *,
        title: str | None = None,
        notes: str | Sequence[str] | None = None,
        currency: str | None = None,
    ) -> str:
        """The report as one self-contained page, written to `path` if one is given.

        `title` is its heading, `notes` are paragraphs under that, and `currency` is the sign or
        code of its sums of money.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> page = report.to_html("report.html", title="Credit risk")
        """
        return to_html(content_of(self._result), path, checked_cover(title, notes, currency))

    def to_excel(
        self,
        path: "str | os.PathLike[str]",
        *,
        title: str | None = None,
        notes: str | Sequence[str] | None = None,
        currency: str | None = None,
        tables: str | Sequence[str] | None = None,
    ) -> None:
        """Write a workbook with a summary, charts and the tables. Needs `evalspark[excel]`.

        `tables` names those that get a sheet. The other keywords are those of `to_html`.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.to_excel("report.xlsx", tables=["metrics", "lift"])
        """
        cover = checked_cover(title, notes, currency)
        states = task.states if (task := registry.find(self.task)) else ()
        workbook.to_excel(content_of(self._result), path, cover, tables, states)

    def to_mlflow(
        self,
        *,
        prefix: str = "",
        where: Where | None = None,
        page: bool = True,
        title: str | None = None,
        notes: str | Sequence[str] | None = None,
        currency: str | None = None,
    ) -> None:
        """Log the report to the active MLflow run. Needs `evalspark[mlflow]`.

        `prefix` starts each name, and `where` picks the slice whose metrics are logged. The last
        three keywords are those of `to_html`, for the page, which `page=False` leaves out.

        >>> import mlflow
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> with mlflow.start_run() as run:
        ...     report.to_mlflow(prefix="test_", page=False)
        >>> round(mlflow.get_run(run.info.run_id).data.metrics["test_roc_auc"], 2)
        0.83
        """
        make_page = partial(self.to_html, title=title, notes=notes, currency=currency)
        export.to_mlflow(self._result, prefix, where, make_page if page else None)

    def unpersist(self) -> None:
        """Free what a large report keeps on the cluster. Do not use the report afterwards.

        >>> import evalspark as es
        >>> report = es.evaluate_binary(es.load_credit(), "label", "logit")
        >>> report.unpersist()
        """
        if self._release:
            self._release()

    def _repr_html_(self) -> str | None:
        return notebook_html(content_of(self._result))

    def __repr__(self) -> str:
        return one_line(content_of(self._result))

    def _table(self, name: str, error: type[Exception]) -> Table:
        if name in self._result.tables:
            return self._result.tables[name]
        task = registry.find(self.task)
        needs = {**ADDED_TABLES, **(task.optional_tables if task else {})}
        hint = f" It needs {needs[name]}." if name in needs else ""
        raise error(f"{unknown('table', name, self._result.tables)}{hint}")

    def _frame(self, name: str, error: type[Exception] = KeyError) -> Any:
        table = self._table(name, error)
        if self._frames.spark is None:  # a fresh frame, since the caller may change it
            return self._frames.of(table)
        if table not in self._handed_out:
            self._handed_out[table] = self._frames.of(table)
        return self._handed_out[table]


class _Tables(Mapping[str, Any]):
    """Makes a frame of a table only when it is asked for."""

    def __init__(self, names: Callable[[], list[str]], frame: Callable[[str], Any]) -> None:
        self._names, self._frame = names, frame

    def __getitem__(self, name: str) -> Any:
        return self._frame(name)

    def __contains__(self, name: object) -> bool:
        return name in self._names()

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __repr__(self) -> str:
        return f"<tables {listing(self)}>"


def new_report(
    engine: Engine,
    info: ReportInfo,
    tables: Mapping[str, Table],
    input_orders: Mapping[str, list[str]] | None = None,
) -> Report:
    """The report of an evaluation or a merge, whose warnings are given here.

    `input_orders` has the categories of the input's ordered columns.
    """
    for text in info.warnings:
        warn(text)
    result = with_input_orders(
        Result(replace(info, engine=engine.name), tables), input_orders or {}
    )
    return Report(in_category_order(result), engine.frames, engine.release)


def result_of(report: object, role: str = "report") -> Result:
    """The result behind a report, for the rest of the package. `role` names a user's argument."""
    if not isinstance(report, Report):
        raise InputError(
            f"{role} must be a report, but it is {type(report).__name__}. "
            "Open a stored one with read_report(path)."
        )
    return report._result


def acting_on(result: Result) -> Acting:
    task = registry.find(result.info.task)
    if task is None or task.acting is None:
        raise InputError(
            f"Calibrators and decisions come from binary reports, but this is a {result.info.task} "
            "report. Evaluate the score against a label with two values."
        )
    return task.acting


def frames_of(report: Report) -> FrameKind:
    return report._frames


def with_result(report: Report, result: Result) -> Report:
    """A report of another result, in the same kind of frame and holding the same resources."""
    return Report(result, report._frames, report._release)
