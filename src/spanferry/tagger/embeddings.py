"""Contextual word embeddings from a frozen encoder, and their disk cache."""

import hashlib
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from spanferry.core.arrays import FloatArray, compute_start_offsets
from spanferry.core.errors import ModelError
from spanferry.core.progress import iterate_with_progress
from spanferry.encoder.model import Encoder
from spanferry.execution.cache_directory import get_cache_directory
from spanferry.execution.options import ExecutionOptions
from spanferry.execution.sqlite_cache import SqliteCache
from spanferry.tagger.base import Words
from spanferry.tagger.batching import map_in_length_batches

_CACHE_FORMAT_VERSION = 1  # increment when the stored vectors change


class FrozenEncoderEmbeddings:
    """Word embeddings, each the mean of the word's subword vectors at `layer`."""

    def __init__(self, encoder: Encoder, layer: int) -> None:
        encoder.load_layers(layer)
        self.encoder, self.layer = encoder, layer
        self.embedding_size = encoder.manifest.hidden_size

    def embed_sentences(self, sentences: Sequence[Words]) -> list[FloatArray]:
        """Return a [words, embedding_size] array per sentence, in float16 as in the cache."""
        tokenized_sentences = [self.encoder.tokenize_words(words) for words in sentences]
        vectors_by_sentence = self.encoder.encode(
            [sentence.ids for sentence in tokenized_sentences], self.layer
        )
        return [
            (
                np.add.reduceat(vectors, compute_start_offsets(subwords.subword_counts))
                / subwords.subword_counts[:, None]
            ).astype(np.float16)
            for subwords, vectors in zip(tokenized_sentences, vectors_by_sentence, strict=True)
        ]


class CachedEncoderEmbeddings(FrozenEncoderEmbeddings):
    """Frozen embeddings that are computed once per sentence and cached in SQLite across runs."""

    def __init__(self, encoder: Encoder, layer: int) -> None:
        super().__init__(encoder, layer)
        file_name = f"{encoder.identity}-{layer}-v{_CACHE_FORMAT_VERSION}.sqlite"
        path = get_cache_directory() / "vectors" / file_name
        self._cache = SqliteCache(path, "vectors", "rows", ModelError)

    def _encode_and_store(self, sentences: Sequence[Words]) -> list[FloatArray]:
        vectors = super().embed_sentences(sentences)
        entries = [
            (_compute_cache_key(words), sentence_vectors.tobytes())
            for words, sentence_vectors in zip(sentences, vectors, strict=True)
        ]
        self._cache.write_values(entries)
        return vectors

    def populate_cache(self, sentences: Iterable[Words], execution: ExecutionOptions) -> None:
        """Encode the uncached `sentences` in parallel. Each batch is stored when it completes."""
        uncached_sentences = self._cache.find_missing(dict.fromkeys(sentences), _compute_cache_key)
        for _ in iterate_with_progress(
            map_in_length_batches(self._encode_and_store, uncached_sentences, execution),
            "Encoding",
            len(uncached_sentences),
        ):
            pass

    def embed_sentences(self, sentences: Sequence[Words]) -> list[FloatArray]:
        distinct_sentences = dict.fromkeys(sentences)
        cached_values = self._cache.read_values(distinct_sentences, _compute_cache_key)
        if uncached_sentences := [
            words for words in distinct_sentences if words not in cached_values
        ]:
            self._encode_and_store(uncached_sentences)
            cached_values |= self._cache.read_values(uncached_sentences, _compute_cache_key)
        return [
            np.frombuffer(cached_values[words], np.float16).reshape(-1, self.embedding_size)
            for words in sentences
        ]


def _compute_cache_key(words: Words) -> bytes:
    return hashlib.blake2b(msgspec.msgpack.encode(words), digest_size=16).digest()
