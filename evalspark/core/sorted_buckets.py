"""Buckets laid out for reducing: a matrix row for each slice, best score first.

Every formula works along the rows, so 200,000 small slices cost few NumPy calls, and a slice's
running sums never mix with another's. Point j of a row is "act on its first j buckets".
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import numbers, pick, row_sums, running, search, with_columns
from evalspark.core.keys import keyed, split_slices
from evalspark.core.metric import cached

_CELLS = 500_000
_SLICES = 2_000
SLACK = 1e-12
"""The relative difference below which two float sums count as equal."""


class SortedBuckets:
    """Slices of one model, or of models of one kind, padded on the right with empty buckets.

    A row may also be one score range of a slice: `above` then holds the sums of the better scores
    and `totals` those of the whole slice, each as one column.
    """

    def __init__(
        self,
        keys: pa.Table,
        source: Mapping[str, np.ndarray],
        index: np.ndarray,
        sign: int = 1,
        above: Mapping[str, np.ndarray] | None = None,
        totals: Mapping[str, np.ndarray] | None = None,
    ) -> None:
        self.keys = keys
        self.index = index  # each cell's position in the source; -1 for padding
        self.real = index >= 0
        self.size = row_sums(self.real)
        self.sign = sign
        self._source = source
        self._padded = not self.real.all()
        self._in_order = not self._padded and bool((np.diff(index.ravel()) == 1).all())
        self._above = above or {}
        self._totals = dict(totals or {})
        self._matrices: dict[str, np.ndarray] = {}
        self._running: dict[str, np.ndarray] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._source

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._matrices:
            if name == "weight" and name not in self:
                values = self["positives"] + self["negatives"]
            elif self._in_order:
                values = self._source[name][self.index[0, 0] :][: self.index.size]
                values = values.reshape(self.index.shape)
            else:
                values = self._source[name][self.index]
                if self._padded:
                    values[~self.real] = np.nan if name.endswith("_score") else 0
            self._matrices[name] = values
        return self._matrices[name]

    def running(self, name: str) -> np.ndarray:
        """The sum of a measure at each point."""
        if name not in self._running:
            self._running[name] = running(self[name])
            if name in self._above:
                self._running[name] += self._above[name]
        return self._running[name]

    def total(self, name: str) -> np.ndarray:
        """The sum of a measure over the whole slice, as one column."""
        return self._totals[name] if name in self._totals else self.running(name)[:, -1:]

    def up_to(self, name: str, bucket: np.ndarray, fraction: np.ndarray) -> np.ndarray:
        """The sum of a measure over all buckets before these, and a fraction of these."""
        before, inside = self.before_and_inside(name, bucket)
        return before + fraction * inside

    def before_and_inside(self, name: str, bucket: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = np.arange(len(self.index))[:, None]
        places = bucket + rows * self.index.shape[1]  # `take` is several times as quick as `pick`
        return self.running(name).take(places + rows), self[name].take(places)

    def are_equal(self, one: str, other: str) -> bool:
        """Whether two measures are known to be the same, as a weight of 1 and its square are."""
        if self._above or not (one in self and other in self):
            return False
        return np.array_equal(self._source[one], self._source[other], equal_nan=True)

    @property
    def model(self) -> int:
        return self.keys["model"][0].as_py()

    @property
    def overall(self) -> np.ndarray:
        return (numbers(self.keys, "slicing") == 0)[:, None]

    @cached
    def points(self) -> np.ndarray:
        """True for the points that are not padding."""
        return np.arange(self.index.shape[1] + 1) <= self.size

    @property
    def best(self) -> np.ndarray:
        return self["max_score" if self.sign > 0 else "min_score"]

    @property
    def worst(self) -> np.ndarray:
        return self["min_score" if self.sign > 0 else "max_score"]

    @cached
    def has_multiple_scores(self) -> np.ndarray:
        """True for the buckets whose inner order is unknown. These cause every error bound."""
        if "area" in self:  # only an exact pass supplies this, and it leaves nothing open
            return np.zeros_like(self.real)
        return self["min_score"] < self["max_score"]

    @cached
    def any_open(self) -> bool:
        return bool(self.has_multiple_scores.any())

    def threshold_at(self, points: np.ndarray) -> np.ndarray:
        """The score that reaches exactly these points; NaN for acting on nobody."""
        return np.where(points > 0, pick(self.worst, np.maximum(points - 1, 0)), np.nan)

    def next_score(self, owner: np.ndarray, point: np.ndarray) -> np.ndarray:
        """The best score that these slices' points leave out; NaN for acting on everybody."""
        size = self.size[owner, 0]
        return np.where(point < size, self.best[owner, np.minimum(point, size - 1)], np.nan)

    def reaching(self, score: float) -> np.ndarray:
        """The point that acts on this score and all better ones."""
        return row_sums(self.sign * self.worst >= self.sign * score)

    def locate(self, name: str, amounts: np.ndarray, side: int = -1) -> np.ndarray:
        """The bucket in which the running sum of a measure reaches each amount.

        An amount on an edge picks the bucket before it, or with side=1 the one after.
        """
        nudged = amounts + side * SLACK * self.total(name)
        buckets = search(self.running(name)[:, 1:], nudged)
        return np.minimum(buckets, np.maximum(self.size - 1, 0))

    def table(self, columns: pa.Schema, values: Mapping[str, np.ndarray]) -> pa.Table:
        """A table from matrices with a column for each step. A slice without rows gets none."""
        shape = np.broadcast_shapes(self.size.shape, *(value.shape for value in values.values()))
        keep = np.broadcast_to(self.size > 0, shape)
        flat = {name: np.broadcast_to(value, shape)[keep] for name, value in values.items()}
        return keyed(self.keys, np.nonzero(keep)[0], columns, flat)


