"""The intervals and paired differences, against scikit-learn's figures with one row nudged."""

from functools import cache

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import stats
from scipy.special import softmax

import evalspark as es
from evalspark import registry
from evalspark.engines.local.dataset import LocalDataset
from evalspark.inference.intervals import Uncertainty
from evalspark.report.display import summary_text
from evalspark.report.report import result_of
from evalspark.tasks.multiclass import auc_covariances, auc_sample, tables
from tests.fixtures import released
from tests.support import oracle
from tests.support.compare import assert_same_tables, assert_similar_intervals, rows_of
from tests.support.engines import Engine

MEAN_AUCS = ["roc_auc_macro", "roc_auc_weighted"]
OF_MEAN_AUCS = [*MEAN_AUCS, *(f"{name}_difference" for name in MEAN_AUCS)]


def simulated(rows, seed=0):
    rng = np.random.default_rng(seed)
    label = rng.choice(3, rows, p=[0.5, 0.3, 0.2])
    margin = np.eye(3)[label] + rng.normal(size=(rows, 3))
    new, old = (softmax(margin + rng.normal(0, 0.7, (rows, 3)), axis=1) for _ in range(2))
    columns = {"y": label, "w": rng.integers(1, 4, rows), "user": np.arange(rows)}
    return pd.DataFrame(columns | {"new": list(new), "old": list(old), "part": columns["user"] % 2})


def evaluate(rows, **options):
    models = {"new": "new", "old": "old"}
    return es.evaluate_multiclass(rows, "y", probabilities=models, baseline="old", **options)


def overall(report, metric):
    return rows_of(report, "metrics", model="new", slice="overall", metric=metric)


def width(row, prefix=""):
    return row[f"{prefix}ci_high"] - row[f"{prefix}ci_low"]


FEW, TIMES = simulated(20), 200


@cache
def influences(model):
    """Of each of the `FEW` rows on each metric, if there are `TIMES` of every row."""
    label, chances, weight = FEW.y, np.stack(FEW[model]), FEW.w.to_numpy(float)
    nudged = weight * (1 + 1e-6 * np.eye(len(FEW)))
    values = pd.DataFrame(oracle.multiclass(label, chances, each) for each in [weight, *nudged])
    return (values[1:] - values.iloc[0]) / 1e-6 / TIMES


def test_every_variance_is_the_sum_of_the_rows_squared_influence():
    report = evaluate(FEW.assign(n=TIMES), weight="w", frequency="n")
    declared, gaps = registry.declared("multiclass"), influences("new") - influences("old")
    names = [name for name in gaps if declared[name].is_estimate and declared[name].has_difference]
    assert {"kappa", "mcc", "f1_macro", "log_loss", "top_2_accuracy", *MEAN_AUCS} <= set(names)
    for name in names:
        (row,), metric = overall(report, name), declared[name]
        variance = TIMES * np.square(influences("new")[name]).sum()
        ends = np.array(Uncertainty(variance).interval(row["value"], metric.low, metric.high))
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(ends, abs=width(row) / 300), name
        (row,) = overall(report, f"{name}_difference")
        error = np.sqrt(TIMES * np.square(gaps[name]).sum())
        assert width(row) == pytest.approx(2 * 1.96 * error, rel=0.005), name


def test_a_class_has_wilsons_intervals():
    rows = simulated(300)
    guess = np.stack(rows.new).argmax(axis=1)
    for row in rows_of(evaluate(rows), "classes", model="new"):
        has, gets = rows.y == int(row["class"]), guess == int(row["class"])
        for name, among in {"recall": has, "precision": gets, "f1": has | gets}.items():
            test = stats.binomtest((has & gets).sum(), among.sum())
            ends = np.array(test.proportion_ci(method="wilson"))
            ends = 2 * ends / (1 + ends) if name == "f1" else ends
            assert (row[f"{name}_ci_low"], row[f"{name}_ci_high"]) == pytest.approx(ends)


