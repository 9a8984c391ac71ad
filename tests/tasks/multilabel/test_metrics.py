"""The values and intervals, against scikit-learn, MLlib and the bootstrap."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

import evalspark as es
from benchmarks.multilabel import IN_MLLIB, tags
from tests.contract import test_dependence, test_every_task
from tests.contract.cases.multilabel import PAIRED
from tests.support.compare import assert_metrics, assert_same_tables, assert_within_bounds, rows_of
from tests.tasks.multilabel import oracle

NAMES = [*"abcde"]
FLAGS, SHARP, SOFT = oracle.tagged(600, len(NAMES))
ROWS = pa.table({"y": oracle.as_lists(FLAGS, NAMES), "sharp": list(SHARP), "soft": list(SOFT)})
MODELS = {"probabilities": {"sharp": "sharp", "soft": "soft"}, "classes": NAMES, "baseline": "soft"}


def widths(report, model):
    rows = rows_of(report, "metrics", model=model, slice="overall")
    return {r["metric"]: r["ci_high"] - r["ci_low"] for r in rows if r["ci_low"] is not None}


def test_the_table_of_classes():
    table = (
        es.evaluate_multilabel(ROWS, "y", **MODELS).to_pandas("classes").query("model == 'sharp'")
    )
    figures = metrics.precision_recall_fscore_support(FLAGS, SHARP >= 0.5)
    expected = dict(zip(["precision", "recall", "f1", "support"], figures, strict=True))
    expected["jaccard"] = metrics.jaccard_score(FLAGS, SHARP >= 0.5, average=None)
    expected["roc_auc"] = metrics.roc_auc_score(FLAGS, SHARP, average=None)
    expected["average_precision"] = metrics.average_precision_score(FLAGS, SHARP, average=None)
    hits = (FLAGS & (SHARP >= 0.5)).sum(axis=0)
    expected["recall_ci_low"] = proportion_confint(hits, FLAGS.sum(axis=0), method="wilson")[0]
    low = proportion_confint(hits, (FLAGS | (SHARP >= 0.5)).sum(axis=0), method="wilson")[0]
    expected["f1_ci_low"] = 2 * low / (1 + low)
    assert list(table["class"]) == NAMES
    for name, values in expected.items():
        assert list(table[name]) == pytest.approx(values), name


def test_a_slice_averages_the_classes_that_it_has_unless_they_are_stated():
    rows = pa.table({"y": [["a"], ["b"], ["c"]], "guess": [["a"], ["a"], ["c"]], "g": [1, 1, 2]})
    report = es.evaluate_multilabel(rows, "y", "guess", by="g")
    assert_metrics(report, {"recall_macro": 1 / 2, "hamming_loss": 2 / 6}, where={"g": 1})
    report = es.evaluate_multilabel(rows, "y", "guess", by="g", classes=[*"abcd"])
    assert_metrics(report, {"recall_macro": 1 / 4, "hamming_loss": 2 / 8}, where={"g": 1})
    assert [row["support"] for row in rows_of(report, "classes", slice="overall")] == [1, 1, 1, 0]


def test_a_class_that_is_never_true_is_left_out_of_the_rankings():
    rows = pa.table({"y": ROWS["y"], "p": list(np.hstack([SHARP, SOFT[:, :1]]))})
    report = es.evaluate_multilabel(rows, "y", probabilities="p", classes=[*NAMES, "unused"])
    (auc,) = rows_of(report, "metrics", metric="roc_auc_macro")
    assert auc["value"] == pytest.approx(metrics.roc_auc_score(FLAGS, SHARP))
    assert "left out" in auc["note"]


@pytest.mark.long
def test_runs_with_different_classes_merge_into_the_whole(monkeypatch):
    """Many chunks and flushes, and more classes than fit 32 bits beside a chunk's rows."""
    rows = tags(np.random.default_rng(0), 3_000, 2**40)
    rows = rows.append_column("g", [np.arange(len(rows)) % 2])
    whole = es.evaluate_multilabel(rows, "label", "prediction", by="g")
    monkeypatch.setattr("evalspark.engines.chunks.CHUNK_ROWS", 400)
    monkeypatch.setattr("evalspark.tasks.multilabel.counting._MOST_CELLS", 2_000)
    parts = [
        es.evaluate_multilabel(part, "label", "prediction", by="g")
        for part in (rows[:900], rows[900:])
    ]
    merged = es.merge(parts)
    assert (
        merged.settings["class_count"]
        == whole.settings["class_count"]
        > parts[1].settings["class_count"]
    )
    assert rows_of(merged, "classes") == rows_of(whole, "classes")
    assert [r["value"] for r in rows_of(merged, "metrics")] == pytest.approx(
        [r["value"] for r in rows_of(whole, "metrics")]
    )


