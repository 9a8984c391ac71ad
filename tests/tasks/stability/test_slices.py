"""Moves that overall bands would hide, slices that vanish, and a regression as the reference."""

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from benchmarks import stability as simulation
from tests.render.samples import prose
from tests.support.compare import assert_same_tables, rows_of
from tests.support.oracle import psi

TENTHS = np.arange(1, 10) / 10


def binary(rows, **options):
    """The classes are apart, so no metric of the reference needs fine buckets."""
    return es.evaluate_binary(rows.assign(y=rows.s > rows.s.quantile(0.99)), "y", "s", **options)


def regression(rows, **options):
    return es.evaluate_regression(rows.assign(y=rows.s + 1), "y", "s", **options)


both_references = pytest.mark.parametrize("evaluate", [binary, regression])


def dense(seed, centre):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"s": np.r_[rng.normal(centre, 0.002, 4_500), rng.uniform(-90, 90, 500)]})


@both_references
@pytest.mark.parametrize("exact", [pytest.param(True, marks=pytest.mark.long), False])
def test_a_dense_cluster_that_moves_shows_though_a_tenth_lies_far_away(evaluate, exact):
    old, new = dense(0, 40.78), dense(1, 40.783)
    reference, truth = evaluate(old, exact=exact), psi(old.s, new.s, old.s.quantile(TENTHS)).sum()
    assert es.stability(new, "s", reference).metric("psi") == pytest.approx(truth, rel=0.15)
    assert es.stability(dense(2, 40.78), "s", reference).metric("psi") < 0.02


@both_references
def test_a_small_slice_that_moves_inside_one_overall_band_has_shifted(evaluate):
    def side(seed, yen):
        rng = np.random.default_rng(seed)
        scores = np.r_[rng.normal(50, 10, 4_800), rng.normal(yen, 250, 200)]
        return pd.DataFrame({"g": ["usd"] * 4_800 + ["jpy"] * 200, "s": scores})

    reference = evaluate(side(0, 5_000), by="g")
    report = es.stability(side(1, 4_700), "s", reference, by="g")
    assert [row["g"] for row in rows_of(report, "metrics", metric="shifted", value=1.0)] == ["jpy"]
    assert es.stability(side(1, 5_000), "s", reference, by="g").check("shifted == 0 on every slice")


@both_references
def test_a_heavy_tie_that_moves_among_its_neighbours_has_shifted(evaluate):
    def side(seed, tie):
        others = np.random.default_rng(seed).normal(37.28, 0.05, 3_000)
        return pd.DataFrame({"s": np.r_[[tie] * 2_000, others], "g": np.arange(5_000) % 2})

    reference = evaluate(side(0, 37.28), by="g", exact=False)
    for tie, shifted in ((37.28, 0), (37.281, 1), (37.279, 1)):
        report = es.stability(side(1, tie), "s", reference, by="g")
        assert [row["value"] for row in rows_of(report, "metrics", metric="shifted")] == [
            shifted
        ] * 3


@both_references
@pytest.mark.parametrize("values", [6, pytest.param(60, marks=pytest.mark.long)])
def test_scores_that_were_saved_with_15_digits_are_no_shift(evaluate, values):
    rows = pd.DataFrame({"s": np.log(np.arange(2, values + 2).repeat(20))})
    rows["g"] = np.arange(len(rows)) % 2
    rounded = rows.assign(s=[float(f"{score:.15g}") for score in rows.s])
    assert {-1, 1} <= set(np.sign(rounded.s - rows.s))
    for new, old in ((rounded, rows), (rows, rounded)):
        report = es.stability(new, "s", evaluate(old, by="g"), by="g")
        assert [row["value"] for row in rows_of(report, "metrics", metric="psi")] == [0, 0, 0]


@pytest.mark.parametrize(
    "sizes", [(30, 30), pytest.param((30, 300), marks=pytest.mark.long), (100, 100)]
)
def test_few_calm_slices_are_called_shifted(sizes):
    assert simulation.alarms(sizes, 200, "margins") <= 0.05


