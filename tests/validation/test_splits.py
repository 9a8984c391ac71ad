import subprocess
import sys
from collections import Counter
from datetime import date, datetime, timezone
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import evalspark as es
from evalspark.validation.splits import allocate_folds, allocate_holdout

# Classes of 5, 12 and 980 rows, and 3 rows without one.
LABELS = ["rare"] * 5 + ["few"] * 12 + [None] * 3 + ["most"] * 980
PEOPLE = pa.table({"id": range(1000), "label": LABELS})


def rows(df):
    return df.to_pylist() if isinstance(df, pa.Table) else [row.asDict() for row in df.collect()]


def folds_of(df):
    return {row["id"]: row["fold"] for row in rows(df)}


def ids(df):
    return sorted(row["id"] for row in rows(df))


@pytest.mark.parametrize("seed", range(20))
def test_dealing_is_even_within_classes_and_overall(seed):
    rng = np.random.default_rng(seed)
    keys, folds, test = sorted(rng.integers(0, 30, 6).tolist()), int(rng.integers(2, 12)), 0.3
    dealt = allocate_folds(keys, folds)
    assert dealt.sum(axis=1).tolist() == keys
    assert np.ptp(dealt, axis=1).max() <= 1
    assert np.ptp(dealt.sum(axis=0)) <= 1
    for count, (train, held) in zip(keys, allocate_holdout(keys, test), strict=True):
        assert train + held == count
        assert abs(held - test * count) < 1
        assert count < 2 or min(train, held) >= 1


@pytest.mark.portable
def test_a_seed_gives_the_released_folds(engine):
    df = engine.frame(id=range(12), label=list("aabbbbcccccc"))
    for arguments, released in [
        ({"key": "id", "seed": 7}, "121000101001"),
        ({"stratify": "label"}, "012201021102"),
    ]:
        folds = folds_of(es.assign_folds(df, 3, **arguments))
        assert "".join(str(folds[row]) for row in range(12)) == released


def test_both_engines_split_alike_in_any_layout(spark, monkeypatch):
    from evalspark.io.spark.transfer import distribute

    monkeypatch.setattr("evalspark.validation.spark.frame.ROWS_PER_RANGE", 7)  # large classes
    rng = np.random.default_rng(0)

    def gapped(values, kind=None):
        return pa.array([None if rng.random() < 0.1 else value for value in values], kind)

    numbers = rng.integers(-500, 500, 200).tolist()
    table = pa.table(
        {
            "id": range(200),
            "small": gapped([n % 60 for n in numbers], pa.int16()),
            "text": gapped(["aé日"[n % 3] * (abs(n) % 70) for n in numbers]),
            "single": gapped([-0.0, np.nan, *np.divide(numbers[2:], 7)], pa.float32()),
            "flag": gapped([n > 400 for n in numbers]),
            "day": gapped(numbers, pa.int32()).cast(pa.date32()),
            "time": gapped([n * 10**12 for n in numbers], pa.timestamp("us", "UTC")),
            "money": gapped([Decimal(n) / 100 for n in numbers], pa.decimal128(9, 2)),
            "long": gapped([Decimal(n) * 64 for n in numbers], pa.decimal128(30, 0)),
            "list": gapped([[n / 3] * (n % 4) for n in numbers]),
        }
    )
    df = distribute(spark, table).repartition(3)
    for split in (
        lambda df: es.assign_folds(df, 1000),
        lambda df: es.assign_folds(df, 7, key="small", stratify="flag"),  # keys of two classes
    ):
        found = split(df)
        assert found.columns == [*df.columns, "fold"]
        assert folds_of(found) == folds_of(split(table))
    for arguments in ({"key": "text"}, {"key": "id", "stratify": "small"}):
        train, test = es.holdout_split(df, **arguments)
        assert train.columns == test.columns == df.columns
        assert [ids(train), ids(test)] == [*map(ids, es.holdout_split(table, **arguments))]


