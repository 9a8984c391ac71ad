"""Every metric's declaration. Each kind of report has a module here with a `METRICS` tuple."""

from importlib import import_module

from evalspark.spec.metrics.declaration import Metric

TASKS = ("binary", "stability", "regression", "multiclass", "linear")


def declared(task: str) -> dict[str, Metric]:
    """The metrics of one kind of report, by name, in the order of its `metrics` table."""
    return {metric.name: metric for metric in import_module(f"{__name__}.{task}").METRICS}
