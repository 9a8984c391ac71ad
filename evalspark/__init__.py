"""Whole evaluation reports for model predictions in Spark, exact or provably bounded.

The names in `__all__` are the public interface; every submodule is private. They load on first
use, so `evalspark --help` does not wait for PySpark.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from evalspark.spec.version import VERSION

if TYPE_CHECKING:
    from evalspark.api.binary import evaluate_binary as evaluate_binary
    from evalspark.api.merge import merge as merge
    from evalspark.api.merge import merge_runs as merge_runs
    from evalspark.api.multiclass import evaluate_multiclass as evaluate_multiclass
    from evalspark.api.regression import evaluate_regression as evaluate_regression
    from evalspark.api.stability import stability as stability
    from evalspark.modeling.cross_validation import cross_validate as cross_validate
    from evalspark.modeling.linear import evaluate_linear as evaluate_linear
    from evalspark.modeling.selection import select_features as select_features
    from evalspark.modeling.splits import assign_folds as assign_folds
    from evalspark.modeling.splits import holdout_split as holdout_split
    from evalspark.modeling.splits import time_split as time_split
    from evalspark.report.report import Report as Report
    from evalspark.report.stored import read_history as read_history
    from evalspark.report.stored import read_report as read_report
    from evalspark.spec.errors import EvaluationWarning as EvaluationWarning
    from evalspark.spec.errors import InputError as InputError
    from evalspark.spec.profit import Profit as Profit

__version__ = VERSION

_HOMES = {
    "EvaluationWarning": "spec.errors",
    "InputError": "spec.errors",
    "Profit": "spec.profit",
    "Report": "report.report",
    "assign_folds": "modeling.splits",
    "cross_validate": "modeling.cross_validation",
    "evaluate_binary": "api.binary",
    "evaluate_linear": "modeling.linear",
    "evaluate_multiclass": "api.multiclass",
    "evaluate_regression": "api.regression",
    "holdout_split": "modeling.splits",
    "merge": "api.merge",
    "merge_runs": "api.merge",
    "read_history": "report.stored",
    "read_report": "report.stored",
    "select_features": "modeling.selection",
    "stability": "api.stability",
    "time_split": "modeling.splits",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evalspark' has no attribute {name!r}")
    return getattr(import_module(f"evalspark.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
