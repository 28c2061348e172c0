"""The journal of finished shards, stored next to the output until the output is complete."""

import hashlib
import shutil
from contextlib import suppress
from pathlib import Path

from spanferry.core.errors import InputError
from spanferry.io.input import InputFile, PathLike
from spanferry.io.output import convert_write_errors, open_atomic_output


class JournalEntry:
    """One shard's stored result, valid only for the same `shard` and job `fingerprint`."""

    def __init__(self, output: PathLike, shard_index: int, fingerprint: str, shard: bytes) -> None:
        self._path = _get_journal_directory(output) / f"{shard_index}.gz"
        self._key = hashlib.sha256(fingerprint.encode() + shard).digest()

    def read_result(self) -> bytes | None:
        """Return the result from a previous run; None if it is missing, stale or corrupt."""
        with suppress(InputError):
            content = b"".join(InputFile(self._path).iterate_chunks())
            if content.startswith(self._key):
                return content[len(self._key) :]
        return None

    def write_result(self, result: bytes) -> None:
        """Store the JSON-encoded `result`."""
        with convert_write_errors(self._path.parent):
            self._path.parent.mkdir(mode=0o700, exist_ok=True)
        with open_atomic_output(self._path) as stream:
            stream.write(self._key)
            stream.write(result)


def has_journal_entries(output: PathLike) -> bool:
    """Return whether the journal of `output` contains any shard."""
    return any(_get_journal_directory(output).glob("[0-9]*"))


def delete_journal(output: PathLike) -> None:
    """Delete the journal of `output`, including entries from previous runs."""
    shutil.rmtree(_get_journal_directory(output), ignore_errors=True)


def _get_journal_directory(output: PathLike) -> Path:
    output_path = Path(output).resolve()
    return output_path.with_name(f".{output_path.name[-50:]}.shards")
