"""One statement about a report."""

from dataclasses import dataclass

from evalspark.render import formats as f
from evalspark.render import slices, words
from evalspark.render.data import Estimate, Source, View

_MANY_SLICES = 20


@dataclass(frozen=True)
class Finding:
    """`lead` is the conclusion in a few words, and `detail` the figures behind it."""

    lead: str
    detail: str = ""
    alarming: bool = False

    @property
    def text(self) -> str:
        return f"{self.lead} {self.detail}".strip()


def qualified(estimate: Estimate) -> str:
    """The value, followed by its interval and its error bound where it has them."""
    extras = [
        f"95% interval {estimate.interval}" if estimate.interval else "",
        f"error bound {f.bound(estimate.error_bound)}" if estimate.error_bound else "",
    ]
    inside = "; ".join(filter(None, extras))
    return f"{estimate.text} ({inside})" if inside else estimate.text


def undefined(what: str, estimate: Estimate) -> Finding:
    reason = f"The reason: {estimate.note.rstrip('.')}." if estimate.note else ""
    return Finding(f"{what} cannot be measured here.", reason, alarming=True)


def against_majority(view: View, when: str = "") -> Finding | None:
    accuracy, majority = view.value("accuracy"), view.value("majority_accuracy")
    if accuracy is None or majority is None:
        return None
    beats = accuracy > majority + 1e-12
    return Finding(
        f"Accuracy is {f.percent(accuracy)}{when},",
        f"{'against' if beats else 'no better than the'} {f.percent(majority)} "
        "from always predicting the majority class.",
    )


def weakest_slice(view: View, metric: str) -> Finding | None:
    report, overall = view.source.report, view.value(metric)
    if view.slice.columns or overall is None or view.source.has("folds"):
        return None
    slicings = report._info.slicings
    found = slices.worst(report, view.model, metric, slicings, 2) if slicings else []
    if len(found) < 2 or found[1][1].value is None or found[0][1].value == overall:
        return None
    part, estimate = found[0]
    rows = Source(report, [part]).view(view.model, part).value("rows") or 0
    detail = f"Its {words.in_sentence(metric)} is {qualified(estimate)} on {f.plural(rows, 'row')}."
    low, high = estimate.ci_low, estimate.ci_high
    if low is not None and high is not None and low <= overall <= high:
        detail += f" That is within chance of the overall {view[metric].text}."
    elif (total := slices.slice_count(report)) > _MANY_SLICES:
        detail += f" Among {total:,} slices, some will look bad by chance alone."
    which = "most shifted" if metric == "psi" else "weakest"
    return Finding(f"The {which} slice is {part.label}.", detail)


def dropped_rows(view: View) -> Finding | None:
    dropped = view.value("invalid_rows")
    if not dropped:
        return None
    return Finding(
        f"{f.plural(dropped, 'invalid row')} {'was' if dropped == 1 else 'were'} left out.",
        f"These figures cover {view['coverage'].text} of the input.",
        alarming=True,
    )
