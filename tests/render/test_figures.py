"""Thresholds are no longer than they must be, and a difference is in its value's unit."""

import re

import pandas as pd
import pytest

import evalspark as es
from tests.render.samples import DATA, credit_rows, prose
from tests.support.pages import unpacked


def digits(text):
    return len(text.replace(".", "").strip("-0"))


def test_no_view_prints_a_long_threshold(credit):
    page = re.sub(r"<script.*?</script>|<[^>]*>", " ", unpacked(credit.to_html()), flags=re.DOTALL)
    assert max(map(digits, re.findall(r"\d\.\d+", page))) <= 7


def test_a_threshold_with_one_digit_less_selects_other_rows(credit):
    scores = credit_rows().logit
    for text in re.findall(
        r"score >= (0\.\d\d+)", prose(credit).partition("== tree")[0].partition("== logit")[2]
    ):
        shorter = float(text[:-1])
        for threshold in (shorter, shorter + 10.0 ** (3 - len(text))):
            assert (scores >= threshold).sum() != (scores >= float(text)).sum()


def test_an_uplift_threshold_is_short_and_selects_the_same_rows():
    rows = pd.read_csv(DATA / "campaign.csv")
    rows["score"] = rows.uplift_model + rows.index / 7e9
    profit = es.Profit.campaign(20, 1)
    report = es.evaluate_uplift(
        rows, label="bought", treatment="mailed", score="score", profit=profit
    )
    text = re.search(r"max_profit_threshold</span></td><td>(.*?)<", report.to_html())[1]
    assert digits(text) < 11
    assert (rows.score >= float(text)).mean() == pytest.approx(report.metric("max_profit_depth"))


def test_the_difference_of_a_percentage_is_in_points():
    rows = pd.read_csv(DATA / "hpc_cv.csv").assign(lazy="VF")
    report = es.evaluate_multiclass(rows, label="obs", prediction=["pred", "lazy"], baseline="lazy")
    gap = (rows.obs == rows.pred).mean() - (rows.obs == "VF").mean()
    assert re.search(rf"pred Accuracy\D* \+{100 * gap:.1f} pt", prose(report))
    assert f"{gap:.4f}" not in report.to_html()
    assert report.plot("comparison").get_xticklabels()[0].get_text().endswith(" pt")
