"""The rows of a lexicon, and lookups that take the user's edits into account."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.records import Record, Span
from spanferry.core.validation import iterate_typed_items, normalize_items
from spanferry.io.input import PathLike
from spanferry.lexicon.normalization import get_source_key, normalize_form

PROPOSED, APPROVED, REJECTED = STATUSES = "proposed", "approved", "rejected"
LEXICON_ORIGIN = "lexicon"  # the `Span.origin` of a span that the lexicon placed
# Values of `LexiconRow.origin` other than the step names in `extension.LOOKUP_STEPS`.
MANUAL_ORIGIN, ADDED_ORIGIN, IMPORTED_ORIGIN = "person", "added", "import"

_POSSESSIVE_PATTERN = re.compile(r"(?<=\w)['’]s$")


class LexiconRow(Struct, gc=False):
    """One target form of an entry. An entry is a source form with a label.

    A row with an empty `target` is a placeholder for the user to fill in. If such a row is
    rejected, the entry is not an entity.
    """

    source: str
    label: str
    target: str = ""
    status: str = PROPOSED
    count: int = 0
    origin: str = ""
    example: str = ""
    source_example: str = ""
    unlabelled: int = 0  # occurrences of the target form in the corpus outside any span
    unlabelled_with_capital: int = 0  # the subset of those with a mid-sentence capital letter
    # The original values, by which later mentions still match a row that the user has edited.
    proposed_source: str = ""
    proposed_label: str = ""
    proposed_target: str = ""
    own_cells: tuple[str, ...] = ()  # user-defined columns, parallel to `Lexicon.own_headings`

    @property
    def is_relabelled(self) -> bool:
        """Whether the user changed the label."""
        return self.proposed_label not in ("", self.label)

    @property
    def is_user_supplied(self) -> bool:
        """Whether the row was added or imported by the user, and not extracted from a corpus."""
        return self.origin in (ADDED_ORIGIN, IMPORTED_ORIGIN) or not self.proposed_label

    @property
    def source_keys(self) -> set[str]:
        """The lookup keys of the current and the original source form."""
        return {get_source_key(source) for source in {self.source, self.proposed_source} if source}


def get_source_form(record: Record, span: Span) -> str:
    """Return the text of `span` with whitespace normalised and a possessive 's removed."""
    return _POSSESSIVE_PATTERN.sub("", " ".join(record.text_of(span).split()))


class LexiconSnapshot(NamedTuple):
    """A lexicon as it was last read from a file or written to it: the base of a three-way merge."""

    rows: list[LexiconRow]
    own_headings: tuple[str, ...]
    encoding: str


