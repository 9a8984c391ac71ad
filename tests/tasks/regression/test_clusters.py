import numpy as np
import pyarrow as pa
import pytest

import evalspark as es
from tests.support.compare import rows_of
from tests.support.engines import LOCAL

pytestmark = pytest.mark.filterwarnings("ignore:The predictions of")


def widths(report, table, prefix=""):
    rows = report.to_pandas(table).query("model == 'new' and slice == 'trial'")
    by = rows.metric if table == "metrics" else rows.group
    return (rows[f"{prefix}ci_high"] - rows[f"{prefix}ci_low"]).groupby(by).mean().dropna()


@pytest.mark.parametrize("bias", [0, 1_000], ids=["spread errors", "crowded errors"])
def test_copies_of_a_row_in_one_cluster_count_as_that_row(bias):
    """Without the clusters, four copies would halve each interval."""
    rng, rows = np.random.default_rng(0), 6_000
    expected = rng.lognormal(3, 0.3, rows)
    columns = {name: expected + rng.normal(0, 2, rows) for name in ("y", "new", "old")}
    columns |= {"new": columns["new"] + bias, "user": np.arange(rows), "copies": np.full(rows, 4)}
    frame = LOCAL.frame(columns, trial=np.arange(rows) % 15)
    options = {"by": "trial", "baseline": "old"}
    single = es.evaluate_regression(frame, "y", ["new", "old"], **options)
    options |= {"cluster": "user", "frequency": "copies"}
    copied = es.evaluate_regression(frame, "y", ["new", "old"], **options)
    for table, prefix, count in (("metrics", "", 21), ("deciles", "mean_label_", 10)):
        ratios = widths(copied, table, prefix) / widths(single, table, prefix)
        assert len(ratios) == count
        if bias and table == "metrics":  # all of one model's predictions share a group's bucket
            assert ratios.pop("gini_difference") > 0.9
        assert ratios.between(0.9, 1.2).all(), ratios


def test_the_deciles_intervals_cover_when_a_users_rows_share_their_error():
    rng, trials = np.random.default_rng(1), 30
    user = np.repeat(np.arange(trials * 200), 8)
    taste, luck = rng.normal(size=(2, trials * 200))[:, user]
    prediction = np.round(np.exp(3 + taste / 4 + rng.normal(0, 0.07, len(user))))
    label = prediction + 5 * luck + rng.normal(size=len(user))
    frame = LOCAL.frame(y=label, p=prediction, user=user, trial=user // 200)

    def covered(**options):
        report = es.evaluate_regression(frame, "y", "p", by="trial", exact=False, **options)
        rows = report.to_pandas("deciles")
        return rows.mean_prediction.between(rows.mean_label_ci_low, rows.mean_label_ci_high).mean()

    assert covered() < 0.8
    assert 0.93 <= covered(cluster="user") <= 0.98


def test_too_few_clusters_give_no_interval_anywhere():
    label, error = np.random.default_rng(2).normal(size=(2, 500))
    frame = LOCAL.frame(y=label, new=label + error, old=label - error / 2, user=np.arange(500) % 5)
    report = es.evaluate_regression(frame, "y", ["new", "old"], baseline="old", cluster="user")
    assert {row["ci_low"] for row in rows_of(report, "metrics")} == {None}
    assert {row["mean_label_ci_low"] for row in rows_of(report, "deciles")} == {None}
    assert {row["p_value"] for row in rows_of(report, "comparison")} == {None}
    for row in rows_of(report, "metrics", metric=["mae", "rmse", "r2", "median_ae", "wape"]):
        assert "fewer than about 10 clusters" in row["note"]
    assert "too few rows or clusters" in report.to_html()


def test_rows_without_a_cluster_are_counted_once_though_they_are_on_two_axes():
    frame = pa.table({"y": np.arange(50.0), "p": np.ones(50), "user": pa.nulls(50, pa.int64())})
    report = es.evaluate_regression(frame, "y", "p", cluster="user", exact=False)
    assert report.metric("clusters") == 50


def test_a_slice_whose_spread_the_groups_lose_has_no_interval_for_it():
    rng, part = np.random.default_rng(3), np.arange(600) % 2
    label = 1e9 * part + rng.normal(size=600)
    frame = LOCAL.frame(y=label, p=label + rng.normal(size=600), part=part, user=np.arange(600))
    report = es.evaluate_regression(frame, "y", "p", by="part", cluster="user")
    near, far = rows_of(report, "metrics", metric="r2", slice="part")
    assert near["ci_low"] < near["value"] < near["ci_high"]
    assert (far["ci_low"], far["note"]) == (
        None,
        "no interval: the labels' spread is lost in rounding",
    )


def test_slices_without_valid_rows_or_with_one_stand_beside_the_others():
    label, error = np.random.default_rng(4).normal(size=(2, 300))
    part = np.array([0, 0, 1, *[2] * 297])
    frame = LOCAL.frame(y=np.where(part, label, np.nan), p=label + error, part=part, user=label)
    report = es.evaluate_regression(frame, "y", "p", by="part", cluster="user", invalid="drop")
    empty, single, full = rows_of(report, "metrics", metric="median_ae", slice="part")
    assert (empty["value"], empty["note"]) == (None, "there are no valid rows")
    assert (single["value"], single["ci_low"]) == (pytest.approx(abs(error[2])), None)
    assert full["ci_low"] < np.median(abs(error[3:])) < full["ci_high"]
