import numpy as np
import pytest
from scipy.spatial import ConvexHull

from evalspark.binary_metrics.hull import corners
from evalspark.binary_metrics.parameters import BinarySettings, Model
from tests.support import oracle
from tests.support.offline import Result, count, exactly
from tests.support.samples import SHAPES, of, sample


@pytest.mark.parametrize("shape", SHAPES)
def test_each_threshold_row_equals_a_direct_filter_even_on_a_coarse_grid(shape):
    rows = sample(2_000, shape, weighted=True)
    table = Result(count(rows, k=3)).rows("thresholds")
    assert table[0]["threshold"] is None
    assert table[-1]["depth"] == 1
    for row in table:
        counts = [row[name] for name in ("tp", "fp", "fn", "tn")]
        assert counts == pytest.approx(oracle.confusion(rows, row["threshold"]), abs=1e-9)


def test_the_worked_roc_points():
    points = [
        (0.9, 20, 2),
        (0.8, 40, 5),
        (0.6, 60, 10),
        (0.4, 83, 20),
        (0.3, 97, 39),
        (0.25, 99, 50),
        (0.1, 100, 100),
    ]
    scores, tpr, fpr = np.array(points).T
    weights = np.r_[np.diff(tpr, prepend=0), np.diff(fpr, prepend=0)]
    roc = exactly(of([1] * 7 + [0] * 7, np.r_[scores, scores], weights)).rows("roc")
    got = [(row["threshold"], 100 * row["tpr"], 100 * row["fpr"]) for row in roc[1:]]
    assert np.allclose(got, points)
    assert roc[1]["hull_slope"] == pytest.approx(10)


def test_62_percent_of_respondents_in_the_top_quarter_is_a_lift_of_2_48():
    rows = of([1, 0, 1, 0], [0.9, 0.9, 0.1, 0.1], [62, 188, 38, 712])
    top = exactly(rows, depths=(0.25, 1.0)).rows("lift")[0]
    assert (top["cumulative_response"], top["lift"]) == pytest.approx((0.62, 2.48))


def test_a_perfect_model_reaches_the_perfect_lift():
    result = exactly(of([1] * 4 + [0] * 16, np.linspace(0.9, 0.1, 20)))
    assert result.column("lift", "lift")[:3] == pytest.approx([5, 5, 0])
    assert result.values()["perfect_lift"] == 5
    curve = result.rows("cumulative_response")
    assert [row["cumulative_response"] for row in curve] == pytest.approx(
        [row["perfect"] for row in curve]
    )


def test_lift_groups_equal_those_of_the_sorted_rows():
    rows = sample(300, "tiny")
    rows = rows.but(score=rows.score * np.linspace(1, 0.5, 300))  # no ties
    groups = np.argsort(-rows.score).reshape(10, 30)
    lift = exactly(rows)
    assert lift.column("lift", "positives") == pytest.approx(rows.label[groups].sum(axis=1))
    assert lift.column("lift", "min_score") == list(rows.score[groups].min(axis=1))
    assert lift.column("lift", "max_score") == list(rows.score[groups].max(axis=1))
    assert lift.column("lift", "mean_score") == pytest.approx(
        rows.score[groups].mean(axis=1), rel=1e-9, abs=0
    )


def test_ties_on_a_cut_are_shared_pro_rata():
    rows = sample(333, "ties", weighted=True)
    got = exactly(rows).column("cumulative_response", "cumulative_response")
    assert got == pytest.approx(oracle.response_at(rows, np.arange(1, 101) / 100))


def test_bands_hold_their_lower_edge():
    rows = sample(500, "ties", weighted=True)
    settings = BinarySettings(bands=(0.2, 0.5, 2.0))
    bands = Result(count(rows, settings, k=0), settings).rows("bands")
    assert [row["lower"] for row in bands] == [-np.inf, 0.2, 0.5, 2.0]
    for row in bands[:3]:
        own = rows[(rows.score >= row["lower"]) & (rows.score < row["upper"])]
        assert row["count"] == pytest.approx(own.weight.sum())
        assert row["response_rate"] == pytest.approx(np.average(own.label, weights=own.weight))
        assert row["mean_score"] == pytest.approx(np.average(own.score, weights=own.weight))
    assert (bands[3]["count"], bands[3]["response_rate"]) == (0, None)


def test_thinning_keeps_the_threshold_the_optima_and_the_hull():
    rows = sample(20_000)
    result = exactly(rows, points=100, models=(Model(stated_threshold=0.31),))
    roc, values = result.rows("roc"), result.values()
    assert 90 <= len(roc) <= 125
    shown = {row["threshold"] for row in roc}
    assert rows.score[rows.score >= 0.31].min() in shown
    assert {values[f"{name}_threshold"] for name in ("ks", "best_f1", "best_accuracy")} <= shown
    _, tp, fp = oracle.curve(rows)
    whole = ConvexHull(np.c_[np.r_[fp / fp[-1], 1], np.r_[tp / tp[-1], 0]]).volume
    kept = ConvexHull([*((row["fpr"], row["tpr"]) for row in roc if row["on_hull"]), (1, 0)]).volume
    assert kept == pytest.approx(whole, abs=1e-12)
    slopes = [row["hull_slope"] for row in roc[1:] if row["on_hull"]]
    assert slopes == sorted(slopes, reverse=True)


def test_the_hull_of_a_long_arc_under_a_final_jump():
    x = np.r_[np.arange(200.0), 199]
    y = np.r_[np.sqrt(np.arange(200.0)), 30]
    found = corners(np.array([x, x]), np.array([y, y]), np.ones((2, 201), bool))
    expected = sorted(set(ConvexHull(np.c_[np.r_[x, 199], np.r_[y, 0]]).vertices) - {201})
    assert [list(np.flatnonzero(row)) for row in found] == [expected, expected]
