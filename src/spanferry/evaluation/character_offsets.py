"""Offsets in texts that differ only in whitespace and Unicode normal form."""

import unicodedata
from bisect import bisect_left, bisect_right
from itertools import accumulate

from spanferry.core.records import Range
from spanferry.text.memoization import WordCache
from spanferry.text.normalization import normalize_nfc
from spanferry.text.tokens import tokenize


def to_comparison_form(text: str) -> str:
    """Return `text` without whitespace, in NFD."""
    return unicodedata.normalize("NFD", "".join(text.split()))


def _blank_non_token_characters(text: str) -> str:
    """Replace invisible characters between tokens with spaces; token-per-line files drop them."""
    characters = [" "] * len(text)
    for start, end in tokenize(text):
        characters[start:end] = text[start:end]
    return "".join(characters)


def has_same_characters(text: str, other_text: str) -> bool:
    """Return whether ranges can be mapped between `text` and `other_text`."""
    return to_comparison_form(text) == to_comparison_form(other_text) or to_comparison_form(
        _blank_non_token_characters(text)
    ) == to_comparison_form(_blank_non_token_characters(other_text))


def normalize_mention_text(text: str) -> str:
    """Return `text` in NFC with whitespace collapsed. Case is preserved."""
    return normalize_nfc(" ".join(text.split()))


_get_comparison_length = WordCache(lambda character: len(to_comparison_form(character))).__getitem__


def _compute_comparison_offsets(text: str) -> list[int]:
    """Return the offset into the comparison form for each offset into `text`."""
    return list(accumulate(map(_get_comparison_length, text), initial=0))


def trim_range(text: str, start: int, end: int) -> Range:
    """Return the range without leading and trailing whitespace; unchanged if all whitespace."""
    substring = text[start:end]
    if not (stripped := substring.strip()):
        return start, end
    start += len(substring) - len(substring.lstrip())
    return start, start + len(stripped)


class OffsetMapper:
    """A mapping of ranges from one text to another with the same characters."""

    def __init__(self, text: str, other_text: str) -> None:
        if to_comparison_form(text) != to_comparison_form(other_text):
            text, other_text = (
                _blank_non_token_characters(text),
                _blank_non_token_characters(other_text),
            )
        self._source_offsets, self._target_offsets = (
            _compute_comparison_offsets(text),
            _compute_comparison_offsets(other_text),
        )

    def __call__(self, start: int, end: int) -> Range:
        """Return the range of the same characters in the other text."""
        mapped_start = bisect_right(self._target_offsets, self._source_offsets[start]) - 1
        return mapped_start, max(
            mapped_start, bisect_left(self._target_offsets, self._source_offsets[end])
        )


def find_first_difference(text: str, other_text: str) -> tuple[int, int]:
    """Return the offset in each text at which their comparison forms first differ."""
    form, other_form = to_comparison_form(text), to_comparison_form(other_text)
    min_length = min(len(form), len(other_form))
    prefix_length = next(
        (index for index in range(min_length) if form[index] != other_form[index]), min_length
    )
    return (
        bisect_right(_compute_comparison_offsets(text), prefix_length) - 1,
        bisect_right(_compute_comparison_offsets(other_text), prefix_length) - 1,
    )
