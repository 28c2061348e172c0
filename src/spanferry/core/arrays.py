"""Array type aliases, and operations on ragged data that numpy lacks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
BoolArray = NDArray[np.bool_]


def compute_start_offsets(sizes: IntArray) -> IntArray:
    """Return the start offset of each segment when segments of these `sizes` are concatenated."""
    start_offsets: IntArray = np.cumsum(sizes) - sizes
    return start_offsets


def compute_ragged_indices(sizes: IntArray) -> tuple[IntArray, IntArray]:
    """Return each element's segment index and its index within that segment.

    The segments have the lengths `sizes` and are concatenated.
    """
    segment_indices = np.repeat(np.arange(len(sizes)), sizes)
    return segment_indices, np.arange(len(segment_indices)) - compute_start_offsets(sizes)[
        segment_indices
    ]


def softmax(scores: FloatArray, axis: int) -> FloatArray:
    """Return the softmax of `scores` along `axis`."""
    probabilities: FloatArray = np.exp(scores - scores.max(axis=axis, keepdims=True))
    probabilities /= probabilities.sum(axis=axis, keepdims=True)
    return probabilities


def normalize_rows(vectors: FloatArray) -> FloatArray:
    """Return `vectors` scaled to unit norm along the last axis, so dot products are cosines."""
    norms = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    normalized: FloatArray = vectors / np.maximum(norms, 1e-6)[..., None]
    return normalized
