"""The compiled form of the kernel is held equal to the NumPy form."""

import math
import sys

import numpy as np
import pyarrow as pa
import pytest

import evalspark as es
from evalspark.core import expressions as e
from evalspark.core.info import ReportInfo
from evalspark.core.keys import Keys
from evalspark.core.numbering import CellNumbering
from evalspark.engines import chunks
from evalspark.engines.local import compiler, hashing, loops, partitioners, sums
from evalspark.engines.local.cells import CellParts
from evalspark.engines.local.compute import Scope
from evalspark.engines.local.finder import Intervals
from evalspark.engines.local.updates import add_rows, extremes
from evalspark.engines.local.vectors import from_lists
from evalspark.engines.scan import Scan
from evalspark.tasks.binary import passes
from tests.contract.case import ROWS, all_cases
from tests.support.compare import assert_same_tables
from tests.support.engines import LOCAL
from tests.support.kernels import as_in_a_new_process, use_loops
from tests.support.samples import sample

COUNTED = ("binary", "regression", "multiclass", "uplift", "stability", "custom")
CASES = [case for case in all_cases() if case.name in COUNTED]


def each_case():
    for case in CASES:
        yield pytest.param(case, False, id=f"{case.name}-python")
        marks = [pytest.mark.slow] if case is CASES[0] else [pytest.mark.long]
        yield pytest.param(case, True, id=f"{case.name}-numba", marks=marks)


@pytest.mark.parametrize(("case", "with_numba"), list(each_case()))
def test_both_forms_give_the_same_report(monkeypatch, case, with_numba):
    rows = case.rows.append_column("user", [np.random.default_rng(0).integers(0, 300, ROWS)])
    options = {"cluster": "user"} if case.name != "stability" else {}
    expected = case.evaluate(rows, **options)
    use_loops(monkeypatch, with_numba)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 400)
    monkeypatch.setattr(sums, "_LONGEST_RUN", 0)
    report = case.evaluate(rows, **options)
    assert (report.kernel, expected.kernel) == ("numba", "numpy")
    assert_same_tables(report, expected)


@pytest.mark.parametrize("seed", range(4))
def test_a_scan_may_turn_to_the_loops_at_any_row(monkeypatch, seed):
    random = np.random.default_rng(seed)
    drawn = sample(1_500, weighted=True)
    score = np.where(random.random(1_500) < 0.02, np.nan, drawn.score)
    rows = LOCAL.frame(drawn, score=score, user=random.integers(0, 200, 1_500))
    options = {"weight": "weight", "by": "group", "cluster": "user", "invalid": "drop"}
    expected = es.evaluate_binary(rows, "label", "score", exact=False, **options)
    use_loops(monkeypatch, with_numba=False)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", int(random.integers(100, 400)))
    monkeypatch.setattr(compiler, "LONG_SCAN", int(random.integers(1, 2_000)))
    report = es.evaluate_binary(rows, "label", "score", exact=False, **options)
    assert report.kernel == "numba"
    assert_same_tables(report, expected)


def scores_near_edges(k, count):
    """On the edges of buckets in all three ranges of the grid, and ever further from them."""
    random = np.random.default_rng(k)
    edges = np.round(random.normal(0, 6, count) * random.choice([0.01, 1, 6], count) * 2**k) / 2**k
    sizes = np.exp(edges + random.normal(size=count) * 10.0 ** random.integers(-17, -2, count))
    odd = [0.0, -0.0, 0.5, 1.0, -1.0, np.inf, -np.inf, 5e-324, -1e-50, 1e-39, 1 - 1e-16, 1.7e308]
    return np.concatenate([odd, sizes / (1 + sizes), sizes, -sizes])


def found_slots(scores, k, cuts):
    """The slots that the loop finds among those that NumPy has numbered, and NumPy's own."""
    parts = CellParts(Scope({"score": scores}, is_compiled=True), len(scores), {}, (), k, cuts)
    known, (slots,) = CellNumbering(1), parts.codes(None, k)
    known.of([slots[abs(slots - np.median(slots)) < 2**22]])  # few enough for a table
    cells, _, _ = parts._known(known, None, k)
    return known.parts(cells[cells >= 0])[0], slots[cells >= 0]


@pytest.mark.parametrize(("k", "cuts"), [(0, ()), (7, (0.1, 0.5)), (10, (0.5,)), (13, ())])
def test_the_loop_finds_the_same_slots_or_none(k, cuts):
    scores = scores_near_edges(k, 200_000)
    for kind in (scores < 0, scores == 0, (scores > 0) & (scores <= 1), scores > 1):
        with np.errstate(all="ignore"):
            in_loop, expected = found_slots(scores[kind], k, cuts)
        assert len(in_loop) > kind.sum() / 10
        np.testing.assert_array_equal(in_loop, expected)


