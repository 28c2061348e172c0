"""Simulation of a review queue with gold answers, which measures F1 after each answer."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import BoolArray, FloatArray
from spanferry.core.events import ANCHOR_LABEL, EVENT_LABELS
from spanferry.core.records import REASON_ABSENT, Record, Span
from spanferry.evaluation.matching import LabeledRange, get_labeled_range
from spanferry.evaluation.metrics import MatchCounts
from spanferry.evaluation.roles import relabel_spans_by_role
from spanferry.review.corrections import apply_answers, replace_spans
from spanferry.review.decisions import GAIN_QUEUE, PLACED, Answer
from spanferry.review.items import ReviewItem, compute_pair_key, extract_items
from spanferry.review.queues import ItemTableBuilder, order_items
from spanferry.review.simulation.oracle import (
    compute_event_answers,
    find_overlapping_gold,
    select_gold_answer,
)

RANDOM_ORDER_COUNT = 5
IDENTICAL, OVERLAPPING, DIFFERENT = SIMILARITY_CLASSES = "identical", "overlapping", "different"

_MIN_OVERLAP_RATIO = 0.3  # common substring length / length of the longer span

# One record's gold annotation: a sequence of gold ranges, a gold record with the same text (if
# there are events), or the target ranges by item key (if derived from word links).
GoldAnnotation = Sequence[LabeledRange] | Record | dict[str, LabeledRange]


class _PreparedGold(NamedTuple):
    """One record's gold annotation, indexed for answering and scoring."""

    range_counts: Counter[LabeledRange]
    # By item key: the answers that do not depend on previous answers.
    fixed_answers: Mapping[str, LabeledRange | None]
    # The gold ranges from which all other answers are selected.
    candidates_by_label: Mapping[str, Sequence[LabeledRange]]
    # By item index: the candidates that overlap the item.
    overlapping_candidates: Sequence[Sequence[LabeledRange]]
    # Converts the items' ranges to role-labelled ranges for scoring; None without events.
    expand_roles: Callable[[Sequence[LabeledRange | None]], list[LabeledRange]] | None


def _prepare_gold(
    record: Record, items: Sequence[ReviewItem], gold: GoldAnnotation
) -> _PreparedGold:
    def expand_roles(labeled_ranges: Sequence[LabeledRange | None]) -> list[LabeledRange]:
        item_ranges = zip(items, labeled_ranges, strict=True)
        spans = (
            Span(*labeled_range, item.id) for item, labeled_range in item_ranges if labeled_range
        )
        return [*map(get_labeled_range, relabel_spans_by_role(replace_spans(record, spans)).spans)]

    has_roles = isinstance(gold, Record | dict) and any(item.roles for item in items)
    fixed_answers: Mapping[str, LabeledRange | None] = {}
    if isinstance(gold, dict):
        fixed_answers = {item.key: gold.get(item.key) for item in items}
        labeled_ranges = [fixed_answers[item.key] for item in items]
        scored_ranges, candidates = (
            expand_roles(labeled_ranges) if has_roles else [*filter(None, labeled_ranges)],
            [],
        )
    elif isinstance(gold, Record):
        fixed_answers, scored_ranges = (
            compute_event_answers(items, gold),
            [*map(get_labeled_range, relabel_spans_by_role(gold).spans)],
        )
        candidates = [
            get_labeled_range(span) for span in gold.spans if span.label not in EVENT_LABELS
        ]
    else:
        scored_ranges = candidates = [*gold]
    overlapping_candidates = [
        find_overlapping_gold(item.labeled_range, item.label, candidates) for item in items
    ]
    candidates_by_label: dict[str, list[LabeledRange]] = {}
    for labeled_range in candidates:
        candidates_by_label.setdefault(labeled_range[2], []).append(labeled_range)
    return _PreparedGold(
        Counter(scored_ranges),
        fixed_answers,
        candidates_by_label,
        overlapping_candidates,
        expand_roles if has_roles else None,
    )


class _RecordState:
    """One record under review. `match_counts` is (correct spans, predicted spans)."""

    def __init__(self, items: Sequence[ReviewItem], gold: _PreparedGold) -> None:
        self._items, self._gold = items, gold
        self.labeled_ranges = [item.labeled_range for item in items]
        self._range_counts: dict[LabeledRange | None, int] = {}
        self._correct_count = self._predicted_count = 0
        for labeled_range in self.labeled_ranges:
            self._update_range_count(labeled_range, 1)
        self.match_counts = self._count_matches()

    def answer_item(self, item_index: int) -> None:
        item, gold, old_range = self._items[item_index], self._gold, self.labeled_ranges[item_index]
        self._update_range_count(old_range, -1)
        if item.key in gold.fixed_answers:
            new_range = gold.fixed_answers[item.key]
        else:
            new_range = select_gold_answer(
                gold.overlapping_candidates[item_index],
                gold.candidates_by_label.get(item.label, ()),
                self._range_counts,
            )
        self._update_range_count(new_range, 1)
        if new_range != old_range:
            self.labeled_ranges[item_index] = new_range
            self.match_counts = self._count_matches()

    def _update_range_count(self, labeled_range: LabeledRange | None, delta: int) -> None:
        """Add `delta` (1 or -1) to the use count of `labeled_range`."""
        old_count = self._range_counts.pop(labeled_range, 0)
        if new_count := old_count + delta:
            self._range_counts[labeled_range] = new_count
        if labeled_range:
            self._predicted_count += delta
            self._correct_count += delta * (
                max(old_count, new_count) <= self._gold.range_counts.get(labeled_range, 0)
            )

    def _count_matches(self) -> tuple[int, int]:
        if self._gold.expand_roles is None:
            return self._correct_count, self._predicted_count
        # One answer can add or remove a whole event, so recount all ranges.
        predicted_counts = Counter(self._gold.expand_roles(self.labeled_ranges))
        return (predicted_counts & self._gold.range_counts).total(), predicted_counts.total()


