"""Multilabel metrics beside MLlib's MultilabelClassificationEvaluator, and as the classes grow."""

from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.random import Generator

import evalspark as es
from benchmarks import tables
from benchmarks.harness import Bench, compare, once

IN_MLLIB: dict[str, Any] = {
    "subset_accuracy": "subsetAccuracy",
    "hamming_loss": "hammingLoss",
    "precision_micro": "microPrecision",
    "recall_micro": "microRecall",
    "f1_micro": "microF1Measure",
}
LEAST_SPEEDUP, MOST_GROWTH = 5, 10


def tags(rng: Generator, rows: int, classes: int = 100, size: int = 3) -> pa.Table:
    """Sets of about `size` classes, of which the first are the commonest. A prediction keeps 80% of
    them, and adds a quarter as many by chance. They are doubles, as MLlib needs them."""

    def drawn(mean: float) -> np.ndarray:
        row = np.repeat(np.arange(rows), rng.poisson(mean, rows))
        return row * classes + (classes * rng.random(len(row)) ** 3).astype(np.int64)

    def as_lists(codes: np.ndarray) -> pa.Array:
        codes = np.sort(codes)
        row, names = np.divmod(codes[np.diff(codes, prepend=-1) > 0], classes)
        offsets = row.searchsorted(np.arange(rows + 1)).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, names.astype(np.float64))

    true = drawn(size)
    predicted = np.append(true[rng.random(len(true)) < 0.8], drawn(size / 4))
    return pa.table({"label": as_lists(true), "prediction": as_lists(predicted)})


def multilabel(bench: Bench) -> None:
    """Every multilabel metric on a quarter of the rows, with 100 classes, beside MLlib's five."""
    path = tables.stored(tags, bench.rows // 4)
    evaluate = partial(es.evaluate_multilabel, label="label", prediction="prediction")
    local = {"evaluate_multilabel (local)": partial(evaluate, path)}
    ours = bench.race(bench.routes("evaluate_multilabel", evaluate, path) | local)
    if bench.with_mllib:
        frame = bench.spark.read.parquet(path)
        _in_mllib(frame.limit(100_000))  # to warm the JVM up
        peer = once("MultilabelClassificationEvaluator, five metrics", partial(_in_mllib, frame))
        compare(peer, *ours)
        gap = max(abs(t.result.metric(n) - peer.result[n]) for t in ours for n in IN_MLLIB)
        print(f"  the largest difference from MLlib's values: {gap:.1e}")
        print(f"  the target is {LEAST_SPEEDUP} times as fast")


def _in_mllib(frame: Any) -> dict[str, float]:
    from pyspark.ml.evaluation import MultilabelClassificationEvaluator as Evaluator

    return {ours: Evaluator(metricName=theirs).evaluate(frame) for ours, theirs in IN_MLLIB.items()}


def multilabel_growth(bench: Bench) -> None:
    """Multilabel on a twentieth of the rows in memory, with more classes and with larger sets."""
    rows, contenders = bench.rows // 20, {}
    for classes, size in ((100, 3), (10_000, 3), (100_000, 3), (10_000, 12)):
        frame = tags(np.random.default_rng(0), rows, classes, size)
        names = sum(len(column.chunk(0).values) for column in frame.columns)
        evaluate = partial(es.evaluate_multilabel, frame, "label", "prediction")
        contenders[f"{classes:,} classes, {names:,} names"] = evaluate
    few, *others = bench.race(contenders)
    compare(few, *others)
    if others[1].seconds > MOST_GROWTH * few.seconds:
        raise SystemExit(f"1,000 times the classes take over {MOST_GROWTH} times as long.")
