"""A report by period, split into a report for each."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.report.periods import period_id
from tests.support.compare import assert_same_tables

rng = np.random.default_rng(0)
ROWS = pd.DataFrame(
    {
        "at": pd.Timestamp("2026-12-30", tz="UTC") + pd.to_timedelta(rng.integers(0, 48, 600), "h"),
        "region": rng.choice(["north", "south"], 600),
        "y": (y := rng.integers(0, 2, 600)),
        "p": (y + rng.integers(0, 9, 600)) / 10,
        "guess": rng.integers(0, 2, 600),
    }
)


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (es.evaluate_binary, {"score": "p"}),
        (es.evaluate_regression, {"prediction": ["p", "guess"], "baseline": "guess"}),
        (es.evaluate_multiclass, {"prediction": "guess"}),
    ],
)
def test_each_period_is_the_report_of_its_rows_and_merges_with_ordinary_ones(function, arguments):
    def evaluate(rows, **more):
        return function(rows, "y", by="region", **arguments, **more)

    periods = evaluate(ROWS, time="at", timezone="Asia/Tokyo").split_periods()
    days = ROWS["at"].dt.tz_convert("Asia/Tokyo").dt.strftime("%Y-%m-%d")
    assert list(periods) == ["2026-12-30", "2026-12-31", "2027-01-01"]
    alone = {day: evaluate(ROWS[days == day]) for day in periods}
    for day, report in periods.items():
        assert_same_tables(
            report, alone[day], skip=("buckets", "ratio_buckets", "cells", "cumulative_response")
        )
    mixed = es.merge([alone["2026-12-30"], periods["2026-12-31"], periods["2027-01-01"]])
    assert mixed.to_dict() == pytest.approx(es.merge(alone.values()).to_dict())


def test_a_report_without_periods_is_refused():
    with pytest.raises(es.InputError, match="time="):
        es.evaluate_binary(ROWS, "y", "p").split_periods()


def test_a_period_without_valid_rows_is_kept_and_rows_without_a_time_are_not(tmp_path):
    rows = ROWS.assign(y=ROWS.y.where(ROWS["at"].dt.day == 30), at=ROWS["at"].where(ROWS.index > 0))
    periods = es.evaluate_binary(rows, "y", "p", time="at", invalid="drop").split_periods()
    assert [report.metric("coverage") for report in periods.values()] == [1, 0]
    for day, report in periods.items():
        report.write(tmp_path, day)
    merged = es.merge_runs(tmp_path)
    assert merged.metric("rows") + merged.metric("invalid_rows") == len(rows) - 1
    assert "no valid rows" in es.read_report(tmp_path).compare(periods["2026-12-30"]).to_html()


def test_period_ids():
    units = ("hour", "day", "week", "month", "quarter", "year")
    ids = [period_id(datetime(2024, 12, 30, 8), unit) for unit in units]
    assert ids == ["2024-12-30T08", "2024-12-30", "2025-W01", "2024-12", "2024-Q4", "2024"]
