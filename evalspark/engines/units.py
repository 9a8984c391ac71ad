"""Count a state for each of very many units, such as series, in the scan of a small state."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.arrays import with_columns
from evalspark.core.metric import cached
from evalspark.core.numbering import CellNumbering, CodeNumbering, Finder, encoded
from evalspark.core.state import LONG, Key, StateSchema
from evalspark.engines.chunks import Chunk, SliceNumbering
from evalspark.engines.local.compute import Scope, as_numpy
from evalspark.engines.local.counting import Counter
from evalspark.engines.local.hashing import xxhash64
from evalspark.engines.local.loops import find_numbers
from evalspark.engines.scan import Counting, Scan, Units

WHOLE, BY_UNIT = "whole", "by_unit"
_FEW_MODELS = 3
_NUMBER = Key("unit_number", LONG)


def numbered_schema(units: Units) -> StateSchema:
    """What the kernel counts. A unit's number stands for all that follows from its ids."""
    of_unit = {*units.ids, *units.values}
    keys = [key for key in units.schema.keys if key.name not in of_unit]
    fields = tuple(field for field in units.schema.fields if field.name not in units.described)
    return replace(units.schema, keys=(_NUMBER, *keys), fields=fields)


def names_read(scan: Scan, *schemas: StateSchema) -> frozenset[str]:
    """The variables that the scan's derived values and these states' fields use."""
    values = [value for step in scan.derived for value in step.values()]
    values += [field.value for schema in schemas for field in schema.fields]
    return frozenset().union(*(value.variables for value in values))


def count_units(
    whole: Counting,
    by_unit: Counting,
    units: Units,
    read: frozenset[str],
    chunks: Iterator[Chunk],
    slices: SliceNumbering,
) -> Iterator[tuple[str, pa.Table]]:
    """The mapper. `read` names the units' values that each row needs."""
    counter, unit_counter = Counter(whole, slices), Counter(by_unit, slices)
    numbering = _UnitNumbering(units)
    for chunk in chunks:
        valid, invalid = chunk.split_invalid()
        if invalid.rows:  # of which only the slices and the frequency are counted
            counter.add(replace(invalid, values={**invalid.values, "valid": False}))
        if valid.rows:
            values = {**valid.values, **numbering.of(valid, read)}
            valid = _CountedTwice(valid.scan, values, valid.slices, valid.rows, valid.is_compiled)
            counter.add(valid)
            unit_counter.add(valid)
        if counter.is_full:
            yield WHOLE, counter.emptied()
        if unit_counter.is_full:
            yield BY_UNIT, numbering.with_keys(unit_counter.emptied())
    yield WHOLE, counter.emptied()
    if len(counted := unit_counter.emptied()):
        yield BY_UNIT, numbering.with_keys(counted)


class _CountedTwice(Chunk):
    """Keeps what the first count has computed for the second, unless the models are many."""

    def copies(self) -> Iterator[Scope]:
        if self.scan.copies["model"] > _FEW_MODELS:
            return super().copies()
        return iter(self._kept_copies)

    @cached
    def _kept_copies(self) -> list[Scope]:
        return list(super().copies())


class _IdNumbering:
    """Numbers the values of one column from 0. Text goes by a hash of 64 bits, since a search
    among a million known texts would cost more than the rest of a chunk's work."""

    def __init__(self) -> None:
        self._codes, self._values = CodeNumbering(), list[pa.Array]()
        self._dictionary: pa.Array | None = None
        self._of_dictionary = np.empty(0, np.int64)

    def __len__(self) -> int:
        return len(self._codes.codes)

    def of(self, ids: Any, finder: Finder | None) -> np.ndarray:
        known = len(self)
        if isinstance(ids, np.ndarray):
            ids = ids + 0.0 if ids.dtype.kind == "f" else ids.astype(np.int64, copy=False)
            numbers = self._codes.of(ids.view(np.int64), finder)
            if len(self) > known:
                self._values.append(pa.array(self._codes.codes[known:].copy().view(ids.dtype)))
            return numbers
        indices, dictionary = encoded(ids)
        if self._dictionary is None or not dictionary.equals(self._dictionary):
            numbers = self._codes.of(np.ascontiguousarray(xxhash64(dictionary)).view(np.int64))
            new, places = np.flatnonzero(numbers >= known), np.empty(len(self) - known, np.int64)
            places[numbers[new] - known] = new
            self._values.append(dictionary.take(places))
            self._dictionary, self._of_dictionary = dictionary, numbers
        return self._of_dictionary.take(indices)

    def values(self, numbers: np.ndarray) -> pa.Array:
        """Only the arrays from the least of these numbers on are joined."""
        least = int(numbers.min())
        return pa.chunked_array(self._values)[least:].combine_chunks().take(numbers - least)


