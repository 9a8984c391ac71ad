"""The forecast metrics from their definitions, with pandas and scikit-learn."""

import numpy as np
from sklearn import metrics as sk


def scales(history, season):
    """Each series' mean absolute and mean squared seasonal difference."""
    ordered = history.sort_values("step")
    gaps = ordered.label - ordered.groupby("item").label.shift(season)
    return gaps.abs().groupby(ordered.item).mean(), (gaps**2).groupby(ordered.item).mean()


def scaled(rows, point, history, season):
    """A series weighs as much as its rows do on average."""
    absolute, squared = scales(history, season)
    error, weight = rows[point] - rows.label, rows.get("weight", rows.label * 0 + 1)

    def mean(values):
        return (values * weight).groupby(rows.item).sum() / weight.groupby(rows.item).sum()

    weights = weight.groupby(rows.item).mean()
    kept = weights.index.intersection(absolute.index[absolute > 0])
    ratios = {"mase": mean(error.abs()) / absolute, "rmsse": np.sqrt(mean(error**2) / squared)}
    means = {name: np.average(v[kept], weights=weights[kept]) for name, v in ratios.items()}
    return means | {"series": len(weights), "unscaled_series": len(weights) - len(kept)}


def pooled(rows, point, quantiles):
    """For the levels 0.1, 0.5 and 0.9."""
    label, weight = rows.label, rows.get("weight")

    def mean(values):
        return np.average(values, weights=weight)

    values = {
        "mae": sk.mean_absolute_error(label, rows[point], sample_weight=weight),
        "rmse": sk.mean_squared_error(label, rows[point], sample_weight=weight) ** 0.5,
        "mean_error": mean(rows[point] - label),
        "wape": mean(abs(rows[point] - label)) / mean(abs(label)),
    }
    for level, column in quantiles.items():
        loss = sk.mean_pinball_loss(label, rows[column], alpha=level, sample_weight=weight)
        values[f"pinball@{level}"] = loss
        values[f"share_below@{level}"] = mean(label <= rows[column])
        values[f"share_strictly_below@{level}"] = mean(label < rows[column])
    low, median, high = (rows[quantiles[level]] for level in (0.1, 0.5, 0.9))
    outside = np.maximum(low - label, 0) + np.maximum(label - high, 0)
    return values | {
        "wql": 2 * np.mean([values[f"pinball@{level}"] for level in quantiles]) / mean(abs(label)),
        "interval_coverage@80": mean((low <= label) & (label <= high)),
        "interval_width@80": mean(high - low),
        "interval_score@80": mean(high - low + 2 / 0.2 * outside),
        "crossed_quantiles": mean((low > median) | (median > high)),
    }
