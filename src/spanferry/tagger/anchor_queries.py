"""Inputs of the event extractor's argument network: a window of words around each anchor."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import IntArray, compute_start_offsets
from spanferry.core.records import Range

# Words on each side of an anchor. The limit keeps the cost per anchor constant in long documents.
WINDOW_RADIUS_WORDS = 64
# The smallest distance, in words, of each bucket.
_DISTANCE_BUCKET_BOUNDARIES = np.array([1, 2, 3, 4, 5, 7, 10, 15, 25])
DISTANCE_BUCKET_COUNT = 2 * len(_DISTANCE_BUCKET_BOUNDARIES) + 1


class AnchorQuery(NamedTuple):
    """An anchor whose arguments are to be predicted; [`start`, `stop`) is its word range."""

    sentence_index: int  # the index of the anchor's sentence in the batch
    start: int
    stop: int
    type_id: int


class AnchorWindowBatch(NamedTuple):
    """The windows of a batch of queries. Word indices refer to the concatenated sentences."""

    word_indices: IntArray  # [queries, max_length]
    lengths: IntArray
    distance_buckets: IntArray  # [queries, max_length]: bucketed signed distance from the anchor
    anchor_boundaries: IntArray  # [queries, 2]: indices of the anchor's first and last word
    type_ids: IntArray


def get_anchor_window(anchor_start: int, anchor_stop: int, sentence_length: int) -> Range:
    """Return the word range in which the arguments of an anchor are predicted."""
    return max(anchor_start - WINDOW_RADIUS_WORDS, 0), min(
        anchor_stop + WINDOW_RADIUS_WORDS, sentence_length
    )


def build_anchor_windows(
    queries: Sequence[AnchorQuery], sentence_lengths: Sequence[int]
) -> AnchorWindowBatch:
    """Return the padded index arrays for the windows of `queries`."""
    sentence_indices, anchor_starts, anchor_stops, type_ids = np.array(queries).T
    window_starts, window_stops = np.array(
        [
            get_anchor_window(query.start, query.stop, sentence_lengths[query.sentence_index])
            for query in queries
        ]
    ).T
    word_indices = np.minimum(
        window_starts[:, None] + np.arange((window_stops - window_starts).max()),
        window_stops[:, None] - 1,
    )
    signed_distances = word_indices - np.clip(
        word_indices, anchor_starts[:, None], anchor_stops[:, None] - 1
    )
    distance_buckets = len(_DISTANCE_BUCKET_BOUNDARIES) + np.sign(
        signed_distances
    ) * np.searchsorted(_DISTANCE_BUCKET_BOUNDARIES, abs(signed_distances), side="right")
    sentence_start_indices = compute_start_offsets(np.array(sentence_lengths))[
        sentence_indices, None
    ]
    anchor_boundaries = np.stack([anchor_starts, anchor_stops - 1], axis=1)
    return AnchorWindowBatch(
        sentence_start_indices + word_indices,
        window_stops - window_starts,
        distance_buckets,
        sentence_start_indices + anchor_boundaries,
        type_ids,
    )
