"""An exact pass that sorts ranges and condenses them must give what every distinct score gives."""

import numpy as np
import pytest
from scipy.special import expit, logit
from scipy.stats import norm

import evalspark as es
from evalspark import InputError, Profit
from evalspark.binary_metrics import hull
from evalspark.binary_metrics.parameters import BinarySettings
from evalspark.core.exact import RangeRows
from evalspark.engines.local import partitioners
from evalspark.tasks.binary import exact, passes
from tests.support import oracle
from tests.support.compare import (
    assert_close,
    assert_metrics,
    assert_same_tables,
    assert_similar_intervals,
    rows_of,
    without_intervals,
)
from tests.support.engines import LOCAL
from tests.support.offline import KEYS, count, refined
from tests.support.samples import SHAPES, sample

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
POINTS = ["top=77", "depth=0.031", "fpr=0.03", "precision=0.7", "recall=0.83", "threshold=0.37"]


@pytest.fixture
def both_ways(monkeypatch):
    """(condensed, whole): the reports from small sorted ranges, and from every distinct score."""

    def evaluate(rows, direction="higher", **options):
        rows = rows if direction == "higher" else rows.but(label=1 - rows.label)
        arguments = LOCAL.frame(rows), "label", "score"
        whole = es.evaluate_binary(*arguments, direction=direction, **options)
        monkeypatch.setattr(passes, "DISTINCT_ROWS", 0)
        monkeypatch.setattr(passes, "RANGE_VALUES", 1_500)
        return es.evaluate_binary(*arguments, direction=direction, **options), whole

    return evaluate


def assert_same(condensed, whole, tables):
    for table in set(tables) & set(whole.tables):
        rows = rows_of(condensed, table), rows_of(whole, table)
        assert_close(*map(without_intervals, rows), table=table)
        # An interval reads the rows near a cut, which the condensed buckets share out evenly.
        assert_similar_intervals(*rows, share=0.25)
    aucs = (rows_of(each, "metrics", metric="roc_auc") for each in (condensed, whole))
    assert_close(*aucs)


@pytest.mark.parametrize(
    ("shape", "direction"),
    [*((shape, "higher") for shape in SHAPES), ("half tied", "lower"), ("margins", "lower")],
)
def test_every_table_and_metric_is_the_same(both_ways, shape, direction):
    rows = sample(3_000, shape, weighted=True)
    condensed, whole = both_ways(
        rows,
        direction,
        weight="weight",
        by="group",
        threshold=float(np.median(rows.score)),
        bands={"score": np.unique(np.quantile(rows.score, [0.2, 0.9]))},
        depths=(0.003, 0.25, 0.777),
        profit=Profit.campaign("amount", 1, capacity=400),
        value="amount",
        at=POINTS,
        max_fpr=0.1,
        points=60,
    )
    tables = ("metrics", "lift", "cumulative_response", "bands", "calibration", "operating_points")
    assert_same(condensed, whole, tables)
    assert {row["error_bound"] for row in rows_of(condensed, "metrics")} <= {0, None}
    corners = [
        [row["threshold"] for row in rows_of(each, "roc", on_hull=True)]
        for each in (condensed, whole)
    ]
    assert corners[0] == corners[1]


@pytest.mark.parametrize(
    ("shape", "direction"), [("probabilities", "higher"), ("half tied", "lower")]
)
@pytest.mark.parametrize(
    "profit",
    [
        Profit.campaign(3, 1, fixed=5),
        Profit.campaign(3, 1, budget=700),
        Profit(tp=-2, fp=1),  # it peaks below the hull
        Profit.retention(200, 10, 1),
    ],
    ids=["on the hull", "limited", "reversed", "uncertain"],
)
def test_unweighted_ranges_keep_every_optimum(both_ways, profit, shape, direction):
    reports = both_ways(sample(6_000, shape), direction, profit=profit, points=10, at=POINTS)
    assert_same(*reports, ("metrics", "lift"))


