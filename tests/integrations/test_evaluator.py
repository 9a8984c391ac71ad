import math
import pickle
from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from sklearn import metrics

import evalspark as es
from evalspark import registry
from evalspark.engines.local.dataset import LocalDataset

RNG = np.random.default_rng(0)
ROWS = 400
CLASSES = RNG.integers(0, 4, ROWS)
CHANCES = RNG.dirichlet(np.ones(4), ROWS) * 0.8 + 0.2 * np.eye(4)[CLASSES]
AMOUNTS = RNG.gamma(4, size=ROWS)
SHARED = {"w": RNG.uniform(0.5, 2, ROWS), "amount": AMOUNTS}
FRAMES = {
    "binary": {
        "label": CLASSES < 2,
        "probability": np.column_stack([CHANCES[:, 2:].sum(1), CHANCES[:, :2].sum(1)]).tolist(),
    },
    "regression": {"label": AMOUNTS, "prediction": AMOUNTS + RNG.normal(size=ROWS)},
    "multiclass": {
        "label": CLASSES,
        "prediction": CHANCES.argmax(1).astype(float),
        "probability": CHANCES.tolist(),
    },
}
OUTPUTS = {
    "binary": {"score": "probability", "at": ["fpr=0.1", "top=50"]},
    "regression": {"prediction": "prediction"},
    "multiclass": {"prediction": "prediction", "probabilities": "probability"},
}


def measured(evaluator, columns):
    """On the local engine, which counts as Spark's does."""
    return evaluator._measure(pa.table({**SHARED, **columns}))


@pytest.fixture
def scans(monkeypatch):
    calls = Counter()

    def counted(method):
        return lambda *args, **kwargs: calls.update(["scans"]) or method(*args, **kwargs)

    for name in ("map", "shuffle"):
        monkeypatch.setattr(LocalDataset, name, counted(getattr(LocalDataset, name)))
    return calls


@pytest.mark.parametrize(
    ("task", "options"),
    [
        ("binary", {"profit": es.Profit.retention(20, 2, 1), "max_fpr": 0.2, "threshold": 0.45}),
        ("regression", {}),
        ("multiclass", {}),
    ],
)
def test_every_metric_is_that_of_the_whole_report(task, options):
    table = pa.table({**SHARED, **FRAMES[task]})
    report = registry.function(task)(table, "label", weight="w", **OUTPUTS[task], **options)
    expected = {row["metric"]: row["value"] for row in report.metrics.to_pylist()}
    found = {
        name: measured(es.Evaluator(name, task=task, weightCol="w", **options), FRAMES[task])
        for name in expected
    }
    assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("task", "metric", "is_one_scan"),
    [
        *(("binary", name, True) for name in ("f1", "log_loss", "brier")),
        *(("regression", name, True) for name in ("rmse", "mae", "r2")),
        *(("multiclass", name, True) for name in ("f1_macro", "log_loss", "top_2_accuracy")),
        ("binary", "roc_auc", False),
        ("regression", "median_ae", False),
    ],
)
def test_only_a_metric_of_order_takes_further_scans(scans, task, metric, is_one_scan):
    close = {  # values that share a bucket, which a whole report would count again
        "binary": {"probability": 0.7 + RNG.random(ROWS) * 1e-7},
        "regression": {"prediction": AMOUNTS + 1.3 + RNG.random(ROWS) * 1e-7},
    }
    measured(es.Evaluator(metric, task=task), FRAMES[task] | close.get(task, {}))
    assert (scans["scans"] == 1) == is_one_scan


def test_r2_survives_labels_far_from_zero():
    far = {name: values + 1e9 for name, values in FRAMES["regression"].items()}
    expected = metrics.r2_score(far["label"], far["prediction"])
    assert measured(es.Evaluator("r2"), far) == pytest.approx(expected, rel=1e-6)


