"""The values and their intervals, against other libraries and against plain recomputation."""

from functools import partial

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.engines import dataset
from evalspark.engines.local import counting
from evalspark.tasks.forecast import summaries
from tests.support.compare import assert_metrics, assert_same_tables, rows_of
from tests.tasks.forecast import oracle
from tests.tasks.forecast.samples import by_horizon, evaluate, frames

ROWS, HISTORY = frames()
SCALED = oracle.scaled(ROWS, "m", HISTORY, 1)


@pytest.mark.long
def test_the_metrics_equal_those_of_utilsforecast():
    losses = pytest.importorskip("utilsforecast.losses")
    from utilsforecast.evaluation import evaluate as theirs

    plain = "mae bias wape quantile_loss calibration coverage winkler_score scaled_crps"
    metrics = [getattr(losses, name) for name in plain.split()]
    metrics += [partial(loss, seasonality=3) for loss in (losses.mase, losses.rmsse)]
    columns = {"id_col": "item", "time_col": "step", "target_col": "label"}
    table = theirs(ROWS, metrics, ["m"], HISTORY, [80], **columns).pivot(
        index="item", columns="metric", values="m"
    )
    report = evaluate(ROWS, HISTORY, season=3, worst=100)
    names = {
        "mae": "mae",
        "mean_error": "bias",
        "mase": "mase",
        "rmsse": "rmsse",
        "pinball@0.1": "quantile_loss_q0.1",
        "share_below@0.9": "calibration_q0.9",
        "interval_coverage@80": "coverage_level80",
        "interval_score@80": "winkler_score_level80",
    }
    assert_metrics(report, {ours: table[name].mean() for ours, name in names.items()})
    listed = report.worst_series.set_index("series")
    assert list(listed.index) == list(table.mase.sort_values(ascending=False).index)
    for ours, name in {
        "mase": "mase",
        "rmsse": "rmsse",
        "wape": "wape",
        "wql": "scaled_crps",
    }.items():
        assert dict(listed[ours]) == pytest.approx(dict(table[name]))


def test_a_horizon_has_the_values_and_intervals_of_its_rows_alone():
    report, alone = evaluate(ROWS, horizon="ahead"), evaluate(ROWS[ROWS.ahead == 4])
    at_four = report.horizons.query("horizon == 4").set_index("metric")
    assert {"rows", "mae", "wql", "interval_coverage@80"} <= set(at_four.index)
    expected = alone.metrics.set_index("metric").loc[at_four.index]
    for column in ("value", "ci_low", "ci_high"):
        np.testing.assert_allclose(at_four[column], expected[column])


def test_the_table_of_quantiles_repeats_each_slices_metrics():
    report = evaluate(ROWS.assign(late=ROWS.ahead > 2), by="late")
    for row in rows_of(report, "quantiles"):
        (metric,) = rows_of(report, "metrics", late=row["late"], metric=f"pinball@{row['level']}")
        assert (row["pinball"], row["pinball_ci_low"]) == (metric["value"], metric["ci_low"])
    assert len(report.quantiles) == 6


@pytest.mark.parametrize("cluster", ["item", "ahead_of", "shop"])
def test_the_jackknife_of_a_mean_over_series_leaves_each_group_out(cluster):
    """Whether a cluster is a series, cuts across the series, or holds several."""
    number = ROWS.item.str[1:].astype(int)
    rows = ROWS.assign(
        shop=number // 2, ahead_of=ROWS.ahead * 3 + number % 3, weight=1 + ROWS.ahead
    )
    probe = es.evaluate_forecast(rows, "label", series=cluster).series_by_group
    groups = (
        rows[cluster].astype(str).map(dict(zip(probe.series_0, probe.cluster_group, strict=True)))
    )
    rmsse = [oracle.scaled(rows[groups != g], "m", HISTORY, 1)["rmsse"] for g in set(groups)]
    report = evaluate(rows, HISTORY, cluster=cluster, weight="weight")
    (spread,) = rows_of(report, "jackknife", metric="rmsse")
    variance = sum(spread[f"jackknife_{group}"] ** 2 for group in range(32))
    assert variance == pytest.approx((len(rmsse) - 1) * np.var(rmsse))


def test_without_series_a_difference_has_the_paired_t_interval():
    from scipy.stats import ttest_rel

    rows = ROWS.assign(other=ROWS.m * 1.05)
    report = es.evaluate_forecast(rows, "label", ["m", "other"], baseline="other")
    (row,) = rows_of(report, "comparison", metric="mae_difference")
    expected = ttest_rel(abs(rows.m - rows.label), abs(rows.other - rows.label))
    assert row["p_value"] == pytest.approx(expected.pvalue, rel=1e-6)


def test_one_series_needs_no_name():
    rows, history = frames(series=1, past=30, ahead=40)
    report = evaluate(rows, history, series=None, season=7)
    expected = oracle.scaled(rows, "m", history, 7)
    assert_metrics(report, {name: expected[name] for name in ("mase", "rmsse")})
    assert rows_of(report, "metrics", metric="mase")[0]["ci_low"] < expected["mase"]
    assert list(by_horizon(report, "rows")) == list(range(1, 41))


