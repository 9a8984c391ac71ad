"""Comparison, merge and stability through Spark."""

import numpy as np
import pytest

import evalspark as es
from tests.support import oracle
from tests.support.compare import assert_metrics, assert_same_tables, rows_of
from tests.support.samples import sample

ROWS = sample(2_400)
OLD = 0.4 + 1e-8 * (ROWS.score + np.random.default_rng(1).normal(0, 0.2, 2_400))  # needs splitting
DAY = np.arange(2_400) % 2
CAMPAIGN = es.Profit.campaign(5, 1)
DAILY = {"label": "label", "score": "score", "by": "group", "profit": CAMPAIGN, "tolerance": 0.01}


@pytest.fixture(scope="module")
def frame(spark):
    return ROWS.frame(spark, old=OLD, day=DAY)


@pytest.fixture(scope="module")
def days(frame):
    return [
        es.evaluate_binary(frame.where(f"day = {day}"), **DAILY, exact=bool(day)) for day in (0, 1)
    ]


@pytest.fixture(scope="module")
def whole(frame):
    return es.evaluate_binary(frame, **DAILY, exact=False)


@pytest.mark.parametrize(
    ("exact", "where"), [(None, "driver"), (False, "driver"), (False, "executors")]
)
def test_the_challenger_gets_delongs_test_against_the_champion(frame, on_executors, exact, where):
    more = on_executors() if where == "executors" else {}
    report = es.evaluate_binary(
        frame, "label", ["score", "old"], baseline="old", by="group", exact=exact, **more
    )
    table = rows_of(report, "comparison")
    assert [(row["model"], row["baseline"]) for row in table] == [("score", "old")] * 4
    for row in table:
        own = slice(None) if row["by_group"] is None else ROWS.group == row["by_group"]
        gap, error = oracle.delong(ROWS[own], ROWS.but(score=OLD)[own])
        assert abs(row["auc_difference"] - gap) <= row["error_bound"] + 1e-12
        assert row["z"] == pytest.approx(gap / error, rel=1e-9 if exact is None else 0.02)
    assert report.metric("auc_difference", "score") == table[-1]["auc_difference"]
    assert report.check("auc_difference.ci_low > 0").passed
    assert "score" in {row["model"] for row in rows_of(report, "cost_ranges")}
    report.unpersist()


def test_merged_days_equal_the_whole_in_either_order(days, whole):
    assert_same_tables(es.merge(days), whole)
    assert_same_tables(es.merge(days[::-1]), whole)


def test_stored_runs_merge_in_one_read(spark, days, whole, tmp_path):
    for number, day in enumerate(days):
        day.write(tmp_path, run_id=f"day{number}")
    assert_same_tables(es.merge_runs(spark, tmp_path), whole)
    with pytest.raises(es.InputError, match="count twice: run 'day0' and run 'day0'"):
        es.merge_runs(spark, tmp_path, ["day0", "day0"])


def test_a_what_if_gives_other_costs_and_depths(whole):
    what_if = es.merge([whole], profit=es.Profit.campaign(2, 1), depths=[0.05, 1])
    (best,) = rows_of(what_if, "metrics", slice="overall", metric="max_profit")
    assert 0 <= oracle.best_campaign(ROWS, 2, 1)[0] - best["value"] <= best["error_bound"]
    assert [row["depth"] for row in rows_of(what_if, "lift", slice="overall")] == [0.05, 1]


def test_reports_that_do_not_belong_together_are_refused_by_name(frame, days):
    other = es.evaluate_binary(frame, **DAILY, threshold=0.3, exact=False)
    with pytest.raises(
        es.InputError, match=r"disagree on threshold: report 1 has .*0.5.*report 2 .*0.3"
    ):
        es.merge([days[0], other])
    with pytest.raises(es.InputError, match="count twice"):
        es.merge([es.merge(days), days[1]])
    with pytest.raises(es.InputError, match="'amount'"):
        es.merge(days, profit=es.Profit.campaign("amount", 1))
    with pytest.raises(es.InputError, match="no reports"):
        es.merge([])


def psi(old, new, edges):
    shares = [
        np.bincount(np.digitize(s, edges), minlength=len(edges) + 1) / len(s) for s in (old, new)
    ]
    before, after = (np.where(share == 0, 1e-4, share) for share in shares)
    return (after - before) * np.log(after / before)


def test_stability_gives_each_bands_part_by_slice_without_labels(spark, whole):
    new = sample(900, seed=5, groups=4)
    new = new.but(score=new.score**1.3)
    report = es.stability(new.frame(spark).drop("label"), "score", whole, by="group")
    edges = report.settings["bands"]["score"]
    assert np.mean(ROWS.score[:, None] < edges, axis=0) == pytest.approx(
        np.arange(1, 10) / 10, abs=0.02
    )
    parts = psi(ROWS.score, new.score, edges)
    assert [row["psi"] for row in rows_of(report, "stability", slice="overall")] == pytest.approx(
        parts
    )
    assert_metrics(report, {"psi": parts.sum(), "rows": 900})
    expected = psi(ROWS.score[ROWS.group == 1], new.score[new.group == 1], edges).sum()
    assert_metrics(report, {"psi": expected}, where={"group": 1})
    assert report.metric("psi", where={"group": 3}) is None
    assert report.check("psi < 0.01").passed is False


def test_stated_bands_that_cut_buckets_get_a_bound_and_empty_ones_a_note(spark, whole):
    new, edges = ROWS[ROWS.score < 0.6], [0.123, 0.4567, 0.8]
    report = es.stability(new.frame(spark), "score", whole, bands=edges)
    (row,) = rows_of(report, "metrics", metric="psi")
    assert abs(row["value"] - psi(ROWS.score, new.score, edges).sum()) <= row["error_bound"] < 0.1
    assert "0.0001" in row["note"]


def test_stability_needs_a_slicing_that_the_reference_has(frame, whole):
    with pytest.raises(es.InputError, match=r"not sliced by 'day'.*\['group'\]"):
        es.stability(frame, "score", whole, by="day")
