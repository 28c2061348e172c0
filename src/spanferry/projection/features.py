"""The scorer's features for a source span, its candidates and their context words.

No feature depends on a label's name or on a word's identity.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanferry.align.matrices import AlignmentByPair, AlignmentMatrices
from spanferry.align.similarity import SentencePair
from spanferry.align.string_similarity import compute_lcs_similarity, compute_phonetic_key
from spanferry.core.arrays import FloatArray, IntArray, softmax
from spanferry.core.records import Range
from spanferry.projection import token_features
from spanferry.projection.candidates import CandidateRanges, compute_prefix_sums, find_candidates
from spanferry.text.normalization import romanize_word

# A pair of word lists, and the word ranges of its source spans.
ProjectionInput = tuple[SentencePair, tuple[Range, ...]]

_CONTEXT_WORDS = 2  # on each side of a candidate
_FORWARD_COLUMNS, _BACKWARD_COLUMNS = slice(0, 3), slice(3, 6)
_SHAPE_COLUMNS = slice(token_features.LETTER_COUNT_COLUMN + 1)
_MAX_KEY_CHARACTERS = 64  # string similarity beyond this length does not locate a boundary


@dataclass(frozen=True, slots=True)
class SpanFeatures:
    """The scorer's input for one source span."""

    candidates: CandidateRanges
    span_features: FloatArray  # one row
    word_features: FloatArray  # a row for each target word in or near a candidate
    candidate_features: FloatArray
    first_row_indices: IntArray  # each candidate's first and last row in `word_features`
    last_row_indices: IntArray


class ShardFeatureExtractor:
    """A feature extractor for the pairs of one shard, which share their corpus statistics."""

    def __init__(
        self, alignments: AlignmentByPair, projection_inputs: Sequence[ProjectionInput]
    ) -> None:
        self._alignments = alignments
        spans_by_pair = dict(projection_inputs)
        pair_matrices = [alignments[pair] for pair in spans_by_pair]
        link_features = [
            _compute_word_link_features(matrices, spans_by_pair[pair])
            for pair, matrices in zip(spans_by_pair, pair_matrices, strict=True)
        ]
        features_by_side = (
            token_features.compute_token_features(
                [pair[side] for pair in spans_by_pair],
                [matrices.subwords[side].subword_counts for matrices in pair_matrices],
                [pair_features[side] for pair_features in link_features],
            )
            for side in (0, 1)
        )
        self._token_features = dict(
            zip(spans_by_pair, zip(*features_by_side, strict=True), strict=True)
        )

    def __call__(self, projection_input: ProjectionInput) -> list[SpanFeatures]:
        """Return the features of each span of `projection_input`."""
        pair, spans = projection_input
        pair_extractor = _PairFeatureExtractor(
            pair, spans, self._alignments, *self._token_features[pair]
        )
        return [pair_extractor.extract_span_features(start, stop) for start, stop in spans]


def _create_span_mask(spans: Sequence[Range], word_count: int) -> FloatArray:
    mask = np.zeros(word_count, np.float32)
    for start, stop in spans:
        mask[start:stop] = 1
    return mask


def _compute_word_link_features(
    matrices: AlignmentMatrices, spans: Sequence[Range]
) -> tuple[FloatArray, FloatArray]:
    """Return each word's highest link probability and span membership, for both sides."""
    links = matrices.alignment.compute_geometric_mean()
    span_mask = _create_span_mask(spans, len(links))
    return (
        np.column_stack([links.max(axis=1), span_mask]),
        np.column_stack([links.max(axis=0), span_mask @ matrices.alignment.backward]),
    )


def _compute_neighbor_cosines(cosine_matrix: FloatArray) -> FloatArray:
    """Return each word's cosines with the previous and the next word."""
    cosines = np.zeros((len(cosine_matrix), 2), np.float32)
    cosines[1:, 0] = cosines[:-1, 1] = cosine_matrix.diagonal(1)
    return cosines


