"""`apply` on each kind of frame, and `sql`, give the same values."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from tests.support.engines import Engine

LOANS = es.load_credit()[:1_000]
SCORES = [0.0, 1e-12, 0.3, 0.7, *LOANS.logit[:200], 1.0, np.nan, None]
ODD_NAME = "a`b.c ${env:HOME}' OR 1=1 --"


def rules_of(rows, score, **options):
    report = es.evaluate_binary(rows, "label", score, **options)
    methods = ["isotonic", "platt"] + ["beta"] * all(report.settings["probability"].values())
    return [*map(report.calibrator, methods), report.decision("threshold=0.3"), report.decision()]


def test_every_local_frame_gets_the_same_column_and_keeps_its_kind():
    table = pa.table({"id": range(len(SCORES)), "logit": SCORES})
    for rule in rules_of(LOANS, "logit")[::3]:
        expected = rule.apply(table, "new")["new"].to_pylist()
        assert expected[-2:] == [None, None]
        frame = table.to_pandas().set_axis([7] * len(SCORES))
        got = rule.apply(frame, "new")
        assert pa.array(got.new, from_pandas=True).to_pylist() == expected
        assert ([*frame.columns], [*got.index]) == (["id", "logit"], [*frame.index])
        stream = pa.RecordBatchReader.from_batches(table.schema, table.to_batches(50))
        assert rule.apply(stream, "new").read_all()["new"].to_pylist() == expected
        assert rule.apply(table.to_batches()[0], "new")["new"].to_pylist() == expected
        assert rule.apply(table[:0]).column_names == ["id", "logit", rule.default_name]
        assert rule.apply(pd.DataFrame({"logit": [None]}), "new").new.isna().all()


def test_polars_frames_stay_eager_or_lazy():
    polars = pytest.importorskip("polars")
    table = pa.table({"logit": SCORES})
    for rule in rules_of(LOANS, "logit")[::3]:
        expected, frame = rule.apply(table, "new")["new"].to_pylist(), polars.from_arrow(table)
        assert rule.apply(frame, "new")["new"].to_list() == expected
        assert rule.apply(frame.lazy(), "new").select("new").collect()["new"].to_list() == expected


def test_the_score_comes_from_the_evaluated_column_and_no_column_is_replaced():
    swapped = es.evaluate_binary(LOANS, "label", {"logit": "tree", "tree": "logit"})
    decision = swapped.decision("threshold=0.3", "logit")
    assert decision.apply(LOANS).selected.equals(LOANS.tree >= 0.3)
    assert decision.apply(LOANS, score="logit").selected.equals(LOANS.logit >= 0.3)
    for rows, options, problem in [
        (LOANS, {"name": "LABEL"}, "already have a column 'label'"),
        (LOANS[["logit"]], {}, "no score column 'tree'"),
        (LOANS, {"score": "job"}, "must be a number"),
        (pa.table({"tree": [[0.1, 0.2, 0.7]]}), {}, "1 or 2 elements"),
        ("new.parquet", {}, "evalspark apply"),
    ]:
        with pytest.raises(es.InputError, match=problem):
            decision.apply(rows, **options)


def assert_same_on_spark(frame, table, rules, with_apply=True):
    """One query computes all of them."""
    expected = [rule.apply(table, "new")["new"].to_pylist() for rule in rules]
    names = [f"applied_{number}" for number in range(len(rules) if with_apply else 0)]
    for name, rule in zip(names, rules, strict=False):
        frame = rule.apply(frame, name)
    rows = sorted(frame.selectExpr("id", *(rule.sql for rule in rules), *names).collect())
    for column, got in enumerate(list(zip(*rows, strict=True))[1:]):
        wanted = expected[column % len(rules)]
        assert [value is None for value in got] == [value is None for value in wanted]
        np.testing.assert_allclose(np.array(got, float), np.array(wanted, float), rtol=1e-12)


@pytest.mark.portable
def test_spark_and_sql_give_the_local_values(spark):
    rows = LOANS.assign(single=(1 - LOANS.logit).round(1).astype("float32"), points=9 * LOANS.logit)
    rules = rules_of(rows, "single", direction="lower") + rules_of(rows, "points")[:2]
    points = [-np.inf, np.inf, *(score and 9 * score for score in SCORES[2:])]
    columns = {"single": pa.array(SCORES, pa.float32()), "points": points}
    table = pa.table({"id": range(len(SCORES)), **columns})
    assert_same_on_spark(Engine("spark", spark).frame(table), table, rules)


def test_a_name_stays_text_in_sql(spark):
    table = pa.table({"id": range(len(SCORES)), ODD_NAME: SCORES})
    rules = rules_of(LOANS.rename(columns={"logit": ODD_NAME}), ODD_NAME)[::3]
    assert_same_on_spark(Engine("spark", spark).frame(table), table, rules)


@pytest.mark.long
@pytest.mark.parametrize("positive", [1, 0])
def test_sql_reads_arrays_maps_and_structs(spark, positive):
    pairs = [[1 - score, score] for score in LOANS.logit]
    columns = {
        "array": [*pairs, None],
        "map": pa.array(
            [*([*enumerate(pair)] for pair in pairs[:-1]), [], None],
            pa.map_(pa.int32(), pa.float64()),
        ),
        "struct": [*({"0": no, "1": yes} for no, yes in pairs), None],
        "model": [*({"p": pair[positive]} for pair in pairs), None],
    }
    table = pa.table({"id": range(len(pairs) + 1), "label": [*LOANS.label, 0], **columns})
    options = {"positive": positive, "invalid": "drop"}
    rules = [
        r for s in ("array", "map", "struct", "model.p") for r in rules_of(table, s, **options)
    ]
    assert_same_on_spark(Engine("spark", spark).frame(table), table, rules[::2])


@pytest.mark.classic
@pytest.mark.long
@pytest.mark.parametrize("positive", [1, 0])
def test_sql_reads_dense_and_sparse_vectors_inside_a_pipeline(spark, positive):
    from pyspark.ml.feature import SQLTransformer
    from pyspark.ml.linalg import Vectors

    scores = [0.0, 1.0, *LOANS.logit[:98]]
    vectors = [
        Vectors.sparse(2, {at: v for at, v in enumerate([1 - p, p]) if v})
        if number % 3 < 2
        else Vectors.dense(1 - p, p)
        for number, p in enumerate(scores)
    ]
    frame = spark.createDataFrame(
        [*zip(LOANS.label.tolist(), vectors, strict=False)], ["label", "v"]
    )
    calibrator = es.evaluate_binary(frame, "label", "v", positive=positive).calibrator()
    stage = SQLTransformer(statement=f"SELECT *, {calibrator.sql} AS by_sql FROM __THIS__")
    rows = calibrator.apply(stage.transform(frame)).collect()
    plain = pd.DataFrame({"v": [score if positive else 1 - score for score in scores]})
    expected = calibrator.apply(plain).calibrated.tolist()
    assert [row.by_sql for row in rows] == [row.calibrated for row in rows] == expected


@pytest.mark.long
def test_an_expression_must_be_named_again_and_a_stream_stays_one(spark):
    frame = spark.createDataFrame(LOANS[["label", "logit"]])
    report = es.evaluate_binary(frame, "label", {"logit": frame.logit / 2})
    calibrator = report.calibrator("platt")
    for use in (lambda: calibrator.sql, lambda: calibrator.apply(frame)):
        with pytest.raises(es.InputError, match="was a Spark expression"):
            use()
    total = calibrator.apply(frame, score=frame.logit / 2).groupBy().sum("calibrated").first()[0]
    assert total == pytest.approx(LOANS.label.sum(), rel=1e-6)
    with pytest.raises(Exception, match="lies outside"):
        spark.range(3).selectExpr(calibrator.sql_for("id")).collect()
    assert calibrator.apply(spark.readStream.format("rate").load(), score="value").isStreaming
