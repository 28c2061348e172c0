"""Label Studio's JSON export and import. Its flat JSON-MIN export is read by `span_json`."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import json_io, markers
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.formats.span_json import get_id_fields, get_user_meta, parse_raw_span
from spanferry.formats.standoff import RawSpan, build_spans

_OTHER_RESULTS_KEY = "label_studio_results"
_MODEL_VERSION = "spanferry"
_LOOKAHEAD_RECORDS = 1000  # records checked for model output before the first task is written


class _Annotation(Struct):
    result: list[dict[str, Any]] | None = None
    was_cancelled: bool = False
    ground_truth: bool = False
    created_at: str | int = ""


class _Task(Struct):
    data: dict[str, Any]
    id: Any = None
    annotations: list[_Annotation] = []
    completions: list[_Annotation] = []  # the key for annotations before Label Studio 1.0
    predictions: list[_Annotation | int] = []  # some exports list only their ids


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per task. The labels of an unannotated task are unknown, not empty."""
    return context.build_records(json_io.read_objects(context), _build_record)


def _build_record(context: ReadContext, item: json_io.JsonObject) -> Record:
    task = msgspec.convert(item, _Task)
    results = _select_results(context, task) if context.include_labels else []
    regions = [result for result in results or () if _is_labelled_region(result)]
    raw_spans = [raw_span for region in regions for raw_span in _parse_region(region)]
    data = dict(task.data)
    marker = markers.pop_marker(data)
    text = data.pop(_find_text_key(data, regions))
    record_id, doc = (
        json_io.normalize_id(data.pop("id", task.id)),
        json_io.normalize_id(data.pop("doc", None)),
    )
    if other_results := [result for result in results or () if not _is_labelled_region(result)]:
        data[_OTHER_RESULTS_KEY] = other_results
    if results is None:
        context.increment_counter("tasks with no annotation, whose labels are unknown")
    unknown_ranges = ((0, len(text)),) if results is None else ()
    spans = build_spans(context, text, raw_spans)
    record = Record(text, (), spans, record_id, doc, unknown=unknown_ranges, meta=data)
    if _list_submitted_annotations(task):
        return record
    predicted_spans = tuple(replace(span, origin="model") for span in spans)
    return markers.apply_marker(replace(record, spans=predicted_spans), marker)


def _list_submitted_annotations(task: _Task) -> list[_Annotation]:
    return [
        annotation
        for annotation in (*task.annotations, *task.completions)
        if not annotation.was_cancelled
    ]


def _select_results(context: ReadContext, task: _Task) -> list[dict[str, Any]] | None:
    annotations = _list_submitted_annotations(task)
    if len(annotations) > 1:
        context.increment_counter(
            "tasks with several annotations, of which the ground truth or else the latest is read"
        )
    if not annotations:
        annotations = [
            prediction for prediction in task.predictions if isinstance(prediction, _Annotation)
        ]
        context.increment_counter(
            "tasks with no annotation, whose prediction is read", bool(annotations)
        )
    if not annotations:
        return None
    return (
        max(
            reversed(annotations),
            key=lambda annotation: (annotation.ground_truth, str(annotation.created_at)),
        ).result
        or []
    )


def _is_labelled_region(result: dict[str, Any]) -> bool:
    value = result.get("value")
    return isinstance(value, dict) and "start" in value and bool(value.get("labels"))


def _parse_region(region: dict[str, Any]) -> list[RawSpan]:
    value = region["value"]
    labels = msgspec.convert(value["labels"], list[str])
    score_field = {"score": region.get("score")} if region.get("score") is not None else {}
    id_fields = [{"id": region["id"]} if region.get("id") else {}] + [{}] * len(labels)
    return [
        parse_raw_span(score_field | id_field | value | {"labels": label})
        for label, id_field in zip(labels, id_fields, strict=False)
    ]


def _find_text_key(data: dict[str, Any], regions: list[dict[str, Any]]) -> str:
    """Infer the key of the text in `data`. It is user-defined, and the export omits it."""
    string_keys = [key for key, value in data.items() if isinstance(value, str)]
    span_texts = [str(region["value"].get("text", "")).strip() for region in regions]
    matching_keys = [
        key for key in string_keys if all(span_text in data[key] for span_text in span_texts)
    ]
    for key in (*(region.get("to_name") for region in regions[:1]), "text"):
        if key in string_keys:
            return str(key)
    for candidates in (matching_keys, string_keys):
        if len(candidates) == 1:
            return candidates[0]
    formatted_keys = ", ".join(data) or "none"
    raise InvalidRecordError(
        f'the task\'s data has no "text". Its keys: {formatted_keys}.', code="missing_text"
    )


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield tasks for the default NER interface, `<Labels name="label" toName="text">`."""
    return json_io.encode_array(_build_tasks(records))


def _is_model_output(record: Record) -> bool:
    """Return whether `record` has an unconfirmed predicted span, or has a source and no spans."""
    if not record.spans:
        return record.source is not None
    return any(
        span.origin != "person" and (span.origin or span.confidence is not None)
        for span in record.spans
    )


def _build_tasks(records: Iterable[Record]) -> Iterator[dict[str, Any]]:
    """Yield one task per record, with its spans as either a prediction or an annotation.

    A record without spans does not show whether a model or a person labelled it. It is written as
    a prediction if any earlier record, or any of the first `_LOOKAHEAD_RECORDS`, is model output.
    """
    stream = iter(records)
    first_records = list(islice(stream, _LOOKAHEAD_RECORDS))
    has_model_output = any(map(_is_model_output, first_records))
    for task_number, record in enumerate(chain(first_records, stream), 1):
        is_predicted = _is_model_output(record)
        has_model_output = has_model_output or is_predicted
        yield _build_task(
            record, task_number, is_predicted or (has_model_output and not record.spans)
        )


def _build_task(record: Record, task_number: int, is_predicted: bool) -> dict[str, Any]:
    meta = get_user_meta(record)
    results = [
        {
            "id": span.id or f"s{span_number}",
            "from_name": "label",
            "to_name": "text",
            "type": "labels",
            "value": {
                "start": span.start,
                "end": span.end,
                "text": record.text_of(span),
                "labels": [span.label],
            },
        }
        | ({} if span.confidence is None else {"score": span.confidence})
        for span_number, span in enumerate(record.spans, 1)
    ]
    other_results = meta.pop(_OTHER_RESULTS_KEY, [])
    results += other_results if isinstance(other_results, list) else []
    data = meta | get_id_fields(record) | {"text": record.text}
    task = {"id": task_number, "data": data, "annotations": []}
    if markers.is_unlabelled(record):
        return task
    if record.complete and not is_predicted:
        return task | {"annotations": [{"result": results}]}
    data |= markers.format_marker_field(record)
    prediction: dict[str, Any] = {"model_version": _MODEL_VERSION, "result": results}
    if scores := [span.confidence for span in record.spans if span.confidence is not None]:
        prediction["score"] = min(scores)
    return task | {"predictions": [prediction]}
