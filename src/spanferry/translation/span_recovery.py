"""Conversion of marker ranges into projected spans, cross-checked against the projector."""

from collections.abc import Sequence
from itertools import pairwise

from msgspec.structs import replace

from spanferry.core.records import Range, Record, Span, sort_spans
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.tokenized_pair import build_projected_record, tokenize_pair
from spanferry.text.clitics import APOSTROPHES
from spanferry.text.offsets import get_token_range, has_overlap, split_tokens_at_spans
from spanferry.text.tokens import tokenize
from spanferry.translation.detokenization import DetokenizedText
from spanferry.translation.markers import DamagedMarkersError

_MARKER_ORIGIN = "marker"
# Markers are rejected if the projector puts a span, with at least this confidence, on another
# span's marker (a swap) or on unmarked words (a misplacement).
_MIN_SWAP_CONFIDENCE = 0.5
_MIN_MISPLACEMENT_CONFIDENCE = 0.9

# The projector's (character range, confidence) candidates for one span, best first.
RangeCandidates = list[tuple[Range, float]]


def tokenize_translation(translation: DetokenizedText, split_clitics: bool) -> Record:
    """Tokenize `translation`, with a token boundary at each marker.

    Unless `split_clitics` is True, a word is not split at a marker next to an apostrophe.
    """
    text, tokens = translation.text, tokenize(translation.text)
    marker_spans = []
    for start, end in translation.char_ranges:
        start_index, end_index = get_token_range(tokens, start, end)
        if start_index == end_index:
            raise DamagedMarkersError("emptied")
        if not split_clitics and start and text[start - 1] in APOSTROPHES:
            start = min(start, tokens[start_index][0])
        if not split_clitics and end < len(text) and text[end] in APOSTROPHES:
            end = max(end, tokens[end_index - 1][1])
        marker_spans.append(Span(start, end, _MARKER_ORIGIN))
    sorted_spans = sorted(marker_spans, key=lambda span: span.start)
    # Two spans in one word, as in "Ada'Obi", would overlap after extension.
    if any(left.end > right.start for left, right in pairwise(sorted_spans)):
        marker_spans = [Span(start, end, _MARKER_ORIGIN) for start, end in translation.char_ranges]
    return Record(text, split_tokens_at_spans(tokens, marker_spans))


def extract_range_candidates(projected: Record) -> list[RangeCandidates]:
    """Return the projector's candidates for each source span of `projected`, in text order."""
    spans_by_source_range = {
        (span.source.start, span.source.end): span for span in projected.spans if span.source
    }
    projected_spans = (
        spans_by_source_range.get((span.start, span.end))
        for span in sort_spans((projected.source or projected).spans)
    )
    return [
        [((span.start, span.end), span.confidence or 0)]
        + [
            ((alternative.start, alternative.end), alternative.confidence)
            for alternative in span.alternatives
        ]
        if span
        else []
        for span in projected_spans
    ]


def assign_marker_ranges(
    source: Record, marker_ranges: Sequence[Range], candidates_by_span: Sequence[RangeCandidates]
) -> list[Range]:
    """Return the unnumbered `marker_ranges` in the order of the spans of `source`.

    Ranges are assigned greedily by the projector's confidence, and the remainder in order. Raise
    DamagedMarkersError if the remaining spans have different labels.
    """
    spans = sort_spans(source.spans)
    range_by_span_index: dict[int, Range] = {}
    overlaps = [
        (-confidence, span_index, marker_range)
        for span_index, candidates in enumerate(candidates_by_span)
        for predicted_range, confidence in candidates[:1]
        for marker_range in marker_ranges
        if has_overlap(predicted_range, marker_range)
    ]
    for _, span_index, marker_range in sorted(overlaps):
        if (
            span_index not in range_by_span_index
            and marker_range not in range_by_span_index.values()
        ):
            range_by_span_index[span_index] = marker_range
    unassigned_indices = [
        span_index for span_index in range(len(spans)) if span_index not in range_by_span_index
    ]
    if len({spans[span_index].label for span_index in unassigned_indices}) > 1:
        raise DamagedMarkersError("ambiguous")
    unassigned_ranges = [
        marker_range
        for marker_range in marker_ranges
        if marker_range not in range_by_span_index.values()
    ]
    range_by_span_index.update(zip(unassigned_indices, unassigned_ranges, strict=True))
    return [range_by_span_index[span_index] for span_index in range(len(spans))]


def check_marker_ranges(
    source: Record, marker_ranges: Sequence[Range], candidates_by_span: Sequence[RangeCandidates]
) -> None:
    """Raise DamagedMarkersError if the projector confidently puts a span outside its marker."""
    span_texts = [source.text_of(span) for span in sort_spans(source.spans)]
    for span_text, candidates in zip(span_texts, candidates_by_span, strict=True):
        for predicted_range, confidence in candidates[:1]:
            overlapping_texts = {
                marked_text
                for marked_text, marker_range in zip(span_texts, marker_ranges, strict=True)
                if has_overlap(predicted_range, marker_range)
            }
            if span_text not in overlapping_texts and confidence >= (
                _MIN_SWAP_CONFIDENCE if overlapping_texts else _MIN_MISPLACEMENT_CONFIDENCE
            ):
                raise DamagedMarkersError("swapped" if overlapping_texts else "misplaced")


def create_marker_record(
    source: Record,
    target: Record,
    marker_ranges: Sequence[Range],
    candidates_by_span: Sequence[RangeCandidates] | None,
    flags: Sequence[str],
) -> Record:
    """Return the projected record with the spans of `source` at `marker_ranges` in `target`.

    A span's confidence is (1 + p) / 2, where p is the projector's confidence in the same range.
    """
    pair = tokenize_pair(source, target)
    assignment_by_start = {}
    for span_index, (span, marker_range) in enumerate(
        zip(sort_spans(source.spans), marker_ranges, strict=True)
    ):
        word_range = get_token_range(pair.target_char_ranges, *marker_range)
        probability_by_word_range = {
            get_token_range(pair.target_char_ranges, *candidate_range): probability
            for candidate_range, probability in (
                candidates_by_span[span_index] if candidates_by_span else ()
            )
        }
        confidence = (1 + probability_by_word_range.pop(word_range, 0)) / 2
        assignment_by_start[span.start] = SpanAssignment(
            word_range,
            confidence,
            [
                (candidate_range, probability / 2)
                for candidate_range, probability in probability_by_word_range.items()
            ],
        )
    assignments = [
        assignment_by_start[source.spans[span_index].start]
        for span_index in pair.projectable_span_indices
    ]
    return build_projected_record(pair, assignments, flags, _MARKER_ORIGIN, split_clitics=False)


def prepend_flags(record: Record, flags: Sequence[str]) -> Record:
    """Return `record` with `flags` before its existing flags, without duplicates."""
    return replace(record, flags=tuple(dict.fromkeys([*flags, *record.flags])))
