"""Conventions of event records, and functions that add, prune and resolve events."""

from collections.abc import Collection, Iterable, Sequence
from itertools import count, islice
from typing import Any, NamedTuple

from msgspec.structs import replace

from spanferry.core.records import Argument, Event, Range, Record, Span, get_span_range, sort_spans

# The labels of spans that exist only as part of an event.
ANCHOR_LABEL, ARGUMENT_LABEL = "anchor", "argument"
EVENT_LABELS = frozenset({ANCHOR_LABEL, ARGUMENT_LABEL})
AGENT_ROLE, PATIENT_ROLE = "agent", "patient"


class EventSpec(NamedTuple):
    """An event whose anchor and arguments are spans that have no ids yet.

    An argument span labelled "anchor" refers to the event whose anchor has the same range.
    """

    type: str
    anchor: Span
    arguments: Sequence[tuple[str, Span]]  # (role, span) pairs
    meta: dict[str, Any] | None = None


def deduplicate_spans(
    spans: Iterable[Span], used_ids: Collection[str | None] = ()
) -> dict[Range, Span]:
    """Return one span per range, with an id not in `used_ids`. Anchors take precedence."""
    span_by_range: dict[Range, Span] = {}
    for span in sorted(spans, key=lambda span: span.label != ANCHOR_LABEL):
        span_by_range.setdefault(get_span_range(span), span)
    unused_ids = (span_id for id_number in count(1) if (span_id := f"T{id_number}") not in used_ids)
    return {
        get_span_range(span): replace(span, id=next(unused_ids))
        for span in sort_spans(span_by_range.values())
    }


def add_events(record: Record, event_specs: Sequence[EventSpec]) -> Record:
    """Return `record` with the events in `event_specs` added.

    Mentions with the same range become one span, and existing spans are reused.
    """
    if not event_specs:
        return record
    used_ids = {span.id for span in record.spans} | {event.id for event in record.events}
    required_spans = [spec.anchor for spec in event_specs]
    required_spans += [
        replace(span, label=ARGUMENT_LABEL) for spec in event_specs for _, span in spec.arguments
    ]
    spans, span_by_range = list(record.spans), deduplicate_spans(required_spans, used_ids)
    for index, span in enumerate(record.spans):
        if (new_span := span_by_range.get(get_span_range(span))) and new_span.id not in used_ids:
            label = new_span.label if span.label == ARGUMENT_LABEL else span.label
            spans[index] = span_by_range[get_span_range(span)] = replace(
                span, id=span.id or new_span.id, label=label
            )
            used_ids.add(spans[index].id)
    spans += [span for span in span_by_range.values() if span.id not in used_ids]
    event_ids = list(
        islice(
            (event_id for id_number in count(1) if (event_id := f"E{id_number}") not in used_ids),
            len(event_specs),
        )
    )
    event_id_by_anchor = {
        get_span_range(spec.anchor): event_id
        for spec, event_id in zip(event_specs, event_ids, strict=True)
    }

    def create_argument(role: str, span: Span) -> Argument:
        nested_event_id = (
            event_id_by_anchor.get(get_span_range(span)) if span.label == ANCHOR_LABEL else None
        )
        return Argument(role, (nested_event_id or str(span_by_range[get_span_range(span)].id),))

    events = [
        Event(
            event_id,
            spec.type,
            (str(span_by_range[get_span_range(spec.anchor)].id),),
            tuple(dict.fromkeys(create_argument(role, span) for role, span in spec.arguments)),
            spec.meta,
        )
        for spec, event_id in zip(event_specs, event_ids, strict=True)
    ]
    return replace(record, spans=sort_spans(spans), events=(*record.events, *events))


def prune_events(record: Record, spans: Sequence[Span], events: Iterable[Event]) -> Record:
    """Return `record` with only `spans` and `events`, dropping events that lose every anchor."""
    valid_ids = {span.id for span in spans}
    kept_events = [
        event for event in events if not event.anchors or not valid_ids.isdisjoint(event.anchors)
    ]
    valid_ids |= {event.id for event in kept_events}
    pruned_events = tuple(filter_event_references(event, valid_ids) for event in kept_events)
    return replace(record, spans=tuple(spans), events=pruned_events)


def filter_event_references(event: Event, valid_ids: Collection[str | None]) -> Event:
    """Return `event` without references that are not in `valid_ids`."""
    arguments = (
        Argument(argument.role, tuple(ref for ref in argument.refs if ref in valid_ids))
        for argument in event.arguments
    )
    return replace(
        event,
        anchors=tuple(ref for ref in event.anchors if ref in valid_ids),
        arguments=tuple(argument for argument in arguments if argument.refs),
    )


class MentionResolver:
    """A lookup from a record's event references to spans. An event id maps to its anchors."""

    def __init__(self, record: Record) -> None:
        spans_by_span_id = {span.id: (span,) for span in record.spans}
        self._spans_by_id: dict[str | None, tuple[Span, ...]] = {
            event.id: tuple(span for ref in event.anchors for span in spans_by_span_id.get(ref, ()))
            for event in record.events
        }
        self._spans_by_id.update(spans_by_span_id)

    def __call__(self, refs: Iterable[str]) -> list[Span]:
        """Return the spans that the ids in `refs` refer to."""
        return [span for ref in refs for span in self._spans_by_id[ref]]


def list_event_references(event: Event) -> list[str]:
    """Return the ids of the anchors and arguments of `event`."""
    return [*event.anchors, *(ref for argument in event.arguments for ref in argument.refs)]


def has_entity_labels(record: Record) -> bool:
    """Return whether any span has a label other than "anchor" or "argument"."""
    return any(span.label not in EVENT_LABELS for span in record.spans)
