"""Batch sampling and padding. This module does not import torch."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

_LOG_LENGTH_NOISE_STD = 0.15  # varies the composition of the batches between epochs
# A batch is halved until its padded size is at most `batch_size` sequences of this length.
_LONG_SEQUENCE_LENGTH = 128


def create_epoch_batches(
    lengths: Sequence[int], batch_size: int, seed: int, epoch_index: int
) -> list[list[int]]:
    """Group the indices of `lengths` by similar length, and shuffle the groups.

    The number of batches does not depend on `seed` or `epoch_index`.
    """
    rng = np.random.default_rng([seed, epoch_index])
    sorted_indices = np.argsort(
        np.log(lengths) + rng.normal(0, _LOG_LENGTH_NOISE_STD, len(lengths))
    )
    batches, start_index, sorted_lengths = [], 0, sorted(lengths)
    max_padded_size = batch_size * _LONG_SEQUENCE_LENGTH
    while start_index < len(sorted_indices):
        example_count = batch_size
        while (
            example_count > 1
            and example_count * sorted_lengths[start_index : start_index + example_count][-1]
            > max_padded_size
        ):
            example_count //= 2
        batches.append(sorted_indices[start_index : start_index + example_count].tolist())
        start_index += example_count
    return [batches[index] for index in rng.permutation(len(batches))]


def pad_arrays[Scalar: np.generic](arrays: Sequence[NDArray[Scalar]]) -> NDArray[Scalar]:
    """Stack `arrays`, padding the first axis of each with zeros to the maximum length."""
    first_array = arrays[0]
    padded = np.zeros(
        (len(arrays), max(map(len, arrays)), *first_array.shape[1:]), first_array.dtype
    )
    for row, values in zip(padded, arrays, strict=True):
        row[: len(values)] = values
    return padded
