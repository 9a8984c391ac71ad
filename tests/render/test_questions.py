"""A report over time, a comparison and a drift report each open with their own question."""

import re
from functools import cache

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.io.store.opening import open_store
from evalspark.report import display
from tests.render.samples import DATA, HOSTILE, credit_rows, prose

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
DAYS = pd.date_range("2026-03-01", periods=30)


def daily_rows(broken=()):
    """On the `broken` days, the scores of the north are noise."""
    rng, rows = np.random.default_rng(0), 36_000
    chance = rng.beta(0.7, 1.5, rows)
    frame = pd.DataFrame({"y": (rng.random(rows) < chance) * 1, "p": chance})
    frame["day"], frame["region"] = rng.choice(DAYS, rows), rng.choice(["north", "south"], rows)
    is_broken = frame.day.isin(DAYS[list(broken)]) & (frame.region == "north")
    frame.loc[is_broken, "p"] = rng.random(is_broken.sum())
    return frame


@cache
def daily(broken=()):
    return es.evaluate_binary(daily_rows(broken), "y", "p", time="day", by="region")


def first_sentence(report):
    return prose(report).partition("* ")[2]


def test_a_report_over_time_opens_with_what_shifted_since_when_and_for_whom():
    said = "Since 2026-03-26, the ROC AUC is worse for region = north."
    report = daily(range(25, 30))
    assert first_sentence(report).startswith(said)
    assert prose(report).index(said) < prose(report).index("Main metrics")


def test_healthy_days_have_not_shifted_and_too_few_are_not_tested():
    assert first_sentence(daily()).startswith("The ROC AUC has not shifted for all rows or any")
    young = es.evaluate_binary(daily_rows().query("day < '2026-03-04'"), "y", "p", time="day")
    assert first_sentence(young).startswith("The ROC AUC was not tested for shifts.")


@pytest.mark.parametrize("options", [{"time": "day"}, {"by": "day"}])
def test_a_broken_day_opens_a_report_that_cannot_be_searched_for_shifts(options):
    healthy, broken = (
        es.evaluate_binary(daily_rows(days).query("day < '2026-03-05'"), "y", "p", **options)
        for days in ((), (2,))
    )
    assert re.match(r"The ROC AUC is clearly worse for \w+ = 2026-03-03", first_sentence(broken))
    assert "clearly worse" not in prose(healthy)


@pytest.mark.long
def test_a_shift_of_another_metric_opens_the_report_when_the_main_one_holds():
    rows = daily_rows()
    rows.loc[rows.day >= DAYS[20], "p"] /= 2
    text = first_sentence(es.evaluate_binary(rows, "y", "p", time="day"))
    assert re.match(r"Since 2026-03-21, the observed / expected is higher", text)


@pytest.mark.long
def test_slices_that_are_too_many_to_search_are_not_called_healthy(monkeypatch):
    monkeypatch.setattr(display, "_MOST_SEARCHED", 50)
    assert "has not shifted for all rows." in prose(daily())
    assert "too many slices to search here" in prose(daily())


def test_broken_days_head_the_table_of_periods_also_when_they_are_long_past():
    text = prose(daily(range(2, 5)))
    assert "From 2026-03-03 to 2026-03-05, the ROC AUC was worse for region = north." in text
    days = re.findall(r"2026-03-(\d\d)", text.partition("By period period")[2])
    assert days[:4] == ["03", "04", "05", "10"]


