"""Run the local engine's kernel in Spark's tasks, so that only state or packed rows travel."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from evalspark.core.arrays import conformed, numbers, pack
from evalspark.core.clusters import GROUP
from evalspark.core.state import StateSchema
from evalspark.engines.chunks import Mapper, NamingMapper, mapped, mapped_by_name, state_name
from evalspark.engines.dataset import Output, PartReducer
from evalspark.engines.local.dataset import Work, state_of, states_of
from evalspark.engines.local.partitioners import (
    HASHED_PARTS,
    HashPartitioner,
    RangePartitioner,
    range_rows,
    whole_groups,
    whole_ranges,
)
from evalspark.engines.scan import ByGroup, ByScoreRange, Scan
from evalspark.engines.spark.aggregates import added
from evalspark.engines.spark.state import SparkEngine, SparkState
from evalspark.engines.state import State
from evalspark.io.spark import transfer
from evalspark.io.spark.session import driver_gigabytes, shuffle_partitions
from evalspark.io.spark.transfer import Batches, map_partitions

Run = Callable[[Work, pa.Schema], DataFrame]
"""Gives each task's batches to the work, whose tables have this schema."""

_PACKED = pa.schema([("data", pa.binary())])
_NAMED = pa.schema([("name", pa.string()), *_PACKED])
_TOO_LARGE = "too large"
_FEW_TASKS = 16
_PARTS_IN_A_PARTITION = 8
_PARTITION_VALUES = 2_000_000
_MOST_COLLECTED_CELLS = 5_000_000
_ROOMY_GIGABYTES = 4
_MOST_COLLECTED_BYTES = 256 * 2**20


def most_tasks(result_bytes: int) -> float:
    """How many tasks may each send this much to the driver."""
    if not result_bytes:
        return math.inf
    return min(max(_MOST_COLLECTED_BYTES // result_bytes, 1), 100_000)


def gathered(run: Run, work: Work) -> list[pa.Table]:
    """All that the tasks give, on the driver. As bytes, it passes the JVM without a conversion."""

    def packing(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        for table in work(batches):
            for batch in table.to_batches(100_000):
                yield pa.table([[pack(pa.Table.from_batches([batch]), "lz4")]], schema=_PACKED)

    results = transfer.collect(run(packing, _PACKED))["data"]
    return [pa.ipc.open_stream(data.as_buffer()).read_all() for data in results]


def _within(most_bytes: float, work: Work, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    """The work's tables; or once they prove too large for the driver, one that says so."""
    tables = []
    for table in work(batches):
        tables.append(table)
        if sum(each.nbytes for each in tables) > most_bytes:
            yield pa.table({"mark": [True]}, metadata={"state": _TOO_LARGE})
            return
    yield from tables


def _named_pieces(work: Work, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    for table in work(batches):
        for start in range(0, len(table), 20_000):
            data = pack(table.slice(start, 20_000), "lz4")
            yield pa.table([[state_name(table)], [data]], schema=_NAMED)


@dataclass(frozen=True)
class SparkTasks:
    """The tasks that read a scan's rows. `count` is infinite if it is unknown.

    `reading` surrounds each job in which Python gets those rows, and no large packed values.
    """

    engine: SparkEngine
    scan: Scan
    run: Run
    count: float = math.inf
    reading: Callable[[], AbstractContextManager[None]] = nullcontext

    def map(self, mapper: Mapper, output: Output) -> State:
        """The states of a few tasks are added on the driver, and those of more on the executors."""
        scan, schema = self.scan, self.scan.schema_of(output)
        work = partial(mapped, scan, mapper, schema)
        is_known = scan.sampled_slices or len(scan.slicings) == 1
        slices = sum(scan.sampled_slices) if is_known else math.inf
        cells = math.prod(scan.copies.values()) * (20_000 + 2_000 * slices)
        if GROUP.name in schema.names and driver_gigabytes(self.engine.spark) < _ROOMY_GIGABYTES:
            cells *= 3  # the groups of clusters have twice as many again
        is_small = self.count <= _FEW_TASKS and self.count * cells <= _MOST_COLLECTED_CELLS
        with self.reading():
            if is_small or not isinstance(output, StateSchema):
                return state_of(self.engine, scan, output, gathered(self.run, work))
            return self._state(self.run(work, schema), output, scan.has_few_slices)

    def map_to_states(
        self, mapper: NamingMapper, outputs: Mapping[str, StateSchema]
    ) -> dict[str, State]:
        """No sample tells their size. If those of a few tasks prove too large for the driver, the
        rows are counted again for the executors to add up."""
        schemas = {name: self.scan.schema_of(output) for name, output in outputs.items()}
        work = partial(mapped_by_name, self.scan, mapper, schemas)
        if self.count <= _FEW_TASKS:
            limited = partial(_within, _MOST_COLLECTED_BYTES / self.count, work)
            with self.reading():
                tables = gathered(self.run, limited)
            if _TOO_LARGE not in map(state_name, tables):
                return states_of(self.engine, self.scan, outputs, tables)
        pieces = self.run(partial(_named_pieces, work), _NAMED)
        with self.reading():
            if (held := self.engine.hold(pieces)) is not None:
                pieces = held
                pieces.count()
        states = {}
        for name, output in outputs.items():
            packed = pieces.where(F.col("name") == name).select("data")
            states[name] = self._state(transfer.unpack(packed, schemas[name]), output, few=False)
        return states

    def shuffle(self, by: ByGroup | ByScoreRange, reducer: PartReducer, output: Output) -> State:
        schema = self.scan.schema_of(output)
        if isinstance(by, ByGroup):
            return self._state(self._groups(by, reducer, schema), output, self.scan.has_few_slices)
        with self.reading():  # a partition of score ranges is small, however it is batched
            return self._state(self._ranges(by, reducer, schema), output, len(by.ranges) < 10_000)

    def _groups(self, by: ByGroup, reducer: PartReducer, schema: pa.Schema) -> DataFrame:
        def reduce(batches: Batches) -> Iterator[pa.Table]:
            pieces = (row for batch in batches for row in zip(*batch.columns, strict=True))
            for _, part in groupby(pieces, key=lambda row: row[0].as_py()):
                yield conformed(reducer(whole_groups(data.as_buffer() for _, data in part)), schema)

        parts = min(_PARTS_IN_A_PARTITION * shuffle_partitions(self.engine.spark), 2**16)
        pieces = self.run(HashPartitioner(self.scan, by.value, parts), HASHED_PARTS)
        pieces = pieces.repartition("part").sortWithinPartitions("part")
        return map_partitions(pieces, reduce, schema)

    def _ranges(self, by: ByScoreRange, reducer: PartReducer, schema: pa.Schema) -> DataFrame:
        def reduce(batches: Batches) -> Iterator[pa.Table]:
            for runs in whole_ranges([pa.Table.from_batches([batch]) for batch in batches]):
                yield conformed(reducer(range_rows(by, runs)), schema)

        values = int(numbers(by.ranges, "expected_rows").sum()) * len(by.values)
        partitions = 1 + math.ceil(values / _PARTITION_VALUES)
        work = RangePartitioner(self.scan, by)
        runs = self.run(work, work.output).repartition(partitions, F.shiftright("lot", 1))
        return map_partitions(runs, reduce, schema)

    def _state(self, rows: DataFrame, output: Output, few: bool) -> State:
        if isinstance(output, StateSchema):
            rows = added(rows, self.scan.keys.names, output)
        return SparkState(self.scan.keys, self.engine, rows).materialize(few)
