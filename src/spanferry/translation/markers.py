"""Insertion of span markers into a sentence, and their extraction from its translation."""

import re
from collections.abc import Callable, Iterable, Sequence
from itertools import count, islice, pairwise
from typing import Protocol

from spanferry.core.records import Range
from spanferry.translation.detokenization import DetokenizedText

TAG_PATTERN = re.compile(r"< ?(/?) ?x ?(\d+) ?>", re.IGNORECASE)
_BRACKET_PATTERN = re.compile(r"[\[\]]")
_PLACEHOLDER_PATTERN = re.compile(r"\[ ?\* ?(\d+) ?\* ?\]")
# A marked span or a placeholder, which segmentation must not split.
MARKED_SPAN_PATTERN = re.compile(r"<x(\d+)>.*?</x\1>|\[[^\[\]]*\]")

_QUOTE_PATTERN = re.compile('["“”„«»「」]')
_TRAILING_PUNCTUATION = ",;:!?.،。，"

TextSegment = tuple[str, int | None]  # (text, span index); the index is None outside spans


class DamagedMarkersError(Exception):
    """The markers of a translation do not match those sent. The message is the reason."""


class MarkerStyle(Protocol):
    """A syntax for marking spans in text."""

    is_numbered: bool  # whether a marker identifies its span

    def can_mark(self, text: str) -> bool:
        """Return whether `text` contains nothing that would be parsed as a marker."""

    def insert_markers(self, sentence: DetokenizedText) -> list[str]:
        """Return the request texts for `sentence`, with its spans marked."""

    def split_at_markers(
        self, sentence: DetokenizedText, translations: Sequence[str]
    ) -> list[TextSegment]:
        """Split the translation into segments at its markers, or raise DamagedMarkersError."""


class TagStyle:
    """Numbered XML tags: `<x1>Ada</x1> left.`"""

    is_numbered = True

    def can_mark(self, text: str) -> bool:
        return not TAG_PATTERN.search(text)

    def insert_markers(self, sentence: DetokenizedText) -> list[str]:
        return [
            _replace_spans(
                sentence, lambda index, span_text: f"<x{index + 1}>{span_text}</x{index + 1}>"
            )
        ]

    def split_at_markers(
        self, sentence: DetokenizedText, translations: Sequence[str]
    ) -> list[TextSegment]:
        [text] = translations
        tags = [(slash, tag_number) for slash, tag_number in TAG_PATTERN.findall(text)]
        tag_numbers = [tag_number for slash, tag_number in tags if not slash]
        _check_marker_numbers(tag_numbers, range(1, len(sentence.char_ranges) + 1))
        if tags != [(slash, tag_number) for tag_number in tag_numbers for slash in ("", "/")]:
            raise DamagedMarkersError("unpaired")
        return _assign_span_indices(
            TAG_PATTERN.split(text)[::3], [int(tag_number) - 1 for tag_number in tag_numbers]
        )


class BracketStyle:
    """Square brackets: `[Ada] left.` The projector assigns the bracket pairs to spans."""

    is_numbered = False

    def can_mark(self, text: str) -> bool:
        return not _BRACKET_PATTERN.search(text)

    def insert_markers(self, sentence: DetokenizedText) -> list[str]:
        return [_replace_spans(sentence, lambda _, span_text: f"[{span_text}]")]

    def split_at_markers(
        self, sentence: DetokenizedText, translations: Sequence[str]
    ) -> list[TextSegment]:
        [text] = translations
        actual_brackets, expected_brackets = (
            "".join(_BRACKET_PATTERN.findall(text)),
            "[]" * len(sentence.char_ranges),
        )
        if actual_brackets != expected_brackets:
            has_fewer, has_more = (
                len(actual_brackets) < len(expected_brackets),
                len(actual_brackets) > len(expected_brackets),
            )
            raise DamagedMarkersError(
                "lost" if has_fewer else "doubled" if has_more else "unpaired"
            )
        return _assign_span_indices(_BRACKET_PATTERN.split(text), range(len(sentence.char_ranges)))


class PlaceholderStyle:
    """Placeholders: `[*1*] left.` and `Ada` are separate texts (Sartipi and Fatemi, 2023)."""

    is_numbered = True

    def can_mark(self, text: str) -> bool:
        return True

    def _allocate_numbers(self, sentence: DetokenizedText) -> list[str]:
        """Return one number per span, from 1, skipping placeholders already in the text."""
        existing_numbers = set(_PLACEHOLDER_PATTERN.findall(sentence.text))
        unused_numbers = (number for number in map(str, count(1)) if number not in existing_numbers)
        return list(islice(unused_numbers, len(sentence.char_ranges)))

    def insert_markers(self, sentence: DetokenizedText) -> list[str]:
        placeholder_numbers = self._allocate_numbers(sentence)
        return [
            _replace_spans(sentence, lambda index, _: f"[*{placeholder_numbers[index]}*]"),
            *sentence.span_texts,
        ]

    def split_at_markers(
        self, sentence: DetokenizedText, translations: Sequence[str]
    ) -> list[TextSegment]:
        text, *translated_span_texts = translations
        placeholder_numbers, existing_numbers = (
            self._allocate_numbers(sentence),
            set(_PLACEHOLDER_PATTERN.findall(sentence.text)),
        )
        matches = [
            match
            for match in _PLACEHOLDER_PATTERN.finditer(text)
            if match[1] not in existing_numbers
        ]
        _check_marker_numbers([match[1] for match in matches], placeholder_numbers)
        source_span_texts = sentence.span_texts
        segments: list[TextSegment] = []
        offset = 0
        for match in matches:
            span_index = placeholder_numbers.index(match[1])
            # An engine treats an isolated span as a sentence, and may append a full stop.
            span_text = strip_added_punctuation(
                translated_span_texts[span_index].strip(), source_span_texts[span_index]
            )
            segments += [(text[offset : match.start()], None), (span_text, span_index)]
            offset = match.end()
        return [*segments, (text[offset:], None)]


