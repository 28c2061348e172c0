"""Formatting of `.ann` files and `annotation.conf`."""

import re
from collections.abc import Sequence
from itertools import count

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.events import ANCHOR_LABEL, prune_events
from spanferry.core.records import Event, Range, Record, Span
from spanferry.formats import markers
from spanferry.formats.brat import (
    AUXILIARY_LINE,
    EQUIV_TYPE,
    FRAGMENTS_KEY,
    MARKER_TYPE,
    META_KEY,
    BratMetadata,
    find_refs,
    parse_equivalence_sets,
)
from spanferry.formats.read_context import get_typed_meta

_UNSAFE_IN_TYPE = re.compile(r"[\s:]")
_NONEMPTY_LINE = re.compile(r"[^\r\n]+")


class AnnotationSchema:
    """The span and event types written so far, which brat requires in `annotation.conf`."""

    def __init__(self) -> None:
        self.span_types: set[str] = set()
        self.roles_by_event_type: dict[str, set[str]] = {}

    def format_config(self) -> str:
        event_lines = [
            f"{event_type}\t" + ", ".join(f"{role}*:<ANY>" for role in sorted(roles))
            for event_type, roles in sorted(self.roles_by_event_type.items())
        ]
        overlap_rule = "<OVERLAP>\tArg1:<ENTITY>, Arg2:<ENTITY>, <OVL-TYPE>:<ANY>"
        entity_types = sorted(self.span_types - self.roles_by_event_type.keys())
        sections = [
            "[entities]",
            *entity_types,
            "[relations]",
            overlap_rule,
            "[events]",
            *event_lines,
        ]
        return "\n".join([*sections, "[attributes]", ""])


def get_brat_metadata(record: Record | None) -> BratMetadata:
    """Return the brat metadata that `record` was read with, or the defaults."""
    return get_typed_meta(record.meta if record else None, META_KEY, BratMetadata) or BratMetadata()


