"""The unsupervised span aligner of Behzad et al. (2023): the nearest target span by cosine."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from spanferry.align.aligner import Aligner
from spanferry.align.similarity import SentencePair, SubwordSequencePair, map_encoded_pairs
from spanferry.core.arrays import FloatArray, IntArray, compute_ragged_indices, normalize_rows
from spanferry.projection.decoder import CandidateDistribution, SpanAssignment, decode_greedily
from spanferry.projection.features import ProjectionInput
from spanferry.projection.methods.protocol import ShardContext
from spanferry.projection.options import Nearest, ProjectionOptions, get_nearest_preset
from spanferry.projection.tokenized_pair import TokenizedPair

_MAX_DECODED_CANDIDATES = 64  # for each span
_CANDIDATES_PER_BATCH = 4096


class NearestMethod:
    """The method that assigns each span to the target range with the highest cosine."""

    origin: ClassVar[str] = "nearest"
    supported_options: ClassVar[frozenset[str]] = frozenset({"encoder", "layer", "nearest"})

    def __init__(self, options: ProjectionOptions) -> None:
        nearest = options.nearest
        self._settings = nearest if isinstance(nearest, Nearest) else get_nearest_preset(nearest)

    def assign_spans(
        self, pairs: Sequence[TokenizedPair], context: ShardContext
    ) -> list[list[SpanAssignment]]:
        """Assign the spans of `pairs`, encoding each distinct projection input once."""
        projection_inputs = [*dict.fromkeys(pair.projection_input for pair in pairs)]
        results = _assign_nearest(
            projection_inputs, context.subwords, context.load_aligner(), self._settings
        )
        results_by_input = dict(zip(projection_inputs, results, strict=True))
        return [results_by_input[pair.projection_input] for pair in pairs]


def _assign_nearest(
    projection_inputs: Sequence[ProjectionInput],
    subwords: Mapping[SentencePair, SubwordSequencePair],
    aligner: Aligner,
    settings: Nearest,
) -> list[list[SpanAssignment]]:
    """Return an assignment for each span of each input, with the cosine as its confidence."""
    subword_pairs = [subwords[pair] for pair, _ in projection_inputs]

    def assign_pair(index: int, source: FloatArray, target: FloatArray) -> list[SpanAssignment]:
        spans, (source_subword_counts, target_subword_counts) = (
            projection_inputs[index][1],
            (side.subword_counts for side in subword_pairs[index]),
        )
        starts, last_word_offsets = compute_ragged_indices(
            np.arange(len(target_subword_counts), 0, -1).clip(max=settings.max_width)
        )
        ranges = np.column_stack([starts, starts + last_word_offsets + 1])
        source_span_vectors = _compute_span_vectors(
            source, source_subword_counts, np.array(spans), settings
        )
        cosines = np.hstack(
            [
                source_span_vectors
                @ _compute_span_vectors(
                    target,
                    target_subword_counts,
                    ranges[batch_start : batch_start + _CANDIDATES_PER_BATCH],
                    settings,
                ).T
                for batch_start in range(0, len(ranges), _CANDIDATES_PER_BATCH)
            ]
        )
        distributions = [
            CandidateDistribution(
                ranges[top_indices, 0], ranges[top_indices, 1], span_cosines[top_indices].clip(0, 1)
            )
            for span_cosines, top_indices in zip(
                cosines,
                np.argsort(-cosines, kind="stable")[:, :_MAX_DECODED_CANDIDATES],
                strict=True,
            )
        ]
        return decode_greedily(spans, distributions, settings.overlap)

    return map_encoded_pairs(
        assign_pair,
        subword_pairs,
        aligner.encoder,
        aligner.layer,
        encode_jointly=settings.together,
        execution=aligner.execution,
    )


def _compute_span_vectors(
    vectors: FloatArray, subword_counts: IntArray, ranges: IntArray, settings: Nearest
) -> FloatArray:
    """Return a unit vector for each word range, from its first and last subword vectors."""
    subword_offsets = np.concatenate([[0], np.cumsum(subword_counts)])
    first_vectors, last_vectors = (
        vectors[subword_offsets[ranges[:, 0]]],
        vectors[subword_offsets[ranges[:, 1]] - 1],
    )
    components = (
        [first_vectors, last_vectors]
        if settings.representation == "endpoint"
        else [last_vectors + first_vectors, last_vectors - first_vectors]
    )
    return normalize_rows(np.hstack(components))
