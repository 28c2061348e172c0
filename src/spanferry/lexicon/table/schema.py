"""The headings and version of the table format, and the values that it can store."""

import re
from collections.abc import Iterable, Sequence
from operator import attrgetter

from spanferry.core.errors import InputError
from spanferry.lexicon.entries import STATUSES, Lexicon, LexiconRow
from spanferry.lexicon.sheets.cells import validate_cell
from spanferry.text.labels import validate_label

FORMAT_VERSION = 1

HEADINGS = (*(name.replace("_", " ") for name in LexiconRow.__struct_fields__[:-1]), "saved as")
# The version is stored as a heading, which every spreadsheet keeps. Its non-ASCII check character
# reveals a save in the wrong encoding.
_ENCODING_CHECK_CHARACTER = "✓"
VERSION_HEADING = f"[format {FORMAT_VERSION} {_ENCODING_CHECK_CHARACTER}]"
VERSION_PATTERN = re.compile(r"\[format (\d+) ?(.*)\]")

_COUNT_FIELDS = ("count", "unlabelled", "unlabelled_with_capital")
_TEXT_FIELDS = [name for name in LexiconRow.__struct_fields__[:-1] if name not in _COUNT_FIELDS]
_get_counts, _get_texts = attrgetter(*_COUNT_FIELDS), attrgetter(*_TEXT_FIELDS)


def normalize_heading(cell: str) -> str:
    """Return `cell` in lowercase, with underscores and whitespace runs as single spaces."""
    return " ".join(cell.lower().replace("_", " ").split())


def is_reserved_heading(heading: str) -> bool:
    """Return whether `heading` names one of the lexicon format's columns."""
    return normalize_heading(heading) in HEADINGS or bool(
        VERSION_PATTERN.fullmatch(normalize_heading(heading))
    )


def check_version(headings: Sequence[str], forms: Iterable[str], path: str) -> None:
    """Raise InputError if `headings` show a newer format version or a corrupted encoding.

    A check character replaced by "?" is accepted if none of `forms` contains a "?".
    """
    for match in filter(None, map(VERSION_PATTERN.fullmatch, headings)):
        if int(match[1]) > FORMAT_VERSION:
            raise InputError(
                f"has lexicon format {match[1]}, and this spanferry reads format "
                f"{FORMAT_VERSION}. Upgrade spanferry.",
                path,
                code="unsupported_version",
            )
        if match[2] not in ("", _ENCODING_CHECK_CHARACTER) and (
            match[2] != "?" or any("?" in form for form in forms)
        ):
            raise InputError(
                "was opened or saved in an encoding that corrupted its characters. Restore the "
                'last valid copy, and save it as "CSV UTF-8" or xlsx. If the characters are '
                f"intact, change the last heading to [format {match[1]}].",
                path,
                code="invalid_encoding",
            )


def validate_row(row: LexiconRow) -> None:
    """Raise ValueError unless `row` can be stored in every lexicon format."""
    validate_label(row.label)
    if not (row.source.strip() or row.target.strip()):
        raise ValueError(f"source must not be empty; got {row.source!r}.")
    if row.status not in STATUSES:
        raise ValueError(f"status must be one of {', '.join(STATUSES)}; got {row.status!r}.")
    for name, count in zip(_COUNT_FIELDS, _get_counts(row), strict=True):
        if not str(count).isdecimal():
            raise ValueError(f"{name} must be an integer >= 0; got {count!r}.")
    for name, text in zip(_TEXT_FIELDS, _get_texts(row), strict=True):
        validate_cell(text, name)
    if isinstance(row.own_cells, str):
        raise ValueError(f"own_cells must be a tuple of strings; got {row.own_cells!r}.")
    for text in row.own_cells:
        validate_cell(text, "cell")


def validate_lexicon(lexicon: Lexicon, stored: Lexicon) -> None:
    """Raise ValueError for an invalid heading, or an invalid row that `stored` does not have."""
    for heading in lexicon.own_headings:
        validate_cell(heading, "heading")
        if is_reserved_heading(heading):
            raise ValueError(f"own_headings must not contain the reserved heading {heading!r}.")
    stored_row_values = {
        (*_get_texts(row), *_get_counts(row), *row.own_cells) for row in stored.rows
    }
    for row in lexicon.rows:
        try:
            if (*_get_texts(row), *_get_counts(row), *row.own_cells) not in stored_row_values:
                validate_row(row)
            if any(row.own_cells[len(lexicon.own_headings) :]):
                raise ValueError(f"own_cells has more values than own_headings: {row.own_cells!r}.")
        except ValueError as error:
            raise ValueError(f"the row for {row.source[:60]!r} is invalid: {error}") from None