class Lexicon:
    """A list of `LexiconRow`, indexed by source form for projection and labelling.

    `own_headings` are the headings of user-defined columns.
    """

    def __init__(self, rows: Iterable[LexiconRow] = (), own_headings: Sequence[str] = ()) -> None:
        self.rows: list[LexiconRow] = list(iterate_typed_items(rows, (LexiconRow,), "rows"))
        self.own_headings = tuple(normalize_items(own_headings))
        self.edited = False  # whether reading applied user edits that the file does not yet reflect
        self._snapshots_by_path: dict[Path, LexiconSnapshot] = {}

    def copy(self) -> Lexicon:
        """Return a copy whose rows can be changed independently."""
        lexicon = Lexicon(map(replace, self.rows), self.own_headings)
        lexicon.edited = self.edited
        return lexicon

    def take_snapshot(self, path: PathLike, encoding: str) -> None:
        """Record the current rows as the merge base for the next write to `path`."""
        rows = [*map(replace, self.rows)]
        self._snapshots_by_path[Path(path).resolve()] = LexiconSnapshot(
            rows, self.own_headings, encoding
        )

    def get_snapshot(self, path: PathLike) -> LexiconSnapshot | None:
        """Return the merge base for `path`, or None if it was neither read nor written."""
        return self._snapshots_by_path.get(Path(path).resolve())

    @cached_property
    def _rows_by_source_key(self) -> defaultdict[str, list[LexiconRow]]:
        rows_by_key = defaultdict(list)
        for row in self.rows:
            for key in row.source_keys:
                rows_by_key[key].append(row)
        return rows_by_key

    @cached_property
    def _has_relabelled_rows(self) -> bool:
        return any(row.is_relabelled for row in self.rows)

    def add(self, row: LexiconRow) -> LexiconRow:
        """Append `row`, index it, and return it."""
        for key in row.source_keys:
            self._rows_by_source_key[key].append(row)
        self.rows.append(row)
        self._has_relabelled_rows |= row.is_relabelled
        return row

    def adopt(self, other: Lexicon) -> list[LexiconRow]:
        """Add the user-defined columns of `other`, and return its rows, realigned for `add`."""
        self.own_headings += tuple(
            heading for heading in other.own_headings if heading not in self.own_headings
        )
        for row in other.rows:
            cells_by_heading = dict(zip(other.own_headings, row.own_cells, strict=False))
            row.own_cells = tuple(
                cells_by_heading.get(heading, "") for heading in self.own_headings
            )
        return other.rows

    def rows_of(self, source: str) -> Sequence[LexiconRow]:
        """Return the rows of the source form `source`, with any label."""
        return self._rows_by_source_key.get(get_source_key(source), ())

    def label_of(self, source: str, label: str, target: str = "") -> str:
        """Return the label for a mention of `source`, after applying the user's edits to `label`.

        If rows were corrected to different labels, the row whose form is `target` takes precedence.
        """
        rows = self.rows_of(source)
        if relabelled_rows := [
            row for row in rows if row.is_relabelled and row.proposed_label == label
        ]:
            return max(
                relabelled_rows,
                key=lambda row: normalize_form(row.target) == normalize_form(target),
            ).label
        if any(label in (row.label, row.proposed_label) for row in rows):
            return label
        user_labels = {row.label for row in rows if row.status == APPROVED and row.is_user_supplied}
        return user_labels.pop() if len(user_labels) == 1 else label

    def entry(self, source: str, label: str) -> list[LexiconRow]:
        """Return the rows for a mention of `source` with `label`; those proposed for it first."""
        rows, corrected_label = self.rows_of(source), self.label_of(source, label)
        proposed_rows = [row for row in rows if row.proposed_label == label]
        return proposed_rows + [
            row for row in rows if row.proposed_label != label and row.label == corrected_label
        ]

    def forms(self, source: str, label: str, status: str) -> list[str]:
        """Return the target forms of the entry (`source`, `label`) that have `status`."""
        return [
            row.target for row in self.entry(source, label) if row.target and row.status == status
        ]

    def dismisses(self, source: str, label: str) -> bool:
        """Return whether the user marked the entry (`source`, `label`) as not an entity."""
        return any(not row.target and row.status == REJECTED for row in self.entry(source, label))

    def decisions(self) -> list[tuple[str, ...]]:
        """Return a sorted tuple for each approved, rejected or relabelled row.

        These are the only rows that affect projection with the "spans" method.
        """
        decided_rows = (row for row in self.rows if row.status != PROPOSED or row.is_relabelled)
        return sorted(
            (*sorted(row.source_keys), row.label, row.target, row.status, row.proposed_label)
            for row in decided_rows
        )

    def in_use(self) -> list[LexiconRow]:
        """Return the rows with a target form, except rejected rows and those of non-entities."""
        non_entity_row_ids = {
            id(sibling)
            for row in self.rows
            if not row.target and row.status == REJECTED
            for sibling in self.entry(row.source, row.proposed_label or row.label)
        }
        return [
            row
            for row in self.rows
            if row.target and row.status != REJECTED and id(row) not in non_entity_row_ids
        ]

    def final_label(self, row: LexiconRow) -> str:
        """Return the label of `row`, or the user's correction on another row of its entry."""
        if row.label != row.proposed_label or not self._has_relabelled_rows:
            return row.label
        return self.label_of(row.source, row.label, row.target)

    def ordered(self) -> list[LexiconRow]:
        """Return the rows in table order; see `entries`."""
        return [row for entry in self.entries() for row in entry]

    def entries(self) -> list[list[LexiconRow]]:
        """Return the rows grouped by entry, in table order.

        Entries that lack a target form come first, then those with proposed forms, then decided
        ones. Each group is in descending order of frequency.
        """
        rows_by_entry = defaultdict(list)
        for row in self.rows:
            rows_by_entry[normalize_form(row.source), row.label].append(row)

        def get_sort_key(key: tuple[str, str]) -> tuple[int, int, tuple[str, str]]:
            has_target_flags = (
                bool(row.target) for row in rows_by_entry[key] if row.status == PROPOSED
            )
            return (
                min(has_target_flags, default=2),
                -sum(row.count for row in rows_by_entry[key]),
                key,
            )

        return [
            sorted(rows_by_entry[key], key=lambda row: (-row.count, row.target))
            for key in sorted(rows_by_entry, key=get_sort_key)
        ]
