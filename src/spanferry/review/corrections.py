"""Application of review decisions to records."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import combinations
from pathlib import Path

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.errors import UsageError
from spanferry.core.events import ARGUMENT_LABEL
from spanferry.core.records import (
    FLAG_DRIFT,
    FLAG_MISALIGNED,
    REASON_ABSENT,
    REASON_REJECTED,
    Range,
    Record,
    Span,
    Unplaced,
    sort_spans,
)
from spanferry.core.validation import normalize_items
from spanferry.evaluation.matching import LabeledRange, get_labeled_range
from spanferry.io.input import PathLike
from spanferry.lexicon.entries import MANUAL_ORIGIN
from spanferry.projection.event_projection import list_candidate_ranges, project_events
from spanferry.review.decisions import (
    BAD_PAIR,
    CONFLICT,
    PLACED,
    Answer,
    resolve_answers,
)
from spanferry.review.index import load_snapshots
from spanferry.review.items import ReviewItem, extract_items, get_event_source, is_added_key
from spanferry.review.snapshots import SnapshotMatcher
from spanferry.review.store import DecisionStore
from spanferry.review.unapplied import (
    UnappliedAnswer,
    find_stale_decisions,
    list_unapplied_answers,
    report_unapplied_answers,
)
from spanferry.text.offsets import find_uncovered_ranges, has_overlap, split_tokens_at_spans

OVERLAP_REASON = "overlap"
CONFLICT_MESSAGE = (
    "spans with conflicting answers, marked as unknown (run `review serve --queue conflicts`)"
)
OVERRIDE_MESSAGE = (
    "spans that were edited in the file, and that a different stored answer overrides"
)

AnswersByKey = Mapping[str, Answer]  # for the spans of one pair, by key


def resolve_ranges(
    items: Sequence[ReviewItem], answers: AnswersByKey
) -> dict[str, LabeledRange | None]:
    """Return each span's range after `answers`, by item key, including added spans.

    A predicted span gets None if it overlaps a reviewer's span and `may_overlap` forbids that.
    """
    source_ranges_by_key = {
        item.key: get_labeled_range(item.source) for item in items if item.source
    }
    decided_ranges = {
        key: answer.labeled_range
        for key, answer in answers.items()
        if answer.verdict != BAD_PAIR
        and (is_added_key(key) or any(key == item.key for item in items))
    }
    labeled_ranges = [item.labeled_range for item in items if item.labeled_range]
    has_nested_spans = any(
        has_overlap(*range_pair) for range_pair in combinations(labeled_ranges, 2)
    )

    event_item_keys = {item.key for item in items if item.roles}

    def may_overlap(first_key: str, second_key: str, is_same_range: bool) -> bool:
        if not is_same_range and (first_key in event_item_keys or second_key in event_item_keys):
            return True  # in a translation, an event span may nest with any other span
        if first_key in source_ranges_by_key and second_key in source_ranges_by_key:
            return has_overlap(source_ranges_by_key[first_key], source_ranges_by_key[second_key])
        return has_nested_spans

    def is_retained(item: ReviewItem, labeled_range: LabeledRange) -> bool:
        return all(
            may_overlap(key, item.key, decided_range[:2] == labeled_range[:2])
            for key, decided_range in decided_ranges.items()
            if decided_range and has_overlap(decided_range, labeled_range)
        )

    predicted_ranges = {
        item.key: item.labeled_range
        if item.labeled_range and is_retained(item, item.labeled_range)
        else None
        for item in reversed(items)
    }
    return predicted_ranges | decided_ranges


def apply_answers(record: Record, answers: AnswersByKey) -> Record:
    """Return `record` with `answers` applied. Each source span is either placed or unplaced."""
    items = extract_items(record)
    ranges_by_key = resolve_ranges(items, answers)
    spans, unplaced, unknown_ranges = [], [], list(record.unknown)
    for item in items:
        answer, labeled_range = answers.get(item.key), ranges_by_key[item.key]
        verdict = answer.verdict if answer and answer.verdict != BAD_PAIR else None
        if labeled_range and verdict == PLACED:
            spans.append(_create_confirmed_span(item, labeled_range))
        elif labeled_range and item.span:
            spans.append(item.span)
        elif item.source:
            reason = verdict or (None if item.span else item.reason) or OVERLAP_REASON
            alternatives = list_candidate_ranges(item.span) if item.span else item.alternatives
            unplaced.append(Unplaced(item.source, reason, alternatives))
        elif item.labeled_range and verdict in (None, CONFLICT):
            unknown_ranges.append(item.labeled_range[:2])
    for key, answer in answers.items():
        if (
            is_added_key(key)
            and answer.labeled_range
            and answer.labeled_range not in map(get_labeled_range, spans)
        ):
            spans.append(Span(*answer.labeled_range, confidence=1, origin=MANUAL_ORIGIN))
    result = replace_spans(record, spans, unplaced)
    result = replace(
        result,
        tokens=split_tokens_at_spans(
            record.tokens, (span for span in result.spans if span.origin == MANUAL_ORIGIN)
        ),
        flags=_compute_flags(record, items, answers),
    )
    if result.missing or any(answer.verdict in (BAD_PAIR, CONFLICT) for answer in answers.values()):
        unknown_ranges = [(0, len(record.text))]
    elif record.missing and not (
        record.source and (record.source.missing or record.source.unknown)
    ):
        # The record's unknown ranges were due only to unplaced spans that are now resolved.
        unknown_ranges = unknown_ranges[len(record.unknown) :]
    unknown = _intersect_ranges(
        sorted(unknown_ranges), find_uncovered_ranges(result.spans, len(record.text))
    )
    return replace(result, unknown=unknown)


def replace_spans(
    record: Record, spans: Iterable[Span], unplaced: Sequence[Unplaced] = ()
) -> Record:
    """Return `record` with `spans` and `unplaced`, and with its events reprojected onto them."""
    without_events = replace(record, spans=sort_spans(spans), unplaced=tuple(unplaced), events=())
    return project_events(without_events, get_event_source(record))


def find_orphaned_arguments(items: Sequence[ReviewItem], answers: AnswersByKey) -> set[str]:
    """Return the keys of arguments whose events' anchors are all absent or rejected."""
    removed_ids = {
        item.id
        for item in items
        if answers.get(item.key) in (Answer(REASON_ABSENT), Answer(REASON_REJECTED))
    }
    return {
        item.key
        for item in items
        if item.roles and item.reference_span.label == ARGUMENT_LABEL
        if all(
            role.event.anchors and removed_ids.issuperset(role.event.anchors) for role in item.roles
        )
    }


