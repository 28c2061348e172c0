"""Reversible edits of a lexicon's rows, derived from review decisions."""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from spanferry.core.errors import InputError
from spanferry.lexicon.entries import (
    APPROVED,
    MANUAL_ORIGIN,
    PROPOSED,
    REJECTED,
    Lexicon,
    LexiconRow,
)
from spanferry.lexicon.normalization import normalize_form
from spanferry.lexicon.table.schema import validate_row


class LexiconEdit(Struct, frozen=True, omit_defaults=True):
    """A reviewer's edit of one entry. Its JSON keys are stored in the review database."""

    source: str
    label: str
    approved_form: str = field(default="", name="approved")  # a target form
    rejected_form: str = field(default="", name="rejected")
    new_label: str = ""
    is_non_entity: bool = field(default=False, name="dismissed")  # the entry is not an entity
    example: str = ""
    source_example: str = ""


class RowDiff(Struct, frozen=True):
    """The rows that an edit removed and added. Its JSON keys are stored in the review database."""

    removed_rows: list[LexiconRow] = field(name="before")
    added_rows: list[LexiconRow] = field(name="after")


def validate_lexicon_edit(edit: LexiconEdit) -> None:
    """Raise InputError if `edit` would add a row that a lexicon file cannot store."""
    row = LexiconRow(
        edit.source, edit.label, example=edit.example, source_example=edit.source_example
    )
    try:
        validate_row(row)
        validate_row(replace(row, label=edit.new_label or edit.label, target=edit.approved_form))
        validate_row(replace(row, target=edit.rejected_form))
    except ValueError as error:
        raise InputError(
            f"The lexicon cannot store {edit.source[:60]!r}: {error}", code="invalid_lexicon_row"
        ) from None


def apply_lexicon_edit(lexicon: Lexicon, edit: LexiconEdit) -> RowDiff:
    """Apply `edit` to `lexicon` in place, as a manual table edit would, and return the diff."""
    validate_lexicon_edit(edit)
    source, label = edit.source, edit.label
    old_rows = [replace(row) for row in lexicon.rows_of(source)]

    def set_form_status(form: str, status: str) -> None:
        rows = lexicon.entry(source, label)
        matching_rows = [row for row in rows if normalize_form(row.target) == normalize_form(form)]
        placeholder_rows = [row for row in rows if not row.target and status == APPROVED]
        if not matching_rows and not placeholder_rows:
            new_row = LexiconRow(source, lexicon.label_of(source, label), proposed_label=label)
            new_row.example = edit.example if status == APPROVED or not edit.approved_form else ""
            new_row.source_example, new_row.proposed_target = edit.source_example, form
            placeholder_rows = [lexicon.add(new_row)]
        for row in matching_rows or placeholder_rows[:1]:
            row.status = status
            if not matching_rows:
                row.target, row.origin = form, MANUAL_ORIGIN

    if edit.approved_form:
        set_form_status(edit.approved_form, APPROVED)
    if edit.rejected_form:
        set_form_status(edit.rejected_form, REJECTED)
    if edit.is_non_entity:
        set_form_status("", REJECTED)
    for row in lexicon.entry(source, label) if edit.new_label else ():
        row.label = edit.new_label
    new_rows = [replace(row) for row in lexicon.rows_of(source)]
    return RowDiff(
        [row for row in old_rows if row not in new_rows],
        [row for row in new_rows if row not in old_rows],
    )


def revert_lexicon_edit(lexicon: Lexicon, diff: RowDiff) -> Lexicon:
    """Return `lexicon` with `diff` reverted, or unchanged if its rows were edited since."""

    def get_row_key(row: LexiconRow) -> tuple[str, ...]:
        return row.source, row.label, row.target, row.status

    added_keys = set(map(get_row_key, diff.added_rows))
    if not added_keys <= set(map(get_row_key, lexicon.rows)):
        return lexicon
    remaining_rows = [row for row in lexicon.rows if get_row_key(row) not in added_keys]
    return Lexicon([*remaining_rows, *diff.removed_rows], lexicon.own_headings)


def find_undecided_entries(lexicon: Lexicon) -> Iterator[list[LexiconRow]]:
    """Yield the rows of each entry that has a proposed row, in table order."""
    for rows in lexicon.entries():
        is_non_entity = lexicon.dismisses(rows[0].source, rows[0].proposed_label or rows[0].label)
        if any(row.status == PROPOSED for row in rows) and not is_non_entity:
            yield rows
