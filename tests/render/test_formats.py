import math

import numpy as np
import pytest

from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.data import MetricValue
from evalspark.render.words import Glossary
from evalspark.tasks.binary.view.findings import grade


@pytest.mark.parametrize(
    ("write", "value", "text"),
    [
        (f.count, 1234567.0, "1,234,567"),
        (f.count, 445.44, "445.4"),
        (f.count, 0.0025, "0.0025"),
        (f.money, -344.5, "-344.50"),
        (f.money, -0.0, "0"),
        (f.percent, 0.2815, "28.1%"),
        (f.percent, 0.00002, "0.0020%"),
        (f.percent, 0.99996, "99.9960%"),
        (f.percent, None, "-"),
        (f.percent, 0.001875, "0.19%"),
        (f.points, 0.0123, "+1.2 pt"),
        (f.points, -0.000042, "-0.0042 pt"),
        (f.ratio, 4.4e-16, "0.000"),
        (f.ratio, math.nan, "-"),
        (f.amount, -math.inf, "-inf"),
        (f.amount, 1e300, "1e+300"),
        (f.bound, 6.41e-5, "+/-6.5e-05"),
        (f.bound, 0.0, ""),
    ],
)
def test_numbers_read_well(write, value, text):
    assert write(value) == text


@pytest.mark.parametrize(
    ("currency", "text"), [("$", "-$1,234"), ("R$", "-R$1,234"), ("kr", "-1,234 kr")]
)
def test_a_sign_goes_before_money_and_a_code_after_it(currency, text):
    with f.in_currency(currency):
        assert f.money(-1234.2) == text
    assert f.money(-1234.2) == "-1,234"


@pytest.mark.parametrize("lower", [False, True])
def test_a_printed_cut_off_selects_the_same_rows(lower):
    random = np.random.default_rng(0)
    for scale, centre in [(1, 0), (1e-9, 0.37), (1e-300, 0), (1e300, 0), (60, 650)]:
        scores = np.sort(centre + scale * random.normal(size=50))
        for index in range(1, 49):
            gap = np.diff(scores[index - 1 : index + 2]).min()
            printed = float(f.cut_off(float(scores[index]), lower, gap))
            selected = scores <= printed if lower else scores >= printed
            assert selected.sum() == (index + 1 if lower else 50 - index)


def test_a_cut_off_is_no_longer_than_it_needs_to_be():
    assert f.cut_off(0.3, False, 0.1) == "0.3"
    assert f.cut_off(0.26196789123, False, 0.001) == "0.261"
    assert f.cut_off(0.26196789123, True, 0.009) == "0.27"
    assert f.cut_off(0.31, False, 0.31 - 0.3) == "0.31"
    assert f.cut_off(0.26196789123, False) == "0.26196789123"
    assert f.cut_off(616.0, True, 1) == "616"
    assert f.cut_off(-math.inf, True) == "-inf"


def test_crowded_scores_get_more_digits():
    values = [0.37 + 1e-8, 0.37 + 2e-8]
    assert list(map(f.scores(values), values)) == ["0.37000001", "0.37000002"]


def test_slice_values_that_differ_look_different():
    values = [None, "null", "(null)", "", " ", "a", "a ", "a\nb", "\x1b[31m"]
    texts = [f.value_text(value) for value in values]
    assert len(set(texts)) == len(values)
    assert all(text.strip() and text.isprintable() for text in texts)


@pytest.mark.parametrize(
    ("auc", "high", "sign", "word"),
    [
        (0.9, 0.95, 1, "excellent"),
        (0.7996, 0.9, 1, "good"),
        (0.7994, 0.9, 1, "mediocre"),
        (0.6, 0.7, 1, "poor"),
        (0.55, 0.6, 1, "little better than random"),
        (0.9, 1.0, 0, "not shown to be better than random"),
        (0.48, 0.53, 0, "no better than random"),
        (0.45, 0.49, -1, "worse than random"),
    ],
)
def test_auc_is_graded_as_printed(auc, high, sign, word):
    assert grade(MetricValue(Glossary({})["roc_auc"], auc, 0, high), sign) == word


@pytest.mark.parametrize(
    "values",
    [
        [0.37, 0.37 + 1e-7],
        [1e9, 1e9 + 3],
        [-1e308, 1e308],
        [5, 5],
        [0, 0],
        [1e-300, 3e-300],
        [0, 7e6],
    ],
)
def test_an_axis_has_distinct_ticks_at_any_scale(values):
    ticks = marks.fitted("x", [*values, math.inf, None]).ticks()
    assert len(set(ticks.values())) == len(ticks) > 0
