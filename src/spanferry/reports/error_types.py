"""Classification of unmatched spans into six error types."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spanferry.core.records import Range
from spanferry.evaluation.matching import LabeledRange
from spanferry.text.offsets import has_overlap

MISSED, SPURIOUS, WRONG_LABEL, WRONG_BOUNDARY, SPLIT, MERGED = ERROR_TYPES = (
    "missed",
    "invented",
    "wrong label",
    "wrong edge",
    "split",
    "merged",
)


class SpanMismatch(NamedTuple):
    """A group of overlapping gold and predicted spans, none of which is correct."""

    gold: Sequence[LabeledRange]
    predicted: Sequence[LabeledRange]

    @property
    def error_type(self) -> str:
        """One of ERROR_TYPES. It is WRONG_BOUNDARY if both inputs have several spans."""
        gold, predicted = self
        if not (gold and predicted):
            return MISSED if gold else SPURIOUS
        if len(gold) == len(predicted) == 1:
            return WRONG_LABEL if gold[0][:2] == predicted[0][:2] else WRONG_BOUNDARY
        return SPLIT if len(gold) == 1 else MERGED if len(predicted) == 1 else WRONG_BOUNDARY

    @property
    def primary_range(self) -> LabeledRange:
        """The span that represents the mismatch: the first gold one, else the first predicted."""
        return (self.gold or self.predicted)[0]

    @property
    def char_range(self) -> Range:
        """The smallest character range that covers all the spans."""
        ranges = [*self.gold, *self.predicted]
        return min(labeled_range[0] for labeled_range in ranges), max(
            labeled_range[1] for labeled_range in ranges
        )


def find_span_mismatches(
    gold: Sequence[LabeledRange], predicted: Sequence[LabeledRange], correct: Sequence[LabeledRange]
) -> list[SpanMismatch]:
    """Group the spans that are not in `correct`; each belongs to exactly one mismatch."""
    unmatched_gold, unmatched_predicted = (
        _subtract_matches(gold, correct),
        _subtract_matches(predicted, correct),
    )
    predicted_by_range: dict[Range, list[LabeledRange]] = {}
    for labeled_range in unmatched_predicted:
        predicted_by_range.setdefault(labeled_range[:2], []).append(labeled_range)
    mismatches, remaining_entries = [], []
    for labeled_range in unmatched_gold:
        if same_range_predictions := predicted_by_range.get(labeled_range[:2]):
            mismatches.append(SpanMismatch([labeled_range], [same_range_predictions.pop()]))
        else:
            remaining_entries.append((labeled_range, 0))
    remaining_entries += (
        (labeled_range, 1)
        for same_range_predictions in predicted_by_range.values()
        for labeled_range in same_range_predictions
    )

    clusters: list[tuple[list[LabeledRange], list[LabeledRange]]] = []
    cluster_end = -1
    for labeled_range, side_index in sorted(remaining_entries):
        if labeled_range[0] >= cluster_end:
            clusters.append(([], []))
        clusters[-1][side_index].append(labeled_range)
        cluster_end = max(cluster_end, labeled_range[1])
    for cluster_gold, cluster_predicted in clusters:
        # A nested span can belong to a cluster without overlapping any span of the other input.
        mismatches += (
            SpanMismatch([labeled_range], [])
            for labeled_range in cluster_gold
            if not overlaps_any(labeled_range, cluster_predicted)
        )
        mismatches += (
            SpanMismatch([], [labeled_range])
            for labeled_range in cluster_predicted
            if not overlaps_any(labeled_range, cluster_gold)
        )
        if overlapping_gold := [
            labeled_range
            for labeled_range in cluster_gold
            if overlaps_any(labeled_range, cluster_predicted)
        ]:
            mismatches.append(
                SpanMismatch(
                    overlapping_gold,
                    [
                        labeled_range
                        for labeled_range in cluster_predicted
                        if overlaps_any(labeled_range, cluster_gold)
                    ],
                )
            )
    return mismatches


def overlaps_any(labeled_range: LabeledRange, other_ranges: Sequence[LabeledRange]) -> bool:
    """Return whether `labeled_range` has a character in common with any of `other_ranges`."""
    return any(has_overlap(labeled_range[:2], other_range[:2]) for other_range in other_ranges)


def _subtract_matches(
    ranges: Sequence[LabeledRange], correct: Sequence[LabeledRange]
) -> Sequence[LabeledRange]:
    if len(ranges) == len(correct):
        return ()
    return list((Counter(ranges) - Counter(correct)).elements()) if correct else ranges