def test_with_two_classes_the_mean_auc_is_as_uncertain_as_the_one_auc():
    rows = simulated(1_000).query("y < 2")
    score = np.stack(rows.new)[:, 1]
    rows = pd.DataFrame({"y": rows.y, "0": 1 - score, "1": score})
    report = es.evaluate_multiclass(rows, "y", probabilities=["0", "1"])
    (binary,) = rows_of(es.evaluate_binary(rows, "y", "1"), "metrics", metric="roc_auc")
    widths = [width(row) for row in rows_of(report, "metrics", metric=MEAN_AUCS)]
    widths += [width(row, "roc_auc_") for row in rows_of(report, "classes")]
    assert widths == pytest.approx([width(binary)] * 4, rel=0.01)


def test_a_sample_of_the_rows_and_a_merge_give_nearly_the_same_intervals(monkeypatch):
    rows, names = simulated(9_000), [*MEAN_AUCS, "roc_auc_macro_difference"]
    whole = evaluate(rows, by="part", exact=False)
    merged = es.merge(evaluate(part, exact=False) for _, part in rows.groupby("part"))
    assert_similar_intervals(overall(merged, names), overall(whole, names), 0.01)
    monkeypatch.setattr(auc_covariances, "_SAMPLED_ROWS", 2_000)
    sampled = evaluate(rows, by="part", exact=False)
    sides = [rows_of(report, "metrics", metric=names) for report in (sampled, whole)]
    assert sides[0] != sides[1]
    assert_similar_intervals(*sides, 0.03)


@pytest.mark.parametrize(("fewest_of_a_class", "scans"), [(300, 1), (2_000, 2)])
def test_the_first_scan_draws_the_sample_unless_a_class_is_too_rare(
    monkeypatch, fewest_of_a_class, scans
):
    rows, mapped, original = simulated(30_000).sort_values("y"), [], LocalDataset.map
    options = {"weight": "w", "exact": False, "tolerance": 1e-3}
    whole = evaluate(rows, **options)
    monkeypatch.setattr(auc_sample, "_FEWEST_ROWS", 0)
    monkeypatch.setattr(auc_sample, "_SIZE", 4_000)
    monkeypatch.setattr(auc_sample, "_FEWEST_OF_A_CLASS", fewest_of_a_class)
    monkeypatch.setattr("evalspark.engines.chunks.CHUNK_ROWS", 5_000)
    monkeypatch.setattr(LocalDataset, "map", lambda *args: mapped.append(1) or original(*args))
    sampled = evaluate(rows, **options)
    assert len(mapped) == scans
    assert_similar_intervals(overall(sampled, OF_MEAN_AUCS), overall(whole, OF_MEAN_AUCS), 0.03)


@pytest.mark.parametrize("by", [None, "part"])
def test_the_classes_may_be_taken_a_few_at_a_time(monkeypatch, by):
    rows = simulated(300)
    all_at_once = evaluate(rows, by=by)
    monkeypatch.setattr(auc_covariances, "_PANEL_VALUES", 2 * len(rows))
    assert_same_tables(evaluate(rows, by=by), all_at_once)


def test_the_exact_pass_over_sorted_ranges_gives_the_same_intervals(monkeypatch):
    """It joins neighbouring scores, which only the classes' covariances can tell."""
    rows, options = simulated(300), {"by": "part", "frequency": "w"}
    from_distinct_scores = evaluate(rows, **options)
    monkeypatch.setattr("evalspark.tasks.binary.passes.DISTINCT_ROWS", 0)
    assert_same_tables(evaluate(rows, **options), from_distinct_scores, similar=OF_MEAN_AUCS)


def test_without_the_covariances_the_interval_is_wider_and_says_so(monkeypatch):
    rows = simulated(600)
    measured = rows_of(evaluate(rows, by="part"), "metrics", metric=MEAN_AUCS)
    monkeypatch.setattr(tables, "MOST_SERIES", 1)
    report = evaluate(rows, by="part")
    for row, known in zip(rows_of(report, "metrics", metric=MEAN_AUCS), measured, strict=True):
        if row["slice"] == "overall":
            assert row == known
        else:
            assert 1 < width(row) / width(known) < 1.6
            assert "wider" in row["note"]
    (row,) = rows_of(report, "metrics", metric="roc_auc_macro_difference", part=1)
    assert (row["ci_low"], row["note"][:7]) == (None, "no test")


