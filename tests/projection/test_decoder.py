import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from spanferry.projection.consistency import apply_corpus_consistency
from spanferry.projection.decoder import (
    CandidateDistribution,
    SpanAssignment,
    decode_greedily,
    decode_jointly,
)

RANGES = st.lists(st.integers(0, 8), min_size=2, max_size=2, unique=True).map(sorted).map(tuple)


def make_distribution(probability_by_range):
    starts, stops = np.array([*probability_by_range]).T
    return CandidateDistribution(starts, stops, np.array([*probability_by_range.values()]))


def test_span_without_alternative_wins_contested_range():
    two_candidates, one_candidate = (
        make_distribution({(0, 1): 0.6, (5, 6): 0.39}),
        make_distribution({(0, 1): 0.9}),
    )
    first, second = decode_jointly([(0, 1), (3, 4)], [two_candidates, one_candidate])
    assert (first.word_range, second.word_range) == ((5, 6), (0, 1))
    # The marginal probability of (5, 6) over the joint outcomes that have no conflict.
    assert first.confidence == pytest.approx(0.39 / (0.39 + 0.01 + 0.6 * 0.1))


def test_unassigned_spans_report_overlap_or_not_found():
    confident, improbable = make_distribution({(0, 1): 0.99}), make_distribution({(4, 5): 0.2})
    assignments = decode_jointly(
        [(0, 1), (1, 2), (2, 3)], [confident, make_distribution({(0, 1): 0.9}), improbable]
    )
    assert [assignment.word_range for assignment in assignments] == [(0, 1), None, None]
    assert [assignment.reason for assignment in assignments[1:]] == ["overlap", "not_found"]
    assert assignments[2].alternatives == [((4, 5), pytest.approx(0.2))]


@pytest.mark.parametrize(
    "decode_spans",
    [decode_jointly, lambda *arguments: decode_greedily(*arguments, allow_overlap=False)],
)
@given(
    st.lists(st.tuples(RANGES, st.dictionaries(RANGES, st.floats(0.1, 1), min_size=1)), min_size=1)
)
def test_decoders_preserve_disjointness_and_nesting(decode_spans, span_candidates):
    spans = [span for span, _ in span_candidates]
    distributions = [
        make_distribution(
            {word_range: weight / sum(weights.values()) for word_range, weight in weights.items()}
        )
        for _, weights in span_candidates
    ]
    assignments: list[SpanAssignment] = decode_spans(spans, distributions)
    assigned_pairs = [
        (set(range(*span)), set(range(*assignment.word_range)))
        for span, assignment in zip(spans, assignments, strict=True)
        if assignment.word_range
    ]
    assert assigned_pairs
    for (first_source, first_target), (second_source, second_target) in itertools.permutations(
        assigned_pairs, 2
    ):
        assert first_source & second_source or not first_target & second_target
        assert not first_source <= second_source or first_target <= second_target


def test_corpus_consistency_favours_form_of_other_mentions():
    def make_input(*target):
        return (("Nigeria",), target), ((0, 1),)

    projection_inputs = [
        make_input("ala", "Naijiria"),
        make_input("Naijiria", "a"),
        make_input("na", "naijiria"),
    ]
    distributions = [{(0, 1): 0.5, (1, 2): 0.4}, {(0, 1): 0.9}, {(1, 2): 0.9}]
    [reweighted], *_ = apply_corpus_consistency(
        projection_inputs, [[make_distribution(weights)] for weights in distributions]
    )
    assert reweighted.probabilities[1] > 0.6
    assert reweighted.probabilities.sum() == pytest.approx(0.9)