def test_spark_hashes_vectors_and_maps(spark):
    from pyspark.ml.feature import VectorAssembler

    df = VectorAssembler(inputCols=["id"], outputCol="v.x").transform(spark.range(40))
    one = df.selectExpr("*", "array(struct(map('a', id, 'b', 0) m)) nested")
    two = df.selectExpr("*", "array(struct(map('b', 0, 'a', id) m)) nested")
    assert folds_of(es.assign_folds(one)) == folds_of(es.assign_folds(two))


@pytest.mark.parametrize("key", ["id", None])
def test_folds_depend_on_the_seed_but_not_on_layout(key):
    folds = folds_of(es.assign_folds(PEOPLE, 4, key=key))
    moved = pa.table({"label": PEOPLE["label"].dictionary_encode(), "id": PEOPLE["id"].cast("i4")})
    moved = pa.concat_tables([moved[700:], moved[:700]])
    assert folds_of(es.assign_folds(moved, 4, key=key)) == folds
    assert folds_of(es.assign_folds(PEOPLE, 4, key=key, seed=1)) != folds
    sizes = Counter(folds.values())
    assert set(sizes) == {0, 1, 2, 3}
    assert min(sizes.values()) > 200


def test_stratified_folds_are_even_for_rare_classes():
    folded = es.assign_folds(PEOPLE, 5, key="id", stratify="label")
    counts = Counter((row["label"], row["fold"]) for row in rows(folded))
    assert {label: sorted(counts[label, fold] for fold in range(5)) for label, _ in counts} == {
        None: [0, 0, 1, 1, 1],
        "rare": [1] * 5,
        "few": [2, 2, 2, 3, 3],
        "most": [196] * 5,
    }


def test_a_key_with_several_classes_stays_together_and_counts_as_the_rarest():
    df = pd.DataFrame({"customer": np.arange(400) % 100, "fraud": np.arange(400) < 4})
    found = es.assign_folds(df, 4, key="customer", stratify="fraud")
    assert set(found.groupby("customer").fold.nunique()) == {1}
    assert sorted(found.fold[found.fraud]) == [0, 1, 2, 3]


def test_an_existing_fold_column_is_replaced_with_a_warning_or_kept():
    once = es.assign_folds(PEOPLE)
    with pytest.warns(es.EvaluationWarning, match="'fold' is replaced"):
        assert es.assign_folds(once) == once
    assert es.assign_folds(once, column="inner").column_names == ["id", "label", "fold", "inner"]


def test_holdout_puts_each_row_on_one_side_and_later_splits_are_independent():
    train, test = es.holdout_split(PEOPLE, key="id")
    assert sorted(ids(train) + ids(test)) == list(range(1000))
    assert 250 < len(test) < 350
    assert min(Counter(folds_of(es.assign_folds(train, 5, key="id")).values()).values()) > 100
    assert 130 < len(es.holdout_split(train, 0.25, key="id")[1]) < 220


def test_stratified_holdout_has_each_class_on_both_sides():
    train, test = es.holdout_split(PEOPLE, 0.1, stratify="label")
    assert Counter(test["label"].to_pylist()) == {None: 1, "rare": 1, "few": 1, "most": 98}
    assert sorted(ids(train) + ids(test)) == list(range(1000))