class AnnotationFileBuilder:
    """A builder of the lines of one `.ann` file."""

    def __init__(
        self, records: list[Record], schema: AnnotationSchema, diagnostics: Diagnostics
    ) -> None:
        self.lines: list[str] = []
        self._schema, self._diagnostics = schema, diagnostics
        self._used_ids: set[str] = set()
        self._reserved_ids = {span.id for record in records for span in record.spans}
        self._reserved_ids |= {event.id for record in records for event in record.events}
        self._id_counter = count(1)

    def _allocate_id(self, prefix: str, annotation_id: str | None) -> str:
        """Return `annotation_id` if it is unused and valid for `prefix`; otherwise a new id."""
        if (
            annotation_id is None
            or annotation_id in self._used_ids
            or not re.fullmatch(rf"{prefix}\d\w*", annotation_id)
        ):
            candidate_ids = (f"{prefix}{id_number}" for id_number in self._id_counter)
            annotation_id = next(
                candidate
                for candidate in candidate_ids
                if candidate not in self._reserved_ids and candidate not in self._used_ids
            )
        self._used_ids.add(annotation_id)
        return annotation_id

    def add_record(self, record: Record, offset: int) -> None:
        """Add the annotations of `record`, whose text starts at `offset` in the document."""
        diagnostics, events = self._diagnostics, _select_writable_events(record, self._diagnostics)
        id_map: dict[str | None, str] = {
            event.id: self._allocate_id("E", event.id) for event in events
        }
        trigger_ids: dict[tuple[str | None, str], str] = {}
        for span in record.spans:
            if not (fragments := _get_fragments(record, span)):
                diagnostics.increment_counter("spans dropped because they cover only a line break")
                continue
            location = _format_location(record, fragments, offset)
            # brat requires a trigger to have the type of its event.
            event_types = [
                event.type
                for event in events
                if span.label == ANCHOR_LABEL and event.anchors[0] == span.id
            ]
            for index, type_name in enumerate(dict.fromkeys(event_types or [span.label])):
                trigger_ids[span.id, type_name] = span_id = self._allocate_id(
                    "T", None if index else span.id
                )
                id_map.setdefault(span.id, span_id)
                self._schema.span_types.add(label := _sanitize_type(type_name, diagnostics))
                self.lines.append(f"{span_id}\t{label} {location}")
        for event in events:
            diagnostics.increment_counter(
                "event anchors after the first dropped", len(event.anchors) - 1
            )
            type_name, anchor = _sanitize_type(event.type, diagnostics), event.anchors[0]
            roles = [
                (_sanitize_type(argument.role, diagnostics), id_map[argument.refs[0]])
                for argument in event.arguments
                if argument.refs
            ]
            declared_roles = self._schema.roles_by_event_type.setdefault(type_name, set())
            declared_roles.update(role.rstrip("0123456789") for role, _ in roles)
            items = [(type_name, trigger_ids.get((anchor, event.type), id_map[anchor])), *roles]
            self.lines.append(f"{id_map[event.id]}\t{' '.join(map(':'.join, items))}")
        self._add_auxiliary_lines(record, events, id_map)
        if not record.complete and record.text.strip():
            self._add_marker(record, offset)

    def _add_marker(self, record: Record, offset: int) -> None:
        fragments = _get_fragments(record, Span(0, len(record.text), MARKER_TYPE))
        span_id, note_id = self._allocate_id("T", None), self._allocate_id("#", None)
        self._schema.span_types.add(MARKER_TYPE)
        self.lines += [
            f"{span_id}\t{MARKER_TYPE} {_format_location(record, fragments, offset)}",
            f"{note_id}\tAnnotatorNotes {span_id}\t{markers.format_marker(record)}",
        ]

    def _add_auxiliary_lines(
        self, record: Record, events: Sequence[Event], id_map: dict[str | None, str]
    ) -> None:
        """Add relations, attributes and notes. A projected record inherits its source's."""
        source_id_map = {event.id: id_map[event.id] for event in events} | {
            str(span.source.id): id_map[span.id]
            for span in record.spans
            if span.source and span.id and span.id in id_map
        }
        # In relabelled text, the same ids denote different spans.
        relabelled_ids = {span.id for span in record.spans if span.source or span.origin == "model"}
        record_id_map = {} if relabelled_ids >= {span.id for span in record.spans} else id_map
        lines = self._remap_ids(
            get_brat_metadata(record).lines,
            {str(old_id): new_id for old_id, new_id in record_id_map.items()},
        )
        lines += self._remap_ids(get_brat_metadata(record.source).lines, source_id_map)
        equivalence_sets = [set(refs) for refs in parse_equivalence_sets(lines)]
        for argument in (argument for event in events for argument in event.arguments):
            mention_ids = [id_map[ref] for ref in argument.refs]
            if len(mention_ids) > 1 and not all(
                any(mention_id in equivalence_set for equivalence_set in equivalence_sets)
                for mention_id in mention_ids
            ):
                lines.append(f"*\t{EQUIV_TYPE} {' '.join(mention_ids)}")
                equivalence_sets.append(set(mention_ids))
        self.lines += lines

    def _remap_ids(self, lines: list[str], id_map: dict[str, str]) -> list[str]:
        """Return the lines whose references all exist, with their ids converted by `id_map`."""
        matches = list(filter(None, map(AUXILIARY_LINE.fullmatch, lines)))
        previous_count = None
        while len(matches) != previous_count:  # dropping a relation also drops its notes
            previous_count, known_ids = (
                len(matches),
                id_map.keys() | {match[1] for match in matches},
            )
            matches = [
                match
                for match in matches
                if known_ids.issuperset(ref[0] for ref in find_refs(match))
            ]
        description = "relations, attributes and notes dropped because their target was dropped"
        self._diagnostics.increment_counter(description, len(lines) - len(matches))
        id_map = id_map | {
            match[1]: self._allocate_id(match[1][0], match[1])
            for match in matches
            if match[1] != "*"
        }
        remapped_lines = []
        for match in matches:
            line = match.string
            for ref in reversed(find_refs(match)):
                line = line[: ref.start()] + id_map[ref[0]] + line[ref.end() :]
            remapped_lines.append(id_map.get(match[1], match[1]) + line[match.end(1) :])
        return remapped_lines


def _select_writable_events(record: Record, diagnostics: Diagnostics) -> Sequence[Event]:
    """Return the events that have an anchor, without references to unwritten spans."""
    if not record.events:
        return ()
    writable_spans = [span for span in record.spans if _get_fragments(record, span)]
    events = prune_events(
        record, writable_spans, [event for event in record.events if event.anchors]
    ).events
    diagnostics.increment_counter(
        "events dropped because they have no anchor", len(record.events) - len(events)
    )
    return events


def _format_location(record: Record, fragments: Sequence[Range], offset: int) -> str:
    """Return the offsets and the text of a text-bound annotation, separated by a tab."""
    offsets = ";".join(f"{offset + start} {offset + end}" for start, end in fragments)
    return offsets + "\t" + " ".join(record.text[start:end] for start, end in fragments)


def _sanitize_type(type_name: str, diagnostics: Diagnostics) -> str:
    sanitized_name = _UNSAFE_IN_TYPE.sub("_", type_name)
    diagnostics.increment_counter(
        "labels in which a space or colon was replaced by _", sanitized_name != type_name
    )
    return sanitized_name


def _get_fragments(record: Record, span: Span) -> list[Range]:
    """Return the span's fragments, split at line breaks, which an annotation cannot contain."""
    relative_ranges = (span.meta or {}).get(FRAGMENTS_KEY) or [(0, span.end - span.start)]
    return [
        match.span()
        for start, end in relative_ranges
        for match in _NONEMPTY_LINE.finditer(record.text, span.start + start, span.start + end)
    ]
