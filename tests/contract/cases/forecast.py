import numpy as np
import pyarrow as pa

from tests.contract.case import ROWS, Case, table
from tests.tasks.forecast import oracle

RNG = np.random.default_rng(0)
# A series has rows in every region and part. The history of the first one is constant.
ITEM, SIZES = RNG.integers(0, 60, ROWS), RNG.uniform(5, 50, 60)
HISTORY = pa.table(
    {
        "item": np.tile(np.arange(60), 12),
        "step": np.arange(12).repeat(60),
        "label": np.tile(SIZES, 12) + RNG.normal(0, 3, 720) * np.tile(np.arange(60) > 0, 12),
    }
).take(RNG.permutation(720))
NEW, OLD = SIZES[ITEM] + RNG.normal(0, 1, ROWS), SIZES[ITEM] + RNG.normal(1, 2, ROWS)
DATA = table(
    item=ITEM,
    step=RNG.integers(12, 15, ROWS),
    label=np.round(RNG.normal(SIZES[ITEM], 3)),
    **{f"new_{n}": np.round(NEW + shift) for n, shift in ((10, -4), (50, 0), (90, 4))},
    **{f"old_{n}": OLD + shift for n, shift in ((10, -2), (50, 0), (90, 2))},
    new_mean=NEW,
)
QUANTILES = {m: {n / 100: f"{m}_{n}" for n in (10, 50, 90)} for m in ("new", "old")}
ARGUMENTS = {
    "label": "label",
    "prediction": {"new": "new_mean"},
    "quantiles": QUANTILES,
    "series": "item",
    "history": HISTORY,
    "order": "step",
    "season": 2,
    "baseline": "old",
}


def expected(rows):
    new, old = (
        oracle.pooled(rows, point, QUANTILES[model])
        | oracle.scaled(rows, point, HISTORY.to_pandas(), 2)
        for model, point in (("new", "new_mean"), ("old", "old_50"))
    )
    gaps = {"mase_difference": "mase", "pinball_difference@0.9": "pinball@0.9"}
    return {"new": new | {name: new[of] - old[of] for name, of in gaps.items()}, "old": old}


CASES = [Case("forecast", "evaluate_forecast", DATA, ARGUMENTS, expected, bounded=True)]
