"""Lists, ML vectors and maps of numbers, for `compute`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import transposed

_LONG = 64
"""From this size on, NumPy is as quick along a vector as across many, and needs no copy."""
_PANEL = 32  # elements of long vectors that are copied out together


class Vectors:
    """A vector for each row: as Arrow lists, or as a matrix with a row for each element."""

    def __init__(self, lists: pa.Array | None = None, columns: np.ndarray | None = None) -> None:
        self._lists, self._columns = lists, columns
        self._rows: np.ndarray | None = None
        self._sizes: np.ndarray | None = None
        self._common_size: int | None = None
        self._elements: list[np.ndarray] = []
        self._was_read = False
        self._panel_start, self._panel = -1, np.empty(0)

    @property
    def lists(self) -> pa.Array:
        if self._lists is None:
            assert self._columns is not None
            size, rows = self._columns.shape
            self._lists = _lists(np.full(rows, size), self._columns.T.ravel())
        return self._lists

    def sizes(self) -> np.ndarray:
        """-1 for a null vector."""
        if self._sizes is not None:
            return self._sizes
        if self._lists is None:
            assert self._columns is not None
            self._sizes = np.full(self._columns.shape[1], len(self._columns))
        elif self._lists.null_count:
            self._sizes = pc.list_value_length(self._lists).fill_null(-1).to_numpy()
        else:
            self._sizes = np.diff(self._lists.offsets.to_numpy())
        return self._sizes

    def common_size(self) -> int:
        """0 unless all vectors have one size."""
        if self._lists is None and self._columns is not None:
            return len(self._columns)
        if self._common_size is None:
            sizes = self.sizes()
            is_common = len(sizes) and 0 < sizes.min() == sizes.max()
            self._common_size = int(sizes[0]) if is_common else 0
        return self._common_size

    def elements(self) -> list[np.ndarray]:
        """The `columns` of vectors with a common size, as the same arrays each time."""
        self._elements = self._elements or list(self.columns(self.common_size()))
        return self._elements

    def columns(self, size: int) -> np.ndarray:
        """The first `size` elements. A shorter vector is padded with zeros, a null one with NaN."""
        if self._columns is None or len(self._columns) != size:
            if (matrix := self._matrix()) is not None and matrix.shape[1] == size:
                self._columns = transposed(matrix)
            else:
                sizes = self.sizes()
                beyond = (np.arange(size)[:, None] >= sizes) & (sizes >= 0)
                self._columns = np.where(beyond, 0.0, [self._from_lists_at(i) for i in range(size)])
        return self._columns

    def stored_rows(self, size: int) -> np.ndarray | None:
        """A row for each vector, if all have this size and no `columns` have been made."""
        return self._matrix() if self._columns is None and self.common_size() == size else None

    def element(self, index: Any) -> np.ndarray:
        if self._columns is None:
            matrix = self._matrix()
            if matrix is None or np.ndim(index) or not -matrix.shape[1] <= index < matrix.shape[1]:
                return self._from_lists_at(index)
            if not self._was_read:  # a binary score is one element, and all classes are many
                self._was_read = True
                return matrix[:, index].copy()
            if matrix.shape[1] >= _LONG:
                return self._from_panel(matrix, index % matrix.shape[1])
            self._columns = transposed(matrix)
        if np.ndim(index) == 0:
            is_held = self._lists is None or -len(self._columns) <= index < len(self._columns)
            return self._columns[index] if is_held else self._from_lists_at(index)
        size, rows = self._columns.shape
        places = index.astype(np.int64)
        if rows and not 0 <= places.min() <= places.max() < size:
            places %= size
        places *= rows
        places += np.arange(rows)
        return self._columns.ravel().take(places)

    def panels(self, size: int, rows: np.ndarray, width: int) -> Iterator[np.ndarray]:
        """The `columns` of the vectors at these positions, so many elements at a time."""
        matrix = self.stored_rows(size)
        for start in range(0, size, width):
            if matrix is None:
                yield self.columns(size)[start : start + width].take(rows, axis=1)
            else:
                yield transposed(matrix[rows, start : start + width])

    def _from_panel(self, matrix: np.ndarray, index: int) -> np.ndarray:
        """Elements are asked for in turn. A copy of all could take gigabytes."""
        start = index - index % _PANEL
        if start != self._panel_start:
            self._panel_start, self._panel = start, transposed(matrix[:, start : start + _PANEL])
        return self._panel[index - start]

    def _matrix(self) -> np.ndarray | None:
        """A row for each vector, if all have one size."""
        if self._rows is None and (size := self.common_size()):
            self._rows = self.lists.flatten().to_numpy(zero_copy_only=False).reshape(-1, size)
        return self._rows

    def filter(self, mask: np.ndarray) -> "Vectors":
        if self._columns is not None:
            return Vectors(columns=self._columns[:, mask])
        if (matrix := self._matrix()) is not None:
            return Vectors(columns=transposed(matrix[mask]))
        return Vectors(self.lists.filter(pa.array(mask)))

    def _from_lists_at(self, index: Any) -> np.ndarray:
        sizes = self.sizes()
        index = np.where(np.less(index, 0), sizes + index, index)
        inside = (index >= 0) & (index < sizes)
        positions = pa.array(self.lists.offsets.to_numpy()[:-1] + index, mask=~inside)
        return self.lists.values.take(positions).to_numpy(zero_copy_only=False)


def from_columns(*columns: Any) -> Vectors:
    return Vectors(columns=np.stack(np.broadcast_arrays(*columns)))


def decoded(array: pa.Array) -> pa.Array:
    """The values of a dictionary array, and any other array as it is."""
    return array.dictionary.take(array.indices) if pa.types.is_dictionary(array.type) else array


def doubles(value: Any) -> Any:
    """NumPy doubles, with NaN for null."""
    if not isinstance(value, pa.Array):
        return np.asarray(value, np.float64)
    value = decoded(value)
    if pa.types.is_decimal(value.type):  # by way of text, which rounds to the nearest double
        value = value.cast(pa.string())
    if pa.types.is_floating(value.type):
        return value.to_numpy(zero_copy_only=False).astype(np.float64, copy=False)
    return value.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def from_lists(array: "pa.Array | Vectors") -> Vectors:
    if isinstance(array, Vectors):
        return array
    if array.type == pa.list_(pa.float64()):
        return Vectors(array)
    sizes = pc.list_value_length(array).fill_null(-1).to_numpy()
    return Vectors(_lists(sizes, doubles(array.flatten())))


def from_ml_vectors(array: pa.StructArray) -> Vectors:
    """From Spark ML's struct, where `type` 0 is sparse and has `size` and `indices`."""
    parts = dict(zip((field.name for field in array.type), array.flatten(), strict=True))
    values, sparse = from_lists(parts["values"]), parts["type"].fill_null(1).to_numpy() == 0
    if not sparse.any():
        return values
    stored_sizes = np.maximum(values.sizes(), 0)
    sizes = np.where(sparse, doubles(parts["size"]), values.sizes()).astype(np.int64)
    starts = np.cumsum(np.maximum(sizes, 0)) - np.maximum(sizes, 0)
    places = np.arange(stored_sizes.sum()) - np.repeat(
        np.cumsum(stored_sizes) - stored_sizes, stored_sizes
    )
    places[np.repeat(sparse, stored_sizes)] = (
        parts["indices"].filter(pa.array(sparse)).flatten().to_numpy()
    )
    flat = np.zeros(np.maximum(sizes, 0).sum())
    flat[np.repeat(starts, stored_sizes) + places] = doubles(values.lists.flatten())
    return Vectors(_lists(sizes, flat))


