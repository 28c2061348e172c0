"""Precision, recall and F1 from counts."""

from collections import Counter
from collections.abc import Sequence
from operator import itemgetter
from typing import ClassVar

from spanferry.core.diagnostics import CommandResult
from spanferry.evaluation.matching import LabeledRange

_get_label = itemgetter(2)
_MAX_PENDING_RANGES = 10_000


def compute_ratio(numerator: float, denominator: float) -> float:
    """Return `numerator` / `denominator`, or 0 if `denominator` is 0, as conlleval does."""
    return numerator / denominator if denominator else 0.0


class MatchCounts(CommandResult, frozen=True):
    """Correct, predicted and gold counts, with precision, recall and F1 in [0, 1]."""

    LEADING_KEYS: ClassVar[tuple[str, ...]] = ("precision", "recall", "f1")

    correct: int = 0
    predicted: int = 0
    gold: int = 0

    @property
    def precision(self) -> float:
        """`correct` / `predicted`, or 0 if nothing was predicted."""
        return compute_ratio(self.correct, self.predicted)

    @property
    def recall(self) -> float:
        """`correct` / `gold`, or 0 if the gold is empty."""
        return compute_ratio(self.correct, self.gold)

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall."""
        return compute_ratio(2 * self.correct, self.predicted + self.gold)


class MatchCounter:
    """Correct, predicted and gold counts per label, accumulated over sentences."""

    def __init__(self) -> None:
        # Both lists have three items: for the correct, the predicted and the gold ranges.
        self._label_counters: list[Counter[str]] = [Counter(), Counter(), Counter()]
        # Counting many ranges in one call is several times faster than a call per sentence.
        self._pending_ranges: list[list[LabeledRange]] = [[], [], []]

    def add_sentence(
        self,
        correct: Sequence[LabeledRange],
        predicted: Sequence[LabeledRange],
        gold: Sequence[LabeledRange],
    ) -> None:
        """Count the correct, predicted and gold ranges of one sentence."""
        pending_ranges = self._pending_ranges
        pending_ranges[0] += correct
        pending_ranges[1] += predicted
        pending_ranges[2] += gold
        if len(pending_ranges[1]) + len(pending_ranges[2]) > _MAX_PENDING_RANGES:
            self._flush_pending_ranges()

    def _flush_pending_ranges(self) -> None:
        for counts, ranges in zip(self._label_counters, self._pending_ranges, strict=True):
            counts.update(map(_get_label, ranges))
            ranges.clear()

    def get_total_counts(self) -> MatchCounts:
        """Return the counts summed over all labels."""
        self._flush_pending_ranges()
        return MatchCounts(*(counts.total() for counts in self._label_counters))

    def get_counts_by_label(self) -> dict[str, MatchCounts]:
        """Return the counts of each gold or predicted label, in alphabetical order."""
        self._flush_pending_ranges()
        labels = sorted(set().union(*self._label_counters))
        return {
            label: MatchCounts(*(counts[label] for counts in self._label_counters))
            for label in labels
        }
