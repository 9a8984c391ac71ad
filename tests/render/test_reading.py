"""What a reader types into the page and takes away from it, in Chromium."""

import re

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.render import markup
from tests.render.reader import (
    answer,
    card,
    cells,
    downloaded,
    enter,
    field,
    number,
    page_of,
    pasted,
)
from tests.render.samples import credit_rows, table_rows

pytestmark = pytest.mark.process


@pytest.mark.parametrize("gain", [4, pytest.param("worth", marks=pytest.mark.long)])
def test_every_profit_follows_the_amounts_or_names_its_own(visit, gain):
    rows = credit_rows().assign(worth=lambda df: 1 + df.id % 7, logit=lambda df: df.logit.round(2))
    before, after = (
        es.evaluate_binary(
            rows,
            "label",
            "logit",
            by="records",
            at="top=500",
            profit=es.Profit.campaign(gain, **costs),
        )
        for costs in ({"per_contact": 1}, {"per_contact": 2, "fixed": 30})
    )
    page, titles = visit(before.to_html(currency="$")), ("Deciles", "Operating points", "Cut-offs")
    original = page.inner_text("main")
    enter(page, per_contact=2, fixed=30)
    typed = {title: downloaded(page, title) for title in (*titles, "By records")}
    assert "cost of each contact $2, fixed cost $30" in card(page, "Deciles").inner_text()
    assert re.search("own amounts.* contact \\$1\\.", card(page, "By records").inner_text())
    assert {row["per_contact"] for row in typed["By records"]} == {"1.0"}
    old_best = page.locator(
        ":is(.card, li, .tiles > div):visible", has_text=f"${before.metric('max_profit'):,.0f}"
    )
    assert all("own amounts" in text for text in old_best.all_text_contents())
    page.get_by_role("button", name="Restore the report's own").click()
    assert page.inner_text("main") == original

    evaluated = visit(after.to_html(currency="$"))
    for title in titles:
        for ours, theirs in zip(typed[title], downloaded(evaluated, title), strict=True):
            assert (ours.pop("per_contact"), ours.pop("fixed")) == ("2", "30")
            assert not [heading for heading in ours if "rofit, 95%" in heading]
            ours.pop("per_response")
            assert "Profit" in ours
            assert ours.items() <= theirs.items()


def test_a_download_holds_plain_numbers_with_their_context(visit, credit):
    page = visit(credit.to_html(currency="EUR"), address="model=tree&slice=job+%3D+fixed")
    expected = table_rows(credit, "lift", model="tree", slice="job", job="fixed")
    for row, exact in zip(downloaded(page, "Deciles"), expected, strict=True):
        assert (row["Model"], row["Slice"], row["currency"]) == ("tree", "job = fixed", "EUR")
        assert (float(row["per_response"]), float(row["Top"])) == (4, exact["depth"])
        assert float(row["Rate"]) == pytest.approx(exact["response_rate"], abs=5e-4)
        assert float(row["Cum. profit"]) == pytest.approx(exact["cumulative_profit"], abs=0.5)
        assert float(row["Lift, 95% low"]) == pytest.approx(exact["lift_ci_low"], abs=5e-3)
    (row,) = (row for row in downloaded(page, "By job") if row["job"] == "fixed")
    (auc,) = table_rows(credit, "metrics", model="tree", slice="job", job="fixed", metric="roc_auc")
    figures = [float(row[f"ROC AUC{end}"]) for end in ("", ", 95% low", ", 95% high")]
    assert figures == pytest.approx([auc["value"], auc["ci_low"], auc["ci_high"]], abs=5e-4)
    assert row["Model"] == "tree"


@pytest.mark.long
def test_a_tiny_p_value_is_downloaded_as_a_number(visit, compared):
    (row,) = downloaded(visit(page_of(compared)), "Against the baseline, tree")
    (exact,) = table_rows(compared, "comparison")
    assert float(row["p-value"]) == pytest.approx(exact["p_value"], rel=0.01, abs=0)


