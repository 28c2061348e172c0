"""An oracle reviewer that answers from gold annotations."""

from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from itertools import chain, filterfalse
from typing import NamedTuple

from spanferry.core.events import ANCHOR_LABEL, MentionResolver
from spanferry.core.records import Event, Record
from spanferry.evaluation.matching import LabeledRange
from spanferry.evaluation.roles import SpanRole
from spanferry.review.items import ReviewItem
from spanferry.text.offsets import count_overlap, has_overlap

_ANCHOR_WEIGHT = 2  # an anchor identifies its event better than an argument, which may be shared


def find_overlapping_gold(
    labeled_range: LabeledRange | None, label: str, gold: Iterable[LabeledRange]
) -> list[LabeledRange]:
    """Return the `gold` ranges that overlap `labeled_range`, largest overlap first.

    Ties prefer an exact match, then a range with `label`.
    """
    if labeled_range is None:
        return []
    overlapping_ranges = [candidate for candidate in gold if has_overlap(labeled_range, candidate)]
    return sorted(
        overlapping_ranges,
        key=lambda candidate: (
            -count_overlap(labeled_range, candidate),
            candidate != labeled_range,
            candidate[2] != label,
        ),
    )


def select_gold_answer(
    overlapping_ranges: Iterable[LabeledRange],
    same_label_ranges: Iterable[LabeledRange],
    used_ranges: Container[LabeledRange | None],
) -> LabeledRange | None:
    """Return the first of `overlapping_ranges`, then `same_label_ranges`, that is not in use."""
    return next(
        filterfalse(used_ranges.__contains__, chain(overlapping_ranges, same_label_ranges)), None
    )


def compute_event_answers(
    items: Sequence[ReviewItem], gold: Record
) -> dict[str, LabeledRange | None]:
    """Return the gold answer for each event span, by item key.

    The answer is the mention with the span's role in the matched gold event, or else None.
    """
    items_by_event_id: defaultdict[str, list[tuple[ReviewItem, SpanRole]]] = defaultdict(list)
    for item in items:
        for role in item.roles:
            items_by_event_id[role.event.id].append((item, role))
    resolve_mentions = MentionResolver(gold)
    event_matches = [
        _EventMatch.from_events(items_with_roles, gold_event, resolve_mentions)
        for items_with_roles in items_by_event_id.values()
        for gold_event in gold.events
    ]
    candidates_by_key: dict[str, list[tuple[float, LabeledRange]]] = {
        item.key: [] for item in items if item.roles
    }
    matched_predicted_ids, matched_gold_ids = set(), set()
    for match in sorted(
        event_matches, key=lambda match: (match.overlap_score, match.has_same_type), reverse=True
    ):
        if (
            (match.overlap_score or match.has_same_type)
            and match.predicted_id not in matched_predicted_ids
            and match.gold_id not in matched_gold_ids
        ):
            matched_predicted_ids.add(match.predicted_id)
            matched_gold_ids.add(match.gold_id)
            for key, overlap_ratio, labeled_range in match.mention_matches:
                candidates_by_key[key].append((overlap_ratio, labeled_range))
    return {
        key: max(candidates)[1] if candidates else None
        for key, candidates in candidates_by_key.items()
    }


class _EventMatch(NamedTuple):
    """A candidate match between a predicted event and a gold event."""

    predicted_id: str
    gold_id: str
    overlap_score: float  # the weighted sum of overlap ratios over the roles
    has_same_type: bool
    mention_matches: list[tuple[str, float, LabeledRange]]  # item key, overlap ratio, gold range

    @classmethod
    def from_events(
        cls,
        items_with_roles: Sequence[tuple[ReviewItem, SpanRole]],
        gold_event: Event,
        resolve_mentions: MentionResolver,
    ) -> _EventMatch:
        overlap_score, mention_matches = 0.0, []
        for item, role in items_with_roles:
            span_ids = [
                span_id
                for argument in gold_event.arguments
                if argument.role == role.name
                for span_id in argument.refs
            ]
            spans = resolve_mentions(gold_event.anchors if role.name == ANCHOR_LABEL else span_ids)
            labeled_ranges = [(span.start, span.end, item.label) for span in spans]
            if labeled_ranges:
                overlap_ratio, labeled_range = max(
                    (_compute_overlap_ratio(item, labeled_range), labeled_range)
                    for labeled_range in labeled_ranges
                )
                overlap_score += overlap_ratio * (
                    _ANCHOR_WEIGHT if role.name == ANCHOR_LABEL else 1
                )
                mention_matches.append((item.key, overlap_ratio, labeled_range))
        event = items_with_roles[0][1].event
        return cls(
            event.id, gold_event.id, overlap_score, event.type == gold_event.type, mention_matches
        )


def _compute_overlap_ratio(item: ReviewItem, labeled_range: LabeledRange) -> float:
    """Return the intersection over union of `labeled_range` and the item's best prediction."""
    prediction = item.span or next(iter(item.alternatives), None)
    if prediction is None:
        return 0
    overlap_length = count_overlap((prediction.start, prediction.end), labeled_range)
    return overlap_length / (
        max(prediction.end, labeled_range[1]) - min(prediction.start, labeled_range[0])
    )
