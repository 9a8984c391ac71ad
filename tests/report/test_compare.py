"""One report against another."""

import numpy as np
import pandas as pd
import pyarrow.compute as pc
import pytest
from sklearn.metrics import roc_auc_score

import evalspark as es
from evalspark import registry
from evalspark.report import changes
from evalspark.report.report import result_of
from tests.contract.case import cases_of
from tests.support.compare import assert_close, rows_of


def scored(seed, size=600, regions=("north", "south", None), shares=None):
    rng = np.random.default_rng(seed)
    region = rng.choice(np.array(regions), size, p=shares)
    x = rng.normal(size=size) + (region == "south")
    y = (x + rng.logistic(size=size) > 0.5).astype(int)
    return pd.DataFrame({"y": y, "p": 1 / (1 + np.exp(0.5 - x)), "region": region})


def binary(rows, **options):
    return es.evaluate_binary(rows, **{"label": "y", "score": "p", "by": "region", **options})


def one(report, metric, table="changes", **equal):
    (row,) = rows_of(report, table, metric=metric, **(equal or {"slice": "overall"}))
    return row


OLD = scored(1, regions=("north", "south", None, "west"))
NEW = scored(2, regions=("north", "south", None, "isles"), shares=(0.2, 0.6, 0.1, 0.1))


@pytest.fixture(scope="module")
def compared():
    return binary(NEW).compare(binary(OLD))


def test_change_and_ratio_are_those_of_each_slice_s_own_rows(compared):
    for region in ("north", "south", None):
        new, old = (
            r[r.region.isna() if region is None else r.region == region] for r in (NEW, OLD)
        )
        now, before = roc_auc_score(new.y, new.p), roc_auc_score(old.y, old.p)
        row = one(compared, "roc_auc", slice="region", region=region)
        found = [row[name] for name in ("value", "reference", "change", "ratio")]
        assert found == pytest.approx([now, before, now - before, now / before])


def test_slices_that_appeared_or_vanished_are_listed(compared):
    new, gone = (one(compared, "rows", region=name) for name in ("isles", "west"))
    assert (new["value"], new["reference"]) == ((NEW.region == "isles").sum(), None)
    assert (gone["value"], gone["reference"]) == (None, (OLD.region == "west").sum())
    assert (new["note"][:4], gone["note"][:9]) == ("new:", "vanished:")


@pytest.mark.parametrize(
    ("requirement", "failing"),
    [
        ("roc_auc.change >= -1 on every slice", {"isles", "west"}),
        ("roc_auc.change >= -1 on every slice with rows >= 10", {"isles"}),
        ("roc_auc.change >= -1 on every slice with rows.reference >= 10", {"west"}),
        ("roc_auc.change >= -1 on every slice with rows >= 100", set()),
        ("rows.ratio <= 2 on every slice with rows >= 100", {"south"}),
    ],
)
def test_a_slice_on_one_side_fails_a_gate_unless_its_size_lets_it_off(
    compared, requirement, failing
):
    checks = compared.check(requirement).checks
    assert set(checks.region[~checks.passed]) == failing


@pytest.mark.parametrize(
    ("suffix", "column"),
    [
        *((name, name) for name in ("change", "ratio", "reference")),
        *((f"change.{end}", end) for end in ("ci_low", "ci_high")),
        *((f"RATIO.{end}", f"ratio_{end}") for end in ("ci_low", "ci_high")),
    ],
)
def test_a_gate_tests_the_column_that_it_names(suffix, column):
    report = binary(NEW, at="threshold=0.3").compare(binary(OLD, at="threshold=0.3"))
    value = one(report, "recall@threshold=0.3")[column]
    above, below = (f"recall@threshold=0.3.{suffix} {sign} {value!r}" for sign in (">=", "<"))
    assert list(report.check([above, below]).checks.passed) == [True, False]


def test_a_gate_on_a_change_needs_a_comparison():
    with pytest.raises(es.InputError, match="needs a comparison"):
        binary(NEW).check("roc_auc.change > 0")


