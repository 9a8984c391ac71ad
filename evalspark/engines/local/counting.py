"""The kernel: count batches into a declared state. Both engines run it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import conformed, from_numpy, long_runs, numbers, stacked
from evalspark.core.clusters import CLUSTER, GROUP, GROUPS
from evalspark.core.errors import changed_input
from evalspark.core.expressions import ZERO, Expr, variable
from evalspark.core.grid import FINEST_K, grid_keys
from evalspark.core.numbering import CellNumbering, ValueNumbering
from evalspark.core.state import UFUNCS, Field, StateSchema
from evalspark.engines.chunks import Chunk, Mapper, SliceNumbering
from evalspark.engines.local import loops
from evalspark.engines.local.cells import CellParts, NumberedCells, double_of
from evalspark.engines.local.compute import Scope, as_arrow
from evalspark.engines.local.finder import IntervalsBySeries, intervals_of, numbered
from evalspark.engines.local.sketches import Sketches
from evalspark.engines.local.slots import cuts_below
from evalspark.engines.local.sums import GroupSums
from evalspark.engines.local.updates import extremes
from evalspark.engines.scan import Counting, Lookup, Scan

_MOST_CELLS = 4_000_000  # beyond it, what has been counted is handed on
_MOST_HASHED = 500_000  # the same for keys that are doubles, each of which needs a hash table
_ENDS = ("min_score", "max_score")
WAS_COMPILED = Field("was_compiled", "max", ZERO, pa.int8())


def marked(counting: Counting) -> StateSchema:
    """The mapper's output, which also tells the driver whether compiled loops have run."""
    return replace(counting.output, fields=(*counting.output.fields, WAS_COMPILED))


def counting_mapper(counting: Counting) -> Mapper:
    return partial(_count, portable(counting))


def portable(counting: Counting) -> Counting:
    """For a `Counter`, which may be on another machine: with arrays in place of states."""
    scan = Scan(counting.scan.keys, {}, copies=counting.scan.copies)
    if split := counting.split:
        names = [*counting.schema.cell_names, *_ENDS, "split_k", *split.carried]
        split = replace(split, buckets=split.buckets.select(names).collect())
    indexes: dict[int, _Index] = {}  # lookups in the same buckets share one, and carry the same
    for lookup in counting.lookups:
        if id(lookup.buckets) not in indexes:
            indexes[id(lookup.buckets)] = _index(lookup, scan)
    lookups = [
        replace(each, buckets=indexes[id(each.buckets)], grid=None) for each in counting.lookups
    ]
    grid = counting.grid and replace(counting.grid, splits=[])
    return replace(counting, scan=scan, grid=grid, lookups=lookups, split=split)


class _Index(NamedTuple):
    """The buckets of a lookup, ready to search. All threads share it."""

    intervals: IntervalsBySeries
    columns: dict[str, np.ndarray]


def _index(lookup: Lookup, scan: Scan) -> _Index:
    buckets = lookup.buckets.select([*_ENDS, *lookup.carried]).collect()
    if buckets["min_score"].null_count:  # counts of invalid rows
        buckets = buckets.filter(buckets["min_score"].is_valid())
    columns = {name: numbers(buckets, name) for name in lookup.carried}
    return _Index(intervals_of(buckets, [], scan), columns)


def _count(work: Counting, chunks: Iterator[Chunk], slices: SliceNumbering) -> Iterator[pa.Table]:
    counter = Counter(work, slices)
    for chunk in chunks:
        counter.add(chunk)
        if counter.is_full:
            yield counter.emptied()
    yield counter.emptied()


class _Series:
    """The cells of one copy of the rows in one slicing."""

    def __init__(self, fixed: dict[str, int], names: list[str], sums: GroupSums) -> None:
        """`fixed` has the key columns that all its rows share. `names` are a cell's parts."""
        self.fixed, self.names = fixed, names
        self.cells, self.sums = CellNumbering(len(names)), sums


