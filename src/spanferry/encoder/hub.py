"""Requests to the Hugging Face hub. Import this module only when a request is needed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path

import huggingface_hub
from huggingface_hub import constants

from spanferry.core.errors import ModelError, summarize_exception

# The hub's HTTP client raises OverflowError on a new connection if HF_HUB_ETAG_TIMEOUT exceeds
# 2**31 milliseconds, which users of some mirrors set to disable the timeout.
_MAX_METADATA_TIMEOUT_SECONDS = 86_400


def limit_metadata_timeout() -> None:
    """Limit the hub client's metadata timeout to a value that its HTTP library accepts."""
    timeout = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_METADATA_TIMEOUT_SECONDS)
    constants.HF_HUB_ETAG_TIMEOUT = timeout


def fetch_commit_hash(repository: str, revision: str) -> str:
    """Return the commit hash that the branch or tag `revision` points to."""
    with _wrap_errors(repository):
        return huggingface_hub.resolve_revision(repository, revision=revision).resolved


def download_file(repository: str, revision: str, filename: str) -> Path:
    """Return the path of one file in the hub's cache, downloading it if it is missing."""
    with _wrap_errors(repository):
        return Path(huggingface_hub.hf_hub_download(repository, filename, revision=revision))


def download_snapshot(repository: str, revision: str, patterns: Sequence[str]) -> Path:
    """Download the files that match `patterns`, and return their directory."""
    with _wrap_errors(repository):
        return Path(
            huggingface_hub.snapshot_download(
                repository, revision=revision, allow_patterns=list(patterns)
            )
        )


@contextmanager
def _wrap_errors(repository: str) -> Iterator[None]:
    limit_metadata_timeout()
    try:
        yield
    except Exception as error:  # the client does not wrap its HTTP library's exceptions
        if (parent := Path(repository).parent) != Path() and parent.is_dir():
            siblings = [str(path) for path in parent.iterdir() if path.is_dir()]
            matches = get_close_matches(repository, siblings, 1)
            hint = f"Did you mean {matches[0]}?" if matches else "Check the path."
            message = f"{repository} is neither a directory nor an available hub model. {hint}"
            raise ModelError(message, code="model_not_found") from error
        raise ModelError(
            f"{repository} is not a directory, and could not be downloaded from the Hugging Face "
            f"hub ({summarize_exception(error)}). Check the name and the connection, or pass a "
            "directory that contains the model's files.",
            code="download_failed",
        ) from error
