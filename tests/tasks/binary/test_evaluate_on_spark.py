"""What only Spark does: reports too large for the driver, and inputs that are recomputed."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from pyspark.sql import functions as F

import evalspark as es
from evalspark.io.spark.table import SparkTable
from evalspark.report.report import result_of
from tests.contract.cases.binary import ARGUMENTS, DATA
from tests.support.compare import assert_same_tables, in_any_order
from tests.support.engines import LOCAL, Engine
from tests.support.samples import sample

ROWS = sample(200)


@pytest.mark.portable
@pytest.mark.long
def test_the_executors_give_what_the_local_engine_gives(spark, on_executors):
    arguments = {**ARGUMENTS, "weight": "weight", "by": "region", "points": 5_000, "tolerance": 0.5}
    expected = es.evaluate_binary(DATA, **arguments)
    got = es.evaluate_binary(Engine("spark", spark).frame(DATA), **arguments, **on_executors())
    assert isinstance(result_of(got).tables["metrics"], SparkTable)
    assert_same_tables(got, expected)
    np.testing.assert_allclose(got.summary().roc_auc, expected.summary().roc_auc)
    got.unpersist()


@pytest.mark.parametrize(
    ("exact", "where"), [(False, "driver"), (True, "driver"), (True, "executors")]
)
def test_an_input_that_changes_between_scans_is_named(spark, on_executors, exact, where):
    chance = F.expr("cast(reflect('java.lang.Math', 'random') as double)")
    # Eight buckets or more: in a single one, two scans would agree by luck once in a hundred runs.
    score = chance * (1 if exact else 1e-9) + 2 + F.col("id") % 8
    frame = spark.range(5_000).select((chance < 0.3).alias("y"), score.alias("s"))
    more = on_executors() if where == "executors" else {}
    with pytest.raises(es.InputError, match="not deterministic"):
        es.evaluate_binary(frame, "y", "s", exact=exact, tolerance=0.1 if exact else None, **more)


@pytest.mark.parametrize("where", ["driver", "executors", "scratch"])
def test_a_report_never_rereads_its_input(spark, tmp_path, on_executors, where):
    source = tmp_path / "input.parquet"
    pq.write_table(LOCAL.frame(ROWS), source)
    more = {} if where == "driver" else on_executors()
    more |= {"scratch": tmp_path / "held"} if where == "scratch" else {}
    report = es.evaluate_binary(
        spark.read.parquet(str(source)), "label", "score", exact=False, tolerance=0.1, **more
    )
    source.unlink()
    assert report.lift.agg(F.sum("count")).first()[0] == pytest.approx(200)
    report.unpersist()


def test_without_caching_a_large_report_asks_for_scratch(spark, on_executors, monkeypatch):
    def refuse(*arguments):
        raise RuntimeError("not on this platform")

    on_executors()
    frame = ROWS.frame(spark)
    monkeypatch.setattr(type(frame), "persist", refuse)
    with pytest.raises(es.InputError, match="scratch="):
        es.evaluate_binary(frame, "label", "score", by="group")


@pytest.mark.long
def test_hundreds_of_slices_are_shuffled_first_and_count_the_same(spark):
    rows = sample(8_000, groups=400)
    rows = rows.but(score=np.r_[np.nan, -np.inf, -3.0, 0.0, 1.0, 7.0, np.inf, rows.score[7:]])
    arguments = {"by": "group", "exact": False, "tolerance": 0.5, "points": 5, "invalid": "drop"}
    shuffled = es.evaluate_binary(rows.frame(spark), "label", "score", **arguments)
    local = es.evaluate_binary(LOCAL.frame(rows), "label", "score", **arguments)
    for group in (None, *map(int, rows.group[:3])):
        assert_same_tables(shuffled, local, by_group=group)
    assert shuffled.summary().rows.tolist() == [7_999, *np.bincount(rows.group[1:])]
    cells = ["by_group", "k", "key", "cut", "rows", "positive_rows", "invalid_rows"]
    got, expected = (r.to_arrow("buckets").select(cells).to_pylist() for r in (shuffled, local))
    assert in_any_order(got) == in_any_order(expected)


def test_a_column_that_is_unique_to_each_row_is_refused_before_the_scan(spark):
    frame = spark.range(40_000).select(
        "id", F.lit(1).alias("y"), F.raise_error("scanned").cast("double").alias("s")
    )
    with pytest.raises(es.InputError, match=r"'id' gives about .* limit is 5,000.*max_slices"):
        es.evaluate_binary(frame, "y", "s", by="id", max_slices=5_000)
