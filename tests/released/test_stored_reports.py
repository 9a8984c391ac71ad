"""What a release stored keeps opening, keeps its meaning, and merges with today's runs."""

import json
import shutil
from functools import cache

import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import pytest

import evalspark as es
from tests.fixtures import released
from tests.support.compare import (
    assert_close,
    assert_same_tables,
    in_any_order,
    rows_of,
    without_intervals,
)
from tests.support.engines import LOCAL, as_table, on_spark


def first_release(rows):
    profit = es.Profit.campaign(per_response=4, per_contact=1)
    report = es.evaluate_binary(rows, "label", "tree", by="early", bands=[0.2, 0.5], profit=profit)
    report.check("roc_auc >= 0.6")
    return report


CALLS = {"format_1": (first_release, released.CREDIT), **released.EVALUATIONS}
# Any centre will do for these moments. That they keep their meaning shows in a merge.
MOMENTS = ("label_centre", "offset_sum", "squared_offset_sum")
# Since the first release, these have gained an interval, or one that allows for the error bound.
NEW_INTERVALS = ("auc_difference", "mae", "mse", "rmse", "mean_error")
PREFIXED = {"at": "by_at"}
INTERVAL = ("ci_low", "ci_high", "z", "p_value")


def folder_of(name):
    return released.HERE / (name if name == "format_1" else f"format_1_tasks/{name}")


def file_of(folder, table):
    (file,) = (folder / table).glob("*/*.parquet")
    return file


def stored_tables(name):
    """Read without evalspark."""
    files = folder_of(name).glob("*/*/*.parquet")
    return {file.parts[-3]: pq.ParquetFile(file).read() for file in files}


def evaluate(name, engine):
    call, file = CALLS[name]
    as_spark_reads = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    rows = pyarrow.csv.read_csv(released.EXAMPLES / file, convert_options=as_spark_reads)
    if name == "format_1":
        rows = as_table(rows, early=pc.less(rows["fold"], 2))
    return call(engine.frame(rows))


today = cache(evaluate)


def without_interval(row):
    return {name: value for name, value in row.items() if name not in INTERVAL}


def without_new_intervals(table, row):
    changed = table == "comparison" or row.get("metric") in NEW_INTERVALS
    return without_interval(row) if changed else row


def slice_totals(groups, keys):
    totals = {}
    for row in groups:
        key = {name: row[name] for name in keys}
        total = totals.setdefault(str(key), key | {"count": 0, "positives": 0, "expected": 0})
        total["count"] += row["count"]
        total["positives"] += row["positives"]
        total["expected"] += row["count"] * row["mean_score"]
    return list(totals.values())


def without_new_interval(row):
    """For a metric that had none. Only the note on a null value must stay as it was."""
    (values,) = without_intervals([row])
    return values | ({"note": None} if row.get("value") is not None else {})


def without_clause_on_counts(rows):
    """The note on a difference that never varies now also says what its interval rests on."""
    clause = ", so the interval rests on the row counts alone"
    return [row | {"note": row["note"] and row["note"].removesuffix(clause)} for row in rows]


def without_advice_on_the_slope(row):
    """The calibration intercept's note now says where it does not go with the slope."""
    if "calibration_slope" not in (row.get("note") or ""):
        return row
    return row | {"note": row["note"].rpartition("; ")[0] or None}


def outside_new_bands(table, rows):
    """Drift now cuts numbers between the rows' values, for each slice, and stores no rare value."""
    if table == "profile":
        return []
    if table == "drift":
        return [row for row in rows if row["model"] != "tree"]
    return [row for row in rows if (row["model"], row["metric"]) != ("tree", "psi_by_chance")]


