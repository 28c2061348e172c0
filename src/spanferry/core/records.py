"""The immutable record type that all modules use.

A record's text is the unmodified input. Every range is half-open and counts code points.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from spanferry.core import markup

FORMAT_VERSION = 1

Range = tuple[int, int]

# Values of `Unplaced.reason` that a reviewer sets: not an entity, or not in the translation.
REASON_REJECTED, REASON_ABSENT = "rejected", "absent"
REASON_NO_WORDS = "no_words"  # the source span covers no token
# Values of `Record.flags`: the source or target text is empty; the target is not a translation
# of the source; the pair is in a sequence of misaligned pairs.
FLAG_EMPTY, FLAG_MISALIGNED, FLAG_DRIFT = "empty", "misaligned", "drift"


class Alternative(Struct, frozen=True, gc=False):
    """Another candidate range for a projected span, with its confidence."""

    start: int
    end: int
    confidence: float


class Span(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A labelled character range. Spans may nest, overlap, or cover part of a token."""

    start: int
    end: int
    label: str
    id: str | None = None
    confidence: float | None = None
    origin: str | None = None  # "model", "links", "lexicon", "marker" or "person"
    source: Span | None = None  # the source record's span that this one was projected from
    alternatives: tuple[Alternative, ...] = ()
    meta: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.start < self.end:
            raise ValueError(f"the span {self.start}-{self.end} must satisfy 0 <= start < end")
        if not self.label:
            raise ValueError(f"the span {self.start}-{self.end} has no label")