def _create_confirmed_span(item: ReviewItem, labeled_range: LabeledRange) -> Span:
    meta = item.span.meta if item.span else None
    return Span(*labeled_range, item.id, 1, MANUAL_ORIGIN, item.source, meta=meta)


def _compute_flags(
    record: Record, items: Sequence[ReviewItem], answers: AnswersByKey
) -> tuple[str, ...]:
    if Answer(BAD_PAIR) in answers.values():
        return tuple(dict.fromkeys([BAD_PAIR, *record.flags]))
    # The pair counts as verified if every span is answered and at least one is placed.
    orphaned_keys = find_orphaned_arguments(items, answers)
    item_answers = [answers.get(item.key) for item in items if item.key not in orphaned_keys]
    is_verified = all(item_answers) and any(
        answer and answer.labeled_range for answer in item_answers
    )
    return tuple(
        flag for flag in record.flags if not (is_verified and flag in (FLAG_MISALIGNED, FLAG_DRIFT))
    )


def _intersect_ranges(
    first_ranges: Iterable[Range], second_ranges: Sequence[Range]
) -> tuple[Range, ...]:
    intersections = (
        (max(first_start, second_start), min(first_end, second_end))
        for first_start, first_end in first_ranges
        for second_start, second_end in second_ranges
    )
    return tuple(dict.fromkeys((start, end) for start, end in intersections if start < end))


