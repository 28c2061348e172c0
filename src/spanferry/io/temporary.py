"""Hidden temporary files and directories that hold an output until it is complete."""

import glob
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path


@contextmanager
def create_temporary_path(target_path: Path, *, is_directory: bool = False) -> Iterator[Path]:
    """Yield an empty temporary file or directory next to `target_path`, and remove it on exit.

    Temporary paths that killed runs left for `target_path` are removed first, to free disk space.
    """
    remove_abandoned_paths(target_path)
    temporary_path = target_path.with_name(f".{os.urandom(6).hex()}{_get_suffix(target_path)}")
    try:
        temporary_path.mkdir() if is_directory else temporary_path.touch()
        with _try_lock(temporary_path):
            yield temporary_path
    finally:
        _remove_path(temporary_path)


def remove_abandoned_paths(target_path: Path) -> None:
    """Remove the temporary paths for `target_path` that no running process has locked."""
    for path in target_path.parent.glob(
        f".{'[0-9a-f]' * 12}{glob.escape(_get_suffix(target_path))}"
    ):
        with _try_lock(path) as is_abandoned:
            if is_abandoned:
                _remove_path(path)


def _get_suffix(target_path: Path) -> str:
    return f".part.{target_path.name[-50:]}"  # keeps the extension, which selects the compression


@contextmanager
def _try_lock(path: Path) -> Iterator[bool]:
    """Yield whether the lock on `path` was acquired. The OS releases it when the process exits."""
    with ExitStack() as stack:
        is_acquired = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                descriptor = os.open(path, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                is_acquired = True
        yield is_acquired


def _remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
