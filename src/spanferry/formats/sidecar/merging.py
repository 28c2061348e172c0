"""Three-way merge of a user's edits into a sidecar record.

`full_record` is the sidecar's record, `baseline` is that record written in the file's format and
read back, and `edited` is the record now in the file. The edit is the difference of the last two.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import replace
from rapidfuzz.distance import Levenshtein

from spanferry.core.events import prune_events
from spanferry.core.records import (
    REASON_ABSENT,
    REASON_REJECTED,
    Alternative,
    Range,
    Record,
    Span,
    Unplaced,
    sort_spans,
)
from spanferry.formats import markers
from spanferry.text.offsets import count_overlap

_PERSON_ORIGIN = "person"


class _OffsetMap:
    """Converts character ranges between two versions of a text, ignoring white space."""

    def __init__(self, old_text: str, new_text: str) -> None:
        self._is_identity = old_text == new_text
        if self._is_identity:
            return
        self._old_offsets = [i for i, char in enumerate(old_text) if not char.isspace()]
        self._new_offsets = [i for i, char in enumerate(new_text) if not char.isspace()]
        self._target_ranges: list[Range] = []
        opcodes = Levenshtein.opcodes("".join(old_text.split()), "".join(new_text.split()))
        for opcode in opcodes:
            length, start = opcode.src_end - opcode.src_start, opcode.dest_start
            if opcode.tag == "delete":
                self._target_ranges += [(start, start)] * length
            else:
                self._target_ranges += [(i, i + 1) for i in range(start, start + length)]

    def convert_range(self, start: int, end: int) -> Range | None:
        """Return the range in the new text, or None if all its characters were deleted."""
        if self._is_identity:
            return start, end
        start_index, stop_index = (
            bisect_left(self._old_offsets, start),
            bisect_left(self._old_offsets, end),
        )
        if start_index == stop_index:
            return None
        start_index, stop_index = (
            self._target_ranges[start_index][0],
            self._target_ranges[stop_index - 1][1],
        )
        return (
            (self._new_offsets[start_index], self._new_offsets[stop_index - 1] + 1)
            if start_index < stop_index
            else None
        )

    def convert_ranges(self, ranges: Iterable[Range]) -> tuple[Range, ...]:
        """Convert `ranges`, omitting deleted ones."""
        return tuple(filter(None, (self.convert_range(*char_range) for char_range in ranges)))

    def convert_items[Item: (Span, Alternative)](self, items: Iterable[Item]) -> tuple[Item, ...]:
        """Convert the offsets of `items`, omitting deleted ones."""
        converted = ((item, self.convert_range(item.start, item.end)) for item in items)
        return tuple(
            replace(item, start=new_range[0], end=new_range[1])
            for item, new_range in converted
            if new_range
        )


def _get_span_key(span: Span) -> tuple[int, int, str]:
    return span.start, span.end, span.label


def _pop_most_similar(candidates: list[Span], span: Span) -> Span | None:
    """Remove and return the candidate with the highest overlap ratio; an equal label wins ties."""

    def compute_score(candidate: Span) -> tuple[float, bool]:
        overlap = count_overlap(_get_span_key(span), _get_span_key(candidate))
        union = max(span.end, candidate.end) - min(span.start, candidate.start)
        return overlap / union, candidate.label == span.label

    best_candidate = max(candidates, key=compute_score, default=None)
    if best_candidate is None or compute_score(best_candidate)[0] <= 0:
        return None
    candidates.remove(best_candidate)
    return best_candidate


def _merge_spans(
    full_spans: Sequence[Span], baseline_spans: Sequence[Span], edited_spans: Sequence[Span]
) -> tuple[list[Span], dict[str | None, str | None]]:
    """Return the merged spans, and the merged id for each id in `edited_spans`."""
    baseline_keys, edited_keys = (
        set(map(_get_span_key, baseline_spans)),
        set(map(_get_span_key, edited_spans)),
    )
    unchanged_spans = list(full_spans)
    removed_spans = [span for span in baseline_spans if _get_span_key(span) not in edited_keys]
    replaceable_spans = list(
        filter(None, (_pop_most_similar(unchanged_spans, span) for span in removed_spans))
    )
    spans, id_map = list(unchanged_spans), {}
    used_ids = {span.id for span in full_spans}
    for span in edited_spans:
        key = _get_span_key(span)
        if key in baseline_keys or key in map(_get_span_key, unchanged_spans):
            merged_span = _pop_most_similar(unchanged_spans, span) or span
        else:
            original_span = _pop_most_similar(replaceable_spans, span)
            new_id = f"{span.id}_edited" if span.id and span.id in used_ids else span.id
            merged_span = replace(span, id=new_id, origin=_PERSON_ORIGIN)
            if original_span and _get_span_key(original_span) == key:
                merged_span = original_span
            elif original_span:
                merged_span = replace(
                    merged_span, id=original_span.id or new_id, source=original_span.source
                )
            spans.append(merged_span)
        id_map[span.id] = merged_span.id
    return spans, id_map


def _merge_events(record: Record, edited: Record, id_map: dict[str | None, str | None]) -> Record:
    """Replace the events of `record` by those of `edited`, with span ids converted by `id_map`."""

    def convert_refs(refs: Iterable[str]) -> tuple[str, ...]:
        return tuple(id_map.get(ref) or ref for ref in refs)

    events = [
        replace(
            event,
            anchors=convert_refs(event.anchors),
            arguments=tuple(
                replace(argument, refs=convert_refs(argument.refs)) for argument in event.arguments
            ),
        )
        for event in edited.events
    ]
    return prune_events(record, record.spans, events)


def _merge_meta(full_record: Record, baseline: Record, edited: Record) -> dict[str, Any]:
    deleted_keys = baseline.meta.keys() - edited.meta.keys()
    changed_fields = {
        key: value
        for key, value in edited.meta.items()
        if (key, value) not in baseline.meta.items()
    }
    return {
        key: value for key, value in full_record.meta.items() if key not in deleted_keys
    } | changed_fields


def _merge_unplaced(
    full_record: Record, spans: Sequence[Span], is_resolved: bool
) -> list[Unplaced]:
    """Keep every source span either placed or unplaced: a deleted span counts as rejected."""
    sources = [span.source for span in spans]
    unplaced = list(full_record.unplaced)
    for item in full_record.missing if is_resolved else ():
        unplaced[unplaced.index(item)] = Unplaced(item.source, REASON_ABSENT)
    deleted_sources = (
        span.source for span in full_record.spans if span.source and span.source not in sources
    )
    return unplaced + [Unplaced(source, REASON_REJECTED) for source in deleted_sources]


def merge_edits(
    full_record: Record, baseline: Record, edited: Record, *, keeps_spacing: bool
) -> Record:
    """Apply the difference between `baseline` and `edited` to `full_record`.

    If `keeps_spacing` is false, a change of white space is a change of tokenisation only.
    """
    is_same_text = edited.text == baseline.text or (
        not keeps_spacing and "".join(edited.text.split()) == "".join(baseline.text.split())
    )
    text = full_record.text if is_same_text else edited.text
    full_offset_map, baseline_offset_map, edited_offset_map = (
        _OffsetMap(record.text, text) for record in (full_record, baseline, edited)
    )
    full_spans = [
        replace(span, alternatives=full_offset_map.convert_items(span.alternatives))
        for span in full_offset_map.convert_items(full_record.spans)
    ]
    spans, id_map = _merge_spans(
        full_spans,
        baseline_offset_map.convert_items(baseline.spans),
        edited_offset_map.convert_items(edited.spans),
    )
    removed_flags = set(baseline.flags) - set(edited.flags)
    flags = [flag for flag in full_record.flags if flag not in removed_flags]
    flags += [flag for flag in edited.flags if flag not in baseline.flags]
    is_resolved = markers.UNPLACED in removed_flags
    unplaced = [
        replace(item, alternatives=full_offset_map.convert_items(item.alternatives))
        for item in _merge_unplaced(full_record, spans, is_resolved)
    ]
    unknown_ranges = full_offset_map.convert_ranges(full_record.unknown)
    if edited.unknown != baseline.unknown or not unknown_ranges:
        unknown_ranges = edited_offset_map.convert_ranges(edited.unknown)
    is_same_tokens = is_same_text and edited.tokens == baseline.tokens
    merged_record = Record(
        text,
        full_record.tokens if is_same_tokens else edited_offset_map.convert_ranges(edited.tokens),
        sort_spans(spans),
        id=full_record.id if edited.id in (baseline.id, None) else edited.id,
        doc=full_record.doc,
        unplaced=tuple(unplaced),
        unknown=unknown_ranges,
        flags=tuple(flags),
        source=full_record.source if edited.source == baseline.source else edited.source,
        meta=_merge_meta(full_record, baseline, edited),
    )
    if edited.events == baseline.events:
        return prune_events(merged_record, merged_record.spans, full_record.events)
    return _merge_events(merged_record, edited, id_map)
