"""What the page, the plots and the summary of a drift report show."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from evalspark.core.categories import EACH_MODEL
from evalspark.inference.shift import PSI_ACT, PSI_WATCH
from evalspark.render import formats as f
from evalspark.render import marks
from evalspark.render.charts import blank, metric_axis
from evalspark.render.data import Row, View
from evalspark.render.findings import undefined
from evalspark.render.marks import ALARM, BLUE, Chart, Figure, Mark
from evalspark.render.moves import what_moved
from evalspark.render.outline import Finding, Outline, Overview, Plot, SectionPlan, TrendPlan, names
from evalspark.render.psi import (
    BAND_COLUMNS,
    BAND_SHARES,
    RULE_OF_THUMB,
    both_samples,
    has_shifted,
    is_undecided,
    shift_chart,
    shift_verdict,
    shifted_slices,
)
from evalspark.render.shifted_periods import shifted_periods
from evalspark.render.tables import Column, DisplayTable, name, plain, table_of
from evalspark.tasks.drift.category_bands import MOSTLY_UNSEEN
from evalspark.tasks.drift.number_bands import TOO_FEW

_NOTABLE_SHARE = 0.01
_NO_REFERENCE = Finding(
    "There is no reference to compare with.", "This report can be the reference of later ones."
)
_MOST_BANDS = 50
_MOST_DESCRIBED = 5


def ranked_columns(view: View, metric: str = "psi") -> list[View]:
    """Every column on this slice, the highest first."""
    return sorted(
        view.peers(),
        key=lambda column: (column.value(metric) is None, -(column.value(metric) or 0)),
    )


def labelled_bands(view: View) -> list[Row]:
    """The rows of the table `drift`, each with a `label` that says what the band holds."""
    rows = view.rows("drift")
    ranges = [row for row in rows if row["holds"] == "range"]
    edges = {row[end]: _value_at(row[end]) for row in ranges for end in ("lower", "upper")}
    write = f.scores(edges.values())

    def span(lower: float, upper: float) -> str:
        low, high = edges[lower], edges[upper]
        start = f"above {write(low)}" if low < lower else write(low)
        end = write(high) if high < upper else f"under {write(high)}"
        if lower == -math.inf:
            if upper == math.inf:
                return "any number"
            return f"up to {end}" if high < upper else end
        if upper == math.inf:
            return start if low < lower else f"{start} and up"
        return start if low == high else f"{start} to {end}"

    def label(row: Row) -> str:
        if row["holds"] == "range":
            return span(row["lower"], row["upper"])
        if row["category"] is not None:
            return f.value_text(row["category"])
        words = {
            "category": f"unnamed category {row['band']}",
            "other": "rare categories",
            "unseen": "unseen categories",
            "vanished": "vanished categories",
            "ids": "any id",
            "hashed": f"group {row['band']}",
        }
        return f"({words.get(row['holds'], row['holds'])})"

    return [{**row, "label": label(row)} for row in rows]


def most_moved(rows: list[Row], most: int) -> list[Row]:
    """The bands that add most to the PSI, or else the largest, in their own order."""
    first = sorted(rows, key=lambda row: (-(row["psi"] or 0), -row["count"]))[:most]
    bands = {row["band"] for row in first}
    return [row for row in rows if row["band"] in bands]


def _value_at(edge: float) -> float:
    """The number to print for a band's edge.

    An edge that is the next float after a short number, such as 0.5, is printed as that number.
    """
    if not math.isfinite(edge):
        return edge
    kinds: list[Any] = [np.float64]
    with np.errstate(over="ignore"):
        if float(np.float32(edge)) == edge:
            kinds.append(np.float32)
    for kind in kinds:
        before = np.nextafter(kind(edge), kind(-np.inf))
        if len(str(before)) + 2 < len(str(kind(edge))) or (before == 0):
            return min(float(before), float(str(before)))
    return edge


def overview(view: View) -> list[Finding]:
    if not view.settings["has_reference"]:
        return [_NO_REFERENCE]
    views = ranked_columns(view)
    shifted = [column for column in views if has_shifted(column)]
    in_slices = _shifted_in_slices(view) - {column.model for column in shifted}
    rule = f"That is on {both_samples(view)}. {RULE_OF_THUMB}"
    if "shifted" in view.estimates:
        rule += " A column counts as shifted only if chance cannot explain it either."
    if shifted:
        lead = f"{len(shifted):,} of {f.plural(len(views), 'column')} shifted:"
        which = f.listed([f"{column.name} (PSI {column['psi'].text})" for column in shifted], 4)
        summary = Finding(lead, f"{which}. {rule}", alarming=True)
    else:
        highest = f"The highest PSI is {views[0]['psi'].text}, of {views[0].name}."
        but = " overall, but some slices have" if in_slices else ""
        summary = Finding(f"No column has clearly shifted{but}.", f"{highest} {rule}", bool(but))
    moves = {column.model: _moved(column) for column in shifted[:_MOST_DESCRIBED]}
    lists = {
        "There are too few rows to tell in": [v for v in views if is_undecided(v)],
        "Only some slices shifted in": [v for v in views if v.model in in_slices],
        "The share of missing values changed in": [
            v for v in views if _missing_untold(v, moves.get(v.model))
        ],
        "There are new categories in": [v for v in views if v.value("new_categories")],
        "Categories vanished from": [v for v in views if v.value("vanished_categories")],
        "There are values outside the reference's in": [v for v in views if _has_unseen(v)],
        "Taken for ids:": [v for v in views if v.model in view.settings["ids"]],
    }
    texts = {lead: f.listed([v.name for v in group]) for lead, group in lists.items() if group}
    told = [Finding(moved.lead) for moved in moves.values() if moved]
    return [summary, *told, *(Finding(lead, f"{text}.") for lead, text in texts.items())]


def _moved(view: View) -> Finding | None:
    return what_moved(view, labelled_bands(view), "profile", ("lowest", "highest"))


def findings(view: View) -> Iterator[Finding | None]:
    psi, rows = view["psi"], labelled_bands(view)
    if psi.value is None:
        yield undefined("Drift", psi) if view.settings["has_reference"] else None
        return
    verdict, note = shift_verdict(view, view.name), view["new_categories"].note
    detail = f"{verdict.detail} Note: {note}." if note else verdict.detail
    is_unknown = note == TOO_FEW and not verdict.alarming
    lead = f"{view.name} has too few rows to tell." if is_unknown else verdict.lead
    yield Finding(lead, detail, verdict.alarming)
    yield (moved := _moved(view) if has_shifted(view) else None)
    if _missing_untold(view, moved):
        before, now = view["reference_missing_share"].text, view["missing_share"].text
        yield Finding(f"Missing values went from {before} to {now}.")
    for note in ("new", "vanished"):
        noted = [row for row in rows if row["holds"] == "category" and row["note"] == note]
        texts = [f.shorten(row["label"], 40) for row in noted if row["category"] is not None]
        if unnamed := len(noted) - len(texts):
            texts.append(f"{unnamed:,} with too few rows to name")
        if texts:
            yield Finding(f"{note.capitalize()} categories:", f"{f.listed(texts)}.")
    if _has_unseen(view):
        yield Finding(f"{view['unseen_share'].text} lie outside the reference's values.")


def _shifted_in_slices(view: View) -> set[str]:
    """The columns with any slice that shifted."""
    if view.slice.columns or not view.info.slicings:
        return set()
    rows = view.content.tables["metrics"].where({"metric": "shifted", "value": 1.0}).collect()
    return set(rows["model"].to_pylist())


def _sample_size(view: View, side: str = "") -> float:
    """The independent units of the new rows, or with "reference_" those of the reference."""
    sizes = (
        view.value(name) for name in (f"{side}clusters", f"effective_{side}rows", f"{side}rows")
    )
    return min(filter(None, sizes), default=1)


def _has_unseen(view: View) -> bool:
    """Whether more rows lie outside the reference's values than the few that any sample has."""
    by_chance = 10 / _sample_size(view, "reference_") + 3 / _sample_size(view)
    if view["new_categories"].note == MOSTLY_UNSEEN:
        return True
    is_numeric = view.value("ks") is not None
    return is_numeric and (view.value("unseen_share") or 0) >= max(_NOTABLE_SHARE, by_chance)


