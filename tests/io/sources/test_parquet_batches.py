"""How many rows of a Parquet file come at a time."""

import pickle

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalspark.io.sources.parquet import ParquetFiles, files

ROWS = 1_200


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "BATCH_ROWS", 100)
    monkeypatch.setattr(files, "_LONG_BATCH_VALUES", 3_200)
    offsets = np.arange(ROWS + 1, dtype="int32") * 50
    vectors = pa.ListArray.from_arrays(offsets, np.arange(50.0 * ROWS))
    pq.write_table(pa.table({"x": np.arange(ROWS), "vector": vectors}), tmp_path / "rows.parquet")
    return ParquetFiles.open(tmp_path)


def sizes(source, *columns):
    batches = [batch for part in source.parts() for batch in source.read(part, ["x", *columns])]
    assert pa.Table.from_batches(batches)["x"].to_pylist() == list(range(ROWS))
    return {len(batch) for batch in batches}


def test_only_narrow_rows_come_in_long_batches(source):
    assert sizes(source) == {400}
    assert sizes(source, "vector") == {100}


def test_a_chosen_length_holds_for_narrow_rows_too(source):
    assert sizes(source.in_batches_of(25)) == {25}


def test_a_task_on_spark_keeps_to_the_chosen_length(source):
    sent = pickle.loads(pickle.dumps(source.in_batches_of(100)))
    assert {len(batch) for batch in sent.read(source.parts()[0], ["x"])} == {100}
