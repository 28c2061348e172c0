"""Writing a lexicon file that other processes and threads also write."""

import hashlib
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock
from msgspec import Struct

from spanferry.core.errors import InputError, OutputError
from spanferry.io.input import InputFile, PathLike
from spanferry.io.output import (
    check_output,
    convert_write_errors,
    is_persistent_path,
    open_atomic_output,
)
from spanferry.lexicon.entries import APPROVED, PROPOSED, REJECTED, Lexicon, LexiconSnapshot
from spanferry.lexicon.sheets.factory import check_sheet_extension, create_sheet
from spanferry.lexicon.table.merging import merge_lexicons
from spanferry.lexicon.table.reader import LexiconTable, read_table
from spanferry.lexicon.table.schema import validate_lexicon
from spanferry.lexicon.table.writer import render_table


class LexiconSize(Struct, frozen=True):
    """The entry and form counts of a lexicon."""

    path: str
    entries: int
    waiting: int  # entries with a placeholder row, for which the user must supply a target form
    forms: dict[str, int]  # by status

    def __str__(self) -> str:
        forms = ", ".join(f"{count:,} {status}" for status, count in self.forms.items())
        return (
            f"{self.path} has {self.entries:,} {'entry' if self.entries == 1 else 'entries'}, of "
            f"which {self.waiting:,} need a target form. Target forms: {forms}."
        )


def compute_lexicon_size(lexicon: Lexicon, path: PathLike) -> LexiconSize:
    """Return the entry and form counts of `lexicon`, which is stored at `path`."""
    entries = lexicon.entries()
    placeholder_count = sum(
        any(not row.target and row.status == PROPOSED for row in entry) for entry in entries
    )
    statuses = [row.status for row in lexicon.rows if row.target]
    form_counts = {status: statuses.count(status) for status in (PROPOSED, APPROVED, REJECTED)}
    return LexiconSize(str(path), len(entries), placeholder_count, form_counts)


class LexiconFile:
    """The lexicon file at `path`, which need not exist. It is parsed again only if it changed.

    The constructor raises an error if `path` is unwritable, invalid or one of `inputs`.
    """

    def __init__(
        self, path: PathLike, inputs: Sequence[PathLike] = (), encoding: str = "utf-8"
    ) -> None:
        check_sheet_extension(path)
        check_output(path, inputs)
        self.path, self._encoding = path, encoding
        self._cached_table: tuple[bytes, LexiconTable] | None = None
        self._read_table()

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Exclude all other writers. The lock is reentrant, and released on process exit."""
        with ExitStack() as stack:
            if is_persistent_path(self.path):
                resolved_path = Path(self.path).resolve()
                lock_path = resolved_path.with_name(f".{resolved_path.name[-50:]}.lock")
                with convert_write_errors(self.path):
                    lock = stack.enter_context(FileLock(lock_path, is_singleton=True))
                # Unlinking is safe: a process that then locks the unlinked file retries.
                # On Windows, `FileLock` itself deletes the file on release.
                if lock.lock_counter == 1 and sys.platform != "win32":
                    stack.enter_context(_unlink_on_exit(lock_path))
            yield

    def read(self) -> Lexicon:
        """Return a copy of the file's current lexicon, which is empty if there is no file."""
        lexicon = self._read_table().lexicon.copy()
        lexicon.take_snapshot(self.path, self._encoding)
        return lexicon

    def write(self, lexicon: Lexicon) -> LexiconSize:
        """Merge `lexicon` into the file. The file is not rewritten if nothing changed."""
        return compute_lexicon_size(self.save(lexicon, skip_unchanged=True), self.path)

    def save(self, lexicon: Lexicon, *, skip_unchanged: bool = False) -> Lexicon:
        """Write `lexicon`, merged with changes to the file since it was read; return the result."""
        with self.lock():
            table = self._read_table()
            stored_lexicon, merged_lexicon = table.lexicon, lexicon
            try:
                validate_lexicon(lexicon, stored_lexicon)
            except ValueError as error:
                raise OutputError(f"{self.path}: {error}", code="invalid_lexicon_row") from None
            snapshot = lexicon.get_snapshot(self.path)
            if snapshot and table.heading_row_number and not _are_equal(snapshot, stored_lexicon):
                merged_lexicon = merge_lexicons(
                    Lexicon(snapshot.rows, snapshot.own_headings), lexicon, stored_lexicon
                )
            is_current = (
                table.heading_row_number
                and not stored_lexicon.edited
                and _are_equal(merged_lexicon, stored_lexicon)
            )
            if not (skip_unchanged and is_current):
                content = render_table(table, merged_lexicon)
                with open_atomic_output(self.path) as stream:
                    stream.write(content)
        lexicon.take_snapshot(self.path, self._encoding)
        return merged_lexicon

    def _read_table(self) -> LexiconTable:
        path = Path(self.path)
        if not is_persistent_path(self.path) or not path.is_file() or not path.stat().st_size:
            return LexiconTable(create_sheet(self.path))
        file, digest = InputFile(self.path, self._encoding), hashlib.sha256()
        for chunk in file.iterate_chunks():
            digest.update(chunk)
        if self._cached_table is None or self._cached_table[0] != digest.digest():
            self._cached_table = digest.digest(), read_table(file)
        return self._cached_table[1]


@contextmanager
def _unlink_on_exit(path: Path) -> Iterator[None]:
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()


def _are_equal(first: Lexicon | LexiconSnapshot, second: Lexicon) -> bool:
    return first.rows == second.rows and first.own_headings == second.own_headings


def write_lexicon(lexicon: Lexicon, path: PathLike) -> None:
    """Write a lexicon as TSV, CSV or xlsx, keeping the file's other cells and sheets.

    If `lexicon` was read from `path`, changes made to the file since then are merged with it.
    Otherwise its rows replace the file's. An invalid row raises OutputError.
    """
    snapshot = lexicon.get_snapshot(path)
    try:
        LexiconFile(path, encoding=snapshot.encoding if snapshot else "utf-8").save(lexicon)
    except InputError as error:
        raise OutputError(f"{error} The existing file was not replaced.", code=error.code) from None
