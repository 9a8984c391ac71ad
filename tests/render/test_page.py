import re
import sys

import numpy as np
import pyarrow as pa
import pytest

import evalspark as es
from evalspark.render.data import Slice, SliceReader
from evalspark.render.page import Budget, render_page
from evalspark.render.slices import worst
from evalspark.report.display import content_of
from evalspark.report.report import result_of
from tests.render.samples import HOSTILE, changed, credit_rows, ignore_float_errors, prose
from tests.support.pages import unpacked


def content(report):
    return content_of(result_of(report))


def page_of(report, **budget):
    return render_page(content(report), Budget(**budget))


def test_the_file_is_the_returned_text(credit, tmp_path):
    file = tmp_path / "new folder" / "report.html"
    assert credit.to_html(file) == file.read_text("utf-8") == credit.to_html()


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("s3://bucket/report.html", "driver's own disk"),
        (".", "is a folder"),
        ("", "must be a file name"),
        ("taken/report.html", "cannot be written"),
    ],
)
def test_a_bad_path_is_explained(selection, tmp_path, monkeypatch, path, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "taken").write_text("mine")
    with pytest.raises(es.InputError, match=message):
        selection.to_html(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("library", ["jinja2", "matplotlib"])
def test_without_the_extra_a_page_is_refused_and_a_notebook_gets_text(
    awkward, library, monkeypatch, tmp_path
):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, library, None)
        with pytest.raises(es.InputError, match=f"needs {library}.*: pip install") as refusal:
            awkward.to_html(tmp_path / "report.html")
        shown = awkward._repr_html_()
    assert "%pip install matplotlib jinja2" in str(refusal.value)
    assert "%pip install matplotlib jinja2" in shown
    assert "Deciles" in shown
    assert re.findall("<[^>]*>", shown) == ["<pre>", "</pre>"]
    assert list(tmp_path.iterdir()) == []


def test_the_order_of_a_tables_rows_changes_nothing(any_report):
    random = np.random.default_rng(0)
    tables = {name: any_report.to_arrow(name) for name in any_report.tables}
    shuffled = {name: rows.take(random.permutation(len(rows))) for name, rows in tables.items()}
    same = page_of(changed(any_report, shuffled), views=4) == page_of(any_report, views=4)
    assert same  # no diff of two long pages


@pytest.mark.portable
def test_slices_are_picked_by_all_their_values_wherever_the_table_is(engine, awkward):
    report = awkward
    if engine.spark:
        from evalspark.io.spark.table import SparkTable

        report = changed(
            awkward, {"metrics": SparkTable(engine.frame(awkward.to_arrow("metrics")))}
        )
    shown = content(report)
    slicings = shown.info.slicings

    ranked = worst(shown, "backwards", "roc_auc", slicings, 30)
    rows = awkward.to_pandas("metrics").query("model == 'backwards' and metric == 'roc_auc'")
    values = rows[rows.slice != "overall"].value
    assert [estimate.value for _, estimate in ranked] == [
        *sorted(values.dropna()),
        *[None] * values.isna().sum(),
    ]

    parts = [Slice(slicings[1], values) for values in [(None, 0.5), (HOSTILE, float("nan"))]]
    source = SliceReader(shown, parts)
    for part in parts:
        expected = awkward.metric(
            "roc_auc", "backwards", dict(zip(part.columns, part.values, strict=True))
        )
        assert source.view("backwards", part).value("roc_auc") == expected
    assert source.view("backwards", Slice(slicings[1], (HOSTILE, 0.5))).estimates == {}


def test_tables_that_stay_in_spark_give_the_same_page(spark):
    from evalspark.io.spark.table import SparkTable, as_frame

    rows = credit_rows()
    reference = es.evaluate_binary(rows, label="label", score="logit", by="job")
    report = es.stability(rows, score="logit", reference=reference, by="job")
    tables = result_of(report).tables
    in_spark = {name: SparkTable(as_frame(spark, table)) for name, table in tables.items()}
    same = changed(report, in_spark).to_html() == report.to_html()
    assert same  # no diff of two long pages


