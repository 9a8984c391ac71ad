"""The sketch of each group's clusters, beside a state on the grid.

Only a group's total matters, so the kernel does not keep one for each bucket.
"""

from typing import Any

import numpy as np

from evalspark.core.clusters import CLUSTER, GROUPS, SKETCH, cluster_group
from evalspark.core.expressions import ZERO
from evalspark.engines.local.compute import Scope
from evalspark.engines.local.sums import GroupSums
from evalspark.engines.scan import Counting


class Sketches:
    """Of one copy of the rows in one slicing."""

    def __init__(self, work: Counting) -> None:
        self._fields = work.cluster_fields
        self._names = [*CLUSTER.variables, *work.frequency.variables]
        self._sums, self._count, self._full_bits = GroupSums(self._fields, ZERO), 0, 0

    def add(self, slices: np.ndarray | None, scope: Scope) -> None:
        count = GROUPS if slices is None else max(int(slices.max() + 1) * GROUPS, self._count)
        rows: Any = slice(None)
        if count == self._count and self._full_bits:
            # Most rows would set one of the low bits that every bitmap has already.
            rows = np.flatnonzero(scope(CLUSTER) & (self._full_bits << 6) == 0)
        groups = cluster_group(scope(CLUSTER)[rows])
        taken = {n: scope[n][rows] if np.ndim(scope[n]) else scope[n] for n in self._names}
        values = Scope(taken, is_compiled=scope.is_compiled)
        self._count = count
        if len(groups):
            self._sums.add(
                groups if slices is None else slices[rows] * GROUPS + groups, count, values
            )
            everywhere = int(np.bitwise_and.reduce(self._sums.totals(count)[SKETCH.name]))
            in_both = everywhere & (everywhere >> 32)
            self._full_bits = in_both & ~(in_both + 1)  # the lowest run of ones

    def columns(self, slices: Any, groups: np.ndarray) -> dict[str, np.ndarray]:
        """For buckets of these slices and groups. One of each group gets its totals."""
        bucket_of = np.full(self._count, -1)
        bucket_of[slices * GROUPS + groups] = np.arange(len(groups))
        owners = np.flatnonzero(bucket_of >= 0)
        totals, columns = self._sums.totals(self._count), {}
        for field in self._fields:
            columns[field.name] = np.zeros(len(groups), np.int64)
            columns[field.name][bucket_of[owners]] = totals[field.name][owners]
        return columns
