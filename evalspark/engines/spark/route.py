"""Open an input on Spark: by the direct route if its tasks can read the files, and else by SQL."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

from pyspark.sql import SparkSession

from evalspark.core.errors import InputError
from evalspark.engines.dataset import HEAD_ROWS, Dataset
from evalspark.engines.local.dataset import tuned_to_roles
from evalspark.engines.spark.dataset import KERNEL_SLICES, SparkDataset
from evalspark.engines.spark.direct import DirectDataset, ScannedDataset
from evalspark.engines.spark.path_files import direct_files
from evalspark.engines.spark.state import SparkEngine
from evalspark.engines.spark.table_files import delta_files, frame_files
from evalspark.io.frames import is_spark_frame
from evalspark.io.sources.reader import open_source
from evalspark.io.sources.source import Roles, Source


def open_on_spark(
    df: Any,
    roles: Roles,
    slice_columns: Sequence[str],
    has_expressions: bool,
    route: str,
    scratch: "str | os.PathLike[str] | None",
    cleanup: ExitStack,
) -> Dataset:
    if not (is_spark_frame(df) or isinstance(df, Source)):
        raise InputError(
            f"The Spark engine takes a Spark DataFrame or a path, but got {type(df).__name__}. "
            "Leave engine= and route= out, or pass spark.createDataFrame(frame)."
        )
    engine = SparkEngine(df.sparkSession if is_spark_frame(df) else _active_session(), scratch)
    choice = _Choice(route, slice_columns, has_expressions)
    if is_spark_frame(df):
        data = _of_frame(df, engine, roles, choice)
    elif df.input and not (df.sql or df.where or df.options or df.options_env):
        data = _of_paths(df, engine, roles, choice, cleanup)
    else:
        data = _of_source(df, engine, roles, choice, cleanup)
    cleanup.enter_context(engine)
    return data


class _Choice:
    """Whether the direct route is still open, and the `reason` once it is not."""

    def __init__(self, route: str, slice_columns: Sequence[str], has_expressions: bool) -> None:
        self._route, self._slice_columns = route, slice_columns
        self.is_open = route != "sql"
        self.reason: str | None = None
        if self.is_open and has_expressions:
            self.refuse("a column is given as a Spark expression")

    def refuse(self, reason: str) -> None:
        if self._route == "direct":
            raise InputError(
                f"The direct route cannot run, because {reason}. Leave route= (--route) out to "
                "take the SQL route."
            )
        self.is_open, self.reason = False, reason

    def takes(self, data: DirectDataset) -> bool:
        if self._route != "direct" and _has_many_slices(data, self._slice_columns):
            self.refuse("the slices are so many that their buckets must stay on the cluster")
        return self.is_open


def _of_frame(df: Any, engine: SparkEngine, roles: Roles, choice: _Choice) -> Dataset:
    by_sql = SparkDataset(df, engine)
    if choice.is_open:
        if isinstance(files := frame_files(df, roles), str):
            choice.refuse(files)
        elif choice.takes(direct := ScannedDataset(tuned_to_roles(files, roles), by_sql)):
            return direct
    by_sql.route_reason = choice.reason
    return by_sql


def _of_paths(
    source: Source, engine: SparkEngine, roles: Roles, choice: _Choice, cleanup: ExitStack
) -> Dataset:
    if choice.is_open:
        files, details = delta_files(engine.spark, source, roles) or (
            direct_files(engine.spark, source, roles, cleanup),
            {"format": "parquet"},
        )
        if isinstance(files, str):
            choice.refuse(source.hide_paths(files))
        elif choice.takes(direct := DirectDataset(tuned_to_roles(files, roles), engine)):
            direct.source = {**source.describe(), **details}
            return direct
    return _of_source(source, engine, roles, choice, cleanup)


def _of_source(
    source: Source, engine: SparkEngine, roles: Roles, choice: _Choice, cleanup: ExitStack
) -> Dataset:
    if choice.is_open and source.jdbc:
        choice.refuse("the input is a database")
    opened = cleanup.enter_context(open_source(engine.spark, source, roles))
    if choice.is_open and opened.description.get("format", "parquet") not in ("parquet", "iceberg"):
        choice.refuse("the input is not plain Parquet")
    data = _of_frame(opened.frame, engine, roles, choice)
    data.source, data.warnings = opened.description, opened.warnings
    return data


def _has_many_slices(data: Dataset, names: Sequence[str]) -> bool:
    columns = [data.column(name, "by") for name in names]
    values = [column.value for column in columns if column.is_plain]
    if not values:
        return False
    return any(len(set(first)) >= KERNEL_SLICES.stop for first in data.head(values, HEAD_ROWS))


def _active_session() -> SparkSession:
    try:
        return SparkSession.active()
    except Exception:  # the class of "no active session" depends on the version
        raise InputError(
            "This input needs the Spark engine, but no Spark session is active. Start one first, "
            "with SparkSession.builder.getOrCreate()."
        ) from None
