"""An opening names where its winner loses, and gives no advice without evidence."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.render import losses
from evalspark.render.data import Slice, SliceReader
from evalspark.render.findings import findings_of, replies, sentences_of
from evalspark.report.display import content_of
from evalspark.report.report import result_of
from tests.render.samples import DATA, prose

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")


def opening(report, model=None, **where):
    """The sentences of one view."""
    part = Slice(tuple(where), tuple(where.values()))
    view = SliceReader(content_of(result_of(report)), [part]).view(model or report.models[0], part)
    return " ".join(one.text for one in (*sentences_of(replies(view)), *findings_of(view)))


def scored(seed=0, rows=6_000):
    """`sharp` has the true chances, and `blunt` those that a part of the signal gives."""
    rng = np.random.default_rng(seed)
    first, second = rng.uniform(0.02, 0.4, rows), rng.uniform(0.3, 1.7, rows)
    chance = first * second
    columns = {"y": rng.random(rows) < chance, "sharp": chance, "blunt": first}
    return pd.DataFrame(columns).assign(g=np.arange(rows) % 20, noise=rng.uniform(0.02, 0.4, rows))


def predicted(seed=0, rows=4_000):
    """`new` has smaller errors than `old`, but only just in half of the slices."""
    rng, g = np.random.default_rng(seed), np.arange(rows) % 20
    errors = {name: rng.normal(size=rows) for name in ("new", "old", "third")}
    errors["new"] *= np.where(g < 10, 1.0, 0.3)
    return pd.DataFrame({"y": 0.0, "g": g, "user_id": np.arange(rows) // 80 * 20 + g, **errors})


@pytest.mark.parametrize(
    "baseline", [None, "blunt", pytest.param("double", marks=pytest.mark.long)]
)
def test_a_winner_that_predicts_twice_the_rate_is_not_crowned_without_a_caveat(baseline):
    rows = scored().assign(double=lambda df: np.minimum(2 * df.sharp, 0.97))
    text = opening(es.evaluate_binary(rows, "y", ["double", "blunt"], baseline=baseline))
    assert "better model by ROC AUC, but not by every metric, and its probabilities run" in text
    assert re.search(r"double clearly loses on log loss.* Log loss: .* for blunt", text)


def test_a_winner_with_no_fault_has_no_caveat():
    report = es.evaluate_binary(scored(), "y", ["sharp", "blunt"], baseline="blunt")
    assert "sharp is the better model, by more than chance." in opening(report)
    assert "loses" not in opening(report)


def test_the_ranking_example_says_that_its_winner_loses_in_german(tmp_path):
    options = {"k": [5, 10], "by": "language", "baseline": "keyword"}
    models = ["keyword", "neural"]
    report = es.evaluate_ranking(DATA / "searches.csv", "query", "relevance", models, **options)
    ours, theirs = (report.metric("ndcg@5", m, {"language": "de"}) for m in reversed(models))
    said = f"There its nDCG at 5 is {ours:.3f}, against {theirs:.3f} for keyword"
    assert not report.check("ndcg_difference@5.ci_high >= 0 on every slice").passed
    report.to_excel(tmp_path / "book.xlsx")
    book = pytest.importorskip("openpyxl").load_workbook(tmp_path / "book.xlsx", read_only=True)
    cells = " ".join(str(row[0]) for row in book["Summary"].values if row)
    for text in (prose(report), report.to_html(), cells):
        assert "but not in every slice." in text
        assert "neural clearly loses for language = de." in text
        assert said in text


@pytest.mark.parametrize(
    "options", [{}, {"baseline": "old"}, {"baseline": "third"}, {"cluster": "user_id"}]
)
def test_a_lost_slice_is_named_only_beyond_chance_whatever_pairs_the_models(options):
    rows, models = predicted(), ["new", "old", "third"]
    assert "loses" not in opening(es.evaluate_regression(rows, "y", models, by="g", **options))
    rows.loc[rows.g == 3, "old"] *= 0.3
    text = opening(es.evaluate_regression(rows, "y", models, by="g", **options))
    assert re.search(r"new clearly loses for g = 3\. There its RMSE is .* for old", text)


@pytest.mark.long
@pytest.mark.parametrize("options", [{"baseline": "old"}, {"cluster": "user_id"}])
def test_level_slices_are_rarely_called_lost(options):
    reports = (
        es.evaluate_regression(predicted(seed), "y", ["new", "old"], by="g", **options)
        for seed in range(100)
    )
    assert sum("loses" in opening(report) for report in reports) <= 6


@pytest.mark.long
def test_tables_that_stay_in_spark_give_the_same_opening(spark, tmp_path, monkeypatch):
    rows = predicted()
    rows["day"] = [f"2026-03-0{1 + row // 500}" for row in rows.index]
    rows.loc[rows.g == 3, "new"] *= 3
    rows.loc[3_000:, "old"] *= 2
    report = es.evaluate_regression(rows, "y", ["new", "old"], by="g", time="day", baseline="old")
    report.write(tmp_path, "run")
    monkeypatch.setattr(losses, "_MOST_ROWS", 1_500)
    text = opening(es.read_report(spark, tmp_path))
    assert text == opening(report)
    assert re.match(r"Since 2026-03-07, the RMSE of old is worse.* largest \d+ slices", text)


def test_every_lost_slice_is_listed_and_a_cut_short_search_says_so(monkeypatch):
    rows = predicted()
    rows.loc[rows.g < 5, "old"] *= 0.4
    report = es.evaluate_regression(rows, "y", ["new", "old"], by="g", baseline="old")
    table = prose(report).partition("The slices in which new clearly loses")[2].split("Deciles")[0]
    assert "new clearly loses in 5 of 20 slices." in opening(report)
    assert set(re.findall(r"g = (\d+)", table)) == set("01234")
    monkeypatch.setattr(losses, "_MOST_ROWS", 100)
    assert re.search(r"compared in the largest \d slices", opening(report))


@pytest.mark.long
def test_the_winner_of_a_cross_validation_is_held_to_the_other_metrics():
    linear = pytest.importorskip("sklearn.linear_model")
    rows = scored().assign(y=lambda df: df.y * 1)
    for weights, is_flawed in ((None, False), ("balanced", True)):
        candidates = {
            "fitted": linear.LogisticRegression(class_weight=weights),
            "flat": pytest.importorskip("sklearn.dummy").DummyClassifier(),
        }
        report = es.cross_validate(candidates, rows, "binary", "y", features=["sharp"])
        text = opening(report, "fitted")
        assert text.startswith("fitted is better than flat")
        assert ("fitted clearly loses on log loss" in text) == is_flawed


@pytest.mark.long
def test_a_custom_winner_is_held_to_the_other_metrics_that_have_a_direction():
    rows = predicted().assign(new=lambda df: 1 + 3 * df.third)
    metrics = {
        "mean": es.Metric("avg(score)", better="higher"),
        "failures": es.Metric("count_if(score < -2) / count(*)", better="lower"),
    }
    report = es.evaluate_custom(rows, ["new", "old"], metrics=metrics, baseline="old")
    assert "new clearly loses on failures." in opening(report)


@cache
def with_weak_slices(has_profit):
    rows = scored().assign(g=lambda df: np.where(df.g < 5, "random", "good"))
    rows.loc[rows.g == "random", "sharp"] = rows.noise
    rows.loc[:1, ["g", "y", "sharp"]] = [["tiny", True, 0.7], ["tiny", False, 0.2]]
    rows.loc[2:21, "g"] = "small"
    profit = es.Profit.campaign(5, 1) if has_profit else None
    return es.evaluate_binary(rows, "y", "sharp", by="g", profit=profit)


@pytest.mark.parametrize(
    ("has_profit", "advice"), [(False, "A good cut-off is"), (True, "most profitable cut-off is")]
)
def test_a_cut_off_is_advised_only_where_the_ranking_beats_chance(has_profit, advice):
    report = with_weak_slices(has_profit)
    assert advice in opening(report, g="good")
    for value in ("random", "tiny"):
        text = opening(report, g=value)
        assert "No cut-off can be recommended." in text
        assert not re.search(f"{advice}|times as many|ranking is (excellent|good)", text)


@pytest.mark.long
@pytest.mark.process
def test_typed_amounts_give_no_advice_either_where_the_ranking_is_random(visit):
    page = visit(with_weak_slices(True).to_html(), address="per_response=5.1")
    answer = page.locator("[data-topic=cut-off]:visible")
    assert answer.inner_text().startswith("The most profitable cut-off is")
    page.select_option("#slice", label="g = random")
    assert "but the ranking may be chance." in answer.inner_text()


def test_few_rows_are_not_said_to_show_no_fault():
    report = with_weak_slices(False)
    assert "no clear fault" in opening(report, g="good")
    assert "too little here to judge the probabilities" in opening(report, g="small")
    assert opening(report, g="tiny").startswith("With only 2 rows, there is too little to judge")
    assert "no clear fault" not in opening(report, g="tiny")


def test_one_lucky_slice_among_many_gets_no_verdict():
    report = es.evaluate_binary(scored(1).assign(g=np.arange(6_000) % 60), "y", "noise", by="g")
    aucs = report.metrics.query("metric == 'roc_auc' and slice == 'g'")
    lucky = aucs.loc[aucs.ci_low.idxmax()]
    assert lucky.ci_low > 0.5
    assert "The verdict allows for the 60 slices." in opening(report, g=int(lucky.g))
    assert "A good cut-off" not in opening(report, g=int(lucky.g))


def test_a_small_gain_over_the_mean_or_the_majority_may_be_chance():
    rng = np.random.default_rng(3)
    x, noise = rng.normal(size=(2, 40))
    rows = pd.DataFrame({"x": x, "y": 0.3 * x + noise, "p": 0.3 * x})
    rows = rows.assign(kind=np.sign(rows.y), guess=np.sign(rows.x))
    for size, is_doubtful in ((1, True), (100, False)):
        many = pd.concat([rows] * size)
        texts = (
            opening(es.evaluate_regression(many, "y", "p")).partition("cuts the error")[2][:40],
            opening(es.evaluate_linear(many, "y", ["x"])).partition("of the variance")[2][:40],
            opening(es.evaluate_multiclass(many, "kind", "guess")).partition("majority")[2][:40],
        )
        assert ["may be chance" in text for text in texts] == [is_doubtful] * 3


def campaign(seed, rows, effect):
    rng = np.random.default_rng(seed)
    score, treated = rng.random(rows), rng.random(rows) < 0.5
    bought = rng.random(rows) < 0.1 + treated * effect(score)
    frame = pd.DataFrame({"bought": bought, "treated": treated, "score": score})
    profit = es.Profit.campaign(10, 1, fixed=20)
    return frame, es.evaluate_uplift(frame, "bought", "treated", "score", profit=profit)


def test_uplift_gives_the_number_to_contact_and_the_amounts():
    rows, report = campaign(0, 8_000, lambda score: 0.4 * (score > 0.7))
    count = (rows.score >= report.metric("max_profit_threshold")).sum()
    text = opening(report)
    assert f"Contact the top {count:,} ({count / len(rows):.1%}) by score." in text
    assert f"That costs {count + 20:,} and causes about" in text
    assert "A response brings 10, a contact costs 1 and the fixed cost is 20." in text


@pytest.mark.parametrize("effect", [0.0, 0.1])
def test_uplift_advises_no_contacts_that_pay_only_by_chance(effect):
    text = opening(campaign(0, 3_000, lambda score: effect)[1])
    assert re.match(
        "No contacts are shown to pay" if effect else "Contact nobody|No contacts", text
    )


def test_a_column_of_few_rows_is_not_called_stable():
    reference = pd.DataFrame({"kind": ["a"] * 980 + ["b"] * 20})
    assert "kind is stable" in prose(es.drift(reference, reference=reference))
    assert "too few rows to tell in kind" in prose(es.drift(reference[:3], reference=reference))