def _lists(sizes: np.ndarray, flat: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(np.maximum(sizes, 0))]).astype(np.int32)
    return pa.ListArray.from_arrays(pa.array(offsets, mask=np.append(sizes < 0, False)), flat)


def length(values: "Vectors | pa.MapArray") -> np.ndarray | float:
    if isinstance(values, Vectors):
        if size := values.common_size():
            return float(size)
        sizes = values.sizes()
    else:
        sizes = np.where(values.is_valid(), np.diff(values.offsets.to_numpy()), -1)
    return np.where(sizes < 0, np.nan, sizes) if sizes.min(initial=0) < 0 else sizes.astype(float)


def element(values: "Vectors | pa.Array", index: Any) -> np.ndarray:
    return from_lists(values).element(index)


def entry(maps: pa.MapArray, key: Any) -> np.ndarray:
    return doubles(pc.map_lookup(maps, pa.scalar(key, maps.type.key_type), "first"))


def over_vector(how: str, size: int, values: "Vectors | pa.Array", *compared: Any) -> np.ndarray:
    vectors = from_lists(values)
    rows = vectors.stored_rows(size) if size >= _LONG else None
    if rows is not None and how == "argmax":  # np.argmax would copy an array that is read-only
        return (rows == rows.max(axis=1, keepdims=True)).argmax(axis=1)
    columns = vectors.columns(size) if rows is None else rows.T
    if how == "is_complete":
        if not np.isnan(columns.min(initial=0)):
            return np.ones(columns.shape[1], bool)
        return ~np.isnan(columns).any(axis=0)
    if how == "argmax":  # np.argmax is slow along the first axis
        highest, first = columns.max(axis=0), np.zeros(columns.shape[1], np.int16)
        is_later = np.ones(len(first), bool)
        for column in columns[:-1]:
            is_later &= column != highest
            first += is_later
        return first
    if compared:
        passing = columns > compared[0] if how == "count_above" else columns == compared[0]
        return passing.view(np.uint8).sum(axis=0, dtype=np.uint8 if size < 256 else np.int32)
    return getattr(columns, how)(axis=0)
