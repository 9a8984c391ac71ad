"""Small array helpers that the reducers share."""

import hashlib
from collections.abc import Callable, Iterable
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np
import pyarrow as pa

# Not a ParamSpec: cloudpickle could not send one to an executor that lacks the package.
Function = TypeVar("Function", bound=Callable[..., Any])
_ML_VECTOR = ["type", "size", "indices", "values"]


def ignore_float_errors(function: Function) -> Function:
    """Let a reducer divide by zero without a warning: the NaN becomes a null with a note."""

    @wraps(function)
    def without_warnings(*args: Any, **kwargs: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*args, **kwargs)

    return cast(Function, without_warnings)


def reuse_freed_memory() -> None:
    """Once glibc has freed a large block, it stops returning smaller arrays to the system.

    Getting them back can cost several times as long as computing them.
    """
    np.empty(30 * 2**20, np.uint8)


def has_numpy(major: int, minor: int) -> bool:
    """Whether this process has at least that version."""
    return tuple(map(int, np.__version__.split(".")[:2])) >= (major, minor)


def is_ml_vector(kind: pa.DataType) -> bool:
    """How Spark ML stores a vector in Parquet."""
    return pa.types.is_struct(kind) and [field.name for field in kind] == _ML_VECTOR


def numbers(table: pa.Table, name: str) -> np.ndarray:
    """A column as NumPy. In a column of doubles, null becomes NaN."""
    return table[name].to_numpy()


def from_numpy(values: np.ndarray, kind: pa.DataType | None = None) -> pa.Array:
    """NaN becomes null. Arrow's own search for it takes several times as long."""
    return pa.array(values, kind, from_pandas=values.dtype.kind != "f" or np.isnan(values).any())


def filtered(table: pa.Table, mask: np.ndarray) -> pa.Table:
    """`table.filter`, without a copy of its numbers where the rows lie in a few runs."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    if not 0 < len(edges) <= 16:
        return table.filter(mask)
    runs = pa.concat_tables(table[start:stop] for start, stop in edges.reshape(-1, 2).tolist())
    arrays = [  # PyArrow 12 misreads a slice of text in `if_else`
        run if pa.types.is_primitive(run.type) else whole.filter(mask)
        for run, whole in zip(runs.columns, table.columns, strict=True)
    ]
    return pa.table(arrays, schema=table.schema)


def stacked(tables: Iterable[pa.Table], schema: pa.Schema) -> pa.Table:
    parts = [conformed(table, schema) for table in tables]
    return pa.concat_tables(parts) if parts else schema.empty_table()


def conformed(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """The table with exactly the schema's columns; one that it lacks is null."""
    have = set(table.column_names)
    lacking = {field.type for field in schema if field.name not in have}
    nulls = {kind: pa.nulls(table.num_rows, kind) for kind in lacking}
    arrays = [table[field.name] if field.name in have else nulls[field.type] for field in schema]
    return pa.table(arrays, schema=schema)


def pack(table: pa.Table, compression: str | None = None) -> bytes:
    """The table as an Arrow stream."""
    sink = pa.BufferOutputStream()
    options = pa.ipc.IpcWriteOptions(compression=compression, use_threads=False)
    with pa.ipc.new_stream(sink, table.schema, options=options) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def with_columns(table: pa.Table, **columns: "np.ndarray | pa.Array") -> pa.Table:
    """The table with these columns replaced, or added at its end."""
    for name, values in columns.items():
        if name in table.column_names:
            field = table.schema.field(name)
            table = table.set_column(
                table.column_names.index(name), field, pa.array(values, field.type)
            )
        else:
            table = table.append_column(name, pa.array(values))
    return table


def fingerprint(parts: Iterable[Any]) -> str:
    """A short hash of arrays of numbers and of plain values, the same on every machine."""
    digest = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        digest.update(part.astype("<f8").tobytes() if is_array else ascii(part).encode())
    return digest.hexdigest()[:16]