def sorted_buckets(
    table: pa.Table, names: list[str], signs: Sequence[int], kinds: Sequence[int] | None = None
) -> Iterator[SortedBuckets]:
    """Lay out whole slices. `signs` has each model's sign; buckets without rows are left out.

    Models that have the same number in `kinds` are read alike, and so may share a matrix.
    """
    keys, slices = split_slices(table, names)
    source = _Columns(table)
    models = numbers(keys, "model")
    filled = np.flatnonzero(source["rows"] > 0)
    rank = -np.asarray(signs)[models[slices[filled]]] * source["min_score"][filled]
    order = filled[np.argsort(rank)]
    order = order[np.argsort(slices[order].astype(np.min_scalar_type(len(models))), kind="stable")]
    sizes = np.bincount(slices[filled], minlength=len(models))
    invalid = np.bincount(slices, source["invalid_rows"], len(models))
    for members, index in layouts(sizes, models if kinds is None else np.take(kinds, models)):
        index = np.where(index >= 0, order[index] if len(order) else -1, -1)
        totals = {"invalid_rows": invalid[members, None]}
        yield SortedBuckets(
            keys.take(members), source, index, signs[models[members[0]]], totals=totals
        )


def of_one_slice(buckets: pa.Table, sign: int) -> SortedBuckets:
    """Lay out the rows of a report's table that are those of one model and slice."""
    keys = dict.fromkeys(("model", "slicing"), np.zeros(buckets.num_rows, int))
    (ranked,) = sorted_buckets(
        with_columns(buckets.drop_columns(["model"]), **keys), [*keys], [sign]
    )
    return ranked


def layouts(sizes: np.ndarray, models: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batch consecutive runs of these sizes: (which runs, their positions as a padded matrix).

    A batch holds one model's runs of a similar size, so that padding at most doubles it.
    """
    starts = np.cumsum(sizes) - sizes
    kinds = models.astype(np.int64) * 64 + np.ceil(np.log2(np.maximum(sizes, 1))).astype(np.int64)
    for kind in np.unique(kinds):
        alike = np.flatnonzero(kinds == kind)
        step = int(np.clip(_CELLS // max(sizes[alike].max(), 1), 1, _SLICES))
        for start in range(0, len(alike), step):
            members = alike[start : start + step]
            offsets = np.arange(max(sizes[members].max(), 1))
            inside = offsets < sizes[members, None]
            yield members, np.where(inside, starts[members, None] + offsets, -1)


class _Columns(dict[str, np.ndarray]):
    """A table's columns as NumPy, each converted when it is first used."""

    def __init__(self, table: pa.Table) -> None:
        self._table, self._names = table, table.column_names

    def __missing__(self, name: str) -> np.ndarray:
        column = self._table[name]
        filled = column.fill_null(0) if pa.types.is_integer(column.type) else column
        return self.setdefault(name, filled.to_numpy())

    def __contains__(self, name: object) -> bool:
        return name in self._names
