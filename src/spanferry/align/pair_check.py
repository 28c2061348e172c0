"""Detection of sentence pairs that are not translations.

Each pair is scored by how much more similar its two sides are to each other than to the
neighbouring sentences. The expected score of a parallel pair is estimated from the corpus, so the
thresholds adapt to languages that the encoder covers poorly. No transformer layer is run.

Drift is a run of consecutive pairs that are not translations, as after a missing line.
"""

from collections.abc import Mapping, Sequence
from enum import Enum

import numpy as np

from spanferry.align.sentence_embeddings import compute_log_length, compute_sentence_embeddings
from spanferry.align.similarity import SentencePair, SubwordSequencePair
from spanferry.core.arrays import BoolArray, FloatArray
from spanferry.encoder.embedding_table import EmbeddingTable

_MIN_PAIR_COUNT = 8
_PAIRS_PER_BLOCK = 200  # a block is a group of consecutive pairs that are compared with each other
_MAX_SHIFT_LINES = 12
_SWITCH_COST = 8.0  # log-odds penalty for starting a drift run, and again for ending it
_MIN_LONG_RUN_PAIRS = 25
_GLOBAL_DRIFT_RATIO = 0.75  # above this ratio of drift pairs, short drift runs are accepted too
_MAX_DRIFT_MEAN_MARGIN = 0.2  # upper bound on the mean neighbour margin of a long run
_MAX_PAIR_LOG_ODDS = 3.0  # bound on the absolute log odds that one pair contributes


class PairStatus(Enum):
    """The classification of a sentence pair."""

    PARALLEL = "sound"
    MISALIGNED = "doubtful"  # an isolated non-translation among parallel pairs
    DRIFT = "drift"  # in a run of pairs that are not translations


def classify_pairs(
    pairs: Mapping[SentencePair, SubwordSequencePair], table: EmbeddingTable
) -> dict[SentencePair, PairStatus]:
    """Return the status of each of `pairs`, which are distinct, non-empty and in corpus order."""
    if len(pairs) < _MIN_PAIR_COUNT:
        return dict.fromkeys(pairs, PairStatus.PARALLEL)
    block_scores = _compute_block_scores(pairs, table)
    pair_scores = np.concatenate([block.diagonal() for block in block_scores])
    drift_mask = _detect_drift_runs(block_scores, pair_scores)
    # Flag an isolated pair only if nearly all parallel pairs score well above chance.
    lower_quartile = 0 if drift_mask.all() else np.percentile(pair_scores[~drift_mask], 25)
    misaligned_mask = (pair_scores < min(1.6, 0.55 * lower_quartile - 0.9)) & (lower_quartile > 2.5)
    return {
        pair: PairStatus.DRIFT
        if is_drift
        else PairStatus.MISALIGNED
        if is_misaligned
        else PairStatus.PARALLEL
        for pair, is_drift, is_misaligned in zip(pairs, drift_mask, misaligned_mask, strict=True)
    }


