"""Reading and comparing report tables."""

import pytest

from evalspark.core.clusters import grouped_name, is_grouped
from evalspark.report.report import result_of

STATES = ("buckets", "cells", "paired_cells", "auc_covariances", "class_counts", "covariances")


def assert_close(got, expected, tolerance=1e-9, table=""):
    """Lists of rows as dicts: floats agree up to rounding, and everything else exactly."""
    assert len(got) == len(expected), f"{table}: {len(got)} rows, not {len(expected)}"
    for row, wanted in zip(got, expected, strict=True):
        if row == wanted:
            continue
        near = {
            name: pytest.approx(value, rel=tolerance, abs=tolerance / 100)
            if isinstance(value, float) and value != row.get(name)
            else value
            for name, value in wanted.items()
        }
        assert row == near, f"{table}: {row} is not {wanted}"


def without_intervals(rows):
    ends = ("ci_low", "ci_high")
    return [{name: v for name, v in row.items() if not name.endswith(ends)} for row in rows]


def assert_similar_intervals(got, expected, share=0.1):
    """Each end of each interval lies within this share of the expected interval's width."""
    for row, wanted in zip(got, expected, strict=True):
        for low in (name for name in wanted if name.endswith("ci_low")):
            high = low.replace("ci_low", "ci_high")
            near = 0 if wanted[low] is None else share * (wanted[high] - wanted[low])
            ends = pytest.approx((wanted[low], wanted[high]), abs=near)
            assert (row[low], row[high]) == ends, (low, row)


def rows_of(report, table, **equal):
    """A table's matching rows, in an order that does not depend on where it was computed."""
    result = result_of(report)
    rows = result.tables[table].where(equal).collect().to_pylist()
    keys = ["model", "slice", *result.info.by_columns.values()]
    return sorted(rows, key=lambda row: [str(row[name]) for name in keys])


def assert_same_tables(got, expected, skip=STATES, similar=(), **equal):
    """`similar` names the metrics whose intervals need only agree to 5% of their width."""
    skip = [*skip, *map(grouped_name, skip)]
    names = [name for name in expected.tables if name not in skip]
    assert [name for name in got.tables if name not in skip] == names
    for name in names:
        sides = rows_of(got, name, **equal), rows_of(expected, name, **equal)
        if name.startswith("reference_") or name == "jackknife" or is_grouped(name):  # in no order
            sides = map(in_any_order, sides)
        if name == "metrics" and similar:
            near = [[row for row in rows if row["metric"] in similar] for rows in sides]
            assert_similar_intervals(*near, share=0.05)
            sides = (
                [without_intervals([row])[0] if row["metric"] in similar else row for row in rows]
                for rows in sides
            )
        assert_close(*sides, table=name)


def assert_metrics(report, expected, tolerance=1e-11, **which):
    got = {name: report.metric(name, **which) for name in expected}
    assert got == pytest.approx(expected, rel=tolerance, abs=tolerance)


def assert_within_bounds(report, expected, **equal):
    """Each metric is within its `error_bound` of the truth, and equal to it where there is none."""
    rows = {row["metric"]: row for row in rows_of(report, "metrics", **equal)}
    for name, truth in expected.items():
        near = (rows[name]["error_bound"] or 0) + 1e-9 * abs(truth) + 1e-11
        assert rows[name]["value"] == pytest.approx(truth, abs=near), name


def in_any_order(rows):
    """Rows sorted by all that is not a float, and then by their floats.

    A key of the finest grid is left out: it shows the last bit of the platform's logarithm.
    """
    rows = [row | {"key": None} if row.get("k") == 50 else row for row in rows]

    def key(row):
        cells = [value for _, value in sorted(row.items())]
        floats = [value for value in cells if isinstance(value, float)]
        return [str(value) for value in cells if not isinstance(value, float)], floats

    return sorted(rows, key=key)
