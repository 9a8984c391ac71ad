"""`evalspark apply` writes every row and column once more, and replaces nothing else."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evalspark as es

LOANS = es.load_credit()[:600].rename_axis("loan").reset_index()
REPORT = es.evaluate_binary(LOANS, "label", "logit", at="fpr=0.1")


@pytest.fixture
def apply(job, engine, tmp_path):
    REPORT.write(tmp_path / "reports", "first")
    LOANS.to_parquet(tmp_path / "new.parquet")

    def run(*flags, input="new.parquet", output="out.parquet"):
        source = ["--input", tmp_path / input] if input else []
        target = ["--output", tmp_path / output] if output else []
        return job("apply", tmp_path / "reports", *source, *target, "--engine", engine.name, *flags)

    return run


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.portable
def test_the_rows_get_the_columns_of_the_library(apply, tmp_path):
    rows = LOANS.assign(logit=[np.nan, 1.0, *LOANS.logit[2:]])
    rows.to_parquet(tmp_path / "new.parquet")
    outcome = apply("--json", "-")
    assert outcome.status == 0, outcome.err
    expected = REPORT.decision().apply(REPORT.calibrator().apply(rows))
    got = pq.read_table(tmp_path / "out.parquet").sort_by("loan")
    assert got.to_pylist() == pa.Table.from_pandas(expected).to_pylist()
    counts = [
        outcome.json[n] for n in ("rows", "without_score", "outside_fitted_range", "selected")
    ]
    assert counts == [600, 1, 1, expected.selected.sum()]
    assert outcome.json["sql"]["selected"] == REPORT.decision().sql


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_the_other_cells_of_a_csv_file_keep_their_text(apply, tmp_path):
    lines = [
        "id;amount;note;p",
        '007;1,50;"a; ""b""";0,9',
        "12;2;NA;",
        "12345678901234567890;3;;0,1",
    ]
    (tmp_path / "new.csv").write_text("\n".join(lines))
    flags = ["--score", "p", "--method", "none", "--at", "threshold=0.5", "--selected-name", "no"]
    outcome = apply(*flags, input="new.csv", output="out.csv")
    assert outcome.status == 0, outcome.err
    (file,) = [*(tmp_path / "out.csv").glob("*.csv")] or [tmp_path / "out.csv"]
    assert pd.read_csv(file, dtype=str, keep_default_na=False).to_dict("list") == {
        "id": ["007", "12", "12345678901234567890"],
        "amount": ["1,50", "2", "3"],
        "note": ['a; "b"', "NA", ""],
        "p": ["0.9", "", "0.1"],
        "no": ["true", "", "false"],
    }


def test_rows_keep_their_order_and_their_nanoseconds(apply, tmp_path):
    times = pa.array(range(40_010), pa.timestamp("ns"))
    table = pa.table({"logit": np.linspace(0, 1, 40_010), "at": times})
    with pq.ParquetWriter(tmp_path / "new.parquet", table.schema, version="2.6") as writer:
        for part in (table[:10], table[10:]):
            writer.write_table(part)
    assert apply(output="day=2026.12.25").status == 0
    assert pq.read_table(tmp_path / "day=2026.12.25").select(["logit", "at"]).equals(table)


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_nothing_but_an_earlier_output_is_replaced(apply, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path)
    (tmp_path / "rows").mkdir()
    for name in ("other.parquet", "rows/part-0.parquet"):
        LOANS.to_parquet(tmp_path / name)
    LOANS.assign(logit=7).to_parquet(tmp_path / "wrong.parquet")
    LOANS[:0].to_parquet(tmp_path / "empty.parquet")
    assert apply(output="earlier").status == apply(output="shared").status == 0
    (tmp_path / "shared/notes.txt").write_text("mine")
    before = contents(tmp_path)
    for source, output, problem in [
        ("new.parquet", "new.parquet", "an input"),
        ("new.parquet", "link/rows/../new.parquet", "an input"),
        ("new.parquet", ".", "an input"),
        ("rows", "rows/decided", "an input"),
        ("n*.parquet", "next.parquet", "an input"),
        ("new.parquet", "reports/decided", "the stored reports"),
        ("new.parquet", "other.parquet", "no earlier output"),
        ("new.parquet", "rows", "no earlier output"),
        ("new.parquet", "shared", "'notes.txt'"),
        ("earlier", "again", "already have a column"),
        ("wrong.parquet", "earlier", "outside [0, 1]"),
        ("empty.parquet", "earlier", "no rows"),
        ("new.parquet", "out.xlsx", "not clear from its name"),
    ]:
        outcome = apply("--mode", "overwrite", "--method", "beta", input=source, output=output)
        assert (outcome.status, problem in outcome.err) == (2, True), (output, outcome.err)
    assert "--mode overwrite" in apply(output="earlier").err
    assert contents(tmp_path) == before
    assert apply("--mode", "overwrite", "--at", "top=5", output="earlier").status == 0
    assert pd.read_parquet(tmp_path / "earlier").selected.sum() == 5
    assert not [*tmp_path.glob(".*")]


@pytest.mark.long
def test_a_table_is_written_but_never_the_one_that_is_read(spark, job, tmp_path):
    REPORT.write(tmp_path / "reports")

    def apply(*flags):
        return job("apply", tmp_path / "reports", "--mode", "overwrite", *flags)

    spark.sql("CREATE DATABASE acting")
    try:
        spark.createDataFrame(LOANS).write.saveAsTable("acting.loans")
        for _ in range(2):
            outcome = apply("--table", "acting.loans", "--output-table", "acting.decided")
            assert outcome.status == 0, outcome.err
        spark.sql("CREATE VIEW acting.plain AS SELECT loan, logit FROM acting.decided")
        folder = spark.table("acting.decided").inputFiles()[0].rpartition("/")[0]
        for flags in (
            ["--table", "acting.loans", "--output-table", "acting.LOANS"],
            ["--table", "acting.plain", "--output-table", "acting.decided"],
            ["--table", "acting.plain", "--output-table", "acting.loans"],
            ["--table", "acting.plain", "--output", folder],
        ):
            assert apply(*flags).status == 2, flags
        assert spark.table("acting.decided").count() == spark.table("acting.loans").count() == 600
    finally:
        spark.sql("DROP DATABASE acting CASCADE")
