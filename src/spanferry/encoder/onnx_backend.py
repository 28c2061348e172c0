"""The int8 encoder backend, which runs on the CPU with onnxruntime."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

from spanferry.core.arrays import FloatArray, IntArray, compute_ragged_indices
from spanferry.encoder.cache import make_corrupt_entry_error
from spanferry.execution.threads import intra_op_thread_count


class OnnxBackend:
    """A backend with one ONNX graph per layer, so that only the layers in use are loaded."""

    max_batch_subwords = 512  # small enough for the working set to stay in the CPU cache

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._sessions: dict[tuple[int, int], Any] = {}

    def load_layers(self, depth: int) -> None:
        """Load the layers up to `depth`."""
        self._get_sessions(depth)

    def _get_sessions(self, depth: int) -> list[Any]:
        """Return the sessions up to `depth` for the current intra-op thread count.

        A session's thread count cannot be changed, so it is part of the cache key.
        """
        thread_count = intra_op_thread_count.get()
        for layer_number in range(depth + 1):
            if (layer_number, thread_count) not in self._sessions:
                path = self._directory / f"layer-{layer_number}.onnx"
                self._sessions[layer_number, thread_count] = _create_session(path, thread_count)
        return [self._sessions[layer_number, thread_count] for layer_number in range(depth + 1)]

    def __call__(self, embeddings: FloatArray, lengths: IntArray, depth: int) -> FloatArray:
        """Return the vectors at layer `depth` for the concatenated `embeddings` of sequences."""
        sequence_indices, positions = compute_ragged_indices(lengths)
        padded_row_indices = np.zeros((len(lengths), lengths.max()), np.int64)
        padded_row_indices[sequence_indices, positions] = np.arange(len(embeddings))
        attention_mask = np.full((len(lengths), 1, 1, lengths.max()), -1e4, np.float32)
        attention_mask[sequence_indices, 0, 0, positions] = 0
        layout_inputs = {
            "grid": padded_row_indices,
            "mask": attention_mask,
            "cells": sequence_indices * lengths.max() + positions,
        }
        embedding_session, *layer_sessions = self._get_sessions(depth)
        [states] = embedding_session.run(None, {"rows": embeddings, "positions": positions})
        for session in layer_sessions:
            [states] = session.run(None, {"rows": states, **layout_inputs})
        return np.asarray(states)


def _create_session(path: Path, thread_count: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count
    # Each session has its own thread pool, which would otherwise spin while the next layer runs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_mem_pattern = False  # no two batches have the same shape
    try:
        return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions have no common base class
        raise make_corrupt_entry_error(path.parent, error) from error
