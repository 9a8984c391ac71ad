"""Pick the engine for an input, and open the input on it."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

from evalspark.core.arguments import one_of
from evalspark.core.errors import InputError
from evalspark.engines.dataset import Dataset, is_expression
from evalspark.engines.local.dataset import LocalDataset, tuned_to_roles
from evalspark.engines.local.memory import open_in_memory
from evalspark.engines.progress import watched
from evalspark.engines.state import Engine, Scratch
from evalspark.io.frames import PANDAS, FrameKind, is_spark_frame
from evalspark.io.sources.source import Roles, Source


@dataclass(frozen=True)
class Uses:
    """The arguments that name columns, as the caller gave them, grouped by the columns' role.

    operands: those of metrics in SQL. They are read as features, unless another role needs their
        spelling. Their `text_operands` keep it.
    clusters: read as `texts` are, but their values are no slices.
    """

    numbers: Any = ()
    texts: Any = ()
    features: Any = ()
    operands: Any = ()
    text_operands: Any = ()
    clusters: Any = ()
    label: Any = None
    positive: Any = None
    class_columns: Any = ()
    classes: Any = ()
    time: Any = None
    text_features: Any = ()
    empty_rows: str = "skip"

    def adding(self, **uses: Any) -> "Uses":
        """With further columns for each of these roles. A role with one value is replaced."""
        for role in uses.keys() - {"label", "positive", "empty_rows"}:
            uses[role] = [getattr(self, role), uses[role]]
        return replace(self, **uses)

    @property
    def roles(self) -> Roles:
        texts = _among([self.texts, self.time, self.text_operands], str)
        clusters = _among(self.clusters, str)
        spelled = _among([texts, clusters, self.label, self.class_columns], str)
        spelled = [name.lower() for name in spelled]
        operands = [name for name in _among(self.operands, str) if name.lower() not in spelled]
        return Roles(
            numbers=_among(self.numbers, str),
            features=[*_among(self.features, str), *operands],
            class_columns=_among(self.class_columns, str),
            texts=[*texts, *clusters],
            only_clusters=[name for name in clusters if name.lower() not in map(str.lower, texts)],
            label=self.label if isinstance(self.label, str) else None,
            positive=None if self.positive is None else str(self.positive),
            classes=[str(value) for value in _among(self.classes, object)],
            text_features=_among(self.text_features, str),
            empty_rows=self.empty_rows,
        )

    @property
    def slice_columns(self) -> list[str]:
        return _among(self.texts, str)

    @property
    def has_expressions(self) -> bool:
        return any(map(is_expression, _among(list(vars(self).values()), object)))


def _among(argument: Any, kind: type) -> list[Any]:
    """The values of this kind in an argument, however it nests them."""
    if isinstance(argument, Mapping):
        return _among(list(argument.values()), kind)
    if isinstance(argument, str) or is_expression(argument) or not hasattr(argument, "__iter__"):
        return [argument] if isinstance(argument, kind) and argument is not None else []
    return [value for item in argument for value in _among(item, kind)]


def engine_for(frames: FrameKind, scratch: Scratch = None) -> Engine:
    if frames.spark is None:
        return Engine(frames)
    from evalspark.engines.spark.state import SparkEngine

    return SparkEngine(frames.spark, scratch)


@contextmanager
def open_dataset(
    df: Any, uses: Uses, engine: str | None = None, route: str = "auto", scratch: Scratch = None
) -> Iterator[Dataset]:
    """Evaluate inside the block. Leaving it frees all that the finished tables do not need."""
    engine = None if engine == "auto" else one_of("engine", engine, (None, "spark", "local"))
    one_of("route", route, ("auto", "sql", "direct"))
    source = _as_source(df)
    is_remote = source is not None and any(re.match(r"\w{2,}:/", path) for path in source.input)
    if engine is None:
        engine = "spark" if is_spark_frame(df) or is_remote or route != "auto" else "local"
    if engine == "local" and route != "auto":
        raise InputError(f'route="{route}" is for the Spark engine. Leave it or engine= out.')
    rows = df if source is None else source
    with watched() as progress, ExitStack() as cleanup:
        if engine == "spark":
            from evalspark.engines.spark.route import open_on_spark

            columns = uses.roles, uses.slice_columns, uses.has_expressions
            data = open_on_spark(rows, *columns, route, scratch, cleanup)
            progress.spark = data.engine.frames.spark
            yield data
        else:
            yield _open_locally(rows, uses.roles, cleanup)


def reading_beside(second_input: Any, engine: str | None, route: str) -> tuple[str | None, str]:
    """The engine and the route of a second input. Files are read as the first input is, and a
    frame where it is."""
    is_path = isinstance(second_input, str | os.PathLike | Source | list | tuple)
    return (engine, route) if is_path else (None, "auto")


def _as_source(df: Any) -> Source | None:
    paths = df if isinstance(df, list | tuple) and df else [df]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        return df if isinstance(df, Source) else None
    if not all(os.fspath(path).strip() for path in paths):
        raise InputError("The input's path is empty. Name a file, a folder or a pattern.")
    return Source(input=[os.path.expanduser(path) for path in paths])


def _open_locally(df: Any, roles: Roles, cleanup: ExitStack) -> Dataset:
    if is_spark_frame(df):
        raise InputError(
            'The local engine takes no Spark DataFrame. Leave engine="local" out, or pass '
            "df.toPandas()."
        )
    if not isinstance(df, Source):
        batches, frames = open_in_memory(df, roles, cleanup)
        return LocalDataset(batches, Engine(frames))
    from evalspark.io.sources.local import open_local

    opened = cleanup.enter_context(open_local(df, roles))
    data = LocalDataset(tuned_to_roles(opened.batches, roles), Engine(PANDAS))
    data.source, data.warnings = opened.description, opened.warnings
    return data
