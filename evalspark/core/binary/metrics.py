"""The `metrics` table of a binary report."""

import numpy as np

from evalspark.core import intervals
from evalspark.core.arrays import pick
from evalspark.core.binary import optima, ranking
from evalspark.core.binary.depth import cut_at
from evalspark.core.binary.profit import Ledger
from evalspark.core.binary.ranges import SIDES
from evalspark.core.ladder import Ladder
from evalspark.core.sheet import TOLERANCE_MISSED, Sheet
from evalspark.spec.binary import BinarySettings, Model
from evalspark.spec.metrics.binary import AT_THRESHOLD, NO_POSITIVES, ONE_CLASS, Counts, Proportion
from evalspark.spec.profit import Profit

_NO_PROFIT = "no profit was stated"
_NOBODY = "acting on nobody is best"


def measure(
    ladder: Ladder, settings: BinarySettings, books: Ledger | None
) -> tuple[Sheet, list[np.ndarray]]:
    """Every metric, and the points that the curves must show because a metric names them."""
    model = settings.models[ladder.model]
    sheet = Sheet(ladder.total("rows"), ladder.total("invalid_rows"))
    _base_rates(sheet, ladder)
    _areas(sheet, ladder, settings)
    _probabilities(sheet, ladder, model)
    points = [
        _at_threshold(sheet, ladder, model, books),
        *_optima(sheet, ladder),
        *_best_profit(sheet, ladder, settings.profit, books),
    ]
    return sheet, points


def _base_rates(sheet: Sheet, ladder: Ladder) -> None:
    positives, negatives = map(ladder.total, SIDES)
    total = positives + negatives
    squares = [ladder.total(f"{side}_squared") for side in SIDES]
    sheet.put("positives", positives)
    sheet.put("negatives", negatives)
    sheet.put("prevalence", positives / total, "", intervals.wilson(positives, negatives, *squares))
    sheet.put("majority_accuracy", np.maximum(positives, negatives) / total)
    sheet.put("perfect_lift", np.where(positives > 0, total / positives, np.nan), NO_POSITIVES)


def _areas(sheet: Sheet, ladder: Ladder, settings: BinarySettings) -> None:
    parts = ranking.terms(ladder)
    tolerance = settings.tolerance_for(ladder.overall)
    auc, bound = ranking.auc(ladder, parts)
    low, high = intervals.normal(auc, ranking.auc_variance(ladder, parts, auc), 0, 1)
    sheet.put("roc_auc", auc, ONE_CLASS, (low, high), bound)
    sheet.note("roc_auc", ~np.isnan(auc) & np.isnan(low), "no interval: a class has only one row")
    sheet.note("roc_auc", bound > tolerance, TOLERANCE_MISSED)
    sheet.put("gini", 2 * auc - 1, ONE_CLASS, (2 * low - 1, 2 * high - 1), 2 * bound)

    value, bound = ranking.average_precision(ladder, parts)
    sheet.put("average_precision", value, NO_POSITIVES, bound=bound)
    sheet.note("average_precision", bound > 10 * tolerance, TOLERANCE_MISSED)

    if settings.max_fpr is None:
        sheet.put("partial_auc", np.nan, "no max_fpr was stated")
    else:
        value, bound = ranking.partial_auc(ladder, parts, settings.max_fpr)
        sheet.put("partial_auc", value, ONE_CLASS, bound=bound)

    positives = ladder.total("positives")
    cut = cut_at(ladder, positives / ladder.total("weight"))
    sheet.put(
        "break_even_point", cut.positives / positives, NO_POSITIVES, bound=cut.bound / positives
    )


def _probabilities(sheet: Sheet, ladder: Ladder, model: Model) -> None:
    if not model.probability or model.sign < 0:
        reason = "a score lies outside [0, 1]" if model.sign > 0 else "lower scores mean positive"
        for name in ("log_loss", "brier", "observed_expected"):
            sheet.put(name, np.nan, f"the scores are not probabilities of a positive: {reason}")
        return
    sheet.put("log_loss", ladder.total("log_loss_sum") / ladder.total("weight"))
    sheet.put("brier", ladder.total("brier_sum") / ladder.total("weight"))
    expected = ladder.total("score_sum")
    ratio = np.where(expected > 0, ladder.total("positives") / expected, np.nan)
    sheet.put("observed_expected", ratio, "every score is 0")


