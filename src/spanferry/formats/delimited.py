"""CSV and TSV as spreadsheets save them: delimiter detection, quoting and formula escaping."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.io import limits
from spanferry.io.input import InputFile

NumberedRow = tuple[int, list[str]]  # the first line's number, and the cells

_SAMPLE_ROW_COUNT = 50
# A spreadsheet evaluates a cell with this prefix as a formula, unless an apostrophe precedes it.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")
_DELIMITER_DIRECTIVE = re.compile(r'"?sep=(.)"?')


def parse_delimiter_directive(line: str) -> str | None:
    """Return the delimiter declared by a first line such as `sep=;`, or None."""
    return match[1] if (match := _DELIMITER_DIRECTIVE.fullmatch(line)) else None


def detect_delimiter(lines: Sequence[str]) -> str:
    """Return the delimiter (tab, semicolon or comma) that gives the most rows of equal width."""
    csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_LINE_CHARACTERS))

    def score_delimiter(delimiter: str) -> int:
        rows = (split_cells(line, delimiter) for line in lines)
        width_counts = Counter(len(row) for row in rows if len(row) > 1)
        return max(width_counts.values(), default=0) * 2 + (delimiter == ",") * (not width_counts)

    return parse_delimiter_directive("".join(lines[:1])) or max("\t;,", key=score_delimiter)


def split_cells(line: str, delimiter: str) -> list[str]:
    """Split a single-line row into cells. An unclosed quote is treated as text."""
    if '"' in line:
        try:
            return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True, strict=True))
        except csv.Error:
            pass
    return line.split(delimiter)


def read_rows(file: InputFile) -> Iterator[NumberedRow]:
    """Yield the rows of `file`, detecting its delimiter. A quoted cell may span lines."""
    delimiter = detect_delimiter(list(islice(file.iterate_lines(), _SAMPLE_ROW_COUNT)))
    yield from parse_rows(file.iterate_lines(), delimiter, file.name)


def parse_rows(lines: Iterable[str], delimiter: str, path: str) -> Iterator[NumberedRow]:
    """Yield each row's cells with the number of its first line, skipping a leading `sep=` line.

    `lines` have no line terminators. Raises InputError, located in `path`, for invalid CSV.
    """
    remaining_lines = iter(lines)
    first_lines = list(islice(remaining_lines, 1))
    skipped_count = int(parse_delimiter_directive("".join(first_lines)) is not None)
    csv_lines = (f"{line}\n" for line in chain(first_lines[skipped_count:], remaining_lines))
    reader = csv.reader(csv_lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line_number = 1 + skipped_count
    try:
        for cells in reader:
            yield line_number, cells
            line_number = reader.line_num + 1 + skipped_count
    except csv.Error as error:
        message = f"this row is not valid CSV ({error}). Close its quote, or double an inner one."
        raise InputError(message, path, line_number, code="invalid_csv") from None


def escape_formula(text: str, diagnostics: Diagnostics) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    if not _FORMULA_PREFIX.match(text):
        return text
    diagnostics.increment_counter(
        "cells prefixed with ' so that spreadsheets do not evaluate them as formulas"
    )
    return f"'{text}"


def unescape_formula(cell: str) -> str:
    """Remove the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell


def encode_rows(rows: Iterable[Sequence[str]], diagnostics: Diagnostics) -> Iterator[bytes]:
    """Yield CSV rows after a byte-order mark, which spreadsheets need to detect UTF-8."""
    yield "\ufeff".encode()
    for cells in rows:
        buffer = io.StringIO()
        csv.writer(buffer, quoting=csv.QUOTE_ALL).writerow(
            escape_formula(cell, diagnostics) for cell in cells
        )
        yield buffer.getvalue().encode()
