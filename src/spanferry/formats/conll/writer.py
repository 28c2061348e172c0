"""Writing of records in token-per-line formats."""

import re
from collections.abc import Iterable, Iterator
from itertools import pairwise

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import delimited, markers
from spanferry.formats.conll import (
    DOCUMENT_START,
    EMPTY_RECORD_TOKEN,
    META_KEY,
    MISC_COLUMN_INDEX,
    TAG_ROLE,
    TOKEN_ROLE,
    ConllMetadata,
)
from spanferry.formats.conll.marker_column import (
    CELL_PLACEHOLDER,
    CELL_PREFIX,
    COMMENT_PREFIX,
    HEADER_PLACEHOLDER,
    resolve_placeholders,
)
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import get_typed_meta
from spanferry.formats.tagged_tokens import build_words_and_tags, get_output_tokens, locate_words
from spanferry.text.tag_schemes import OUTSIDE_TAG

Columns = list[str | list[str]]

_SEPARATOR_CHARACTER = re.compile(r"[\t\n\r\0]")
_EMPTY_METADATA = ConllMetadata()
_TWO_COLUMNS: Columns = [TOKEN_ROLE, TAG_ROLE]
_PLACEHOLDER_SEPARATOR = f"\t{CELL_PLACEHOLDER}\t"


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield tab-separated CoNLL, with the columns that the first record was read with."""
    return resolve_placeholders(_encode_sentences(records, options, diagnostics), "{}\t")


def _encode_sentences(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    file_columns: Columns = []
    previous_doc = None
    for record in records:
        words, layers = _build_sanitized_words_and_tags(record, options, diagnostics)
        metadata = get_conll_metadata(record)
        columns = metadata.columns if can_reuse_columns(metadata.columns, words) else _TWO_COLUMNS
        file_columns = file_columns or columns
        if columns is not file_columns and _get_column_roles(columns) != _get_column_roles(
            file_columns
        ):
            has_dropped_columns = bool(metadata.columns and record.tokens)
            diagnostics.increment_counter(
                "records whose other columns were dropped to match the first record's columns",
                has_dropped_columns,
            )
            columns = _build_blank_columns(file_columns, len(words))
        lines = list(metadata.comments)
        is_conllu = len(file_columns) > MISC_COLUMN_INDEX
        if record.doc != previous_doc and not any("newdoc" in comment for comment in lines):
            marker_cells = [] if is_conllu else [CELL_PLACEHOLDER]
            document_start_row = _format_rows(
                _build_blank_columns(file_columns, 1, "-X-"),
                [DOCUMENT_START],
                [[OUTSIDE_TAG]],
                metadata,
                marker_cells,
            )[0]
            lines[:0] = (
                [document_start_row, ""]
                if file_columns[0] == TOKEN_ROLE
                else [f"# newdoc id = {_replace_separators(record.doc)}"]
            )
        previous_doc = record.doc
        if columns is _TWO_COLUMNS and len(layers) == 1 and record.complete:  # fast path
            lines += map(_PLACEHOLDER_SEPARATOR.join, zip(words, layers[0], strict=True))
        elif is_conllu:
            lines += _format_marker_comment(record, options)
            lines += _format_rows(columns, words, layers, metadata, [])
        else:
            marker_cells = _format_marker_cells(record, options, len(words))
            lines += _format_rows(columns, words, layers, metadata, marker_cells)
        yield ("\n".join(lines) + "\n\n").encode()


def _format_marker_cells(record: Record, options: WriteOptions, row_count: int) -> list[str]:
    if record.complete:
        return [CELL_PLACEHOLDER] * row_count
    tokens = get_output_tokens(record, options, Diagnostics())
    return [CELL_PREFIX + marker for marker in markers.format_token_markers(record, tokens)]


def _format_marker_comment(record: Record, options: WriteOptions) -> list[str]:
    if record.complete:
        return []
    return [
        COMMENT_PREFIX
        + markers.format_marker(record, get_output_tokens(record, options, Diagnostics()))
    ]


def encode_conllu(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield CoNLL-U. Tags are written in MISC unless they were read from a separate column."""
    previous_doc = None
    for record_number, record in enumerate(records, 1):
        words, layers = _build_sanitized_words_and_tags(
            record, options, diagnostics, can_nest=False
        )
        metadata = get_conll_metadata(record)
        columns, lines = metadata.columns, list(metadata.comments)
        if not (len(columns) > MISC_COLUMN_INDEX and can_reuse_columns(columns, words)):
            diagnostics.increment_counter("records whose other columns were dropped", bool(columns))
            columns = build_default_conllu_columns(record, words)
        required_comments = (
            {"newdoc id": record.doc} if record.doc not in (None, previous_doc) else {}
        )
        required_comments |= {"sent_id": record.id or str(record_number), "text": record.text}
        existing_keys = {comment.lstrip("# ").partition("=")[0].strip() for comment in lines}
        existing_keys |= {"newdoc id"} if "newdoc" in existing_keys else set()
        lines += [
            f"# {key} = {_replace_separators(value)}"
            for key, value in required_comments.items()
            if key not in existing_keys
        ]
        previous_doc = record.doc
        lines += _format_marker_comment(record, options)
        lines += _format_rows(columns, words, layers, metadata, [])
        yield ("\n".join(lines) + "\n\n").encode()