@pytest.mark.slow
@pytest.mark.long
def test_ten_thousand_slices_stay_under_8_mb(credit):
    """Each slice is a copy of a real one, with a long name.

    All tie, so the page shows the first ones, and only those need the full-length curves.
    """
    tables = {}
    for name in set(credit.tables) - {"buckets"}:
        logit = result_of(credit).tables[name].where({"model": "logit"})
        real, count = logit.where({"job": "fixed"}).collect(), 10_000 if name == "metrics" else 400
        names = pa.array([f"{number:060}" for number in range(count)], real["job"].type)
        copies = real.take(np.tile(np.arange(len(real)), count))
        column = names.take(np.repeat(np.arange(count), len(real)))
        copies = copies.set_column(2, real.field("job"), column)
        tables[name] = pa.concat_tables([logit.where({"slice": "overall"}).collect(), copies])
    page = changed(credit, tables, models=("logit",)).to_html()
    shown = page.count("<option") - 1
    assert len(page.encode()) < 8_000_000
    assert shown > 50
    assert f"for {shown} of the 10,000 slices" in page
    assert f"the other {10_000 - shown:,}" in page
    assert "The worst 200 of 10,000 slices" in page


@pytest.mark.slow
@pytest.mark.long
def test_a_month_of_days_in_three_regions_is_whole_and_under_2_mb():
    random, count = np.random.default_rng(0), 180_000
    score = 1 / (1 + np.exp(random.normal(1.5, 1.5, count)))
    rows = {
        "y": random.random(count) < score,
        "score": score,
        "day": np.datetime64("2026-03-01") + random.integers(0, 30, count),
        "region": random.choice(["north", "south", "west"], count),
    }
    profit = es.Profit.campaign(4, 1)
    report = es.evaluate_binary(
        pa.table(rows), "y", "score", by="region", time="day", profit=profit
    )
    page = report.to_html()
    assert len(page.encode()) < 2_000_000
    assert unpacked(page).count("<h3>ROC curve</h3>") == 1 + 3 + 30 + 3 * 30


def test_a_page_takes_a_title_notes_and_a_currency(credit):
    page = credit.to_html(title="Q1 <b>", notes=["First & only.", "Second."], currency="$")
    assert "<title>Q1 &lt;b&gt;</title>" in page
    assert re.findall('class="notes">(.*?)</p>', page) == ["First &amp; only.", "Second."]
    assert f"gives a profit of ${credit.metric('max_profit', 'logit'):,.0f}" in page
    assert "profit of $2" not in prose(credit)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"title": 7}, "title must be text"),
        ({"notes": ["a", 1]}, "notes must be text"),
        ({"currency": "1000 EUR"}, "a sign or a code"),
    ],
)
def test_a_bad_cover_is_explained_and_nothing_is_written(selection, tmp_path, given, message):
    with pytest.raises(es.InputError, match=message):
        selection.to_html(tmp_path / "page.html", **given)
    assert list(tmp_path.iterdir()) == []


def test_a_page_states_its_source_rows_settings_and_version(tmp_path):
    file = tmp_path / "scores.csv"
    file.write_text("y,s\n1,0.9\n0,0.2\n1,0.4\n0,\n")
    report = ignore_float_errors(es.evaluate_binary, file, label="y", score="s", invalid="drop")
    about = " ".join(re.sub("<[^>]*>", " ", report.to_html().split('id="about">')[1]).split())
    assert f"Source {file}; format: csv Rows evaluated 3 Invalid rows left out 1" in about
    assert f"evalspark {es.__version__}" in about
    assert "invalid drop" in about


def test_slices_are_left_out_only_if_their_rows_would_be_too_many(credit):
    reader = SliceReader(content(credit))
    reader.views()[0].rows("buckets")
    stored = len(credit.to_arrow("buckets"))
    assert reader.slices_that_fit(100, stored) == 100
    assert reader.slices_that_fit(100, stored - 1) < 5


def test_a_tight_budget_keeps_the_largest_and_the_worst_slice(credit):
    page = page_of(credit, views=4)
    assert re.findall(r">job = (\w+)</option>", page) == ["fixed", "partime"]
    assert "for 0 of the 5 slices" in page_of(credit, size=1)
    assert "left-out" not in credit.to_html()
