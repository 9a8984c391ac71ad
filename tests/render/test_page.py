import re
import sys

import numpy as np
import pytest
from pyspark.sql import functions as F

import evalspark as es
from evalspark.render.data import Slice, Source
from evalspark.render.page import Budget, render_page
from evalspark.render.slices import worst
from tests.render.samples import HOSTILE, changed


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


def test_without_the_extra_a_page_is_refused_and_a_notebook_gets_text(awkward, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(es.InputError, match=r"needs jinja2.*pip install matplotlib jinja2"):
        awkward.to_html()
    shown = awkward._repr_html_()
    assert "Deciles" in shown
    assert re.findall("<[^>]*>", shown) == ["<pre>", "</pre>"]


def test_the_order_of_a_tables_rows_changes_nothing(any_report):
    random = np.random.default_rng(0)
    tables = {name: table.collect(10**6) for name, table in any_report._tables.items()}
    shuffled = {name: rows.take(random.permutation(len(rows))) for name, rows in tables.items()}
    budget = Budget(views=4)
    same = render_page(changed(any_report, shuffled), budget) == render_page(any_report, budget)
    assert same  # no diff of two long pages


def test_a_table_on_the_cluster_gives_the_same_slices(awkward):
    remote = changed(awkward, {"metrics": awkward.metrics})
    slicings = awkward._info.slicings
    here, there = (
        worst(report, "backwards", "roc_auc", slicings, 30) for report in (awkward, remote)
    )
    assert [(part.key, value) for part, value in here] == [(p.key, value) for p, value in there]

    parts = [Slice(slicings[1], values) for values in [(None, 0.5), (HOSTILE, float("nan"))]]
    for report in (awkward, remote):
        source = Source(report, parts)
        for part in parts:
            where = dict(zip(part.columns, part.values, strict=True))
            expected = awkward.metric("roc_auc", "backwards", where)
            assert source.view("backwards", part).value("roc_auc") == expected
        assert source.view("backwards", Slice(slicings[1], (HOSTILE, 0.5))).estimates == {}


def test_ten_thousand_slices_stay_under_8_mb(spark, credit):
    """Each slice is a copy of a real one, with full-length curves and a long name."""
    names = spark.range(10_000).select(F.format_string("%060d", "id").alias("job"))
    tables = {}
    for name in set(credit.tables) - {"buckets"}:
        rows = credit.tables[name].where("model = 'logit'")
        copies = rows.where("job = 'fixed'").drop("job").crossJoin(names)
        tables[name] = rows.where("slice = 'overall'").unionByName(copies)
    page = changed(credit, tables, models=("logit",)).to_html()
    shown = page.count("<template")
    assert len(page.encode()) < 8_000_000
    assert shown > 50
    assert f"for {shown} of the 10,000 slices" in page
    assert f"the other {10_000 - shown:,}" in page
    assert "The worst 200 of 10,000 slices" in page


def test_a_tight_budget_keeps_the_largest_and_the_worst_slice(credit):
    page = render_page(credit, Budget(views=4))
    assert re.findall(r">job = (\w+)</option>", page) == ["fixed", "partime"]
    assert "for 0 of the 5 slices" in render_page(credit, Budget(size=1))
    assert "left-out" not in credit.to_html()