def test_error_bounds_add_up_hold_and_leave_a_close_gate_undecided():
    rows = [scored(seed, 5_000) for seed in (3, 4)]
    new, old = (binary(r, exact=False, tolerance=0.01) for r in rows)
    row = one(report := new.compare(old), "roc_auc")
    bounds = [one(each, "roc_auc", "metrics")["error_bound"] for each in (new, old)]
    assert min(bounds) > 0
    assert row["error_bound"] == pytest.approx(sum(bounds))
    now, before = (roc_auc_score(r.y, r.p) for r in rows)
    assert abs(row["change"] - (now - before)) <= row["error_bound"]
    assert abs(row["ratio"] - now / before) <= row["ratio_error_bound"]
    gates = [f"roc_auc.{name} >= {row[name] - 1e-9}" for name in ("change", "ratio")]
    with pytest.warns(es.EvaluationWarning, match="Undecided"):
        assert list(report.check([*gates, "roc_auc.change > -1"]).checks.undecided) == [1, 1, 0]


def test_the_mix_and_the_part_within_slices_follow_kitagawa():
    def rows(**regions):
        """Each region has so many positives, of which so many are found, and one negative."""
        return pd.DataFrame(
            {"region": name, "y": int(i < size), "p": 0.9 if i < found else 0.1}
            for name, (size, found) in regions.items()
            for i in range(size + 1)
        )

    report = binary(rows(a=(20, 16), b=(80, 32))).compare(binary(rows(a=(60, 54), b=(40, 20))))
    total = one(report, "recall", "mix")
    mix, within = (0.2 - 0.6) * 0.85 + (0.8 - 0.4) * 0.45, 0.4 * -0.1 + 0.6 * -0.1
    assert [total[n] for n in ("change", "mix", "within")] == pytest.approx([-0.26, mix, within])
    assert one(report, "recall", region="b")["within"] == pytest.approx(0.6 * -0.1)


def test_the_parts_add_up_with_weights_and_with_slices_on_one_side():
    new, old = (binary(r.assign(w=1 + r.p * 3), weight="w") for r in (NEW, OLD))
    report = new.compare(old)
    mix = report.mix.set_index("metric")
    assert {"prevalence", "accuracy", "precision", "recall", "fpr", "brier"} <= set(mix.index)
    assert "roc_auc" not in mix.index
    assert list(mix.mix + mix.within) == pytest.approx(list(mix.change))
    parts = report.changes.groupby("metric")[["mix", "within"]].sum().loc[mix.index]
    assert parts.to_numpy() == pytest.approx(mix[["mix", "within"]].to_numpy())


@pytest.mark.parametrize(
    "case",
    [case for task in registry.TASKS for case in cases_of(task)[:1]],
    ids=lambda case: case.name,
)
@pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
def test_every_task_compares_from_stored_runs_and_shows_it(case, tmp_path):
    first = pc.equal(case.rows["part"], 0)
    for name, rows in (
        ("old", case.rows.filter(first)),
        ("new", case.rows.filter(pc.invert(first))),
    ):
        case.evaluate(rows).write(tmp_path, name)
    new, old = (es.read_report(tmp_path, name) for name in ("new", "old"))
    new.compare(old).write(tmp_path, "both")
    report = es.read_report(tmp_path, "both")
    rows = rows_of(report, "changes", slice="overall", model=report.models[0])
    before = {
        r["metric"]: r["value"]
        for r in rows_of(old, "metrics", slice="overall", model=report.models[0])
    }
    known = [row for row in rows if None not in (row["value"], before[row["metric"]])]
    assert len(known) > 1
    assert [r["change"] for r in known] == [r["value"] - before[r["metric"]] for r in known]
    assert "What changed against" in report.to_html()


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"weight": "p"}, "weight"),
        ({"positive": 0, "direction": "lower"}, "positive"),
        ({"score": {"a": "p", "b": "p"}}, "none of the models"),
    ],
)
def test_a_reference_with_other_settings_is_refused(options, named):
    with pytest.raises(es.InputError, match=named):
        binary(NEW).compare(binary(OLD, **options))


