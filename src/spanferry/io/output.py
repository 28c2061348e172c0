"""Atomic output that never overwrites an input."""

import os
import re
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from xopen import xopen

from spanferry.core.errors import OutputError, SpanferryError
from spanferry.io.input import STDIO_PATH, PathLike
from spanferry.io.temporary import create_temporary_path

SIDECAR_SUFFIX = ".full.jsonl"
_OS_ERROR = re.compile(r"\(os error (\d+)\)")


def get_sidecar_path(path: PathLike) -> Path:
    """Return the path of the sidecar of `path`."""
    return Path(f"{Path(path)}{SIDECAR_SUFFIX}")


def check_output(
    path: PathLike, inputs: Iterable[PathLike] = (), *, is_directory: bool = False
) -> None:
    """Raise OutputError if `path` is unwritable, an input, its sidecar, or inside an input."""
    if str(path) == STDIO_PATH:
        if is_directory:
            raise OutputError(
                "A directory cannot be written to standard output. Pass a directory path.",
                code="invalid_output_path",
            )
        return
    with convert_write_errors(path):
        target_path = Path(path).resolve()
        input_paths = [Path(name) for name in inputs if str(name) != STDIO_PATH]
        input_paths += filter(Path.exists, [*map(get_sidecar_path, input_paths)])
        for input_path in input_paths:
            if input_path.exists() and target_path.exists() and target_path.samefile(input_path):
                raise OutputError(
                    f"{path}: the output is also an input. Choose another path.",
                    code="output_is_input",
                )
            if target_path.is_relative_to(input_path.resolve()):
                raise OutputError(
                    f"{path}: is inside the input {input_path}. Choose another path.",
                    code="output_is_input",
                )
            if (
                input_path.suffix == ".ann"
                and target_path == input_path.with_suffix(".txt").resolve()
            ):
                raise OutputError(
                    f"{path}: is the text file of the input {input_path}. Choose another path.",
                    code="output_is_input",
                )
        if target_path.exists() and target_path.is_dir() != is_directory:
            actual_type, expected_type = (
                ("file", "directory") if is_directory else ("directory", "file")
            )
            raise OutputError(
                f"{path}: is a {actual_type}, but the output must be a {expected_type}.",
                code="invalid_output_path",
            )
        if not target_path.parent.is_dir():
            raise OutputError(
                f"{path}: the directory {Path(path).parent} does not exist. Create it first.",
                code="directory_not_found",
            )
        if is_write_protected(target_path):
            raise OutputError(
                f"{path}: is write-protected. Make it writable, or choose another path.",
                code="write_protected",
            )


def is_write_protected(path: Path) -> bool:
    """Return whether `path` exists and denies writing. The mode bits apply to root too."""
    return path.exists() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK))


@contextmanager
def convert_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an operating system error in the block to an OutputError that names `path`."""
    path = "standard output" if str(path) == STDIO_PATH else path
    try:
        yield
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        raise
    except OSError as error:
        raise OutputError(
            f"{path}: cannot be written: {error.strerror or error}.", code="write_failed"
        ) from None
    except Exception as error:
        # Rust libraries, such as safetensors and tokenizers, report errno only in the message.
        if isinstance(error, SpanferryError) or not (errno_match := _OS_ERROR.search(str(error))):
            raise
        raise OutputError(
            f"{path}: cannot be written: {os.strerror(int(errno_match[1]))}.", code="write_failed"
        ) from None


def is_persistent_path(path: PathLike) -> bool:
    """Return whether output to `path` is stored on disk, unlike that to a pipe or a device."""
    target_path = Path(path)
    return str(path) != STDIO_PATH and (
        target_path.is_file() or target_path.is_dir() or not target_path.exists()
    )


@contextmanager
def open_atomic_output(
    path: PathLike,
    inputs: Iterable[PathLike] = (),
    *,
    before_replace: Callable[[], None] | None = None,
) -> Iterator[IO[bytes]]:
    """Yield a binary stream whose content replaces `path` only if the block succeeds.

    The extension selects the compression. Pipes and devices are written directly.
    `before_replace` is called after the content is synced to disk and before it replaces `path`.
    """
    check_output(path, inputs)
    with convert_write_errors(path):
        if str(path) == STDIO_PATH:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif not is_persistent_path(path):
            with Path(path).open("wb") as device:
                yield device
        else:
            target_path = Path(path).resolve()
            with create_temporary_path(target_path) as temporary_path:
                if target_path.exists():
                    temporary_path.chmod(stat.S_IMODE(target_path.stat().st_mode) | stat.S_IWUSR)
                with xopen(temporary_path, "wb", threads=0) as stream:
                    yield cast(IO[bytes], stream)
                with temporary_path.open("r+b") as temporary_file:
                    os.fsync(temporary_file.fileno())
                if before_replace:
                    before_replace()
                temporary_path.replace(target_path)
