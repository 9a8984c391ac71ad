"""Ordered categories keep their order, from every input that has one and in every output."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from evalspark.cli import main
from evalspark.report.display import summary_text
from evalspark.report.report import result_of

ORDER = ["AAA", "AA", "A", "BB", "B"]
_RATINGS = np.random.default_rng(0).choice(ORDER, 500)
ROWS = es.load_credit()[:500].assign(rating=pd.Categorical(_RATINGS, [*ORDER, "D"], ordered=True))
PLAIN = ROWS.astype({"rating": str})


def listed(report, table="metrics", column="rating"):
    return report.to_arrow(table)[column].drop_null().unique().to_pylist()


def in_text(text):
    return list(dict.fromkeys(re.findall(r"(?:^ +|>|= )(A{1,3}|B{1,2})(?:  |<)", text, re.M)))


def evaluate(rows, **options):
    return es.evaluate_regression(rows, "label", "logit", by="rating", **options)


def test_every_table_page_and_sheet_has_the_order(tmp_path):
    openpyxl = pytest.importorskip("openpyxl")
    pytest.importorskip("matplotlib")
    es.evaluate_binary(ROWS, "label", "logit", by="rating", grade="rating").write(tmp_path / "runs")
    report = es.read_report(tmp_path / "runs").compare_slices("rating")
    for table in ("metrics", "lift", "changes"):
        assert listed(report, table) == ORDER
    assert listed(report, "grades", "grade") == report.summary().rating[1:].tolist() == ORDER
    assert es.read_history(tmp_path / "runs", wide=True).rating.dropna().tolist() == ORDER
    assert in_text(summary_text(result_of(report)).partition("By rating")[2]) == ORDER
    assert in_text(report.to_html().partition("<select")[2]) == ORDER
    for kind in ("slices", "grades", "changes"):
        assert [label.get_text() for label in report.plot(kind).get_yticklabels()][-5:] == ORDER
    report.to_excel(tmp_path / "report.xlsx", tables=["metrics", "grades"])
    book = openpyxl.load_workbook(tmp_path / "report.xlsx")
    assert [row[2] for row in book["By slice"].values][2:] == ORDER
    assert [row[3] for row in book["grades"].values][1:6] == ORDER


def test_each_kind_of_ordered_input_is_recognised(tmp_path):
    table = pa.Table.from_pandas(ROWS)
    ROWS.to_parquet(tmp_path / "pandas.parquet")
    stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(100))
    for rows in (table, stream, tmp_path / "pandas.parquet"):
        assert listed(evaluate(rows)) == ORDER
    assert listed(evaluate(ROWS.assign(rating=ROWS.rating.cat.as_unordered()))) == sorted(ORDER)
    ranges = listed(evaluate(ROWS.assign(rating=pd.cut(100 * ROWS.logit, [0, 5, 10, 100]))))
    assert ranges == ["(0, 5]", "(5, 10]", "(10, 100]"]
    numbers = pd.Categorical(ROWS.fold, [5, 4, 3, 2, 1], ordered=True)
    assert listed(evaluate(ROWS.assign(rating=numbers))) == [5, 4, 3, 2, 1]


def test_a_polars_enum_is_ordered_also_in_its_file(tmp_path):
    polars = pytest.importorskip("polars")
    frame = polars.from_pandas(PLAIN).cast({"rating": polars.Enum(ORDER)})
    frame.write_parquet(tmp_path / "rows.parquet")
    assert listed(evaluate(frame)) == listed(evaluate(tmp_path / "rows.parquet")) == ORDER


@pytest.mark.long
@pytest.mark.parametrize("route", ["direct", "sql"])
def test_spark_finds_the_order_in_parquet_files(spark, tmp_path, route):
    ROWS.to_parquet(tmp_path / "rows.parquet")
    assert listed(evaluate(tmp_path / "rows.parquet", route=route)) == ORDER


def test_a_merge_joins_the_orders_of_its_parts():
    def part(*ratings):
        rows = ROWS[ROWS.rating.isin(ratings)]
        return evaluate(rows.assign(rating=rows.rating.cat.remove_unused_categories()))

    merged = es.merge([evaluate(PLAIN), part("AA", "BB"), part("AAA", "AA", "A", "BB", "B")])
    assert listed(merged) == ORDER


def test_classes_and_drifting_categories_have_the_order():
    classes = es.evaluate_multiclass(ROWS.assign(guess=_RATINGS[::-1]), "rating", "guess")
    assert listed(classes, "classes", "class") == listed(classes, "confusion", "actual") == ORDER
    drift = es.drift(ROWS[250:], reference=ROWS[:250], columns=["rating", "logit"])
    assert listed(drift, "drift", "category") == ORDER
    assert drift.settings["category_order"] == {"rating": ORDER}


def test_plain_text_takes_a_stated_order(tmp_path, capsys):
    report = evaluate(PLAIN).order_categories({"RATING": ["BB", "AAA"]})
    assert listed(report) == ["BB", "AAA", "A", "AA", "B"]
    for order, problem in (({"job": ["a"]}, "no column of"), ({"rating": "AAA"}, "must list")):
        with pytest.raises(es.InputError, match=problem):
            report.order_categories(order)
    PLAIN.to_csv(tmp_path / "rows.csv", index=False)
    words = f"binary --input {tmp_path}/rows.csv --label label --score logit --grade rating"
    words = [
        *words.split(),
        "--engine",
        "local",
        "--output",
        f"{tmp_path}/runs",
        "--category-order",
    ]
    assert main([*words, "ratin=A"]) == 2
    assert "evaluating" not in capsys.readouterr().err
    assert main([*words, "rating=" + ",".join(ORDER)]) == 0
    assert listed(es.read_report(tmp_path / "runs"), "grades", "grade") == ORDER
