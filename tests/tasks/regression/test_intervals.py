from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import evalspark as es
from evalspark.core.table import ArrowTable
from evalspark.report.report import result_of, with_result
from tests.support.compare import assert_close, rows_of
from tests.support.engines import LOCAL

RNG = np.random.default_rng(0)
LABEL = RNG.normal(50, 10, 600)
DATA = {"y": LABEL, "new": LABEL + RNG.normal(1, 2, 600), "old": LABEL + RNG.normal(0, 3, 600)}
NEW, OLD = DATA["new"] - LABEL, DATA["old"] - LABEL
SMOOTH = ["mae", "mse", "rmse", "r2", "mean_error", "mape", "wape"]
DIFFERENCES = [f"{name}_difference" for name in (*SMOOTH, "median_ae", "observed_expected", "gini")]


def ends(report, metric, **equal):
    (row,) = rows_of(report, "metrics", metric=metric, slice="overall", **equal)
    return row["ci_low"], row["ci_high"]


def normal(values):
    return np.array(stats.norm.interval(0.95, values.mean(), stats.sem(values)))


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_intervals_and_paired_tests_equal_scipys(engine):
    report = es.evaluate_regression(engine.frame(DATA), "y", ["new", "old"], baseline="old")
    gaps = {"mae_difference": abs(NEW) - abs(OLD), "mse_difference": NEW**2 - OLD**2}
    for name, values in {"mae": abs(NEW), "mse": NEW**2, "mean_error": NEW, **gaps}.items():
        assert ends(report, name, model="new") == pytest.approx(normal(values))
    assert ends(report, "rmse", model="new") == pytest.approx(normal(NEW**2) ** 0.5)
    table = rows_of(report, "comparison")
    assert {row["metric"]: row["note"] for row in table} == dict.fromkeys(DIFFERENCES)
    table = table[:2]
    assert [(row["model"], row["metric"]) for row in table] == [("new", name) for name in gaps]
    for row in table:
        z = stats.ttest_1samp(gaps[row["metric"]], 0).statistic
        assert (row["z"], row["p_value"]) == pytest.approx((z, 2 * stats.norm.sf(abs(z))))
    assert not rows_of(report, "metrics", model="old", metric="mae_difference")


def test_merged_runs_keep_the_comparison_only_if_all_have_that_baseline():
    def evaluated(rows, baseline):
        return es.evaluate_regression(
            LOCAL.frame(DATA)[rows], "y", ["new", "old"], baseline=baseline
        )

    first, whole = evaluated(slice(200), "old"), evaluated(slice(None), "old")
    merged = es.merge([first, evaluated(slice(200, None), "old")])
    exact = [f"{name}_difference" for name in SMOOTH]
    assert_close(*(rows_of(each, "comparison", metric=exact) for each in (merged, whole)))
    medians = (ends(each, "median_ae_difference") for each in (merged, whole))
    assert next(medians) == pytest.approx(next(medians), abs=0.02)
    for other in ("new", None):
        mixed = es.merge([first, evaluated(slice(200, None), other)])
        assert (mixed.settings["baseline"], "comparison" in mixed.tables) == (None, False)


@pytest.mark.parametrize("weight", [None, "w"])
def test_a_run_without_the_newer_sums_says_which_intervals_it_lacks(weight):
    frame = LOCAL.frame(DATA, w=np.linspace(2, 3, 600))
    report = es.evaluate_regression(frame, "y", "new", weight=weight)
    result = result_of(report)
    buckets = result.tables["buckets"].collect()
    older = buckets.select([name for name in buckets.column_names if not name.endswith("_w2")])
    tables = {**result.tables, "buckets": ArrowTable(older)}
    merged = es.merge([with_result(report, replace(result, tables=tables))])
    for name in ("mae", "mean_error", "mse", "rmse"):
        (row,) = rows_of(merged, "metrics", metric=name)
        assert row["value"] == pytest.approx(report.metric(name))
        if weight or "mse" in name:
            assert (row["ci_low"], "older" in row["note"]) == (None, True)
        else:
            assert ends(merged, name) == pytest.approx(ends(report, name))
    for row in rows_of(merged, "metrics", metric=["baseline_rmse", "r2", "mape", "wape"]):
        assert (row["ci_low"], "lacks the sums" in row["note"]) == (None, True)
    if weight:
        assert "older" in rows_of(merged, "metrics", metric="median_ae")[0]["note"]
        assert {row["mean_label_ci_low"] for row in rows_of(merged, "deciles")} == {None}
    else:
        assert ends(merged, "median_ae") == pytest.approx(ends(report, "median_ae"))
        assert_close(rows_of(merged, "deciles"), rows_of(report, "deciles"))


