"""A report holds no name and no number that fewer than ten rows share."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import evalspark as es
from tests.support.compare import rows_of
from tests.support.pages import unpacked

pytestmark = pytest.mark.filterwarnings("ignore:The slices of")

RICHEST = 9_876_543.21


def people(seed, size=600):
    rng = np.random.default_rng(seed)
    salary = np.append(rng.normal(5e4, 1e4, size - 1).round() + 0.37, RICHEST)
    job = np.array(["clerk"] * (size - 19) + ["pilot"] * 10 + ["secret-agent"] * 9)
    return pd.DataFrame(
        {
            "mail": [f"secret-{seed}-{n}@corp.example" for n in range(size)],
            "salary": salary,
            "bonus": np.where(np.arange(size) < size - 2, 0, salary + 1),
            "job": job,
            "team": np.searchsorted([300, size - 15, size - 1], np.arange(size), "right"),
            "home": np.arange(size) // 2,
        }
    )


BEFORE, NOW = people(0), people(1)
COLUMNS = ["mail", "salary", "bonus", "job"]
AMOUNTS = np.setdiff1d([side[["salary", "bonus"]] for side in (BEFORE, NOW)], 0)


def assert_no_person(report):
    for name in report.tables:
        table = report.to_pandas(name)
        assert "secret" not in table.to_csv(), name
        numbers = table.select_dtypes("float").to_numpy().ravel()
        assert not np.isin(numbers.round(2), AMOUNTS).any(), name


@pytest.mark.parametrize(
    "options", [{}, {"by": "team", "cluster": "home"}, {"by": "job", "cluster": "home"}]
)
def test_no_table_has_a_person_before_or_after_a_merge(options, tmp_path):
    es.drift(BEFORE, columns=COLUMNS, **options).write(tmp_path)
    stored = es.read_report(tmp_path)
    parts = [es.drift(NOW[at::2], stored, COLUMNS, **options) for at in (0, 1)]
    for report in (stored, *parts, es.merge(parts)):
        assert_no_person(report)
    assert {row["category"] for row in rows_of(stored, "profile")} == {"clerk", "pilot", None}


def test_nothing_that_is_shown_has_a_person(tmp_path):
    report = es.drift(NOW, BEFORE[:-9], COLUMNS, by="team")
    report.to_excel(tmp_path / "book.xlsx", tables=list(report.tables))
    with zipfile.ZipFile(tmp_path / "book.xlsx") as book:
        sheets = "".join(book.read(name).decode(errors="ignore") for name in book.namelist())
    page = unpacked(report.to_html())
    assert "1 with too few rows to name" in page
    text = "".join([sheets, page, str(report), json.dumps(report.settings)]).replace(",", "")
    assert "secret" not in text
    assert not any(f"{amount:.2f}" in text for amount in AMOUNTS)


def test_a_slice_is_listed_only_if_one_side_has_ten_rows_of_it():
    now = NOW.drop(NOW.index[NOW.job == "pilot"][1:]).assign(day="2026-01-01")
    now.loc[0, "day"] = "2026-01-02"
    report = es.drift(now, BEFORE, "salary", by=[["job"], ["mail"]], time="day")
    assert_no_person(report)
    assert "secret" not in report.to_html()
    assert report.metric("rows") == len(now)
    assert report.metric("rows", where={"job": "pilot"}) == 1
    assert report.metric("rows", where={"job": "clerk", "period": "2026-01-02"}) == 1
    assert any("slices of job leave out 9 of the rows" in text for text in report.warnings)


def test_each_range_has_ten_rows_of_its_slice_and_tells_little_about_the_richest():
    report = es.drift(BEFORE, columns="salary", by="team")
    ranges = report.to_pandas("profile").dropna(subset="lowest")
    assert ranges.rows.min() >= 10
    assert set(ranges.team.dropna()) == {0, 1, 2}
    poorer = es.drift(BEFORE.replace(RICHEST, RICHEST / 2), columns="salary", by="team")
    assert rows_of(poorer, "profile") == rows_of(report, "profile")


def test_a_hidden_category_is_still_recognised_and_gets_its_name_once_it_is_common():
    now = pd.DataFrame({"job": ["secret-agent"] * 50})
    report = es.drift(now, es.drift(BEFORE, columns="job"))
    (row,) = rows_of(report, "drift", category="secret-agent")
    assert (row["reference_count"], row["count"]) == (9, 50)
    merged = es.merge([es.drift(BEFORE, columns="job"), es.drift(now)])
    assert rows_of(merged, "drift", category="secret-agent")[0]["count"] == 59


def test_the_values_in_a_released_report_do_not_reach_one_that_is_held_against_it():
    old = es.read_report(Path(__file__).parents[2] / "fixtures/format_1_tasks/drift")
    report = es.drift(pd.DataFrame({"id": [0.5]}), old, "id")
    ends = report.to_pandas("reference_profile").dropna(subset="lowest")
    assert ends.reference_rows.min() >= 10
    assert old.to_pandas("profile").query("model == 'id'").dropna(subset="lowest").rows.min() < 10


@pytest.mark.parametrize("rows_before", [50, 30_000])
def test_no_warning_quotes_a_cell(tmp_path, rows_before):
    lines = ["room,name", "1,secret-Jos\xe9", *["2,Ann"] * rows_before, "secret-12,Ann"]
    (path := tmp_path / "people.csv").write_bytes("\n".join(lines).encode("cp1252"))
    with pytest.warns(es.EvaluationWarning) as caught:
        report = es.drift(path, path)
    text = " ".join([*(str(each.message) for each in caught), *report.warnings])
    assert "'room' was read as text" in text
    assert "Windows-1252" in text
    assert "secret" not in text
