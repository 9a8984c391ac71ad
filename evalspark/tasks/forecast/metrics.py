"""The forecast metrics, and which of them a report with given settings has."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from evalspark.core.metric import TOTAL_WEIGHT, WEIGHT, WEIGHTED_ROWS, Estimate, Metric, Metrics
from evalspark.core.metric import coverage as share_of_valid_rows
from evalspark.core.state import Field
from evalspark.inference.cluster_counts import CLUSTERS
from evalspark.inference.sums import Sums
from evalspark.tasks.forecast import series as per_series
from evalspark.tasks.forecast import sums as s
from evalspark.tasks.forecast.levels import interval_name, level_name, symmetric_pairs

METRICS = Metrics(WEIGHTED_ROWS)
metric = METRICS.declare
mean_metric = partial(metric, denominator=TOTAL_WEIGHT)

_NO_POINT = "the model has no point forecast and no 0.5 quantile"
_NO_QUANTILE = "the model has no forecast of this quantile"
_ALL_ZERO = "every label is 0"


def _of_model(sums: Sums, value: Any, field: Field, lacking: str, undefined: str = "") -> Estimate:
    """Null where `field` shows that the model lacks the forecast which this reads."""
    is_lacking = np.isnan(sums.total(field.name))
    return Estimate(np.where(is_lacking, np.nan, value), undefined, notes=[(is_lacking, lacking)])


def _of_point(sums: Sums, value: Any, undefined: str = "") -> Estimate:
    return _of_model(sums, value, s.ABSOLUTE_ERROR, _NO_POINT, undefined)


@metric(
    "Valid share",
    "the same as coverage, under the name that a forecast's gates take",
    0,
    1,
    "higher",
    "percent",
    denominator=("rows", "invalid_rows"),
    is_estimate=False,
)
def valid_share(sums: Sums) -> Any:
    return share_of_valid_rows(sums)


@metric("Series", "series with a valid row; only with `series`", 0, shown_as="count")
def series(sums: Sums) -> Any:
    return sums[per_series.SERIES]


@metric(
    "Unscaled series",
    "series that mase and rmsse leave out: their history is constant, too short or absent",
    0,
    shown_as="count",
    depends_on=("season",),
)
def unscaled_series(sums: Sums) -> Any:
    return sums[per_series.UNSCALED_SERIES]


@mean_metric("MAE", "mean absolute error", 0, better="lower")
def mae(sums: Sums) -> Estimate:
    return _of_point(sums, sums[s.ABSOLUTE_ERROR] / sums.weight)


@metric("RMSE", "root of the mean squared error", 0, better="lower")
def rmse(sums: Sums) -> Estimate:
    return _of_point(sums, np.sqrt(sums[s.SQUARED_ERROR] / sums.weight))


@mean_metric("Mean error", "mean of forecast - label")
def mean_error(sums: Sums) -> Estimate:
    return _of_point(sums, sums[s.ERROR] / sums.weight)


def _over_labels(sums: Sums, total: Any) -> Any:
    return np.where(sums[s.ABSOLUTE_LABEL] > 0, total / sums[s.ABSOLUTE_LABEL], np.nan)


@metric(
    "WAPE", "sum of absolute errors / sum of absolute labels", 0, better="lower", shown_as="percent"
)
def wape(sums: Sums) -> Estimate:
    return _of_point(sums, _over_labels(sums, sums[s.ABSOLUTE_ERROR]), _ALL_ZERO)


scaled_metric = partial(metric, low=0, better="lower", shown_as="ratio", depends_on=("season",))
_NO_SCALE = "no series has a scale: each history is constant, too short or absent"


@scaled_metric("MASE", "mean over the series of MAE / that of the naive forecast in the history")
def mase(sums: Sums) -> Estimate:
    if sums.settings["series"]:
        return _of_point(sums, sums[per_series.MASE] / sums[per_series.WEIGHT], _NO_SCALE)
    return _of_point(sums, sums[s.SCALED_ABSOLUTE_ERROR] / sums[s.SCALED_WEIGHT], _NO_SCALE)


@scaled_metric("RMSSE", "mean over the series of RMSE / that of the naive forecast in the history")
def rmsse(sums: Sums) -> Estimate:
    if sums.settings["series"]:
        return _of_point(sums, sums[per_series.RMSSE] / sums[per_series.WEIGHT], _NO_SCALE)
    return _of_point(sums, np.sqrt(sums[s.SCALED_SQUARED_ERROR] / sums[s.SCALED_WEIGHT]), _NO_SCALE)


@metric(
    "WQL",
    "weighted quantile loss: 2 x the summed pinball loss, averaged over the levels / sum of "
    "absolute labels",
    0,
    better="lower",
    shown_as="ratio",
    depends_on=("levels",),
)
def wql(sums: Sums, loss: Field) -> Estimate:
    lacking = "the model lacks a quantile that another model has"
    return _of_model(sums, _over_labels(sums, 2 * sums[loss]), loss, lacking, _ALL_ZERO)


@mean_metric("Pinball loss", "@level: mean loss of that quantile", 0, better="lower")
def pinball(sums: Sums, quantile: s.QuantileSums) -> Estimate:
    return _of_model(sums, sums[quantile.pinball] / sums.weight, quantile.pinball, _NO_QUANTILE)


share_metric = partial(mean_metric, low=0, high=1, shown_as="percent")


@share_metric("Share below", "@level: share of labels at or below that quantile")
def share_below(sums: Sums, quantile: s.QuantileSums) -> Estimate:
    return _of_model(sums, sums[quantile.below] / sums.weight, quantile.pinball, _NO_QUANTILE)


@share_metric("Share strictly below", "@level: the same without labels that equal the quantile")
def share_strictly_below(sums: Sums, quantile: s.QuantileSums) -> Estimate:
    share = sums[quantile.strictly_below] / sums.weight
    return _of_model(sums, share, quantile.pinball, _NO_QUANTILE)


@share_metric("Interval coverage", "@percent: share of labels in that interval, ends included")
def interval_coverage(sums: Sums, interval: s.IntervalSums) -> Estimate:
    return _of_model(sums, sums[interval.inside] / sums.weight, interval.width, _NO_QUANTILE)


@mean_metric("Interval width", "@percent: mean of the upper end - the lower end")
def interval_width(sums: Sums, interval: s.IntervalSums) -> Estimate:
    return _of_model(sums, sums[interval.width] / sums.weight, interval.width, _NO_QUANTILE)


@mean_metric(
    "Interval score",
    "@percent: mean of the width + the distance outside / the share of one tail",
    0,
    better="lower",
)
def interval_score(sums: Sums, interval: s.IntervalSums) -> Estimate:
    """That is the sum of the two ends' pinball losses, over the share of one tail."""
    losses = sums[interval.low.pinball] + sums[interval.high.pinball]
    return _of_model(sums, losses / interval.low.level / sums.weight, interval.width, _NO_QUANTILE)