def pick(matrix: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """For each row of the matrix, its entries at that row of `columns`."""
    return matrix[np.arange(len(matrix))[:, None], columns]


def search(matrix: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """For each sorted row, how many of its entries lie below each of that row's targets."""
    counts = np.empty(targets.shape, np.int64)
    for index, row in enumerate(matrix):
        counts[index] = row.searchsorted(targets[index])
    return counts


def transposed(matrix: np.ndarray) -> np.ndarray:
    """A copy, made in blocks that fit the processor's cache."""
    result, step = np.empty(matrix.shape[::-1]), max(2**15 // max(matrix.shape[1], 1), 64)
    for start in range(0, len(matrix), step):
        result[:, start : start + step] = matrix[start : start + step].T
    return result


def row_sums(matrix: np.ndarray) -> np.ndarray:
    return matrix.sum(axis=1, keepdims=True)


def running(matrix: np.ndarray) -> np.ndarray:
    """The sums of each row's first 0, 1, 2... entries."""
    sums = np.zeros((matrix.shape[0], matrix.shape[1] + 1), matrix.dtype)
    np.cumsum(matrix, axis=1, out=sums[:, 1:])
    return sums


def run_sums(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """The sums of consecutive runs of these sizes, of which some may be 0."""
    sums, is_filled = np.zeros(len(sizes)), sizes > 0
    sums[is_filled] = np.add.reduceat(values, (np.cumsum(sizes) - sizes)[is_filled])
    return sums


def run_starts(*columns: np.ndarray) -> np.ndarray:
    """True for the first entry, and wherever any column differs from the entry before."""
    starts = np.zeros(len(columns[0]), bool)
    starts[:1] = True
    for column in columns:
        starts[1:] |= column[1:] != column[:-1]
    return starts


def long_runs(*columns: np.ndarray) -> np.ndarray | None:
    """Where each run of equal entries starts, and where the last ends. None unless they are long,
    as in sorted rows, which the first entries tell at almost no cost."""
    size, least, first = len(columns[0]), 12, 256
    if size < 16 * first or run_starts(*(each[:first] for each in columns)).sum() * least > first:
        return None
    starts = np.flatnonzero(run_starts(*columns))
    return np.append(starts, size) if len(starts) * least <= size else None


def stable_order(codes: np.ndarray) -> np.ndarray:
    """A stable `np.argsort`. Whole numbers that leave room for their position sort far quicker."""
    bits = len(codes).bit_length()
    is_long = codes.dtype == np.int64 and len(codes) > 1_000
    if not is_long or codes.min() < 0 or int(codes.max()).bit_length() + bits > 63:
        return np.argsort(codes, kind="stable")
    packed = codes << bits
    packed |= np.arange(len(codes))
    packed.sort()
    packed &= 2**bits - 1
    return packed


def group_members(groups: np.ndarray) -> list[np.ndarray]:
    """For each distinct value, in rising order, the positions that have it."""
    order = stable_order(groups)
    return np.split(order, np.flatnonzero(run_starts(groups[order])))[1:]


def ordered_bits(values: np.ndarray) -> np.ndarray:
    """Whole numbers in the order of these doubles, and at most 2**63 apart."""
    bits = values.view(np.int64)
    if len(bits) and bits.min() < 0:
        bits = np.where(bits < 0, -(bits & (2**63 - 1)), bits)
    return bits >> 1


def sorting_order(values: np.ndarray) -> np.ndarray:
    """`np.argsort` for up to some 200,000 doubles, none NaN, in a third of the time.

    A radix sort of their leading 16 bits leaves little to do for one that is quick on sorted runs.
    """
    if not 1_000 < len(values) < 2**18:
        return np.argsort(values)
    bits = ordered_bits(values)
    bits -= bits.min()
    bits >>= max(int(bits.max()).bit_length() - 16, 0)
    rough = np.argsort(bits.astype(np.uint16), kind="stable")
    return rough.take(np.argsort(values.take(rough), kind="stable"))


def between(matrix: np.ndarray, column: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Each row's sum up to its first cut, and from each cut to the next. A cut takes `fraction`
    of the entry at `column`.

    Differences of a running sum would lose a stretch of tiny entries after large ones.
    """
    rows, width = matrix.shape
    edges = np.hstack([np.zeros((rows, 1), np.int64), column])
    flat = edges + np.arange(rows)[:, None] * width
    whole = np.add.reduceat(matrix.ravel(), flat.ravel()).reshape(edges.shape)[:, :-1]
    whole = np.where(np.diff(edges, axis=1) > 0, whole, 0.0)
    return whole + np.diff(fraction * pick(matrix, column), prepend=0, axis=1)
