"""A cached SQLite index of a projected file, for random access without reparsing it."""

import io
import sqlite3
import tempfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from spanferry.core.arrays import BoolArray
from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError, OutputError
from spanferry.core.progress import log
from spanferry.core.records import Record
from spanferry.evaluation.matching import LabeledRange
from spanferry.formats import ReadOptions, read
from spanferry.io.input import PathLike
from spanferry.io.output import convert_write_errors, get_sidecar_path
from spanferry.review.items import extract_items
from spanferry.review.paths import get_index_path
from spanferry.review.queues import ItemTable, ItemTableBuilder
from spanferry.review.snapshots import SnapshotMatcher
from spanferry.review.store import DecisionStore

_FORMAT_VERSION = 3
_SCHEMA = """
PRAGMA journal_mode = OFF;
CREATE TABLE facts (name TEXT PRIMARY KEY, value BLOB);
CREATE TABLE records (number INTEGER PRIMARY KEY, pair TEXT, record BLOB);
CREATE TABLE items (number INTEGER PRIMARY KEY, pair TEXT, item TEXT, record INTEGER,
                    start INTEGER, "end" INTEGER, label TEXT);
"""
# The stored names of the item table's arrays, in field order.
_ARRAY_NAMES = ("doubt", "copies", "placed", "asked", "name", "form", "lot")
_decode_record = msgspec.msgpack.Decoder(Record).decode


class IndexEntry(NamedTuple):
    """An item's index in the item table, and its range in the projected file."""

    item_index: int
    labeled_range: LabeledRange | None


def compute_file_fingerprint(path: PathLike, options: ReadOptions) -> bytes:
    """Return a value that changes whenever reading `path` may yield different records."""
    paths = [Path(path), get_sidecar_path(path), *sorted(Path(path).rglob("*"))]
    # st_ctime_ns also changes when a tool overwrites a file in place and restores its mtime.
    file_stats = [
        (file_stat.st_size, file_stat.st_mtime_ns, file_stat.st_ctime_ns, file_stat.st_ino)
        for file_path in paths
        if file_path.exists()
        for file_stat in [file_path.stat()]
    ]
    return msgspec.json.encode([_FORMAT_VERSION, version("spanferry"), file_stats, options])


def load_snapshots(store: DecisionStore) -> dict[str, Record]:
    """Return the answered records by pair key: from `store`, or else from its current index."""
    pair_keys = store.read_answered_pair_keys()
    snapshots = {
        pair_key: record
        for pair_key, record in store.read_snapshots().items()
        if pair_key in pair_keys
    }
    missing_pair_keys = pair_keys.difference(snapshots)
    index_path = get_index_path(store.path)
    if missing_pair_keys and index_path.is_file():
        with (
            suppress(sqlite3.Error, msgspec.DecodeError),
            closing(sqlite3.connect(index_path)) as db,
        ):
            snapshots |= _read_records(db, missing_pair_keys)
    return snapshots


def _read_records(db: sqlite3.Connection, pair_keys: Iterable[str]) -> dict[str, Record]:
    query = "SELECT record FROM records WHERE pair = ? ORDER BY number LIMIT 1"
    return {
        pair_key: _decode_record(blob)
        for pair_key in pair_keys
        for (blob,) in db.execute(query, (pair_key,))
    }


