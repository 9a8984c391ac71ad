"""Read rows, add the columns of some rules, and write them: what both engines share, and the local
engine's part."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from evalspark.acting.calibrators import Calibrator
from evalspark.acting.decision import Decision
from evalspark.acting.local import scores_in, values_of
from evalspark.acting.score_column import ScoreColumn, require_new_name
from evalspark.core.errors import InputError, NoRowsError
from evalspark.engines.local.dataset import LocalDataset
from evalspark.engines.progress import new_pass
from evalspark.engines.state import Engine
from evalspark.io.frames import PANDAS
from evalspark.io.output import Output
from evalspark.io.sources.local import open_local
from evalspark.io.sources.source import Roles, Source


@dataclass(frozen=True)
class Rules:
    """Those of one model, by the name of their new column. `stated_score` replaces its column."""

    by_name: Mapping[str, Calibrator | Decision]
    stated_score: str | None = None

    @property
    def column(self) -> ScoreColumn:
        return next(iter(self.by_name.values())).column

    @property
    def score(self) -> str:
        return self.stated_score or self.column.name

    @property
    def roles(self) -> Roles:
        return Roles(numbers=[self.score], keeps_all=True)


@dataclass
class RowCounts:
    rows: int = 0
    without_score: int = 0
    outside_fitted_range: int = 0
    selected: int = 0

    def require_rows(self) -> None:
        if not self.rows:
            raise NoRowsError(
                "The input has no rows, so nothing was written. Check its source and any filter."
            )


def write_locally(source: Source, rules: Rules, output: Output) -> tuple[RowCounts, list[str]]:
    """In the order of the input. Also gives the reader's warnings."""
    if files := output.local_files():
        output.require_replaceable(files, lambda: _earlier_columns(output), rules.by_name)
    counts = RowCounts()
    with open_local(source, rules.roles) as opened:
        rows = opened.batches
        for name in rules.by_name:
            require_new_name(name, rows.schema.names)
        score = rules.column.read_from(LocalDataset(rows, Engine(PANDAS)), rules.score)
        added = [pa.field(name, rule.value_type) for name, rule in rules.by_name.items()]
        schema = pa.schema([*rows.schema, *added])

        def batches() -> Iterator[pa.RecordBatch]:
            parts = rows.parts()
            for batch in new_pass(len(parts)).counted(
                rows.read(p, rows.schema.names) for p in parts
            ):
                scores = scores_in(batch, score)
                values = [values_of(rule, scores) for rule in rules.by_name.values()]
                _count(counts, rules, scores)
                yield pa.RecordBatch.from_arrays([*batch.columns, *values], schema=schema)
            counts.require_rows()

        output.write_batches(schema, batches())
        return counts, opened.warnings


def _count(counts: RowCounts, rules: Rules, scores: np.ndarray) -> None:
    counts.rows += len(scores)
    counts.without_score += int(np.isnan(scores).sum())
    for rule in rules.by_name.values():
        if isinstance(rule, Calibrator):
            low, high = rule.fitted_range
            counts.outside_fitted_range += int(((scores < low) | (scores > high)).sum())
        else:
            counts.selected += int(rule.values(scores).sum())


def _earlier_columns(output: Output) -> list[str]:
    try:
        with open_local(output.as_source, Roles()) as opened:
            return opened.batches.schema.names
    except InputError:
        return []
