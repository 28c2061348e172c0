"""Reading of a brat document."""

import re
from bisect import bisect_right
from collections import defaultdict
from pathlib import Path

import msgspec
from msgspec import Struct, structs

from spanferry.core.records import Argument, Event, Range, Record, Span, sort_spans
from spanferry.formats import markers
from spanferry.formats.brat import (
    AUXILIARY_LINE,
    FRAGMENTS_KEY,
    MARKER_TYPE,
    META_KEY,
    BratMetadata,
    find_refs,
    parse_equivalence_sets,
)
from spanferry.formats.read_context import InvalidRecordError, OptionalRecordIterator, ReadContext
from spanferry.formats.standoff import RawSpan, build_span, convert_to_code_points, matches_text
from spanferry.io.input import InputFile

_TEXT_BOUND_LINE = re.compile(r"(T\S*)\s+(\S+) (\d+ \d+(?:;\d+ \d+)*)(?:[\t ](.*))?")
_EVENT_LINE = re.compile(r"(E\S*)\s+([^\s:]+):(\S+)((?:\s+[^\s:]+:\S+)*)\s*")
_NONEMPTY_LINE = re.compile(r"[^\r\n]+")


class _Annotation(Struct):
    """One line of an `.ann` file."""

    id: str
    line_number: int
    value: RawSpan | Span | Event | str
    refs: tuple[str, ...] = ()


def read_records(context: ReadContext) -> OptionalRecordIterator:
    """Yield the records of the document that the `.ann` file in `context` annotates."""
    annotation_path = Path(context.file.name)
    if annotation_path.suffix != ".ann" or not annotation_path.with_suffix(".txt").is_file():
        raise context.create_error(
            "brat requires an .ann file and a .txt file with the same stem in one directory.",
            code="missing_text_file",
        )
    text_file = InputFile(annotation_path.with_suffix(".txt"), context.options.encoding)
    annotations = _parse_annotations(context) if context.include_labels else []
    text, annotations = _resolve_offsets(context, text_file.read_text(), annotations)
    groups = _group_connected_annotations(context, annotations)
    record_ranges = _find_record_ranges(text, [extent for extent, _ in groups])
    annotations_by_record: dict[int, list[_Annotation]] = defaultdict(list)
    starts = [start for start, _ in record_ranges]
    for (start, _), members in groups:
        annotations_by_record[bisect_right(starts, start) - 1] += members
    next_starts = [*starts[1:], len(text)]
    for record_index, (start, end) in enumerate(record_ranges):
        members = sorted(
            annotations_by_record[record_index], key=lambda annotation: annotation.line_number
        )
        context.line_number = members[0].line_number if members else None
        members, marker = _split_marker(members)
        lines = [member.value for member in members if isinstance(member.value, str)]
        metadata = BratMetadata(
            "" if record_index else text[:start], text[end : next_starts[record_index]], lines
        )
        spans = [member.value for member in members if isinstance(member.value, Span)]
        spans = [
            structs.replace(span, start=span.start - start, end=span.end - start) for span in spans
        ]
        record = Record(
            text[start:end],
            spans=sort_spans(spans),
            doc=annotation_path.stem,
            events=_add_equivalent_mentions(
                [member.value for member in members if isinstance(member.value, Event)], lines
            ),
            meta={META_KEY: metadata_fields}
            if (metadata_fields := msgspec.to_builtins(metadata))
            else {},
        )
        yield markers.apply_task_marker(record, marker)


def _split_marker(annotations: list[_Annotation]) -> tuple[list[_Annotation], str]:
    """Return the annotations without the marker's span and note, and the marker."""
    marker_ids = {
        annotation.id
        for annotation in annotations
        if isinstance(annotation.value, Span) and annotation.value.label == MARKER_TYPE
    }
    if not marker_ids:
        return annotations, ""
    marker_notes = [
        annotation
        for annotation in annotations
        if annotation.id[0] == "#" and not marker_ids.isdisjoint(annotation.refs)
    ]
    marker = "+".join(str(note.value).rpartition("\t")[2] for note in marker_notes)
    other_annotations = [
        annotation
        for annotation in annotations
        if annotation.id not in marker_ids and annotation not in marker_notes
    ]
    return other_annotations, marker or markers.UNKNOWN


def _add_equivalent_mentions(events: list[Event], lines: list[str]) -> tuple[Event, ...]:
    """Return `events` with each argument extended by the mentions that Equiv lines link to it."""
    equivalents_by_id: dict[str, list[str]] = {}
    for refs in parse_equivalence_sets(lines):
        merged_ids = list(
            dict.fromkeys(
                equivalent_id for ref in refs for equivalent_id in equivalents_by_id.get(ref, [ref])
            )
        )
        equivalents_by_id |= dict.fromkeys(merged_ids, merged_ids)

    def extend_argument(argument: Argument) -> Argument:
        [ref] = argument.refs
        return Argument(argument.role, tuple(dict.fromkeys([ref, *equivalents_by_id.get(ref, ())])))

    return tuple(
        structs.replace(event, arguments=tuple(map(extend_argument, event.arguments)))
        for event in events
    )


