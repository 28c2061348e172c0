"""The column before the tag that holds each token's marker, as in `Incomplete=unplaced`.

It is removed before rows are parsed, so rows with and without it can be mixed in one file.
"""

import re
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from spanferry.formats import markers
from spanferry.formats.conll.blocks import split_row

CELL_PREFIX = "Incomplete="
COMMENT_PREFIX = f"# {markers.MARKER_KEY} = "  # CoNLL-U has a fixed number of columns
# Written in complete records until it is known whether the file needs the column.
CELL_PLACEHOLDER, HEADER_PLACEHOLDER = "\0c", "\0h"

_COMPLETE_CELL = CELL_PREFIX + markers.COMPLETE
# The cell with one adjacent separator. A spreadsheet user may have moved it to any column.
_MARKER_CELL = re.compile(
    rf"(?:\t *| +){CELL_PREFIX}(\S*)|^{CELL_PREFIX}(\S*)(?:\t| +)(?=.*\S[\t ]+\S)"
)
_CLEARED_CELLS = ("", "_", "-", markers.MARKER_KEY, markers.COMPLETE)
_CHUNK_BYTES = 1 << 17


def resolve_placeholders(chunks: Iterable[bytes], cell_template: str) -> Iterator[bytes]:
    """Fill the placeholders if any chunk has a marker; otherwise remove their column.

    `cell_template` formats a cell with its quotes and delimiter. Chunks before the first marker
    are buffered in a temporary file, so memory use is constant.
    """
    stream = iter(chunks)
    prefix, has_marker = CELL_PREFIX.encode(), False
    with tempfile.TemporaryFile() as buffer:
        for chunk in stream:
            buffer.write(chunk)
            if has_marker := prefix in chunk:
                break
        buffer.seek(0)
        buffered_chunks = iter(lambda: buffer.read(_CHUNK_BYTES) + buffer.readline(), b"")
        replacements = [
            (
                cell_template.format(placeholder).encode(),
                cell_template.format(cell).encode() * has_marker,
            )
            for placeholder, cell in (
                (CELL_PLACEHOLDER, _COMPLETE_CELL),
                (HEADER_PLACEHOLDER, markers.MARKER_KEY),
            )
        ]
        for chunk in chain(buffered_chunks, stream):
            yield chunk.replace(*replacements[0]).replace(*replacements[1])


def find_column_index(lines: Sequence[str]) -> int | None:
    """Return the index of the marker column in the first of `lines` that has one."""
    if CELL_PREFIX not in "".join(lines):
        return None
    match = next(filter(None, map(_MARKER_CELL.search, lines)), None)
    return len(split_row(match.string[: match.start()])) if match else None


def split_marker(line: str, column_index: int | None) -> tuple[str, str]:
    """Return `line` without its marker cell, and the marker. A cleared cell is also removed."""
    if match := _MARKER_CELL.search(line):
        return line[: match.start()] + line[match.end() :], match[1] or match[2] or ""
    if column_index is not None:
        cells = split_row(line)
        if max(column_index, 2) < len(cells) and cells[column_index].lower() in _CLEARED_CELLS:
            del cells[column_index]
            return ("\t" if "\t" in line else " ").join(cells), ""
    return line, ""


def split_markers(block: str, column_index: int | None) -> tuple[str, Sequence[str]]:
    """Return a sentence's rows without the column, and each row's marker if any row has one."""
    if column_index is None and CELL_PREFIX not in block:
        return block, ()
    complete_cell = f"\t{_COMPLETE_CELL}\t"
    if block.count(complete_cell) == block.count("\n") + 1:
        return block.replace(complete_cell, "\t"), ()
    lines, row_markers = zip(
        *(split_marker(line, column_index) for line in block.split("\n")), strict=True
    )
    return "\n".join(lines), row_markers
