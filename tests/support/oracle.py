"""Expected values from scikit-learn and from direct definitions. Uses nothing of the package."""

import numpy as np
from sklearn import metrics


def confusion(rows, threshold):
    """(tp, fp, fn, tn) by filtering. No threshold acts on nobody."""
    acted = rows.score >= (np.nan if threshold is None else threshold)
    hit = rows.label == 1
    return tuple(
        rows.weight[cell].sum() for cell in (acted & hit, acted & ~hit, ~acted & hit, ~acted & ~hit)
    )


def curve(rows):
    """(thresholds, tp, fp) at every distinct score, after the point that acts on nobody."""
    fpr, tpr, thresholds = metrics.roc_curve(
        rows.label, rows.score, sample_weight=rows.weight, drop_intermediate=False
    )
    return (
        thresholds,
        tpr * rows.weight[rows.label == 1].sum(),
        fpr * rows.weight[rows.label == 0].sum(),
    )


def response_at(rows, depths):
    _, tp, fp = curve(rows)
    return np.interp(np.multiply(depths, tp[-1] + fp[-1]), tp + fp, tp) / tp[-1]


def ranking(rows, max_fpr=0.1):
    arguments, weights = (rows.label, rows.score), {"sample_weight": rows.weight}
    _, tp, fp = curve(rows)
    positives, negatives = tp[-1], fp[-1]
    return {
        "roc_auc": metrics.roc_auc_score(*arguments, **weights),
        "partial_auc": metrics.roc_auc_score(*arguments, max_fpr=max_fpr, **weights),
        "average_precision": metrics.average_precision_score(*arguments, **weights),
        "ks": (tp / positives - fp / negatives).max(),
        "best_f1": (2 * tp / (tp + fp + positives)).max(),
        "best_accuracy": ((tp + negatives - fp) / (positives + negatives)).max(),
        "break_even_point": response_at(rows, positives / (positives + negatives)),
    }


