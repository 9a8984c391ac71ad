"""What an uplift report says in words."""

import math

from evalspark.inference.multiplicity import stretch, widened
from evalspark.render import evidence
from evalspark.render import formats as f
from evalspark.render.data import MetricValue, Row, View
from evalspark.render.findings import undefined
from evalspark.render.outline import Answer, Finding
from evalspark.render.paired import against_baseline, best_model
from evalspark.render.tables import name
from evalspark.tasks.uplift.balance import UNBALANCED

DIFFERENCE = "autoc_difference"
_EXAMPLE_DEPTH = 0.2


def in_points(*effects: float | None) -> f.Format:
    """Writes differences of rates in percentage points, with the decimals that these need."""
    largest = max((abs(effect) for effect in effects if effect is not None), default=0)
    decimals = max(1, -1 - math.floor(math.log10(largest))) if largest > 1e-12 else 1
    return lambda effect: (
        f.MISSING if effect is None else f"{round(100 * effect, decimals) + 0.0:+.{decimals}f}"
    )


def printed(view: View, score: float) -> str:
    """With the fewest digits that select the same rows. An older run does not say which do."""
    points = (row for row in view.rows("qini_curve") if row["threshold"] == score)
    point = next(points, {})
    gap = math.inf if point.get("depth") == 1 else 0.0
    if point.get("next_score") is not None:
        gap = abs(score - point["next_score"])
    return f.cut_off(score, view.lowest_first, gap)


def facts(view: View) -> list[str]:
    share, propensity = view["treated_share"], view.settings["propensity"]
    phrases = [] if share.value is None else [f"{share.text} treated"]
    if propensity:
        phrases.append(f"propensity {name(propensity)}")
    if view.lowest_first:
        phrases.append("lowest score first")
    return phrases


def findings(view: View) -> list[Finding | None]:
    if view.value("ate") is None:
        return [undefined("The effect", view["ate"])]
    others = (say(view) for say in (_profit, _ranking, _balance, _top_of_list, _effect, _harm))
    # One test decides, not the best of several.
    by = "autoc" if view.settings["baseline"] else "qini"
    best = best_model(view, DIFFERENCE, by=by)
    return [best, *against_baseline(view, DIFFERENCE, by=by), *others]


def _profit(view: View) -> Answer | None:
    best, depth, curve = view["max_profit"], view.value("max_profit_depth"), view.rows("qini_curve")
    if best.value is None:
        return None
    amounts, everyone = _amounts(view), curve[-1]
    if not depth:
        detail = f"At no allowed depth do the responses that the contacts cause pay. {amounts}"
        is_sure = (everyone.get("profit_ci_high") or 0) < 0
        lead = "Contact nobody." if is_sure else "No contacts are shown to pay."
        return Answer(lead, detail, alarming=True, topic="profit")
    point = _nearest(view, depth)
    whom = f"all {f.count(point['contacts'])}"
    if depth < 1:
        whom = f"the top {f.count(point['contacts'])} ({f.percent(depth)}) by {view.name}"
    outcome = f"{_cost(view, point)}causes about {_responses(point)}, for a profit of "
    outcome += best.with_uncertainty
    if depth < 1:
        outcome += f", against {f.money(everyone['profit'])} from contacting everyone"
    if evidence.sign_against(view, "max_profit", 0) < 1:
        detail = (
            f"On these rows, contacting {whom} does best, but that may be chance. It {outcome}."
        )
        detail += f" {amounts}{evidence.allowance(view)}"
        return Answer("No contacts are shown to pay.", detail, alarming=True, topic="profit")
    detail = f"That {outcome}. {amounts}"
    if depth == 1:
        return Answer(f"Contact {whom}.", detail, topic="profit")
    if evidence.sign_against(view, "autoc", 0) < 1:
        lead = f"Contacts pay, but {view.name} is not shown to pick the right ones."
        return Answer(lead, f"On these rows, contacting {whom} does best. {detail}", topic="profit")
    threshold = printed(view, view.value("max_profit_threshold") or 0)
    detail += (
        f" The cut-off, a score of {threshold}, was picked on these rows, so expect somewhat less "
        "on new ones. The interval allows for that."
    )
    return Answer(f"Contact {whom}.", detail, topic="profit")


def _nearest(view: View, depth: float) -> Row:
    return min(view.rows("qini_curve"), key=lambda row: abs(row["depth"] - depth))


