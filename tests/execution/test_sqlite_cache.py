"""The key-value cache."""

import sqlite3
from contextlib import closing

from spanferry.core.errors import OutputError
from spanferry.execution.sqlite_cache import SqliteCache
from support.errors import raises_error


def test_existing_table_is_read_and_extended(tmp_path):
    path = tmp_path / "cache.sqlite"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("CREATE TABLE vectors (key BLOB UNIQUE, rows BLOB)")
        database.execute("INSERT INTO vectors VALUES (?, ?)", (b"a", b"old"))
    cache = SqliteCache(path, "vectors", "rows")
    cache.write_values([(b"a", b"new"), (b"b", b"new")])
    assert cache.read_values("abc", str.encode) == {"a": b"old", "b": b"new"}
    assert cache.find_missing("abc", str.encode) == ["c"]


def test_corrupt_file_raises(tmp_path):
    path = tmp_path / "cache.sqlite"
    path.write_text("not a database" * 100)
    with raises_error("cache_unusable", OutputError):
        SqliteCache(path, "replies", "reply").find_missing("a", str.encode)
