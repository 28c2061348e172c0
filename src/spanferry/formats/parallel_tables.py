"""Parallel text with one pair per row: TSV, CSV, and `source ||| target`."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import delimited, parallel_sides
from spanferry.formats.delimited import NumberedRow, escape_formula, unescape_formula
from spanferry.formats.options import WriteOptions
from spanferry.formats.plain import replace_line_breaks
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.text.tag_schemes import parse_tag

_BAR_SEPARATOR = "|||"
_SAMPLE_ROW_COUNT = 50
_MAX_TITLE_ROWS = 6
_ID_HEADINGS = {"", "id", "index", "idx", "no", "#", "unnamed: 0"}
_KNOWN_HEADING = re.compile(
    r"(source|target|src|tgt|trg|text|sentence|translation|original)([ _-]?(text|sentence|\d))?"
    r"|english|french|german|spanish|portuguese|arabic|chinese|russian|hindi|swahili|id"
    r"|(en|eng|fr|fra|de|deu|es|spa|pt|por|ar|zh|zho|ru|rus)([_-][a-z]{2,4})?",
    re.IGNORECASE,
)
_LANGUAGE_CODE = re.compile(r"[a-z]{2,3}([_-][A-Za-z]{2,4})?")


def read_tsv(context: ReadContext) -> OptionalRecordIterator:
    """Read tab-separated cells. Quotes are text, as in corpora, unless every cell is quoted."""
    first_rows = [
        line.split("\t") for line in islice(context.file.iterate_lines(), _SAMPLE_ROW_COUNT) if line
    ]
    if len(first_rows) > 2 and all(
        cell[:1] == cell[-1:] == '"' for row in first_rows for cell in row
    ):
        return read_csv(context)
    lines = enumerate(context.file.iterate_lines(), 1)
    rows = (
        (line_number, [unescape_formula(_unquote_cell(cell)) for cell in line.split("\t")])
        for line_number, line in lines
    )
    return _read_rows(context, rows, is_spreadsheet=True)


def read_csv(context: ReadContext) -> OptionalRecordIterator:
    """Read cells separated by commas, semicolons or tabs, with spreadsheet quoting."""
    rows = (
        (line_number, [*map(unescape_formula, cells)])
        for line_number, cells in delimited.read_rows(context.file)
    )
    return _read_rows(context, rows, is_spreadsheet=True)


def read_bars(context: ReadContext) -> OptionalRecordIterator:
    """Read `source ||| target`, the format of fast_align and awesome-align."""
    lines = enumerate(context.file.iterate_lines(), 1)
    rows = (
        (line_number, [cell.strip(" \t") for cell in line.split(_BAR_SEPARATOR)])
        for line_number, line in lines
    )
    return _read_rows(context, rows, is_spreadsheet=False)


def _unquote_cell(cell: str) -> str:
    """Unquote `cell` only if it contains doubled quotes, which identify spreadsheet quoting."""
    content = cell[1:-1]
    is_quoted = (
        cell[:1] == cell[-1:] == '"' and '""' in content and '"' not in content.replace('""', "")
    )
    return content.replace('""', '"') if is_quoted else cell


def _get_used_width(cells: list[str]) -> int:
    """Return the number of cells, excluding trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(cells) if cell.strip()), default=0)


def _read_rows(
    context: ReadContext, rows: Iterator[NumberedRow], *, is_spreadsheet: bool
) -> OptionalRecordIterator:
    rows = _skip_blank_lines(
        context, _trim_spreadsheet_rows(context, rows) if is_spreadsheet else rows
    )
    sample = list(islice(rows, _SAMPLE_ROW_COUNT))
    if not sample:
        return
    header_index = _find_header_row(context, sample) if is_spreadsheet else None
    width_counts = Counter(len(cells) for _, cells in sample[header_index:])
    column_count = width_counts.most_common(1)[0][0]
    used_column_count = min(
        column_count, max(2, *(_get_used_width(cells) for _, cells in sample[header_index:]))
    )
    column_names = [str(index + 1) for index in range(used_column_count)]
    context.line_number = sample[header_index or 0][0]
    if header_index is not None:
        column_names = [
            cell.strip()
            for cell in (sample[header_index][1] + [""] * used_column_count)[:used_column_count]
        ]
        context.diagnostics.add_message(
            f"{context.file.name}:{context.line_number}: read as the header row"
        )
        context.diagnostics.increment_counter("title rows skipped", header_index)
        del sample[: header_index + 1]
    columns = [
        [cells[index] for _, cells in sample if len(cells) > index and cells[index]]
        for index in range(used_column_count)
    ]
    _reject_tag_columns(context, columns)
    id_indices = [
        index
        for index, (name, cells) in enumerate(zip(column_names, columns, strict=True))
        if name.lower() in _ID_HEADINGS
        or (
            all(map(str.isdecimal, cells))
            and (used_column_count > 2 or (index == 0 and len(cells) > 2))
        )
    ]
    # "id" is also the language code of Indonesian, so a column with spaces is text.
    id_indices = [i for i in id_indices if not any(" " in cell for cell in columns[i])]
    text_indices = [index for index in range(used_column_count) if index not in id_indices] or [
        used_column_count - 1
    ]
    is_single_side = len(text_indices) == 1 and not context.options.sides
    side_indices = (
        text_indices
        if is_single_side
        else parallel_sides.select_side_indices(context, column_names, text_indices)
    )
    id_index = next((index for index in id_indices if columns[index]), None)

    def build_record(context: ReadContext, row: NumberedRow) -> Record:
        context.line_number, cells = row
        if len(cells) <= max(side_indices) or _get_used_width(cells) > column_count:
            raise InvalidRecordError(
                f"the row has {len(cells)} cells; expected {column_count}.", code="cell_count"
            )
        texts = [cells[index] for index in side_indices]
        context.increment_counter("rows with an empty side", not all(map(str.strip, texts)))
        record_id = cells[id_index] if id_index is not None and id_index < len(cells) else None
        return parallel_sides.build_record(texts, record_id)

    yield from context.build_records(chain(sample, rows), build_record)


