"""Parsing and encoding of external formats: JSON mappings, name lists, glossaries and patterns."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import InputError
from spanferry.formats import json_io
from spanferry.formats.options import ReadOptions
from spanferry.formats.read_context import ReadContext
from spanferry.io.input import InputFile, get_format_extension
from spanferry.lexicon.entries import APPROVED, IMPORTED_ORIGIN, PROPOSED, Lexicon, LexiconRow
from spanferry.lexicon.normalization import get_source_key
from spanferry.lexicon.sheets.cells import HEADING_SEARCH_ROW_COUNT, SheetRow
from spanferry.lexicon.sheets.factory import WORKBOOK_EXTENSION, read_sheet
from spanferry.lexicon.table.schema import validate_row

_LABEL_KEY = "tag"
_NAME_HEADINGS = {"name", "names", "entity", "text", "term", "source"}
_LABEL_HEADINGS = {"label", "tag", "type", "category"}


def _create_imported_row(
    source: str, label: str, target: str, path: str, line_number: int | None = None
) -> LexiconRow:
    source, label, target = (" ".join(text.split()) for text in (source, label, target))
    row = LexiconRow(
        source, label, target, APPROVED if target else PROPOSED, origin=IMPORTED_ORIGIN
    )
    row.proposed_source, row.proposed_label, row.proposed_target = source, label, target
    try:
        validate_row(row)
    except ValueError as error:
        raise InputError(
            f"the entry {source[:60]!r} is invalid: {error}",
            path,
            line_number,
            code="invalid_lexicon_row",
        ) from None
    return row


def read_mapping(file: InputFile, language: str | None) -> Iterator[LexiconRow]:
    """Yield the rows of a mapping dictionary in the format of Chukwuneke et al. (2023).

    Example: {"Yesterday": {"ig": "Ụnyaahụ", "tag": "DATE"}}.
    """
    mapping_type = dict[str, dict[str, str | list[str]]]
    try:
        entries_by_source = msgspec.convert(
            json_io.read_document(ReadContext(file, ReadOptions())), mapping_type
        )
    except msgspec.ValidationError as error:
        example = '{"Yesterday": {"ig": "…", "tag": "DATE"}}'
        raise InputError(
            f"is not of the form {example} ({error}).", file.name, code="invalid_mapping"
        ) from None
    languages = sorted(
        {key for entry in entries_by_source.values() for key in entry} - {_LABEL_KEY}
    )
    if len(languages) > 1 if language is None else language not in languages:
        message = f"has the language keys {', '.join(languages)}. Set `language` to one of them."
        raise InputError(message, file.name, code="ambiguous_language")
    language = language or "".join(languages)
    for source, entry in entries_by_source.items():
        label, forms = entry.get(_LABEL_KEY), entry.get(language, [])
        if not (source.strip() and isinstance(label, str) and label.strip()):
            raise InputError(
                f'the entry {source!r} must have a non-blank key and one "tag".',
                file.name,
                code="invalid_mapping",
            )
        targets = [*filter(str.strip, [forms] if isinstance(forms, str) else forms)]
        yield from (
            _create_imported_row(source, label, target, file.name) for target in targets or [""]
        )


def read_names(
    file: InputFile, label: str | None, diagnostics: Diagnostics
) -> Iterator[LexiconRow]:
    """Yield the rows of a name list: one name per line if `label` is set, else name and label."""
    expected_headings = [_NAME_HEADINGS] if label else [_NAME_HEADINGS, _LABEL_HEADINGS]
    if label and get_format_extension(file.name) not in (".csv", WORKBOOK_EXTENSION):
        rows = [
            (line_number, line.split("\t"))
            for line_number, line in enumerate(file.iterate_lines(), 1)
            if line.strip()
        ]
    else:
        rows = _read_rows(file, expected_headings, diagnostics)
    # In a single column, only the first row can be a heading. Any later row is a name.
    body_start_index, column_indices = _find_heading_columns(
        rows[: 1 if label else HEADING_SEARCH_ROW_COUNT], expected_headings
    )
    if body_start_index:
        diagnostics.add_message(
            f"{file.name}:{rows[body_start_index - 1][0]}: skipped as a heading row"
        )
    for row_number, cells in rows[body_start_index:]:
        cells = (
            [cells[column_index] for column_index in column_indices if column_index < len(cells)]
            if body_start_index
            else cells
        )
        values = [*filter(str.strip, cells), *filter(None, [label])]
        if len(values) != 2:
            raise InputError(
                "a list of names must have one name per line with `label`, or two columns "
                "(name, label) without it.",
                file.name,
                row_number,
                code="invalid_name_list",
            )
        yield _create_imported_row(values[0], values[1], values[0], file.name, row_number)


def read_glossary(file: InputFile, diagnostics: Diagnostics) -> dict[str, list[str]]:
    """Return translations by source key.

    Each row is a source form followed by its translations, unless the file has columns headed
    source and target.
    """
    glossary: defaultdict[str, list[str]] = defaultdict(list)
    headings = [{"source"}, {"target"}]
    rows = _read_rows(file, headings, diagnostics)
    body_start_index, column_indices = _find_heading_columns(
        rows[:HEADING_SEARCH_ROW_COUNT], headings
    )
    for row_number, cells in rows[body_start_index:]:
        cells = (
            [cells[column_index] for column_index in column_indices if column_index < len(cells)]
            if body_start_index
            else cells
        )
        if len(forms := [*filter(None, cells)]) > 1:
            glossary[get_source_key(forms[0])] += forms[1:]
        elif not body_start_index:
            message = "a glossary row must have a source form followed by its translations."
            raise InputError(message, file.name, row_number, code="invalid_glossary")
    return dict(glossary)


def _read_rows(
    file: InputFile, headings: Sequence[set[str]], diagnostics: Diagnostics
) -> list[SheetRow]:
    sheet = read_sheet(file, lambda cells: bool(_find_heading_columns([(0, cells)], headings)[0]))
    for message in sheet.notes:
        diagnostics.add_message(message)
    return sheet.rows


def _find_heading_columns(
    rows: Sequence[SheetRow], expected_headings: Sequence[set[str]]
) -> tuple[int, list[int]]:
    """Return the index after the heading row and the matching column indices, or (0, []).

    The heading row has a cell from each set in `expected_headings`.
    """
    for body_start_index, (_, cells) in enumerate(rows, 1):
        indices_per_heading = [
            [
                column_index
                for column_index, cell in enumerate(cells)
                if cell.strip().lower() in aliases
            ]
            for aliases in expected_headings
        ]
        if all(indices_per_heading):
            return body_start_index, [column_indices[0] for column_indices in indices_per_heading]
    return 0, []


def _select_exportable_rows(lexicon: Lexicon, diagnostics: Diagnostics) -> list[LexiconRow]:
    rows = sorted(lexicon.in_use(), key=lambda row: (row.status != APPROVED, -row.count))
    diagnostics.increment_counter(
        "rows omitted (rejected or without a target)", len(lexicon.rows) - len(rows)
    )
    return rows


def encode_mapping(lexicon: Lexicon, language: str, diagnostics: Diagnostics) -> bytes:
    """Return the JSON mapping: for each source form, one label and a target form or a list."""
    entries_by_source: dict[str, dict[str, Any]] = {}
    rows_with_labels = [
        (row, lexicon.final_label(row)) for row in _select_exportable_rows(lexicon, diagnostics)
    ]
    counts_by_entry: Counter[tuple[str, str]] = Counter()
    for row, label in rows_with_labels:
        counts_by_entry[row.source, label] += row.count
    for row, label in sorted(
        rows_with_labels, key=lambda item: -counts_by_entry[item[0].source, item[1]]
    ):
        entry = entries_by_source.setdefault(row.source, {language: [], _LABEL_KEY: label})
        if entry[_LABEL_KEY] != label:
            diagnostics.increment_counter("rows omitted (source form has a more frequent label)")
        elif row.target not in entry[language]:
            entry[language].append(row.target)
    for entry in entries_by_source.values():
        if len(entry[language]) == 1:
            [entry[language]] = entry[language]
    return msgspec.json.format(msgspec.json.encode(entries_by_source)) + b"\n"


def encode_spacy_patterns(lexicon: Lexicon, diagnostics: Diagnostics) -> bytes:
    """Return spaCy EntityRuler patterns as JSON Lines.

    The ruler labels every occurrence, so unapproved forms that are mostly unlabelled are omitted.
    """
    patterns_by_target: dict[str, dict[str, str]] = {}
    for row in _select_exportable_rows(lexicon, diagnostics):
        label = lexicon.final_label(row)
        if row.status != APPROVED and row.unlabelled > row.count:
            diagnostics.increment_counter(
                "rows omitted (unapproved forms that are mostly common words)"
            )
            continue
        first_pattern = patterns_by_target.setdefault(
            row.target, {"label": label, "pattern": row.target, "id": row.source}
        )
        diagnostics.increment_counter(
            "rows omitted (target form has a more frequent label)", first_pattern["label"] != label
        )
    return b"".join(map(json_io.encode_line, patterns_by_target.values()))