@pytest.mark.long
def test_many_rows_and_classes_need_long_codes():
    rows = tags(np.random.default_rng(0), 70_000, 30_000, size=1)
    pairs = [(set(a), set(b)) for a, b in zip(*rows.to_pydict().values(), strict=True)]
    recall = sum(len(a & b) for a, b in pairs) / sum(len(a) for a, _ in pairs)
    assert_metrics(es.evaluate_multilabel(rows, "label", "prediction"), {"recall_micro": recall})


def test_the_bounds_hold_on_the_grid_and_sorted_ranges_are_exact(monkeypatch):
    truth = oracle.multilabel(FLAGS, SHARP >= 0.5, SHARP)
    coarse = es.evaluate_multilabel(ROWS, "y", **MODELS, exact=False, tolerance=0.05)
    assert rows_of(coarse, "metrics", metric="roc_auc_macro")[0]["error_bound"] > 0
    assert_within_bounds(coarse, truth, model="sharp")
    exact = widths(es.evaluate_multilabel(ROWS, "y", **MODELS), "sharp")
    monkeypatch.setattr("evalspark.tasks.binary.passes.DISTINCT_ROWS", 0)
    in_ranges = es.evaluate_multilabel(ROWS, "y", **MODELS, exact=True, tolerance=0.05)
    assert_metrics(in_ranges, truth, model="sharp")
    assert widths(in_ranges, "sharp") == pytest.approx(exact, rel=0.05)


def test_the_intervals_of_macro_means_are_as_wide_as_the_bootstraps():
    """The classes go together here, so a sum of their variances would be far too small."""
    counts = np.random.default_rng(0).poisson(1, (2_000, len(FLAGS)))

    def f1_macro(scores):
        hits, true, predicted = (
            counts @ each for each in (FLAGS & (scores >= 0.5), FLAGS, scores >= 0.5)
        )
        return (2 * hits / (true + predicted)).mean(axis=1)

    def auc_macro(scores):
        total = 0
        for flags, score in zip(FLAGS.T, scores.T, strict=True):
            order = np.argsort(score)
            true, others = (counts[:, order] * side[order] for side in (flags, ~flags))
            total += (
                (true * others.cumsum(axis=1)).sum(axis=1) / true.sum(axis=1) / others.sum(axis=1)
            )
        return total / len(NAMES)

    expected = {}
    for name, figure in (("f1_macro", f1_macro), ("roc_auc_macro", auc_macro)):
        ours, theirs = figure(SHARP), figure(SOFT)
        expected |= {name: 3.92 * ours.std(), f"{name}_difference": 3.92 * (ours - theirs).std()}
    measured = widths(es.evaluate_multilabel(ROWS, "y", **MODELS), "sharp")
    assert {name: measured[name] for name in expected} == pytest.approx(expected, rel=0.07)


@pytest.mark.both_engines
@pytest.mark.long
def test_a_sample_of_the_rows_gives_nearly_the_same_intervals(engine, monkeypatch):
    flags, scores, _ = oracle.tagged(8_000, len(NAMES))
    rows = engine.frame(y=list(flags), p=list(scores.round(2)))
    every = widths(es.evaluate_multilabel(rows, "y", probabilities="p"), "p")
    monkeypatch.setattr("evalspark.tasks.multilabel.covariances._SAMPLED_ROWS", 2_000)
    sampled = widths(es.evaluate_multilabel(rows, "y", probabilities="p"), "p")
    assert sampled != every
    assert sampled == pytest.approx(every, rel=0.06)


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_a_sample_from_the_first_scan_saves_the_second(engine, monkeypatch):
    flags, scores, _ = oracle.tagged(10_000, len(NAMES))
    sets = {"y": oracle.as_lists(flags, NAMES), "p": oracle.as_lists(scores > 0.5, NAMES)}
    rows = engine.frame(sets, w=1.0 + flags[:, 0])
    every = widths(es.evaluate_multilabel(rows, "y", "p", weight="w"), "p")
    for name in ("_SAMPLED_ROWS", "_TELLING_ROWS"):
        monkeypatch.setattr(f"evalspark.tasks.multilabel.covariances.{name}", 10)
    monkeypatch.delattr("evalspark.tasks.multilabel.covariances._scanned")
    sampled = widths(es.evaluate_multilabel(rows, "y", "p", weight="w"), "p")
    assert sampled == pytest.approx(every, rel=0.06)