@pytest.mark.process
@pytest.mark.parametrize("width", [pytest.param(1200, marks=pytest.mark.long), 375])
def test_the_time_chart_follows_the_answer_and_shows_its_values(visit, width):
    report, html = last_days()
    page = visit(html, width)
    assert page.locator(".answers li:visible").first.inner_text().startswith("Since 2026-03-26")
    chart, readout = page.locator(".plot:visible").first, page.locator(".readout")
    assert chart.bounding_box()["y"] < 900
    chart.scroll_into_view_if_needed()

    def expected(day):
        auc = report.metric("roc_auc", where={"region": "north", "period": day})
        return rf"{day}\s+{auc:.3f} \(0\.\d+ to 0\.\d+\)"

    area = chart.locator("svg").first.bounding_box()
    page.mouse.move(area["x"] + area["width"] - 3, area["y"] + 60)
    assert re.fullmatch(expected("2026-03-30"), readout.inner_text())
    chart.press("ArrowLeft")
    assert re.fullmatch(expected("2026-03-29"), readout.inner_text())
    touch = [{"x": area["x"] + 3, "y": area["y"] + 60}]
    device = page.context.new_cdp_session(page)
    device.send("Input.dispatchTouchEvent", {"type": "touchStart", "touchPoints": touch})
    device.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert re.fullmatch(expected("2026-03-22"), readout.inner_text())
    box = readout.bounding_box()
    assert 0 <= box["x"] <= width - box["width"]
    page.mouse.move(1, 1)
    assert readout.count() == 0

    page.select_option("#slice", label="region = south")
    assert "has not shifted for region = south" in page.inner_text(".question:visible")


@cache
def last_days():
    rows = daily_rows(range(25, 30)).query("day >= '2026-03-22'")
    report = es.evaluate_binary(rows, "y", "p", time="day", by="region", points=20)
    return report, report.to_html()


@pytest.mark.long
@pytest.mark.process
def test_a_name_in_the_values_of_a_chart_stays_text(visit):
    rows = daily_rows().query("day < '2026-03-03'")
    page = visit(es.evaluate_regression(rows, "y", {HOSTILE: "p"}, time="day").to_html())
    page.locator("[data-model] .plot").first.press("End")
    assert HOSTILE in page.inner_text(".readout")


@cache
def halves():
    rows = credit_rows()
    return [
        es.evaluate_binary(half, "label", "logit", by="job")
        for half in (rows.query("fold > 2"), rows.query("fold <= 2"))
    ]


def test_a_comparison_opens_with_its_reference():
    new, old = halves()
    size = f"({old.metric('rows'):,.0f} rows)"
    assert f"compared with the reference {size}" in prose(new.compare(old))
    named = new.compare(old, name="last spring")
    assert "What changed against last spring? * ROC AUC is" in prose(named)
    from_file = es.evaluate_binary(DATA / "credit.csv", "label", "logit")
    assert re.search(r"What changed against \S*credit.csv\?", prose(new.compare(from_file)))
    *_, before, last = last_days()[0].split_periods().values()
    assert "What changed against the day from 2026-03-29?" in prose(last.compare(before))
    with pytest.raises(es.InputError, match="name must be text"):
        new.compare(old, name=7)


@pytest.mark.long
def test_the_page_and_the_workbook_of_a_comparison_open_with_it(tmp_path):
    new, old = halves()
    report = new.compare(old, name="last spring")
    html = report.to_html()
    assert html.index("for last spring: within") < html.index("cut-off is")
    report.to_excel(tmp_path / "book.xlsx")
    book = pytest.importorskip("openpyxl").load_workbook(tmp_path / "book.xlsx", read_only=True)
    cells = [row[0] for row in book["Summary"].values if row and row[0]]
    assert cells[2] == "What changed against last spring?"


def test_a_comparison_tells_not_tested_from_within_chance():
    new, old = (
        es.evaluate_regression(
            rows.assign(user=np.where(rows.region == "north", rows.index % 3, rows.index)),
            *("y", "p"),
            by="region",
            cluster="user",
        )
        for rows in (daily_rows()[:2_000], daily_rows()[2_000:4_000])
    )
    report = new.compare(old)
    assert "Not tested: region = north." in prose(report)
    rows = prose(report).partition("RMSE of each slice against")[2]
    assert re.search(r"region = north[^=]* not tested", rows)
    assert re.search(r"region = south[^=]* within chance", rows)
    legend = report.plot("changes").get_legend_handles_labels()[1]
    assert {"Not tested", "Within chance"} <= set(legend)


