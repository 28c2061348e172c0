"""Checks that run before any training data is read. This module does not import torch."""

from spanferry.core.extras import require_extra
from spanferry.core.validation import check_seed
from spanferry.execution.devices import resolve_device
from spanferry.execution.options import ExecutionOptions


def check_training_options(seed: int, execution: ExecutionOptions) -> None:
    """Raise if `seed` is negative, the `train` extra is missing or the device is unavailable."""
    check_seed(seed)
    require_extra("train", "Training")
    resolve_device(execution.device)
