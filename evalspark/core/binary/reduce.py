"""Buckets of whole slices to every table of a binary report."""

from collections import defaultdict

import numpy as np
import pyarrow as pa

from evalspark.core.arrays import quietly
from evalspark.core.binary import curves, depth
from evalspark.core.binary.bands import bands
from evalspark.core.binary.metrics import measure
from evalspark.core.binary.profit import ledger
from evalspark.core.keys import keyed
from evalspark.core.ladder import Ladder, ladders
from evalspark.spec.binary import PERCENT_STEPS, BinarySettings
from evalspark.spec.metrics.binary import METRICS
from evalspark.spec.tables import BINARY


def table_columns(settings: BinarySettings) -> dict[str, pa.Schema]:
    """The tables that `reduce` gives under these settings."""
    absent = {"profit": settings.profit is None, "bands": settings.bands is None}
    return {name: schema for name, schema in BINARY.items() if not absent.get(name)}


@quietly
def reduce(buckets: pa.Table, names: list[str], settings: BinarySettings) -> dict[str, pa.Table]:
    parts = defaultdict(list)
    for ladder in ladders(buckets, names, settings.signs):
        for name, table in _tables(ladder, settings).items():
            parts[name].append(table)
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}


def _tables(ladder: Ladder, settings: BinarySettings) -> dict[str, pa.Table]:
    books = ledger(ladder, settings.profit, settings.amounts) if settings.profit else None
    sheet, required = measure(ladder, settings, books)
    tables = {"metrics": sheet.table(ladder.keys, (metric.name for metric in METRICS))}

    keep, corner = curves.thinned(ladder, settings.points_for(ladder.overall), required)
    owner, along_curve = curves.curves(ladder, keep, corner, books)
    for name, values in along_curve.items():
        tables[name] = keyed(ladder.keys, owner, BINARY[name], values)

    per_step = {
        "lift": depth.lift(ladder, np.array(settings.group_ends)),
        "cumulative_response": depth.cumulative_response(ladder, np.array(PERCENT_STEPS)),
    }
    if settings.bands:
        per_step["bands"] = bands(ladder, settings.bands, settings.models[ladder.model])
    for name, values in per_step.items():
        tables[name] = ladder.table(BINARY[name], values)
    return tables
