"""Command results and diagnostics: problems in files, messages and counters."""

import re
from collections.abc import Collection, Iterable
from typing import Any, ClassVar, Protocol

from msgspec import Struct, to_builtins

DiagnosticEntry = tuple[str, int, str | None]  # (message, count, first file location)

_LOCATION_DIRECTORY = re.compile(r"(?<=\(first at ).*[/\\]")


class Result(Protocol):
    """The result of a public function. `str(result)` is its human-readable summary."""

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-compatible data."""


class CommandResult(Struct, frozen=True):
    """Base class of results: derives `to_dict` from the fields and the listed properties.

    The keys are, in order: `LEADING_KEYS`, the remaining fields except `EXCLUDED_FIELDS`, and
    `TRAILING_KEYS`. These three list Python attribute names. A field declared with
    `msgspec.field(name=...)` is written under that name.
    """

    LEADING_KEYS: ClassVar[tuple[str, ...]] = ()
    TRAILING_KEYS: ClassVar[tuple[str, ...]] = ()
    EXCLUDED_FIELDS: ClassVar[tuple[str, ...]] = ()

    def to_dict(self) -> dict[str, Any]:
        """Return the result as JSON-compatible data. Nested results use their own `to_dict`."""
        keys_by_field = dict(
            zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        )
        listed_names = {*self.LEADING_KEYS, *self.TRAILING_KEYS, *self.EXCLUDED_FIELDS}
        remaining_names = [name for name in keys_by_field if name not in listed_names]
        return {
            keys_by_field.get(name, name): _serialize_value(getattr(self, name))
            for name in (*self.LEADING_KEYS, *remaining_names, *self.TRAILING_KEYS)
        }


def _serialize_value(value: object) -> object:
    """Convert `value` to built-in types, calling `to_dict` on results in lists and dicts."""
    match value:
        case CommandResult():
            return value.to_dict()
        case dict():
            return {key: _serialize_value(item) for key, item in value.items()}
        case list():
            return [_serialize_value(item) for item in value]
        case _:
            return to_builtins(value)


class Problem(Struct, frozen=True):
    """A defect in a file. `repaired` is True if it was unambiguous and the reader corrected it."""

    path: str
    line: int | None
    kind: str
    message: str
    repaired: bool = False

    def __str__(self) -> str:
        return f"{format_file_location(self.path, self.line)}: {self.message}"


def format_file_location(path: str, line_number: int | None) -> str:
    """Return `path:line`, or only `path` if `line` is None."""
    return path if line_number is None else f"{path}:{line_number}"


class Diagnostics:
    """Deduplicated messages and counters, in order of first occurrence."""

    def __init__(self) -> None:
        self._counts_by_message: dict[str, int] = {}
        self._first_location_by_message: dict[str, str] = {}

    def add_message(self, message: str) -> None:
        """Add a message that has no count."""
        self._counts_by_message.setdefault(message, 0)

    def increment_counter(
        self, description: str, amount: int = 1, location: str | None = None
    ) -> None:
        """Add `amount` to the counter `description`, and record its first `location`."""
        if amount:
            self._counts_by_message[description] = (
                self._counts_by_message.get(description, 0) + amount
            )
            if location:
                self._first_location_by_message.setdefault(description, location)

    def get_entries(self) -> list[DiagnosticEntry]:
        """Return serializable entries, for `merge_entries` in another process or a later run."""
        return [
            (message, count, self._first_location_by_message.get(message))
            for message, count in self._counts_by_message.items()
        ]

    def merge_entries(self, entries: Iterable[DiagnosticEntry]) -> None:
        """Add `entries` from another instance's `get_entries`."""
        for message, count, first_location in entries:
            self.add_message(message)
            self.increment_counter(message, count, first_location)

    def format_lines(self, *, exclude: Collection[str] = ()) -> list[str]:
        """Return one line for each message or counter whose key is not in `exclude`."""
        return [
            message
            + (f": {count:,}" if count else "")
            + (
                f" (first at {self._first_location_by_message[message]})"
                if message in self._first_location_by_message
                else ""
            )
            for message, count in self._counts_by_message.items()
            if message not in exclude
        ]


def remove_location_directory(line: str) -> str:
    """Remove the directory from the "first at" location that ends a formatted diagnostic."""
    return _LOCATION_DIRECTORY.sub("", line)
