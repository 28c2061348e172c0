"""The SQLite review database. Every write is synced to disk before its call returns."""

import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from spanferry.core.errors import InputError, OutputError
from spanferry.core.records import Record
from spanferry.io.input import PathLike
from spanferry.review.decisions import SKIPPED, Answer, Decision

FORMAT_VERSION = 1

_APPLICATION_ID = int.from_bytes(b"SpFy")
# SQLite stores this text, comments included. `actions.token` is an idempotency key and
# `actions.made` a timestamp. The `lessons` table holds lexicon edits; its `replaced` column is
# the row diff that an undo reverts, or NULL until the edit is applied.
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS actions (
    id INTEGER PRIMARY KEY,
    token TEXT NOT NULL UNIQUE,  -- made by the page, so that a request sent twice counts once
    reviewer TEXT NOT NULL,
    queue TEXT NOT NULL,
    made TEXT NOT NULL,
    seconds REAL NOT NULL,
    undone INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX IF NOT EXISTS actions_by_reviewer ON actions (reviewer, undone);
CREATE TABLE IF NOT EXISTS decisions (
    id INTEGER PRIMARY KEY,
    action INTEGER NOT NULL REFERENCES actions,
    pair TEXT NOT NULL,
    item TEXT NOT NULL,
    name TEXT NOT NULL,
    direct INTEGER NOT NULL,
    verdict TEXT NOT NULL,
    start INTEGER,
    "end" INTEGER,
    label TEXT
);
CREATE INDEX IF NOT EXISTS decisions_by_pair ON decisions (pair);
CREATE INDEX IF NOT EXISTS decisions_by_action ON decisions (action);
CREATE TABLE IF NOT EXISTS lessons (
    action INTEGER PRIMARY KEY REFERENCES actions,
    lesson TEXT NOT NULL,
    replaced TEXT  -- once it is in the lexicon: the rows that an undo puts back
);
CREATE TABLE IF NOT EXISTS revision (id INTEGER PRIMARY KEY, number INTEGER NOT NULL);
INSERT OR IGNORE INTO revision VALUES (1, 0);
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
# Created by the first write, so that reading a database without this table does not modify it.
_CREATE_SNAPSHOTS_TABLE = (
    "CREATE TABLE IF NOT EXISTS snapshots (pair TEXT PRIMARY KEY, record TEXT NOT NULL)"
)
_SELECT_DECISIONS = """
SELECT pair, item, name, direct, reviewer, queue, verdict, start, "end", label
FROM decisions JOIN actions ON actions.id = action
"""


class ReviewAction(NamedTuple):
    """One reviewer action, the unit of undo. `token` is its idempotency key."""

    token: str
    reviewer: str
    queue: str
    seconds: float


class PendingLexiconEdit(NamedTuple):
    """A lexicon edit to apply or, if `diff_json` is set, to revert."""

    action_id: int
    edit_json: str
    diff_json: str | None


def _write_snapshots(db: sqlite3.Connection, snapshots: Mapping[str, Record]) -> None:
    db.execute(_CREATE_SNAPSHOTS_TABLE)
    rows = (
        (pair_key, msgspec.json.encode(record).decode()) for pair_key, record in snapshots.items()
    )
    db.executemany("REPLACE INTO snapshots VALUES (?, ?)", rows)


class DecisionStore:
    """An append-only log of actions. An undone action is flagged, not deleted."""

    def __init__(self, path: PathLike, *, create: bool = False) -> None:
        self.path = Path(path)
        if not create and not self.path.is_file():
            raise InputError(
                "no such review database. Run `spanferry review serve` to create it.",
                path,
                code="store_not_found",
            )
        try:
            # Unlike WAL, the default journal mode keeps all committed data in one file, which
            # can be copied or hashed at any time.
            self._db = sqlite3.connect(
                path, timeout=30, isolation_level=None, check_same_thread=False
            )
            self._db.execute("PRAGMA synchronous = EXTRA")
            if not self._query_value("SELECT count(*) FROM sqlite_master"):
                self._db.executescript(_SCHEMA)
            application_id, version = (
                self._query_value(f"PRAGMA {pragma}")
                for pragma in ("application_id", "user_version")
            )
        except sqlite3.Error as error:
            raise InputError(
                f"cannot be opened as a review database: {error}.", path, code="invalid_store"
            ) from None
        if application_id != _APPLICATION_ID:
            raise InputError(
                "is another application's SQLite database. Set `store` to a different path.",
                path,
                code="invalid_store",
            )
        if version != FORMAT_VERSION:
            raise InputError(
                f"has format version {version}, but this spanferry reads version "
                f"{FORMAT_VERSION}. Upgrade spanferry.",
                path,
                code="unsupported_version",
            )

    def close(self) -> None:
        """Close the database connection."""
        self._db.close()

    def _query_rows(self, query: str, *values: object) -> list[Any]:
        try:
            return self._db.execute(query, values).fetchall()
        except sqlite3.Error as error:
            message = f"cannot be read as a review database: {error}."
            raise InputError(message, self.path, code="invalid_store") from None

    def _query_value(self, query: str, *values: object) -> Any:
        return next((row[0] for row in self._query_rows(query, *values)), None)

    @contextmanager
    def _begin_transaction(self, increment_revision: bool = True) -> Iterator[sqlite3.Connection]:
        try:
            with self._db as db:
                db.execute("BEGIN IMMEDIATE")
                yield db
                db.execute("UPDATE revision SET number = number + ?", (increment_revision,))
        except sqlite3.Error as error:
            raise OutputError(
                f"{self.path}: cannot be written: {error}.", code="write_failed"
            ) from None

    @property
    def revision(self) -> int:
        """A counter that every change to the decisions increments, in any process."""
        return int(self._query_value("SELECT number FROM revision"))

    def _query_decisions(self, condition: str, *values: object) -> list[Decision]:
        query = f"{_SELECT_DECISIONS} WHERE {condition} ORDER BY decisions.id"
        rows = self._query_rows(query, *values)
        return [
            Decision(
                pair_key,
                key,
                Answer(verdict, label and (start, end, label)),
                form,
                bool(is_direct),
                reviewer,
                queue,
            )
            for pair_key, key, form, is_direct, reviewer, queue, verdict, start, end, label in rows
        ]

    def read_pair_decisions(self, pair_key: str) -> list[Decision]:
        """Return all reviewers' decisions on `pair_key` in order, excluding undone ones."""
        return self._query_decisions("pair = ? AND NOT undone", pair_key)

    def read_decisions_by_pair(self, reviewer: str | None = None) -> dict[str, list[Decision]]:
        """Return the decisions that are not undone, by pair key; only `reviewer`'s if it is set."""
        decisions_by_pair = defaultdict(list)
        for decision in self._query_decisions(
            "NOT undone AND reviewer = ifnull(?, reviewer)", reviewer
        ):
            decisions_by_pair[decision.pair_key].append(decision)
        return dict(decisions_by_pair)

    def read_answered_pair_keys(self) -> set[str]:
        """Return the keys of the pairs that have an answer that is neither a skip nor undone."""
        query = "SELECT pair FROM decisions JOIN actions ON actions.id = action WHERE NOT undone"
        return {pair_key for (pair_key,) in self._query_rows(f"{query} AND verdict != ?", SKIPPED)}

    def read_snapshots(self) -> dict[str, Record]:
        """Return the stored copy of each answered record, by pair key."""
        if not self._query_value("SELECT 1 FROM sqlite_master WHERE name = 'snapshots'"):
            return {}
        rows = self._query_rows("SELECT pair, record FROM snapshots")
        try:
            return {pair_key: msgspec.json.decode(record, type=Record) for pair_key, record in rows}
        except msgspec.DecodeError as error:
            raise InputError(
                f"has an invalid row in the snapshots table: {error}.",
                self.path,
                code="invalid_store",
            ) from None

    def update_snapshots(self, snapshots: Mapping[str, Record]) -> None:
        """Store `snapshots`. The file is not modified if it already has all of them."""
        stored_snapshots = self.read_snapshots()
        if changed_snapshots := {
            pair_key: snapshot
            for pair_key, snapshot in snapshots.items()
            if stored_snapshots.get(pair_key) != snapshot
        }:
            with self._begin_transaction(increment_revision=False) as db:
                _write_snapshots(db, changed_snapshots)

    def read_action_decisions(self, token: str) -> list[Decision]:
        """Return the decisions of the action `token`, the direct one first; none if undone."""
        return self._query_decisions("token = ? AND NOT undone", token)

    def read_seconds_by_reviewer(self) -> dict[str, float]:
        """Return the total review time of each reviewer who has an action that is not undone."""
        query = "SELECT reviewer, sum(seconds) FROM actions GROUP BY 1 HAVING NOT min(undone)"
        return dict(self._query_rows(query))

    def save_action(
        self,
        action: ReviewAction,
        decisions: Iterable[Decision],
        edit_json: str | None = None,
        snapshots: Mapping[str, Record] | None = None,
    ) -> None:
        """Save `action`. If its token exists, add only the decisions for items that it lacks."""
        timestamp = datetime.now(UTC).isoformat(timespec="seconds")
        with self._begin_transaction() as db:
            db.execute(
                "INSERT INTO actions (token, reviewer, queue, seconds, made) VALUES (?, ?, ?, ?, ?)"
                " ON CONFLICT (token) DO UPDATE SET seconds = max(seconds, excluded.seconds)",
                (*action, timestamp),
            )
            action_id = self._query_value("SELECT id FROM actions WHERE token = ?", action.token)
            saved_keys = set(
                db.execute("SELECT pair, item FROM decisions WHERE action = ?", (action_id,))
            )
            db.executemany(
                "INSERT INTO decisions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
                (
                    (
                        action_id,
                        decision.pair_key,
                        decision.item_key,
                        decision.source_form,
                        decision.is_direct,
                        decision.answer.verdict,
                        *labeled_range,
                    )
                    for decision in decisions
                    if (decision.pair_key, decision.item_key) not in saved_keys
                    for labeled_range in [decision.answer.labeled_range or (None, None, None)]
                ),
            )
            if snapshots:
                _write_snapshots(db, snapshots)
            if edit_json:
                db.execute(
                    "INSERT OR IGNORE INTO lessons VALUES (?, ?, NULL)", (action_id, edit_json)
                )

    def undo_last_action(self, reviewer: str) -> list[Decision] | None:
        """Undo the last action of `reviewer`. Return its decisions, or None if there is none."""
        with self._begin_transaction() as db:
            action_id = self._query_value(
                "SELECT max(id) FROM actions WHERE reviewer = ? AND undone = 0", reviewer
            )
            db.execute("UPDATE actions SET undone = 1 WHERE id = ?", (action_id,))
        return None if action_id is None else self._query_decisions("action = ?", action_id)

    def undo_skips(self, reviewer: str) -> None:
        """Undo every action in which `reviewer` skipped an item."""
        with self._begin_transaction() as db:
            db.execute(
                "UPDATE actions SET undone = 1 WHERE reviewer = ?"
                " AND id IN (SELECT action FROM decisions WHERE verdict = ?)",
                (reviewer, SKIPPED),
            )

    def read_pending_edits(self) -> list[PendingLexiconEdit]:
        """Return the edits to revert, latest first, followed by the edits to apply, in order."""
        rows = self._query_rows(
            "SELECT action, lesson, replaced FROM lessons JOIN actions ON id = action"
            " WHERE undone = (replaced IS NOT NULL) ORDER BY action * (1 - 2 * undone)"
        )
        return [PendingLexiconEdit(*row) for row in rows]

    def save_edit_diffs(self, edits: Sequence[PendingLexiconEdit]) -> None:
        """Store the `diff_json` of each of `edits`, which is None for a reverted edit."""
        with self._begin_transaction(increment_revision=False) as db:
            db.executemany(
                "UPDATE lessons SET replaced = ? WHERE action = ?",
                [(edit.diff_json, edit.action_id) for edit in edits],
            )
