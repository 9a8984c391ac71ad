"""Search a timeline for shifts, and lay them out as the tables of a report."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from evalspark import registry
from evalspark.core import schemas
from evalspark.core.arrays import group_members, numbers
from evalspark.core.info import OVERALL, PERIOD
from evalspark.core.keys import group_numbers, keyed, split_slices
from evalspark.core.metric import Metric, named
from evalspark.core.result import Result
from evalspark.core.table import ArrowTable
from evalspark.inference.differences import Measured
from evalspark.inference.episodes import Shift
from evalspark.inference.jackknife import slice_positions, stored_uncertainty
from evalspark.inference.level_model import Series
from evalspark.inference.level_shifts import FEWEST_PERIODS, find_level_shifts
from evalspark.inference.multiplicity import LEVEL
from evalspark.inference.period_noise import sampling_variances
from evalspark.render import formats as f
from evalspark.render.data import Slice
from evalspark.report.timeline import Timeline

TASK_NAME = "shifts"
SHIFTS = schemas.columns(
    "metric:text kind:text since:text until:text before after change ci_low ci_high p_value "
    "ongoing:flag worse:flag rank:int"
)
SERIES = schemas.columns("metric:text period:text value ci_low ci_high level")
_GONE_AFTER = 7  # periods without a value, unless the slice has had longer gaps
_MOST_KEPT_VALUES = 200_000
_REGULAR = 0.9  # the share of the periods in which a slice must have a value, to be missed


@dataclass
class _Track:
    """One metric of one model and slice: its rows in the timeline, and what the search found."""

    owner: int
    metric: Metric
    rows: np.ndarray
    series: Series
    shifts: Sequence[Shift] = ()
    levels: np.ndarray | None = None

    def is_missed(self, periods: int) -> bool:
        """Whether it used to have a value in nearly every period, and has just ceased to."""
        filled = self.series.periods
        if len(filled) < max(_REGULAR * (filled[-1] + 1 - filled[0]), FEWEST_PERIODS):
            return False
        return bool(np.diff(filled).max() <= periods - 1 - filled[-1] <= _GONE_AFTER)


def search(
    timeline: Timeline,
    metrics: Sequence[str],
    declared: Mapping[str, Metric],
    min_change: float = 0.0,
    level: float = LEVEL,
    known_dates: Collection[str] = (),
) -> Result:
    """The tables `shifts`, `series` and `metrics`.

    level: the chance of any false alarm.
    known_dates: the periods in which an earlier search found steps.
    """
    rows, task = timeline.tables["metrics"], registry.find(TASK_NAME)
    assert task is not None
    settings = {
        "metric": list(metrics),
        "min_change": min_change,
        "source_task": timeline.info.task,
        "definitions": timeline.info.settings.get("metrics"),
        "timezone": timeline.info.settings.get("timezone"),
        "unit": timeline.unit,
        "periods": list(timeline.periods),
    }
    info = replace(timeline.info, task=TASK_NAME, settings=settings, evaluations=(), kernel=None)
    info = replace(info, by_columns=task.by_columns(info), route=None, route_reason=None)
    keys, owners = split_slices(rows, rows.column_names[: 2 + len(info.by_columns)])
    keys = keys.rename_columns(["model", "slice", *info.by_columns.values()])

    tracks = _tracks(timeline, owners, [named(declared, m) or Metric(m, "") for m in metrics])
    searched = [track for track in tracks if len(track.rows) >= FEWEST_PERIODS]
    calendar, dates = timeline.calendar, set(map(timeline.periods.index, known_dates))
    for name in metrics:
        if alike := [track for track in searched if track.metric.name == name]:
            outcomes = find_level_shifts(
                [track.series for track in alike],
                calendar,
                searched=len(searched),
                level=level,
                better=_better(alike[0].metric),
                min_change=min_change,
                known_dates=dates,
            )
            for track, outcome in zip(alike, outcomes, strict=True):
                track.shifts, track.levels = outcome
                dates |= {shift.since for shift in track.shifts if shift.kind == "step"}

    shifts = _shift_rows(searched, timeline.periods, metrics)
    is_count = np.asarray(pc.equal(rows["metric"], "rows"))
    sizes = np.bincount(owners, np.nan_to_num(numbers(rows, "value")) * is_count, len(keys))
    tables = {
        "metrics": _metrics_table(keys, sizes, searched, shifts, len(timeline.periods)),
        "shifts": _keyed_rows(keys, shifts, SHIFTS),
        "series": _series_table(keys, tracks, timeline),
    }
    result = Result(info, {name: ArrowTable(table) for name, table in tables.items()})
    return result.with_settings({}, _warnings(result, keys, tracks, timeline))


def _better(metric: Metric) -> int:
    return {"higher": 1, "lower": -1, None: 0}[metric.better]


def _tracks(timeline: Timeline, owners: np.ndarray, metrics: Sequence[Metric]) -> list[_Track]:
    rows, tracks = timeline.tables["metrics"], []
    measured, periods = Measured.of(rows), numbers(rows, PERIOD)
    names = rows.column_names[: rows.column_names.index(PERIOD) + 1]
    counts = rows.filter(pc.equal(rows["metric"], "rows"))
    sizes = np.append(numbers(counts, "value"), 1.0)[slice_positions(rows, counts.select(names))]
    jackknife = timeline.tables.get("jackknife")
    if jackknife is not None:
        deviations = stored_uncertainty(jackknife).deviations
        spreads = slice_positions(rows, jackknife.select([*names, "metric"]))
    for metric in metrics:
        is_value = np.asarray(pc.equal(rows["metric"], metric.name)) & np.isfinite(measured.value)
        (places,) = np.nonzero(is_value)
        for members in group_members(owners[places]):
            chosen = places[members][np.argsort(periods[places[members]])]
            values = Measured(*(column[chosen] for column in measured))
            variances = sampling_variances(values, sizes[chosen])
            if metric.shown_as == "count":  # it has no interval, but varies at least as Poisson's
                variances = np.maximum(values.value, 1.0) * (values.value % 1 == 0).all()
            series = Series(periods[chosen], values, variances, sizes[chosen])
            if jackknife is not None and (spreads[chosen] >= 0).all():
                series = series._replace(jackknives=deviations[spreads[chosen]])
            tracks.append(_Track(int(owners[chosen[0]]), metric, chosen, series))
    return tracks


def _shift_rows(
    tracks: Sequence[_Track], ids: Sequence[str], metrics: Sequence[str]
) -> list[dict[str, Any]]:
    """Worst first. For a metric with no better direction, any shift is for the worse."""
    rows = []
    for track in tracks:
        periods = track.series.periods
        is_gone = len(ids) - 1 - periods[-1] >= max(_GONE_AFTER, np.diff(periods).max())
        for shift in track.shifts:
            until = periods[-1] if shift.until is None and is_gone else shift.until
            row = {
                **vars(shift),
                "owner": track.owner,
                "metric": track.metric.name,
                "since": ids[shift.since],
                "until": None if until is None else ids[until],
                "change": shift.change,
                "ongoing": until is None,
                "worse": shift.change * _better(track.metric) <= 0,
            }
            rows.append(row)

    def badness(row: Mapping[str, Any]) -> tuple[bool, bool, int, float]:
        return row["worse"], row["ongoing"], -metrics.index(row["metric"]), abs(row["change"])

    rows.sort(key=badness, reverse=True)
    return [{"rank": rank, **row} for rank, row in enumerate(rows, 1)]


def _keyed_rows(keys: pa.Table, rows: Sequence[Mapping[str, Any]], columns: pa.Schema) -> pa.Table:
    owners = np.array([row["owner"] for row in rows], np.int64)
    return keyed(keys, owners, columns, {n: [row.get(n) for row in rows] for n in columns.names})


def _metrics_table(
    keys: pa.Table,
    sizes: np.ndarray,
    searched: Sequence[_Track],
    shifts: Sequence[Mapping[str, Any]],
    periods: int,
) -> pa.Table:
    """A model's overall row counts what was found in any of its slices too."""
    models = group_numbers(keys.select(["model"]))
    is_overall = np.asarray(pc.equal(keys["slice"], OVERALL))

    def counted(owners: Sequence[int]) -> np.ndarray:
        counts = np.bincount(np.array(owners, np.int64), minlength=len(keys))
        return np.where(is_overall, np.bincount(models, counts)[models], counts) * 1.0

    values = {
        "rows": sizes,
        "ongoing_shifts": counted([s["owner"] for s in shifts if s["worse"] and s["ongoing"]]),
        "total_shifts": counted([shift["owner"] for shift in shifts]),
        "searched_series": counted([track.owner for track in searched]),
        "vanished_series": counted([each.owner for each in searched if each.is_missed(periods)]),
    }
    rows = []
    for owner in range(len(keys)):
        for name, value in values.items():
            row = {"owner": owner, "metric": name, "value": value[owner], "error_bound": 0.0}
            if name.endswith("_shifts") and not values["searched_series"][owner]:
                row["note"] = f"not searched: fewer than {FEWEST_PERIODS} periods have a value"
                # A young history or a new slice is no fault. A history with nothing to read is.
                if is_overall[owner] and periods >= FEWEST_PERIODS and not searched:
                    row["value"] = row["error_bound"] = None
            rows.append(row)
    return _keyed_rows(keys, rows, schemas.METRICS)


