"""`evalspark apply`: write new rows with their calibrated score and decision, from a stored run."""

import warnings
from dataclasses import asdict
from typing import Any

from evalspark.acting.calibrators import Calibrator
from evalspark.acting.decision import Decision
from evalspark.acting.writing import RowCounts, Rules, write_locally
from evalspark.cli import results, runs
from evalspark.cli.console import Progress
from evalspark.cli.engine import source_of, spark_if_needed
from evalspark.core.errors import EvaluationWarning, InputError
from evalspark.io.output import Output
from evalspark.io.sources.addresses import shown_address
from evalspark.render import formats as f
from evalspark.render.text import wrap
from evalspark.report.report import Report
from evalspark.settings.command import StoredRun
from evalspark.settings.option import Settings

_MOST_OUTSIDE = 0.1


def run(settings: Settings) -> int:
    stored = StoredRun(
        settings.get("reports"), settings.get("report_table"), settings.get("run_id")
    )
    if (stored.path is None) == (stored.table is None):
        raise InputError(
            "evalspark apply needs either a folder of reports or --report-table PREFIX. For "
            f"example: evalspark apply {runs.APPLY.example}"
        )
    _require_new_columns(settings)
    source, progress = source_of(settings), Progress(animate=not settings.get("verbose"))
    output = Output.of(settings)
    output.refuse_overlap("an input", source.paths)
    output.refuse_overlap("the stored reports", [stored.path])
    output.refuse_overlap("a file of the job", [settings.get(key) for key in ("config", "json")])
    stores = [stored, StoredRun(output.path, output.table)]
    with spark_if_needed(settings, [source], stores, output.why_spark, progress) as spark:
        with progress.step("reading the report"):
            report = runs.read(spark, stored)
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always", EvaluationWarning)
                rules = _rules(report, settings)
        remarks = [str(each.message) for each in caught if each.category is EvaluationWarning]
        with progress.step("writing the rows"):
            if spark is None:
                counts, of_input = write_locally(source, rules, output)
            else:
                from evalspark.acting.spark import write_on_spark

                counts, of_input = write_on_spark(spark, source, rules, output)
    remarks += of_input
    if counts.outside_fitted_range > _MOST_OUTSIDE * counts.rows:
        remarks.append(
            f"{f.percent(counts.outside_fitted_range / counts.rows)} of the scores lie beyond "
            "those that the calibrator was fitted on. Check that they come from the same model."
        )
    results.write_json(settings, _outcome(report, rules, counts, output, remarks, spark))
    place = f"{shown_address(str(stored.path or stored.table))}, run {report.run_id}"
    lines = [*_summary(rules, counts), *(f"Warning: {text}" for text in remarks)]
    places = ["", f"Report: {place}", f"Rows: {output}"]
    results.tell(settings, "\n".join([*(wrap(line, "  ") for line in lines), *places]))
    return 0


def _new_names(settings: Settings) -> tuple[str | None, str | None]:
    """Those of the calibrated score and of the decision, if each is asked for."""
    calibrated = settings.get("calibrated_name", Calibrator.default_name)
    selected = settings.get("selected_name", Decision.default_name)
    return (
        None if settings.get("method") == "none" else calibrated,
        None if settings.get("at") == "none" else selected,
    )


def _require_new_columns(settings: Settings) -> None:
    names = [name.lower() for name in _new_names(settings) if name]
    if not names:
        raise InputError("With --method none and --at none there is nothing to add. Leave one out.")
    if len(set(names)) < len(names):
        raise InputError("--calibrated-name and --selected-name must name different columns.")


def _rules(report: Report, settings: Settings) -> Rules:
    calibrated, selected = _new_names(settings)
    model, method = settings.get("model"), settings.get("method", "isotonic")
    if model is None and len(report.models) > 1:
        raise InputError(
            f"The run has several models. Pass --model with one of {', '.join(report.models)}."
        )
    by_name: dict[str, Calibrator | Decision] = {}
    if calibrated:
        by_name[calibrated] = report.calibrator(method, model)
    if selected:
        by_name[selected] = report.decision(settings.get("at"), model)
    return Rules(by_name, settings.get("score"))


def _summary(rules: Rules, counts: RowCounts) -> list[str]:
    lines = [f"Wrote {f.plural(counts.rows, 'row')}, from the scores of {rules.column.model}."]
    for name, rule in rules.by_name.items():
        if isinstance(rule, Calibrator):
            outside = f.plural(counts.outside_fitted_range, "score")
            lines.append(f"* {name}: {rule.description}. Beyond them: {outside}.")
        else:
            share = f.percent(counts.selected / counts.rows)
            chosen = f"{f.plural(counts.selected, 'row')} ({share})"
            lines.append(f"* {name}: {rule.rule}, the cut-off for {rule.at}. That is {chosen}.")
    if counts.without_score:
        without = f.plural(counts.without_score, "row has", "rows have")
        lines.append(f"* {without} no score, and so null in the new columns.")
    return lines


def _outcome(
    report: Report, rules: Rules, counts: RowCounts, output: Output, remarks: list[str], spark: Any
) -> dict[str, Any]:
    def sql(rule: Calibrator | Decision) -> str:
        return rule.sql if rules.stated_score is None else rule.sql_for(rules.stated_score)

    return {
        "status": "passed",
        "exit_status": 0,
        "engine": "local" if spark is None else "spark",
        "run_id": report.run_id,
        "model": rules.column.model,
        "output": output.path and shown_address(output.path),
        "output_table": output.table,
        **asdict(counts),
        "sql": {name: sql(rule) for name, rule in rules.by_name.items()},
        "warnings": remarks,
    }
