"""Matching records to the snapshots of answered records in the review database.

A decision is keyed by the source text and the untokenised target text. A CoNLL file without its
sidecar has neither, so its records are matched to the snapshots by tokens and spans.
"""

import re
from collections import defaultdict
from collections.abc import Container, Mapping
from itertools import accumulate

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.evaluation.matching import LabeledRange
from spanferry.review.items import compute_pair_key
from spanferry.text.offsets import find_uncovered_ranges

RESTORED_MESSAGE = (
    "records restored from the review database, because their source or spacing differs in the file"
)


class SnapshotMatcher:
    """Replaces a record by its snapshot if they differ only in source presence or spacing."""

    def __init__(
        self, snapshots: Mapping[str, Record], decided_pair_keys: Container[str], notes: Diagnostics
    ) -> None:
        self._decided_pair_keys, self._notes = decided_pair_keys, notes
        self._snapshots_by_text: defaultdict[str, dict[str, Record]] = defaultdict(dict)
        for pair_key, snapshot in snapshots.items():
            self._snapshots_by_text[_remove_whitespace(snapshot.text)][pair_key] = snapshot
        # For each pair with decisions, the 1-based number of a record with its target text.
        self.record_numbers: dict[str, int] = {}

    def match_record(self, record: Record, record_number: int) -> tuple[str, Record]:
        """Return the pair key and the record to which that pair's decisions apply."""
        pair_key = compute_pair_key(record)
        if pair_key in self._decided_pair_keys:
            self.record_numbers[pair_key] = record_number
            return pair_key, record
        candidates_by_key = (
            self._snapshots_by_text.get(_remove_whitespace(record.text), {})
            if self._snapshots_by_text
            else {}
        )
        for candidate_key in candidates_by_key:
            self.record_numbers.setdefault(candidate_key, record_number)
        matching_keys = [
            key for key, snapshot in candidates_by_key.items() if _is_equivalent(record, snapshot)
        ]
        if len(matching_keys) != 1:
            return pair_key, record
        self._notes.increment_counter(RESTORED_MESSAGE, location=f"record {record_number:,}")
        snapshot = candidates_by_key[matching_keys[0]]
        if snapshot.complete and not record.complete:
            unknown_ranges = find_uncovered_ranges(snapshot.spans, len(snapshot.text))
            snapshot = replace(snapshot, unknown=unknown_ranges, flags=record.flags)
        return matching_keys[0], replace(snapshot, id=record.id, doc=record.doc, meta=record.meta)


def _remove_whitespace(text: str) -> str:
    return "".join(text.split())


def _is_equivalent(record: Record, snapshot: Record) -> bool:
    """Return whether `record` equals `snapshot`, apart from a missing source or token spacing."""
    if record.source and snapshot.source:
        return False
    if record.text != snapshot.text and not any(
        candidate.text == " ".join(candidate.words) for candidate in (record, snapshot)
    ):
        return False
    spans, boundaries = _compute_spans_and_boundaries(record)
    snapshot_spans, snapshot_boundaries = _compute_spans_and_boundaries(snapshot)
    are_both_tokenized = record.tokens and snapshot.tokens
    return spans == snapshot_spans and (not are_both_tokenized or boundaries == snapshot_boundaries)


def _compute_spans_and_boundaries(record: Record) -> tuple[set[LabeledRange], set[int]]:
    """Return the spans and the token boundaries, in offsets that do not count whitespace."""
    offsets = [0, *accumulate(int(not character.isspace()) for character in record.text)]
    spans = {
        # A CoNLL tag has underscores for the whitespace in its label.
        (offsets[span.start], offsets[span.end], re.sub(r"\s", "_", span.label))
        for span in record.spans
    }
    boundaries = {offsets[offset] for token in record.tokens for offset in token}
    return spans, boundaries.union(*(span[:2] for span in spans))
