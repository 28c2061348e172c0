"""Projection of events: an event is projected if its anchor span is placed."""

from collections.abc import Collection

from msgspec.structs import replace

from spanferry.core.events import ARGUMENT_LABEL, list_event_references, prune_events
from spanferry.core.records import (
    REASON_ABSENT,
    REASON_REJECTED,
    Alternative,
    Event,
    Record,
    Span,
    Unplaced,
)

NO_ANCHOR = "no_anchor"


def find_unplaced_events(record: Record) -> list[Event]:
    """Return the events of `record.source` that `record` lacks."""
    projected_ids = {event.id for event in record.events}
    source_events = record.source.events if record.source else ()
    return [event for event in source_events if event.id not in projected_ids]


def project_events(record: Record, source_record: Record | None = None) -> Record:
    """Return `record` with the events of `original` (default: its source) whose spans are placed.

    An event with no placed anchor is dropped, and spans that were only its arguments become
    unplaced. Each keeps its range as its first alternative, for `restore_argument_span`.
    """
    source_record = source_record or record.source
    if not (source_record and source_record.events):
        return record
    placed_ids = {span.id for span in record.spans}
    candidate_events = (
        event
        for event in source_record.events
        if not placed_ids.isdisjoint(list_event_references(event))
    )
    projected_events = prune_events(record, record.spans, candidate_events).events
    reasons_by_span_id = _find_orphaned_arguments(
        record,
        source_record,
        {span_id for event in projected_events for span_id in list_event_references(event)},
    )
    orphaned_arguments = [
        Unplaced(span.source, reasons_by_span_id[span.id], list_candidate_ranges(span))
        for span in record.spans
        if span.source and span.id in reasons_by_span_id
    ]
    unplaced = [
        replace(unplaced_span, reason=REASON_REJECTED)
        if reasons_by_span_id.get(unplaced_span.source.id) == REASON_REJECTED
        else unplaced_span
        for unplaced_span in record.unplaced
    ]
    return replace(
        record,
        spans=tuple(span for span in record.spans if span.id not in reasons_by_span_id),
        unplaced=(*unplaced, *orphaned_arguments),
        events=projected_events,
    )


def _find_orphaned_arguments(
    record: Record, source_record: Record, referenced_ids: Collection[str]
) -> dict[str | None, str]:
    """Return the unplaced reason, by span ID, of each argument that no projected event refers to.

    Only spans labelled ARGUMENT_LABEL are included: an entity span is valid without its event.
    """
    resolved_ids = {
        unplaced_span.source.id
        for unplaced_span in record.unplaced
        if unplaced_span.reason in (REASON_REJECTED, REASON_ABSENT)
    }
    argument_ids = {span.id for span in source_record.spans if span.label == ARGUMENT_LABEL}
    reasons_by_span_id: dict[str | None, str] = {}
    for event in source_record.events:
        for span_id in list_event_references(event) if event.anchors else ():
            if (
                span_id in argument_ids
                and span_id not in referenced_ids
                and reasons_by_span_id.get(span_id) != NO_ANCHOR
            ):
                reasons_by_span_id[span_id] = (
                    REASON_REJECTED if resolved_ids.issuperset(event.anchors) else NO_ANCHOR
                )
    return reasons_by_span_id


def list_candidate_ranges(span: Span) -> tuple[Alternative, ...]:
    """Return the range of `span`, followed by its alternatives."""
    return Alternative(span.start, span.end, span.confidence or 0.0), *span.alternatives


def restore_argument_span(unplaced_span: Unplaced, origin: str | None) -> Span | None:
    """Return the argument's span if it is unplaced with the reason NO_ANCHOR; otherwise None."""
    if unplaced_span.reason != NO_ANCHOR or not unplaced_span.alternatives:
        return None
    source, best_candidate, alternatives = (
        unplaced_span.source,
        unplaced_span.alternatives[0],
        unplaced_span.alternatives[1:],
    )
    return Span(
        best_candidate.start,
        best_candidate.end,
        source.label,
        source.id,
        best_candidate.confidence,
        origin,
        source,
        alternatives,
    )
