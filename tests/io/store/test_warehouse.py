"""Tables with atomic commits: Spark's JDBC catalog over Derby and, on PySpark 3.5, Iceberg."""

import re
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from threading import Barrier, Event, current_thread

import numpy as np
import pandas as pd
import pyarrow as pa
import pyspark
import pytest
from pyspark.errors import AnalysisException
from pyspark.sql.readwriter import DataFrameWriterV2

import evalspark as es
from evalspark.io.store import warehouse
from evalspark.io.store.opening import open_store
from evalspark.io.store.warehouse import WarehouseStore
from tests.io.store.reports import OLD, contents, make
from tests.support.spark import ICEBERG_JAR, assert_frame, spark_settings

pytestmark = pytest.mark.classic

NUMBERS = count()
URL = "jdbc:derby:memory:warehouse;create=true"
DERBY = "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog"
ICEBERG = "org.apache.iceberg.spark.SparkCatalog"
NEEDS_SPARK_35 = pytest.mark.skipif(
    not pyspark.__version__.startswith("3.5"), reason="Iceberg is run on PySpark 3.5"
)
SECONDS = 120  # only so that a failing test ends


def runs_on(*catalogs):
    """Iceberg's jar is for PySpark 3.5, on which CI runs the `portable` tests."""
    marks = {"derby": [], "iceberg": [pytest.mark.portable, NEEDS_SPARK_35]}
    cases = [pytest.param(name, marks=marks[name]) for name in catalogs]
    return pytest.mark.parametrize("catalog", cases, indirect=True)


@pytest.fixture(scope="module")
def catalog(request, spark, tmp_path_factory):
    """Its tables are in the catalog `<name>_too` as well, as another job would see them."""
    name, folder = request.param, tmp_path_factory.mktemp(request.param)
    if name == "derby":
        spark._jvm.System.setProperty("derby.stream.error.file", str(folder / "derby.log"))
        options = {"": DERBY, ".url": URL}
    else:
        assert ICEBERG_JAR, "Iceberg's jar is missing: install .ci/spark35.txt"
        options = {"": ICEBERG, ".type": "hadoop", ".warehouse": str(folder)}
    settings = {
        f"spark.sql.catalog.{each}{key}": value
        for each in (name, f"{name}_too")
        for key, value in options.items()
    }
    with spark_settings(spark, settings):
        spark.sql(f"CREATE NAMESPACE IF NOT EXISTS {name}.risk")
        yield name


@pytest.fixture
def prefix(catalog):
    return f"{catalog}.risk.churn{next(NUMBERS)}"


@pytest.fixture
def store(spark, prefix, monkeypatch):
    monkeypatch.setattr(warehouse, "_PAUSE_SECONDS", 0.01)
    return open_store(spark, table=prefix)


@pytest.fixture
def rival(spark, prefix):
    return open_store(spark, table=prefix.replace(".", "_too.", 1))


@pytest.fixture
def deleting(spark, monkeypatch):
    """Spark's JDBC catalog takes no DELETE, so those statements go straight to the database."""
    sql = spark.sql

    def relayed(statement):
        if not statement.startswith("DELETE FROM `derby"):
            return sql(statement)
        statement = re.sub(r"`derby\w*`\.", "", statement).replace("`", '"')
        connection = spark._jvm.java.sql.DriverManager.getConnection(URL)
        connection.createStatement().execute(re.sub(r"\w+(?= [<=] )", r'"\g<0>"', statement))
        connection.close()

    monkeypatch.setattr(spark, "sql", relayed)


def before_manifest(monkeypatch, action):
    """Call `action(store)` just before a store commits its manifest."""
    append = WarehouseStore._append

    def interrupted(store, run, name, table):
        if name == "manifest":
            action(store)
        append(store, run, name, table)

    monkeypatch.setattr(WarehouseStore, "_append", interrupted)


def outcome(store, result, mode="error", run_id="a"):
    try:
        store.write(result, run_id, mode)
    except es.InputError as error:
        return re.match(r"Another writer stored|The run 'a' already exists", str(error))[0]
    return "stored"


def assert_values(spark, table, rows):
    spark.sql(f"REFRESH TABLE {table}")
    assert_frame(spark.table(table), "run_id string, value double", rows)


