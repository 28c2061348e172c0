"""Detection of the user's edits to a table since it was saved, and the row updates they imply."""

from collections.abc import Sequence
from functools import lru_cache
from zlib import crc32

from spanferry.lexicon.entries import (
    ADDED_ORIGIN,
    APPROVED,
    MANUAL_ORIGIN,
    PROPOSED,
    REJECTED,
    LexiconRow,
)
from spanferry.lexicon.normalization import get_source_key
from spanferry.text.normalization import normalize_nfc


def _compute_checksum(cell: str) -> str:
    return f"{crc32(normalize_nfc(cell).encode()):08x}"


_get_label_checksum = lru_cache(_compute_checksum)


def compute_row_checksum(row: LexiconRow) -> str:
    """Return the "saved as" cell: label and target checksums, and the status initial.

    The brackets prevent a spreadsheet from parsing the cell as a number.
    """
    target_checksum = _compute_checksum(row.target.strip())
    return f"[{_get_label_checksum(row.label)} {target_checksum} {row.status[0]}]"


def apply_table_edits(
    rows: Sequence[LexiconRow], checksum_cells: Sequence[str], status_cells: Sequence[str]
) -> bool:
    """Update `rows` in place for the user's edits, and return whether a saved row was edited.

    `checksum_cells` and `status_cells` are the rows' raw "saved as" and "status" cells.
    """
    saved_checksums = [cell.strip("[]").split() for cell in checksum_cells]
    _normalize_label_case(rows, saved_checksums)
    new_labels_by_entry, is_edited = {}, False
    for row, checksums, status_cell in zip(rows, saved_checksums, status_cells, strict=True):
        if len(checksums) == 3:
            label_checksum, target_checksum, status_initial = checksums
            is_edited |= status_initial != row.status[0]
            if target_checksum != _compute_checksum(row.target.strip()):
                is_edited = True
                _apply_target_edit(
                    row, is_newly_rejected=row.status == REJECTED and status_initial != REJECTED[0]
                )
            if label_checksum != _get_label_checksum(row.label):
                new_labels_by_entry[get_source_key(row.source), label_checksum] = row.label
        elif not row.proposed_label:
            row.proposed_label, row.proposed_target, row.origin = (
                row.label,
                row.target,
                ADDED_ORIGIN,
            )
            row.status = APPROVED if row.target and not status_cell else row.status
        elif row.target != row.proposed_target and row.status == PROPOSED:
            _apply_target_edit(row, is_newly_rejected=False)
    for row, checksums in zip(rows, saved_checksums, strict=True) if new_labels_by_entry else ():
        if checksums and checksums[0] == _get_label_checksum(row.label):
            row.label = new_labels_by_entry.get(
                (get_source_key(row.source), checksums[0]), row.label
            )
    return is_edited or bool(new_labels_by_entry)


def _apply_target_edit(row: LexiconRow, *, is_newly_rejected: bool) -> None:
    """Reset the old form's unlabelled counts, and approve the new form unless it is rejected."""
    row.unlabelled = row.unlabelled_with_capital = 0
    if row.target and not is_newly_rejected:
        row.status = APPROVED
        row.origin = row.origin if row.is_user_supplied else MANUAL_ORIGIN


def _normalize_label_case(rows: Sequence[LexiconRow], saved_checksums: Sequence[list[str]]) -> None:
    """Change the case of a newly typed label to that of an existing one: "per" becomes "PER"."""
    proposed_labels = sorted({row.proposed_label for row in rows})
    labels = [*proposed_labels, *sorted({row.label for row in rows})]
    canonical_labels = {label.lower(): label for label in reversed(labels)}
    for row, checksums in zip(rows, saved_checksums, strict=True):
        if row.label not in proposed_labels and checksums[:1] != [_get_label_checksum(row.label)]:
            row.label = canonical_labels[row.label.lower()]
