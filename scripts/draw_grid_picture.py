"""Draw docs/images/grid.png: the credit data's ROC curve on a very coarse grid."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

ROOT = Path(__file__).parents[1]
BLUE, ORANGE, GREY = "#0072B2", "#D55E00", "#444444"

rows = pd.read_csv(ROOT / "examples/data/credit.csv").sort_values("logit", ascending=False)
key = np.floor(np.log(rows.logit / (1 - rows.logit)) * 2).to_numpy()
tpr, fpr = (np.r_[0, np.cumsum(rows.label == y) / np.sum(rows.label == y)] for y in (1, 0))
edges = np.r_[0, np.flatnonzero(np.diff(key)) + 1, len(key)]
x, y = fpr[edges], tpr[edges]
shown = np.argmax(np.diff(x) * np.diff(y))

figure, (whole, one) = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
whole.bar(x[:-1], np.diff(y), np.diff(x), y[:-1], align="edge", color=BLUE, alpha=0.2)
whole.plot(x, y, "o-", color=BLUE, markersize=4)
whole.set(title="Each bucket is a box with exact corners (k = 1)", xlim=(0, 1), ylim=(0, 1.01))
whole.set(xlabel="False positive rate", ylabel="True positive rate")

(left, right), (low, high) = x[shown : shown + 2], y[shown : shown + 2]
inside = slice(edges[shown], edges[shown + 1] + 1)
whole.add_patch(plt.Rectangle((left, low), right - left, high - low, fill=False, color=ORANGE))
one.fill_between([left, right], low, high, color=BLUE, alpha=0.1)
one.plot([left, left, right], [low, high, high], "--", color=ORANGE, label="best: positives first")
one.plot([left, right, right], [low, low, high], ":", color=ORANGE, label="worst: negatives first")
one.plot([left, right], [low, high], "o-", color=BLUE, label="reported: all tied")
one.plot(fpr[inside], tpr[inside], color=GREY, linewidth=1, label="true order")
one.set(title="The marked box: the error is at most half of it", xlabel="False positive rate")
one.legend(loc=(0.48, 0.09), frameon=False)
figure.savefig(ROOT / "docs/images/grid.png", dpi=110)