@pytest.mark.parametrize("cuts", [(0.5,), tuple(np.linspace(0.01, 0.9, 9))])
def test_the_loop_leaves_few_ordinary_scores_to_numpy(cuts):
    scores = np.append(np.random.default_rng(0).random(50_000), [0.0, 0.5, 1.0] * 1_000)
    in_loop, expected = found_slots(scores, 10, cuts)
    assert len(in_loop) > 0.995 * len(scores)
    np.testing.assert_array_equal(in_loop, expected)


def test_the_loops_logarithm_is_right_to_its_last_digit():
    random = np.random.default_rng(0)
    odd = [1.0, 5e-324, 2e-308, 1.7e308, np.inf, 0.0, -0.0, -1.0, -np.inf, np.nan]
    x = np.concatenate(
        [odd, np.exp(random.uniform(-740, 700, 9_000)), random.normal(1, 0.1, 9_000)]
    )
    totals, scope = np.zeros((len(x), 1)), Scope({"x": x}, is_compiled=True)
    add_rows(totals, np.arange(len(x)), None, [("sum", e.ln(e.variable("x")))], scope)
    expected = [math.log(each) if each > 0 else math.nan for each in x]
    np.testing.assert_allclose(totals[:, 0], expected, rtol=2.3e-16)


def test_no_test_or_extreme_depends_on_the_loops_logarithm():
    x = np.random.default_rng(0).random(5_000)
    logarithm, scope = e.ln(e.variable("x")), Scope({"x": x, "y": np.log(x)}, is_compiled=True)
    is_same = e.where(logarithm.equals(e.variable("y")), 1.0, 0.0)
    totals = np.tile([0.0, 0.0, np.inf], (len(x), 1))
    figures = [("sum", logarithm), ("sum", is_same), ("min", logarithm)]
    add_rows(totals, np.arange(len(x)), None, figures, scope)
    assert (totals[:, 0] != np.log(x)).any()
    assert (totals[:, 1] == 1).all()
    assert (totals[:, 2] == np.log(x)).all()


@pytest.mark.parametrize("size", [1, 3, 9])
def test_the_loops_read_vectors_as_numpy_does(monkeypatch, size):
    use_loops(monkeypatch, with_numba=False)
    random = np.random.default_rng(size)
    matrix = random.choice([0.0, 0.25, 0.5, -np.inf, np.nan], (300, size), p=[0.3] * 3 + [0.05] * 2)
    vector, place, bar = map(e.variable, ("vector", "place", "bar"))
    wanted = [e.element(vector, place), e.element(vector, -1), e.element(vector, size)]
    for claimed in (size, size + 1):
        plain = ("min", "max", "sum", "argmax", "is_complete")
        wanted += [e.over_vector(how, vector, claimed) for how in plain]
        wanted += [
            e.over_vector(how, vector, claimed, bar) for how in ("count_above", "count_equal")
        ]
    others = {"place": random.integers(-size, size, 300), "bar": matrix[::-1, 0].copy()}
    for expr in wanted:
        in_loops, expected = (
            Scope({"vector": from_lists(pa.array(matrix.tolist())), **others}, is_compiled=flag)(
                e.number(expr) + 0.0
            )
            for flag in (True, False)
        )
        np.testing.assert_array_equal(in_loops, expected, repr(expr))


