"""The words that open a report: the line of facts under its heading, and its findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from evalspark.core.schemas import VANISHED
from evalspark.render import evidence, slices
from evalspark.render import formats as f
from evalspark.render.data import MetricValue, View
from evalspark.render.losses import Caveat
from evalspark.render.outline import Answer, Finding, Question
from evalspark.render.tables import DisplayTable, name, plain

_FINDINGS: "WeakKeyDictionary[View, list[Finding]]" = WeakKeyDictionary()


@dataclass(frozen=True)
class Reply:
    """What a view has to say to one of the report's questions."""

    question: Question
    title: str
    findings: list[Finding]


def facts(view: View) -> list[str]:
    """What the report was made from, in a few words each."""
    content, info = view.content, view.info
    phrases = row_count(view)
    if info.settings.get("cluster") and view.units:
        phrases.append(view.units)
    if info.settings.get("weight"):
        phrases.append(f"weighted by {name(info.settings['weight'])}")
    phrases += task_facts(view)
    if info.slicings:
        by = f.listed([name(" x ".join(columns)) for columns in info.slicings])
        phrases.append(f"{f.plural(slices.slice_count(content), 'slice')} by {by}")
    if content.run_id:
        phrases.append(f"run {name(content.run_id)}")
    engine = "Spark" if info.engine == "spark" else name(info.engine)
    route = f", {name(info.route)} route" if info.route else ""
    reason = f" (not direct: {plain(info.route_reason).rstrip('.')})" if info.route_reason else ""
    kernel = ", compiled kernel" if info.kernel == "numba" else ""
    return [*phrases, f"{engine} engine{route}{reason}{kernel}"]


def task_facts(view: View) -> list[str]:
    return [fact for describe in view.content.outline.facts for fact in describe(view)]


def row_count(view: View) -> list[str]:
    """Such as "4,454 rows". Nothing for a task that does not count rows."""
    if view.estimates and "rows" not in view.estimates:
        return []
    return [f.plural(view.value("rows") or 0, "row")]


def undefined(what: str, estimate: MetricValue) -> Finding:
    """The finding that says why a task's chief metric has no value."""
    reason = f"The reason: {estimate.note.rstrip('.')}." if estimate.note else ""
    return Finding(f"{what} cannot be measured here.", reason, alarming=True)


def against_majority(view: View, when: str = "") -> Finding | None:
    accuracy, majority = view["accuracy"], view["majority_accuracy"]
    if accuracy.value is None or majority.value is None:
        return None
    beats = accuracy.value > majority.value + 1e-12
    is_doubtful = beats and evidence.sign_against(view, "accuracy", majority.value) < 1
    doubt = " That may be chance." if is_doubtful else ""
    return Finding(
        f"{accuracy.words.title} is {accuracy.text}{when},",
        f"{'against' if beats else 'no better than the'} {majority.text} "
        f"from always predicting the majority class.{doubt}",
    )


def replies(view: View) -> list[Reply]:
    """To the questions that come before the task's own findings."""
    answered = []
    for question in () if view.is_empty else view.content.outline.questions:
        if findings := list(filter(None, question.findings(view))):
            title = question.title(view) if callable(question.title) else question.title
            answered.append(Reply(question, title, findings))
    return answered


def opening_replies(view: View) -> list[Reply]:
    """Those that open the report. Above an overview, they must speak of all its models."""
    has_overview = view.content.outline.overview
    return [reply for reply in replies(view) if reply.question.is_shared or not has_overview]


def replies_below_overview(view: View) -> list[Reply]:
    """Those that the page has not given in an overview already."""
    has_overview = view.content.outline.overview and not view.slice.columns
    return [reply for reply in replies(view) if not (has_overview and reply.question.is_shared)]


def sentences_of(answered: list[Reply]) -> list[Finding]:
    return [finding for reply in answered for finding in reply.findings]


def findings_of(view: View) -> list[Finding]:
    """What the task has to say, and then what holds for every task."""
    if view not in _FINDINGS:
        _FINDINGS[view] = _findings(view)
    return _FINDINGS[view]


def losses_table(view: View) -> list[DisplayTable | None]:
    """The slices in which the winner loses, if its caveat has no room for them all."""
    return [finding.table for finding in findings_of(view) if isinstance(finding, Caveat)]


def _findings(view: View) -> list[Finding]:
    if view.is_empty:
        if view["rows"].note == VANISHED:
            return [Finding("This slice has vanished: only the reference has it.", alarming=True)]
        return [Finding("There are no valid rows here.", alarming=True)]
    sentences: list[Finding | None] = []
    for say in view.content.outline.findings:
        for finding in say(view):
            sentences += [finding, *(finding.caveats if isinstance(finding, Answer) else ())]
    if count := evidence.too_few(view):
        detail = "Chance decides the figures here, so they show neither a fault nor its absence."
        kept = [one for one in sentences if one and (one.alarming or not view.slice.columns)]
        sentences = [Answer(f"With only {count}, there is too little to judge by.", detail), *kept]
    sentences.append(_worst_slice(view))
    if dropped := view.value("invalid_rows"):
        lead = f"{f.plural(dropped, 'invalid row was', 'invalid rows were')} left out."
        detail = f"These figures cover {view['coverage'].text} of the input."
        sentences.append(Finding(lead, detail, alarming=True))
    return [finding for finding in sentences if finding]


def opening_model(view: View, findings: list[Finding]) -> str | None:
    """The model that a report opens on: the winner of cross-validation, or of these findings."""
    winners = (one.model for one in findings if isinstance(one, Answer) and one.model)
    return view.settings.get("cross_validation", {}).get("best") or next(winners, None)


def leading(views: Sequence[View]) -> list[View]:
    """With the model that the report opens on first. Those of an overview stay worst first."""
    if views[0].content.outline.overview:
        return list(views)
    best = opening_model(views[0], findings_of(views[0]))
    return sorted(views, key=lambda view: view.model != best)


def _worst_slice(view: View) -> Finding | None:
    content, which = view.content, view.content.outline.worst_slice
    metric = content.outline.main
    overall = view.value(metric)
    if view.slice.columns or overall is None or which is None:
        return None
    slicings = view.info.slicings
    worst = slices.worst(content, view.model, metric, slicings, 2) if slicings else []
    if len(worst) < 2 or worst[1][1].value is None or worst[0][1].value == overall:
        return None
    clear = slices.clearly_worst(content, view.model, metric, slicings)
    part, estimate = clear or worst[0]
    what, whole = estimate.words.in_sentence, f"the overall {view[metric].text}"
    figure = f"{estimate.with_uncertainty}{view.on_slice(part).on_units}"
    among = f"among {f.plural(slices.slice_count(content), 'slice')}"
    if clear:
        # A slice with a worse value may be too small to tell.
        sure = "" if part.key == worst[0][0].key else " beyond chance"
        detail = f"Its {what} is {figure}: further from {whole} than chance explains {among}."
        return Finding(f"The {which} slice{sure} is {part.label}.", detail)
    end = "highest" if estimate.words.lower_is_better else "lowest"
    detail = f"The {end} {what} is that of {part.label}: {figure}."
    if not estimate.interval:
        return Finding("No slice is shown to stand out.", f"{detail} It has no interval to test.")
    chance = f"{among.capitalize()}, that is within chance of {whole}."
    return Finding("No slice stands out beyond chance.", f"{detail} {chance}")
