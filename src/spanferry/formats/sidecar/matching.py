"""Matching the records of an edited file to the records that were written."""

import unicodedata
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from spanferry.core.records import Record

MatchIndices = list[int | None]  # for each edited record, the index of its original

_MIN_SIMILARITY = 0.6
_SEARCH_RADIUS_RECORDS = 8  # original records compared on each side of the expected index


class RecordKey(NamedTuple):
    """Hashes of a record's text, and of its text with its labels."""

    text_hash: int
    content_hash: int


def normalize_text(text: str) -> str:
    """Return `text` in NFC without white space, which depends on the format's tokenisation."""
    return unicodedata.normalize("NFC", "".join(text.split()))


def compute_key(record: Record, *, include_marker: bool) -> RecordKey:
    """Hash `record`. If `include_marker` is true, the content hash covers `record.complete`."""
    text = normalize_text(record.text)
    spans = tuple((span.start, span.end, span.label) for span in record.spans)
    return RecordKey(hash(text), hash((text, spans, record.id, include_marker and record.complete)))


def list_expected_indices(matches: MatchIndices) -> list[int]:
    """Return each record's original index, extrapolated from the last match if it has none."""
    expected_index, expected_indices = -1, []
    for match in matches:
        expected_index = expected_index + 1 if match is None else match
        expected_indices.append(expected_index)
    return expected_indices


def _match_equal_keys(
    edited_keys: Sequence[int | None], original_keys: Sequence[int], matches: MatchIndices
) -> None:
    """Set each None in `matches` to an unused original that has an equal key, if there is one.

    The first such original at or after the expected index is chosen; otherwise the last one.
    """
    used_indices = set(matches)
    unused_indices_by_key: dict[int | None, list[int]] = defaultdict(list)
    for index, original_key in enumerate(original_keys):
        if index not in used_indices:
            unused_indices_by_key[original_key].append(index)
    expected_index = -1
    for index, key in enumerate(edited_keys):
        expected_index += 1
        if matches[index] is None and (unused_indices := unused_indices_by_key.get(key)):
            matches[index] = unused_indices.pop(
                min(bisect_left(unused_indices, expected_index), len(unused_indices) - 1)
            )
        if (match := matches[index]) is not None:
            expected_index = match


def match_by_key(
    edited_keys: Sequence[RecordKey], original_keys: Sequence[RecordKey]
) -> MatchIndices:
    """Match unchanged records, then records with unchanged text, then copies of either."""
    matches: MatchIndices = [None] * len(edited_keys)
    # If a content key became more frequent, position decides which occurrence is the original.
    extra_counts = Counter(key.content_hash for key in edited_keys) - Counter(
        key.content_hash for key in original_keys
    )
    content_hashes = [
        None if key.content_hash in extra_counts else key.content_hash for key in edited_keys
    ]
    _match_equal_keys(content_hashes, [key.content_hash for key in original_keys], matches)
    _match_equal_keys(
        [key.text_hash for key in edited_keys], [key.text_hash for key in original_keys], matches
    )
    indices_by_text = {key.text_hash: index for index, key in enumerate(original_keys)}
    indices_by_content = {key.content_hash: index for index, key in enumerate(original_keys)}
    return [
        indices_by_content.get(key.content_hash, indices_by_text.get(key.text_hash))
        if match is None
        else match
        for key, match in zip(edited_keys, matches, strict=True)
    ]


def match_by_similarity(
    matches: MatchIndices, original_count: int, compute_similarity: Callable[[int, int], float]
) -> None:
    """Match unmatched records to similar unused originals near the expected index, in place."""
    unused_indices = sorted(set(range(original_count)).difference(matches))
    expected_index = -1
    for index, match in enumerate(matches):
        expected_index += 1
        if match is None:
            window_center = bisect_left(unused_indices, expected_index)
            window = range(
                max(window_center - _SEARCH_RADIUS_RECORDS, 0),
                min(window_center + _SEARCH_RADIUS_RECORDS, len(unused_indices)),
            )
            scores = [
                (
                    compute_similarity(index, unused_indices[i]),
                    -abs(unused_indices[i] - expected_index),
                    i,
                )
                for i in window
            ]
            if scores and (best_score := max(scores))[0] >= _MIN_SIMILARITY:
                expected_index = matches[index] = unused_indices.pop(best_score[2])
        else:
            expected_index = match
