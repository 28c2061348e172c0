"""Conversion of a Hugging Face checkpoint to the files of a cache entry."""

import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
import safetensors.numpy

from spanferry.core.errors import ModelError
from spanferry.core.progress import track_progress
from spanferry.encoder.cache import HEAD_FILE_NAME, MANIFEST_FILE_NAME, EncoderManifest
from spanferry.encoder.checkpoint import EncoderCheckpoint
from spanferry.encoder.embedding_table import make_row_dtype
from spanferry.encoder.onnx_graph import build_embedding_graph, build_layer_graph, quantize_rows

_ROWS_PER_CHUNK = 8192


def convert_checkpoint(model_directory: Path, name: str, output_directory: Path) -> None:
    """Convert every layer, so that the checkpoint is not needed again for another depth."""
    try:
        checkpoint = EncoderCheckpoint(model_directory, name)
        tokenizer = checkpoint.load_tokenizer()
        tokenizer_config = json.loads(tokenizer.to_str())
        cls_token_id, sep_token_id = tokenizer.encode("").ids
        head_weights = checkpoint.read_classifier_weights() if checkpoint.class_names else None
    except ModelError:
        raise
    except Exception as error:  # tokenizers and safetensors share no exception class
        raise ModelError(
            f"{name} could not be read as a model ({error}). Its directory must contain "
            "config.json, model.safetensors, and tokenizer.json or vocab.txt, as written by "
            "save_pretrained.",
            code="model_load_failed",
        ) from error
    tokenizer_model = tokenizer_config["model"]
    # A byte-level tokenizer has no unknown token, because it can encode any text.
    unknown_token = tokenizer_model.get("unk_token") or "<unk>"
    manifest = EncoderManifest(
        layer_count=checkpoint.layer_count,
        hidden_size=checkpoint.hidden_size,
        vocabulary_size=checkpoint.vocabulary_size,
        max_positions=len(checkpoint.read_position_embeddings()),
        cls_token_id=cls_token_id,
        sep_token_id=sep_token_id,
        unknown_id=tokenizer_model["unk_id"]
        if "unk_id" in tokenizer_model
        else tokenizer_model["vocab"].get(unknown_token, sep_token_id),
        class_names=checkpoint.class_names,
        tuned_layers=checkpoint.tuned_layers,
    )
    _write_file(output_directory / "tokenizer.json", [tokenizer.to_str().encode()])
    if head_weights:
        _write_file(output_directory / HEAD_FILE_NAME, [safetensors.numpy.save(head_weights)])
    _write_file(output_directory / "table.bin", _iterate_embedding_chunks(checkpoint))
    _write_file(output_directory / "layer-0.onnx", [build_embedding_graph(checkpoint)])
    with track_progress("Layers", checkpoint.layer_count) as advance:
        for layer_number in range(1, checkpoint.layer_count + 1):
            _write_file(
                output_directory / f"layer-{layer_number}.onnx",
                [build_layer_graph(checkpoint, layer_number)],
            )
            advance(1)
    _write_file(output_directory / MANIFEST_FILE_NAME, [msgspec.json.encode(manifest)])


def _iterate_embedding_chunks(checkpoint: EncoderCheckpoint) -> Iterator[bytes]:
    with track_progress("Word vectors", checkpoint.vocabulary_size) as advance:
        for start_index in range(0, checkpoint.vocabulary_size, _ROWS_PER_CHUNK):
            vectors = checkpoint.read_word_embeddings(start_index, start_index + _ROWS_PER_CHUNK)
            rows = np.empty(len(vectors), make_row_dtype(checkpoint.hidden_size))
            rows["values"], rows["scale"] = quantize_rows(vectors, 127)
            yield rows.tobytes()
            advance(len(rows))


def _write_file(path: Path, chunks: Iterable[bytes]) -> None:
    with path.open("wb") as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())