@share_metric(
    "Crossed quantiles",
    "share of rows whose quantiles are out of order",
    better="lower",
    depends_on=("levels",),
)
def crossed_quantiles(sums: Sums) -> Estimate:
    lacking = "the model has fewer than two quantiles"
    return _of_model(sums, sums[s.CROSSED] / sums.weight, s.CROSSED, lacking)


class ReportMetrics:
    """The `metrics` of a report with these settings, and the sums that each reads `together`."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self.metrics: list[Metric] = [*WEIGHTED_ROWS]
        self.together: list[list[Field]] = []
        self._add(valid_share)
        if settings["series"]:
            self._add(series)
        if settings["series"] and settings["has_history"]:
            self._add(unscaled_series)
        if settings["has_point"]:
            self._add(mae, s.ABSOLUTE_ERROR, WEIGHT)
            self._add(rmse, s.SQUARED_ERROR, WEIGHT)
            self._add(mean_error, s.ERROR, WEIGHT)
            self._add(wape, s.ABSOLUTE_ERROR, s.ABSOLUTE_LABEL)
        if settings["has_history"] and settings["series"]:
            self._add(mase)
            self._add(rmsse)
        elif settings["has_history"]:
            self._add(mase, s.SCALED_ABSOLUTE_ERROR, s.SCALED_WEIGHT)
            self._add(rmsse, s.SCALED_SQUARED_ERROR, s.SCALED_WEIGHT)
        if levels := settings["levels"]:
            self._add_quantiles(levels)
        if per_series.are_clusters(settings):
            self.metrics.append(replace(CLUSTERS, formula=series))

    @property
    def fields(self) -> list[Field]:
        fields = [WEIGHT, *(field for group in self.together for field in group)]
        return list({field.name: field for field in fields}.values())

    def _add_quantiles(self, levels: list[float]) -> None:
        loss = s.mean_pinball(levels)
        self._add(wql, loss, s.ABSOLUTE_LABEL, loss=loss)
        for level in levels:
            quantile, at = s.quantile_sums(level), level_name(level)
            add = partial(self._add, at=at, quantile=quantile)
            add(pinball, quantile.pinball, WEIGHT)
            add(share_below, quantile.below, WEIGHT)
            add(share_strictly_below, quantile.strictly_below, WEIGHT)
        for low, high in symmetric_pairs(levels):
            interval = s.interval_sums(low, high)
            add = partial(self._add, at=interval_name(low), interval=interval)
            add(interval_coverage, interval.inside, WEIGHT)
            add(interval_width, interval.width, WEIGHT)
            add(interval_score, interval.low.pinball, interval.high.pinball, WEIGHT)
        if len(levels) > 1:
            self._add(crossed_quantiles, s.CROSSED, WEIGHT)

    def _add(self, formula: Callable, *fields: Field, at: str = "", **arguments: Any) -> None:
        declared = next(each for each in METRICS if each.formula is formula)
        name = f"{declared.name}@{at}" if at else declared.name
        self.metrics.append(replace(declared, name=name, formula=partial(formula, **arguments)))
        self.together.append(list(fields))
