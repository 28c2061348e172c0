"""Background writing of the store's pending lexicon edits to the lexicon file."""

import threading
from contextlib import closing
from pathlib import Path

import msgspec
from filelock import FileLock

from spanferry.core.errors import InputError, SpanferryError
from spanferry.io.output import convert_write_errors
from spanferry.lexicon.entries import Lexicon
from spanferry.lexicon.table.storage import LexiconFile
from spanferry.review.lexicon_edits import (
    LexiconEdit,
    RowDiff,
    apply_lexicon_edit,
    revert_lexicon_edit,
)
from spanferry.review.store import DecisionStore, PendingLexiconEdit

_DEBOUNCE_SECONDS = 0.5  # long enough for the page to load the next item first


class LexiconWriter:
    """A debounced writer. Edits stay pending in the store until written, so none is lost."""

    def __init__(self, store_path: Path, lexicon_file: LexiconFile) -> None:
        self._store_path, self._lexicon_file = store_path, lexicon_file
        self._timer: threading.Timer | None = None
        self._lock = FileLock(store_path.with_name(f".{store_path.name}.lock"))
        self.last_error: str | None = None  # the error message of the last write, if any
        self._validation_error: str | None = None  # why the last write skipped an edit

    def schedule_write(self) -> None:
        """Write in a background thread after `_DEBOUNCE_SECONDS` without another call."""
        self._cancel_timer()
        self._timer = threading.Timer(_DEBOUNCE_SECONDS, self._write_pending_edits)
        self._timer.start()

    def flush(self) -> None:
        """Write the pending edits synchronously."""
        self._cancel_timer()
        self._write_pending_edits()

    def read_lexicon(self) -> Lexicon:
        """Write the pending edits, and return the lexicon."""
        self.flush()
        with self._lock:
            return self._lexicon_file.read()

    def _cancel_timer(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _write_pending_edits(self) -> None:
        try:
            with (
                convert_write_errors(self._store_path),
                self._lock,
                closing(DecisionStore(self._store_path)) as store,
            ):
                if pending_edits := store.read_pending_edits():
                    with self._lexicon_file.lock():
                        self._apply_edits(store, pending_edits)
            self.last_error = self._validation_error
        except SpanferryError as error:
            self.last_error = (
                f"The lexicon is not up to date, and the write will be retried. {error}"
            )

    def _apply_edits(self, store: DecisionStore, pending_edits: list[PendingLexiconEdit]) -> None:
        self._validation_error = None
        lexicon, processed_edits = self._lexicon_file.read(), []
        for pending_edit in pending_edits:
            if pending_edit.diff_json is None:
                try:
                    diff = apply_lexicon_edit(
                        lexicon, msgspec.json.decode(pending_edit.edit_json, type=LexiconEdit)
                    )
                except InputError as error:  # a retry cannot succeed, and would block later edits
                    diff, self._validation_error = RowDiff([], []), str(error)
                processed_edits.append(
                    pending_edit._replace(diff_json=msgspec.json.encode(diff).decode())
                )
            else:
                lexicon = revert_lexicon_edit(
                    lexicon, msgspec.json.decode(pending_edit.diff_json, type=RowDiff)
                )
                processed_edits.append(pending_edit._replace(diff_json=None))
        self._lexicon_file.write(lexicon)
        store.save_edit_diffs(processed_edits)
