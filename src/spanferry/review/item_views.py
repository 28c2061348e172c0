"""Construction of the item views that the review page displays."""

from collections.abc import Sequence

from spanferry.core.records import Alternative, Record, Span
from spanferry.review.corrections import find_orphaned_arguments, resolve_ranges
from spanferry.review.decisions import Decision, group_current_answers, resolve_answers
from spanferry.review.items import ReviewItem, extract_items, get_item_form, is_added_key
from spanferry.review.messages import EventRoleView, ItemView, SpanView
from spanferry.text.tokens import ensure_tokens


def index_items_by_key(record: Record, decisions: Sequence[Decision]) -> dict[str, ReviewItem]:
    """Return the items of `record` and the spans that `decisions` add, by item key."""
    added_items = (
        ReviewItem(decision.item_key, None, Span(*decision.answer.labeled_range))
        for decision in decisions
        if is_added_key(decision.item_key) and decision.answer.labeled_range
    )
    return {item.key: item for item in (*extract_items(record), *added_items)}


def create_item_view(
    pair_key: str,
    item_key: str,
    record: Record,
    decisions: Sequence[Decision],
    is_conflicts_queue: bool,
) -> ItemView | None:
    """Return the view of `item_key` with `decisions` applied, or None if there is no such item."""
    items_by_key, answers_by_key = index_items_by_key(record, decisions), resolve_answers(decisions)
    if item_key not in items_by_key:
        return None
    record_items = extract_items(record)
    ranges_by_key, keys_by_id = (
        resolve_ranges(record_items, answers_by_key),
        {item.id: item.key for item in record_items},
    )

    def create_role_views(item: ReviewItem) -> list[EventRoleView]:
        return [
            EventRoleView(
                role.name,
                event.type,
                event.id,
                [keys_by_id[anchor_id] for anchor_id in event.anchors if anchor_id in keys_by_id],
            )
            for role in item.roles
            for event in [role.event]
        ]

    span_views_by_key = {
        item.key: SpanView(
            item.key,
            get_item_form(record, item),
            labeled_range[2] if labeled_range else item.label,
            item.source_range if record.source else None,
            labeled_range,
            item.key in answers_by_key,
            create_role_views(item),
        )
        for item in sorted(
            items_by_key.values(), key=lambda item: (not item.source, item.reference_span.start)
        )
        for labeled_range in [ranges_by_key.get(item.key)]
    }
    item, span_view = items_by_key[item_key], span_views_by_key.pop(item_key)
    proposed_alternatives = [Alternative(item.span.start, item.span.end, 0)] if item.span else []
    current_range = span_view.labeled_range and span_view.labeled_range[:2]
    return ItemView(
        pair_key,
        record.source.text if record.source else None,
        record.text,
        ensure_tokens(record).tokens,
        record.flags,
        span_view,
        [
            alternative
            for alternative in (*proposed_alternatives, *item.alternatives)
            if (alternative.start, alternative.end) != current_range
        ],
        [
            other_span
            for other_span in span_views_by_key.values()
            if other_span.labeled_range or other_span.source_range
        ],
        group_current_answers(decisions).get(item_key, {}) if is_conflicts_queue else {},
    )


def find_displaced_key(record: Record, decisions: Sequence[Decision]) -> str | None:
    """Return the key of an undecided span that lost its range to an overlapping answer, if any."""
    items, answers = extract_items(record), resolve_answers(decisions)
    ranges_by_key, handled_keys = (
        resolve_ranges(items, answers),
        find_orphaned_arguments(items, answers) | {decision.item_key for decision in decisions},
    )
    return next(
        (
            item.key
            for item in items
            if item.labeled_range and not ranges_by_key[item.key] and item.key not in handled_keys
        ),
        None,
    )
