"""How a comparison shows what part of a change the new scores explain."""

from dataclasses import replace

from evalspark.core.info import slicing_name
from evalspark.inference.simultaneous import Samples
from evalspark.render import changes
from evalspark.render import formats as f
from evalspark.render.changes import Change
from evalspark.render.data import MetricValue, View
from evalspark.render.outline import Finding
from evalspark.render.tables import MOST_ROWS, Column, DisplayTable, plain, table_of


def _part(change: Change, name: str) -> MetricValue:
    figures = (change.row[name + end] for end in ("", "_ci_low", "_ci_high"))
    return MetricValue(replace(change.words, write=change.words.signed), *figures)


def _own_change(view: View) -> Change | None:
    """The one on the view's slice that is split. An older stored run has none."""
    split = (c for c in changes.by_metric(view).values() if c.row.get("explained") is not None)
    return next(split, None)


def _of_slices(view: View, change: Change) -> list[Change]:
    """The worst rest first, each with the sign of that, allowing for the number of slices."""
    if view.slice.columns or not view.info.slicings:
        return []
    content, slicings = view.content, list(map(slicing_name, view.info.slicings))
    equal = {"model": view.model, "metric": change.words.name, "slice": slicings}
    rows = changes.read(view, equal, [("unexplained", "ascending")])
    rows = rows.filter(rows["unexplained"].is_valid())
    if not len(rows):
        return []
    tests = changes.test_count(content, change.words.name)
    rest = Samples(content.result, content.declared, rows).simultaneous("unexplained", tests)
    pairs = zip(changes.as_changes(view, rows), rest.clear_sign, strict=True)
    return [replace(each, sign=sign) for each, sign in pairs]


def _sign(change: Change, name: str) -> int:
    """Of one part, on its own."""
    part = replace(_part(change, name), error_bound=change.row["error_bound"])
    return int(part.measured.clear_sign[0])


def explained_findings(view: View) -> list[Finding]:
    if view.slice.columns or (change := _own_change(view)) is None:
        return []
    what, findings = change.words.in_sentence, []
    detail = (
        f"If each score meant what it did, the new scores would move the {what} by "
        f"{_part(change, 'explained').with_uncertainty}. The rest is "
        f"{_part(change, 'unexplained').with_uncertainty}."
    )
    if verdict := change.words.verdict(_sign(change, "unexplained")):
        lead = f"The {what} is clearly {verdict} than the new scores explain."
        findings.append(Finding(lead, detail, verdict == "worse"))
    elif _sign(change, "explained"):
        findings.append(Finding(f"The new scores can explain the change of the {what}.", detail))
    elif change.verdict:
        findings.append(Finding("Whether the new scores explain that is unclear.", detail))
    tested = _of_slices(view, change)
    if worse := [each for each in tested if each.verdict == "worse"]:
        lead = (
            f"In {len(worse):,} of {f.plural(len(tested), 'slice')}, the {what} is clearly worse "
            "than the new scores explain."
        )
        rest = _part(worse[0], "unexplained").with_uncertainty
        findings.append(Finding(lead, f"Most of all for {worse[0].part.label}: {rest}.", True))
    return findings


def explained_table(view: View, most: int = MOST_ROWS) -> DisplayTable | None:
    if (change := _own_change(view)) is None:
        return None
    # One slice among many gets no verdict here. It has one in the table of all slices.
    sign = 0 if view.slice.columns else _sign(change, "unexplained")
    of_slices = _of_slices(view, change)
    rows = [replace(change, sign=sign), *of_slices[:most]]

    def outcome(each: Change) -> str:
        is_judged = not view.slice.columns
        return changes.outcome_of(each.verdict, _part(each, "unexplained")) if is_judged else ""

    columns: list[Column] = [
        ("Slice", lambda each: each.part.label, plain),
        ("Difference", lambda each: each.difference.text, str),
        ("Explained", lambda each: _part(each, "explained").with_interval, str),
        ("Unexplained", lambda each: _part(each, "unexplained").with_interval, str),
        ("Verdict", outcome, plain),
    ]
    note = (
        "Explained: what the new scores alone lead one to expect, as when the rows have become "
        "more alike. Unexplained: the same scores now go with other labels. The "
        "verdict is on that part."
    )
    if len(of_slices) > most:
        note += f" The first {most} of {len(of_slices):,} slices; the changes table has all."
    worse = [place for place, each in enumerate(rows) if each.verdict == "worse"]
    title = f"{change.words.title}: how much of the difference the new scores explain"
    return table_of(title, rows, columns, note, worse, ("Verdict", "Unexplained"))