class ReviewIndex:
    """The records and items of a projected file. The index file is a cache and can be deleted."""

    def __init__(self, projected: PathLike, options: ReadOptions, store_path: Path) -> None:
        index_path, snapshots, decided_pair_keys = get_index_path(store_path), {}, set()
        if store_path.exists():
            with closing(DecisionStore(store_path)) as store:
                snapshots, decided_pair_keys = (
                    load_snapshots(store),
                    store.read_answered_pair_keys(),
                )
                store.update_snapshots(snapshots)  # save them before the index is rebuilt
        expected_fingerprint = compute_file_fingerprint(projected, options)
        if not _is_current(index_path, expected_fingerprint, decided_pair_keys):
            log.info(f"Indexing {projected}")
            _build_index(
                projected, options, index_path, expected_fingerprint, snapshots, decided_pair_keys
            )
        self._db = sqlite3.connect(index_path, isolation_level=None, check_same_thread=False)
        arrays_by_name = np.load(io.BytesIO(self._read_metadata("table")))
        self.item_table = ItemTable(*(arrays_by_name[name] for name in _ARRAY_NAMES))
        self.labels: list[str] = msgspec.json.decode(self._read_metadata("labels"))
        self.notes: list[str] = msgspec.json.decode(self._read_metadata("notes"))
        self._record_numbers: dict[str, int] = msgspec.json.decode(
            self._read_metadata("record_numbers")
        )

    def close(self) -> None:
        """Close the database connection."""
        self._db.close()

    def _read_metadata(self, name: str) -> bytes:
        row = self._db.execute("SELECT value FROM facts WHERE name = ?", (name,)).fetchone()
        return row[0] if row else b""

    def get_entries(self, pair_key: str) -> dict[str, IndexEntry] | None:
        """Return the entries of `pair_key` by item key, or None if the file lacks the pair."""
        query = 'SELECT item, number, start, "end", label FROM items WHERE pair = ?'
        rows = self._db.execute(query, (pair_key,)).fetchall()
        if rows or self._db.execute("SELECT 1 FROM records WHERE pair = ?", (pair_key,)).fetchone():
            return {
                item_key: IndexEntry(item_index, label and (start, end, label))
                for item_key, item_index, start, end, label in rows
            }
        return None

    def read_item(self, item_index: int) -> tuple[str, str, Record]:
        """Return the pair key, item key and record of the item at `item_index`."""
        pair_key, item_key, blob = self._db.execute(
            "SELECT items.pair, item, records.record FROM items"
            " JOIN records ON records.number = items.record WHERE items.number = ?",
            (item_index,),
        ).fetchone()
        return pair_key, item_key, _decode_record(blob)

    def read_record(self, pair_key: str, item_key: str) -> Record | None:
        """Return the record with `item_key`, or else the pair's first record, or else None."""
        if entry := (self.get_entries(pair_key) or {}).get(item_key):
            return self.read_item(entry.item_index)[2]
        row = self._db.execute("SELECT record FROM records WHERE pair = ?", (pair_key,)).fetchone()
        return _decode_record(row[0]) if row else None

    def read_records(self, pair_keys: Iterable[str]) -> dict[str, Record]:
        """Return the first record for each of `pair_keys` that is in the file."""
        return _read_records(self._db, pair_keys)

    def get_record_numbers(self, pair_keys: Iterable[str]) -> dict[str, int]:
        """Return the 1-based number of a record with each pair's target text, where known."""
        query = "SELECT number + 1 FROM records WHERE pair = ?"
        numbers_by_pair = {
            pair_key: record_number
            for pair_key in pair_keys
            for (record_number,) in self._db.execute(query, (pair_key,))
        }
        return self._record_numbers | numbers_by_pair

    def get_or_compute_mask(
        self, name: str, find_keys: Callable[[], Iterable[tuple[str, str]]]
    ) -> BoolArray:
        """Return the mask of the items whose (pair key, item key) `find_keys` returns.

        The mask is cached in the index under `name`.
        """
        if not (mask_bytes := self._read_metadata(name)):
            keys = set(find_keys())
            rows = self._db.execute("SELECT pair, item FROM items ORDER BY number")
            mask_bytes = bytes(row in keys for row in rows)
            with suppress(sqlite3.Error):  # on failure, the mask is recomputed next time
                self._db.execute("REPLACE INTO facts VALUES (?, ?)", (name, mask_bytes))
        return np.frombuffer(mask_bytes, bool)


