from datetime import date

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import evalspark as es
from tests.support.compare import assert_metrics, assert_same_tables, assert_within_bounds, rows_of
from tests.support.engines import LOCAL
from tests.tasks.drift import oracle
from tests.tasks.drift.agreement import assert_same_figures


def drift(now, before, **options):
    return es.drift(pa.table({"x": now}), pa.table({"x": before}), **options)


def bands(report, model="x"):
    return rows_of(report, "drift", slice="overall", model=model)


def edges(report):
    return [row["upper"] for row in bands(report) if row["holds"] == "range"][:-1]


def mixed(seed, rows=6_000, shift=0.0):
    rng = np.random.default_rng(seed)
    return pa.table(
        {
            "amount": np.where(rng.random(rows) < 0.1, np.nan, rng.lognormal(shift, 1, rows)),
            "plan": rng.choice(["a", "b", None, f"only-{seed}"], rows),
            "paid": rng.random(rows) < 0.5 + shift,
            "code": rng.choice([1.0, 2.5, 1e7, np.nan], rows),
            "visitor": [f"{seed}-{n}" for n in range(rows)],
            "region": rng.choice(["north", "south"], rows),
        }
    )


NUMBERS = {
    "normal": lambda rng, n, shift: rng.normal(shift, 1, n),
    "skewed": lambda rng, n, shift: rng.lognormal(shift, 3, n),
    "far from zero": lambda rng, n, shift: 1.7e9 + rng.normal(shift, 1, n),
    "mostly zero": lambda rng, n, shift: rng.exponential(1, n) * (rng.random(n) < 0.2 + shift),
    "gaps": lambda rng, n, shift: np.where(rng.random(n) < 0.1 + shift, np.nan, rng.random(n)),
    "infinite": lambda rng, n, shift: np.where(rng.random(n) < shift, np.inf, rng.random(n)),
}


@pytest.mark.parametrize("rows", [300, 100_000])
@pytest.mark.parametrize("name", NUMBERS)
def test_numbers_equal_scipy(name, rows):
    rng = np.random.default_rng(0)
    before, now = NUMBERS[name](rng, rows, 0), NUMBERS[name](rng, rows + 50, 0.2)
    report = drift(now, before)
    assert_within_bounds(
        report, oracle.by_band(before, now, edges(report)) | oracle.ks(before, now)
    )
    (ks,) = rows_of(report, "metrics", metric="ks")
    assert ks["error_bound"] <= (0 if rows == 300 else 0.005)


def test_the_bands_are_near_the_tenths_of_the_reference():
    values = np.random.default_rng(0).normal(size=50_000)
    shares = [row["reference_share"] for row in bands(drift(values, values))]
    assert shares == pytest.approx([0.1] * 10, abs=0.025)


def test_a_heavy_tie_that_moves_a_little_is_seen():
    rest = np.random.default_rng(0).normal(size=400)
    report = drift(np.append(rest, [0.30001] * 600), np.append(rest, [0.3] * 600))
    assert report.metric("psi") > 5
    assert report.metric("unseen_share") == 0.6


def test_values_outside_the_old_range_have_bands_of_their_own():
    before = np.random.default_rng(0).random(20_000)
    report = drift(np.concatenate([before, [-999] * 200, [1.001] * 300]), before)
    noted = {row["note"]: row["count"] for row in bands(report) if row["note"]}
    assert noted == {"below the reference": 200, "above the reference": 300}
    assert report.metric("unseen_share") == pytest.approx(500 / 20_500)


@pytest.mark.parametrize("types", [("f4", "f8"), ("f8", "f4")])
@pytest.mark.parametrize("widened", [False, True])
def test_float32_against_double_is_no_drift(types, widened):
    values = np.random.default_rng(0).choice([0.1, 0.2, 0.3, 0.7, 1.1], 1_000)
    sides = (values.astype(own).astype(float if widened else own) for own in types)
    assert_metrics(drift(*sides), {"psi": 0, "ks": 0, "unseen_share": 0})


def test_new_and_vanished_categories_and_missing_values():
    before, now = ["a", "a", "b", "gone", "missing?"], ["a", "b", "new", None, "missing?"]
    before, now = before * 10, now * 10
    report = drift(now, before)
    assert_metrics(report, oracle.by_value(before, now))
    assert_metrics(report, {"new_categories": 1, "vanished_categories": 1, "invalid_rows": 0})
    noted = {(row["holds"], row["category"]): row["note"] for row in bands(report) if row["note"]}
    assert noted == {
        ("category", "gone"): "vanished",
        ("category", "new"): "new",
        ("missing", None): "new",
    }


