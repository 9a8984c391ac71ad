"""Share the work on one part among threads, though only one can read it at a time."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa


class Turns:
    """Each thread reads every so-manieth batch, so a run adds the same rows in the same order."""

    def __init__(self, batches: Iterator[pa.RecordBatch], threads: int) -> None:
        self._batches, self._waiting = batches, list(range(threads))
        self._changed = threading.Condition()

    def batches(self, thread: int) -> Iterator[pa.RecordBatch]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting[0] == thread)
                batch = next(self._batches, None)
                self._waiting.append(self._waiting.pop(0))
                self._changed.notify_all()
            if batch is None:
                return
            yield batch

    def leave(self, thread: int) -> None:
        """The others no longer wait for it."""
        with self._changed:
            self._waiting.remove(thread)
            self._changed.notify_all()


def read_ahead(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """The same batches. A thread reads each while the one before it is counted."""
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = reader.submit(next, batches, None)
            yield batch
