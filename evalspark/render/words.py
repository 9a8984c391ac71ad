"""What readers call each metric, and how its values are written."""

from evalspark.render import formats as f

_METRICS: dict[str, tuple[str, f.Format]] = {
    "rows": ("Rows", f.count),
    "invalid_rows": ("Invalid rows", f.count),
    "coverage": ("Coverage", f.percent),
    "positives": ("Positives", f.count),
    "negatives": ("Negatives", f.count),
    "prevalence": ("Share of positives", f.percent),
    "majority_accuracy": ("Majority-class accuracy", f.percent),
    "perfect_lift": ("Perfect lift", f.times),
    "roc_auc": ("ROC AUC", f.ratio),
    "gini": ("Gini", f.ratio),
    "partial_auc": ("Partial AUC", f.ratio),
    "average_precision": ("Average precision", f.ratio),
    "ks": ("KS", f.ratio),
    "break_even_point": ("Break-even point", f.percent),
    "log_loss": ("Log loss", f.amount),
    "brier": ("Brier score", f.amount),
    "observed_expected": ("Observed / expected", f.ratio),
    "threshold": ("Stated threshold", f.amount),
    "tp": ("True positives", f.count),
    "fp": ("False positives", f.count),
    "fn": ("False negatives", f.count),
    "tn": ("True negatives", f.count),
    "accuracy": ("Accuracy", f.percent),
    "error_rate": ("Error rate", f.percent),
    "precision": ("Precision", f.percent),
    "recall": ("Recall", f.percent),
    "fpr": ("False positive rate", f.percent),
    "specificity": ("Specificity", f.percent),
    "npv": ("Negative predictive value", f.percent),
    "f1": ("F1", f.ratio),
    "mcc": ("Matthews correlation", f.ratio),
    "kappa": ("Cohen's kappa", f.ratio),
    "balanced_accuracy": ("Balanced accuracy", f.percent),
    "lift": ("Lift", f.times),
    "profit": ("Profit", f.money),
    "best_f1": ("Best F1", f.ratio),
    "best_f1_threshold": ("Threshold of best F1", f.amount),
    "best_accuracy": ("Best accuracy", f.percent),
    "best_accuracy_threshold": ("Threshold of best accuracy", f.amount),
    "ks_threshold": ("Threshold of KS", f.amount),
    "max_profit": ("Highest profit", f.money),
    "max_profit_threshold": ("Threshold of highest profit", f.amount),
    "max_profit_depth": ("Depth of highest profit", f.percent),
    "auc_difference": ("AUC difference", f.signed),
    "psi": ("PSI", f.ratio),
    "mae": ("MAE", f.amount),
    "mse": ("MSE", f.amount),
    "rmse": ("RMSE", f.amount),
    "baseline_rmse": ("RMSE of predicting the mean", f.amount),
    "r2": ("R-squared", f.ratio),
    "max_error": ("Largest error", f.amount),
    "median_ae": ("Median absolute error", f.amount),
    "mape": ("MAPE", f.percent),
    "wape": ("WAPE", f.percent),
    "f1_macro": ("Macro F1", f.ratio),
    "f1_weighted": ("Weighted F1", f.ratio),
    "precision_macro": ("Macro precision", f.percent),
    "precision_weighted": ("Weighted precision", f.percent),
    "recall_macro": ("Macro recall", f.percent),
    "recall_weighted": ("Weighted recall", f.percent),
    "roc_auc_macro": ("Macro AUC", f.ratio),
    "roc_auc_weighted": ("Weighted AUC", f.ratio),
    "features": ("Features", f.count),
    "f_statistic": ("F statistic", f.amount),
    "f_p_value": ("p-value of F", f.p_value),
    "adjusted_r2": ("Adjusted R-squared", f.ratio),
    "aic": ("AIC", f.money),
    "bic": ("BIC", f.money),
    "loocv_rmse": ("Leave-one-out RMSE", f.amount),
    "loocv_mae": ("Leave-one-out MAE", f.amount),
    "mallows_cp": ("Mallows' Cp", f.times),
}


def title(metric: str) -> str:
    if metric in _METRICS:
        return _METRICS[metric][0]
    return metric.replace("top_", "top-").replace("_", " ").capitalize()


def in_sentence(metric: str) -> str:
    """The title without its capital, unless it starts with an abbreviation or a name."""
    text = title(metric)
    keeps = not text[1].islower() or metric in ("gini", "brier", "mcc", "kappa", "mallows_cp")
    return text if keeps else text[0].lower() + text[1:]


def format_of(metric: str) -> f.Format:
    if metric in _METRICS:
        return _METRICS[metric][1]
    return f.percent if metric.endswith("accuracy") else f.amount
