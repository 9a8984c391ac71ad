"""Generated forecasts whose quantiles are right, in the layout of Nixtla's libraries."""

import numpy as np
import pandas as pd
from scipy.stats import norm

import evalspark as es

REACH = norm.ppf(0.9)


def frames(series=40, past=15, ahead=6, seed=0, step="D"):
    """The forecasts, and the history."""
    rng = np.random.default_rng(seed)
    size = rng.uniform(1, 4, series).repeat(past + ahead)
    rows = pd.DataFrame(
        {
            "item": np.repeat([f"s{number}" for number in range(series)], past + ahead),
            "step": np.tile(pd.date_range("2025-10-01", periods=past + ahead, freq=step), series),
            "ahead": np.tile(np.arange(1 - past, ahead + 1), series),
            "label": rng.normal(10 * size, size),
            "m": 10 * size,
            "m-lo-80": (10 - REACH) * size,
            "m-hi-80": (10 + REACH) * size,
        }
    )
    history = rows.loc[rows.ahead < 1, ["item", "step", "label"]]
    return rows[rows.ahead > 0].reset_index(drop=True), history.reset_index(drop=True)


def evaluate(rows, history=None, **options):
    scaled = {} if history is None else {"history": history, "order": "step"}
    return es.evaluate_forecast(rows, "label", **{"series": "item", **scaled, **options})


def by_horizon(report, metric):
    rows = report.to_pandas("horizons").query("metric == @metric and slice == 'overall'")
    return dict(zip(rows.horizon, rows.value, strict=True))
