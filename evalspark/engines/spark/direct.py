"""The direct route: Spark hands out parts of Parquet files, and its tasks read and count them."""

import gc
import math
import pickle
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from itertools import chain
from typing import Any

import pyarrow as pa
from pyspark import cloudpickle
from pyspark.sql import DataFrame

from evalspark.core.state import StateSchema
from evalspark.engines.chunks import Mapper, NamingMapper
from evalspark.engines.dataset import Dataset, InputColumn, Output, PartReducer
from evalspark.engines.local.dataset import LocalDataset, Work
from evalspark.engines.local.turns import read_ahead
from evalspark.engines.scan import ByGroup, ByScoreRange, Scan
from evalspark.engines.spark import kernel
from evalspark.engines.spark.dataset import SparkDataset
from evalspark.engines.spark.state import SparkEngine
from evalspark.engines.state import Engine, State
from evalspark.io.frames import PANDAS
from evalspark.io.sources.batches import BatchSource
from evalspark.io.spark import session, transfer
from evalspark.io.spark.transfer import Batches

PARTS_PER_TASK = 32
"""At most, so that a lost task costs little. Starting a task costs as much as a small part."""
_SMALL_BYTES = 64 * 2**20
_MOST_GATHERED_TASKS = 1_000
_MOST_UNFROZEN_OBJECTS = 30_000


class DirectDataset(LocalDataset):
    route = "direct"
    engine: SparkEngine

    def timezone(self, column: InputColumn) -> str:
        zone = super().timezone(column)  # Parquet says UTC where the writer stated no zone
        return session.time_zone(self.engine.spark) if zone == "UTC" else zone

    def here_if_small(self) -> Dataset:
        if getattr(self.batches, "size_bytes", math.inf) > _SMALL_BYTES:
            return self
        return LocalDataset(self.batches, Engine(PANDAS))

    def shares(self) -> int:
        return self._task_count

    def map(self, scan: Scan, mapper: Mapper, output: Output, result_bytes: int = 0) -> State:
        return self._tasks(scan, kernel.most_tasks(result_bytes)).map(mapper, output)

    def map_to_states(
        self, scan: Scan, mapper: NamingMapper, outputs: Mapping[str, StateSchema]
    ) -> dict[str, State]:
        return self._tasks(scan).map_to_states(mapper, outputs)

    def shuffle(
        self, scan: Scan, by: ByGroup | ByScoreRange, reducer: PartReducer, output: Output
    ) -> State:
        return self._tasks(scan).shuffle(by, reducer, output)

    def _tasks(self, scan: Scan, most: float = math.inf) -> kernel.SparkTasks:
        count = int(min(self._task_count, most))
        return kernel.SparkTasks(self.engine, scan, partial(self._run, scan.inputs, count), count)

    def _gathered(self, work: Work, columns: Sequence[str]) -> list[pa.Table]:
        tasks = min(self._task_count, _MOST_GATHERED_TASKS)
        return kernel.gathered(partial(self._run, columns, tasks), work)

    @cached_property
    def _parts(self) -> Sequence[Any]:
        return self.batches.parts()

    @cached_property
    def _task_count(self) -> int:
        """A whole number of rounds of the cluster's cores."""
        slots = session.slots(self.engine.spark)
        rounds = math.ceil(len(self._parts) / PARTS_PER_TASK / slots)
        return max(min(len(self._parts), rounds * slots), 1)

    def _run(self, columns: Sequence[str], tasks: int, work: Work, schema: pa.Schema) -> DataFrame:
        # Each task opens only its share of the parts. The package is imported, not sent.
        shares = [pickle.dumps(self._parts[task::tasks]) for task in range(tasks)]
        code = cloudpickle.dumps((self.batches, work))
        is_large = getattr(self.batches, "has_large_parts", False)
        has_idle_cores = is_large and 2 * tasks <= session.slots(self.engine.spark)

        def run(numbers: Batches) -> Batches:
            files, work = pickle.loads(code)
            # Lazily, because Spark tells that there are no more numbers only after a pause.
            numbered = (task for batch in numbers for task in batch.column(0).to_pylist())
            parts = (part for task in numbered for part in pickle.loads(shares[task]))
            readers = (files.read(part, columns) for part in parts)
            batches = chain.from_iterable(map(read_ahead, readers) if has_idle_cores else readers)
            for table in work(batches):
                yield from table.to_batches(50_000)
            _freeze_imports()

        numbers = self.engine.spark.range(0, tasks, 1, tasks)
        return numbers.mapInArrow(run, transfer.spark_schema(schema))


def _freeze_imports() -> None:
    """A worker collects its garbage after every task. Spare it its libraries' many objects."""
    if len(gc.get_objects()) > _MOST_UNFROZEN_OBJECTS:
        gc.collect()
        gc.freeze()


class ScannedDataset(DirectDataset):
    """The files of a DataFrame that only scans them. It still knows its columns best."""

    def __init__(self, files: BatchSource, frame: SparkDataset) -> None:
        super().__init__(files, frame.engine)
        self._frame = frame

    def column_names(self) -> list[str]:
        return self._frame.column_names()

    def timezone(self, column: InputColumn) -> str:
        return self._frame.timezone(column)
