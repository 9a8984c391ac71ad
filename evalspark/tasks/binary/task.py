"""The binary task: `evaluate_binary`, its columns and its scans."""

from collections.abc import Mapping, Sequence
from typing import Any

from evalspark.binary_metrics.formulas import METRICS
from evalspark.binary_metrics.formulas.probabilities import ROW_LOSS
from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.core.clusters import grouped_name
from evalspark.core.expressions import where
from evalspark.core.profit import Profit
from evalspark.core.sql_metric import Metric
from evalspark.driver import run
from evalspark.engines.dataset import InputColumn
from evalspark.engines.grouping import with_fine_groups
from evalspark.engines.opening import Scratch
from evalspark.evaluation import Evaluation
from evalspark.inputs.amounts import Amounts, require_summed
from evalspark.inputs.labels import binary_label
from evalspark.inputs.rows import Rows
from evalspark.inputs.scores import binary_scores
from evalspark.report.report import Report
from evalspark.settings.setting import Options, for_each_model
from evalspark.settings.shared import MAX_SLICES
from evalspark.sql_metrics.arguments import Outcomes, numeric_outcomes
from evalspark.task import Acting, Explaining, States, Task
from evalspark.tasks.binary import acting, grades
from evalspark.tasks.binary.comparison import COMPARISON
from evalspark.tasks.binary.explained import explained_auc
from evalspark.tasks.binary.finish import findings_of, finish
from evalspark.tasks.binary.pairing import Pairing
from evalspark.tasks.binary.passes import BinaryScan
from evalspark.tasks.binary.settings import SETTINGS
from evalspark.tasks.binary.state import binary_state
from evalspark.tasks.binary.swap_sets import SWAP_SETS
from evalspark.tasks.binary.tables import BINARY, WIDEST_LIFT
from evalspark.tasks.binary.tuning import TUNING
from evalspark.tasks.binary.view import OUTLINE


