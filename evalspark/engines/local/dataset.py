"""Rows that are read as Arrow batches and counted by the kernel."""

import json
import os
import tempfile
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, product, takewhile
from typing import Any

import numpy as np
import pyarrow as pa

from evalspark.core.arguments import is_expression
from evalspark.core.arrays import is_ml_vector, numbers, stacked
from evalspark.core.categories import noted_orders
from evalspark.core.errors import InputError, listing, unknown
from evalspark.core.expressions import Expr, column
from evalspark.core.state import StateSchema
from evalspark.engines.chunks import (
    Chunk,
    Mapper,
    NamingMapper,
    SliceNumbering,
    kept_batches,
    mapped,
    mapped_by_name,
    state_name,
)
from evalspark.engines.dataset import Dataset, InputColumn, Output, PartReducer, indexed_values
from evalspark.engines.local import types
from evalspark.engines.local.compute import Scope, as_arrow
from evalspark.engines.local.partitioners import (
    HASHED_PARTS,
    HashPartitioner,
    RangePartitioner,
    range_rows,
    whole_groups,
    whole_ranges,
)
from evalspark.engines.local.turns import Turns
from evalspark.engines.progress import new_pass
from evalspark.engines.scan import ByGroup, ByScoreRange, Scan, inputs_of
from evalspark.engines.state import ArrowState, Engine, State, cores, parallel_map
from evalspark.io.sources.batches import BatchSource
from evalspark.io.sources.parquet.files import BATCH_ROWS
from evalspark.io.sources.parquet.schema import SPARK_SCHEMA, index_columns
from evalspark.io.sources.source import Roles

Work = Callable[[Iterable[pa.RecordBatch]], Iterator[pa.Table]]

_SORTED_VALUES = 25_000_000  # held for sorting at a time; an input with more is read again
_MOST_TALLIED = 1_000
_LARGE_STATE = 100_000  # rows, whose columns are added up on all cores
_MOST_THREADS_OF_A_PART = 4  # reading is about a quarter of the work
_GROUP_PARTS, _JOINED_BYTES = 256, 2**21