STYLES_BY_NAME: dict[str, MarkerStyle] = {
    "tags": TagStyle(),
    "brackets": BracketStyle(),
    "placeholders": PlaceholderStyle(),
}


def has_markable_spans(sentence: DetokenizedText) -> bool:
    """Return whether `sentence` has spans, and none of them is blank or overlaps another."""
    are_disjoint = all(left[1] <= right[0] for left, right in pairwise(sentence.char_ranges))
    return bool(sentence.char_ranges) and are_disjoint and all(map(str.strip, sentence.span_texts))


def remove_markers(
    style: MarkerStyle, sentence: DetokenizedText, translations: Sequence[str]
) -> DetokenizedText:
    """Return the translation without markers, and the character range of each span in it.

    Raise DamagedMarkersError if the markers do not match the spans of `sentence`.
    """
    text, char_range_by_index, source_span_texts = "", {}, sentence.span_texts
    for segment, span_index in style.split_at_markers(sentence, translations):
        if span_index is not None:
            span_text = strip_added_punctuation(
                segment.strip(), source_span_texts[span_index] if style.is_numbered else ""
            )
            if not span_text or (
                _has_words(source_span_texts[span_index]) and not _has_words(span_text)
            ):
                raise DamagedMarkersError("emptied")
            if _QUOTE_PATTERN.search(span_text) and not _QUOTE_PATTERN.search(
                source_span_texts[span_index] if style.is_numbered else "".join(source_span_texts)
            ):
                raise DamagedMarkersError("quote moved inside")
        segment = segment.lstrip() if text[-1:] in ("", " ") else segment
        if span_index is not None:
            start = len(text) + segment.index(span_text)
            char_range_by_index[span_index] = start, start + len(span_text)
        text += segment
    translation = DetokenizedText(
        text.rstrip(),
        [char_range_by_index[span_index] for span_index in range(len(source_span_texts))],
    )
    if _has_only_leading_spans(translation) and not _has_only_leading_spans(sentence):
        raise DamagedMarkersError("moved to the start")
    return translation


def _replace_spans(sentence: DetokenizedText, format_marker: Callable[[int, str], str]) -> str:
    segments, offset = [], 0
    for index, (start, end) in enumerate(sentence.char_ranges):
        segments += [sentence.text[offset:start], format_marker(index, sentence.text[start:end])]
        offset = end
    return "".join([*segments, sentence.text[offset:]])


def _assign_span_indices(segments: Sequence[str], span_indices: Sequence[int]) -> list[TextSegment]:
    return [
        (segment, span_indices[index // 2] if index % 2 else None)
        for index, segment in enumerate(segments)
    ]


def _check_marker_numbers(actual_numbers: Sequence[str], sent_numbers: Iterable[object]) -> None:
    expected_numbers = set(map(str, sent_numbers))
    if not all(map(str.isascii, actual_numbers)):
        raise DamagedMarkersError("digits in another script")
    if not expected_numbers.issuperset(actual_numbers):
        raise DamagedMarkersError("renumbered")
    if len(set(actual_numbers)) < len(actual_numbers):
        raise DamagedMarkersError("doubled")
    if len(actual_numbers) < len(expected_numbers):
        raise DamagedMarkersError("lost")


def strip_added_punctuation(translation: str, source_text: str) -> str:
    """Return `translation` without trailing punctuation, unless `source_text` has some.

    The final full stop of an abbreviation, such as "EE.UU.", is kept.
    """
    stripped_translation = translation.rstrip(_TRAILING_PUNCTUATION).rstrip()
    keep_punctuation = source_text.endswith(tuple(_TRAILING_PUNCTUATION)) or (
        translation.endswith(".") and "." in stripped_translation
    )
    return translation if keep_punctuation or not stripped_translation else stripped_translation


def _has_words(text: str) -> bool:
    return any(map(str.isalnum, text))


def _has_only_leading_spans(sentence: DetokenizedText) -> bool:
    """Return whether there are 2 or more spans, with no word before or between them."""
    char_ranges: list[Range] = [(0, 0), *sorted(sentence.char_ranges)]
    gaps = (sentence.text[left[1] : right[0]] for left, right in pairwise(char_ranges))
    return len(char_ranges) > 2 and not any(map(_has_words, gaps))
