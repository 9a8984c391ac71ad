"""The one list of tasks. A task is loaded when it is first asked for."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evalspark.core.metric import Metric
    from evalspark.task import Task

TASKS = {
    # The folder under evalspark/tasks: the public functions in its module `task`.
    "binary": ("evaluate_binary",),
    "regression": ("evaluate_regression",),
    "multiclass": ("evaluate_multiclass",),
    "multilabel": ("evaluate_multilabel",),
    "custom": ("evaluate_custom",),
    "stability": ("stability",),
    "linear": ("evaluate_linear", "select_features"),
    "uplift": ("evaluate_uplift",),
    "ranking": ("evaluate_ranking",),
    "forecast": ("evaluate_forecast",),
    "drift": ("drift",),
    "slices": ("find_slices",),
}
OF_REPORTS = {"shifts": ("find_shifts",)}
"""The same for the tasks that start from reports. The driver does not run them."""


def find(name: str) -> "Task | None":
    """None for a task that this version does not know, as a later version's stored run may be."""
    is_known = name in TASKS or name in OF_REPORTS
    return import_module(f"evalspark.tasks.{name}.task").TASK if is_known else None


def all_tasks() -> list["Task"]:
    """Those that read rows."""
    return [task for name in TASKS if (task := find(name))]


def function(task: str, name: str | None = None) -> Any:
    """A public function of a task; by default its first."""
    return getattr(import_module(f"evalspark.tasks.{task}.task"), name or TASKS[task][0])


def declared(task: str, settings: Mapping[str, Any] | None = None) -> dict[str, "Metric"]:
    """A task's metrics by name, in the order of its `metrics` table. With a report's `settings`,
    those that it defines in SQL follow."""
    from evalspark.sql_metrics.declarations import declarations  # loads NumPy

    known = find(task)
    metrics = [*known.metrics, *declarations(settings or {}, known.metrics)] if known else []
    return {metric.name: metric for metric in metrics}