@pytest.mark.parametrize("with_numba", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_the_loops_checks_skip_missing_values(monkeypatch, with_numba):
    use_loops(monkeypatch, with_numba)
    random = np.random.default_rng(0)
    x = np.where(random.random(700) < 0.6, np.nan, random.normal(size=700))
    values = {
        "x": x,
        "none": np.full(700, np.nan),
        "bits": 1 << random.integers(0, 9, 700),
        "one": 1,
    }
    ways = [("min", "x"), ("max", "x"), ("min", "none"), ("bits", "bits"), ("max", "bits")]
    figures = [(way, e.variable(name)) for way, name in [*ways, ("min", "one")]]
    totals = extremes(figures, Scope(values, is_compiled=True), 700)
    np.testing.assert_array_equal(totals, [np.nanmin(x), np.nanmax(x), np.nan, 511, 256, 1])


def test_a_compiled_chunk_has_the_same_values_where_whole_numbers_are_null(monkeypatch):
    batch, n = pa.record_batch([[3, None, 5]], ["n"]), e.column("n")
    values = {"plain": e.whole_number(n), "chosen": e.where(e.TRUE, n, 7), "sum": n + 1.0}
    scan = Scan(Keys(ReportInfo("", ("model",)), ()), values, work=0)

    def read():
        (chunk,) = chunks.chunks(scan, [batch], chunks.SliceNumbering(scan))
        return chunk.is_compiled, [next(chunk.copies())[name] for name in values]

    _, expected = read()
    use_loops(monkeypatch, with_numba=False)
    is_compiled, arrays = read()
    assert is_compiled
    np.testing.assert_array_equal(arrays, expected)


def test_the_loop_gives_the_same_hashes():
    longs = np.random.default_rng(0).integers(-(2**63), 2**63 - 1, 1_000)
    assert (hashing.compiled_xxhash64(longs) == hashing.xxhash64(pa.array(longs))).all()


def kernels_of_three_runs(monkeypatch, rows):
    use_loops(monkeypatch, with_numba=False)
    monkeypatch.setattr(compiler, "LONG_SCAN", 10**9)
    monkeypatch.setattr(compiler, "WORTH_REPEATING", 1_000)
    frame = LOCAL.frame(sample(rows))
    return [es.evaluate_binary(frame, "label", "score", exact=False).kernel for _ in "abc"]


@pytest.mark.parametrize("with_numba", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize("count", [1, 2, 5, 64, 65])
def test_the_loop_finds_the_same_intervals(monkeypatch, count, with_numba):
    random = np.random.default_rng(count)
    values = np.array([-np.inf, *np.linspace(-1, 1, 299), np.inf])
    ends = np.sort(random.choice(values, 2 * count, replace=False)).reshape(count, 2)
    ends[1::3, 1] = ends[1::3, 0]
    ends[0, 0], ends[-1, 1] = (-np.inf, np.inf) if count % 2 else (ends[0, 0], ends[-1, 1])
    low, high = random.permutation(ends).T
    intervals = Intervals(pa.table({"min_score": low, "max_score": high}), np.arange(count), [])
    scores = random.permutation([*values, *values, -0.0])
    use_loops(monkeypatch, with_numba)
    expected = np.nonzero((low <= scores[:, None]) & (scores[:, None] <= high))
    np.testing.assert_array_equal(intervals.find(scores, None, is_compiled=True), expected)


@pytest.mark.parametrize("with_numba", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("options", [{}, {"weight": "weight", "by": "group"}], ids=["plain", "by"])
def test_the_loops_bring_each_row_to_its_range(monkeypatch, options, with_numba):
    rows = sample(3_000, "half tied", weighted=True)
    expected = es.evaluate_binary(LOCAL.frame(rows), "label", "score", exact=True, **options)
    use_loops(monkeypatch, with_numba)
    monkeypatch.setattr(passes, "DISTINCT_ROWS", 0)
    monkeypatch.setattr(passes, "RANGE_VALUES", 500)
    monkeypatch.setattr(chunks, "CHUNK_ROWS", 400)
    monkeypatch.setattr(partitioners, "_BUFFERED_ROWS", (700, 700))
    calls, ordered = [], loops.ordered_by_lot
    monkeypatch.setattr(loops, "ordered_by_lot", lambda *given: calls.append(1) or ordered(*given))
    report = es.evaluate_binary(LOCAL.frame(rows), "label", "score", exact=True, **options)
    assert calls
    for metric in ("roc_auc", "average_precision", "ks"):
        np.testing.assert_allclose(report.summary()[metric], expected.summary()[metric], rtol=1e-12)


def test_only_large_work_that_is_repeated_is_compiled(monkeypatch):
    assert kernels_of_three_runs(monkeypatch, 400) == ["numpy", "numpy", "numpy"]
    assert kernels_of_three_runs(monkeypatch, 600) == ["numpy", "numpy", "numba"]
    assert kernels_of_three_runs(monkeypatch, 1_100) == ["numpy", "numba", "numba"]


def test_numpy_counts_where_numba_is_missing(monkeypatch):
    use_loops(monkeypatch, with_numba=True)
    as_in_a_new_process(monkeypatch)
    monkeypatch.setitem(sys.modules, "numba", None)
    assert es.evaluate_binary(LOCAL.frame(sample(500)), "label", "score").kernel == "numpy"


def test_the_kernel_is_stored_and_shown(monkeypatch, tmp_path):
    use_loops(monkeypatch, with_numba=False)
    es.evaluate_binary(LOCAL.frame(sample(500)), "label", "score").write(tmp_path / "runs")
    report = es.read_report(tmp_path / "runs")
    assert report.kernel == "numba"
    assert "compiled kernel" in " ".join(report.to_html().split())
