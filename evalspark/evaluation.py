"""What the driver hands to a task's scans."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from evalspark.core.clusters import is_grouped
from evalspark.core.expressions import ONE
from evalspark.core.info import ReportInfo
from evalspark.core.metric import Metric
from evalspark.core.state import LONG, Key, StateSchema
from evalspark.core.table import Table
from evalspark.engines.grouping import count_by_group
from evalspark.engines.state import State
from evalspark.inference.cluster_counts import CLUSTER_COUNTS, EXACT_COUNT, distinct_clusters
from evalspark.inference.paired import Baseline, baseline_among
from evalspark.inputs.rows import Rows
from evalspark.settings.setting import Options
from evalspark.sql_metrics.counting import SqlScan

EXACT_ROWS = 1_000_000
"""Up to this many rows, an evaluation is exact by default."""
_EXACT_VALUES = 20_000_000

StateDeclarations = Mapping[str, Callable[[ReportInfo], StateSchema]]
"""The schema of each table of state, given a report's models and settings."""


@dataclass
class Evaluation:
    """One task on one input, whose columns have been checked.

    settings: the report's, in their stored form. The scans may add what they find out.
    wanted: the metrics to compute, or None for the whole report.
    sql_scan: that of `metrics=`. The driver runs it after the task's scans, unless the task has.
    tables, warnings: those that only the scans can give, and a merge cannot. Rows for a table that
        `finish` makes too are added to its end.
    """

    rows: Rows
    options: Options
    settings: dict[str, Any]
    states: StateDeclarations
    wanted: Sequence[Metric] | None = None
    sql_scan: SqlScan | None = None
    tables: dict[str, Table] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)

    @property
    def baseline(self) -> Baseline | None:
        return baseline_among(self.settings.get("baseline"), self.rows.models)

    @property
    def needs_order(self) -> bool:
        """Whether scans after the first are of any use."""
        return self.wanted is None or any(metric.needs_order for metric in self.wanted)

    @property
    def is_exact(self) -> bool:
        """Known after the first scan."""
        exact = self.options.get("exact")
        return self.rows.totals[0]["rows"] <= EXACT_ROWS if exact is None else exact

    def is_exact_for(self, classes: int) -> bool:
        """The same where each row has a score for each class, which by default limits them too."""
        is_small = self.rows.totals[0]["rows"] * classes <= _EXACT_VALUES
        return self.options["exact"] or (self.is_exact and is_small)

    def schema(self, table: str) -> StateSchema:
        """That of a table of state. Without weights, its sums that coincide are counted once."""
        info = ReportInfo(self.rows.task, tuple(self.rows.models), settings=self.settings)
        schema = self.states[table](info)
        return schema if self.rows.is_weighted else schema.substituting(weight=ONE)

    def cluster_counts(self, states: Mapping[str, State]) -> dict[str, State]:
        """What tells the number of clusters in each slice, if the task's states will not do.

        Up to `EXACT_ROWS`, a scan counts them. Above that, the groups' sketches estimate it.
        """
        rows = self.rows
        scan = rows.with_clusters(rows.scan_of(rows.models[:1], {}))
        if rows.totals[0]["rows"] <= EXACT_ROWS and self.options.get("exact") is not False:
            counted = rows.data.aggregate(scan, StateSchema((), (Key("cluster", LONG),)))
            return {CLUSTER_COUNTS: counted.map(distinct_clusters, EXACT_COUNT).under(rows.keys())}
        if any(map(is_grouped, states)):
            return {}
        sketches = count_by_group(rows.data, scan, StateSchema(())).by_group
        assert sketches is not None
        return {CLUSTER_COUNTS: sketches.under(rows.keys())}
