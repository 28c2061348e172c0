import logging
import os
import shutil
import subprocess
import sys
import time
from unittest.mock import patch

import numpy as np
import pytest
import tokenizers
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from spanferry.core.arrays import normalize_rows
from spanferry.core.errors import ModelError, UsageError
from spanferry.encoder import onnx_backend
from spanferry.encoder.download import fetch_model_directory
from spanferry.encoder.model import Encoder, compute_windows
from spanferry.encoder.onnx_graph import build_layer_graph
from spanferry.encoder.torch_backend import TorchBackend
from spanferry.execution.threads import enable_intra_op_threads
from support.errors import raises_error

LETTERS = "abcdefghijklmnopqrstuvwxyz"
SPECIAL_TOKENS = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]"]
MODEL_DIMENSIONS = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 3}
LOAD_ENCODER_CODE = (
    "import sys; from spanferry.encoder.model import Encoder; "
    f"Encoder(sys.argv[1]).{Encoder.load_layers.__name__}(3)"
)


def save_tiny_model(directory, family="bert"):
    vocabulary = [*SPECIAL_TOKENS, *LETTERS, *(f"##{letter}" for letter in LETTERS)]
    common_config = {
        "vocab_size": len(vocabulary),
        "max_position_embeddings": 66,
        "pad_token_id": 1,
    }
    family_config = {"hidden_dim": 96} if family == "distilbert" else {"intermediate_size": 96}
    config = transformers.AutoConfig.for_model(
        family, **MODEL_DIMENSIONS, **common_config, **family_config
    )
    torch.manual_seed(0)
    model = transformers.AutoModelForTokenClassification.from_config(config).eval()
    for parameter in model.parameters():  # zero-initialised biases would hide a dropped bias
        parameter.data += 0.08 * torch.randn_like(parameter)
    model.save_pretrained(directory)
    (directory / "vocab.txt").write_text("\n".join(vocabulary))
    if family != "bert":
        tokenizer = tokenizers.BertWordPieceTokenizer(str(directory / "vocab.txt"))
        tokenizer.save(str(directory / "tokenizer.json"))
    return model


@pytest.fixture
def cache_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("SPANFERRY_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "encoders"


def iterate_cosine_similarities(encoder, model, sentences, layer):
    ids_by_sentence = [encoder.tokenize_words(sentence.split()).ids for sentence in sentences]
    for ids, vectors in zip(ids_by_sentence, encoder.encode(ids_by_sentence, layer), strict=True):
        input_ids = torch.tensor(
            [[encoder.manifest.cls_token_id, *ids, encoder.manifest.sep_token_id]]
        )
        with torch.no_grad():
            expected_vectors = model(input_ids, output_hidden_states=True).hidden_states[layer][
                0, 1:-1
            ]
        yield from (normalize_rows(vectors) * normalize_rows(expected_vectors.numpy())).sum(axis=1)


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "distilbert"])
def test_int8_backend_matches_transformers(tmp_path, cache_directory, family):
    model = save_tiny_model(tmp_path / "model", family)
    encoder = Encoder(tmp_path / "model")
    for layer in (0, 3):
        assert (
            min(
                iterate_cosine_similarities(
                    encoder, model, ["ada", "a longer one than that"], layer
                )
            )
            > 0.998
        )


@pytest.mark.parametrize("family", ["bert", "xlm-roberta", "distilbert"])
def test_torch_backend_on_cpu_matches_transformers(tmp_path, cache_directory, family):
    model = save_tiny_model(tmp_path / "model", family)
    encoder = Encoder(tmp_path / "model", "cpu")
    encoder.backend = TorchBackend(encoder.name, "cpu")
    for layer in (0, 2):
        assert (
            min(
                iterate_cosine_similarities(
                    encoder, model, ["ada", "a longer one than that"], layer
                )
            )
            > 0.9999
        )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.gpu
def test_available_gpu_is_selected_by_default(tmp_path, cache_directory):
    model = save_tiny_model(tmp_path / "model")
    encoder = Encoder(tmp_path / "model")
    assert (
        min(iterate_cosine_similarities(encoder, model, ["ada", "a longer one than that"], 2))
        > 0.9999
    )
    assert encoder.identity != Encoder(tmp_path / "model", "cpu").identity


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_unavailable_gpu_is_rejected_before_download():
    with raises_error("gpu_unavailable", UsageError):
        Encoder("no/such-model", "cuda")


def test_default_model_matches_transformers(projector):
    encoder, layer = projector.aligner.encoder, projector.aligner.layer
    directory = fetch_model_directory(encoder.name)
    sentences = ["Ada gara Legọs n'ụtụtụ .", "北京 是 中国 的 首都", "The river rose ."]
    tokenizer = transformers.AutoTokenizer.from_pretrained(directory, do_lower_case=False)
    for sentence in sentences:
        assert [*encoder.tokenize_words(sentence.split()).ids] == tokenizer(sentence).input_ids[
            1:-1
        ]
    model = transformers.AutoModel.from_pretrained(directory, num_hidden_layers=layer)
    assert min(iterate_cosine_similarities(encoder, model, sentences, layer)) > 0.99


def test_vectors_are_independent_of_batch(projector):
    encoder = projector.aligner.encoder
    ids, other_ids = (
        encoder.tokenize_words(text.split()).ids for text in ("The river rose .", "Ọ dị mma " * 9)
    )
    unbatched_vectors, batched_vectors = (
        encoder.encode([ids], 3)[0],
        encoder.encode([other_ids, ids], 3)[1],
    )
    assert (normalize_rows(unbatched_vectors) * normalize_rows(batched_vectors)).sum(
        axis=1
    ).min() > 0.9999


