"""JSON Lines with a text and character spans: doccano, Prodigy and similar custom formats."""

from collections.abc import Iterable, Iterator
from typing import Any

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Range, Record
from spanferry.formats import json_io, markers, native
from spanferry.formats.dropped_fields import FORMAT_META_KEYS
from spanferry.formats.hf import is_tag_list
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.formats.standoff import RawSpan, build_span, convert_to_code_points
from spanferry.formats.tagged_tokens import get_output_tokens, locate_words, snap_spans_to_tokens
from spanferry.text.offsets import Utf16OffsetConverter

_SPAN_LIST_KEYS = ("spans", "entities", "label", "labels", "annotations", "ents")
_SPAN_KEY_ALIASES = {
    "start": ("start", "start_offset", "begin"),
    "end": ("end", "end_offset"),
    "label": ("label", "labels", "type", "entity", "entity_group", "tag"),
    "text": ("text",),
    "id": ("id",),
    "confidence": ("confidence", "score"),
}
_DERIVED_SPAN_KEYS = ("token_start", "token_end")
_FLAGS_BY_ANSWER = {"reject": "rejected", "ignore": "ignored"}


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per object. Unknown keys are stored in `meta`."""
    return context.build_records(json_io.read_objects(context), _build_record)


def _build_record(context: ReadContext, item: json_io.JsonObject) -> Record:
    if native.is_native_object(item):
        return native.build_record(context, item)
    remaining_fields = dict(item)
    # Old versions of doccano store the text under "data".
    text = remaining_fields.pop("text" if "text" in remaining_fields else "data", None)
    if not isinstance(text, str):
        formatted_keys = ", ".join(list(item)[:12]) or "none"
        raise InvalidRecordError(
            f'the record has no "text" string. Its keys: {formatted_keys}.', code="missing_text"
        )
    span_keys = [key for key in _SPAN_LIST_KEYS if _is_span_list(remaining_fields.get(key))]
    span_keys = span_keys or [
        key for key, value in remaining_fields.items() if _is_region_list(value)
    ]
    raw_spans = (
        [parse_raw_span(span) for key in span_keys for span in remaining_fields.pop(key)]
        if context.include_labels
        else []
    )
    for key, value in remaining_fields.items():
        has_unread_labels = value and (_looks_like_spans(value) or is_tag_list(value))
        if has_unread_labels and key not in (*span_keys, "tokens", "relations"):
            context.increment_counter(
                f'records whose "{key}" is kept as metadata, and not read as spans'
            )
    # doccano computes offsets in JavaScript, which counts UTF-16 units.
    default_unit = "code-points" if span_keys == ["spans"] else "utf-16"
    declared_unit = "utf-16" if remaining_fields.pop("offsets", None) == "utf-16" else None
    converted_spans = convert_to_code_points(context, text, raw_spans, default_unit, declared_unit)
    tokens = _parse_tokens(context, text, remaining_fields.pop("tokens", None) or [])
    answer = (
        remaining_fields.pop("answer")
        if remaining_fields.get("answer") in ("accept", *_FLAGS_BY_ANSWER)
        else None
    )
    if flag := _FLAGS_BY_ANSWER.get(answer or ""):
        context.increment_counter(f"records flagged as {flag} by their annotator")
    record_id, doc = (
        json_io.normalize_id(remaining_fields.pop("id", None)),
        json_io.normalize_id(remaining_fields.pop("doc", None)),
    )
    meta = remaining_fields.pop("meta") if isinstance(remaining_fields.get("meta"), dict) else {}
    marker = markers.pop_marker(remaining_fields)
    record = Record(
        text,
        tokens,
        tuple(build_span(text, raw_span) for raw_span in converted_spans),
        record_id,
        doc,
        flags=(flag,) if flag else (),
        meta={
            key: value
            for key, value in remaining_fields.items()
            if value not in (None, []) and key not in span_keys
        }
        | meta,
    )
    # Prodigy and Label Studio's JSON-MIN record that an annotator submitted the task.
    is_submitted = answer == "accept" or item.get("annotation_id") not in (None, "")
    return record if is_submitted else markers.apply_task_marker(record, marker)


def _is_span_list(value: Any) -> bool:
    """Return whether `value` is a list without strings; strings are document-level labels."""
    return isinstance(value, list) and not any(isinstance(item, str) for item in value)


def _is_region_list(value: Any) -> bool:
    """Return whether `value` lists Label Studio JSON-MIN regions, whose key is user-defined."""
    first_item = value[0] if isinstance(value, list) and value else None
    return isinstance(first_item, dict) and first_item.keys() >= {"start", "end", "labels"}


def _looks_like_spans(value: Any) -> bool:
    first_item = value[0] if isinstance(value, list) else None
    if isinstance(first_item, list):
        return [type(item) for item in first_item] == [int, int, str]
    return isinstance(first_item, dict) and not first_item.keys().isdisjoint(
        _SPAN_KEY_ALIASES["start"]
    )


def parse_raw_span(span: Any) -> RawSpan:
    """Parse `[start, end, label]`, or an object with keys from `_SPAN_KEY_ALIASES`."""
    if isinstance(span, list) and len(span) >= 3:
        span = dict(zip(("start", "end", "label"), span, strict=False))
    if not isinstance(span, dict):
        raise InvalidRecordError(
            f"the span {span!r:.60} is not [start, end, label].", code="bad_span"
        )
    remaining_fields = {key: value for key, value in span.items() if key not in _DERIVED_SPAN_KEYS}
    fields: dict[str, Any] = {}
    for field, aliases in _SPAN_KEY_ALIASES.items():
        if key := next((key for key in aliases if remaining_fields.get(key) is not None), None):
            fields[field] = remaining_fields.pop(key)
    if isinstance(labels := fields.get("label"), list) and labels:
        fields["label"] = labels[0]
        remaining_fields |= {"further_labels": labels[1:]} if labels[1:] else {}
    if isinstance(fields.get("label"), int):
        fields["label"] = str(fields["label"])
    span_meta = (
        remaining_fields.pop("meta") if isinstance(remaining_fields.get("meta"), dict) else {}
    )
    fields |= {
        "id": json_io.normalize_id(fields.get("id")),
        "meta": (remaining_fields | span_meta) or None,
    }
    try:
        return msgspec.convert(fields, RawSpan, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidRecordError(
            f"the span {span!r:.80} cannot be read: {error}.", code="bad_span"
        ) from None


def _parse_tokens(context: ReadContext, text: str, raw_tokens: Any) -> tuple[Range, ...]:
    if not isinstance(raw_tokens, list) or all(isinstance(token, list) for token in raw_tokens):
        return tuple(msgspec.convert(raw_tokens, list[Range]))
    words = [token.get("text") if isinstance(token, dict) else token for token in raw_tokens]
    if None in words:
        return tuple(msgspec.convert(_get_token_offsets(raw_tokens), list[Range]))
    # Prodigy also has whitespace tokens.
    tokens = locate_words(
        text, [word for word in msgspec.convert(words, list[str]) if word.strip()]
    )
    if tokens is None:
        context.increment_counter(
            "records whose tokens were ignored because they do not match the text"
        )
    return tokens or ()


def _get_token_offsets(tokens: list[Any]) -> list[list[Any]]:
    return [
        [token.get("start"), token.get("end")]
        for token in msgspec.convert(tokens, list[dict[str, Any]])
    ]


def get_user_meta(record: Record) -> dict[str, Any]:
    """Return `record.meta` without the format-specific keys."""
    return {key: value for key, value in record.meta.items() if key not in FORMAT_META_KEYS}


def get_id_fields(record: Record) -> dict[str, Any]:
    """Return the record's `id` and `doc` as JSON fields, omitting None."""
    return {
        key: value for key, value in (("id", record.id), ("doc", record.doc)) if value is not None
    }


