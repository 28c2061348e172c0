"""Generation of candidate target ranges for one source span."""

from dataclasses import dataclass

import numpy as np

from spanferry.core.arrays import FloatArray, IntArray

MAX_CANDIDATES = 32
_MIN_WORD_MASS_RATIO = 0.08  # a high-mass word has at least this ratio of the maximum mass
_BOUNDARY_KERNEL = np.ones(5)  # a boundary may be up to two words from a high-mass word
_MAX_BOUNDARY_WORDS = 80


@dataclass(frozen=True, slots=True)
class CandidateRanges:
    """Half-open word ranges, in descending order of a heuristic (untrained) score."""

    starts: IntArray
    stops: IntArray
    scores: FloatArray


def compute_prefix_sums(values: FloatArray) -> FloatArray:
    """Return prefix sums along axis 0, so that `sums[stop] - sums[start]` is a range's sum."""
    sums = np.zeros((len(values) + 1, *values.shape[1:]), np.float32)
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


def find_candidates(
    forward_mass: FloatArray, backward_mass: FloatArray, source_word_count: int
) -> CandidateRanges:
    """Return the best target ranges by the harmonic mean of alignment recall and precision.

    Mass is link probability. `forward_mass` is the fraction of the source span's mass that each
    target word receives.
    `backward_mass` is the fraction of each target word's mass that goes to the source span.
    """
    mass = forward_mass * source_word_count + backward_mass
    window_mass = np.convolve(mass * (mass >= _MIN_WORD_MASS_RATIO * mass.max()), _BOUNDARY_KERNEL)[
        2:-2
    ]
    boundary_indices = np.flatnonzero(window_mass)
    if len(boundary_indices) > (max_boundary_count := _MAX_BOUNDARY_WORDS + 2 * source_word_count):
        boundary_indices = np.sort(np.argsort(-window_mass, kind="stable")[:max_boundary_count])
    widths = boundary_indices - boundary_indices[:, None] + 1
    first_indices, last_indices = np.nonzero((widths > 0) & (widths <= 3 * source_word_count + 8))
    starts, stops = boundary_indices[first_indices], boundary_indices[last_indices] + 1
    sums = compute_prefix_sums(np.column_stack([forward_mass, backward_mass]))
    recall, precision = (sums[stops] - sums[starts]).T
    precision = precision / (stops - starts)
    scores = 2 * recall * precision / (recall + precision + 1e-6)
    top_indices = np.argsort(-scores, kind="stable")[:MAX_CANDIDATES]
    return CandidateRanges(starts[top_indices], stops[top_indices], scores[top_indices])