@pytest.mark.parametrize(("rows", "reason"), [(1, "one row"), (5, "every row")])
def test_errors_that_never_vary_get_no_interval_and_say_so(rows, reason):
    label = np.arange(rows) + 100.0
    frame = LOCAL.frame(y=label, new=label + 1, old=label + 2)
    report = es.evaluate_regression(frame, "y", ["new", "old"], baseline="old")
    (mae,), (gap, *_) = (
        rows_of(report, "metrics", model="new", metric="mae"),
        rows_of(report, "comparison"),
    )
    assert (mae["value"], mae["ci_low"], reason in mae["note"]) == (1, None, True)
    assert (gap["difference"], gap["ci_low"], gap["p_value"]) == (-1, None, None)
    assert "no test" in gap["note"]


def smooth_metrics(y, p, w):
    """For each row of weights."""
    error, mean = p - y, lambda values: (w * values).sum(axis=1) / w.sum(axis=1)
    mse, variance = mean(error**2), mean(y**2) - mean(y) ** 2
    return {
        "mae": mean(abs(error)),
        "mse": mse,
        "rmse": mse**0.5,
        "baseline_rmse": variance**0.5,
        "r2": 1 - mse / variance,
        "mean_error": mean(error),
        "mape": mean(abs(error) / np.where(y == 0, np.inf, abs(y))) / mean(y != 0),
        "wape": mean(abs(error)) / mean(abs(y)),
    }


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_weighted_intervals_are_as_wide_as_leaving_out_each_row_shows(engine):
    y = np.where(np.arange(600) % 9, np.where(np.arange(600) % 4, LABEL, -LABEL / 2), 0)
    data = {"y": y, "new": y + NEW * abs(y) / 50, "old": y + NEW + OLD, "w": 1 + abs(NEW)}
    frame = engine.frame(data)
    report = es.evaluate_regression(frame, "y", ["new", "old"], baseline="old", weight="w")
    new, old = (smooth_metrics(y, data[m], data["w"] * (1 - np.eye(600))) for m in ("new", "old"))
    for name, values in (new | {f"{n}_difference": new[n] - old[n] for n in SMOOTH}).items():
        low, high = ends(report, name, model="new")
        assert high - low == pytest.approx(2 * 1.96 * values.std() * 599**0.5, rel=0.03), name
    assert not rows_of(report, "metrics", metric="baseline_rmse_difference")


def test_the_medians_interval_lies_between_the_order_statistics_of_the_sign_test():
    error = np.random.default_rng(1).standard_t(3, 200_000)
    for rows in (100, 200_000):  # with many, the interval is narrower than two buckets
        report = es.evaluate_regression(LOCAL.frame(y=np.zeros(rows), p=error[:rows]), "y", "p")
        places = np.array(stats.binom.interval(0.95, rows, 0.5), int) + np.array([-1, 0])
        low, high = np.sort(abs(error[:rows]))[places]
        assert ends(report, "median_ae") == pytest.approx((low, high), abs=0.1 * (high - low))


@pytest.mark.parametrize(
    ("errors", "interval", "note"),
    [
        ([1] * 52 + [2] * 48, (1, 2), None),
        ([1] * 80 + [2] * 20, (None, None), "no interval: too many errors equal the median"),
        ([1, 2, 3, 4], (None, None), "no interval: there are too few rows"),
    ],
)
def test_the_median_of_tied_or_few_errors(errors, interval, note):
    label = 100.0 + 9 * np.arange(len(errors))
    report = es.evaluate_regression(LOCAL.frame(y=label, p=label + errors), "y", "p")
    (row,) = rows_of(report, "metrics", metric="median_ae")
    assert ((row["ci_low"], row["ci_high"]), row["note"]) == (interval, note)


