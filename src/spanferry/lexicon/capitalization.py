"""Capitalisation statistics of a text, used to detect words that are likely names."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import compress
from operator import not_

from spanferry.core.records import Record
from spanferry.lexicon.matching import is_sentence_initial
from spanferry.lexicon.normalization import get_word_pattern
from spanferry.text.tokens import ensure_tokens

_MAX_SAMPLE_WORDS = 100_000
_MAX_WORD_CHARACTERS = 20  # used to estimate the word count of a text that has no spaces
_MIN_NAMES_AFTER_TITLE = 6


def sample_records(records: Iterable[Record]) -> list[Record]:
    """Return the leading records that `CapitalizationStatistics` needs, without tokenising."""
    sample, word_count = [], 0
    for record in records:
        sample.append(record)
        word_count += max(len(record.text.split()), len(record.text) // _MAX_WORD_CHARACTERS, 1)
        if word_count >= _MAX_SAMPLE_WORDS:
            break
    return sample


class CapitalizationStatistics:
    """Case counts from the first 100,000 words of a text, so that memory use is bounded."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._lowercase_counts: Counter[str] = Counter()
        self._capitalized_counts: Counter[str] = Counter()  # excludes sentence-initial words
        self._names_by_previous_word: defaultdict[str, set[str]] = defaultdict(set)
        word_count = 0
        for record in map(ensure_tokens, records):
            words = record.words
            lowercase_mask = [*map(str.__eq__, words, map(str.lower, words), strict=False)]
            self._lowercase_counts.update(map(get_word_pattern, compress(words, lowercase_mask)))
            for index in compress(range(len(words)), map(not_, lowercase_mask)):
                if not is_sentence_initial(words, index):
                    self._capitalized_counts[get_word_pattern(words[index])] += 1
                    self._names_by_previous_word[get_word_pattern(words[index - 1])].add(
                        words[index]
                    )
            if (word_count := word_count + len(words)) >= _MAX_SAMPLE_WORDS:
                break

    def is_name_like(self, word: str) -> bool:
        """Return whether `word` is usually capitalised or, in a caseless script, is rare."""
        if word != word.lower():
            return len(word) > 1 and not self.is_mostly_lowercase(word)
        return (
            word == word.upper()
            and word[:1].isalpha()
            and self._lowercase_counts[get_word_pattern(word)] < 2
        )

    def is_mostly_lowercase(self, word: str) -> bool:
        """Return whether `word` occurs more often in lowercase than capitalised in mid-sentence."""
        key = get_word_pattern(word)
        return self._lowercase_counts[key] > self._capitalized_counts[key]

    def is_title_like(self, word: str) -> bool:
        """Return whether `word` precedes many distinct names, as Mr and Governor do."""
        return (
            len(self._names_by_previous_word.get(get_word_pattern(word), ()))
            >= _MIN_NAMES_AFTER_TITLE
        )
