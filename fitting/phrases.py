"""Model-labelled examples: ordinary phrases, projected by the word links of a deeper layer.

Gold spans are few, and mostly names and slots. These examples cover the general rule: include
the words that translate the span, and exclude those that translate something else.
"""

import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
from corpora import Pair
from pair_examples import PairExample

from spanferry.align.matrices import compute_alignment_matrices, tokenize_pairs
from spanferry.core.arrays import BoolArray
from spanferry.core.records import Range
from spanferry.encoder.model import Encoder

_LAYER = 6
_MIN_LINK_SCORE = 0.45
_PHRASE_LENGTHS = (1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6, 9)
_FUNCTION_WORD_FREQUENCY = 0.003


def build_phrase_examples(pairs: Sequence[Pair], encoder: Encoder, seed: int) -> list[PairExample]:
    """Return `pairs` as examples with random phrases in place of their gold spans."""
    rng = random.Random(seed)
    words = [(pair.source, pair.target) for pair in pairs]
    matrices = compute_alignment_matrices(tokenize_pairs(words, encoder), words, encoder, _LAYER)
    counts_by_word = Counter(word.lower() for _, target in words for word in target)
    min_function_word_count = _FUNCTION_WORD_FREQUENCY * counts_by_word.total()
    examples = []
    for pair, key in zip(pairs, words, strict=True):
        similarity = matrices[key].similarity
        link_scores = matrices[key].alignment.compute_geometric_mean() + np.sqrt(
            similarity.forward * similarity.backward
        )
        links = link_scores > 2 * _MIN_LINK_SCORE
        is_function_word = np.array(
            [
                counts_by_word[target_word.lower()] > min_function_word_count
                or not target_word.isalnum()
                for target_word in pair.target
            ]
        )
        spans, answers = [], []
        start = rng.randrange(4)
        while (stop := start + rng.choice(_PHRASE_LENGTHS)) <= len(pair.source):
            boundary_words = pair.source[start], pair.source[stop - 1]
            has_valid_boundaries = (
                boundary_words[0].isalnum()
                and boundary_words[1].isalnum()
                and len(boundary_words[1]) > 2
            )
            if has_valid_boundaries and (
                answer := _find_target_range(links, is_function_word, start, stop)
            ):
                spans.append((start, stop, "phrase"))
                answers.append(answer)
                start = stop + rng.randrange(12)
            else:
                start += 1
        gold = tuple((*answer, "phrase") for answer in answers)
        examples.append(PairExample(Pair(*key, tuple(spans), gold), tuple(answers), pair))
    return examples


def _find_target_range(
    links: BoolArray, is_function_word: BoolArray, start: int, stop: int
) -> Range | None:
    """Return the phrase's target range, or None if either boundary is ambiguous."""
    if not (links[start].any() and links[stop - 1].any()):
        return None
    linked_indices = np.flatnonzero(links[start:stop].any(axis=0))
    target_start, target_stop = int(linked_indices[0]), int(linked_indices[-1]) + 1
    is_linked_elsewhere = links[:start].any(axis=0) | links[stop:].any(axis=0)
    neighbor_indices = [
        index for index in (target_start - 1, target_stop) if 0 <= index < len(is_function_word)
    ]
    if (
        is_linked_elsewhere[target_start:target_stop].any()
        or not (is_linked_elsewhere | is_function_word)[neighbor_indices].all()
    ):
        return None
    return target_start, target_stop
