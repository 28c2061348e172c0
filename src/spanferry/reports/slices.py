"""Scores of parts of the test set, each with a bootstrap interval over sentences."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property

import numpy as np

from spanferry.core.arrays import BoolArray, IntArray
from spanferry.core.records import Range
from spanferry.evaluation.matching import LabeledRange
from spanferry.evaluation.metrics import MatchCounts
from spanferry.evaluation.resampling import compute_bootstrap_intervals
from spanferry.reports.examples import ScoredSentence
from spanferry.reports.slice_attributes import (
    LABEL_FACET,
    SliceAttribute,
    SpanAttributeExtractor,
    find_nested_ranges,
)

CORRECT, GOLD_ONLY, PREDICTED_ONLY = range(3)  # the outcomes of a span

RESAMPLE_COUNT = 2_000
MIN_GOLD_SPANS = 30  # the rank of a smaller slice would be mostly noise


class SliceScore(MatchCounts, frozen=True, kw_only=True):
    """The score of the gold and predicted spans that have one attribute."""

    LEADING_KEYS = ("facet", "value", *MatchCounts.LEADING_KEYS)

    facet: str
    value: str
    interval: tuple[float, float]  # the 95% interval of F1

    @property
    def is_small(self) -> bool:
        """Whether the slice has fewer than MIN_GOLD_SPANS gold spans, and so is ranked last."""
        return self.gold < MIN_GOLD_SPANS


class _AttributeSetIndex:
    """An integer id for each distinct set of attributes."""

    def __init__(self) -> None:
        self.attribute_sets: list[tuple[SliceAttribute, ...]] = []
        self.set_ids_by_attribute: defaultdict[SliceAttribute, list[int]] = defaultdict(list)
        self._set_ids: dict[tuple[SliceAttribute, ...], int] = {}

    def intern_attributes(self, attributes: tuple[SliceAttribute, ...]) -> int:
        set_id = self._set_ids.setdefault(attributes, len(self.attribute_sets))
        if set_id == len(self.attribute_sets):
            self.attribute_sets.append(attributes)
            for attribute in attributes:
                self.set_ids_by_attribute[attribute].append(set_id)
        return set_id


class SliceScorer:
    """Slice scores, computed from a table with one row per span.

    The columns are the sentence number, the outcome, the id of the span's attribute set, and the
    id of the sentence's attribute set.
    """

    def __init__(self, attribute_extractor: SpanAttributeExtractor, seed: int) -> None:
        self._attribute_extractor, self._seed = attribute_extractor, seed
        self._attribute_index = _AttributeSetIndex()
        self._span_set_ids: dict[tuple[str, int, str, bool], int] = {}
        self._rows = array("i")
        self._sentence_count = self._sentence_set_id = 0
        self._nested_ranges: Collection[Range] = ()

    def start_sentence(
        self, attributes: Iterable[SliceAttribute], gold: Sequence[LabeledRange]
    ) -> None:
        """Start the next sentence. Call this for sentences without spans too."""
        self._sentence_count += 1
        self._nested_ranges = find_nested_ranges(gold) if len(gold) > 1 else ()
        self._sentence_set_id = self._attribute_index.intern_attributes(tuple(attributes))

    def add_spans(
        self, sentence: ScoredSentence, ranges: Iterable[LabeledRange], outcome: int
    ) -> None:
        """Add `ranges` of the current sentence as CORRECT, GOLD_ONLY or PREDICTED_ONLY."""
        for labeled_range in ranges:
            self._rows.extend(
                (
                    self._sentence_count,
                    outcome,
                    self._get_span_set_id(sentence, labeled_range),
                    self._sentence_set_id,
                )
            )

    def get_attributes(
        self, sentence: ScoredSentence, labeled_range: LabeledRange
    ) -> tuple[SliceAttribute, ...]:
        """Return the span and sentence attributes of `labeled_range` in the current sentence."""
        attribute_sets = self._attribute_index.attribute_sets
        return (
            attribute_sets[self._get_span_set_id(sentence, labeled_range)]
            + attribute_sets[self._sentence_set_id]
        )

    def _get_span_set_id(self, sentence: ScoredSentence, labeled_range: LabeledRange) -> int:
        start, end, label = labeled_range
        record, (start_token_index, stop_token_index) = (
            sentence.record,
            sentence.token_ranges[labeled_range],
        )
        cache_key = (
            record.text[start:end],
            stop_token_index - start_token_index,
            label,
            (start, end) in self._nested_ranges,
        )
        if (set_id := self._span_set_ids.get(cache_key)) is None:
            words = [
                record.text[max(token_start, start) : min(token_end, end)]
                for token_start, token_end in record.tokens[start_token_index:stop_token_index]
            ]
            attributes = self._attribute_extractor.extract_attributes(
                cache_key[0], words, label, cache_key[3]
            )
            set_id = self._span_set_ids[cache_key] = self._attribute_index.intern_attributes(
                tuple(attributes)
            )
        return set_id

    @cached_property
    def _columns(self) -> IntArray:
        return np.array(self._rows, np.int64).reshape(-1, 4).T.copy()

    def _compute_attribute_mask(self, attribute: SliceAttribute) -> BoolArray:
        set_mask = np.zeros(len(self._attribute_index.attribute_sets), np.bool_)
        set_mask[self._attribute_index.set_ids_by_attribute[attribute]] = True
        span_mask: BoolArray = set_mask[self._columns[2]] | set_mask[self._columns[3]]
        return span_mask

    def compute_attribute_ratio(
        self, attribute: SliceAttribute, label: str, *, use_gold: bool
    ) -> float:
        """Return the ratio of gold (or predicted) spans of `label` that have `attribute`."""
        side_mask = self._columns[1] != (PREDICTED_ONLY if use_gold else GOLD_ONLY)
        return float(
            self._compute_attribute_mask(attribute)[
                side_mask & self._compute_attribute_mask(SliceAttribute(LABEL_FACET, label))
            ].mean()
        )

    def _score_slice(self, attribute: SliceAttribute) -> SliceScore:
        sentence_numbers, outcomes = self._columns[:2, self._compute_attribute_mask(attribute)]
        counts = np.bincount(
            3 * (sentence_numbers - 1) + outcomes, minlength=3 * self._sentence_count
        )
        correct, gold_only, predicted_only = counts.reshape(-1, 3).T
        count_columns = correct + gold_only, correct, correct + predicted_only
        shape = [int(column.max()) + 1 for column in count_columns]
        flat_indices, frequencies = np.unique(
            np.ravel_multi_index(count_columns, shape), return_counts=True
        )
        unique_rows = np.transpose(np.unravel_index(flat_indices, shape)).tolist()
        histogram = dict(zip(map(tuple, unique_rows), frequencies.tolist(), strict=True))
        [interval] = compute_bootstrap_intervals(histogram, RESAMPLE_COUNT, self._seed)
        gold_count, correct_count, predicted_count = (int(column.sum()) for column in count_columns)
        return SliceScore(
            correct_count,
            predicted_count,
            gold_count,
            facet=attribute[0],
            value=attribute[1],
            interval=interval,
        )

    def score_labels(self) -> dict[str, SliceScore]:
        """Return the score of each label, in alphabetical order; call after the last sentence."""
        return {
            attribute.value: self._score_slice(attribute)
            for attribute in sorted(self._attribute_index.set_ids_by_attribute)
            if attribute.facet == LABEL_FACET
        }

    def score_slices(self, excluded_facets: Collection[str]) -> list[SliceScore]:
        """Return the slices by ascending F1, small ones last; call after the last sentence.

        Facets with only one value are omitted.
        """
        attributes = [
            attribute
            for attribute in self._attribute_index.set_ids_by_attribute
            if attribute.facet != LABEL_FACET and attribute.facet not in excluded_facets
        ]
        nonempty_attributes: Sequence[SliceAttribute] = [
            attribute for attribute in attributes if self._compute_attribute_mask(attribute).any()
        ]
        value_counts = Counter(attribute.facet for attribute in nonempty_attributes)
        scores = [
            self._score_slice(attribute)
            for attribute in nonempty_attributes
            if value_counts[attribute.facet] > 1
        ]
        return sorted(
            scores, key=lambda score: (score.is_small, score.f1, score.facet, score.value)
        )
