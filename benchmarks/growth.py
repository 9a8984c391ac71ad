"""Ten times as much of each thing that a job can have more of."""

import tempfile
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import evalspark as es
from benchmarks import tables
from benchmarks.harness import Bench, Work, binary_report, compare

_RANDOM = np.random.default_rng(0)


def _rows(bench: Bench, count: int) -> Work:
    return partial(binary_report, tables.binary(_RANDOM, bench.rows * count // 10))


def _slices(bench: Bench, count: int) -> Work:
    table = tables.binary(_RANDOM, bench.rows // 4)
    table = table.append_column("shop", [_RANDOM.integers(0, count, len(table))])
    return partial(binary_report, table, by="shop")


def _periods(bench: Bench, count: int) -> Work:
    table = tables.binary(_RANDOM, bench.rows // 4)
    seconds = _RANDOM.integers(0, count * 86_400, len(table)).astype("datetime64[s]")
    return partial(binary_report, table.append_column("at", [seconds]), time="at")


def _models(bench: Bench, count: int) -> Work:
    table = tables.binary(_RANDOM, bench.rows // 10)
    scores = {f"model_{n}": table["score"].to_numpy() ** (1 + n / count) for n in range(count)}
    return partial(binary_report, pa.table({"label": table["label"], **scores}), list(scores))


def _classes(bench: Bench, count: int) -> Work:
    rows = bench.rows // 100
    label, shares = _RANDOM.integers(0, count, rows), np.exp(_RANDOM.normal(size=(rows, count)))
    shares[np.arange(rows), label] *= 20
    shares /= shares.sum(axis=1, keepdims=True)
    vectors = pa.ListArray.from_arrays(np.arange(rows + 1, dtype="int32") * count, shares.ravel())
    table = pa.table({"label": label, "p": vectors})
    return partial(es.evaluate_multiclass, table, "label", probabilities="p", exact=False)


def _columns(bench: Bench, count: int) -> Work:
    now, before = (
        pa.table({f"x{n}": _RANDOM.normal(size=bench.rows // 200) for n in range(count)})
        for _ in range(2)
    )
    return partial(es.drift, now, reference=before)


SIZES: dict[str, tuple[Callable[[Bench, int], Work], int]] = {
    "tenths of the rows": (_rows, 1),
    "slices": (_slices, 1_000),
    "periods": (_periods, 100),
    "models": (_models, 5),
    "classes": (_classes, 100),
    "columns": (_columns, 50),
}


def growth(bench: Bench) -> None:
    """Locally, ten times the rows, slices, periods, models, classes, columns; a huge row group."""
    warnings.simplefilter("ignore", es.EvaluationWarning)
    for name, (work, usual) in SIZES.items():
        compare(*bench.race({f"{n:,} {name}": work(bench, n) for n in (usual, 10 * usual)}))
    _row_groups(bench, engine="local")


def huge_row_group(bench: Bench) -> None:
    """One huge row group on Spark's direct route."""
    _ = bench.spark
    _row_groups(bench, engine="spark", route="direct")


def _row_groups(bench: Bench, **options: str) -> None:
    path, report = tables.stored(tables.binary, bench.rows), partial(binary_report, **options)
    with tempfile.TemporaryDirectory() as folder:
        table = pq.read_table(path, columns=["label", "score"])
        tables.write(table, Path(folder, "whole.parquet"), len(table), tables.binary)
        inputs = {"16 row groups": path, "one row group": folder}
        compare(*bench.race({name: partial(report, at) for name, at in inputs.items()}))
