"""Every task takes its rows from any frame, stream or file, and needs no Spark for that."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import evalspark as es
from tests.contract.case import all_cases, case_of_each_function, whole
from tests.support.compare import assert_metrics, assert_same_tables, rows_of
from tests.support.engines import LOCAL

CASES = all_cases()
every_case = pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)


def polars(rows, _):
    return pytest.importorskip("polars").from_arrow(rows)


def pandas_with_an_index(rows, _):
    return rows.to_pandas().set_index(np.arange(len(rows))[::-1] // 2)


def pandas_nullable(rows, _):
    return rows.to_pandas().convert_dtypes()


def pandas_objects(rows, _):
    return pd.DataFrame(rows.to_pydict(), dtype=object)


def pandas_on_arrow(rows, _):
    return rows.to_pandas(types_mapper=pd.ArrowDtype)


def pandas_categorical(rows, _):
    return rows.to_pandas(strings_to_categorical=True)


def pandas_with_odd_unused_columns(rows, _):
    frame = rows.to_pandas().assign(mixed=[1, "a", object()] * (len(rows) // 3), imaginary=1j)
    frame[7] = pd.Period("2026-01")
    return frame


def stream(rows, _):
    return pa.RecordBatchReader.from_batches(rows.schema, iter(rows.to_batches(170)))


def parquet_file(rows, folder):
    pq.write_table(rows, folder / "rows.parquet", row_group_size=250)
    return folder / "rows.parquet"


def parquet_folder(rows, folder):
    for number, part in enumerate([rows[:1], rows[:0], rows[1:700], rows[700:]]):
        pq.write_table(part, folder / f"part-{number}.parquet")
    (folder / "_SUCCESS").touch()
    return str(folder)


def csv_file(rows, folder):
    pyarrow.csv.write_csv(rows, folder / "rows.csv")
    return str(folder / "rows.csv")


def json_file(rows, folder):
    (folder / "rows.json").write_text("".join(f"{json.dumps(row)}\n" for row in rows.to_pylist()))
    return folder / "rows.json"


FORMS = {
    polars: "polars",
    pandas_with_an_index: "pandas",
    pandas_nullable: "pandas",
    pandas_objects: "pandas",
    pandas_on_arrow: "pandas",
    pandas_categorical: "pandas",
    pandas_with_odd_unused_columns: "pandas",
    stream: "pyarrow",
    parquet_file: "pandas",
    parquet_folder: "pandas",
    csv_file: "pandas",
    json_file: "pandas",
}


def fits(case, form):
    return form is not csv_file or not any(map(pa.types.is_nested, case.rows.schema.types))


@pytest.mark.parametrize(
    ("case", "form"),
    [
        pytest.param(case, form, id=f"{case.name}-{form.__name__}")
        for case in CASES
        for form in FORMS
        if fits(case, form)
    ],
)
@pytest.mark.long
def test_every_form_gives_the_same_report_in_frames_of_its_kind(case, form, tmp_path):
    report = case.evaluate(form(case.rows, tmp_path))
    assert (report.engine, report.route) == ("local", None)
    assert type(report.metrics).__module__.partition(".")[0] == FORMS[form]
    assert_same_tables(report, whole(case, LOCAL))


@every_case
def test_any_table_comes_as_arrow_and_as_pandas(case):
    report = whole(case, LOCAL)
    for name, table in report.tables.items():
        frame = report.to_pandas(name)
        assert report.to_arrow(name).equals(table)
        assert (list(frame.columns), len(frame)) == (table.column_names, len(table))
    with pytest.raises(es.InputError, match="Did you mean 'metrics'"):
        report.to_pandas("metric")


@every_case
def test_the_callers_frame_is_left_as_it_was(case):
    frame = case.rows.to_pandas()
    before = frame.copy(deep=True)
    case.evaluate(frame)
    pd.testing.assert_frame_equal(frame, before)


@every_case
@pytest.mark.parametrize("data", [None, 7, np.zeros((3, 2))], ids=["None", "number", "matrix"])
def test_what_is_not_a_frame_is_refused_with_the_choices(case, data):
    with pytest.raises(es.InputError, match="pandas"):
        case.evaluate(data)


@pytest.mark.parametrize(
    "scores",
    [
        np.array([0.9, 0.2, np.nan, np.nan]),
        pd.array([0.9, 0.2, None, None], "Float64"),
        np.array([0.9, 0.2, None, np.nan], object),
        pd.array([9, 2, None, None], "Int8"),
    ],
    ids=lambda scores: str(scores.dtype),
)
def test_nan_and_null_in_pandas_are_both_missing(scores):
    frame = pd.DataFrame({"y": pd.array([True, False, True, None], "boolean"), "s": scores})
    with pytest.raises(es.InputError, match="2 of 4 rows"):
        es.evaluate_binary(frame, "y", "s")
    report = es.evaluate_binary(frame, "y", "s", invalid="drop")
    assert_metrics(report, {"rows": 2, "invalid_rows": 2, "roc_auc": 1})


def test_long_slice_values_beside_a_null_keep_every_digit_in_pandas():
    ids = pd.array([2**53, 2**53 + 1, 2**53 + 1, None], "Int64")
    report = es.evaluate_regression(pd.DataFrame({"id": ids, "y": 1, "p": 2}), "y", "p", by="id")
    counts = report.metrics.query("metric == 'rows' and slice == 'id'").dropna(subset="id")
    assert dict(zip(counts.id, counts.value, strict=True)) == {2**53: 1, 2**53 + 1: 2}
    assert report.metric("rows", where={"id": None}) == 1


def test_a_category_that_no_row_has_is_neither_a_slice_nor_a_class():
    kinds = pd.Categorical(["b", "a", "b"], categories=["unused", "b", "a"])
    frame = pd.DataFrame({"y": kinds, "p": kinds.reorder_categories(["a", "b", "unused"])})
    report = es.evaluate_multiclass(frame, "y", "p", by="y")
    assert [row["class"] for row in rows_of(report, "classes", slice="overall")] == ["a", "b"]
    assert (report.metric("accuracy"), len(report.summary())) == (1, 3)


def test_chunks_with_dictionaries_of_their_own_give_the_same_slices():
    parts = [pa.array(values).dictionary_encode() for values in (["a", "b"], ["b", "c", "b"])]
    rows = pa.table({"kind": pa.chunked_array(parts), "y": [1, 2, 3, 4, 5], "p": [0] * 5})
    report = es.evaluate_regression(rows, "y", "p", by="kind")
    assert [report.metric("mae", where={"kind": kind}) for kind in "abc"] == [1, 10 / 3, 4]


WITHOUT_SPARK = """
import sys
import pyarrow.parquet as pq
import evalspark as es
from tests.contract.case import all_cases