def test_slices_that_are_not_scanned_get_an_upper_limit(monkeypatch):
    rows = ROWS.append_column("g", [np.arange(len(ROWS)) % 2])
    scanned = es.evaluate_multilabel(rows, "y", **MODELS, by="g")
    monkeypatch.setattr("evalspark.tasks.multilabel.covariances._MOST_CELLS", 0)
    monkeypatch.setattr("evalspark.tasks.multilabel.rankings.MOST_SERIES", 0)
    limited = es.evaluate_multilabel(rows, "y", **MODELS, by="g")
    assert_same_tables(limited, scanned, slice="overall")
    for name in ("f1_macro", "roc_auc_macro"):
        (wide,), (narrow,) = (
            rows_of(r, "metrics", metric=name, model="sharp", g=0) for r in (limited, scanned)
        )
        assert wide["ci_low"] < narrow["ci_low"]
        assert "upper limit" in wide["note"]


@pytest.mark.long
def test_gates_comparing_and_metrics_in_sql():
    rows = ROWS.append_column("cost", [np.full(len(ROWS), 2.0)])
    report = es.evaluate_multilabel(
        rows, "y", **MODELS, metrics={"per_cost": "f1_micro / avg(cost)"}
    )
    assert report.metric("per_cost", "sharp") == pytest.approx(
        report.metric("f1_micro", "sharp") / 2
    )
    assert report.check("roc_auc_macro_difference.ci_low > 0").passed
    assert not report.check("hamming_loss_difference.ci_low > 0").passed
    old, same, worse = (
        es.evaluate_multilabel(part, "y", probabilities={"m": column}, classes=NAMES)
        for part, column in (
            (ROWS[:300], "sharp"),
            (ROWS[300:], "sharp"),
            (ROWS[300:].set_column(2, "soft", [list(1 - SOFT[300:])]), "soft"),
        )
    )
    assert same.compare(old).check("f1_macro.change.ci_high >= 0").passed
    assert not worse.compare(old).check("f1_macro.change.ci_high >= 0").passed


@pytest.mark.long
@pytest.mark.portable
def test_two_exact_models_with_a_baseline_keep_the_contract(engine):
    test_every_task.test_the_metrics_equal_an_independent_oracle(engine, PAIRED)
    test_dependence.test_a_frequency_gives_the_report_of_the_repeated_rows(PAIRED)
    if engine.spark:
        test_every_task.test_the_engines_agree_on_every_table(engine.spark, PAIRED)
        test_dependence.test_the_engines_agree_on_clusters_and_frequencies(engine.spark, PAIRED)


@pytest.mark.long
@pytest.mark.parametrize("route", ["sql", "direct"])
def test_both_routes_equal_the_local_engine(spark, route, tmp_path):
    pq.write_table(ROWS.append_column("g", [np.arange(len(ROWS)) % 2]), tmp_path / "rows.parquet")
    on_spark = es.evaluate_multilabel(tmp_path, "y", **MODELS, by="g", route=route)
    assert on_spark.route == route
    assert_same_tables(on_spark, es.evaluate_multilabel(tmp_path, "y", **MODELS, by="g"))


@pytest.mark.long
def test_mllib_agrees_where_its_conventions_are_the_same(spark):
    from pyspark.ml.evaluation import MultilabelClassificationEvaluator as Evaluator

    rows = tags(np.random.default_rng(0), 500, 8).to_pylist()
    rows = [(row["label"], row["prediction"]) for row in rows if row["label"]]
    frame = spark.createDataFrame(rows, "label array<double>, prediction array<double>")
    by_row = {
        "precision": "precision",
        "recall": "recall",
        "f1": "f1Measure",
        "jaccard": "accuracy",
    }
    names = IN_MLLIB | {f"{ours}_samples": theirs for ours, theirs in by_row.items()}
    expected = {
        ours: Evaluator(metricName=theirs).evaluate(frame) for ours, theirs in names.items()
    }
    assert_metrics(es.evaluate_multilabel(frame, "label", "prediction"), expected)

    odd = spark.createDataFrame([([1.0, 2.0], [2.0, 1.0]), ([], []), ([1.0], [3.0])], frame.schema)
    theirs = [Evaluator(metricName=n).evaluate(odd) for n in ("subsetAccuracy", "hammingLoss")]
    assert theirs == pytest.approx([1 / 3, 2 / 6])
    assert all(np.isnan(Evaluator(metricName=n).evaluate(odd)) for n in [*by_row.values()][1:])
    ours = {"subset_accuracy": 2 / 3, "hamming_loss": 2 / 9, "recall_samples": 1 / 3}
    assert_metrics(es.evaluate_multilabel(odd, "label", "prediction"), ours)
