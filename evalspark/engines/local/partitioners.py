"""The two ways of `Dataset.shuffle` to cut rows into parts, and to put each part together again.

Rows travel as bytes in a binary column, which Spark moves far quicker than single rows.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import pack, run_starts
from evalspark.core.exact import RangeRows
from evalspark.core.numbering import encoded
from evalspark.engines.chunks import Chunk, SliceNumbering, chunks, kept_batches
from evalspark.engines.local import loops
from evalspark.engines.local.compute import Scope, as_arrow, as_numpy
from evalspark.engines.local.finder import Intervals, intervals_of, numbered
from evalspark.engines.scan import ByScoreRange, Scan

HASHED_PARTS = pa.schema([("part", pa.int32()), ("data", pa.binary())])
_HASHED_ROWS = 1_000_000
_RUN_VALUES, _BUFFERED_ROWS = 1_000, (100_000, 2_000_000)
_REDUCED_ROWS = 100_000


@dataclass(frozen=True)
class HashPartitioner:
    """Cuts batches into `parts` by a hash of the value `group`. Each piece is packed as Arrow."""

    scan: Scan
    group: str
    parts: int

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        buffer: list[pa.Table] = []
        for batch in kept_batches(batches, self.scan.kept):
            buffer.append(self._values(batch))
            if sum(map(len, buffer)) >= _HASHED_ROWS:
                yield self._pieces(pa.concat_tables(buffer))
                buffer = []
        if buffer:
            yield self._pieces(pa.concat_tables(buffer))

    def _values(self, batch: pa.RecordBatch) -> pa.Table:
        scope, named = Scope({}, batch=batch), dict(self.scan.values)
        for name, options in self.scan.per_model.items():
            named |= {f"{name}_{model}": value for model, value in enumerate(options)}
        with np.errstate(all="ignore"):
            values = {name: scope(value) for name, value in named.items()}
        values["valid"] = as_numpy(values["valid"])
        arrays = {name: as_arrow(value, batch.num_rows) for name, value in values.items()}
        for field in list(self.scan.keys.schema)[2:]:
            arrays[field.name] = arrays[field.name].cast(field.type, safe=False)
        return pa.table(arrays)

    def _pieces(self, rows: pa.Table) -> pa.Table:
        from pandas.util import hash_array

        indices, groups = encoded(rows[self.group].combine_chunks())
        if pa.types.is_integer(groups.type):
            plain = groups.fill_null(0)
        else:
            is_bytes = "binary" in str(groups.type)
            plain = (groups if is_bytes else groups.cast(pa.string())).cast(pa.binary())
            plain = plain.fill_null(b"")
        hashes = hash_array(plain.to_numpy(zero_copy_only=False), categorize=False)
        parts = (hashes % np.uint64(self.parts)).astype(np.uint16)[indices]
        order = np.argsort(parts, kind="stable")
        rows, parts = rows.take(order), parts[order]
        starts = np.flatnonzero(run_starts(parts))
        data = [pack(rows[start:end]) for start, end in pairwise([*starts, len(rows)])]
        return pa.table([parts[starts].astype(np.int32), data], schema=HASHED_PARTS)


def whole_groups(pieces: Iterable["pa.Buffer | bytes"]) -> pa.Table:
    """The rows of one hashed part, from its values of `data`."""
    return pa.concat_tables(pa.ipc.open_stream(data).read_all() for data in pieces).combine_chunks()


@dataclass(frozen=True)
class RangePartitioner:
    """Cuts batches into runs: the doubles of some rows of one `lot`, as bytes.

    A row's lot is twice the place of its score range, plus its flag, which so takes no room.
    """

    scan: Scan
    by: ByScoreRange

    @property
    def output(self) -> pa.Schema:
        return pa.schema([("lot", pa.int64()), *((name, pa.binary()) for name in self.by.values)])

    def __call__(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
        numbering = SliceNumbering(self.scan)
        intervals = numbered(intervals_of(self.by.ranges, [], self.scan), numbering)
        buffer: list[list[np.ndarray]] = []
        # Long runs are cheap to move, and the rows of few ranges are quick to order in the cache.
        enough = np.clip(_RUN_VALUES * len(self.by.ranges), *_BUFFERED_ROWS)
        with np.errstate(all="ignore"):
            for chunk in chunks(self.scan, batches, numbering):
                buffer += self._rows_in_ranges(chunk.split_invalid()[0], intervals)
                if sum(len(lots) for lots, *_ in buffer) >= enough:
                    yield self._runs(buffer, chunk.is_compiled)
                    buffer = []
            if buffer:
                yield self._runs(buffer, is_compiled=False)

    @property
    def _lot_count(self) -> int:
        return 2 * len(self.by.ranges)

    def _rows_in_ranges(
        self, chunk: Chunk, intervals: dict[Any, Intervals]
    ) -> Iterator[list[np.ndarray]]:
        """The lots and the values of the rows that lie in a range."""
        if not chunk.rows:
            return
        lot_type = np.min_scalar_type(self._lot_count)
        names = "score", self.by.flag, *self.by.values
        for scope in chunk.copies():
            scores, flag, *values = (np.broadcast_to(scope[name], chunk.rows) for name in names)
            for slicing, slices in enumerate(chunk.slices):
                if (ranges := intervals.get((slicing, int(scope["model"])))) is None:
                    continue
                rows, places = ranges.find(scores, slices, chunk.is_compiled)
                kept = rows if len(rows) < chunk.rows else slice(None)
                yield [places.astype(lot_type) * 2 + flag[kept], *(each[kept] for each in values)]

    def _runs(self, buffer: list[list[np.ndarray]], is_compiled: bool) -> pa.Table:
        lots, *values = map(np.concatenate, zip(*buffer, strict=True)) if buffer[1:] else buffer[0]
        if is_compiled:
            sizes, values = loops.ordered_by_lot(lots, self._lot_count, values)
        else:
            order, sizes = np.argsort(lots, kind="stable"), np.bincount(lots.astype(np.int64))
            values = [value.take(order) for value in values]
        filled = np.flatnonzero(sizes)
        edges = np.append(0, np.cumsum(sizes[filled]))
        return pa.table([filled, *(_as_runs(each, edges) for each in values)], schema=self.output)


def _as_runs(values: np.ndarray, edges: np.ndarray) -> pa.Array:
    """The doubles from each edge to the next, as bytes."""
    buffers = [None, pa.py_buffer(8 * edges.astype(np.int32)), pa.py_buffer(values)]
    return pa.Array.from_buffers(pa.binary(), len(edges) - 1, buffers)


def whole_ranges(tables: Sequence[pa.Table]) -> Iterator[pa.Table]:
    """The runs of a few ranges at a time, so that a reducer's arrays stay in the cache."""
    if not sum(map(len, tables)):
        return
    batches = [batch for table in tables for batch in _by_lot(table).to_batches()]
    lots = [batch["lot"].to_numpy() for batch in batches]
    lengths = [_run_lengths(batch) for batch in batches]
    sizes = np.bincount(np.concatenate(lots) // 2, np.concatenate(lengths))
    filled = np.flatnonzero(sizes)
    firsts = filled[run_starts((np.cumsum(sizes) - sizes)[filled] // _REDUCED_ROWS)]
    edges = np.array([each.searchsorted(2 * np.append(firsts, len(sizes))) for each in lots])
    for starts, ends in pairwise(edges.T.tolist()):
        spans = zip(batches, starts, ends, strict=True)
        runs = [batch.slice(start, end - start) for batch, start, end in spans if start < end]
        yield pa.Table.from_batches(runs)


def range_rows(by: ByScoreRange, runs: pa.Table) -> RangeRows:
    """The rows in a table from `whole_ranges`."""
    runs = runs.combine_chunks()
    lots, lengths = runs["lot"].to_numpy(), _run_lengths(runs)
    places, owner = np.unique(lots // 2, return_inverse=True)
    values = {by.flag: np.repeat(lots % 2 == 1, lengths)}
    for name in by.values:
        array = runs[name].chunk(0)
        _, offsets, data = array.buffers()
        start = np.frombuffer(offsets, np.int32, array.offset + 1)[-1]
        values[name] = np.frombuffer(data, np.float64, lengths.sum(), start)
    owner = owner.astype(np.min_scalar_type(len(places))).repeat(lengths)
    return RangeRows(by.ranges.take(places), owner, values)


def _run_lengths(runs: pa.Table | pa.RecordBatch) -> np.ndarray:
    return pc.binary_length(runs.column(1)).to_numpy() // 8


def _by_lot(runs: pa.Table) -> pa.Table:
    lots = runs["lot"].to_numpy()
    return runs if (np.diff(lots) >= 0).all() else runs.take(np.argsort(lots, kind="stable"))
