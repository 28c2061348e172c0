"""Rows of `tokens` and `ner_tags` in the Hugging Face datasets layout, and their JSON Lines."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import Record
from spanferry.formats import json_io, markers
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.formats.tagged_tokens import (
    build_words_and_tags,
    get_output_tokens,
    locate_words,
    read_spans,
)
from spanferry.text.tag_schemes import OUTSIDE_TAG, detect_scheme, parse_tag
from spanferry.text.tokens import join_words

_TOKEN_KEYS = ("tokens", "words")
_TAG_KEYS = ("ner_tags", "tags", "labels", "ner", "label", "bio_tags", "slots")
_IGNORE_INDEX = -100  # the default `ignore_index` of PyTorch's loss functions


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Read JSON Lines. Numeric tags are named by `class_names` or `dataset_info.json`."""
    features: Any = None
    with suppress(OSError, ValueError, LookupError, TypeError):
        info = Path(context.file.name).with_name("dataset_info.json").read_bytes()
        features = msgspec.json.decode(info)["features"]
    return read_rows(context, json_io.read_objects(context), features)


def get_class_names(features: Any, key: str) -> Sequence[str]:
    """Return the `ClassLabel` names of the list column `key` in a dataset's `features`."""
    feature = features.get(key) if isinstance(features, dict) else None
    item_feature = feature[0] if isinstance(feature, list) and feature else feature
    item_feature = (
        item_feature.get("feature", item_feature) if isinstance(item_feature, dict) else None
    )
    names = item_feature.get("names") if isinstance(item_feature, dict) else None
    return [str(name) for name in names] if isinstance(names, list) else ()


def is_tag_list(value: Any) -> bool:
    """Return whether `value` is a non-empty list of tags such as O and B-PER."""
    is_nonempty_list = isinstance(value, list) and len(value) > 0
    return is_nonempty_list and all(isinstance(tag, str) and parse_tag(tag) for tag in value)


def read_rows(context: ReadContext, rows: Iterable[Any], features: Any) -> OptionalRecordIterator:
    """Yield one record per row. Other columns are stored in `meta`."""

    def build_record(context: ReadContext, row: json_io.JsonObject) -> Record:
        remaining_fields = dict(row)
        key = next((key for key in _TOKEN_KEYS if key in remaining_fields), None)
        if key is None:
            raise InvalidRecordError(
                f'the row has no "tokens". Its keys: {", ".join(row)}.', code="missing_tokens"
            )
        words = msgspec.convert(remaining_fields.pop(key), list[str])
        text: Any = remaining_fields.get("text")
        tokens = locate_words(text, words) if isinstance(text, str) else None
        if tokens is None:
            text, tokens = join_words(words)
        else:
            del remaining_fields["text"]
        known_tag_keys = (key for key in _TAG_KEYS if isinstance(remaining_fields.get(key), list))
        key = next(
            chain(
                known_tag_keys,
                (key for key in remaining_fields if is_tag_list(remaining_fields[key])),
            ),
            None,
        )
        raw_tags = remaining_fields.pop(key) if key else None
        spans, unknown_ranges = [], []
        if context.include_labels and raw_tags is None:
            context.increment_counter('rows with no "ner_tags", whose labels are unknown')
            unknown_ranges = [(0, len(text))]
        elif context.include_labels and raw_tags is not None:
            if len(raw_tags) != len(words):
                message = f"the row has {len(words)} tokens but {len(raw_tags)} tags."
                raise InvalidRecordError(message, code="tag_count")
            class_names = context.options.class_names or get_class_names(features, key or "")
            tags = [_resolve_tag(context, tag, class_names) for tag in raw_tags]
            scheme = detect_scheme(tags)
            # One row is too little data to distinguish IOB1 from BIO with an invalid transition.
            spans = read_spans(context, tokens, tags, "bio" if scheme == "iob1" else scheme)
            unknown_ranges = [
                token for token, tag in zip(tokens, raw_tags, strict=True) if tag == _IGNORE_INDEX
            ]
        record_id, doc = (
            json_io.normalize_id(remaining_fields.pop("id", None)),
            json_io.normalize_id(remaining_fields.pop("doc", None)),
        )
        marker = markers.pop_marker(remaining_fields)
        record = Record(
            text,
            tokens,
            tuple(spans),
            record_id,
            doc or None,
            unknown=tuple(unknown_ranges),
            meta=remaining_fields,
        )
        return markers.apply_marker(record, marker, tokens)

    return context.build_records(rows, build_record)


def _resolve_tag(context: ReadContext, tag: Any, class_names: Sequence[str]) -> str:
    if tag == _IGNORE_INDEX:
        return OUTSIDE_TAG
    if isinstance(tag, str):
        tag_name = tag
    elif not isinstance(tag, int):
        raise InvalidRecordError(
            f"the tag {tag!r:.40} is neither a name nor a class number.", code="bad_tag"
        )
    elif not class_names:
        raise context.create_error(
            "the tags are class numbers, but the file has no class names. List them "
            'in order: `ReadOptions.class_names="O,B-PER,I-PER,…"`',
            code="missing_class_names",
        )
    elif not 0 <= tag < len(class_names):
        raise InvalidRecordError(
            f"the tag {tag} is not one of the {len(class_names)} class names.", code="bad_tag"
        )
    else:  # some datasets name their classes without prefixes
        tag_name = class_names[tag] if parse_tag(class_names[tag]) else f"I-{class_names[tag]}"
    if not parse_tag(tag_name):
        raise InvalidRecordError(
            f'"{tag_name:.60}" is not a tag such as O, B-PER or I-PER.', code="bad_tag"
        )
    return tag_name


def build_rows(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[json_io.JsonObject]:
    """Yield rows with fixed keys and no nulls, so that separately written splits share a schema."""
    for index, record in enumerate(records):
        words, [tags] = build_words_and_tags(record, options, diagnostics)
        tokens = () if record.complete else get_output_tokens(record, options, Diagnostics())
        yield {
            "id": record.id or str(index),
            "tokens": words,
            "ner_tags": tags,
            "doc": record.doc or "",
            markers.MARKER_KEY: markers.format_marker(record, tokens),
        }


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield JSON Lines with tags as strings, so no list of class names is needed."""
    return map(json_io.encode_line, build_rows(records, options, diagnostics))