@pytest.mark.parametrize(
    ("now", "before", "options"),
    [
        (["1.0", "2", "01"], ["1", "+2", "01"], {}),
        (["True", "false", "0"], [True, False, False], {}),
        ([1.0, 2.5, np.nan], ["1", "2.5", None], {"categorical": "x"}),
        ([1, 2, None], [1.0, 2.0, np.nan], {}),
    ],
)
def test_a_change_of_spelling_is_no_drift(now, before, options):
    assert drift(now, before, **options).metric("psi") == 0


@pytest.mark.parametrize("empty", [pa.nulls(2), pa.nulls(2, pa.string()), [np.nan] * 2])
@pytest.mark.parametrize("filled", [[1.5, 2.5], ["a", "b"]])
def test_a_column_that_is_all_missing_has_drifted_whatever_its_type(empty, filled):
    assert_metrics(drift(empty, filled), {"missing_share": 1, "js_distance": 1})
    assert_metrics(drift(filled, empty), {"reference_missing_share": 1, "js_distance": 1})


@pytest.mark.parametrize(("old", "new"), [(60, 60), (900, 30_000), (30_000, 900), (9_000, 9_000)])
def test_ids_neither_fill_the_report_nor_top_the_list(old, new):
    def side(start, rows, shift):
        rng, numbers = np.random.default_rng(start), np.arange(start, start + rows)
        ids = {"text": numbers.astype(str), "serial": numbers, "user_id": numbers * 1_000}
        return pa.table({**ids, "cents": (rng.lognormal(shift, 1, rows) * 1e6).astype(int)})

    report = es.drift(side(10**6, new, 1), side(0, old, 0))
    psi = {name: report.metric("psi", model=name) for name in report.models}
    assert psi.pop("cents") > 0.25
    assert max(psi.values()) < 0.05
    assert report.settings["ids"] == ["serial", "user_id"]
    assert len(rows_of(report, "profile", model="text")) <= 2_001


def test_the_guess_of_ids_can_be_replaced():
    before, now = np.arange(100), np.arange(100, 200)
    assert drift(now, before, ids=[]).metric("ks") == 1
    assert drift(now / 7, before / 7, ids="x").metric("psi") == 0


def test_among_very_many_categories_a_common_one_still_shows():
    before = [f"shop-{n % 5_000}" for n in range(20_000)]
    assert drift(before + ["unknown"] * 5_000, before).metric("psi") > 0.25
    assert drift(before + ["unknown"] * 20_000, before[:1_500]).metric("psi") > 0.25
    flooded = drift(["a"] * 5_000 + before, ["a", "b"] * 500)
    assert [(row["category"], row["count"]) for row in bands(flooded)] == [
        ("a", 5_000),
        ("b", 0),
        (None, 20_000),
    ]


@pytest.mark.both_engines
def test_a_stored_report_stands_for_its_rows(engine, tmp_path):
    first, second, third = mixed(1), mixed(2, shift=0.1), mixed(3, shift=0.3)
    options = {"by": "region", "categorical": "code"}
    es.drift(second, first, **options).write(tmp_path, "monday")
    stored = es.read_report(*engine.session, tmp_path)
    report = es.drift(third, stored, by="region")
    direct = es.drift(third, second, **options)
    assert report.settings["reference_run_id"] == "monday"
    assert rows_of(report, "drift") == rows_of(direct, "drift")
    truth = oracle.ks(second["amount"].to_numpy(), third["amount"].to_numpy())
    assert_within_bounds(report, truth, model="amount", slice="overall")


def test_a_report_without_a_reference_can_be_one():
    first = es.drift(mixed(1))
    assert first.metric("psi", model="amount") is None
    assert "no reference" in first.to_html()
    assert_same_figures(es.drift(mixed(2), first), es.drift(mixed(2), mixed(1)), skip=["metrics"])


def test_each_period_is_held_against_the_whole_of_its_slice():
    before = pd.DataFrame({"x": list("aabbab"), "shop": [1, 1, 1, 2, 2, 2]})
    days = ["2026-01-01"] * 3 + ["2026-01-02"] * 3 + [None]
    now = pd.DataFrame({"x": list("abbaaab"), "shop": list("1121133"), "at": days})
    with pytest.raises(es.InputError, match="1 of 7 rows"):
        es.drift(now, before, by="shop", time="at")
    now, before = pd.concat([now] * 10), pd.concat([before] * 10)

    def expected(old, new):
        return oracle.by_value(list(old) * 10, list(new) * 10)

    report = es.drift(now, before, by="shop", time="at", invalid="drop")
    day = {"period": date(2026, 1, 2)}
    assert_metrics(report, {"rows": 60, "invalid_rows": 10})
    assert_metrics(report, expected("aabbab", "aaa"), where=day)
    assert_metrics(report, expected("aab", "aa"), where=day | {"shop": "1"})
    (lone,) = rows_of(report, "metrics", slice="shop", shop="3", metric="psi")
    assert (lone["value"], lone["note"]) == (None, "the reference lists no rows in this slice")
    first_day = report.split_periods()["2026-01-01"]
    assert_metrics(es.drift(before, first_day, "x"), expected("abb", "aabbab"))
    assert es.drift(now.dropna(), report, "x", by="shop", time="at").metric("psi") == 0


