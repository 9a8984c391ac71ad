"""Inputs, errors and warnings, and the job."""

import json
import runpy
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from tests.support.compare import assert_metrics, assert_same_tables, rows_of
from tests.tasks.uplift import oracle
from tests.tasks.uplift.oracle import NAMES, experiment

ROOT = Path(__file__).parents[3]
ROWS = experiment()


def warnings_of(rows, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", es.EvaluationWarning)
        return es.evaluate_uplift(rows, **NAMES, **options).warnings


@pytest.mark.parametrize("kind", ["frame", "csv", "json", "parquet"])
@pytest.mark.parametrize(
    ("values", "treated"),
    [([False, True], None), (["No", "Yes"], None), (["control", "Mail"], "mail"), ([1, 2], 2)],
)
def test_the_treatment_has_any_two_values(tmp_path, kind, values, treated):
    source = rows = ROWS.assign(t=np.array(values)[ROWS.t])
    if kind != "frame":
        source = tmp_path / f"rows.{kind}"
        options = {"orient": "records", "lines": True} if kind == "json" else {"index": False}
        getattr(rows, f"to_{kind}")(source, **options)
    assert_metrics(es.evaluate_uplift(source, **NAMES, treated=treated), oracle.metrics(ROWS))


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([0, 1, 2], {}, "treatment column 't' holds .*2.* has two values: recode it"),
        (["a", "b", "c"], {"treated": "a"}, "treatment column 't' holds .* has two values"),
        (["mail", "none"], {}, r"treated= \(--treated\)"),
        (["mail", "none"], {"treated": "email"}, "Set treated to one of them"),
        ([0, 1], {"treated": "mail"}, "treated is 'mail', which the treatment column 't' cannot"),
        ([0, 1, None], {}, "treatment column 't' is null or NaN in 200"),
    ],
)
def test_a_treatment_that_is_not_two_arms_is_refused(values, options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate_uplift(ROWS.assign(t=values * (600 // len(values))), **NAMES, **options)


@pytest.mark.both_engines
def test_a_propensity_must_leave_a_chance_of_either_arm(engine):
    rows = ROWS.assign(
        e=[0.0, 1.0, 0.0, 1.0, 65.0, np.nan, *ROWS.e[6:]], t=[0, 0, 1, 1, *ROWS.t[4:]]
    )
    with pytest.raises(es.InputError, match=r"'e' is .* not strictly between 0 and 1 .* in 6\."):
        es.evaluate_uplift(engine.frame(rows.to_dict("list")), **NAMES, propensity="e")
    report = es.evaluate_uplift(rows, **NAMES, propensity="e", invalid="drop")
    assert_metrics(report, oracle.metrics(rows[6:]) | {"invalid_rows": 6})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"treatment": "y"}, "label and the treatment are both 'y'"),
        ({"treatment": "arm"}, "treatment column 'arm'"),
        ({"propensity": 0.5}, "unequal arms need none"),
        ({"groups": 0}, "groups must be a whole number"),
    ],
)
def test_arguments_are_checked(options, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate_uplift(ROWS, **NAMES | options)


def test_a_sound_experiment_gives_no_warning():
    assert not warnings_of(experiment(5_000, share=0.95), weight="w")
    assert not warnings_of(experiment(5_000, confounded=True), propensity="e")


def test_a_treated_share_that_varies_with_the_score_is_pointed_out():
    rows = experiment(2_000, confounded=True)
    with pytest.warns(es.EvaluationWarning, match="treated share varies .* propensity="):
        es.evaluate_uplift(rows, **NAMES)
    (warning,) = warnings_of(rows.assign(e=0.5), propensity="e")
    assert "does not account for that" in warning


@pytest.mark.parametrize(
    ("columns", "options", "words"),
    [
        ({"t": 1}, {}, "Every row is treated"),
        ({"t": 0}, {}, "No row is treated"),
        ({"e": 0.35}, {"propensity": "e"}, "does not fit the treatment"),
        ({"e": [1e-4] * 5 + [0.65] * 4_995}, {"propensity": "e"}, "so near 0 in a few treated"),
        ({"s": lambda rows: -rows.s}, {}, "clearly under 0"),
    ],
)
def test_a_doubtful_input_gives_one_warning(columns, options, words):
    (warning,) = warnings_of(experiment(5_000).assign(**columns), **options)
    assert words in warning


def test_periods_are_slices_and_reports_compare():
    rows = experiment(4_000).assign(day=lambda r: r.g.map("2026-01-1{}".format))
    report = es.evaluate_uplift(rows, **NAMES, time="day")
    by_day = sorted(
        row["value"] for row in rows_of(report, "metrics", slice="period", metric="qini")
    )
    assert by_day == pytest.approx(sorted(oracle.metrics(r)["qini"] for _, r in rows.groupby("g")))

    now, before = (es.evaluate_uplift(r, **NAMES) for r in (rows.assign(s=rows.w), rows))
    (change,) = rows_of(now.compare(before), "changes", metric="qini")
    assert change["ci_low"] < now.metric("qini") - before.metric("qini") < change["ci_high"] < 0


def test_reports_merge_only_if_they_treat_alike():
    rows = experiment(decimals=2)
    plain = es.evaluate_uplift(rows, **NAMES)
    spelled = es.evaluate_uplift(rows.assign(t=rows.t == 1), **NAMES, treated=True)
    assert_same_tables(
        es.merge([plain, spelled]), es.evaluate_uplift(pd.concat([rows] * 2), **NAMES)
    )
    with pytest.raises(es.InputError, match="propensity"):
        es.merge([plain, es.evaluate_uplift(rows, **NAMES, propensity="e")])


def test_the_example_is_what_its_script_makes_and_its_true_effect_is_found():
    rows = pd.read_csv(ROOT / "examples/data/campaign.csv")
    made = runpy.run_path(ROOT / "scripts/make_campaign_data.py")["campaign"]()
    pd.testing.assert_frame_equal(rows, made)
    report = es.evaluate_uplift(rows, "bought", "mailed", "uplift_model")
    (ate,) = rows_of(report, "metrics", metric="ate")
    assert ate["ci_low"] < rows.true_effect.mean() < ate["ci_high"]


@pytest.mark.long
def test_the_job_runs_the_example_settings(tmp_path):
    flags = ["--config", "conf/uplift.toml", "--engine", "local", "--output", tmp_path / "runs"]
    command = [sys.executable, "-m", "evalspark", "uplift", *flags, "--json", "-"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["task"] == "uplift"
    rows = pd.read_csv(ROOT / "examples/data/campaign.csv").eval("y = bought\nt = mailed")
    expected = oracle.metrics(rows, "uplift_model", campaign=(20, 1))
    assert_metrics(es.read_report(tmp_path / "runs"), expected, model="uplift_model")