@given(st.integers(0, 3000), st.integers(8, 254))
def test_windows_cover_each_subword_once_with_context(length, window_size):
    windows = compute_windows(length, window_size)
    assert [
        index
        for _, output_start, output_stop in windows
        for index in range(output_start, output_stop)
    ] == [*range(length)]
    for window_start, output_start, output_stop in windows:
        assert output_start == 0 or output_start - window_start >= window_size // 8
        assert output_stop == length or window_start + window_size - output_stop >= window_size // 8


def test_long_input_is_encoded_in_windows(tmp_path, cache_directory):
    save_tiny_model(tmp_path / "model")
    encoder = Encoder(tmp_path / "model")
    ids = encoder.tokenize_words([*LETTERS] * 10).ids
    full_vectors, suffix_vectors = encoder.encode([ids, ids[-64:]], 3)
    assert len(full_vectors) == 260
    np.testing.assert_allclose(full_vectors[-20:], suffix_vectors[-20:], atol=0.05)


def test_unknown_characters_are_romanized_and_special_tokens_are_plain_text(
    tmp_path, cache_directory
):
    save_tiny_model(tmp_path / "model")
    tokenize_words = Encoder(tmp_path / "model").tokenize_words
    assert [*tokenize_words(["Лагос"]).ids] == [*tokenize_words(["lagos"]).ids]
    assert (
        tokenize_words(["Лагос", "lagos"]).unknown_word_count,
        tokenize_words(["\u200b"]).subword_counts.tolist(),
    ) == (1, [1])
    assert SPECIAL_TOKENS.index("[SEP]") not in tokenize_words(["[SEP]"]).ids


def test_concurrent_processes_prepare_one_cache_entry(tmp_path, cache_directory):
    save_tiny_model(tmp_path / "model")
    command = [sys.executable, "-c", LOAD_ENCODER_CODE, tmp_path / "model"]
    processes = [subprocess.Popen(command, stderr=subprocess.PIPE, text=True) for _ in range(2)]
    stderr = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert stderr.count("Preparing") == 1


def test_cache_recovers_from_kill_during_preparation(tmp_path, cache_directory):
    model = save_tiny_model(tmp_path / "model")
    blocking_code = (
        "import time, spanferry.encoder.prepare as prepare; "
        f"prepare.{build_layer_graph.__name__} = lambda *_: time.sleep(99)"
    )
    process = subprocess.Popen(
        [sys.executable, "-c", f"{blocking_code}; {LOAD_ENCODER_CODE}", tmp_path / "model"]
    )
    while process.poll() is None and not list(cache_directory.glob("*/layer-0.onnx")):
        time.sleep(0.02)
    process.kill()
    process.wait()
    assert list(cache_directory.glob(".*.part.*"))
    assert min(iterate_cosine_similarities(Encoder(tmp_path / "model"), model, ["ada"], 3)) > 0.998
    assert not list(cache_directory.glob(".*.part.*"))


def test_modified_directory_invalidates_cache_entry(tmp_path, cache_directory, caplog):
    save_tiny_model(tmp_path / "model")
    with caplog.at_level(logging.INFO, "spanferry"):
        Encoder(tmp_path / "model")
        Encoder(tmp_path / "model")
        assert caplog.text.count("Preparing") == 1
        os.utime(tmp_path / "model" / "model.safetensors", (1, 1))
        Encoder(tmp_path / "model")
        assert caplog.text.count("Preparing") == 2


def test_cached_encoder_imports_no_hub_client_torch_or_onnx(projector):
    assertion_code = "; assert not {'huggingface_hub', 'torch', 'onnx'} & sys.modules.keys()"
    subprocess.run(
        [sys.executable, "-c", LOAD_ENCODER_CODE + assertion_code, projector.aligner.encoder.name],
        check=True,
    )


def test_invalid_layer_and_corrupt_files_raise_specific_errors(tmp_path, cache_directory):
    directory = tmp_path / "model"
    save_tiny_model(directory)
    with raises_error("out_of_range", UsageError, match=r"\[0, 3\].*got 4"):
        Encoder(directory).load_layers(4)
    next(cache_directory.glob("*/layer-2.onnx")).write_bytes(b"cut")
    with raises_error("corrupt_cache_entry", ModelError, match="Delete .*encoders"):
        Encoder(directory).load_layers(3)
    shutil.copy(directory / "vocab.txt", directory / "model.safetensors")
    with raises_error("model_load_failed", ModelError):
        Encoder(directory)
    (directory / "config.json").write_text('{"model_type": "gpt2"}')
    with raises_error("unsupported_architecture", ModelError, match="'gpt2'"):
        Encoder(directory)


def test_intra_op_threads_give_identical_vectors(projector):
    encoder = Encoder(projector.aligner.encoder.name)
    sentences = [encoder.tokenize_words(["Chinua", "Achebe", "nació", "en", "Nigeria"] * 8).ids]
    with (
        patch.object(
            onnx_backend, onnx_backend._create_session.__name__, wraps=onnx_backend._create_session
        ) as create_session,
        enable_intra_op_threads(3),
    ):
        [multi_threaded_vectors] = encoder.encode(sentences, 1)
    assert [call.args[1] for call in create_session.call_args_list] == [3, 3]
    assert np.array_equal(multi_threaded_vectors, encoder.encode(sentences, 1)[0])
