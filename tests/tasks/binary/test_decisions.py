"""Operating points, swap sets and the rest, through the public functions and the job."""

import json

import numpy as np
import pytest
from scipy.stats import rankdata

import evalspark as es
from evalspark.cli import main
from tests.support import oracle
from tests.support.compare import assert_metrics, assert_within_bounds, rows_of
from tests.support.engines import LOCAL, on_spark
from tests.support.samples import sample

ROWS = sample(1_500, groups=2)
OLD = np.round(700 - 50 * ROWS.score + np.random.default_rng(1).normal(0, 10, 1_500), -1)
POINTS = ["top=100", "recall=0.8", "threshold=0.3"]
TWO = {
    "score": ["score", "old"],
    "baseline": "old",
    "direction": {"old": "lower"},
    "threshold": {"old": 680},
}


def shares(rows, point):
    """Each unweighted row's share in the selection."""
    if point == "top=100":
        ahead, last = (rankdata(-rows.score, method) for method in ("min", "max"))
        return np.clip((100 - ahead + 1) / (last - ahead + 1), 0, 1)
    return (rows.score >= oracle.operating_point(rows, point)[0]) * 1.0


def assert_swap_sets(report, group):
    own = np.full(1_500, True) if group is None else ROWS.group == group
    new, old = ROWS[own], ROWS.but(score=-OLD)[own]
    selections = {point: (shares(new, point), shares(old, point)) for point in POINTS[:2]}
    selections["threshold"] = new.score >= 0.5, old.score >= -680
    selections["threshold=0.3"] = new.score >= 0.3, old.score >= -0.3
    table = rows_of(report, "swap_sets", by_group=group)
    assert len(table) == 16
    for row in table:
        a, b = selections[row["at"]]
        share = {"both": a * b, "model": a * (1 - b), "baseline": (1 - a) * b}.get(
            row["selected_by"], (1 - a) * (1 - b)
        )
        expected = pytest.approx((share.sum(), share @ new.label), abs=row["error_bound"] + 1e-9)
        assert (row["count"], row["positives"]) == expected, row
        assert (row["model"], row["baseline"]) == ("score", "old")
    return max(row["error_bound"] for row in table)


@pytest.mark.parametrize("mode", ["joint", on_spark("grid", portable=True), "sorted ranges"])
@pytest.mark.long_on_spark
def test_swap_sets_equal_direct_filters(engine, on_executors, monkeypatch, mode):
    options = {} if mode == "joint" else on_executors()
    if mode == "sorted ranges":
        monkeypatch.setattr("evalspark.tasks.binary.pairing.EXACT_ROWS", 0)
    report = es.evaluate_binary(
        engine.frame(ROWS, old=OLD),
        "label",
        **TWO,
        by="group",
        at=POINTS,
        exact=mode != "grid",
        tolerance=0.02,
        profit=es.Profit.retention(200, 10, 1),
        **options,
    )
    bounds = [assert_swap_sets(report, group) for group in (None, 1)]
    assert 0 < max(bounds) < 150 if mode == "grid" else max(bounds) == 0
    truth = {"recall@top=100": oracle.at_point(ROWS, "top=100", 0, 0)["recall"]}
    assert_within_bounds(report, truth, model="score", slice="overall")
    report.unpersist()


def test_without_two_thresholds_or_a_point_there_are_no_swap_sets():
    frame = LOCAL.frame(ROWS, old=-OLD)
    report = es.evaluate_binary(frame, "label", ["score", "old"], baseline="old")
    assert "swap_sets" not in report.tables


def test_a_slice_without_positives_has_no_swap_sets_at_a_recall():
    frame = LOCAL.frame(ROWS.but(label=ROWS.label * ROWS.group), old=OLD)
    report = es.evaluate_binary(frame, "label", **TWO, by="group", at="recall=0.8")
    assert {r["count"] for r in rows_of(report, "swap_sets", by_group=0, at="recall=0.8")} == {None}


