"""Word shape and corpus frequency features. The scorer receives these and not the word itself."""

import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import chain

import numpy as np

from spanferry.align.similarity import Words
from spanferry.align.vocabulary import ShardVocabulary
from spanferry.core.arrays import FloatArray, IntArray
from spanferry.text.normalization import normalize_nfc, romanize_word

# The indices of the `_compute_word_shape` values from which other features are computed.
(
    UPPERCASE_COLUMN,
    LOWERCASE_COLUMN,
    DIGIT_COLUMN,
    PUNCTUATION_COLUMN,
    OPENING_BRACKET_COLUMN,
    CLOSING_BRACKET_COLUMN,
    QUOTE_COLUMN,
    LETTER_COUNT_COLUMN,
) = range(8)


@lru_cache(maxsize=1 << 17)
def _compute_word_shape(word: str) -> tuple[float, ...]:
    word = normalize_nfc(word)
    categories = [unicodedata.category(character) for character in word]
    letter_count = len(romanize_word(word))
    return (
        "Lu" in categories,
        word.islower(),
        "Nd" in categories,
        not any(category[0] in "LN" for category in categories),
        "Ps" in categories,
        "Pe" in categories,
        any(character in '"“”„«»「」' for character in word),
        letter_count / 8,
        letter_count <= 3,
        word.isupper() and letter_count > 1,
        categories == ["Pd"],
        word in (",", "，", "،", "、"),
        word[-1] in "'’",
        word[0] in "'’",
        word[-1] == ".",
    )


def compute_token_features(
    sentences: Sequence[Words],
    subword_counts: Sequence[IntArray],
    link_features: Sequence[FloatArray],
) -> list[FloatArray]:
    """Return a [words, features] matrix for each of `sentences`.

    `subword_counts` has each word's number of subwords. `link_features` has columns in [0, 1] for
    each word, such as its link probability; their means over the word's other occurrences become
    features.
    """
    vocabulary = ShardVocabulary(sentences)
    type_ids = vocabulary.type_ids
    shapes = np.array([*map(_compute_word_shape, chain(*sentences))], np.float32)
    leave_one_out_counts = vocabulary.type_counts[type_ids] - 1

    def compute_leave_one_out_mean(values: FloatArray) -> FloatArray:
        means: FloatArray = (np.bincount(type_ids, values)[type_ids] - values + 0.5) / (
            leave_one_out_counts + 1
        ) - 0.5
        return means

    is_sentence_final = np.zeros(len(type_ids), bool)
    is_sentence_final[vocabulary.sentence_ends - 1] = True
    next_type_ids = np.roll(type_ids, -1)
    _, bigram_ids, bigram_counts = np.unique(
        type_ids * len(vocabulary.type_counts) + next_type_ids,
        return_inverse=True,
        return_counts=True,
    )
    other_bigram_counts = (bigram_counts[bigram_ids] - 1) * ~is_sentence_final
    forward_bigram_ratios, backward_bigram_ratios = (
        other_bigram_counts / (leave_one_out_counts + 1),
        other_bigram_counts / (np.roll(leave_one_out_counts, -1) + 1),
    )
    columns = [
        shapes,
        np.log(np.concatenate(subword_counts)),
        np.log1p(1000 * leave_one_out_counts / (len(type_ids) + 500)) / 3,
        1 / (leave_one_out_counts + 1),
        np.roll(is_sentence_final, 1),
        is_sentence_final,
        compute_leave_one_out_mean(shapes[:, LOWERCASE_COLUMN]),
        *map(compute_leave_one_out_mean, np.concatenate(link_features).T),
        forward_bigram_ratios,
        backward_bigram_ratios,
        np.roll(forward_bigram_ratios, 1),
        np.roll(backward_bigram_ratios, 1),
    ]
    return np.split(np.column_stack(columns).astype(np.float32), vocabulary.sentence_ends[:-1])
