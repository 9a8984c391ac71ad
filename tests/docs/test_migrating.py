"""The calls that the page of migration sets side by side give the same numbers."""

import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from tests.docs.blocks import blocks

PAGE = (Path(__file__).parents[2] / "docs" / "migrating.md").read_text("utf-8")
OURS = r"`((\w+)\.metric\(.*\))` \|$"


@pytest.fixture
def names(checkout):
    names = {}
    checkout(blocks(PAGE)[0].code, names)
    loans, solubility, jobs = (names[name] for name in ("loans", "solubility", "jobs"))
    classes = sorted(set(jobs.obs))
    actual, predicted = (jobs[name].map(classes.index) for name in ("obs", "pred"))
    policies, articles = names["policies"], names["articles"]
    topics, guesses = (articles[name].str.get_dummies("|") for name in ("topics", "neural"))
    names["columns"] = {
        "binary": {"y": loans.label, "p": loans.logit},
        "regression": {"y": solubility.solubility, "pred": solubility.prediction},
        "multiclass": {"y": actual, "pred": predicted, "p": jobs[classes]},
        "forecast": {"y": names["demand"].sold, "pred": names["demand"]["smooth-hi-80"]},
        "poisson": {"y": policies.claims, "pred": policies.boosted},
        "multilabel": {"y": topics, "pred": guesses},
    }
    return names


def test_scikit_learns_calls(names):
    rows = re.findall(rf"^\| `(\w+\(y, .*\))` \| {OURS}", PAGE, re.M)
    assert {task for *_, task in rows} == set(names["columns"])
    for theirs, ours, task in rows:
        expected = eval(theirs, {**vars(metrics), **names["columns"][task]})
        assert eval(ours, names) == pytest.approx(expected, rel=1e-9), theirs


def test_utilsforecasts_metrics(names):
    from utilsforecast import evaluation, losses

    rows = re.findall(rf"^\| `([\w.]+)` \| {OURS}", PAGE, re.M)
    functions = [getattr(losses, re.sub(r"_(q0|level).*", "", theirs)) for theirs, *_ in rows]
    seasonal = (losses.mase, losses.rmsse)
    functions = [partial(each, seasonality=7) if each in seasonal else each for each in functions]
    arguments = (names["demand"], functions, ["smooth"], names["past"], [80], "item", "day", "sold")
    means = evaluation.evaluate(*arguments, agg_fn="mean").set_index("metric").smooth
    assert len(rows) == 8
    for theirs, ours, _ in rows:
        assert eval(ours, names) == pytest.approx(means[theirs], rel=1e-9), theirs


@pytest.mark.long
def test_mllibs_evaluators(spark, names):
    from pyspark.ml import evaluation

    rows = re.findall(rf"^\| `(\w+Evaluator)` \| `(\w+)` \| {OURS}", PAGE, re.M)
    assert {task for *_, task in rows} == set(names["columns"]) - {"forecast", "poisson"}
    for evaluator, metric, ours, task in rows:
        label, output, *_ = names["columns"][task].values()
        columns = {"label": label, "rawPrediction" if task == "binary" else "prediction": output}
        if task == "multilabel":
            sets = (
                [np.flatnonzero(row).astype(float).tolist() for row in flags.values]
                for flags in (label, output)
            )
            frame = spark.createDataFrame(
                zip(*sets, strict=True), "label array<double>, prediction array<double>"
            )
        else:
            frame = spark.createDataFrame(pd.DataFrame(columns).astype(float))
        options = {"numBins": 0} if task == "binary" else {}
        expected = getattr(evaluation, evaluator)(metricName=metric, **options).evaluate(frame)
        assert eval(ours, names) == pytest.approx(expected, rel=1e-9), metric
