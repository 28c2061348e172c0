"""Counts of placed and unplaced source spans, by label and by event role."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from msgspec import Struct

from spanferry.core.events import ANCHOR_LABEL
from spanferry.core.records import Event, Record, Span
from spanferry.projection.event_projection import NO_ANCHOR


class PlacementCounts(Struct):
    """The placed and unplaced span counts of one label or role."""

    placed: int = 0
    unplaced: Counter[str] = msgspec.field(default_factory=Counter)  # span counts by reason

    @property
    def span_count(self) -> int:
        """The number of placed and unplaced spans."""
        return self.placed + self.unplaced.total()

    def count_span(self, reason: str | None) -> None:
        """Count one span: as placed if `reason` is None, otherwise as unplaced for `reason`."""
        if reason is None:
            self.placed += 1
        else:
            self.unplaced[reason] += 1


class RoleMention(NamedTuple):
    """One mention in one role of an event."""

    role: str
    reason: str | None  # why it is unplaced; None if it is placed
    source: Span | None  # None if the argument is another event
    target: Span | None


def _iterate_role_references(event: Event) -> Iterator[tuple[str, str]]:
    yield from ((ANCHOR_LABEL, ref) for ref in event.anchors)
    yield from ((argument.role, ref) for argument in event.arguments for ref in argument.refs)


def iterate_role_mentions(record: Record) -> Iterator[RoleMention]:
    """Yield the mentions of the source's events. A span in two events is yielded for each."""
    source = record.source or record
    if not source.events:
        return
    projected_references = {
        (event.id, *reference)
        for event in record.events
        for reference in _iterate_role_references(event)
    }
    reasons_by_span_id = {
        unplaced_span.source.id: unplaced_span.reason for unplaced_span in record.unplaced
    }
    source_spans_by_id, target_spans_by_id = (
        {span.id: span for span in side.spans} for side in (source, record)
    )
    for event in source.events:
        for role, ref in _iterate_role_references(event):
            reason = (
                None
                if (event.id, role, ref) in projected_references
                else reasons_by_span_id.get(ref, NO_ANCHOR)
            )
            yield RoleMention(
                role, reason, source_spans_by_id.get(ref), target_spans_by_id.get(ref)
            )