def encode_csv(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield a CSV table with one token per row, for a spreadsheet or a data frame."""

    def iterate_rows() -> Iterator[tuple[str, ...]]:
        yield "sentence_id", "token", HEADER_PLACEHOLDER, "tag"
        for record_number, record in enumerate(records, 1):
            words, [tags] = _build_sanitized_words_and_tags(
                record, options, diagnostics, can_nest=False
            )
            sentence_id = _replace_separators(record.id) or str(record_number)
            marker_cells = _format_marker_cells(record, options, len(words))
            yield from ((sentence_id, *row) for row in zip(words, marker_cells, tags, strict=True))
            yield ()  # two sentences may have the same id

    return resolve_placeholders(delimited.encode_rows(iterate_rows(), diagnostics), '"{}",')


def _build_sanitized_words_and_tags(
    record: Record, options: WriteOptions, diagnostics: Diagnostics, *, can_nest: bool = True
) -> tuple[list[str], list[list[str]]]:
    words, layers = build_words_and_tags(record, options, diagnostics, can_nest=can_nest)
    if not words:
        diagnostics.increment_counter(
            f"empty records, each written as one {EMPTY_RECORD_TOKEN} row"
        )
        return [EMPTY_RECORD_TOKEN], [[OUTSIDE_TAG]]
    if not record.text.isprintable() and (
        invalid_token_count := sum(map(bool, map(_SEPARATOR_CHARACTER.search, words)))
    ):
        diagnostics.increment_counter(
            "tokens in which a tab or line break was replaced by a space", invalid_token_count
        )
        words = [_replace_separators(word) for word in words]
    if invalid_label_count := sum(
        " " in span.label or not span.label.isprintable() for span in record.spans
    ):
        diagnostics.increment_counter(
            "span labels in which whitespace was replaced by _", invalid_label_count
        )
        layers = [[re.sub(r"[\s\0]", "_", tag) for tag in tags] for tags in layers]
    return words, layers


def _replace_separators(text: str | None) -> str:
    return _SEPARATOR_CHARACTER.sub(" ", text or "")


def get_conll_metadata(record: Record) -> ConllMetadata:
    """Return the comments and columns that `record` was read with."""
    return get_typed_meta(record.meta, META_KEY, ConllMetadata) or _EMPTY_METADATA


def build_default_conllu_columns(record: Record, words: list[str]) -> Columns:
    """Return CoNLL-U's ten columns with only ID, FORM and the spacing in MISC filled."""
    char_ranges = locate_words(record.text, words) or [(i, i) for i in range(len(words))]
    misc_cells = [
        "SpaceAfter=No" if token[1] == next_token[0] else "_"
        for token, next_token in pairwise(char_ranges)
    ]
    word_ids = [str(index + 1) for index in range(len(words))]
    return [word_ids, TOKEN_ROLE, *[["_"] * len(words)] * 7, [*misc_cells, "_"]]


def can_reuse_columns(columns: Columns, words: list[str]) -> bool:
    """Return whether stored `columns` can hold tags and have one cell for each of `words`."""
    can_store_tags = TAG_ROLE in columns or len(columns) > MISC_COLUMN_INDEX
    return can_store_tags and all(
        isinstance(column, str) or len(column) == len(words) for column in columns
    )


def _get_column_roles(columns: Columns) -> list[tuple[int, str]]:
    return [(index, column) for index, column in enumerate(columns) if isinstance(column, str)]


def _build_blank_columns(file_columns: Columns, row_count: int, cell: str = "_") -> Columns:
    blank_columns: Columns = [
        column if isinstance(column, str) else [cell] * row_count for column in file_columns
    ]
    if file_columns[0] not in (TOKEN_ROLE, TAG_ROLE):
        blank_columns[0] = [str(index + 1) for index in range(row_count)]
    return blank_columns


def _format_rows(
    columns: Columns,
    words: list[str],
    layers: list[list[str]],
    metadata: ConllMetadata,
    marker_cells: list[str],
) -> list[str]:
    column_cells = [
        words if column == TOKEN_ROLE else layers[0] if isinstance(column, str) else column
        for column in columns
    ]
    if TAG_ROLE not in columns:
        column_cells[MISC_COLUMN_INDEX] = [
            misc if tag == OUTSIDE_TAG else f"{misc}|{metadata.misc_key}={tag}".removeprefix("_|")
            for misc, tag in zip(column_cells[MISC_COLUMN_INDEX], layers[0], strict=False)
        ]
    if marker_cells:
        column_cells.insert(max(columns.index(TAG_ROLE), 1), marker_cells)
    column_cells += [["" if tag == OUTSIDE_TAG else tag for tag in tags] for tags in layers[1:]]
    rows = list(map("\t".join, zip(*column_cells, strict=False)))
    if len(layers) > 1:
        rows = [row.rstrip("\t") for row in rows]
    if columns is metadata.columns:
        for index, line in reversed(metadata.non_token_rows):
            rows.insert(index, line)
    return rows
