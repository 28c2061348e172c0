"""A key-value cache in an SQLite file, safe to share between threads and processes."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Lock

from spanferry.core.errors import OutputError, SpanferryError

_LOCK_TIMEOUT_SECONDS = 600
_PAGE_SIZE_BYTES = 16_384  # SQLite applies it only when it creates the file


class SqliteCache:
    """One table of binary keys and values. The file is created on first use.

    Args:
        path: the database file.
        table: the table name.
        value_column: the name of the value column. The key column is `key`.
        error_type: the exception raised, with code "cache_unusable", if an operation fails.
    """

    def __init__(
        self,
        path: Path,
        table: str,
        value_column: str,
        error_type: type[SpanferryError] = OutputError,
    ) -> None:
        self.path = path
        self._table, self._value_column, self._error_type = table, value_column, error_type
        self._lock = Lock()

    def find_missing[Item](
        self, items: Iterable[Item], get_key: Callable[[Item], bytes]
    ) -> list[Item]:
        """Return the items whose key is not in the cache, without reading any value."""
        query = f"SELECT 1 FROM {self._table} WHERE key = ?"
        with self._connect() as database:
            return [
                item for item in items if not database.execute(query, [get_key(item)]).fetchall()
            ]

    def read_values[Item](
        self, items: Iterable[Item], get_key: Callable[[Item], bytes]
    ) -> dict[Item, bytes]:
        """Return the cached value of each item that has one."""
        query = f"SELECT {self._value_column} FROM {self._table} WHERE key = ?"
        with self._connect() as database:
            return {
                item: value
                for item in items
                for (value,) in database.execute(query, [get_key(item)])
            }

    def write_values(self, entries: Iterable[tuple[bytes, bytes]]) -> None:
        """Insert (key, value) entries in one transaction. An existing key keeps its value."""
        with self._connect() as database:
            database.executemany(f"INSERT OR IGNORE INTO {self._table} VALUES (?, ?)", entries)

    def make_error(self, cause: Exception) -> SpanferryError:
        """Return the error for an unusable cache, such as one with an undecodable value."""
        return self._error_type(
            f"{self.path}: the cache cannot be used ({cause}). Free disk space, "
            "move that file away, or set SPANFERRY_CACHE to a writable directory.",
            code="cache_unusable",
        )

    @contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with (
                self._lock,  # avoids SQLite's file lock, for which threads wait by sleeping
                closing(sqlite3.connect(self.path, timeout=_LOCK_TIMEOUT_SECONDS)) as database,
                database,
            ):
                database.execute(f"PRAGMA page_size = {_PAGE_SIZE_BYTES}")
                database.execute(
                    f"CREATE TABLE IF NOT EXISTS {self._table} "
                    f"(key BLOB PRIMARY KEY, {self._value_column} BLOB NOT NULL)"
                )
                yield database
        except (OSError, sqlite3.Error) as error:
            raise self.make_error(error) from error
