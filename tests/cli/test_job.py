"""The job on the shared session, from the command line to the stored files."""

import json
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import f1_score, roc_auc_score

import evalspark as es

CREDIT = Path(__file__).parents[2] / "examples/data/credit.csv"
BINARY = ("binary", "--input", CREDIT, "--label", "label", "--score", "logit")


def test_a_failed_gate_is_stored_first_and_a_rerun_is_refused_before_the_scan(spark, job, tmp_path):
    output, before = tmp_path / "reports", spark.conf.get("spark.sql.shuffle.partitions")
    target = ("--output", output, "--run-id", "2026-12-25")
    gates = ("--require", "roc_auc >= 0.99", "--require", "rows > 1000")
    outcome = job(*BINARY, *target, *gates, "--where", "fold < 3", "--json", tmp_path / "a/o.json")

    assert outcome.status == 3
    assert outcome.err.count("check failed") == 1
    assert f"Report: {output}, run 2026-12-25" in outcome.out
    rows = pd.read_csv(CREDIT).query("fold < 3")
    summary = json.loads((tmp_path / "a/o.json").read_text())
    assert (summary["status"], summary["run_id"]) == ("failed", "2026-12-25")
    assert summary["metrics"]["roc_auc"] == pytest.approx(roc_auc_score(rows.label, rows.logit))
    assert sorted(pq.read_table(output / "checks")["passed"].to_pylist()) == [False, True]
    source = es.read_report(spark, output).settings["source"]
    assert (source["input"], source["format"]) == ([str(CREDIT)], "csv")
    assert source["where"] == "fold < 3"
    assert spark.conf.get("spark.sql.shuffle.partitions") == before  # neither tuned nor stopped

    again = job(*BINARY, *target, "--where", "raise_error('scanned') is null")
    assert (again.status, "overwrite" in again.err, "scanned" in again.err) == (2, True, False)

    shown = job("show", output, "--require", "rows > 1000", "--json", "-")
    assert (shown.status, shown.json["metrics"]) == (0, summary["metrics"])


def test_flags_reach_the_library(spark, job, tmp_path):
    rows = pd.read_csv(CREDIT).assign(
        outcome=lambda d: d.label.map({1: "bad", 0: "good"}), points=lambda d: 800 - 500 * d.logit
    )
    rows.loc[0, "points"] = None
    rows.to_parquet(tmp_path / "rows.parquet")
    flags = (
        "--label outcome --positive bad --score points --direction lower --threshold 600 "
        "--weight fold --invalid drop --fp -1 --fn -3 --json -"
    )
    found = job("binary", "--input", tmp_path / "rows.parquet", *flags.split()).json["metrics"]

    rows = rows[1:]
    refused = rows.points <= 600
    assert found["invalid_rows"] == 1
    assert found["f1"] == pytest.approx(f1_score(rows.label, refused, sample_weight=rows.fold))
    losses = rows.fold * ((refused & (rows.label == 0)) + 3 * (~refused & (rows.label == 1)))
    assert found["profit"] == pytest.approx(-losses.sum())


def test_a_bad_value_met_in_the_scan_gets_one_message_and_stores_nothing(spark, job, tmp_path):
    (tmp_path / "a.csv").write_text(CREDIT.read_text() + "4455,1,about 0.5,0.5,1,fixed,no\n")
    outcome = job(
        "binary", *BINARY[3:], "--input", tmp_path / "a.csv", "--output", tmp_path / "out"
    )
    assert outcome.status == 2
    assert outcome.err.splitlines()[-1].startswith(
        "evalspark: error: a.csv: in the row that starts with '4455', the column 'logit' holds"
    )
    assert not (tmp_path / "out").exists()


def test_catalog_tables_are_written_and_a_second_time_refused(spark, job):
    words = ("regression", *BINARY[1:5], "--prediction", "logit", "--output-table", "job_tables")
    try:
        assert "Tables: job_tables_*, run default" in job(*words).out
        assert spark.table("job_tables_metrics").where("metric = 'rows'").first().value == 4454
        assert job(*words).status == 2
    finally:
        for table in spark.sql("SHOW TABLES LIKE 'job_tables_*'").collect():
            spark.sql(f"DROP TABLE {table.tableName}")


def test_the_output_may_not_be_the_input(spark, job, tmp_path):
    outcome = job(*BINARY, "--input", tmp_path, "--output", tmp_path, "--mode", "overwrite")
    assert (outcome.status, "is the input" in outcome.err) == (2, True)


def test_a_fitted_model_or_a_wrong_folder_is_not_a_pipeline(spark, job, tmp_path):
    words = ("cross-validate", *BINARY[1:5], "--task", "binary", "--pipeline", tmp_path)
    assert "no saved pipeline" in job(*words).err
    (tmp_path / "metadata").mkdir()
    (tmp_path / "metadata/part-00000").write_text('{"class": "org.apache.spark.ml.PipelineModel"}')
    assert "PipelineModel, not an unfitted Pipeline" in job(*words).err
