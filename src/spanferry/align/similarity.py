"""Encoder similarities between the words of a sentence pair."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from spanferry.core.arrays import FloatArray, compute_start_offsets, normalize_rows, softmax
from spanferry.core.progress import track_progress
from spanferry.encoder.embedding_table import EmbeddingTable
from spanferry.encoder.model import Encoder
from spanferry.encoder.subwords import Subwords
from spanferry.execution.batching import batch_items
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.threads import map_in_threads

Words = tuple[str, ...]
SentencePair = tuple[Words, Words]
SubwordSequencePair = tuple[Subwords, Subwords]

SOFTMAX_SCALE = 25
CENTERING_DAMPING_SUBWORDS = 3  # see `_center_vectors`
_SUBWORDS_PER_BATCH = 2048


@dataclass(frozen=True, slots=True)
class EncoderSimilarity:
    """Similarity matrices of one pair, shaped [source words, target words] unless noted."""

    cosine: FloatArray
    forward: FloatArray  # each source word's probability mass, distributed over the target words
    backward: FloatArray  # each target word's probability mass, distributed over the source words
    static_cosine: FloatArray  # cosines of the non-contextual word embeddings
    source_cosine: FloatArray  # [source words, source words]
    target_cosine: FloatArray  # [target words, target words]


def compute_encoder_similarity(
    pair: SubwordSequencePair, source: FloatArray, target: FloatArray, table: EmbeddingTable
) -> EncoderSimilarity:
    """Return the word similarities of `pair`, given the subword vectors of each side."""
    source, target = _center_vectors(source), _center_vectors(target)
    source_offsets, target_offsets = (compute_start_offsets(side.subword_counts) for side in pair)
    scores = SOFTMAX_SCALE * source @ target.T
    forward, backward = (
        np.add.reduceat(
            np.add.reduceat(softmax(scores, axis), source_offsets), target_offsets, axis=1
        )
        for axis in (1, 0)
    )
    forward /= pair[0].subword_counts[:, None]
    backward /= pair[1].subword_counts
    source = normalize_rows(_sum_subword_vectors(source, pair[0]))
    target = normalize_rows(_sum_subword_vectors(target, pair[1]))
    static_vectors = [
        normalize_rows(_sum_subword_vectors(_center_vectors(table[side.ids]), side))
        for side in pair
    ]
    return EncoderSimilarity(
        source @ target.T,
        forward,
        backward,
        static_vectors[0] @ static_vectors[1].T,
        source @ source.T,
        target @ target.T,
    )


def _center_vectors(vectors: FloatArray) -> FloatArray:
    """Subtract the sentence's mean vector, which mostly encodes its language, and normalise.

    This also puts the cosines of different encoders on one scale. The mean is damped for a short
    sentence, where it is dominated by the individual word vectors.
    """
    return normalize_rows(
        vectors - vectors.sum(axis=0) / (len(vectors) + CENTERING_DAMPING_SUBWORDS)
    )


def _sum_subword_vectors(vectors: FloatArray, sentence: Subwords) -> FloatArray:
    """Return the sum of each word's subword vectors.

    This is several times faster than `reduceat` on wide rows, as most words have one subword.
    """
    starts = compute_start_offsets(sentence.subword_counts)
    sums = vectors[starts]
    for word_index in np.flatnonzero(sentence.subword_counts > 1).tolist():
        sums[word_index] = vectors[
            starts[word_index] : starts[word_index] + sentence.subword_counts[word_index]
        ].sum(axis=0)
    return sums


def map_encoded_pairs[Result](
    process_pair: Callable[[int, FloatArray, FloatArray], Result],
    pairs: Sequence[SubwordSequencePair],
    encoder: Encoder,
    layer: int,
    *,
    encode_jointly: bool = False,
    execution: ExecutionOptions,
) -> list[Result]:
    """Return `process_pair(index, source_vectors, target_vectors)` for each of `pairs`.

    The subword vectors are released after each batch. With `encode_jointly`, the two sides are
    encoded as one sequence.
    """
    encoder.load_layers(layer)
    subword_counts = [len(source.ids) + len(target.ids) for source, target in pairs]
    # Batch by length, and keep pairs with the same source adjacent so that it is encoded once.
    sorted_indices = sorted(
        range(len(pairs)), key=lambda i: (-len(pairs[i][0].ids), id(pairs[i][0]))
    )
    batches = list(
        batch_items(sorted_indices, subword_counts.__getitem__, max_size=_SUBWORDS_PER_BATCH)
    )
    separator_ids = [encoder.manifest.sep_token_id]

    def process_batch(batch: list[int]) -> list[Result]:
        if encode_jointly:
            sequences = [
                np.concatenate([pairs[i][0].ids, separator_ids, pairs[i][1].ids]) for i in batch
            ]
            return [
                process_pair(
                    i,
                    joint_vectors[: len(pairs[i][0].ids)],
                    joint_vectors[len(pairs[i][0].ids) + 1 :],
                )
                for i, joint_vectors in zip(batch, encoder.encode(sequences, layer), strict=True)
            ]
        sequences_by_object_id = {id(side): side.ids for i in batch for side in pairs[i]}
        vectors_by_object_id = dict(
            zip(
                sequences_by_object_id,
                encoder.encode([*sequences_by_object_id.values()], layer),
                strict=True,
            )
        )
        return [
            process_pair(
                i, vectors_by_object_id[id(pairs[i][0])], vectors_by_object_id[id(pairs[i][1])]
            )
            for i in batch
        ]

    results_by_index: dict[int, Result] = {}
    with track_progress("Encoding", sum(subword_counts)) as advance_progress:
        for batch, batch_results in zip(
            batches, map_in_threads(process_batch, batches, execution.threads), strict=True
        ):
            results_by_index.update(zip(batch, batch_results, strict=True))
            advance_progress(sum(subword_counts[i] for i in batch))
    return [results_by_index[index] for index in range(len(pairs))]
