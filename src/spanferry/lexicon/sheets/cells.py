"""Encoding of cell values, so that a spreadsheet keeps them as text and they round-trip."""

import re
from collections.abc import Mapping

type SheetRow = tuple[int, list[str]]  # the 1-based row number and the cells
type CellValue = str | int
type CellUpdates = Mapping[int, Mapping[int, CellValue]]  # by row number, then column index

MAX_CELL_LENGTH = 32_767  # the xlsx limit, in UTF-16 code units
HEADING_SEARCH_ROW_COUNT = 10  # leading non-empty rows that are searched for the heading row

# Matches text that a spreadsheet would parse as a formula, a quoted cell, an error, a boolean, a
# number or a date; a leading apostrophe prevents that. Any text with a digit is treated as a
# possible number or date, unless it contains "[", as examples and checksum cells do.
_NEEDS_APOSTROPHE_PATTERN = re.compile(
    r"""'*+([=+\-@"#]|(true|false)$|[^[\d]*+\d[^[]*+$)""", re.IGNORECASE
)
# Characters that XML or a text file cannot hold use the `_xHHHH_` escape of Office Open XML.
_NEEDS_ESCAPE_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4})")
_ESCAPE_SEQUENCE_PATTERN = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_")
_SURROGATE_PATTERN = re.compile(r"[\ud800-\udfff]")


def encode_cell(text: str) -> str:
    """Return the stored form of `text`, without leading and trailing whitespace."""
    escaped_text = _NEEDS_ESCAPE_PATTERN.sub(lambda match: f"_x{ord(match[0]):04X}_", text.strip())
    return f"'{escaped_text}" if _NEEDS_APOSTROPHE_PATTERN.match(escaped_text) else escaped_text


def decode_cells(cells: list[str]) -> list[str]:
    """Return the text of a row's stored cells. This is the inverse of `encode_cell`."""
    cells = [*map(str.strip, cells)]
    joined_text = "".join(cells)
    if "'" in joined_text:
        cells = [
            cell[1:] if cell[:1] == "'" and _NEEDS_APOSTROPHE_PATTERN.match(cell) else cell
            for cell in cells
        ]
    if "_x" in joined_text:
        cells = [
            _ESCAPE_SEQUENCE_PATTERN.sub(lambda match: chr(int(match[1], 16)), cell)
            for cell in cells
        ]
    return cells


def validate_cell(text: str, field_name: str) -> None:
    """Raise ValueError if `text` is not valid Unicode or is too long once it is encoded."""
    if not text.isascii() and _SURROGATE_PATTERN.search(text):
        raise ValueError(f"the {field_name} {text[:30]!r} contains an unpaired surrogate.")
    if len(text) < MAX_CELL_LENGTH // len("_x0000_"):
        return
    if (code_unit_count := len(encode_cell(text).encode("utf-16-le")) // 2) > MAX_CELL_LENGTH:
        raise ValueError(
            f"a cell can contain at most {MAX_CELL_LENGTH:,} characters; got "
            f"{code_unit_count:,} in the {field_name} {text[:30]!r}…"
        )
