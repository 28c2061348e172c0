"""Hashes of inputs and settings, which show whether a stored result is still valid."""

import hashlib
from importlib.metadata import version
from pathlib import Path

import msgspec

from spanferry.io.input import PathLike


def compute_fingerprint(*values: object) -> str:
    """Return a hash of `values` (built-in types or structs) and the spanferry version."""
    encoded = msgspec.msgpack.encode([version("spanferry"), values], order="deterministic")
    return hashlib.sha256(encoded).hexdigest()


def hash_path(path: PathLike | None) -> str | None:
    """Return a hash of a file, or of a directory's non-hidden files; None if `path` is absent."""
    if path is None or not Path(path).exists():
        return None
    root_path, digest = Path(path), hashlib.sha256()
    for file in sorted(root_path.rglob("*")) if root_path.is_dir() else [root_path]:
        relative_path = file.relative_to(root_path)
        if file.is_file() and not any(part.startswith(".") for part in relative_path.parts):
            with file.open("rb") as stream:
                digest.update(bytes(relative_path) + hashlib.file_digest(stream, "sha256").digest())
    return digest.hexdigest()
