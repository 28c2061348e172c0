"""Word types and their counts on one side of a shard."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from spanferry.align.similarity import Words
from spanferry.core.arrays import IntArray
from spanferry.text.normalization import fold_case


class ShardVocabulary:
    """Type IDs for the words of `sentences`.

    Words have the same type if their first `stem_length` case-folded characters are equal.
    """

    def __init__(self, sentences: Sequence[Words], stem_length: int | None = None) -> None:
        id_by_stem: dict[str, int] = {}
        self.words = list(dict.fromkeys(chain.from_iterable(sentences)))
        id_by_word = {
            word: id_by_stem.setdefault(fold_case(word)[:stem_length], len(id_by_stem))
            for word in self.words
        }
        self.type_ids: IntArray = np.fromiter(
            map(id_by_word.__getitem__, chain(*sentences)), np.int64
        )
        self.type_counts: IntArray = np.bincount(self.type_ids)
        self.sentence_ends: IntArray = np.cumsum([len(words) for words in sentences])
        self.sentence_type_ids: list[IntArray] = np.split(self.type_ids, self.sentence_ends[:-1])
