"""Every file in conf/ runs, as its first line says, on the data in examples/."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from sklearn import metrics

from tests.support import oracle

ROOT = Path(__file__).parents[2]
CREDIT, HPC, SOLUBILITY = (
    pd.read_csv(ROOT / f"examples/data/{name}.csv")
    for name in ("credit", "hpc_cv", "solubility_test")
)
DEMAND = pd.read_csv(ROOT / "examples/data/demand.csv")
SEARCHES = pd.read_csv(ROOT / "examples/data/searches.csv")
ARTICLES = pd.read_csv(ROOT / "examples/data/articles.csv").fillna("")
POLICIES = pd.read_csv(ROOT / "examples/data/policies.csv")
BOUGHT = pd.read_csv(ROOT / "examples/data/campaign.csv").groupby("mailed").bought.mean()


def auc(rows, score="logit"):
    return metrics.roc_auc_score(rows.label, rows[score])


def psi(old, new):
    """Over the old deciles, with a band on either side for scores beyond the old range."""
    deciles = np.quantile(old, np.arange(1, 10) / 10)
    return oracle.psi(old, new, np.r_[old.min(), deciles, np.nextafter(old.max(), 1)]).sum()


ON_SPARK = ["cross_validate", "nightly", "stability"]  # the last two have a condition in SQL
EXPECTED = {
    "campaign": ("roc_auc", pytest.approx(auc(CREDIT))),
    "compare": ("logit.auc_difference", pytest.approx(auc(CREDIT) - auc(CREDIT, "tree"))),
    "cross_validate": ("roc_auc", pytest.approx(auc(CREDIT), abs=0.01)),
    "custom": ("tree.bad_rate", pytest.approx(CREDIT.label[CREDIT.tree < 0.3].mean())),
    "forecast": ("smooth.mae", pytest.approx((DEMAND.smooth - DEMAND.sold).abs().mean())),
    "linear": ("r2", pytest.approx(SOLUBILITY.solubility.corr(SOLUBILITY.prediction) ** 2)),
    "merge": ("roc_auc", pytest.approx(auc(CREDIT.query("fold <= 2")), abs=1e-4)),
    "multiclass": ("accuracy", pytest.approx(metrics.accuracy_score(HPC.obs, HPC.pred))),
    "multilabel": (
        "neural.subset_accuracy",
        pytest.approx((ARTICLES.topics == ARTICLES.neural).mean()),
    ),
    "insurance": (
        "boosted.observed_expected",
        pytest.approx(POLICIES.claims.sum() / (POLICIES.boosted @ POLICIES.years)),
    ),
    "nightly": ("roc_auc", pytest.approx(auc(CREDIT.query("fold == 1")))),
    "ranking": ("neural.queries", SEARCHES.query("relevance > 0")["query"].nunique()),
    "regression": (
        "mae",
        pytest.approx(metrics.mean_absolute_error(SOLUBILITY.solubility, SOLUBILITY.prediction)),
    ),
    "select": ("rows", len(CREDIT)),
    "drift": ("logit.psi", pytest.approx(0, abs=1e-12)),
    "shifts": ("rows", len(CREDIT.query("fold <= 2"))),
    "slices": ("rows", len(CREDIT)),
    "uplift": ("uplift_model.ate", pytest.approx(BOUGHT.iloc[1] - BOUGHT.iloc[0])),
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


@pytest.fixture
def two_nights(job, workplace):
    """The runs that conf/nightly.toml stores, made without Spark."""
    for day in (1, 2):
        file = workplace / f"{day}.csv"
        CREDIT[CREDIT.fold == day].to_csv(file, index=False)
        flags = f"--label label --score logit --by records --engine local --run-id day-{day}"
        output = workplace / "reports/nightly"
        outcome = job("binary", "--input", file, "--output", output, *flags.split())
        assert outcome.status == 0, outcome.err


def test_no_example_is_left_out():
    tested = {*EXPECTED, "apply", "credit", "show"}
    assert {path.stem for path in (ROOT / "conf").glob("*.toml")} == tested


def summary_of(job, workplace, name):
    outcome = job(*words(workplace, name), "--json", "-")
    assert outcome.status == 0, outcome.err
    return outcome.json


@pytest.mark.parametrize("name", [name for name in EXPECTED if name not in ON_SPARK])
def test_an_example_gives_the_right_number_without_spark(job, workplace, request, name):
    if name in ("merge", "shifts"):
        request.getfixturevalue("two_nights")
    summary, (metric, expected) = summary_of(job, workplace, name), EXPECTED[name]
    assert (summary["engine"], summary["metrics"][metric]) == ("local", expected)
    if name == "select":
        assert {"logit"} <= set(summary["settings"]["selected"]) <= {"logit", "tree"}
    if name == "merge":
        assert summary["settings"]["source"]["runs"] == ["day-1", "day-2"]
        assert summary["settings"]["profit"]["per_response"] == 100


@pytest.mark.parametrize("name", ON_SPARK)
@pytest.mark.long_on_spark
def test_an_example_gives_the_right_number_on_spark(spark, job, workplace, two_nights, name):
    summary, (metric, expected) = summary_of(job, workplace, name), EXPECTED[name]
    assert (summary["engine"], summary["metrics"][metric]) == ("spark", expected)
    assert summary["settings"]["source"]["format"] == "csv"


def test_a_folder_of_runs_shows_its_trends(job, workplace, two_nights):
    outcome = job(*words(workplace, "show"))
    assert outcome.status == 0, outcome.err
    for day in (1, 2):
        assert re.search(rf"day-{day} .*{auc(CREDIT[CREDIT.fold == day]):.3f}", outcome.out)
    assert "day-2" in (workplace / "reports/trends.html").read_text(encoding="utf-8")


def test_the_demo_leaves_parquet_and_a_page(job, workplace):
    outcome = job(*words(workplace, "credit"), "--html", workplace / "pages/demo.html")
    assert outcome.status == 0, outcome.err
    assert f"{auc(CREDIT):.3f}" in outcome.out
    stored = pq.read_table(workplace / "reports/demo/metrics").to_pandas()
    found = stored.query("slice == 'overall' and metric == 'roc_auc'").set_index("model").value
    assert dict(found) == pytest.approx({"logit": auc(CREDIT), "tree": auc(CREDIT, "tree")})
    assert "logit" in (workplace / "pages/demo.html").read_text(encoding="utf-8")


def test_the_demo_s_run_decides_on_rows(job, workplace):
    best = summary_of(job, workplace, "credit")["metrics"]["logit.max_profit"]
    summary_of(job, workplace, "apply")
    refused = pd.read_csv(workplace / "reports/decided.csv").query("selected")
    assert (3500 * refused.label - 1000).sum() == best