class Unplaced(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A source span that was not projected to the translation, with the reason."""

    source: Span
    reason: str
    alternatives: tuple[Alternative, ...] = ()


class Argument(Struct, frozen=True):
    """One participant of an event: the ids of its mentions (spans), or of another event."""

    role: str
    refs: tuple[str, ...]


class Event(Struct, frozen=True, omit_defaults=True, repr_omit_defaults=True):
    """A typed event whose anchor and arguments refer to spans by id."""

    id: str
    type: str
    anchors: tuple[str, ...]
    arguments: tuple[Argument, ...] = ()
    meta: dict[str, Any] | None = None


class Record(Struct, frozen=True, repr_omit_defaults=True, tag_field="version", tag=FORMAT_VERSION):
    """One sentence or paragraph with its labels. Empty `tokens` means "not tokenised yet"."""

    text: str
    tokens: tuple[Range, ...] = ()
    spans: tuple[Span, ...] = ()
    id: str | None = None
    doc: str | None = None
    unplaced: tuple[Unplaced, ...] = ()
    unknown: tuple[Range, ...] = ()  # ranges with unknown labels; never read as "no entity"
    flags: tuple[str, ...] = ()
    events: tuple[Event, ...] = ()
    source: Record | None = None
    meta: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if type(self.flags) is str:  # type: ignore[comparison-overlap]
            raise ValueError(f"flags must be a tuple of strings; got the string {self.flags!r}")
        text_length = len(self.text)
        previous_end = 0
        for start, end in self.tokens:
            if not previous_end <= start <= end <= text_length:
                raise ValueError(f"the token {start}-{end} is out of order or outside the text")
            previous_end = end
        for span in self.spans:
            if span.end > text_length:
                raise ValueError(
                    f"the span {span.start}-{span.end} ends past the text's "
                    f"{text_length} characters"
                )
        for start, end in self.unknown:
            if not 0 <= start <= end <= text_length:
                raise ValueError(f"the unknown range {start}-{end} is outside the text")
        if self.events:
            self._check_references()

    def _check_references(self) -> None:
        valid_ids = {span.id for span in self.spans} | {event.id for event in self.events}
        for event in self.events:
            argument_refs = (ref for argument in event.arguments for ref in argument.refs)
            for ref in (*event.anchors, *argument_refs):
                if ref not in valid_ids:
                    raise ValueError(f"the event {event.id} refers to {ref}, which does not exist")

    @property
    def words(self) -> list[str]:
        """The text of each token."""
        text = self.text
        return [text[start:end] for start, end in self.tokens]

    @property
    def missing(self) -> list[Unplaced]:
        """The unplaced spans that may still occur in this text: not rejected and not absent."""
        return [
            unplaced
            for unplaced in self.unplaced
            if unplaced.reason not in (REASON_REJECTED, REASON_ABSENT)
        ]

    @property
    def complete(self) -> bool:
        """Whether all text outside the spans is known to be "no entity"."""
        return not ((self.unplaced and self.missing) or self.unknown or self.flags)

    def text_of(self, span: Span | Alternative) -> str:
        """Return the substring that `span` covers."""
        return self.text[span.start : span.end]

    def _repr_html_(self) -> str:
        """Render the annotated text for a notebook, below that of the source record."""
        records = [self.source, self] if self.source else [self]
        parts = [
            markup.render_annotated_text(record.text, build_span_annotations(record))
            for record in records
        ]
        notes = [f"flagged {flag}" for flag in self.flags]
        for unplaced in self.unplaced:
            quoted_text = f" “{self.source.text_of(unplaced.source)}”" if self.source else ""
            notes.append(f"unplaced: {unplaced.source.label}{quoted_text} ({unplaced.reason})")
        return markup.render_notebook_cell(*parts, *map(markup.render_note, notes))


def build_span_annotations(record: Record) -> list[markup.SpanAnnotation]:
    """Return an annotation per span, captioned with its label or its roles in numbered events."""
    roles_by_span_id: dict[str | None, list[tuple[str, str]]] = {}
    # Projected events keep the numbers of their source events, even if some were dropped.
    events = (*(record.source.events if record.source else ()), *record.events)
    number_by_event_id = {
        event_id: event_number
        for event_number, event_id in enumerate(dict.fromkeys(event.id for event in events), 1)
    }
    anchors_by_event_id = {event.id: event.anchors for event in record.events}
    for event in record.events:
        for ref in event.anchors:
            roles_by_span_id.setdefault(ref, []).append(
                ("anchor", f"{event.type} {number_by_event_id[event.id]}")
            )
    for event in record.events:
        for argument in event.arguments:
            caption = f"{argument.role} of {number_by_event_id[event.id]}"
            for ref in argument.refs:
                # A reference to another event is drawn at that event's anchors.
                for span_id in anchors_by_event_id.get(ref, [ref]):
                    roles_by_span_id.setdefault(span_id, []).append((argument.role, caption))
    annotations = []
    for span in record.spans:
        roles, captions = zip(
            *roles_by_span_id.get(span.id, [(span.label, span.label)]), strict=True
        )
        annotations.append(
            markup.SpanAnnotation(span.start, span.end, ", ".join(captions), roles[0])
        )
    return annotations


def replace_spans(record: Record, spans: Sequence[Span]) -> Record:
    """Return `record` with `spans`, dropping events that would have dangling references."""
    events = record.events
    while events:
        valid_ids = {span.id for span in spans} | {event.id for event in events}
        valid_events = tuple(
            event
            for event in events
            if valid_ids.issuperset(event.anchors)
            and all(valid_ids.issuperset(argument.refs) for argument in event.arguments)
        )
        if len(valid_events) == len(events):
            break
        events = valid_events
    return replace(record, spans=tuple(spans), events=events)


def get_span_range(span: Span) -> Range:
    """Return the (start, end) character range of `span`."""
    return span.start, span.end


def sort_spans(spans: Iterable[Span]) -> tuple[Span, ...]:
    """Return `spans` sorted by start offset, with enclosing spans before nested ones."""
    return tuple(sorted(spans, key=lambda span: (span.start, -span.end)))


def assign_missing_ids(records: Iterable[Record]) -> Iterator[Record]:
    """Yield `records`, using the 1-based position as the id of each record that has none."""
    for record_number, record in enumerate(records, 1):
        yield record if record.id else replace(record, id=str(record_number))
