"""Handling of CUDA failures and state, tested without a GPU."""

from functools import partial

import pytest
import torch

import spanferry
from spanferry.core.errors import ModelError
from spanferry.training.checkpoint import Checkpoint
from spanferry.training.optimizer import OptimizerWrapper
from support.tiny_models import make_toy_sentences

TRAINING_OPTIONS = {"encoder": "none", "hidden": 8, "batch_size": 4, "epochs": 1, "device": "cpu"}


def train_tagger(output_directory):
    return spanferry.train(
        [make_toy_sentences()[:40]], output_directory, threads=1, **TRAINING_OPTIONS
    )


@pytest.mark.parametrize(
    ("error", "expected_type", "expected_message"),
    [
        (torch.OutOfMemoryError("CUDA out of memory."), ModelError, "`batch_size`"),
        (RuntimeError("CUDA error: out of memory"), ModelError, 'device="cpu"'),
        (RuntimeError("shape mismatch"), RuntimeError, "shape mismatch"),
    ],
)
def test_only_allocation_failures_become_model_errors(
    tmp_path, monkeypatch, error, expected_type, expected_message
):
    def raise_error(*_):
        raise error

    monkeypatch.setattr(OptimizerWrapper, "backward", raise_error)
    with pytest.raises(expected_type, match=expected_message) as exception_info:
        train_tagger(tmp_path / "model")
    if expected_type is ModelError:
        assert exception_info.value.code == "gpu_out_of_memory"


def test_resumed_run_keeps_its_loss_scale(tmp_path, monkeypatch):
    create_scaler = partial(torch.amp.GradScaler, "cpu", growth_interval=2)
    monkeypatch.setattr(torch.amp, "GradScaler", lambda *_, **__: create_scaler())
    scales = []

    def record_scale(self, model, optimizer, best_weights, state):
        scales.append(state.scaler_state.get("scale"))
        if state.step == 3 and not self.path.exists():
            self.save(model, optimizer, best_weights, state)
            raise KeyboardInterrupt

    monkeypatch.setattr(Checkpoint, "save_if_due", record_scale)
    with pytest.raises(KeyboardInterrupt):
        train_tagger(tmp_path / "model")
    assert train_tagger(tmp_path / "model").resumed_at_step == 3
    assert scales[3:7] == [2**17, 2**17, 2**18, 2**18]
