"""Word-by-word subword tokenisation, cached per distinct word."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain

import numpy as np
from anyascii import anyascii
from tokenizers import Tokenizer, pre_tokenizers

from spanferry.core.arrays import IntArray
from spanferry.text.normalization import normalize_nfc


@dataclass(frozen=True, slots=True)
class Subwords:
    """The subword ids of one sentence. Every word has at least one subword."""

    ids: IntArray
    subword_counts: IntArray  # subwords in each word
    unknown_word_count: int  # alphabetic words that produced the unknown token before romanisation


def configure_word_tokenizer(tokenizer: Tokenizer) -> Tokenizer:
    """Return `tokenizer` with no truncation or padding, and a prefix space if it is byte-level."""
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if isinstance(tokenizer.pre_tokenizer, pre_tokenizers.ByteLevel):
        tokenizer.pre_tokenizer.add_prefix_space = True
    return tokenizer


class SubwordTokenizer:
    """A model's tokenizer, applied word by word."""

    def __init__(self, tokenizer: Tokenizer, unknown_id: int) -> None:
        self._tokenizer = tokenizer
        self._tokenizer.encode_special_tokens = True  # treat "[SEP]" in the input as plain text
        self._unknown_id = unknown_id
        self._tokenize_word_cached = lru_cache(maxsize=1 << 17)(self._tokenize_word)

    def __call__(self, words: Sequence[str]) -> Subwords:
        """Return the subwords of the sentence `words`."""
        tokenized_words = [self._tokenize_word_cached(word) for word in words]
        return Subwords(
            np.fromiter(chain.from_iterable(ids for ids, _ in tokenized_words), np.int64),
            np.array([len(ids) for ids, _ in tokenized_words], np.int64),
            sum(is_unknown for _, is_unknown in tokenized_words),
        )

    def _tokenize_word(self, word: str) -> tuple[list[int], bool]:
        word = normalize_nfc(word)
        ids = self._encode_text(word)
        is_unknown = self._unknown_id in ids
        if is_unknown:  # unlike [UNK], a romanised name can still align with its source
            ids = self._encode_text(anyascii(word))
        return ids or [self._unknown_id], is_unknown and any(map(str.isalpha, word))

    def _encode_text(self, word: str) -> list[int]:
        return list(self._tokenizer.encode(word, add_special_tokens=False).ids)
