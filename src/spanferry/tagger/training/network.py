"""The torch BiLSTM-CRF of `fast` and `bilstm-crf`. `recurrent.py` is the numpy inference code."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from spanferry.core.arrays import FloatArray
from spanferry.tagger.base import Words
from spanferry.tagger.batching import compute_reversal_indices
from spanferry.tagger.crf_decoder import CrfDecoder
from spanferry.tagger.features import SHAPE_FEATURE_COUNT, FeatureExtractor
from spanferry.tagger.storage import WEIGHT_KEY_MAP, TaggerMetadata, write_weights
from spanferry.tagger.training.crf import Crf
from spanferry.tagger.training.trainable import TrainableTagger, copy_leading_weights

# Most names in new text are out of vocabulary, so the model must not rely on word identity.
_WORD_DROPOUT_PROBABILITY = 0.3


class BiLstm(nn.Module):
    """A BiLSTM over padded sequences.

    A bidirectional `nn.LSTM` would require packed sequences, which are slow on a CPU.
    """

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__()
        self.forward_lstm = nn.LSTM(input_size, hidden_size, batch_first=True)
        self.backward_lstm = nn.LSTM(input_size, hidden_size, batch_first=True)

    def forward(self, inputs: Tensor, reversal_indices: Tensor) -> tuple[Tensor, Tensor]:
        flat_indices = (
            reversal_indices
            + reversal_indices.shape[1] * torch.arange(len(inputs), device=inputs.device)[:, None]
        )

        def reverse_sequences(sequences: Tensor) -> Tensor:
            return (
                sequences.flatten(0, 1)
                .index_select(0, flat_indices.flatten())
                .view(sequences.shape)
            )

        return self.forward_lstm(inputs)[0], reverse_sequences(
            self.backward_lstm(reverse_sequences(inputs))[0]
        )


class BiLstmCrfNetwork(TrainableTagger):
    """A BiLSTM-CRF over character, word shape, word embedding and frozen encoder features."""

    encoder_mean: Tensor
    encoder_std: Tensor
    pretrained_embeddings: Tensor
    key_map = WEIGHT_KEY_MAP
    optional_weight_prefixes: tuple[str, ...] = ()  # layers that an `init` model may lack

    def __init__(
        self,
        metadata: TaggerMetadata,
        feature_extractor: FeatureExtractor,
        pretrained_embeddings: FloatArray,
    ) -> None:
        super().__init__()
        self._settings = settings = metadata.settings
        self.feature_extractor, self.tags = feature_extractor, metadata.tags
        self.char_embeddings = nn.Embedding(len(metadata.characters) + 1, settings.char_size)
        self.char_lstm = BiLstm(settings.char_size, settings.char_hidden)
        self.word_embeddings = nn.Embedding(len(metadata.words) + 1, settings.word_size)
        nn.init.zeros_(self.word_embeddings.weight)
        # Not persistent: the table is large and frozen, so checkpoints omit it.
        self.register_buffer(
            "pretrained_embeddings", torch.from_numpy(pretrained_embeddings), persistent=False
        )
        input_size = (
            2 * settings.char_hidden
            + SHAPE_FEATURE_COUNT
            + settings.word_size
            + pretrained_embeddings.shape[1]
        )
        if feature_extractor.encoder_embedding_size:
            self.register_buffer(
                "encoder_mean", torch.zeros(feature_extractor.encoder_embedding_size)
            )
            self.register_buffer(
                "encoder_std", torch.ones(feature_extractor.encoder_embedding_size)
            )
            self.encoder_projection = nn.Linear(
                feature_extractor.encoder_embedding_size, 3 * settings.hidden // 2
            )
            input_size += self.encoder_projection.out_features
        self.lstm_layers = nn.ModuleList(
            BiLstm(2 * settings.hidden if layer_index else input_size, settings.hidden)
            for layer_index in range(settings.lstm_layers)
        )
        self.emission_layer = nn.Linear(2 * settings.hidden + input_size, len(self.tags))
        self.crf = Crf(self.tags, settings.scheme)

    def fit_encoder_standardization(self, sample: FloatArray) -> None:
        """Set each encoder dimension's mean and standard deviation from `sample`.

        A few dimensions have much larger values than the others, so inputs must be standardised.
        """
        self.encoder_mean.copy_(self.to_tensor(sample.mean(axis=0, dtype=np.float32)))
        self.encoder_std.copy_(self.to_tensor(sample.std(axis=0, dtype=np.float32)).clamp(min=0.05))

    def load_initial_weights(self, weights: dict[str, FloatArray]) -> None:
        """Load the `weights` of a model whose tags and vocabularies are prefixes of this one's."""
        initial_weights = {name: torch.from_numpy(values) for name, values in weights.items()}
        for name, target_weights in self.state_dict().items():
            if name.endswith("crf.transitions") and name in initial_weights:
                # The sentence boundary must remain the last row and column.
                tag_indices = torch.tensor(
                    [*range(len(initial_weights[name]) - 1), len(target_weights) - 1]
                )
                target_weights[tag_indices[:, None], tag_indices] = initial_weights[name]
            elif name in initial_weights or not name.startswith(self.optional_weight_prefixes):
                copy_leading_weights(target_weights, initial_weights[name])

    def apply_dropout(self, inputs: Tensor) -> Tensor:
        """Apply variational dropout: one mask per sentence, which needs fewer random numbers."""
        if not self.training:
            return inputs
        keep_probability = 1 - self._settings.dropout
        return inputs * (
            inputs.new_empty(len(inputs), 1, inputs.shape[2]).bernoulli_(keep_probability)
            / keep_probability
        )

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        """Return the emission scores: [sentences, max_length, tags]."""
        scores: Tensor = self.emission_layer(self.compute_hidden_states(sentences))
        return scores

    def compute_hidden_states(self, sentences: Sequence[Words]) -> Tensor:
        """Return the last BiLSTM's states and the input features: [sentences, max_length, size]."""
        batch, to_tensor = self.feature_extractor.extract_features(sentences), self.to_tensor
        char_vectors = self.char_embeddings(to_tensor(batch.char_ids))
        forward_states, backward_states = self.char_lstm(
            char_vectors, to_tensor(compute_reversal_indices(batch.char_lengths))
        )
        word_ids = to_tensor(batch.word_ids)
        if self.training:
            word_ids = word_ids * (
                torch.rand(len(word_ids), device=word_ids.device) >= _WORD_DROPOUT_PROBABILITY
            )
        word_features = [
            forward_states[
                to_tensor(np.arange(len(forward_states))), to_tensor(batch.char_lengths - 1)
            ],
            backward_states[:, 0],
            to_tensor(batch.shape_features),
            self.word_embeddings(word_ids),
            self.pretrained_embeddings[to_tensor(batch.pretrained_ids)],
        ]
        word_vectors = torch.cat([part.float() for part in word_features], dim=1)
        inputs = nn.functional.embedding(to_tensor(batch.word_indices), word_vectors)
        if self.feature_extractor.encoder_embedding_size:
            standardized_embeddings = (
                to_tensor(batch.encoder_embeddings)
                .float()
                .sub_(self.encoder_mean)
                .div_(self.encoder_std)
            )
            inputs = torch.cat(
                [
                    inputs,
                    self.encoder_projection(self.apply_dropout(standardized_embeddings))
                    .relu()
                    .float(),
                ],
                dim=2,
            )
        states = inputs = self.apply_dropout(inputs)
        reversal_indices = to_tensor(compute_reversal_indices(batch.lengths))
        for layer in self.lstm_layers:
            states = self.apply_dropout(torch.cat(layer(states, reversal_indices), dim=2).float())
        return torch.cat([states, inputs], dim=2)

    def compute_emission_loss(
        self, scores: Tensor, allowed_tags: Tensor, lengths: Tensor
    ) -> Tensor:
        """Return the mean CRF loss per sentence."""
        losses: Tensor = self.crf(scores, allowed_tags, lengths)
        return losses.mean()

    def create_decoder(self) -> CrfDecoder:
        """Return a Viterbi decoder with the current transition scores."""
        return CrfDecoder(
            self.tags, self._settings.scheme, self.crf.transitions.detach().cpu().numpy()
        )

    def export_weights(self) -> dict[str, FloatArray]:
        """Return a numpy copy of all weights, including the pretrained word vectors."""
        weights = {**self.state_dict(), "pretrained_embeddings": self.pretrained_embeddings}
        return {name: values.cpu().numpy().copy() for name, values in weights.items()}

    def save_weights(self, directory: Path) -> None:
        """Write one safetensors file to `directory`."""
        write_weights(directory, self.export_weights())
