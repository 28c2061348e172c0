"""The roles of spans in a record's events."""

from collections import defaultdict
from collections.abc import Collection

from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.events import ANCHOR_LABEL, MentionResolver
from spanferry.core.records import Event, Record, Span


class SpanRole(Struct, frozen=True):
    """The role of a span in `event`: "anchor", or an argument role."""

    name: str
    event: Event


def get_span_roles(record: Record) -> dict[str | None, list[SpanRole]]:
    """Return the roles by span id. If an argument is an event, its anchor gets the role."""
    if not record.events:
        return {}
    roles_by_span_id, resolve_mentions = defaultdict(list), MentionResolver(record)
    for event in record.events:
        for span in resolve_mentions(event.anchors):
            roles_by_span_id[span.id].append(SpanRole(ANCHOR_LABEL, event))
    for event in record.events:
        for argument in event.arguments:
            for span in resolve_mentions(argument.refs):
                roles_by_span_id[span.id].append(SpanRole(argument.role, event))
    return dict(roles_by_span_id)


def relabel_spans_by_role(record: Record, labels: Collection[str] | None = None) -> Record:
    """Return `record` without events, with each event span replaced by one span per role.

    If `labels` is not None, spans with other labels keep their label.
    """
    if not (roles_by_span_id := get_span_roles(record)):
        return record
    spans: list[Span] = []
    for span in record.spans:
        if span.id in roles_by_span_id and (labels is None or span.label in labels):
            spans += (Span(span.start, span.end, role.name) for role in roles_by_span_id[span.id])
        else:
            spans.append(Span(span.start, span.end, span.label))
    return replace(record, spans=tuple(dict.fromkeys(spans)), events=())