class _UnitNumbering:
    """Numbers the units from 0, and works out the values of each when it first appears."""

    def __init__(self, units: Units) -> None:
        self._units, self._ids = units, [_IdNumbering() for _ in units.ids]
        self._combined = CellNumbering(len(units.ids)) if len(units.ids) > 1 else None
        self._values: dict[str, np.ndarray] = {}
        self._count = 0

    def of(self, chunk: Chunk, read: frozenset[str]) -> dict[str, np.ndarray]:
        """For each row: its unit's number, those of its values that are `read`, and the
        converted values."""
        finder, units = find_numbers if chunk.is_compiled else None, self._units
        parts = [
            ids.of(chunk.values[name], finder)
            for name, ids in zip(units.ids, self._ids, strict=True)
        ]
        if self._combined is not None:
            numbers, count = self._combined.of(parts, finder), len(self._combined)
        elif parts:
            numbers, count = parts[0], len(self._ids[0])
        else:
            numbers, count = np.zeros(chunk.rows, np.int64), 1
        if count > self._count:
            self._describe(np.arange(self._count, count))
            self._count = count
        values = {name: each.take(numbers) for name, each in self._values.items() if name in read}
        values |= {name: convert(chunk.values[name]) for name, convert in units.converters.items()}
        return {_NUMBER.name: numbers, **values}

    def _ids_of(self, numbers: np.ndarray) -> dict[str, pa.Array]:
        parts = [numbers] if self._combined is None else self._combined.parts(numbers)
        columns = zip(self._units.ids, self._ids, parts, strict=False)
        return {name: ids.values(part) for name, ids, part in columns}

    def _describe(self, numbers: np.ndarray) -> None:
        scope = Scope(self._ids_of(numbers))
        values = {
            name: np.broadcast_to(as_numpy(scope(value)), len(numbers))
            for name, value in self._units.values.items()
        }
        if self._units.look_up:
            values |= self._units.look_up(values)
        for name, new in values.items():
            stored = self._values.get(name, new[:0])
            if len(stored) <= numbers[-1]:  # with room to spare, so that few copies are made
                stored = np.concatenate([stored, np.empty(numbers[-1] + 1, new.dtype)])
            stored[numbers] = new
            self._values[name] = stored

    def with_keys(self, counted: pa.Table) -> pa.Table:
        numbers = counted[_NUMBER.name].to_numpy()
        ids = self._ids_of(numbers)
        for key in self._units.schema.keys:
            if key.name in ids:
                counted = counted.append_column(key.name, _as_text(ids[key.name]))
            elif key.name in self._values:
                values = pa.array(self._values[key.name].take(numbers)).cast(key.type)
                counted = with_columns(counted, **{key.name: values})
        for name in self._units.described:
            counted = counted.append_column(name, pa.array(self._values[name].take(numbers)))
        return counted


def _as_text(ids: pa.Array) -> pa.Array:
    if pa.types.is_timestamp(ids.type):  # which the engines label with different units and zones
        texts = ids.cast(pa.timestamp("us"), safe=False).cast(pa.string())
        return pc.replace_substring_regex(texts, r"( 00:00:00)?\.0+$", "")
    if pa.types.is_floating(ids.type):  # a whole one is spelled as a long is, never as 1e+10
        values = ids.to_numpy()
        is_whole = (np.abs(values) < 2.0**63) & (np.rint(values) == values)
        longs = pa.array(np.where(is_whole, values, 0).astype(np.int64))
        return pc.if_else(is_whole, longs.cast(pa.string()), ids.cast(pa.string()))
    if "binary" in str(ids.type):
        return pa.array([value.hex() for value in ids.to_pylist()], pa.string())
    return ids.cast(pa.string())
