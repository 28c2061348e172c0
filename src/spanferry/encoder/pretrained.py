"""Loading with transformers: without log output or remote code, and with ModelError on failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from transformers.utils import logging

from spanferry.core.errors import ModelError, summarize_exception
from spanferry.encoder.hub import limit_metadata_timeout
from spanferry.encoder.revisions import resolve_model


@contextmanager
def silence_transformers() -> Iterator[None]:
    """Suppress transformers' warnings about new heads, and its progress bars, in the block."""
    transformers_logging: Any = logging
    verbosity, had_progress_bars = (
        transformers_logging.get_verbosity(),
        transformers_logging.is_progress_bar_enabled(),
    )
    transformers_logging.set_verbosity_error()
    transformers_logging.disable_progress_bar()
    try:
        yield
    finally:
        transformers_logging.set_verbosity(verbosity)
        if had_progress_bars:
            transformers_logging.enable_progress_bar()


def load_pretrained(auto_class: Any, name: str, **options: Any) -> Any:
    """Load the configuration, tokenizer or model `name` with a transformers Auto class."""
    name_or_path, revision = resolve_model(name)
    limit_metadata_timeout()
    try:
        with silence_transformers():
            return auto_class.from_pretrained(
                name_or_path, revision=revision, trust_remote_code=False, **options
            )
    except Exception as error:  # the hub client and each architecture raise different types
        raise ModelError(
            f"{name} could not be loaded ({summarize_exception(error)}). Pass the hub name or "
            "directory of a model with safetensors weights; pickled weights are never loaded.",
            code="model_load_failed",
        ) from error


def load_pretrained_model(auto_class: Any, name: str, **options: Any) -> Any:
    """Load the model `name` in float32, from safetensors only."""
    return load_pretrained(auto_class, name, use_safetensors=True, dtype=torch.float32, **options)
