"""Computation of the cell updates that write a lexicon into an existing table."""

from collections import defaultdict
from itertools import count

from msgspec.structs import astuple

from spanferry.lexicon.entries import Lexicon, LexiconRow
from spanferry.lexicon.sheets.cells import CellValue
from spanferry.lexicon.table.edits import compute_row_checksum
from spanferry.lexicon.table.merging import (
    IDENTITY_KEYS,
    RowKey,
    align_rows,
    get_column_keys,
    match_rows,
)
from spanferry.lexicon.table.reader import LexiconTable
from spanferry.lexicon.table.schema import HEADINGS, VERSION_HEADING

# A row that replaces another one of its entry, such as a row without a target, takes its position.
_POSITION_KEYS: tuple[RowKey, ...] = (
    *IDENTITY_KEYS,
    lambda row: (row.source, row.label, row.own_cells),
)


def render_table(table: LexiconTable, lexicon: Lexicon) -> bytes:
    """Return the file content of `table` with the rows of `lexicon` and all its other cells."""
    user_keys = get_column_keys(lexicon.own_headings)
    updates: defaultdict[int, dict[int, CellValue]] = defaultdict(dict)
    free_column_indices, free_row_numbers = (
        count(table.column_count),
        count(table.sheet.next_row_number),
    )
    heading_row_number = table.heading_row_number or next(free_row_numbers)

    def add_column(heading: str) -> int:
        updates[heading_row_number][column_index := next(free_column_indices)] = heading
        return column_index

    column_indices = [
        table.column_indices[heading] if heading in table.column_indices else add_column(heading)
        for heading in HEADINGS
    ]
    user_indices_by_key = dict(
        zip(get_column_keys(table.lexicon.own_headings), table.user_column_indices, strict=True)
    )
    column_indices += [
        user_indices_by_key[key] if key in user_indices_by_key else add_column(key[0])
        for key in user_keys
    ]
    if table.version_column_index is None:
        add_column(VERSION_HEADING)
    elif table.headings[table.version_column_index] != VERSION_HEADING:
        updates[heading_row_number][table.version_column_index] = VERSION_HEADING

    rows = align_rows(Lexicon(lexicon.ordered(), lexicon.own_headings), user_keys)
    old_index_by_new_index = match_rows(align_rows(table.lexicon, user_keys), rows, _POSITION_KEYS)
    ordered_row_numbers = []
    for index, row in enumerate(rows):
        row_number, cells = (
            table.sheet_rows[old_index_by_new_index[index]]
            if index in old_index_by_new_index
            else (next(free_row_numbers), [])
        )
        ordered_row_numbers.append(row_number)
        for column_index, value in zip(column_indices, _get_values(row), strict=True):
            if column_index >= len(cells) or cells[column_index] != str(value):
                updates[row_number][column_index] = value
        if not cells and table.version_column_index is not None:
            updates[row_number].setdefault(table.version_column_index, "")  # pad the new row
    kept_row_numbers = set(ordered_row_numbers)
    for row_number, cells in table.sheet_rows:
        if row_number not in kept_row_numbers:  # clear a deleted row, except user-defined columns
            updates[row_number] = {
                column_index: ""
                for column_index in table.column_indices.values()
                if cells[column_index]
            }
    return table.sheet.render(updates, ordered_row_numbers)


def _get_values(row: LexiconRow) -> tuple[CellValue, ...]:
    return (*astuple(row)[:-1], compute_row_checksum(row), *row.own_cells)
