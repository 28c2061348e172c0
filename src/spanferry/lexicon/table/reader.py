"""Parsing of a lexicon file, which is a table that users edit in a spreadsheet."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter

from spanferry.core.errors import InputError
from spanferry.io.input import InputFile, PathLike
from spanferry.lexicon.entries import PROPOSED, STATUSES, Lexicon, LexiconRow
from spanferry.lexicon.normalization import normalize_form
from spanferry.lexicon.sheets.cells import HEADING_SEARCH_ROW_COUNT, SheetRow
from spanferry.lexicon.sheets.factory import Sheet, read_sheet
from spanferry.lexicon.sheets.workbook import FORM_HEADINGS
from spanferry.lexicon.table.edits import apply_table_edits
from spanferry.lexicon.table.schema import (
    HEADINGS,
    VERSION_PATTERN,
    check_version,
    normalize_heading,
)
from spanferry.text.labels import validate_label

_get_label_cell, _get_status_cell, _get_count_cell, _get_checksum_cell = (
    itemgetter(HEADINGS.index(name)) for name in ("label", "status", "count", "saved as")
)
_STATUS_BY_ABBREVIATION = {
    status[:size]: status for status in STATUSES for size in (1, -2, -1, None)
}
_STATUS_BY_ABBREVIATION[""] = PROPOSED
_COUNT_PATTERN = re.compile(r"(\d+|\d{1,3}(?:\D\d{3})+)(?:[.,]0{1,2})?")


@dataclass
class LexiconTable:
    """A lexicon with the positions of its cells in `sheet`. The defaults describe an empty file."""

    sheet: Sheet
    lexicon: Lexicon = field(default_factory=Lexicon)
    sheet_rows: list[SheetRow] = field(default_factory=list)  # parallel to `lexicon.rows`
    heading_row_number: int = 0
    headings: list[str] = field(default_factory=list)
    column_indices: dict[str, int] = field(default_factory=dict)  # by name in `HEADINGS`
    # Parallel to `lexicon.own_headings`.
    user_column_indices: list[int] = field(default_factory=list)
    version_column_index: int | None = None
    column_count: int = 0


def _is_heading_row(cells: list[str]) -> bool:
    return FORM_HEADINGS.issubset(map(normalize_heading, cells))


def _find_heading_index(rows: Sequence[SheetRow]) -> int | None:
    leading_rows = enumerate(rows[:HEADING_SEARCH_ROW_COUNT])
    return next((index for index, (_, cells) in leading_rows if _is_heading_row(cells)), None)


def is_lexicon(file: InputFile) -> bool:
    """Return whether `file` has the headings source, label and target."""
    return _find_heading_index(read_sheet(file, _is_heading_row).rows) is not None


def read_lexicon(path: PathLike | InputFile, encoding: str = "utf-8") -> Lexicon:
    """Read a TSV, CSV or xlsx lexicon. Columns may be in any order; user-defined ones are kept."""
    file = path if isinstance(path, InputFile) else InputFile(path, encoding)
    lexicon = read_table(file).lexicon
    lexicon.take_snapshot(file.path, file.encoding)
    return lexicon


def read_table(file: InputFile) -> LexiconTable:
    """Parse the lexicon in `file`, skipping titles and comment rows."""
    sheet = read_sheet(file, _is_heading_row)
    if (heading_index := _find_heading_index(sheet.rows)) is None:
        raise InputError(
            "is not a lexicon: no row has the headings source, label and target. "
            "`spanferry lexicon import` accepts JSON and lists of names.",
            file.name,
            code="missing_column",
        )
    heading_row, *body_rows = sheet.rows[heading_index:]
    heading_row_number, headings = heading_row
    column_count = max(len(cells) for _, cells in [heading_row, *body_rows])
    for _, cells in [heading_row, *body_rows]:
        cells += [""] * (column_count + 1 - len(cells))  # a missing column maps to index -1
    normalized_headings = [*map(normalize_heading, headings)]
    if duplicate_headings := [name for name in HEADINGS if normalized_headings.count(name) > 1]:
        raise InputError(
            f"two columns are headed {duplicate_headings[0]}. Rename one.",
            file.name,
            heading_row[0],
            code="duplicate_column",
        )
    column_indices = {
        name: normalized_headings.index(name) for name in HEADINGS if name in normalized_headings
    }
    get_schema_cells = itemgetter(*(column_indices.get(name, -1) for name in HEADINGS))
    body_rows = [
        sheet_row
        for sheet_row in body_rows
        if not _is_comment_row(sheet_row[1][0], get_schema_cells(sheet_row[1]))
    ]
    user_column_indices = [
        column_index
        for column_index, name in enumerate(normalized_headings)
        if name not in HEADINGS
        and (
            (name and not VERSION_PATTERN.fullmatch(name))
            or any(cells[column_index] for _, cells in body_rows)
        )
    ]
    schema_rows = [get_schema_cells(cells) for _, cells in body_rows]
    check_version(
        normalized_headings, (cell for cells in schema_rows for cell in cells[:3]), file.name
    )
    rows = []
    for (row_number, cells), values in zip(body_rows, schema_rows, strict=True):
        try:
            rows.append(
                _parse_row(
                    values, tuple([cells[column_index] for column_index in user_column_indices])
                )
            )
        except ValueError as error:
            raise InputError(
                str(error), file.name, row_number, code="invalid_lexicon_row"
            ) from None
    is_edited = apply_table_edits(
        rows, [*map(_get_checksum_cell, schema_rows)], [*map(_get_status_cell, schema_rows)]
    )
    lexicon = Lexicon(
        rows,
        [
            ""
            if VERSION_PATTERN.fullmatch(normalized_headings[column_index])
            else headings[column_index]
            for column_index in user_column_indices
        ],
    )
    lexicon.edited = is_edited
    version_column_index = next(
        (
            column_index
            for column_index, name in enumerate(normalized_headings)
            if VERSION_PATTERN.fullmatch(name)
        ),
        None,
    )
    return LexiconTable(
        sheet,
        lexicon,
        body_rows,
        heading_row_number,
        headings,
        column_indices,
        user_column_indices,
        version_column_index,
        column_count,
    )


def _is_comment_row(first_cell: str, values: Sequence[str]) -> bool:
    """Return whether a row is a note, a `#` comment or a totals row, and not an entry."""
    if _get_checksum_cell(values):
        return False
    if _get_label_cell(values):  # with a label, only "# " starts a comment: #MeToo is a form
        return first_cell[:1] == "#" and first_cell.lstrip("#")[:1].isspace()
    return first_cell[:1] == "#" or not any(values) or _get_count_cell(values)[:1] == "="


def _parse_row(cells: Sequence[str], user_cells: tuple[str, ...]) -> LexiconRow:
    (
        source,
        label,
        target,
        status_cell,
        count_cell,
        origin,
        example,
        source_example,
        *remaining_cells,
    ) = cells
    unlabelled_cell, with_capital_cell, proposed_source, proposed_label, proposed_target, _ = (
        remaining_cells
    )
    if not label or not (source or target):
        raise ValueError(f"the row has no {'source' if label else 'label'}. Fill it in.")
    try:
        validate_label(label)
    except ValueError as error:
        hint = "To mark a form as a non-entity, clear the target and reject the row."
        raise ValueError(f"{error} {hint}" if label.upper() == "O" else str(error)) from None
    if (status := _parse_status(status_cell)) is None:
        raise ValueError(
            f"the status cannot be {status_cell!r}. Choose from: {', '.join(STATUSES)}."
        )
    return LexiconRow(
        source or target,
        label,
        target,
        status,
        _parse_count(count_cell),
        origin,
        example,
        source_example,
        _parse_count(unlabelled_cell),
        _parse_count(with_capital_cell),
        proposed_source,
        proposed_label,
        proposed_target,
        user_cells,
    )


@lru_cache
def _parse_status(cell: str) -> str | None:
    return _STATUS_BY_ABBREVIATION.get(normalize_form(cell).rstrip("."))


@lru_cache
def _parse_count(cell: str) -> int:
    if not cell:
        return 0
    if match := _COUNT_PATTERN.fullmatch(cell):
        return int(re.sub(r"\D", "", match[1]))
    raise ValueError(f"a count must be an integer; got {cell!r}. Check the row for shifted cells.")
