"""The drift task: `drift`, its columns, and the course of its scans."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import numpy as np

from evalspark.core.arguments import spelled
from evalspark.core.arrays import stacked
from evalspark.core.errors import InputError, listing, unknown
from evalspark.driver import run
from evalspark.engines.opening import Scratch, Uses
from evalspark.engines.state import ArrowState
from evalspark.evaluation import EXACT_ROWS, Evaluation
from evalspark.inference.shift import independence_warnings
from evalspark.inputs.features import Feature, all_columns, features_in
from evalspark.inputs.rows import Rows
from evalspark.io.sources.cells import without_cell_values
from evalspark.report.report import Report, result_of
from evalspark.settings.setting import Options
from evalspark.task import States, Stored, Task
from evalspark.tasks.drift import states
from evalspark.tasks.drift.exact import Sides, ks_statistics, make_exact
from evalspark.tasks.drift.groups import PROFILE_GROUPS, REFERENCE_GROUPS
from evalspark.tasks.drift.metrics import METRICS
from evalspark.tasks.drift.profile import Profile
from evalspark.tasks.drift.reference import ReferenceRows, comparable, reading_options
from evalspark.tasks.drift.scans import Counted, Features, Scans
from evalspark.tasks.drift.settings import SETTINGS
from evalspark.tasks.drift.small_slices import without_small_slices
from evalspark.tasks.drift.tables import DRIFT, KS, finish, ks_table
from evalspark.tasks.drift.view import OUTLINE

MOST_PAIRS = 50_000
"""Of column and slice, by default. Their counts are compared in the driver's memory."""
SCANNED_COLUMNS = 250
"""At a time, since each has a histogram of thousands of buckets until it is compared."""
EXACT_NUMBERS = 2_000_000
"""Up to so many on a side, the scans that make `ks` exact are cheap enough for the default."""


def drift(
    df: Any,
    reference: Any = None,
    columns: str | Sequence[str] | None = None,
    *,
    categorical: str | Sequence[str] | None = None,
    ids: str | Sequence[str] | None = None,
    exact: bool | None = None,
    weight: str | None = None,
    frequency: Any = None,
    cluster: Any = None,
    by: str | Sequence[str] | Sequence[Sequence[str]] | None = None,
    time: Any = None,
    period: str | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    invalid: str = "error",
    empty_rows: str | None = None,
    max_slices: int | str | None = "auto",
    scratch: Scratch = None,
    engine: str | None = None,
    route: str = "auto",
) -> Report:
    """How far each column has moved from a reference.

    The report's `model` is the column's name. It holds no value that fewer than 10 rows share.

    >>> credit = es.load_credit()
    >>> report = es.drift(credit[credit.label == 1], credit, ["job", "logit"])
    >>> report.metric("psi", model="job") > 0.1
    True

    Args:
        reference: rows of any kind that `df` may be; or a drift report, fresh or stored, which
            stands for the rows that were its `df`. With None, the report only describes `df`,
            and can be the reference of later ones.
        columns: numbers, text or booleans. By default, all such columns that both sides have.
        categorical: columns of numbers that are codes, to be compared as categories.
        ids: columns of which only the missing share is compared. By default, whole numbers that
            hardly repeat, and are consecutive or named like `user_id`.
        exact: whether to scan both sides again until `ks` is exact. By default, only for all
            rows, and if they have at most two million values. A report as the reference leaves a
            bound.
        weight: sampling weights, which a reference of rows must have too. A report keeps its own.
        frequency: a reference of rows uses it too, if it has that column.
        cluster: likewise. A report keeps its own clusters, which may be on both sides.
        by: each slice is held against the same slice of the reference.
        time: each period is held against the whole reference, which needs no such column.
        invalid: only a bad `time` or `weight` is invalid. A missing value has a band of its own.
        empty_rows: "keep" or "skip" the rows of a CSV file that are bare separators. By default
            those among the data are refused, since they may be an outage.
        max_slices: "auto" is 50,000 divided by the number of columns. None lifts the limit.

    The other arguments are those of `evaluate_binary`.
    """
    return run(TASK, df, locals())


