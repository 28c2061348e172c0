"""Input features of the BiLSTM-CRF, shared by training and inference."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import FloatArray, IntArray
from spanferry.tagger.base import Words
from spanferry.tagger.embeddings import FrozenEncoderEmbeddings
from spanferry.tagger.storage import TaggerMetadata
from spanferry.text.normalization import fold_case, normalize_nfc, romanize_word
from spanferry.training.batching import pad_arrays

SHAPE_FEATURE_COUNT = 8
_PREFIX_CHARS, _SUFFIX_CHARS = 8, 4  # the characters between them are dropped from a long word
_MIN_FREQUENCY = 2  # rarer words and characters train the out-of-vocabulary embedding


class FeatureBatch(NamedTuple):
    """The features of a batch's distinct words; `word_indices` maps sentences to those words."""

    word_indices: IntArray  # [sentences, max_length]
    lengths: IntArray
    char_ids: IntArray  # [distinct words, max_chars]
    char_lengths: IntArray
    shape_features: FloatArray  # [distinct words, SHAPE_FEATURE_COUNT]
    word_ids: IntArray
    pretrained_ids: IntArray
    encoder_embeddings: FloatArray  # [sentences, max_length, size]; size is 0 without an encoder


def normalize_word(word: str) -> str:
    """Return a key for `word` that ignores case and diacritics, which writers often omit."""
    return romanize_word(word) or fold_case(word)


def _extract_chars(word: str) -> str:
    chars = unicodedata.normalize("NFD", word)
    return (
        chars
        if len(chars) <= _PREFIX_CHARS + _SUFFIX_CHARS
        else chars[:_PREFIX_CHARS] + chars[-_SUFFIX_CHARS:]
    )


def _compute_shape_features(word: str) -> list[bool]:
    return [
        word[0].isupper(),
        word.isupper() and len(word) > 1,
        word.islower(),
        any(map(str.isupper, word[1:])) and not word.isupper(),
        word.isdigit(),
        any(map(str.isdigit, word)),
        not any(map(str.isalnum, word)),
        len(word) == 1,
    ]


def build_vocabularies(sentences: Iterable[Words]) -> tuple[list[str], list[str]]:
    """Return the characters and normalised words that occur at least `_MIN_FREQUENCY` times."""
    char_counts: Counter[str] = Counter()
    word_counts: Counter[str] = Counter()
    for word, count in Counter(chain.from_iterable(sentences)).items():
        word_counts[normalize_word(word)] += count
        char_counts.update(dict.fromkeys(_extract_chars(word), count))
    return _select_frequent_keys(char_counts), _select_frequent_keys(word_counts)


def _select_frequent_keys(counts: Counter[str]) -> list[str]:
    return sorted(key for key, count in counts.items() if count >= _MIN_FREQUENCY)


def _assign_ids(keys: Sequence[str]) -> dict[str, int]:
    return {key: key_id for key_id, key in enumerate(keys, 1)}


class FeatureExtractor:
    """A converter from sentences to a `FeatureBatch`."""

    def __init__(
        self, metadata: TaggerMetadata, encoder_embeddings: FrozenEncoderEmbeddings | None
    ) -> None:
        self._id_by_char = _assign_ids(metadata.characters)
        self._id_by_word = _assign_ids(metadata.words)
        self._id_by_pretrained_word = _assign_ids(metadata.pretrained_words)
        self._encoder_embeddings = encoder_embeddings
        self.encoder_embedding_size = encoder_embeddings.embedding_size if encoder_embeddings else 0
        self._get_word_features = lru_cache(maxsize=1 << 17)(self._compute_word_features)

    def _compute_word_features(self, word: str) -> tuple[IntArray, list[bool], int, int]:
        word = normalize_nfc(word)
        return (
            np.array([self._id_by_char.get(char, 0) for char in _extract_chars(word)]),
            _compute_shape_features(word),
            self._id_by_word.get(normalize_word(word), 0),
            self._id_by_pretrained_word.get(word)
            or self._id_by_pretrained_word.get(word.lower(), 0),
        )

    def extract_features(self, sentences: Sequence[Words]) -> FeatureBatch:
        """Return the features of `sentences`. No sentence or word may be empty."""
        index_by_word: dict[str, int] = {}
        word_indices = pad_arrays(
            [
                np.array([index_by_word.setdefault(word, len(index_by_word)) for word in words])
                for words in sentences
            ]
        )
        char_ids, shape_features, word_ids, pretrained_ids = zip(
            *map(self._get_word_features, index_by_word), strict=True
        )
        return FeatureBatch(
            word_indices,
            np.array([len(sentence) for sentence in sentences]),
            pad_arrays(char_ids),
            np.array([len(word_char_ids) for word_char_ids in char_ids]),
            np.array(shape_features, np.float32),
            np.array(word_ids),
            np.array(pretrained_ids),
            pad_arrays(self._encoder_embeddings.embed_sentences(sentences))
            if self._encoder_embeddings
            else np.zeros((*word_indices.shape, 0), "f2"),
        )
