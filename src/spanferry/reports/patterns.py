"""Errors grouped by type and labels, and the attributes overrepresented in each group."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field

from msgspec import Struct

from spanferry.evaluation.character_offsets import normalize_mention_text
from spanferry.evaluation.matching import LabeledRange
from spanferry.reports import error_types
from spanferry.reports.error_types import SpanMismatch
from spanferry.reports.examples import MAX_EXAMPLES_PER_SURFACE_FORM, ExampleKey, ScoredSentence
from spanferry.reports.slice_attributes import SPAN_LENGTH_FACET, SliceAttribute
from spanferry.reports.slices import SliceScorer

_MAX_STRINGS_PER_PATTERN, _MAX_ATTRIBUTES_PER_PATTERN = 8, 3
# An attribute is reported if at least _MIN_ATTRIBUTE_COUNT and _MIN_ATTRIBUTE_RATIO of a pattern's
# errors have it. That ratio must also exceed the base rate, which is the same ratio among all spans
# of the label, by a factor of _MIN_LIFT and by _MIN_Z_SCORE standard errors.
_MIN_ATTRIBUTE_COUNT, _MIN_ATTRIBUTE_RATIO, _MIN_LIFT, _MIN_Z_SCORE = 5, 0.2, 1.5, 3.0

_TITLE_TEMPLATES = {
    error_types.MISSED: "{gold} missed",
    error_types.SPURIOUS: "{predicted} invented",
    error_types.WRONG_LABEL: "{gold} taken for {predicted}",
    error_types.WRONG_BOUNDARY: "{gold} with a wrong edge",
    error_types.SPLIT: "{gold} split",
    error_types.MERGED: "{gold} merged",
}

_PatternKey = tuple[str, tuple[str, ...], tuple[str, ...]]


class StringCount(Struct, frozen=True):
    """A string and the number of a pattern's errors on it."""

    text: str
    count: int


class OverrepresentedAttribute(Struct, frozen=True):
    """An attribute that is more frequent in a pattern's spans than in all spans of their label."""

    facet: str
    value: str
    share: float  # the ratio of the pattern's errors that have the attribute
    usual: float  # the base rate: the same ratio among all spans of the label
    z: float  # `share` - `usual`, in standard errors
    example: str  # the most frequent string with the attribute


class ErrorPattern(Struct, frozen=True):
    """The errors with one error type (`kind`) and the same gold and predicted labels."""

    kind: str
    gold: tuple[str, ...]
    predicted: tuple[str, ...]
    count: int
    gold_spans: int
    predicted_spans: int
    strings: list[StringCount]
    traits: list[OverrepresentedAttribute]

    @property
    def example_key(self) -> ExampleKey:
        """The key of this pattern's examples. Append a string to get that string's examples."""
        return "pattern", self.kind, self.gold, self.predicted

    def __str__(self) -> str:
        gold, predicted = " + ".join(self.gold), " + ".join(self.predicted)
        title = _TITLE_TEMPLATES[self.kind].format(gold=gold, predicted=predicted)
        if gold and predicted and gold != predicted and self.kind != error_types.WRONG_LABEL:
            return f"{title}, as {predicted}"
        return title


@dataclass
class _PatternCounts:
    gold_span_count: int = 0
    predicted_span_count: int = 0
    string_counts: Counter[str] = field(default_factory=Counter)
    # The error count of each pair of string and attribute set.
    attribute_counts: Counter[tuple[str, tuple[SliceAttribute, ...]]] = field(
        default_factory=Counter
    )


