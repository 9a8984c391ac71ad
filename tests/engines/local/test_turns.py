"""Reading one part beside its counting."""

import threading

import pytest

from evalspark.engines.local.turns import read_ahead


def test_one_batch_is_read_while_the_one_before_is_counted():
    was_read = [threading.Event() for _ in range(3)]

    def batches():
        for number, event in enumerate(was_read):
            event.set()
            yield number

    ahead = read_ahead(batches())
    assert next(ahead) == 0
    assert was_read[1].wait(60)
    assert not was_read[2].is_set()
    assert list(ahead) == [1, 2]


def test_a_reading_error_comes_after_the_batches_before_it():
    def batches():
        yield 0
        raise OSError("cut short")

    ahead = read_ahead(batches())
    assert next(ahead) == 0
    with pytest.raises(OSError, match="cut short"):
        next(ahead)