def test_an_older_run_gains_the_intervals_that_its_sums_allow():
    merged = es.merge([es.read_report(released.HERE / "format_1_tasks/multiclass")])
    rows = {row["metric"]: row for row in rows_of(merged, "metrics")}
    assert all(width(rows[name]) > 0 for name in ("kappa", "f1_macro", "roc_auc_macro"))
    assert "wider" in rows["roc_auc_macro"]["note"]
    assert (rows["log_loss"]["ci_low"], "stored run" in rows["log_loss"]["note"]) == (None, True)


def test_a_merge_pairs_only_the_accuracy_if_a_run_has_no_paired_cells():
    rows = pa.table({"y": FEW.y, "new": FEW.part, "old": FEW.w - 1})
    old, new = (es.evaluate_multiclass(rows, "y", ["new", "old"], baseline="old") for _ in range(2))
    del result_of(old).tables["paired_cells"]
    for merged in es.merge([old, new]), es.merge([old]):
        accuracy, kappa = overall(merged, ["accuracy_difference", "kappa_difference"])
        assert width(accuracy) > 0
        assert (kappa["ci_low"], "lacks the sums" in kappa["note"]) == (None, True)


def test_a_model_never_differs_from_its_copy():
    rows = simulated(200)
    differences = rows_of(evaluate(rows.assign(old=rows.new), weight="w"), "metrics", model="new")
    differences = [row for row in differences if row["metric"].endswith("_difference")]
    assert len(differences) == 15
    assert all("never varies" in row["note"] for row in differences)


def test_users_who_repeat_a_row_add_no_evidence():
    once = simulated(400)
    often = pd.concat([once] * 9)
    single, clustered = (evaluate(rows, cluster="user") for rows in (once, often))
    independent, reports = evaluate(often), []
    names = ["mcc", "log_loss", "roc_auc_weighted", "f1_macro_difference"]
    for report in single, clustered, independent:
        widths = [width(row) for row in overall(report, names)]
        for row in rows_of(report, "classes", model="new"):
            widths += [width(row, f"{name}_") for name in ("precision", "recall", "f1", "roc_auc")]
        reports.append(np.array(widths))
    assert reports[1] == pytest.approx(reports[0], rel=0.01)
    assert (reports[1] > 2 * reports[2]).all()


def test_a_few_users_give_no_interval():
    rows = simulated(300)
    report = evaluate(rows.assign(user=rows.user % 5), cluster="user")
    assert {row["ci_low"] for row in rows_of(report, "metrics")} == {None}
    ends = report.to_pandas("classes").filter(like="_ci_")
    assert ends.shape == (6, 8)
    assert ends.isna().all(axis=None)
    assert "fewer than about 10" in overall(report, "roc_auc_macro")[0]["note"]


def test_the_summary_and_the_page_show_the_classes_intervals():
    report = evaluate(simulated(300))
    row = rows_of(report, "classes", model="new")[0]
    text = f"{row['recall_ci_low']:.1%} to {row['recall_ci_high']:.1%}"
    assert text in report.to_html().replace("<span>", "")
    assert text in summary_text(result_of(report))


@pytest.mark.long
@pytest.mark.parametrize("options", [{"frequency": "w"}, {"cluster": "user", "exact": False}])
def test_sparks_executors_pair_the_models_as_the_local_engine_does(spark, on_executors, options):
    rows = simulated(300)
    local = evaluate(rows, by="part", **options)
    report = evaluate(Engine("spark", spark).frame(rows), by="part", **options, **on_executors())
    assert_same_tables(report, local, similar=OF_MEAN_AUCS)
    report.unpersist()
