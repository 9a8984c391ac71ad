"""From the state of the metrics in SQL to their rows of a report's tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import with_columns
from evalspark.core.clusters import grouped_name
from evalspark.core.metric import Metric
from evalspark.core.schemas import METRICS, VANISHED
from evalspark.core.table import Table, appended
from evalspark.engines.state import State
from evalspark.inference.jackknife import JACKKNIFE
from evalspark.inference.paired import PAIRED, SUFFIX, baseline_among, with_differences
from evalspark.inference.sums import tables_of_sums
from evalspark.sql_metrics.combinations import Combining
from evalspark.sql_metrics.declarations import Stored, declarations
from evalspark.sql_metrics.formulas import ROWS, Combination
from evalspark.sql_metrics.state import SQL_SUMS, formulas_of, sql_state
from evalspark.sql_metrics.terms import term_metric

Tables = Mapping[str, Table]
Compare = Callable[[Tables, Sequence[Metric]], Tables]
"""From `metrics` and how they vary, the rows of these metrics' differences from the baseline."""


class SqlTables:
    """`built_in` are the task's metrics."""

    def __init__(
        self,
        states: Mapping[str, State],
        settings: Stored,
        built_in: Sequence[Metric],
        compare: Compare,
    ) -> None:
        self._sums, self._grouped = states[SQL_SUMS], states.get(grouped_name(SQL_SUMS))
        self._settings, self._built_in, self._compare = settings, built_in, compare
        self._formulas = formulas_of(settings)
        self._declared = {metric.name: metric for metric in declarations(settings, built_in)}
        self._baseline = baseline_among(settings.get("baseline"), self._sums.keys.info.models)

    def rows_to_add(self, task_tables: Tables) -> dict[str, Table]:
        """For `metrics`; with a baseline for `comparison`; and with clusters for `jackknife`."""
        tables = terms = self._terms()
        if combinations := [each.combination for each in self._formulas if each.combination]:
            public = {"metric": list(self._declared)}
            tables = {name: table.where(public) for name, table in terms.items()}
            tables = appended(tables, self._combined(combinations, [task_tables, terms]))
        kept = ["metrics", "comparison", *(["jackknife"] if self._settings.get("cluster") else [])]
        return {name: tables[name] for name in kept if name in tables}

    def of_vanished_slices(self, task_metrics: Table) -> dict[str, Table]:
        """A null for each slice that only the reference has, or a gate would pass over it."""
        names = [each.name for each in self._formulas if not each.combination]
        vanished = task_metrics.where({"metric": ROWS, "note": VANISHED})
        rows = self._sums.engine.state_of(self._sums.keys, [vanished], METRICS)
        return rows.tables(partial(_without_values, metrics=names), {"metrics": METRICS})

    def _terms(self) -> Tables:
        terms = [term for formula in self._formulas for term in formula.terms]
        if not terms:
            return {}
        metrics = [term_metric(term, self._declared.get(term.name)) for term in terms]
        reducer = partial(
            tables_of_sums,
            schema=sql_state(replace(self._sums.keys.info, settings=dict(self._settings))),
            metrics=metrics,
            settings=self._settings,
            baseline=self._baseline,
        )
        if self._grouped:
            columns = {"metrics": METRICS, "jackknife": JACKKNIFE}
            tables = self._sums.union(self._grouped).tables(reducer, columns)
        else:
            columns = {"metrics": METRICS, **({"paired": PAIRED} if self._baseline else {})}
            tables = self._sums.tables(reducer, columns)
        return appended(tables, self._differences(tables, with_differences(metrics)))

    def _differences(self, tables: Tables, metrics: Sequence[Metric]) -> Tables:
        has_any = self._baseline and any(metric.difference_of for metric in metrics)
        return self._compare(tables, metrics) if has_any else {}

    def _combined(self, combinations: list[Combination], sources: Sequence[Tables]) -> Tables:
        differences = {m.difference_of: m.name for m in self._built_in if m.difference_of}
        inputs = {ROWS, *(name for each in combinations for name in each.inputs)}
        for base, sign, point in [name.partition("@") for name in inputs]:
            inputs.add(differences.get(base, base + SUFFIX) + sign + point)
        names = ["metrics", "jackknife"] if self._settings.get("cluster") else ["metrics"]
        wanted = {"metric": sorted(inputs)}
        parts = [each[name].where(wanted) for each in sources for name in names if name in each]
        outputs = {"metrics": METRICS, "jackknife": JACKKNIFE, "paired": PAIRED}
        columns = pa.unify_schemas([outputs[name] for name in names])
        rows = self._sums.engine.state_of(self._sums.keys, parts, columns).models_together()
        reducer = Combining(combinations, self._declared, differences, self._baseline)
        tables = rows.tables(reducer, outputs)
        paired = {name: tables[name] for name in ("metrics", "paired")}
        metrics = with_differences([self._declared[each.name] for each in combinations])
        return appended(tables, self._differences(paired, metrics))


def _without_values(rows: pa.Table, names: list[str], metrics: list[str]) -> dict[str, pa.Table]:
    repeated = rows.select([*names, "note"]).take(np.arange(len(rows)).repeat(len(metrics)))
    return {"metrics": with_columns(repeated, metric=pa.array(metrics * len(rows), pa.string()))}