def _missing_untold(view: View, moved: Finding | None) -> bool:
    return _missing_changed(view) and not (moved and moved.topic == "missing")


def _missing_changed(view: View) -> bool:
    """By four standard errors, since many columns are looked at. A cluster counts as one row."""
    before, now = view.value("reference_missing_share"), view.value("missing_share")
    if before is None or now is None:
        return False
    sizes = 1 / _sample_size(view) + 1 / _sample_size(view, "reference_")
    middle = (before + now) / 2
    return abs(now - before) >= max(_NOTABLE_SHARE, 4 * math.sqrt(middle * (1 - middle) * sizes))


def columns_chart(view: View, metric: str = "psi", most: int = 20) -> Figure:
    title = f"{view.words(view.checked_metric(metric)).title} by column"
    columns = [each for each in ranked_columns(view, metric) if each.value(metric) is not None]
    if not (highest := columns[:most]):
        return blank(title, view, metric)
    values, at = np.array([column.value(metric) for column in highest]), -np.arange(len(highest))
    y = marks.row_axis([column.name for column in highest])
    low, high = 0 * values, values
    if any(column[metric].interval for column in highest):
        ends = np.array(
            [(column[metric].ci_low, column[metric].ci_high) for column in highest], float
        )
        low, high = np.where(np.isnan(ends), values[:, None], ends).T
        title += ", with 95% intervals"
    layers: list[Mark] = [marks.segments(low, at, high, at, BLUE)]
    layers.append(marks.Dots(values, at, "", BLUE))
    limits = [PSI_WATCH, PSI_ACT] if metric == "psi" else []
    if limits:
        layers.append(marks.upright(PSI_WATCH, y, f"Watch ({PSI_WATCH})", "dotted"))
        layers.append(marks.upright(PSI_ACT, y, f"Act ({PSI_ACT})", "dashed", ALARM))
    if len(columns) > len(highest):
        title += f": the highest {len(highest)} of {len(columns):,}"
    return Chart(title, metric_axis(view.words(metric), 0, high, limits), y, layers, wide=True)


