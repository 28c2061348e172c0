"""Event records specified by their words, and projections with specified target ranges."""

from spanferry.core.events import (
    ANCHOR_LABEL,
    ARGUMENT_LABEL,
    EventSpec,
    MentionResolver,
    add_events,
)
from spanferry.core.records import Record, Span
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.tokenized_pair import build_projected_record, tokenize_pair
from spanferry.text.offsets import get_token_range


def _find_char_range(text, words):
    return text.index(words), text.index(words) + len(words)


def make_event_record(text, **events):
    """Return an event record. Each keyword is an anchor, and maps its roles to their words."""
    event_specs = [
        EventSpec(
            "act",
            Span(*_find_char_range(text, anchor), ANCHOR_LABEL),
            [
                (role, Span(*_find_char_range(text, words), ARGUMENT_LABEL))
                for role, words in roles.items()
            ],
        )
        for anchor, roles in events.items()
    ]
    return add_events(Record(text), event_specs)


def make_event_projection(source, text, target_phrases, low_confidence=()):
    """Project `source` onto `text`; `target_phrases` maps source phrases to target phrases."""
    pair = tokenize_pair(source, text)
    assignments = [
        SpanAssignment(
            get_token_range(
                pair.target_char_ranges, *_find_char_range(text, target_phrases[source_phrase])
            ),
            0.2 if source_phrase in low_confidence else 0.9,
        )
        if source_phrase in target_phrases
        else SpanAssignment(None, None, [((0, 1), 0.4)])
        for source_phrase in map(source.text_of, source.spans)
    ]
    return build_projected_record(pair, assignments, (), "model", False)


def summarize_events(record):
    """Return the events in the form that `make_event_record` accepts."""
    resolve_mentions = MentionResolver(record)

    def join_mentions(refs):
        return " / ".join(map(record.text_of, resolve_mentions(refs)))

    return {
        join_mentions(event.anchors): {
            argument.role: join_mentions(argument.refs) for argument in event.arguments
        }
        for event in record.events
    }


def get_unplaced_reasons(record):
    return {
        record.source.text_of(unplaced_span.source): unplaced_span.reason
        for unplaced_span in record.unplaced
    }


# Ada is shared between two events.
ENGLISH_RECORD = make_event_record(
    "Ada wrote a book and sold the rights",
    wrote={"agent": "Ada", "patient": "a book"},
    sold={"agent": "Ada", "patient": "the rights"},
)
GERMAN_RECORD = make_event_record(
    "Ada schrieb ein Buch und verkaufte die Rechte",
    schrieb={"agent": "Ada", "patient": "ein Buch"},
    verkaufte={"agent": "Ada", "patient": "die Rechte"},
)
TARGET_PHRASES = dict(
    zip(
        map(ENGLISH_RECORD.text_of, ENGLISH_RECORD.spans),
        map(GERMAN_RECORD.text_of, GERMAN_RECORD.spans),
        strict=True,
    )
)


def make_german_projection(changes=(), low_confidence=()):
    """Return ENGLISH_RECORD projected, with `changes` overriding phrases; None means unplaced."""
    target_phrases = {
        source_phrase: words
        for source_phrase, words in (TARGET_PHRASES | dict(changes)).items()
        if words
    }
    return make_event_projection(ENGLISH_RECORD, GERMAN_RECORD.text, target_phrases, low_confidence)
