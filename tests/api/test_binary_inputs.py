"""The forms that labels, scores, weights and slices come in, and the mistakes."""

import datetime as dt
import math
from decimal import Decimal

import pandas as pd
import pytest
from pyspark.ml.linalg import Vectors, VectorUDT
from pyspark.sql import functions as F
from pyspark.sql import types as T

import evalspark as es
from tests.support.compare import assert_metrics, rows_of

SCORES = [0.9, 0.7, 0.6, 0.4, 0.3]
IS_POSITIVE = [True, False, True, False, False]
AUC = 5 / 6


def labelled(spark, labels, kind):
    return spark.createDataFrame(list(zip(labels, SCORES, strict=True)), f"y {kind}, s double")


@pytest.mark.parametrize(
    ("yes", "no", "kind", "positive"),
    [
        (1.0, 0.0, "double", None),
        (1, -1, "tinyint", None),
        (Decimal(1), Decimal(0), "decimal(3,1)", None),
        (True, False, "boolean", None),
        (False, True, "boolean", "false"),
        ("YES", " no", "string", None),
        ("1.0", "-1", "string", None),
        (2**60 + 1, 2**60, "long", str(2**60 + 1)),
        ("Churn", "stay", "string", "churn"),
    ],
)
def test_label_forms(spark, yes, no, kind, positive):
    frame = labelled(spark, [yes if flag else no for flag in IS_POSITIVE], kind)
    assert es.evaluate_binary(frame, "y", "s", positive=positive).metric(
        "roc_auc"
    ) == pytest.approx(AUC)


