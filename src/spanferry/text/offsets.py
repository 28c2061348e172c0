"""Conversions between code point, token and UTF-16 offsets."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from operator import itemgetter

from spanferry.core.records import Range, Span

type RangeLike = tuple[int, int, *tuple[object, ...]]  # a range, optionally with a label

_get_start, _get_end = itemgetter(0), itemgetter(1)
_ASTRAL_CHARACTER = re.compile("[\U00010000-\U0010ffff]")


def get_token_range(tokens: Sequence[Range], start: int, end: int) -> Range:
    """Return the half-open range of `tokens` that overlap a character range; it may be empty."""
    start_index = bisect_right(tokens, start, key=_get_end)
    return start_index, max(start_index, bisect_left(tokens, end, key=_get_start))


def get_char_range(tokens: Sequence[Range], start_index: int, end_index: int) -> Range:
    """Return the character range of `tokens[start_index:end_index]`, which must not be empty."""
    return tokens[start_index][0], tokens[end_index - 1][1]


def has_overlap(first_range: RangeLike, second_range: RangeLike) -> bool:
    """Return whether two half-open ranges overlap."""
    return first_range[0] < second_range[1] and second_range[0] < first_range[1]


def count_overlap(first_range: RangeLike, second_range: RangeLike) -> int:
    """Return the number of positions that two half-open ranges share."""
    return max(0, min(first_range[1], second_range[1]) - max(first_range[0], second_range[0]))


def split_tokens_at_spans(tokens: tuple[Range, ...], spans: Iterable[Span]) -> tuple[Range, ...]:
    """Return `tokens`, split at every span boundary that is inside a token."""
    split_tokens = list(tokens)
    for boundary in sorted({boundary for span in spans for boundary in (span.start, span.end)}):
        token_index = bisect_right(split_tokens, boundary, key=_get_end)
        if token_index < len(split_tokens) and split_tokens[token_index][0] < boundary:
            start, end = split_tokens[token_index]
            split_tokens[token_index : token_index + 1] = (start, boundary), (boundary, end)
    return tuple(split_tokens)


def find_uncovered_ranges(spans: Sequence[Span], length: int) -> tuple[Range, ...]:
    """Return the ranges in [0, `length`) that no span covers. `spans` must be sorted by start."""
    gaps, covered_end = [], 0
    for span in spans:
        gaps.append((covered_end, span.start))
        covered_end = max(covered_end, span.end)
    return tuple((start, end) for start, end in [*gaps, (covered_end, length)] if start < end)


class Utf16OffsetConverter:
    """An offset converter for one text. Characters beyond U+FFFF take two UTF-16 code units."""

    def __init__(self, text: str) -> None:
        self._code_point_offsets = [match.start() for match in _ASTRAL_CHARACTER.finditer(text)]
        self._utf16_offsets = [
            offset + preceding_count
            for preceding_count, offset in enumerate(self._code_point_offsets)
        ]

    @property
    def has_surrogate_pairs(self) -> bool:
        """Whether the text has a character beyond U+FFFF, so that the two offset units differ."""
        return bool(self._code_point_offsets)

    def to_utf16_offset(self, offset: int) -> int:
        """Convert a code point `offset` to UTF-16 code units."""
        return offset + bisect_left(self._code_point_offsets, offset)

    def to_code_point_offset(self, offset: int) -> int:
        """Convert a UTF-16 `offset` to code points."""
        return offset - bisect_left(self._utf16_offsets, offset)
