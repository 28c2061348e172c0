"""Review items: the spans of a sentence pair, keyed by content rather than file position."""

import hashlib
from collections.abc import Sequence

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.records import (
    FLAG_EMPTY,
    FLAG_MISALIGNED,
    REASON_ABSENT,
    REASON_NO_WORDS,
    REASON_REJECTED,
    Alternative,
    Range,
    Record,
    Span,
)
from spanferry.evaluation.matching import LabeledRange, get_labeled_range
from spanferry.evaluation.roles import SpanRole, get_span_roles
from spanferry.lexicon.entries import MANUAL_ORIGIN, get_source_form
from spanferry.projection.event_projection import NO_ANCHOR, restore_argument_span

_ADDED_KEY_PREFIX = "added"
# Spans with these reasons cannot be placed, or were already marked rejected or absent.
_UNREVIEWABLE_REASONS = frozenset(
    {FLAG_EMPTY, FLAG_MISALIGNED, REASON_NO_WORDS, REASON_REJECTED, REASON_ABSENT}
)
_DEFAULT_CONFIDENCE = 0.5  # used if `Span.confidence` is None


class ReviewItem(Struct, frozen=True):
    """A source span and its target span, if placed. A tagger's prediction has no source span.

    An argument whose anchor is unplaced has both a `reason` and a provisional `span`.
    """

    key: str
    source: Span | None
    span: Span | None
    alternatives: tuple[Alternative, ...] = ()
    reason: str | None = None  # why it is unplaced
    roles: Sequence[SpanRole] = ()
    event_probability: float = 1  # the probability that one of its events is in the translation

    @property
    def reference_span(self) -> Span:
        """The source span, or else the target span."""
        span = self.source or self.span
        assert span is not None
        return span

    @property
    def id(self) -> str | None:
        """The span ID by which events refer to the item."""
        return (self.span or self.reference_span).id

    @property
    def label(self) -> str:
        """The current label."""
        return (self.span or self.reference_span).label

    @property
    def labeled_range(self) -> LabeledRange | None:
        """The target range and label in the projected file, or None if unplaced."""
        return get_labeled_range(self.span) if self.span else None

    @property
    def categories(self) -> list[str]:
        """The reporting categories: the item's event roles, or else its original label."""
        return [*dict.fromkeys(role.name for role in self.roles)] or [self.reference_span.label]

    @property
    def source_range(self) -> Range | None:
        """The character range in the source text, or None without a source span."""
        return (self.source.start, self.source.end) if self.source else None

    @property
    def is_reviewable(self) -> bool:
        """Whether the item may appear in a queue."""
        return self.reason not in _UNREVIEWABLE_REASONS

    @property
    def error_probability(self) -> float:
        """The estimated probability that a reviewer would change the item."""
        entity_probability = (
            1 if self.reference_span is self.span else _get_confidence(self.reference_span, 1)
        )
        if self.span is None:
            return entity_probability * min(
                1, sum(alternative.confidence for alternative in self.alternatives)
            )
        if self.span.origin == MANUAL_ORIGIN:
            return 0
        return self.event_probability * (
            1 - entity_probability * _get_confidence(self.span, _DEFAULT_CONFIDENCE)
        )


def _get_confidence(span: Span, default: float) -> float:
    return default if span.confidence is None else min(1, max(0, span.confidence))


def compute_pair_key(record: Record) -> str:
    """Return a hash of the source and target texts, independent of position and spans."""
    texts = msgspec.msgpack.encode((record.source and record.source.text, record.text))
    return hashlib.blake2b(texts, digest_size=12).hexdigest()


def _format_item_key(side: str, span: Span) -> str:
    return f"{side}:{span.start}-{span.end}:{span.label}"


def format_added_key(labeled_range: LabeledRange) -> str:
    """Return the item key for a span that a reviewer adds."""
    return f"{_ADDED_KEY_PREFIX}:{labeled_range[0]}-{labeled_range[1]}"


def is_added_key(key: str) -> bool:
    """Return whether `key` identifies a span that a reviewer added."""
    return key.startswith(f"{_ADDED_KEY_PREFIX}:")


def is_source_key(key: str) -> bool:
    """Return whether `key` identifies a span by its source span."""
    return key.startswith("source:")


def get_event_source(record: Record) -> Record:
    """Return `record.source` if it has events and the span IDs match; otherwise `record`.

    The source also has the events whose anchors are unplaced in `record`.
    """
    has_source_ids = all(span.id == (span.source and span.source.id) for span in record.spans)
    return record.source if record.source and record.source.events and has_source_ids else record


def extract_items(record: Record) -> list[ReviewItem]:
    """Return the items for the placed spans of `record`, followed by the unplaced ones."""
    items = [
        ReviewItem(
            _format_item_key("source" if span.source else "target", span.source or span),
            span.source,
            span,
            span.alternatives,
        )
        for span in record.spans
    ]
    for unplaced in record.unplaced:
        restored_span = restore_argument_span(
            unplaced,
            next((span.origin for span in record.spans if span.origin != MANUAL_ORIGIN), None),
        )
        alternatives = (restored_span or unplaced).alternatives
        items.append(
            ReviewItem(
                _format_item_key("source", unplaced.source),
                unplaced.source,
                restored_span,
                alternatives,
                unplaced.reason,
            )
        )
    roles_by_id = get_span_roles(get_event_source(record))
    return _attach_event_roles(items, roles_by_id) if roles_by_id else items


def _attach_event_roles(
    items: Sequence[ReviewItem], roles_by_id: dict[str | None, list[SpanRole]]
) -> list[ReviewItem]:
    # An unplaced anchor's error probability is the probability that a reviewer places it.
    error_probabilities_by_id = {item.id: item.error_probability for item in items}

    def attach_roles(item: ReviewItem) -> ReviewItem:
        item_roles = roles_by_id.get(item.id, [])
        anchor_probabilities = (
            error_probabilities_by_id.get(anchor_id, 0)
            for role in item_roles
            for anchor_id in role.event.anchors
        )
        event_probability = max(anchor_probabilities, default=1) if item.reason == NO_ANCHOR else 1
        return replace(item, roles=item_roles, event_probability=event_probability)

    return [*map(attach_roles, items)]


def get_target_form(record: Record, labeled_range: LabeledRange | None) -> str:
    """Return the whitespace-normalised target text in `labeled_range`, or "" if it is None."""
    return (
        " ".join(record.text[labeled_range[0] : labeled_range[1]].split()) if labeled_range else ""
    )


def get_item_form(record: Record, item: ReviewItem) -> str:
    """Return the item's source form, or its target form if it has no source."""
    if item.source and record.source:
        return get_source_form(record.source, item.source)
    return get_target_form(record, item.labeled_range)
