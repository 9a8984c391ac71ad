import re
import sys

import pytest

import evalspark as es
from evalspark.io.store.opening import open_store
from evalspark.report.display import trends_html, trends_text
from tests.render.reader import downloaded
from tests.render.samples import credit_rows, ignore_float_errors


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Eight days, on the last two of which the model named "p" is the weaker tree."""
    path = tmp_path_factory.mktemp("runs")
    logit = es.evaluate_binary(credit_rows(), label="label", score={"p": "logit"})
    for day in (10, *range(3, 10)):
        report = logit
        if day > 8:
            report = es.evaluate_binary(credit_rows(), label="label", score={"p": "tree"})
        if day == 10:
            report.check("roc_auc >= 0.8")
        report.write(path, f"2026-03-{day:02}")
    return open_store(None, path)


def test_a_drop_is_dated_and_the_latest_run_is_told(store):
    text = " ".join(trends_text(store).split())
    assert "In run 2026-03-10, the ROC AUC of p is 0.741 (95% interval 0.725 to 0.758)" in text
    assert (
        "Since 2026-03-09, the ROC AUC is worse for all rows. It went from 0.830 to 0.741" in text
    )
    assert text.index("2026-03-08 0.830 (0.817 to 0.843)") < text.index("2026-03-07 0.830")


@pytest.mark.process
def test_the_page_plots_each_run_with_its_interval(store, visit, tmp_path):
    page = visit(trends_html(store, tmp_path / "trends.html"))
    assert (tmp_path / "trends.html").exists()
    assert {row["Model"] for row in downloaded(page, "p, latest run first")} == {"p"}
    chart = page.locator("figure", has_text="ROC AUC").locator(".plot")
    dots = chart.locator("circle").all()
    ring, *depths = [float(dot.get_attribute("cy").rstrip("%")) for dot in dots]
    assert depths[0] == depths[5] < depths[6] == ring  # the drop is ringed
    strokes = [path.get_attribute("d").count("M") for path in chart.locator("path[stroke]").all()]
    assert sorted(strokes) == [1, 1, 8]
    assert chart.locator("text").all_text_contents() == ["2026-03-03", "2026-03-07", "2026-03-10"]


def test_runs_with_other_settings_are_flagged(tmp_path):
    for run, positive in (("a", 1), ("b", 0)):
        report = ignore_float_errors(
            es.evaluate_binary, credit_rows(), label="label", score="logit", positive=positive
        )
        report.write(tmp_path, run)
    assert "the runs differ in positive" in trends_text(open_store(None, tmp_path))


def test_without_jinja2_the_page_is_refused_with_the_install_command(store, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(es.InputError, match="%pip install matplotlib jinja2"):
        trends_html(store)


def test_an_empty_folder_is_refused(tmp_path):
    with pytest.raises(es.InputError, match="no complete report"):
        trends_text(open_store(None, tmp_path))


def test_the_start_of_a_shift_and_failed_checks_are_marked(store):
    text = trends_text(store).split("p, latest run first")[1].split("Failed checks")[0]
    remarks = re.findall(r"(2026-03-\d\d) .*(FAILED a check|ROC AUC worse)", text)
    assert remarks == [("2026-03-10", "FAILED a check"), ("2026-03-09", "ROC AUC worse")]
    chart = trends_html(store).split("<figure")[1].split('class="legend"')[0]
    assert (chart.count('r="7.5"'), chart.count('stroke-dasharray="2 3"')) == (1, 1)
