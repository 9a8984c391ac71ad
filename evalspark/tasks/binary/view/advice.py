"""Whether the rows give any ground for the cut-off that a binary report would recommend."""

from dataclasses import replace

from evalspark.render import evidence
from evalspark.render import formats as f
from evalspark.render.data import View
from evalspark.render.outline import Answer
from evalspark.tasks.binary.view import cutoffs


def against_random(view: View) -> int:
    """1 or -1 if the ranking is better or worse than a random one by more than chance."""
    return evidence.sign_against(view, "roc_auc", 0.5)


def has_ground(view: View, cut_off: cutoffs.CutOff) -> bool:
    """A cut-off that the caller named needs none. One that the rows chose needs evidence."""
    if cut_off.title not in (cutoffs.BEST_F1, cutoffs.HIGHEST_PROFIT) or against_random(view) > 0:
        return True
    return cut_off.title == cutoffs.HIGHEST_PROFIT and _pays_without_ranking(view, cut_off.rule)


def answer(view: View) -> Answer | None:
    cut_off, said = cutoffs.recommended(view), cutoffs.answer(view)
    if cut_off is None or said is None:
        return None
    if cut_off.title == cutoffs.BEST_F1:
        return said if has_ground(view, cut_off) else _no_advice(view)
    if cut_off.title != cutoffs.HIGHEST_PROFIT:
        return said
    points = cutoffs.threshold_rows(view)
    nobody, everybody = points[0]["profit"], points[-1]["profit"]
    if not has_ground(view, cut_off):
        act = cutoffs.terms_of(view).acting
        plain = f" {act.capitalize()} everybody gives {f.money(everybody)}, "
        plain += f"and {act} nobody {f.money(nobody)}."
        return _no_advice(view, plain)
    # Only from 0 is the interval of the profit also that of the gain over doing nothing.
    is_tested = cut_off.rule != cutoffs.NOBODY and not nobody and view["max_profit"].interval
    if is_tested and evidence.sign_against(view, "max_profit", 0) < 1:
        lead = f"{said.lead.removesuffix('.')}, but its profit may be chance."
        return replace(said, lead=lead, detail=said.detail + evidence.allowance(view))
    return said


def _pays_without_ranking(view: View, rule: str) -> bool:
    """Acting on all or on none needs no ranking. Nor do amounts that vary with the score."""
    points = cutoffs.threshold_rows(view)
    nobody, everybody = points[0]["profit"], points[-1]["profit"]
    if rule == cutoffs.NOBODY:
        most = view.rows("profit")[-1].get("ci_high")
        return most is not None and most < nobody
    if rule == cutoffs.EVERYBODY:
        return evidence.sign_against(view, "max_profit", nobody) > 0
    return evidence.sign_against(view, "max_profit", max(nobody, everybody)) > 0


def _no_advice(view: View, more: str = "") -> Answer:
    auc = view["roc_auc"]
    reason = "The ranking cannot be measured here."
    if auc.value is not None:
        how = "worse than" if against_random(view) < 0 else "not shown to be better than"
        reason = (
            f"With a ROC AUC of {auc.with_interval}{view.on_units}, the ranking is {how} random."
        )
        reason += evidence.allowance(view) if auc.excludes(0.5) else ""
    return Answer("No cut-off can be recommended.", reason + more, alarming=True, topic="cut-off")