class ErrorPatternCounter:
    """Error counts by pattern."""

    def __init__(self, slice_scorer: SliceScorer) -> None:
        self._slice_scorer = slice_scorer
        self._pattern_counts: defaultdict[_PatternKey, _PatternCounts] = defaultdict(_PatternCounts)

    def add_mismatch(self, sentence: ScoredSentence, mismatch: SpanMismatch) -> None:
        """Count `mismatch`, which must belong to the slice scorer's current sentence."""
        pattern_key = (
            mismatch.error_type,
            _get_sorted_labels(mismatch.gold),
            _get_sorted_labels(mismatch.predicted),
        )
        char_range, counts = mismatch.char_range, self._pattern_counts[pattern_key]
        start, end = mismatch.primary_range[:2] if len(mismatch.gold) == 1 else char_range
        text = normalize_mention_text(sentence.record.text[start:end])
        attributes = self._slice_scorer.get_attributes(sentence, mismatch.primary_range)
        counts.gold_span_count += len(mismatch.gold)
        counts.predicted_span_count += len(mismatch.predicted)
        counts.string_counts[text] += 1
        counts.attribute_counts[text, attributes] += 1
        sentence.sample_example(
            ("pattern", *pattern_key, text), char_range, MAX_EXAMPLES_PER_SURFACE_FORM
        )
        for key in (
            ("pattern", *pattern_key),
            ("error_type", pattern_key[0]),
            *(("slice", *attribute) for attribute in attributes),
        ):
            sentence.sample_example(key, char_range)

    def rank_patterns(self, facets: Collection[str]) -> list[ErrorPattern]:
        """Return the patterns by descending count, considering only the attributes of `facets`."""
        patterns = [
            ErrorPattern(
                *pattern_key,
                counts.string_counts.total(),
                counts.gold_span_count,
                counts.predicted_span_count,
                [
                    StringCount(*item)
                    for item in counts.string_counts.most_common(_MAX_STRINGS_PER_PATTERN)
                ],
                self._find_overrepresented_attributes(pattern_key, counts, facets),
            )
            for pattern_key, counts in self._pattern_counts.items()
        ]
        return sorted(patterns, key=lambda pattern: (-pattern.count, str(pattern)))

    def _find_overrepresented_attributes(
        self, pattern_key: _PatternKey, counts: _PatternCounts, facets: Collection[str]
    ) -> list[OverrepresentedAttribute]:
        error_type, gold_labels, predicted_labels = pattern_key
        if len(gold_labels or predicted_labels) > 1:
            return []
        error_count, overrepresented_attributes = counts.string_counts.total(), []
        min_count = max(_MIN_ATTRIBUTE_COUNT, _MIN_ATTRIBUTE_RATIO * error_count)
        strings_by_attribute: defaultdict[SliceAttribute, Counter[str]] = defaultdict(Counter)
        for (text, attributes), count in counts.attribute_counts.items():
            for attribute in attributes:
                strings_by_attribute[attribute][text] += count
        for attribute, string_counts in strings_by_attribute.items():
            count = string_counts.total()
            is_implied_by_error_type = (
                error_type == error_types.SPLIT and attribute.facet == SPAN_LENGTH_FACET
            )
            if is_implied_by_error_type or attribute.facet not in facets or count < min_count:
                continue
            base_rate = self._slice_scorer.compute_attribute_ratio(
                attribute, (gold_labels or predicted_labels)[0], use_gold=bool(gold_labels)
            )
            if (ratio := count / error_count) >= _MIN_LIFT * base_rate:
                # Errors on the same string are correlated, so each string is one observation.
                standard_error = math.sqrt(base_rate * (1 - base_rate) / len(counts.string_counts))
                if (z_score := (ratio - base_rate) / standard_error) >= _MIN_Z_SCORE:
                    overrepresented_attributes.append(
                        OverrepresentedAttribute(
                            *attribute,
                            ratio,
                            base_rate,
                            z_score,
                            string_counts.most_common(1)[0][0],
                        )
                    )
        return sorted(overrepresented_attributes, key=lambda candidate: -candidate.z)[
            :_MAX_ATTRIBUTES_PER_PATTERN
        ]


def _get_sorted_labels(ranges: Iterable[LabeledRange]) -> tuple[str, ...]:
    return tuple(sorted({labeled_range[2] for labeled_range in ranges}))


def rank_by_attribute_lift(patterns: Sequence[ErrorPattern]) -> list[ErrorPattern]:
    """Return the patterns that have an overrepresented attribute, by descending weight.

    The weight is the number of errors with the top attribute, times the logarithm of its lift:
    its ratio in the pattern divided by its base rate.
    """

    def compute_weight(pattern: ErrorPattern) -> float:
        top_attribute = pattern.traits[0]
        return (
            pattern.count
            * top_attribute.share
            * math.log(top_attribute.share / top_attribute.usual)
        )

    return sorted(
        (pattern for pattern in patterns if pattern.traits), key=compute_weight, reverse=True
    )


def count_errors_by_type(patterns: Sequence[ErrorPattern]) -> dict[str, int]:
    """Return the number of errors of each of ERROR_TYPES."""
    return {
        error_type: sum(pattern.count for pattern in patterns if pattern.kind == error_type)
        for error_type in error_types.ERROR_TYPES
    }