@runs_on("derby", "iceberg")
def test_an_overwrite_replaces_one_run_at_one_commit(spark, prefix, store, deleting, monkeypatch):
    store.write(OLD, "a", "error")
    store.write(make(9), "b", "error", {"version": 7})
    with pytest.raises(es.InputError, match="'a' already exists"):
        store.check_target("a", "error")

    new, append, seen = make(2, by={"shop": pa.array([5], pa.int8())}), WarehouseStore._append, []

    def watched(*args):
        append(*args)
        seen.append(contents(store.read("a")))

    monkeypatch.setattr(WarehouseStore, "_append", watched)
    store.write(new, "a", "overwrite")
    assert seen == [contents(OLD), contents(new)]
    assert_values(spark, f"{prefix}_metrics", [("a", 2.0), ("a", 3.0), ("b", 9.0)])
    assert_values(spark, f"{prefix}_profit", [])
    history = es.read_history(table=prefix).sort_values("value")
    assert (list(history.value), history.tag_version.iloc[-1]) == ([2, 3, 9], "7")


@runs_on("derby")
def test_the_later_of_two_writers_wins_whole_though_derby_deletes_nothing(
    spark, prefix, store, rival, monkeypatch
):
    before_manifest(monkeypatch, lambda by: by is store and rival.write(make(2), "a", "overwrite"))
    with (
        pytest.warns(es.EvaluationWarning, match="Rows that no longer count stay"),
        pytest.raises(es.InputError, match="Another writer stored the run 'a'"),
    ):
        store.write(make(1), "a", "overwrite")
    assert_values(spark, f"{prefix}_metrics", [("a", 1.0), ("a", 2.0)])
    assert contents(store.read()) == contents(make(2))
    assert list(es.read_history(table=prefix).value) == [2]


@runs_on("derby", "iceberg")
@pytest.mark.parametrize("is_late", [False, True])
@pytest.mark.long
def test_of_two_writers_that_found_the_id_free_only_one_succeeds(
    spark, prefix, deleting, monkeypatch, is_late
):
    """Both reach the manifest's commit, and the first to start commits first.

    The rival commits once the first waits for it, or else once the first has returned.
    """
    rival_arrived, rival_may_commit, pool, futures = Event(), Event(), ThreadPoolExecutor(1), []
    frame_type, first_thread, sleep = type(spark.range(0)), current_thread(), time.sleep
    write_to = frame_type.writeTo

    def write(rows, table):
        frame = pd.DataFrame({"x": range(rows), "y": np.arange(rows) % 2})
        try:
            es.evaluate_linear(frame, "y", ["x"]).write_table(table, "a", mode="error")
        except es.InputError as error:
            return str(error)[:21]
        return "stored"

    def interleaved(frame, table):
        if "_manifest" in table and current_thread() is first_thread:
            futures.append(pool.submit(write, 20, prefix.replace(".", "_too.", 1)))
            assert rival_arrived.wait(SECONDS)
        elif "_manifest" in table:
            rival_arrived.set()
            assert rival_may_commit.wait(SECONDS)
        return write_to(frame, table)

    def waiting(seconds):
        if current_thread() is first_thread and rival_arrived.is_set():
            rival_may_commit.set()
        sleep(min(seconds, 0.01))

    monkeypatch.setattr(frame_type, "writeTo", interleaved)
    monkeypatch.setattr(time, "sleep", waiting)
    monkeypatch.setattr(warehouse, "PATIENCE_SECONDS", 0 if is_late else SECONDS, raising=False)
    with pool:
        try:
            first = write(10, prefix)
        finally:
            rival_may_commit.set()
    winner, loser = (10, 20) if is_late else (20, 10)
    outcomes = {10: first, 20: futures[0].result()}
    assert outcomes == {winner: "stored", loser: "Another writer stored"}
    assert es.read_report(table=prefix).metric("rows") == winner
    spark.sql(f"REFRESH TABLE {prefix}_metrics")
    stored = spark.table(f"{prefix}_metrics").collect()
    assert [row.value for row in stored if row.metric == "rows"] == [winner]


@runs_on("iceberg")
@pytest.mark.long
def test_two_writers_race_freely_on_iceberg(spark, prefix, store, rival):
    """They make the tables at once, then add a column each at once, then take one id at once."""
    rounds = [
        [(make(1), "x"), (make(2), "y")],
        [(make(3, by={"shop": pa.array([1])}), "s"), (make(5, by={"day": pa.array([1])}), "d")],
        [(make(7), "a"), (make(8), "a")],
    ]
    start, outcomes = Barrier(2), []

    def race(writer, write):
        start.wait(SECONDS)
        return outcome(writer, write[0], run_id=write[1])

    with ThreadPoolExecutor(2) as pool:
        for writes in rounds:
            outcomes += pool.map(race, [store, rival], writes)
    assert (outcomes[:4], outcomes[4:].count("stored")) == (["stored"] * 4, 1)
    expected = [*zip("xyssdd", map(float, range(1, 7)), strict=True)]
    expected.append(("a", 7.0 + outcomes[4:].index("stored")))
    assert_values(spark, f"{prefix}_metrics", expected)
    history = es.read_history(table=prefix)
    assert sorted(zip(history.run_id, history.value, strict=True)) == sorted(expected)


