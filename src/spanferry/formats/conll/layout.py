"""Detection of a token-per-line file's column layout from its first rows."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, islice
from operator import ne
from weakref import WeakKeyDictionary

from msgspec import Struct
from msgspec.structs import replace

from spanferry.formats import delimited
from spanferry.formats.conll import DOCUMENT_START, MISC_COLUMN_INDEX, marker_column
from spanferry.formats.conll.blocks import read_normalized_chunks, split_row
from spanferry.formats.options import ReadOptions
from spanferry.formats.read_context import ReadContext
from spanferry.io.input import InputFile, get_format_extension, split_line_blocks
from spanferry.text.tag_schemes import OUTSIDE_TAG, detect_scheme, parse_tag

EMPTY_CELLS = ("", "_", "-")
KEYED_COMMENT = re.compile(r"#+ *([\w.-][\w .-]{0,40}?) *[=:](?: |$|(?<==))(.*)")
_TOKEN_INDEX = re.compile(r"\d+(?:[-.]\d+)?")
_SYNTACTIC_CHUNK_TAGS = {"B-NP", "I-NP", "B-VP", "I-VP"}
_MALFORMED_TAG = re.compile(r"^[BI][-_]|[-_][BI]$", re.IGNORECASE)
_TOKEN_HEADINGS = ("token", "tokens", "word", "words", "form", "text")
_SENTENCE_HEADING = re.compile(r"sent(ence)?[ _-]*(#|id|idx|index|no\.?|num|number)?")
_DELIMITED_TAG = re.compile(r'[,;]"?(O|[BIESLU]-[^\s,;"]+)"?([,;]|$)')
_SENSE_CELL = re.compile(r"_|\S+\.(\d\d|XX)")
_SAMPLE_LINE_COUNT = 4000


class ColumnLayout(Struct, frozen=True, kw_only=True):
    """The role of each column. Column indices are 0-based."""

    separator: str
    column_count: int
    token_column_index: int
    delimiter: str | None = None  # the CSV delimiter, which is converted to a tab
    sentence_column_index: int | None = None  # the column with each row's sentence id
    # The value in the index column that starts a sentence, in a file without blank lines.
    first_token_id: str | None = None
    tag_column_indices: tuple[int, ...] = ()  # the columns to read, outermost spans first
    label_column_indices: tuple[int, ...] = ()  # all columns with a tag for every token
    extra_column_indices: tuple[int, ...] = ()
    marker_column_index: int | None = None  # the other indices do not count this column
    has_bare_tags: bool = False  # the tags have no prefix, or no label
    scheme: str = "bio"
    has_index_column: bool = False
    has_id_lines: bool = False  # a line with only a number precedes each sentence
    has_header: bool = False
    is_empty: bool = False
    is_unambiguous_conll: bool = False  # the content identifies CoNLL, regardless of the extension

    @property
    def is_conllu(self) -> bool:
        """Whether the file is CoNLL-U: it has an index column and at least ten columns."""
        return self.has_index_column and self.column_count > MISC_COLUMN_INDEX

    def get_column_number(self, index: int) -> int:
        """Return the 1-based number in the file of the column at `index`."""
        return (
            index + 1 + (self.marker_column_index is not None and index >= self.marker_column_index)
        )


# Avoids repeating the inference for format detection and for every pass over a file.
_layout_cache: WeakKeyDictionary[InputFile, dict[object, ColumnLayout]] = WeakKeyDictionary()


def normalize_bare_tag(cell: str) -> str:
    """Return the standard form of a tag that lacks a label (`B`) or a prefix (`PER`)."""
    if cell == OUTSIDE_TAG or parse_tag(cell):
        return cell
    return f"{cell}-ENTITY" if cell in ("B", "I", "E", "S") else f"I-{cell}"


def _read_sample(file: InputFile, delimiter: str | None) -> list[list[str]]:
    """Return the rows of the first sentences, without comments and -DOCSTART- lines."""
    lines = split_line_blocks(read_normalized_chunks(file, delimiter))
    blocks = (
        block
        for is_nonempty, block in groupby(islice(lines, _SAMPLE_LINE_COUNT), bool)
        if is_nonempty
    )
    return [rows for block in blocks if (rows := list(filter(_is_row_like, block)))]


def _get_column(rows: Sequence[list[str]], index: int) -> list[str]:
    return [row[index] if index < len(row) else "" for row in rows]


def _count_tags(cells: Sequence[str]) -> int:
    return sum(count for cell, count in Counter(cells).items() if parse_tag(cell))


def _is_index_column(cells: Sequence[str]) -> bool:
    return sum(_TOKEN_INDEX.fullmatch(cell) is not None for cell in cells) >= 0.9 * len(cells)


def _is_bare_tag_column(cells: Sequence[str]) -> bool:
    values = set(cells) - {OUTSIDE_TAG, ""}
    has_prefix = any(_MALFORMED_TAG.search(value) or parse_tag(value) for value in values)
    are_labels = all(value[0].isalpha() for value in values) and len(values) > 0
    return are_labels and not has_prefix and cells.count(OUTSIDE_TAG) * 3 >= len(cells)


def _is_sense_column(columns: Sequence[list[str]], index: int) -> bool:
    """Return whether a column holds PropBank senses; `E-mail.01` would parse as a tag."""
    has_role_columns = MISC_COLUMN_INDEX <= index < len(columns) - 1
    return has_role_columns and all(map(_SENSE_CELL.fullmatch, columns[index]))


def _find_label_column_indices(
    rows: Sequence[list[str]], columns: Sequence[list[str]]
) -> list[int]:
    tag_counts = [_count_tags(cells) for cells in columns]
    label_indices = [i for i, tag_count in enumerate(tag_counts) if tag_count * 2 >= len(rows)]
    # In a short file, the words themselves may look like tags: "O", "E-mail".
    token_column_index = int(len(columns) > 2 and _is_index_column(columns[0]))
    if label_indices[:1] == [token_column_index] and (
        len(label_indices) > 1 or len(columns) > MISC_COLUMN_INDEX
    ):
        del label_indices[-1 if len(columns) == 2 and tag_counts[0] > tag_counts[1] else 0]
    # CoNLL-2003 has a column of syntactic chunks before its entities.
    label_indices = [
        i for i in label_indices if not _SYNTACTIC_CHUNK_TAGS & set(columns[i])
    ] or label_indices
    if len(label_indices) < 2:
        return label_indices
    # A column of nested spans is left empty outside the outer spans.
    outside_rows = [
        row for row in rows if row[label_indices[0] : label_indices[0] + 1] == [OUTSIDE_TAG]
    ] or rows
    return label_indices[:1] + [
        i
        for i in label_indices[1:]
        if _count_tags(_get_column(outside_rows, i)) * 2 > len(outside_rows)
    ]


def _is_unambiguous_tag_column(
    rows: Sequence[list[str]], column_count: int, column_index: int, has_header: bool
) -> bool:
    """Return whether a column holds tags, and not prose words such as "O" or "E-mail"."""
    tags = [cell for cell in _get_column(rows, column_index) if parse_tag(cell)]
    typical_tags = [
        tag for tag in tags if tag == OUTSIDE_TAG or (tag[0] in "BI" or tag[2].isupper())
    ]
    regular_row_count = sum(
        len(row) == column_count or all(map(parse_tag, row[column_index:])) for row in rows
    )
    if column_index == 0 and not has_header and (column_count > 2 or set(tags) == {OUTSIDE_TAG}):
        return False
    has_enough_tags = len(typical_tags) > 1 or (
        len(typical_tags) == 1 and (column_count == 2 or has_header)
    )
    return has_enough_tags and regular_row_count * 2 >= len(rows)


def _is_row_like(line: str) -> bool:
    if line[0] != "#":
        return not line.startswith(DOCUMENT_START)
    return KEYED_COMMENT.match(line) is None and any(map(parse_tag, split_row(line)))


def _find_sentence_column_index(
    headings: Sequence[str], first_column: Sequence[str], block_count: int
) -> int | None:
    """Return the index of the sentence id column, as in a data frame export, or None."""
    if headings:
        return next(
            (i for i, name in enumerate(headings) if _SENTENCE_HEADING.fullmatch(name)), None
        )
    if block_count > 1 or len(first_column) < 4 or not _is_index_column(first_column):
        return None
    return (
        0
        if 2 * len(set(first_column))
        <= len(first_column)
        > 2 * sum(map(ne, first_column, first_column[1:], strict=False))
        else None
    )


def detect_layout(context: ReadContext) -> ColumnLayout:
    """Return the specified or inferred layout. `tag_column_indices` is empty if ambiguous."""
    options, cached_layouts = context.options, _layout_cache.setdefault(context.file, {})
    key = (options.token_column, options.tag_columns, context.include_labels)
    if key not in cached_layouts:
        cached_layouts[key] = _infer_layout(context, _detect_delimiter(context.file))
    return cached_layouts[key]


def _detect_delimiter(file: InputFile) -> str | None:
    """Return the CSV delimiter if a spreadsheet saved the file, or else None."""
    file_head = file.read_head()
    lines = [line for line in file_head.splitlines()[:50] if line.strip()]
    if get_format_extension(file.name) == ".csv":
        return delimited.detect_delimiter(lines)
    if "\t" in file_head:
        # Quotes are part of the token, as in corpora, unless the tags are quoted too.
        return "\t" if '\t"O"' in file_head else None
    # Spreadsheet programs keep the extension when they save with another delimiter.
    tagged_line_count = sum(_DELIMITED_TAG.search(line) is not None for line in lines)
    return delimited.detect_delimiter(lines) if tagged_line_count * 2 > len(lines) else None


def _adjust_options_for_marker_column(context: ReadContext, marker_index: int) -> ReadOptions:
    """Return the options with column numbers that do not count the column at `marker_index`."""
    options = context.options
    if marker_index + 1 in (options.token_column, *options.tag_columns):
        raise context.create_error(
            f"column {marker_index + 1} marks incomplete records; it cannot be selected as "
            "`ReadOptions.token_column` or `ReadOptions.tag_columns`.",
            code="marker_column_selected",
        )
    token_column = options.token_column
    return replace(
        options,
        token_column=token_column and token_column - (token_column > marker_index),
        tag_columns=tuple(
            column_number - (column_number > marker_index) for column_number in options.tag_columns
        ),
    )


def _infer_layout(context: ReadContext, delimiter: str | None) -> ColumnLayout:
    options = context.options
    sample = _read_sample(context.file, delimiter)
    numbered_block_count = sum(block[0].isdecimal() for block in sample)
    has_id_lines = numbered_block_count > 1 and numbered_block_count >= 0.9 * len(sample)
    lines = [line for block in sample for line in block[has_id_lines:]]
    marker_index = marker_column.find_column_index(lines)
    if marker_index is not None:
        lines = [marker_column.split_marker(line, marker_index)[0] for line in lines]
        options = _adjust_options_for_marker_column(context, marker_index)
    rows = [split_row(line) for line in lines]
    has_header = len(rows) > 1 and not any(map(parse_tag, rows[0])) and len(rows[0]) > 1
    headings = [cell.lower() for cell in rows[0]] if has_header else []
    token_heading_indices = [headings.index(name) for name in _TOKEN_HEADINGS if name in headings]
    if not token_heading_indices:
        has_header, headings = False, []
    rows = rows[has_header:]
    if not rows:
        return ColumnLayout(separator="\t", column_count=1, token_column_index=0, is_empty=True)
    tagged_rows = [row for row in rows if len(row) > 1 and parse_tag(row[-1])]
    is_mostly_untagged = (
        0
        < len(tagged_rows) * 2
        < len(rows)
        <= sum(len(row) == 1 for row in rows) + len(tagged_rows)
    )
    if is_mostly_untagged and context.include_labels:
        # Infer the layout from the tagged rows, so that each untagged word is reported.
        rows = tagged_rows
    width_counts = Counter(map(len, rows))
    column_count = max(
        width_counts, key=lambda row_width: (width_counts[row_width], row_width > 1, -row_width)
    )
    # Columns selected in the options exist even if most rows omit them.
    column_count = max(column_count, options.token_column or 0, *options.tag_columns[:1])
    columns = [_get_column(rows, index) for index in range(min(column_count, 64))]

    label_indices = _find_label_column_indices(rows, columns) if column_count > 1 else []
    if (
        not label_indices
        and 1 < column_count <= MISC_COLUMN_INDEX
        and _is_bare_tag_column(columns[-1])
    ):
        label_indices = [len(columns) - 1]
    if not label_indices:  # CoNLL-U writes _ for O
        appended_indices = range(MISC_COLUMN_INDEX, len(columns))
        label_indices = [
            i
            for i in appended_indices
            if _count_tags(columns[i]) and _collect_non_tags(columns[i]) == {"_"}
        ]
    label_indices = [i for i in label_indices if not _is_sense_column(columns, i)]
    requested_indices = tuple(column_number - 1 for column_number in options.tag_columns)
    tag_indices = (
        requested_indices
        or tuple(label_indices if len(label_indices) == 1 or not context.include_labels else ())[:1]
    )
    first_column = columns[0]
    sentence_index = (
        _find_sentence_column_index(headings, first_column, len(sample))
        if column_count > 2
        else None
    )
    assigned_indices = (*label_indices, *tag_indices, sentence_index)
    unassigned_indices = [
        i for i in range(len(columns)) if i not in assigned_indices and any(columns[i])
    ]
    has_index_column = (
        len(unassigned_indices) > 1
        and unassigned_indices[0] == 0
        and _is_index_column(first_column)
    )
    token_index = next(
        (i for i in token_heading_indices if i in unassigned_indices),
        (unassigned_indices or [0])[has_index_column],
    )
    token_index = options.token_column - 1 if options.token_column else token_index
    is_single_indexed_block = (
        has_index_column
        and sentence_index is None
        and len(sample) == 1
        and column_count <= MISC_COLUMN_INDEX
    )

    last_assigned_index = (
        max(token_index, *label_indices, *tag_indices)
        if label_indices or tag_indices
        else column_count
    )
    nested_indices = [
        i
        for i in unassigned_indices
        if i > last_assigned_index and set(EMPTY_CELLS).issuperset(_collect_non_tags(columns[i]))
    ]
    nested_indices = [
        i for i in nested_indices if _count_tags(columns[i]) and not requested_indices
    ]
    if nested_indices:
        column_count = nested_indices[0]
    tag_cells = _get_column(rows, tag_indices[0]) if tag_indices else []
    has_bare_tags = _is_bare_tag_column(tag_cells) and not (
        column_count == 2 and len(set(tag_cells)) == 2 and len(tag_cells) < 4
    )
    normalized_tags = [
        normalize_bare_tag(cell) if has_bare_tags else cell for cell in tag_cells if cell
    ]
    return ColumnLayout(
        separator="\t" if sum("\t" in line for line in lines) * 2 >= len(lines) else " ",
        column_count=column_count,
        token_column_index=token_index,
        delimiter=delimiter,
        sentence_column_index=sentence_index,
        first_token_id=first_column[0]
        if is_single_indexed_block
        and first_column[0] in first_column[2:]
        and first_column[0] != first_column[1]
        else None,
        tag_column_indices=tag_indices,
        label_column_indices=tuple(label_indices),
        extra_column_indices=tuple(
            i for i in range(column_count) if i not in (token_index, *assigned_indices)
        ),
        marker_column_index=marker_index,
        has_bare_tags=has_bare_tags,
        scheme=detect_scheme([tag for tag in normalized_tags if parse_tag(tag)]),
        has_index_column=has_index_column,
        has_id_lines=has_id_lines and column_count > 1,
        has_header=has_header,
        is_unambiguous_conll=bool(requested_indices)
        or (has_index_column and column_count > MISC_COLUMN_INDEX and "\t" in lines[0])
        or (
            not is_mostly_untagged
            and any(
                _is_unambiguous_tag_column(rows, column_count, column_index, has_header)
                for column_index in label_indices
            )
        ),
    )


def _collect_non_tags(cells: Sequence[str]) -> set[str]:
    return {cell for cell in set(cells) if not parse_tag(cell)}
