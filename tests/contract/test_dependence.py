"""What every task does for rows that stand for several, and for rows that are not independent."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest

import evalspark as es
from evalspark import registry
from tests.contract.case import all_cases, case_of_each_function, whole
from tests.support.compare import assert_close, assert_same_tables, in_any_order, rows_of
from tests.support.engines import LOCAL, Engine, as_table

pytestmark = pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def states_of(report):
    return list(registry.find(report.task).states)


def with_users(case):
    """A user has about four rows, or two whole queries."""
    unit = case.rows[case.weighted_unit].to_numpy() if case.weighted_unit else None
    return as_table(case.rows, user=np.arange(len(case.rows)) % 300 if unit is None else unit // 2)


@each(all_cases())
def test_a_frequency_gives_the_report_of_the_repeated_rows(case):
    times = np.random.default_rng(0).integers(0, 4, len(case.rows))
    grouped = case.evaluate(as_table(case.rows, n=times), frequency="n")
    repeated = case.evaluate(case.rows.take(np.repeat(np.arange(len(times)), times)))
    assert_same_tables(grouped, repeated, skip=states_of(repeated))


@each(case_of_each_function())
def test_clusters_change_no_value_and_are_counted(case):
    rows = with_users(case)
    clustered, plain = case.evaluate(rows, cluster="user"), whole(case, LOCAL)
    declared = registry.declared(plain.task)
    names = [
        n
        for n in {r["metric"] for r in rows_of(plain, "metrics")} - {"clusters"}
        if n not in declared or declared[n].shown_as != "p_value"
    ]
    if plain.task != "slices":  # which slices are weak is a verdict
        columns = ["model", "slice", "metric", "value"]
        sides = (
            [{n: row[n] for n in columns} for row in rows_of(r, "metrics", metric=names)]
            for r in (clustered, plain)
        )
        assert_close(*map(in_any_order, sides))
    (count, *_) = rows_of(clustered, "metrics", metric="clusters", slice="overall")
    users = len(rows["user"].unique())
    assert count["value"] == pytest.approx(users, rel=0 if count["error_bound"] == 0 else 0.3)
    assert clustered.settings["cluster"] == ["user"]


@each([case for case in all_cases() if case.bounded])
def test_clustered_parts_merge_into_the_whole_however_they_spell_their_clusters(case):
    rows = with_users(case)
    parts = [rows.filter(pc.equal(rows["part"], part)) for part in range(3)]
    kinds = pa.int32(), pa.float64(), pa.string()
    parts = [
        as_table(part, user=part["user"].cast(kind))
        for part, kind in zip(parts, kinds, strict=True)
    ]
    merged, expected = (
        es.merge(case.evaluate(part, cluster="user") for part in parts),
        case.evaluate(rows, cluster="user"),
    )
    assert_same_tables(merged, expected, skip=[*states_of(expected), "metrics"])
    estimated = ("clusters", "ks") if merged.task == "drift" else ("clusters",)
    sides = (
        [r for r in rows_of(each, "metrics") if r["metric"] not in estimated]
        for each in (merged, expected)
    )
    assert_close(*sides)
    with pytest.raises(es.InputError, match="disagree on cluster="):
        es.merge([case.evaluate(parts[0], cluster="user"), case.evaluate(parts[1])])


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(
            c,
            id=c.name,
            marks=[pytest.mark.portable] if c.name == "binary exact" else [pytest.mark.long],
        )
        for c in case_of_each_function()
    ],
)
def test_the_engines_agree_on_clusters_and_frequencies(spark, case):
    rows = as_table(with_users(case), n=np.arange(len(case.rows)) % 3)
    options = {"cluster": "user", "frequency": "n"}
    on_spark, local = (
        case.evaluate(e.frame(rows), **options) for e in (Engine("spark", spark), LOCAL)
    )
    assert_same_tables(on_spark, local, skip=states_of(local))
