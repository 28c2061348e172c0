"""The heat map layout of a confusion matrix, used by both the page and the plots."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from spanferry.reports.confusion import NO_SPAN, OTHER_BOUNDARIES, ConfusionCell
from spanferry.text.tag_schemes import OUTSIDE_TAG

_MAX_SPAN_LABELS, _MAX_TAG_LABELS = 30, 10  # limited by the page width


class HeatMap(NamedTuple):
    """A confusion matrix with gold rows and predicted columns, both in `axis_labels` order."""

    axis_labels: list[str]
    counts: dict[tuple[str, str], int]
    omitted_label_count: int  # the least often confused labels are omitted
    max_error_count: int  # the largest count off the diagonal

    def compute_intensity(self, gold_label: str, predicted_label: str) -> float:
        """Return a cell's intensity in [0, 1]. The square root keeps small counts visible."""
        count = self.counts.get((gold_label, predicted_label), 0)
        return (
            math.sqrt(count / self.max_error_count)
            if count and gold_label != predicted_label
            else 0.0
        )


def build_span_heat_map(cells: Sequence[ConfusionCell]) -> HeatMap:
    """Return the heat map of the span labels, followed by OTHER_BOUNDARIES and NO_SPAN."""
    labels, omitted_label_count = _select_most_confused_labels(
        cells, {OTHER_BOUNDARIES, NO_SPAN}, 0, _MAX_SPAN_LABELS
    )
    return _build_heat_map([*labels, OTHER_BOUNDARIES, NO_SPAN], cells, omitted_label_count)


def build_tag_heat_map(cells: Sequence[ConfusionCell]) -> HeatMap:
    """Return the heat map of the tag O, followed by the B, I, E and S tags of each label."""
    labels, omitted_label_count = _select_most_confused_labels(
        cells, {OUTSIDE_TAG}, len("B-"), _MAX_TAG_LABELS
    )
    return _build_heat_map(
        [OUTSIDE_TAG, *(f"{prefix}-{label}" for label in labels for prefix in "BIES")],
        cells,
        omitted_label_count,
    )


def _select_most_confused_labels(
    cells: Sequence[ConfusionCell], excluded_names: set[str], prefix_length: int, max_labels: int
) -> tuple[list[str], int]:
    error_counts: Counter[str] = Counter()
    for cell in cells:
        for name in sorted({cell.gold, cell.predicted} - excluded_names):
            error_counts[name[prefix_length:]] += cell.count * (cell.gold != cell.predicted)
    return sorted(label for label, _ in error_counts.most_common(max_labels)), max(
        0, len(error_counts) - max_labels
    )


def _build_heat_map(
    axis_labels: list[str], cells: Sequence[ConfusionCell], omitted_label_count: int
) -> HeatMap:
    counts = {
        (cell.gold, cell.predicted): cell.count
        for cell in cells
        if cell.gold in axis_labels and cell.predicted in axis_labels
    }
    max_error_count = max(
        (
            count
            for (gold_label, predicted_label), count in counts.items()
            if gold_label != predicted_label
        ),
        default=0,
    )
    return HeatMap(axis_labels, counts, omitted_label_count, max_error_count)