def assert_holds_all_that_was_stored(report, name):
    tables = stored_tables(name)
    (manifest,) = tables.pop("manifest").to_pylist()
    settings = json.loads(manifest["settings"])
    assert report.task == manifest["task"]
    assert report.models == json.loads(manifest["contents"])["models"]
    assert {key: report.settings[key] for key in settings} == settings
    by_columns = json.loads(manifest["contents"])["by_columns"]
    for table, stored in tables.items():
        # A slice column now has one name, with a prefix if a column of any table has its own.
        names = stored.column_names
        names[2 : 2 + len(by_columns)] = [PREFIXED.get(new, new) for new in by_columns.values()]
        stored = stored.rename_columns(names)
        columns = [column for column in stored.column_names if column not in MOMENTS]
        stored, found = stored.select(columns), report.to_arrow(table).select(columns)
        assert found.schema.types == stored.schema.types, table
        found, stored = found.to_pylist(), stored.to_pylist()
        if report.run_id is None and name == "drift":
            found, stored = (outside_new_bands(table, rows) for rows in (found, stored))
        if table in ("metrics", "folds", "comparison", "changes", "mix") and "metric" in columns:
            known = {row["metric"] for row in stored}
            found = [row for row in found if row["metric"] in known]
        if report.run_id is None and "metric" in columns and "ci_low" in columns:
            with_interval = {row["metric"] for row in stored if row["ci_low"] is not None}
            found, stored = (
                [r if r["metric"] in with_interval else without_new_interval(r) for r in rows]
                for rows in (found, stored)
            )
        if report.run_id is None:
            found = [*map(without_advice_on_the_slope, found)]
            found, stored = ([without_new_intervals(table, r) for r in x] for x in (found, stored))
        if report.run_id is None and name == "ranking" and "note" in columns:
            found = without_clause_on_counts(found)
        if report.run_id is None and table == "calibration" and not settings.get("bands"):
            # The stored groups shared ties, which today's keep whole. They hold the same rows.
            keys = columns[: columns.index("group")]
            found, stored = (slice_totals(rows, keys) for rows in (found, stored))
        if report.run_id is None and name == "ranking" and table == "metrics":
            # The stored intervals took Student's t from a series, which is this close for them.
            assert_close(in_any_order(found), in_any_order(stored), 1e-7, table=table)
            found, stored = ([without_interval(row) for row in rows] for rows in (found, stored))
        assert_close(in_any_order(found), in_any_order(stored), table=table)


@pytest.mark.parametrize("name", [on_spark(name, portable=name == "binary") for name in CALLS])
def test_it_opens_whole(engine, name):
    report = es.read_report(*engine.session, folder_of(name))
    assert report.run_id == released.RUN_ID
    assert set(report.tables) == set(stored_tables(name)) - {"manifest"}
    assert hasattr(type(report.metrics), "sparkSession") == (engine.name == "spark")
    assert_holds_all_that_was_stored(report, name)


@pytest.mark.parametrize("name", [on_spark(n) if n == "regression" else n for n in CALLS])
def test_its_page_draws(engine, name):
    report = es.read_report(*engine.session, folder_of(name))
    page = report.to_html()
    assert "<svg" in page
    assert all(model in page for model in report.models)


MERGING = ["format_1", *map(on_spark, ["binary", "regression", "multiclass"])]
MERGING += ["uplift", "ranking", "periods"]
OTHERS = ["stability", "linear", "selection", "drift", "weak_slices", "changes"]


@pytest.mark.parametrize("name", [*MERGING, *OTHERS])
@pytest.mark.long_on_spark
def test_todays_run_has_every_stored_table_column_setting_and_value(engine, name):
    assert_holds_all_that_was_stored(today(name, engine), name)


def test_todays_cross_validation_has_them_too(spark):
    rows = spark.read.csv(str(released.EXAMPLES / released.CREDIT), header=True, inferSchema=True)
    with pytest.warns(es.EvaluationWarning, match="'fold' column was replaced"):
        report = released.cross_validation(rows)
    assert_holds_all_that_was_stored(report, "cross_validation")


@pytest.mark.parametrize("name", MERGING)
@pytest.mark.long_on_spark
def test_it_merges_with_a_new_run_as_a_new_run_does(engine, name):
    stored, new = es.read_report(*engine.session, folder_of(name)), today(name, engine)
    merged = es.merge([stored, new])
    assert merged.metric("rows", new.models[0]) == 2 * new.metric("rows", new.models[0])
    expected = es.merge([evaluate(name, LOCAL), new])
    assert list(merged.tables) == list(expected.tables)
    for table in set(expected.tables) - {"buckets", "cells", "auc_covariances", "sums"}:
        # An interval may need sums that the stored run lacks.
        lacking = dict.fromkeys(
            ["note", "z", "p_value", "adjusted_p_value"]
            if table in ("metrics", "comparison")
            else []
        )
        sides = (without_intervals(rows_of(each, table)) for each in (merged, expected))
        assert_close(*([row | lacking for row in rows] for rows in sides), table=table)


def test_a_merge_gives_a_stored_run_the_intervals_that_it_was_too_old_for():
    merged, new = (
        es.merge([es.read_report(folder_of("binary"))]),
        es.merge([evaluate("binary", LOCAL)]),
    )
    wanted = ["average_precision", "ks", "log_loss", "normalized_entropy", "lift", "f1"]
    rows = rows_of(merged, "metrics", metric=wanted, model="logit")
    assert all(row["ci_low"] < row["value"] < row["ci_high"] for row in rows)
    assert_close(rows, rows_of(new, "metrics", metric=wanted, model="logit"))


