"""Boundary priors for event anchors and arguments, estimated from a shard.

The scorer was trained on names and slots. An event argument is a whole phrase, and may include
words with no source counterpart, such as an article that German adds. The shard's own projections
show which words tend to start or end such a phrase, and which tend to be adjacent to it.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spanferry.align.vocabulary import ShardVocabulary
from spanferry.core.arrays import FloatArray, IntArray, compute_start_offsets
from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL
from spanferry.projection.decoder import CandidateDistribution
from spanferry.projection.features import ProjectionInput

_ITERATION_COUNT = 2  # further iterations only reinforce the first estimates
_PROBABILITY_EXPONENT = 0.5  # the scorer is overconfident about phrase boundaries
_EXTRA_WORD_PENALTY = 2.0  # log odds for each word by which an anchor is longer than its source


class EventProjectionInput(NamedTuple):
    """A projection input with each span's role: ANCHOR, ARGUMENT, or None if in no event."""

    projection_input: ProjectionInput
    span_roles: tuple[str | None, ...]


def apply_boundary_priors(
    event_inputs: Sequence[EventProjectionInput],
    distributions: Sequence[Sequence[CandidateDistribution]],
) -> list[list[CandidateDistribution]]:
    """Return `distributions` with each event span's candidates reweighted by the priors."""
    reweighted_distributions = [list(pair_distributions) for pair_distributions in distributions]
    if not event_inputs:
        return reweighted_distributions
    # Pad each sentence with empty strings, so that its boundaries count as words.
    vocabulary = ShardVocabulary(
        [("", *event_input.projection_input[0][1], "") for event_input in event_inputs]
    )
    sentence_offsets = compute_start_offsets(np.diff(vocabulary.sentence_ends, prepend=0)) + 1
    for role in (ANCHOR_LABEL, ARGUMENT_LABEL):
        span_keys = [
            (pair_index, span_index)
            for pair_index, event_input in enumerate(event_inputs)
            for span_index, span_role in enumerate(event_input.span_roles)
            if span_role == role
        ]
        if not span_keys:
            continue
        role_distributions = [
            distributions[pair_index][span_index] for pair_index, span_index in span_keys
        ]
        candidate_counts = [len(distribution.starts) for distribution in role_distributions]
        span_indices = np.repeat(np.arange(len(role_distributions)), candidate_counts)
        span_offsets = sentence_offsets[[pair_index for pair_index, _ in span_keys]]
        candidate_offsets = span_offsets[span_indices]
        starts = candidate_offsets + np.concatenate(
            [distribution.starts for distribution in role_distributions]
        )
        stops = candidate_offsets + np.concatenate(
            [distribution.stops for distribution in role_distributions]
        )
        probabilities = np.concatenate(
            [distribution.probabilities for distribution in role_distributions]
        ).astype(float)
        prior = probabilities**_PROBABILITY_EXPONENT
        span_totals = np.bincount(span_indices, probabilities)
        if role == ANCHOR_LABEL:
            source_widths = np.diff(
                [
                    event_inputs[pair_index].projection_input[1][span_index]
                    for pair_index, span_index in span_keys
                ]
            )[span_indices, 0]
            prior *= np.exp(-_EXTRA_WORD_PENALTY * (stops - starts - source_widths).clip(0))
        for _ in range(_ITERATION_COUNT):
            boundaries = starts - 1, starts, stops - 1, stops
            probabilities = prior * np.prod(
                [
                    _compute_boundary_lift(vocabulary, word_indices, probabilities)
                    for word_indices in boundaries
                ],
                axis=0,
            )
            reweighted_totals = np.bincount(span_indices, probabilities).clip(1e-300)
            probabilities *= (span_totals / reweighted_totals)[span_indices]
        probabilities_by_span = np.split(probabilities, np.cumsum(candidate_counts)[:-1])
        for (pair_index, span_index), distribution, span_probabilities in zip(
            span_keys, role_distributions, probabilities_by_span, strict=True
        ):
            reweighted_distributions[pair_index][span_index] = CandidateDistribution(
                distribution.starts, distribution.stops, span_probabilities
            )
    return reweighted_distributions


def _compute_boundary_lift(
    vocabulary: ShardVocabulary, word_indices: IntArray, probabilities: FloatArray
) -> FloatArray:
    """Return the lift of the word at each of `word_indices`.

    The lift is the count of the word's type at this boundary, divided by the count expected by
    chance. Counts are leave-one-out, so a word that occurs once has a lift of 1.
    """
    boundary_counts = np.bincount(word_indices, probabilities, len(vocabulary.type_ids))
    leave_one_out_counts = (
        np.bincount(vocabulary.type_ids, boundary_counts)[vocabulary.type_ids] - boundary_counts
    )
    expected_counts = (vocabulary.type_counts[vocabulary.type_ids] - 1) * boundary_counts.mean()
    lift: FloatArray = ((leave_one_out_counts + 1) / (expected_counts + 1))[word_indices]
    return lift
