"""The int8 embedding table, memory-mapped because it is most of a multilingual model."""

from pathlib import Path

import numpy as np

from spanferry.core.arrays import FloatArray, IntArray


def make_row_dtype(hidden_size: int) -> np.dtype[np.void]:
    """Return the dtype of one stored embedding: a float32 scale and int8 values."""
    return np.dtype([("scale", "<f4"), ("values", "i1", (hidden_size,))])


class EmbeddingTable:
    """The static (non-contextual) embedding of every subword."""

    def __init__(self, path: Path, vocabulary_size: int, hidden_size: int) -> None:
        rows = np.asarray(
            np.memmap(path, make_row_dtype(hidden_size), "r", shape=(vocabulary_size,))
        )
        self._values, self._scales = rows["values"], rows["scale"]

    def __getitem__(self, ids: IntArray) -> FloatArray:
        vectors: FloatArray = self._values[ids].astype(np.float32)
        vectors *= self._scales[ids][:, None]
        return vectors
