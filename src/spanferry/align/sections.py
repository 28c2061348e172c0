"""Splitting of a long pair at sentence boundaries that clearly correspond on both sides.

Alignment is quadratic in the length of a pair. After splitting, a document costs about as much as
its sentences, and a span is searched for only in its own section. Ambiguous boundaries are not
split.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spanferry.align.links import select_argmax_links
from spanferry.align.sentence_embeddings import compute_log_length, compute_sentence_embeddings
from spanferry.align.similarity import SentencePair, Words
from spanferry.core.arrays import BoolArray, FloatArray, IntArray
from spanferry.encoder.model import Encoder
from spanferry.text.offsets import get_token_range
from spanferry.text.sentences import find_sentence_ranges
from spanferry.text.tokens import join_words

SplitPoint = tuple[int, int]  # the source and target word index at which a section starts

MAX_UNSPLIT_WORDS = 128  # a pair is split only if one side has more words than this
# The allowed deviation of a sentence pair's log length ratio from that of the whole pair.
_MAX_LOG_LENGTH_DIFFERENCE = 0.25
_LENGTH_WEIGHT = 0.3
# An isolated match that reaches this ratio of the median score may be a reordered sentence.
_MIN_MATCH_SCORE_RATIO = 0.5
# Below this ratio of consecutive matches, the embeddings are unreliable and the pair is not split.
_MIN_CONSECUTIVE_MATCH_RATIO = 0.5


class PairSection(NamedTuple):
    """The words of one section, with their start indices in the whole pair."""

    words: SentencePair
    source_start: int
    target_start: int


def split_into_sections(
    pair: SentencePair, split_points: Sequence[SplitPoint]
) -> list[PairSection]:
    """Split `pair` at `split_points`, and return the sections in order."""
    source, target = pair
    boundaries = [(0, 0), *split_points, (len(source), len(target))]
    return [
        PairSection(
            (source[source_start:source_stop], target[target_start:target_stop]),
            source_start,
            target_start,
        )
        for (source_start, target_start), (source_stop, target_stop) in pairwise(boundaries)
    ]


def _find_sentence_starts(words: Words) -> list[int]:
    text, tokens = join_words(words)
    return sorted(
        {
            0,
            *(
                get_token_range(tokens, offset, offset)[0]
                for offset, _ in find_sentence_ranges(text)
            ),
        }
    )


def find_split_points(pair: SentencePair, encoder: Encoder) -> list[SplitPoint]:
    """Return the boundaries between adjacent source sentences that match adjacent targets.

    A match is a source and a target sentence that are each other's best-scoring sentence. A
    boundary that a reliable match crosses is excluded. A short pair has no split points.
    """
    if not all(pair) or max(map(len, pair)) <= MAX_UNSPLIT_WORDS:
        return []
    starts = [_find_sentence_starts(words) for words in pair]
    sentences = [
        [words[start:stop] for start, stop in pairwise([*side_starts, len(words)])]
        for words, side_starts in zip(pair, starts, strict=True)
    ]
    source, target = (
        compute_sentence_embeddings(
            [encoder.tokenize_words(sentence).ids for sentence in side], encoder.embedding_table
        )
        for side in sentences
    )
    source_log_lengths, target_log_lengths = (
        np.array([*map(compute_log_length, side)]) for side in sentences
    )
    length_differences = np.abs(
        source_log_lengths[:, None]
        - target_log_lengths
        - (compute_log_length(pair[0]) - compute_log_length(pair[1]))
    )
    scores = source @ target.T - _LENGTH_WEIGHT * length_differences
    source_indices, target_indices = np.nonzero(select_argmax_links(scores))
    is_consecutive = (np.diff(source_indices) == 1) & (np.diff(target_indices) == 1)
    is_in_run = np.append(is_consecutive, False) | np.append(False, is_consecutive)
    if is_in_run.mean() < _MIN_CONSECUTIVE_MATCH_RATIO:
        return []
    has_similar_length = (
        length_differences[source_indices, target_indices] < _MAX_LOG_LENGTH_DIFFERENCE
    )
    split_mask = (
        is_consecutive
        & has_similar_length[:-1]
        & has_similar_length[1:]
        & _find_monotonic_boundaries(
            target_indices, scores[source_indices, target_indices], is_in_run
        )
    )
    return [
        (starts[0][source_index], starts[1][target_index])
        for source_index, target_index in zip(
            source_indices[1:][split_mask], target_indices[1:][split_mask], strict=True
        )
    ]


def _find_monotonic_boundaries(
    target_indices: IntArray, scores: FloatArray, is_in_run: BoolArray
) -> BoolArray:
    """Return a mask of the boundaries between matches that no reliable match crosses.

    A match is reliable if it is in a run of consecutive matches, or scores nearly as high as those.
    """
    is_reliable = is_in_run | (scores >= _MIN_MATCH_SCORE_RATIO * np.median(scores[is_in_run]))
    prefix_maxima = np.maximum.accumulate(np.where(is_reliable, target_indices, -1))
    suffix_minima = np.minimum.accumulate(
        np.where(is_reliable, target_indices, target_indices.max())[::-1]
    )[::-1]
    is_monotonic: BoolArray = prefix_maxima[:-1] < suffix_minima[1:]
    return is_monotonic
