"""Selection of the torch device."""

import torch

from spanferry.execution.devices import resolve_device


def select_torch_device(name: str) -> torch.device:
    """Return the device for "cpu", "cuda" or "auto", which is the GPU if torch finds one."""
    return torch.device(resolve_device(name))
