"""Projection of a long pair in sections."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from spanferry.align.sections import PairSection, SplitPoint, find_split_points, split_into_sections
from spanferry.align.string_similarity import compute_string_similarity
from spanferry.core.records import Range
from spanferry.encoder.model import Encoder
from spanferry.lexicon.entries import Lexicon
from spanferry.projection.decoder import SpanAssignment
from spanferry.projection.lexicon_constraints import find_approved_ranges
from spanferry.projection.tokenized_pair import TokenizedPair

_MIN_STRING_SIMILARITY, _MIN_SIMILARITY_MARGIN = 0.65, 0.2


class SectionedPair:
    """A pair split into `section_pairs`, each with a subset of its spans.

    A short pair has a single section.
    """

    def __init__(self, pair: TokenizedPair, encoder: Encoder, lexicon: Lexicon | None) -> None:
        split_points = find_split_points(pair.words, encoder)
        self._sections = split_into_sections(
            pair.words, split_points and _filter_split_points(split_points, pair, lexicon)
        )
        is_unsplit = len(self._sections) == 1
        self.section_pairs = (
            [pair]
            if is_unsplit
            else [_create_section_pair(pair, section) for section in self._sections]
        )

    def merge_assignments(
        self, section_assignments: Iterator[list[SpanAssignment]]
    ) -> list[SpanAssignment]:
        """Return the assignments of the whole pair, in its span order and word indices.

        Consumes one item of `section_assignments` for each section that has a span.
        """
        assignments_by_span_index: dict[int, SpanAssignment] = {}
        for section, section_pair in zip(self._sections, self.section_pairs, strict=True):
            if span_indices := section_pair.projectable_span_indices:
                for index, assignment in zip(span_indices, next(section_assignments), strict=True):
                    assignments_by_span_index[index] = _shift_assignment(
                        assignment, section.target_start
                    )
        return [assignments_by_span_index[index] for index in sorted(assignments_by_span_index)]


def _filter_split_points(
    split_points: Sequence[SplitPoint], pair: TokenizedPair, lexicon: Lexicon | None
) -> list[SplitPoint]:
    """Drop the split points inside a span, or between a span and its likely translation.

    A translator may replace a name with a pronoun and move the name to the next sentence.
    """
    (source, _), spans = pair.projection_input
    source_starts, target_starts = zip(*split_points, strict=True)
    sections = split_into_sections(pair.words, split_points)
    approved_ranges_by_span = (
        find_approved_ranges(pair, lexicon) if lexicon else [[] for _ in spans]
    )
    dropped_indices: set[int] = set()
    for (start, stop), approved_ranges in zip(spans, approved_ranges_by_span, strict=True):
        section_index = bisect_right(source_starts, start)
        required_section_indices = [section_index, bisect_right(source_starts, stop - 1)]
        required_section_indices += _find_matching_neighbor_sections(
            max(source[start:stop], key=len), sections, section_index
        )
        section_ranges = [
            (
                bisect_right(target_starts, target_start),
                bisect_right(target_starts, target_stop - 1),
            )
            for target_start, target_stop in approved_ranges
        ]
        required_section_indices += min(
            section_ranges,
            key=lambda section_range: (
                abs(section_range[0] - section_index) + abs(section_range[1] - section_index)
            ),
            default=(),
        )
        dropped_indices.update(range(min(required_section_indices), max(required_section_indices)))
    return [
        split_point
        for index, split_point in enumerate(split_points)
        if index not in dropped_indices
    ]


def _find_matching_neighbor_sections(
    word: str, sections: Sequence[PairSection], section_index: int
) -> list[int]:
    """Return the indices of adjacent sections that match `word` far better than its own does."""
    nearby_indices = range(max(section_index - 1, 0), min(section_index + 2, len(sections)))
    max_similarity_by_index = {
        index: compute_string_similarity([word], sections[index].words[1]).max()
        for index in nearby_indices
    }
    return [
        index
        for index in nearby_indices
        if max_similarity_by_index[index] >= _MIN_STRING_SIMILARITY
        and max_similarity_by_index[index]
        >= max_similarity_by_index[section_index] + _MIN_SIMILARITY_MARGIN
    ]


def _create_section_pair(pair: TokenizedPair, section: PairSection) -> TokenizedPair:
    """Return `pair` restricted to `section`. Spans of other sections get the range (0, 0)."""
    (source, target), source_start, target_start = section
    word_ranges = [
        (start - source_start, stop - source_start)
        if source_start <= start < source_start + len(source)
        else (0, 0)
        for start, stop in pair.span_word_ranges
    ]
    char_ranges = pair.target_char_ranges[target_start : target_start + len(target)]
    return replace(
        pair, words=section.words, span_word_ranges=word_ranges, target_char_ranges=char_ranges
    )


def _shift_assignment(assignment: SpanAssignment, offset: int) -> SpanAssignment:
    def shift_range(word_range: Range) -> Range:
        return word_range[0] + offset, word_range[1] + offset

    if not offset:
        return assignment
    alternatives = [
        (shift_range(word_range), probability)
        for word_range, probability in assignment.alternatives
    ]
    return replace(
        assignment,
        word_range=assignment.word_range and shift_range(assignment.word_range),
        alternatives=alternatives,
    )