def test_stability_takes_a_stored_reference():
    rows = pyarrow.csv.read_csv(released.EXAMPLES / released.CREDIT)
    reference = es.read_report(folder_of("binary"))
    report = es.stability(rows, "tree", reference, model="logit", by="records")
    stored = es.read_report(folder_of("stability"))
    states = "buckets", "reference_buckets", "reference_edges"
    assert_same_tables(report, stored, skip=(*states, "metrics"))
    known = [row["metric"] for row in rows_of(stored, "metrics")]
    assert_close(
        *(without_intervals(rows_of(r, "metrics", metric=known)) for r in (report, stored))
    )
    (psi,) = rows_of(report, "metrics", slice="overall", metric="psi")
    assert psi["ci_low"] < psi["value"] < psi["ci_high"]


@pytest.mark.parametrize("name", ["drift", "stability"])
def test_a_run_without_its_references_counts_compares_but_does_not_merge(name):
    stored, new = es.read_report(folder_of(name)), today(name, LOCAL)
    changes = rows_of(new.compare(stored), "changes", slice="overall", metric="psi")
    assert [row["change"] for row in changes] == pytest.approx([0] * len(new.models))
    with pytest.raises(es.InputError, match=r"report 2.*before .* reference. Evaluate its rows"):
        es.merge([new, stored])


def test_a_drift_run_serves_as_a_reference():
    rows = pyarrow.csv.read_csv(released.EXAMPLES / released.CREDIT)
    stored, new = es.read_report(folder_of("drift")), today("drift", LOCAL)
    assert_same_tables(es.drift(rows, stored, new.models), es.drift(rows, new, new.models))


@pytest.fixture
def folder(tmp_path):
    """A copy of a stored binary run, to make it look older or newer."""
    return shutil.copytree(folder_of("format_1"), tmp_path / "reports")


def change_manifest(folder, column, change):
    file = file_of(folder, "manifest")
    manifest = pq.ParquetFile(file).read()
    changed = as_table(manifest, **{column: [change(manifest[column][0].as_py())]})
    pq.write_table(changed, file, use_deprecated_int96_timestamps=True)


def drop_column(folder, table, column):
    def without(text):
        tables = json.loads(text)
        schema = next(each["schema"] for each in tables if each["name"] == table)
        schema["fields"] = [field for field in schema["fields"] if field["name"] != column]
        return json.dumps(tables)

    file = file_of(folder, table)
    pq.write_table(pq.ParquetFile(file).read().drop([column]), file)
    change_manifest(folder, "tables", without)


def test_a_run_of_an_unknown_task_still_shows_its_metrics(folder):
    change_manifest(folder, "task", lambda _: "survival")
    file = file_of(folder, "metrics")
    rows = pq.ParquetFile(file).read()
    names = pc.replace_substring(rows["metric"], "roc_auc", "concordance")
    pq.write_table(as_table(rows, metric=names), file)

    report, value = es.read_report(folder), today("format_1", LOCAL).metric("roc_auc")
    assert "survival" in repr(report)
    assert report.metric("concordance") == pytest.approx(value)
    assert report.summary().concordance[0] == pytest.approx(value)
    assert "concordance" in report.to_html().lower()
    assert "survival" in report._repr_html_().lower()
    assert "concordance" in set(es.read_history(folder, "metrics").metric)
    with pytest.raises(es.InputError, match="survival"):
        es.merge([report])


def test_a_run_that_lacks_a_setting_merges_with_its_default(folder):
    def without(text):
        return json.dumps({k: v for k, v in json.loads(text).items() if k != "max_fpr"})

    change_manifest(folder, "settings", without)
    old, new = es.read_report(folder), today("format_1", LOCAL)
    expected = es.merge([es.read_report(folder_of("format_1")), new])
    assert "<svg" in old.to_html()
    assert_same_tables(es.merge([old, new]), expected)
    assert_same_tables(es.merge([new, old]), expected)


@pytest.mark.both_engines
def test_a_run_that_lacks_a_state_column_merges_without_the_metric_that_needs_it(engine, folder):
    drop_column(folder, "buckets", "brier_sum")
    new = evaluate("format_1", LOCAL)
    new.write(folder, "new")
    old = es.read_report(*engine.session, folder, released.RUN_ID)
    for merged in es.merge([old, new]), es.merge_runs(*engine.session, folder):
        (brier,) = rows_of(merged, "metrics", slice="overall", metric="brier")
        assert brier["value"] is None
        assert brier["note"]
        assert merged.metric("log_loss") == pytest.approx(new.metric("log_loss"))
        assert merged.metric("rows") == 2 * new.metric("rows")
