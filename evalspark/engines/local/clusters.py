"""The hash of each row's cluster, as the Spark engine computes it: see `core.clusters`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.clusters import cluster_group
from evalspark.core.expressions import WHOLE_NUMBER_TEXT
from evalspark.engines.local.hashing import SPARK_SEED, compiled_xxhash64, xxhash64
from evalspark.engines.local.vectors import decoded


def identity(values: "pa.Array | np.ndarray", kind: str, is_compiled: bool = False) -> pa.Array:
    if isinstance(values, np.ndarray):
        values = pa.array(values, from_pandas=True)
    if isinstance(values, pa.DictionaryArray):
        return identity(values.dictionary, kind).take(values.indices)
    values = decoded(values)
    if is_compiled and values.type == pa.int64() and not values.null_count:
        hashes = compiled_xxhash64(values.to_numpy())
    elif kind == "other":
        hashes = xxhash64(values)
    else:
        is_whole, whole = (_whole_texts if kind == "text" else _whole_doubles)(values)
        hashes = np.empty(len(values), np.uint64)
        hashes[is_whole] = xxhash64(pa.array(whole))
        hashes[~is_whole] = xxhash64(values.filter(pa.array(~is_whole)))
    is_null = values.is_null().to_numpy(zero_copy_only=False) if values.null_count else None
    return pa.array(hashes.view(np.int64), mask=is_null)


def _whole_doubles(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """Which are whole numbers that a long holds, and those longs."""
    numbers = values.to_numpy(zero_copy_only=False)
    is_whole = (np.abs(numbers) < 2.0**63) & (np.rint(numbers) == numbers)
    return is_whole, numbers[is_whole].astype(np.int64)


def _whole_texts(values: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    least, most = (end.as_py() for end in pc.min_max(values).values())
    if least is None or least[:1] > "9" or most < "-":  # none starts as a number does
        return np.zeros(len(values), bool), np.empty(0, np.int64)
    matches = pc.match_substring_regex(values, WHOLE_NUMBER_TEXT).fill_null(False)
    digits = pc.replace_substring_regex(values.filter(matches), r"\.0*$", "")
    decimals = digits.cast(pa.decimal128(19, 0))
    words = np.frombuffer(decimals.buffers()[1] or b"", np.int64, 2 * len(decimals))
    low, high = words[::2], words[1::2]
    is_whole, fits = np.array(matches.to_numpy(zero_copy_only=False)), high == low >> 63
    is_whole[is_whole] = fits
    return is_whole, low[fits]


def cluster_hash(*identities: pa.Array) -> np.ndarray:
    if len(identities) == 1:
        hashes = (
            identities[0].fill_null(0) if identities[0].null_count else identities[0]
        ).to_numpy()
    else:
        mixed = SPARK_SEED
        for each in identities:
            mixed = xxhash64(each, mixed)
        hashes = mixed.view(np.int64)
    for each in identities:
        if each.null_count:
            places = xxhash64(pa.array(np.arange(len(each)))).view(np.int64)
            is_null = each.is_null().to_numpy(zero_copy_only=False)
            hashes = np.where(is_null, cluster_group(places), hashes)
    return hashes
