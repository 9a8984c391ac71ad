"""Count two states in one scan of the kernel, as one state that holds the rows of both."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, with_columns
from evalspark.core.state import Key, StateSchema
from evalspark.engines.chunks import Chunk, Mapper, SliceNumbering
from evalspark.engines.local.counting import Counter, marked, portable
from evalspark.engines.sampling import Reservoir, Sampling, packed, unpacked
from evalspark.engines.scan import Counting, Scan
from evalspark.engines.state import State

_IS_COMPANION = Key("is_companion", pa.int32())
_SAMPLE = Key("sample", pa.binary())


@dataclass
class Companion:
    """A later aggregate, of the valid rows of the next one. It may read only that one's values.

    state: set if the engine has counted it along.
    sample: set if it has also drawn rows by `sampling`. See `Reservoir.matrix`.
    """

    counting: Counting
    sampling: Sampling | None = None
    state: State | None = None
    sample: np.ndarray | None = None


def joint_mapper(first: Counting, companion: Companion) -> Mapper:
    other = companion.counting
    return partial(_count_both, portable(first), portable(other), other.scan, companion.sampling)


def joint_output(first: Counting, companion: Counting) -> StateSchema:
    one, other = marked(first), marked(companion)
    fields = {field.name: field for field in (*one.fields, *other.fields)}
    keys = (_IS_COMPANION, _SAMPLE, *one.keys, *other.keys)
    return StateSchema(tuple(fields.values()), keys, one.on_grid or other.on_grid)


def parted(both: State, first: Counting, companion: Companion) -> State:
    """The first state. The companion gets its own."""
    if companion.sampling:
        companion.sample = _sample(both.select([_SAMPLE.name, "rows"], present=_SAMPLE.name))
        both = both.select(both.columns.names, absent=_SAMPLE.name)
    other = both.select(companion.counting.output.columns.names, present=_IS_COMPANION.name)
    companion.state = other.under(companion.counting.scan.keys).materialize(few=True)
    return both.select(marked(first).columns.names, absent=_IS_COMPANION.name).materialize(few=True)


def _sample(shares: State) -> np.ndarray | None:
    """Shares that drew the very same rows have been added up, and `rows` counts them."""
    table, parts = shares.collect(), []
    for value, times in zip(table[_SAMPLE.name].to_pylist(), numbers(table, "rows"), strict=True):
        parts.append(unpacked(value))
        parts[-1][:, -1] *= times
    return np.concatenate(parts) if parts else None


def _count_both(
    first: Counting,
    companion: Counting,
    companion_scan: Scan,
    sampling: Sampling | None,
    chunks: Iterator[Chunk],
    slices: SliceNumbering,
) -> Iterator[pa.Table]:
    one, other = Counter(first, slices), Counter(companion, slices)
    reservoir = Reservoir(sampling) if sampling else None

    def emptied() -> list[pa.Table]:
        rows = other.emptied()
        return [one.emptied(), with_columns(rows, is_companion=np.ones(len(rows), np.int32))]

    for chunk in chunks:
        one.add(chunk)
        if (valid := chunk.split_invalid()[0]).rows:
            other.add(replace(valid, scan=companion_scan))
            if reservoir:
                reservoir.add(valid)
        if one.is_full or other.is_full:
            yield from emptied()
    yield from emptied()
    if reservoir and (drawn := reservoir.matrix()) is not None:
        yield pa.table({"model": [0], "slicing": [0], "rows": [1], _SAMPLE.name: packed(drawn)})
