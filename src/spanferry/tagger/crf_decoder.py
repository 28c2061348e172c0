"""Linear-chain CRF decoding: Viterbi paths and span probabilities from emission scores."""

from collections.abc import Callable, Sequence

import numpy as np

from spanferry.core.arrays import BoolArray, FloatArray, IntArray
from spanferry.core.records import Record
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.base import TokenSpan, Words
from spanferry.tagger.batching import map_in_length_batches
from spanferry.text.tag_schemes import OUTSIDE_TAG, decode_tags, parse_tag
from spanferry.training.batching import pad_arrays

EmissionScorer = Callable[[Sequence[Words]], list[FloatArray]]  # [words, tags] for each sentence

_CONFIDENCE_DECIMALS = 4
_MIN_RELATIVE_SCORE = -300.0  # relative to a word's highest score; prevents underflow in exp()


def compute_allowed_transitions(tags: Sequence[str], scheme: str) -> BoolArray:
    """Return the [previous tag, next tag] matrix of the transitions that BIO or BIOES allows.

    The last row is the start of the sentence, and the last column is its end.
    """
    parsed_tags = [parse_tag(tag) or (OUTSIDE_TAG, "") for tag in (*tags, OUTSIDE_TAG)]

    def is_allowed(previous_tag: tuple[str, str], next_tag: tuple[str, str]) -> bool:
        is_inside_span = previous_tag[0] in "BI"
        if next_tag[0] in "IE":
            return is_inside_span and previous_tag[1] == next_tag[1]
        return scheme == "bio" or not is_inside_span

    return np.array(
        [
            [is_allowed(previous_tag, next_tag) for next_tag in parsed_tags]
            for previous_tag in parsed_tags
        ]
    )


class CrfDecoder:
    """A decoder of emission scores. With `scheme`, invalid tag sequences have probability 0.

    `transitions` holds the transition scores, in the layout of `compute_allowed_transitions`.
    """

    def __init__(
        self, tags: Sequence[str], scheme: str | None = None, transitions: FloatArray | None = None
    ) -> None:
        self.tags = list(tags)
        self.labels = sorted({tag[2:] for tag in tags if tag != OUTSIDE_TAG})
        self._transitions = (
            np.zeros((len(tags) + 1,) * 2)
            if transitions is None
            else transitions.astype(np.float64)
        )
        if scheme:
            self._transitions[~compute_allowed_transitions(tags, scheme)] = -np.inf

    def decode_spans(self, scores: Sequence[FloatArray]) -> list[list[TokenSpan]]:
        """Return the spans of each Viterbi path, with the marginal probability of their tags."""
        lengths = np.array([len(sentence_scores) for sentence_scores in scores])
        emissions = pad_arrays(scores).astype(np.float64)
        emissions = np.maximum(
            emissions - emissions.max(axis=2, keepdims=True), _MIN_RELATIVE_SCORE
        )
        transition_potentials = np.exp(self._transitions)
        forward, backward, emission_potentials = _run_forward_backward(
            np.exp(emissions), transition_potentials, lengths
        )
        spans_by_sentence = []
        for sentence_index, path in enumerate(self._compute_viterbi_paths(emissions, lengths)):
            spans = []
            for start, stop, label in decode_tags([self.tags[tag_id] for tag_id in path])[0]:
                probability = (
                    forward[sentence_index, start, path[start]]
                    * backward[sentence_index, stop - 1, path[stop - 1]]
                )
                for word_index in range(start + 1, stop):
                    probability *= (
                        transition_potentials[path[word_index - 1], path[word_index]]
                        * emission_potentials[sentence_index, word_index, path[word_index]]
                    )
                spans.append(
                    TokenSpan(start, stop, label, round(float(probability), _CONFIDENCE_DECIMALS))
                )
            spans_by_sentence.append(spans)
        return spans_by_sentence

    def _compute_viterbi_paths(self, emissions: FloatArray, lengths: IntArray) -> list[list[int]]:
        """Return the tag ids of each sentence's highest-scoring path."""
        best_scores = np.empty_like(emissions)
        backpointers = np.zeros(emissions.shape, np.int32)
        best_scores[:, 0] = self._transitions[-1, :-1] + emissions[:, 0]
        incoming_transitions = self._transitions[:-1, :-1].T
        for word_index in range(1, emissions.shape[1]):
            candidate_scores = best_scores[:, word_index - 1, None, :] + incoming_transitions
            backpointers[:, word_index] = candidate_scores.argmax(axis=2)
            best_scores[:, word_index] = candidate_scores.max(axis=2) + emissions[:, word_index]
        paths = []
        for sentence_index, length in enumerate(lengths):
            path = [
                int((best_scores[sentence_index, length - 1] + self._transitions[:-1, -1]).argmax())
            ]
            for word_index in range(length - 1, 0, -1):
                path.append(int(backpointers[sentence_index, word_index, path[-1]]))
            paths.append(path[::-1])
        return paths


class CrfSpanModel:
    """A `SpanModel` that decodes batches in threads. `compute_emissions` must be thread-safe."""

    def __init__(
        self, compute_emissions: EmissionScorer, decoder: CrfDecoder, execution: ExecutionOptions
    ) -> None:
        self._compute_emissions, self._decoder, self._execution = (
            compute_emissions,
            decoder,
            execution,
        )
        self.labels = decoder.labels

    def predict_spans(self, records: Sequence[Record]) -> list[list[TokenSpan]]:
        """Return the spans of each record."""
        sentences = [tuple(record.words) for record in records]
        spans_by_sentence = dict(
            map_in_length_batches(self._decode_batch, sentences, self._execution)
        )
        return [spans_by_sentence[words] for words in sentences]

    def _decode_batch(self, sentences: Sequence[Words]) -> list[list[TokenSpan]]:
        return self._decoder.decode_spans(self._compute_emissions(sentences))


def _run_forward_backward(
    emissions: FloatArray, transitions: FloatArray, lengths: IntArray
) -> tuple[FloatArray, ...]:
    """Return the forward values, the backward values and `emissions`, which is rescaled in place.

    Both inputs are exponentiated scores. The outputs are normalised at each word, so that their
    products are probabilities.
    """
    tag_transitions, end_transitions = transitions[:-1, :-1], transitions[:-1, -1]
    forward, backward = np.empty_like(emissions), np.ones_like(emissions)
    incoming_mass = transitions[-1, :-1]
    for word_index in range(emissions.shape[1]):
        emissions[:, word_index] /= (incoming_mass * emissions[:, word_index]).sum(
            axis=1, keepdims=True
        )
        forward[:, word_index] = incoming_mass * emissions[:, word_index]
        incoming_mass = forward[:, word_index] @ tag_transitions
    for word_index in reversed(range(emissions.shape[1])):
        if (has_next_word := word_index + 1 < lengths).any():
            backward[has_next_word, word_index] = (
                backward[has_next_word, word_index + 1] * emissions[has_next_word, word_index + 1]
            ) @ tag_transitions.T
        is_last_word = word_index + 1 == lengths
        backward[is_last_word, word_index] = (
            end_transitions / (forward[is_last_word, word_index] @ end_transitions)[:, None]
        )
    return forward, backward, emissions