def _prepare(df: Any, options: Options) -> Options:
    """With the default columns, and with the reference's `profile` if it is a report."""
    reference, names, warnings = options["reference"], options["columns"], list[str]()
    old = Profile.stored(result_of(reference)) if isinstance(reference, Report) else None
    if names is None:
        others = Uses(
            numbers=[options["weight"], options["frequency"]],
            texts=options["by"],
            clusters=options["cluster"],
            time=options["time"],
        )
        names = all_columns(df, options["engine"], options["route"], others)
        if reference is not None:
            before = (
                old.columns if old else all_columns(reference, *reading_options(options), others)
            )
            names, warnings = _shared(names, [n for n in before if n not in others.roles.names])
    codes = list(options["categorical"])
    if old is not None:  # what the report has as categories, this side has as categories
        inherited = old.keys.info.settings["categorical"]
        codes += [name for name in names if spelled(name, inherited) in inherited]
    completed = {"columns": names, "categorical": codes, "profile": old, "warnings": warnings}
    return {**options, **completed, "columns_are_stated": options["columns"] is not None}


def _read(rows: Rows, options: Options) -> tuple[dict[str, Feature], list[str]]:
    codes, are_stated = options["categorical"], options["columns_are_stated"]
    features, left_out = features_in(rows.data, options["columns"], codes, are_stated, "column")
    rows.models = list(features)
    if options["max_slices"] == "auto":
        rows.max_slices = max(MOST_PAIRS // len(features), 1)
    return features, left_out


class _Columns(NamedTuple):
    """What is kept of some columns' scans. `ks` has a row of values and a row of bounds."""

    features: Features
    new: Profile
    old: Profile | None
    band_sums: Mapping[str, np.ndarray]
    ks: Mapping[str, np.ndarray]


def _count(evaluation: Evaluation, columns: tuple[dict[str, Feature], list[str]]) -> States:
    rows, options, (features, left_out) = evaluation.rows, evaluation.options, columns
    if options["ids"] is not None:
        evaluation.settings["stated_ids"] = sorted(_among(n, features) for n in options["ids"])
    evaluation.warnings += options["warnings"]
    scans, old = Scans(rows, options["max_slices"] == "auto"), options["profile"]
    with ExitStack() as cleanup:
        reference_rows = None
        if old is not None:
            old.require_slicings(scans.keys(features))
        elif options["reference"] is not None:
            reference_rows = ReferenceRows(rows, features, options, cleanup)
            features = {name: each for name, each in features.items() if reference_rows.has(name)}
            rows.models = list(features)
        parts = []
        for start in range(0, len(features), SCANNED_COLUMNS):
            some = {name: features[name] for name in rows.models[start : start + SCANNED_COLUMNS]}
            parts.append(_count_columns(scans, some, reference_rows, options))
        if reference_rows:
            evaluation.warnings += reference_rows.warnings
            old = Profile.joined(reference_rows.keys, [part.old for part in parts if part.old])
    evaluation.warnings += left_out
    return _states(evaluation, scans, parts, old)


def _count_columns(
    scans: Scans, features: Features, reference_rows: ReferenceRows | None, options: Options
) -> _Columns:
    before = reference_rows.counted(features) if reference_rows else None
    old = before.profile if before else options["profile"]
    features = {n: comparable(old, scans.rows.data, n, each) for n, each in features.items()}
    now = scans.counted(features, old)
    if old is None:
        return _Columns(features, now.profile, None, {}, {})
    sides, most = _sides(old, before, now), max(old.totals[0, 0], now.profile.totals[0, 0])
    is_small = most <= EXACT_ROWS and most * len(scans.rows.models) <= EXACT_NUMBERS
    if options["exact"] or (options["exact"] is None and is_small and reference_rows):
        old_scans = reference_rows.scans if reference_rows else None
        make_exact(sides, old_scans, scans, in_slices=bool(options["exact"]))
    return _Columns(features, now.profile, old, now.band_sums, ks_statistics(sides))


def _sides(old: Profile, before: Counted | None, now: Counted) -> dict[str, Sides]:
    places, sides = old.places_of(now.profile.keys, now.profile.slices), {}
    for name, histogram in now.histograms.items():
        old_name, ranges = old.spelling(name), [each.buckets for each in old.ranges(name)]
        counts = before.histograms.get(old_name, ranges) if before else ranges
        sides[name] = Sides(counts, old_name, histogram, places)
    return sides


def _states(
    evaluation: Evaluation, scans: Scans, parts: Sequence[_Columns], old: Profile | None
) -> States:
    """Also adds the findings to the settings."""
    features = {name: each for part in parts for name, each in part.features.items()}
    keys, options = scans.keys(features), evaluation.options
    new = Profile.joined(keys, [part.new for part in parts])
    reference, codes, tables = options["reference"], options["categorical"], new.tables()
    evaluation.settings |= {
        "has_reference": old is not None,
        "reference_run_id": reference.run_id if isinstance(reference, Report) else None,
        "categorical": [name for name in features if spelled(name, codes) in codes],
        "kinds": new.kinds,
        "id_columns": sorted(new.ids),
    }
    if old is not None:
        band_sums = {name: sums for part in parts for name, sums in part.band_sums.items()}
        schema = keys.inner(states.band_state(new.is_weighted).columns)
        bands = states.band_parts(band_sums, list(features), new.slices)
        tables |= {**old.reference_tables(keys, new.slices), "band_counts": stacked(bands, schema)}
        tables[KS] = ks_table(new, {name: ks for part in parts for name, ks in part.ks.items()})
        evaluation.settings |= {
            "reference_fingerprint": old.fingerprint(keys),
            "reference_weight": old.keys.info.settings["weight"],
            "reference_cluster": old.keys.info.settings.get("cluster"),
            "reference_kinds": {name: old.kinds[old.spelling(name)] for name in features},
            "reference_id_columns": [name for name in features if old.spelling(name) in old.ids],
        }
        evaluation.warnings += independence_warnings(evaluation.settings)
    engine = evaluation.rows.data.engine
    return {name: ArrowState(keys, engine, table) for name, table in tables.items()}


def _shared(now: list[str], before: list[str]) -> tuple[list[str], list[str]]:
    """The columns that both sides have, and warnings about the others."""
    both = [name for name in now if spelled(name, before) in before]
    if not both:
        raise InputError(
            f"The input has {listing(now, 10)}, and the reference {listing(before, 10)}. They "
            "share no column to compare."
        )
    alone = {
        "reference": [name for name in now if name not in both],
        "input": [name for name in before if spelled(name, both) not in both],
    }
    return both, [
        f"Not compared, as the {side} lacks them: {listing(names)}."
        for side, names in alone.items()
        if names
    ]


def _among(name: str, features: Mapping[str, Feature]) -> str:
    if (spelling := spelled(name, list(features))) not in features:
        raise unknown("compared column", name, features)
    return spelling


def _require_band_counts(settings: Stored) -> None:
    if settings["has_reference"] and settings.get("reference_id_columns") is None:
        raise InputError(
            "Cannot merge these runs: they were made before drift reports stored their counts in "
            "the reference's bands. Evaluate their rows again."
        )


TASK = Task(
    name="drift",
    settings=SETTINGS,
    metrics=METRICS,
    prepare=_prepare,
    read=_read,
    count=_count,
    anonymize=without_small_slices,
    finish=finish,
    states={
        "profile": lambda info: states.profile_state(bool(info.settings["weight"])),
        "reference_profile": lambda info: states.reference_state(
            bool(info.settings["reference_weight"])
        ),
        "band_counts": lambda info: states.band_state(bool(info.settings["weight"])),
        "profile_by_group": lambda info: PROFILE_GROUPS,
        "reference_profile_by_group": lambda info: REFERENCE_GROUPS,
    },
    reference_state="reference_profile",
    require_mergeable=_require_band_counts,
    tables=DRIFT,
    optional_tables=dict.fromkeys(["reference_profile", "band_counts"], "reference="),
    fails_if_undecided=True,
    reworded=without_cell_values,
    outline=OUTLINE,
)