class DecisionApplier:
    """A callable that applies decisions to a stream of records and counts the outcomes."""

    def __init__(
        self, store: DecisionStore, notes: Diagnostics, reviewer: str | None = None
    ) -> None:
        self.decisions_by_pair, self._notes = store.read_decisions_by_pair(reviewer), notes
        self._snapshots = load_snapshots(store)
        self._matcher = SnapshotMatcher(self._snapshots, store.read_answered_pair_keys(), notes)
        self.counts_by_outcome = dict.fromkeys(["confirmed", "corrected", "added"], 0)
        self.unapplied: list[UnappliedAnswer] = []
        self.has_sources = False  # whether any record so far has a source

    def match_records(self, records: Iterable[Record]) -> Iterator[tuple[str, Record]]:
        """Yield each pair key and record. When `records` ends, set and report `unapplied`."""
        item_keys_by_pair: dict[str, set[str]] = {}
        for record_number, file_record in enumerate(records, 1):
            pair_key, record = self._matcher.match_record(file_record, record_number)
            self.has_sources |= record.source is not None
            if pair_key in self.decisions_by_pair:
                item_keys_by_pair.setdefault(pair_key, set()).update(
                    item.key for item in extract_items(record)
                )
            yield pair_key, record
        stale_decisions = (
            decision
            for pair_key, decisions in self.decisions_by_pair.items()
            for decision in find_stale_decisions(decisions, item_keys_by_pair.get(pair_key))
        )
        self.unapplied = list_unapplied_answers(
            stale_decisions, self._snapshots, self._matcher.record_numbers
        )
        report_unapplied_answers(self.unapplied, self._notes)

    def __call__(self, records: Iterable[Record]) -> Iterator[Record]:
        """Yield each record with its decisions applied, and then report the stale decisions."""
        for record_number, (pair_key, record) in enumerate(self.match_records(records), 1):
            if pair_key in self.decisions_by_pair:
                items = extract_items(record)
                ranges_by_key = {item.key: item.labeled_range for item in items}
                resolved_answers = resolve_answers(self.decisions_by_pair[pair_key]).items()
                # A "bad_pair" verdict still applies if a reprojection changed the pair's spans.
                answers = {
                    key: answer
                    for key, answer in resolved_answers
                    if key in ranges_by_key or is_added_key(key) or answer.verdict == BAD_PAIR
                }
                self._count_outcomes(answers, ranges_by_key)
                override_count = sum(
                    _is_edit_overridden(answers.get(item.key), item) for item in items
                )
                self._notes.increment_counter(
                    OVERRIDE_MESSAGE, override_count, f"record {record_number:,}"
                )
                record = apply_answers(record, answers) if answers else record
            yield record

    def _count_outcomes(
        self, answers: AnswersByKey, ranges_by_key: Mapping[str, LabeledRange | None]
    ) -> None:
        for key, answer in answers.items():
            outcome = answer.verdict
            if outcome == PLACED:
                is_unchanged = answer.labeled_range == ranges_by_key.get(key)
                outcome = (
                    "added" if is_added_key(key) else "confirmed" if is_unchanged else "corrected"
                )
            self.counts_by_outcome[outcome] = self.counts_by_outcome.get(outcome, 0) + 1
            self._notes.increment_counter(CONFLICT_MESSAGE, outcome == CONFLICT)


def _is_edit_overridden(answer: Answer | None, item: ReviewItem) -> bool:
    """Return whether `answer` changes a span that a person has set or deleted in the file."""
    is_edited = (
        item.span.origin == MANUAL_ORIGIN
        if item.span
        else item.reason in (REASON_REJECTED, REASON_ABSENT)
    )
    return (
        answer is not None
        and is_edited
        and answer.verdict != BAD_PAIR
        and answer.labeled_range != item.labeled_range
    )


def apply_decisions(
    records: Record | Iterable[Record], store: PathLike, notes: Diagnostics | None = None
) -> Iterator[Record]:
    """Return an iterator over `records` with the decisions in `store` applied.

    If `store` does not exist, the records are unchanged. After the iterator is exhausted, `notes`
    reports the stale decisions and the unresolved conflicts.
    """
    if isinstance(records, str | Path):
        raise UsageError(
            f"`records` must be Record objects; pass spanferry.read({str(records)!r}).",
            code="invalid_type",
        )
    stream = normalize_items(records)
    if not Path(store).exists():
        return iter(stream)
    with closing(DecisionStore(store)) as decision_store:
        return DecisionApplier(decision_store, notes or Diagnostics())(stream)