def test_daily_runs_of_the_same_series_merge_into_the_whole():
    """A mean of the days' own RMSSEs would be smaller."""
    days = evaluate(ROWS, HISTORY, time="step").split_periods()
    merged = es.merge(days.values())
    assert_metrics(merged, SCALED)
    assert_same_tables(merged, evaluate(ROWS, HISTORY))
    assert len(es.merge([merged], worst=3).worst_series) == 3


def test_runs_merge_however_their_types_spell_an_id():
    rows = ROWS.assign(item=ROWS.item.str[1:].astype(int) * 10**10)
    parts = [rows[rows.ahead % 3 == n].astype({"item": k}) for n, k in enumerate((int, float, str))]
    assert_same_tables(es.merge(map(evaluate, parts)), evaluate(rows))


@pytest.mark.long
def test_a_slice_is_compared_with_the_other_rows_of_the_same_series():
    report = evaluate(ROWS, HISTORY, by="ahead").compare_slices("ahead")
    (row,) = rows_of(report, "changes", ahead=1, metric="rmsse")
    others = oracle.scaled(ROWS[ROWS.ahead > 1], "m", HISTORY, 1)
    assert row["reference"] == pytest.approx(others["rmsse"])


def test_runs_with_other_seasons_or_levels_compare_only_what_means_the_same():
    old = evaluate(ROWS, HISTORY, season=2, prediction="m", quantiles={0.9: "m-hi-80"})
    new = evaluate(ROWS, HISTORY)
    changes = new.compare(old).changes.set_index("metric").change
    assert (changes["mae"], changes["pinball@0.9"]) == (0, 0)
    assert changes[["mase", "wql"]].isna().all()
    with pytest.raises(es.InputError, match="disagree on season"):
        es.merge([new, old])


@pytest.mark.parametrize("order", ["by series", "shuffled"])
def test_many_chunks_and_full_counters_change_nothing(monkeypatch, order):
    rows = ROWS.assign(shop=ROWS.item.str[1:].astype(int) % 3 * 10**12)
    history = HISTORY.assign(shop=HISTORY.item.str[1:].astype(int) % 3 * 10**12)
    expected = evaluate(rows, history, series=["shop", "item"])
    monkeypatch.setattr(summaries, "CHUNK_ROWS", 20)
    monkeypatch.setattr(dataset, "CHUNK_ROWS", 20)
    monkeypatch.setattr(counting, "_MOST_CELLS", 10)
    if order == "shuffled":
        rows, history = (each.sample(frac=1, random_state=0) for each in (rows, history))
    report = evaluate(rows, history, series=["shop", "item"])
    assert_metrics(report, SCALED)
    assert_same_tables(report, expected, skip=["sums", "series"])
    assert (
        report.worst_series.series[0].split(", ")[1]
        == evaluate(ROWS, HISTORY).worst_series.series[0]
    )


@pytest.mark.long
def test_long_runs_of_sorted_series_give_what_shuffled_rows_give():
    rows, history = frames(series=150, past=30, ahead=30)
    rows["weight"] = 1 + rows.ahead % 3
    report = evaluate(rows, history, weight="weight", season=7)
    assert_metrics(report, oracle.scaled(rows, "m", history, 7))
    shuffled = (each.sample(frac=1, random_state=0) for each in (rows, history))
    assert_same_tables(report, evaluate(*shuffled, weight="weight", season=7), ["sums", "series"])
    assert_same_tables(evaluate(rows), evaluate(rows.iloc[np.argsort(rows.ahead)]), ["series"])


def test_without_a_history_the_worst_series_are_those_with_the_most_error():
    totals = abs(ROWS.m - ROWS.label).groupby(ROWS.item).sum()
    listed = evaluate(ROWS, worst=5).worst_series
    shares = (totals / totals.sum()).nlargest(5)
    assert list(listed.series) == list(shares.index)
    np.testing.assert_allclose(listed.error_share, shares)
    assert list(listed["rank"]) == [1, 2, 3, 4, 5]


def test_crossed_quantiles_are_counted_and_not_sorted():
    rows = pd.DataFrame({"label": [5.0] * 4, "low": [1, 1, 1, 8], "high": [9, 9, 9, 2]})
    with pytest.warns(es.EvaluationWarning, match="out of order in 25% of the rows"):
        report = es.evaluate_forecast(rows, "label", quantiles={0.1: "low", 0.9: "high"})
    expected = {"crossed_quantiles": 0.25, "share_below@0.1": 0.25, "interval_coverage@80": 0.75}
    assert_metrics(report, expected | {"interval_score@80": (3 * 8 - 6 + 10 * 6) / 4})


@pytest.mark.long
def test_labels_that_are_all_zero_leave_the_ratios_null():
    report = evaluate(ROWS.assign(label=0))
    notes = {row["note"] for row in rows_of(report, "metrics", metric=["wape", "wql"], value=None)}
    assert notes == {"every label is 0"}
    assert "<svg" in report.to_html()


def test_a_metric_in_sql_reads_the_point_forecast():
    report = evaluate(ROWS, metrics={"over": "avg(score > label)", "twice": "2 * `pinball@0.9`"})
    expected = {"over": (ROWS.m > ROWS.label).mean(), "twice": 2 * report.metric("pinball@0.9")}
    assert_metrics(report, expected)
