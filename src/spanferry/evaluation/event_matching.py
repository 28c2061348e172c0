"""Matching of one record's predicted events and arguments to the gold's."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from spanferry.core.events import MentionResolver
from spanferry.core.records import Range, Record
from spanferry.evaluation.character_offsets import OffsetMapper, trim_range
from spanferry.text.offsets import has_overlap

MentionRanges = frozenset[Range]  # the mentions of one anchor or argument
IndexPair = tuple[int, int]
MentionMatcher = Callable[[Sequence[MentionRanges], Sequence[MentionRanges]], Iterable[IndexPair]]


class ResolvedEvent(NamedTuple):
    """An event whose anchor and argument references are resolved to character ranges."""

    type: str
    anchor: MentionRanges
    roles: tuple[str, ...]
    arguments: tuple[MentionRanges, ...]


class EventMatch(NamedTuple):
    """A predicted event, the matching gold event, and the indices of its correct arguments."""

    predicted_index: int
    gold_index: int
    correct_argument_indices: list[int]


def resolve_events(record: Record, text: str) -> list[ResolvedEvent]:
    """Return the events of `record` on `text`, which may differ in spacing and normal form."""
    if not record.events:
        return []
    resolve_mentions = MentionResolver(record)
    map_range = None if record.text == text else OffsetMapper(record.text, text)

    def resolve_ranges(refs: Iterable[str]) -> MentionRanges:
        ranges = (trim_range(record.text, span.start, span.end) for span in resolve_mentions(refs))
        return frozenset((map_range(*char_range) for char_range in ranges) if map_range else ranges)

    return [
        ResolvedEvent(
            event.type,
            resolve_ranges(event.anchors),
            tuple(argument.role for argument in event.arguments if argument.refs),
            tuple(resolve_ranges(argument.refs) for argument in event.arguments if argument.refs),
        )
        for event in record.events
    ]


def match_identical_mentions(
    predicted: Sequence[MentionRanges], gold: Sequence[MentionRanges]
) -> Iterable[IndexPair]:
    """Return the index pairs of sets with a common mention. Two empty sets also match."""
    gold_indices_by_range: dict[Range | None, list[int]] = defaultdict(list)
    for gold_index, ranges in enumerate(gold):
        for char_range in ranges or [None]:
            gold_indices_by_range[char_range].append(gold_index)
    return dict.fromkeys(
        (predicted_index, gold_index)
        for predicted_index, ranges in enumerate(predicted)
        for char_range in ranges or [None]
        for gold_index in gold_indices_by_range.get(char_range, ())
    )


def match_overlapping_mentions(
    predicted: Sequence[MentionRanges], gold: Sequence[MentionRanges]
) -> Iterable[IndexPair]:
    """Return the index pairs of sets that are equal or have overlapping mentions."""
    return [
        (predicted_index, gold_index)
        for predicted_index, predicted_ranges in enumerate(predicted)
        for gold_index, gold_ranges in enumerate(gold)
        if predicted_ranges == gold_ranges
        or any(
            has_overlap(predicted_range, gold_range)
            for predicted_range in predicted_ranges
            for gold_range in gold_ranges
        )
    ]


def find_max_weight_matching(weights: dict[IndexPair, int]) -> list[IndexPair]:
    """Return the one-to-one subset of pairs with the maximum total weight (Hungarian method)."""
    row_indices, column_indices = (sorted({pair[axis] for pair in weights}) for axis in (0, 1))
    if (
        len(row_indices) == len(column_indices) == len(weights)
    ):  # the common case: no conflicting pairs
        return list(weights)
    import numpy as np
    from scipy.optimize import linear_sum_assignment

    weight_matrix = np.zeros((len(row_indices), len(column_indices)), np.int64)
    pair_row_indices, pair_column_indices = zip(*weights, strict=True)
    weight_matrix[
        np.searchsorted(row_indices, pair_row_indices),
        np.searchsorted(column_indices, pair_column_indices),
    ] = list(weights.values())
    assignment = zip(*linear_sum_assignment(weight_matrix, maximize=True), strict=True)
    return [
        pair
        for matrix_row_index, matrix_column_index in assignment
        if (pair := (row_indices[matrix_row_index], column_indices[matrix_column_index])) in weights
    ]


def match_events(
    predicted: Sequence[ResolvedEvent],
    gold: Sequence[ResolvedEvent],
    match_mentions: MentionMatcher,
) -> list[EventMatch]:
    """Pair events with matching anchors, maximising equal types first, then correct arguments."""
    correct_indices_by_pair: dict[IndexPair, list[int]] = {}
    for predicted_index, gold_index in match_mentions(
        [event.anchor for event in predicted], [event.anchor for event in gold]
    ):
        predicted_event, gold_event = predicted[predicted_index], gold[gold_index]
        candidate_pairs = match_mentions(predicted_event.arguments, gold_event.arguments)
        pairs = find_max_weight_matching(
            {
                (i, j): 1
                for i, j in candidate_pairs
                if predicted_event.roles[i] == gold_event.roles[j]
            }
        )
        correct_indices_by_pair[predicted_index, gold_index] = [
            argument_index for argument_index, _ in pairs
        ]
    # Lexicographic objective: equal types, then correct arguments, then the number of pairs.
    argument_weight = len(predicted) + 1
    type_weight = argument_weight * (sum(len(event.roles) for event in predicted) + 1)
    weights = {
        (predicted_index, gold_index): type_weight
        * (predicted[predicted_index].type == gold[gold_index].type)
        + argument_weight * len(argument_indices)
        + 1
        for (predicted_index, gold_index), argument_indices in correct_indices_by_pair.items()
    }
    return [
        EventMatch(*pair, correct_indices_by_pair[pair])
        for pair in find_max_weight_matching(weights)
    ]
