"""A model's direction, and its AUTOC against a baseline's."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import evalspark as es
from tests.support.compare import assert_same_tables, assert_within_bounds, rows_of
from tests.tasks.uplift import oracle

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
WEIGHTED = {"weight": "w", "propensity": "e"}


def two_models(size, noise=(0.1, 0.1), **design):
    """`a` and `b` share the noise in `s`, and each adds some of its own."""
    rows, rng = oracle.experiment(size, **design), np.random.default_rng(7)
    return rows.assign(a=rng.normal(rows.s, noise[0]), b=rng.normal(rows.s, noise[1]))


def evaluate(rows, **options):
    return es.evaluate_uplift(rows, "y", "t", **{"score": ["a", "b"], "baseline": "b"} | options)


def difference(rows, **options):
    a, b = (oracle.metrics(rows, model, **options)["autoc"] for model in "ab")
    return a - b


def sort_in_ranges(monkeypatch):
    monkeypatch.setattr("evalspark.tasks.uplift.task.DISTINCT_ROWS", 0)
    monkeypatch.setattr("evalspark.tasks.uplift.task.RANGE_ROWS", 2_000)


@pytest.mark.parametrize("way", ["distinct scores", "ranges", "one scan"])
def test_lower_ranks_as_the_negated_score_does(monkeypatch, way):
    rows = oracle.experiment(3_000, confounded=True, decimals=1 if way == "one scan" else None)
    if way == "ranges":
        sort_in_ranges(monkeypatch)
    options = {**oracle.NAMES, **WEIGHTED, "profit": es.Profit.campaign(10, 1)}
    higher = es.evaluate_uplift(rows, **options, exact=way != "one scan")
    lower = es.evaluate_uplift(
        rows.assign(s=-rows.s), **options, exact=way != "one scan", direction="lower"
    )
    assert_within_bounds(lower, oracle.metrics(rows, **WEIGHTED, campaign=(10, 1)))
    assert lower.metric("max_profit_threshold") == -higher.metric("max_profit_threshold")
    groups = higher.uplift
    turned = groups.assign(min_score=-groups.max_score, max_score=-groups.min_score)
    pd.testing.assert_frame_equal(lower.uplift, turned)
    assert "highest score first" not in lower.to_html()
    with pytest.raises(es.InputError, match="disagree on direction"):
        es.merge([higher, lower])


def test_the_variance_is_the_sum_of_each_rows_squared_influence():
    """The influence is measured by nudging the row's weight in the definitions."""
    rows, step = two_models(40, confounded=True).astype({"w": float}), 1e-6
    rows["b"] = rows.b.round(1)
    gap = difference(rows, **WEIGHTED)
    nudged = [rows.assign(w=rows.w * (1 + step * (rows.index == row))) for row in rows.index]
    error = np.linalg.norm([difference(each, **WEIGHTED) - gap for each in nudged]) / step
    others = two_models(300, seed=1).assign(g=1)
    report = evaluate(pd.concat([rows.assign(g=0), others]), **WEIGHTED, by="g")
    (row,) = rows_of(report, "comparison", g=0)
    assert (row["model"], row["baseline"], row["metric"]) == ("a", "b", "autoc")
    assert row["difference"] == pytest.approx(gap)
    expected = *stats.norm.interval(0.95, gap, error), 2 * stats.norm.sf(abs(gap) / error)
    assert (row["ci_low"], row["ci_high"], row["p_value"]) == pytest.approx(expected, rel=1e-4)


@pytest.mark.both_engines
@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.long_on_spark
def test_buckets_give_an_interval_that_holds_that_of_the_rows(engine, monkeypatch, exact):
    rows = two_models(6_000, confounded=True)
    rows.loc[:9, "a"] = np.nan
    rows["b"] = 1000 + rows.b * 1e-4  # so crowded that its buckets are split
    options = {**WEIGHTED, "by": "g", "invalid": "drop"}
    by_row = evaluate(rows, **options)
    sort_in_ranges(monkeypatch)
    report = evaluate(engine.frame(rows.to_dict("list")), **options, exact=exact)
    gap = {"autoc_difference": difference(rows.dropna(), **WEIGHTED)}
    assert_within_bounds(report, gap, model="a", slice="overall")
    for where in ({"slice": "overall"}, {"g": 1}):
        (got,), (wanted,) = (
            rows_of(each, "metrics", metric="autoc_difference", **where)
            for each in (report, by_row)
        )
        assert (got["error_bound"] == 0) == exact
        half, bound = wanted["ci_high"] - wanted["value"], got["error_bound"]
        allowance = bound * min(bound / (half / stats.norm.ppf(0.975)), 1)
        assert got["ci_high"] - got["value"] - allowance == pytest.approx(half, rel=0.05)
        if not exact:
            assert got["ci_low"] < wanted["ci_low"] < wanted["ci_high"] < got["ci_high"]


