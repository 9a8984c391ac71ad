"""The page in Chromium. The `visit` fixture also fails on any console message or request."""

import csv
import io
import re

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.render import formats as f
from evalspark.render import markup
from tests.render.reader import (
    READ_CELLS,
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
from tests.render.samples import (
    HOSTILE,
    HOSTILE_MODEL,
    changed,
    credit_rows,
    prose,
    table_rows,
)

pytestmark = pytest.mark.process

READ_STOPS = f"""(control, depths) => depths.map(depth => {{
  const slider = control.querySelector("[type=range]");
  slider.value = depth;
  slider.dispatchEvent(new Event("input", {{bubbles: true}}));
  return ({READ_CELLS})(control);
}})"""
OVERFLOW = "document.documentElement.scrollWidth - window.innerWidth"
CUT_OFF = """() => [...document.querySelectorAll("main *")].filter(part => {
  if (!part.checkVisibility() || part.closest(".scroll *, svg")) return false;
  const box = part.getBoundingClientRect(), hides = getComputedStyle(part).overflowX === "hidden";
  return box.left < 0 || box.right > innerWidth || (hides && part.scrollWidth > part.clientWidth);
}).map(part => part.outerHTML.slice(0, 80))"""
HIDDEN_COLUMNS = """() => [...document.querySelectorAll(".grid")].map(
  table => table.querySelector("[data-deciding]") ?? table.rows[0].cells[1]
).filter(heading => {
  const edge = heading.closest(".scroll").getBoundingClientRect().right;
  return heading.checkVisibility() && heading.getBoundingClientRect().right > edge + 1;
}).map(heading => heading.textContent)"""


def assert_control_shows_tables(page, report, scores, sign, **key):
    """`scores` are those of the rows, against which each printed rule is held."""
    rows, profits = (table_rows(report, table, **key) for table in ("thresholds", "profit"))
    step = len(rows) // 40 + 1
    rows, profits = ([*table[:-1:step], table[-1]] for table in (rows, profits))
    stops = page.locator(".control:visible").evaluate(READ_STOPS, [row["depth"] for row in rows])
    assert (stops[0]["rule"], stops[-1]["rule"]) == ("nobody", "everybody")
    for stop, row, money in zip(stops, rows, profits, strict=True):
        for name in ("tp", "fp", "fn", "tn"):
            assert stop[name] == f.count(row[name])
        for name in ("precision", "recall", "accuracy", "depth"):
            assert stop[name] == f.percent(row[name])
        assert stop["profit"] == f.money(money["profit"])
    for stop in stops[1:-1] if scores is not None else ():
        printed = float(stop["rule"].removeprefix(f"score {sign} "))
        assert (scores >= printed).sum() == number(stop["selected"])
    assert all(stop["rule"].startswith(f"score {sign} ") for stop in stops[1:-1])


def test_the_control_shows_the_thresholds_table_of_each_model_and_slice(visit, credit):
    page, rows = visit(page_of(credit)), credit_rows()
    assert_control_shows_tables(page, credit, rows.logit, ">=", model="logit")
    page.select_option("#model", label="tree")
    assert_control_shows_tables(page, credit, rows.tree, ">=", model="tree")
    page.select_option("#slice", label="job = freelance")
    rows, key = rows[rows.job == "freelance"], {"slice": "job", "job": "freelance"}
    assert_control_shows_tables(page, credit, rows.tree, ">=", model="tree", **key)
    auc = credit.metric("roc_auc", "tree", {"job": "freelance"})
    assert f"ROC AUC is {auc:.3f}" in page.inner_text(".findings:visible")
    assert page.locator("[data-model]:visible h2").inner_text().endswith("(tree)")
    facts = f"job = freelance · {len(rows):,} rows · {rows.label.mean():.1%} positive"
    assert page.locator(".facts:visible").all_inner_texts() == [facts]
    assert "This slice is given the whole capacity" in answer(page)


def test_keys_presets_and_links_work(visit, credit):
    page = visit(page_of(credit))
    control = page.locator(".control:visible")
    assert number(cells(page)["profit"]) == credit.metric("max_profit", "logit")

    control.get_by_role("button", name="Stated threshold").click()
    assert number(cells(page)["tp"]) == credit.metric("tp", "logit")
    assert control.locator("caption").inner_text() == "Confusion matrix: score >= 0.5"
    marker = page.locator("figure:visible", has_text="ROC curve").locator(".plot .follower")
    place = [number(marker.get_attribute(name)) for name in ("cx", "cy")]
    fpr, recall = (credit.metric(name, "logit") for name in ("fpr", "recall"))
    assert place == pytest.approx([fpr, 1 - recall], abs=1e-3)

    slider = control.get_by_role("slider")
    slider.press("End")
    assert (cells(page)["rule"], cells(page)["limit"]) == ("everybody", "over capacity")
    slider.press("ArrowLeft")
    assert cells(page)["depth"] == f.percent(
        table_rows(credit, "thresholds", model="logit")[-2]["depth"]
    )
    slider.click()  # in the middle
    assert number(cells(page)["depth"]) == pytest.approx(0.5, abs=0.01)
    depth = cells(page)["depth"]
    page.select_option("#model", label="tree")
    assert cells(page)["depth"] == depth

    page.get_by_role("button", name="partime").click()
    assert "job = partime" in page.inner_text(".scope:visible")


def test_a_cut_off_is_typed_as_a_threshold_a_depth_or_a_count(visit, credit):
    page, rows = visit(page_of(credit), width=360, address="model=tree"), credit_rows()
    points = {
        "threshold=0.3": ("threshold", 0.3),
        "depth=0.25": ("depth", 25),
        "top=500": ("count", 500),
    }
    exact = es.evaluate_binary(rows, label="label", score=["logit", "tree"], at=list(points))
    for at, (name, value) in points.items():
        field(page, name).fill(str(value))
        for count in ("tp", "fp"):
            assert cells(page)[count] == f.count(exact.metric(f"{count}@{at}", "tree"))
        assert ("shared pro rata" in cells(page)["remark"]) == (name != "threshold")

    page.select_option("#model", label="logit")  # its curve is thinned
    field(page, "depth").fill("25")
    assert cells(page)["tp"] == f.count(exact.metric("tp@depth=0.25", "logit"))
    remarks = set()
    for threshold in (0.1, 0.2, 0.3, 0.4, 0.5, 0.6):
        field(page, "threshold").fill(str(threshold))
        shown = cells(page)
        printed = float(shown["rule"].split()[-1])
        assert (rows.logit >= printed).sum() == number(shown["selected"])
        assert (printed != threshold) == ("nearest stricter" in shown["remark"])
        remarks.add(bool(shown["remark"]))
    assert remarks == {True, False}


@pytest.mark.long
def test_typed_amounts_give_the_optimum_that_the_library_finds(visit, compared):
    """The page's curves are thinned, and a merge has only buckets: each must keep its bound."""
    page, rows = visit(page_of(compared)), credit_rows()
    assert page.locator(".profit figure:visible").count() == 0
    random, bounds = np.random.default_rng(0), []
    limits = [{}, {"fixed": 150}, {"capacity": 703}, {"budget": 333, "fixed": 50}, {"fixed": 1e6}]
    for limit in [*limits, *limits[2:4]]:
        amounts = {"per_response": round(random.uniform(2, 9), 2), "per_contact": 1.5, **limit}
        enter(page, **{"fixed": None, "capacity": None, "budget": None, **amounts})
        profit = es.Profit.campaign(**amounts)
        exact = es.evaluate_binary(rows, label="label", score="logit", profit=profit)
        merged = table_rows(
            es.merge([compared], profit=profit), "metrics", model="logit", metric="max_profit"
        )[0]
        shown, stated = cells(page), re.search(r"could earn up to (\S+) more", answer(page))
        bounds.append(number(stated[1]) if stated else 0)
        earned = number(shown["profit"])
        assert earned - 0.5 <= exact.metric("max_profit") <= earned + bounds[-1] + 0.5
        assert -bounds[-1] - 0.5 <= earned - merged["value"] <= merged["error_bound"] + 0.5
        if not stated:
            assert shown["depth"] == f.percent(exact.metric("max_profit_depth"))
        assert f"logit (best {shown['profit']} at {shown['depth']})" in page.inner_text(
            ".profit figure:visible"
        )
        assert shown["profit"] in page.inner_text(".tiles:visible")
    assert bounds[:2] == [0, 0]  # without a limit the optimum is a corner of the hull
    assert any(bounds)


@pytest.mark.parametrize(
    ("make", "stated", "typed"),
    [
        (
            es.Profit.campaign,
            {"per_response": 4, "per_contact": 1},
            {"per_contact": 2, "budget": 900},
        ),
        (es.Profit.campaign, {"per_response": 4, "per_contact": 1}, {"per_contact": 0}),
        (es.Profit.campaign, {"per_response": "worth", "per_contact": 1}, {"per_contact": 2}),
        (es.Profit.campaign, {"per_response": 9, "per_contact": "worth"}, {"budget": 2000}),
        (es.Profit, {"fp": -1, "fn": "loss"}, {"fp": -2.5, "tn": 1, "capacity": 600}),
        (es.Profit.retention, {"value": 200, "incentive": 10, "contact": 1}, {"incentive": 25}),
        (es.Profit.lending, {"roi": 0.26}, {"roi": 9}),
    ],
)
@pytest.mark.long
def test_the_answer_for_typed_amounts_is_that_of_a_new_evaluation(visit, make, stated, typed):
    rows = credit_rows().assign(worth=lambda df: 1 + df.id % 7, loss=lambda df: -(df.id % 9))
    rows = rows.assign(logit=rows.logit.round(2))  # few enough scores for the page to hold all
    before, after = (
        es.evaluate_binary(rows, label="label", score=["logit", "tree"], profit=make(**amounts))
        for amounts in (stated, stated | typed)
    )
    page = visit(before.to_html())
    original = answer(page)
    enter(page, **typed)
    assert answer(page) != original
    # Only an evaluation knows the interval of the profit for these amounts.
    of_interval = r" \(95% interval [^)]*\)|, but its profit may be chance"
    assert answer(page) in re.sub(of_interval, "", prose(after))
    assert page.locator("[data-topic=stated-amounts]:visible").count() == 0
    page.get_by_role("button", name="Restore the report's own").click()
    assert answer(page) == original


def test_the_page_owns_up_to_what_it_cannot_work_out(visit):
    rows = credit_rows().assign(worth=lambda df: 1 + df.id % 7)
    profit = es.Profit.campaign("worth", 1)
    page = visit(es.evaluate_binary(rows, label="label", score="logit", profit=profit).to_html())
    original = answer(page)
    assert field(page, "per_response").count() == 0
    assert "the column worth" in page.inner_text(".amounts")
    enter(page, per_contact=2)
    assert "one between them could earn more" in answer(page)
    enter(page, per_contact=-2)
    assert page.inner_text(".mistake") == "Cost of each contact: enter a number of 0 or more."
    assert answer(page) == original


def test_a_link_restores_the_view(visit, credit):
    html = credit.to_html(currency="EUR")
    page = visit(html)
    page.select_option("#model", label="tree")
    page.select_option("#slice", label="job = fixed")
    enter(page, per_contact=2, capacity=None, count=300)
    page.wait_for_url(re.compile("count=300"))
    again = visit(html, address=page.url.partition("#")[2])
    assert again.inner_text(".scope:visible").startswith("tree · job = fixed")
    assert (cells(again), answer(again)) == (cells(page), answer(page))
    assert cells(again)["profit"].endswith(" EUR")
    assert [field(again, name).input_value() for name in ("per_contact", "capacity")] == ["2", ""]

    again.evaluate("location.hash = 'model=forest&count=x&per_contact=<i>'")
    assert 'the model "forest", which this page lacks' in again.inner_text("#lacking:visible")
    assert cells(again)["profit"] == f"{credit.metric('max_profit', 'logit'):,.0f} EUR"


def test_every_table_is_copied_and_downloaded_with_text_kept_as_text(visit):
    names = ["=1+1", "@SUM(A1)", '+a,"b"', "-x", "a;=2", "-5", "東京"]
    df = pd.DataFrame({"y": [0, 1] * 7000, "s": [0.2, 0.9] * 7000, "=by": np.repeat(names, 2000)})
    report = es.evaluate_binary(df, label="y", score="s", by="=by", profit=es.Profit(tp=2, fixed=9))
    page = visit(report.to_html(currency="$"))
    assert page.locator(".export").count() == page.locator("table").count()
    rows = downloaded(page, "By =by")
    assert {row["'=by"] for row in rows} == {*(f"'{name}" for name in names[:4]), *names[4:]}
    assert {(row["Rows"], row["Highest profit"]) for row in rows} == {("2000", "1991")}

    card(page, "By =by").get_by_role("button", name="Copy").click()
    assert list(csv.DictReader(io.StringIO(pasted(page)), delimiter="\t")) == rows


def test_the_scripts_write_numbers_as_the_library_does(visit):
    random = np.random.default_rng(0)
    values = random.choice([-1, 1], 300) * 10 ** random.uniform(-3.9, 9, 300)
    values = [0, 0.125, 0.25, 2.675, 999.96, 1000.5, 1001.5, 0.99996, *values.tolist()]
    script = markup.render("formats.js")
    page = visit(f"<script>const CURRENCY = '$'; {script}</script>")
    with f.in_currency("$"):
        for name in ("count", "money", "times", "percent"):
            inputs = [value for value in values if name != "percent" or abs(value) < 1000]
            texts = page.evaluate(f"values => values.map(format.{name})", inputs)
            assert texts == list(map(getattr(f, name), inputs))


def test_awkward_names_stay_text_and_every_slice_opens(visit, awkward):
    page = visit(changed(awkward, warnings=(HOSTILE,)).to_html())
    assert HOSTILE_MODEL in page.title()
    assert page.inner_text(".alert") == f"Warning. {HOSTILE}"
    assert_control_shows_tables(page, awkward, None, "<=", model=HOSTILE_MODEL)
    labels = page.locator("#slice option").all_text_contents()
    assert {f"a.b <i> = {value}" for value in (HOSTILE, "(null)", "null", '""')} <= set(labels)
    for label in (label for label in labels if "kind" not in label):
        page.select_option("#slice", label=label)
        assert label in page.text_content(".scope:visible")
    assert page.locator("img, i").count() == 0


def test_without_javascript_every_model_reads_and_nothing_is_dead(visit, credit):
    page = visit(page_of(credit), script=False)
    first, second = page.locator(".findings:visible").all_inner_texts()
    assert "ranking is good" in first
    assert "ranking is mediocre" in second
    assert page.locator("figure:visible", has_text="ROC curve").count() == 2
    assert number(page.inner_text("[data-field=profit]")) == credit.metric("max_profit", "logit")
    assert page.locator("select:visible, :is(input, button):enabled:visible").count() == 0


def test_print_drops_the_controls_and_unfolds_the_tables(visit, credit):
    page = visit(page_of(credit), width=690)  # A4 within its margins
    page.emulate_media(media="print")
    assert page.locator("select:visible, .control input:visible, .export:visible").count() == 0
    assert page.evaluate(OVERFLOW) <= 0
    page.evaluate("window.dispatchEvent(new Event('beforeprint'))")
    assert page.locator("td:visible", has_text="observed_expected").count() == 1
    page.evaluate("window.dispatchEvent(new Event('afterprint'))")
    assert page.locator("details[open]").count() == 0


def test_every_page_fits_a_phone(visit, any_report):
    page = visit(page_of(any_report), width=360)
    assert page.locator(".findings:visible li").count() > 0
    assert page.locator(".plot:visible").count() > 0
    assert page.evaluate(OVERFLOW) <= 0
    assert page.evaluate(CUT_OFF) == []
    assert page.evaluate(HIDDEN_COLUMNS) == []


def test_on_a_phone_a_table_scrolls_with_its_first_column_pinned(visit, credit):
    table = visit(page_of(credit), width=360).get_by_role("group", name="Deciles")
    first, last = (table.locator("tbody tr").first.locator("td").nth(i) for i in (0, -1))
    left = first.bounding_box()["x"]
    assert last.bounding_box()["x"] > 360
    table.evaluate("table => table.scrollLeft = table.scrollWidth")
    assert first.bounding_box()["x"] == pytest.approx(left, abs=1)
    assert left + first.bounding_box()["width"] < last.bounding_box()["x"] < 300


def test_failed_checks_are_announced_at_the_top(visit, compared):
    report = changed(compared)
    report.check(["roc_auc >= 0.8"])
    page = visit(report.to_html())
    assert "1 of 2 failed" in page.inner_text(".alert")
    assert "tree" in page.inner_text("#checks tr.marked")


def test_reports_in_a_notebook_keep_to_themselves(visit, credit):
    shown = credit._repr_html_()
    host = "<style>.findings { display: none }</style><select id='model'></select><h2>Mine</h2>"
    page = visit(f"<!DOCTYPE html><meta charset='utf-8'>{host}{shown}{shown}")
    first, second = page.frame_locator("iframe >> nth=0"), page.frame_locator("iframe >> nth=1")
    first.locator("#model").select_option(label="tree")
    assert "mediocre" in first.locator(".findings:visible").inner_text()
    assert "good" in second.locator(".findings:visible").inner_text()
    first.locator("[name=per_contact]:visible").fill("9")
    assert "No cut-off pays" in first.locator(".answers:visible").inner_text()
    with page.expect_download() as download:
        first.get_by_role("button", name="Download CSV").first.click()
    assert download.value.suggested_filename.endswith(".csv")
    assert page.evaluate("[document.styleSheets.length, document.scripts.length]") == [1, 0]
    assert page.evaluate("document.documentElement.className") == ""
