"""A common interface to files and in-memory records, which tracks each record's location."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from spanferry.core.diagnostics import format_file_location
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Range, Record
from spanferry.core.validation import normalize_items
from spanferry.formats import FORMATS, Reader, ReadOptions, read
from spanferry.io.input import STDIO_PATH, PathLike
from spanferry.text.offsets import get_token_range
from spanferry.text.tokens import split_at_spaces

PathOrRecords = PathLike | Iterable[Record]
RecordTransform = Callable[[Record], Record]


class RecordInput:
    """A named stream of records. `transform`, if set, is applied to each record."""

    def __init__(
        self, records: Iterable[Record], name: str, transform: RecordTransform | None = None
    ) -> None:
        self.records = records
        self.name = name
        self.transform = transform
        self.reader = records if isinstance(records, Reader) else None
        self._record_number = 0

    def iterate_with_skipped(self) -> Iterator[Record | None]:
        """Yield the records, with None for each record that the reader skipped."""
        records = self.reader.iterate_with_skipped() if self.reader else self._iterate_in_memory()
        transform = self.transform
        return (record and transform(record) for record in records) if transform else records

    def __iter__(self) -> Iterator[Record]:
        return (record for record in self.iterate_with_skipped() if record is not None)

    def _iterate_in_memory(self) -> Iterator[Record]:
        for record_number, record in enumerate(self.records, 1):
            self._record_number = record_number
            if not isinstance(record, Record):
                raise TypeError(f"{self.name}: expected a Record, not {type(record).__name__}")
            yield record

    def make_reiterable(self) -> RecordInput:
        """Return an equivalent input that can be iterated more than once."""
        return self if self.reader else RecordInput(list(self.records), self.name, self.transform)

    @cached_property
    def is_token_per_line(self) -> bool:
        """Whether the input is a file with one token per line."""
        return self.reader is not None and FORMATS[self.reader.format].is_token_per_line

    def without_tokens(self) -> RecordInput:
        """Return an equivalent input that reads faster by omitting the tokens of most records."""
        return (
            RecordInput(self.reader.without_tokens(), self.name, self.transform)
            if self.reader
            else self
        )

    def get_tokens(self, record: Record) -> tuple[Range, ...]:
        """Return the tokens of `record`, recomputing them if the reader omitted them."""
        are_tokens_omitted = (
            not record.tokens and self.reader is not None and not self.reader.include_tokens
        )
        return split_at_spaces(record.text) if are_tokens_omitted else record.tokens

    def get_location(self, record: Record, offset: int = 0) -> tuple[str, int | None]:
        """Return the path and line of the character at `offset` in the most recently read `record`.

        For in-memory records, return the input's name and the record's 1-based number.
        """
        reader = self.reader
        if reader is None:
            return self.name, self._record_number
        line_number = reader.line_number
        if line_number and offset and self.is_token_per_line and not reader.path.endswith(".jsonl"):
            tokens = self.get_tokens(record)
            non_token_lines = record.meta.get("conll", {}).get("between", ())
            token_index = min(get_token_range(tokens, offset, offset)[0], len(tokens) - 1)
            line_number += token_index + sum(
                next_token_index <= token_index for next_token_index, _ in non_token_lines
            )
        return reader.path, line_number

    def format_location(self, record: Record, offset: int = 0) -> str:
        """Return the result of `get_location` as `path:line`."""
        return format_file_location(*self.get_location(record, offset))

    def require_labels(self) -> None:
        """Raise InputError for an unlabelled format, which would be read as having no entities."""
        if self.reader and not self.reader.labelled:
            raise InputError(
                f"contains no labels: it is read as {self.reader.format}. Pass a labelled file, "
                "or set `ReadOptions.format`.",
                self.name,
                code="unlabelled_input",
            )

    def split_label_columns(self) -> list[RecordInput]:
        """Return one input per full label column, or per column in `ReadOptions.tag_columns`."""
        readers = self.reader.split_label_columns() if self.reader else []
        if len(readers) < 2:
            return [self]
        return [
            RecordInput(reader, f"{self.name} column {reader.options.tag_columns[0]}")
            for reader in readers
        ]

    def get_notes(self) -> list[str]:
        """Return the reader's notes on repaired, skipped and ignored input."""
        return self.reader.notes() if self.reader else []


def open_inputs(
    named_inputs: Iterable[tuple[str, PathOrRecords]],
    options: ReadOptions | None,
    *,
    collect_problems: bool = False,
) -> list[RecordInput]:
    """Return a RecordInput for each (name, data) pair. Only in-memory records use the name."""
    named_inputs = list(named_inputs)
    if sum(isinstance(data, str) and data == STDIO_PATH for _, data in named_inputs) > 1:
        raise UsageError("Only one input can be standard input (-).", code="multiple_stdin")
    options = options or ReadOptions()
    readers_by_index = {
        input_index: read(data, options, collect=collect_problems)
        for input_index, (_, data) in enumerate(named_inputs)
        if isinstance(data, str | os.PathLike)
    }
    # A tagger's output often has more columns than the gold file, so `tag_columns` applies only to
    # the files that have the column.
    if options.tag_columns and any(map(_has_tag_column, readers_by_index.values())):
        default_column_options = replace(options, tag_columns=())
        readers_by_index = {
            input_index: reader
            if _has_tag_column(reader)
            else reader.with_options(default_column_options)
            for input_index, reader in readers_by_index.items()
        }
    inputs = []
    for input_index, (name, data) in enumerate(named_inputs):
        records = readers_by_index[input_index] if isinstance(data, str | os.PathLike) else data
        if not isinstance(records, RecordInput):
            records = normalize_items(records)
            records = RecordInput(records, records.name if isinstance(records, Reader) else name)
        inputs.append(records)
    return inputs


def _has_tag_column(reader: Reader) -> bool:
    try:
        layout = reader.detect_column_layout()
    except InputError:  # raised again when the records are read
        return False
    return layout is not None and reader.options.tag_columns[0] <= layout.column_count


def collect_notes(inputs: Sequence[RecordInput]) -> list[str]:
    """Return the notes of all `inputs`, without duplicates."""
    return list(dict.fromkeys(note for record_input in inputs for note in record_input.get_notes()))
