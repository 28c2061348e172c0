"""An iterative statistical word aligner, trained on the shard that it aligns.

Each iteration scores every word pair by a prior (encoder and string similarity), by how often the
two word types are linked elsewhere in the corpus, and by the links of neighbouring words. The
encoder dominates for languages that it covers, and the co-occurrence counts for other languages.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanferry.align.similarity import EncoderSimilarity, SentencePair
from spanferry.align.vocabulary import ShardVocabulary
from spanferry.core.arrays import FloatArray

_STEM_CHARACTERS = 4  # inflected forms with the same prefix share their counts
_LINK_SMOOTHING = 0.09
_WORD_SMOOTHING = 1.4


@dataclass(frozen=True, slots=True)
class LinkProbabilities:
    """Link probabilities, as [source words, target words]."""

    forward: FloatArray  # each row sums to 1
    backward: FloatArray  # each column sums to 1

    def compute_geometric_mean(self) -> FloatArray:
        """Return the elementwise geometric mean of `forward` and `backward`."""
        return np.sqrt(self.forward * self.backward)


def estimate_link_probabilities(
    pairs: Sequence[SentencePair],
    string_similarities: Sequence[FloatArray],
    similarities: Sequence[EncoderSimilarity | None],
    encoder_weight: float,
) -> list[LinkProbabilities]:
    """Align distinct, non-empty `pairs`. `encoder_weight` is in [0, 1]."""

    def interpolate(value_at_zero: float, value_at_one: float) -> float:
        return value_at_zero + encoder_weight * (value_at_one - value_at_zero)

    priors = [
        _compute_prior_log_odds(string_similarity, similarity, interpolate(3, 13))
        for string_similarity, similarity in zip(string_similarities, similarities, strict=True)
    ]
    cooccurrences = _CooccurrenceCounts(pairs)
    alignments = [_normalize_log_odds(prior) for prior in priors]
    for _ in range(round(interpolate(8, 3))):
        links = [alignment.compute_geometric_mean() for alignment in alignments]
        alignments = [
            _normalize_log_odds(
                prior
                + interpolate(2.3, 1) * lexical_log_odds
                + _compute_neighbor_log_odds(pair_links, diagonal_weight=interpolate(0.8, 0))
            )
            for prior, lexical_log_odds, pair_links in zip(
                priors, cooccurrences.compute_log_odds(links), links, strict=True
            )
        ]
    return alignments


def _compute_prior_log_odds(
    string_similarity: FloatArray, similarity: EncoderSimilarity | None, cosine_weight: float
) -> FloatArray:
    source_positions, target_positions = (
        (np.arange(word_count, dtype=np.float32) + 0.5) / word_count
        for word_count in string_similarity.shape
    )
    log_odds: FloatArray = 7 * np.maximum(string_similarity - 0.5, 0) - 0.3 * np.abs(
        source_positions[:, None] - target_positions
    )
    if similarity is not None:
        log_odds += cosine_weight * similarity.cosine + np.sqrt(
            similarity.forward * similarity.backward
        )
    return log_odds


class _CooccurrenceCounts:
    """Link counts of word-type pairs, relative to the counts expected from word frequencies."""

    def __init__(self, pairs: Sequence[SentencePair]) -> None:
        source, target = (
            ShardVocabulary([pair[side] for pair in pairs], _STEM_CHARACTERS) for side in (0, 1)
        )
        target_type_count = len(target.type_counts)
        cell_keys = [
            (source_type_ids[:, None] * target_type_count + target_type_ids).ravel()
            for source_type_ids, target_type_ids in zip(
                source.sentence_type_ids, target.sentence_type_ids, strict=True
            )
        ]
        self._pair_offsets = np.cumsum([len(cells) for cells in cell_keys])[:-1]
        distinct_keys, self._cell_type_ids = np.unique(
            np.concatenate(cell_keys), return_inverse=True
        )
        source_frequencies, target_frequencies = (
            (side.type_counts - 1) / _WORD_SMOOTHING + 1 for side in (source, target)
        )
        expected_counts = _LINK_SMOOTHING * np.sqrt(
            source_frequencies[distinct_keys // target_type_count]
            * target_frequencies[distinct_keys % target_type_count]
        )
        self._expected_counts = expected_counts.astype(np.float32)[self._cell_type_ids]

    def compute_log_odds(self, links: list[FloatArray]) -> list[FloatArray]:
        """Return each link's leave-one-out log odds, so that a word cannot reinforce itself."""
        link_weights = np.concatenate([matrix.ravel() for matrix in links])
        leave_one_out_counts = (
            np.bincount(self._cell_type_ids, link_weights).astype(np.float32)[self._cell_type_ids]
            - link_weights
        )
        log_odds = np.log(
            (np.maximum(leave_one_out_counts, 0) + _LINK_SMOOTHING) / self._expected_counts
        )
        pair_log_odds = np.split(log_odds, self._pair_offsets)
        return [
            values.reshape(matrix.shape)
            for values, matrix in zip(pair_log_odds, links, strict=True)
        ]


def _normalize_log_odds(log_odds: FloatArray) -> LinkProbabilities:
    weights = np.exp(log_odds.clip(-40, 60))
    return LinkProbabilities(
        weights / weights.sum(axis=1, keepdims=True), weights / weights.sum(axis=0)
    )


def _compute_neighbor_log_odds(links: FloatArray, diagonal_weight: float) -> FloatArray:
    """Return the log odds added by links within two words. Sentence boundaries count as linked."""
    window_sums = np.zeros((links.shape[0] + 4, links.shape[1] + 4), np.float32)
    window_sums[2:-2, 2:-2] = links
    window_sums[1, 1] = window_sums[-2, -2] = 1
    diagonal_sums = window_sums[1:-3, 1:-3] + window_sums[3:-1, 3:-1]
    for _ in range(2):
        window_sums = (
            window_sums[1:-3]
            + window_sums[2:-2]
            + window_sums[3:-1]
            + 0.4 * (window_sums[:-4] + window_sums[4:])
        ).T
    log_odds: FloatArray = window_sums - links + diagonal_weight * diagonal_sums
    return log_odds
