"""The `cluster` argument: the columns whose equal values mark rows that are not independent."""

from typing import Any

import pyarrow as pa

from evalspark.core import expressions as e
from evalspark.core.errors import InputError
from evalspark.engines.dataset import Dataset, InputColumn


def cluster_columns(data: Dataset, cluster: Any) -> tuple[list[str], e.Expr]:
    """The columns' names, and the hash of each row's cluster. Their order makes no difference."""
    arguments = cluster if isinstance(cluster, list | tuple) else [cluster]
    if not arguments:
        raise InputError("cluster is an empty list. Name a column such as user_id, or pass None.")
    columns = [data.column(argument, "cluster") for argument in arguments]
    by_name = {column.name: column for column in sorted(columns, key=lambda c: c.name.lower())}
    return list(by_name), e.cluster_hash([*map(column_identity, by_name.values())])


def column_identity(column: InputColumn, role: str = "cluster") -> e.Expr:
    kind = column.type
    if not column.is_plain:
        raise InputError(
            f"The {role} column {column.name!r} is {column.type_name}, but a {role} needs a "
            "plain value. Name its fields in a list, or cast it to string."
        )
    if pa.types.is_floating(kind):
        return e.identity(e.number(column.value), "double")
    if pa.types.is_integer(kind) and kind != pa.uint64():
        return e.identity(e.whole_number(column.value), "other")
    # A file of text spells these as the engines do.
    if column.is_text or column.is_numeric or pa.types.is_date(kind) or kind == pa.bool_():
        return e.identity(e.text(column.value), "text")
    return e.identity(column.value, "other")
