"""A TSV or CSV file that can be rewritten with its unchanged lines intact."""

import csv
import io
from collections.abc import Callable, Sequence
from itertools import islice, pairwise

from spanferry.formats.delimited import (
    detect_delimiter,
    parse_delimiter_directive,
    parse_rows,
    split_cells,
)
from spanferry.io.input import InputFile
from spanferry.lexicon.sheets.cells import (
    HEADING_SEARCH_ROW_COUNT,
    CellUpdates,
    SheetRow,
    decode_cells,
    encode_cell,
)

_SAMPLE_LINE_COUNT = 50


class DelimitedSheet:
    """The rows of a delimited text file, with its delimiter and line terminator."""

    def __init__(self, delimiter: str, terminator: str = "\r\n") -> None:
        self.rows: list[SheetRow] = []  # the non-empty rows, decoded
        self.notes: list[str] = []
        self._delimiter, self._terminator = delimiter, terminator
        self._text_lines: list[str] = []

    @classmethod
    def read(cls, file: InputFile, is_heading_row: Callable[[list[str]], bool]) -> DelimitedSheet:
        """Parse `file`, with the delimiter that yields a row of headings if there is one."""
        text_lines = list(file.iterate_lines())
        sample_lines = text_lines[:_SAMPLE_LINE_COUNT]
        declared_delimiter = parse_delimiter_directive("".join(sample_lines[:1]))
        leading_lines = islice(
            (line for line in sample_lines if line.strip("\t;, ")), HEADING_SEARCH_ROW_COUNT
        )
        candidate_delimiters = (
            delimiter
            for line in leading_lines
            for delimiter in "\t;,"
            if len(cells := split_cells(line, delimiter)) > 1
            and is_heading_row(decode_cells(cells))
        )
        detected_delimiter = detect_delimiter(sample_lines)
        delimiter = declared_delimiter or next(candidate_delimiters, detected_delimiter)
        sheet = cls(delimiter, "\r\n" if "\r" in file.read_head() else "\n")
        sheet._text_lines = text_lines
        rows = parse_rows(text_lines, delimiter, file.name)
        sheet.rows = [
            (row_number, cells)
            for row_number, stored_cells in rows
            if any(cells := decode_cells(stored_cells))
        ]
        return sheet

    @property
    def next_row_number(self) -> int:
        """The number of the first row to append."""
        return len(self._text_lines) + 1

    def render(self, updates: CellUpdates, ordered_row_numbers: Sequence[int]) -> bytes:
        """Return the file's content with `updates` applied.

        The rows in `ordered_row_numbers` are put in that order, unless a comment row follows the
        first of them or the file has a formula. Comments and formulas depend on row positions.
        """
        cells_by_row_number = dict(parse_rows(self._text_lines, self._delimiter, ""))
        start_line_numbers = sorted({1, *cells_by_row_number, self.next_row_number})
        text_by_row = {
            start_line_number: self._terminator.join(
                [*self._text_lines[start_line_number - 1 : stop_line_number - 1], ""]
            )
            for start_line_number, stop_line_number in pairwise(start_line_numbers)
        }
        has_formula = any(
            cell[:1] == "=" for cells in cells_by_row_number.values() for cell in cells
        )
        column_count = max(
            (max(values_by_column) + 1 for values_by_column in updates.values()), default=0
        )
        for row_number, values_by_column in sorted(updates.items()):
            cells = cells_by_row_number.get(row_number, [])
            cells += [""] * (column_count - len(cells))
            for column_index, value in values_by_column.items():
                cells[column_index] = encode_cell(value) if isinstance(value, str) else str(value)
            text_by_row[row_number] = self._format_row(cells) if any(cells) or has_formula else ""
        sorted_row_numbers = sorted(ordered_row_numbers)
        sortable_row_numbers = set(sorted_row_numbers)
        has_comment = any(
            row_number > sorted_row_numbers[0]
            and row_number not in sortable_row_numbers
            and text_by_row[row_number]
            for row_number, _ in (self.rows if sorted_row_numbers else ())
        )
        if not (has_formula or has_comment):
            text_by_row.update(
                zip(
                    sorted_row_numbers,
                    [text_by_row[row_number] for row_number in ordered_row_numbers],
                    strict=True,
                )
            )
        return "".join(text_by_row.values()).encode("utf-8-sig")  # spreadsheets need the BOM

    def _format_row(self, cells: list[str]) -> str:
        buffer = io.StringIO()
        csv.writer(buffer, delimiter=self._delimiter).writerow(cells)
        return buffer.getvalue().removesuffix("\r\n") + self._terminator
