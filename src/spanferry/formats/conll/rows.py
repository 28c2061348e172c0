"""Parsing of one sentence's lines into columns."""

import re
from collections.abc import Sequence
from itertools import zip_longest

from msgspec import Struct

from spanferry.core.display import truncate_text
from spanferry.formats.conll.blocks import split_row
from spanferry.formats.conll.layout import (
    EMPTY_CELLS,
    KEYED_COMMENT,
    ColumnLayout,
    normalize_bare_tag,
)
from spanferry.formats.conll.marker_column import split_marker
from spanferry.formats.read_context import TOO_MANY_TOKENS_MESSAGE, InvalidRecordError, ReadContext
from spanferry.io import limits
from spanferry.text.tag_schemes import OUTSIDE_TAG, parse_tag

_NON_TOKEN_ROW = re.compile(r"\d+[-.]\d+\t")


class SentenceTable(Struct):
    """A sentence's cells by column. Rows with fewer cells than the others are padded with ""."""

    columns: list[list[str]]
    line_numbers: Sequence[int]  # each token's line in the file
    non_token_rows: Sequence[tuple[int, str]] = ()


class RowParser:
    """A parser of one sentence's rows.

    A block is regular if every row has the layout's column count and an already validated tag.
    A regular block is split in one operation, and any other block row by row.
    """

    def __init__(self, context: ReadContext, layout: ColumnLayout) -> None:
        self._context = context
        self._layout = layout
        self._tag_column_index = layout.tag_column_indices[0] if layout.tag_column_indices else None
        self._valid_tags = {OUTSIDE_TAG}
        self._is_simple_layout = not (
            layout.is_conllu or layout.has_bare_tags or len(layout.tag_column_indices) > 1
        )
        self._is_token_tag_layout = self._is_simple_layout and (
            layout.column_count,
            layout.token_column_index,
            self._tag_column_index,
        ) == (2, 0, 1)
        self._other_separator = " " if layout.separator == "\t" else "\t"
        self._row_sentinel = f"{layout.separator}\n{layout.separator}"

    def is_comment(self, line: str) -> bool:
        """Return whether a line above a sentence is a comment. `#` and `#MeToo` are tokens."""
        if line[0] != "#":
            return False
        if self._layout.has_index_column or (KEYED_COMMENT.match(line) and "\t" not in line[:3]):
            return self._layout.has_index_column or not self._is_row(line) or " = " in line
        has_spaces = line.lstrip("#").startswith(" ") or line.count(" ") > 1
        has_tab_separator = "\t" in line and self._layout.separator == "\t"
        return has_spaces and not has_tab_separator and not self._is_row(line)

    def _is_row(self, line: str) -> bool:
        cells, tag_index = (
            split_row(split_marker(line, self._layout.marker_column_index)[0]),
            self._tag_column_index,
        )
        if tag_index is None or len(cells) <= tag_index or not parse_tag(cells[tag_index]):
            return False
        return all(map(parse_tag, cells[self._layout.column_count :]))

    def parse_table(self, line_number: int, block: str) -> SentenceTable | None:
        """Parse `block`, which starts at `line_number`; return None if a row is invalid."""
        row_count = block.count("\n") + 1
        if row_count > limits.MAX_RECORD_TOKENS:
            self._context.report_invalid_record(TOO_MANY_TOKENS_MESSAGE, code="limit")
            return None
        if columns := self._split_regular_columns(block, row_count):
            return SentenceTable(columns, range(line_number, line_number + row_count))
        layout, tag_index, valid_tags = self._layout, self._tag_column_index, self._valid_tags
        rows: list[list[str]] = []
        line_numbers: list[int] = []
        non_token_rows: list[tuple[int, str]] = []
        has_invalid_row = False
        for row_line_number, line in enumerate(block.split("\n") if block else (), line_number):
            if (
                self._is_simple_layout
                and tag_index is not None
                and self._other_separator not in line
            ):
                cells = line.split(layout.separator)
                if (
                    len(cells) == layout.column_count
                    and cells[tag_index] in valid_tags
                    and "" not in cells
                ):
                    rows.append(cells)
                    line_numbers.append(row_line_number)
                    continue
            if layout.is_conllu and _NON_TOKEN_ROW.match(line):
                non_token_rows.append((len(line_numbers), line))
                continue
            try:
                rows.append(self._parse_row(line, row_line_number))
                line_numbers.append(row_line_number)
            except InvalidRecordError as error:
                self._context.report_invalid_record(str(error), row_line_number, code=error.code)
                has_invalid_row = True
        if has_invalid_row:
            return None
        columns = [list(cells) for cells in zip_longest(*rows, fillvalue="")]
        columns += [[""] * len(rows) for _ in range(layout.column_count - len(columns))]
        return SentenceTable(columns, line_numbers, non_token_rows)

    def parse_collapsed_table(self, line_number: int, block: str) -> SentenceTable | None:
        """Parse `block` with each run of O tokens as one row; return None if rows are irregular.

        This gives the same text and spans as `parse_table`, and is much faster.
        """
        separator, word_separator = self._layout.separator, self._other_separator
        if (
            not self._is_token_tag_layout
            or word_separator in block
            or len(block) > limits.MAX_RECORD_TOKENS
        ):
            return None
        *segments, trailing_run = f"{block}\n".replace(
            f"{separator}{OUTSIDE_TAG}\n", word_separator
        ).split("\n")
        words, tags, line_numbers = [], [], []
        for segment in segments:
            word_run, _, tag = segment.partition(separator)
            outside_words, has_outside_words, word = word_run.rpartition(word_separator)
            if has_outside_words:
                words.append(outside_words.replace(word_separator, " "))
                tags.append(OUTSIDE_TAG)
                line_numbers.append(line_number)
                line_number += word_run.count(word_separator)
            words.append(word)
            tags.append(tag)
            line_numbers.append(line_number)
            line_number += 1
        if trailing_run:
            words.append(trailing_run[:-1].replace(word_separator, " "))
            tags.append(OUTSIDE_TAG)
        if separator in trailing_run or not self._valid_tags.issuperset(tags):
            return None
        return SentenceTable([words, tags], line_numbers)

    def _split_regular_columns(self, block: str, row_count: int) -> list[list[str]] | None:
        if not self._is_simple_layout or self._other_separator in block:
            return None
        separator, column_count = self._layout.separator, self._layout.column_count
        # With a sentinel cell between rows, one split shows whether all rows have the same width.
        cells, stride = block.replace("\n", self._row_sentinel).split(separator), column_count + 1
        if len(cells) != stride * row_count - 1 or not all(cells):
            return None
        if cells[column_count::stride].count("\n") != row_count - 1:
            return None
        columns = [cells[index::stride] for index in range(column_count)]
        if self._tag_column_index is not None and not self._valid_tags.issuperset(
            columns[self._tag_column_index]
        ):
            return None
        return columns

    def _parse_row(self, line: str, line_number: int) -> list[str]:
        layout, tag_index = self._layout, self._tag_column_index
        if layout.column_count == 1:
            return [line.strip(" \t")]
        cells = split_row(line)
        if tag_index is not None and not (
            len(cells) == layout.column_count and parse_tag(cells[tag_index])
        ):
            cells = self._realign_cells(line, cells, tag_index, line_number)
        if len(cells) <= layout.token_column_index or (
            layout.is_conllu and not cells[0].isdecimal()
        ):
            raise InvalidRecordError(
                f'the row "{truncate_text(line)}" has too few columns.', code="missing_column"
            )
        if tag_index is None or not self._context.include_labels:
            return cells
        if len(cells) <= tag_index or not cells[tag_index]:
            raise InvalidRecordError(
                f'"{truncate_text(cells[layout.token_column_index])}" has no tag.',
                code="missing_tag",
            )
        if layout.has_bare_tags:
            cells[tag_index] = normalize_bare_tag(cells[tag_index])
        elif layout.is_conllu and cells[tag_index] == "_":
            cells[tag_index] = OUTSIDE_TAG
        nested_tags = [cells[i] for i in layout.tag_column_indices[1:] if i < len(cells)]
        for cell in (cells[tag_index], *(cell for cell in nested_tags if cell not in EMPTY_CELLS)):
            if not parse_tag(cell):
                message = f'"{truncate_text(cell)}" is not a tag such as O, B-PER or I-PER.'
                raise InvalidRecordError(message, code="bad_tag")
        extra_cells = [cell for cell in cells[layout.column_count :] if cell not in EMPTY_CELLS]
        if (
            not layout.is_conllu
            and layout.column_count - 1 in layout.tag_column_indices
            and not all(map(parse_tag, extra_cells))
        ):
            raise InvalidRecordError(
                f'the row "{truncate_text(line)}" has extra cells after its tag.',
                code="extra_cells",
            )
        self._valid_tags.add(cells[tag_index])
        return cells

    def _realign_cells(
        self, line: str, cells: list[str], tag_index: int, line_number: int
    ) -> list[str]:
        """Move the tag of an irregular row to its column, if that is unambiguous."""
        layout = self._layout
        token_index, extra_cell_count = layout.token_column_index, len(cells) - layout.column_count
        is_tag_aligned = len(cells) > tag_index and parse_tag(cells[tag_index]) is not None
        if "\t" in line:
            if is_tag_aligned or layout.is_conllu:
                return cells
            nonempty_cells = [cell for cell in cells if cell]
            space_split_cells = split_row(line.replace("\t", " "))
            for candidate_cells in (nonempty_cells, space_split_cells):
                if len(candidate_cells) == layout.column_count and parse_tag(
                    candidate_cells[tag_index]
                ):
                    return candidate_cells
            return cells
        if extra_cell_count == -1 and token_index < tag_index and parse_tag(cells[tag_index - 1]):
            if line.startswith(" ") if token_index == 0 else "  " in line:
                return [*cells[:token_index], "", *cells[token_index:]]
        elif (
            extra_cell_count > 0
            and token_index < tag_index
            and parse_tag(cells[tag_index + extra_cell_count])
        ):
            words = cells[token_index : token_index + extra_cell_count + 1]
            if not is_tag_aligned and not any(map(parse_tag, words[1:])):
                word = " ".join(words)
                description, message = (
                    "tokens with a space in them",
                    f'"{word}" is read as one token.',
                )
                self._context.report_repair("space_in_token", description, message, line_number)
                return [*cells[:token_index], word, *cells[token_index + extra_cell_count + 1 :]]
        return cells
