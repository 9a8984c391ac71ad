"""What Spark is asked to do, read from the plans of the queries that an evaluation runs."""

import re

import pytest

import evalspark as es
from evalspark.spark import passes, transfer
from tests.support.samples import sample

pytestmark = pytest.mark.classic


@pytest.fixture
def stored(spark, tmp_path):
    rows = sample(2_000)
    rows.frame(spark, other=rows.score**2, unused=rows.amount).repartition(2).write.parquet(
        str(tmp_path / "in")
    )
    return spark.read.parquet(str(tmp_path / "in"))


@pytest.fixture
def plans(monkeypatch):
    """The plan of each collected query that reads the input."""
    found, collect = [], transfer.collect

    def recording(frame):
        plan = frame._jdf.queryExecution().executedPlan().toString()
        if "FileScan" in plan:
            found.append(plan)
        return collect(frame)

    monkeypatch.setattr(transfer, "collect", recording)
    return found


def columns_read(plan):
    (columns,) = re.findall(r"FileScan parquet \[(.*?)\]", plan)
    return set(re.findall(r"(\w+)#", columns))


def test_several_models_share_one_scan_of_only_their_columns(stored, plans):
    es.evaluate_binary(stored, "label", ["score", "other"], exact=False, tolerance=0.01)
    assert [columns_read(plan) for plan in plans] == [{"label", "score", "other"}]


def test_regression_takes_one_scan(stored, plans):
    es.evaluate_regression(stored, "amount", ["score", "other"], exact=False)
    assert [columns_read(plan) for plan in plans] == [{"amount", "score", "other"}]


@pytest.mark.parametrize("exact", [True, False])
def test_no_rows_pass_through_one_partition_or_through_python(stored, plans, monkeypatch, exact):
    monkeypatch.setattr(passes, "DISTINCT_ROWS", 0)
    es.evaluate_binary(
        stored, "label", ["score", "other"], baseline="other", exact=exact, tolerance=0.01
    )
    assert len(plans) == 2 + exact
    for plan in plans:
        assert columns_read(plan) <= {"label", "score", "other"}
        steps = plan[: plan.index("FileScan")]
        before_any_shuffle = steps[steps.rindex("Exchange hashpartitioning") :]
        assert "partial_" in before_any_shuffle
        assert not re.search("Python|Arrow", before_any_shuffle)
        assert not re.search("SinglePartition|Window|rangepartitioning", plan)
