"""Tokenization of raw text in any script."""

import re
from collections.abc import Iterable

from icu4py.breakers import WordBreaker
from msgspec.structs import replace

from spanferry.core.records import Range, Record
from spanferry.text.memoization import WordCache

# Whitespace, and the invisible format characters that ICU returns as separate segments.
_BLANK = re.compile(r"[\s\u00ad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]*")
_LATIN_WORD = re.compile("[A-Za-zÀ-ÖØ-öø-ʯḀ-ỿ]+")
_NOT_SPACE = re.compile(r"\S+")


def tokenize(text: str) -> tuple[Range, ...]:
    """Return the token ranges of `text`, by the Unicode word boundary rules.

    Scripts without spaces are segmented with dictionaries. Joiners and inner apostrophes stay in
    their token; hyphens and other punctuation are separate tokens.
    """
    tokens = []
    offset = 0
    for chunk in text.split(" "):
        for start, end in _TOKEN_RANGE_CACHE[chunk]:
            tokens.append((offset + start, offset + end))
        offset += len(chunk) + 1
    return tuple(tokens)


def _break_words(text: str) -> tuple[Range, ...]:
    if _LATIN_WORD.fullmatch(text):  # fast path: creating a WordBreaker dominates the cost
        return ((0, len(text)),)
    tokens = []
    end = 0
    # WordBreaker's offsets count UTF-16 code units, so offsets are computed from segment lengths.
    for segment in WordBreaker(text, ""):
        start, end = end, end + len(segment)
        if segment.isalnum():
            tokens.append((start, end))
        elif (blank_match := _BLANK.match(segment)) and blank_match.end() < len(segment):
            tokens.append((start + blank_match.end(), end))
    return tuple(tokens)


_TOKEN_RANGE_CACHE = WordCache(_break_words)


def split_at_spaces(text: str) -> tuple[Range, ...]:
    """Return the ranges of whitespace-separated tokens, which word aligners use."""
    return tuple(match.span() for match in _NOT_SPACE.finditer(text))


def ensure_tokens(record: Record) -> Record:
    """Return `record` if it has tokens; otherwise a tokenised copy."""
    return record if record.tokens else replace(record, tokens=tokenize(record.text))


def join_words(words: Iterable[str]) -> tuple[str, tuple[Range, ...]]:
    """Join `words` with spaces, and return the text and the token ranges."""
    words = list(words)
    tokens = []
    start = 0
    for word in words:
        end = start + len(word)
        tokens.append((start, end))
        start = end + 1
    return " ".join(words), tuple(tokens)
