"""The state of one pass over a file, and the reporting of invalid records."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import msgspec

from spanferry.core.diagnostics import Diagnostics, Problem, format_file_location
from spanferry.core.errors import InputError
from spanferry.core.records import Record
from spanferry.formats.options import ReadOptions
from spanferry.io import limits
from spanferry.io.input import InputFile

# None replaces a skipped record, so that parallel files stay aligned.
OptionalRecordIterator = Iterator[Record | None]

TOO_MANY_TOKENS_MESSAGE = f"the record exceeds the limit of {limits.MAX_RECORD_TOKENS:,} tokens."


def get_typed_meta[Item](
    meta: dict[str, Any] | None, key: str, value_type: type[Item]
) -> Item | None:
    """Return `meta[key]` as `value_type`; None if it is absent or is user data of another type."""
    try:
        return msgspec.convert(meta[key], value_type) if meta and key in meta else None
    except msgspec.ValidationError:
        return None


class InvalidRecordError(ValueError):
    """An error in one record; the rest of the file may be valid. `code` is its `Problem.kind`."""

    def __init__(self, message: str, *, code: str) -> None:
        super().__init__(message)
        self.code = code


def convert_to_record_error(error: ValueError) -> InvalidRecordError:
    """Return `error` if it is an InvalidRecordError; otherwise one with the fallback code."""
    if isinstance(error, InvalidRecordError):
        return error
    cause = str(error)
    return InvalidRecordError(cause, code="bad_record")


class ReadContext:
    """A file being read, with its options. The format's reader updates `line_number`."""

    def __init__(
        self,
        file: InputFile,
        options: ReadOptions,
        include_labels: bool = True,
        diagnostics: Diagnostics | None = None,
        problems: list[Problem] | None = None,
        *,
        include_tokens: bool = True,
        report_unread_columns: bool = True,
    ) -> None:
        self.file = file
        self.options = options
        self.include_labels = include_labels
        self.diagnostics = diagnostics or Diagnostics()
        self.problems = problems
        # If false, tokens may be omitted when splitting the text at spaces gives them.
        self.include_tokens = include_tokens
        # Whether to report unselected label columns; false if each column has its own reader.
        self.report_unread_columns = report_unread_columns
        self.line_number: int | None = None
        self.languages: list[str] = []  # codes of the selected sides, if the file has them

    def iterate_lines(self) -> Iterator[str]:
        """Yield the file's lines, updating `line_number`."""
        for line_number, line in enumerate(self.file.iterate_lines(), 1):
            self.line_number = line_number
            yield line

    def create_error(
        self, message: str, line_number: int | None = None, *, code: str
    ) -> InputError:
        """Return an InputError located at `line_number`, or else at the current line."""
        return InputError(message, self.file.name, line_number or self.line_number, code=code)

    def report_invalid_record(
        self, message: str, line_number: int | None = None, *, code: str
    ) -> None:
        """Collect a problem of kind `code`, or raise InputError unless `skip_bad` is set.

        The caller must skip the record if this returns.
        """
        if self.problems is not None:
            self.problems.append(
                Problem(self.file.name, line_number or self.line_number, code, message)
            )
        elif not self.options.skip_bad:
            raise self.create_error(
                f"{message} Fix it, or pass `ReadOptions.skip_bad=True` to skip invalid records.",
                line_number,
                code=code,
            )

    def report_repair(
        self, problem_kind: str, description: str, message: str, line_number: int | None = None
    ) -> None:
        """Report a problem that was repaired automatically, and count it under `description`."""
        line_number = line_number or self.line_number
        self.increment_counter(description, line_number=line_number)
        if self.problems is not None:
            self.problems.append(
                Problem(self.file.name, line_number, problem_kind, message, repaired=True)
            )

    def increment_counter(
        self, description: str, amount: int = 1, line_number: int | None = None
    ) -> None:
        """Add `amount` to the diagnostic counter `description`, with the file location."""
        self.diagnostics.increment_counter(
            description,
            amount,
            format_file_location(self.file.name, line_number or self.line_number),
        )

    def build_records[Item](
        self, items: Iterable[Item], build_record: Callable[[ReadContext, Item], Record]
    ) -> OptionalRecordIterator:
        """Yield a record for each item. A ValueError in `build_record` affects that item only."""
        for item in items:
            try:
                if isinstance(item, InvalidRecordError):
                    raise item
                record = build_record(self, item)
                if len(record.tokens) > limits.MAX_RECORD_TOKENS:
                    raise InvalidRecordError(TOO_MANY_TOKENS_MESSAGE, code="limit")
            except ValueError as error:
                code = convert_to_record_error(error).code
                self.report_invalid_record(str(error).rstrip(".") + ".", code=code)
                yield None
            else:
                yield record
