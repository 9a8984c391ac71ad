"""What every evaluation does with its input: weights, clusters, slices and invalid rows."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

from evalspark.core.errors import InputError, NoRowsError
from evalspark.core.expressions import (
    ONE,
    TRUE,
    Expr,
    is_finite,
    is_not_null,
    number,
    variable,
    where,
)
from evalspark.core.info import MAX_CLUSTERED_SLICES, MAX_SLICES, ReportInfo
from evalspark.core.keys import Keys
from evalspark.core.state import FREQUENCY, ROW_COUNTS, SCORE_RANGE, Field, StateSchema
from evalspark.engines.dataset import Dataset
from evalspark.engines.grouping import Counted, count_by_group, count_by_group_and_unit
from evalspark.engines.scan import Grid, Scan, Units
from evalspark.engines.state import State
from evalspark.inputs.clusters import cluster_columns
from evalspark.inputs.columns import model_columns, numeric, require_numeric
from evalspark.inputs.periods import checked_periods
from evalspark.inputs.slices import Slices

_MOST_DROPPED = 0.05
NOT_FINITE = "null, NaN or infinite"
Totals = list[dict[str, Any]]


@dataclass(frozen=True)
class Rule:
    """A row is valid if `holds` is true for every rule. `fault` describes the other values."""

    role: str
    name: str
    holds: Expr
    fault: str = "null or NaN"


class Rows:
    """A dataset with the options that all tasks share, to which a task adds its columns.

    models, values, per_model: the report's models, and the named values of each row for the scan.
    settings: what the input shows about the options, such as the spelling of a column.
    frequency: the scan's value of that name, if the rows have one.
    occurs: false for a row whose frequency is 0. `kept` includes this condition.
    cluster: the hash of each row's cluster, if there are any.
    rules: what makes a row valid.
    checks, verifiers: further totals of the first scan, and the functions that may refuse them.
    totals: after the first scan, each model's overall `rows`, `invalid_rows` and `checks`.
    """

    def __init__(
        self,
        data: Dataset,
        task: str = "",
        *,
        weight: Any = None,
        frequency: Any = None,
        cluster: Any = None,
        by: Any = None,
        invalid: str = "error",
        max_slices: int | None = None,
        time: Any = None,
        period: str | None = None,
        timezone: str | None = None,
        time_format: str | None = None,
    ) -> None:
        self.data, self.task, self.invalid, self.max_slices = data, task, invalid, max_slices
        periods = checked_periods(data, time, period, timezone, time_format)
        self.slices = Slices(data, by, periods)
        self.models: list[str] = []
        self.values: dict[str, Expr] = {}
        self.per_model: dict[str, Sequence[Expr]] = {}
        self.rules: list[Rule] = []
        self.checks: list[Field] = []
        self.verifiers: list[Callable[[Totals], None]] = []
        self.totals: Totals = []
        self.warnings: list[str] = []
        if periods is not None:
            is_known = is_not_null(periods.column.value)
            self.rules.append(Rule("time", periods.time.name, is_known, periods.fault))
        self.weight, self.weight_name = ONE, None
        self.kept: Expr | None = None
        self._sampled: tuple[int, ...] | None = None
        if weight is not None:
            self.weight_name, self.weight = numeric(data, weight, "weight")
            usable = (self.weight > 0) & is_finite(self.weight)
            fault = "null, NaN, negative or infinite"
            self.rules.append(Rule("weight", self.weight_name, usable, fault))
            self.kept = where(self.weight.equals(0.0), False, True)  # weight 0 is a deleted row
        self.settings: dict[str, Any] = {"weight": self.weight_name, **self.slices.settings}
        self.frequency: dict[str, Expr] = {}
        self.occurs: Expr | None = None
        if frequency is not None:
            self._add_frequency(frequency)
        self.cluster: Expr | None = None
        if cluster is not None:
            self.settings["cluster"], self.cluster = cluster_columns(data, cluster)
            if max_slices == MAX_SLICES:
                self.max_slices = MAX_CLUSTERED_SLICES

    def _add_frequency(self, column: Any) -> None:
        name, count = numeric(self.data, column, "frequency")
        # Adding 2**52 rounds a smaller double to a whole number.
        usable = (count > 0) & (count < 2.0**52) & ((count + 2.0**52) - 2.0**52).equals(count)
        self.rules.append(Rule("frequency", name, usable, "null, negative or not a whole number"))
        self.settings["frequency"] = name
        self.frequency = {FREQUENCY: where(usable, count, 1.0)}
        self.occurs = where(count.equals(0.0), False, True)
        self.kept = self.kept_where(self.occurs)

    def add_number(self, name: str, column: Any) -> None:
        """A column of finite numbers, as the value and the setting of this name."""
        self.settings[name], self.values[name] = numeric(self.data, column, name)
        self.rules.append(Rule(name, self.settings[name], is_finite(self.values[name]), NOT_FINITE))

    def add_models(self, name: str, columns: Any) -> None:
        """A column of finite numbers for each model, as the value of this name."""
        by_model = model_columns(self.data, columns, name)
        self.models = list(by_model)
        self.per_model[name] = [number(require_numeric(c, name).value) for c in by_model.values()]
        for model, value in zip(self.models, self.per_model[name], strict=True):
            self.rules.append(Rule(name, model, is_finite(value), NOT_FINITE))

    @property
    def is_weighted(self) -> bool:
        return self.weight_name is not None

    @property
    def valid(self) -> Expr:
        """Whether a row meets every rule so far. In Spark, null means no."""
        return reduce(operator.and_, [rule.holds for rule in self.rules] or [TRUE])

    def kept_where(self, condition: Expr) -> Expr:
        return condition if self.kept is None else self.kept & condition

    def keys(self, models: Iterable[str] | None = None) -> Keys:
        return self.slices.keys(self.task, self.models if models is None else models)

    def scan(self) -> Scan:
        """The scan of all that was added. It reads rows, so call it after the schema's checks."""
        return self.scan_of(self.models, self.values, self.per_model)

    def scan_of(
        self,
        models: Iterable[str],
        shared: Mapping[str, Expr],
        per_model: Mapping[str, Sequence[Expr]] | None = None,
    ) -> Scan:
        """A scan of `valid`, `weight`, any `frequency`, the slice columns and these values."""
        keys = self.keys(models)
        values = {"valid": self.valid, "weight": self.weight, **shared, **self.slices.values}
        values |= self.frequency
        scan = Scan(keys, values, per_model or {}, self.kept, {"model": len(keys.info.models)})
        if self._sampled is None:
            self._sampled = self.slices.look_ahead(scan, self.max_slices)
        return replace(scan, sampled_slices=self._sampled)

    def only_valid(self, scan: Scan) -> Scan:
        """After the first scan: this one without the invalid rows, and without the test."""
        kept = self.kept_where(self.valid) if self.totals[0]["invalid_rows"] else self.kept
        return replace(scan, values={**scan.values, "valid": TRUE}, kept=kept)

    def with_clusters(self, scan: Scan) -> Scan:
        """The scan with the value `cluster`, if there are clusters. It costs a hash."""
        if self.cluster is None:
            return scan
        return replace(scan, values={**scan.values, "cluster": self.cluster})

    def count(self, scan: Scan, schema: StateSchema, grid: Grid | None = None) -> State:
        """The first scan. On a grid, the totals have `min_score` and `max_score` too."""
        return self._verified(self.data.aggregate(scan, schema, grid, self.checks), scan, schema)

    def count_by_group(self, scan: Scan, schema: StateSchema, grid: Grid | None = None) -> Counted:
        """The same, and if there are clusters, the state of each group of them."""
        if self.cluster is None:
            return Counted(self.count(scan, schema, grid))
        counted = count_by_group(self.data, self.with_clusters(scan), schema, grid, self.checks)
        return counted._replace(whole=self._verified(counted.whole, scan, schema))

    def count_with_units(
        self, scan: Scan, schema: StateSchema, units: Units
    ) -> tuple[Counted, State]:
        """The same, and from that scan the state of each unit. It counts no `checks`."""
        if self.cluster is None:
            whole, by_unit = self.data.aggregate_with_units(scan, schema, units)
            return Counted(self._verified(whole, scan, schema)), by_unit
        scan = self.with_clusters(scan)
        counted, by_unit = count_by_group_and_unit(self.data, scan, schema, units)
        return counted._replace(whole=self._verified(counted.whole, scan, schema)), by_unit

    def _verified(self, state: State, scan: Scan, schema: StateSchema) -> State:
        copies = math.prod(scan.copies.get(name, 1) for name in schema.key_names)
        self.verify(state, copies, SCORE_RANGE if schema.on_grid else ())
        return state.select(schema.columns.names)

    def verify(self, state: State, copies: int = 1, further: Sequence[Field] = ()) -> None:
        """Apply the verifiers, and the limits on slices and invalid rows, to a first scan that has
        counted each row `copies` times."""
        self.require_few_slices(state)
        aggregations = {field.name: field.add for field in (*self.checks, *further)}
        self.totals = state.overall(dict.fromkeys(ROW_COUNTS.names, "sum") | aggregations)
        for total in self.totals:
            total.update({name: total[name] // copies for name in ROW_COUNTS.names})
        if self.totals:
            for verifier in self.verifiers:
                verifier(self.totals)
        self.require_valid(self.totals)

    def require_few_slices(self, state: State) -> None:
        if self.slices.slicings and self.max_slices is not None:
            count = state.slice_count() // len(state.keys.info.models) - 1
            if count > self.max_slices:
                raise self.slices.too_many(f"{count:,}", self.max_slices)

    def require_valid(self, totals: Sequence[Mapping[str, Any]]) -> None:
        """Apply the invalid-row rules to the overall `rows` and `invalid_rows` of a scan."""
        if not totals:
            weighted = " with a weight above 0" if self.weight_name else ""
            weighted = weighted or (" with a frequency above 0" if self.frequency else "")
            raise NoRowsError(f"The input has no rows{weighted}. Check its source and any filter.")
        valid, invalid = totals[0]["rows"], totals[0]["invalid_rows"]
        self.warnings = dropped_rows_warnings(valid, invalid)
        if valid and not (invalid and self.invalid == "error"):
            return
        causes = "; ".join(
            f"the {rule.role} column {rule.name!r} is {rule.fault} in {count:,}"
            for rule, count in zip(self.rules, self._faults(), strict=True)
            if count
        )
        if not valid:
            error = InputError if self.invalid == "error" else NoRowsError
            raise error(f"None of the {invalid:,} rows is valid: {causes}. Mend the input.")
        raise InputError(
            f"{invalid:,} of {valid + invalid:,} rows are invalid: {causes}. Mend them, or leave "
            'them out and count them with invalid="drop" (--invalid drop).'
        )

    def _faults(self) -> list[int]:
        """How many rows break each rule. Only a failure pays for this scan."""
        faults = {f"fault_{i}": where(rule.holds, 0.0, 1.0) for i, rule in enumerate(self.rules)}
        scan = Scan(
            Keys(ReportInfo("", ("",)), ()),
            {"valid": TRUE, **faults, **self.frequency},
            kept=self.kept,
        )
        schema = StateSchema(tuple(Field(name, "sum", variable(name)) for name in faults))
        (totals,) = self.data.aggregate(scan, schema).overall(dict.fromkeys(faults, "sum"))
        return [round(totals[name]) for name in faults]


def dropped_rows_warnings(valid: float, invalid: float) -> list[str]:
    if invalid <= _MOST_DROPPED * (valid + invalid):
        return []
    return [
        f"{invalid:,.0f} of {valid + invalid:,.0f} rows ({invalid / (valid + invalid):.1%}) are "
        "invalid and were left out, so the rest may not be a fair sample. To see which columns "
        'are at fault, evaluate with invalid="error".'
    ]
