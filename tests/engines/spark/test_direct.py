"""The direct route gives the report of the SQL route, or steps back to it and says why."""

from datetime import datetime, timedelta
from decimal import Decimal
from itertools import cycle

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import evalspark as es
from evalspark.io.sources.parquet import files
from evalspark.io.sources.source import Source
from tests.contract.case import all_cases, first_cases, whole
from tests.support import s3
from tests.support.compare import assert_same_tables
from tests.support.engines import LOCAL, as_table
from tests.support.samples import sample

CASES = all_cases()
ROWS = sample(2_000)
AUC = roc_auc_score(ROWS.label, ROWS.score)


def write(rows, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(rows, path.with_name(f"{path.name}.parquet"), **options)


def pieces(rows, count, rng):
    """The rows in so many pieces, of which some may be empty."""
    number = rng.integers(0, count, len(rows))
    return [rows.filter(number == each) for each in range(count)]


def partitions(rows, folder, rng):
    """The slices and the weights are in the folders' names. Hidden files hold more rows."""
    for keys in rows.group_by(["region", "weight"]).aggregate([]).to_pylist():
        region = pc.equal(rows["region"].fill_null(""), keys["region"] or "")
        part = rows.filter(pc.and_(region, pc.equal(rows["weight"], keys["weight"])))
        name = f"region={keys['region'] or '__HIVE_DEFAULT_PARTITION__'}/weight=0{keys['weight']}"
        for hidden in ("", "_", "."):
            write(part.drop(["region", "weight"]), folder / name / f"{hidden}rows")


def tiny_files(rows, folder, rng):
    """After the first, each file has its columns in its own order and letter case, and one more."""
    for number, piece in enumerate(pieces(rows, 60, rng)):
        if number:
            piece = as_table(piece.select(rng.permutation(rows.column_names)), more=piece["part"])
            spellings = [rng.choice([name, name.upper()]) for name in piece.column_names]
            piece = piece.rename_columns(spellings)
        write(piece, folder / f"{number:02}")


def row_groups(rows, folder, rng):
    write(rows, folder / "rows", row_group_size=int(rng.integers(50, 200)), compression="zstd")


def other_types(rows, folder, rng):
    for number, piece in enumerate(pieces(rows, 2, rng)):
        weight = piece["weight"].cast("int16").cast(pa.decimal128(9, 2))
        piece = as_table(piece, weight=weight, region=piece["region"].dictionary_encode())
        write(piece, folder / str(number))


SHAPES = (partitions, tiny_files, row_groups, other_types)


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(files, "PART_BYTES", (10_000, 4 << 20))


@pytest.fixture
def folder(tmp_path):
    for number, piece in enumerate(pieces(as_table(ROWS), 3, np.random.default_rng(0))):
        write(piece, tmp_path / "rows" / f"day={number}" / "part")
    return tmp_path / "rows"


def both_routes(evaluate, path):
    direct, sql = (evaluate(str(path), engine="spark", route=name) for name in ("direct", "sql"))
    assert (direct.route, sql.route) == ("direct", "sql")
    assert direct.warnings == sql.warnings
    for name in sql.tables:
        assert direct.to_arrow(name).schema.equals(sql.to_arrow(name).schema), name
    assert_same_tables(direct, sql)
    return direct


def named(value):
    return getattr(value, "name", None) or value.__name__


@pytest.mark.parametrize("shape", SHAPES, ids=named)
@pytest.mark.parametrize("case", CASES, ids=named)
@pytest.mark.slow
@pytest.mark.long
def test_the_files_shape_changes_nothing_for_the_kernel(case, shape, tmp_path):
    shape(case.rows, tmp_path, np.random.default_rng(CASES.index(case)))
    assert_same_tables(case.evaluate(str(tmp_path)), whole(case, LOCAL))


# The exact cases take the direct route in test_cluster.py, and the SQL route in the contract suite.
@pytest.mark.parametrize(("case", "shape"), list(zip(first_cases(), cycle(SHAPES))), ids=named)
def test_the_routes_agree_on_every_task(spark, case, shape, tmp_path):
    shape(case.rows, tmp_path, np.random.default_rng(CASES.index(case)))
    assert_same_tables(both_routes(case.evaluate, tmp_path), whole(case, LOCAL))


def test_the_routes_agree_on_slices_of_every_type_and_on_refined_buckets(spark, tmp_path):
    rows = sample(2_000, "crowded top")
    moments = [datetime(2026, 12, 25) + timedelta(hours=int(group)) for group in rows.group]
    table = pa.table(
        {
            "label": pa.array(rows.label, pa.uint8()),
            "model": [{"score": score, "other": "x"} for score in rows.score],
            "at": pa.array(moments, pa.timestamp("ns")),
            "price": [Decimal(int(group)) / 4 if group else None for group in rows.group],
            "id": pa.array(rows.group.astype("uint64") + np.uint64(2**63)),
        }
    )
    for day, piece in enumerate(pieces(table, 2, np.random.default_rng(0)), 1):
        name = f"day=2026-12-0{day}/hour=2026-12-25 0{day}%3A00%3A00/rows"
        write(piece, tmp_path / name, use_deprecated_int96_timestamps=True)

    def evaluate(path, **route):
        by = [["AT", "price", "id"], ["day", "hour"]]
        return es.evaluate_binary(path, "Label", "model.score", by=by, exact=False, **route)

    auc = both_routes(evaluate, tmp_path).metric("roc_auc")
    assert auc == pytest.approx(roc_auc_score(rows.label, rows.score), abs=1e-4)


@pytest.mark.portable
def test_plain_parquet_takes_the_direct_route_also_for_a_large_report(spark, folder, on_executors):
    options = {"by": "day", "exact": True, **on_executors()}
    local = es.evaluate_binary(folder, "label", "score", **options)
    report = es.evaluate_binary(folder, "label", "score", engine="spark", **options)
    assert (report.engine, report.route) == ("spark", "direct")
    assert isinstance(report.metrics, type(spark.range(1)))
    assert report.metric("roc_auc") == pytest.approx(AUC, abs=1e-12)
    assert_same_tables(report, local)


def test_stepping_back_is_named_in_the_summary_and_stored(spark, folder, tmp_path):
    from evalspark.report.display import summary_text
    from evalspark.report.report import result_of

    source = Source(input=[str(folder)], where="day < 9 OR score > 0")
    report = es.evaluate_binary(source, "label", "score", engine="spark", exact=False)
    assert (report.route, report.metric("rows")) == ("sql", 2_000)
    report.write(tmp_path / "report")
    stored = es.read_report(tmp_path / "report")
    assert stored.route == "sql"
    assert "filtered by more than" in summary_text(result_of(stored))
    with pytest.raises(es.InputError, match="filtered by more than"):
        es.evaluate_binary(source, "label", "score", engine="spark", route="direct")


def test_a_huge_row_group_is_read_whole_or_named_as_damaged(spark, tmp_path):
    rows, file = sample(20_000), tmp_path / "rows.parquet"
    pq.write_table(as_table(rows).select(["label", "score"]), file)
    assert files.ParquetFiles.open(file).has_large_parts
    options = {"engine": "spark", "route": "direct", "exact": False}
    report = es.evaluate_binary(file, "label", "score", **options)
    assert report.metric("positives") == rows.label.sum()
    start = pq.read_metadata(file).row_group(0).column(1).data_page_offset
    with file.open("r+b") as stream:
        stream.seek(start)
        stream.write(b"\xff" * 100)
    with pytest.raises(es.InputError, match=r"rows\.parquet is damaged"):
        es.evaluate_binary(file, "label", "score", **options)


@pytest.mark.portable
def test_a_damaged_file_is_an_error_that_names_it(spark, folder):
    file = folder / "day=1" / "part.parquet"
    file.write_bytes(file.read_bytes()[:-100])
    with pytest.raises(es.InputError, match=r"^The input .*day=1/part\.parquet is not a Parquet"):
        es.evaluate_binary(folder, "label", "score", engine="spark")


@pytest.mark.classic
@pytest.mark.long
def test_an_s3_compatible_store(spark, folder, monkeypatch, set_spark):
    """Spark itself cannot read it here, since PySpark comes without Hadoop's S3 connector."""

    def evaluate():
        options = {"by": "day", "engine": "spark", "route": "direct"}
        return es.evaluate_binary("s3a://scores/t", "label", "score", **options)

    with s3.serving(folder) as endpoint:
        settings = {"endpoint": endpoint, "path.style.access": "true", "access.key": "made-up"}
        set_spark({f"fs.s3a.{name}": value for name, value in settings.items()})
        for name, value in (s3.ENVIRONMENT | s3.NO_IDENTITY).items():
            monkeypatch.setitem(spark.sparkContext.environment, name, value)
        with pytest.raises(es.InputError, match="on the executors, only Hadoop holds"):
            evaluate()
        spark.sparkContext.environment.update(s3.ENVIRONMENT)
        report = evaluate()
    assert report.metric("roc_auc") == pytest.approx(AUC, abs=1e-12)
    assert len(report.summary()) == 4
