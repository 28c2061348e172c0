"""Selection of the CPU or a GPU for running a model."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec

from spanferry.core.errors import ModelError, UsageError
from spanferry.core.progress import log
from spanferry.core.validation import check_choice

DEVICES = ("auto", "cpu", "cuda")


def check_device(device: str) -> None:
    """Raise UsageError if `device` is not in `DEVICES`."""
    check_choice(str(device), DEVICES, "device")


def resolve_device(device: str) -> str:
    """Return "cpu" or "cuda" for `device`. "auto" selects a GPU if torch can use one."""
    check_device(device)
    if device == "cuda" and not _is_cuda_available():
        raise UsageError(
            '`device="cuda"` requires a GPU and a CUDA build of torch that detects it.',
            code="gpu_unavailable",
        )
    return _detect_device() if device == "auto" else device


@contextmanager
def convert_out_of_memory_error(*, training: bool = False) -> Iterator[None]:
    """Raise ModelError if a CUDA allocation fails. With `training`, suggest `batch_size` too."""
    try:
        yield
    except RuntimeError as error:
        # The allocator and the CUDA runtime raise different subclasses with this text.
        if "out of memory" not in str(error):
            raise
        error_hint = "Lower `batch_size`, free GPU memory," if training else "Free GPU memory,"
        raise ModelError(
            f'The GPU is out of memory. {error_hint} or pass `device="cpu"`.',
            code="gpu_out_of_memory",
        ) from error


@cache
def _detect_device() -> str:
    # Importing torch takes seconds, so check for the driver's executable first.
    if shutil.which("nvidia-smi") is None:
        return "cpu"
    if _is_cuda_available():
        return "cuda"
    log.info("This machine has a GPU driver, but torch detects no GPU; using the CPU.")
    return "cpu"


def _is_cuda_available() -> bool:
    if not (find_spec("torch") and find_spec("transformers")):
        return False
    import torch

    return torch.cuda.is_available()
