"""Number the distinct keys of a stream of batches from 0, so that sums can be plain arrays."""

from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_WIDEST_TABLE = 2**23
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)

Finder = Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, int]]
"""A quicker way to the numbers that a table has already."""


class CodeNumbering:
    """Of whole numbers: by a table over their range while that is narrow, and then by hashing."""

    def __init__(self) -> None:
        self.codes = np.empty(0, np.int64)  # by number
        self._table = np.empty(0, np.int32)  # a number plus one, or 0
        self._low: int | None = 0  # the code at the table's start; None once it is a hash table

    def of(self, codes: np.ndarray, finder: Finder | None = None) -> np.ndarray:
        if not len(codes):
            return np.empty(0, np.int64)
        if finder and self._low is not None:
            numbers, missing = finder(np.ascontiguousarray(codes), self._table, self._low)
            if missing:
                unknown = np.flatnonzero(numbers < 0)
                numbers[unknown] = self.of(codes[unknown])
            return numbers
        codes = codes.astype(np.int64, copy=False)
        if self._low is not None:
            self._cover(int(codes.min()), int(codes.max()))
        if self._low is None:
            return self._hashed(codes)
        places = codes - self._low
        entries = self._table.take(places)
        if not entries.all():
            unknown = np.flatnonzero(entries == 0)
            self._claim(places[unknown], codes[unknown])
            entries[unknown] = self._table[places[unknown]]
        return np.subtract(entries, 1, out=places)

    def table(self) -> tuple[np.ndarray, int] | None:
        """Each code's number plus one, or 0, and the first entry's code. None if it is hashed."""
        return None if self._low is None else (self._table, self._low)

    def recode(self, codes: np.ndarray) -> None:
        """Let the same numbers stand for these codes."""
        self.codes, self._table, self._low = codes, self._table[:0], 0

    def _cover(self, low: int, high: int) -> None:
        assert self._low is not None
        if self._low <= low and high < self._low + len(self._table):
            return
        if len(self.codes):
            low, high = min(low, int(self.codes.min())), max(high, int(self.codes.max()))
        if high - low >= _WIDEST_TABLE or max(-low, high) > 2**62:
            self._low, self._table = None, self._table[:0]
            return
        margin = (high - low) // 4
        self._low, self._table = low - margin, np.zeros(high - low + 1 + 2 * margin, np.int32)
        self._table[self.codes - self._low] = np.arange(1, len(self.codes) + 1)

    def _claim(self, places: np.ndarray, codes: np.ndarray) -> None:
        """Give each of these empty places to one of the codes that want it."""
        tickets = np.arange(len(places), dtype=np.int32)
        self._table[places] = tickets
        won = self._table[places] == tickets
        first = len(self.codes) + 1
        self.codes = np.concatenate([self.codes, codes[won]])
        self._table[places[won]] = np.arange(first, len(self.codes) + 1)

    def _hashed(self, codes: np.ndarray) -> np.ndarray:
        """Open addressing, a round of linear probing for all rows at once."""
        if 2 * (len(self.codes) + len(codes)) > len(self._table):
            self._rehash(4 * (len(self.codes) + len(codes)))
        numbers, places = np.empty(len(codes), np.int64), self._places(codes)
        waiting: np.ndarray | slice = slice(None)
        while len(codes):
            entries = self._table.take(places)
            if not entries.all():
                self._claim(places[entries == 0], codes[entries == 0])
                entries = self._table.take(places)
            entries -= 1
            numbers[waiting] = entries
            missed = np.flatnonzero(self.codes.take(entries) != codes)
            waiting = missed if isinstance(waiting, slice) else waiting[missed]
            codes, places = codes[missed], (places[missed] + 1) & (len(self._table) - 1)
        return numbers

    def _rehash(self, size: int) -> None:
        self._table = np.zeros(2 ** size.bit_length(), np.int32)
        entries, places = np.arange(1, len(self.codes) + 1), self._places(self.codes)
        while len(entries):
            free = self._table[places] == 0
            self._table[places[free]] = entries[free]
            lost = self._table[places] != entries
            entries, places = entries[lost], (places[lost] + 1) & (len(self._table) - 1)

    def _places(self, codes: np.ndarray) -> np.ndarray:
        shift = np.uint64(65 - len(self._table).bit_length())
        return (codes.view(np.uint64) * _GOLDEN >> shift).view(np.int64)