def _compute_block_scores(
    pairs: Mapping[SentencePair, SubwordSequencePair], table: EmbeddingTable
) -> list[FloatArray]:
    """Return each block's [sources, targets] scores, in standard deviations above chance."""
    subword_ids_by_side = [[subwords[side].ids for subwords in pairs.values()] for side in (0, 1)]
    log_lengths = np.array([[*map(compute_log_length, pair)] for pair in pairs])
    median_log_ratio = np.median(log_lengths[:, 0] - log_lengths[:, 1])
    lexical_scores, length_scores = [], []
    for block_indices in np.array_split(
        np.arange(len(pairs)), max(1, len(pairs) // _PAIRS_PER_BLOCK)
    ):
        source, target = (
            compute_sentence_embeddings([side[index] for index in block_indices], table)
            for side in subword_ids_by_side
        )
        length_differences = np.abs(
            log_lengths[block_indices, 0, None] - log_lengths[block_indices, 1] - median_log_ratio
        )
        lexical_scores.append(_standardize_scores(source @ target.T))
        length_scores.append(_standardize_scores(-np.minimum(length_differences, 0.6)))
    # Give length more weight when the lexical scores are weak.
    median_lexical_score = np.median(
        np.concatenate([_find_best_diagonal(matrix) for matrix in lexical_scores])
    )
    length_weight = np.interp(median_lexical_score, (1, 3.5), (1.2, 0.5))
    return [
        _standardize_scores(lexical + length_weight * length)
        for lexical, length in zip(lexical_scores, length_scores, strict=True)
    ]


def _standardize_scores(matrix: FloatArray) -> FloatArray:
    """Standardise each cell against the off-diagonal cells of its row and column."""
    pair_count = len(matrix)
    off_diagonal_mask = 1 - np.eye(pair_count)

    def sum_row_and_column_means(values: FloatArray) -> FloatArray:
        masked = values * off_diagonal_mask
        means: FloatArray = (masked.sum(axis=1)[:, None] + masked.sum(axis=0)) / (pair_count - 1)
        return means

    centered = (
        matrix
        - sum_row_and_column_means(matrix)
        + (matrix * off_diagonal_mask).sum() / off_diagonal_mask.sum()
    )
    scaled: FloatArray = centered / np.sqrt(sum_row_and_column_means(centered**2) / 2 + 1e-6)
    return scaled


def _extract_diagonals(matrix: FloatArray, max_shift: int) -> FloatArray:
    """Return one wrapped diagonal for each target shift from `-max_shift` to `max_shift`."""
    row_indices = np.arange(len(matrix))
    return matrix[
        row_indices, (row_indices + np.arange(-max_shift, max_shift + 1)[:, None]) % len(matrix)
    ]


def _find_best_diagonal(matrix: FloatArray) -> FloatArray:
    """Return the diagonal with the highest mean: the translations' scores, even if shifted."""
    diagonals = _extract_diagonals(matrix, min(_MAX_SHIFT_LINES, len(matrix) // 4))
    best_diagonal: FloatArray = diagonals[diagonals.mean(axis=1).argmax()]
    return best_diagonal


def _compute_best_match_score(matrix: FloatArray) -> float:
    """Return the median row maximum, or 0 if it does not exceed chance.

    This estimates the score of translations even if the block's sentences are permuted.
    """
    median_maximum = float(np.median(matrix.max(axis=1)))
    return median_maximum if median_maximum > np.sqrt(2 * np.log(len(matrix))) else 0.0


def _compute_neighbor_margins(matrix: FloatArray) -> FloatArray:
    """Return each pair's score minus its mean score against the lines at most two away.

    Nearby lines often share the topic, so they score above chance without being translations.
    """
    neighbor_scores = (
        np.delete(_extract_diagonals(matrix + matrix.T, 2), 2, axis=0).mean(axis=0) / 2
    )
    neighbor_margins: FloatArray = matrix.diagonal() - neighbor_scores.clip(0)
    return neighbor_margins


def _detect_drift_runs(block_scores: Sequence[FloatArray], pair_scores: FloatArray) -> BoolArray:
    """Return a mask of the runs of pairs whose score is no better than chance.

    Parallel text scores above chance even if the encoder covers its language poorly.
    """
    neighbor_margins = np.concatenate([*map(_compute_neighbor_margins, block_scores)])
    typical_score = np.percentile(np.concatenate([*map(_find_best_diagonal, block_scores)]), 70)
    typical_score = max(typical_score, np.median([*map(_compute_best_match_score, block_scores)]))
    drift_mask = _decode_drift_states(neighbor_margins, np.clip(0.6 * typical_score, 0.6, 2.5))
    diagonals = np.hstack([_extract_diagonals(block, 2) for block in block_scores])
    is_unambiguous = (
        drift_mask.mean() > _GLOBAL_DRIFT_RATIO or np.percentile(pair_scores[~drift_mask], 25) > 3
    )
    for start, stop in np.flatnonzero(np.diff(drift_mask, prepend=False, append=False)).reshape(
        -1, 2
    ):
        is_shifted = (
            diagonals[:, start:stop].mean(axis=1).max() > pair_scores[start:stop].mean() + 2
        )
        # In a low-scoring corpus, a short run counts only if shifting it improves its score.
        has_enough_evidence = is_unambiguous or is_shifted or stop - start >= _MIN_LONG_RUN_PAIRS
        drift_mask[start:stop] = (
            has_enough_evidence
            and neighbor_margins[start:stop].mean()
            < _MAX_DRIFT_MEAN_MARGIN + (stop - start) ** -0.5
        )
    return drift_mask


def _decode_drift_states(neighbor_margins: FloatArray, expected_margin: float) -> BoolArray:
    """Return the Viterbi path, True for drift, over two states of the mean margin.

    The mean is `expected_margin` for parallel pairs and 0 for drift.
    """
    drift_log_odds = (expected_margin * (expected_margin / 2 - neighbor_margins)).clip(
        -_MAX_PAIR_LOG_ODDS, _MAX_PAIR_LOG_ODDS
    )
    # The score of the best path that ends in drift, minus that of the best path that does not.
    path_differences, path_difference = [], -_SWITCH_COST
    for log_odds in drift_log_odds.tolist():
        path_difference = min(max(path_difference, -_SWITCH_COST), _SWITCH_COST) + log_odds
        path_differences.append(path_difference)
    is_drift = path_difference > _SWITCH_COST / 4
    drift_mask = np.zeros(len(neighbor_margins), bool)
    for index in reversed(range(len(neighbor_margins))):
        if abs(path_differences[index]) > _SWITCH_COST:
            is_drift = path_differences[index] > 0
        drift_mask[index] = is_drift
    return drift_mask
