"""Plain text, with one record per line."""

import re
from collections.abc import Iterable, Iterator

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext

_LINE_BREAK = re.compile(r"\r\n|[\n\r]")


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield a record per line, including empty lines, to stay aligned with the translations."""
    for line in context.iterate_lines():
        yield Record(line)


def replace_line_breaks(text: str, diagnostics: Diagnostics) -> str:
    """Return `text` with each line break replaced by a space."""
    text, line_break_count = _LINE_BREAK.subn(" ", text)
    diagnostics.increment_counter(
        "line breaks inside a record replaced by spaces", line_break_count
    )
    return text


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield each record's text as one line."""
    for record in records:
        yield f"{replace_line_breaks(record.text, diagnostics)}\n".encode()