def test_the_output_is_found_by_spark_mls_names_or_by_score_col():
    label, margin = CLASSES < 2, CHANCES[:, :2].sum(1) - 0.5
    svm = {"label": label, "rawPrediction": np.column_stack([-margin, margin]).tolist()}
    assert measured(es.Evaluator("f1"), svm) == pytest.approx(metrics.f1_score(label, margin >= 0))
    columns = {"y": CLASSES, "p": CHANCES.tolist(), "guess": CLASSES // 2, "other": CLASSES}
    for metric, arguments, expected in [
        ("log_loss", {"task": "multiclass", "scoreCol": "p"}, metrics.log_loss(CLASSES, CHANCES)),
        ("accuracy", {"task": "multiclass", "scoreCol": "guess"}, np.mean(CLASSES == 0)),
        ("mae", {"scoreCol": "guess"}, np.mean(CLASSES - CLASSES // 2)),
        ("mae_difference", {"scoreCol": "other", "baseline": "y"}, 0),
        ("accuracy_difference", {"scoreCol": "guess", "baseline": "y"}, -np.mean(CLASSES > 0)),
    ]:
        evaluator = es.Evaluator(metric, labelCol="y", **arguments)
        assert measured(evaluator, columns) == pytest.approx(expected), metric


def test_the_direction_is_the_declared_one_and_survives_copying():
    names = ("roc_auc", "recall@fpr=0.01", "f1_macro", "log_loss", "mape")
    copies = [pickle.loads(pickle.dumps(es.Evaluator(name).copy())) for name in names]
    assert [each.isLargerBetter() for each in copies] == [True, True, True, False, False]
    with pytest.raises(es.InputError, match="cannot rank models"):
        es.Evaluator("prevalence").isLargerBetter()


def test_an_undefined_metric_never_wins():
    silent = {"label": CLASSES < 2, "probability": np.zeros(ROWS)}
    with pytest.warns(es.EvaluationWarning, match="'precision' is undefined"):
        assert measured(es.Evaluator("precision"), silent) == -math.inf


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric": "areaUnderROC"}, "no metric 'areaUnderROC'"),
        ({"metric": "rmse", "task": "binary"}, "no metric 'rmse'"),
        ({"task": "stability"}, "task must be one of"),
        ({"metric": "max_profit"}, "needs profit="),
        ({"metric": "expected_max_profit", "profit": es.Profit(tp=1)}, "Profit.retention"),
        ({"metric": "max_profit", "profit": 5}, "profit must be a Profit"),
        ({"metric": "recall@fpr"}, "not an operating point"),
        ({"metric": "roc_auc@fpr=0.1"}, "at an operating point called 'roc_auc'"),
        ({"metric": "mae@top=5"}, "no operating points"),
        ({"metric": "auc_difference"}, "needs baseline="),
        ({"treshold": 0.3}, "Did you mean 'threshold'"),
        ({"by": "region"}, "no binary setting 'by'"),
        ({"labelCol": 3}, "labelCol must be a name"),
        ({"positive": object()}, "options are saved"),
    ],
)
def test_mistakes_are_refused_when_it_is_made(arguments, message):
    with pytest.raises(es.InputError, match=message):
        es.Evaluator(**arguments)


@pytest.mark.parametrize(
    ("metric", "columns", "message"),
    [
        ("rmse", FRAMES["binary"], "none of the columns 'prediction'.*scoreCol="),
        ("top_2_accuracy", {"label": CLASSES, "prediction": CLASSES}, "needs the model's prob"),
        ("accuracy", FRAMES["multiclass"], 'task="multiclass"'),
    ],
)
def test_unsuitable_predictions_get_one_message(metric, columns, message):
    with pytest.raises(es.InputError, match=message):
        measured(es.Evaluator(metric), columns)


@pytest.fixture
def vectors(spark):
    from pyspark.ml.functions import array_to_vector

    columns = {"label": CLASSES.astype(float).tolist(), "p": CHANCES.tolist(), "w": SHARED["w"]}
    rows = zip(*columns.values(), strict=True)
    df = spark.createDataFrame([(y, p, float(w)) for y, p, w in rows], list(columns)).coalesce(1)
    return df.withColumn("features", array_to_vector("p"))


@pytest.mark.long
def test_values_equal_those_of_sparks_own_evaluators(vectors):
    from pyspark.ml import evaluation

    guess = "double(array_position(p, array_max(p)) - 1) prediction"
    df = vectors.selectExpr("*", "features probability", guess, "double(label = 0) y", "p[0] s")
    multiclass = evaluation.MulticlassClassificationEvaluator
    for ours, theirs in [
        (es.Evaluator("f1_weighted", weightCol="w"), multiclass(weightCol="w")),
        (es.Evaluator("log_loss", task="multiclass"), multiclass(metricName="logLoss")),
        (es.Evaluator("r2"), evaluation.RegressionEvaluator(metricName="r2")),
        (
            es.Evaluator(labelCol="y", scoreCol="s"),
            evaluation.BinaryClassificationEvaluator(labelCol="y", rawPredictionCol="s", numBins=0),
        ),
    ]:
        assert ours.evaluate(df) == pytest.approx(theirs.evaluate(df))
        assert ours.isLargerBetter() == theirs.isLargerBetter()


@pytest.mark.parametrize(
    "tuner", [pytest.param("TrainValidationSplit", marks=pytest.mark.portable), "CrossValidator"]
)
@pytest.mark.long
def test_a_tuner_picks_the_most_profitable_model_and_is_saved_with_it(
    vectors, tuner, tmp_path, monkeypatch
):
    from pyspark.ml import tuning
    from pyspark.ml.classification import NaiveBayes

    for method in ("cache", "persist", "unpersist"):  # the tuners cache, and CI's Connect cannot
        monkeypatch.setattr(type(vectors), method, lambda df, *_, **__: df)
    df = vectors.selectExpr("double(label < 2) label", "features")
    bayes, profit = NaiveBayes(), es.Profit.campaign(5, 3, budget=150)
    evaluator = es.Evaluator("max_profit", profit=profit)
    grid = [{bayes.modelType: "complement", bayes.smoothing: 1e300}, {bayes.modelType: "gaussian"}]
    folds = {"numFolds": 2} if tuner == "CrossValidator" else {}
    search = getattr(tuning, tuner)(
        estimator=bayes, estimatorParamMaps=grid, evaluator=evaluator, seed=1, **folds
    )
    model = search.fit(df)
    assert model.bestModel.getModelType() == "gaussian"
    model.save(str(tmp_path / "model"))
    loaded = type(model).load(str(tmp_path / "model"))
    predictions = loaded.transform(df)
    rows = [{"y": row.label, "p": row.probability[1]} for row in predictions.collect()]
    expected = es.evaluate_binary(pa.Table.from_pylist(rows), "y", "p", profit=profit)
    assert loaded.getEvaluator().evaluate(predictions) == pytest.approx(
        expected.metric("max_profit")
    )


def test_a_frequency_gives_the_value_of_the_repeated_rows():
    times, scores = np.arange(ROWS) % 3, CHANCES[:, :2].sum(1)
    value = measured(es.Evaluator(frequency="n"), {**FRAMES["binary"], "n": times})
    expected = metrics.roc_auc_score((CLASSES < 2).repeat(times), scores.repeat(times))
    assert value == pytest.approx(expected)


def test_a_difference_at_an_operating_point_is_taken_there():
    columns = {**FRAMES["binary"], "old": CHANCES[:, 0]}
    new, old = (es.Evaluator("recall@fpr=0.1", scoreCol=name) for name in (None, "old"))
    gap = measured(es.Evaluator("recall_difference@fpr=0.1", baseline="old"), columns)
    assert gap == pytest.approx(measured(new, columns) - measured(old, columns))


@pytest.mark.parametrize("options", [{"cluster": "user"}, {"metric": "clusters"}])
def test_clusters_are_refused_with_the_way_to_keep_them_in_one_fold(options):
    with pytest.raises(es.InputError, match="foldCol"):
        es.Evaluator(**options)
