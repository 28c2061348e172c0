"""String similarity of romanised words, which aligns names in any language and script."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from rapidfuzz.distance import LCSseq
from rapidfuzz.process import cdist

from spanferry.core.arrays import FloatArray
from spanferry.text.normalization import romanize_word

# Merge consonants that loanwords often substitute, and delete vowels, which abjads omit.
_CONSONANT_CLASSES = str.maketrans("pfvqcgjxzdl", "bbbkkkksstr", "aeiouyhw")
_REPEATED_LETTER_PATTERN = re.compile(r"([a-z])\1+")


@lru_cache(maxsize=1 << 17)
def compute_phonetic_key(word: str) -> str:
    """Return the consonant classes of `word`, which are equal for Nigeria and Naịjirịa."""
    return _REPEATED_LETTER_PATTERN.sub(r"\1", romanize_word(word).translate(_CONSONANT_CLASSES))


def compute_lcs_similarity(source: Sequence[str], target: Sequence[str]) -> FloatArray:
    """Return the longest-common-subsequence ratio of each pair of strings.

    Short strings are discounted, because they often match by chance.
    """
    lcs_lengths = cdist(source, target, scorer=LCSseq.similarity, dtype=np.float32)
    source_lengths, target_lengths = (
        np.array([*map(len, keys)], np.float32) for keys in (source, target)
    )
    ratios: FloatArray = 2 * lcs_lengths / (source_lengths[:, None] + target_lengths + 1)
    return ratios


def compute_string_similarity(source: Sequence[str], target: Sequence[str]) -> FloatArray:
    """Return a similarity in [0, 1) for each word pair, from letters and consonant classes."""
    similarity_sum = compute_lcs_similarity(
        [*map(romanize_word, source)], [*map(romanize_word, target)]
    )
    similarity_sum += compute_lcs_similarity(
        [*map(compute_phonetic_key, source)], [*map(compute_phonetic_key, target)]
    )
    return similarity_sum / 2
