"""The native JSON Lines format, which stores every field of a record."""

from collections.abc import Iterable, Iterator

import msgspec

from spanferry.core.diagnostics import Diagnostics
from spanferry.core.records import FORMAT_VERSION, Record
from spanferry.formats import json_io
from spanferry.formats.options import WriteOptions
from spanferry.formats.read_context import OptionalRecordIterator, ReadContext

SIDECAR_DIGEST_KEY = "companion_sha256"
SIDECAR_FORMAT_KEY = "companion_format"  # absent from the sidecars of files written without markers
_KNOWN_KEYS = {*Record.__struct_fields__, "version", SIDECAR_DIGEST_KEY, SIDECAR_FORMAT_KEY}
_NATIVE_ONLY_KEYS = {"version", "unplaced", "unknown", "flags"}


def is_native_object(item: json_io.JsonObject) -> bool:
    """Return whether `item` has a native-only key and no key of another tool's export."""
    export_keys = item.keys() & {"label", "labels", "entities", "answer", "ner_tags"}
    return "text" in item and not export_keys and not _NATIVE_ONLY_KEYS.isdisjoint(item)


def build_record(context: ReadContext, item: json_io.JsonObject) -> Record:
    """Convert a JSON object to a Record. Unknown keys are stored in `meta`."""
    if json_io.normalize_id(item.get("version", FORMAT_VERSION)) != str(FORMAT_VERSION):
        raise context.create_error(
            f"the record has format version {item['version']!r}, and this spanferry reads "
            f"version {FORMAT_VERSION}. Upgrade spanferry.",
            code="unsupported_version",
        )
    id_fields = {key: json_io.normalize_id(item.get(key)) for key in ("id", "doc")}
    record = msgspec.convert(item | id_fields | {"version": FORMAT_VERSION}, Record, strict=False)
    if extra_fields := {key: value for key, value in item.items() if key not in _KNOWN_KEYS}:
        return msgspec.structs.replace(record, meta=extra_fields | record.meta)
    return record


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield one record per line."""
    return context.build_records(json_io.read_objects(context), build_record)


def encode_records(
    records: Iterable[Record], options: WriteOptions, diagnostics: Diagnostics
) -> Iterator[bytes]:
    """Yield one line per record."""
    return map(json_io.encode_line, records)
