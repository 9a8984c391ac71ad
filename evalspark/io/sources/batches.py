"""Rows as Arrow batches, which is how the local engine and Spark's direct route read them."""

from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import pyarrow as pa


class BatchSource(Protocol):
    """Rows in parts that can be read side by side, and again for each further scan.

    One whose parts take long to count may say so, with the attribute `has_large_parts`.
    Files may give their `size_bytes`, and the same rows `in_batches_of(rows)`.
    """

    @property
    def schema(self) -> pa.Schema: ...

    def parts(self) -> Sequence[Any]:
        """What `read` takes: a row group, a file, a range of rows. Each row is in one part."""

    def read(self, part: Any, columns: Sequence[str]) -> Iterator[pa.RecordBatch]:
        """These top-level columns of one part, in the schema's types and in bounded memory.

        Several threads call it at once. Rows that cannot be read raise an `InputError`.
        """