class _PairFeatureExtractor:
    """One pair's matrices, stacked so that a span's features are a few slices."""

    def __init__(
        self,
        pair: SentencePair,
        spans: Sequence[Range],
        alignments: AlignmentByPair,
        source_features: FloatArray,
        target_features: FloatArray,
    ) -> None:
        matrices = alignments[pair]
        similarity, alignment = matrices.similarity, matrices.alignment
        source_word_count, target_word_count = similarity.cosine.shape
        self._encoder_weight = matrices.encoder_weight
        self._similarity = similarity
        self._log_word_ratio = np.log(target_word_count / source_word_count)
        # [source words with a padding row at each end, target words, 3 forward + 3 backward]
        self._alignment_mass = np.zeros((source_word_count + 2, target_word_count, 6), np.float32)
        forward = similarity.forward, alignment.forward, softmax(15 * similarity.static_cosine, 1)
        backward = (
            similarity.backward,
            alignment.backward,
            softmax(15 * similarity.static_cosine, 0),
        )
        np.stack([*forward, *backward], axis=2, out=self._alignment_mass[1:-1])
        del forward, backward
        similarities = (
            similarity.cosine,
            similarity.static_cosine,
            matrices.string_similarity,
            alignment.compute_geometric_mean(),
        )
        self._stacked_similarities = np.stack(similarities, axis=2)
        self._span_membership = _create_span_mask(spans, source_word_count) @ alignment.backward
        self._source_features = np.zeros(
            (source_word_count + 2, source_features.shape[1] + 6), np.float32
        )
        self._source_features[1:-1] = np.column_stack(
            [
                source_features,
                self._stacked_similarities.max(axis=1),
                _compute_neighbor_cosines(similarity.source_cosine),
            ]
        )
        self._target_features = np.column_stack(
            [
                target_features,
                self._stacked_similarities.max(axis=0),
                _compute_neighbor_cosines(similarity.target_cosine),
            ]
        )
        self._log_letter_ratio = np.log(
            (target_features[:, token_features.LETTER_COUNT_COLUMN].sum() + 1)
            / (source_features[:, token_features.LETTER_COUNT_COLUMN].sum() + 1)
        )
        self._string_keys = [
            [[*map(compute_key, words)] for words in pair]
            for compute_key in (romanize_word, compute_phonetic_key)
        ]
        self._gram_prefix_sums = compute_prefix_sums(
            compute_prefix_sums(similarity.target_cosine).T
        )

    def extract_span_features(self, start: int, stop: int) -> SpanFeatures:
        """Return the features of the source span over the word range [`start`, `stop`)."""
        mass = self._alignment_mass[start + 1 : stop + 1].sum(axis=0)
        mass[:, _FORWARD_COLUMNS] /= stop - start
        encoder_weight = self._encoder_weight * 0.4
        mixture_weights = np.array([encoder_weight, 1 - encoder_weight, 0], np.float32)
        candidates = find_candidates(
            mass[:, _FORWARD_COLUMNS] @ mixture_weights,
            mass[:, _BACKWARD_COLUMNS] @ mixture_weights,
            stop - start,
        )
        word_features, word_indices = self._extract_word_features(start, stop, mass, candidates)
        source_features = self._source_features[start + 1 : stop + 1]
        span_features = np.concatenate(
            [
                self._source_features[[start, start + 1, stop, stop + 1]].ravel(),
                source_features.mean(axis=0),
                [
                    self._encoder_weight,
                    np.log(stop - start),
                    stop - start == 1,
                    self._log_word_ratio,
                ],
            ],
            dtype=np.float32,
        )
        return SpanFeatures(
            candidates,
            span_features,
            word_features,
            self._extract_candidate_features(start, stop, mass, candidates),
            np.searchsorted(word_indices, candidates.starts),
            np.searchsorted(word_indices, candidates.stops - 1),
        )

    def _extract_word_features(
        self, start: int, stop: int, mass: FloatArray, candidates: CandidateRanges
    ) -> tuple[FloatArray, IntArray]:
        """Return the feature rows and indices of the target words in or near a candidate.

        Rows for indices outside the sentence are zero.
        """
        target_word_count = len(mass)
        coverage_deltas = np.bincount(
            candidates.starts, minlength=target_word_count + 2 * _CONTEXT_WORDS + 1
        )
        coverage_deltas -= np.bincount(
            candidates.stops + 2 * _CONTEXT_WORDS, minlength=len(coverage_deltas)
        )
        word_indices = np.flatnonzero(coverage_deltas.cumsum()) - _CONTEXT_WORDS
        clipped_indices = word_indices.clip(0, target_word_count - 1)
        span_mass = self._alignment_mass[start + 1 : stop + 1, clipped_indices]
        boundary_mass = self._alignment_mass[[start, start + 1, stop, stop + 1]][:, clipped_indices]
        max_similarities = self._stacked_similarities[start:stop, clipped_indices].max(axis=0)
        target_features = self._target_features[clipped_indices]
        rows = np.column_stack(
            [
                mass[clipped_indices],
                np.log(mass[clipped_indices] + 1e-4) / 5,
                span_mass[:, :, _FORWARD_COLUMNS].max(axis=0),
                *boundary_mass,
                max_similarities,
                max_similarities - target_features[:, -6:-2],
                self._span_membership[clipped_indices] - mass[clipped_indices, 4],
                target_features,
                np.ones(len(clipped_indices), np.float32),
            ]
        )
        rows[clipped_indices != word_indices] = 0
        return rows, word_indices

    def _extract_candidate_features(
        self, start: int, stop: int, mass: FloatArray, candidates: CandidateRanges
    ) -> FloatArray:
        starts, stops, scores = candidates.starts, candidates.stops, candidates.scores
        widths = stops - starts
        similarity = self._similarity
        pooled_cosines = similarity.cosine[start:stop].sum(axis=0)
        sums = compute_prefix_sums(
            np.column_stack([mass, pooled_cosines, self._target_features[:, _SHAPE_COLUMNS]])
        )
        range_sums = sums[stops] - sums[starts]
        gram = self._gram_prefix_sums
        squared_norms = gram[stops, stops] - 2 * gram[starts, stops] + gram[starts, starts]
        squared_norms *= similarity.source_cosine[start:stop, start:stop].sum()
        cosine = range_sums[:, 6] / np.sqrt(np.maximum(squared_norms, 1e-3))
        forward_sums = compute_prefix_sums(self._alignment_mass[start + 1 : stop + 1, :, 1].T)
        word_coverage = forward_sums[stops] - forward_sums[starts]
        target_shape, source_shape = (
            range_sums[:, 7:],
            self._source_features[start + 1 : stop + 1, _SHAPE_COLUMNS].sum(axis=0),
        )
        log_letter_ratios = np.log(
            (target_shape[:, token_features.LETTER_COUNT_COLUMN] + 0.2)
            / (source_shape[token_features.LETTER_COUNT_COLUMN] + 0.2)
        )
        log_word_ratios = np.log(widths / (stop - start))
        ranges = [*zip(starts.tolist(), stops.tolist(), strict=True)]
        string_similarities = [
            compute_lcs_similarity(
                ["".join(source[start:stop])[:_MAX_KEY_CHARACTERS]],
                [
                    "".join(target[target_start:target_stop])[:_MAX_KEY_CHARACTERS]
                    for target_start, target_stop in ranges
                ],
            )[0]
            for source, target in self._string_keys
        ]
        position_offsets = (starts + stops) / len(mass) - (start + stop) / (
            len(self._alignment_mass) - 2
        )
        columns = [
            scores,
            scores - scores[0],
            range_sums[:, _FORWARD_COLUMNS],
            range_sums[:, _BACKWARD_COLUMNS] / widths[:, None],
            cosine,
            3 * (cosine - cosine.max()),
            word_coverage.min(axis=1),
            word_coverage[:, [0, -1]],
            *string_similarities,
            3 * (string_similarities[0] - string_similarities[0].max()),
            np.log(widths),
            widths == stop - start,
            log_word_ratios,
            np.abs(log_word_ratios - self._log_word_ratio),
            log_letter_ratios - self._log_letter_ratio,
            np.abs(log_letter_ratios - self._log_letter_ratio),
            np.tanh(
                target_shape[:, : token_features.OPENING_BRACKET_COLUMN]
                - source_shape[: token_features.OPENING_BRACKET_COLUMN]
            ),
            target_shape[:, token_features.OPENING_BRACKET_COLUMN]
            != target_shape[:, token_features.CLOSING_BRACKET_COLUMN],
            target_shape[:, token_features.QUOTE_COLUMN] % 2,
            np.abs(position_offsets),
        ]
        return np.column_stack(columns).astype(np.float32)