@pytest.mark.filterwarnings("error")
def test_a_pandas_frame_keeps_its_index_and_types_and_is_left_alone():
    df = PEOPLE.to_pandas().astype({"label": "category"}).set_index(np.arange(1000) // 2)
    df[7] = [object()] * 1000
    before = df.copy()
    folded = es.assign_folds(df, key="id", stratify="label")
    pd.testing.assert_frame_equal(folded.drop(columns="fold"), before)
    expected = es.assign_folds(PEOPLE, key="id", stratify="label")
    assert folded.fold.tolist() == expected["fold"].to_pylist()
    _, test = es.time_split(df, "id", at=990)
    pd.testing.assert_frame_equal(test, before.iloc[990:])
    test["id"], folded.iloc[0, 0] = 0, -1
    pd.testing.assert_frame_equal(df, before)


def test_a_polars_frame_is_split_as_an_arrow_table_is():
    polars = pytest.importorskip("polars")
    df = polars.from_arrow(PEOPLE)
    assert es.assign_folds(df).to_dicts() == es.assign_folds(PEOPLE).to_pylist()
    for split in (
        lambda df: es.holdout_split(df, stratify="label"),
        lambda df: es.time_split(df, "id"),
    ):
        assert [side.to_dicts() for side in split(df.lazy())] == [*map(rows, split(PEOPLE))]


@pytest.mark.skipif(not hasattr(pa, "string_view"), reason="this PyArrow has no views")
def test_a_table_with_string_views_keeps_its_types():
    viewed = PEOPLE.set_column(1, "label", pa.array(LABELS, pa.string_view()))
    _, test = es.holdout_split(viewed)
    assert (test.schema, ids(test)) == (viewed.schema, ids(es.holdout_split(PEOPLE)[1]))


def test_no_rows_split_into_no_rows():
    assert es.assign_folds(PEOPLE[:0], stratify="label").column_names == ["id", "label", "fold"]
    assert [len(side) for side in es.holdout_split(PEOPLE[:0])] == [0, 0]
    with pytest.raises(es.InputError, match="has no rows"):
        es.time_split(PEOPLE[:0], "label")


@pytest.mark.slow
@pytest.mark.long
def test_local_validation_does_not_import_pyspark():
    program = """
import sys, pandas, evalspark as es
from sklearn.dummy import DummyRegressor
df = pandas.DataFrame({"x": range(20), "y": range(20)})
es.time_split(df, "x"), es.holdout_split(df)
es.cross_validate(DummyRegressor(), df, "regression", "y")
sys.exit("pyspark" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True)


DAYS = [date(2026, 1, day) for day in range(1, 11)]
TIMES = {
    "number": (range(10), {"at": 7}),
    "date": (DAYS, {"at": date(2026, 1, 8)}),
    "numpy": (DAYS, {"at": np.datetime64("2026-01-08")}),
    "instant": (
        [datetime(2026, 1, 1, microsecond=n, tzinfo=timezone.utc) for n in range(10)],
        {"at": "2026-01-01T09:00:00.000007+09:00"},
    ),
    "zoneless": (
        [datetime(2026, 3, 29, 2, 30, n) for n in range(10)],
        {"at": "2026-03-29 02:30:07"},
    ),
    "iso": ([*map(str, DAYS)], {"at": "2026-01-08"}),
    "year_and_month": ([f"2026{month:02}" for month in range(1, 11)], {"at": "2026-08-01"}),
    "dashed_month": ([f"2026-{month}" for month in range(1, 11)], {"at": "202608"}),
    "compact": ([f"{day:%Y%m%d}" for day in DAYS], {"at": "20260108"}),
    "year": ([str(year) for year in range(2019, 2029)], {"at": "2026"}),
    "mixed": (
        [
            *(
                "2025",
                " 202502 ",
                "20250301",
                "2025-4",
                "2025-05-01T10:00",
                "2025-06-01 10:00:00.5",
            ),
            *(
                "2026-01-01T08:59:59+09:00",
                "2026-01-01T00:00:00Z",
                "2026-01-01 02:00:00 Europe/Paris",
            ),
            "2026-02-01",
        ],
        {"at": "2026-01-01T00:00Z"},
    ),
    "day_first": (
        [f"{28 - month}/{month}/2026" for month in range(1, 11)],
        {"at": "01/08/2026", "format": "%d/%m/%Y"},
    ),
    "stamp": (
        [f"0102{2026}_{hour:02}30" for hour in range(10)],
        {"at": "2026-02-01 07:30", "format": "%d%m%Y_%H%M"},
    ),
}


@pytest.mark.both_engines
def test_time_split_tests_on_the_latest_rows(engine):
    df = engine.frame({name: values for name, (values, _) in TIMES.items()}, id=range(10))
    on_spark = ("date", "instant", "zoneless", "mixed", "day_first")  # "mixed" has the other forms
    for name in on_spark if engine.spark else TIMES:
        arguments = TIMES[name][1]
        train, test = es.time_split(df, name, **arguments)
        assert ids(test) == [7, 8, 9], name
        if engine.spark is None or name == "zoneless":
            assert ids(train) == list(range(7)), name
            assert ids(es.time_split(df, name, format=arguments.get("format"))[1]) == [7, 8, 9], (
                name
            )


@pytest.mark.portable
def test_text_of_another_form_is_named_and_never_misread(engine):
    odd = ["15/01/2026", "01-02-2026", "012026", "260115", "202613", "12:30", "2026-02-30", "now"]
    df = engine.frame(id=range(10), t=["202601", "202602", *odd])
    with pytest.raises(es.InputError, match=r"8 of 10 rows.*'01-02-2026'.*format="):
        es.time_split(df, "t")
    with pytest.warns(es.EvaluationWarning, match="'01-02-2026'.*neither side"):
        sides = es.time_split(df, "t", at="2026-01-15", invalid="drop")
    assert [ids(side) for side in sides] == [[0], [1]]


@pytest.mark.both_engines
def test_time_split_keeps_ties_together_despite_an_outlier(engine):
    df = engine.frame(id=range(12), t=[-1e15, 1, 2, 2, 3, 3, 3, 3, 3, 4, None, np.nan])
    with pytest.raises(es.InputError, match="2 of 12 rows have no usable time"):
        es.time_split(df, "t")
    sides = es.time_split(df, "t", test=0.3, invalid="drop")
    assert [ids(side) for side in sides] == [list(range(9)), [9]]


def test_a_moment_without_a_zone_is_in_the_zone_of_a_local_column():
    df = pd.DataFrame(
        {"t": pd.date_range("2026-02-28 22:00", periods=4, freq="60min", tz="Asia/Tokyo")}
    )
    assert es.time_split(df, "t", at="2026-03-01")[1].index.tolist() == [2, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda df: es.assign_folds("rows.csv"), "Expected a Spark DataFrame, a pandas"),
        (lambda df: es.assign_folds(df, 1), "folds must be a whole number from 2"),
        (lambda df: es.assign_folds(df, key="ids"), "no key column 'ids'"),
        (lambda df: es.assign_folds(df, key=[]), "at least one column"),
        (lambda df: es.assign_folds(df), "'map' is map<string,bigint>.*key="),
        (lambda df: es.assign_folds(df, key="id", seed="a"), "seed must be"),
        (lambda df: es.assign_folds(df, key="id", stratify="id"), "more than 1,000 values"),
        (lambda df: es.assign_folds(df, key="id", stratify="map"), "must hold classes"),
        (lambda df: es.holdout_split(df, 30), "Write 30% as 0.3"),
        (lambda df: es.time_split(df, "id", at=5, test=0.2), "Pass one of them"),
        (lambda df: es.time_split(df, "id", at=5000), "no rows to test on.*0 to 1000"),
        (lambda df: es.time_split(df, "day", at="01/08/2026"), "at must be a date"),
        (lambda df: es.time_split(df, "day"), "time cannot split them"),
        (lambda df: es.time_split(df, "map"), "must hold dates"),
        (lambda df: es.time_split(df, "day", format="%Y"), "format is for text"),
        (lambda df: es.time_split(df, "text", format="dd/MM/yyyy"), "format must have %Y"),
        (lambda df: es.time_split(df, "text", format="%m/%d/%Y"), "'15/01/2026'.*'%m/%d/%Y'"),
    ],
)
def test_bad_arguments_are_refused(call, message):
    maps = pa.array([[("a", 1)]] * 1001, pa.map_(pa.string(), pa.int64()))
    columns = {"id": range(1001), "day": DAYS[:1] * 1001, "text": ["15/01/2026"] * 1001}
    with pytest.raises(es.InputError, match=message):
        call(pa.table({**columns, "map": maps}))
