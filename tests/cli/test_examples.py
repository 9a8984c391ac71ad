"""Every file in conf/ runs, as its first line says, on the data in examples/."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

from evalspark.cli import main

ROOT = Path(__file__).parents[2]
CREDIT, HPC, SOLUBILITY = (
    pd.read_csv(ROOT / f"examples/data/{name}.csv")
    for name in ("credit", "hpc_cv", "solubility_test")
)


def auc(rows, score="logit"):
    return metrics.roc_auc_score(rows.label, rows[score])


def psi(old, new):
    edges = np.r_[-np.inf, np.quantile(old, np.arange(1, 10) / 10), np.inf]
    was, now = (np.histogram(scores, edges)[0] / len(scores) for scores in (old, new))
    return np.sum((now - was) * np.log(now / was))


EXPECTED = {
    "campaign": ("roc_auc", pytest.approx(auc(CREDIT))),
    "compare": ("logit.auc_difference", pytest.approx(auc(CREDIT) - auc(CREDIT, "tree"))),
    "cross_validate": ("roc_auc", pytest.approx(auc(CREDIT), abs=0.01)),
    "linear": ("r2", pytest.approx(SOLUBILITY.solubility.corr(SOLUBILITY.prediction) ** 2)),
    "merge": ("roc_auc", pytest.approx(auc(CREDIT.query("fold <= 2")), abs=1e-4)),
    "multiclass": ("accuracy", pytest.approx(metrics.accuracy_score(HPC.obs, HPC.pred))),
    "regression": (
        "mae",
        pytest.approx(metrics.mean_absolute_error(SOLUBILITY.solubility, SOLUBILITY.prediction)),
    ),
    "select": ("rows", len(CREDIT)),
    "stability": (
        "psi",
        pytest.approx(psi(*(CREDIT.logit[CREDIT.fold == fold] for fold in (1, 5))), abs=0.005),
    ),
}


def words(workplace, name):
    """The example's command, on a copy with absolute paths: the JVM cannot change its folder."""
    file = workplace / "conf" / f"{name}.toml"
    text = re.sub(r'"(examples|reports|conf)/', rf'"{workplace.as_posix()}/\1/', file.read_text())
    file.write_text(text)
    return [re.match(r"# evalspark (\S+) --config conf/", text)[1], "--config", str(file)]


@pytest.fixture(scope="module")
def two_nights(spark, workplace):
    assert main(words(workplace, "nightly")) == 0
    assert main([*words(workplace, "nightly"), "--param", "day=2"]) == 0


def test_no_example_is_left_out():
    tested = {*EXPECTED, "credit", "nightly", "show"}
    assert {path.stem for path in (ROOT / "conf").glob("*.toml")} == tested


@pytest.mark.parametrize("name", EXPECTED)
def test_an_example_gives_the_right_number(spark, job, workplace, request, name):
    if name in ("merge", "stability"):
        request.getfixturevalue("two_nights")
    outcome = job(*words(workplace, name), "--json", "-")
    assert outcome.status == 0, outcome.err
    metric, expected = EXPECTED[name]
    assert outcome.json["metrics"][metric] == expected
    if name == "select":
        assert {"logit"} <= set(outcome.json["settings"]["selected"]) <= {"logit", "tree"}


def test_a_folder_of_runs_shows_its_trends(spark, job, workplace, two_nights):
    outcome = job(*words(workplace, "show"))
    assert outcome.status == 0, outcome.err
    for day in (1, 2):
        assert re.search(rf"day-{day} .*{auc(CREDIT[CREDIT.fold == day]):.3f}", outcome.out)
    assert "day-2" in (workplace / "reports/trends.html").read_text(encoding="utf-8")


def test_the_demo_leaves_parquet_and_a_page(spark, job, workplace):
    outcome = job(*words(workplace, "credit"), "--html", workplace / "pages/demo.html")
    assert outcome.status == 0, outcome.err
    assert f"{auc(CREDIT):.3f}" in outcome.out
    stored = pq.read_table(workplace / "reports/demo/metrics").to_pandas()
    found = stored.query("slice == 'overall' and metric == 'roc_auc'").set_index("model").value
    assert dict(found) == pytest.approx({"logit": auc(CREDIT), "tree": auc(CREDIT, "tree")})
    assert "logit" in (workplace / "pages/demo.html").read_text(encoding="utf-8")
