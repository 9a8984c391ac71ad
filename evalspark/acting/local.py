"""Add a rule's column to a pandas, Polars or Arrow frame."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from evalspark.acting.score_column import ODD_VECTOR, require_new_name
from evalspark.core.errors import InputError
from evalspark.engines.local.compute import Scope, as_numpy
from evalspark.engines.local.dataset import LocalDataset
from evalspark.engines.local.memory import open_in_memory
from evalspark.engines.state import Engine
from evalspark.inputs.scores import Score
from evalspark.io.frames import arrow_rows, library_of
from evalspark.io.sources.source import Roles

if TYPE_CHECKING:
    from evalspark.acting.rule import ScoreRule


def with_column(df: Any, rule: "ScoreRule", name: str, score: Any) -> Any:
    library = library_of(df)
    if library is None:
        raise InputError(
            "apply takes a Spark, pandas or Polars frame, or an Arrow table or stream, but got "
            f"{type(df).__name__}. For files, run the job `evalspark apply`."
        )
    if library == "pandas":
        require_new_name(name, df.columns)
        return _with_pandas_column(df, name, _values(df, rule, score))
    if library == "polars":
        return _with_polars_column(df, rule, name, score)
    rows = df if isinstance(df, pa.RecordBatch) else arrow_rows(df)
    require_new_name(name, rows.schema.names)
    schema = rows.schema.append(pa.field(name, rule.value_type))

    def extended(part: Any) -> Any:
        return type(part).from_arrays([*part.columns, _values(part, rule, score)], schema=schema)

    if isinstance(rows, pa.RecordBatchReader):
        return pa.RecordBatchReader.from_batches(schema, map(extended, rows))
    return extended(rows)


def scores_in(batch: pa.RecordBatch, score: Score) -> np.ndarray:
    """With NaN for a missing one."""
    scope = Scope({}, batch=batch)
    if score.odd_length is not None and np.any(as_numpy(scope(score.odd_length)) >= 0):
        raise InputError(ODD_VECTOR)
    return np.broadcast_to(as_numpy(scope(score.value)), batch.num_rows)


def values_of(rule: "ScoreRule", scores: np.ndarray) -> pa.Array:
    return pa.array(rule.values(scores), rule.value_type, mask=np.isnan(scores))


def _values(frame: Any, rule: "ScoreRule", column: Any) -> pa.Array:
    roles = Roles(numbers=[column] if isinstance(column, str) else [])
    with ExitStack() as cleanup:
        source, frames = open_in_memory(frame, roles, cleanup)
        data = LocalDataset(source, Engine(frames))
        if data.column(column, "score").type == pa.null():  # no row shows a type
            return pa.nulls(len(frame), rule.value_type)
        score = rule.column.read_from(data, column)
        inputs = sorted(score.value.inputs)
        batches = (batch for part in source.parts() for batch in source.read(part, inputs))
        parts = [values_of(rule, scores_in(batch, score)) for batch in batches]
    return pa.concat_arrays(parts) if parts else pa.array([], rule.value_type)


def _with_pandas_column(frame: Any, name: str, values: pa.Array) -> Any:
    import pandas as pd

    column = values.to_numpy(zero_copy_only=False, writable=True)
    if values.type == pa.bool_() and values.null_count:
        column = pd.array(column, "boolean")
    extended = frame.copy()
    extended[name] = column
    return extended


def _with_polars_column(frame: Any, rule: "ScoreRule", name: str, score: Any) -> Any:
    import polars

    def extended(part: Any) -> Any:
        require_new_name(name, part.columns)
        return part.hstack([polars.Series(name, _values(part, rule, score))])

    if not isinstance(frame, polars.LazyFrame):
        return extended(frame)
    schema = extended(frame.clear().collect()).schema
    return frame.map_batches(
        extended, schema=schema, predicate_pushdown=False, projection_pushdown=False
    )