def _parse_annotations(context: ReadContext) -> list[_Annotation]:
    annotations = []
    for line_number, line in enumerate(context.file.iterate_lines(), 1):
        if match := _TEXT_BOUND_LINE.fullmatch(line):
            annotations.append(_Annotation(match[1], line_number, _parse_text_bound(match)))
        elif match := _EVENT_LINE.fullmatch(line):
            roles = [item.split(":", 1) for item in match[4].split()]
            arguments = tuple(Argument(role, (ref,)) for role, ref in roles)
            event = Event(match[1], match[2], (match[3],), arguments)
            annotations.append(
                _Annotation(match[1], line_number, event, (match[3], *(ref for _, ref in roles)))
            )
        elif match := AUXILIARY_LINE.fullmatch(line):
            annotation_id = f"*{line_number}" if match[1] == "*" else match[1]
            annotations.append(
                _Annotation(
                    annotation_id, line_number, line, tuple(ref[0] for ref in find_refs(match))
                )
            )
        elif line.strip():
            _skip_annotation(
                context,
                f"{line[:60]!r} is not a brat annotation.",
                line_number,
                code="bad_annotation",
            )
    return annotations


def _parse_text_bound(match: re.Match[str]) -> RawSpan:
    fragments = sorted(
        [int(offset[:15]) for offset in fragment.split()] for fragment in match[3].split(";")
    )
    start, end = fragments[0][0], max(end for _, end in fragments)
    if len(fragments) == 1:
        return RawSpan(start, end, match[2], match[4], match[1])
    meta = {
        FRAGMENTS_KEY: [
            [fragment_start - start, fragment_end - start]
            for fragment_start, fragment_end in fragments
        ]
    }
    return RawSpan(start, end, match[2], None, match[1], meta=meta)


def _resolve_offsets(
    context: ReadContext, text: str, annotations: list[_Annotation]
) -> tuple[str, list[_Annotation]]:
    """Return the text variant that matches the offsets, and annotations with validated spans."""
    raw_spans = [
        annotation.value for annotation in annotations if isinstance(annotation.value, RawSpan)
    ]
    # An editor or git may have changed line ends, or added a byte-order mark that brat counted.
    normalized_text = re.sub(r"\r\n?", "\n", text)
    text_variants = [text, normalized_text, normalized_text.replace("\n", "\r\n"), f"\ufeff{text}"]
    text = max(
        text_variants,
        key=lambda variant: sum(matches_text(variant, raw_span) for raw_span in raw_spans),
    )
    converted_spans = iter(convert_to_code_points(context, text, raw_spans))
    valid_annotations = []
    for annotation in annotations:
        if isinstance(annotation.value, RawSpan):
            try:
                annotation.value = span = build_span(text, next(converted_spans))
            except InvalidRecordError as error:
                _skip_annotation(context, str(error), annotation.line_number, code=error.code)
                continue
            description = "discontinuous spans, each read from its first fragment to its last"
            context.increment_counter(
                description,
                span.meta is not None and span.label != MARKER_TYPE,
                annotation.line_number,
            )
        valid_annotations.append(annotation)
    return text, valid_annotations


def _skip_annotation(context: ReadContext, message: str, line_number: int, *, code: str) -> None:
    context.report_invalid_record(message, line_number, code=code)
    context.increment_counter("bad annotations skipped", line_number=line_number)


def _group_connected_annotations(
    context: ReadContext, annotations: list[_Annotation]
) -> list[tuple[Range, list[_Annotation]]]:
    """Return the connected components of the reference graph, each with its character range."""
    annotations_by_id: dict[str, _Annotation] = {}
    for annotation in annotations:
        if annotations_by_id.setdefault(annotation.id, annotation) is not annotation:
            _skip_annotation(
                context,
                f"the id {annotation.id} is used twice.",
                annotation.line_number,
                code="repeated_id",
            )
    while dangling_refs := [
        (annotation, ref)
        for annotation in annotations_by_id.values()
        for ref in annotation.refs
        if ref not in annotations_by_id
    ]:
        for annotation, ref in dangling_refs:
            if annotations_by_id.pop(annotation.id, None):
                _skip_annotation(
                    context,
                    f"the annotation refers to {ref}, which is missing.",
                    annotation.line_number,
                    code="dangling",
                )
    referrers_by_id = defaultdict(list)
    for annotation in annotations_by_id.values():
        for ref in annotation.refs:
            referrers_by_id[ref].append(annotation.id)
    groups = []
    while annotations_by_id:
        members = [annotations_by_id.popitem()[1]]
        for member in members:
            members += [
                annotations_by_id.pop(neighbor_id)
                for neighbor_id in (*member.refs, *referrers_by_id[member.id])
                if neighbor_id in annotations_by_id
            ]
        if spans := [member.value for member in members if isinstance(member.value, Span)]:
            groups.append(
                ((min(span.start for span in spans), max(span.end for span in spans)), members)
            )
        else:
            _skip_annotation(
                context,
                "the annotation refers to no text span.",
                members[0].line_number,
                code="dangling",
            )
    return groups


def _find_record_ranges(text: str, extents: list[Range]) -> list[Range]:
    """Return the ranges of the non-blank lines, merging lines that one of `extents` overlaps."""
    line_ranges = [
        match.span() for match in _NONEMPTY_LINE.finditer(text) if not match[0].isspace()
    ]
    record_ranges: list[Range] = []
    for start, end in sorted(line_ranges + extents):
        if record_ranges and start <= record_ranges[-1][1]:
            record_ranges[-1] = (record_ranges[-1][0], max(end, record_ranges[-1][1]))
        else:
            record_ranges.append((start, end))
    return record_ranges
