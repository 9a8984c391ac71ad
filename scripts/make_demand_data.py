"""Write examples/data/demand.csv and demand_history.csv: generated sales with a known truth."""

from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import norm

DATA = Path(__file__).parents[1] / "examples" / "data"
ITEMS, HISTORY_DAYS, HORIZON = 120, 56, 14
WEEK = np.array([0.9, 0.85, 0.9, 1.0, 1.15, 1.35, 0.85])
DRIFT, NOISE = 0.04, 0.1
"""The standard deviations of an item's daily step and of a day's noise, in logarithms."""
DELISTED = 17


def tables() -> tuple[pd.DataFrame, pd.DataFrame]:
    """The forecasts, and the history."""
    rng, shape = np.random.RandomState(0), (ITEMS, HISTORY_DAYS + HORIZON)
    days = pd.date_range("2026-01-05", periods=shape[1])
    level = rng.normal(4.5, 0.6, (ITEMS, 1)) + rng.normal(0, DRIFT, shape).cumsum(axis=1)
    week = WEEK[days.day_of_week]
    sold = np.exp(level + rng.normal(0, NOISE, shape)) * week
    sold[DELISTED, HISTORY_DAYS + 3 :] = 0
    ahead = np.arange(shape[1]) - HISTORY_DAYS + 1
    median = np.exp(level[:, [HISTORY_DAYS - 1]]) * week
    spread = np.sqrt(NOISE**2 + DRIFT**2 * np.maximum(ahead, 0))
    last_week = sold[:, HISTORY_DAYS - 7 + (ahead - 1) % 7]
    columns = {"sold": sold}
    for model, point, width in (("smooth", median, spread), ("naive", last_week, NOISE)):
        reach = np.exp(norm.ppf(0.9) * width)
        columns |= {model: point, f"{model}-lo-80": point / reach, f"{model}-hi-80": point * reach}
    items = np.arange(ITEMS).repeat(shape[1])
    rows = pd.DataFrame(
        {
            "item": [f"item-{item:03}" for item in items],
            "store": np.array(["north", "south", "west"])[items % 3],
            "day": np.tile(days.strftime("%Y-%m-%d"), ITEMS),
            **{name: values.ravel().round(1) for name, values in columns.items()},
        }
    )
    is_forecast = np.tile(ahead > 0, ITEMS)
    return rows[is_forecast], rows.loc[~is_forecast, ["item", "day", "sold"]]


if __name__ == "__main__":
    for name, table in zip(("demand.csv", "demand_history.csv"), tables(), strict=True):
        table.to_csv(DATA / name, index=False, lineterminator="\n")
