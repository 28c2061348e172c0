"""Batched inference over sentences, deduplicated and grouped by length."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from spanferry.core.arrays import IntArray
from spanferry.execution.batching import batch_items
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import limit_blas_to_one_thread, map_in_threads
from spanferry.tagger.base import Words

_MAX_BATCH_WORDS = 1024


def map_in_length_batches[Result](
    process_batch: Callable[[Sequence[Words]], Sequence[Result]],
    sentences: Iterable[Words],
    execution: ExecutionOptions,
) -> Iterator[tuple[Words, Result]]:
    """Yield each distinct sentence with its result. Batches do not depend on the thread count."""
    # Longest first, so that the short batches at the end balance the load across threads.
    sorted_sentences = sorted(dict.fromkeys(sentences), key=len, reverse=True)
    batches = list(batch_items(sorted_sentences, len, max_size=_MAX_BATCH_WORDS))
    with limit_blas_to_one_thread():
        for batch, results in zip(
            batches, map_in_threads(process_batch, batches, execution.threads), strict=True
        ):
            yield from zip(batch, results, strict=True)


def compute_reversal_indices(lengths: IntArray) -> IntArray:
    """Return indices that reverse the first `lengths[i]` items of row i and keep its padding."""
    positions = np.arange(lengths.max())
    return np.where(positions < lengths[:, None], lengths[:, None] - 1 - positions, positions)
