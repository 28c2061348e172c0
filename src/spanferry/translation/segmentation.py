"""Splitting of a text into segments within an engine's length limit."""

import re
from collections.abc import Iterator

from spanferry.text.sentences import find_sentence_ranges
from spanferry.translation.markers import MARKED_SPAN_PATTERN

# Split points for a sentence that is too long, in order of preference.
_BREAK_PATTERNS = (re.compile(r"[,;:،؛] |[，；、]"), re.compile(r" "), re.compile(r"."))


def segment_text(text: str, max_length: int, by_sentence: bool) -> list[str]:
    """Split `text` into segments of at most `max_length` characters.

    It is split at sentence boundaries if it is too long or `by_sentence` is True. A marked span
    is split only if there is no other split point.
    """
    if len(text) <= max_length and not by_sentence:
        return [text]
    protected_offsets = {
        offset
        for marked_span in MARKED_SPAN_PATTERN.finditer(text)
        for offset in range(marked_span.start() + 1, marked_span.end())
    }
    start_offsets = [
        start for start, _ in find_sentence_ranges(text)[1:] if start not in protected_offsets
    ]
    return [
        segment
        for start, end in zip([0, *start_offsets], [*start_offsets, len(text)], strict=True)
        for segment in map(
            str.strip, _split_long_sentence(text, start, end, max_length, protected_offsets)
        )
        if segment
    ]


def _split_long_sentence(
    text: str, start: int, end: int, max_length: int, protected_offsets: set[int]
) -> Iterator[str]:
    while end - start > max_length:
        search_range = start + max_length // 3, start + max_length
        offsets_by_pattern = (
            [
                match.end()
                for match in pattern.finditer(text, *search_range)
                if match.end() not in protected_offsets
            ]
            for pattern in _BREAK_PATTERNS
        )
        split_offset = next(
            (offsets[-1] for offsets in offsets_by_pattern if offsets), start + max_length
        )
        yield text[start:split_offset]
        start = split_offset
    yield text[start:end]
