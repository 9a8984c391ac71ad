"""What is particular to Spark ML in cross-validation."""

import numpy as np
import pandas as pd
import pytest
from pyspark.ml import Estimator, Pipeline, PipelineModel
from pyspark.ml.classification import LinearSVC, NaiveBayes
from pyspark.ml.feature import RFormula, SQLTransformer, StringIndexer, VectorAssembler
from pyspark.ml.regression import LinearRegression
from pyspark.ml.tuning import ParamGridBuilder
from sklearn import linear_model, metrics
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.naive_bayes import MultinomialNB

import evalspark as es


class Query(Estimator):
    """Fits in no time: its model is a SQL query. Notes what each fit was given."""

    def __init__(self, select, log=None):
        super().__init__()
        self.select, self.log = select, log

    def _fit(self, train):
        if self.log is not None:
            self.log.append(train.collect())
        return SQLTransformer(statement=f"select {self.select} from __THIS__")


def bayes(label):
    return Pipeline(
        stages=[
            StringIndexer(inputCol=label, outputCol="index"),
            VectorAssembler(inputCols=["a", "b"], outputCol="features"),
            NaiveBayes(labelCol="index"),
        ]
    )


def bayes_by_sklearn(found, label):
    """Out-of-fold probabilities for the sorted classes. Spark smooths the priors too."""
    classes = sorted(set(found[label]))
    result = pd.DataFrame(0.0, found.index, classes)
    for _, test in found.groupby("fold"):
        train = found.drop(test.index)
        counts = train[label].value_counts().sort_index() + 1
        model = MultinomialNB(class_prior=(counts / counts.sum()).to_numpy())
        model.fit(train[["a", "b"]], train[label])
        result.loc[test.index, model.classes_] = model.predict_proba(test[["a", "b"]])
    return result


def counts_frame(spark, labels, **more):
    rng = np.random.default_rng(0)
    level = np.unique(labels, return_inverse=True)[1]
    columns = {"a": rng.poisson(2 + 2 * level), "b": rng.poisson(4, len(level)), "y": labels}
    frame = pd.DataFrame({"id": range(len(level)), **columns, **more}).astype(object)
    return spark.createDataFrame(frame.to_numpy().tolist(), list(frame)).coalesce(1)


def collected(df):
    return pd.DataFrame([row.asDict() for row in df.collect()])


@pytest.fixture
def plain(spark):
    columns = ["id", "int(id % 2) y", "(id % 2 + id % 5) / 6 p", "id < 20 early"]
    return spark.range(40, numPartitions=1).selectExpr(*columns)


@pytest.mark.long
def test_binary_scores_mean_the_positive_class_however_each_fold_numbers_it(spark):
    # "yes" is the commoner class in one training part and the rarer in the other.
    labels = ["yes"] * 20 + ["no"] * 10 + ["yes"] * 10 + ["no"] * 20
    df = counts_frame(spark, labels, part=["p"] * 30 + ["q"] * 30)
    svm = Pipeline(stages=[RFormula(formula="y ~ a + b"), LinearSVC(maxIter=1)])
    report = es.cross_validate([bayes("y"), svm], df, "binary", "y", folds="part", parallelism=2)

    found = collected(report.predictions)
    assert list(found) == [*df.columns, "fold", "NaiveBayes_score", "LinearSVC_score"]
    np.testing.assert_allclose(found.NaiveBayes_score, bayes_by_sklearn(found, "y")["yes"])
    assert report.metric("roc_auc", "LinearSVC", where={"fold": "q"}) > 0.6
    accuracy = metrics.accuracy_score(found.y == "yes", found.LinearSVC_score >= 0)
    assert report.metric("accuracy", "LinearSVC") == pytest.approx(accuracy)
    assert [row.rank for row in report.ranking.collect()] == [1, 2]
    report.unpersist()


@pytest.mark.long
def test_multiclass_matches_sklearn_with_a_class_in_one_fold_only(spark):
    df = counts_frame(spark, ["x"] * 15 + ["w"] * 15 + ["z"] * 15 + ["lonely"])
    with pytest.warns(es.EvaluationWarning, match="single fold.*'lonely'"):
        report = es.cross_validate(bayes("y"), df, "multiclass", "y", folds=2, exact=False)
    found = collected(report.predictions)
    expected = bayes_by_sklearn(found, "y")
    np.testing.assert_allclose(found.probabilities.tolist(), expected)
    assert found.prediction.tolist() == expected.idxmax(axis=1).tolist()
    assert report.metric("accuracy") == pytest.approx(np.mean(found.y == found.prediction))
    report.unpersist()


