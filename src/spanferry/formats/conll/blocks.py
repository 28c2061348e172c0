"""Splitting of a file into blocks, each containing the lines of one sentence."""

import re
from collections.abc import Iterable, Iterator

from spanferry.formats import delimited
from spanferry.formats.conll import DOCUMENT_START
from spanferry.formats.read_context import TOO_MANY_TOKENS_MESSAGE, ReadContext
from spanferry.io import limits
from spanferry.io.input import InputFile, split_line_blocks

NumberedBlock = tuple[int, str]  # the first line's number, and the lines

_DOCUMENT_START_LINE = f"\n{DOCUMENT_START}"
_TRAILING_WHITESPACE = re.compile(r"\n(?<=[ \t]\n)")


def split_row(line: str) -> list[str]:
    """Split a row at tabs if it has any, and otherwise at runs of spaces."""
    if "\t" not in line:
        return [cell for cell in line.split(" ") if cell]
    cells = line.split("\t")
    return [cell.strip(" ") or cell for cell in cells] if " " in line else cells


def read_normalized_chunks(file: InputFile, delimiter: str | None) -> Iterator[str]:
    """Yield chunks of whole lines without trailing whitespace; `delimiter` becomes a tab."""
    for chunk in file.iterate_line_blocks():
        if delimiter:
            chunk = "\n".join(_convert_to_tabs(line, delimiter) for line in chunk.split("\n"))
        if _TRAILING_WHITESPACE.search(chunk):
            chunk = "\n".join([line.rstrip(" \t") for line in chunk.split("\n")])
        yield chunk


def _convert_to_tabs(line: str, delimiter: str) -> str:
    if delimited.parse_delimiter_directive(line):
        return ""
    return "\t".join(map(delimited.unescape_formula, delimited.split_cells(line, delimiter)))


def split_at_blank_lines(context: ReadContext, chunks: Iterable[str]) -> Iterator[NumberedBlock]:
    """Yield the blocks that are separated by blank lines."""
    remainder, line_number = "", 1
    for chunk in chunks:
        *complete_blocks, remainder = (remainder + chunk).split("\n\n")
        for block in complete_blocks:
            if lines := block.lstrip("\n"):
                yield line_number + len(block) - len(lines), lines
            line_number += block.count("\n") + 2
        if (
            remainder.count("\n") > limits.MAX_RECORD_TOKENS
            or len(remainder) > limits.MAX_LINE_CHARACTERS
        ):
            raise context.create_error(
                f"{TOO_MANY_TOKENS_MESSAGE} Put blank lines between sentences.",
                line_number,
                code="limit",
            )
    if lines := remainder.strip("\n"):
        yield line_number + remainder.startswith("\n"), lines


def split_by_column(
    chunks: Iterable[str], column_index: int, first_token_id: str | None
) -> Iterator[NumberedBlock]:
    """Yield blocks that end at a blank line, or where a column shows a sentence boundary.

    The column at `column_index` contains the token id, which restarts at `first_token_id`. If
    `first_token_id` is None, the column contains the sentence id.
    """
    block_lines: list[str] = []
    first_line_number, current_cell = 1, ""
    for line_number, line in enumerate(split_line_blocks(chunks), 1):
        cell = "".join(split_row(line)[column_index : column_index + 1]) or current_cell
        if not line or (cell == first_token_id if first_token_id else cell != current_cell):
            if block_lines:
                yield first_line_number, "\n".join(block_lines)
            block_lines, first_line_number, current_cell = [], line_number + (not line), cell
        if line:
            block_lines.append(line)
    if block_lines:
        yield first_line_number, "\n".join(block_lines)


def split_at_document_starts(blocks: Iterable[NumberedBlock]) -> Iterator[NumberedBlock]:
    """Split `blocks` before each -DOCSTART- line, even if no blank line precedes it."""
    for line_number, block in blocks:
        while (end := block.find(_DOCUMENT_START_LINE)) >= 0:
            yield line_number, block[:end]
            line_number, block = line_number + block.count("\n", 0, end) + 1, block[end + 1 :]
        yield line_number, block