def test_the_same_ranking_on_another_scale_differs_by_no_more_than_the_bound():
    rng = np.random.default_rng(0)
    z = rng.normal(size=50_000)
    frame = LOCAL.frame(y=rng.logistic(size=50_000) < 50 * z, z=z, points=600 + 20 * z)
    report = es.evaluate_binary(frame, "y", ["z", "points"], baseline="points", exact=False)
    (row,) = rows_of(report, "comparison")
    assert row["ci_low"] < 0 < row["auc_difference"] <= row["error_bound"]
    assert row["p_value"] == 1


def test_stored_and_merged_runs_answer_new_questions(tmp_path):
    for group, at in enumerate(([], ["top=5"])):
        part = es.evaluate_binary(LOCAL.frame(ROWS[ROWS.group == group]), "label", "score", at=at)
        part.write(tmp_path, run_id=str(group))
    merged = es.merge_runs(tmp_path, at=POINTS, profit=es.Profit.lending(0.3))
    whole = es.evaluate_binary(
        LOCAL.frame(ROWS), "label", "score", at=POINTS, profit=es.Profit.lending(0.3)
    )
    names = ("ece", "h_measure", "expected_max_profit", *(f"precision@{at}" for at in POINTS))
    assert_within_bounds(merged, {name: whole.metric(name) for name in names})
    assert_metrics(merged, {"calibration_slope": whole.metric("calibration_slope")}, 1e-4)


def test_each_model_has_its_own_bands():
    bands = {"score": [0.1, 0.5], "OLD": [680]}
    report = es.evaluate_binary(LOCAL.frame(ROWS, old=OLD), "label", **TWO, bands=bands)
    for each in (report, es.merge([report])):
        for model, scores, edges in (("score", ROWS.score, [0.1, 0.5]), ("old", OLD, [680])):
            counts = np.bincount(np.digitize(scores, edges))
            assert [row["count"] for row in rows_of(each, "bands", model=model)] == list(counts)
        assert [row["upper"] for row in rows_of(each, "calibration")] == [0.1, 0.5, np.inf]


def test_a_slice_column_that_clashes_in_one_table_has_its_prefix_in_all():
    report = es.evaluate_binary(
        LOCAL.frame(ROWS, at=ROWS.group), "label", "score", by="at", at="top=9"
    )
    assert report.lift.column_names[2] == "by_at"
    assert report.operating_points.column_names[2:4] == ["by_at", "at"]
    assert report.metric("tp@top=9", where={"at": 1}) <= 9


@pytest.mark.parametrize(
    ("flags", "profit"),
    [
        ("--per-response 5 --per-contact 1", es.Profit.campaign(5, 1)),
        ("--roi 0.3 --no-loss 0.5", es.Profit.lending(0.3, no_loss=0.5)),
        (
            "--customer-value 200 --incentive 10 --contact 1 --acceptance 2 5",
            es.Profit.retention(200, 10, 1, (2, 5)),
        ),
    ],
)
def test_the_job_takes_the_same_settings(tmp_path, flags, profit):
    LOCAL.frame(ROWS).to_pandas().to_parquet(tmp_path / "rows.parquet")
    flags += " --label label --score score --at top=100 fpr=0.1 --value amount --engine local"
    flags += " --bands score=0.2,0.4"
    paths = ["--input", str(tmp_path / "rows.parquet"), "--output", str(tmp_path / "out")]
    assert main(["binary", *paths, *flags.split()]) == 0
    options = {"at": ["top=100", "fpr=0.1"], "value": "amount", "bands": {"score": [0.2, 0.4]}}
    expected = es.evaluate_binary(LOCAL.frame(ROWS), "label", "score", profit=profit, **options)
    stored = es.read_report(tmp_path / "out")
    assert stored.to_dict() == pytest.approx(expected.to_dict())
    assert json.loads(json.dumps(expected.settings)).items() <= stored.settings.items()
