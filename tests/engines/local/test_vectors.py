"""Short and long vectors are read in different ways, which must give what plain Python gives."""

import math

import numpy as np
import pyarrow as pa
import pytest

from evalspark.engines.local.vectors import from_columns, from_lists, over_vector

ROWS = 40


def drawn(size):
    """With many ties, as a slice of a longer Arrow array."""
    matrix = np.random.default_rng(size).integers(0, 8, (ROWS + 3, size)) / 8
    return matrix[3:], pa.array(matrix.tolist())[3:]


@pytest.mark.parametrize("size", [3, 64, 300])
def test_each_figure_of_a_vector(size):
    matrix, lists = drawn(size)
    rows = matrix.tolist()
    plain = {"min": min, "max": max, "sum": math.fsum, "argmax": lambda row: row.index(max(row))}
    for how, figure in plain.items():
        assert over_vector(how, size, lists).tolist() == list(map(figure, rows)), how
    above = [sum(value > row[1] for value in row) for row in rows]
    assert over_vector("count_above", size, lists, matrix[:, 1]).tolist() == above
    equal = [row.count(row[1]) for row in rows]
    assert over_vector("count_equal", size, lists, matrix[:, 1]).tolist() == equal


@pytest.mark.parametrize("size", [3, 64])
@pytest.mark.parametrize("gap", [None, math.nan])
def test_a_vector_with_a_gap_is_not_complete(size, gap):
    rows = [[0.5] * size, [0.5] * (size - 1) + [gap]]
    assert over_vector("is_complete", size, pa.array(rows)).tolist() == [True, False]
    assert over_vector("is_complete", size, pa.array([rows[0], None])).tolist() == [True, False]


@pytest.mark.parametrize("size", [3, 64, 75])
def test_elements_in_any_order(size):
    matrix, lists = drawn(size)
    vectors = from_lists(lists)
    indexes = [*range(size), *np.random.default_rng(0).integers(-size, size, 30).tolist()]
    elements = [vectors.element(index) for index in indexes]
    np.testing.assert_array_equal(elements, matrix.T[indexes])
    assert np.isnan(vectors.element(size)).all()


@pytest.mark.parametrize("positions", [[], [0, 7, 39]])
@pytest.mark.parametrize("width", [1, 4, 100])
def test_panels_hold_the_chosen_vectors(width, positions):
    matrix, lists = drawn(10)
    for vectors in from_lists(lists), from_columns(*matrix.T):
        panels = list(vectors.panels(10, np.array(positions, int), width))
        assert max(map(len, panels)) <= width
        np.testing.assert_array_equal(np.concatenate(panels), matrix[positions].T)
