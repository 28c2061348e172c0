"""Reweighting of candidates towards the target forms of the same source text in the shard."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from spanferry.projection.decoder import CandidateDistribution
from spanferry.projection.features import ProjectionInput
from spanferry.text.normalization import fold_case

_CONSISTENCY_EXPONENT = 1.0
_SMOOTHING = 0.5
_MIN_FORM_PROBABILITY = 0.01


def apply_corpus_consistency(
    projection_inputs: Sequence[ProjectionInput],
    distributions: Sequence[Sequence[CandidateDistribution]],
) -> list[list[CandidateDistribution]]:
    """Return `distributions`, reweighted by the forms of other mentions of each source text."""
    mentions = [
        [*_iterate_mentions(projection_input, pair_distributions)]
        for projection_input, pair_distributions in zip(
            projection_inputs, distributions, strict=True
        )
    ]
    form_counts_by_source: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for pair_mentions in mentions:
        for source_form, forms_by_candidate_index, distribution in pair_mentions:
            for index, form in forms_by_candidate_index.items():
                form_counts_by_source[source_form][form] += distribution.probabilities[index]
    return [
        [
            _reweight_distribution(
                form_counts_by_source[source_form], forms_by_candidate_index, distribution
            )
            for source_form, forms_by_candidate_index, distribution in pair_mentions
        ]
        for pair_mentions in mentions
    ]


def _iterate_mentions(
    projection_input: ProjectionInput, distributions: Sequence[CandidateDistribution]
) -> Iterator[tuple[str, dict[int, str], CandidateDistribution]]:
    (source, target), spans = projection_input
    for (start, stop), distribution in zip(spans, distributions, strict=True):
        forms_by_candidate_index = {
            index: fold_case(
                " ".join(target[distribution.starts[index] : distribution.stops[index]])
            )
            for index in np.flatnonzero(distribution.probabilities > _MIN_FORM_PROBABILITY).tolist()
        }
        yield fold_case(" ".join(source[start:stop])), forms_by_candidate_index, distribution


def _reweight_distribution(
    counts_by_form: Counter[str],
    forms_by_candidate_index: dict[int, str],
    distribution: CandidateDistribution,
) -> CandidateDistribution:
    if len(forms_by_candidate_index) < 2:
        return distribution
    probabilities = distribution.probabilities
    reweighted = probabilities.copy()
    leave_one_out_counts = np.array(
        [
            max(counts_by_form[form] - probabilities[index], 0)
            for index, form in forms_by_candidate_index.items()
        ]
    )
    # Errors on mentions of one name are correlated, so the total count saturates at 4.
    leave_one_out_counts *= 4 / (leave_one_out_counts.sum() + 4)
    reweighted[[*forms_by_candidate_index]] *= (
        1 + leave_one_out_counts / _SMOOTHING
    ) ** _CONSISTENCY_EXPONENT
    return CandidateDistribution(
        distribution.starts,
        distribution.stops,
        reweighted * (probabilities.sum() / reweighted.sum()),
    )
