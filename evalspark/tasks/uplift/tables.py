"""From buckets to an uplift report's tables and warnings, for an evaluation or a merge."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from evalspark.core import schemas
from evalspark.core.arrays import between, ignore_float_errors, pick, with_columns
from evalspark.core.buckets import compacted
from evalspark.core.clusters import grouped_name
from evalspark.core.keys import keyed, split_slices
from evalspark.core.sorted_buckets import SLACK, SortedBuckets
from evalspark.core.table import Table
from evalspark.engines.state import State
from evalspark.inference.grouped_buckets import with_groups
from evalspark.inference.influence import Cut, Sample
from evalspark.inference.intervals import effective_rows
from evalspark.inference.jackknife import JACKKNIFE, ONE_GROUP_DECIDES, TOO_FEW_CLUSTERS, Jackknife
from evalspark.inference.metrics_table import metric_tables, overall_rows
from evalspark.task import Finished, States, Stored, Wanted, with_groups_of
from evalspark.tasks.uplift import curves, influences, variances
from evalspark.tasks.uplift.balance import UNBALANCED
from evalspark.tasks.uplift.metrics import METRICS, NEVER_VARY, NO_ARM, UpliftStatistics
from evalspark.tasks.uplift.state import ARMS, UpliftSettings, uplift_state

_SURE_Z = 4
_LEAST_EFFICIENCY = 0.1
_FEWEST_FOR_BAND = 9.5  # effective rows in each arm
_GROUP_SUMS = ("weight", "size", "responses", "size_v", "responses_v")

UPLIFT = {
    "metrics": schemas.METRICS,
    "qini_curve": schemas.columns(
        "depth threshold contacts qini uplift profit qini_ci_low qini_ci_high uplift_ci_low "
        "uplift_ci_high profit_ci_low profit_ci_high next_score"
    ),
    "uplift": schemas.columns(
        "group:int depth min_score max_score treated controls treated_response_rate "
        "control_response_rate uplift ci_low ci_high note:text"
    ),
}


def finish(states: States, stored: Stored, wanted: Wanted) -> Finished:
    buckets = states["buckets"]
    ranked = with_groups_of(states, "buckets", states.get("ranked"))
    grouped = states.get(grouped_name("buckets"))
    settings = UpliftSettings.from_json(stored, buckets.keys.info.models)
    schema = uplift_state(settings)

    def store(table: pa.Table, names: list[str]) -> dict[str, pa.Table]:
        return {"buckets": compacted(table, names, [f"{arm}_weight" for arm in ARMS], schema)}

    def both(table: pa.Table, names: list[str]) -> dict[str, pa.Table]:
        return {**_reduce(table, names, settings), **store(table, names)}

    columns = {"buckets": schema.columns}
    outputs = UPLIFT | ({"jackknife": JACKKNIFE} if grouped else {})
    if ranked is buckets:
        tables = buckets.tables(both, outputs | columns)
    else:
        tables = ranked.tables(partial(_reduce, settings=settings), outputs)
        tables |= buckets.tables(store, columns)
    sums = [f"{arm}_{name}" for arm in ARMS for name in ("weight", "weight_w", "size", "size_v")]
    warnings = [*_of_the_arms(buckets.overall(dict.fromkeys(sums, "sum"))[0], stored, grouped)]
    for model in buckets.keys.info.models:
        warnings += _of_the_model(tables["metrics"], model, stored["propensity"])
    if grouped or "ranked" in states:
        return Finished(tables, warnings)
    # Only the groups of clusters hold what pairs the models in a merge.
    return Finished(tables, warnings, {"baseline": None})


@ignore_float_errors
def _reduce(buckets: pa.Table, names: list[str], settings: UpliftSettings) -> dict[str, pa.Table]:
    parts: dict[str, list[pa.Table]] = defaultdict(list)
    batches = list(with_groups(buckets, names, settings.signs))
    while batches:  # each keeps its matrices, so let go of it once it is done
        ranked, groups = batches.pop(0)
        figures = UpliftStatistics(ranked, settings.profit, groups)
        jackknife = groups.jackknife if groups else None
        for name, table in metric_tables(ranked.keys, METRICS, figures, jackknife).items():
            parts[name].append(table)
        parts["qini_curve"].append(_curve(figures))
        parts["uplift"].append(_groups(figures.sample, settings.groups))
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}


def _curve(figures: UpliftStatistics) -> pa.Table:
    """Thresholds at even steps of depth, and the most profitable one."""
    ranked, at, steps = figures.ranked, figures.at, curves.curve_points(figures.ranked)
    keep = np.pad(curves.crossings(ranked, steps) | (ranked.size <= steps), ((0, 0), (1, 0)))
    profit = np.full(keep.shape, np.nan)
    if figures.profit_curve is not None:
        profit = figures.profit_curve.profit
        np.put_along_axis(keep, figures.profit_curve.best, True, axis=1)
    np.put_along_axis(keep, ranked.size, True, axis=1)
    owner, bucket = np.nonzero(keep[:, 1:] & ranked.real)
    shown = curves.Points(*(sums[owner, bucket + 1] for sums in at))
    known = np.where(shown.has_both_arms, 1.0, np.nan)
    values = {
        "depth": shown.weight / ranked.total("weight")[owner, 0],
        "threshold": ranked.worst[owner, bucket],
        "next_score": ranked.next_score(owner, bucket + 1),
        "contacts": shown.weight,
        "qini": known * curves.qini(shown) * curves.arm_scale(figures.totals, "treated")[owner, 0],
        "uplift": known * curves.uplift(shown),
        "profit": profit[owner, bucket + 1],
    }
    values |= _bands(figures, owner, bucket + 1, values)
    return keyed(ranked.keys, owner, UPLIFT["qini_curve"], values)


def _bands(
    figures: UpliftStatistics,
    owner: np.ndarray,
    point: np.ndarray,
    values: Mapping[str, np.ndarray],
) -> dict[str, np.ndarray]:
    """The intervals of the curves' `values` at these slices' points, each for its own threshold.

    The first rows of a list have none: too few of them show how the responses vary.
    """
    sample, ranked = figures.sample, figures.ranked
    place = np.arange(len(owner)) - np.searchsorted(owner, owner)
    points = np.zeros((len(ranked.keys), place.max(initial=0) + 1), np.int64)
    points[owner, place] = point
    has_rows, varies = np.ones(len(owner), bool), np.zeros(len(owner), bool)
    for arm in ARMS:
        size, squared, responses = (
            ranked.running(f"{arm}_{name}")[owner, point]
            for name in ("size", "size_v", "responses")
        )
        has_rows &= effective_rows(size, squared) > _FEWEST_FOR_BAND
        varies |= (responses > 0) & (responses < size * (1 - SLACK))
    by_curve = {"qini": influences.of_qini(sample, points)}
    by_curve["uplift"] = influences.of_uplift(sample, points)
    if figures.campaign:
        slopes = influences.profit_slopes(ranked, figures.campaign, points)
        by_curve["profit"] = influences.above(sample, slopes, Cut.at(points))
    bands = dict.fromkeys(("profit_ci_low", "profit_ci_high"), np.full(len(owner), np.nan))
    for name, influence in by_curve.items():
        lows, highs = influence.interval(0.0)
        value = np.where(has_rows & varies, values[name], np.nan)
        bands[f"{name}_ci_low"] = value + lows[owner, place]
        bands[f"{name}_ci_high"] = value + highs[owner, place]
    return bands


def group_ends(ranked: SortedBuckets, groups: int) -> np.ndarray:
    return np.arange(1, groups + 1) / groups * ranked.total("weight")


def _groups(sample: Sample, groups: int) -> pa.Table:
    """Equal shares of the list. A bucket on a cut is shared pro rata."""
    ranked = sample.buckets
    ends, total = group_ends(ranked, groups), ranked.total("weight")
    last = ranked.locate("weight", ends)
    first = ranked.locate("weight", np.hstack([0 * total, ends[:, :-1]]), side=1)
    missing = pick(ranked.running("weight"), last + 1) - ends
    share = np.where(missing > SLACK * total, 1 - missing / pick(ranked["weight"], last), 1.0)
    names = [f"{arm}_{name}" for arm in ARMS for name in _GROUP_SUMS]
    sums = {name: np.maximum(between(ranked[name], last, share), 0) for name in names}
    effect, low, high = variances.effect(sums)
    note = np.full(ends.shape, None)
    if sample.groups is not None:
        starts = Cut(*(np.hstack([0 * each[:, :1], each[:, :-1]]) for each in (last, share)))
        slopes = influences.effect_slopes(sums)
        to_end, to_start = (influences.above(sample, slopes, c) for c in (Cut(last, share), starts))
        uncertainty = (to_end - to_start).uncertainty()
        low, high = uncertainty.interval(effect, -1, 1)
        note[np.isnan(low)] = ONE_GROUP_DECIDES
        note[np.isnan(low) & (uncertainty.variance == 0)] = NEVER_VARY
        note[sample.groups.jackknife.has_too_few] = TOO_FEW_CLUSTERS
    for arm in ARMS:
        note[sums[f"{arm}_size"] == 0] = NO_ARM[arm]
    scores = pick(ranked.worst, last), pick(ranked.best, first)
    values = {
        "group": np.arange(1, groups + 1),
        "depth": np.arange(1, groups + 1) / groups,
        "min_score": np.minimum(*scores),
        "max_score": np.maximum(*scores),
        "treated": sums["treated_weight"],
        "controls": sums["control_weight"],
        **{f"{arm}_response_rate": variances.rate(sums, arm)[0] for arm in ARMS},
        "uplift": effect,
        "ci_low": low,
        "ci_high": high,
        "note": note,
    }
    return ranked.table(UPLIFT["uplift"], values)


def _of_the_arms(
    total: Mapping[str, float], stored: Stored, grouped: State | None
) -> Iterator[str]:
    if not (total["treated_size"] and total["control_size"]):
        yield (
            f"{'Every' if total['treated_size'] else 'No'} row is treated, so no effect can be "
            f"measured. Check the treatment column {stored['treatment']!r} and treated= "
            "(--treated), and keep both arms in the input."
        )
        return
    if (name := stored["propensity"]) is None:
        return
    # Each arm's inverse propensities add up to about the number of all rows.
    treated, control = total["treated_size"], total["control_size"]
    chance = math.sqrt(total["treated_size_v"] + total["control_size_v"])
    if grouped:
        errors = grouped.of_model(0).map(_error_of_size_gap, schemas.columns("error"))
        chance = errors.overall({"error": "sum"})[0]["error"]
    if abs(treated - control) > max(_SURE_Z * chance, 0.05 * max(treated, control)):
        yield (
            f"The propensity {name!r} does not fit the treatment: weighted by its inverse, the "
            f"treated stand for {treated:,.0f} rows and the controls for {control:,.0f}, where "
            "the two should agree. It must be each row's chance of being treated, in both arms."
        )
    for arm in ARMS:
        with_it = total[f"{arm}_size"] ** 2 / total[f"{arm}_size_v"]
        without = total[f"{arm}_weight"] ** 2 / total[f"{arm}_weight_w"]
        if with_it < _LEAST_EFFICIENCY * without:
            yield (
                f"The propensity {name!r} is so near {'0' if arm == 'treated' else '1'} in a few "
                f"{arm} rows that they outweigh the rest: the arm counts as {with_it:,.0f} rows "
                f"instead of {without:,.0f}. Clip it, or leave out the rows with extreme values."
            )


@ignore_float_errors
def _error_of_size_gap(grouped: pa.Table, names: list[str]) -> pa.Table:
    """The standard error of the gap between the arms' sizes; infinite with too few clusters."""
    keys, slices = split_slices(grouped, names)
    jackknife = Jackknife(keys, grouped, slices)
    gaps = jackknife.totals("treated_size") - jackknife.totals("control_size")
    variance = jackknife.of_totals(gaps).variance
    return with_columns(keys, error=np.where(np.isnan(variance), np.inf, np.sqrt(variance)))


def _of_the_model(metrics: Table, model: str, propensity: str | None) -> Iterator[str]:
    rows = {row["metric"]: row for row in overall_rows(metrics, model=model)}
    balance, autoc = rows["balance_p_value"]["value"], rows["autoc"]
    high = autoc["ci_high"]  # twice as far from the value is about four standard errors
    is_reversed = high is not None and 2 * high - autoc["value"] < 0
    if balance is not None and balance < UNBALANCED:
        fix = (
            "Pass each row's chance of being treated as propensity= (--propensity)."
            if propensity is None
            else f"The propensity {propensity!r} does not account for that: check it."
        )
        yield (
            f"The treated share varies with the score of {model!r} more than chance allows "
            f"(p < {UNBALANCED}), so the arms differ in more than the treatment, and the effects "
            f"may be biased. {fix}"
        )
    elif is_reversed:
        yield (
            f"The AUTOC of {model!r} is {autoc['value']:.3g}, clearly under 0: the treatment does "
            "least for the rows that it ranks first. Check treated= and positive=, and that "
            "direction= (--direction) says which scores mean a large effect."
        )