def _series_table(keys: pa.Table, tracks: Sequence[_Track], timeline: Timeline) -> pa.Table:
    """Of a long history, only the values of all rows and of the slices that shifted."""
    if sum(len(track.rows) for track in tracks) > _MOST_KEPT_VALUES:
        slices = keys["slice"].to_pylist()
        tracks = [track for track in tracks if track.shifts or slices[track.owner] == OVERALL]
    places, owners, levels = [np.empty(0, np.int64)], [np.empty(0, np.int64)], [np.empty(0)]
    for track in tracks:
        places.append(track.rows)
        owners.append(np.full(len(track.rows), track.owner))
        levels.append(np.full(len(track.rows), np.nan) if track.levels is None else track.levels)
    rows = timeline.tables["metrics"].take(np.concatenate(places))
    values = {name: rows[name] for name in ("metric", "value", "ci_low", "ci_high")}
    values[PERIOD] = pc.take(pa.array(timeline.periods, pa.string()), rows[PERIOD])
    return keyed(keys, np.concatenate(owners), SERIES, values | {"level": np.concatenate(levels)})


def _warnings(
    result: Result, keys: pa.Table, tracks: Sequence[_Track], timeline: Timeline
) -> list[str]:
    count, unit, warnings = len(timeline.periods), timeline.unit, []
    if count < FEWEST_PERIODS:
        return [
            f"Nothing was searched for shifts: it takes {f.plural(FEWEST_PERIODS, unit)} to tell "
            f"how healthy ones vary, and the history has {count}."
        ]
    searched = Counter(track.metric.name for track in tracks if track.levels is not None)
    for metric in result.info.settings["metric"]:
        if not searched[metric]:
            warnings.append(
                f"{metric} was not searched: it has a value in fewer than {FEWEST_PERIODS} {unit}s."
            )
    missed = {}
    for track in tracks:
        if track.is_missed(count):
            (key,) = keys.slice(track.owner, 1).to_pylist()
            whose = f" of {key['model']}" if len(result.info.models) > 1 else ""
            missed[track.owner] = f.printable(f"{Slice.of(result.info, key).label}{whose}")
    if missed:
        warnings.append(
            f"The latest {unit} has no value where the {unit}s before it had, which no test can "
            f"see. Check whether rows or labels are missing: {f.listed(list(missed.values()), 5)}."
        )
    return warnings