@pytest.mark.parametrize(
    ("labels", "kind", "positive", "message"),
    [
        (["churn", "stay"] * 2 + ["stay"], "string", None, "'stay', 'churn'.*positive="),
        (["a", "b", "a", "b", "b"], "string", "c", "'b', 'a'.*Neither"),
        ([1, 2, 1, 2, 2], "int", None, "2, 1.*positive="),
        ([1, 0, -1, 0, 0], "int", None, "0, -1, 1.*two values"),
        (["yes", "true", "no", "no", "no"], "string", None, "two values"),
        ([1, 0, 1, 0, 0], "int", "yes", "cannot hold"),
    ],
)
def test_an_unclear_label_is_an_error_that_lists_the_values(spark, labels, kind, positive, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate_binary(labelled(spark, labels, kind), "y", "s", positive=positive)


def test_score_forms(spark):
    def row(flag, p):
        dense, sparse = Vectors.dense(1 - p, p), Vectors.sparse(2, {1: p} if p > 0.3 else {0: 1.0})
        return (
            flag,
            dense,
            sparse,
            Vectors.dense(p),
            [1 - p, p],
            Decimal(str(p)),
            round(10 * p),
            (p,),
        )

    vectors = [T.StructField(name, VectorUDT()) for name in ("dense", "sparse", "single")]
    others = spark.createDataFrame(
        [], "list array<float>, fixed decimal(2,1), whole int, nested struct<p: double>"
    )
    schema = T.StructType([T.StructField("y", T.BooleanType()), *vectors, *others.schema])
    rows = [*map(row, IS_POSITIVE, SCORES), (True, *[None] * 7)]
    scores = {name: name for name in [*schema.names[1:-1], "nested.p"]} | {
        "twice": F.col("whole") * 2
    }
    report = es.evaluate_binary(
        spark.createDataFrame(rows, schema), "y", scores, invalid="drop", threshold=0.7
    )
    summary = report.summary()
    assert summary.model.tolist() == list(scores)
    assert summary.roc_auc.tolist() == pytest.approx([AUC] * 8)
    assert report.metric("fp", "list") == 1  # a float32 0.7 lies below the double 0.7


def test_a_positive_of_zero_reads_the_first_probability(spark):
    rows = [(int(not flag), [p, 1 - p]) for flag, p in zip(IS_POSITIVE, SCORES, strict=True)]
    report = es.evaluate_binary(
        spark.createDataFrame(rows, "y int, p array<double>"), "y", "p", positive=0
    )
    assert report.metric("roc_auc") == pytest.approx(AUC)


def test_three_probabilities_are_an_error_that_shows_how_to_pick_one(spark):
    frame = spark.createDataFrame([(1, [0.5, 0.5]), (0, [0.2, 0.3, 0.5])], "y int, p array<double>")
    with pytest.raises(es.InputError, match=r"3 elements.*F.col\('p'\)\[2\]"):
        es.evaluate_binary(frame, "y", "p", invalid="drop")


@pytest.fixture(scope="module")
def dirty(spark):
    rows = [
        *((int(flag), p, p, 1.0, "clean") for flag, p in zip(IS_POSITIVE, SCORES, strict=True)),
        (7, 0.99, None, 0.0, "deleted"),
        (None, 0.5, 0.5, 1.0, "clean"),
        (1, math.nan, 0.5, 1.0, "broken"),
        (1, None, 0.5, 1.0, "broken"),
        *((0, 0.5, 0.5, weight, "broken") for weight in (-1.0, math.inf, math.nan, None)),
    ]
    return spark.createDataFrame(rows, "y int, a double, b double, w double, part string")


def test_invalid_rows_are_an_error_that_counts_each_column(dirty):
    message = "7 of 12 rows.*'w' is .* negative or infinite in 4.*'y' .* in 1.*'a' .* in 2.*drop"
    with pytest.raises(es.InputError, match=message):
        es.evaluate_binary(dirty, "y", ["a", "b"], weight="w")


def test_dropped_rows_are_counted_by_slice_and_dropped_for_every_model(dirty):
    report = es.evaluate_binary(dirty, "y", ["a", "b"], weight="w", by="part", invalid="drop")
    assert_metrics(
        report, {"roc_auc": AUC, "rows": 5, "invalid_rows": 7, "coverage": 5 / 12}, model="b"
    )
    assert_metrics(report, {"rows": 0, "coverage": 0}, model="b", where={"part": "broken"})
    (auc,) = rows_of(report, "metrics", model="b", part="broken", metric="roc_auc")
    assert (auc["value"], auc["note"]) == (None, "there are no valid rows")
    assert {row["part"] for row in rows_of(report, "metrics")} == {None, "clean", "broken"}


@pytest.mark.parametrize(
    ("rows", "message"), [("part = 'broken'", "None of the 6"), ("false", "no rows")]
)
def test_no_valid_rows_is_an_error(dirty, rows, message):
    with pytest.raises(es.InputError, match=message):
        es.evaluate_binary(dirty.where(rows), "y", "a", weight="w", invalid="drop")


def test_huge_whole_weights_do_not_overflow(spark):
    rows = [(1, 0.9, 3), (1, 0.2, 1), (0, 0.8, 1), (0, 0.1, 3)]
    frame = spark.createDataFrame(
        [(y, s, w * 2**61) for y, s, w in rows], "y int, s double, w long"
    )
    assert_metrics(
        es.evaluate_binary(frame, "y", "s", weight="w"), {"roc_auc": 15 / 16, "mcc": 0.5}
    )


@pytest.mark.parametrize("where", ["driver", "executors"])
def test_slice_values_keep_their_types_and_awkward_names_work(spark, on_executors, where):
    values = {
        "count": ("long", 2**53 + 1, 2**53),
        "a.b `c`": ("double", math.nan, None),
        "Day": ("date", dt.date(2026, 1, 31), None),
        "at": ("timestamp", dt.datetime(2026, 1, 31, 12), None),
        "price": ("decimal(4,2)", Decimal("1.10"), Decimal("2.00")),
    }
    first, second = (tuple(value[index] for value in values.values()) for index in (1, 2))
    rows = [(1, 0.9, *first), (0, 0.1, *first), (1, 0.30001, *second), (0, 0.30002, *second)]
    schema = "y int, s double, " + ", ".join(f"c{i} {v[0]}" for i, v in enumerate(values.values()))
    frame = spark.createDataFrame(rows, schema).toDF("Is Churn", "model.v2", *values)
    more = on_executors() if where == "executors" else {}
    by = [["COUNT"], ["a.b `c`"], ["day", "at", "price"]]
    report = es.evaluate_binary(frame, "is churn", "model.v2", by=by, **more)
    assert report.metrics.dtypes[2:7] == [("by_count", "bigint"), *frame.dtypes[3:]]
    for names in (["count"], ["a.b `c`"], ["price", "Day", "at"]):
        for index, auc in ((1, 1), (2, 0)):
            assert report.metric("roc_auc", where={n: values[n][index] for n in names}) == auc
    assert report.summary().by_count.tolist()[1:3] == [2**53, 2**53 + 1]
    report.unpersist()


def test_a_column_that_is_unique_to_each_row_is_refused_before_the_scan(spark):
    frame = spark.range(40_000).select(
        "id", F.lit(1).alias("y"), F.raise_error("scanned").cast("double").alias("s")
    )
    with pytest.raises(es.InputError, match=r"'id' gives about .* limit is 5,000.*max_slices"):
        es.evaluate_binary(frame, "y", "s", by="id", max_slices=5_000)


def test_the_limit_on_slices_is_exact(spark):
    frame = labelled(spark, IS_POSITIVE, "boolean")
    assert len(es.evaluate_binary(frame, "y", "s", by="s", max_slices=5).summary()) == 6
    with pytest.raises(es.InputError, match="5 slices, and the limit is 4"):
        es.evaluate_binary(frame, "y", "s", by="s", max_slices=4)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"score": "scor"}, "Did you mean 'score'.*Available: 'y', 'score', 'text'"),
        ({"score": "text"}, "must be a number"),
        ({"score": ["score", "SCORE"]}, "twice"),
        ({"score": []}, "1 to 100 models"),
        ({"weight": "text"}, "must be numeric"),
        ({"by": "list"}, "plain value"),
        ({"label": "list"}, "numbers, booleans or text"),
        ({"threshold": {"other": 0.5}}, "no model 'other'"),
        ({"threshold": math.nan}, "finite"),
        ({"direction": "up"}, "'higher', 'lower'"),
        ({"depths": [10, 50]}, "Write 25% as 0.25"),
        ({"bands": [2, 1]}, "increase"),
        ({"groups": 10**6}, "1 to 1,000"),
        ({"invalid": "ignore"}, "'error', 'drop'"),
        ({"exact": "yes"}, "exact"),
        ({"profit": 20}, "Profit.campaign"),
        ({"profit": es.Profit(tp="value")}, "no amount column 'value'"),
        ({"baseline": "score"}, "only model"),
    ],
)
def test_a_mistake_is_named_before_any_scan(spark, mistake, message):
    columns = {"y": "int", "score": "double", "text": "string", "list": "array<int>"}
    frame = spark.range(1).select(
        *(F.raise_error("scanned").cast(t).alias(n) for n, t in columns.items())
    )
    with pytest.raises(es.InputError, match=message):
        es.evaluate_binary(frame, **{"label": "y", "score": "score", **mistake})


def test_a_pandas_frame_is_refused_with_the_way_to_convert_it():
    with pytest.raises(es.InputError, match="createDataFrame"):
        es.evaluate_binary(pd.DataFrame({"y": [1], "s": [0.5]}), "y", "s")
