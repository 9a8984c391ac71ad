import pytest

from benchmarks.coverage import CASES, coverage


@pytest.mark.parametrize("case", CASES)
def test_the_95_percent_intervals_cover_the_truth_93_to_97_percent_of_the_time(case):
    shares = coverage(case)
    assert len(shares) == 5
    assert all(0.93 <= share <= 0.97 for share in shares.values()), shares


def test_taking_sampling_weights_for_counts_would_not():
    assert coverage("downsampled", repeats=300, weights_as_counts=True)["roc_auc"] < 0.8
