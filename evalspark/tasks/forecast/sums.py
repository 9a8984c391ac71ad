"""The sums over the rows that the forecast metrics read. An error is forecast minus label."""

from typing import NamedTuple

from evalspark.core.expressions import Expr, number, variable
from evalspark.core.state import DOUBLE, Field, Key
from evalspark.tasks.forecast.levels import interval_name, level_name

HORIZON = Key("horizon", DOUBLE)
_LABEL = variable("label")
_ERROR = variable("prediction") - _LABEL


def weighted(name: str, value: Expr) -> Field:
    return Field(name.replace(".", "_"), "sum", value * variable("weight"))


ERROR = weighted("error_sum", _ERROR)
ABSOLUTE_ERROR = weighted("absolute_error_sum", abs(_ERROR))
SQUARED_ERROR = weighted("squared_error_sum", _ERROR * _ERROR)
ABSOLUTE_LABEL = weighted("absolute_label_sum", abs(_LABEL))
CROSSED = weighted("crossed_sum", variable("is_crossed"))

# Over the scales of the row's series, whose inverses are 0 if it has none.
_INVERSE_SCALE = variable("inverse_absolute_scale")
SCALED_WEIGHT = weighted("scaled_weight", number(_INVERSE_SCALE > 0))
SCALED_ABSOLUTE_ERROR = weighted("scaled_absolute_error_sum", abs(_ERROR) * _INVERSE_SCALE)
SCALED_SQUARED_ERROR = weighted(
    "scaled_squared_error_sum", _ERROR * _ERROR * variable("inverse_squared_scale")
)


def quantile_variable(level: float) -> str:
    """The name of the scan's value."""
    return f"quantile_{level_name(level).replace('.', '_')}"


def _pinball_loss(level: float) -> Expr:
    """max(-level * error, (1 - level) * error), without a branch."""
    error = variable(quantile_variable(level)) - _LABEL
    return 0.5 * abs(error) + (0.5 - level) * error


def mean_pinball(levels: list[float]) -> Field:
    """The loss of each row, averaged over the levels."""
    first, *others = map(_pinball_loss, levels)
    return weighted("mean_pinball_sum", sum(others, first) * (1 / len(levels)))


class QuantileSums(NamedTuple):
    """`pinball` is NaN for a model that lacks the quantile."""

    level: float
    pinball: Field
    below: Field
    strictly_below: Field


def quantile_sums(level: float) -> QuantileSums:
    name, quantile = level_name(level), variable(quantile_variable(level))
    return QuantileSums(
        level,
        weighted(f"pinball_sum_{name}", _pinball_loss(level)),
        weighted(f"below_sum_{name}", number(quantile >= _LABEL)),
        weighted(f"strictly_below_sum_{name}", number(quantile > _LABEL)),
    )


class IntervalSums(NamedTuple):
    """`width` is NaN for a model that lacks an end."""

    low: QuantileSums
    high: QuantileSums
    inside: Field
    width: Field


def interval_sums(low: float, high: float) -> IntervalSums:
    lower, upper = (variable(quantile_variable(level)) for level in (low, high))
    name = interval_name(low)
    return IntervalSums(
        quantile_sums(low),
        quantile_sums(high),
        weighted(f"inside_sum_{name}", number((lower <= _LABEL) & (upper >= _LABEL))),
        weighted(f"width_sum_{name}", upper - lower),
    )