ROWS = pd.DataFrame({"s": np.linspace(0, 1, 1_001), "g": [*"abcd" * 250, "rare"]})


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_a_slice_that_vanished_fails_a_gate_on_every_slice(engine, on_executors):
    new = engine.frame(ROWS[ROWS.g < "d"])
    report = es.stability(new, "s", binary(ROWS, by="g"), by="g", **on_executors())
    values = {row["metric"]: row["value"] for row in rows_of(report, "metrics", g="d")}
    assert [values[n] for n in ("rows", "reference_rows", "psi", "shifted")] == [0, 250, None, 1]
    for gate in ("rows >= 100", "psi < 0.1", "psi.ci_low < 0.1", "shifted == 0"):
        (failure,) = report.check(f"{gate} on every slice with reference_rows >= 100").failures
        assert "g is d (vanished" in failure.replace(", on 0 rows", "")
    assert report.metric("shifted", where={"g": "rare"}) == 0  # one row may be absent by chance
    assert "2 slices vanished: g = d, with 250 rows in the reference" in prose(report)
    report.unpersist()


@pytest.mark.parametrize("sql", ["avg(s > 0.5)", "avg(s) + psi"])
def test_a_slice_that_vanished_fails_a_gate_on_a_metric_in_sql(sql):
    rows = ROWS[:-1]
    options = {"score": "s", "reference": binary(rows, by="g"), "by": "g", "metrics": {"m": sql}}
    whole, report = es.stability(rows, **options), es.stability(rows[rows.g < "d"], **options)
    assert whole.check("m < 0.9 on every slice").passed
    for each in (report, es.merge([report])):
        (failure,) = each.check("m < 0.9 on every slice").failures
        assert "g is d" in failure
    assert "1 slice vanished" in prose(report)


def test_a_slice_that_is_missing_on_one_day_has_vanished_on_that_day_only():
    rows = ROWS[:-1]
    new = pd.concat([rows.assign(day="2026-01-01"), rows[rows.g < "d"].assign(day="2026-01-02")])
    options = {"score": "s", "reference": binary(rows, by="g"), "by": "g", "time": "day"}
    report, gate = es.stability(new, **options), "shifted == 0 on every slice"
    (failure,) = report.check(gate).failures
    assert "g is d and period is 2026-01-02" in failure
    days = report.split_periods().values()
    assert [day.check(gate).passed for day in days] == [True, False]
    assert es.merge(days).check(gate).passed
    with pytest.raises(es.InputError, match="14 slices"):
        es.stability(new, **options, max_slices=13)


@pytest.mark.parametrize("cluster", [None, pytest.param("user", marks=pytest.mark.long)])
def test_a_regression_serves_with_its_weights_and_gives_no_expected_metrics(cluster, tmp_path):
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(
            {"s": rng.normal(mean, 9, 800), "w": rng.integers(1, 4, 800), "user": range(800)}
        )
        for mean in (3, 9)
    )
    regression(old, weight="w", cluster=cluster).write(tmp_path)
    report = es.stability(new, "s", es.read_report(tmp_path), weight="w", cluster=cluster)
    (row,) = rows_of(report, "metrics", metric="psi")
    expected = psi(old.s, new.s, report.settings["bands"]["s"], old.w, new.w).sum()
    assert 0.1 < row["ci_low"] < row["value"] == pytest.approx(expected)
    assert report.metric("reference_rows") == 800
    assert "xpected" not in report.to_html()


def test_another_kind_of_report_is_refused():
    with pytest.raises(es.InputError, match="binary or a regression report, but it is a drift"):
        es.stability(ROWS, "s", es.drift(ROWS, ROWS))


@both_references
@pytest.mark.long
def test_executors_agree_on_a_reference_that_is_on_the_cluster(
    spark, evaluate, on_executors, tmp_path
):
    rng = np.random.default_rng(0)
    old, new = (
        pd.DataFrame(
            {"s": rng.random(900), "user": rng.integers(0, 200, 900), "g": np.resize(g, 900)}
        )
        for g in (["True", "False"], [True])
    )
    new["day"] = np.resize(["2026-01-01", "2026-01-02"], 900)
    evaluate(old, by="g", cluster="user").write(tmp_path / "old")
    options = {"by": "g", "cluster": "user", "time": "day"}
    local = es.stability(new, "s", es.read_report(tmp_path / "old"), **options)
    options |= on_executors()
    reference = es.read_report(spark, tmp_path / "old")
    report = es.stability(spark.createDataFrame(new), "s", reference, **options)
    assert_same_tables(report, local, skip=[name for name in local.tables if "buckets" in name])
    assert report.metric("rows", where={"g": False}) == 0
    report.unpersist()
