"""One worksheet of an xlsx workbook, which can be rewritten without changing other parts."""

import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from datetime import date, time, timedelta
from typing import Any, NamedTuple

from spanferry.core.errors import InputError
from spanferry.io.input import InputFile
from spanferry.lexicon.sheets import xlsx_parts
from spanferry.lexicon.sheets.cells import (
    HEADING_SEARCH_ROW_COUNT,
    CellUpdates,
    SheetRow,
    decode_cells,
)

FORM_HEADINGS = frozenset({"source", "label", "target"})


class _ParsedRow(NamedTuple):
    row_number: int
    cells: list[str]
    non_text_coordinates: dict[int, str]  # of formula and date cells, by column index


class WorkbookSheet:
    """The rows of one worksheet, with the workbook that contains it."""

    def __init__(self, name: str, content: bytes | None = None, part_name: str = "") -> None:
        self.rows: list[SheetRow] = []  # the non-empty rows, decoded
        self.notes: list[str] = []
        self._name = name
        self._content = content or xlsx_parts.create_workbook()
        self._part_name = part_name or xlsx_parts.NEW_SHEET_PART

    @classmethod
    def read(cls, file: InputFile, is_heading_row: Callable[[list[str]], bool]) -> WorkbookSheet:
        """Parse the worksheet that has a row of headings, or else the first non-empty one."""
        from openpyxl import load_workbook

        content = b"".join(file.iterate_chunks())
        try:
            # openpyxl warns of features that it would drop on saving, but it never saves here.
            with warnings.catch_warnings(action="ignore"):
                worksheets = load_workbook(io.BytesIO(content), read_only=True).worksheets
                worksheet, notes = _select_worksheet(worksheets, is_heading_row, file.name)
                rows = list(_parse_rows(worksheet))
        except InputError, MemoryError:
            raise
        except Exception as error:  # the zip and XML libraries raise their own classes
            message = f"cannot be read as a workbook ({error}). Save it again."
            raise InputError(message, file.name, code="corrupt_file") from None
        _validate_cell_types(rows, file.name)
        sheet = cls(file.name, content, worksheet._worksheet_path)
        sheet.rows = [(row.row_number, row.cells) for row in rows]
        sheet.notes = notes
        return sheet

    @property
    def next_row_number(self) -> int:
        """The number of the first row to append."""
        return self.rows[-1][0] + 1 if self.rows else 1

    def render(self, updates: CellUpdates, ordered_row_numbers: Sequence[int]) -> bytes:
        """Return the workbook's content with `updates` applied."""
        try:
            return xlsx_parts.update_cells(
                self._content, self._part_name, updates, ordered_row_numbers
            )
        except ValueError as error:
            raise InputError(str(error), self._name, code="worksheet_update_failed") from None


def _parse_rows(worksheet: Any) -> Iterator[_ParsedRow]:
    worksheet.reset_dimensions()  # some programs store a wrong size
    for row_number, row in enumerate(worksheet.iter_rows(), 1):
        # An array formula is an object with a `text` attribute.
        values = [getattr(cell.value, "text", cell.value) for cell in row]
        if any(cells := decode_cells(["" if value is None else str(value) for value in values])):
            non_text_coordinates = {
                column_index: cell.coordinate
                for column_index, cell in enumerate(row)
                if cell.data_type == "f" or isinstance(cell.value, date | time | timedelta)
            }
            yield _ParsedRow(row_number, cells, non_text_coordinates)


def _select_worksheet(
    worksheets: Sequence[Any], is_heading_row: Callable[[list[str]], bool], path: str
) -> tuple[Any, list[str]]:
    """Return the worksheet to read, and a note if it is the first of several without headings."""
    if len(worksheets) == 1:
        return worksheets[0], []
    non_empty_sheets, matching_sheets = [], []
    for worksheet in worksheets:
        leading_rows = zip(range(HEADING_SEARCH_ROW_COUNT), _parse_rows(worksheet), strict=False)
        if heading_flags := [is_heading_row(row.cells) for _, row in leading_rows]:
            non_empty_sheets.append(worksheet)
        if any(heading_flags):
            matching_sheets.append(worksheet)
    matching_sheets = [
        sheet for sheet in matching_sheets if sheet.title.lower() == xlsx_parts.SHEET_TITLE
    ] or matching_sheets
    if len(matching_sheets) > 1:
        raise InputError(
            f"the sheets {', '.join(repr(sheet.title) for sheet in matching_sheets)} all have the "
            f"expected headings. Rename the sheet to use to {xlsx_parts.SHEET_TITLE!r}.",
            path,
            code="ambiguous_worksheet",
        )
    selected_sheet = (matching_sheets or non_empty_sheets or worksheets)[0]
    if matching_sheets or len(non_empty_sheets) < 2:
        return selected_sheet, []
    return selected_sheet, [
        f"{path}: read only the first of {len(non_empty_sheets)} sheets, {selected_sheet.title!r}"
    ]


def _validate_cell_types(rows: Sequence[_ParsedRow], path: str) -> None:
    """Raise InputError for a formula or date in a column with one of `FORM_HEADINGS`.

    If no column has such a heading, all columns are checked.
    """
    heading_row_number, form_column_indices = 0, set[int]()
    for row in rows[:HEADING_SEARCH_ROW_COUNT]:
        column_indices = {
            index for index, cell in enumerate(row.cells) if cell.lower() in FORM_HEADINGS
        }
        if len(column_indices) > len(form_column_indices):
            heading_row_number, form_column_indices = row.row_number, column_indices
    for row in rows:
        for column_index, coordinate in row.non_text_coordinates.items():
            if row.row_number > heading_row_number and (
                column_index in form_column_indices or not form_column_indices
            ):
                raise InputError(
                    f"the cell {coordinate} is a formula or a date, not text. Format the "
                    "cell as text, and type it again.",
                    path,
                    row.row_number,
                    code="non_text_cell",
                )
