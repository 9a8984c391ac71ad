"""A model against a baseline on the same rows: the difference of each estimate, and its test.

A task supplies only how each difference varies: in the table `paired` for independent rows, and
through `jackknife` with clusters. The rest is the same for every task.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core import arguments
from evalspark.core.errors import InputError, unknown
from evalspark.core.keys import keyed
from evalspark.core.metric import Metric
from evalspark.core.schemas import columns
from evalspark.inference.intervals import Uncertainty

COMPARISON = columns(
    "baseline:text metric:text difference ci_low ci_high z p_value note:text adjusted_p_value"
)
PAIRED = columns("metric:text paired_variance paired_freedom paired_units paired_note:text")
"""A task's rows for `differences`. They may have further columns of its `comparison`."""
SUFFIX = "_difference"
ONE_ROW = "no test: there is only one row"


class Baseline(NamedTuple):
    model: int
    name: str


def checked_baseline(baseline: Any, names: Sequence[str]) -> str | None:
    if baseline is None:
        return None
    name = arguments.spelled(baseline, names)
    if name not in names:
        raise unknown("baseline model", baseline, names)
    if len(names) < 2:
        raise InputError(f"The baseline {name!r} is the only model. Name a second one to compare.")
    return name


def baseline_among(name: str | None, names: Sequence[str]) -> Baseline | None:
    return None if name is None else Baseline(list(names).index(name), name)


def difference_name(name: str) -> str:
    """Such as `recall_difference@fpr=0.01`."""
    base, sign, point = name.partition("@")
    return f"{base}{SUFFIX}{sign}{point}"


def with_differences(metrics: Sequence[Metric]) -> list[Metric]:
    """The metrics, and then a difference for each estimate that has none among them."""
    covered = {metric.difference_of for metric in metrics}
    estimates = [m for m in metrics if m.is_estimate and m.has_difference and not m.difference_of]
    return [*metrics, *(difference_metric(m) for m in estimates if m.name not in covered)]


def difference_metric(metric: Metric, name: str = "", title: str = "") -> Metric:
    span = metric.high - metric.low
    formats = {"ratio": "signed", "times": "signed", "percent": "points"}
    return Metric(
        name=name or difference_name(metric.name),
        better=metric.better,
        denominator=metric.denominator,
        needs_order=metric.needs_order,
        depends_on=metric.depends_on,
        cut_by=metric.cut_by,
        meaning=f"{metric.name} minus the baseline's; only with `baseline`",
        low=-span,
        high=span,
        title=title or f"{metric.title} difference",
        shown_as=formats.get(metric.shown_as, metric.shown_as),
        difference_of=metric.name,
    )


def paired_table(
    keys: pa.Table, differences: Mapping[str, Uncertainty], no_variance: str = ONE_ROW
) -> pa.Table:
    """`PAIRED`, from how each metric's difference from the baseline's varies in each slice."""
    count = len(keys)
    values: dict[str, Any] = {"metric": np.repeat(list(differences), count).tolist()}
    for place, name in enumerate(PAIRED.names[1:4]):
        parts = [np.broadcast_to(np.ravel(each[place]), count) for each in differences.values()]
        values[name] = np.concatenate([[], *parts])
    values["paired_note"] = np.array([None, no_variance])[np.isnan(values["paired_variance"]) * 1]
    return keyed(keys, np.tile(np.arange(count), len(differences)), PAIRED, values)
