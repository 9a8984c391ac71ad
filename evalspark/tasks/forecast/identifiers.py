"""The `series` argument: the columns that name a row's series."""

from collections.abc import Sequence
from typing import Any

from evalspark.core import expressions as e
from evalspark.core.errors import InputError
from evalspark.core.expressions import Expr
from evalspark.inputs.clusters import column_identity
from evalspark.inputs.rows import Rows, Rule


class SeriesColumns:
    """It adds their rules to the rows. Without columns, all rows are one series.

    values: the ids, as values of a scan.
    """

    def __init__(self, rows: Rows, series: Any) -> None:
        arguments = series if isinstance(series, list | tuple) else [series]
        if not arguments:
            raise InputError("series is an empty list. Name a column such as item, or pass None.")
        columns = [] if series is None else [rows.data.column(a, "series") for a in arguments]
        columns = list({column.name: column for column in columns}.values())
        self.names = [column.name for column in columns]
        self._are_text = [column.is_text for column in columns]
        self.values: dict[str, Expr] = {}
        self._kinds: list[str] = []
        for index, column in enumerate(columns):
            value, kind = column_identity(column, "series").args
            self.values[f"series_{index}"] = value
            self._kinds.append(kind)
            rows.rules.append(Rule("series", column.name, e.is_not_null(value)))

    @property
    def variables(self) -> list[Expr]:
        return [*map(e.variable, self.values)]

    def cluster(self) -> Expr:
        """As `cluster_columns` gives it, in terms of the `variables`."""
        identities = dict(
            zip(self.names, map(e.identity, self.variables, self._kinds), strict=True)
        )
        return e.cluster_hash([identities[name] for name in sorted(identities, key=str.lower)])

    def key(self, ids: Sequence[Expr], other: "SeriesColumns") -> Expr:
        """A hash that is the same for the `other` input's rows of a series.

        Text on both sides must be equal. Otherwise 7, 7.0 and "007" are one series.
        """
        sides = zip(self._kinds, self._are_text, other._are_text, strict=True)
        kinds = ["other" if ours and theirs else kind for kind, ours, theirs in sides]
        return e.cluster_hash([*map(e.identity, ids, kinds)]) if ids else e.constant(0)
