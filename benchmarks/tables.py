"""The generated inputs. Each is written to Parquet once, and found there by later runs."""

import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

DATA = Path(__file__).parent / "data"
MODELS = ["score", "second", "third", "fourth", "fifth"]
FEATURES = [f"x{i}" for i in range(20)]
_FILES = 8

Maker = Callable[[Generator, int], pa.Table]


def stored(make: Maker, rows: int) -> str:
    """The folder of these rows. Other processes make them, so that this one stays small."""
    folder = DATA / f"{make.__name__}_{rows}"
    if not (folder / "_SUCCESS").exists():
        folder.mkdir(parents=True, exist_ok=True)
        with ProcessPoolExecutor(min(os.cpu_count() or 1, 4), get_context("spawn")) as pool:
            list(pool.map(partial(_write, make, folder, rows), range(_FILES)))
        (folder / "_SUCCESS").touch()
    return str(folder)


def repeated(path: str, times: int) -> str:
    """A folder of hard links that holds each file so many times, and takes no room."""
    folder = Path(f"{path}_times_{times}")
    folder.mkdir(exist_ok=True)
    for file in Path(path).glob("*.parquet"):
        for copy in range(times):
            link = folder / f"{copy}-{file.name}"
            link.unlink(missing_ok=True)
            os.link(file, link)
    return str(folder)


def as_delta(path: str) -> str:
    """A Delta table of hard links to the same files."""
    from deltalake import convert_to_deltalake

    folder = repeated(path, 1)
    convert_to_deltalake(folder, mode="ignore")
    return folder


def _write(make: Maker, folder: Path, rows: int, number: int) -> None:
    table = make(np.random.default_rng(number), len(range(number, rows, _FILES)))
    write(table, folder / f"part-{number}.parquet", 1_250_000, make)


def write(table: pa.Table, file: Path, group_rows: int, make: Maker) -> None:
    # Spark too writes checksums, and gives up the dictionary of a column with many values.
    checksums = {"write_page_checksum": True} if pa.cpp_version_info.major >= 15 else {}
    coded = ["label", "segment", "series", "horizon"]
    if make is multiclass:
        coded += ["prediction", "probability.type"]
    pq.write_table(
        table,
        file,
        row_group_size=group_rows,
        use_dictionary=coded,
        use_compliant_nested_type=True,
        **checksums,
    )


def _logistic(values: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-values))


def binary(rng: Generator, rows: int) -> pa.Table:
    """Scores are the logistic of N(-3, 1.5), and calibrated: about 9% are positive."""
    margin = rng.normal(-3, 1.5, rows)
    score = _logistic(margin)
    return pa.table(
        {
            "label": (rng.random(rows) < score).astype("int32"),
            "score": score,
            **{name: _logistic(rng.normal(margin, 0.5)) for name in MODELS[1:]},
            "segment": rng.integers(0, 1_000, rows, "int32"),
        }
    )


def skewed(rng: Generator, rows: int) -> pa.Table:
    """`tied` has one value in 90% of the rows, and `customer` has one in half of them."""
    table = binary(rng, rows).select(["label", "score"])
    tied = np.where(rng.random(rows) < 0.9, 0.05, table["score"].to_numpy())
    customers = rng.integers(0, max(rows * _FILES // 100, 10), rows, "int32")
    customers[rng.random(rows) < 0.5] = 0
    return table.append_column("tied", [tied]).append_column("customer", [customers])


def regression(rng: Generator, rows: int) -> pa.Table:
    prediction = rng.normal(100, 20, rows)
    return pa.table({"label": rng.normal(prediction, 5), "prediction": prediction})


def multiclass(rng: Generator, rows: int) -> pa.Table:
    """Four classes, with the columns that a Spark ML classifier adds."""
    from pyspark.ml.linalg import VectorUDT
    from pyspark.sql.types import StructType

    label = rng.integers(0, 4, rows)
    odds = np.exp(rng.normal(2 * np.eye(4)[label]))
    shares = odds / odds.sum(axis=1, keepdims=True)
    vector = {
        "type": pa.array(np.ones(rows, "int8")),
        "size": pa.nulls(rows, pa.int32()),
        "indices": pa.nulls(rows, pa.list_(pa.int32())),
        "values": pa.ListArray.from_arrays(np.arange(rows + 1, dtype="int32") * 4, shares.ravel()),
    }
    columns = {
        "label": label.astype(float),
        "prediction": shares.argmax(axis=1).astype(float),
        "probability": pa.StructArray.from_arrays(list(vector.values()), list(vector)),
    }
    schema = StructType().add("label", "double").add("prediction", "double")
    schema.add("probability", VectorUDT())
    return pa.table(columns, metadata={"org.apache.spark.sql.parquet.row.metadata": schema.json()})


def features(rng: Generator, rows: int) -> pa.Table:
    """Correlated features on several scales. The label depends on every second one."""
    values = rng.normal(size=(len(FEATURES), rows)) + 0.5 * rng.normal(size=rows)
    columns = {name: (values[i] + i) * 10 ** (i % 3) for i, name in enumerate(FEATURES)}
    return pa.table({**columns, "y": rng.normal(values[::2].sum(axis=0), 3)})