def _responses(point: Row) -> str:
    return f.plural(round(point["uplift"]), "response")


def _cost(view: View, point: Row) -> str:
    """The start of a clause. What a column of costs adds up to is not in the curve."""
    profit = view.settings["profit"]
    if isinstance(profit["per_contact"], str):
        return ""
    return f"costs {f.money(profit['per_contact'] * point['contacts'] + profit['fixed'])} and "


def _amounts(view: View) -> str:
    def amount(key: str) -> str:
        stated = view.settings["profit"][key]
        return f"its {name(stated)}" if isinstance(stated, str) else f.money(stated)

    profit = view.settings["profit"]
    further = {
        "fixed": f"the fixed cost is {f.money(profit['fixed'])}",
        "budget": f"the budget is {f.money(profit.get('budget'))}",
        "capacity": f"the capacity is {f.count(profit.get('capacity'))}",
    }
    clauses = [
        f"A response brings {amount('per_response')}",
        f"a contact costs {amount('per_contact')}",
        *(text for key, text in further.items() if profit.get(key)),
    ]
    return f"{f.listed(clauses)}."


def _top_of_list(view: View) -> Finding | None:
    """Without amounts there is no best number to contact, so this gives one example."""
    if view.settings["profit"] or evidence.sign_against(view, "autoc", 0) < 1:
        return None
    point, everyone = _nearest(view, _EXAMPLE_DEPTH), view.rows("qini_curve")[-1]
    if point["uplift"] is None or point is everyone:
        return None
    return Finding(
        f"Contacting the top {f.count(point['contacts'])} ({f.percent(point['depth'])}) causes "
        f"about {_responses(point)},",
        f"against {f.count(round(everyone['uplift']))} from all {f.count(everyone['contacts'])}. "
        "With the amounts in profit=, the report names the number to contact.",
    )


def _ranking(view: View) -> Finding:
    autoc, sign = view["autoc"], evidence.sign_against(view, "autoc", 0)
    if not autoc.interval:
        return undefined("The worth of the ranking", autoc)
    detail = f"AUTOC is {autoc.with_uncertainty} on {view.units}, where a random order gives 0."
    detail += evidence.allowance(view)
    if sign > 0:
        return Answer("The ranking beats chance.", detail, topic="ranking")
    lead = "is worse than chance" if sign else "cannot be told from chance"
    return Answer(f"The ranking {lead}.", detail, alarming=True, topic="ranking")


def _effect(view: View) -> Finding:
    ate = view["ate"]
    low, high = ate.ci_low, ate.ci_high
    points = in_points(*((low, high) if ate.interval else (ate.value,)))
    detail = (
        f"{view['treated_response_rate'].text} of the treated responded, and "
        f"{view['control_response_rate'].text} of the controls: {points(ate.value)} points"
    )
    if low is None or high is None:
        return Finding("The average effect cannot be tested.", f"{detail} ({ate.note}).")
    detail += f" (95% interval {points(low)} to {points(high)}, on {view.units})."
    detail += evidence.allowance(view)
    if not (sign := evidence.sign_against(view, "ate", 0)):
        return Finding("On average, the treatment has no clear effect.", detail)
    verb = "raises" if sign > 0 else "lowers"
    return Finding(f"On average, the treatment {verb} the response.", detail)


def _harm(view: View) -> Finding | None:
    """Only the last group is asked, since one of many would often look harmed by chance."""
    *others, last = view.rows("uplift")
    effect = MetricValue(view.words("ate"), last["uplift"], last["ci_low"], last["ci_high"])
    if not others or widened(effect.measured, stretch(evidence.looks(view))).clear_sign[0] > -1:
        return None
    points = in_points(last["uplift"])
    return Finding(
        f"The treatment puts off the bottom {f.depth(1 - others[-1]['depth'])}.",
        f"Their uplift is {points(last['uplift'])} points "
        f"(95% interval {points(last['ci_low'])} to {points(last['ci_high'])}).",
    )


def _balance(view: View) -> Finding | None:
    if (p_value := view.value("balance_p_value")) is None or p_value >= UNBALANCED:
        return None
    has_propensity = view.settings["propensity"]
    cause = "despite the propensity" if has_propensity else "and no propensity is given"
    return Finding(
        "The arms are not alike.",
        f"The treated share varies with the score, {cause}, so these effects may be biased.",
        alarming=True,
    )
