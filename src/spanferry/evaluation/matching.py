"""Exact, overlap and token matching of one sentence's predicted and gold spans."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from operator import itemgetter

from spanferry.core.records import Range, Span
from spanferry.text.offsets import get_token_range

LabeledRange = tuple[int, int, str]  # a span's start offset, end offset and label


def get_labeled_range(span: Span) -> LabeledRange:
    """Return the start, end and label of `span`."""
    return span.start, span.end, span.label


def find_exact_matches(
    predicted: Sequence[LabeledRange], gold: Sequence[LabeledRange]
) -> Sequence[LabeledRange]:
    """Return the multiset intersection of `predicted` and `gold`."""
    if predicted == gold:
        return gold
    unique_gold = set(gold)
    if len(unique_gold) == len(gold):
        # Keep the input order: a set's order depends on the hash seed, which would then determine
        # the examples in a report.
        return list(dict.fromkeys(filter(unique_gold.__contains__, predicted)))
    return list((Counter(predicted) & Counter(gold)).elements())


def find_overlap_matches(
    predicted: Sequence[LabeledRange], gold: Sequence[LabeledRange]
) -> Sequence[LabeledRange]:
    """Return one range per pair in a maximum matching of overlapping ranges with equal labels.

    The range that ends first is paired with the overlapping range that ends first; this greedy
    choice is optimal. `side_index` is 0 for a predicted range and 1 for a gold range.
    """
    entries = [
        (labeled_range, side_index)
        for side_index, ranges in enumerate((predicted, gold))
        for labeled_range in ranges
    ]
    pending_indices = sorted(range(len(entries)), key=lambda i: entries[i][0][0], reverse=True)
    active_heaps: defaultdict[tuple[str, int], list[tuple[int, int]]] = defaultdict(list)
    processed_indices: set[int] = set()
    matches = []
    for index in sorted(range(len(entries)), key=lambda i: entries[i][0][1]):
        if index in processed_indices:
            continue
        processed_indices.add(index)
        labeled_range, side_index = entries[index]
        while pending_indices and entries[pending_indices[-1]][0][0] < labeled_range[1]:
            (_, end, label), pending_side_index = entries[pending_indices[-1]]
            heappush(active_heaps[label, pending_side_index], (end, pending_indices.pop()))
        candidate_heap = active_heaps[labeled_range[2], 1 - side_index]
        while candidate_heap:
            if (candidate_index := heappop(candidate_heap)[1]) not in processed_indices:
                processed_indices.add(candidate_index)
                matches.append(labeled_range)
                break
    return matches


def split_into_token_ranges(
    ranges: Iterable[LabeledRange], tokens: Sequence[Range]
) -> list[LabeledRange]:
    """Return one range for each token and each label that overlaps it."""
    token_ranges = (
        (*token, label)
        for start, end, label in ranges
        for token in tokens[slice(*get_token_range(tokens, start, end))]
    )
    return list(dict.fromkeys(token_ranges))


def is_within_ranges(start: int, end: int, ranges: Sequence[Range]) -> bool:
    """Return whether one of the sorted, disjoint `ranges` contains [`start`, `end`)."""
    index = bisect_right(ranges, start, key=itemgetter(0))
    return index > 0 and end <= ranges[index - 1][1]