@pytest.mark.portable
def test_a_grid_gives_its_winner_and_a_formula_of_all_columns_gets_no_fold(spark):
    df = counts_frame(spark, [float(i % 7) for i in range(30)], fold=range(30)).drop("id")
    line = LinearRegression()
    everything = Pipeline(stages=[RFormula(formula="y ~ ."), line])
    grid = ParamGridBuilder().addGrid(line.regParam, [1e3, 0.0]).build()
    with pytest.warns(es.EvaluationWarning, match="own 'fold' column was replaced"):
        report = es.cross_validate(everything, df, "regression", "y", folds=2, param_grid=grid)
    found, by_sklearn = collected(report.predictions), linear_model.LinearRegression()
    features, split = found[["a", "b"]], PredefinedSplit(found.fold)
    expected = cross_val_predict(by_sklearn, features, found.y, cv=split)
    np.testing.assert_allclose(found["regParam=0.0_prediction"], expected)
    assert (report.best, report.best_params) == ("regParam=0.0", {line.regParam: 0.0})
    coefficients = report.best_model.stages[-1].coefficients.toArray()
    np.testing.assert_allclose(coefficients, by_sklearn.fit(features, found.y).coef_)
    report.unpersist()


@pytest.mark.long
def test_leave_one_out_leaves_out_one_row_even_of_identical_ones(spark):
    df, log = spark.createDataFrame([(1.0, 1.0), (1.0, 1.0), (2.0, 5.0)], "x double, y double"), []
    report = es.cross_validate(Query("*, x prediction", log), df, "regression", "y", folds="loo")
    assert sorted(sorted(row.y for row in train) for train in log) == [[1, 1], [1, 5], [1, 5]]
    assert {tuple(row.asDict()) for train in log for row in train} == {("x", "y")}
    assert report.ranking.first().value == pytest.approx(3**0.5)
    report.unpersist()


@pytest.mark.long
def test_rows_that_a_stage_skips_are_refused_or_counted(plain, tmp_path):
    log = []
    first = SQLTransformer(statement="select * from __THIS__ where id < 38")
    skipping = Pipeline(stages=[first, Query("*, p prediction", log)])
    with pytest.raises(es.InputError, match="38 predictions for 40 rows"):
        es.cross_validate(skipping, plain, "binary", "y", folds=2)
    log.clear()
    df = plain.selectExpr("id", "if(id < 3, null, y) y", "p")
    arguments = {"folds": 2, "invalid": "drop", "scratch": tmp_path}
    report = es.cross_validate(skipping, df, "binary", "y", **arguments)
    assert [report.metric(name) for name in ("rows", "invalid_rows")] == [35, 5]
    found = collected(report.predictions)
    assert sorted(found.id[found.score.isna()]) == [0, 1, 2, 38, 39]
    assert len(log) == 2
    assert report.best_model.transform(plain).count() == 38
    assert sorted(row.id for row in log[2]) == list(range(3, 38))


def test_an_unsuitable_pipeline_or_grid_gets_one_message(plain):
    other_label = Pipeline(stages=[RFormula(formula="early ~ p"), NaiveBayes()])
    for estimator, arguments, message in [
        (PipelineModel([]), {}, "unfitted Spark ML estimator"),
        (MultinomialNB(), {}, r"pass df.toPandas\(\)"),
        (LinearSVC(), {"features": ["p"]}, "features= is for scikit-learn"),
        (other_label, {"param_grid": {"smothing": [1]}}, "Did you mean 'smoothing'"),
        (other_label, {"param_grid": {"smoothing": ["a"]}}, "smoothing='a'"),
        (other_label, {"param_grid": {NaiveBayes().smoothing: [1]}}, "belongs to no stage"),
        (LinearSVC(), {}, r"Fitting 'LinearSVC' without fold 0 failed: .*features"),
        (Query("*"), {}, "adds no prediction column"),
        (Query("p prediction"), {}, "drops input columns"),
        (other_label, {}, "does not number the classes of the label 'y'"),
    ]:
        with pytest.raises(es.InputError, match=message):
            es.cross_validate(estimator, plain, "binary", "y", folds=2, **arguments)
