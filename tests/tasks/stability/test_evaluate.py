from datetime import date

import numpy as np
import pytest

import evalspark as es
from tests.support.compare import assert_metrics, assert_same_tables, rows_of
from tests.support.engines import LOCAL, on_spark
from tests.support.oracle import psi
from tests.support.samples import sample

ROWS = sample(2_400)


@pytest.fixture(scope="module")
def reference():
    grid = {"exact": False, "tolerance": 0.01}
    return es.evaluate_binary(LOCAL.frame(ROWS), "label", "score", by="group", **grid)


def edges_of(report, **equal):
    return sorted(row["upper"] for row in rows_of(report, "stability", **equal))[:-1]


@pytest.mark.both_engines
@pytest.mark.long_on_spark
def test_each_bands_part_by_slice_without_labels_also_on_executors(engine, reference, on_executors):
    new = sample(900, seed=5, groups=4)
    new = new.but(score=new.score**1.3)
    frame = engine.frame(score=new.score, group=new.group)
    report = es.stability(frame, "score", reference, by="group", **on_executors())
    edges = report.settings["bands"]["score"]
    shares = np.mean(ROWS.score[:, None] < edges, axis=0)
    inner = shares[(shares > 0) & (shares < 1)]  # scores outside the old range get bands too
    assert inner == pytest.approx(np.arange(1, 10) / 10, abs=0.02)
    parts, bands = psi(ROWS.score, new.score, edges), rows_of(report, "stability", slice="overall")
    assert [row["psi"] for row in bands] == pytest.approx(parts)
    assert_metrics(report, {"psi": parts.sum(), "rows": 900})
    edges = edges_of(report, group=1)
    expected = psi(ROWS.score[ROWS.group == 1], new.score[new.group == 1], edges).sum()
    assert_metrics(report, {"psi": expected}, where={"group": 1})
    assert report.metric("psi", where={"group": 3}) is None
    assert report.check("psi < 0.01").passed is False
    report.unpersist()


def test_stated_bands_that_cut_buckets_get_a_bound_and_empty_ones_a_note(reference):
    new, edges = ROWS[ROWS.score < 0.6], [0.123, 0.4567, 0.8]
    report = es.stability(LOCAL.frame(new), "score", reference, bands=edges)
    (row,) = rows_of(report, "metrics", metric="psi")
    assert abs(row["value"] - psi(ROWS.score, new.score, edges).sum()) <= row["error_bound"] < 0.1
    assert "0.0001" in row["note"]


def test_it_needs_a_slicing_that_the_reference_has(reference):
    with pytest.raises(es.InputError, match=r"not sliced by 'label'.*\['group'\]"):
        es.stability(LOCAL.frame(ROWS), "score", reference, by="label")


def shift(engine, before, after):
    past = LOCAL.frame(y=np.arange(len(before)) % 2, s=before)
    return es.stability(engine.frame(s=after), "s", es.evaluate_binary(past, "y", "s"))


REST = list(np.linspace(0.6, 0.9, 30))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ([0.05] * 200, [0.9] * 200),
        ([0.9] * 200, [0.05] * 200),
        on_spark([0.0] * 170 + REST, [0.5] * 170 + REST),
        (REST + [1.0] * 170, REST + [0.95] * 170),
        (REST * 5, REST[:-3] * 5 + [5.0] * 15),
    ],
    ids=["constant up", "constant down", "tie up", "tie down", "top tenth leaves the range"],
)
@pytest.mark.long_on_spark
def test_a_tie_that_moves_and_scores_outside_the_old_range_show(engine, before, after):
    assert shift(engine, before, after).metric("psi") > 0.25
    assert shift(LOCAL, before, before).metric("psi") == pytest.approx(0, abs=1e-12)


@pytest.mark.parametrize(("old", "new"), [on_spark("f4", "f8"), ("f8", "f4")])
@pytest.mark.long_on_spark
def test_a_change_of_type_alone_is_no_shift(engine, old, new):
    scores = [0.1, 0.2, 0.3, 0.4, 0.6, 0.7, 0.8, 0.9] * 50
    report = shift(engine, np.array(scores, old), np.array(scores, new))
    assert report.metric("psi") == pytest.approx(0, abs=1e-12)


def test_a_score_that_the_reference_knows_by_another_name_warns_unless_it_is_named(reference):
    frame = LOCAL.frame(other=ROWS.score)
    with pytest.warns(es.EvaluationWarning, match="'other'.*'score'"):
        es.stability(frame, "other", reference)
    assert es.stability(frame, "other", reference, model="score").warnings == []


@pytest.mark.both_engines
def test_each_period_is_held_against_the_references_whole_slice(engine, reference):
    new = sample(900, seed=5)
    month = np.where(np.arange(900) % 2, "2026-01-15", "2026-02-15")
    score = np.where(month == "2026-02-15", new.score**2, new.score)
    frame = engine.frame(score=score, group=new.group, day=month)
    report = es.stability(frame, "score", reference, by="group", time="day", period="month")
    february = month == "2026-02-15"
    edges = edges_of(report, slice="period", period=date(2026, 2, 1))
    expected = psi(ROWS.score, score[february], edges).sum()
    assert_metrics(report, {"psi": expected}, where={"period": "2026-02-01"})
    edges = edges_of(report, period=date(2026, 1, 1), group=1)
    expected = psi(ROWS.score[ROWS.group == 1], score[~february & (new.group == 1)], edges).sum()
    assert_metrics(report, {"psi": expected}, where={"period": "2026-01-01", "group": 1})
    assert_metrics(report, {"psi": psi(ROWS.score, score, edges_of(report, slice="overall")).sum()})


@pytest.mark.both_engines
def test_stored_periods_merge_against_the_reference_counted_once(engine, reference, tmp_path):
    """Only one day leaves the reference's range, so the days alone have different bands."""
    new, day = sample(900, seed=5), np.arange(900) % 3 + 1
    score = np.where(day == 2, new.score * 3, ROWS.score[:900])
    frame = LOCAL.frame(score=score, group=new.group, day=[f"2026-01-0{n}" for n in day])
    options = {"score": "score", "reference": reference, "by": "group"}
    for name, report in es.stability(frame, time="day", **options).split_periods().items():
        report.write(tmp_path, name)
    whole = es.stability(frame, **options)
    assert_same_tables(es.merge_runs(*engine.session, tmp_path), whole)
    parts = [LOCAL.frame(score=score[day == n], group=new.group[day == n]) for n in (1, 2, 3)]
    reports = [es.stability(part, **options) for part in parts]
    assert reports[0].settings["bands"] != whole.settings["bands"]
    assert es.merge(reports).settings["bands"] == whole.settings["bands"]
    assert_same_tables(es.merge(reports), whole)
    counts = [row["reference_count"] for row in rows_of(whole, "stability", slice="overall")]
    assert sum(counts) == pytest.approx(len(ROWS.score))


def test_runs_with_another_reference_or_other_bands_do_not_merge(reference):
    frame = LOCAL.frame(ROWS)
    first, other = es.stability(frame, "score", reference), LOCAL.frame(sample(500, seed=3))
    with pytest.raises(es.InputError, match="disagree on the bands"):
        es.merge([first, es.stability(frame, "score", reference, bands=[0.5])])
    with pytest.raises(es.InputError, match="disagree on the reference"):
        es.merge([first, es.stability(frame, "score", es.evaluate_binary(other, "label", "score"))])