class LocalDataset(Dataset):
    """Reads its parts on this machine's cores. The direct route replaces where the work runs."""

    kernel = "numpy"

    def __init__(self, batches: BatchSource, engine: Engine) -> None:
        self.batches, self.engine = batches, engine

    def column(self, argument: object, role: str) -> InputColumn:
        if is_expression(argument):
            raise InputError(
                f"The {role} is a Spark expression, which needs a Spark DataFrame as the input. "
                "Add it to the input as a column, and pass its name."
            )
        if not isinstance(argument, str):
            raise InputError(f"{role} must be a column name, but it is {argument!r}.")
        schema = self.batches.schema
        exact = [schema.field(at) for at in schema.get_all_field_indices(argument)]
        fields, names = exact or list(schema), []
        path = [argument] if _alike(argument, fields) else argument.split(".")
        for part in path:
            if not (alike := _alike(part, fields)):
                raise unknown(f"{role} column", argument, schema.names)
            if len(alike) > 1:
                raise InputError(
                    f"The {role} column {argument!r} is ambiguous: the input has "
                    f"{listing(field.name for field in alike)}. Rename or drop all but one."
                )
            names.append(alike[0].name)
            kind = alike[0].type
            fields = list(kind) if pa.types.is_struct(kind) else []
        is_vector = is_ml_vector(kind)
        name = "vector" if is_vector else types.type_name(kind)
        return InputColumn(".".join(names), column(*names), types.plain_type(kind), name, is_vector)

    def column_names(self) -> list[str]:
        index = index_columns(self.batches.schema)
        return [name for name in self.batches.schema.names if name not in index]

    def indexed_columns(self) -> dict[str, list[str]]:
        schema = self.batches.schema
        fields = json.loads((schema.metadata or {}).get(SPARK_SCHEMA, "{}")).get("fields", ())
        typed = {field.name for field in schema if field.type != pa.null()}
        return indexed_values({f["name"]: f.get("metadata") for f in fields if f["name"] in typed})

    def category_orders(self) -> dict[str, list[str]]:
        return noted_orders(self.batches.schema)

    def timezone(self, column: InputColumn) -> str:
        kind = self.batches.schema
        for name in column.value.args:
            kind = kind.field(name).type
        return getattr(kind, "tz", None) or "UTC"

    def head(self, values: Sequence[Expr], rows: int, kept: Expr | None = None) -> list[list[Any]]:
        columns: list[list[Any]] = [[] for _ in values]
        source = getattr(self.batches, "in_batches_of", lambda _: self.batches)(BATCH_ROWS // 4)
        names = inputs_of([*values, kept])
        for whole in (batch for part in source.parts() for batch in source.read(part, names)):
            for batch in kept_batches([whole], kept):
                batch = batch[: rows - len(columns[0])]
                scope = Scope({}, batch=batch)
                for first_values, value in zip(columns, values, strict=True):
                    first_values += as_arrow(scope(value), batch.num_rows).to_pylist()
                if len(columns[0]) >= rows:
                    return columns
        return columns

    def commonest(self, value: Expr, kept: Expr, limit: int) -> list[Any]:
        counts: Counter[Any] = Counter()
        for table in self._gathered(partial(_tallied, value, kept), inputs_of([value, kept])):
            counts.update(dict(zip(*table.to_pydict().values(), strict=True)))
        return sorted(counts, key=lambda seen: (-counts[seen], seen))[:limit]

    def excess_slices(self, scan: Scan, limit: int) -> str | None:
        by = {name: scan.values[name] for name in scan.keys.names[2:]}
        scan, output = replace(scan, values=by, per_model={}), pa.schema([("slices", pa.int64())])
        work = partial(mapped, scan, partial(_count_slices, limit), output)
        seen = max((table[0][0].as_py() for table in self._gathered(work, scan.inputs)), default=0)
        return f"at least {seen:,}" if seen > limit else None

    def shares(self) -> int | None:
        return max(min(cores(), len(self.batches.parts())), 1)

    def map(self, scan: Scan, mapper: Mapper, output: Output, result_bytes: int = 0) -> State:
        work = partial(mapped, scan, mapper, scan.schema_of(output))
        return state_of(self.engine, scan, output, self._gathered(work, scan.inputs))

    def map_to_states(
        self, scan: Scan, mapper: NamingMapper, outputs: Mapping[str, StateSchema]
    ) -> dict[str, State]:
        schemas = {name: scan.schema_of(output) for name, output in outputs.items()}
        tables = self._gathered(partial(mapped_by_name, scan, mapper, schemas), scan.inputs)
        return states_of(self.engine, scan, outputs, tables)

    def shuffle(
        self, scan: Scan, by: ByGroup | ByScoreRange, reducer: PartReducer, output: Output
    ) -> State:
        if isinstance(by, ByGroup):
            return state_of(self.engine, scan, output, self._reduce_groups(scan, by, reducer))
        rounds = np.cumsum(numbers(by.ranges, "expected_rows")) * len(by.values) // _SORTED_VALUES
        tables = []
        for number in np.unique(rounds):
            some_ranges = replace(by, ranges=by.ranges.filter(rounds == number))
            tables += self._reduce_ranges(scan, some_ranges, reducer)
        return state_of(self.engine, scan, output, tables)

    def _reduce_ranges(self, scan: Scan, by: ByScoreRange, reducer: PartReducer) -> list[pa.Table]:
        parts = whole_ranges(self._gathered(RangePartitioner(scan, by), scan.inputs))
        return parallel_map(lambda runs: reducer(range_rows(by, runs)), parts)

    def _reduce_groups(self, scan: Scan, by: ByGroup, reducer: PartReducer) -> list[pa.Table]:
        partitioner, file_numbers = HashPartitioner(scan, by.value, _GROUP_PARTS), count()
        with tempfile.TemporaryDirectory(prefix="evalspark-") as folder:

            def spill(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
                """All rows are needed before any group is whole, so they wait on disk."""
                for table in partitioner(batches):
                    name = os.path.join(folder, str(next(file_numbers)))
                    with pa.OSFile(name, "wb") as file, pa.ipc.new_file(file, HASHED_PARTS) as out:
                        out.write_table(table)
                    yield pa.ipc.open_file(pa.memory_map(name)).read_all()

            parts = _joined_parts(self._gathered(spill, scan.inputs))
            results = parallel_map(lambda pieces: reducer(whole_groups(pieces)), parts)
            parts.clear()  # a file that is still mapped cannot be deleted on Windows
        return results

    def _gathered(self, work: Work, columns: Sequence[str]) -> list[pa.Table]:
        """All that the work gives, for a share of the parts on each core."""
        parts, failed = self.batches.parts(), threading.Event()
        shares, progress = min(cores(), len(parts)), new_pass(len(parts))
        is_large = getattr(self.batches, "has_large_parts", False)
        threads = min(cores() // max(shares, 1), _MOST_THREADS_OF_A_PART) if is_large else 1
        read = self.batches.read
        readers = [
            Turns(progress.counted(read(part, columns) for part in parts[share::shares]), threads)
            for share in range(shares)
        ]

        def run(place: tuple[Turns, int]) -> list[pa.Table]:
            reader, thread = place
            try:
                return list(work(takewhile(lambda _: not failed.is_set(), reader.batches(thread))))
            except BaseException:
                failed.set()
                raise
            finally:
                reader.leave(thread)

        results = parallel_map(run, product(readers, range(threads)), failed)
        return [table for tables in results for table in tables]


def _alike(name: str, fields: Iterable[pa.Field]) -> list[pa.Field]:
    """The fields of this name, or else of this name in any letter case."""
    alike = [field for field in fields if field.name.lower() == name.lower()]
    return [field for field in alike if field.name == name] or alike


def tuned_to_roles(batches: Any, roles: Roles) -> Any:
    """The same rows, read as suits their use."""
    if not hasattr(batches, "with_dictionaries"):
        return batches
    if roles.only_clusters:  # their large state leaves no memory to spare
        batches = batches.in_batches_of(BATCH_ROWS)
    # Parquet keeps repeated text as codes, and they are several times as quick to read.
    return batches.with_dictionaries(replace(roles, numbers=()).names)


def state_of(engine: Engine, scan: Scan, output: Output, parts: Iterable[pa.Table]) -> State:
    """The partial results of a scan as one state in memory."""
    rows = stacked(parts, scan.schema_of(output))
    if isinstance(output, StateSchema):
        rows = output.added(
            rows, scan.keys.names, parallel_map if len(rows) > _LARGE_STATE else map
        )
    return ArrowState(scan.keys, engine, rows)


def states_of(
    engine: Engine, scan: Scan, outputs: Mapping[str, StateSchema], parts: Sequence[pa.Table]
) -> dict[str, State]:
    """The same for the results of `mapped_by_name`."""
    return {
        name: state_of(engine, scan, output, [part for part in parts if state_name(part) == name])
        for name, output in outputs.items()
    }


def _joined_parts(tables: list[pa.Table]) -> list[list[pa.Buffer]]:
    """The pieces of each hashed part. Small parts are joined, to save calls of the reducer."""
    parts: dict[int, list[pa.Buffer]] = defaultdict(list)
    for table in tables:
        for part, data in zip(table["part"].to_pylist(), table["data"], strict=True):
            parts[part].append(data.as_buffer())
    joined: list[list[pa.Buffer]] = []
    for _, pieces in sorted(parts.items()):
        if not joined or sum(map(len, joined[-1])) > _JOINED_BYTES:
            joined.append([])
        joined[-1] += pieces
    return joined


def _tallied(value: Expr, kept: Expr, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    counts: Counter[Any] = Counter()
    for batch in kept_batches(batches, kept):
        tally = as_arrow(Scope({}, batch=batch)(value), len(batch)).value_counts()
        counts.update(dict(zip(*(part.to_pylist() for part in tally.flatten()), strict=True)))
        counts = Counter(dict(counts.most_common(_MOST_TALLIED)))
    yield pa.table({"value": list(counts), "count": list(counts.values())})


def _count_slices(limit: int, chunks: Iterator[Chunk], _: SliceNumbering) -> Iterator[pa.Table]:
    """How many slices these rows have. It stops reading once they are too many."""
    sizes: Any = 0
    for chunk in chunks:
        sizes = np.maximum(sizes, [each.max() + 1 for each in chunk.slices if each is not None])
        if sizes.sum() > limit:
            break
    yield pa.table({"slices": [int(np.sum(sizes))]})
