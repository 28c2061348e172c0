"""The marker: a string that identifies an incomplete record in a non-native format.

A marker is a list of reasons joined by `+`: the record's flags, `unplaced`, and `unknown` with an
optional half-open range, as in `misaligned+unknown:4-9`. `unlabelled` is text with no labels yet.
"""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import Any
from urllib.parse import quote, unquote

from msgspec.structs import replace

from spanferry.core.records import Range, Record
from spanferry.text.offsets import get_token_range

MARKER_KEY = "incomplete"
COMPLETE, UNKNOWN, UNLABELLED = "no", "unknown", "unlabelled"
UNPLACED = "unplaced"  # read as a flag, because the source span is not in the file

_UNKNOWN_RANGE = re.compile(rf"{UNKNOWN}:(\d{{1,15}})-(\d{{1,15}})")


def is_unlabelled(record: Record) -> bool:
    """Return whether the whole text is unknown and the record has no annotation or flag."""
    if record.spans or record.events or record.flags or record.unplaced:
        return False
    return record.unknown == ((0, len(record.text)),)


def mark_unlabelled(record: Record) -> Record:
    """Mark the whole text as unknown if `record` has text but no spans or events."""
    if record.spans or record.events or not record.text:
        return record
    return replace(record, unknown=((0, len(record.text)),))


def _list_record_reasons(record: Record) -> list[str]:
    flags = dict.fromkeys([*record.flags, *([UNPLACED] if record.missing else [])])
    return [quote(flag, safe="") for flag in flags]


def _find_unknown_token_ranges(record: Record, tokens: Sequence[Range]) -> list[Range]:
    """Return `record.unknown` as token ranges; the full range if its ranges cover no token."""
    ranges = [get_token_range(tokens, *char_range) for char_range in record.unknown]
    nonempty_ranges = [
        (start_index, stop_index) for start_index, stop_index in ranges if start_index < stop_index
    ]
    return nonempty_ranges or ([(0, len(tokens))] if ranges else [])


def format_marker(record: Record, tokens: Sequence[Range] | None = None) -> str:
    """Return the marker, or "" for a complete record. Ranges index `tokens`, or else characters."""
    if record.complete:
        return ""
    if is_unlabelled(record):
        return UNLABELLED
    ranges = record.unknown if tokens is None else _find_unknown_token_ranges(record, tokens)
    unknown_reasons = [f"{UNKNOWN}:{start}-{end}" for start, end in ranges]
    return "+".join(_list_record_reasons(record) + unknown_reasons)


def format_marker_field(record: Record) -> dict[str, str]:
    """Return the marker as a JSON field, or no field for a complete record."""
    return {} if record.complete else {MARKER_KEY: format_marker(record)}


def format_token_markers(record: Record, tokens: Sequence[Range]) -> list[str]:
    """Return a marker without ranges for each token; one marker if `tokens` is empty."""
    reasons = _list_record_reasons(record)
    markers = ["+".join(reasons) or COMPLETE] * max(len(tokens), 1)
    for start_index, stop_index in _find_unknown_token_ranges(record, tokens):
        stop_index = max(stop_index, 1)
        markers[start_index:stop_index] = ["+".join([*reasons, UNKNOWN])] * (
            stop_index - start_index
        )
    return markers


def join_token_markers(markers: Sequence[str]) -> str:
    """Combine one marker per token into a record's marker, with token ranges."""
    split_markers = [marker.split("+") for marker in markers]
    reasons = [
        reason for token_reasons in split_markers for reason in token_reasons if reason != UNKNOWN
    ]
    start_index = 0
    for is_unknown, run in groupby(UNKNOWN in token_reasons for token_reasons in split_markers):
        stop_index = start_index + len(list(run))
        if is_unknown:
            reasons.append(f"{UNKNOWN}:{start_index}-{stop_index}")
        start_index = stop_index
    return "+".join(dict.fromkeys(reasons))


def pop_marker(fields: dict[str, Any]) -> str:
    """Remove and return the marker in `fields`. A value that is not a string is user metadata."""
    return str(fields.pop(MARKER_KEY)) if isinstance(fields.get(MARKER_KEY), str) else ""


def apply_marker(record: Record, marker: str, tokens: Sequence[Range] | None = None) -> Record:
    """Add the flags and unknown ranges in `marker`. Ranges index `tokens`, or else characters."""
    if not marker:
        return record
    flags, unknown_ranges = list(record.flags), list(record.unknown)
    full_range = (0, len(record.text))
    for reason in map(str.strip, marker.split("+")):
        if match := _UNKNOWN_RANGE.fullmatch(reason):
            start, end = int(match[1]), int(match[2])
            if not start < end <= len(record.text if tokens is None else tokens):
                unknown_ranges.append(full_range)  # the text was edited, so the range is invalid
            elif tokens is None:
                unknown_ranges.append((start, end))
            else:
                unknown_ranges.append((tokens[start][0], tokens[end - 1][1]))
        elif reason in (UNKNOWN, UNLABELLED):
            unknown_ranges.append(full_range)
        elif reason not in ("", COMPLETE):
            flags.append(unquote(reason))
    return replace(
        record, flags=tuple(dict.fromkeys(flags)), unknown=tuple(dict.fromkeys(unknown_ranges))
    )


def apply_task_marker(record: Record, marker: str) -> Record:
    """Apply a marker from an annotation tool, where adding a span cancels `unlabelled`."""
    return record if marker == UNLABELLED and record.spans else apply_marker(record, marker)
