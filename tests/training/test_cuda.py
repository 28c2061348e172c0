"""Training and inference on a CUDA device, with tiny models. Skipped without one."""

from pathlib import Path

import pytest
import torch

import spanferry
from spanferry.core.errors import ModelError
from spanferry.training.checkpoint import Checkpoint
from support.errors import raises_error
from support.event_records import make_toy_event_records
from support.parallel_corpus import make_parallel_corpus
from support.tiny_models import make_toy_sentences, save_tiny_encoder

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.slow,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU"),
]

DEVICE = "cuda"
TAGGERS = ["fast", "bilstm-crf", "finetune", "events"]
PRETRAINING_TASKS = ["scratch", "continued", "parallel", "paper"]
INTERRUPT_STEP = 12
ENCODER_SIZE_OPTIONS = {"layers": 3, "hidden": 128, "vocabulary": 700}


@pytest.fixture(scope="module")
def train_tagger(tmp_path_factory):
    """A function that trains one of TAGGERS on synthetic sentences."""
    encoder_directory = save_tiny_encoder(tmp_path_factory.mktemp("encoder"))

    def train_model(name, output_directory, **overrides):
        records = make_toy_event_records() if name == "events" else make_toy_sentences()[:280]
        options = {"preset": name, "encoder": encoder_directory, "learning_rate": 5e-3}
        if name == "bilstm-crf":
            options = {"preset": name}
        elif name == "events":
            options = {"encoder": "none", "hidden": 24, "learning_rate": 0.02, "dropout": 0.1}
        options |= {"epochs": 8, "batch_size": 8, "device": DEVICE, "threads": 1} | overrides
        splits = {"dev": records[-36:-18], "test": records[-18:]}
        return spanferry.train([records[:-36]], output_directory, **splits, **options)

    return train_model


@pytest.fixture(scope="module")
def pretrain_encoder(tmp_path_factory):
    """A function that runs one of PRETRAINING_TASKS on synthetic English-Spanish pairs."""
    directory = tmp_path_factory.mktemp("parallel")
    source_path, target_path, combined_path = (
        directory / f"{name}.txt" for name in ("en", "es", "both")
    )
    for path, records in zip(
        (source_path, target_path), zip(*make_parallel_corpus(200), strict=True), strict=True
    ):
        path.write_text(
            "".join(f"{record.text.replace('.', ' .')}\n" for record in records), "utf-8"
        )
    combined_path.write_bytes(source_path.read_bytes() + target_path.read_bytes())
    encoder_directory = directory / "encoder"
    spanferry.pretrain(
        combined_path, encoder_directory, epochs=0, device="cpu", threads=1, **ENCODER_SIZE_OPTIONS
    )
    options_by_task = {
        "scratch": ENCODER_SIZE_OPTIONS,
        "continued": {"encoder": encoder_directory},
        "parallel": {"encoder": encoder_directory, "target": target_path},
        "paper": {"encoder": encoder_directory, "target": target_path, "paper": True},
    }

    def pretrain_model(task, output_directory, **overrides):
        options = {"epochs": 2, "batch_size": 4, "learning_rate": 1e-3, "threads": 1}
        options |= {"device": DEVICE} | options_by_task[task] | overrides
        return spanferry.pretrain(source_path, output_directory, **options)

    return pretrain_model


@pytest.fixture
def run_training(request, name):
    return request.getfixturevalue("train_tagger" if name in TAGGERS else "pretrain_encoder")


def read_weights(directory):
    return Path(directory, "model.safetensors").read_bytes()


@pytest.mark.parametrize("name", TAGGERS)
def test_tagger_trained_on_cuda_predicts_the_same_spans_on_cpu(train_tagger, name, tmp_path):
    result = train_tagger(name, tmp_path / "model")
    assert result.device == DEVICE
    assert result.dev_f1 > 0.9
    texts = [
        record.text
        for record in (make_toy_event_records() if name == "events" else make_toy_sentences())[-18:]
    ]
    cuda_spans, cpu_spans = (
        [
            [(span.start, span.end, span.label) for span in record.spans]
            for record in spanferry.Tagger(result.folder, device=device).tag(texts)
        ]
        for device in (DEVICE, "cpu")
    )
    assert any(cpu_spans)
    assert cuda_spans == cpu_spans


@pytest.mark.parametrize("objective", ["mlm", "tlm", "so", "psi"])
def test_pretraining_loss_matches_cpu(pretrain_encoder, objective, tmp_path):
    cuda_result, cpu_result = (
        pretrain_encoder("parallel", tmp_path / name, objectives=objective, device=device)
        for name, device in (("first", DEVICE), ("second", "cpu"))
    )
    assert cuda_result.device == DEVICE
    expected = pytest.approx(cpu_result.held_out_loss[-1], rel=0.1)
    assert cuda_result.held_out_loss[-1] == expected


@pytest.mark.parametrize("name", TAGGERS + PRETRAINING_TASKS)
def test_same_seed_gives_identical_weights(run_training, name, tmp_path):
    first_result, second_result = (
        run_training(name, tmp_path / run_name, max_steps=24) for run_name in "ab"
    )
    is_identical = read_weights(first_result.folder) == read_weights(second_result.folder)
    assert is_identical


def test_same_seed_gives_identical_weights_for_long_sequences(tmp_path):
    """Fused attention's default backward pass is nondeterministic for long sequences."""
    records = make_toy_sentences()
    lines = [
        " ".join(record.text for record in records[start_index : start_index + 25])
        for start_index in range(0, 500, 5)
    ]
    (tmp_path / "long.txt").write_text("\n".join(lines), "utf-8")
    options = {
        "device": DEVICE,
        "batch_size": 2,
        "max_steps": 40,
        "threads": 1,
    } | ENCODER_SIZE_OPTIONS
    for run_name in "ab":
        spanferry.pretrain(tmp_path / "long.txt", tmp_path / run_name, **options)
    is_identical = read_weights(tmp_path / "a") == read_weights(tmp_path / "b")
    assert is_identical
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize("name", TAGGERS + PRETRAINING_TASKS)
def test_resumed_run_gives_identical_weights(run_training, name, tmp_path, monkeypatch):
    def save_and_interrupt(self, model, optimizer, best_weights, state):
        if state.step == INTERRUPT_STEP:
            self.save(model, optimizer, best_weights, state)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Checkpoint, "save_if_due", save_and_interrupt)
        run_training(name, tmp_path / "a", max_steps=24)
    resumed, uninterrupted = (
        run_training(name, tmp_path / run_name, max_steps=24) for run_name in "ab"
    )
    assert resumed.resumed_at_step == INTERRUPT_STEP
    is_identical = read_weights(resumed.folder) == read_weights(uninterrupted.folder)
    assert is_identical


@pytest.mark.parametrize("name", ["fast", "bilstm-crf", "finetune", "scratch"])
def test_out_of_memory_raises_model_error(run_training, name, tmp_path):
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        with raises_error("gpu_out_of_memory", ModelError, match='device="cpu"'):
            run_training(name, tmp_path / "model")
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
