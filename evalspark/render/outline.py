"""What each kind of report shows: its main metrics, its sentences and its grids."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from evalspark.render import formats as f
from evalspark.render.data import View
from evalspark.render.findings import binary as binary_findings
from evalspark.render.findings import modeling as modeling_findings
from evalspark.render.findings import multiclass as multiclass_findings
from evalspark.render.findings import regression as regression_findings
from evalspark.render.findings.finding import Finding, dropped_rows, weakest_slice
from evalspark.render.grids import binary, modeling, multiclass, regression
from evalspark.render.grids.grid import Grid, name
from evalspark.render.slices import slice_count

if TYPE_CHECKING:
    from evalspark.report.report import Report

GridOf = Callable[[View], Grid | None]


@dataclass(frozen=True)
class Outline:
    """`slice_metrics` starts with the one metric by which models and slices are ranked."""

    title: str
    main_metrics: tuple[str, ...]
    slice_metrics: tuple[str, ...]
    sentences: tuple[Callable[[View], list[Finding | None]], ...] = ()
    text_grids: tuple[GridOf, ...] = ()
    shared_grids: tuple[GridOf, ...] = ()
    """Grids about all the models at once."""

    @property
    def main(self) -> str:
        return self.slice_metrics[0]

    def metrics(self, view: View) -> list[str]:
        top_k = [metric for metric in view.estimates if metric.startswith("top_")]
        return [*self.main_metrics, *sorted(top_k, key=lambda metric: (len(metric), metric))]

    def findings(self, view: View) -> list[Finding]:
        if not view.value("rows"):
            return [Finding("There are no valid rows here.", alarming=True)]
        found = [finding for say in self.sentences for finding in say(view)]
        found += [weakest_slice(view, self.main), dropped_rows(view)]
        return [finding for finding in found if finding]


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


_OUTLINES = {
    "binary": Outline(
        "Binary classification",
        _names(
            "roc_auc gini partial_auc average_precision ks log_loss brier accuracy precision "
            "recall f1 max_profit"
        ),
        _names("roc_auc prevalence ks auc_difference max_profit"),
        (binary_findings.binary,),
        (binary.groups, binary.best_cut_offs, binary.bands),
        (binary.comparison, binary.cost_ranges),
    ),
    "stability": Outline(
        "Score stability", ("psi",), ("psi",), (binary_findings.stability,), (binary.stability,)
    ),
    "regression": Outline(
        "Regression",
        _names("rmse mae baseline_rmse r2 mean_error median_ae max_error mape wape"),
        _names("rmse mae mean_error r2"),
        (regression_findings.regression,),
        (regression.deciles,),
    ),
    "multiclass": Outline(
        "Multiclass classification",
        _names(
            "accuracy majority_accuracy balanced_accuracy f1_macro f1_weighted kappa mcc "
            "roc_auc_macro log_loss"
        ),
        _names("accuracy f1_macro roc_auc_macro"),
        (multiclass_findings.multiclass,),
        (multiclass.classes, multiclass.confusions),
    ),
    "linear": Outline(
        "Least squares",
        _names("r2 adjusted_r2 rmse loocv_rmse loocv_mae aic bic mallows_cp"),
        _names("r2 adjusted_r2"),
        (modeling_findings.linear,),
        (modeling.coefficients, modeling.steps),
    ),
}


def outline_for(task: str) -> Outline:
    return _OUTLINES[task]


def outline_of(report: "Report") -> Outline:
    outline = outline_for(report.task)
    if "folds" not in report._tables:
        return outline
    return replace(
        outline,
        title=f"Cross-validated {outline.title.lower()}",
        sentences=(modeling_findings.validation, *outline.sentences),
        text_grids=(partial(modeling.folds, metrics=outline.main_metrics), *outline.text_grids),
        shared_grids=(modeling.ranking, *outline.shared_grids),
    )


def heading(report: "Report") -> str:
    """Such as: Predicting 'churn' with champion and challenger."""
    models = f.listed([name(model) for model in report.models], 3)
    label = report._info.settings.get("label")
    if report.task == "stability":
        return f"{models} against the reference"
    return f"Predicting '{name(label)}'" + ("" if report.task == "linear" else f" with {models}")


def facts(view: View) -> list[str]:
    """What the report was made from, in a few words each."""
    report, settings = view.source.report, view.settings
    found = [f.plural(view.value("rows") or 0, "row")]
    if settings.get("weight"):
        found.append(f"weighted by {name(settings['weight'])}")
    if view.value("prevalence") is not None:
        positive = settings.get("positive")
        which = "" if positive is None else f" ({name(settings.get('label'))} = {name(positive)})"
        found.append(f"{view['prevalence'].text} positive{which}")
    if report._info.slicings:
        by = f.listed([name(" x ".join(columns)) for columns in report._info.slicings])
        found.append(f"{f.plural(slice_count(report), 'slice')} by {by}")
    if report.run_id:
        found.append(f"run {name(report.run_id)}")
    return found