@pytest.mark.parametrize("kind", ["unrelated", "close", "heavy tails", "mostly equal", "equal"])
def test_the_medians_difference_varies_as_the_rows_on_opposite_sides_of_the_medians_say(kind):
    rng, rows = np.random.default_rng(2), 40_000
    shared, one, other, size = rng.normal(size=(4, rows))
    new, old = {
        "unrelated": (one, other),
        "close": (shared + one / 10, shared + other / 10),
        "heavy tails": ((shared + one / 2) * np.exp(size), (shared + other / 2) * np.exp(size)),
        "mostly equal": (shared, np.where(size > 1.3, other, shared)),
        "equal": (shared, shared),
    }[kind]
    frame = LOCAL.frame(y=np.zeros(rows), new=new, old=old)
    report = es.evaluate_regression(frame, "y", ["new", "old"], baseline="old")
    (row,) = rows_of(report, "comparison", metric="median_ae_difference")
    if kind == "equal":
        assert (row["difference"], row["note"]) == (0, "no test: the difference never varies")
        return
    moves = [
        (abs(e) < np.median(abs(e))) * np.diff(ends(report, "median_ae", model=model))
        for model, e in (("new", new), ("old", old))
    ]
    width = 2 * np.std(moves[0] - moves[1])
    assert 0.95 < (row["ci_high"] - row["ci_low"]) / width < 1.12


def test_the_deciles_intervals_are_students_and_a_tie_counts_all_its_rows():
    frame = LOCAL.frame(DATA, tied=np.where(DATA["new"] > 50, 60.0, 40.0))
    report = es.evaluate_regression(frame, "y", ["new", "tied"])
    by_prediction = LABEL[np.argsort(DATA["new"])].reshape(10, -1)
    pairs = [*zip(rows_of(report, "deciles", model="new"), by_prediction, strict=True)]
    pairs.append((rows_of(report, "deciles", model="tied")[1], LABEL[DATA["new"] <= 50]))
    for row, labels in pairs:
        expected = stats.t.interval(0.95, len(labels) - 1, labels.mean(), stats.sem(labels))
        assert (row["mean_label_ci_low"], row["mean_label_ci_high"]) == pytest.approx(expected)
    assert "95% interval" in report.plot("deciles").get_legend_handles_labels()[1]


@pytest.mark.parametrize("cluster", [None, "user"])
@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_labels_far_from_zero_keep_their_intervals_also_in_a_merge(engine, cluster):
    def evaluated(shift, rows, engine=LOCAL):
        columns = {name: values[rows] + shift for name, values in DATA.items()}
        frame = engine.frame(columns, user=(np.arange(600) % 150)[rows], w=1 + abs(OLD[rows]))
        options = {"baseline": "old", "weight": "w", "cluster": cluster, "exact": False}
        return es.evaluate_regression(frame, "y", ["new", "old"], **options)

    is_high = LABEL > 55  # so that the parts have different centres
    far = es.merge([evaluated(1e9, is_high, engine), evaluated(1e9, ~is_high)])
    near = evaluated(0, slice(None))
    for name in ("baseline_rmse", "r2", "r2_difference"):
        expected = ends(near, name, model="new")
        assert ends(far, name, model="new") == pytest.approx(expected, rel=1e-6)
    assert all(row["mean_label_ci_low"] < row["mean_label"] for row in rows_of(far, "deciles"))


def test_sums_that_overflow_give_no_interval_and_say_why():
    frame = LOCAL.frame(y=LABEL * 1e90, p=DATA["new"] * 1e90)
    (row,) = rows_of(es.evaluate_regression(frame, "y", "p"), "metrics", metric="r2")
    assert row["value"] == pytest.approx(1 - np.mean(NEW**2) / LABEL.var())
    assert (row["ci_low"], "too large" in row["note"]) == (None, True)
