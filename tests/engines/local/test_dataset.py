"""The local engine's paths for large inputs, taken here on small ones."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import evalspark as es
from evalspark.engines import chunks, state
from evalspark.engines.local import counting, dataset, memory, partitioners
from evalspark.io.sources.parquet import files
from evalspark.tasks.binary import passes
from tests.support import oracle
from tests.support.compare import assert_metrics, assert_same_tables
from tests.support.engines import LOCAL
from tests.support.samples import sample


@pytest.fixture
def as_if_large(monkeypatch):
    def shrink():
        monkeypatch.setattr(memory, "_PART_ROWS", 700)
        monkeypatch.setattr(chunks, "CHUNK_ROWS", 256)
        monkeypatch.setattr(counting, "_MOST_CELLS", 500)
        monkeypatch.setattr(dataset, "_SORTED_VALUES", 5_000)
        monkeypatch.setattr(partitioners, "_BUFFERED_ROWS", (1_000, 1_000))
        monkeypatch.setattr(state, "_ROWS_PER_THREAD", 100)
        monkeypatch.setattr(state, "_MOST_SHARE_ROWS", 300)

    return shrink


@pytest.mark.parametrize("shape", ["probabilities", "tiny"])
@pytest.mark.parametrize("weight", [None, "weight"])
def test_sorting_in_rounds_of_ranges_is_exact(as_if_large, monkeypatch, weight, shape):
    as_if_large()
    monkeypatch.setattr(passes, "DISTINCT_ROWS", 0)
    monkeypatch.setattr(passes, "RANGE_VALUES", 400)
    rows = sample(4_000, shape, weighted=bool(weight))
    report = es.evaluate_binary(
        LOCAL.frame(rows), "label", "score", weight=weight, by="group", max_fpr=0.1
    )
    assert_metrics(report, oracle.ranking(rows))
    assert_metrics(report, oracle.ranking(rows[rows.group == 1]), where={"group": 1})


def test_threads_chunks_and_partial_states_change_nothing(as_if_large):
    rows = sample(4_000, weighted=True)
    score = np.where(np.arange(4_000) % 50 == 0, np.nan, rows.score)
    frame = LOCAL.frame(rows, score=score, other=rows.amount)
    options = {"weight": "weight", "by": "group", "invalid": "drop", "exact": False}

    def reports():
        yield es.evaluate_binary(frame, "label", ["score", "other"], baseline="other", **options)
        yield es.evaluate_regression(frame, "amount", "score", **options)

    whole = list(reports())
    as_if_large()
    for got, expected in zip(reports(), whole, strict=True):
        assert_same_tables(got, expected)


def test_few_wide_rows_are_shared_among_the_cores(monkeypatch):
    random = np.random.default_rng(0)
    label, chances = np.arange(701) % 70, random.dirichlet(np.ones(70), 701)
    rows = pa.table({"label": label, "p": list(chances)})
    monkeypatch.setattr(memory, "_PART_BYTES", rows.nbytes // 3)
    monkeypatch.setattr(memory, "_FEWEST_PART_ROWS", 100)
    parts, read = set(), memory._Table.read
    monkeypatch.setattr(memory._Table, "read", lambda *given: parts.add(given[1]) or read(*given))
    report = es.evaluate_multiclass(rows, "label", probabilities="p")
    assert parts == {0, 351}
    assert report.metric("accuracy") == pytest.approx(np.mean(chances.argmax(axis=1) == label))
    expected = roc_auc_score(label, chances, multi_class="ovr")
    assert report.metric("roc_auc_macro") == pytest.approx(expected, abs=1e-12)


def test_several_threads_count_one_row_group(monkeypatch, tmp_path):
    rows = sample(4_000)
    pq.write_table(LOCAL.frame(rows), tmp_path / "a.parquet")
    monkeypatch.setattr(files, "PART_BYTES", (100, 2**20))
    monkeypatch.setattr(files, "BATCH_ROWS", 300)
    for module in (dataset, state):
        monkeypatch.setattr(module, "cores", lambda: 3)
    shares, count = [], counting._count
    monkeypatch.setattr(counting, "_count", lambda *given: shares.append(1) or count(*given))
    report = es.evaluate_binary(tmp_path, "label", "score", exact=False, tolerance=1e-2)
    assert len(shares) == 3
    assert report.metric("positives") == rows.label.sum()
    with pytest.raises(es.InputError, match="slices"):  # each thread stops by itself
        es.evaluate_binary(tmp_path, "label", "score", by="score", max_slices=100)
