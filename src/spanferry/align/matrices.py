"""The similarity and link-probability matrices of a shard's sentence pairs."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import repeat

import numpy as np

from spanferry.align.similarity import (
    EncoderSimilarity,
    SentencePair,
    SubwordSequencePair,
    compute_encoder_similarity,
    map_encoded_pairs,
)
from spanferry.align.statistical import LinkProbabilities, estimate_link_probabilities
from spanferry.align.string_similarity import compute_string_similarity
from spanferry.core.arrays import FloatArray
from spanferry.encoder.model import Encoder
from spanferry.execution.options import ExecutionOptions

# The mean cosine between a target word and its nearest source word is at most the first value in
# enciphered text, and at least the second in languages that the encoder was trained on.
_UNKNOWN_LANGUAGE_COSINE, _KNOWN_LANGUAGE_COSINE = 0.15, 0.35
# Source words times target words. A larger unlabelled pair improves the statistics too little to
# justify its cost.
_MAX_UNLABELED_PAIR_CELLS = 10_000
_DEFAULT_EXECUTION = ExecutionOptions()


@dataclass(frozen=True, slots=True)
class AlignmentMatrices:
    """The subwords and the [source words, target words] matrices of one encoded pair."""

    subwords: SubwordSequencePair
    similarity: EncoderSimilarity
    string_similarity: FloatArray
    alignment: LinkProbabilities
    encoder_weight: float  # in [0, 1]; 0 if the encoder does not cover the shard's languages


AlignmentByPair = dict[SentencePair, AlignmentMatrices]


def tokenize_pairs(
    pairs: Sequence[SentencePair], encoder: Encoder
) -> dict[SentencePair, SubwordSequencePair]:
    """Return the subwords of each distinct pair that has words on both sides."""
    subwords_by_sentence = {
        words: encoder.tokenize_words(words) for words in {side for pair in pairs for side in pair}
    }
    return {
        pair: (subwords_by_sentence[pair[0]], subwords_by_sentence[pair[1]])
        for pair in pairs
        if all(pair)
    }


def compute_alignment_matrices(
    subwords: Mapping[SentencePair, SubwordSequencePair],
    requested_pairs: Iterable[SentencePair],
    encoder: Encoder,
    layer: int,
    execution: ExecutionOptions = _DEFAULT_EXECUTION,
) -> AlignmentByPair:
    """Encode `requested_pairs` and return their matrices.

    The other pairs in `subwords` only add co-occurrence counts, and only if the estimated encoder
    weight is below 1.
    """
    distinct_pairs = list(dict.fromkeys(requested_pairs))
    if not distinct_pairs:
        return {}
    subword_pairs = [subwords[pair] for pair in distinct_pairs]

    def compute_similarities(
        index: int, source: FloatArray, target: FloatArray
    ) -> tuple[EncoderSimilarity, FloatArray]:
        return compute_encoder_similarity(
            subword_pairs[index], source, target, encoder.embedding_table
        ), compute_string_similarity(*distinct_pairs[index])

    similarities, string_similarities = zip(
        *map_encoded_pairs(
            compute_similarities, subword_pairs, encoder, layer, execution=execution
        ),
        strict=True,
    )
    encoder_weight = _estimate_encoder_weight(distinct_pairs, similarities, string_similarities)
    encoded_pairs = set(distinct_pairs)
    unlabeled_pairs = [
        pair
        for pair in subwords
        if encoder_weight < 1
        and pair not in encoded_pairs
        and len(pair[0]) * len(pair[1]) <= _MAX_UNLABELED_PAIR_CELLS
    ]
    alignments = estimate_link_probabilities(
        distinct_pairs + unlabeled_pairs,
        [*string_similarities, *(compute_string_similarity(*pair) for pair in unlabeled_pairs)],
        [*similarities, *[None] * len(unlabeled_pairs)],
        encoder_weight,
    )
    matrices = map(
        AlignmentMatrices,
        subword_pairs,
        similarities,
        string_similarities,
        alignments,
        repeat(encoder_weight),
    )
    return dict(zip(distinct_pairs, matrices, strict=True))


def _estimate_encoder_weight(
    pairs: Sequence[SentencePair],
    similarities: Sequence[EncoderSimilarity],
    string_similarities: Sequence[FloatArray],
) -> float:
    """Return a weight in [0, 1] from the mean cosine of target words with their best match.

    Names, numbers and punctuation match in any language, so they are excluded.
    """
    max_cosines = [
        similarity.cosine.max(axis=0)[
            (string_similarity.max(axis=0) < 0.6) & [word[:1].isalpha() for word in target]
        ]
        for (_, target), similarity, string_similarity in zip(
            pairs, similarities, string_similarities, strict=True
        )
    ]
    # Smooth small samples with ten pseudo-observations of a known language.
    mean_cosine = np.concatenate([*max_cosines, np.full(10, _KNOWN_LANGUAGE_COSINE)]).mean()
    return float(np.interp(mean_cosine, (_UNKNOWN_LANGUAGE_COSINE, _KNOWN_LANGUAGE_COSINE), (0, 1)))
