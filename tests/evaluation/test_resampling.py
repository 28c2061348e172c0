from random import Random

import numpy as np
import pytest
from scipy import stats

from spanferry import score
from support.evaluation_samples import make_placeholder_record

SPANS = [(index, index + 1, "X") for index in range(4)]


def make_predictions(random, record_count, recall):
    """Return records with a random number of the four gold spans, and those numbers."""
    correct_counts = [sum(random.random() < recall for _ in SPANS) for _ in range(record_count)]
    return [make_placeholder_record(4, *SPANS[:count]) for count in correct_counts], np.array(
        correct_counts
    )


def compute_f1(correct_counts, axis=-1):
    return (
        2 * correct_counts.sum(axis) / (correct_counts.sum(axis) + 4 * correct_counts.shape[axis])
    )


def test_bootstrap_interval_matches_scipy_and_depends_on_seed():
    predicted, correct_counts = make_predictions(Random(0), 80, 0.6)
    gold = [make_placeholder_record(4, *SPANS)] * 80
    result = score(predicted, gold, interval=True)
    expected_interval = stats.bootstrap(
        [correct_counts], compute_f1, method="percentile", rng=0
    ).confidence_interval
    assert result.interval == pytest.approx(tuple(expected_interval), abs=0.004)
    assert "resamples:10000|seed:0" in result.signature
    first_result, same_seed_result, other_seed_result = (
        score(predicted, gold, interval=True, resamples=50, seed=seed) for seed in (1, 1, 2)
    )
    assert first_result.interval == same_seed_result.interval != other_seed_result.interval


@pytest.mark.parametrize("seed", range(3))
def test_paired_test_matches_exact_permutation_test(seed):
    random = Random(seed)
    (first_records, first_counts), (second_records, second_counts) = (
        make_predictions(random, 10, 0.75),
        make_predictions(random, 10, 0.55),
    )
    comparison = score(
        first_records, [make_placeholder_record(4, *SPANS)] * 10, against=second_records
    ).comparison
    expected = stats.permutation_test(
        [first_counts, second_counts],
        lambda x, y, axis: compute_f1(x, axis) - compute_f1(y, axis),
        permutation_type="samples",
    )
    assert comparison.difference == pytest.approx(expected.statistic)
    assert comparison.p_value == pytest.approx(expected.pvalue, abs=0.015)
    assert comparison.interval[0] < comparison.difference < comparison.interval[1]


def test_identical_systems_have_zero_difference():
    predicted, _ = make_predictions(Random(0), 20, 0.5)
    comparison = score(
        predicted, [make_placeholder_record(4, *SPANS)] * 20, against=predicted
    ).comparison
    assert (comparison.difference, comparison.interval, comparison.p_value) == (0, (0, 0), 1)