for number, case in enumerate(all_cases()):
    path, folder = (f"{sys.argv[1]}/{number}{end}" for end in (".parquet", ""))
    pq.write_table(case.rows, path)
    for run, data in enumerate([path, case.rows.to_pandas()]):
        case.evaluate(data).write(folder, str(run))
    report = es.merge_runs(folder) if case.bounded else es.read_report(folder, "0")
    assert report.check("rows > 0") and len(es.read_history(folder, "metrics"))
    repr(report), report.summary()
report.to_html()
print(sorted(name for name in sys.modules if name.startswith(("pyspark", "py4j"))))
"""


@pytest.mark.slow
@pytest.mark.long
def test_evaluating_storing_merging_checking_and_drawing_import_no_pyspark(tmp_path):
    command = [sys.executable, "-c", WITHOUT_SPARK, tmp_path]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr


@pytest.mark.parametrize("case", case_of_each_function(), ids=lambda case: case.function)
def test_empty_rows_of_a_csv_file_count_only_once_the_user_says_so(case, tmp_path):
    path = tmp_path / "rows.csv"
    header, *rows = case.rows.to_pandas().to_csv(index=False).splitlines()
    path.write_text("\n".join([header, "," * header.count(","), *rows]))
    with pytest.raises(es.InputError, match="cells are all empty"):
        case.evaluate(path, invalid="drop")
    counts = {}
    for reading in ("skip", "keep"):
        metrics = case.evaluate(path, invalid="drop", empty_rows=reading).metrics
        overall = metrics[(metrics.slice == "overall") & (metrics.model == metrics.model[0])]
        counts[reading] = overall.value[overall.metric.isin(["rows", "invalid_rows"])].sum()
    assert counts["keep"] == counts["skip"] + 1


@pytest.mark.parametrize(
    "case", [c for c in case_of_each_function() if c.takes("time")], ids=lambda case: case.function
)
def test_a_time_format_gives_the_order_of_day_and_month(case):
    rows = case.rows.append_column("dated", pa.array(["02/03/2026"] * case.rows.num_rows))
    report = case.evaluate(rows, time="dated", time_format="%m/%d/%Y")
    assert list(report.split_periods()) == ["2026-02-03"]
