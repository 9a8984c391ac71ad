"""Lists of names, for `compute`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark.core.expressions import AROUND_A_LIST, AROUND_A_NAME, POINT_ZERO
from evalspark.engines.local.vectors import Vectors, decoded


def listed_names(texts: pa.Array, separator: str) -> pa.Array:
    texts = decoded(texts).cast(pa.string()).fill_null("").dictionary_encode()
    inner = pc.replace_substring_regex(texts.dictionary, AROUND_A_LIST, r"\1\2")
    lists = pc.split_pattern_regex(inner, separator)
    names = pc.replace_substring_regex(pc.utf8_trim(lists.values, AROUND_A_NAME), POINT_ZERO, r"\1")
    return pa.ListArray.from_arrays(lists.offsets, names).take(texts.indices)


def indicators(lists: pa.Array, spellings: Sequence[Sequence[Any]], kind: str) -> Vectors:
    names = decoded(lists.flatten()).cast(pa.int64() if kind == "long" else kind, safe=False)
    known = pa.array([each for options in spellings for each in options], names.type)
    places = np.repeat(np.arange(len(spellings)), [*map(len, spellings)])
    positions = pc.index_in(names, value_set=known).fill_null(-1).to_numpy()
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    flags = np.zeros((len(spellings), len(lists)))
    flags[places[positions[positions >= 0]], rows[positions >= 0]] = 1.0
    return Vectors(columns=flags)
