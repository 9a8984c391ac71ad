"""The answer that a report opens with, and the words and plots for the figures behind it."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import evalspark as es
from evalspark.render.data import Slice, SliceReader
from evalspark.render.findings import findings_of
from evalspark.report.display import content_of
from evalspark.report.report import result_of
from evalspark.tasks.binary.view import operating_points, tables
from evalspark.tasks.binary.view.known_scores import known_scores
from tests.render.samples import (
    DATA,
    credit_rows,
    ignore_float_errors,
    prose,
    rare_rows,
    table_rows,
)


def view_of(report, model, **where):
    part = Slice(tuple(where), tuple(where.values()))
    return SliceReader(content_of(result_of(report)), [part]).view(model, part)


def opening(report, model, count=1):
    return " ".join(finding.text for finding in findings_of(view_of(report, model))[:count])


def records(table):
    return [dict(zip(table.header, row, strict=True)) for row in table.rows]


def line(ax, label):
    (match,) = (line for line in ax.get_lines() if line.get_label().startswith(label))
    return match.get_xydata()


def test_the_first_sentence_names_the_winner_and_its_lead(compared):
    rows, (row,) = credit_rows(), table_rows(compared, "comparison")
    lead = roc_auc_score(rows.label, rows.logit) - roc_auc_score(rows.label, rows.tree)
    said = opening(compared, "logit")
    assert said.startswith("logit is the better model, by more than chance.")
    assert f"a lead of {lead:.3f}" in said
    assert f"{row['ci_low']:+.4f} to {row['ci_high']:+.4f}" in said
    assert opening(compared, "tree").startswith("logit is better than tree")
    assert "Which model wins at which costs" in prose(compared)


def test_the_page_opens_on_the_best_model_even_if_that_is_the_baseline():
    report = es.evaluate_binary(credit_rows(), "label", ["tree", "logit"], baseline="logit")
    (row,) = table_rows(report, "comparison")
    assert "selected>logit</option>" in report.to_html()
    assert f"{-row['ci_high']:+.4f} to {-row['ci_low']:+.4f}" in opening(report, "logit")


@pytest.mark.parametrize(
    ("other", "baseline", "said"),
    [
        ("noisy", None, "may be chance. .* evaluate with baseline='noisy'"),
        ("noisy", "noisy", "by more than chance"),
        ("nearly", "nearly", "may be chance"),
        ("tree", None, "by more than chance. .* do not overlap"),
        ("twin", "twin", "are level"),
    ],
)
def test_a_lead_counts_only_if_it_is_more_than_chance(other, baseline, said):
    rows = credit_rows()
    noise = np.random.default_rng(0).normal(size=len(rows))
    rows = rows.assign(noisy=rows.logit + noise / 15, nearly=rows.logit + noise / 1e4)
    rows = rows.assign(twin=rows.logit)
    report = es.evaluate_binary(rows, "label", ["logit", other], baseline=baseline)
    assert re.search(said, opening(report, "logit"))


@pytest.mark.parametrize("kind", ["crowded", "float32", "tied"])
@pytest.mark.parametrize("direction", ["higher", "lower"])
@pytest.mark.parametrize("merged", [False, True])
def test_every_printed_threshold_selects_the_stated_rows(kind, direction, merged):
    random, sign = np.random.default_rng(0), 1 if direction == "higher" else -1
    signal = random.normal(size=20_000)
    score = {
        "crowded": 0.37 + signal / 1e3,
        "float32": (0.37 + signal / 1e3).astype("float32"),
        "tied": signal.round(1) / 7,
    }[kind]
    df = pd.DataFrame({"y": sign * signal + random.normal(size=len(score)) > 1, "s": score})
    options = {"at": ["top=777", "fpr=0.1"], "profit": es.Profit.campaign(4, 1), "points": 20}
    report = es.evaluate_binary(df, "y", "s", direction=direction, tolerance=0.01, **options)
    report = ignore_float_errors(es.merge, [report]) if merged else report
    view = view_of(report, "s")

    def share(text):
        threshold = score.dtype.type(text.split()[-1])
        return (sign * score >= sign * threshold).mean()

    for row in records(tables.groups(view)):
        stated = row.get("With all ties", "-").replace("-", row["Top"])
        actual_share = share(row.get("Score >=") or row["Score <="])
        assert actual_share == pytest.approx(float(stated[:-1]) / 100, abs=0.00055)
    for row in records(operating_points.table(view)):
        stated = row.get("With all ties", "-").replace("-", row["Depth"])
        assert share(row["Rule"]) == pytest.approx(float(stated[:-1]) / 100, abs=0.001)
    rule = re.search(r"profitable cut-off is (score .= \S+)\. ", prose(report))[1]
    assert share(rule) == pytest.approx(report.metric("max_profit_depth"), abs=1e-12)

    points = view.rows("thresholds")
    edges = [np.inf, *(sign * row["threshold"] for row in points[1:])]
    signed = sign * score.astype(float)
    for skipped, high, low in zip(
        known_scores(view).skipped(points), edges, edges[1:], strict=False
    ):
        assert skipped or not ((signed < high) & (signed > low)).any()


def test_a_decile_that_ends_in_a_tie_says_what_its_score_selects(credit):
    rows, table = (
        credit_rows().query("job == 'partime'"),
        tables.groups(view_of(credit, "tree", job="partime")),
    )
    (half,) = (row for row in records(table) if row["Top"] == "50%")
    selected = (rows.tree >= float(half["Score >="])).mean()
    assert selected > 0.5
    assert half["With all ties"] == f"{selected:.1%}"
    assert "shared pro rata" in table.note


def test_with_weights_the_last_gap_between_the_classes_is_zero():
    rows = credit_rows()
    for seed in range(3):
        rows["weight"] = np.random.default_rng(seed).random(len(rows))
        report = es.evaluate_binary(rows, "label", "logit", weight="weight")
        assert records(tables.groups(view_of(report, "logit")))[-1]["KS"] == "0.000"


def test_acting_on_everybody_reads_everybody():
    report = es.evaluate_binary(credit_rows(), "label", "tree", profit=es.Profit.campaign(99, 1))
    assert opening(report, "tree").startswith("It is most profitable to contact everybody.")
    assert "Highest profit contacting everybody" in prose(report)


def test_rare_positives_get_small_depths_and_no_headline_at_one_half(rare):
    ranked, text, page = (
        rare_rows().sort_values("score", ascending=False),
        prose(rare),
        rare.to_html(),
    )
    recall = ranked.fraud.cumsum().to_numpy() / ranked.fraud.sum()
    value = (ranked.amount * ranked.fraud)[:40].sum() / (ranked.amount * ranked.fraud).sum()
    assert (
        f"The top 0.1% hold {recall[39]:.1%} of all positives and {value:.1%} of their amount"
        in text
    )
    assert f"The top 1% hold {recall[399]:.1%}" in text
    assert "No row has score >= 0.5" in text
    assert "at score >= 0.5" not in text
    assert "at score &gt;= 0.5" not in page
    assert "The first tenth in detail" in text
    heights = [bar.get_height() for bar in rare.plot("top_lift").containers[0]]
    assert heights == pytest.approx(recall[[39, 199, 399, 1999, 3999]])
    assert line(rare.plot("value"), "score")[1] == pytest.approx([0.001, value])


def test_tiles_and_main_metrics_name_their_threshold(credit):
    assert "Accuracy at score >= 0.5" in prose(credit)
    tiles = dict(re.findall(r'data-metric="(\w+)">.*?<small>(.*?)</small>', credit.to_html()))
    assert tiles["accuracy"] == "at score &gt;= 0.5"
    assert tiles["max_profit"].startswith(("at score", "contacting"))


def test_operating_points_and_swap_sets_say_what_the_rows_show(compared):
    rows, text = credit_rows(), prose(compared)
    hits = rows.nlargest(500, "logit").label.sum()
    assert f"Selecting the top 500 finds {hits} positives." in opening(compared, "logit", 2)
    assert compared.plot("operating_points").get_lines()[0].get_xdata()[1] == pytest.approx(
        hits / rows.label.sum()
    )
    logit, tree = rows.logit >= 0.5, rows.tree >= 0.5
    sets = [
        rows.label[which] for which in (logit & tree, logit & ~tree, tree & ~logit, ~logit & ~tree)
    ]
    assert f"score >= 0.5 only logit {len(sets[1])} {sets[1].sum()}" in text
    bars = compared.plot("swap_sets", model="logit", at="threshold").get_lines()
    assert [bar.get_xdata()[1] for bar in bars] == pytest.approx([labels.mean() for labels in sets])
    with pytest.raises(es.InputError, match="no operating point 'top=5'"):
        compared.plot("swap_sets", model="logit", at="top=5")


def test_the_decision_curve_is_the_net_benefit(credit):
    rows, ax = credit_rows(), credit.plot("decision_curve", model="tree")
    for label, scores in (("tree", rows.tree), ("Contact everybody", 1.0)):
        points = line(ax, label)
        points = points[np.isfinite(points).all(axis=1)]
        assert len(points) > 20
        for t, benefit in points:
            gains = np.where(rows.label, 1, -t / (1 - t)) * (scores >= t)
            assert benefit == pytest.approx(100 * gains.mean())


def test_calibration_names_the_fault_and_the_groups_that_fail():
    random = np.random.default_rng(0)
    logit = random.normal(size=5000)
    df = pd.DataFrame({"true": 1 / (1 + np.exp(-logit)), "bold": 1 / (1 + np.exp(-2 * logit))})
    df["y"] = random.random(len(df)) < df.true
    honest, bold = (es.evaluate_binary(df, "y", score) for score in ("true", "bold"))
    assert "The probabilities show no clear fault" in prose(honest)
    assert "Calibration tests" not in prose(honest)
    failing = sum(row["p_value"] < 0.005 for row in table_rows(bold, "calibration"))
    assert "the scores are too extreme" in prose(bold)
    assert f"Of 10 tests, {failing} failed" in prose(bold)
    assert bold.to_html().count('<tr class="marked">') == failing > 0
    first = table_rows(bold, "calibration", group=1)[0]
    interval = line(bold.plot("calibration"), "95% interval")[:2, 1]
    assert interval == pytest.approx([first["ci_low"], first["ci_high"]])


@pytest.mark.parametrize(
    ("profit", "words"),
    [
        (es.Profit.lending(roi=0.26), "Refusing those .* of the defaults"),
        (es.Profit.retention(200, 10, 1), "Contacting those .* of the leavers"),
    ],
)
def test_an_uncertain_profit_is_told_in_the_words_of_its_trade(profit, words):
    report = es.evaluate_binary(credit_rows(), "label", "logit", profit=profit)
    assert re.search(words, opening(report, "logit"))
    stated = re.search(r"the highest profit averages ([\d,.]+) \(95% interval", prose(report))[1]
    assert float(stated.replace(",", "")) == pytest.approx(
        report.metric("expected_max_profit"), abs=0.5
    )
    assert f"H measure {report.metric('h_measure'):.3f}" in prose(report)


def test_regression_models_are_compared_row_by_row(regression):
    assert opening(regression, "timid").startswith(
        "exact is better than timid, by more than chance"
    )
    assert "mars is better than the baseline, timid" in prose(regression)
    assert "wild and the baseline, timid, cannot be told apart" in prose(regression)
    (row,) = table_rows(regression, "comparison", model="mars", metric="mse_difference")
    interval = line(regression.plot("comparison", metric="mse"), "95% interval")[:2, 0]
    assert interval == pytest.approx([row["ci_low"], row["ci_high"]])
    assert f"mars MSE difference {row['difference']:.4g}" in prose(regression)


def test_multiclass_models_are_compared_row_by_row():
    df = pd.read_csv(DATA / "hpc_cv.csv").assign(lazy="VF")
    report = es.evaluate_multiclass(df, "obs", ["lazy", "pred"], baseline="lazy")
    lead = (df.pred == df.obs).mean() - (df.lazy == df.obs).mean()
    assert opening(report, "pred").startswith("pred is the better model, by more than chance")
    assert f"a lead of {100 * lead:.1f} points" in opening(report, "pred")
    assert report.plot("comparison").get_lines()[0].get_xdata() == pytest.approx([lead])
