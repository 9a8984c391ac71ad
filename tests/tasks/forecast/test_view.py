"""What the summary says, both ways, and what the plots draw."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import poisson

import evalspark as es
from evalspark.render.data import SliceReader
from evalspark.render.findings import findings_of
from evalspark.report.display import content_of
from evalspark.report.report import result_of
from tests.tasks.forecast.samples import by_horizon, evaluate, frames

ROOT = Path(__file__).parents[3]
ROWS, HISTORY = frames(series=200)
LOW, HIGH = ROWS["m-lo-80"], ROWS["m-hi-80"]
CALM = "No quantile is clearly off its level."


def leads(report):
    view = SliceReader(content_of(result_of(report))).view(report.models[0])
    return {finding.lead: finding.alarming for finding in findings_of(view)}


def test_right_forecasts_raise_no_alarm():
    said = leads(evaluate(ROWS, HISTORY))
    assert CALM in said
    assert "The errors are smaller than those of a naive forecast in the history." in said
    assert not any(said.values())
    assert not [lead for lead in said if lead.startswith("Forecasts run")]


@pytest.mark.parametrize(
    ("columns", "lead"),
    [
        ({"m-hi-80": ROWS.m}, "The 0.9 quantile is too low."),
        ({"m-lo-80": ROWS.m}, "The 0.1 quantile is too high."),
        ({"m-lo-80": LOW * 1.08, "m-hi-80": HIGH / 1.08}, "The 80% interval is too narrow."),
        ({"m-lo-80": LOW / 1.1, "m-hi-80": HIGH * 1.1}, "The 80% interval is too wide."),
        ({"m": ROWS.m * 0.95}, "Forecasts run low,"),
        (
            {"m": ROWS.m * 1.3},
            "The errors are larger than those of a naive forecast in the history.",
        ),
    ],
)
def test_a_planted_fault_is_named(columns, lead):
    assert lead in leads(evaluate(ROWS.assign(**columns), HISTORY))


def test_a_winner_whose_interval_is_too_narrow_is_not_simply_called_better():
    rows = ROWS.assign(**{"m-lo-80": LOW * 1.08, "m-hi-80": HIGH / 1.08}, other=ROWS.m * 2)
    first, *_ = leads(evaluate(rows, prediction=["m", "other"]))
    assert first == "m is the better model by WAPE, but its 80% interval is too narrow."


def test_right_quantiles_of_counts_are_not_called_too_high():
    rows = ROWS.assign(label=np.random.default_rng(0).poisson(0.7, len(ROWS)))
    rows = rows.assign(**{"m-lo-80": poisson.ppf(0.1, 0.7), "m-hi-80": poisson.ppf(0.9, 0.7)})
    report = evaluate(rows)
    assert report.metric("share_below@0.1") > 0.4
    assert CALM in leads(report)
    assert "The 0.1 quantile is too high." in leads(evaluate(rows.assign(**{"m-lo-80": 1})))


def test_too_few_series_give_no_verdict():
    assert "The quantiles could not be tested." in leads(evaluate(ROWS[:18]))


def test_the_plots_draw_their_tables():
    report = evaluate(ROWS, HISTORY)

    def has_line(axes, values):
        drawn = [line.get_ydata() for line in axes.lines]
        return any(len(y) == len(values) and np.allclose(y, values) for y in drawn)

    assert has_line(report.plot("horizons", metric="rmse"), [*by_horizon(report, "rmse").values()])
    assert has_line(report.plot("quantiles"), report.quantiles.share_below)
    names = [label.get_text() for label in report.plot("worst_series").get_yticklabels()]
    assert names == list(report.worst_series.series)
    with pytest.raises(es.InputError, match="no metric by horizon 'mase'"):
        report.plot("horizons", metric="mase")


@pytest.mark.long
def test_quantiles_alone_make_a_page_and_a_workbook(tmp_path):
    rows = ROWS.assign(item="<b>" + ROWS.item)
    report = evaluate(rows, quantiles={0.9: "m-hi-80"}, horizon="ahead")
    page = report.to_html()
    assert "WQL by horizon" in page
    assert "<b>s" not in page
    report.to_excel(tmp_path / "report.xlsx")
    sheet = pd.read_excel(tmp_path / "report.xlsx", sheet_name=None)["worst_series"]
    assert report.worst_series.series[0] in sheet.to_numpy()


@pytest.mark.long
def test_the_example_data_is_what_its_script_makes():
    made = runpy.run_path(str(ROOT / "scripts/make_demand_data.py"))["tables"]()
    for name, table in zip(("demand", "demand_history"), made, strict=True):
        stored = pd.read_csv(ROOT / f"examples/data/{name}.csv")
        pd.testing.assert_frame_equal(stored, table.reset_index(drop=True), check_dtype=False)