class ReviewSimulator:
    """Projected records and their gold annotations. Each answer affects one span of one record.

    Event spans are scored by role.
    """

    def __init__(self, records: Sequence[Record], gold: Sequence[GoldAnnotation]) -> None:
        self._records = records
        self._items = [extract_items(record) for record in records]
        self._gold = [
            _prepare_gold(*arguments) for arguments in zip(records, self._items, gold, strict=True)
        ]
        self._item_locations = [
            (record_index, index_in_record)
            for record_index, items in enumerate(self._items)
            for index_in_record in range(len(items))
        ]
        self._keys, table_builder = [], ItemTableBuilder()
        for record_index, (record, items) in enumerate(zip(records, self._items, strict=True)):
            pair_key = compute_pair_key(record)
            for item in items:
                table_builder.add_item(f"{record_index} {pair_key}", record, item)
                self._keys.append((pair_key, item.key))
        self.item_table = table_builder.build_table()

    def create_item_mask(self, keys: set[tuple[str, str]]) -> BoolArray:
        """Return the mask of the items whose (pair key, item key) is in `keys`."""
        return np.array([key in keys for key in self._keys], bool)

    def compute_curve(
        self, queue: str, seed: int = 0, disagreement_mask: BoolArray | None = None
    ) -> FloatArray:
        """Return F1 after 0, 1, 2... answers, averaged over seeds if `queue` is shuffled."""
        seeds = (
            [seed]
            if queue == GAIN_QUEUE
            else range(seed * RANDOM_ORDER_COUNT, (seed + 1) * RANDOM_ORDER_COUNT)
        )
        item_orders = (
            order_items(self.item_table, queue, sample_seed, disagreement_mask).tolist()
            for sample_seed in seeds
        )
        mean_f1_scores: FloatArray = np.mean(
            [self.simulate_answers(item_indices)[0] for item_indices in item_orders], axis=0
        )
        return mean_f1_scores

    def simulate_answers(
        self, item_indices: Iterable[int]
    ) -> tuple[list[float], list[LabeledRange | None]]:
        """Return F1 initially and after each answer, and each item's final range."""
        states = [*map(_RecordState, self._items, self._gold, strict=False)]
        correct_count, predicted_count = (
            sum(state.match_counts[count_index] for state in states) for count_index in (0, 1)
        )
        gold_count = sum(gold.range_counts.total() for gold in self._gold)
        f1_scores = [MatchCounts(correct_count, predicted_count, gold_count).f1]
        for record_index, index_in_record in (
            self._item_locations[item_index] for item_index in item_indices
        ):
            state = states[record_index]
            old_counts = state.match_counts
            state.answer_item(index_in_record)
            correct_count += state.match_counts[0] - old_counts[0]
            predicted_count += state.match_counts[1] - old_counts[1]
            f1_scores.append(MatchCounts(correct_count, predicted_count, gold_count).f1)
        return f1_scores, [
            labeled_range for state in states for labeled_range in state.labeled_ranges
        ]

    def correct_records(self, item_indices: Sequence[int]) -> list[Record]:
        """Return the records as exported after the items at `item_indices` are answered."""
        labeled_ranges = self.simulate_answers(item_indices)[1]
        answers_by_record: list[dict[str, Answer]] = [{} for _ in self._records]
        for item_index in item_indices:
            record_index, index_in_record = self._item_locations[item_index]
            labeled_range = labeled_ranges[item_index]
            answers_by_record[record_index][self._items[record_index][index_in_record].key] = (
                Answer(PLACED if labeled_range else REASON_ABSENT, labeled_range)
            )
        return [
            apply_answers(record, record_answers) if record_answers else record
            for record, record_answers in zip(self._records, answers_by_record, strict=True)
        ]

    def count_similarity_classes(self) -> dict[str, Counter[str]]:
        """Count, by label or role, the spans in each class of similarity to their gold answers."""
        _, answers = self.simulate_answers(order_items(self.item_table, GAIN_QUEUE).tolist())
        counts_by_category: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for (record_index, index_in_record), answer in zip(
            self._item_locations, answers, strict=True
        ):
            if (item := self._items[record_index][index_in_record]).is_reviewable:
                similarity_class = classify_similarity(
                    self._records[record_index].text, item.labeled_range, answer
                )
                for category in item.categories:
                    counts_by_category[category][similarity_class] += 1
        return {
            category: counts_by_category[category]
            for category in sorted(
                counts_by_category, key=lambda name: (name != ANCHOR_LABEL, name)
            )
        }


def classify_similarity(
    text: str, first_range: LabeledRange | None, second_range: LabeledRange | None
) -> str:
    """Return "identical", "overlapping" or "different" for two ranges of `text`.

    Two spans are "overlapping" if their longest common substring exceeds 30% of the length of the
    longer span (Behzad et al. 2023).
    """
    if first_range is None or second_range is None:
        return IDENTICAL if first_range == second_range else DIFFERENT
    if first_range[:2] == second_range[:2]:
        return IDENTICAL
    first_text, second_text = (
        text[first_range[0] : first_range[1]],
        text[second_range[0] : second_range[1]],
    )
    common_length = (
        SequenceMatcher(None, first_text, second_text, autojunk=False).find_longest_match().size
    )
    return (
        OVERLAPPING
        if common_length > _MIN_OVERLAP_RATIO * max(len(first_text), len(second_text))
        else DIFFERENT
    )
