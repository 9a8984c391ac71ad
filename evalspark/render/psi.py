"""How reports of drift and of score stability show a population stability index and its bands.

Each band is a row with a `label` and the fields of `BAND_COLUMNS`.
"""

from collections.abc import Sequence

import numpy as np

from evalspark.inference.evidence import independent_units
from evalspark.inference.shift import PSI_ACT, PSI_WATCH
from evalspark.render import evidence, marks, slices
from evalspark.render import formats as f
from evalspark.render.data import Row, View, numbers
from evalspark.render.marks import Chart, Dots, Mark
from evalspark.render.outline import Finding
from evalspark.render.tables import Column, plain

RULE_OF_THUMB = (
    f"By the usual rule of thumb, a population stability index (PSI) under {PSI_WATCH} is stable "
    f"and {PSI_ACT} or more calls for action."
)
_TIMES_CHANCE = 3
_MOST_NAMED = 3
BAND_COLUMNS: list[Column] = [
    ("Reference", "reference_count", f.count),
    ("Now", "count", f.count),
    ("Reference share", "reference_share", f.percent),
    ("Share now", "share", f.percent),
    ("Part of PSI", "psi", lambda value: f.MISSING if value is None else f"{value:.4f}"),
    ("Note", "note", plain),
]
BAND_SHARES = ("Reference share", "Share now", "Part of PSI")


def has_shifted(view: View) -> bool:
    """The metric `shifted`. A stored run that is too old for it goes by the size alone."""
    if "shifted" in view.estimates:
        return bool(view.value("shifted"))
    chance = _TIMES_CHANCE * (view.value("psi_by_chance") or 0)
    return (view.value("psi") or 0) >= max(PSI_WATCH, chance)


def is_undecided(view: View) -> bool:
    """Whether it has not clearly shifted, and yet the rows do not rule out a large shift."""
    psi = view["psi"]
    may_be_large = (psi.value or 0) >= PSI_WATCH or (psi.ci_high or 0) >= PSI_ACT
    return not has_shifted(view) and (may_be_large or bool(evidence.too_few(view)))


def shift_verdict(view: View, subject: str, is_plural: bool = False) -> Finding:
    """On a PSI that has a value."""
    psi, p_value = view["psi"], view["adjusted_p_value"]
    has, be = ("have", "are") if is_plural else ("has", "is")
    verdict = f"{be} stable" + (" overall, but not in every slice" if _shifted_count(view) else "")
    if has_shifted(view):
        is_large = (psi.value or 0) >= PSI_ACT
        is_surely_notable = psi.ci_low is None or psi.ci_low >= PSI_WATCH
        verdict = f"{has} shifted" + (" a lot" if is_surely_notable else "")
        verdict = verdict if is_large else f"{has} shifted a little"
    elif is_undecided(view):
        verdict = f"{has} too few {'clusters' if view.settings.get('cluster') else 'rows'} to tell"
    detail = f"The PSI is {psi.with_uncertainty}, on {both_samples(view)}."
    if p_value.value is not None:
        is_adjusted = len(view.info.models) > 1 or view.info.slicings
        allowing = ", allowing for all that this report looks at" if is_adjusted else ""
        equals = "" if p_value.text.startswith("<") else "= "
        detail += f" The test of no change gives p {equals}{p_value.text}{allowing}."
    elif p_value.note:
        detail += f" There is {p_value.note}."
    return Finding(f"{subject} {verdict}.", detail, has_shifted(view))


def both_samples(view: View) -> str:
    """What was counted as independent, such as "1,200 users against a reference of 900 rows"."""
    clusters, rows = view.value("reference_clusters"), view.value("reference_rows")
    if clusters is not None:
        count = {"metric": "clusters", "value": clusters, "error_bound": None}
        before = independent_units({"cluster": view.settings["reference_cluster"]}, [count])
    elif rows is None:
        return view.units
    else:
        before = f.plural(rows, "row")
        before += " taken as independent" if view.settings.get("cluster") else ""
    return f"{view.units} against a reference of {before}"


def _shifted_count(view: View) -> int:
    """How many slices shifted, for the view of all rows."""
    if view.slice.columns or view.value("shifted") is None or not view.info.slicings:
        return 0
    wanted = {"model": view.model, "metric": "shifted", "value": 1.0}
    return view.content.tables["metrics"].where(wanted).count() - has_shifted(view)


def shifted_slices(view: View) -> list[Finding]:
    """Which slices of this column shifted. The highest PSI may only be that of the smallest."""
    content = view.content
    if view.slice.columns or view.value("shifted") is None or not view.info.slicings:
        return []
    total, count = slices.slice_count(content), _shifted_count(view)
    if not count:
        return [
            Finding("No slice has clearly shifted.", f"That allows for {f.plural(total, 'slice')}.")
        ]
    first = slices.worst(
        content, view.model, "shifted", view.info.slicings, min(count, _MOST_NAMED)
    )
    names = "; ".join(part.label for part, _ in first)
    more = f"; and {count - len(first):,} more" if count > len(first) else ""
    return [Finding(f"{count:,} of {f.plural(total, 'slice')} shifted:", f"{names}{more}.", True)]


def shift_chart(
    bands: Sequence[Row], psi: str | None, title: str, caption: str, colour: str
) -> Chart:
    """Each band's share now and in the reference. Without a reference there is no `psi`."""
    before, now = numbers(bands, "reference_share"), numbers(bands, "share")
    layers: list[Mark] = [Dots(now, -np.arange(len(bands)), "Now", colour)]
    if psi is not None:
        layers = marks.dumbbells(before, now, ("Reference", f"Now (PSI {psi})"), colour)
    x = marks.fitted("Share of rows in the band", 0, before, now, write=f.depth)
    y = marks.row_axis([band["label"] for band in bands])
    return Chart(title, x, y, layers, caption, wide=True)