def _trim_spreadsheet_rows(
    context: ReadContext, rows: Iterator[NumberedRow]
) -> Iterator[NumberedRow]:
    """Yield `rows` without a title and trailing empty rows. Other empty rows are empty pairs."""
    first_rows = list(islice(rows, _MAX_TITLE_ROWS))
    width_digits = "".join(str(min(_get_used_width(cells), 2)) for _, cells in first_rows)
    # Each digit is one row's used width, capped at 2.
    # A title has only a first cell, and an empty row separates it from the wider rows.
    if title_match := re.match(r"0*1[01]*0(?=2)", width_digits):
        context.increment_counter(
            "title rows skipped", width_digits.count("1", 0, title_match.end()), first_rows[0][0]
        )
        del first_rows[: title_match.end()]
    empty_rows: list[NumberedRow] = []
    for row in chain(first_rows, rows):
        empty_rows.append(row)
        if _get_used_width(row[1]):
            yield from empty_rows
            empty_rows.clear()
    if empty_rows:
        context.increment_counter(
            "empty rows after the last pair skipped", len(empty_rows), empty_rows[0][0]
        )


def _skip_blank_lines(context: ReadContext, rows: Iterator[NumberedRow]) -> Iterator[NumberedRow]:
    for line_number, cells in rows:
        if len(cells) > 1 or _get_used_width(cells):
            yield line_number, cells
        else:
            context.increment_counter("blank lines skipped", line_number=line_number)


def _find_header_row(context: ReadContext, sample: list[NumberedRow]) -> int | None:
    """Return the index of the header row, or None. Only title rows may precede it."""
    min_width = min(2, max(_get_used_width(cells) for _, cells in sample))
    requested_sides = {side.lower() for side in context.options.sides if not side.isdecimal()}
    has_sentences = sum(" " in cells[0].strip() for _, cells in sample) * 2 >= len(sample)
    for index, (_, cells) in enumerate(sample[: _MAX_TITLE_ROWS if min_width > 1 else 1]):
        if _get_used_width(cells) < min_width:
            continue
        names = [cell.strip() for cell in cells]
        if any(len(name) > 30 or name[-1:] in (".", "!", "?") for name in names):
            return None
        # In a word list, short words would be mistaken for language codes.
        are_language_codes = (
            has_sentences
            and min_width > 1
            and all(map(_LANGUAGE_CODE.fullmatch, filter(None, names)))
        )
        has_known_heading = any(
            _KNOWN_HEADING.fullmatch(name) or name.lower() in requested_sides for name in names
        )
        return index if has_known_heading or are_language_codes else None
    return None


def _reject_tag_columns(context: ReadContext, columns: list[list[str]]) -> None:
    for column_number, cells in enumerate(columns, 1):
        if len(cells) > 2 and sum(parse_tag(cell) is not None for cell in cells) * 2 > len(cells):
            raise context.create_error(
                f"column {column_number} contains tags, so this is not parallel text. If it has "
                "one token per row, tag every token (O for no entity) and pass "
                f"`ReadOptions.tag_columns={column_number}`.",
                code="tags_in_parallel_text",
            )


def encode_csv(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield CSV with a header row."""
    pairs = (pair[1:] for pair in parallel_sides.iterate_text_pairs(records))
    return delimited.encode_rows(chain([("source", "target")], pairs), diagnostics)


def encode_tsv(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield TSV without a header row, as translation tools expect."""
    for _, *texts in parallel_sides.iterate_text_pairs(records):
        diagnostics.increment_counter(
            "tabs inside a text replaced by spaces", sum(text.count("\t") for text in texts)
        )
        cells = [
            escape_formula(replace_line_breaks(text, diagnostics).replace("\t", " "), diagnostics)
            for text in texts
        ]
        cells = [
            cell if _unquote_cell(cell) == cell else '"' + cell.replace('"', '""') + '"'
            for cell in cells
        ]
        yield ("\t".join(cells) + "\n").encode()


def encode_bars(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield one `source ||| target` line per pair."""
    for _, *texts in parallel_sides.iterate_text_pairs(records):
        diagnostics.increment_counter(
            f"texts in which spaces were inserted into {_BAR_SEPARATOR}",
            sum(_BAR_SEPARATOR in text for text in texts),
        )
        cells = [
            re.sub(
                r"\|{3,}", lambda match: " ".join(match[0]), replace_line_breaks(text, diagnostics)
            )
            for text in texts
        ]
        yield (f" {_BAR_SEPARATOR} ".join(cells) + "\n").encode()