def test_one_period_of_a_report_can_be_the_reference_of_numbers():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"x": rng.normal(size=8_000), "at": ["2026-01-01", "2026-01-02"] * 4_000})
    before, now = rows.x[::2].to_numpy(), rng.normal(0.3, 1, 3_000)
    report = es.drift(pa.table({"x": now}), es.drift(rows, time="at").split_periods()["2026-01-01"])
    truth = oracle.by_band(before, now, edges(report)) | oracle.ks(before, now)
    assert_within_bounds(report, truth)


@pytest.mark.portable
def test_both_routes_give_the_local_report(spark, tmp_path):
    paths = [str(tmp_path / name) for name in ("now.parquet", "before.parquet")]
    for seed, path in enumerate(paths):
        pq.write_table(mixed(seed, shift=seed / 5), path, row_group_size=2_000)
    options = {"by": "region", "categorical": "code", "exact": False}
    local = es.drift(*paths, **options)
    for route in ("direct", "sql"):
        report = es.drift(*paths, engine="spark", route=route, **options)
        assert report.route == route
        assert_same_tables(report, local)


@pytest.mark.parametrize("kind", ["csv", "json"])
def test_text_files_give_the_report_of_their_frames(tmp_path, kind):
    frames = [mixed(seed, 300).drop(["visitor"]).to_pandas() for seed in (1, 2)]
    for at, frame in enumerate(frames):
        frame["amount"] = frame.amount.round(3)
        text = frame.to_csv(index=False, na_rep="NA")
        text = text if kind == "csv" else frame.to_json(orient="records", lines=True)
        (tmp_path / f"{at}.{kind}").write_text(text)
    report, truth = es.drift(tmp_path / f"0.{kind}", frames[1]), es.drift(*frames)
    assert rows_of(report, "drift") == rows_of(truth, "drift")


def test_columns_that_cannot_be_compared_are_named():
    now = pa.table({"x": [1], "added": [1], "day": [date(2026, 1, 1)]})
    before = pa.table({"X": [1], "dropped": [1], "day": [date(2026, 1, 1)]})
    with pytest.warns(es.EvaluationWarning) as caught:
        assert es.drift(now, before).models == ["x"]
    assert [str(each.message).split(": ")[1] for each in caught] == [
        "'added'.",
        "'dropped'.",
        "'day'.",
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"columns": "xx"}, "Did you mean 'x'"),
        ({"columns": "day"}, "must hold numbers, text or booleans"),
        ({"columns": "shop"}, "In the reference: .*'shop'"),
        ({"columns": []}, "no column of numbers"),
        ({"columns": [1]}, "must be column names"),
        ({"columns": "x", "by": "shop"}, "reference is not sliced by 'shop'"),
        ({"columns": "x", "ids": "shop"}, "'shop'"),
        ({"columns": "x", "categorical": "shop"}, "Add that to columns"),
        ({"columns": "x", "time": "x"}, "time"),
    ],
)
def test_bad_arguments_are_refused_before_the_scan(options, message):
    frame = LOCAL.unreadable(x=pa.float64(), shop=pa.string(), day=pa.date32())
    with pytest.raises(es.InputError, match=message):
        es.drift(frame, es.drift(pa.table({"x": [1.0]})), **options)


def test_unusable_references_are_refused():
    rows = pa.table({"x": [0.2, 0.8], "y": [0, 1]})
    for reference, message in [
        (es.evaluate_binary(rows, "y", "x"), "it is a binary report"),
        (rows[:0], "In the reference: The input has no rows"),
        (pa.table({"x": ["a"]}), "holds numbers, but in the reference it holds text"),
        (pa.table({"z": [1]}), "share no column"),
    ]:
        with pytest.raises(es.InputError, match=message):
            es.drift(rows, reference)


def test_too_many_slices_are_refused():
    rows = pa.table({"x": np.zeros(12_000), "shop": np.arange(12_000).clip(10_500)})
    for part in (rows, rows[11_000:]):
        with pytest.raises(es.InputError, match=r"more than 100 slices.*max_slices"):
            es.drift(part, by="shop", max_slices=100)