def at_threshold(rows, threshold):
    arguments, weights = (rows.label, rows.score >= threshold), {"sample_weight": rows.weight}
    return {
        "accuracy": metrics.accuracy_score(*arguments, **weights),
        "error_rate": metrics.zero_one_loss(*arguments, **weights),
        "precision": metrics.precision_score(*arguments, **weights),
        "recall": metrics.recall_score(*arguments, **weights),
        "specificity": metrics.recall_score(*arguments, pos_label=0, **weights),
        "npv": metrics.precision_score(*arguments, pos_label=0, **weights),
        "f1": metrics.f1_score(*arguments, **weights),
        "mcc": metrics.matthews_corrcoef(*arguments, **weights),
        "kappa": metrics.cohen_kappa_score(*arguments, **weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(*arguments, **weights),
        **dict(zip(("tp", "fp", "fn", "tn"), confusion(rows, threshold), strict=True)),
    }


def probabilistic(rows):
    arguments, weights = (rows.label, rows.score), {"sample_weight": rows.weight}
    return {
        "log_loss": metrics.log_loss(*arguments, **weights),
        "brier": metrics.brier_score_loss(*arguments, **weights),
        "observed_expected": rows.weight @ rows.label / (rows.weight @ rows.score),
    }


def best_campaign(rows, per_response, per_contact, fixed=0, capacity=np.inf, budget=np.inf):
    """(highest profit, its threshold), trying every distinct score."""
    order = np.argsort(-rows.score)
    last = np.append(np.diff(rows.score[order]) != 0, True)

    def reached(values):
        return np.cumsum((rows.weight * values)[order])[last]

    cost = reached(per_contact) + fixed
    profit = reached(rows.label * per_response) - cost
    profit[(reached(1) > capacity) | (cost > budget)] = -np.inf
    return (
        (profit.max(), rows.score[order][last][profit.argmax()]) if profit.max() > 0 else (0, None)
    )


def placements(rows):
    """DeLong's components of unweighted rows, from the matrix of all pairs."""
    hits, misses = rows.score[rows.label == 1, None], rows.score[rows.label == 0]
    wins = (hits > misses) + 0.5 * (hits == misses)
    return wins.mean(axis=1), wins.mean(axis=0)


def delong(model, baseline=None):
    """(AUC, standard error), or those of the difference from a baseline."""
    parts = placements(model)
    if baseline is not None:
        parts = [own - other for own, other in zip(parts, placements(baseline), strict=True)]
    return parts[0].mean(), np.sqrt(sum(part.var(ddof=1) / len(part) for part in parts))


def regression(label, prediction, repeats):
    """With each row repeated as often as its weight says."""
    y, p = (np.repeat(np.asarray(values), repeats) for values in (label, prediction))
    return {
        "mae": metrics.mean_absolute_error(y, p),
        "mse": metrics.mean_squared_error(y, p),
        "rmse": np.sqrt(metrics.mean_squared_error(y, p)),
        "baseline_rmse": y.std(),
        "r2": metrics.r2_score(y, p),
        "mean_error": (p - y).mean(),
        "max_error": metrics.max_error(y, p),
        "median_ae": metrics.median_absolute_error(y, p),
        "mape": metrics.mean_absolute_percentage_error(y[y != 0], p[y != 0]),
        "wape": np.abs(p - y).sum() / np.abs(y).sum(),
    }


def gini(label, prediction, weight=1.0):
    """1 less twice the area under the Lorenz curve, with equal predictions pooled."""
    tied = np.unique(prediction, return_inverse=True)[1]
    weight = np.broadcast_to(weight, len(tied))
    x, y = (np.r_[0, np.bincount(tied, each).cumsum()] for each in (weight, weight * label))
    return 1 - 2 * metrics.auc(x / x[-1], y / y[-1])


def multiclass(label, p, weight):
    """`label` holds the number of a column of the probabilities `p`."""
    label, weight = np.asarray(label), np.asarray(weight)
    pair, weights = (label, p.argmax(axis=1)), {"sample_weight": weight}
    values = {
        "accuracy": metrics.accuracy_score(*pair, **weights),
        "balanced_accuracy": metrics.balanced_accuracy_score(*pair, **weights),
        "majority_accuracy": np.bincount(label, weight).max() / weight.sum(),
        "kappa": metrics.cohen_kappa_score(*pair, **weights),
        "mcc": metrics.matthews_corrcoef(*pair, **weights),
        "log_loss": metrics.log_loss(label, p, **weights),
        "top_2_accuracy": metrics.top_k_accuracy_score(label, p, k=2, **weights),
    }
    for mean in ("macro", "weighted"):
        scores = metrics.precision_recall_fscore_support(
            *pair, average=mean, zero_division=0, **weights
        )
        values |= {
            f"{n}_{mean}": s for n, s in zip(("precision", "recall", "f1"), scores, strict=False)
        }
        values[f"roc_auc_{mean}"] = metrics.roc_auc_score(
            label, p, multi_class="ovr", average=mean, **weights
        )
    return values


def psi(old, new, edges, old_weight=None, new_weight=None):
    """Each band's part of the population stability index."""
    counts = [
        np.bincount(np.digitize(scores, edges), weight, minlength=len(edges) + 1)
        for scores, weight in ((old, old_weight), (new, new_weight))
    ]
    before, after = (np.where(count == 0, 1e-4, count / count.sum()) for count in counts)
    return (after - before) * np.log(after / before)


def operating_point(rows, point):
    """(threshold, tp, fp), trying every distinct score. No threshold acts on nobody."""
    kind, limit = point.split("=")[0], float(point.split("=")[1])
    thresholds, tp, fp = curve(rows)
    tp, fp = tp.round(9), fp.round(9)
    if kind == "threshold":
        return limit, *confusion(rows, limit)[:2]
    if kind in ("top", "depth"):
        total = tp[-1] + fp[-1]
        reach = min(limit if kind == "top" else limit * total, total)
        last = np.searchsorted(tp + fp, reach - 1e-8)
        return thresholds[last], np.interp(reach, tp + fp, tp), np.interp(reach, tp + fp, fp)
    if kind == "recall":
        best = np.argmax(tp >= limit * tp[-1] - 1e-8)
    else:
        meets = fp <= limit * fp[-1] + 1e-8 if kind == "fpr" else tp >= limit * (tp + fp) - 1e-8
        best = np.argmax(tp * meets)
    return thresholds[best] if best else None, tp[best], fp[best]


def at_point(rows, point, per_response, per_contact, fixed=0):
    threshold, tp, fp = operating_point(rows, point)
    positives, total = rows.weight @ rows.label, rows.weight.sum()
    precision = tp / (tp + fp) if tp + fp else None
    return {
        "threshold": threshold,
        "depth": (tp + fp) / total,
        "tp": tp,
        "fp": fp,
        "fn": positives - tp,
        "tn": total - positives - fp,
        "precision": precision,
        "recall": tp / positives,
        "fpr": fp / (total - positives),
        "lift": precision and precision * total / positives,
        "profit": tp * per_response - (tp + fp) * per_contact - fixed * (tp + fp > 0),
    }


MIDPOINTS = (np.arange(20_000) + 0.5) / 20_000


def h_measure(rows):
    """Hand's definition, integrated numerically over every threshold."""
    _, tp, fp = curve(rows)
    cost = MIDPOINTS[5::10] - 0.5 / len(MIDPOINTS)
    least = (np.outer(cost, fp) + np.outer(1 - cost, tp[-1] - tp)).min(axis=1)
    blind = np.minimum(cost * fp[-1], (1 - cost) * tp[-1])
    return 1 - least @ (cost * (1 - cost)) / (blind @ (cost * (1 - cost)))


def expected_best(rows, hit_gains, chances, miss_cost):
    """The means of the highest profit and of its depth, when a positive gains one of these."""
    _, tp, fp = curve(rows)
    profit = np.outer(hit_gains, tp) - miss_cost * fp
    depth = (tp + fp)[profit.argmax(axis=1)] / (tp[-1] + fp[-1])
    return chances @ profit.max(axis=1), chances @ depth


def calibration_fits(rows):
    """{metric: (value, ci_low, ci_high)} from statsmodels, with the sandwich variance."""
    import statsmodels.api as sm

    rows = rows[(rows.score > 0) & (rows.score < 1)]
    x = np.log(rows.score / (1 - rows.score))
    common = {"family": sm.families.Binomial(), "var_weights": rows.weight}
    scale = x.std()
    models = {
        "calibration_slope": sm.GLM(rows.label, sm.add_constant((x - x.mean()) / scale), **common),
        "calibration_intercept": sm.GLM(rows.label, np.ones(len(x)), offset=x, **common),
    }
    fits = {name: model.fit(cov_type="HC0", tol=1e-13) for name, model in models.items()}
    return {
        name: np.append(fit.params[-1], fit.conf_int()[-1]) / (scale if "slope" in name else 1)
        for name, fit in fits.items()
    }
