"""Put a report's rows in the order of its categories."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from evalspark import registry
from evalspark.core.arguments import spelled
from evalspark.core.categories import (
    EACH_MODEL,
    MOST_CATEGORIES,
    CategoryColumns,
    category_keys,
    in_report_order,
    spellings,
)
from evalspark.core.errors import InputError, unknown
from evalspark.core.info import CATEGORY_ORDER, ReportInfo
from evalspark.core.result import Result
from evalspark.core.table import ArrowTable
from evalspark.settings.command import Call


def _category_columns(task: str) -> Mapping[str, CategoryColumns]:
    known = registry.find(task)
    return known.outline.category_columns if known else {}


def orderable_columns(info: ReportInfo) -> list[str]:
    """The input columns whose categories are rows of the report's tables."""
    names = list(info.by_columns)
    for columns in _category_columns(info.task).values():
        for setting in columns.values():
            names += info.models if setting == EACH_MODEL else [info.settings.get(setting) or ""]
    return [name for name in dict.fromkeys(names) if name]


def require_orderable(names: Iterable[str], call: Call, slicings: Iterable[Sequence[str]]) -> None:
    """Refuse a slip in a job's order before the scan, if the call names all that can be ordered."""
    settings = [s for columns in _category_columns(call.task).values() for s in columns.values()]
    if EACH_MODEL in settings:
        return
    known = [name for columns in slicings for name in columns]
    known += [call.arguments[setting] for setting in settings if setting in call.arguments]
    for name in names:
        _known_column(name, [*dict.fromkeys(known)])


def _known_column(name: str, known: Sequence[str]) -> str:
    if spelled(name, known) not in known:
        raise unknown("column of categories", name, known)
    return spelled(name, known)


def with_input_orders(result: Result, orders: Mapping[str, list[str]]) -> Result:
    """With the orders that the input's columns have.

    Of a column that is a model, as in drift, only the categories that the report names are kept.
    """
    info, kept = result.info, {}
    for name in orders.keys() & set(orderable_columns(info)):
        named = None if name in info.by_columns else _named_categories(result, name)
        kept[name] = [category for category in orders[name] if named is None or category in named]
    kept = {name: kept[name] for name in orders if kept.get(name)}
    return result.with_settings({CATEGORY_ORDER: kept}) if kept else result


def _named_categories(result: Result, model: str) -> set[str] | None:
    for table, columns in _category_columns(result.info.task).items():
        for column, setting in columns.items():
            if setting == EACH_MODEL:
                if table not in result.tables:
                    return set()
                rows = result.tables[table].where({"model": model}).collect()
                return set(spellings(rows[column].unique().to_pylist()))
    return None


def with_stated_orders(result: Result, orders: Any) -> Result:
    if not isinstance(orders, Mapping):
        raise InputError(
            f"The order must be a dict such as {{'rating': ['AAA', 'AA', 'A']}}, not {orders!r}."
        )
    known, stated = orderable_columns(result.info), {}
    for name, categories in orders.items():
        is_list = isinstance(categories, Iterable) and not isinstance(categories, str | set)
        stated[_known_column(name, known)] = order = spellings(categories) if is_list else []
        if not 0 < len(order) <= MOST_CATEGORIES:
            raise InputError(
                f"The order of {name!r} must list 1 to {MOST_CATEGORIES:,} categories, as "
                "['AAA', 'AA', 'A'] does."
            )
    earlier = result.info.settings.get(CATEGORY_ORDER) or {}
    return in_category_order(result.with_settings({CATEGORY_ORDER: earlier | stated}))


def in_category_order(result: Result) -> Result:
    """A table on a cluster has no order. One that is ranked, or holds state, keeps its own."""
    info, tables = result.info, {}
    if not info.settings.get(CATEGORY_ORDER):
        return result
    category_columns = _category_columns(info.task)
    for name, table in result.tables.items():
        has_own_order = {"rank", "invalid_rows", "check"} & set(table.schema.names)
        if isinstance(table, ArrowTable) and table.count() and not has_own_order:
            within = category_keys(info, table.rows, category_columns.get(name, {}))
            tables[name] = ArrowTable(in_report_order(info, table.rows, within))
    return result.with_tables(**tables)