def test_rare_positives_keep_the_top_depths(both_ways):
    rows = sample(20_000)
    condensed, whole = both_ways(rows.but(label=rows.label * (rows.amount < 0.2)), points=10)
    assert [row["count"] for row in rows_of(whole, "top_lift")] == [20, 80, 100, 800, 1_000]
    assert_same(condensed, whole, ["top_lift"])


def test_the_condensed_figures_equal_scikit_learn_and_statsmodels(both_ways):
    rows = sample(30_000)
    condensed, _ = both_ways(rows, max_fpr=0.1, points=10)
    assert_metrics(condensed, oracle.ranking(rows), 1e-12)
    fits = {name: value for name, (value, *_) in oracle.calibration_fits(rows).items()}
    assert_metrics(condensed, fits, 1e-11)


def nearly_separated(slope, rows=6_000):
    """The even rows, group 0, have this slope. The others are calibrated."""
    rng, base = np.random.default_rng(0), sample(rows, weighted=True)
    x, group = rng.normal(size=rows), np.arange(rows) % 2
    x[:60] = 0.3 + rng.normal(size=60) / slope
    label = rng.logistic(size=rows) < np.where(group == 0, slope * (x - 0.3), x)
    return base.but(label=label.astype(int), score=expit(x), group=group)


def slope_by_newton(rows):
    """With its sandwich interval. That of statsmodels is NaN where chances round to 0 or 1."""
    design, fit = np.c_[np.ones(len(rows.score)), logit(rows.score) - 0.3], np.zeros(2)
    for _ in range(60):
        chance = expit(design @ fit)
        pulls = design.T * rows.weight * (rows.label - chance)
        bread = np.linalg.inv(design.T * rows.weight * chance * (1 - chance) @ design)
        fit += bread @ pulls.sum(axis=1)
    error = np.sqrt((bread @ pulls @ pulls.T @ bread)[1, 1])
    return fit[1] + error * norm.ppf([0.5, 0.025, 0.975])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("slope", [6, pytest.param(500, marks=pytest.mark.both_engines), -20_000])
@pytest.mark.long_on_spark
def test_a_steep_calibration_slope_is_exact(engine, on_executors, slope):
    rows = nearly_separated(slope)
    options = {"weight": "weight", "by": "group", "points": 10, "exact": True, **on_executors()}
    report = es.evaluate_binary(engine.frame(rows), "label", "score", **options)
    for group in (0, 1):
        metrics = {row["metric"]: row for row in rows_of(report, "metrics", by_group=group)}
        members = rows[rows.group == group]
        fits = oracle.calibration_fits(members) | {"calibration_slope": slope_by_newton(members)}
        for name, expected in fits.items():
            fit = [metrics[name][column] for column in ("value", "ci_low", "ci_high")]
            assert fit == pytest.approx(expected, rel=1e-8)
            assert metrics[name]["error_bound"] == 0


def test_a_slope_that_the_ranges_are_too_wide_for_states_no_bound(both_ways, monkeypatch):
    monkeypatch.setattr(passes, "SLOPE_ROUNDS", 0)
    condensed, _ = both_ways(nearly_separated(20)[::2], points=10)
    (slope,) = rows_of(condensed, "metrics", metric="calibration_slope")
    assert slope["error_bound"] is None
    assert "no proven bound" in slope["note"]


def planned(rows, most_rows):
    settings = BinarySettings(points=60, tolerance=1)
    buckets = refined(rows, count(rows, settings, k=2), settings, most_rows)
    plan = exact.exact_pass(settings, False, most_rows).plan(
        buckets, KEYS, exact.report_buckets(settings)
    )
    return plan.filter(plan["expected_rows"].is_valid()), settings


def condensed_from(rows, ranges, settings):
    values = {"score": rows.score, "positive": rows.label == 1}
    gathered = RangeRows(ranges, np.zeros(len(rows.score), np.uint8), values)
    return exact.exact_pass(settings, False, 1).reduce(
        gathered, KEYS, exact.report_buckets(settings)
    )


def test_few_buckets_come_back():
    rows = sample(60_000)
    assert condensed_from(rows, *planned(rows, 100_000)).num_rows < 800


