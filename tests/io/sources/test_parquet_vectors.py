"""Spark ML's vectors, whose size and indices are read only where some vector is sparse."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from evalspark.io.sources.parquet import ParquetFiles

VECTOR = pa.struct(
    {
        "type": pa.int8(),
        "size": pa.int32(),
        "indices": pa.list_(pa.int32()),
        "values": pa.list_(pa.float64()),
    }
)
DENSE = {"type": 1, "size": None, "indices": None, "values": [0.25, 0.75]}
SPARSE = {"type": 0, "size": 2, "indices": [1], "values": [1.0]}
ZEROS = {"type": 0, "size": 2, "indices": [], "values": []}


def read_back(folder, column, **options):
    pq.write_table(pa.table({"v": column}), folder / "rows.parquet", row_group_size=2, **options)
    source = ParquetFiles.open(folder)
    batches = [batch for part in source.parts() for batch in source.read(part, ["v"])]
    return pa.Table.from_batches(batches)["v"].to_pylist()


@pytest.mark.parametrize("has_statistics", [True, False])
@pytest.mark.parametrize("is_nested", [False, True])
def test_every_mix_of_vectors_is_read_whole(tmp_path, has_statistics, is_nested):
    rows = [DENSE, DENSE, DENSE, SPARSE, ZEROS, DENSE, None, DENSE, None, None, ZEROS, ZEROS]
    column = pa.array(rows, VECTOR)
    if is_nested:
        column = pa.StructArray.from_arrays([column], ["inner"])
    assert read_back(tmp_path, column, write_statistics=has_statistics) == column.to_pylist()


def test_only_row_groups_with_a_sparse_vector_decode_indices(tmp_path, monkeypatch):
    decoded, iter_batches = {}, pq.ParquetFile.iter_batches

    def watched(file, size, groups, paths, **options):
        decoded[groups[0]] = "v.indices" in paths
        return iter_batches(file, size, groups, paths, **options)

    monkeypatch.setattr(pq.ParquetFile, "iter_batches", watched)
    read_back(tmp_path, pa.array([DENSE, DENSE, DENSE, SPARSE, DENSE, None], VECTOR))
    assert decoded == {0: False, 1: True, 2: False}


def test_another_struct_keeps_its_empty_indices(tmp_path):
    kind = pa.struct({"size": pa.int32(), "indices": pa.list_(pa.int32()), "name": pa.string()})
    rows = [{"size": None, "indices": [], "name": "a"}]
    assert read_back(tmp_path, pa.array(rows, kind)) == rows