def test_back_returns_to_the_view_before_and_the_link_is_copied(visit, credit):
    page = visit(page_of(credit))
    field(page, "threshold").fill("0.5")
    first = cells(page)
    page.select_option("#model", label="tree")
    page.get_by_role("button", name="partime").click()
    enter(page, per_contact="0,5")
    page.get_by_role("button", name="Copy link").click()
    assert re.search(r"model=tree.*&slice=job\+%3D\+partime&per_contact=0\.5$", pasted(page))
    page.go_back()
    assert page.inner_text(".scope:visible") == "tree · All rows"
    page.go_back()
    assert (page.inner_text(".scope:visible"), cells(page)) == ("logit · All rows", first)
    page.go_forward()
    assert page.input_value("#model") == "1"


def test_a_comma_is_a_decimal_sign_unless_it_could_group_thousands(visit, credit):
    page = visit(page_of(credit))
    original = answer(page)
    enter(page, per_contact="0.5")
    expected = answer(page)
    enter(page, per_contact=None)
    field(page, "per_contact").press_sequentially("0,5")
    assert answer(page) == expected != original
    enter(page, per_contact="1,500")
    assert page.inner_text(".mistake:visible") == "Cost of each contact: write 1500 or 1.5."
    assert answer(page) == original
    enter(page, per_contact=1, depth="12,5")
    assert cells(page)["depth"] == "12.5%"

    texts = {"1,234.5": 1234.5, "1,234,567": 1234567, "0,125": 0.125, "-,5": -0.5, "1e-3": 0.001}
    texts |= dict.fromkeys(["1.234,5", "1,2,3", "0x10", "5 5", "1e999"], "NaN")
    script = visit(f"<script>{markup.render('formats.js')}</script>")
    read = script.evaluate("texts => texts.map(typedNumber).map(String)", list(texts))
    assert read == list(map(str, texts.values()))


@pytest.mark.long
def test_a_weak_slices_rule_is_copied_whole(visit):
    name = "it's  <b>" + "long" * 20
    random = np.random.default_rng(0)
    kind = random.choice([name, "other", "third"], 900)
    rows = pd.DataFrame(
        {"kind" * 70: kind, "y": random.normal(size=900) * (1 + 3 * (kind == name))}
    )
    report = es.find_slices(rows.assign(p=0.0), label="y", prediction="p", features=["kind" * 70])
    page = visit(report.to_html())
    page.get_by_role("button", name="Copy rule").first.click()
    assert pasted(page) == table_rows(report, "weak_slices")[0]["rule"]


def test_with_rare_positives_a_slice_has_the_cut_offs_that_matter(visit):
    random, count = np.random.default_rng(0), 60_000
    score = 1 / (1 + np.exp(random.normal(8, 2, count)))
    rows = pd.DataFrame(
        {"y": random.random(count) < score, "s": score, "half": np.arange(count) % 2}
    )
    report = es.evaluate_binary(rows, "y", "s", by="half", profit=es.Profit.campaign(20, 1))
    page, scores = visit(report.to_html(), address="slice=half+%3D+1"), score[1::2]
    for threshold in (0.2, 0.1, 0.06, 0.02, 0.01):
        enter(page, threshold=threshold)
        selected, actual = number(cells(page)["selected"]), (scores >= threshold).sum()
        assert actual * (1 if actual <= 200 else 0.96) <= selected <= actual
    enter(page, depth=0.1)
    assert (scores >= float(field(page, "threshold").input_value())).sum() == 30

    slider, chart = page.get_by_role("slider"), card(page, "Profit")
    best = report.metric("max_profit_depth", where={"half": 1})
    reach = float(slider.get_attribute("max"))
    assert 3 * best <= reach <= 8 * best
    assert number(chart.locator("text").last.text_content()) == reach
    assert report.plot("profit", where={"half": 1}).get_xticks()[-1] == pytest.approx(reach)
    assert number(card(page, "Lift").locator("text").last.text_content()) <= 0.05
    enter(page, depth=50)
    assert float(slider.input_value()) == 0.5
    enter(page, depth=0.1)
    chart.get_by_role("button", name="Show the whole list").click()
    assert (slider.get_attribute("max"), chart.locator("text").last.text_content()) == ("1", "100%")
