"""BiLSTM-CRF inference in numpy. `training/network.py` is the same network in torch."""

from collections.abc import Sequence

import numpy as np

from spanferry.core.arrays import FloatArray, IntArray
from spanferry.tagger.base import Words
from spanferry.tagger.batching import compute_reversal_indices
from spanferry.tagger.features import FeatureExtractor


class NumpyBiLstmNetwork:
    """The forward pass of a trained BiLSTM-CRF, up to the emission scores."""

    def __init__(
        self, weights: dict[str, FloatArray], feature_extractor: FeatureExtractor, layer_count: int
    ) -> None:
        self.weights, self._feature_extractor, self._layer_count = (
            weights,
            feature_extractor,
            layer_count,
        )

    def compute_emissions(self, sentences: Sequence[Words]) -> list[FloatArray]:
        """Return a [words, tags] array of emission scores for each sentence."""
        scores = self.apply_linear("emission_layer", self.compute_hidden_states(sentences))
        return [
            sentence_scores[: len(words)]
            for sentence_scores, words in zip(scores, sentences, strict=True)
        ]

    def compute_hidden_states(self, sentences: Sequence[Words]) -> FloatArray:
        """Return the last BiLSTM's states and the input features: [sentences, max_length, size]."""
        batch, weights = self._feature_extractor.extract_features(sentences), self.weights
        char_vectors = weights["char_embeddings.weight"][batch.char_ids]
        forward_states, backward_states = self.apply_bilstm(
            "char_lstm", char_vectors, batch.char_lengths
        )
        word_features = [
            forward_states[np.arange(len(forward_states)), batch.char_lengths - 1],
            backward_states[:, 0],
            batch.shape_features,
            weights["word_embeddings.weight"][batch.word_ids],
            weights["pretrained_embeddings"][batch.pretrained_ids],
        ]
        inputs = np.concatenate(word_features, axis=1, dtype=np.float32)[batch.word_indices]
        if self._feature_extractor.encoder_embedding_size:
            standardized_embeddings = (
                batch.encoder_embeddings.astype(np.float32) - weights["encoder_mean"]
            ) / weights["encoder_std"]
            inputs = np.concatenate(
                [
                    inputs,
                    np.maximum(self.apply_linear("encoder_projection", standardized_embeddings), 0),
                ],
                2,
            )
        states = inputs
        for layer_index in range(self._layer_count):
            states = np.concatenate(
                self.apply_bilstm(f"lstm_layers.{layer_index}", states, batch.lengths), 2
            )
        return np.concatenate([states, inputs], 2)

    def apply_linear(self, layer_name: str, inputs: FloatArray, suffix: str = "") -> FloatArray:
        """Apply the linear layer `layer_name` along the last axis of `inputs`."""
        weight, bias = (
            self.weights[f"{layer_name}.{parameter}{suffix}"] for parameter in ("weight", "bias")
        )
        outputs: FloatArray = inputs.reshape(-1, inputs.shape[-1]) @ weight.T + bias
        return outputs.reshape(*inputs.shape[:-1], -1)

    def apply_bilstm(
        self, layer_name: str, inputs: FloatArray, lengths: IntArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the forward and backward states of a BiLSTM over the padded `inputs`."""
        reversal_indices = np.arange(len(inputs))[:, None], compute_reversal_indices(lengths)
        return self._apply_lstm(f"{layer_name}.forward_lstm", inputs), self._apply_lstm(
            f"{layer_name}.backward_lstm", inputs[reversal_indices]
        )[reversal_indices]

    def _apply_lstm(self, layer_name: str, inputs: FloatArray) -> FloatArray:
        projected_inputs = self.apply_linear(layer_name, inputs, "_ih_l0")
        hidden_state = cell_state = np.zeros(
            (len(inputs), projected_inputs.shape[2] // 4), np.float32
        )
        hidden_states = []
        for time_step in range(inputs.shape[1]):
            gates = projected_inputs[:, time_step] + self.apply_linear(
                layer_name, hidden_state, "_hh_l0"
            )
            input_gate, forget_gate, cell_gate, output_gate = np.split(gates, 4, axis=1)
            cell_state = _apply_sigmoid(forget_gate) * cell_state + _apply_sigmoid(
                input_gate
            ) * np.tanh(cell_gate)
            hidden_states.append(hidden_state := _apply_sigmoid(output_gate) * np.tanh(cell_state))
        return np.stack(hidden_states, axis=1)


def _apply_sigmoid(values: FloatArray) -> FloatArray:
    activations: FloatArray = 0.5 + 0.5 * np.tanh(0.5 * values)
    return activations
