"""JSON objects with their line numbers, from JSON Lines, one JSON document, or Parquet."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import msgspec

from spanferry.formats.read_context import InvalidRecordError, ReadContext
from spanferry.io import limits

JsonObject = dict[str, Any]

_TOO_DEEP_MESSAGE = f"the JSON is nested deeper than the limit of {limits.MAX_JSON_DEPTH} levels."
_BYTE_OFFSET = re.compile(r" \(byte (\d+)\)")
_encode_json = msgspec.json.Encoder().encode


def read_objects(context: ReadContext) -> Iterator[Any]:
    """Yield a dict per line, array item or row, or an InvalidRecordError if it is invalid."""
    if is_parquet(context):
        from spanferry.formats.parquet_io import iterate_rows  # pyarrow is slow to import

        yield from iterate_rows(context)
        return
    values = (
        _read_document_values(context)
        if _is_single_json_document(context)
        else _read_line_values(context)
    )
    for value in values:
        if isinstance(value, dict | InvalidRecordError):
            yield value
        else:
            yield InvalidRecordError(
                'a record must be a JSON object, such as {"text": "…"}.', code="bad_json"
            )


def is_parquet(context: ReadContext) -> bool:
    """Return whether the file is Parquet, in which the Hugging Face Hub stores JSON rows."""
    return next(context.file.iterate_chunks(), b"").startswith(b"PAR1\x15")


def read_document(context: ReadContext) -> Any:
    """Return the value of a file that is one JSON document."""
    return _decode_document(context, context.file.read_text().encode(), Any)


def _is_single_json_document(context: ReadContext) -> bool:
    if context.file.read_head().lstrip().startswith("["):
        return True
    # In a multi-line object, line 1 does not close the object and line 2 does not open another.
    first_lines = list(islice(filter(None, map(str.strip, context.file.iterate_lines())), 2))
    return (
        len(first_lines) == 2
        and not first_lines[0].endswith("}")
        and not first_lines[1].startswith("{")
    )


def _read_line_values(context: ReadContext) -> Iterator[Any]:
    for line in context.iterate_lines():
        if line and not line.isspace():
            yield _decode_item(line.encode())


def _read_document_values(context: ReadContext) -> Iterator[Any]:
    data = context.file.read_text().encode()
    if not data.lstrip().startswith(b"["):
        context.line_number = 1
        yield _decode_document(context, data, Any)
        return
    line_number, previous_end = 1, 0
    for raw_item in map(bytes, _decode_document(context, data, list[msgspec.Raw])):
        start = data.index(raw_item, previous_end)
        context.line_number = line_number = line_number + data.count(b"\n", previous_end, start)
        line_number, previous_end = line_number + raw_item.count(b"\n"), start + len(raw_item)
        yield _decode_item(raw_item)


def _decode_item(data: bytes) -> Any:
    try:
        return _decode_with_depth_limit(data, Any)
    except msgspec.DecodeError as error:
        return InvalidRecordError(f"this is not valid JSON ({error}).", code="bad_json")
    except RecursionError:
        return InvalidRecordError(_TOO_DEEP_MESSAGE, code="limit")


def _decode_document(context: ReadContext, data: bytes, value_type: Any) -> Any:
    try:
        return _decode_with_depth_limit(data, value_type)
    except msgspec.DecodeError as error:
        offset_match = _BYTE_OFFSET.search(str(error))
        line_number = (
            data.count(b"\n", 0, int(offset_match[1]) if offset_match else len(data.rstrip())) + 1
        )
        cause = _BYTE_OFFSET.sub("", str(error))
        raise context.create_error(
            f"this is not valid JSON ({cause}). Export it again.", line_number, code="bad_json"
        ) from None
    except RecursionError:
        raise context.create_error(_TOO_DEEP_MESSAGE, 1, code="limit") from None


def _decode_with_depth_limit(data: bytes, value_type: Any) -> Any:
    value = msgspec.json.decode(data, type=value_type)
    bracket_count = data.count(b"[") + data.count(b"{")
    # "],[" separates sibling lists, such as token offsets, which add no depth.
    if (
        bracket_count > limits.MAX_JSON_DEPTH
        and bracket_count - data.count(b"],[") > limits.MAX_JSON_DEPTH
    ):
        containers = [value] if isinstance(value, dict | list) else []
        for _ in range(limits.MAX_JSON_DEPTH):
            child_lists = (item.values() if isinstance(item, dict) else item for item in containers)
            containers = [
                item
                for children in child_lists
                for item in children
                if isinstance(item, dict | list)
            ]
            if not containers:
                return value
        raise RecursionError
    return value


def normalize_id(value: Any) -> str | None:
    """Return an id of any JSON type as a string; None stays None."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return None if value is None else str(value)


def encode_line(value: Any) -> bytes:
    """Return `value` as one line of JSON Lines."""
    return _encode_json(value) + b"\n"


def encode_array(values: Iterable[Any]) -> Iterator[bytes]:
    """Yield the bytes of a JSON array with one item per line."""
    yield b"["
    for index, value in enumerate(values):
        yield (b",\n" if index else b"\n") + _encode_json(value)
    yield b"\n]"
