"""Propagation of one answer to other mentions of the same source and target forms."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spanferry.core.arrays import IntArray
from spanferry.core.display import format_with_context
from spanferry.core.records import REASON_ABSENT, REASON_REJECTED, Record
from spanferry.evaluation.matching import LabeledRange
from spanferry.lexicon.matching import SearchableSentence
from spanferry.lexicon.normalization import normalize_form
from spanferry.review.decisions import Answer
from spanferry.review.items import ReviewItem, extract_items, get_item_form, get_target_form
from spanferry.review.lexicon_edits import LexiconEdit
from spanferry.review.queues import NO_GROUP, ItemTable
from spanferry.text.normalization import normalize_nfc
from spanferry.text.offsets import has_overlap
from spanferry.text.tokens import ensure_tokens


@dataclass(frozen=True)
class DecisionPropagator:
    """An answer, with its item and record, from which answers for similar items are derived."""

    record: Record
    item: ReviewItem
    answer: Answer

    @property
    def old_form(self) -> str:
        """The target form that was proposed."""
        return get_target_form(self.record, self.item.labeled_range)

    @property
    def new_form(self) -> str:
        """The target form that the reviewer selected."""
        return get_target_form(self.record, self.answer.labeled_range)

    @property
    def has_new_form(self) -> bool:
        """Whether `new_form` differs from `old_form` after normalisation."""
        return normalize_form(self.old_form) != normalize_form(self.new_form)

    @property
    def new_label(self) -> str:
        """The answer's label if it differs from the item's; otherwise ""."""
        labeled_range = self.answer.labeled_range
        return labeled_range[2] if labeled_range and labeled_range[2] != self.item.label else ""

    @property
    def is_generalizable(self) -> bool:
        """Whether the answer applies to the forms in general, and not only to this sentence."""
        if (
            (labeled_range := self.answer.labeled_range)
            and self.item.labeled_range
            and not has_overlap(labeled_range, self.item.labeled_range)
        ):
            # If the form is unchanged, the reviewer only selected another occurrence of it.
            return self.has_new_form
        verdict = self.answer.verdict
        return (
            bool(labeled_range)
            or verdict == REASON_REJECTED
            or (verdict == REASON_ABSENT and bool(self.item.span))
        )

    @property
    def is_always_applicable(self) -> bool:
        """Whether `derive_answer` returns an answer for every similar item."""
        return not (self.answer.labeled_range and (self.has_new_form or self.new_label))

    def find_similar_items(self, table: ItemTable, item_index: int) -> IntArray:
        """Return the indices of other items that the answer may apply to, likeliest error first.

        A label change or a rejection applies to the source form regardless of its target form.
        """
        group_ids = (
            table.source_group_ids
            if self.new_label or self.answer.verdict == REASON_REJECTED
            else table.form_group_ids
        )
        group_indices = np.flatnonzero(
            (group_ids == group_ids[item_index]) & (group_ids != NO_GROUP) & self.is_generalizable
        )
        other_indices: IntArray = group_indices[group_indices != item_index]
        return other_indices[np.argsort(-table.error_probabilities[other_indices], kind="stable")]

    def derive_answer(self, record: Record, item: ReviewItem) -> Answer | None:
        """Return the answer for a similar `item`, or None if `new_form` has no unique range."""
        if self.answer.labeled_range is None:
            return self.answer
        target_range = item.labeled_range
        if self.has_new_form and normalize_form(
            get_target_form(record, target_range)
        ) == normalize_form(self.old_form):
            occupied_ranges = [
                other_item.labeled_range
                for other_item in extract_items(record)
                if other_item.labeled_range and other_item != item
            ]
            # The new range may overlap only the spans that the current range already overlaps.
            occupied_ranges = [
                occupied_range
                for occupied_range in occupied_ranges
                if not (target_range and has_overlap(occupied_range, target_range))
            ]
            free_ranges = [
                candidate
                for candidate in self._find_new_form_ranges(record)
                if not any(
                    has_overlap(candidate, occupied_range) for occupied_range in occupied_ranges
                )
            ]
            candidates = [
                candidate
                for candidate in free_ranges
                if target_range and has_overlap(candidate, target_range)
            ] or free_ranges
            target_range = candidates[0] if len(candidates) == 1 else None
        return target_range and Answer(
            self.answer.verdict, (target_range[0], target_range[1], self.answer.labeled_range[2])
        )

    def _find_new_form_ranges(self, record: Record) -> Iterator[LabeledRange]:
        form, labeled_range = self.new_form, self.answer.labeled_range or (0, 0, "")
        token_boundaries = {
            offset for token in ensure_tokens(self.record).tokens for offset in token
        }
        if token_boundaries.issuperset(labeled_range[:2]):
            for match in SearchableSentence(record.text, ensure_tokens(record).tokens).find_form(
                form
            ):
                if normalize_form(record.text[match.start : match.end]) == normalize_form(form):
                    yield match.start, match.end, ""
        else:  # the reviewer selected part of a token, so match substrings
            yield from ((*match.span(), "") for match in re.finditer(re.escape(form), record.text))

    def create_lexicon_edit(self) -> LexiconEdit:
        """Return the lexicon edit that records the answer for all mentions."""
        record, source = self.record, self.item.source
        is_non_entity = self.answer.verdict == REASON_REJECTED
        example_range = self.answer.labeled_range or self.item.labeled_range
        return LexiconEdit(
            get_item_form(record, self.item),
            self.item.reference_span.label,
            approved_form=normalize_nfc(self.new_form),
            rejected_form=normalize_nfc(self.old_form)
            if self.has_new_form and not is_non_entity
            else "",
            new_label=self.new_label,
            is_non_entity=is_non_entity,
            example=format_with_context(record.text, *example_range[:2]) if example_range else "",
            source_example=format_with_context(record.source.text, source.start, source.end)
            if source and record.source
            else "",
        )
