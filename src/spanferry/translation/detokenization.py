"""Detokenization of records, because translation engines are trained on untokenized text."""

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from spanferry.core.records import Range, Record

_CJK_RANGES = r"\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"  # includes kana and punctuation
_CJK_CHARACTER_PATTERN = re.compile(f"[{_CJK_RANGES}]")  # CJK has no spaces between sentences
# A character of a script with no spaces between words: CJK, Thai, Lao or Khmer.
_UNSPACED_SCRIPT_PATTERN = re.compile(rf"[{_CJK_RANGES}\u0e00-\u0eff\u1780-\u17ff]")
# Tokens that have no space before them (left-attaching) or after them (right-attaching).
_LEFT_ATTACHING_PATTERN = re.compile(r"[.,;:!?%…)\]}»”’،؛؟።।]+|(?i:['’](?:s|re|ve|ll|d|m)|n['’]t)")
_RIGHT_ATTACHING_PATTERN = re.compile(r"[(\[{«“„‘¿¡#@]")
_CURRENCY_SYMBOLS = ("$", "£")
_CONTRACTION_SUFFIXES = ("s", "m", "t", "re", "ve", "ll", "d")
_DECADE_PATTERN = re.compile(r"\d0s")
# Line breaks and other control characters would terminate a request item or a line of a file.
_WHITESPACE_OR_CONTROL_PATTERN = re.compile(r"[\s\x00-\x1f\x7f-\x9f\ufffe\uffff]+")


class DetokenizedText(NamedTuple):
    """An engine's input or output text, with the range of each span in source order."""

    text: str
    char_ranges: Sequence[Range] = ()

    @property
    def span_texts(self) -> list[str]:
        """The text of each span."""
        return [self.text[start:end] for start, end in self.char_ranges]


def collapse_whitespace(text: str) -> str:
    """Return `text` stripped, with each run of whitespace or control characters as one space."""
    return _WHITESPACE_OR_CONTROL_PATTERN.sub(" ", text).strip()


def join_segments(segments: Sequence[str]) -> str:
    """Join the non-empty `segments` with spaces, except between two CJK characters."""
    text = ""
    for segment in filter(None, segments):
        omit_space = not text or (
            _CJK_CHARACTER_PATTERN.match(text[-1]) and _CJK_CHARACTER_PATTERN.match(segment)
        )
        text += segment if omit_space else f" {segment}"
    return text


def detokenize_record(record: Record) -> DetokenizedText:
    """Return the text of `record` on one line, without the spaces that tokenization added.

    Only whitespace changes. The result's `char_ranges` are those of the spans, sorted by start.
    """
    removed_offsets = set(_find_tokenization_spaces(record))
    for whitespace in _WHITESPACE_OR_CONTROL_PATTERN.finditer(record.text):
        is_at_text_boundary = whitespace.start() == 0 or whitespace.end() == len(record.text)
        removed_offsets.update(
            range(whitespace.start() + (not is_at_text_boundary), whitespace.end())
        )
    kept_offsets = [offset for offset in range(len(record.text)) if offset not in removed_offsets]
    text = _WHITESPACE_OR_CONTROL_PATTERN.sub(
        " ", "".join(record.text[offset] for offset in kept_offsets)
    )
    span_ranges = sorted((span.start, span.end) for span in record.spans)
    return DetokenizedText(
        text,
        [
            (bisect_left(kept_offsets, start), bisect_left(kept_offsets, end))
            for start, end in span_ranges
        ],
    )


def _find_tokenization_spaces(record: Record) -> Iterator[int]:
    words = record.words
    if " ".join(words) != record.text:
        return
    right_attaching_indices, left_attaching_indices = _classify_quotes(words)
    for index in range(1, len(words)):
        left_word, right_word = words[index - 1], words[index]
        if (
            (_LEFT_ATTACHING_PATTERN.fullmatch(right_word) and left_word)
            or _RIGHT_ATTACHING_PATTERN.fullmatch(left_word)
            or (left_word in _CURRENCY_SYMBOLS and right_word[:1].isdigit())
            or index - 1 in right_attaching_indices
            or index in left_attaching_indices
            or (
                _UNSPACED_SCRIPT_PATTERN.match(left_word[-1:])
                and _UNSPACED_SCRIPT_PATTERN.match(right_word)
            )
        ):
            yield record.tokens[index][0] - 1


def _classify_quotes(words: Sequence[str]) -> tuple[set[int], set[int]]:
    """Return the indices of right-attaching and of left-attaching quotes and contractions."""
    right_attaching_indices: set[int] = set()
    left_attaching_indices: set[int] = set()
    open_quote_indices: dict[str, int] = {}
    padded_words = ["", *map(str.lower, words), ""]
    for index, (previous_word, word, next_word) in enumerate(
        zip(padded_words, padded_words[1:], padded_words[2:], strict=False)
    ):
        if (
            word in ("'", "’")
            and previous_word[-1:].isalnum()
            and next_word in _CONTRACTION_SUFFIXES
        ):
            right_attaching_indices.add(index)
            left_attaching_indices.update(
                [index, index - 1] if (previous_word, next_word) == ("n", "t") else [index]
            )
        elif word == "'" and _DECADE_PATTERN.fullmatch(next_word):
            right_attaching_indices.add(index)
        elif word in open_quote_indices:
            right_attaching_indices.add(open_quote_indices.pop(word))
            left_attaching_indices.add(index)
        elif word == "'" and previous_word.endswith("s"):
            left_attaching_indices.add(index)
        elif word in ("'", '"'):
            open_quote_indices[word] = index
    return right_attaching_indices, left_attaching_indices