@pytest.mark.parametrize("exact", [True, False])
def test_models_that_differ_only_within_buckets_are_not_told_apart(monkeypatch, exact):
    rows = two_models(3_000)
    level = 1.01 + rows.s.rank() // 40
    sort_in_ranges(monkeypatch)
    report = evaluate(rows.assign(a=level + 1e-9 * rows.a, b=level + 1e-9 * rows.b), exact=exact)
    for name in ("autoc", "qini", "auuc"):
        (row,) = rows_of(report, "metrics", metric=f"{name}_difference")
        assert row["ci_low"] < 0 < row["ci_high"]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, WEIGHTED], ids=["by lot", "propensity and weights"])
@pytest.mark.long
def test_equal_models_differ_in_one_trial_of_twenty_and_a_better_one_nearly_always(options):
    def alarms(trials, size, noise):
        rows = two_models(trials * size, noise, confounded=bool(options))
        rows["trial"] = rows.index % trials
        tests = evaluate(rows, **options, by="trial", groups=1).comparison.query("slice == 'trial'")
        return np.mean(tests.ci_low > 0), np.mean(tests.ci_high < 0)

    assert 0.03 <= sum(alarms(500, 400, (0.05, 0.05))) <= 0.07
    better, worse = alarms(20, 10_000, (0, 2))
    assert better >= 0.9
    assert worse == 0


def test_a_slice_without_a_test_says_why():
    rows = two_models(400).assign(g=lambda r: r.index % 4).astype({"y": float})
    rows.loc[rows.g == 0, "y"] = np.nan
    rows.loc[rows.g == 1, "t"] = 0
    rows.loc[rows.g == 2, "b"] = 3 * rows.a
    tests = evaluate(rows, by="g", invalid="drop", weight="w").comparison.set_index("g")
    assert list(tests.note[[0, 1, 2]]) == [
        "there are no valid rows",
        "there are no treated rows",
        "no test: the difference never varies",
    ]
    assert list(tests.p_value[[0, 1, 2, 3]].isna()) == [True, True, True, False]
    assert tests.difference[2] == pytest.approx(0)


def test_gates_the_page_and_the_plot_show_the_better_model():
    rows = two_models(6_000, noise=(0, 2))
    report = evaluate(rows, score=["w", "b", "a"], baseline="B")
    assert list(report.comparison.model) == ["w", "a"]
    assert not report.check("autoc_difference.ci_low > 0").passed
    report = evaluate(rows)
    assert report.check("autoc_difference.ci_low > 0").passed
    page = report.to_html()
    for words in ("a is the better model", "On the same rows", "Against the baseline, b"):
        assert words in page
    assert "a is the better model" in evaluate(rows, baseline="a").to_html()
    ax = pytest.importorskip("matplotlib.figure").Figure().subplots()
    drawn = [list(line.get_xdata()) for line in report.plot("comparison", ax=ax).lines]
    assert [pytest.approx(difference(rows))] in drawn


def test_a_merge_has_no_baseline():
    parts = [part for _, part in two_models(600).groupby("g")]
    merged = es.merge(map(evaluate, parts))
    assert merged.settings["baseline"] is None
    assert "comparison" not in merged.tables
    assert_same_tables(merged, es.merge([evaluate(part, baseline=None) for part in parts]))


def test_the_areas_and_the_best_profit_are_paired_by_each_rows_influence():
    rows, step = two_models(24, confounded=True).astype({"w": float}), 1e-6

    def gaps(rows):
        a, b = (pd.Series(oracle.metrics(rows, m, **WEIGHTED, campaign=(10, 1))) for m in "ab")
        return (a - b)[["qini", "auuc", "max_profit"]]

    gap = gaps(rows)
    nudged = [gaps(rows.assign(w=rows.w * (1 + step * (rows.index == i)))) for i in rows.index]
    errors = pd.DataFrame(nudged).std(ddof=0) * np.sqrt(len(rows)) / step
    report = evaluate(rows, **WEIGHTED, profit=es.Profit.campaign(10, 1))
    for name, error in errors.items():
        (row,) = rows_of(report, "metrics", metric=f"{name}_difference")
        expected = stats.norm.interval(0.95, gap[name], error)
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(expected, rel=1e-4)
    assert not rows_of(report, "metrics", metric="ate_difference")