@pytest.mark.parametrize(
    ("setting", "value", "dependent", "independent"),
    [
        ("threshold", 0.3, ["recall", "f1", "tp", "profit"], ["recall@top=50", "max_profit"]),
        ("profit", es.Profit.campaign(9, 1), ["profit", "max_profit", "profit@top=50"], ["recall"]),
        ("max_fpr", 0.2, ["partial_auc"], ["recall"]),
        ("groups", 5, ["ece"], ["recall"]),
    ],
)
def test_another_setting_voids_only_the_metrics_that_depend_on_it(
    setting, value, dependent, independent
):
    options = {"profit": es.Profit.campaign(5, 1), "max_fpr": 0.1, "at": "top=50"}
    new = binary(NEW, **options)
    alike = new.compare(binary(OLD, **options))
    unlike = new.compare(binary(OLD, **options | {setting: value}))
    for metric in ["roc_auc", *independent]:
        assert one(unlike, metric)["change"] == pytest.approx(one(alike, metric)["change"])
    for metric in dependent:
        row = one(unlike, metric)
        assert (row["value"], row["reference"], row["change"]) == (new.metric(metric), None, None)
        assert f"another {setting}=" in row["note"]
        assert not unlike.check(f"{metric}.change >= -1000").passed


def test_a_threshold_voids_only_the_metrics_of_its_own_model():
    models = {"a": "p", "b": "p"}
    report = binary(NEW, score=models).compare(binary(OLD, score=models, threshold={"B": 0.3}))
    changes = {m: one(report, "recall", slice="overall", model=m)["change"] for m in models}
    assert (changes["a"] is None, changes["b"] is None) == (False, True)


@pytest.mark.parametrize("metric", ["mae", "accuracy"])
def test_the_mix_of_a_weighted_mean_is_by_weight(metric):
    def evaluated(rows):
        rows = rows.assign(
            w=np.where(rows.region == "north", 5.0, 1.0) + rows.p, guess=rows.p.round()
        )
        hit = (rows.p - rows.y).abs() if metric == "mae" else rows.guess == rows.y
        sums = rows.assign(total=hit * rows.w).groupby("region")[["total", "w"]].sum()
        task, column = (
            (es.evaluate_regression, "p") if metric == "mae" else (es.evaluate_multiclass, "guess")
        )
        return (
            task(rows, "y", column, weight="w", by="region"),
            sums.w / sums.w.sum(),
            sums.total / sums.w,
        )

    regions = ("north", "south")
    old, share_before, before = evaluated(scored(1, regions=regions))
    new, share_now, now = evaluated(scored(2, regions=regions, shares=(0.2, 0.8)))
    for metrics in (None, [metric]):
        row = one(new.compare(old, metrics=metrics), metric, "mix")
        assert row["mix"] == pytest.approx(((share_now - share_before) * (now + before) / 2).sum())
        assert row["within"] == pytest.approx(
            ((share_now + share_before) / 2 * (now - before)).sum()
        )


def test_the_spellings_of_one_time_zone_merge_and_compare():
    days = [rows.assign(day="2026-03-01") for rows in (OLD, NEW)]
    old, new = (
        binary(rows, time="day", timezone=zone)
        for rows, zone in zip(days, ["Etc/UTC", "+00:00"], strict=True)
    )
    assert es.merge([old, new]).metric("rows") == len(OLD) + len(NEW)
    assert one(new.compare(old), "rows")["change"] == 0
    with pytest.raises(es.InputError, match="timezone"):
        es.merge([old, binary(days[1], time="day", timezone="Asia/Tokyo")])


def test_a_reference_that_is_no_report_of_the_task_is_refused():
    with pytest.raises(es.InputError, match="reference is a regression report"):
        binary(NEW).compare(es.evaluate_regression(OLD, "y", "p"))
    with pytest.raises(es.InputError, match="read_report"):
        binary(NEW).compare("reports")


