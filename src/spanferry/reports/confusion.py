"""Confusion matrices, of whole spans and of each token's BIOES tag."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

from msgspec import Struct

from spanferry.core.diagnostics import Diagnostics
from spanferry.evaluation.aligned_records import merge_unknown_ranges
from spanferry.evaluation.matching import LabeledRange, is_within_ranges
from spanferry.evaluation.metrics import MatchCounts
from spanferry.reports.error_types import WRONG_LABEL, SpanMismatch
from spanferry.reports.examples import ScoredSentence
from spanferry.text.tag_schemes import OUTSIDE_TAG, encode_tags

# Pseudo-labels for the counterpart of a span when no span of the other input has its boundaries:
# OTHER_BOUNDARIES if a span overlaps it, and NO_SPAN otherwise.
OTHER_BOUNDARIES, NO_SPAN = "(other edges)", "(nothing)"


class ConfusionCell(Struct, frozen=True):
    """The count of one pair of gold and predicted labels."""

    gold: str
    predicted: str
    count: int


class ConfusionCounter:
    """The span and tag confusion counts.

    In the span matrix, a label's row sums to its gold count and its column to its predicted count.
    """

    def __init__(self, diagnostics: Diagnostics) -> None:
        self._diagnostics = diagnostics
        self._span_counts: Counter[tuple[str, str]] = Counter()
        self._tag_counts: Counter[tuple[str, str]] = Counter()

    def add_spans(
        self,
        sentence: ScoredSentence,
        correct: Iterable[LabeledRange],
        mismatches: Iterable[SpanMismatch],
    ) -> None:
        """Count the `correct` spans and the `mismatches` of one sentence."""
        cells = [
            (labeled_range[2], labeled_range[2], labeled_range[:2]) for labeled_range in correct
        ]
        for mismatch in mismatches:
            gold, predicted = mismatch
            if mismatch.error_type == WRONG_LABEL:
                cells.append((gold[0][2], predicted[0][2], mismatch.char_range))
            else:
                counterpart_label, char_range = (
                    OTHER_BOUNDARIES if gold and predicted else NO_SPAN,
                    mismatch.char_range,
                )
                cells += (
                    (labeled_range[2], counterpart_label, char_range) for labeled_range in gold
                )
                cells += (
                    (counterpart_label, labeled_range[2], char_range) for labeled_range in predicted
                )
        for gold_label, predicted_label, focus_range in cells:
            self._span_counts[gold_label, predicted_label] += 1
            sentence.sample_example(("spans", gold_label, predicted_label), focus_range)

    def add_tags(self, sentence: ScoredSentence) -> None:
        """Count the gold and predicted tag of each token of `sentence`."""
        tokens = sentence.record.tokens
        gold_tags, predicted_tags = (
            self._compute_tags(sentence.gold, sentence),
            self._compute_tags(sentence.predicted, sentence),
        )
        tagged_indices = gold_tags | predicted_tags
        for token_index in tagged_indices:
            cell = (
                gold_tags.get(token_index, OUTSIDE_TAG),
                predicted_tags.get(token_index, OUTSIDE_TAG),
            )
            self._tag_counts[cell] += 1
            sentence.sample_example(("tags", *cell), tokens[token_index])
        outside_count = len(tokens) - len(tagged_indices)
        if sentence.record.unknown:
            unknown_ranges = merge_unknown_ranges([sentence.record])
            outside_count -= sum(
                is_within_ranges(*token, unknown_ranges)
                for token_index, token in enumerate(tokens)
                if token_index not in tagged_indices
            )
        self._tag_counts[OUTSIDE_TAG, OUTSIDE_TAG] += outside_count

    def _compute_tags(
        self, ranges: Sequence[LabeledRange], sentence: ScoredSentence
    ) -> dict[int, str]:
        tags_by_token_index: dict[int, str] = {}
        previous_stop_index = 0
        for labeled_range in (
            sorted(ranges, key=_get_nesting_sort_key) if len(ranges) > 1 else ranges
        ):
            start_token_index, stop_token_index = sentence.token_ranges[labeled_range]
            if previous_stop_index <= start_token_index < stop_token_index:
                tags_by_token_index.update(
                    enumerate(
                        _build_bioes_tags(stop_token_index - start_token_index, labeled_range[2]),
                        start_token_index,
                    )
                )
                previous_stop_index = stop_token_index
            else:
                self._diagnostics.increment_counter(
                    "nested or overlapping spans excluded from the BIOES tags"
                )
        return tags_by_token_index

    def get_span_cells(self) -> list[ConfusionCell]:
        """Return the non-zero cells of the span matrix."""
        return _build_cells(self._span_counts)

    def get_tag_cells(self) -> list[ConfusionCell]:
        """Return the non-zero cells of the tag matrix."""
        return _build_cells(self._tag_counts)


def count_tag_matches(cells: Sequence[ConfusionCell]) -> MatchCounts:
    """Return token-level counts. A token is correct if it has the gold tag and that is not O."""
    return MatchCounts(
        sum(cell.count for cell in cells if cell.gold == cell.predicted != OUTSIDE_TAG),
        sum(cell.count for cell in cells if cell.predicted != OUTSIDE_TAG),
        sum(cell.count for cell in cells if cell.gold != OUTSIDE_TAG),
    )


def _get_nesting_sort_key(labeled_range: LabeledRange) -> tuple[int, int, str]:
    return labeled_range[0], -labeled_range[1], labeled_range[2]


def _build_cells(counts: Counter[tuple[str, str]]) -> list[ConfusionCell]:
    return [
        ConfusionCell(*label_pair, count) for label_pair, count in sorted(counts.items()) if count
    ]


@lru_cache(maxsize=1 << 12)
def _build_bioes_tags(token_count: int, label: str) -> list[str]:
    return encode_tags([(0, token_count, label)], token_count, "bioes")
