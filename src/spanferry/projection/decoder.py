"""Joint assignment of a record's spans that preserves their disjointness and nesting."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spanferry.core.arrays import BoolArray, FloatArray, IntArray
from spanferry.core.records import Range

NOT_FOUND, OVERLAP = "not_found", "overlap"

_MAX_DECODED_CANDIDATES = 8  # for each span
_PROPAGATION_ITERATIONS = 3
_NOT_FOUND_PROBABILITY_THRESHOLD = 0.9
# A span is assigned only if P(available candidates) / (that + P(absent)) reaches this ratio.
_MIN_AVAILABLE_PROBABILITY_RATIO = 0.5


@dataclass(frozen=True, slots=True)
class CandidateDistribution:
    """The candidate word ranges of one span. 1 - sum(probabilities) is P(span is absent)."""

    starts: IntArray
    stops: IntArray
    probabilities: FloatArray


@dataclass(frozen=True, slots=True)
class SpanAssignment:
    """The target word range of one span, or the `reason` why `word_range` is None."""

    word_range: Range | None
    confidence: float | None = None
    alternatives: Sequence[tuple[Range, float]] = ()
    reason: str = NOT_FOUND


def violates_constraints(
    first_source: IntArray, second_source: IntArray, first_target: IntArray, second_target: IntArray
) -> BoolArray:
    """Return whether two target ranges violate the disjointness or nesting of their sources.

    Axis 0 of each argument is (starts, stops). Partially overlapping sources have no constraint.
    """

    def are_disjoint(first: IntArray, second: IntArray) -> BoolArray:
        return (first[1] <= second[0]) | (second[1] <= first[0])  # type: ignore[no-any-return]

    def contains_range(first: IntArray, second: IntArray) -> BoolArray:
        return (first[0] <= second[0]) & (second[1] <= first[1])  # type: ignore[no-any-return]

    return (
        (are_disjoint(first_source, second_source) & ~are_disjoint(first_target, second_target))
        | (
            contains_range(first_source, second_source)
            & ~contains_range(first_target, second_target)
        )
        | (
            contains_range(second_source, first_source)
            & ~contains_range(second_target, first_target)
        )
    )


def decode_jointly(
    spans: Sequence[Range], distributions: Sequence[CandidateDistribution]
) -> list[SpanAssignment]:
    """Run belief propagation over `spans`, then assign them in descending order of belief."""
    candidate_ranges = np.zeros((2, len(spans), _MAX_DECODED_CANDIDATES), np.int64)
    priors = np.zeros((len(spans), _MAX_DECODED_CANDIDATES))
    absent_probabilities = np.array(
        [max(1 - float(distribution.probabilities.sum()), 1e-4) for distribution in distributions]
    )
    for span_index, distribution in enumerate(distributions):
        sorted_indices = np.argsort(-distribution.probabilities, kind="stable")
        top_indices = sorted_indices[:_MAX_DECODED_CANDIDATES]
        # Pad by repeating candidates. The padding has a prior of 0, so it is never selected.
        padded_indices = np.resize(top_indices, _MAX_DECODED_CANDIDATES)
        candidate_ranges[:, span_index] = (
            distribution.starts[padded_indices],
            distribution.stops[padded_indices],
        )
        priors[span_index, : len(top_indices)] = distribution.probabilities[top_indices]
    senders, receivers, conflicts = _find_conflicts(np.array(spans).T, candidate_ranges)
    beliefs = _propagate_beliefs(priors, senders, receivers, conflicts)

    available_mask = priors > 0
    assignments_by_index: dict[int, SpanAssignment] = {}
    pending_mask = np.ones(len(spans), bool)
    for _ in spans:
        span_index = int(
            np.where(pending_mask, (beliefs * available_mask).max(axis=1), -1).argmax()
        )
        pending_mask[span_index] = False
        ranked_indices = np.argsort(-beliefs[span_index], kind="stable").tolist()
        ranges = [*zip(*candidate_ranges[:, span_index].tolist(), strict=True)]
        alternatives = [
            (ranges[candidate_index], float(beliefs[span_index, candidate_index]))
            for candidate_index in ranked_indices
            if priors[span_index, candidate_index] > 0
        ]
        available_probability = float(priors[span_index] @ available_mask[span_index])
        total_probability = available_probability + absent_probabilities[span_index]
        if (
            available_probability < _MIN_AVAILABLE_PROBABILITY_RATIO * total_probability
            or available_probability < 0.02
        ):
            reason = (
                NOT_FOUND
                if available_mask[span_index, 0]
                or absent_probabilities[span_index] > _NOT_FOUND_PROBABILITY_THRESHOLD
                else OVERLAP
            )
            assignments_by_index[span_index] = SpanAssignment(None, None, alternatives, reason)
            continue
        selected_index = next(
            candidate_index
            for candidate_index in ranked_indices
            if available_mask[span_index, candidate_index]
        )
        alternatives = [
            alternative for alternative in alternatives if alternative[0] != ranges[selected_index]
        ]
        assignments_by_index[span_index] = SpanAssignment(
            ranges[selected_index], float(beliefs[span_index, selected_index]), alternatives
        )
        outgoing_edges = slice(*np.searchsorted(senders, (span_index, span_index + 1)))
        available_mask[receivers[outgoing_edges]] &= ~conflicts[outgoing_edges, selected_index]
    return [assignments_by_index[span_index] for span_index in range(len(spans))]


def decode_greedily(
    spans: Sequence[Range], distributions: Sequence[CandidateDistribution], allow_overlap: bool
) -> list[SpanAssignment]:
    """Assign candidates in descending order of score, as the published methods do."""
    ranked_candidates = [
        sorted(
            zip(ranges, distribution.probabilities.tolist(), strict=True), key=lambda item: -item[1]
        )
        for distribution in distributions
        for ranges in [zip(distribution.starts.tolist(), distribution.stops.tolist(), strict=True)]
    ]
    queue = [
        (-score, span_index, word_range)
        for span_index, candidates in enumerate(ranked_candidates)
        for word_range, score in candidates
    ]
    source_ranges = np.array(spans).T
    target_ranges, assigned_mask = np.zeros_like(source_ranges), np.zeros(len(spans), bool)
    assignments = [
        SpanAssignment(None, None, candidates, OVERLAP if candidates else NOT_FOUND)
        for candidates in ranked_candidates
    ]
    for negated_score, span_index, word_range in sorted(queue):
        if assigned_mask[span_index]:
            continue
        if (
            allow_overlap
            or not (
                violates_constraints(
                    source_ranges[:, span_index], source_ranges, np.array(word_range), target_ranges
                )
                & assigned_mask
            ).any()
        ):
            target_ranges[:, span_index], assigned_mask[span_index] = word_range, True
            alternatives = [
                alternative
                for alternative in ranked_candidates[span_index]
                if alternative[0] != word_range
            ]
            assignments[span_index] = SpanAssignment(word_range, -negated_score, alternatives)
    return assignments


def _find_conflicts(
    spans: IntArray, candidate_ranges: IntArray
) -> tuple[IntArray, IntArray, BoolArray]:
    """Return the ordered span pairs that can conflict, as sender and receiver indices.

    The third result is a conflict mask of [pairs, sender's candidates, receiver's candidates].
    """

    def compute_overlap_matrix(starts: IntArray, stops: IntArray) -> BoolArray:
        return (starts[:, None] < stops) & (starts < stops[:, None])

    may_conflict = compute_overlap_matrix(*spans) | compute_overlap_matrix(
        candidate_ranges[0].min(axis=1), candidate_ranges[1].max(axis=1)
    )
    np.fill_diagonal(may_conflict, False)
    senders, receivers = np.nonzero(may_conflict)
    conflicts = violates_constraints(
        spans[:, senders, None, None],
        spans[:, receivers, None, None],
        candidate_ranges[:, senders, :, None],
        candidate_ranges[:, receivers, None, :],
    )
    has_conflict = conflicts.any(axis=(1, 2))
    return senders[has_conflict], receivers[has_conflict], conflicts[has_conflict]


def _propagate_beliefs(
    priors: FloatArray, senders: IntArray, receivers: IntArray, conflicts: BoolArray
) -> FloatArray:
    """Return `priors` with each candidate discounted by the probability of a conflict."""
    weights, absent_probabilities = priors, (1 - priors.sum(axis=1)).clip(1e-4)
    reverse_edges = np.lexsort((senders, receivers))
    messages = np.ones((len(senders), priors.shape[1]))
    for _ in range(_PROPAGATION_ITERATIONS if len(senders) else 0):
        sender_beliefs = weights[senders] / messages[reverse_edges]
        sender_beliefs /= (sender_beliefs.sum(axis=1) + absent_probabilities[senders])[:, None]
        messages = (1 - np.einsum("pk,pkl->pl", sender_beliefs, conflicts)).clip(1e-4)
        weights = priors.copy()
        np.multiply.at(weights, receivers, messages)
    beliefs: FloatArray = weights / (weights.sum(axis=1) + absent_probabilities)[:, None]
    return beliefs
