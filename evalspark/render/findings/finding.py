"""One statement about a report."""

from dataclasses import dataclass

from evalspark.render import formats as f
from evalspark.render.data import Estimate, View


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


def dropped_rows(view: View) -> Finding | None:
    dropped = view.value("invalid_rows")
    if not dropped:
        return None
    return Finding(
        f"{f.plural(dropped, 'invalid row')} {'was' if dropped == 1 else 'were'} left out.",
        f"These figures cover {view['coverage'].text} of the input.",
        alarming=True,
    )