@pytest.mark.parametrize("kind", ["f4", "f8"])
def test_bands_are_named_by_what_they_take_in(kind):
    report = drift(np.array([-1, 0, 0.05, 0.1, 2, 3], kind), np.array([0, 0.1, 2] * 10, kind))
    assert [label.get_text() for label in report.plot("drift").get_yticklabels()] == [
        "under 0",
        "0",
        "above 0 to under 0.1",
        "0.1 to under 2",
        "2",
        "above 2",
    ]


def test_the_page_of_many_columns_leads_with_the_most_shifted():
    rng = np.random.default_rng(0)
    before, now = (pd.DataFrame(rng.normal(size=(1_000, 24))).add_prefix("c") for _ in "ab")
    before["<b>"], now["<b>"] = "a", "<script>"
    now["c17"] += 1
    report = es.drift(now, before)
    page = report.to_html()
    assert "2 of 25 columns shifted" in page
    assert page.count("<article") <= 20
    assert "&lt;script&gt;" in page
    names = [label.get_text() for label in report.plot("columns", most=5).get_yticklabels()]
    assert (names[:2], len(names)) == (["<b>", "c17"], 5)
    assert len(report.check("psi < 0.2").failures) == 2


def test_whole_weights_equal_repeated_rows():
    rng = np.random.default_rng(0)
    sides = [mixed(seed, 9_000, seed / 5).drop(["visitor"]).to_pandas() for seed in (1, 0)]
    sides = [side.assign(w=rng.integers(0, 3, 9_000) + 4 * (side.amount > 2)) for side in sides]
    repeated = [side.loc[side.index.repeat(side.w)].drop(columns="w") for side in sides]
    report = es.drift(*sides, by="region", weight="w", exact=True)
    truth = es.drift(*repeated, by="region", exact=True)
    assert report.models == truth.models
    # A range needs ten rows whatever their weight, so the edges are only near each other.
    for metric in ("psi", "js_distance", "ks", "missing_share"):
        got, wanted = (rows_of(each, "metrics", metric=metric) for each in (report, truth))
        near = 0.05 if metric in ("psi", "js_distance") else 1e-9
        got, wanted = ([row["value"] or 0 for row in rows] for rows in (got, wanted))
        assert got == pytest.approx(wanted, rel=near)
    now, before = (side.amount.to_numpy() for side in repeated)
    amount_edges = [row["upper"] for row in bands(report, "amount") if row["holds"] == "range"]
    assert_metrics(report, oracle.by_band(before, now, amount_edges[:-1]), model="amount")
    assert report.metric("rows", model="plan") == (sides[0].w > 0).sum()
    assert report.metric("total_weight", model="plan") == sides[0].w.sum()


def test_a_stored_reference_keeps_its_own_weights():
    before, now = pd.DataFrame({"x": ["a", "b", None], "w": [0.1, 0.7, 0.2]}), ["a", "b", "b"]
    report = es.drift(pa.table({"x": now}), es.drift(before, weight="w"))
    assert_metrics(report, oracle.by_value(before.x, now, (before.w, 1)))
    report = es.drift(before, es.drift(pa.table({"x": now})), weight="w")
    assert_metrics(report, oracle.by_value(now, before.x, (1, before.w)))
    with pytest.raises(es.InputError, match=r"In the reference: .*'w'"):
        es.drift(before, pa.table({"x": now}), weight="w")


def test_chance_is_judged_by_the_effective_rows():
    rng = np.random.default_rng(0)
    sides = [pd.DataFrame(rng.normal(size=(3_000, 40))).add_prefix("c") for _ in "ab"]
    sides = [side.assign(w=rng.lognormal(0, 1.5, 3_000)) for side in sides]
    report = es.drift(*sides, weight="w")
    means = report.metrics.groupby("metric").value.mean()
    assert means.psi == pytest.approx(means.psi_by_chance, rel=0.3)
    assert means.effective_rows == pytest.approx(sides[0].w.sum() ** 2 / (sides[0].w ** 2).sum())
    assert "No column has clearly shifted" in report.to_html()


@pytest.mark.parametrize("other", [np.datetime64("2026-01-01T00:00:00", "us"), [1, 2]])
def test_a_column_that_only_the_reference_cannot_compare_is_left_out(other):
    new = pa.table({"x": np.arange(50.0), "day": ["2026-01-01"] * 50})
    old = pa.table({"x": np.arange(50.0), "day": [other] * 50})
    with pytest.warns(es.EvaluationWarning, match="In the reference: Left out.*'day'"):
        report = es.drift(new, old)
    assert (report.models, report.metric("psi")) == (["x"], 0)
    with pytest.raises(es.InputError, match=r"In the reference.*'day'"):
        es.drift(new, old, ["x", "day"])
