"""Reading of bp.json."""

import re
from collections.abc import Collection, Iterator
from typing import Any

import msgspec
from msgspec import Struct

from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, deduplicate_spans
from spanferry.core.records import Argument, Event, Record, Span, get_span_range
from spanferry.formats import json_io, markers
from spanferry.formats.better import (
    ABSTRACT_TASK,
    BASIC_TASK,
    META_KEY,
    ROLES_BY_KEY,
    BetterMetadata,
    JsonObject,
    OriginalSpan,
    OriginalSpanSet,
    get_abstract_type,
)
from spanferry.formats.better.string_spans import StringSpanLocator
from spanferry.formats.read_context import (
    InvalidRecordError,
    OptionalRecordIterator,
    ReadContext,
    convert_to_record_error,
)
from spanferry.formats.standoff import RawSpan, build_spans

_TEXT_KEY_OR_NEWLINE = re.compile(r'(?<!\\)"segment-text"\s*:|\n')


class _JsonSpan(Struct):
    string: str
    start: int | None = None
    end: int | None = None


class _JsonSpanSet(Struct):
    spans: list[JsonObject]


class _JsonTask(Struct, rename="kebab"):
    events: dict[str, JsonObject] = {}
    span_sets: dict[str, JsonObject] = {}


class _JsonEntry(Struct, rename="kebab"):
    segment_text: str
    annotation_sets: dict[str, Any] = {}


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per entry, in file order."""
    return context.build_records(_read_entries(context), _build_record)


def _read_entries(context: ReadContext) -> Iterator[tuple[str, Any, JsonObject]]:
    document = json_io.read_document(context)
    if not isinstance(document, dict) or not isinstance(document.get("entries"), dict):
        raise context.create_error(
            'does not have the bp.json structure: "entries" must be an object keyed by entry id.',
            code="invalid_structure",
        )
    file_fields, line_numbers = _omit_keys(document, ["entries"]), _find_text_line_numbers(context)
    for entry_id, entry in document["entries"].items():
        context.line_number = next(line_numbers, context.line_number)
        yield entry_id, entry, file_fields
        file_fields = {}


def _find_text_line_numbers(context: ReadContext) -> Iterator[int]:
    line_number = 1
    for match in _TEXT_KEY_OR_NEWLINE.finditer(context.file.read_text()):
        if match[0] != "\n":
            yield line_number
        line_number += match[0].count("\n")


def _omit_keys(fields: JsonObject, omitted_keys: Collection[str]) -> JsonObject:
    return {key: value for key, value in fields.items() if key not in omitted_keys}


def _build_record(context: ReadContext, item: tuple[str, Any, JsonObject]) -> Record:
    entry_id, fields, file_fields = item
    try:
        return _parse_entry(context, entry_id, fields, file_fields)
    except ValueError as error:
        code = convert_to_record_error(error).code
        raise InvalidRecordError(f"in the entry {entry_id}, {error}", code=code) from None


def _parse_entry(
    context: ReadContext, entry_id: str, fields: Any, file_fields: JsonObject
) -> Record:
    entry = msgspec.convert(fields, _JsonEntry)
    text, tasks = entry.segment_text, entry.annotation_sets
    entry_fields = _omit_keys(fields, ("segment-text", "annotation-sets", "entry-id", "doc-id"))
    marker = markers.pop_marker(entry_fields)
    task = next((task for task in (BASIC_TASK, ABSTRACT_TASK) if task in tasks), None)
    metadata = BetterMetadata(file_fields, entry_fields, _omit_keys(tasks, [task or ""]), task)
    spans: tuple[Span, ...] = ()
    events: tuple[Event, ...] = ()
    if context.include_labels:
        context.increment_counter(
            f"entries with both tasks, read as {BASIC_TASK}", ABSTRACT_TASK in metadata.other_tasks
        )
        context.increment_counter(
            "entries without annotations, whose events are unknown", task is None
        )
    if context.include_labels and task:
        metadata.task_fields = _omit_keys(
            msgspec.convert(tasks[task], JsonObject), ("events", "span-sets")
        )
        spans, events = _parse_annotations(
            context, text, msgspec.convert(tasks[task], _JsonTask), metadata
        )
    record = Record(
        text,
        spans=spans,
        id=json_io.normalize_id(fields.get("entry-id")) or entry_id,
        doc=json_io.normalize_id(fields.get("doc-id")),
        unknown=((0, len(text)),) if task is None and text else (),
        events=events,
        meta={META_KEY: msgspec.to_builtins(metadata)},
    )
    return markers.apply_marker(record, marker)


def _parse_annotations(
    context: ReadContext, text: str, task: _JsonTask, metadata: BetterMetadata
) -> tuple[tuple[Span, ...], tuple[Event, ...]]:
    """Return the spans and events, and store the original span sets in `metadata`."""
    anchor_set_ids = {
        set_id for event in task.events.values() for set_id in _get_ids(event, "anchors")
    }
    span_entries = [
        (set_id, fields)
        for set_id, span_set in task.span_sets.items()
        for fields in msgspec.convert(span_set, _JsonSpanSet).spans
    ]
    labels = [
        ANCHOR_LABEL if set_id in anchor_set_ids else ARGUMENT_LABEL for set_id, _ in span_entries
    ]
    parsed_spans = _parse_spans(context, text, [fields for _, fields in span_entries], labels)
    spans_by_range = deduplicate_spans(parsed_spans, task.events)
    span_sets = {
        set_id: OriginalSpanSet([], _omit_keys(span_set, ("spans", "ssid")))
        for set_id, span_set in task.span_sets.items()
    }
    for (set_id, fields), span in zip(span_entries, parsed_spans, strict=True):
        span_sets[set_id].spans.append(
            OriginalSpan(str(spans_by_range[get_span_range(span)].id), span.start, fields)
        )
    metadata.span_sets = span_sets
    refs_by_id: dict[str, tuple[str, ...]] = {event_id: (event_id,) for event_id in task.events}
    refs_by_id |= {
        set_id: tuple(dict.fromkeys(member.ref for member in span_set.spans))
        for set_id, span_set in span_sets.items()
    }
    events = [
        _parse_event(event_id, fields, refs_by_id, metadata)
        for event_id, fields in task.events.items()
    ]
    return tuple(spans_by_range.values()), tuple(events)


def _parse_spans(
    context: ReadContext, text: str, span_objects: list[JsonObject], labels: list[str]
) -> list[Span]:
    json_spans = msgspec.convert(span_objects, list[_JsonSpan], strict=False)
    raw_spans = [
        RawSpan(
            span.start,
            span.start + len(span.string) if span.end is None else span.end,
            label,
            span.string,
        )
        for span, label in zip(json_spans, labels, strict=True)
        if span.start is not None
    ]
    validated_spans, locate_string = (
        iter(build_spans(context, text, raw_spans)),
        StringSpanLocator(context, text),
    )
    return [
        Span(*locate_string(span.string), label) if span.start is None else next(validated_spans)
        for span, label in zip(json_spans, labels, strict=True)
    ]


def _get_ids(event: JsonObject, key: str) -> list[str]:
    """Return the non-empty ids in `event[key]`, which is a list or a single id."""
    value = event.get(key) or []
    return [
        str(item_id) for item_id in (value if isinstance(value, list) else [value]) if item_id != ""
    ]


def _parse_event(
    event_id: str,
    fields: JsonObject,
    refs_by_id: dict[str, tuple[str, ...]],
    metadata: BetterMetadata,
) -> Event:
    event_type = (
        get_abstract_type(fields) if metadata.task == ABSTRACT_TASK else fields.get("event-type")
    )
    if not event_type or not isinstance(event_type, str):
        raise InvalidRecordError(f'the event {event_id} has no "event-type".', code="bad_event")
    for key in ("anchors", *ROLES_BY_KEY):
        for referenced_id in _get_ids(fields, key):
            if referenced_id not in (metadata.span_sets if key == "anchors" else refs_by_id):
                raise InvalidRecordError(
                    f"the event {event_id} refers to {referenced_id}, which is missing.",
                    code="dangling",
                )
    anchors = tuple(
        ref for referenced_id in _get_ids(fields, "anchors") for ref in refs_by_id[referenced_id]
    )
    arguments = tuple(
        Argument(role, refs_by_id[referenced_id])
        for key, role in ROLES_BY_KEY.items()
        for referenced_id in _get_ids(fields, key)
        if refs_by_id[referenced_id]
    )
    return Event(event_id, event_type, anchors, arguments, {META_KEY: fields})
