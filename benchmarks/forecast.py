"""Forecasts of three quantiles, beside the regression report and utilsforecast."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.random import Generator

import evalspark as es
from benchmarks import tables
from benchmarks.harness import Bench, compare, peak_memory

QUANTILES = {0.1: "q10", 0.5: "q50", 0.9: "q90"}
HORIZON, HISTORY, SEASON = 28, 100, 7
SERIES, MANY_SERIES = 30_000, 1_000_000

evaluate = partial(es.evaluate_forecast, label="label", quantiles=QUANTILES)


def _forecasts(rng: Generator, rows: int, series: int) -> pa.Table:
    """In no order, so that every file has rows of every series and horizon."""
    median = rng.normal(100, 20, rows)
    return pa.table(
        {
            "series": rng.integers(0, series, rows, "int32"),
            "horizon": rng.integers(1, HORIZON + 1, rows, "int32"),
            "label": rng.normal(median, 5),
            "q10": median - 6.4,
            "q50": median,
            "q90": median + 6.4,
        }
    )


def forecasts(rng: Generator, rows: int) -> pa.Table:
    return _forecasts(rng, rows, SERIES)


def many_forecasts(rng: Generator, rows: int) -> pa.Table:
    return _forecasts(rng, rows, MANY_SERIES)


def _history(series: int, steps: int) -> str:
    """The path of a history in the order of time, which is written once."""
    path, rng = tables.DATA / f"history_{series}_{steps}.parquet", np.random.default_rng(0)
    if not path.exists():
        columns = {
            "series": np.tile(np.arange(series, dtype="int32"), steps),
            "step": np.arange(steps, dtype="int32").repeat(series),
            "label": rng.normal(100, 5, series * steps),
        }
        pq.write_table(pa.table(columns), path, row_group_size=1_250_000)
    return str(path)


def forecast(bench: Bench) -> None:
    """Three quantiles of 30,000 series at 28 horizons, beside the regression report."""
    path = tables.stored(forecasts, bench.rows)
    regression = partial(es.evaluate_regression, label="label", prediction="q50")
    by_series = partial(evaluate, series="series", horizon="horizon")
    scaled = partial(by_series, history=_history(SERIES, HISTORY), order="step", season=SEASON)
    timings = bench.race(
        bench.routes("evaluate_regression", regression, path)
        | bench.routes("evaluate_forecast, the quantiles alone", evaluate, path)
        | bench.routes("evaluate_forecast, with series and horizons", by_series, path)
        | bench.routes(f"the same with {SERIES * HISTORY:,} rows of history", scaled, path)
    )
    for route in (0, 1):
        compare(*timings[route::2])


def million_series(bench: Bench) -> None:
    """Three quantiles of a million series, without and with 20 rows of history for each."""
    path = tables.stored(many_forecasts, bench.rows)
    by_series = partial(evaluate, series="series", horizon="horizon")
    scaled = partial(by_series, history=_history(MANY_SERIES, 20), order="step", season=SEASON)
    for name, work in (("without a history", by_series), ("with a history", scaled)):
        with peak_memory() as peaks:
            bench.race(bench.routes(name, work, path) | {f"{name} (local)": partial(work, path)})
        print(f"  peak megabytes: {', '.join(f'{k} {v:,.0f}' for k, v in peaks.items())}")


def _nixtla_frames(series: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As Nixtla's libraries give them: text ids and days, in order."""
    rng, days = np.random.default_rng(0), pd.date_range("2026-01-01", periods=HISTORY + HORIZON)
    median = rng.normal(100, 20, series).repeat(len(days))
    rows = pd.DataFrame(
        {
            "unique_id": np.repeat([f"series-{number:07}" for number in range(series)], len(days)),
            "ds": np.tile(days, series),
            "y": rng.normal(median, 5),
            "model": median,
            "model-lo-80": median - 6.4,
            "model-hi-80": median + 6.4,
        }
    )
    is_history = rows.ds < days[HISTORY]
    history = rows.loc[is_history, ["unique_id", "ds", "y"]]
    return rows[~is_history].reset_index(drop=True), history.reset_index(drop=True)


def forecast_local(bench: Bench) -> None:
    """pandas frames with 28 days to forecast, beside utilsforecast's `evaluate`."""
    from utilsforecast import evaluation, losses

    rows, history = _nixtla_frames(max(bench.rows // 200, 100))
    print(f"  {len(rows):,} forecasts, and {len(history):,} rows of history")
    names = "mae rmse bias wape quantile_loss scaled_crps calibration coverage winkler_score"
    unscaled = [getattr(losses, name) for name in names.split()]
    scaled = [partial(loss, seasonality=SEASON) for loss in (losses.mase, losses.rmsse)]
    theirs = partial(evaluation.evaluate, rows, level=[80], agg_fn="mean")
    ours = partial(es.evaluate_forecast, rows, "y", series="unique_id")
    compare(*bench.race({"utilsforecast": partial(theirs, unscaled), "evaluate_forecast": ours}))
    peer, with_history = bench.race(
        {
            "utilsforecast, with history": partial(theirs, unscaled + scaled, train_df=history),
            "evaluate_forecast, with history": partial(
                ours, history=history, order="ds", season=SEASON
            ),
        }
    )
    compare(peer, with_history)
    print(
        f"  the largest relative difference: {_largest_gap(with_history.result, peer.result):.1e}"
    )


def _largest_gap(report: es.Report, theirs: pd.DataFrame) -> float:
    values: Any = theirs.set_index("metric")["model"]
    same = {"mae": "mae", "mase": "mase", "rmsse": "rmsse", "pinball@0.9": "quantile_loss_q0.9"}
    return max(abs(report.metric(ours) / values[name] - 1) for ours, name in same.items())
