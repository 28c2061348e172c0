"""A compact notation for event records, and a toy corpus that an extractor learns quickly."""

import random
import re

from spanferry import Record, Span
from spanferry.core.events import (
    ANCHOR_LABEL,
    ARGUMENT_LABEL,
    EventSpec,
    MentionResolver,
    add_events,
)
from spanferry.text.tokens import ensure_tokens

_PERSON_NAMES = ["Ada", "Obi", "Ngozi Eze", "Kofi", "Ama Owusu", "Tunde"]


def make_record_from_frames(text, *frames, **fields):
    """Return a record whose frames are (type, anchor words, (role, words)...).

    Words that start with @ refer to the event that they anchor.
    """

    def find_span(words, label):
        match = re.search(rf"\b{re.escape(words.lstrip('@'))}\b", text)
        return Span(*match.span(), ANCHOR_LABEL if words[0] == "@" else label)

    event_specs = [
        EventSpec(
            event_type,
            find_span(anchor, ANCHOR_LABEL),
            [(role, find_span(words, ARGUMENT_LABEL)) for role, words in roles],
        )
        for event_type, anchor, *roles in frames
    ]
    return add_events(ensure_tokens(Record(text, **fields)), event_specs)


def get_frames(record):
    """Return the record's frames, sorted. One argument's mentions are joined by "|"."""
    resolve_mentions, event_ids = MentionResolver(record), {event.id for event in record.events}

    def format_mentions(refs):
        return "@" * (refs[0] in event_ids) + "|".join(map(record.text_of, resolve_mentions(refs)))

    return sorted(
        (
            event.type,
            format_mentions(event.anchors),
            *sorted(
                (argument.role, format_mentions(argument.refs)) for argument in event.arguments
            ),
        )
        for event in record.events
    )


def make_toy_event_records():
    """Return records in which roles depend on the anchor, and events can be arguments."""
    records = []
    for first_name in _PERSON_NAMES:
        for second_name in (name for name in _PERSON_NAMES if name != first_name):
            meet_frame = ("meet", "met", ("agent", first_name), ("patient", second_name))
            records.append(make_record_from_frames(f"{first_name} met {second_name} .", meet_frame))
            records.append(
                make_record_from_frames(f"{second_name} was met by {first_name} .", meet_frame)
            )
            leave_frame = ("go", "left", ("agent", second_name))
            records.append(
                make_record_from_frames(
                    f"{first_name} met {second_name} who left .", meet_frame, leave_frame
                )
            )
            say_frame = ("say", "said", ("agent", first_name), ("patient", "@left"))
            records.append(
                make_record_from_frames(
                    f"{first_name} said {second_name} left .", say_frame, leave_frame
                )
            )
        records.append(make_record_from_frames(f"{first_name} again ."))
    return random.Random(0).sample(records, len(records))
