"""Matching of forms in a sentence, at token boundaries."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from ahocorasick_rs import AhoCorasick

from spanferry.core.records import Range
from spanferry.lexicon.normalization import compute_search_pattern, get_word_pattern
from spanferry.text.clitics import APOSTROPHES

_LEADING_CLITIC_PATTERN = re.compile(rf"[^\s{APOSTROPHES}]*[{APOSTROPHES}]")
_TRAILING_CLITIC_PATTERN = re.compile(rf"[{APOSTROPHES}][^\s{APOSTROPHES}]*$")
_SENTENCE_BOUNDARY_CHARACTERS = frozenset(".!?…:\"“‘'«„([-–—•።")


def is_sentence_initial(words: Sequence[str], index: int) -> bool:
    """Return whether `words[index]` starts a sentence or quotation, so that it is capitalised."""
    return index == 0 or words[index - 1][-1:] in _SENTENCE_BOUNDARY_CHARACTERS


class FormMatch(NamedTuple):
    """A match: its token range, its character range without clitics, and its search pattern."""

    start_token: int
    end_token: int
    start: int
    end: int
    pattern: str

    @property
    def char_range(self) -> Range:
        """The (start, end) character offsets."""
        return self.start, self.end


def get_longest_first_key(match: FormMatch) -> tuple[int, FormMatch]:
    """Return a sort key that orders matches by descending token count, then by position."""
    return match.start_token - match.end_token, match


class SearchableSentence:
    """A tokenised text, with its word patterns concatenated in `haystack` for searching."""

    def __init__(self, text: str, tokens: Sequence[Range]) -> None:
        self.text, self.tokens = text, tokens
        self.words = [text[start:end] for start, end in tokens]
        self._token_patterns = [*map(get_word_pattern, self.words)]
        self.haystack = "".join(self._token_patterns)
        self._pattern_end_offsets: list[int] = []

    def create_match(self, offset: int, pattern: str) -> FormMatch | None:
        """Return the match for an occurrence of `pattern` at `offset` in `haystack`.

        Return None unless it covers whole tokens, apart from clitics.
        """
        end_offsets = self._pattern_end_offsets = self._pattern_end_offsets or [
            *accumulate(map(len, self._token_patterns))
        ]
        first_token_index, last_token_index = (
            bisect_right(end_offsets, offset),
            bisect_left(end_offsets, offset + len(pattern)),
        )
        start, end = self.tokens[first_token_index][0], self.tokens[last_token_index][1]
        has_prefix = (
            end_offsets[first_token_index] - len(self._token_patterns[first_token_index]) < offset
        )
        has_suffix = end_offsets[last_token_index] > offset + len(pattern)
        if has_prefix or has_suffix:
            if (
                "'"
                not in self._token_patterns[first_token_index if has_prefix else last_token_index]
            ):
                return None
            # Strip the clitic at the apostrophe; the remaining text must match `pattern`.
            prefix_match, suffix_match = (
                _LEADING_CLITIC_PATTERN.match(self.text, start, end),
                _TRAILING_CLITIC_PATTERN.search(self.text, start, end),
            )
            start = prefix_match.end() if has_prefix and prefix_match else start
            end = suffix_match.start() if has_suffix and suffix_match else end
            # A capitalised suffix is not a clitic: N must not match in N'Djamena.
            is_suffix_capitalized = (
                has_suffix and suffix_match and suffix_match[0] != suffix_match[0].lower()
            )
            if is_suffix_capitalized or compute_search_pattern(self.text[start:end]) != pattern:
                return None
        return FormMatch(first_token_index, last_token_index + 1, start, end, pattern)

    def find_form(self, form: str) -> Iterator[FormMatch]:
        """Yield every match of `form`."""
        pattern, offset = compute_search_pattern(form), -1
        while pattern and (offset := self.haystack.find(pattern, offset + 1)) >= 0:
            if match := self.create_match(offset, pattern):
                yield match

    def is_capitalized(self, match: FormMatch) -> bool:
        """Return whether `match` has a capital letter other than a sentence-initial one."""
        is_token_start = match.start == self.tokens[match.start_token][0]
        is_sentence_start = is_token_start and is_sentence_initial(self.words, match.start_token)
        matched_text = self.text[match.start + is_sentence_start : match.end]
        return matched_text != matched_text.lower()


class FormMatcher:
    """An Aho-Corasick matcher for many search patterns."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._patterns = [*filter(None, patterns)]
        self._automaton = AhoCorasick(self._patterns, store_patterns=False)

    def __call__(self, sentence: SearchableSentence) -> list[FormMatch]:
        """Return all matches in `sentence`, including overlapping ones, longest first."""
        occurrences = self._automaton.find_matches_as_indexes(sentence.haystack, overlapping=True)
        matches = [
            match
            for pattern_index, offset, _ in occurrences
            if (match := sentence.create_match(offset, self._patterns[pattern_index]))
        ]
        return sorted(matches, key=get_longest_first_key) if len(matches) > 1 else matches