def test_a_comparison_leads_with_a_worse_metric_when_the_main_one_holds():
    new, old = halves()
    assert "Clearly worse than" not in prose(new.compare(old))
    rows = credit_rows().query("fold > 2").assign(logit=lambda df: df.logit**4)
    text = first_sentence(es.evaluate_binary(rows, "label", "logit").compare(old))
    assert text.startswith("Clearly worse than for the reference: log loss")


@pytest.mark.long
def test_a_comparison_does_not_hide_a_model_that_is_worse_behind_the_best():
    rows, models = credit_rows(), ["logit", "tree"]
    old, new = (es.evaluate_binary(rows[rows.fold % 2 == odd], "label", models) for odd in (0, 1))
    assert "clearly worse than" not in prose(new.compare(old))
    new = es.evaluate_binary(rows[rows.fold % 2 == 1].assign(tree=0.3), "label", models)
    assert first_sentence(new.compare(old)).startswith("The ROC AUC of tree is clearly worse than")


def people(seed, rows=12_000):
    rng = np.random.default_rng(seed)
    numbers = {name: rng.normal(48, 10, rows).round() for name in ("age", "spread", "gaps", "calm")}
    return pd.DataFrame(numbers).assign(channel=rng.choice(["web", "shop"], rows, p=[0.2, 0.8]))


def test_drift_says_in_words_what_moved():
    old, new = people(0), people(1)
    assert not re.search("rose|fell|widened", prose(es.drift(new, reference=old)))
    new = new.assign(age=new.age + 7, spread=2 * new.spread - 48, gaps=new.gaps[:9_000])
    new.loc[:4_000, "channel"] = "web"
    text = prose(es.drift(new, reference=old)).partition("The columns")[0]
    assert f"The median of age rose from {old.age.median():g} to {new.age.median():g}." in text
    assert "The middle 80% of spread widened: it was 35 to 61, and is 22 to 72." in text
    assert re.search(r"share of missing values in gaps rose from 0\S* to 25.0%", text)
    assert f"'web' in channel rose from {np.mean(old.channel == 'web'):.1%} to" in text
    assert not re.search(r"(of|in) calm", text)


def test_stability_says_where_the_weighted_median_went():
    rows = daily_rows().assign(w=lambda df: 1 + 9 * (df.p > 0.3))
    reference = es.evaluate_binary(rows, "y", "p", weight="w")
    text = prose(es.stability(rows.assign(p=rows.p / 2), "p", reference=reference, weight="w"))
    medians = re.search(r"The median of p fell from (\S+) to (\S+)\. ", text).groups()
    median = np.median(np.repeat(rows.p, rows.w))
    assert list(map(float, medians)) == pytest.approx([median, median / 2], abs=0.01)


@pytest.mark.long
def test_trends_of_a_column_that_has_always_differed_do_not_open_calmly(tmp_path):
    old = people(0, 1_000)[["age"]]
    for shift, path in ((0, tmp_path / "calm"), (7, tmp_path / "moved")):
        report = es.drift(old + shift, reference=old)
        for run in range(5):
            report.write(path, str(run))
        text = " ".join(display.trends_text(open_store(None, path)).split()).partition("* ")[2]
        assert text.startswith("In run 4, there is a clear shift" if shift else "The PSI has not")


def test_drift_over_time_opens_with_the_day_and_the_slice():
    old, new = (
        people(seed).assign(
            region=np.resize(["north", "south"], 12_000), day=DAYS[:6].repeat(2_000)
        )
        for seed in (0, 1)
    )
    options = {"reference": old, "columns": ["age", "calm"], "by": "region", "time": "day"}
    assert first_sentence(es.drift(new, **options)).startswith("No day clearly differs")
    new.loc[(new.region == "north") & (new.day >= DAYS[4]), "age"] += 15
    report = es.drift(new, **options)
    assert first_sentence(report).startswith(
        "Since 2026-03-05, age has shifted for region = north."
    )
    assert "the median of age rose from 48 to 63." in first_sentence(report).partition("* ")[0]
    assert "No column has clearly shifted overall, but some slices have." in prose(report)
    assert "age is stable overall, but not in every slice." in prose(report)
    assert "calm is stable." in prose(report)
    assert report.to_html().index("data-readings") < report.to_html().index("All columns")
