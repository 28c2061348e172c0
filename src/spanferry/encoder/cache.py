"""The cache of prepared (converted) encoders. Entries are created atomically."""

import hashlib
import re
import shutil
from collections.abc import Callable
from pathlib import Path

import msgspec

from spanferry.core.errors import ModelError
from spanferry.encoder.revisions import resolve_model
from spanferry.execution.cache_directory import get_cache_directory
from spanferry.io.temporary import create_temporary_path

_CACHE_FORMAT_VERSION = 1  # increment when the prepared files change, to invalidate old entries
ENCODER_CACHE_NAME = "encoders"
MANIFEST_FILE_NAME = "manifest.json"
HEAD_FILE_NAME = "head.safetensors"


class UnsupportedArchitectureError(ModelError):
    """The model is valid, but the int8 encoder cannot run its architecture."""


class EncoderManifest(msgspec.Struct, frozen=True):
    """The dimensions of a prepared model. `name=` is each field's key in the stored file."""

    layer_count: int = msgspec.field(name="layers")
    hidden_size: int = msgspec.field(name="width")
    vocabulary_size: int = msgspec.field(name="vocabulary")
    max_positions: int = msgspec.field(name="positions")
    cls_token_id: int = msgspec.field(name="first_id")
    sep_token_id: int = msgspec.field(name="last_id")
    unknown_id: int
    # Empty unless the model is a token classifier, whose head is stored in HEAD_FILE_NAME.
    class_names: tuple[str, ...] = msgspec.field(default=(), name="classes")
    # "spans" or "links" -> the layer that `pretrain` tuned for it. Empty for other models.
    tuned_layers: dict[str, int] = {}


def get_cache_entry_path(cache_name: str, name: str) -> Path:
    """Return the cache path for the hub name or directory `name`, whether or not it exists."""
    return get_cache_directory() / cache_name / _compute_entry_name(name)


def make_corrupt_entry_error(entry_path: Path, error: Exception) -> ModelError:
    """Return the error for a cache entry whose files cannot be loaded."""
    return ModelError(
        f"The prepared model is corrupt ({error}). Delete {entry_path} and run again.",
        code="corrupt_cache_entry",
    )


def _compute_entry_name(name: str) -> str:
    source = resolve_model(name)
    directory = Path(source.name)
    identity: object = tuple(source)
    if source.revision is None:
        directory = directory.resolve()
        files = sorted(file for file in directory.iterdir() if file.is_file())
        identity = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    digest = hashlib.sha256(repr((_CACHE_FORMAT_VERSION, identity)).encode()).hexdigest()[:12]
    return re.sub(r"[^\w.-]", "_", directory.name)[:80] + "-" + digest


def ensure_cache_entry(
    entry_path: Path, marker_filename: str, write_entry: Callable[[Path], None]
) -> None:
    """Create `entry_path` unless it contains `marker_filename`.

    `write_entry` fills a staging directory, which is renamed to `entry_path` under a file lock.
    """
    if (entry_path / marker_filename).exists():
        return
    from filelock import FileLock

    entry_path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{entry_path}.lock"):
        if (entry_path / marker_filename).exists():  # another process created it meanwhile
            return
        shutil.rmtree(entry_path, ignore_errors=True)
        with create_temporary_path(entry_path, is_directory=True) as staging_directory:
            write_entry(staging_directory)
            staging_directory.rename(entry_path)
