"""The CRF loss, Viterbi decoding and span confidences, checked by enumerating every path."""

import itertools

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from spanferry.tagger.crf_decoder import CrfDecoder
from spanferry.tagger.training.crf import Crf
from spanferry.text.tag_schemes import decode_tags, encode_tags, list_tags

with_random_cases = given(
    st.sampled_from(["bio", "bioes"]),
    st.lists(st.integers(1, 4), min_size=1, max_size=3),
    st.integers(0, 1000),
)


def compute_path_probabilities(tags, scheme, scores, transitions):
    """Return the probability of each valid path: one whose tags round-trip through spans."""
    path_scores = {}
    for path in itertools.product(range(len(tags)), repeat=len(scores)):
        path_tags = [tags[tag_id] for tag_id in path]
        if encode_tags(decode_tags(path_tags)[0], len(path), scheme) == path_tags:
            tag_pairs = itertools.pairwise([-1, *path, -1])
            path_scores[path] = (
                sum(transitions[tag_pair] for tag_pair in tag_pairs)
                + scores[range(len(path)), path].sum()
            )
    log_partition = np.logaddexp.reduce(list(path_scores.values()))
    return {path: np.exp(path_score - log_partition) for path, path_score in path_scores.items()}


def sample_crf_inputs(scheme, lengths, seed):
    rng, tags = np.random.default_rng(seed), list_tags({"A", "B"}, scheme)
    scores = rng.normal(0, 3, (len(lengths), max(lengths), len(tags)))
    return tags, scores, rng.normal(0, 1, (len(tags) + 1,) * 2), rng


@with_random_cases
@settings(max_examples=20)
def test_loss_marginalizes_over_allowed_paths(scheme, lengths, seed):
    tags, scores, transitions, rng = sample_crf_inputs(scheme, lengths, seed)
    allowed_tags, expected_losses = np.ones(scores.shape, bool), []
    for sentence_index, length in enumerate(lengths):
        probability_by_path = compute_path_probabilities(
            tags, scheme, scores[sentence_index, :length], transitions
        )
        gold_path = list(probability_by_path)[rng.integers(len(probability_by_path))]
        labelled_indices = np.flatnonzero(rng.random(length) < 0.7)
        for word_index in labelled_indices:
            allowed_tags[sentence_index, word_index] = np.arange(len(tags)) == gold_path[word_index]
        allowed_probabilities = (
            probability
            for path, probability in probability_by_path.items()
            if all(path[word_index] == gold_path[word_index] for word_index in labelled_indices)
        )
        expected_losses.append(-np.log(sum(allowed_probabilities)))
    crf = Crf(tags, scheme)
    crf.transitions.data = torch.tensor(transitions, dtype=torch.float32)
    losses = crf(torch.tensor(scores), torch.tensor(allowed_tags), torch.tensor(lengths))
    assert losses.tolist() == pytest.approx(expected_losses, abs=1e-4)


@with_random_cases
@settings(max_examples=20)
def test_decoder_returns_best_valid_path_and_span_marginals(scheme, lengths, seed):
    tags, scores, transitions, _ = sample_crf_inputs(scheme, lengths, seed)
    scores_by_sentence = [
        scores[sentence_index, :length] for sentence_index, length in enumerate(lengths)
    ]
    for sentence_scores, spans in zip(
        scores_by_sentence,
        CrfDecoder(tags, scheme, transitions).decode_spans(scores_by_sentence),
        strict=True,
    ):
        probability_by_path = compute_path_probabilities(tags, scheme, sentence_scores, transitions)
        best_path = max(probability_by_path, key=probability_by_path.get)
        assert [span[:3] for span in spans] == decode_tags([tags[tag_id] for tag_id in best_path])[
            0
        ]
        for start, stop, _, confidence in spans:
            expected_confidence = sum(
                probability
                for path, probability in probability_by_path.items()
                if path[start:stop] == best_path[start:stop]
            )
            assert confidence == pytest.approx(expected_confidence, abs=1e-4)


def test_gradient_equals_marginals_minus_gold():
    tags, scores, transitions, _ = sample_crf_inputs("bioes", [3], 0)
    crf = Crf(tags, "bioes")
    crf.transitions.data = torch.tensor(transitions, dtype=torch.float32)
    score_tensor = torch.tensor(scores, requires_grad=True)
    outside_tag_mask = np.tile(np.equal(tags, "O"), (1, 3, 1))
    crf(score_tensor, torch.tensor(outside_tag_mask), torch.tensor([3])).backward()
    marginals = np.zeros_like(scores)
    for path, probability in compute_path_probabilities(
        tags, "bioes", scores[0], transitions
    ).items():
        marginals[0, range(3), path] += probability
    assert score_tensor.grad.numpy() == pytest.approx(marginals - outside_tag_mask, abs=1e-5)


def test_long_sentence_with_extreme_scores_is_numerically_stable():
    tags = list_tags({"A"}, "bioes")
    scores = np.random.default_rng(0).normal(0, 300, (1, 2000, len(tags)))
    outside_tag_mask = np.tile(np.equal(tags, "O"), (1, 2000, 1))
    assert (
        Crf(tags, "bioes")(
            torch.tensor(scores), torch.tensor(outside_tag_mask), torch.tensor([2000])
        )
        > 0
    )
    [spans] = CrfDecoder(tags, "bioes").decode_spans([scores[0]])
    assert spans and all(0 <= span.confidence <= 1 for span in spans)