def test_settings_that_change_no_metric_may_differ(compared):
    other = binary(NEW).compare(binary(OLD, points=20, invalid="drop", threshold=0.5, at="top=5"))
    assert_close(rows_of(other, "changes"), rows_of(compared, "changes"))


def test_an_only_model_pairs_with_an_only_model_and_others_are_listed(compared):
    with pytest.warns(es.EvaluationWarning, match="its only one, 'old'"):
        renamed = binary(NEW).compare(binary(OLD, score={"old": "p"}))
    assert one(renamed, "roc_auc") == one(compared, "roc_auc")
    assert renamed.compare(binary(OLD)).warnings == []
    several = binary(NEW, score={"p": "p", "q": "p"}).compare(
        binary(OLD, score={"r": "p", "p": "p"})
    )
    notes = {
        row["model"]: row["note"]
        for row in rows_of(several, "changes", metric="rows", slice="overall")
    }
    assert {model: note and note.split(":")[0] for model, note in notes.items()} == {
        "p": None,
        "q": "new",
        "r": "vanished",
    }


def test_shared_rows_are_warned_of():
    old = binary(OLD)
    with pytest.warns(es.EvaluationWarning, match="own rows"):
        old.compare(old)


def test_slicings_pair_up_whatever_their_order_and_type_and_may_clash_with_a_column():
    new, old = (rows.assign(change=rows.index % 2) for rows in (NEW, OLD))
    reference = binary(old.astype({"change": str}), by=["change", "region"])
    report = binary(new, by=[["region", "change"], ["region"]]).compare(reference)
    row = one(report, "rows", region="north", by_change=1)
    assert row["reference"] == len(old.query("region == 'north' and change == 1"))
    assert "not sliced" in one(report, "rows", slice="region", region="north")["note"]
    assert len(report.check("rows.change < 999 on every slice of change, region").checks) == 10
    assert "region = north, change = 1" in report.to_html()
    with pytest.raises(es.InputError, match="do not convert"):
        binary(new, by="change").compare(binary(old.assign(change="x"), by="change"))


def test_periods_that_only_one_side_has_are_no_news():
    days = np.array(["2026-03-01", "2026-03-02", "2026-03-03"])
    old, new = (
        binary(r.assign(day=days[r.index % 2 + i]), by=None, time="day")
        for i, r in enumerate((OLD, NEW))
    )
    assert [str(r["period"]) for r in rows_of(new.compare(old), "changes", metric="rows")] == [
        "None",
        days[1],
    ]
    with pytest.raises(es.InputError, match="period"):
        new.compare(binary(OLD.assign(day=days[0]), time="day", period="week"))


def test_too_many_rows_are_refused_unless_the_metrics_are_named(monkeypatch):
    monkeypatch.setattr(changes, "MOST_ROWS", 20)
    with pytest.raises(es.InputError, match="metrics="):
        binary(NEW).compare(binary(OLD))
    report = binary(NEW).compare(binary(OLD), metrics="recall")
    assert set(report.changes.metric) == {"rows", "recall"}
    assert "Recall: difference" in report.to_html()


@pytest.mark.portable
def test_both_engines_compare_alike_wherever_the_tables_are(engine, compared):
    def report(rows):
        columns = {name: rows[name].to_numpy(object, na_value=None).tolist() for name in rows}
        made = binary(engine.frame(columns))
        if engine.spark is not None:
            from evalspark.io.spark.table import SparkTable

            result_of(made).tables["metrics"] = SparkTable(made.metrics)
        return made

    new = report(NEW)
    found = new.compare(report(OLD))
    assert_close(rows_of(found, "changes"), rows_of(compared, "changes"))
    groups = [each.compare_slices("region") for each in (new, compared)]
    assert_close(*(rows_of(each, "changes", metric="recall") for each in groups))
    assert type(found.changes) is type(new.metrics)