def _at_threshold(sheet: Sheet, ladder: Ladder, model: Model, books: Ledger | None) -> np.ndarray:
    if model.threshold is None:
        for name in ("threshold", *(metric.name for metric in AT_THRESHOLD), "profit"):
            sheet.put(name, np.nan, "no threshold was stated, and a score lies outside [0, 1]")
        return np.zeros_like(ladder.size)
    point = ladder.reaching(model.rounded(model.threshold))

    def confusion(suffix: str) -> Counts:
        tp, fp = (pick(ladder.running(side + suffix), point) for side in SIDES)
        positives, negatives = (ladder.total(side + suffix) for side in SIDES)
        return Counts(tp, fp, positives - tp, negatives - fp)

    counts, squares = confusion(""), confusion("_squared")
    sheet.put("threshold", model.threshold)
    for metric in AT_THRESHOLD:
        interval = (np.nan, np.nan)
        if isinstance(metric, Proportion):
            interval = intervals.wilson(*metric.split(counts), *metric.split(squares))
        value = np.clip(metric.of(counts), metric.low, metric.high)
        sheet.put(metric.name, value, metric.undefined, interval)
    if books is None:
        sheet.put("profit", np.nan, _NO_PROFIT)
    else:
        sheet.put("profit", pick(books.profit, point))
        sheet.note("profit", ~pick(books.allowed, point), "this exceeds the capacity or the budget")
    return point


def _optima(sheet: Sheet, ladder: Ladder) -> list[np.ndarray]:
    positives, negatives = map(ladder.total, SIDES)
    points = []
    for name, defined, reason in (
        ("best_f1", positives > 0, NO_POSITIVES),
        ("best_accuracy", positives + negatives > 0, ""),
        ("ks", (positives > 0) & (negatives > 0), ONE_CLASS),
    ):
        best = optima.best_by(ladder, name)
        sheet.put(name, np.where(defined, best.value, np.nan), reason, bound=best.bound)
        _put_place(sheet, f"{name}_threshold", ladder.threshold_at(best.point), best, defined)
        sheet.note(f"{name}_threshold", ~defined & (ladder.size > 0), reason)
        points.append(best.point)
    return points


def _put_place(
    sheet: Sheet,
    name: str,
    value: np.ndarray,
    best: optima.Optimum,
    defined: "np.ndarray | bool" = True,
) -> None:
    """Where an optimum lies has no bound unless it is certain: a near tie may be far away."""
    sheet.put(
        name, np.where(defined, value, np.nan), _NOBODY, bound=np.where(best.certain, 0, np.nan)
    )


def _best_profit(
    sheet: Sheet, ladder: Ladder, profit: Profit | None, books: Ledger | None
) -> list[np.ndarray]:
    if profit is None or books is None:
        for name in ("max_profit", "max_profit_threshold", "max_profit_depth"):
            sheet.put(name, np.nan, _NO_PROFIT)
        return []
    points = optima.profit_points(ladder, books)
    best = optima.most_profitable(ladder, profit, books, points.best)
    sheet.put("max_profit", best.value, bound=best.bound)
    _put_place(sheet, "max_profit_threshold", ladder.threshold_at(best.point), best)
    depth = pick(ladder.running("weight"), best.point) / ladder.total("weight")
    _put_place(sheet, "max_profit_depth", depth, best)
    limited = points.best_without_limits != points.best
    nobody = (best.point == 0) & (ladder.size > 0)
    sheet.note("max_profit", limited, "the capacity or the budget holds the profit down")
    sheet.note("max_profit", nobody, f"no depth pays: {_NOBODY}")
    sheet.note("max_profit", nobody & limited, "no depth pays within the capacity or the budget")
    return list(points)