def drift_chart(view: View, most: int = 25) -> Figure:
    every = labelled_bands(view)
    rows, title = most_moved(every, most), "Now and in the reference"
    if len(rows) < len(every):
        title += f": {len(rows)} of {len(every):,} bands"
    caption = "The longer a stroke, the more that band has grown or shrunk."
    psi = None if view.value("psi") is None else view["psi"].text
    return shift_chart(rows, psi, title, caption, BLUE)


def columns_table(view: View) -> DisplayTable | None:
    views = ranked_columns(view)
    metrics = names(
        "psi adjusted_p_value js_distance ks reference_missing_share missing_share unseen_share"
    )
    metrics = tuple(metric for metric in metrics if metric in view.estimates)
    rows = [
        {
            "column": column.model,
            **{m: column[m].text for m in metrics},
            "psi": column["psi"].with_interval,
        }
        for column in views
    ]
    figures: list[Column] = [(view.words(metric).title, metric, str) for metric in metrics]
    note = "Unseen rows lie in new categories or outside the reference's values."
    title = "The columns, highest PSI first"
    if not view.settings["has_reference"]:
        title, note = "The columns", ""
    shifted = [at for at, column in enumerate(views) if has_shifted(column)]
    return table_of(title, rows, [("Column", "column", name), *figures], note, shifted)


def bands_table(view: View) -> DisplayTable | None:
    every = labelled_bands(view)
    rows, note = most_moved(every, _MOST_BANDS), ""
    if len(rows) < len(every):
        note = f"The {len(rows)} of {len(every):,} bands that add most; "
        note += "the drift table has them all."
    return table_of(
        "Bands", rows, [("Band", "label", plain), *BAND_COLUMNS], note, deciding=BAND_SHARES
    )


OUTLINE = Outline(
    "Drift",
    main_metrics=names("psi adjusted_p_value shifted js_distance ks missing_share"),
    slice_metrics=names("psi adjusted_p_value shifted js_distance ks missing_share"),
    tiles=names("psi js_distance ks missing_share"),
    heading=lambda info: (
        f.plural(len(info.models), "column")
        + (" against the reference" if info.settings["has_reference"] else ", as a reference")
    ),
    overview=Overview("column", overview, ("columns", columns_table)),
    findings=(findings, shifted_slices),
    plots={
        "columns": Plot(columns_chart, "metrics", "all"),
        "drift": Plot(drift_chart, "drift"),
    },
    sections=(SectionPlan("Where has the column moved?", ("drift", bands_table)),),
    shared_tables=(columns_table,),
    slices_title="Slice by slice",
    worst_slice=None,
    over_time=shifted_periods(_moved),
    trends=TrendPlan(names("psi missing_share"), from_zero=names("psi missing_share")),
    table_order={"drift": ("band",)},
    category_columns={"drift": {"category": EACH_MODEL}},
)