class _GroupedSeries(_Series):
    """The coarser cells of a `_Series`, each with a place for every group of clusters."""

    def __init__(self, fine: _Series, sums: GroupSums, sketches: Sketches) -> None:
        super().__init__(fine.fixed, fine.names, sums)
        self._fine, self.sketches = fine, sketches
        self._first_places = np.empty(0, np.int32)  # for each fine cell

    def extend(self, cells: np.ndarray, coarse: Callable[[np.ndarray], list[np.ndarray]]) -> None:
        """All new fine cells are among these. `coarse` gives the codes of some of their rows."""
        if more := len(self._fine.cells) - len(self._first_places):
            new = np.flatnonzero(cells >= len(self._first_places))
            self._first_places = np.append(self._first_places, np.empty(more, np.int32))
            self._first_places[cells[new]] = self.cells.of(coarse(new)) * GROUPS

    def add(self, cells: np.ndarray, scope: Scope) -> None:
        """`cells` are the rows' fine ones."""
        if scope.is_compiled:
            places = loops.group_places(self._first_places, cells, scope(CLUSTER))
        else:
            places = self._first_places.take(cells) + scope[GROUP.name]
        self.sums.add(places, len(self.cells) * GROUPS, scope)


class Counter:
    """The running sums of one share of the rows."""

    def __init__(self, work: Counting, slices: SliceNumbering) -> None:
        self._work, scan, schema = work, work.scan, work.schema
        self._output = scan.keys.inner(marked(work).columns)
        self._was_compiled = False
        self._slices = slices
        self._copied = [name for name in schema.key_names if name in scan.copies]
        self._keys = {key.name: key.type for key in schema.keys if key.name not in scan.copies}
        self._texts = {n: ValueNumbering(t) for n, t in self._keys.items() if t == pa.string()}
        self._series: dict[tuple[Any, ...], _Series] = {}
        self._by_group: dict[tuple[Any, ...], _GroupedSeries] = {}
        self._invalid: dict[tuple[Any, ...], _Series] = {}
        self._checked: dict[tuple[int, str], Any] = {}
        self._intervals = [numbered(each.buckets.intervals, slices) for each in work.lookups]
        self._shared_lookups: dict[tuple[int, int], dict[str, np.ndarray]] = {}
        if work.split:
            self._parents = numbered(intervals_of(work.split.buckets, self._copied, scan), slices)
            wanted = ("k", "key", "split_k", *work.split.carried)
            self._parent = {name: numbers(work.split.buckets, name) for name in wanted}

    @property
    def is_full(self) -> bool:
        grouped = sum(len(series.cells) for series in self._by_group.values())
        cells = sum(len(series.cells) for series in self._series.values()) + grouped * GROUPS
        doubles = sum(key.type == pa.float64() for key in self._work.schema.keys)
        return cells > _MOST_CELLS or cells * doubles > _MOST_HASHED

    def add(self, chunk: Chunk) -> None:
        self._was_compiled |= chunk.is_compiled
        if self._work.checks:
            self._check(chunk)
        valid, invalid = chunk.split_invalid()
        if self._work.split and not valid.rows:
            return
        self._shared_lookups = {}
        for scope in valid.copies():
            copy = (int(scope["model"]), *(scope[name] for name in self._copied))
            if self._work.split:
                self._add_parts(valid, copy, scope, self._work.split.carried)
                continue
            if valid.rows:
                self._add_valid(valid, copy, scope)
            for slicing, slices in enumerate(invalid.slices):
                cells = np.zeros(invalid.rows, np.int64) if slices is None else slices
                series = self._series_of(self._invalid, (slicing, *copy), ["slice"])
                self._add_to(series, [cells], Scope(invalid.values))

    def _check(self, chunk: Chunk) -> None:
        checks, totals = self._work.checks, dict[tuple[str, Scope, Expr], Any]()
        for scope in chunk.copies():
            # A check of the label is the same for all models.
            figures = [(field.add, *scope.resolved(field.value)) for field in checks]
            new = {f: field for f, field in zip(figures, checks, strict=True) if f not in totals}
            totals |= zip(new, _totals(list(new.values()), scope, chunk.rows), strict=True)
            for field, figure in zip(checks, figures, strict=True):
                key, total = (int(scope["model"]), field.name), totals[figure].item()
                self._checked[key] = UFUNCS[field.add](self._checked.get(key, total), total).item()

    def _add_valid(self, chunk: Chunk, copy: tuple[int, ...], scope: Scope) -> None:
        grid, group_ks, lookups = self._work.grid, self._work.group_ks, self._work.lookups
        ks = (grid.overall_k, grid.slice_k) if grid else (0, 0)
        for slicing, slices in enumerate(chunk.slices):
            values = self._looked_up(scope, slicing, slices) if lookups else scope
            if lookups or not slicing:
                parts = self._cell_parts(values, chunk, copy[0])
            key, k = (slicing, *copy), ks[slicing > 0]
            series = self._series_of(self._series, key, parts.names(slices is not None))
            rows = parts.numbered(series.cells, slices, k) if scope.is_compiled else None
            if rows is None:
                cells = self._add_to(series, parts.codes(slices, k), values)
                rows = NumberedCells(cells, cells, partial(parts.codes, slices))
            else:
                series.sums.add(rows.cells, len(series.cells), values)
            if group_ks:
                grouped = self._grouped_series(key)
                grouped.extend(rows.coded, partial(rows.codes_at, group_ks[slicing > 0]))
                grouped.add(rows.cells, values)
                grouped.sketches.add(slices, scope)

    def _cell_parts(self, scope: Scope, chunk: Chunk, model: int) -> CellParts:
        keys: dict[str, Any] = {name: variable(name) for name in self._keys}
        for name, numbering in self._texts.items():
            text = scope[name]
            keys[name] = numbering.of(
                text if isinstance(text, pa.Array) else as_arrow(text, chunk.rows)
            )
        doubles = [name for name, kind in self._keys.items() if kind == pa.float64()]
        if (grid := self._work.grid) is None:
            return CellParts(scope, chunk.rows, keys, doubles)
        finest = max(grid.overall_k, grid.slice_k if chunk.slices[1:] else 0)
        return CellParts(scope, chunk.rows, keys, doubles, finest, grid.cuts_of(model))

    def _grouped_series(self, key: tuple[int, ...]) -> _GroupedSeries:
        if key not in self._by_group:
            fine = self._series[key]
            sums = self._sums(fine.fixed, self._work.schema.all_fields)
            self._by_group[key] = _GroupedSeries(fine, sums, Sketches(self._work))
        return self._by_group[key]

    def _add_parts(
        self, chunk: Chunk, copy: tuple[int, ...], scope: Scope, carried: Sequence[str]
    ) -> None:
        for slicing, slices in enumerate(chunk.slices):
            if (parents := self._parents.get((slicing, *copy))) is None:
                continue
            rows, parent = parents.find(scope["score"], slices)
            if not len(rows):
                continue
            bucket = {name: values[parent] for name, values in self._parent.items()}
            scores, depth = scope["score"][rows], (bucket["split_k"] - bucket["k"]).astype(np.int64)
            keys = grid_keys(scores, FINEST_K) >> (FINEST_K - bucket["split_k"])
            # Within its parent, even if another machine's logarithm put the row there.
            keys = np.clip(keys, bucket["key"] << depth, ((bucket["key"] + 1) << depth) - 1)
            single = np.where(bucket["split_k"] == FINEST_K, scores, 0.0).view(np.int64)
            values = Scope(self._taken(scope, rows) | {name: bucket[name] for name in carried})
            series = self._series_of(self._series, (slicing, *copy), ["parent", "key", "score"])
            self._add_to(series, [parent, keys, single], values)

    def _taken(self, scope: Scope, rows: np.ndarray) -> dict[str, Any]:
        """The values that the fields use, for some of the rows."""
        fields = self._work.schema.all_fields
        names = {n for field in fields for n in (*field.value.variables, *(field.only or ())[:1])}
        names |= self._work.frequency.variables
        return {n: scope[n][rows] if np.ndim(scope[n]) else scope[n] for n in names}

    def _looked_up(self, scope: Scope, slicing: int, slices: np.ndarray | None) -> Scope:
        carried: dict[str, np.ndarray] = {}
        for number, lookup in enumerate(self._work.lookups):
            if (values := self._shared_lookups.get((number, slicing))) is None:
                model = int(scope["model"]) if lookup.model is None else lookup.model
                scores, series = scope[lookup.score], self._intervals[number].get((slicing, model))
                if series is None or len(buckets := series.find(scores, slices)[1]) < len(scores):
                    raise changed_input()
                columns = lookup.buckets.columns
                values = {new: columns[old].take(buckets) for old, new in lookup.carried.items()}
                if lookup.model is not None and self._work.scan.copies["model"] > 1:
                    self._shared_lookups[number, slicing] = values
            carried |= values
        return Scope(carried, scope)

    def _series_of(self, known: dict[Any, _Series], key: tuple, names: list[str]) -> _Series:
        if key not in known:
            fixed = dict(zip(("slicing", "model", *self._copied), key, strict=True))
            fields = self._work.schema.all_fields if known is not self._invalid else ()
            known[key] = _Series(fixed, names, self._sums(fixed, fields))
        return known[key]

    def _add_to(self, series: _Series, parts: list[np.ndarray], scope: Scope) -> np.ndarray:
        """On a grid, it gives the number of each row's cell."""
        finder, runs = loops.find_numbers if scope.is_compiled else None, None
        if not (scope.is_compiled or self._work.grid) and series.sums.takes_runs:
            runs = long_runs(*parts)
        cells = series.cells.of(parts if runs is None else [p[runs[:-1]] for p in parts], finder)
        series.sums.add(cells, len(series.cells), scope, runs)
        return cells

    def _sums(self, fixed: dict[str, int], fields: Sequence[Field]) -> GroupSums:
        counted = []
        for field in fields:
            if field.only is None or field.only[0] not in fixed:
                counted.append(field)
            elif fixed[field.only[0]] == field.only[1]:
                counted.append(replace(field, only=None))
        return GroupSums(counted, self._work.frequency)

    def emptied(self) -> pa.Table:
        tables = [self._table(series, True) for series in self._series.values()]
        tables += [self._table(series, True) for series in self._by_group.values()]
        tables += [self._table(series, False) for series in self._invalid.values()]
        self._series, self._by_group, self._invalid = {}, {}, {}
        return stacked(tables, self._output)

    def _table(self, series: _Series, is_valid: bool) -> pa.Table:
        work, count, by_group = self._work, len(series.cells), isinstance(series, _GroupedSeries)
        parts = dict(zip(series.names, series.cells.parts(), strict=True))
        values: dict[str, Any] = series.sums.totals(count * GROUPS if by_group else count)
        if isinstance(series, _GroupedSeries):
            filled = np.flatnonzero(values["min_score"] <= values["max_score"])
            values = {name: totals.take(filled) for name, totals in values.items()}
            parts = {name: part.take(filled // GROUPS) for name, part in parts.items()}
            values[GROUP.name], count = filled % GROUPS, len(filled)
            values |= series.sketches.columns(parts.get("slice", 0), values[GROUP.name])
        if is_valid:
            totals = Scope(dict(values))
            values |= {f.name: totals(f.final) for f in work.schema.fields if f.final is not None}
            values |= {"invalid_rows": 0, **self._key_columns(series, parts, values)}
            if by_group and work.group_ks:
                values["k"] = work.group_ks[series.fixed["slicing"] > 0]
        else:
            counts = [f.name for f in work.schema.fields if pa.types.is_integer(f.type)]
            values = {"invalid_rows": values["rows"], "rows": 0, **dict.fromkeys(counts, 0)}
        if "slice" in parts:
            values |= self._slices.keys(series.fixed["slicing"], parts["slice"])
        values |= {f.name: self._checked[series.fixed["model"], f.name] for f in work.checks}
        values[WAS_COMPILED.name], arrays = int(self._was_compiled), {}
        for name, value in (values | series.fixed).items():
            kind = self._output.field(name).type
            if not isinstance(value, pa.Array | pa.ChunkedArray):
                value = _column(value, kind, count)
            arrays[name] = value.cast(kind)
        return conformed(pa.table(arrays), self._output)

    def _key_columns(
        self, series: _Series, parts: dict[str, np.ndarray], totals: dict[str, Any]
    ) -> dict[str, Any]:
        work, columns = self._work, dict[str, Any]()
        if work.split:
            parent = work.split.buckets.take(parts["parent"])
            columns = {name: parent[name] for name in (*work.scan.keys.names[2:], "cut")}
            return columns | {"parent_k": parent["k"], "k": parent["split_k"], "key": parts["key"]}
        for name, kind in self._keys.items():
            if name in self._texts:
                columns[name] = self._texts[name].values.take(parts[name])
            else:
                columns[name] = parts[name]
            if kind == pa.float64():
                columns[name] = double_of(parts[name])
        if work.grid is not None:
            cut = cuts_below(totals["min_score"], work.grid.cuts_of(series.fixed["model"]))
            k = work.grid.slice_k if series.fixed["slicing"] else work.grid.overall_k
            columns |= {"k": k, "key": parts["slot"] - cut, "cut": cut}
        return columns


def _column(value: Any, kind: pa.DataType, count: int) -> pa.Array:
    if not np.ndim(value):
        return pa.repeat(pa.array([value], from_pandas=True).cast(kind)[0], count)
    return from_numpy(value)


def _totals(checks: Sequence[Field], scope: Scope, rows: int) -> list[Any]:
    if scope.is_compiled:
        return extremes([(field.add, field.value) for field in checks], scope, rows)
    return [UFUNCS[field.add].reduce(np.atleast_1d(scope(field.value))) for field in checks]
