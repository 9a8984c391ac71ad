"""Exposure, the Tweedie deviance, the Lorenz curve and the double lift, by their definitions."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import PoissonRegressor

import evalspark as es
from tests.support import oracle
from tests.support.compare import assert_metrics, assert_same_tables, assert_within_bounds, rows_of
from tests.support.engines import on_spark

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
STATES = ("buckets", "ratio_buckets", "gini_pairs")


def policies(count=1_500, seed=0):
    rng = np.random.default_rng(seed)
    rate, years = rng.lognormal(-0.5, 0.7, count), rng.uniform(0.1, 1, count)
    claims = rng.poisson(rate * years)
    return pd.DataFrame(
        {
            "claims": claims,
            "paid": rng.gamma(2 + claims, rate),
            "years": years,
            "w": rng.integers(1, 4, count),
            "new": rate * rng.lognormal(0, 0.2, count),
            "old": np.ceil(rate * rng.lognormal(0, 0.4, count) * 5) / 5,
            "area": rng.integers(0, 2, count),
        }
    )


ROWS = policies()
RATES = {"label": "claims", "prediction": ["new", "old"], "exposure": "years", "tweedie_power": 1}


def expected(rows, model, power=1, label="claims", weight=1):
    rate, weight = rows[label] / rows.years, rows.years * weight
    arguments = {"y_true": rate, "y_pred": rows[model], "sample_weight": weight}
    return {
        "deviance": metrics.mean_tweedie_deviance(**arguments, power=power),
        "d2": metrics.d2_tweedie_score(**arguments, power=power),
        "mse": metrics.mean_squared_error(**arguments),
        "observed_expected": (rate @ weight) / (rows[model] @ weight),
        "gini": oracle.gini(rate, rows[model], weight),
        "total_weight": weight.sum(),
    }


@pytest.mark.parametrize("power", [-1, 0, 1, on_spark(1.5, portable=True), 2, 3])
@pytest.mark.long_on_spark
def test_the_metrics_equal_scikit_learns(engine, power):
    label = "claims" if power < 2 else "paid"
    arguments = RATES | {"label": label, "tweedie_power": power, "baseline": "old"}
    report = es.evaluate_regression(engine.frame(ROWS), **arguments, weight="w", by="area")
    for model in ("new", "old"):
        assert_metrics(report, expected(ROWS, model, power, label, ROWS.w), 1e-9, model=model)
    part = ROWS[ROWS.area == 1]
    assert_metrics(
        report, expected(part, "new", power, label, part.w), 1e-9, model="new", where={"area": 1}
    )
    if engine.spark:
        assert_same_tables(
            report, es.evaluate_regression(ROWS, **arguments, weight="w", by="area"), STATES
        )


@pytest.mark.long
@pytest.mark.parametrize(
    ("route", "more"), [("direct", {}), ("sql", {"cluster": "user", "frequency": "w"})]
)
def test_both_routes_equal_the_local_engine(spark, route, more, tmp_path):
    rows = ROWS.assign(user=ROWS.index // 3, years=ROWS.years.where(ROWS.index > 5))
    rows.to_parquet(tmp_path / "rows.parquet")
    arguments = RATES | {"baseline": "old", "by": "area", "invalid": "drop", **more}
    on_spark = es.evaluate_regression(tmp_path, **arguments, route=route)
    assert on_spark.route == route
    assert_same_tables(on_spark, es.evaluate_regression(tmp_path, **arguments), STATES)


@pytest.mark.long
def test_an_evaluator_measures_one_metric(spark):
    frame = spark.createDataFrame(ROWS.rename(columns={"claims": "label", "new": "prediction"}))
    truth, options = expected(ROWS, "new"), {"exposure": "years", "tweedie_power": 1}
    for metric in ("deviance", "gini"):
        evaluator = es.Evaluator(metric, task="regression", **options)
        assert evaluator.evaluate(frame) == pytest.approx(truth[metric])


def test_a_plain_report_has_a_gini_but_no_deviance():
    report = es.evaluate_regression(ROWS, "paid", "new")
    values = {
        "gini": oracle.gini(ROWS.paid, ROWS.new),
        "observed_expected": ROWS.paid.sum() / ROWS.new.sum(),
    }
    assert_metrics(report, values)
    assert not rows_of(report, "metrics", metric=["deviance", "d2"])


def test_the_lorenz_curve_pools_ties():
    rows = pd.DataFrame({"y": [0, 3, 1, 4], "p": [1, 2, 2, 5], "years": [2, 1, 0.5, 0.5]})
    curve = es.evaluate_regression(rows, "y", "p", exposure="years").lorenz
    assert list(curve.exposure_share) == pytest.approx([0, 0.5, 0.875, 1])
    assert list(curve.outcome_share) == pytest.approx([0, 0, 0.5, 1])
    assert list(curve.max_prediction[1:]) == [1, 2, 5]


def test_the_gini_is_within_its_bound_on_the_grid_and_exact_in_many_ranges(monkeypatch):
    truth = expected(ROWS, "new")
    on_grid = es.evaluate_regression(ROWS, **RATES, exact=False)
    assert 0 < rows_of(on_grid, "metrics", metric="gini")[0]["error_bound"] < 2e-3
    assert_within_bounds(on_grid, truth, model="new")
    monkeypatch.setattr("evalspark.tasks.regression.gini_scans.RANGE_ROWS", 200)
    report = es.evaluate_regression(ROWS, **RATES)
    assert_metrics(report, truth, 1e-9, model="new")
    curve = report.lorenz.query("model == 'new'")
    below = ROWS.new.to_numpy() <= curve.max_prediction.to_numpy()[:, None]
    assert 500 < len(curve) <= 1_001
    assert list(curve.cumulative_outcome) == pytest.approx(below @ ROWS.claims, abs=1e-9)


@pytest.mark.parametrize(
    ("labels", "note"), [([0, 0, 0], "every label is 0"), ([3, -1, 2], "negative")]
)
def test_there_is_no_curve_without_amounts(labels, note):
    report = es.evaluate_regression(
        pd.DataFrame({"y": labels, "p": [1, 2, 3]}), "y", "p", tweedie_power=0
    )
    (gini,) = rows_of(report, "metrics", metric="gini")
    assert gini["value"] is None
    assert note in gini["note"]
    assert report.lorenz.empty
    assert "Not drawn" in report.to_html()


def test_the_double_lift_has_tenths_of_the_exposure_by_the_ratio():
    table = es.evaluate_regression(ROWS, **RATES, baseline="old").double_lift
    rows = ROWS.assign(ratio=ROWS.new / ROWS.old).sort_values("ratio")
    reached = np.r_[0, rows.years.cumsum()]
    edges = np.linspace(0, reached[-1], 11)
    for name, totals in (
        ("label", rows.claims),
        ("prediction", rows.new * rows.years),
        ("baseline", rows.old * rows.years),
    ):
        sums = np.diff(np.interp(edges, reached, np.r_[0, totals.cumsum()]))
        assert list(table[f"mean_{name}"]) == pytest.approx(sums / np.diff(edges)), name
    assert set(table.model) == {"new"}
    assert (table.min_ratio.min(), table.max_ratio.max()) == pytest.approx(
        (rows.ratio.min(), rows.ratio.max())
    )
    assert (table.mean_label_ci_low < table.mean_label).all()


@pytest.mark.parametrize(
    "more",
    [
        {},
        *(
            pytest.param(m, marks=pytest.mark.long)
            for m in ({"cluster": "user"}, {"frequency": "w"})
        ),
    ],
    ids=str,
)
def test_merged_runs_keep_everything(more, tmp_path):
    rows = ROWS.assign(
        new=np.ceil(ROWS.new),
        old=np.ceil(ROWS.old),
        years=np.ceil(ROWS.years * 2),
        user=ROWS.index // 3,
    )
    arguments = RATES | {"baseline": "old", "exact": False, "by": "area", **more}
    for number, part in enumerate([rows[:600], rows[600:]]):
        es.evaluate_regression(part, **arguments).write(tmp_path, str(number))
    merged, whole = es.merge_runs(tmp_path), es.evaluate_regression(rows, **arguments)
    assert "double_lift" in merged.tables
    # Each run refines its crowded buckets in its own way.
    skipped = (
        *STATES,
        "residuals",
        "jackknife",
        "comparison",
        *(["metrics"] if "cluster" in more else []),
    )
    assert_same_tables(merged, whole, skipped, similar=["gini_difference"])


def test_a_run_with_a_negative_prediction_leaves_a_merge_no_double_lift():
    plain = {"label": "claims", "prediction": ["new", "old"], "baseline": "old"}
    runs = [es.evaluate_regression(rows, **plain) for rows in (ROWS, ROWS.assign(new=ROWS.new - 1))]
    assert ["double_lift" in each.tables for each in (*runs, es.merge(runs))] == [
        True,
        False,
        False,
    ]


def test_the_intervals_are_as_wide_as_the_bootstraps():
    counts = np.random.default_rng(0).poisson(1, (2_000, len(ROWS)))
    years, claims, rate = (
        counts * ROWS.years.to_numpy(),
        counts * ROWS.claims.to_numpy(),
        ROWS.claims / ROWS.years,
    )
    mean = claims.sum(axis=1) / years.sum(axis=1)

    def figures(prediction):
        logarithm = np.log(np.where(rate > 0, rate, 1))
        deviance = 2 * (claims @ (logarithm - np.log(prediction) - 1) + years @ prediction)
        flat = 2 * (claims @ logarithm - claims.sum(axis=1) * np.log(mean))
        tied = np.unique(prediction, return_inverse=True)[1]
        order, starts = np.argsort(tied), np.r_[0, np.bincount(tied).cumsum()[:-1]]
        x, y = (np.add.reduceat(each[:, order], starts, axis=1) for each in (years, claims))
        area = (x * (y.cumsum(axis=1) - y / 2)).sum(axis=1) / x.sum(axis=1) / y.sum(axis=1)
        balance = claims.sum(axis=1) / (years @ prediction)
        return {
            "deviance": deviance / years.sum(axis=1),
            "d2": 1 - deviance / flat,
            "gini": 1 - 2 * area,
            "observed_expected": balance,
        }

    ours, theirs = figures(ROWS.new.to_numpy()), figures(ROWS.old.to_numpy())
    ours |= {f"{name}_difference": ours[name] - theirs[name] for name in theirs}
    report = es.evaluate_regression(ROWS, **RATES, baseline="old")
    rows = rows_of(report, "metrics", model="new", metric=[*ours])
    widths = {row["metric"]: row["ci_high"] - row["ci_low"] for row in rows}
    assert widths == pytest.approx(
        {name: 3.92 * each.std() for name, each in ours.items()}, rel=0.06
    )


@pytest.mark.parametrize(
    ("change", "power", "message"),
    [
        ({"claims": -1}, 1, "label column 'claims' is negative, which tweedie_power=1 does not"),
        ({}, 2, "label column 'claims' is 0 or less"),
        ({"new": 0.0}, 1.5, "prediction column 'new' is 0 or less"),
        ({"years": 0.0}, None, "exposure column 'years' is null, NaN, infinite, 0 or negative"),
        ({}, 0.5, "between 0 and 1"),
    ],
)
def test_what_lies_outside_the_domain_is_invalid(change, power, message):
    rows = pd.concat([ROWS[:50], ROWS[:1].assign(**change)])
    arguments = RATES | {"tweedie_power": power}
    with pytest.raises(es.InputError, match=message):
        es.evaluate_regression(rows, **arguments)
    if change:
        report = es.evaluate_regression(rows, **arguments, invalid="drop", baseline="old")
        assert rows_of(report, "metrics", metric="gini_difference")[0]["ci_low"] is not None
        assert_metrics(
            report, {"invalid_rows": 1, "gini": expected(ROWS[:50], "new")["gini"]}, model="new"
        )


def test_a_large_plain_report_gives_the_ginis_difference_an_upper_limit(monkeypatch):
    def difference():
        report = es.evaluate_regression(ROWS, "paid", ["new", "old"], baseline="old")
        return rows_of(report, "metrics", metric="gini_difference")[0]

    paired = difference()
    monkeypatch.setattr("evalspark.tasks.regression.scans.EXACT_ROWS", 0)
    limited = difference()
    assert limited["ci_low"] < paired["ci_low"]
    assert paired["note"] is None
    assert "upper limit" in limited["note"]


@pytest.mark.long
def test_cross_validation_ranks_by_deviance():
    rows = ROWS.assign(risk=np.log(ROWS.new))[["risk", "claims"]]
    models = {"flat": PoissonRegressor(alpha=1e6), "fitted": PoissonRegressor(alpha=0)}
    report = es.cross_validate(
        models,
        rows,
        label="claims",
        features=["risk"],
        task="regression",
        tweedie_power=1,
        metric="deviance",
    )
    assert report.settings["cross_validation"]["best"] == "fitted"


def test_stability_warns_if_only_the_reference_is_weighted_by_exposure():
    reference = es.evaluate_regression(ROWS, **RATES)
    assert "Pass their exposure" in es.stability(ROWS, "new", reference).warnings[0]
    assert not es.stability(ROWS, "new", reference, weight="years").warnings


def test_metrics_in_sql_see_the_label_as_it_stands():
    report = es.evaluate_regression(
        ROWS, **RATES, metrics={"ratio": "sum(label) / sum(score * years)"}
    )
    assert report.metric("ratio", "new") == pytest.approx(report.metric("observed_expected", "new"))


def test_with_a_power_the_page_ranks_by_deviance():
    """One model nearly misses a claim, which costs it little squared error."""
    rows = ROWS.assign(new=np.where(ROWS.index % 8, ROWS.new, 1e-6), old=ROWS.new * 1.8)
    by_error, by_deviance = (
        es.evaluate_regression(rows, **RATES | {"tweedie_power": p}, baseline="old")
        for p in (None, 1)
    )
    assert "new is the better model" in by_error.to_html()
    assert "old is the better model" in by_deviance.to_html()
    assert "worse than a flat rate" in by_deviance.to_html()
