"""Sentence embeddings and lengths, computed without running a transformer layer."""

from collections.abc import Sequence

import numpy as np

from spanferry.core.arrays import FloatArray, IntArray, normalize_rows
from spanferry.encoder.embedding_table import EmbeddingTable
from spanferry.text.normalization import romanize_word


def compute_sentence_embeddings(sentences: Sequence[IntArray], table: EmbeddingTable) -> FloatArray:
    """Return a unit vector for each sentence: its subword embeddings, weighted by rarity."""
    subword_ids, type_indices, type_counts = np.unique(
        np.concatenate(sentences), return_inverse=True, return_counts=True
    )
    vectors = table[subword_ids]
    vectors = normalize_rows(vectors - vectors.mean(axis=0))
    vectors *= np.log1p(len(sentences) / type_counts)[:, None]
    sentence_offsets = np.cumsum([len(sentence) for sentence in sentences])[:-1]
    embeddings = normalize_rows(
        np.stack(
            [
                vectors[row_indices].sum(axis=0)
                for row_indices in np.split(type_indices, sentence_offsets)
            ]
        )
    )
    return normalize_rows(embeddings - embeddings.mean(axis=0))


def compute_log_length(words: Sequence[str]) -> float:
    """Return the log of the romanised character count, which is comparable across scripts.

    A constant is added, so that differences between short sentences count less.
    """
    return float(np.log(5 + len(words) + sum(map(len, map(romanize_word, words)))))
