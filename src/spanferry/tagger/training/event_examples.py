"""Training examples for event extraction: anchor tags, and argument tags for each anchor."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.events import (
    EVENT_LABELS,
    MentionResolver,
    has_entity_labels,
    list_event_references,
)
from spanferry.core.records import Event, Range, Record, Span, get_span_range
from spanferry.tagger.anchor_queries import WINDOW_RADIUS_WORDS, get_anchor_window
from spanferry.tagger.base import remove_blank_tokens
from spanferry.tagger.training.examples import (
    ArgumentFrame,
    PartialTags,
    TaggerExample,
    encode_partial_tags,
)
from spanferry.text.offsets import get_char_range, get_token_range
from spanferry.text.tag_schemes import OUTSIDE_TAG
from spanferry.text.tokens import ensure_tokens


def create_event_examples(
    records: Sequence[Record], scheme: str, diagnostics: Diagnostics
) -> list[TaggerExample]:
    """Return an example for each record that has at least one known anchor or entity tag."""
    examples, has_entities = [], any(map(has_entity_labels, records))
    for record in records:
        example = _EventExampleBuilder(
            record, scheme, record_diagnostics := Diagnostics()
        ).build_example(has_entities)
        if any(example.anchor_tags) or (has_entities and any(example.tags)):
            examples.append(example)
            diagnostics.merge_entries(record_diagnostics.get_entries())
        else:
            diagnostics.increment_counter("records skipped because no word has a known label")
    return examples


def collect_nesting_roles(records: Iterable[Record]) -> set[str]:
    """Return the roles in which one event is an argument of another, in any of `records`."""
    return {
        argument.role
        for record in records
        for event in record.events
        for argument in event.arguments
        if any(other_event.id in argument.refs for other_event in record.events)
    }


class _EventExampleBuilder:
    """The builder of one record's training example.

    A projected record lists its unplaced spans. An unplaced anchor masks the unlabelled words in
    the anchor tags, and an unplaced argument masks them in the role tags of its event. For other
    records, the `unknown` ranges are masked in both the anchor tags and the role tags.
    """

    def __init__(self, record: Record, scheme: str, diagnostics: Diagnostics) -> None:
        self._record, self._scheme, self._diagnostics = record, scheme, diagnostics
        self._tokenized_record = remove_blank_tokens(ensure_tokens(record))
        self._resolve_mentions = MentionResolver(record)
        self._whole_text_ranges = ((0, len(record.text)),)
        source, unplaced_source_ids = (
            record.source,
            {unplaced.source.id for unplaced in record.missing},
        )
        self._unknown_ranges = record.unknown or (
            self._whole_text_ranges if unplaced_source_ids else ()
        )
        self._has_unplaced_anchor, self._incomplete_event_ids = False, set[str]()
        if unplaced_source_ids and source and source.events and not source.unknown:
            self._unknown_ranges = ()
            unplaced_event_ids = {
                event.id
                for event in source.events
                if event.anchors and unplaced_source_ids.issuperset(event.anchors)
            }
            diagnostics.increment_counter(
                "unplaced events, whose anchor may be any unlabelled word", len(unplaced_event_ids)
            )
            self._has_unplaced_anchor = any(
                not unplaced_source_ids.isdisjoint(event.anchors) for event in source.events
            )
            unplaced_source_ids |= unplaced_event_ids
            self._incomplete_event_ids = {
                event.id
                for event in source.events
                if not unplaced_source_ids.isdisjoint(
                    list_event_references(replace(event, anchors=()))
                )
            }

    def build_example(self, has_entities: bool) -> TaggerExample:
        """Return the entity, anchor and role tags. Without `has_entities`, entity tags are "O"."""
        record, diagnostics, words = (
            self._record,
            self._diagnostics,
            tuple(self._tokenized_record.words),
        )
        entity_tags: PartialTags = (OUTSIDE_TAG,) * len(words)
        if has_entities:
            entity_spans = tuple(span for span in record.spans if span.label not in EVENT_LABELS)
            entity_tags = encode_partial_tags(
                replace(record, spans=entity_spans, events=()),
                self._tokenized_record,
                self._scheme,
                diagnostics,
            )
        # An anchor has one tag sequence, so events with the same anchor and type are merged.
        events_by_anchor: dict[tuple[Range, str], list[Event]] = defaultdict(list)
        masked_mentions: list[Span] = []
        for event in record.events:
            anchor_spans = self._resolve_mentions(event.anchors)
            word_range = (
                get_token_range(self._tokenized_record.tokens, *get_span_range(anchor_spans[0]))
                if anchor_spans
                else (0, 0)
            )
            if word_range[0] < word_range[1]:
                events_by_anchor[word_range, event.type].append(event)
                masked_mentions += anchor_spans[1:]
            else:
                diagnostics.increment_counter("events skipped because they have no anchor word")
        merged_count = sum(len(events) - 1 for events in events_by_anchor.values())
        diagnostics.increment_counter(
            "events merged with another of the same anchor and type", merged_count
        )
        typed_anchor_spans = [
            Span(*get_char_range(self._tokenized_record.tokens, *word_range), event_type)
            for word_range, event_type in events_by_anchor
        ]
        anchor_tags = self._encode_tags(
            typed_anchor_spans, masked_mentions, self._has_unplaced_anchor
        )
        diagnostics.increment_counter(
            "words that may be anchors, masked in the loss", anchor_tags.count(None)
        )
        frames = [
            self._build_frame(*word_range, event_type, events)
            for (word_range, event_type), events in events_by_anchor.items()
        ]
        return TaggerExample(
            words, entity_tags, anchor_tags, tuple(frame for frame in frames if any(frame.tags))
        )

    def _build_frame(
        self, anchor_start: int, anchor_stop: int, event_type: str, events: Sequence[Event]
    ) -> ArgumentFrame:
        """Return an anchor's role tags: each argument's nearest mention, with the others masked."""
        tokens, diagnostics = self._tokenized_record.tokens, self._diagnostics
        anchor_char_range = get_char_range(tokens, anchor_start, anchor_stop)
        window_start, window_stop = get_anchor_window(anchor_start, anchor_stop, len(tokens))
        window_char_range = get_char_range(tokens, window_start, window_stop)
        role_spans: dict[Span, None] = {}
        masked_mentions: list[Span] = []
        for argument in (argument for event in events for argument in event.arguments):
            mentions = self._resolve_mentions(argument.refs)
            masked_mentions += mentions
            window_mentions = [
                span
                for span in mentions
                if window_char_range[0] <= span.start and span.end <= window_char_range[1]
            ]
            if window_mentions:
                nearest_mention = min(
                    window_mentions,
                    key=lambda span: max(
                        span.start - anchor_char_range[1], anchor_char_range[0] - span.end
                    ),
                )
                role_spans[Span(nearest_mention.start, nearest_mention.end, argument.role)] = None
            elif mentions:
                diagnostics.increment_counter(
                    f"arguments skipped because they are over {WINDOW_RADIUS_WORDS} words "
                    "from their anchor"
                )
        has_unplaced_argument = any(event.id in self._incomplete_event_ids for event in events)
        diagnostics.increment_counter(
            "events with an unplaced argument, which may be any unlabelled word",
            has_unplaced_argument,
        )
        tags = self._encode_tags(role_spans, masked_mentions, has_unplaced_argument)[
            window_start:window_stop
        ]
        diagnostics.increment_counter(
            "words that may be an event's argument, masked in the loss", tags.count(None)
        )
        return ArgumentFrame(anchor_start, anchor_stop, event_type, tags)

    def _encode_tags(
        self, spans: Iterable[Span], masked_spans: Iterable[Span], mask_all_unlabelled: bool
    ) -> PartialTags:
        unknown_ranges = (
            self._whole_text_ranges
            if mask_all_unlabelled
            else (*self._unknown_ranges, *map(get_span_range, masked_spans))
        )
        span_record = Record(self._record.text, spans=tuple(spans), unknown=unknown_ranges)
        return encode_partial_tags(
            span_record, self._tokenized_record, self._scheme, self._diagnostics
        )
