"""Reading of records from token-per-line files."""

import re
from typing import Any

from spanferry.core.records import Record, sort_spans
from spanferry.formats import markers
from spanferry.formats.conll import (
    DOCUMENT_START,
    EMPTY_RECORD_TOKEN,
    META_KEY,
    MISC_COLUMN_INDEX,
    TAG_ROLE,
    TOKEN_ROLE,
)
from spanferry.formats.conll.blocks import (
    read_normalized_chunks,
    split_at_blank_lines,
    split_at_document_starts,
    split_by_column,
)
from spanferry.formats.conll.layout import EMPTY_CELLS, KEYED_COMMENT, ColumnLayout, detect_layout
from spanferry.formats.conll.marker_column import COMMENT_PREFIX, split_markers
from spanferry.formats.conll.rows import RowParser, SentenceTable
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext
from spanferry.formats.tagged_tokens import locate_words, read_spans
from spanferry.text.tag_schemes import OUTSIDE_TAG, parse_tag
from spanferry.text.tokens import join_words

_MISC_TAG_KEY = re.compile(r"ner?|name|named_?entity|entity|slot|tag|label", re.IGNORECASE)


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per sentence, with its document, comments and extra columns."""
    layout = detect_layout(context)
    parser = _SentenceParser(context, layout)
    is_header_pending = layout.has_header
    chunks = read_normalized_chunks(context.file, layout.delimiter)
    if layout.sentence_column_index is None and layout.first_token_id is None:
        blocks = split_at_blank_lines(context, chunks)
    else:
        column_index = layout.get_column_number(layout.sentence_column_index or 0) - 1
        blocks = split_by_column(chunks, column_index, layout.first_token_id)
    for block_index, (line_number, block) in enumerate(split_at_document_starts(blocks)):
        if block_index == 0:
            _check_layout(context, layout, line_number)
        if block[0] in "#-":
            line_number, block = parser.consume_preamble(line_number, block)
        if is_header_pending and block:
            context.diagnostics.add_message(
                f"{context.file.name}:{line_number}: read as the header row"
            )
            line_number, block, is_header_pending = line_number + 1, block.partition("\n")[2], False
        if block:
            yield parser.parse_record(line_number, block)
    if (
        context.include_labels
        and layout.is_conllu
        and not layout.tag_column_indices
        and not parser.has_misc_tags
    ):
        context.diagnostics.add_message(
            f"{context.file.name} has no tags such as B-PER, in a column or in MISC"
        )
    context.diagnostics.increment_counter(
        "comments after the last sentence skipped", len(parser.pending_comments)
    )


def _check_layout(context: ReadContext, layout: ColumnLayout, line_number: int) -> None:
    if not context.include_labels:
        return
    column_numbers = [
        str(layout.get_column_number(column_index)) for column_index in layout.label_column_indices
    ]
    if not layout.tag_column_indices and column_numbers:
        raise context.create_error(
            f"columns {', '.join(column_numbers)} all contain tags. Choose one with "
            f"`ReadOptions.tag_columns={column_numbers[-1]}`, or pass "
            f"`ReadOptions.tag_columns={','.join(column_numbers)}` if they are nested spans.",
            line_number,
            code="ambiguous_tag_column",
        )
    if not layout.tag_column_indices and not layout.is_conllu and not layout.is_empty:
        raise context.create_error(
            "no column contains tags such as O, B-PER and I-PER. Select the column with "
            '`ReadOptions.tag_columns`, or pass `ReadOptions.format="text"` for plain text.',
            line_number,
            code="missing_tag_column",
        )
    if context.report_unread_columns and (
        unread_column_indices := set(layout.label_column_indices) - set(layout.tag_column_indices)
    ):
        formatted_columns = ", ".join(
            str(layout.get_column_number(index)) for index in sorted(unread_column_indices)
        )
        context.diagnostics.add_message(f"label columns skipped: {formatted_columns}")
    if layout.has_bare_tags:
        context.diagnostics.add_message(
            "tags lack a prefix or a label: PER is read as I-PER, and B as B-ENTITY"
        )
    elif layout.scheme == "iob1":
        context.diagnostics.add_message("spans start with I-, so the tags are read as IOB1")


class _SentenceParser:
    """A record builder that keeps the current document and pending comments between blocks."""

    def __init__(self, context: ReadContext, layout: ColumnLayout) -> None:
        self.pending_comments: list[str] = []
        self.has_misc_tags = False
        self._context = context
        self._layout = layout
        self._row_parser = RowParser(context, layout)
        self._document_count = 0
        self._document_name: str | None = None
        self._pending_marker = ""

    def consume_preamble(self, line_number: int, block: str) -> tuple[int, str]:
        """Consume the comments and -DOCSTART- lines above a sentence; return the remainder."""
        lines = block.split("\n")
        for index, line in enumerate(lines):
            if line.startswith(DOCUMENT_START):
                self._start_document(None)
            elif line.startswith(COMMENT_PREFIX):
                self._pending_marker = line.removeprefix(COMMENT_PREFIX)
            elif self._row_parser.is_comment(line) or (line == "#" and self.pending_comments):
                self.pending_comments.append(line)
                if line.lstrip("# ").startswith("newdoc"):
                    self._start_document(line.partition("=")[2].strip())
            else:
                return line_number + index, "\n".join(lines[index:])
        return line_number, ""

    def _start_document(self, name: str | None) -> None:
        self._document_count += 1
        self._document_name = name or str(self._document_count)

    def parse_record(self, line_number: int, block: str) -> Record | None:
        """Parse `block`, which starts at `line_number`; return None if it must be skipped."""
        context, layout = self._context, self._layout
        metadata: dict[str, Any] = {}
        comment_fields: dict[str, str] = {}
        if self.pending_comments:
            metadata["comments"], self.pending_comments = self.pending_comments, []
            comment_fields = {
                match[1]: match[2].strip()
                for comment in metadata["comments"]
                if (match := KEYED_COMMENT.match(comment))
            }
        if layout.has_id_lines and (parts := block.partition("\n"))[0].isdecimal():
            comment_fields["id"], line_number, block = parts[0], line_number + 1, parts[2]
        context.line_number = line_number
        text = comment_fields.get("text")
        block, row_markers = split_markers(block, layout.marker_column_index)
        marker = markers.join_token_markers(row_markers) if row_markers else ""
        marker, self._pending_marker = marker or self._pending_marker, ""
        collapsed_table = (
            None
            if context.include_tokens or text or marker
            else self._row_parser.parse_collapsed_table(line_number, block)
        )
        table = collapsed_table or self._row_parser.parse_table(line_number, block)
        if table is None:
            return None
        if layout.sentence_column_index is not None and table.line_numbers:
            comment_fields["id"] = table.columns[layout.sentence_column_index][0]
        words = table.columns[layout.token_column_index]
        if words == [EMPTY_RECORD_TOKEN]:
            table, words = SentenceTable([[] for _ in table.columns], ()), []

        tokens = locate_words(text, words) if text and "" not in words else None
        if text is None or tokens is None:
            text, tokens = join_words(words)
        spans = []
        layers = self._extract_tags(table, metadata)
        for tags in layers if context.include_labels else ():
            if tags.count(OUTSIDE_TAG) < len(tags):
                spans += read_spans(context, tokens, tags, layout.scheme, table.line_numbers)
        record = Record(
            text,
            () if collapsed_table else tokens,
            sort_spans(spans) if len(layers) > 1 else tuple(spans),
            id=comment_fields.get("sent_id") or comment_fields.get("id"),
            doc=self._document_name,
            meta={META_KEY: metadata} if metadata else {},
        )
        return markers.apply_marker(record, marker, tokens) if marker else record

    def _extract_tags(self, table: SentenceTable, metadata: dict[str, Any]) -> list[list[str]]:
        """Return the layers of tags, and store the table's other columns in `metadata`."""
        layout, columns = self._layout, table.columns
        if layout.tag_column_indices and len(columns) == 2:
            return [columns[layout.tag_column_indices[0]]]
        nested_indices = [i for i in layout.tag_column_indices[1:] if i < len(columns)]
        extra_indices = list(layout.extra_column_indices)
        for index in range(layout.column_count, len(columns)):
            if layout.tag_column_indices and all(
                cell in EMPTY_CELLS or parse_tag(cell) for cell in columns[index]
            ):
                nested_indices += [index] if index not in nested_indices else []
            elif index != layout.sentence_column_index:
                extra_indices.append(index)
        layers = [columns[i] for i in layout.tag_column_indices[:1]]
        layers += [
            [OUTSIDE_TAG if cell in EMPTY_CELLS else cell for cell in columns[i]]
            for i in nested_indices
        ]
        if layout.is_conllu and not layout.tag_column_indices:
            layers.append(_extract_misc_tags(columns[MISC_COLUMN_INDEX], metadata))
            self.has_misc_tags = self.has_misc_tags or "misc_key" in metadata
        if extra_indices and (layout.tag_column_indices or layout.is_conllu):
            columns_by_index: dict[int, str | list[str]] = {i: columns[i] for i in extra_indices}
            columns_by_index |= {layout.token_column_index: TOKEN_ROLE} | dict.fromkeys(
                layout.tag_column_indices[:1], TAG_ROLE
            )
            metadata["columns"] = [columns_by_index[index] for index in sorted(columns_by_index)]
        if table.non_token_rows:
            metadata["between"] = table.non_token_rows
        return layers


def _extract_misc_tags(cells: list[str], metadata: dict[str, Any]) -> list[str]:
    """Remove the tags from CoNLL-U's MISC `cells` and return them."""
    tags = [OUTSIDE_TAG] * len(cells)
    for index, cell in enumerate(cells):
        items = cell.split("|")
        for item in items:
            key, _, value = item.partition("=")
            if value and parse_tag(value) and _MISC_TAG_KEY.fullmatch(key):
                tags[index], metadata["misc_key"] = value, key
                cells[index] = (
                    "|".join(other_item for other_item in items if other_item != item) or "_"
                )
                break
    return tags
