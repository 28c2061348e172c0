"""Bootstrap intervals and the paired randomisation test, with the sentence as the unit.

Sentences with equal counts are interchangeable, so a resample is one multinomial draw over the
distinct count rows. The cost depends on the number of distinct rows, not on the corpus size.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

# The number of sentences per count row. A row is the gold count, then each system's correct and
# predicted counts. If the score is a product of `factor_count` F1 values, a row is the
# concatenation of one such row per factor.
CountHistogram = Mapping[tuple[int, ...], int]

_RESAMPLES_PER_BATCH = 500


def _convert_to_arrays(histogram: CountHistogram) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    rows = sorted(histogram)
    return np.array(rows, dtype=np.float64), np.array([histogram[row] for row in rows])


def _compute_batch_sizes(resample_count: int) -> list[int]:
    return [
        min(_RESAMPLES_PER_BATCH, resample_count - start_index)
        for start_index in range(0, resample_count, _RESAMPLES_PER_BATCH)
    ]


def _compute_f1(totals: NDArray[np.float64], factor_count: int) -> NDArray[np.float64]:
    """Return the F1 of each system, along the last axis."""
    totals = totals.reshape(*totals.shape[:-1], factor_count, -1)
    factor_scores = 2 * totals[..., 1::2] / np.maximum(totals[..., 2::2] + totals[..., :1], 1)
    return np.asarray(factor_scores.prod(axis=-2))


def compute_bootstrap_intervals(
    histogram: CountHistogram, resample_count: int, seed: int, factor_count: int = 1
) -> list[tuple[float, float]]:
    """Return 95% percentile intervals of the first system's F1 and of each F1 difference.

    A difference is the first system's F1 minus the F1 of one other system.
    """
    rows, frequencies = _convert_to_arrays(histogram)
    generator, sentence_count = np.random.default_rng(seed), frequencies.sum()
    sample_batches = (
        generator.multinomial(sentence_count, frequencies / sentence_count, batch_size)
        for batch_size in _compute_batch_sizes(resample_count)
    )
    scores = np.concatenate(
        [_compute_f1(samples @ rows, factor_count) for samples in sample_batches]
    )
    scores[:, 1:] = scores[:, :1] - scores[:, 1:]
    return [(low, high) for low, high in np.quantile(scores, [0.025, 0.975], axis=0).T.tolist()]


def compute_paired_p_value(
    histogram: CountHistogram, resample_count: int, seed: int, factor_count: int = 1
) -> float:
    """Return the two-sided p-value of two systems' F1 difference under random sentence swaps."""
    rows, frequencies = _convert_to_arrays(histogram)
    generator = np.random.default_rng(seed)
    swapped_rows = rows.reshape(len(rows), factor_count, -1)[..., [0, 3, 4, 1, 2]].reshape(
        rows.shape
    )
    totals, swap_deltas = frequencies @ rows, swapped_rows - rows
    # The tolerance keeps rounding errors from breaking ties.
    observed_difference = abs(np.diff(_compute_f1(totals, factor_count))) - 1e-12
    extreme_count = 0
    for batch_size in _compute_batch_sizes(resample_count):
        swap_counts = generator.binomial(frequencies, 0.5, (batch_size, len(frequencies)))
        extreme_count += int(
            (
                abs(np.diff(_compute_f1(totals + swap_counts @ swap_deltas, factor_count)))
                >= observed_difference
            ).sum()
        )
    return (extreme_count + 1) / (resample_count + 1)