@runs_on("derby", "iceberg")
def test_a_reader_that_an_overwrite_overtakes_gets_the_new_run(
    spark, prefix, store, rival, deleting, monkeypatch
):
    store.write(make(1), "a", "error")
    runs = store.runs()
    rival.write(make(2), "a", "overwrite")
    monkeypatch.setattr(WarehouseStore, "runs", lambda store: runs)
    history = es.read_history(spark, table=prefix)
    assert_frame(history, "run_id string, value double", [("a", 2.0)])


@runs_on("iceberg")
def test_a_view_of_a_large_run_keeps_its_rows_or_fails_once_it_is_overwritten(
    spark, prefix, store, set_spark, monkeypatch
):
    """Iceberg holds a view to its snapshot, unless the catalog caches nothing."""
    folder = spark.conf.get("spark.sql.catalog.iceberg.warehouse")
    options = {"": ICEBERG, ".type": "hadoop", ".warehouse": folder, ".cache-enabled": "false"}
    set_spark({f"spark.sql.catalog.fresh{key}": value for key, value in options.items()})
    monkeypatch.setattr("evalspark.io.store.spark_tables.DRIVER_ROWS", 0)
    store.write(make(1), "a", "error")
    fresh = prefix.replace("iceberg", "fresh")
    pinned, history = (es.read_history(spark, table=each) for each in (prefix, fresh))
    report = open_store(spark, table=fresh).read()
    store.write(make(2), "a", "overwrite")
    assert_frame(pinned, "value double", [(1.0,)])
    for view in history, report.tables["metrics"].frame:
        with pytest.raises(Exception, match="overwritten after it was opened"):
            view.where("slice = 'overall'").collect()


@runs_on("derby", "iceberg")
def test_an_append_is_tried_again_after_another_run_added_a_column(
    spark, prefix, store, monkeypatch
):
    append, pending = DataFrameWriterV2.append, [f"ALTER TABLE {prefix}_metrics ADD COLUMN day int"]

    def overtaken(writer):
        if pending:
            spark.sql(pending.pop())
        append(writer)

    monkeypatch.setattr(DataFrameWriterV2, "append", overtaken)
    store.write(make(1), "a", "error")
    assert_values(spark, f"{prefix}_metrics", [("a", 1.0)])


@runs_on("derby")
def test_a_write_goes_through_when_derby_answers_as_databricks(spark, prefix, store, monkeypatch):
    """Serverless compute refuses REFRESH, and Delta refuses a new type and a conflicting commit."""
    store.write(make(1), "a", "error")
    sql, append, properties = spark.sql, DataFrameWriterV2.append, []
    failures = [RuntimeError("[DELTA_METADATA_CHANGED] MetadataChangedException: The metadata ...")]

    def as_databricks(statement):
        if statement.startswith("REFRESH"):
            raise AnalysisException("[NOT_SUPPORTED_WITH_SERVERLESS] REFRESH TABLE is not ...")
        if "TBLPROPERTIES" in statement:
            return properties.append(statement.partition("SET ")[2])
        if "timestamp_ntz" in statement and not properties:
            raise AnalysisException(
                "[DELTA_FEATURES_REQUIRE_MANUAL_ENABLEMENT] Your table schema requires manually "
                "enablement of the following table feature(s): timestampNtz."
            )
        return sql(statement)

    def conflicting(writer):
        if failures:
            raise failures.pop()
        append(writer)

    hourly = make(2, by={"hour": pa.array([0], pa.timestamp("us"))})
    with monkeypatch.context() as patch:
        patch.setattr(spark, "sql", as_databricks)
        patch.setattr(DataFrameWriterV2, "append", conflicting)
        store.write(hourly, "b", "error")
        failures.append(OSError("The connection was lost, perhaps after the commit"))
        with pytest.raises(OSError, match="perhaps after the commit"):
            store.write(make(4), "c", "error")
    assert properties == ["TBLPROPERTIES ('delta.feature.timestampNtz' = 'supported')"]
    assert_values(spark, f"{prefix}_metrics", [("a", 1.0), ("b", 2.0), ("b", 3.0)])


@runs_on("derby", "iceberg")
def test_a_table_that_cannot_take_the_run_is_refused(spark, prefix):
    spark.sql(f"CREATE TABLE {prefix}_profit (id int)")
    for result, message in (
        (OLD, "not one that evalspark made"),
        (make(by={"sales region": pa.array(["north"])}), "cannot have a column"),
    ):
        with pytest.raises(es.InputError, match=message):
            open_store(spark, table=prefix).write(result, "a", "error")
    assert not spark.catalog.tableExists(f"{prefix}_metrics")
