"""Event extraction in two stages: typed anchors, then the arguments of each anchor.

This is the numpy inference code. `training/event_network.py` is the same network in torch.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from spanferry.core.arrays import FloatArray
from spanferry.core.events import ANCHOR_LABEL, ARGUMENT_LABEL, EventSpec
from spanferry.core.records import Record, Span
from spanferry.execution.batching import batch_indices
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.anchor_queries import AnchorQuery, build_anchor_windows, get_anchor_window
from spanferry.tagger.base import (
    SpanModel,
    TokenSpan,
    Words,
    convert_to_char_span,
    predict_char_spans,
    remove_blank_tokens,
)
from spanferry.tagger.batching import map_in_length_batches
from spanferry.tagger.crf_decoder import CrfDecoder
from spanferry.tagger.recurrent import NumpyBiLstmNetwork
from spanferry.tagger.storage import EventTagSets, TaggerMetadata

_MAX_WINDOW_BATCH_WORDS = 4096  # total length of the anchor windows in one batch


class TokenPredictions(NamedTuple):
    """The entities of one sentence, and its events as (anchor, arguments) pairs."""

    entities: list[TokenSpan]
    events: list[tuple[TokenSpan, list[TokenSpan]]]


class RecordPredictions(NamedTuple):
    """The spans and events predicted for one record, with character offsets."""

    spans: tuple[Span, ...]
    events: Sequence[EventSpec] = ()


class EventExtractor:
    """A model that predicts events, and also entities if its training data had any."""

    def __init__(
        self,
        network: NumpyBiLstmNetwork,
        metadata: TaggerMetadata,
        event_tags: EventTagSets,
        execution: ExecutionOptions,
    ) -> None:
        self._network, self._event_tags, self._execution = network, event_tags, execution
        scheme, weights = metadata.settings.scheme, network.weights
        self._entity_decoder = CrfDecoder(metadata.tags, scheme, weights["crf.transitions"])
        self._anchor_decoder = CrfDecoder(
            event_tags.anchors, scheme, weights["anchor_crf.transitions"]
        )
        self._role_decoder = CrfDecoder(event_tags.roles, scheme, weights["role_crf.transitions"])
        self.labels = sorted({*self._entity_decoder.labels, *self._anchor_decoder.labels})
        self.roles = self._role_decoder.labels

    def predict_spans(self, records: Sequence[Record]) -> list[list[TokenSpan]]:
        """Return the entity spans of each record."""
        return [predictions.entities for predictions in self._predict_records(records)]

    def extract_events(self, records: Sequence[Record]) -> list[RecordPredictions]:
        """Return the entities and events of each tokenised record."""
        model_inputs = [remove_blank_tokens(record) for record in records]
        return list(
            map(
                self._convert_predictions,
                model_inputs,
                self._predict_records(model_inputs),
                strict=False,
            )
        )

    def validate_weights(self, words: Words) -> None:
        """Run every layer on `words`, so that corrupt weights raise an error at load time."""
        self._decode_batch([words])
        last_type_query = AnchorQuery(0, 0, 1, len(self._event_tags.types) - 1)
        next(
            self._decode_arguments(
                self._network.compute_hidden_states([words])[0], [last_type_query], [len(words)]
            )
        )

    def _predict_records(self, records: Sequence[Record]) -> list[TokenPredictions]:
        sentences = [tuple(record.words) for record in records]
        predictions_by_sentence = dict(
            map_in_length_batches(self._decode_batch, filter(None, sentences), self._execution)
        )
        return [
            predictions_by_sentence[words] if words else TokenPredictions([], [])
            for words in sentences
        ]

    def _convert_predictions(
        self, record: Record, predictions: TokenPredictions
    ) -> RecordPredictions:
        anchor_ranges = {anchor[:2] for anchor, _ in predictions.events}

        def convert_argument(anchor: TokenSpan, argument: TokenSpan) -> tuple[str, Span]:
            is_nested_event = (
                argument.label in self._event_tags.nesting_roles
                and anchor[:2] != argument[:2] in anchor_ranges
            )
            return argument.label, convert_to_char_span(
                record, argument._replace(label=ANCHOR_LABEL if is_nested_event else ARGUMENT_LABEL)
            )

        event_specs = [
            EventSpec(
                anchor.label,
                convert_to_char_span(record, anchor._replace(label=ANCHOR_LABEL)),
                [convert_argument(anchor, argument) for argument in arguments],
            )
            for anchor, arguments in predictions.events
        ]
        return RecordPredictions(
            tuple(convert_to_char_span(record, entity) for entity in predictions.entities),
            event_specs,
        )

    def _decode_batch(self, sentences: Sequence[Words]) -> list[TokenPredictions]:
        """Predict the entities, anchors and arguments of non-empty `sentences`."""
        network, sentence_lengths = self._network, [len(words) for words in sentences]
        states = network.compute_hidden_states(sentences)

        def decode_layer(layer_name: str, decoder: CrfDecoder) -> list[list[TokenSpan]]:
            if not decoder.labels:
                return [[] for _ in sentences]
            scores = network.apply_linear(layer_name, states)
            return decoder.decode_spans(
                [
                    padded_values[:length]
                    for padded_values, length in zip(scores, sentence_lengths, strict=True)
                ]
            )

        anchors_by_sentence = decode_layer("anchor_emission_layer", self._anchor_decoder)
        queries = [
            AnchorQuery(
                sentence_index,
                anchor.start,
                anchor.stop,
                self._event_tags.types.index(anchor.label),
            )
            for sentence_index, sentence_anchors in enumerate(anchors_by_sentence)
            for anchor in sentence_anchors
        ]
        word_states = np.concatenate(
            [
                padded_values[:length]
                for padded_values, length in zip(states, sentence_lengths, strict=True)
            ]
        )
        argument_lists = self._decode_arguments(word_states, queries, sentence_lengths)
        return [
            TokenPredictions(
                entities, [(anchor, next(argument_lists)) for anchor in sentence_anchors]
            )
            for entities, sentence_anchors in zip(
                decode_layer("emission_layer", self._entity_decoder),
                anchors_by_sentence,
                strict=True,
            )
        ]

    def _decode_arguments(
        self,
        word_states: FloatArray,
        queries: Sequence[AnchorQuery],
        sentence_lengths: Sequence[int],
    ) -> Iterator[list[TokenSpan]]:
        """Yield the argument spans of each query, with word indices relative to its sentence."""
        windows = [
            get_anchor_window(query.start, query.stop, sentence_lengths[query.sentence_index])
            for query in queries
        ]
        word_projections = self._network.apply_linear("word_projection", word_states)
        for query_indices in batch_indices(
            [end - start for start, end in windows], _MAX_WINDOW_BATCH_WORDS
        ):
            scores = self._compute_role_scores(
                word_states,
                word_projections,
                queries[query_indices.start : query_indices.stop],
                sentence_lengths,
            )
            for query_index, spans in zip(
                query_indices, self._role_decoder.decode_spans(scores), strict=True
            ):
                window_start = windows[query_index][0]
                yield [
                    span._replace(start=window_start + span.start, stop=window_start + span.stop)
                    for span in spans
                ]

    def _compute_role_scores(
        self,
        states: FloatArray,
        word_projections: FloatArray,
        queries: Sequence[AnchorQuery],
        sentence_lengths: Sequence[int],
    ) -> list[FloatArray]:
        network, batch = self._network, build_anchor_windows(queries, sentence_lengths)
        anchor_vectors = network.apply_linear(
            "anchor_projection", states[batch.anchor_boundaries].mean(axis=1)
        )
        anchor_vectors += network.weights["type_embeddings.weight"][batch.type_ids]
        distance_vectors = network.weights["distance_embeddings.weight"][batch.distance_buckets]
        word_vectors, anchor_vectors, additive_size = (
            word_projections[batch.word_indices],
            anchor_vectors[:, None],
            distance_vectors.shape[2],
        )
        sums = np.maximum(
            word_vectors[..., :additive_size]
            + anchor_vectors[..., :additive_size]
            + distance_vectors,
            0,
        )
        products = np.tanh(word_vectors[..., additive_size:]) * np.tanh(
            anchor_vectors[..., additive_size:]
        )
        inputs = np.concatenate([sums, products], axis=2)
        lstm_states = network.apply_bilstm("role_lstm", inputs, batch.lengths)
        scores = network.apply_linear(
            "role_emission_layer", np.concatenate([*lstm_states, inputs], axis=2)
        )
        return [
            window_scores[:length]
            for window_scores, length in zip(scores, batch.lengths, strict=True)
        ]


def predict_spans_and_events(
    model: SpanModel, records: Sequence[Record]
) -> list[RecordPredictions]:
    """Return the predictions for each tokenised record; only an `EventExtractor` has events."""
    if isinstance(model, EventExtractor):
        return model.extract_events(records)
    return [RecordPredictions(spans) for spans in predict_char_spans(model, records)]