def evaluate_binary(
    df: Any,
    label: Any,
    score: str | Sequence[str] | Mapping[str, Any],
    *,
    positive: Any = None,
    weight: Any = None,
    frequency: Any = None,
    cluster: Any = None,
    by: Any = None,
    time: Any = None,
    period: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    invalid: str = "error",
    empty_rows: str | None = None,
    threshold: float | Mapping[str, float] | None = None,
    direction: str | Mapping[str, str] = "higher",
    groups: int = 10,
    depths: Sequence[float] | None = None,
    bands: Sequence[float] | Mapping[str, Sequence[float]] | None = None,
    grade: Any = None,
    at: str | Sequence[str] | None = None,
    value: Any = None,
    profit: Profit | None = None,
    baseline: str | None = None,
    max_fpr: float | None = None,
    points: int | None = None,
    exact: bool | None = None,
    tolerance: float | None = None,
    metrics: Mapping[str, str | Metric] | None = None,
    max_slices: int | None = MAX_SLICES,
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """Evaluate scores against a label with two values. Predicted positive: score >= threshold.

    >>> import pandas as pd
    >>> df = pd.DataFrame({"responded": [1, 0, 1, 0], "p": [0.9, 0.6, 0.4, 0.1]})
    >>> es.evaluate_binary(df, label="responded", score="p").metric("roc_auc")
    0.75

    On Spark, each column may also be an expression, such as `df.days_late > 90`.

    Args:
        df: a Spark, pandas or Polars frame, an Arrow table or stream, or the path of files.
        label: the column with the outcome.
        score: a column of numbers, vectors or arrays; a list of them; or {model: column}.
        positive: the positive class. Not needed for 0/1, -1/1, true/false or yes/no.
        weight: a column of sampling weights.
        frequency: a column of whole numbers, if each row stands for so many identical rows.
        cluster: a column, or a list, whose equal values mark rows that are not independent, such
            as those of one user. Intervals and tests then count clusters.
        by: a column or list of columns to slice by, or a list of such lists.
        time: a column of dates, timestamps or text, to slice by `period` too, alone and crossed
            with each slicing.
        period: "hour", "day" (the default), "week", "month", "quarter" or "year".
        timezone: whose clocks say where periods start. By default the session's, or the column's.
        time_format: how text spells the times, as in "%d/%m/%Y", if the column leaves a doubt.
        invalid: "error" refuses rows with a null or NaN; "drop" leaves them out and counts them.
        empty_rows: "keep" or "skip" the rows of a CSV file that are bare separators. By default
            they are skipped, but with invalid="drop" those among the data are refused.
        threshold: one value or {model: value}. By default 0.5 if all scores lie in [0, 1].
        direction: "lower" if a low score means positive; then score <= threshold is positive.
        groups: how many equal groups the lift table has.
        depths: where the lift table's groups end instead, such as [0.01, 0.1, 1.0].
        bands: score edges for the `bands` and `calibration` tables, or {model: edges}.
        grade: a column of rating grades, for the table `grades` and the tests of their rates.
        at: operating points, such as "top=500", "depth=0.1", "fpr=0.01", "precision=0.8",
            "recall=0.9" or "threshold=0.3". Each gives metrics such as `recall@fpr=0.01`.
        value: a column of amounts. The lift table shows how much of the positives' it finds.
        profit: what each outcome earns, for the `profit` table.
        baseline: the model to compare the others with.
        metrics: your own, as {name: SQL} or {name: `Metric`}, such as
            {"rpm": "1000 * sum(revenue) / count(*)"}.
        max_fpr: the false positive rate at which `partial_auc` ends.
        points: about how many rows each curve has: by default 1,000 overall and 100 a slice.
        exact: True is exact at any size, and False bounded. By default, exact up to 1,000,000 rows.
        tolerance: the largest error bound of `roc_auc`: by default 1e-4 overall and 1e-3 a slice.
        max_slices: refuse more slices than this. None lifts the limit.
        scratch: a folder for tables too large for the driver, instead of Spark's cache.
        engine: "spark" or "local". By default Spark for its DataFrames and for remote paths.
        route: how Spark reads Parquet files: "direct", "sql", or "auto" for direct where it can.

    Raises:
        InputError: if the data or an argument cannot be evaluated.
    """
    return run(TASK, df, locals())


def _read(rows: Rows, options: Options) -> InputColumn | None:
    """Gives the column of grades, if there is one."""
    amounts = Amounts(rows.data, options["profit"], options["value"])
    outcome = binary_label(rows.data, options["label"], options["positive"])
    scores = binary_scores(rows.data, options["score"], outcome.stated, outcome.column)
    outcome.add_to(rows)
    scores.add_to(rows)
    amounts.add_to(rows)
    rows.settings["float32"] = {model: score.float32 for model, score in scores.items()}
    if scores.origins:
        rows.settings["score_columns"] = scores.origins
    if scores.has_vectors:
        rows.settings["positive_first"] = scores.positive_first
    if isinstance(options["bands"], Mapping):
        bands = for_each_model(options["bands"], rows.models)
        rows.settings["bands"] = bands if any(bands.values()) else None
    return None if options["grade"] is None else grades.grade_column(rows, options["grade"])


def _outcomes(rows: Rows, grade: InputColumn | None) -> Outcomes:
    return numeric_outcomes(rows.per_model["score"], where(rows.values["positive"], 1.0, 0.0))


def _count(evaluation: Evaluation, grade: InputColumn | None) -> States:
    if grade is None:
        return _count_buckets(evaluation)
    grades.refuse_many_early(evaluation.rows, grade)
    return {**_count_buckets(evaluation), **grades.count_grades(evaluation, grade)}


def _count_buckets(evaluation: Evaluation) -> States:
    """The `buckets` to store, and the `ranked` ones to read the report from."""
    rows = evaluation.rows
    settings = BinarySettings.from_json(evaluation.settings, rows.models)
    scan = rows.scan().deriving(loss=ROW_LOSS)
    scans = BinaryScan(rows.data, scan, evaluation.schema("buckets"), settings)
    counted = rows.count_by_group(scan, scans.schema, scans.grid)
    if not evaluation.needs_order:
        return counted.named("buckets")
    counted = with_fine_groups(
        rows.data, rows.with_clusters(scan), scans.schema, scans.grid, counted
    )
    evaluation.settings |= findings_of(counted.whole, evaluation.settings)
    settings = BinarySettings.from_json(evaluation.settings, rows.models)
    buckets, ranked = scans.refine_buckets(
        counted.whole, settings, evaluation.is_exact, as_reference=evaluation.wanted is None
    )
    states = counted.named("buckets") | {"buckets": buckets, "ranked": ranked}
    if baseline := evaluation.baseline:
        pairing = Pairing(rows, scans, settings, baseline, buckets, ranked)
        if evaluation.is_exact and (curves := pairing.look_up_exactly()):
            states["exact_curves"] = curves
        evaluation.tables |= pairing.tables()
    return states


_WITH_BASELINE = {**COMPARISON, "swap_sets": SWAP_SETS}
_OF_GRADES = ("grades", grades.GRADE_SUMS, grouped_name(grades.GRADE_SUMS))
TASK = Task(
    name="binary",
    settings=SETTINGS,
    metrics=(*METRICS, *grades.METRICS),
    read=_read,
    outcomes=_outcomes,
    count=_count,
    finish=finish,
    states={
        "buckets": lambda info: binary_state(BinarySettings.from_json(info.settings, info.models)),
        grades.GRADE_SUMS: grades.grade_state,
    },
    require_mergeable=lambda stored: require_summed(stored["profit"], stored["amounts"]),
    tables={
        **BINARY,
        "lift": WIDEST_LIFT,
        "top_lift": WIDEST_LIFT,
        "grades": grades.GRADES,
        **_WITH_BASELINE,
    },
    optional_tables={
        "profit": "profit=",
        "bands": "bands=",
        "operating_points": "at=",
        "calibration": "scores that are probabilities",
        "top_lift": "under 2% of positives",
        **dict.fromkeys(_OF_GRADES, "grade="),
        **dict.fromkeys(_WITH_BASELINE, "baseline="),
    },
    only_with=dict.fromkeys(_OF_GRADES, "grade"),
    outline=OUTLINE,
    tuning=TUNING,
    explaining=Explaining("roc_auc", "buckets", explained_auc),
    acting=Acting(acting.calibrator, acting.decision),
)
