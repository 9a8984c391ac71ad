import numpy as np

from tests.contract.case import ROWS, Case, table
from tests.tasks.multilabel import oracle

NAMES = ["ant", "bee", "cat"]
FLAGS, SHARP, SOFT = oracle.tagged(ROWS, len(NAMES))
LISTS = table(y=oracle.as_lists(FLAGS, NAMES), p=list(SHARP.round(2)))
TEXTS = table(
    y=["|".join(row) for row in oracle.as_lists(FLAGS, NAMES)],
    **{f"sharp_{name}": column for name, column in zip(NAMES, SHARP.T, strict=True)},
    **{f"soft_{name}": column for name, column in zip(NAMES, SOFT.T, strict=True)},
)
MODELS = {model: [f"{model}_{name}" for name in NAMES] for model in ("sharp", "soft")}


def expected(rows, labels, scores):
    (flags,) = oracle.as_flags(labels)
    return oracle.multilabel(flags, scores >= 0.5, scores, rows.weight)


def from_lists(rows):
    return {"p": expected(rows, rows.y, np.stack(rows.p))}


def from_texts(rows):
    labels = [text.split("|") if text else [] for text in rows.y]
    return {
        model: expected(rows, labels, rows[names].to_numpy()) for model, names in MODELS.items()
    }


GRID = {"label": "y", "probabilities": "p", "classes": NAMES, "exact": False}
EXACT = {"label": "y", "probabilities": MODELS, "classes": NAMES, "baseline": "soft"}
MEANS = tuple(f"{name}_macro" for name in (*oracle.OVERLAPS, "roc_auc", "average_precision"))
CASES = [
    Case("multilabel", "evaluate_multilabel", LISTS, GRID, from_lists, bounded=True, pooled=MEANS),
]
PAIRED = Case("multilabel exact", "evaluate_multilabel", TEXTS, EXACT, from_texts)
"""Only the long run has time for it."""
