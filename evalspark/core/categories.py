"""The order of a column's categories, such as AAA, AA, A and B, where it is not the alphabet's.

A report keeps it in its setting `category_order`, as {input column: [categories]}. It changes no
figure, only the order of rows.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.info import CATEGORY_ORDER, OVERALL, ReportInfo, slicing_name

MOST_CATEGORIES = 10_000
EACH_MODEL = "model"
"""In place of a setting's name: each row's model is itself the input column."""
CategoryColumns = Mapping[str, str]
"""A table's columns that hold categories, each with the setting that names their input column."""

_NOTE = b"evalspark.category_order"
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")


def spelling(value: Any) -> str:
    """The same for a category in each type that a file or an engine may give it."""
    text = str(value)
    if isinstance(value, bool | np.bool_):
        return text.lower()
    return whole[1] if (whole := _WHOLE.fullmatch(text)) else text


def spellings(values: Iterable[Any]) -> list[str]:
    return list(dict.fromkeys(spelling(value) for value in values if value is not None))


def declared_order(column: "pa.Array | pa.ChunkedArray") -> list[str] | None:
    """The categories of an ordered dictionary."""
    if not (pa.types.is_dictionary(column.type) and column.type.ordered):
        return None
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    dictionaries = [chunk.dictionary for chunk in chunks]
    distinct = [
        d for at, d in enumerate(dictionaries) if not (at and d.equals(dictionaries[at - 1]))
    ]
    if any(len(each) > MOST_CATEGORIES for each in distinct):
        return None
    return joined_order([spellings(each.to_pylist()) for each in distinct])


def with_noted_orders(schema: pa.Schema, orders: Mapping[str, list[str] | None]) -> pa.Schema:
    """The engines read categories as plain values, so the schema carries their order."""
    known = {name: order for name, order in orders.items() if order}
    if not known:
        return schema
    return schema.with_metadata({**(schema.metadata or {}), _NOTE: json.dumps(known)})


def noted_orders(schema: pa.Schema) -> dict[str, list[str]]:
    return json.loads((schema.metadata or {}).get(_NOTE, "{}"))


def joined_order(orders: Iterable[Sequence[str]]) -> list[str]:
    """One for all. A new category goes before its next known one, and the first order wins."""
    joined: list[str] = []
    for order in orders:
        known, waiting = set(joined), []
        for category in order:
            if category not in known:
                waiting.append(category)
            elif waiting:
                place = joined.index(category)
                joined[place:place], waiting = waiting, []
        joined += waiting
    return joined


def merged_orders(settings: Iterable[Mapping[str, Any]]) -> dict[str, list[str]]:
    """The setting for the merge of reports that have these."""
    stated = [each.get(CATEGORY_ORDER) or {} for each in settings]
    names = dict.fromkeys(name for orders in stated for name in orders)
    return {name: joined_order(orders.get(name, ()) for orders in stated) for name in names}


def order_of(info: ReportInfo, column: str | None) -> list[str]:
    """Empty for an input column whose categories have no order."""
    return (info.settings.get(CATEGORY_ORDER) or {}).get(column, [])


def ranks(values: Iterable[Any], order: Sequence[str]) -> np.ndarray:
    """Each value's place. Those that the order lacks share the place after it, with null."""
    places = {category: place for place, category in enumerate(order)}
    last = len(order)
    return np.array([last if v is None else places.get(spelling(v), last) for v in values], int)


def column_ranks(column: pa.ChunkedArray, order: Sequence[str]) -> np.ndarray:
    coded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return ranks(coded.dictionary.to_pylist(), order)[coded.indices.to_numpy()]


def in_report_order(info: ReportInfo, rows: pa.Table, within: Sequence[Any] = ()) -> pa.Table:
    """Sorted by model and slice, with all rows first, and then by the arrays in `within`."""
    known = {"model": info.models, "slice": [OVERALL, *map(slicing_name, info.slicings)]}
    keys = [pc.index_in(rows[name], pa.array(list(values))) for name, values in known.items()]
    for name, column in zip(info.by_columns, rows.columns[2:], strict=False):
        if column.null_count == len(column):
            continue
        if order := order_of(info, name):
            keys.append(column_ranks(column, order))
        keys.append(column)
    return sorted_by(rows, [*keys, *within])


def sorted_by(rows: pa.Table, keys: Sequence[Any]) -> pa.Table:
    """By these arrays, with nulls last. Rows that tie keep their order."""
    keys = [pa.array(key) if isinstance(key, np.ndarray) else key for key in keys]
    keys = [key for key in keys if not (pa.types.is_nested(key.type) or key.type == pa.null())]
    names = [f"key{index}" for index in range(len(keys))]
    return rows.take(pc.sort_indices(pa.table(keys, names), [(n, "ascending") for n in names]))


def category_keys(info: ReportInfo, rows: pa.Table, columns: CategoryColumns) -> list[np.ndarray]:
    """The arrays by which one slice's rows are sorted, where their categories have an order."""
    keys = []
    for column, setting in columns.items():
        if setting != EACH_MODEL:
            if order := order_of(info, info.settings.get(setting)):
                keys.append(column_ranks(rows[column], order))
        elif ordered := [model for model in info.models if order_of(info, model)]:
            key, models = np.zeros(len(rows), int), rows["model"].to_numpy()
            for model in ordered:
                key = np.where(
                    models == model, column_ranks(rows[column], order_of(info, model)), key
                )
            keys.append(key)
    return keys
