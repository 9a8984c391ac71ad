"""A report's metrics for other tools: as a dict, as a wide pandas frame, and in MLflow."""

import math
import re
import zlib
from collections import Counter
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from evalspark.core.categories import in_report_order
from evalspark.core.errors import InputError, library, listing
from evalspark.core.lookup import Where, slice_values
from evalspark.core.result import Result
from evalspark.core.version import VERSION
from evalspark.registry import declared
from evalspark.render.data import pivot_metrics
from evalspark.render.formats import flattened, shorten

if TYPE_CHECKING:
    import pandas as pd

SUMMARY_ROWS = 50_000
LONGEST_NAME = 250
LONGEST_PARAMETER = 500
"""Newer servers take more, but a client cannot ask."""


def flat(result: Result, where: Where | None) -> dict[str, float]:
    values = {}
    names = [re.sub(r"[^\w\-. ]", "_", model) for model in result.info.models]  # as MLflow allows
    for index, (model, name) in enumerate(zip(result.info.models, names, strict=True)):
        unique = name if names.count(name) == 1 else f"{name}_{index}"
        prefix = f"{unique}." if len(names) > 1 else ""
        for metric, value in slice_values(result, model, where).items():
            if value is not None and math.isfinite(value):
                values[prefix + metric] = value
    return values


def wide(result: Result) -> "pd.DataFrame":
    """A row for each model and slice, and a column for each metric."""
    import pandas as pd

    info, table = result.info, result.tables["metrics"]
    count = table.where({"metric": "rows"}).count()
    if count > SUMMARY_ROWS:
        raise InputError(
            f"summary() holds at most {SUMMARY_ROWS:,} rows, but this report has {count:,} "
            "pairs of model and slice. Filter or pivot report.metrics instead."
        )
    rows = table.collect()
    present = rows["metric"].unique().to_pylist()
    names = dict.fromkeys(
        [*(name for name in declared(info.task, info.settings) if name in present), *present]
    )
    keys, values = pivot_metrics(info, in_report_order(info, rows), names)
    # Objects, because pandas would turn whole numbers beside a null into floats.
    labels = {name: pd.Series(column, dtype=object) for name, column in keys.to_pydict().items()}
    return pd.DataFrame({**labels, **values})


def to_mlflow(
    result: Result, prefix: str, where: Where | None, page: Callable[[], str] | None
) -> None:
    """`page` makes the HTML to log. Everything is checked before anything is logged."""
    mlflow = library("mlflow", "to_mlflow()", "mlflow-skinny")
    if not isinstance(prefix, str) or not re.fullmatch(r"(\w[\w.-]{0,49})?", prefix):
        raise InputError(
            "prefix must have up to 50 letters, digits and the signs . _ -, and start with a "
            f"letter or digit, as 'test_' does, but it is {prefix!r}."
        )
    if (run := mlflow.active_run()) is None:
        raise InputError(
            "No MLflow run is active. Call to_mlflow() inside `with mlflow.start_run():`."
        )
    metrics = with_valid_names(flat(result, where), prefix)
    about = {"task": result.info.task, "version": VERSION, "models": list(result.info.models)}
    stated = flattened({**result.info.settings, **about, "where": where})
    texts = {name: shorten(_encodable(text), LONGEST_PARAMETER) for name, text in stated}
    namespace = f"{prefix}evalspark."
    parameters = with_valid_names(texts, namespace)
    _require_room(mlflow.get_run(run.info.run_id).data.params, parameters, namespace)
    html = page and page()

    mlflow.log_params(parameters)
    mlflow.log_metrics(metrics)
    mlflow.log_dict(result.info.to_json(), f"evalspark/{prefix}settings.json")
    if html:
        mlflow.log_text(_encodable(html), f"evalspark/{prefix}report.html")


def with_valid_names(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """`recall@fpr=0.01` becomes `recall_at_fpr_0.01`.

    Names that come out too long, or alike in any letter case, end in a checksum of the original,
    which is the same in every run.
    """
    plain = {
        name: re.sub(r"^\.|[^\w\-. ]", "_", prefix + name.replace("@", "_at_")) for name in values
    }
    uses = Counter(valid.lower() for valid in plain.values())

    def distinct(name: str) -> str:
        if uses[plain[name].lower()] == 1 and len(plain[name]) <= LONGEST_NAME:
            return plain[name]
        return f"{shorten(plain[name], LONGEST_NAME - 9)}_{zlib.crc32(ascii(name).encode()):08x}"

    return {distinct(name): value for name, value in values.items()}


def _require_room(logged: Mapping[str, str], parameters: Mapping[str, str], namespace: str) -> None:
    """MLflow never changes a parameter, and the earlier report's metrics would be hidden."""
    earlier = {name: text for name, text in logged.items() if name.startswith(namespace)}
    names = sorted({*earlier, *parameters})
    if earlier and (changed := [n for n in names if earlier.get(n) != parameters.get(n)]):
        raise InputError(
            f"The MLflow run already has a report with other settings: {listing(changed, 5)}. "
            "Nothing was logged. Pass a prefix such as prefix='test_', or start another run."
        )


def _encodable(text: str) -> str:
    return text.encode("utf-8", "backslashreplace").decode()
