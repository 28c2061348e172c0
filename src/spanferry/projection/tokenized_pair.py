"""Conversion of records to a method's word ranges, and of its assignments back to a record."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from spanferry.align.limits import check_span_count, check_word_count
from spanferry.align.similarity import SentencePair
from spanferry.core.errors import InputError
from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, list_event_references
from spanferry.core.records import (
    FLAG_DRIFT,
    FLAG_EMPTY,
    REASON_NO_WORDS,
    REASON_REJECTED,
    Alternative,
    Range,
    Record,
    Span,
    Unplaced,
    sort_spans,
)
from spanferry.formats.links import Link
from spanferry.projection.boundary_priors import EventProjectionInput
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.event_projection import project_events
from spanferry.projection.features import ProjectionInput
from spanferry.text.clitics import strip_clitics
from spanferry.text.offsets import (
    find_uncovered_ranges,
    get_char_range,
    get_token_range,
    split_tokens_at_spans,
)
from spanferry.text.tokens import split_at_spaces, tokenize

_MAX_ALTERNATIVES = 3
_CONFIDENCE_DECIMALS = 4


@dataclass(frozen=True, slots=True)
class TokenizedPair:
    """A source record and its translation, split into the words that a method operates on."""

    source: Record
    target: Record
    generated_target_tokens: tuple[Range, ...]  # empty if `target` already has tokens
    target_char_ranges: Sequence[Range]  # the character range of each target word
    words: SentencePair
    span_word_ranges: list[Range]  # the word range of each source span
    links: list[Link] | None
    rejected_span_indices: frozenset[int] = frozenset()  # source spans that the lexicon rejects

    @property
    def projectable_span_indices(self) -> list[int]:
        """The indices of the source spans that cover a word and are not rejected."""
        return [
            index
            for index, (start, stop) in enumerate(self.span_word_ranges)
            if start < stop and index not in self.rejected_span_indices
        ]

    @property
    def projection_input(self) -> ProjectionInput:
        """The words, and the word ranges of the projectable spans."""
        return self.words, tuple(
            self.span_word_ranges[index] for index in self.projectable_span_indices
        )

    @property
    def event_projection_input(self) -> EventProjectionInput:
        """The projection input, and each projectable span's role in the source's events."""
        events, spans = self.source.events, self.source.spans
        role_by_span_id: dict[str | None, str] = {
            span_id: ARGUMENT_LABEL for event in events for span_id in list_event_references(event)
        }
        role_by_span_id |= {span_id: ANCHOR_LABEL for event in events for span_id in event.anchors}
        return EventProjectionInput(
            self.projection_input,
            tuple(role_by_span_id.get(spans[index].id) for index in self.projectable_span_indices),
        )


def tokenize_pair(
    source: Record, target: Record | str, links: Sequence[Link] | None = None
) -> TokenizedPair:
    """Return the pair as words, tokenising each side that has no tokens.

    `links` index the records' own tokens, or whitespace-separated words if a record has none.
    """
    target = Record(target) if isinstance(target, str) else target
    split_text = tokenize if links is None else split_at_spaces
    original_tokens = (
        source.tokens or split_text(source.text),
        target.tokens or split_text(target.text),
    )
    # Split source tokens at span boundaries, so that only the span's characters are matched.
    tokens = (
        (split_tokens_at_spans(original_tokens[0], source.spans), original_tokens[1])
        if links is None
        else original_tokens
    )
    kept_indices = [
        [index for index, (start, end) in enumerate(side) if record.text[start:end].strip()]
        for record, side in zip((source, target), tokens, strict=True)
    ]
    source_ranges, target_ranges = (
        [side[index] for index in indices]
        for side, indices in zip(tokens, kept_indices, strict=True)
    )
    if source.spans:
        check_span_count(len(source.spans))
        check_word_count(max(len(source_ranges), len(target_ranges)))
    return TokenizedPair(
        source,
        target,
        () if target.tokens else original_tokens[1],
        target_ranges,
        (
            tuple(source.text[start:end] for start, end in source_ranges),
            tuple(target.text[start:end] for start, end in target_ranges),
        ),
        [get_token_range(source_ranges, span.start, span.end) for span in source.spans],
        None
        if links is None
        else _reindex_links(
            links, kept_indices, (len(original_tokens[0]), len(original_tokens[1]))
        ),
    )


def _reindex_links(
    links: Sequence[Link], kept_indices: list[list[int]], token_counts: Range
) -> list[Link]:
    """Convert `links` from token indices to word indices, which skip whitespace-only tokens."""
    for link in links:
        if not (0 <= link[0] < token_counts[0] and 0 <= link[1] < token_counts[1]):
            raise InputError(
                f"a link joins words {link[0] + 1} and {link[1] + 1}, but the pair has "
                f"{token_counts[0]} and {token_counts[1]} words. If the links are 1-based, pass "
                "`links_base=1`; otherwise compute them on the same tokens as these files.",
                code="link_out_of_range",
            )
    source_index_map, target_index_map = (
        {token_index: word_index for word_index, token_index in enumerate(side)}
        for side in kept_indices
    )
    return [
        (source_index_map[i], target_index_map[j])
        for i, j in links
        if i in source_index_map and j in target_index_map
    ]


def build_projected_record(
    pair: TokenizedPair,
    assignments: Sequence[SpanAssignment],
    flags: Sequence[str],
    origin: str,
    split_clitics: bool,
) -> Record:
    """Return the target with its spans and events, given one assignment per projectable span."""
    source, target = pair.source, pair.target
    spans, unplaced = [], []
    assignment_by_index = dict(zip(pair.projectable_span_indices, assignments, strict=True))
    for index, span in enumerate(source.spans):
        reason = REASON_REJECTED if index in pair.rejected_span_indices else REASON_NO_WORDS
        assignment = assignment_by_index.get(index) or SpanAssignment(None, reason=reason)
        scored_ranges = [
            *([(assignment.word_range, assignment.confidence)] if assignment.word_range else []),
            *assignment.alternatives,
        ]
        candidates = []
        max_range_count = _MAX_ALTERNATIVES + bool(assignment.word_range)
        for word_range, confidence in scored_ranges[:max_range_count]:
            start, end = get_char_range(pair.target_char_ranges, *word_range)
            if split_clitics:
                start, end = strip_clitics(target.text, start, end, source.text_of(span))
            # Convert to float, so that local and deserialised shards produce identical output.
            candidates.append(
                Alternative(start, end, round(float(confidence or 0), _CONFIDENCE_DECIMALS))
            )
        if assignment.word_range:
            best_candidate, *alternatives = candidates
            spans.append(
                Span(
                    best_candidate.start,
                    best_candidate.end,
                    span.label,
                    span.id,
                    best_candidate.confidence,
                    origin,
                    span,
                    tuple(alternatives),
                )
            )
        else:
            unplaced.append(Unplaced(span, assignment.reason, tuple(candidates)))
    record = replace(
        target,
        tokens=target.tokens or split_tokens_at_spans(pair.generated_target_tokens, spans),
        spans=sort_spans(spans),
        id=source.id or target.id,
        doc=source.doc or target.doc,
        unplaced=tuple(unplaced),
        flags=tuple(dict.fromkeys([*flags, *source.flags])),
        events=(),
        source=source,
    )
    record = project_events(record)
    # A missing span could be anywhere, so all text outside the placed spans becomes unknown.
    is_incomplete = (
        record.missing
        or source.missing
        or source.unknown
        or FLAG_DRIFT in flags
        or FLAG_EMPTY in flags
    )
    return replace(
        record,
        unknown=find_uncovered_ranges(record.spans, len(target.text)) if is_incomplete else (),
    )
