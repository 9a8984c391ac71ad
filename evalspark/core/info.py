"""What a report knows about itself, apart from its tables."""

from dataclasses import asdict, dataclass, field
from typing import Any

OVERALL = "overall"
PERIOD = "period"
"""The slice column that `time=` adds."""
CATEGORY_ORDER = "category_order"
"""The setting that `core.categories` describes."""
PERIOD_UNITS = ("hour", "day", "week", "month", "quarter", "year")
MAX_SLICES = 500_000
MAX_CLUSTERED_SLICES = 20_000
"""The default limit with `cluster=`, where each slice is counted for every group of clusters."""
_HOW_IT_RAN = ("engine", "route", "route_reason", "kernel")


@dataclass(frozen=True)
class ReportInfo:
    """Everything here is plain JSON data, and is stored in the manifest.

    task: the kind of report, such as "binary".
    models: the values of the `model` column, in the caller's order.
    slicings: the input columns of each slicing. The overall slice is not listed.
    by_columns: each slice column's name in the input, mapped to its name in the tables.
    settings: the arguments of the evaluation, with defaults filled in.
    warnings: the text of each `EvaluationWarning` that the evaluation gave.
    evaluations: a random id for each evaluation whose rows it holds, so that a merge can refuse
        to count one twice.
    engine: "spark" or "local". route: how Spark read the rows, "sql" or "direct".
    route_reason: why Spark could not take the direct route, where the input was files.
    kernel: what counted the rows: "numba" or "numpy", or None where Spark's own aggregate did.
    """

    task: str
    models: tuple[str, ...]
    slicings: tuple[tuple[str, ...], ...] = ()
    by_columns: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    evaluations: tuple[str, ...] = ()
    engine: str = "spark"
    route: str | None = None
    route_reason: str | None = None
    kernel: str | None = None

    def to_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> "ReportInfo":
        return cls(
            task=data["task"],
            models=tuple(data["models"]),
            slicings=tuple(tuple(slicing) for slicing in data["slicings"]),
            by_columns=dict(data["by_columns"]),
            settings=dict(data["settings"]),
            warnings=tuple(data["warnings"]),
            evaluations=tuple(data.get("evaluations", ())),
            **{name: data[name] for name in _HOW_IT_RAN if name in data},
        )


def slicing_name(columns: tuple[str, ...]) -> str:
    """The value of the `slice` column."""
    return ",".join(columns) or OVERALL
