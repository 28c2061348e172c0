"""The event extractor's torch network. `extractor.py` is the numpy inference code."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from spanferry.core.arrays import FloatArray
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.anchor_queries import DISTANCE_BUCKET_COUNT, AnchorQuery, build_anchor_windows
from spanferry.tagger.base import SpanModel
from spanferry.tagger.batching import compute_reversal_indices
from spanferry.tagger.extractor import EventExtractor
from spanferry.tagger.features import FeatureExtractor
from spanferry.tagger.recurrent import NumpyBiLstmNetwork
from spanferry.tagger.storage import EventTagSets, TaggerMetadata
from spanferry.tagger.training.crf import Crf
from spanferry.tagger.training.examples import PartialTags, TaggerExample, build_allowed_tag_mask
from spanferry.tagger.training.network import BiLstm, BiLstmCrfNetwork
from spanferry.tagger.training.trainable import AutocastFactory


class EventExtractorNetwork(BiLstmCrfNetwork):
    """A tagger whose hidden states also feed an anchor CRF and an argument BiLSTM-CRF.

    The sentence is encoded once. Only the small argument network runs once per anchor.
    """

    optional_weight_prefixes = (
        "anchor_",
        "word_projection.",
        "type_embeddings.",
        "distance_embeddings.",
        "role_",
    )

    def __init__(
        self,
        metadata: TaggerMetadata,
        event_tags: EventTagSets,
        feature_extractor: FeatureExtractor,
        pretrained_embeddings: FloatArray,
    ) -> None:
        super().__init__(metadata, feature_extractor, pretrained_embeddings)
        self._metadata, self._event_tags = metadata, event_tags
        state_size, settings = self.emission_layer.in_features, metadata.settings
        additive_size, product_size = settings.hidden, (settings.hidden + 1) // 2
        joint_size = additive_size + product_size  # a word and an anchor are added and multiplied
        self.anchor_emission_layer = nn.Linear(state_size, len(event_tags.anchors))
        self.anchor_crf = Crf(event_tags.anchors, settings.scheme)
        self.word_projection, self.anchor_projection = (
            nn.Linear(state_size, joint_size),
            nn.Linear(state_size, joint_size),
        )
        self.type_embeddings = nn.Embedding(len(event_tags.types), joint_size)
        nn.init.zeros_(self.type_embeddings.weight)
        self.distance_embeddings = nn.Embedding(DISTANCE_BUCKET_COUNT, additive_size)
        self.role_lstm = BiLstm(joint_size, product_size)
        self.role_emission_layer = nn.Linear(2 * product_size + joint_size, len(event_tags.roles))
        self.role_crf = Crf(event_tags.roles, settings.scheme)

    def compute_batch_loss(
        self, batch: Sequence[TaggerExample], autocast: AutocastFactory
    ) -> Tensor:
        """Return the summed CRF losses divided by the batch size. Role tags use gold anchors."""
        event_tags, sentence_lengths = self._event_tags, [len(example.words) for example in batch]
        frames = [
            (sentence_index, frame)
            for sentence_index, example in enumerate(batch)
            for frame in example.frames
        ]
        queries = [
            AnchorQuery(
                sentence_index, frame.start, frame.stop, event_tags.types.index(frame.event_type)
            )
            for sentence_index, frame in frames
        ]
        with autocast():
            states = self.compute_hidden_states([example.words for example in batch])
            entity_scores, anchor_scores = (
                self.emission_layer(states),
                self.anchor_emission_layer(states),
            )
            role_scores = (
                self._compute_role_scores(states, queries, sentence_lengths) if queries else None
            )
        loss = self._sum_crf_losses(
            self.anchor_crf,
            anchor_scores,
            [example.anchor_tags for example in batch],
            event_tags.anchors,
        )
        if len(self.tags) > 1:
            loss = loss + self._sum_crf_losses(
                self.crf, entity_scores, [example.tags for example in batch], self.tags
            )
        if role_scores is not None:
            loss = loss + self._sum_crf_losses(
                self.role_crf, role_scores, [frame.tags for _, frame in frames], event_tags.roles
            )
        return loss / len(batch)

    def _sum_crf_losses(
        self, crf: Crf, scores: Tensor, gold_tags: Sequence[PartialTags], tag_set: Sequence[str]
    ) -> Tensor:
        lengths = self.to_tensor(np.array([len(sequence) for sequence in gold_tags]))
        losses: Tensor = crf(
            scores, self.to_tensor(build_allowed_tag_mask(gold_tags, tag_set)), lengths
        )
        return losses.sum()

    def _compute_role_scores(
        self, states: Tensor, queries: Sequence[AnchorQuery], sentence_lengths: Sequence[int]
    ) -> Tensor:
        """Return the role emission scores: [queries, max_window_length, tags]."""
        batch = build_anchor_windows(queries, sentence_lengths)
        to_tensor, gather_rows = self.to_tensor, nn.functional.embedding
        states = states[to_tensor(np.arange(states.shape[1]) < np.array(sentence_lengths)[:, None])]
        anchor_vectors = self.anchor_projection(
            gather_rows(to_tensor(batch.anchor_boundaries), states).mean(dim=1)
        )
        anchor_vectors = (anchor_vectors + self.type_embeddings(to_tensor(batch.type_ids)))[:, None]
        word_vectors = gather_rows(to_tensor(batch.word_indices), self.word_projection(states))
        distance_vectors = self.distance_embeddings(to_tensor(batch.distance_buckets))
        additive_size = distance_vectors.shape[2]
        sums = (
            word_vectors[..., :additive_size]
            + anchor_vectors[..., :additive_size]
            + distance_vectors
        ).relu()
        products = (
            word_vectors[..., additive_size:].tanh() * anchor_vectors[..., additive_size:].tanh()
        )
        inputs = self.apply_dropout(torch.cat([sums.float(), products.float()], dim=2))
        lstm_states = torch.cat(
            self.role_lstm(inputs, to_tensor(compute_reversal_indices(batch.lengths))), dim=2
        )
        scores: Tensor = self.role_emission_layer(
            torch.cat([self.apply_dropout(lstm_states.float()), inputs], dim=2)
        )
        return scores

    def create_span_model(self) -> SpanModel:
        """Return a numpy event extractor with a copy of the current weights."""
        network = NumpyBiLstmNetwork(
            self.export_weights(), self.feature_extractor, len(self.lstm_layers)
        )
        return EventExtractor(
            network, self._metadata, self._event_tags, ExecutionOptions(threads=1)
        )
