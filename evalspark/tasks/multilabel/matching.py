"""A chunk's true and predicted sets, matched name by name. The work grows only with those."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.errors import InputError, listing
from evalspark.core.numbering import CodeNumbering
from evalspark.tasks.multilabel.columns import NAMES

MISSED, SPURIOUS, HIT = 1, 2, 3
"""What became of a class in a row. The first bit says that it is true, the second predicted."""
OUTCOMES = 4
_NO_NAME = -1


class Members(NamedTuple):
    """An entry for each name in each row's set. A class may be repeated."""

    row: np.ndarray
    class_number: np.ndarray


class Matches(NamedTuple):
    """An entry for each class that is true or predicted in a row."""

    row: np.ndarray
    class_number: np.ndarray
    outcome: np.ndarray

    def counts(self, rows: int) -> np.ndarray:
        """For each row and outcome."""
        places = self.row * OUTCOMES + self.outcome
        return np.bincount(places, minlength=rows * OUTCOMES).reshape(rows, OUTCOMES)


class ClassNumbering:
    """Numbers the classes as they appear, by any of their spellings.

    The first are `classes`. If those are `complete`, any other is an error.
    """

    def __init__(self, classes: pa.Array, complete: bool) -> None:
        self.names, self._is_complete = classes, complete
        self._whole_numbers = CodeNumbering()
        # For each type of value: those seen so far, and the number of each one's class.
        self._seen: dict[pa.DataType, tuple[pa.Array, np.ndarray]] = {}

    def members(self, sets: Any, cut: float | None) -> Members:
        """Of a chunk's value of `Sets`."""
        if cut is not None:
            class_number, row = np.nonzero(sets.columns(len(self.names)) >= cut)
            return Members(row, class_number)
        lists = sets if isinstance(sets, pa.Array) else sets.lists
        sizes = pc.list_value_length(lists).to_numpy()
        row = np.repeat(np.arange(len(lists), dtype=np.int32), sizes)
        class_number = self._numbers(_plain(lists.flatten())) if len(row) else row
        if class_number.min(initial=0) == _NO_NAME:
            is_named = class_number != _NO_NAME
            return Members(row[is_named], class_number[is_named])
        return Members(row, class_number)

    def _numbers(self, values: pa.Array) -> np.ndarray:
        seen, classes = self._seen.get(values.type) or (values[:0], np.empty(0, np.int32))
        if values.type == pa.int64():
            positions = self._whole_numbers.of(values.to_numpy())
            seen = pa.array(self._whole_numbers.codes)
        else:
            positions, seen = _extended(seen, values)
        if len(seen) > len(classes):
            classes = np.append(classes, self._named(NAMES.of_each(seen[len(classes) :])))
        self._seen[values.type] = seen, classes
        return classes.take(positions)

    def _named(self, names: pa.Array) -> np.ndarray:
        numbers, known = np.full(len(names), _NO_NAME, np.int32), self.names
        is_named = pc.not_equal(names, "").fill_null(False).to_numpy(zero_copy_only=False)
        numbers[is_named], self.names = _extended(known, names.filter(pa.array(is_named)))
        if self._is_complete and len(self.names) > len(known):
            raise InputError(
                f"A row has the class {self.names[len(known)].as_py()[:100]!r}, but the classes "
                f"are {listing(known.to_pylist(), 10)}. Pass classes= with all of them, in the "
                "order of any columns or vectors."
            )
        return numbers


def _extended(known: pa.Array, values: pa.Array) -> tuple[np.ndarray, pa.Array]:
    """Each value's position among the known ones, and those with the new ones at their end."""
    encoded = pa.concat_arrays([known, values]).dictionary_encode(null_encoding="encode")
    return encoded.indices.to_numpy()[len(known) :], encoded.dictionary


def _plain(values: pa.Array) -> pa.Array:
    """Whole numbers, such as MLlib's doubles, become longs without nulls, which need no hashing."""
    if pa.types.is_dictionary(values.type):
        values = values.dictionary_decode()
    if pa.types.is_floating(values.type):
        doubles = values.to_numpy(zero_copy_only=False)
        whole = doubles.astype(np.int64)
        return pa.array(whole) if np.array_equal(whole, doubles) else values
    if pa.types.is_signed_integer(values.type) and not values.null_count:
        return values.cast(pa.int64())
    return values if pa.types.is_decimal(values.type) else values.cast(pa.string())


def matched(actual: Members, predicted: Members, rows: int, classes: int) -> Matches:
    """One sort brings the mentions of a class in a row together, the true ones first."""
    bits = classes.bit_length()
    kind = np.int32 if rows << (bits + 1) < 2**31 else np.int64
    codes: np.ndarray = np.concatenate([actual.row, predicted.row], dtype=kind, casting="same_kind")
    codes <<= bits
    codes |= np.concatenate([actual.class_number, predicted.class_number])
    codes <<= 1
    codes[len(actual.row) :] |= 1
    codes.sort()
    is_edge = np.ones(len(codes) + 1, bool)
    np.greater(codes[1:] ^ codes[:-1], 1, out=is_edge[1:-1])
    edges = np.flatnonzero(is_edge)
    first, last = codes.take(edges[:-1]), codes.take(edges[1:] - 1)
    outcome = (~first & 1) | (last & 1) << 1
    return Matches(first >> (bits + 1), first >> 1 & (1 << bits) - 1, outcome)