def test_a_score_that_most_rows_share_is_never_listed():
    rows = sample(20_000)
    rows = rows.but(score=np.where(np.arange(20_000) % 10 > 0, 0.3, rows.score))
    expected_rows = planned(rows, 500)[0]["expected_rows"].to_numpy()
    assert expected_rows.sum() <= 2_000
    assert expected_rows.max() < 1_000


def test_a_range_that_brings_other_rows_back_means_that_the_input_changed():
    rows = sample(500)
    with pytest.raises(InputError, match="not deterministic"):
        condensed_from(rows[1:], *planned(rows, 1_000))


@pytest.mark.parametrize(
    ("direction", "kept", "more"),
    [
        ("higher", 0.2, {"at": POINTS}),
        ("lower", 0.2, {"at": POINTS}),
        ("lower", 1.0, {}),
        ("higher", 0.02, {"points": 100}),
    ],
)
@pytest.mark.parametrize("shape", [*SHAPES, "with ends"])
def test_runs_of_negatives_give_what_their_distinct_scores_give(
    monkeypatch, shape, direction, kept, more
):
    rows = sample(12_000, shape if shape in SHAPES else "probabilities")
    random = np.random.default_rng(0)
    label = (rows.label if direction == "higher" else 1 - rows.label) * (
        random.random(12_000) < kept
    )
    score = rows.score if shape in SHAPES else np.clip(np.round(1.2 * rows.score - 0.1, 4), 0, 1)
    options = {"threshold": float(np.median(score)), "max_fpr": 0.1, "points": 20, **more}
    options |= {"bands": np.unique(np.quantile(score, [0.2, 0.9])), "direction": direction}
    frame, used = LOCAL.frame(label=label, score=score), []
    monkeypatch.setattr(passes, "DISTINCT_ROWS", 0)
    monkeypatch.setattr(passes, "RANGE_VALUES", 4_000 if kept > 0.1 else 11_000)
    monkeypatch.setattr(partitioners, "_REDUCED_ROWS", 1)
    condensed = exact._condensed_classes

    def report(of_classes):
        monkeypatch.setattr(exact, "_condensed_classes", of_classes)
        return es.evaluate_binary(frame, "label", "score", profit=Profit.campaign(9, 1), **options)

    quick = report(lambda *given, **named: used.append(1) or condensed(*given, **named))
    assert used or shape == "ties"
    monkeypatch.setattr(exact.RangeSummary, "_replace", lambda summary, **_: summary)
    assert_same_tables(quick, report(condensed))


@pytest.mark.parametrize(("direction", "weight"), [("higher", None), ("lower", "weight")])
def test_the_top_of_a_list_with_rare_positives_keeps_its_points(both_ways, direction, weight):
    rows, sign = sample(6_000, weighted=True), 1 if direction == "higher" else -1
    label = rows.label * (np.arange(6_000) % 50 == 0)
    rows = rows.but(label=label if sign > 0 else 1 - label)
    scores = sign * np.unique(sign * rows.score[(rows.weight > 0) | (weight is None)])[::-1]
    following = dict(zip([None, *scores], [*scores, None], strict=True))
    for report in both_ways(rows, direction, weight=weight, points=100):
        points = sorted(rows_of(report, "thresholds"), key=lambda row: row["depth"])
        assert [row["threshold"] for row in points[1:201]] == scores[:200].tolist()
        depths = np.array([row["depth"] for row in points[200:] if row["depth"] <= 0.1])
        assert (depths[1:] / depths[:-1]).max() < 1.06
        assert all(row["next_score"] == following[row["threshold"]] for row in points)
        assert len(points) < 400


@pytest.mark.parametrize("slope", [0.0, 0.3, 3.0])
def test_the_hull_of_a_long_curve_is_that_of_a_plain_chain(slope):
    random = np.random.default_rng(0)
    chance = 1 / (1 + np.exp(slope * np.linspace(-2, 2, 20_000)))
    tp = np.append(0, np.cumsum(random.random(20_000) < chance)).astype(float)
    fp = np.arange(20_001) - tp
    (corner,) = hull.corners(fp[None], tp[None], np.ones((1, 20_001), bool))
    assert np.flatnonzero(corner).tolist() == hull.chain(fp.tolist(), tp.tolist())
