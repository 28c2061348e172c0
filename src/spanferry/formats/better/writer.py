"""Writing of bp.json."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.events import EVENT_LABELS
from spanferry.core.records import Event, Record
from spanferry.formats import markers
from spanferry.formats.better import (
    ABSTRACT_TASK,
    ABSTRACT_TYPE_KEYS,
    BASIC_TASK,
    META_KEY,
    ROLES_BY_KEY,
    BetterMetadata,
    JsonObject,
    OriginalSpan,
    get_abstract_type,
)
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import get_typed_meta

_ABSTRACT_TYPE = re.compile(r"(helpful|harmful|neutral|unk)\|(material|verbal|both|unk)")
_KEYS_BY_ROLE = {role: key for key, role in ROLES_BY_KEY.items()}
_encode_json = msgspec.json.encode


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield one entry per line, after the top-level keys stored in the first record."""
    stream = iter(records)
    first_record = next(stream, None)
    file_fields = (
        _get_metadata(first_record).file_fields
        | _get_metadata(first_record and first_record.source).file_fields
    )
    yield b"{" + b"".join(
        b"%s:%s,\n" % (_encode_json(key), _encode_json(value)) for key, value in file_fields.items()
    )
    yield b'"entries":{'
    used_ids: set[str] = set()
    task = BASIC_TASK
    for record_number, record in enumerate(
        chain([first_record] if first_record else [], stream), 1
    ):
        entry_id = record.id or str(record_number)
        diagnostics.increment_counter(
            "entries renamed because an earlier one has their id", entry_id in used_ids
        )
        while entry_id in used_ids:
            entry_id = f"{entry_id}-{record_number}"
        used_ids.add(entry_id)
        task = _infer_task(record) or task
        entry = _build_entry(record, entry_id, task, diagnostics)
        yield b"%s\n%s:%s" % (
            b"," * (record_number > 1),
            _encode_json(entry_id),
            _encode_json(entry),
        )
    yield b"\n}}\n"


def _get_metadata(record: Record | None) -> BetterMetadata:
    return (
        get_typed_meta(record.meta if record else None, META_KEY, BetterMetadata)
        or BetterMetadata()
    )


def _get_event_fields(event: Event) -> JsonObject:
    return get_typed_meta(event.meta, META_KEY, dict) or {}


def _infer_task(record: Record) -> str | None:
    if not record.events:
        return _get_metadata(record).task or _get_metadata(record.source).task
    is_abstract = all(
        _ABSTRACT_TYPE.fullmatch(event.type)
        or event.type == get_abstract_type(_get_event_fields(event))
        for event in record.events
    )
    return ABSTRACT_TASK if is_abstract and _get_metadata(record).task != BASIC_TASK else BASIC_TASK


def _build_entry(record: Record, entry_id: str, task: str, diagnostics: Diagnostics) -> JsonObject:
    metadata = _get_metadata(record)
    entry = {"entry-id": entry_id, "doc-id": record.doc or entry_id, "segment-text": record.text}
    if not (record.text and markers.is_unlabelled(record)):
        entry |= markers.format_marker_field(record)
    tasks = dict(metadata.other_tasks)
    if record.spans or record.events or record.unknown != ((0, len(record.text)),):
        set_builder = _SpanSetBuilder(record, metadata)
        events = {
            event.id: _build_event(event, task, set_builder, diagnostics) for event in record.events
        }
        set_builder.add_unreferenced_spans()
        tasks[task] = metadata.task_fields | {"events": events, "span-sets": set_builder.span_sets}
    custom_label_count = sum(span.label not in EVENT_LABELS for span in record.spans)
    diagnostics.increment_counter(
        "spans written without their label, which bp.json cannot store", custom_label_count
    )
    return metadata.entry_fields | entry | ({"annotation-sets": tasks} if tasks else {})


