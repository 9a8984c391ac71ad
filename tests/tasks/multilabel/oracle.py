"""Multilabel rows, and their metrics by scikit-learn."""

import numpy as np
from scipy.special import expit
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

OVERLAPS = ("precision", "recall", "f1", "jaccard")


def tagged(rows, classes, seed=0):
    """Flags with a column for each class, and two models' probabilities. Classes go together."""
    rng = np.random.default_rng(seed)
    margin = rng.normal(size=(rows, 1)) + rng.normal(
        np.linspace(0, -1.5, classes), 1, (rows, classes)
    )
    noisy = (
        margin + rng.normal(size=(rows, 1)) + rng.normal(0, s, margin.shape) for s in (0.5, 1.2)
    )
    return margin > 0, *map(expit, noisy)


def as_lists(flags, names):
    return [np.asarray(names)[row].tolist() for row in flags]


def as_flags(*columns):
    binarizer = MultiLabelBinarizer().fit([row for column in columns for row in column])
    return [binarizer.transform(column) for column in columns]


def multilabel(actual, predicted, scores=None, weight=None):
    actual, predicted = np.asarray(actual, int), np.asarray(predicted, int)
    weights = {"sample_weight": None if weight is None else np.asarray(weight)}
    values = {
        "subset_accuracy": metrics.accuracy_score(actual, predicted, **weights),
        "hamming_loss": metrics.hamming_loss(actual, predicted, **weights),
        "labels_per_row": np.average(actual.sum(axis=1), weights=weight),
        "predictions_per_row": np.average(predicted.sum(axis=1), weights=weight),
    }
    for name in OVERLAPS:
        for mean in ("micro", "macro", "samples"):
            score = getattr(metrics, f"{name}_score")
            values[f"{name}_{mean}"] = score(
                actual, predicted, average=mean, zero_division=0, **weights
            )
    if scores is not None:
        values["roc_auc_macro"] = metrics.roc_auc_score(actual, scores, **weights)
        values["average_precision_macro"] = metrics.average_precision_score(
            actual, scores, **weights
        )
    return values
