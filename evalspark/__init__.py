"""Whole evaluation reports for model predictions, exact or provably bounded.

The names in `__all__` are the public interface; every submodule is private. They load on first
use, so `evalspark --help` does not wait for PySpark.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalspark.core.version import VERSION
from evalspark.registry import OF_REPORTS, TASKS

if TYPE_CHECKING:
    from evalspark.acting.calibrators import Calibrator as Calibrator
    from evalspark.acting.decision import Decision as Decision
    from evalspark.core.errors import EvaluationWarning as EvaluationWarning
    from evalspark.core.errors import InputError as InputError
    from evalspark.core.errors import NoRowsError as NoRowsError
    from evalspark.core.profit import Profit as Profit
    from evalspark.core.sql_metric import Metric as Metric
    from evalspark.integrations.evaluator import Evaluator as Evaluator
    from evalspark.io.examples import load_credit as load_credit
    from evalspark.report.merge import merge as merge
    from evalspark.report.merge import merge_runs as merge_runs
    from evalspark.report.report import Report as Report
    from evalspark.report.stored import read_history as read_history
    from evalspark.report.stored import read_report as read_report
    from evalspark.tasks.binary.task import evaluate_binary as evaluate_binary
    from evalspark.tasks.custom.task import evaluate_custom as evaluate_custom
    from evalspark.tasks.drift.task import drift as drift
    from evalspark.tasks.forecast.task import evaluate_forecast as evaluate_forecast
    from evalspark.tasks.linear.task import evaluate_linear as evaluate_linear
    from evalspark.tasks.linear.task import select_features as select_features
    from evalspark.tasks.multiclass.task import evaluate_multiclass as evaluate_multiclass
    from evalspark.tasks.multilabel.task import evaluate_multilabel as evaluate_multilabel
    from evalspark.tasks.ranking.task import evaluate_ranking as evaluate_ranking
    from evalspark.tasks.regression.task import evaluate_regression as evaluate_regression
    from evalspark.tasks.shifts.task import find_shifts as find_shifts
    from evalspark.tasks.slices.task import find_slices as find_slices
    from evalspark.tasks.stability.task import stability as stability
    from evalspark.tasks.uplift.task import evaluate_uplift as evaluate_uplift
    from evalspark.validation.cross_validation import cross_validate as cross_validate
    from evalspark.validation.splits import assign_folds as assign_folds
    from evalspark.validation.splits import holdout_split as holdout_split
    from evalspark.validation.splits import time_split as time_split

__version__ = VERSION

_HOMES = {
    "Calibrator": "acting.calibrators",
    "Decision": "acting.decision",
    "EvaluationWarning": "core.errors",
    "Evaluator": "integrations.evaluator",
    "InputError": "core.errors",
    "Metric": "core.sql_metric",
    "NoRowsError": "core.errors",
    "Profit": "core.profit",
    "Report": "report.report",
    "assign_folds": "validation.splits",
    "cross_validate": "validation.cross_validation",
    "holdout_split": "validation.splits",
    "load_credit": "io.examples",
    "merge": "report.merge",
    "merge_runs": "report.merge",
    "read_history": "report.stored",
    "read_report": "report.stored",
    "time_split": "validation.splits",
    **{
        name: f"tasks.{task}.task" for task, names in (TASKS | OF_REPORTS).items() for name in names
    },
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evalspark' has no attribute {name!r}")
    return getattr(import_module(f"evalspark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
