"""Hand out-of-fold predictions to the task's own evaluation, whose arguments are checked first."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from evalspark import registry
from evalspark.core.arguments import one_of
from evalspark.core.errors import EvaluationWarning, InputError, listing, unknown
from evalspark.core.expressions import column, constant, number, vector_of, where
from evalspark.core.info import OVERALL
from evalspark.core.metric import named
from evalspark.core.schemas import METRICS
from evalspark.core.tuning import Predicted, TuningSpec
from evalspark.inference.paired import COMPARISON
from evalspark.inputs.slices import Slices, slicings_of
from evalspark.report.report import Report, result_of
from evalspark.settings.setting import checked_options
from evalspark.task import Task
from evalspark.validation.folds import TrainingData
from evalspark.validation.frame import FOLD, Frame
from evalspark.validation.scoreboard import FOLDS, RANKING

_CHECKED_EARLY = ("weight", "invalid", "scratch", "positive", "cluster")
_CHANCE = "_evalspark_chance"


def tunable_tasks() -> list[tuple[Task, TuningSpec]]:
    """The tasks for which models can be fitted."""
    return [(task, task.tuning) for task in registry.all_tasks() if task.tuning]


def tunable_task(name: Any) -> tuple[Task, TuningSpec]:
    by_name = {task.name: (task, tuning) for task, tuning in tunable_tasks()}
    return by_name[one_of("task", name, list(by_name))]


def direction(task: str, metric: Any) -> str:
    """Whether a "higher" or a "lower" value is better."""
    ranking = {name: each for name, each in registry.declared(task).items() if each.better}
    declared = named(ranking, metric) if isinstance(metric, str) else None
    if declared is None or declared.better is None:
        raise unknown("ranking metric", metric, ranking)
    return declared.better


def measured(task: str, metric: str) -> str:
    """What is computed for one model: for `recall_difference@fpr=0.01`, `recall@fpr=0.01`."""
    base, sign, point = metric.partition("@")
    declared = registry.declared(task).get(base)
    return declared.difference_of + sign + point if declared and declared.difference_of else metric


class FoldEvaluation:
    """The call that evaluates the predictions, sliced by fold as well as by the caller's `by`."""

    def __init__(self, frame: Frame, task: str, label: str, by: Any, options: Mapping[str, Any]):
        declared, tuning = tunable_task(task)
        supplied = {"label", "engine", "route", *tuning.outputs, *tuning.supplied}
        accepted = {each.name for each in declared.settings if each.is_argument} - supplied
        if options.get("frequency") is not None:
            raise InputError(
                "Cross-validation takes no frequency: a model would learn from each row once, and "
                "the cases of one row would all share a fold. Repeat each row that many times, and "
                "give each an id to pass as key=."
            )
        for name in options:
            if name not in accepted:
                raise unknown(f"{task} setting", name, sorted(accepted))
        checked_options(declared.settings, options)
        if FOLD in (str(name).lower() for name in (label, options["weight"])):
            raise InputError("Cross-validation adds a column 'fold'. Rename the label or weight.")
        slices = Slices(frame.with_values({FOLD: constant(0)}).dataset(by), by)
        taken = {*FOLDS.names, *RANKING.names} - {*METRICS.names, *COMPARISON.names}
        if clashes := [name for name in slices.by_columns if name.lower() in taken]:
            raise InputError(
                f"The tables of cross-validation have columns named {listing(clashes)}. "
                "Rename the by column."
            )
        self.task, self.tuning, self.label, self.options = task, tuning, label, options
        self.slicings = [[FOLD], *slicings_of(by)]

    def require(self, metric: str) -> None:
        """Refuse a metric, or the difference in one, that would be undefined on any rows."""
        self.tuning.require(measured(self.task, metric), self.options)

    def is_difference(self, metric: str) -> bool:
        return measured(self.task, metric) != metric

    def rehearse(self, training: TrainingData, models: Sequence[str], metric: str) -> None:
        """Evaluate a few made-up predictions, so that a mistake shows before hours of fitting."""
        if set(self.options) <= set(_CHECKED_EARLY) and metric == self.tuning.default_metric:
            return
        classes = training.classes
        made_up = {
            "number": where(training.label.value > 0, training.label.value, 1.0),  # as a rate is
            "positive_score": constant(0.5),
            "predicted_class": training.label.value,
            "class_probabilities": vector_of([number(column(_CHANCE))] * len(classes)),
        }
        outputs = self.tuning.outputs
        values = {f"_evalspark_{keyword}": made_up[output] for keyword, output in outputs.items()}
        columns = {keyword: dict.fromkeys(models, f"_evalspark_{keyword}") for keyword in outputs}
        sample = training.folded.frame.satisfying(training.usable, 20)
        sample = sample.with_values({_CHANCE: constant(1 / len(classes))})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", EvaluationWarning)
            report, _ = self.run(sample.with_values(values).df, Predicted(models, columns, classes))
        metrics = result_of(report).tables["metrics"]
        available = metrics.where({"slice": OVERALL, "metric": metric}).count()
        report.unpersist()
        if not available:
            needs = "its point in at=" if "@" in metric else "its k in top_k="
            if self.is_difference(metric) and self.options.get("baseline") is None:
                needs = "baseline="
            raise InputError(f"Ranking by {metric!r} needs {needs}.")

    def run(self, df: Any, predicted: Predicted) -> tuple[Report, list[str]]:
        """The report, and warnings about what it leaves out."""
        arguments, cautions = self.tuning.arguments(predicted, self.options)
        evaluate = registry.function(self.task)
        return evaluate(df, label=self.label, by=self.slicings, **arguments), cautions
