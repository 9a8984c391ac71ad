"""A decision selects the rows that its report counted."""

import numpy as np
import pandas as pd
import pytest

import evalspark as es

LOANS = es.load_credit()


def counts(decision, rows=LOANS):
    selected = decision.apply(rows).selected
    return (selected & (rows.label == 1)).sum(), (selected & (rows.label == 0)).sum()


@pytest.mark.parametrize(("direction", "kind"), [("higher", "float64"), ("lower", "float32")])
def test_each_operating_point_selects_its_own_counts(direction, kind):
    rows = LOANS.assign(p=(LOANS.logit if direction == "higher" else 1 - LOANS.logit).astype(kind))
    points = ["top=500", "fpr=0.01", "precision=0.8", "recall=0.9", "threshold=0.3"]
    report = es.evaluate_binary(rows, "label", "p", at=points, direction=direction)
    plain = es.evaluate_binary(rows, "label", "p", direction=direction)
    merged = es.merge([plain], at=points)
    for point in points:
        expected = report.metric(f"tp@{point}"), report.metric(f"fp@{point}")
        assert counts(report.decision(point), rows) == pytest.approx(expected)
        on_grid = merged.metric(f"tp@{point}"), merged.metric(f"fp@{point}")
        assert counts(plain.decision(point), rows) == pytest.approx(on_grid, abs=1)


@pytest.mark.parametrize(
    ("options", "metric"),
    [
        ({}, "best_f1_threshold"),
        ({"threshold": 0.35}, "threshold"),
        ({"threshold": 0.35, "at": ["fpr=0.1", "top=9"]}, "threshold@fpr=0.1"),
        ({"at": "fpr=0.1", "profit": es.Profit(tp=2500, fp=-1000)}, "max_profit_threshold"),
    ],
)
def test_the_default_is_the_cut_off_of_the_page(options, metric):
    report = es.evaluate_binary(LOANS, "label", "logit", **options)
    assert report.decision().threshold == report.metric(metric)
    assert report.decision("ks").threshold == report.metric("ks_threshold")


def test_where_nobody_or_everybody_pays_that_holds_for_new_scores_too():
    new = pd.DataFrame({"logit": [0.0, 1.0]})
    report = es.evaluate_binary(LOANS, "label", "logit", profit=es.Profit(tp=1, fp=1))
    assert report.decision().apply(new).selected.all()
    with pytest.warns(es.EvaluationWarning, match="nobody"):
        decision = es.merge([report], profit=es.Profit(tp=-1, fp=-1)).decision()
    assert not decision.apply(new).selected.any()


def test_a_tie_that_overfills_the_list_is_pointed_out():
    report = es.evaluate_binary(LOANS, "label", "tree")
    with pytest.warns(es.EvaluationWarning, match="instead of 500") as caught:
        selected = sum(counts(report.decision("top=500")))
    assert f"selects {selected} " in str(caught[0].message)


@pytest.mark.parametrize("threshold", [0.3, 0.7])
def test_a_float32_score_at_the_threshold_is_selected_also_as_a_double(threshold):
    rows = LOANS.assign(p=LOANS.logit.round(1))
    report = es.evaluate_binary(rows.astype({"p": np.float32}), "label", "p", threshold=threshold)
    for kind in (np.float32, np.float64):
        got = counts(report.decision(), rows.astype({"p": kind}))
        assert got == (report.metric("tp"), report.metric("fp"))


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({}, "several models"),
        ({"model": "tree", "at": 0.3}, "not an operating point"),
        ({"model": "tree", "at": ["top=1", "top=2"]}, "one operating point"),
        ({"model": "tree", "at": "max_profit"}, "no profit was stated"),
        ({"model": "tree", "at": "fpr=0.1", "where": {"y": 1}}, "no negative rows"),
        ({"model": "tree", "where": {"y": 7}}, "no slice"),
    ],
)
def test_a_decision_that_the_report_cannot_give_is_refused(arguments, problem):
    rows = LOANS[:300].assign(y=LOANS.label)
    with pytest.raises(es.InputError, match=problem):
        es.evaluate_binary(rows, "label", ["logit", "tree"], by="y").decision(**arguments)


def test_a_random_score_gives_no_decision_unless_a_point_is_named():
    rows = LOANS.assign(logit=np.random.default_rng(0).random(len(LOANS)))
    report = es.evaluate_binary(rows, "label", "logit")
    with pytest.raises(es.InputError, match="recommends no cut-off"):
        report.decision()
    assert report.decision("best_f1").threshold == report.metric("best_f1_threshold")