def encode_doccano(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield doccano's sequence labelling format, or its relation format if there are relations."""
    for record in records:
        converter = Utf16OffsetConverter(record.text)
        item = {**get_id_fields(record), "text": record.text}
        spans = [
            (converter.to_utf16_offset(span.start), converter.to_utf16_offset(span.end), span.label)
            for span in record.spans
        ]
        if "relations" in record.meta:
            item["entities"] = [
                {
                    "id": _parse_numeric_id(span.id),
                    "label": label,
                    "start_offset": start,
                    "end_offset": end,
                }
                for span, (start, end, label) in zip(record.spans, spans, strict=True)
            ]
        else:
            item["label"] = spans
        if converter.has_surrogate_pairs:
            diagnostics.increment_counter(
                "records whose offsets count UTF-16 units, as doccano does"
            )
            item["offsets"] = "utf-16"
        if str(_parse_numeric_id(record.id)) == record.id:
            item["id"] = _parse_numeric_id(record.id)
        item |= markers.format_marker_field(record)
        meta = get_user_meta(record)
        reserved_keys = (*item, "meta", markers.MARKER_KEY, *_SPAN_LIST_KEYS)
        conflicting_meta = {key: meta.pop(key) for key in reserved_keys if key in meta}
        yield json_io.encode_line(
            item | meta | ({"meta": conflicting_meta} if conflicting_meta else {})
        )


def _parse_numeric_id(string_id: str | None) -> int | str | None:
    return (
        int(string_id)
        if string_id and string_id.isascii() and string_id.isdecimal() and len(string_id) < 16
        else string_id
    )


def encode_prodigy(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield Prodigy tasks, with spans widened to token boundaries as Prodigy requires."""
    answers_by_flag = {flag: answer for answer, flag in _FLAGS_BY_ANSWER.items()}
    for record in records:
        text = record.text
        tokens = [
            (start, end)
            for start, end in get_output_tokens(record, options, diagnostics)
            if start < end
        ]
        spans = [
            (span.meta or {})
            | {"start": tokens[start_index][0], "end": tokens[stop_index - 1][1], "label": label}
            | {"token_start": start_index, "token_end": stop_index - 1}
            | ({} if span.confidence is None else {"score": span.confidence})
            for (start_index, stop_index, label), span in snap_spans_to_tokens(
                record, tokens, diagnostics
            )
        ]
        token_objects = [
            {
                "text": text[start:end],
                "start": start,
                "end": end,
                "id": i,
                "ws": text[end : end + 1].isspace(),
            }
            for i, (start, end) in enumerate(tokens)
        ]
        meta = get_user_meta(record)
        item = {key: meta.pop(key) for key in list(meta) if key.startswith("_")}
        item |= {
            **get_id_fields(record),
            "text": text,
            "tokens": token_objects,
            "spans": spans,
            "meta": meta,
        }
        answer = next(
            (answers_by_flag[flag] for flag in record.flags if flag in answers_by_flag), None
        )
        if answer or record.complete:
            item["answer"] = answer or "accept"
        yield json_io.encode_line(item | markers.format_marker_field(record))