def _is_current(path: Path, expected_fingerprint: bytes, decided_pair_keys: set[str]) -> bool:
    """Return whether the index has `expected_fingerprint` and covers `decided_pair_keys`."""
    if path.is_file():
        with suppress(sqlite3.Error), closing(sqlite3.connect(path)) as db:
            metadata = dict(
                db.execute("SELECT * FROM facts WHERE name IN ('stamp', 'decided_pairs')")
            )
            return metadata.get("stamp") == expected_fingerprint and all(
                db.execute("SELECT 1 FROM records WHERE pair = ?", (pair_key,)).fetchone()
                for pair_key in decided_pair_keys.difference(
                    msgspec.json.decode(metadata["decided_pairs"])
                )
            )
    return False


def _build_index(
    projected: PathLike,
    options: ReadOptions,
    path: Path,
    fingerprint: bytes,
    snapshots: Mapping[str, Record],
    decided_pair_keys: set[str],
) -> None:
    reader, notes = read(projected, options), Diagnostics()
    matcher = SnapshotMatcher(snapshots, decided_pair_keys, notes)
    with (
        convert_write_errors(path),
        tempfile.TemporaryDirectory(prefix=".", dir=path.parent) as temporary_directory,
    ):
        temporary_path = Path(temporary_directory, "index")
        try:
            with closing(sqlite3.connect(temporary_path)) as db, db:
                db.executescript(_SCHEMA)
                table, labels = _insert_records(db, reader, matcher)
                if not labels:
                    message = "contains no spans to review. Pass the output of `spanferry project`."
                    raise InputError(message, reader.name, code="no_spans")
                arrays_by_name: dict[str, Any] = dict(zip(_ARRAY_NAMES, table, strict=True))
                np.savez(table_buffer := io.BytesIO(), **arrays_by_name)
                metadata = {"stamp": fingerprint, "table": table_buffer.getvalue()}
                metadata["labels"] = msgspec.json.encode(sorted(labels))
                metadata["notes"] = msgspec.json.encode([*reader.notes(), *notes.format_lines()])
                metadata["decided_pairs"] = msgspec.json.encode(decided_pair_keys)
                metadata["record_numbers"] = msgspec.json.encode(matcher.record_numbers)
                db.executemany("INSERT INTO facts VALUES (?, ?)", metadata.items())
                db.execute("CREATE INDEX items_by_pair ON items (pair)")
                db.execute("CREATE INDEX records_by_pair ON records (pair)")
        except sqlite3.Error as error:
            raise OutputError(f"{path}: cannot be written: {error}.", code="write_failed") from None
        temporary_path.replace(path)


def _insert_records(
    db: sqlite3.Connection, records: Iterable[Record], matcher: SnapshotMatcher
) -> tuple[ItemTable, set[str]]:
    """Insert `records`, and return the item table and labels. Duplicate pairs share items."""
    table_builder, labels = ItemTableBuilder(), set()
    item_indices_by_key: dict[tuple[str, str], int] = {}
    for record_index, file_record in enumerate(records):
        pair_key, record = matcher.match_record(file_record, record_index + 1)
        items, rows = extract_items(record), []
        for item in items:
            if (item_index := item_indices_by_key.get((pair_key, item.key))) is not None:
                table_builder.duplicate_counts[item_index] += 1
                continue
            item_index = item_indices_by_key[pair_key, item.key] = table_builder.add_item(
                pair_key, record, item
            )
            rows.append(
                (
                    item_index,
                    pair_key,
                    item.key,
                    record_index,
                    *(item.labeled_range or (None, None, None)),
                )
            )
            labels.add(item.label)
        if rows or not items:
            blob = msgspec.msgpack.encode(record)
            db.execute("INSERT INTO records VALUES (?, ?, ?)", (record_index, pair_key, blob))
            db.executemany("INSERT INTO items VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
    return table_builder.build_table(), labels
