"""Restricts each test to the resources that its markers declare."""

import os
import subprocess
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import huggingface_hub
import pytest

# The constants are read from the environment on import, so import them before any test changes it.
from huggingface_hub import constants

from spanferry.encoder.cache import ENCODER_CACHE_NAME
from spanferry.encoder.defaults import DEFAULT_ENCODER
from spanferry.execution.cache_directory import get_cache_directory

_USER_CACHE_DIRECTORY = get_cache_directory()
_HUB_FUNCTIONS = ("hf_hub_download", "snapshot_download", "resolve_revision")
# The keys are substrings of an executable's path.
_MARKER_BY_EXECUTABLE = {"playwright/driver": "browser", "gcs_server": "ray", "apertium": "slow"}


def format_missing_marker(action: str, marker: str) -> str:
    return f"This test {action}, which requires @pytest.mark.{marker}."


@contextmanager
def isolate_test(markers: Collection[str], temporary_directory: Path) -> Iterator[None]:
    """Use caches in `temporary_directory`, and block the resources that `markers` omits."""
    with pytest.MonkeyPatch.context() as patch:
        if "model" in markers:
            patch.setenv("SPANFERRY_CACHE", str(temporary_directory / "model-cache"))
        else:
            patch.setenv("SPANFERRY_CACHE", str(temporary_directory / "offline-cache"))
            _block_hub(patch, temporary_directory / "empty-hub-cache")
        _block_executables(patch, markers)
        yield


@cache
def link_default_models(cache_directory: Path) -> None:
    """Prepare the default models in the user's cache, and link them into `cache_directory`.

    They are then prepared once per machine, while toy encoders stay out of the user's cache.
    """
    from spanferry.encoder.model import Encoder
    from spanferry.tagger.settings import DEFAULT_TAGGER

    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPANFERRY_CACHE", str(_USER_CACHE_DIRECTORY))
        entry_names = [Encoder(name).identity for name in (DEFAULT_ENCODER, DEFAULT_TAGGER)]
    (cache_directory / ENCODER_CACHE_NAME).mkdir(parents=True, exist_ok=True)
    for name in entry_names:
        (cache_directory / ENCODER_CACHE_NAME / name).symlink_to(
            _USER_CACHE_DIRECTORY / ENCODER_CACHE_NAME / name
        )


def _block_hub(patch: pytest.MonkeyPatch, empty_directory: Path) -> None:
    """The environment variables block subprocesses; the attributes block this process."""

    def fail_request(repo_id, *arguments, **options):
        pytest.fail(format_missing_marker(f"resolves the hub model {repo_id}", "model"))

    patch.setenv("HF_HUB_OFFLINE", "1")
    patch.setenv("HF_HUB_CACHE", str(empty_directory))
    patch.setattr(constants, "HF_HUB_OFFLINE", True)
    patch.setattr(constants, "HF_HUB_CACHE", str(empty_directory))
    for name in _HUB_FUNCTIONS:
        patch.setattr(huggingface_hub, name, fail_request)


def _block_executables(patch: pytest.MonkeyPatch, markers: Collection[str]) -> None:
    start_process = subprocess.Popen.__init__

    def start_if_allowed(process, args, *arguments, **options):
        executable = os.fsdecode(args[0] if isinstance(args, list | tuple) else args)
        for pattern, marker in _MARKER_BY_EXECUTABLE.items():
            if pattern in executable and marker not in markers:
                pytest.fail(format_missing_marker(f"starts {executable}", marker))
        start_process(process, args, *arguments, **options)

    patch.setattr(subprocess.Popen, "__init__", start_if_allowed)
