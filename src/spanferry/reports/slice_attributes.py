"""Attributes of spans and sentences. Each is a (facet, value) pair and defines a slice."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from spanferry.core.display import pluralize
from spanferry.core.records import Range, Record
from spanferry.evaluation.matching import LabeledRange
from spanferry.reports.vocabulary import ENCODER_FACET, WORD_VECTORS_FACET, VocabularyFacet
from spanferry.text.normalization import make_sentence_key


class SliceAttribute(NamedTuple):
    """A facet and its value, such as ("region", "Asia")."""

    facet: str
    value: str


LABEL_FACET = "label"
SPAN_LENGTH_FACET = "span length"
SPELLING_FACET = "spelling"
CASE_FACET = "case"
NESTING_FACET = "nesting"
TRAINING_FACET = "training data"
SENTENCE_LENGTH_FACET = "sentence length"
SENTENCE_FACET = "sentence"
_TEXT_FACETS = (
    LABEL_FACET,
    SPAN_LENGTH_FACET,
    SPELLING_FACET,
    CASE_FACET,
    NESTING_FACET,
    SENTENCE_LENGTH_FACET,
    SENTENCE_FACET,
)
# Any other facet comes from metadata.
BUILT_IN_FACETS = (*_TEXT_FACETS, TRAINING_FACET, WORD_VECTORS_FACET, ENCODER_FACET)

_LONG_SPAN_TOKENS = 5
_SENTENCE_BIN_MAX_TOKENS = (10, 25, 50)
_HYPHEN_PATTERN = re.compile(r"\S ?[-\u2010\u2011] ?\S")
_DIGIT_PATTERN = re.compile(r"\d")


class TrainingMentionIndex:
    """The labels of each string in the training data, ignoring case and spacing."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._labels_by_text: dict[str, set[str]] = {}
        for record in records:
            for span in record.spans:
                self._labels_by_text.setdefault(make_sentence_key(record.text_of(span)), set()).add(
                    span.label
                )

    def __bool__(self) -> bool:
        return bool(self._labels_by_text)

    def get_attribute(self, text: str, label: str) -> SliceAttribute:
        """Return whether the training data has `text` with `label`, with another, or not at all."""
        labels = self._labels_by_text.get(make_sentence_key(text), ())
        value = "seen" if label in labels else "seen with another label" if labels else "unseen"
        return SliceAttribute(TRAINING_FACET, value)


class SpanAttributeExtractor(NamedTuple):
    """The training mentions and vocabularies that a span's attributes are computed from."""

    training_mentions: TrainingMentionIndex | None = None
    vocabularies: Sequence[VocabularyFacet] = ()

    def extract_attributes(
        self, text: str, words: Sequence[str], label: str, is_nested: bool
    ) -> list[SliceAttribute]:
        """Return a span's attributes. They depend only on the arguments, so they can be cached."""
        length_text = pluralize(min(len(words), _LONG_SPAN_TOKENS), "token")
        attributes = [
            SliceAttribute(LABEL_FACET, label),
            SliceAttribute(
                SPAN_LENGTH_FACET, length_text + " or more" * (len(words) >= _LONG_SPAN_TOKENS)
            ),
            SliceAttribute(
                SPELLING_FACET, "hyphenated" if _HYPHEN_PATTERN.search(text) else "no hyphen"
            ),
            SliceAttribute(CASE_FACET, _classify_case(text)),
            SliceAttribute(NESTING_FACET, "inside another gold span" if is_nested else "outermost"),
            *(
                SliceAttribute(facet.name, facet.classify_words(words))
                for facet in self.vocabularies
            ),
        ]
        return (
            [*attributes, self.training_mentions.get_attribute(text, label)]
            if self.training_mentions
            else attributes
        )


def find_nested_ranges(gold: Iterable[LabeledRange]) -> set[Range]:
    """Return the character ranges of the `gold` spans that lie within a longer span."""
    nested_ranges, max_end = set(), -1
    for start, end in sorted(
        {labeled_range[:2] for labeled_range in gold},
        key=lambda char_range: (char_range[0], -char_range[1]),
    ):
        if end <= max_end:
            nested_ranges.add((start, end))
        max_end = max(max_end, end)
    return nested_ranges


def _classify_case(text: str) -> str:
    if text.isupper():
        return "all capitals"
    if text.islower():
        return "all lower case"
    return "mixed case" if text.lower() != text else "no cased letter"


def extract_sentence_attributes(record: Record) -> tuple[SliceAttribute, SliceAttribute]:
    """Return a tokenised record's length bin, and whether at least half its words are numbers."""
    token_count = len(record.tokens)
    length_attribute = _SENTENCE_LENGTH_ATTRIBUTES[
        sum(token_count > max_tokens for max_tokens in _SENTENCE_BIN_MAX_TOKENS)
    ]
    content_attribute = (
        _MOSTLY_NUMBERS_ATTRIBUTE if _is_mostly_numeric(record) else _MOSTLY_WORDS_ATTRIBUTE
    )
    return length_attribute, content_attribute


def _is_mostly_numeric(record: Record) -> bool:
    if not _DIGIT_PATTERN.search(record.text):
        return False
    words = record.words
    alphabetic_count = sum(map(str.isalpha, words))
    if 2 * alphabetic_count > len(words):  # fast path for nearly every sentence
        return False
    has_letter_flags = [
        any(map(str.isalpha, word)) for word in words if any(map(str.isalnum, word))
    ]
    return 2 * sum(has_letter_flags) <= len(has_letter_flags)


_MOSTLY_NUMBERS_ATTRIBUTE, _MOSTLY_WORDS_ATTRIBUTE = (
    SliceAttribute(SENTENCE_FACET, "mostly numbers"),
    SliceAttribute(SENTENCE_FACET, "mostly words"),
)
_SENTENCE_LENGTH_ATTRIBUTES = [
    *(
        SliceAttribute(SENTENCE_LENGTH_FACET, f"{previous_max + 1} to {max_tokens} tokens")
        for previous_max, max_tokens in zip(
            (0, *_SENTENCE_BIN_MAX_TOKENS), _SENTENCE_BIN_MAX_TOKENS, strict=False
        )
    ),
    SliceAttribute(SENTENCE_LENGTH_FACET, f"over {_SENTENCE_BIN_MAX_TOKENS[-1]} tokens"),
]
