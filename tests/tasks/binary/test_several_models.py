"""Models that are read alike share their finishing, which must not show in their figures."""

import numpy as np
import pytest

import evalspark as es
from tests.support.compare import assert_close, rows_of
from tests.support.engines import LOCAL
from tests.support.samples import sample


@pytest.mark.filterwarnings("ignore::evalspark.EvaluationWarning")
@pytest.mark.parametrize("exact", [False, True])
def test_each_model_has_the_tables_that_it_has_alone(exact):
    rows = sample(1_500)
    scores = {"first": rows.score, "alike": rows.score**2, "cut": np.sqrt(rows.score)}
    scores |= {"lower": 1 - rows.score, "margin": 9 * rows.score - 4}
    frame = LOCAL.frame(rows, **scores)
    thresholds = dict.fromkeys(scores, 0.4) | {"cut": 0.6}
    directions = dict.fromkeys(scores, "higher") | {"lower": "lower"}

    def report(*names):
        by_model = {"threshold": thresholds, "direction": directions}
        by_model = {
            option: {name: values[name] for name in names} for option, values in by_model.items()
        }
        shared = {"by": "group", "exact": exact, "profit": es.Profit.campaign(9, 1)}
        return es.evaluate_binary(frame, "label", list(names), **by_model, **shared)

    together = report(*scores)
    for name in scores:
        alone = report(name)
        for table in ("metrics", "roc", "lift", "thresholds", "profit"):
            assert_close(rows_of(together, table, model=name), rows_of(alone, table), table=table)
