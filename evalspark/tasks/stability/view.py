"""What the page, the plot and the summary of a stability report show."""

from dataclasses import replace

from evalspark.core.info import PERIOD, slicing_name
from evalspark.core.schemas import VANISHED
from evalspark.render import formats as f
from evalspark.render.charts import blank, by_slice
from evalspark.render.data import Row, Slice, View
from evalspark.render.findings import undefined
from evalspark.render.marks import Figure
from evalspark.render.moves import what_moved
from evalspark.render.outline import Answer, Finding, Outline, Plot, SectionPlan, TrendPlan, names
from evalspark.render.psi import (
    BAND_COLUMNS,
    BAND_SHARES,
    RULE_OF_THUMB,
    has_shifted,
    shift_chart,
    shift_verdict,
    shifted_slices,
)
from evalspark.render.shifted_periods import shifted_periods
from evalspark.render.tables import Column, DisplayTable, plain, table_of
from evalspark.render.words import expanded

_MOST_NAMED = 3
_ASSUMPTION = "That holds if each score still means what it did, which only labels can show."
_EXPECTED = names(
    "expected_roc_auc expected_average_precision expected_prevalence expected_log_loss "
    "expected_selection_rate expected_precision expected_recall expected_profit "
    "expected_precision@* expected_recall@* expected_profit@*"
)


def _bands(view: View) -> list[Row]:
    """The rows of the table `stability`, each with a `label` that spells out its two ends."""
    rows = view.rows("stability")
    write = f.scores(row[end] for row in rows for end in ("lower", "upper"))
    return [{**row, "label": f.span(row["lower"], row["upper"], write)} for row in rows]


def findings(view: View) -> list[Finding | None]:
    psi = view["psi"]
    if psi.value is None:
        return [undefined("Stability", psi)]
    verdict = shift_verdict(view, "The scores", is_plural=True)
    summary = Answer(verdict.lead, f"{verdict.detail} {RULE_OF_THUMB}", verdict.alarming)
    moved = _moved(view) if has_shifted(view) else None
    return [summary, moved and Answer(moved.lead, moved.detail)]


def _moved(view: View) -> Finding | None:
    return what_moved(view, _bands(view), "buckets", ("min_score", "max_score"))


def vanished_slices(view: View) -> list[Finding]:
    """The largest first. Periods are named only if no slice is missing from all of them."""
    if view.slice.columns or not view.info.slicings:
        return []
    wanted = {"model": view.model, "metric": "reference_rows", "note": VANISHED}
    table = view.content.tables["metrics"].where(wanted)
    timeless = [slicing_name(columns) for columns in view.info.slicings if PERIOD not in columns]
    if (throughout := table.where({"slice": timeless})).count():
        table = throughout
    if not (count := table.count()):
        return []
    ties = [(name, "ascending") for name in ("slice", *view.info.by_columns.values())]
    rows = table.first([("value", "descending"), *ties], _MOST_NAMED).to_pylist()
    listed = "; ".join(
        f"{Slice.of(view.info, row).label}, with {f.plural(row['value'], 'row')} in the reference"
        for row in rows
    )
    more = f"; and {count - len(rows):,} more" if count > len(rows) else ""
    unlikely = {"model": view.model, "metric": "shifted", "value": 1.0, "note": VANISHED}
    is_alarming = view.content.tables["metrics"].where(unlikely).count() > 0
    chance = "" if is_alarming else " Slices as small as that can be absent by chance."
    return [
        Finding(f"{f.plural(count, 'slice')} vanished:", f"{listed}{more}.{chance}", is_alarming)
    ]


def expected_auc(view: View) -> list[Finding]:
    auc, change = view["expected_roc_auc"], view["expected_roc_auc_change"]
    if auc.value is None:
        return [Finding("No AUC can be expected.", f"The reason: {auc.note}.")] if auc.note else []
    lead = f"The expected AUC is {auc.with_interval}"
    # One slice among many lies outside its interval by chance too often for a verdict.
    if change.excludes(0) and not view.slice.columns:
        lead += f", {'lower' if (change.value or 0) < 0 else 'higher'} than the reference's"
    change = replace(change, words=replace(change.words, write=change.words.signed))
    detail = f"The difference from the reference is {change.with_uncertainty}. {_ASSUMPTION}"
    return [Finding(f"{lead}.", detail + (f" Mind that {auc.note}." if auc.note else ""))]


def condition(view: View, metric: str) -> str:
    """The threshold at which an expected metric holds."""
    declared = view.content.declared.get(metric)
    threshold = (view.settings.get("threshold") or {}).get(view.model)
    if declared is None or not declared.cut_by or threshold is None:
        return ""
    return f"at score {'<=' if view.lowest_first else '>='} {threshold:g}"


def expected_table(view: View) -> DisplayTable | None:
    metrics = expanded(_EXPECTED, view.estimates.keys())
    rows = [view[metric] for metric in metrics if view.value(metric) is not None]
    columns: list[Column] = [
        ("Metric", lambda e: f"{e.words.title} {condition(view, e.words.name)}".strip(), plain),
        ("Value", lambda estimate: estimate.text, str),
        ("95% interval", lambda estimate: estimate.interval, str),
    ]
    return table_of("Expected metrics", rows, columns, _ASSUMPTION)


def expected_by_slice(view: View) -> list[Figure]:
    if view.slice.columns or view.value("expected_roc_auc") is None:
        return []
    return [by_slice(view, "expected_roc_auc", (columns,)) for columns in view.info.slicings]


def stability_chart(view: View) -> Figure:
    title, bands = "Scores now and in the reference", _bands(view)
    if not bands:
        return blank(title, view, "psi")
    caption = "The longer a stroke, the more that band of scores has grown or shrunk."
    return shift_chart(bands, view["psi"].text, title, caption, view.colour)


def bands_table(view: View) -> DisplayTable | None:
    return table_of(
        "Score bands",
        _bands(view),
        [("Score", "label", plain), *BAND_COLUMNS],
        deciding=BAND_SHARES,
    )


OUTLINE = Outline(
    "Score stability",
    main_metrics=names(
        "psi adjusted_p_value shifted expected_roc_auc expected_precision expected_recall"
    ),
    slice_metrics=("psi", "adjusted_p_value", "shifted", "expected_roc_auc"),
    tiles=("psi", "expected_roc_auc", "rows"),
    condition=condition,
    heading="{models} against the reference",
    findings=(findings, shifted_slices, vanished_slices, expected_auc),
    plots={"stability": Plot(stability_chart, "stability")},
    sections=(
        SectionPlan("Where have the scores moved?", ("stability", bands_table)),
        SectionPlan("What to expect once the labels arrive", (expected_table, expected_by_slice)),
    ),
    text_tables=(bands_table,),
    slices_title="Slice by slice",
    worst_slice=None,
    over_time=shifted_periods(_moved),
    trends=TrendPlan(("psi", "expected_roc_auc"), from_zero=("psi",)),
    table_order={"stability": ("lower",)},
)
