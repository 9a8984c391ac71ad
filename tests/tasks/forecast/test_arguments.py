"""How the models and their quantiles are stated, in calls and in jobs, and what gates may say."""

import json

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from evalspark.cli import main
from tests.support.compare import assert_metrics, rows_of
from tests.tasks.forecast.samples import evaluate, frames

ROWS, HISTORY = frames()
ENDS = {0.1: "m-lo-80", 0.9: "m-hi-80"}


@pytest.mark.parametrize(
    ("options", "models", "levels"),
    [
        ({}, ["m"], [0.1, 0.9]),
        ({"prediction": "M"}, ["m"], [0.1, 0.9]),
        ({"prediction": {"ets": "m"}}, ["ets"], [0.1, 0.9]),
        ({"prediction": "m", "quantiles": {}}, ["m"], []),
        ({"prediction": "m", "quantiles": {np.float32(0.9): "m-hi-80"}}, ["m"], [0.9]),
        ({"quantiles": {"0.5": "m", **ENDS}}, ["forecast"], [0.1, 0.5, 0.9]),
        ({"quantiles": {"a": {0.5: "m"}, "b": ENDS}}, ["a", "b"], [0.1, 0.5, 0.9]),
    ],
)
def test_the_models_and_levels_are_stated_or_found_by_name(options, models, levels):
    report = evaluate(ROWS, **options)
    assert (report.models, report.settings["levels"]) == (models, levels)
    assert_metrics(report, {"mae": abs(ROWS.m - ROWS.label).mean()}, model=models[0])


def test_a_median_and_a_fractional_interval_are_found_by_name():
    names = {"m": "net-median", "m-lo-80": "net-lo-99.5", "m-hi-80": "net-hi-99.5"}
    report = evaluate(ROWS.rename(columns=names))
    assert (report.models, report.settings["levels"]) == (["net"], [0.0025, 0.5, 0.9975])
    assert report.check(["interval_coverage@99.5 < 0.9", "share_below@0.0025 > 0"]).passed


def test_what_a_model_lacks_is_null_with_the_reason():
    rows = ROWS.assign(naive=ROWS.m + 3)
    report = evaluate(rows, HISTORY, prediction=["m", "naive"], baseline="naive")
    lacking = ["wql", "share_below@0.9", "interval_coverage@80", "crossed_quantiles"]
    for row in rows_of(report, "metrics", model="naive", metric=lacking):
        assert (row["value"], row["note"][:9]) == (None, "the model")
    assert report.check("mase_difference.ci_high < 0").passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"quantiles": {90: "m-hi-80"}}, "90% is 0.9"),
        ({"quantiles": {"m-hi-80": 0.9}}, "The level comes first"),
        ({"quantiles": ["m-hi-80"]}, "must map each level to its column"),
        ({"quantiles": {0.9: "m", "0.90": "m"}}, "has the level 0.9 twice"),
        ({"quantiles": {0.9: "m", "a": ENDS}}, "names the model of some levels only"),
        ({"quantiles": {0.9: "item"}}, "quantile column 'item' must be numeric"),
        ({"quantiles": {}}, "There is no forecast to evaluate"),
        ({"quantiles": ENDS, "prediction": ["m", "label"]}, "must say whose they are"),
        ({"series": []}, "series is an empty list"),
        ({"horizon": "step"}, "horizon column 'step' must be numeric"),
    ],
)
def test_what_is_misstated_is_refused_with_the_fix(options, message):
    with pytest.raises(es.InputError, match=message):
        evaluate(ROWS, **options)


@pytest.mark.parametrize("column", ["item", "ahead", "m-lo-80"])
def test_a_row_that_lacks_a_value_is_invalid(column):
    rows = ROWS.assign(**{column: ROWS[column].mask(ROWS.index < 2)})
    with pytest.raises(es.InputError, match=f"2 of 240 rows are invalid: .* '{column}' is null"):
        evaluate(rows, horizon="ahead")
    report = evaluate(rows, horizon="ahead", invalid="drop")
    expected = {"valid_share": 238 / 240, "mae": abs(ROWS.m - ROWS.label)[2:].mean(), "series": 40}
    assert_metrics(report, expected)


@pytest.mark.parametrize("gate", ["coverage >= 0.9", "mae < 9 on every slice with coverage > 0.5"])
def test_a_gate_on_coverage_is_refused_with_both_meanings(gate):
    with pytest.raises(es.InputError, match=r"interval_coverage@80.* valid, write valid_share"):
        evaluate(ROWS, by="ahead").check(gate)


def test_a_job_takes_quantiles_as_flags_and_from_its_file(tmp_path, capsys):
    for name, frame in (("rows", ROWS), ("history-3", HISTORY)):
        frame.to_csv(tmp_path / f"{name}.csv", index=False, sep=";", decimal=",")
    (tmp_path / "job.toml").write_text('[quantiles.ets]\n0.1 = "m-lo-80"\n"0.5" = "m"\n')
    words = f"""forecast --input {tmp_path}/rows.csv --config {tmp_path}/job.toml --label label
        --quantiles ets:0.9=m-hi-80 --series item --history {tmp_path}/history-{{n}}.csv --param n=3
        --order step --engine local --json -""".split()
    assert main(words) == 0
    metrics, expected = json.loads(capsys.readouterr().out)["metrics"], evaluate(ROWS, HISTORY)
    for name in ("mase", "interval_score@80"):
        assert metrics[name] == pytest.approx(expected.metric(name))
    assert main([*words, "--require", "coverage >= 0.9"]) == 2
    assert main([*words, "--history-where", "label > :least", "--param", "least=0"]) == 2
    assert "needs Spark" in capsys.readouterr().err


@pytest.mark.long
def test_a_job_takes_its_history_from_a_table(spark, tmp_path, capsys):
    """The table also holds the days that are forecast, which the condition leaves out."""
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    sales = pd.concat([HISTORY, ROWS[HISTORY.columns]]).astype({"step": str})
    spark.createDataFrame(sales.to_numpy().tolist(), list(sales)).createTempView("sales")
    words = f"""forecast --input {tmp_path}/rows.csv --label label --series item --order step
        --history-table sales --history-where step<:day --param day=2025-10-16 --json -""".split()
    try:
        assert main(words) == 0
    finally:
        spark.catalog.dropTempView("sales")
    metrics = json.loads(capsys.readouterr().out)["metrics"]
    assert metrics["mase"] == pytest.approx(evaluate(ROWS, HISTORY).metric("mase"))
