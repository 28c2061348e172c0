"""Inference with the first layers of a prepared encoder."""

from collections.abc import Sequence
from itertools import pairwise
from os import PathLike, fspath
from pathlib import Path
from typing import Protocol

import msgspec
import numpy as np
import safetensors.numpy
from tokenizers import Tokenizer

from spanferry.core.arrays import FloatArray, IntArray, compute_start_offsets
from spanferry.core.errors import ModelError, UsageError
from spanferry.core.progress import log
from spanferry.encoder.cache import (
    ENCODER_CACHE_NAME,
    HEAD_FILE_NAME,
    MANIFEST_FILE_NAME,
    EncoderManifest,
    ensure_cache_entry,
    get_cache_entry_path,
    make_corrupt_entry_error,
)
from spanferry.encoder.embedding_table import EmbeddingTable
from spanferry.encoder.onnx_backend import OnnxBackend
from spanferry.encoder.subwords import SubwordTokenizer
from spanferry.execution.batching import batch_indices
from spanferry.execution.devices import resolve_device

# At this length attention is still cheap, and more context does not improve accuracy.
MAX_WINDOW_SUBWORDS = 256


class EncoderBackend(Protocol):
    """The transformer layers, which map static subword embeddings to contextual vectors."""

    max_batch_subwords: int

    def load_layers(self, depth: int) -> None:
        """Load the layers up to `depth`."""

    def __call__(self, embeddings: FloatArray, lengths: IntArray, depth: int) -> FloatArray:
        """Return the vectors at layer `depth` for the concatenated `embeddings` of sequences."""


class Encoder:
    """A thread-safe encoder that computes contextual subword vectors."""

    def __init__(self, name: str | PathLike[str], device: str = "auto") -> None:
        self.name = fspath(name)
        device = resolve_device(device)
        self._directory, self.manifest = ensure_prepared_model(self.name)
        self.identity = self._directory.name  # changes whenever the vectors may change
        self.backend: EncoderBackend = OnnxBackend(self._directory)
        if device != "cpu":
            from spanferry.encoder.torch_backend import TorchBackend

            self.backend = TorchBackend(self.name, device)
            self.identity += f"-{device}"
        self._window_size = min(MAX_WINDOW_SUBWORDS, self.manifest.max_positions) - 2
        try:
            tokenizer = Tokenizer.from_file(str(self._directory / "tokenizer.json"))
            self.tokenize_words = SubwordTokenizer(tokenizer, self.manifest.unknown_id)
            self.embedding_table = EmbeddingTable(
                self._directory / "table.bin",
                self.manifest.vocabulary_size,
                self.manifest.hidden_size,
            )
            is_classifier = bool(self.manifest.class_names)
            self._head = (
                safetensors.numpy.load_file(self._directory / HEAD_FILE_NAME)
                if is_classifier
                else {}
            )
        except Exception as error:  # the tokenizers library raises plain Exception
            raise make_corrupt_entry_error(self._directory, error) from error

    def load_layers(self, depth: int) -> None:
        """Load the layers up to `depth` in advance; `encode` otherwise loads them on demand."""
        if not 0 <= depth <= self.manifest.layer_count:
            raise UsageError(
                f"`layer` must be in [0, {self.manifest.layer_count}] for {self.name}; "
                f"got {depth}.",
                code="out_of_range",
            )
        self.backend.load_layers(depth)

    def encode(self, sentences: Sequence[IntArray], layer: int) -> list[FloatArray]:
        """Return the [subwords, hidden_size] vectors at `layer` for each array of subword ids.

        A long sentence is encoded in overlapping windows, and each subword takes its vector from
        the window in which it has the most context.
        """
        self.load_layers(layer)
        vectors: list[FloatArray] = [
            np.empty((len(ids), self.manifest.hidden_size), np.float32) for ids in sentences
        ]
        windows = [
            (
                ids[start : start + self._window_size],
                output_start - start,
                output[output_start:output_stop],
            )
            for ids, output in zip(sentences, vectors, strict=True)
            for start, output_start, output_stop in compute_windows(len(ids), self._window_size)
        ]
        windows.sort(key=lambda window: len(window[0]))
        for window_indices in batch_indices(
            [len(ids) + 2 for ids, _, _ in windows], self.backend.max_batch_subwords
        ):
            batch_vectors, start_offsets = self._encode_batch(
                [windows[window_index][0] for window_index in window_indices], layer
            )
            for window_index, start in zip(window_indices, start_offsets, strict=True):
                _, context_length, output = windows[window_index]
                output[:] = batch_vectors[
                    start + context_length : start + context_length + len(output)
                ]
        return vectors

    def classify(self, sentences: Sequence[IntArray]) -> list[FloatArray]:
        """Return a token classifier's [subwords, classes] logits for each sentence."""
        weight, bias = self._head["weight"], self._head["bias"]
        return [
            vectors @ weight.T + bias
            for vectors in self.encode(sentences, self.manifest.layer_count)
        ]

    def _encode_batch(self, windows: list[IntArray], depth: int) -> tuple[FloatArray, IntArray]:
        """Return the concatenated vectors of `windows`, and the row of each one's first subword."""
        prefix_ids, suffix_ids = [self.manifest.cls_token_id], [self.manifest.sep_token_id]
        ids = np.concatenate(
            [segment for window in windows for segment in (prefix_ids, window, suffix_ids)]
        )
        lengths = np.array([len(window) + 2 for window in windows], np.int64)
        vectors = self.backend(self.embedding_table[ids], lengths, depth)
        return vectors, compute_start_offsets(lengths) + 1


def ensure_prepared_model(name: str) -> tuple[Path, EncoderManifest]:
    """Return the cache entry and manifest of the model `name`, converting it if necessary."""
    entry_path = get_cache_entry_path(ENCODER_CACHE_NAME, name)

    def convert_model(staging_directory: Path) -> None:
        from spanferry.encoder.download import fetch_model_directory
        from spanferry.encoder.prepare import convert_checkpoint

        model_directory = fetch_model_directory(name)
        log.warning(f"Preparing {name} in {entry_path} (first use only).")
        convert_checkpoint(model_directory, name, staging_directory)

    try:
        ensure_cache_entry(entry_path, MANIFEST_FILE_NAME, convert_model)
        return entry_path, msgspec.json.decode(
            (entry_path / MANIFEST_FILE_NAME).read_bytes(), type=EncoderManifest
        )
    except (OSError, msgspec.DecodeError) as error:
        raise ModelError(
            f"{name} could not be prepared in {entry_path}: {error}. Free disk space, delete that "
            "directory, or set SPANFERRY_CACHE to a writable directory.",
            code="cache_unusable",
        ) from error


def compute_windows(length: int, window_size: int) -> list[tuple[int, int, int]]:
    """Return (window start, output start, output stop) for overlapping windows over `length`.

    The output ranges partition the sequence, and meet in the middle of each overlap.
    """
    if length <= window_size:
        return [(0, 0, length)]
    starts = [*range(0, length - window_size, window_size - window_size // 4), length - window_size]
    boundaries = [
        (previous_start + window_size + next_start) // 2
        for previous_start, next_start in pairwise(starts)
    ]
    return list(zip(starts, [0, *boundaries], [*boundaries, length], strict=True))
