import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from evalspark.binary_metrics.parameters import Model
from evalspark.registry import declared
from tests.support import oracle
from tests.support.offline import Result, count, exactly
from tests.support.samples import SHAPES, of, sample

COUNTS = ("rows", "positives", "negatives", "tp", "fp", "fn", "tn")


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_ranking_metrics_equal_scikit_learns(shape, weighted):
    rows = sample(700, shape, weighted=weighted)
    values = exactly(rows, max_fpr=0.1).values()
    expected = oracle.ranking(rows)
    assert {name: values[name] for name in expected} == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("weighted", [False, True])
def test_threshold_and_probability_metrics_equal_scikit_learns(weighted):
    rows = sample(700, "ties", weighted=weighted)  # some scores are exactly 0, 0.3 and 1
    values = exactly(rows, models=(Model(stated_threshold=0.3),)).values()
    expected = oracle.at_threshold(rows, 0.3) | oracle.probabilistic(rows)
    assert {name: values[name] for name in expected} == pytest.approx(expected, rel=1e-12)


def test_the_worked_confusion_matrix():
    values = exactly(of([1, 0, 1, 0], [0.9, 0.9, 0.1, 0.1], [100, 10, 5, 50])).values()
    assert values["accuracy"] == pytest.approx(150 / 165)
    assert values["error_rate"] == pytest.approx(15 / 165)
    assert values["recall"] == pytest.approx(100 / 105)
    assert values["fpr"] == pytest.approx(10 / 60)
    assert values["precision"] == pytest.approx(100 / 110)
    assert values["majority_accuracy"] == pytest.approx(105 / 165)
    assert values["lift"] == pytest.approx(100 / 110 * 165 / 105)


@pytest.mark.parametrize("shape", ["probabilities", "ties"])
def test_auc_is_the_chance_that_a_positive_wins_with_delongs_interval(shape):
    rows = sample(400, shape)
    auc, error = oracle.delong(rows)
    got = exactly(rows).metrics()["roc_auc"]
    expected = [auc, auc - 1.959963984540054 * error, auc + 1.959963984540054 * error]
    assert [got["value"], got["ci_low"], got["ci_high"]] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("threshold", [0.5, 0.0])
def test_proportions_get_wilsons_interval(threshold):
    rows = sample(200)
    tp, fp, fn, _ = oracle.confusion(rows, threshold)
    got = exactly(rows, models=(Model(stated_threshold=threshold),)).metrics()
    for name, total in (("precision", tp + fp), ("recall", tp + fn)):
        expected = proportion_confint(tp, total, method="wilson")
        assert (got[name]["ci_low"], got[name]["ci_high"]) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(3))
def test_weight_two_equals_a_repeated_row(seed):
    rows = sample(60, "ties", seed)
    doubled = np.random.default_rng(seed).random(60) < 0.5
    weighted = exactly(rows.but(weight=1.0 + doubled), max_fpr=0.3).values()
    repeated = exactly(rows[np.r_[np.arange(60), np.flatnonzero(doubled)]], max_fpr=0.3).values()
    assert weighted == pytest.approx({**repeated, "rows": 60})


@pytest.mark.parametrize("factor", [1e-9, 3e12])
def test_scaling_the_weights_changes_no_ratio_and_no_interval(factor):
    rows = sample(300, weighted=True)
    scaled = exactly(rows.but(weight=rows.weight * factor), max_fpr=0.2).metrics()
    for name, row in exactly(rows, max_fpr=0.2).metrics().items():
        if name not in COUNTS:
            assert scaled[name] == pytest.approx(row), name


@pytest.mark.parametrize("seed", range(24))
def test_every_metric_is_in_its_declared_range_or_null_with_a_reason(seed):
    rows = sample(1 + seed % 6, "ties", seed, weighted=True)
    got = exactly(rows, max_fpr=0.5).metrics()
    assert list(got) == [
        name
        for name, metric in declared("binary").items()
        if not metric.difference_of
        and name not in ("depth", "clusters")
        and "grade" not in metric.depends_on
    ]
    for name, row in got.items():
        metric = declared("binary")[name]
        if row["value"] is None:
            assert row["note"], name
            assert "cannot be computed" not in row["note"], name
        else:
            assert metric.low - 1e-12 <= row["value"] <= metric.high + 1e-12, name
            assert row["ci_low"] is not None or row["note"] or not metric.is_estimate, name


def test_one_class_leaves_the_auc_null_and_the_rest_defined():
    got = exactly(of([1, 1, 1], [0.9, 0.8, 0.4])).metrics()
    assert (got["roc_auc"]["value"], got["roc_auc"]["note"]) == (None, "only one class is present")
    assert got["recall"]["value"] == pytest.approx(2 / 3)


def test_a_lower_direction_mirrors_the_scores():
    rows = sample(300, "scorecard")
    higher = exactly(rows, models=(Model("higher", 640, probability=False),)).values()
    mirrored = rows.but(score=-rows.score)
    lower = exactly(mirrored, models=(Model("lower", -640, probability=False),)).values()
    flipped = {n: -v if "threshold" in n and v is not None else v for n, v in lower.items()}
    assert flipped == pytest.approx(higher)


def test_a_tied_optimum_takes_the_fewest_contacts():
    values = exactly(of([1, 0, 1, 0], [0.9, 0.7, 0.5, 0.3])).values()
    assert (values["ks"], values["ks_threshold"]) == (0.5, 0.9)
    assert values["best_accuracy_threshold"] == 0.9


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("shape", ["probabilities", "ties", "tiny"])
def test_the_h_measure_equals_a_direct_integration_or_keeps_its_bound(shape, weighted):
    rows = sample(300, shape, weighted=weighted)
    truth, coarse = oracle.h_measure(rows), Result(count(rows, k=1)).metrics()["h_measure"]
    assert exactly(rows).values()["h_measure"] == pytest.approx(truth, abs=1e-6)
    assert -1e-6 <= truth - coarse["value"] <= coarse["error_bound"] + 1e-6


@pytest.mark.parametrize(
    ("scores", "low", "high"),
    [
        ([0.1, 0.2, 0.8, 0.9], 0.025**0.5, 1),
        ([0.9, 0.8, 0.2, 0.1], 0, 1 - 0.025**0.5),
        ([0.3] * 4, 0.025**0.5 / 2, 1 - 0.025**0.5 / 2),
    ],
)
def test_an_auc_interval_never_collapses(scores, low, high):
    got = exactly(of([0, 0, 1, 1], scores)).metrics()
    assert (got["roc_auc"]["ci_low"], got["roc_auc"]["ci_high"]) == pytest.approx((low, high))
    assert got["gini"]["ci_low"] == pytest.approx(2 * low - 1)
    assert "row counts alone" in got["roc_auc"]["note"] == got["gini"]["note"]


def test_light_rows_beside_heavy_ones_keep_their_interval():
    rows = of([1, 0, 1, 0, 0], [0.9, 0.9, 0.1, 0.1, 0.1], [1e6, 1e6, 1e-3, 1e-3, 1e-3])
    got = exactly(rows).metrics()["npv"]
    expected = proportion_confint(2, 3, method="wilson")
    assert (got["ci_low"], got["ci_high"]) == pytest.approx(expected, abs=1e-6)
