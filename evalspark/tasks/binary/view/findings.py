"""What a binary report says in words."""

from collections.abc import Iterator

from evalspark.render import evidence
from evalspark.render import formats as f
from evalspark.render.data import MetricValue, Row, View
from evalspark.render.findings import against_majority, undefined
from evalspark.render.outline import Finding
from evalspark.render.paired import against_baseline, against_challengers, best_model
from evalspark.render.tables import name
from evalspark.tasks.binary.view import advice, calibration, cutoffs, grades, operating_points

_STATED_AMOUNTS = "stated-amounts"  # the page hides such findings when a reader changes the amounts
_GRADES = ((0.9, "excellent"), (0.8, "good"), (0.7, "mediocre"), (0.6, "poor"))
_CURVES = {
    "better": " The ROC curve of {model} is nowhere below the baseline's, so it wins at any costs.",
    "worse": " The ROC curve of {model} is nowhere above the baseline's, so it loses at any costs.",
    "crosses": " The ROC curves cross, so the better choice can depend on what errors cost.",
    "equal": " The ROC curves are the same.",
}


def grade(auc: MetricValue, sign: int) -> str:
    """The usual rule of thumb for the value as it is printed. `sign` is its test against 0.5."""
    if sign < 0:
        return "worse than random"
    if not auc.interval:
        return "not tested against a random one"
    if not sign:
        could_be_of_use = (auc.ci_high or 0) >= _GRADES[-1][0]
        return "not shown to be better than random" if could_be_of_use else "no better than random"
    words = (word for least, word in _GRADES if round(auc.value or 0, 3) >= least)
    return next(words, "little better than random")


def ranking(view: View) -> Finding:
    auc = view["roc_auc"]
    if auc.value is None:
        return undefined("Ranking quality", auc)
    word = grade(evidence.simultaneous(view, "roc_auc"), advice.against_random(view))
    detail = (
        f"ROC AUC is {auc.with_uncertainty}{view.on_units}: a random positive outranks a "
        f"random negative {f.percent(auc.value)} of the time."
    )
    if word == "worse than random":
        detail += " Something is wrong: check the positive label and the direction of the score."
    elif not advice.against_random(view) and auc.excludes(0.5):
        detail += evidence.allowance(view)
    return Finding(f"The model's ranking is {word}.", detail, alarming=round(auc.value, 3) < 0.6)


def accuracy(view: View) -> Finding | None:
    threshold = view.value("threshold")
    if threshold is not None and not cutoffs.stated_selects(view):
        return Finding(
            f"No row has {cutoffs.stated_rule(view)},",
            "so the figures at that threshold say nothing, and are left out.",
        )
    if threshold is not None:
        return against_majority(view, f" at {cutoffs.stated_rule(view)}")
    if view.value("best_accuracy") is None or advice.against_random(view) < 1:
        return None
    return Finding(
        f"Accuracy is at best {view['best_accuracy'].text},",
        f"against {view['majority_accuracy'].text} from always predicting the majority class. "
        "No threshold was stated.",
    )


def top_shares(view: View) -> Finding | None:
    """The share of positives in the top tenth and quarter, or far higher up if they are rare."""
    is_rare = view.has("top_lift")
    table, depths = ("top_lift", (0.001, 0.01)) if is_rare else ("cumulative_response", (0.1, 0.25))
    first, second = map(_by_depth(view, table).get, depths)
    if not first or not second or advice.against_random(view) < 1:
        return None
    error = max(first.get("error_bound") or 0, second.get("error_bound") or 0)
    size = f.depth(depths[0])
    best = f"The {size} with the lowest scores" if view.lowest_first else f"The top {size}"
    valued = _by_depth(view, "top_lift" if is_rare else "lift").get(depths[0], {})
    share = valued.get("cumulative_value")
    value = ""
    if share is not None:
        value = f" and {f.percent(share)} of their {name(view.settings['value'])}"
    recall = first["cumulative_response"]
    return Finding(
        f"{best} hold {f.percent(recall)} of all {cutoffs.terms_of(view).positives}{value},",
        f"{f.times(recall / depths[0])} times as many as a random choice would find. "
        f"The top {f.depth(depths[1])} hold {f.percent(second['cumulative_response'])}."
        + (f" The error bound of these shares is {f.bound(error)}." if error else ""),
    )


def _by_depth(view: View, table: str) -> dict[float, Row]:
    return {round(row["depth"], 6): row for row in view.rows(table)}


def expected_profit(view: View) -> Finding | None:
    expected = view["expected_max_profit"]
    if expected.value is None:
        return None
    rate = "share lost on a default" if "roi" in view.settings["profit"] else "acceptance rate"
    total = (view.value("positives") or 0) + (view.value("negatives") or 0)
    terms = cutoffs.terms_of(view)
    return Finding(
        f"Over the uncertain {rate}, the highest profit averages {expected.with_uncertainty},",
        f"or {f.money(expected.value / total)} for each row, from {terms.acting} "
        f"{view['expected_max_profit_depth'].text} on average. Other profits use the mean rate.",
        topic=_STATED_AMOUNTS,
    )


def _curves(view: View) -> str:
    """One curve lies above the other by chance too, so that counts only with a clear difference."""
    dominance = next((row["roc_dominance"] for row in view.rows("comparison")), "")
    if dominance in ("better", "worse") and not against_challengers(view, "auc_difference")[0]:
        return ""
    return _CURVES.get(dominance, "").format(model=view.name)


def findings(view: View) -> Iterator[Finding | None]:
    yield best_model(view, "auc_difference", _curves, flaw=calibration.flaw)
    yield advice.answer(view)
    yield ranking(view)
    yield calibration.finding(view)
    yield grades.finding(view)
    yield top_shares(view)
    yield from operating_points.findings(view)
    yield expected_profit(view)
    yield accuracy(view)
    yield from against_baseline(view, "auc_difference", _curves)
    yield operating_points.swap_finding(view)
    if cutoffs.limits(view) and view.info.slicings and not view.slice.columns:
        lead = f"Each slice is given the whole {f.listed(cutoffs.limits(view))},"
        yield Finding(lead, "so the slices' profits do not add up.", topic=_STATED_AMOUNTS)


def facts(view: View) -> list[str]:
    if view.value("prevalence") is None:
        return []
    label, positive = view.settings.get("label"), view.settings.get("positive")
    which = "" if positive is None else f" ({name(label)} = {name(positive)})"
    return [f"{view['prevalence'].text} positive{which}"]
