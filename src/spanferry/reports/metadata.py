"""Sentence metadata such as a region, from the record itself or from a table of documents."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, repeat

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.display import pluralize
from spanferry.core.errors import InputError, UsageError
from spanferry.core.records import Record
from spanferry.formats.conll import META_KEY
from spanferry.formats.conll.layout import KEYED_COMMENT
from spanferry.formats.span_json import get_user_meta
from spanferry.io.input import InputFile
from spanferry.lexicon.sheets.factory import read_sheet
from spanferry.reports.examples import get_file_name
from spanferry.reports.slice_attributes import BUILT_IN_FACETS, SliceAttribute
from spanferry.text.normalization import normalize_nfc

MISSING_VALUE = "(not in the table)"

_MAX_FACET_VALUES = 200  # per facet
_DOCUMENT_HEADING_PATTERN = re.compile(
    r"(doc(ument)?|file|article)s?[ _-]?(id|name)?", re.IGNORECASE
)
_EXTENSION_PATTERN = re.compile(r"\.[^\W\d]\w*$")  # does not match the end of an id like 3.12


def _create_attribute(name: str, value: object) -> SliceAttribute:
    return SliceAttribute(
        f"{name} (metadata)" if name in BUILT_IN_FACETS else name, normalize_nfc(str(value))
    )


class MetadataTable:
    """A table of attributes, keyed by document name, file name or sentence id."""

    def __init__(self, file: InputFile, columns: Sequence[str], diagnostics: Diagnostics) -> None:
        self.name = file.name
        sheet = read_sheet(file)
        for note in sheet.notes:
            diagnostics.add_message(note)
        rows = sheet.rows
        while rows and sum(map(bool, rows[0][1])) < 2:  # skip title rows
            del rows[0]
        if not rows:
            raise InputError(
                "is not a metadata table. Each row needs a file or document name, followed by a "
                "value such as a region.",
                file.name,
                code="invalid_metadata_table",
            )
        (_, first_row), *other_rows = rows
        column_count = max(len(cells) for _, cells in rows) - 1
        if len(columns) > column_count:
            raise UsageError(
                f"`meta_columns` has {len(columns)} names, but {file.name} has only "
                f"{pluralize(column_count, 'column')} after the first.",
                code="value_count_mismatch",
            )
        # If a cell of the first row recurs in its column, that row is data and not headings.
        heading_repeat_flags = (
            heading and heading == cell
            for _, row in other_rows
            for heading, cell in zip(first_row[1:], row[1:], strict=False)
        )
        if not columns and (any(heading_repeat_flags) or not other_rows):
            columns = [f"column {column_index + 2}" for column_index in range(column_count)]
            diagnostics.add_message(
                f"{get_file_name(file.name)} has no headings: --meta-columns can set them"
            )
        self.columns = [normalize_nfc(name) for name in columns or first_row[1:]]
        self._key_heading = None if columns else normalize_nfc(first_row[0])
        # Sentence ids and document ids can collide, so the heading selects which one is the key.
        self.is_keyed_by_document = bool(_DOCUMENT_HEADING_PATTERN.fullmatch(first_row[0]))
        self._attributes_by_key: dict[str, list[SliceAttribute]] = {}
        for line_number, (key, *cells) in rows if columns else other_rows:
            values = zip(self.columns, chain(cells, repeat("")), strict=False)
            attributes = [
                _create_attribute(name, value or MISSING_VALUE) for name, value in values if name
            ]
            if (
                key
                and self._attributes_by_key.setdefault(normalize_nfc(key), attributes) != attributes
            ):
                message = (
                    f"duplicate key {key} with different values. The first column must list each "
                    "document, file or id once."
                )
                raise InputError(message, file.name, line_number, code="duplicate_metadata_key")

    def find_attributes(self, keys: Iterable[str]) -> list[SliceAttribute] | None:
        """Return the attributes of the first of `keys` that has a row, or None."""
        for key in map(normalize_nfc, keys):
            if key in self._attributes_by_key:
                return self._attributes_by_key[key]
            if key == self._key_heading:
                raise InputError(
                    f"the first row contains the data of {key}, not headings. Add a heading row, "
                    "or name the columns after the first with `meta_columns`.",
                    self.name,
                    code="missing_header",
                )
        return None


class MetadataResolver:
    """The lookup of slice attributes for the sentences of one file."""

    def __init__(self, table: MetadataTable | None, diagnostics: Diagnostics) -> None:
        self._table, self._diagnostics = table, diagnostics
        self._value_counts_by_facet: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._has_matched_row = False
        self._first_unmatched_keys: list[str] | None = None

    def resolve_attributes(self, records: Sequence[Record], path: str) -> list[SliceAttribute]:
        """Return the attributes of the gold record, `records[0]`, and of its row in the table."""
        attributes = list(_extract_record_attributes(records[0])) if records[0].meta else []
        if table := self._table:
            keys = [
                *_iterate_lookup_keys(records, path, include_ids=not table.is_keyed_by_document)
            ]
            table_attributes = table.find_attributes(keys)
            if table_attributes is None:
                self._first_unmatched_keys = self._first_unmatched_keys or [*dict.fromkeys(keys)]
                self._diagnostics.increment_counter(
                    f"sentences that have no row in {get_file_name(table.name)}"
                )
                table_attributes = [
                    _create_attribute(column, MISSING_VALUE) for column in table.columns if column
                ]
            else:
                self._has_matched_row = True
            attributes = [
                *(attribute for attribute in attributes if attribute.facet not in table.columns),
                *table_attributes,
            ]
        attributes = [
            attribute
            for attribute in attributes
            if len(self._value_counts_by_facet[attribute.facet]) <= _MAX_FACET_VALUES
        ]
        for facet, value in attributes:
            self._value_counts_by_facet[facet][value] += 1
        return attributes

    def find_excluded_facets(self) -> set[str]:
        """Return the facets with too many values to slice by, such as ids; call after the pass."""
        if self._table and not self._has_matched_row:
            raise InputError(
                "no key in the first column matches the id, document or file of any sentence. The "
                f"first sentence's keys are: {', '.join(self._first_unmatched_keys or ())}.",
                self._table.name,
                code="metadata_not_matched",
            )
        table_facets = self._table.columns if self._table else ()
        excluded_facets = set()
        for facet, value_counts in self._value_counts_by_facet.items():
            if len(value_counts) > _MAX_FACET_VALUES or (
                facet not in table_facets and len(value_counts) == value_counts.total()
            ):
                excluded_facets.add(facet)
                if facet in table_facets:
                    self._diagnostics.add_message(
                        f"{facet} is excluded from slices: it has over {_MAX_FACET_VALUES} values"
                    )
        return excluded_facets


def _extract_record_attributes(record: Record) -> Iterator[SliceAttribute]:
    conll_meta = record.meta.get(META_KEY)
    comments = map(
        KEYED_COMMENT.match, conll_meta.get("comments", ()) if isinstance(conll_meta, dict) else ()
    )
    comment_values = {match[1]: match[2].strip() for match in comments if match}
    for name, value in (comment_values | get_user_meta(record)).items():
        if isinstance(value, str | int) and name not in ("text", "id", "sent_id"):
            yield _create_attribute(name, value)


def _iterate_lookup_keys(
    records: Sequence[Record], path: str, *, include_ids: bool
) -> Iterator[str]:
    """Yield a sentence's possible table keys: ids, document names and the gold's `path`.

    The keys of the gold record, `records[0]`, precede those of the prediction.
    """
    for record in records:
        for name in (include_ids and record.id, record.doc, record is records[0] and path):
            if name:
                yield from (
                    name,
                    get_file_name(name),
                    _EXTENSION_PATTERN.sub("", get_file_name(name)),
                )
