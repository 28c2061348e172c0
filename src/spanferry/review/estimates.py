"""Estimates of precision and of the remaining errors, from the answers so far."""

from statistics import NormalDist

import numpy as np
from msgspec import Struct

from spanferry.core.arrays import BoolArray, FloatArray

_Z_SCORE = NormalDist().inv_cdf(0.975)
# The prior: predicted error probabilities are calibrated, and 1 in 50 confident spans is wrong.
_PREDICTED_ERROR_PSEUDOCOUNT, _CONFIDENT_SPAN_PSEUDOCOUNT = 5, 50
_EM_ITERATION_COUNT = 20


class PrecisionEstimate(Struct, frozen=True):
    """The proportion of a random sample that needed no change, with its 95% Wilson interval.

    The field names are `--json` keys.
    """

    right: int  # the number of correct spans
    sample: int  # the sample size
    share: float  # `right` / `sample`
    low: float
    high: float

    def __str__(self) -> str:
        return (
            f"Precision before review: {self.share:.1%} ({self.right:,} of {self.sample:,}), "
            f"95% interval {self.low:.1%} to {self.high:.1%}."
        )


def estimate_precision(correct_count: int, sample_size: int) -> PrecisionEstimate | None:
    """Return the precision with its Wilson interval, or None if `sample_size` is 0."""
    if not sample_size:
        return None
    interval_centre = (correct_count + _Z_SCORE**2 / 2) / (sample_size + _Z_SCORE**2)
    half_width = (
        _Z_SCORE
        * (correct_count * (sample_size - correct_count) / sample_size + _Z_SCORE**2 / 4) ** 0.5
        / (sample_size + _Z_SCORE**2)
    )
    return PrecisionEstimate(
        correct_count,
        sample_size,
        correct_count / sample_size,
        max(0, interval_centre - half_width),
        min(1, interval_centre + half_width),
    )


def calibrate_error_probabilities(
    probabilities: FloatArray, reviewed_probabilities: FloatArray, is_changed: BoolArray
) -> FloatArray:
    """Return `probabilities` calibrated on the reviewed items.

    `reviewed_probabilities` are those items' predicted error probabilities, and `is_changed`
    marks the ones that the reviewer changed. Errors are modelled as a mixture of predicted and
    unpredicted errors, whose two rates are fitted by expectation-maximisation.
    """
    predicted_rate, unpredicted_rate = 1.0, 1 / _CONFIDENT_SPAN_PSEUDOCOUNT
    changed_probabilities, expected_error_count = (
        reviewed_probabilities[is_changed],
        float(reviewed_probabilities.sum()),
    )
    for _ in range(_EM_ITERATION_COUNT):
        predicted_error_count = float(
            (
                predicted_rate
                * changed_probabilities
                / (
                    predicted_rate * changed_probabilities
                    + unpredicted_rate * (1 - changed_probabilities)
                )
            ).sum()
        )
        predicted_rate = (predicted_error_count + _PREDICTED_ERROR_PSEUDOCOUNT) / (
            expected_error_count + _PREDICTED_ERROR_PSEUDOCOUNT
        )
        unpredicted_rate = (len(changed_probabilities) - predicted_error_count + 1) / (
            len(reviewed_probabilities) - expected_error_count + _CONFIDENT_SPAN_PSEUDOCOUNT
        )
    return np.minimum(1, predicted_rate * probabilities + unpredicted_rate * (1 - probabilities))