class CellNumbering:
    """Of combinations of whole numbers, which come as one array for each part."""

    def __init__(self, parts: int) -> None:
        self._parts = [CodeNumbering() for _ in range(parts)]
        self._pairs = [CodeNumbering() for _ in range(parts - 1)]
        # A pair's code has just enough bits for its second number, so that a table can serve.
        self._bits = [0] * (parts - 1)

    def __len__(self) -> int:
        return len((self._pairs or self._parts)[-1].codes)

    def of(self, parts: Sequence[np.ndarray], finder: Finder | None = None) -> np.ndarray:
        numbers = self._parts[0].of(parts[0], finder)
        for index, (pairs, part) in enumerate(zip(self._pairs, parts[1:], strict=True)):
            seconds = self._parts[index + 1].of(part, finder)
            old, bits = self._bits[index], (len(self._parts[index + 1].codes) - 1).bit_length()
            if bits > old:
                pairs.recode(pairs.codes >> old << bits | pairs.codes & (2**old - 1))
                self._bits[index] = bits
            numbers <<= self._bits[index]
            numbers |= seconds
            numbers = pairs.of(numbers, finder)
        return numbers

    def tables(self) -> tuple[list, list, list[int]]:
        """For code that repeats `of`: the parts' tables, the pairs', and the pairs' bits."""
        parts, pairs = ([each.table() for each in some] for some in (self._parts, self._pairs))
        return parts, pairs, self._bits

    def parts(self, numbers: np.ndarray | None = None) -> list[np.ndarray]:
        """The combination that each number stands for, or each of these."""
        numbers, parts = np.arange(len(self)) if numbers is None else numbers, []
        for numbering, pairs, bits in zip(
            self._parts[:0:-1], self._pairs[::-1], self._bits[::-1], strict=True
        ):
            codes = pairs.codes[numbers]
            numbers = codes >> bits
            parts.append(numbering.codes[codes & (2**bits - 1)])
        return [self._parts[0].codes[numbers], *parts[::-1]]


class ValueNumbering:
    """Of Arrow values, which are cast to one type. Null is a value, and so is NaN."""

    def __init__(self, kind: pa.DataType) -> None:
        self.values = pa.array([], kind)  # by number
        self._integers, self._of_integers = CodeNumbering(), np.empty(0, np.int64)

    def of(self, array: pa.Array, finder: Finder | None = None) -> np.ndarray:
        if not pa.types.is_signed_integer(array.type) or array.null_count:
            return self._hashed(array)
        numbers = self._integers.of(array.to_numpy(), finder)
        if len(new := self._integers.codes[len(self._of_integers) :]):
            self._of_integers = np.concatenate([self._of_integers, self._hashed(pa.array(new))])
        return self._of_integers.take(numbers)

    def _hashed(self, array: pa.Array) -> np.ndarray:
        indices, values = encoded(_hashable(array))
        values = _hashable(values.cast(self.values.type, safe=False))
        numbers = pc.index_in(values, value_set=self.values)
        if numbers.null_count:
            self.values = pa.concat_arrays([self.values, values.filter(numbers.is_null()).unique()])
            numbers = pc.index_in(values, value_set=self.values)
        return numbers.to_numpy().astype(np.int64).take(indices)


def encoded(array: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each row's position among some values, of which one may be null."""
    if _has_runs_of_text(array):
        changes = pc.not_equal(array[1:], array[:-1]).to_numpy(zero_copy_only=False)
        starts = np.append(0, np.flatnonzero(changes) + 1)
        runs = array.take(starts).dictionary_encode()
        return runs.indices.to_numpy().repeat(np.diff(starts, append=len(array))), runs.dictionary
    if not pa.types.is_dictionary(array.type):
        array = array.dictionary_encode(null_encoding="encode")
    indices, values = array.indices, array.dictionary
    if indices.null_count:
        indices = indices.cast(pa.int32()).fill_null(len(values))
        values = pa.concat_arrays([values, pa.nulls(1, values.type)])
    return indices.to_numpy(), values


def _has_runs_of_text(array: pa.Array) -> bool:
    """As sorted ids have. Comparing neighbours is several times as quick as hashing."""
    if array.type not in (pa.string(), pa.large_string()) or array.null_count or len(array) < 4_096:
        return False
    return pc.sum(pc.not_equal(array[1:257], array[:256])).as_py() < 64


def _hashable(array: pa.Array) -> pa.Array:
    """Arrow goes by bits, where -0.0 is not 0.0 and NaNs differ."""
    if array.type == pa.null():
        return array.cast(pa.string())
    if not pa.types.is_floating(array.type):
        return array
    values = array.to_numpy(zero_copy_only=False)
    values = np.where(np.isnan(values), np.nan, values + 0).astype(
        np.result_type(values, np.float32)
    )
    return pa.array(values, mask=array.is_null().to_numpy(zero_copy_only=False))
