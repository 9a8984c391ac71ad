"""Calibrators against scikit-learn's and statsmodels' fits on the rows."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit
from sklearn.isotonic import IsotonicRegression

import evalspark as es
from tests.support.samples import sample

METHODS = ["isotonic", "platt", "beta"]


def loans(rows=4_000, seed=0):
    """The scores are too extreme and too low."""
    drawn = sample(rows, seed=seed, weighted=True)
    score = expit(1.8 * logit(drawn.score) - 0.7)
    return pd.DataFrame({"y": drawn.label, "p": score, "w": drawn.weight, "g": drawn.group})


def calibrated(rows, method, **options):
    report = es.evaluate_binary(rows, "y", "p", **options)
    return report.calibrator(method).apply(rows).calibrated.to_numpy()


def direct_fit(rows, *features, weight=None):
    x = sm.add_constant(np.column_stack(features))
    return sm.GLM(rows.y, x, sm.families.Binomial(), freq_weights=weight).fit()


@pytest.mark.parametrize("direction", ["higher", "lower"])
def test_isotonic_equals_scikit_learn_where_each_score_has_a_bucket(direction):
    rows = loans().assign(p=lambda rows: (rows.p if direction == "higher" else -rows.p).round(2))
    report = es.evaluate_binary(rows, "y", "p", weight="w", direction=direction)
    oracle = IsotonicRegression(increasing=direction == "higher", out_of_bounds="clip")
    new = pd.DataFrame({"p": np.linspace(-1.5, 1.5, 1_234)})
    expected = oracle.fit(rows.p, rows.y, rows.w).predict(new.p)
    assert report.calibrator().apply(new).calibrated.to_numpy() == pytest.approx(expected)


def test_each_method_agrees_with_a_fit_on_the_rows_to_within_the_grid():
    rows = loans(20_000)
    report = es.evaluate_binary(rows, "y", "p", weight="w")
    got = {m: report.calibrator(m).apply(rows).calibrated.to_numpy() for m in METHODS}
    isotonic = IsotonicRegression().fit_transform(rows.p, rows.y, sample_weight=rows.w)
    assert np.abs(got["isotonic"] - isotonic).mean() < 1e-3
    platt = direct_fit(rows, logit(rows.p), weight=rows.w)
    beta = direct_fit(rows, np.log(rows.p), -np.log1p(-rows.p), weight=rows.w)
    assert np.abs(got["platt"] - platt.fittedvalues).max() < 1e-5
    assert np.abs(got["beta"] - beta.fittedvalues).max() < 1e-5
    line = report.calibrator("platt").parameters
    assert [line["intercept"], line["slope"]] == pytest.approx([*platt.params], abs=1e-5)
    assert line["slope"] == pytest.approx(report.metric("calibration_slope"), abs=1e-5)


def test_platt_takes_scorecard_points_as_they_are_and_beta_refuses_them():
    rows = loans().assign(p=lambda rows: (600 - 20 * logit(rows.p)).round())
    report = es.evaluate_binary(rows, "y", "p", direction="lower")
    got = report.calibrator("platt").apply(rows).calibrated
    assert np.abs(got - direct_fit(rows, rows.p).fittedvalues).max() < 1e-5
    with pytest.raises(es.InputError, match=r"needs scores in \[0, 1\]"):
        report.calibrator("beta")


@pytest.mark.parametrize("method", METHODS)
def test_the_chance_of_a_negative_calibrates_like_that_of_a_positive(method):
    rows = loans().assign(p=lambda rows: rows.p.round(2))
    mirrored = calibrated(rows.assign(p=1 - rows.p), method, direction="lower")
    assert mirrored == pytest.approx(calibrated(rows, method), abs=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_weights_undo_downsampling(method):
    drawn = sample(60_000)
    rows = pd.DataFrame({"y": drawn.label, "p": expit(logit(drawn.score) + np.log(10))})
    kept = rows[(rows.y == 1) | (rows.index % 10 == 0)].assign(w=lambda rows: 10 - 9 * rows.y)
    calibrator = es.evaluate_binary(kept, "y", "p", weight="w").calibrator(method)
    assert np.abs(calibrator.apply(rows).calibrated - drawn.score).mean() < 0.015


def test_beta_keeps_the_order_where_a_free_fit_would_bend_back():
    rng = np.random.default_rng(0)
    score = rng.uniform(0.01, 0.99, 4_000)
    rows = pd.DataFrame({"p": score, "y": rng.random(4_000) < 0.2 + 1.5 * (score - 0.3) ** 2})
    assert direct_fit(rows, np.log(score), -np.log1p(-score)).params.iloc[1] < 0
    expected = direct_fit(rows, -np.log1p(-score)).fittedvalues
    assert np.abs(calibrated(rows, "beta") - expected).max() < 1e-5


@pytest.mark.parametrize("method", ["platt", "beta"])
def test_rows_scored_0_or_1_get_their_own_rate_and_not_certainty(method):
    rows = loans().assign(p=lambda rows: np.select([rows.p < 0.02, rows.p > 0.8], [0, 1], rows.p))
    got = calibrated(rows, method)
    for end in (0, 1):
        assert got[rows.p == end] == pytest.approx(rows.y[rows.p == end].mean())
    assert (np.diff(got[np.argsort(rows.p)]) >= 0).all()


def test_only_isotonic_takes_a_score_that_is_no_probability():
    rows, new = loans(), pd.DataFrame({"p": [-np.inf, 650.0, np.nan]})
    report = es.evaluate_binary(rows, "y", "p")
    isotonic = report.calibrator()
    ends = isotonic.apply(pd.DataFrame({"p": [rows.p.min(), rows.p.max(), None]}))
    pd.testing.assert_series_equal(isotonic.apply(new).calibrated, ends.calibrated)
    assert isotonic.fitted_range == (rows.p.min(), rows.p.max())
    assert "nearest end" in repr(isotonic)
    for method in ("platt", "beta"):
        with pytest.raises(es.InputError, match="outside"):
            report.calibrator(method).apply(new)


@pytest.mark.parametrize(
    ("labels", "scores", "method", "problem"),
    [
        ([1, 1], [0.2, 0.4], "isotonic", "both classes"),
        ([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.9], "platt", "do not overlap"),
        ([0, 1, 0, 1], [0.3] * 4, "beta", "do not overlap"),
        ([0, 1], [0.1, 0.9], "sigmoid", "one of 'isotonic'"),
    ],
)
def test_what_cannot_be_fitted_is_refused(labels, scores, method, problem):
    with pytest.raises(es.InputError, match=problem):
        calibrated(pd.DataFrame({"y": labels, "p": scores}), method)


def test_stored_merged_and_sliced_reports_give_the_calibrator_of_their_rows(tmp_path):
    rows = loans().assign(p=lambda rows: rows.p.round(2))
    parts = [es.evaluate_binary(part, "y", {"m": "p"}) for _, part in rows.groupby("g")]
    es.merge(parts).write(tmp_path)
    stored = pickle.loads(pickle.dumps(es.read_report(tmp_path).calibrator("beta")))
    assert stored.apply(rows).calibrated.to_numpy() == pytest.approx(calibrated(rows, "beta"))
    sliced = es.evaluate_binary(rows, "y", {"m": "p"}, by="g")
    assert sliced.calibrator(where={"g": 1}) == parts[1].calibrator()


def test_the_intercept_says_when_it_does_not_go_with_the_slope():
    def note(rows, **options):
        metrics = es.evaluate_binary(rows, "y", "p", **options).metrics.set_index("metric")
        return str(metrics.note["calibration_intercept"])

    rows = loans()
    assert "report.calibrator()" in note(rows)
    assert "report.calibrator()" in note(rows, exact=False)
    assert "calibrator" not in note(rows.assign(p=calibrated(rows, "platt")))


def test_other_tasks_have_no_calibrator():
    with pytest.raises(es.InputError, match="binary reports"):
        es.evaluate_regression(loans(50), "y", "p").calibrator()