class _SpanSetBuilder:
    """A builder of an entry's span sets: the original sets, and new ones that events require."""

    def __init__(self, record: Record, metadata: BetterMetadata) -> None:
        self._record = record
        self.event_ids = {event.id for event in record.events}
        self._spans_by_id = {span.id or f"\0{i}": span for i, span in enumerate(record.spans)}
        self._set_ids_by_refs: dict[tuple[str, ...], list[str]] = {}
        self.span_sets: dict[str, JsonObject] = {}
        for set_id, original_set in metadata.span_sets.items():
            members = [member for member in original_set.spans if self._has_original_span(member)]
            if members or not original_set.spans:
                refs = tuple(dict.fromkeys(member.ref for member in members))
                self._add_set(
                    set_id,
                    refs,
                    original_set.extra_fields,
                    [self._format_original_span(member) for member in members],
                )
        # A projected record reuses its source's span set ids: unrecognised keys may refer to them.
        refs_by_source_id = {
            span.source.id: ref for ref, span in self._spans_by_id.items() if span.source
        }
        for set_id, original_set in _get_metadata(record.source).span_sets.items():
            refs = tuple(
                dict.fromkeys(
                    refs_by_source_id[member.ref]
                    for member in original_set.spans
                    if member.ref in refs_by_source_id
                )
            )
            if refs and set_id not in self.span_sets:
                self._add_set(set_id, refs, {}, [*map(self._format_span, refs)])
        reserved_ids = {
            *metadata.span_sets,
            *_get_metadata(record.source).span_sets,
            *self.event_ids,
        }
        self._unused_ids = (
            set_id for set_number in count(1) if (set_id := f"ss-{set_number}") not in reserved_ids
        )

    def _has_original_span(self, original_span: OriginalSpan) -> bool:
        """Return whether the original span still exists, and is not a prediction with its id."""
        span = self._spans_by_id.get(original_span.ref)
        return span is not None and span.origin in (None, "person") and span.source is None

    def _format_original_span(self, original_span: OriginalSpan) -> JsonObject:
        span, current_fields = (
            self._spans_by_id[original_span.ref],
            self._format_span(original_span.ref),
        )
        length = len(str(original_span.json_fields.get("string")))
        return (
            original_span.json_fields
            if (span.start, span.end) == (original_span.start, original_span.start + length)
            else current_fields
        )

    def _format_span(self, ref: str) -> JsonObject:
        span = self._spans_by_id[ref]
        return {"string": self._record.text_of(span), "start": span.start, "end": span.end}

    def _add_set(
        self, set_id: str, refs: tuple[str, ...], extra_fields: JsonObject, spans: list[JsonObject]
    ) -> None:
        self.span_sets[set_id] = extra_fields | {"ssid": set_id, "spans": spans}
        self._set_ids_by_refs.setdefault(refs, []).append(set_id)

    def resolve_refs(self, refs: Sequence[str], preferred_ids: object = ()) -> list[str]:
        """Return one span set id for the spans in `refs`, followed by the event ids in `refs`.

        Among sets with the same spans, one in `preferred_ids` is chosen.
        """
        event_refs = [ref for ref in refs if ref not in self._spans_by_id]
        if not (span_refs := tuple(ref for ref in refs if ref in self._spans_by_id)):
            return event_refs
        if span_refs not in self._set_ids_by_refs:
            self._add_set(
                next(self._unused_ids), span_refs, {}, [*map(self._format_span, span_refs)]
            )
        preferred_id_list = preferred_ids if isinstance(preferred_ids, list) else [preferred_ids]
        return [
            min(
                self._set_ids_by_refs[span_refs], key=lambda set_id: set_id not in preferred_id_list
            ),
            *event_refs,
        ]

    def add_unreferenced_spans(self) -> None:
        """Add a single-span set for each span that is in no set."""
        used_refs = set(chain.from_iterable(self._set_ids_by_refs))
        for ref in self._spans_by_id:
            if ref not in used_refs:
                self.resolve_refs([ref])


def _build_event(
    event: Event, task: str, set_builder: _SpanSetBuilder, diagnostics: Diagnostics
) -> JsonObject:
    original_fields = _get_event_fields(event)
    fields: JsonObject = original_fields | {"eventid": event.id, "agents": [], "patients": []}
    fields |= {"ref-events": []} if "ref-events" in original_fields else {}
    if anchors := set_builder.resolve_refs(event.anchors, original_fields.get("anchors")):
        fields["anchors"] = anchors[0]
    if task == BASIC_TASK:
        fields["event-type"] = event.type
    elif event.type != get_abstract_type(original_fields):
        fields |= dict(zip(ABSTRACT_TYPE_KEYS, event.type.split("|"), strict=True))
    for argument in event.arguments:
        key = _KEYS_BY_ROLE.get(argument.role)
        if key == "ref-events" and not set_builder.event_ids.issuperset(argument.refs):
            diagnostics.increment_counter("ref-event arguments omitted because they are not events")
        elif key:
            written_ids = fields.setdefault(key, [])
            preferred_ids = [
                set_id for set_id in original_fields.get(key) or () if set_id not in written_ids
            ]
            written_ids += set_builder.resolve_refs(argument.refs, preferred_ids)
        else:
            diagnostics.increment_counter(
                f"{argument.role} arguments omitted because bp.json has no such role "
                f"(--map {argument.role}=patient renames it)"
            )
    return fields
