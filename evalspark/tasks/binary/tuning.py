"""How a fitted classifier's output becomes a binary evaluation."""

from collections.abc import Mapping
from typing import Any

from evalspark.binary_metrics.formulas import METRICS
from evalspark.binary_metrics.points import checked_points
from evalspark.core.arguments import spelled
from evalspark.core.errors import InputError, unknown
from evalspark.core.tuning import Label, Predicted, TuningSpec
from evalspark.engines.dataset import Dataset
from evalspark.inputs.labels import binary_label
from evalspark.tasks.binary import grades
from evalspark.tasks.binary.tables import BINARY


def _label(data: Dataset, name: str, options: Mapping[str, Any]) -> Label:
    label = binary_label(data, name, options.get("positive"))
    return Label(
        label.name,
        label.column.value,
        label.present,
        is_positive=label.is_positive,
        label_values_bitmask=label.label_values_bitmask,
        verify=lambda rows, bits: label.verify(rows, dict.fromkeys(label.watched, bits)),
    )


def _arguments(
    predicted: Predicted, options: Mapping[str, Any]
) -> tuple[dict[str, Any], list[str]]:
    """A margin is cut at 0 unless the caller has a threshold for it."""
    arguments, stated = {**options, **predicted.columns}, options.get("threshold")
    if predicted.margins and (stated is None or isinstance(stated, Mapping)):
        by_model = {spelled(name, predicted.models): cut for name, cut in (stated or {}).items()}
        arguments["threshold"] = dict.fromkeys(predicted.margins, 0.0) | by_model
    return arguments, []


def _require(metric: str, options: Mapping[str, Any]) -> None:
    base, is_at_point, point = metric.partition("@")
    if is_at_point:
        checked_points(point)
        known = [n for n in BINARY["operating_points"].names if n in {m.name for m in METRICS}]
        if base not in known:
            raise unknown("metric at an operating point called", base, known)
    if base in (each.name for each in grades.METRICS):
        raise InputError(
            f"{metric!r} needs grade=, which tuning does not take. Use log_loss or brier."
        )
    profit = options.get("profit")
    if base.startswith("expected_max_profit") and not getattr(profit, "uncertain", None):
        raise InputError(f"{metric!r} needs profit=Profit.retention(...) or Profit.lending(...).")
    if "profit" in base and profit is None:
        raise InputError(f"{metric!r} needs profit=, such as Profit.campaign(20, 1).")


def _narrowed(data: Dataset, metric: str, arguments: dict[str, Any]) -> dict[str, Any]:
    return arguments | {"at": metric.partition("@")[2] or None}


TUNING = TuningSpec(
    default_metric="roc_auc",
    label=_label,
    outputs={"score": "positive_score"},
    settings=(
        *("positive", "invalid", "threshold", "direction", "groups", "depths", "profit"),
        *("max_fpr", "exact", "tolerance"),
    ),
    narrowed=_narrowed,
    require=_require,
    arguments=_arguments,
    supplied=("direction",),
)
