"""Conversion of labelled pairs into scorer examples, and their augmentation."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress

import numpy as np
from cipher import encipher
from corpora import Pair

from spanferry.align.matrices import (
    AlignmentByPair,
    AlignmentMatrices,
    compute_alignment_matrices,
    tokenize_pairs,
)
from spanferry.align.similarity import SentencePair
from spanferry.core.arrays import FloatArray, IntArray
from spanferry.core.records import Range
from spanferry.encoder.defaults import DEFAULT_ENCODER, get_default_layer
from spanferry.encoder.model import Encoder
from spanferry.projection.features import ProjectionInput, ShardFeatureExtractor, SpanFeatures

OMITTED = (0, 0)  # the target range of a span that the translation omits


@dataclass(frozen=True)
class PairExample:
    """A pair, and for each source span its target range, OMITTED, or None if unlabelled."""

    pair: Pair
    answers: tuple[Range | None, ...]
    original_pair: Pair

    @property
    def projection_input(self) -> ProjectionInput:
        spans = tuple((start, stop) for start, stop, _ in self.pair.source_spans)
        return (self.pair.source, self.pair.target), spans


class _MemoizingEncoder(Encoder):
    """An encoder that encodes each distinct sentence once."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.vectors_by_key: dict[tuple[int, bytes], FloatArray] = {}

    def encode(self, sentences: Sequence[IntArray], layer: int) -> list[FloatArray]:
        keys = [(layer, ids.tobytes()) for ids in sentences]
        uncached_ids_by_key = {
            key: ids
            for key, ids in zip(keys, sentences, strict=True)
            if key not in self.vectors_by_key
        }
        for key, vectors in zip(
            uncached_ids_by_key, super().encode([*uncached_ids_by_key.values()], layer), strict=True
        ):
            self.vectors_by_key[key] = vectors.astype(np.float16)
        return [self.vectors_by_key[key].astype(np.float32) for key in keys]


class ExampleBuilder:
    """Runs spanferry's alignment and feature extraction on training pairs."""

    def __init__(self) -> None:
        self.encoder = _MemoizingEncoder(DEFAULT_ENCODER)
        self._layer = get_default_layer(self.encoder.manifest, for_spans=True)

    def _compute_matrices(
        self, pairs: Sequence[SentencePair], is_requested: Sequence[bool]
    ) -> AlignmentByPair:
        subwords = tokenize_pairs(pairs, self.encoder)
        return compute_alignment_matrices(
            subwords, compress(pairs, is_requested), self.encoder, self._layer
        )

    def match_spans(self, pairs: Sequence[Pair]) -> list[PairExample]:
        """Match each source span to a gold target span; the sides were labelled separately."""
        words = [(pair.source, pair.target) for pair in pairs]
        is_requested = [bool(pair.source_spans) for pair in pairs]
        matrices = self._compute_matrices(words, is_requested)
        return [
            PairExample(pair, _match_answers(pair, matrices[key]) if has_spans else (), pair)
            for pair, key, has_spans in zip(pairs, words, is_requested, strict=True)
        ]

    def extract_features(self, shard: Sequence[PairExample]) -> list[list[SpanFeatures]]:
        """Return the features of each example's spans, treating `shard` as one corpus."""
        inputs = [example.projection_input for example in shard]
        is_requested = [bool(spans) for _, spans in inputs]
        if not any(is_requested):
            return [[] for _ in shard]
        matrices = self._compute_matrices([pair for pair, _ in inputs], is_requested)
        extract_span_features = ShardFeatureExtractor(
            matrices, [projection_input for projection_input in inputs if projection_input[1]]
        )
        return [
            extract_span_features(projection_input) if projection_input[1] else []
            for projection_input in inputs
        ]


def _match_answers(pair: Pair, matrices: AlignmentMatrices) -> tuple[Range | None, ...]:
    forward, backward = matrices.alignment.forward, matrices.alignment.backward
    has_same_labels = sorted(span[2] for span in pair.source_spans) == sorted(
        span[2] for span in pair.target_spans
    )
    candidates = []
    for source_index, (start, stop, label) in enumerate(pair.source_spans):
        for target_index, (target_start, target_stop, gold_label) in enumerate(pair.target_spans):
            forward_mass = forward[start:stop, target_start:target_stop].sum() / (stop - start)
            backward_mass = backward[start:stop, target_start:target_stop].sum() / (
                target_stop - target_start
            )
            overlap = (forward_mass + backward_mass) / 2
            if label == gold_label and (overlap > 0.15 or has_same_labels):
                candidates.append((overlap + 0.3, source_index, target_index))
            elif overlap > 0.6:
                candidates.append((overlap, source_index, target_index))
    target_by_source_index: dict[int, int] = {}
    for _, source_index, target_index in sorted(candidates, reverse=True):
        if (
            source_index not in target_by_source_index
            and target_index not in target_by_source_index.values()
        ):
            target_by_source_index[source_index] = target_index
    return tuple(
        pair.target_spans[target_by_source_index[source_index]][:2]
        if source_index in target_by_source_index
        else None
        for source_index in range(len(pair.source_spans))
    )


def encipher_example(example: PairExample, seed: int) -> PairExample:
    """Return `example` with its target enciphered."""
    target = encipher(example.pair.source, example.pair.target, seed)
    return replace(example, pair=replace(example.pair, target=target))


def omit_one_answer(example: PairExample, rng: random.Random) -> PairExample:
    """Delete one answer's words from the target, sometimes with the preceding word."""
    answers = [answer for answer in example.answers if answer]
    if not answers:
        return example
    start, stop = omitted_answer = rng.choice(answers)
    if start and rng.random() < 0.5 and all(target_stop != start for _, target_stop in answers):
        start -= 1
    target = example.pair.target[:start] + example.pair.target[stop:]
    if not target:
        return example

    def shift_answer(answer: Range | None) -> Range | None:
        if answer is None or answer[1] <= start:
            return answer
        if answer[0] >= stop:
            return answer[0] - (stop - start), answer[1] - (stop - start)
        return OMITTED if answer == omitted_answer else None

    pair = replace(example.pair, target=target, target_spans=())
    return replace(example, pair=pair, answers=tuple(map(shift_answer, example.answers)))


def sample_small_corpora(
    examples: Sequence[PairExample], rng: random.Random
) -> Iterator[list[PairExample]]:
    """Yield a third of `examples`, grouped into corpora of 1 to 30 pairs."""
    remaining = rng.sample(list(examples), len(examples) // 3)
    while remaining:
        pair_count = rng.choice([1, 1, 1, 1, 1, 1, 3, 8, 30])
        yield remaining[:pair_count]
        remaining = remaining[pair_count:]
