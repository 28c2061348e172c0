"""Storage of the sidecar, the native file next to an output that cannot store full records.

The SHA-256 of the output's content and the name of its format are extra keys of the first record,
not a header line, so that every line is a valid record.
"""

import hashlib
import re
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from spanferry.core.records import Record
from spanferry.formats.markers import is_unlabelled
from spanferry.formats.native import SIDECAR_DIGEST_KEY, SIDECAR_FORMAT_KEY
from spanferry.io.input import InputFile, PathLike
from spanferry.io.output import get_sidecar_path, open_atomic_output


def needs_sidecar(record: Record) -> bool:
    """Return whether `record` has an annotated source, confidences or incomplete labels."""
    if record.source is not None and (record.source.tokens or record.source.spans):
        return True
    if is_unlabelled(record):
        return False
    return not record.complete or any(span.confidence is not None for span in record.spans)


def _format_header_fields(digest: str, format_name: str) -> bytes:
    return f'{{"{SIDECAR_DIGEST_KEY}":"{digest}","{SIDECAR_FORMAT_KEY}":"{format_name}",'.encode()


def write_sidecar(
    path: PathLike, format_name: str, digest: str, lines: IO[bytes], inputs: Iterable[PathLike]
) -> None:
    """Write the sidecar of `path` from `lines`, a file of native JSON Lines."""
    with open_atomic_output(get_sidecar_path(path), inputs) as stream:
        stream.write(_format_header_fields(digest, format_name))
        lines.seek(1)
        shutil.copyfileobj(lines, stream)


def hash_output(path: PathLike) -> str:
    """Return the SHA-256 of a file's content, or of the documents in a brat directory."""
    digest = hashlib.sha256()
    files = [Path(path)]
    if files[0].is_dir():
        files = [
            file
            for annotation_path in sorted(files[0].glob("*.ann"))
            for file in (annotation_path, annotation_path.with_suffix(".txt"))
        ]
    for file in filter(Path.exists, files):
        for chunk in InputFile(file).iterate_chunks():
            digest.update(chunk)
    return digest.hexdigest()


def find_sidecar(path: PathLike) -> InputFile | None:
    """Return the sidecar of a file or directory, if it has one."""
    return InputFile(get_sidecar_path(path)) if get_sidecar_path(path).is_file() else None


def _read_first_line(sidecar: InputFile) -> bytes:
    return next(sidecar.iterate_chunks(), b"").partition(b"\n")[0]


def is_current(sidecar: InputFile, path: PathLike) -> bool:
    """Return whether `path` has the same bytes as when `sidecar` was written."""
    return hash_output(path).encode() in _read_first_line(sidecar)


def read_format_name(sidecar: InputFile) -> str | None:
    """Return the format in which the file was written, or None if the sidecar has no such key."""
    match = re.search(rf'"{SIDECAR_FORMAT_KEY}": ?"([a-z-]+)"'.encode(), _read_first_line(sidecar))
    return match[1].decode() if match else None
