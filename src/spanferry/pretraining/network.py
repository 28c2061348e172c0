"""The trainable part of a masked language model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from spanferry.core.arrays import BoolArray, IntArray, compute_ragged_indices
from spanferry.training.huggingface import SequenceTokenizer

CHECKPOINT_KEY_MAP = {"pair_classifier": "judge"}


class SubsetEmbedding(nn.Module):
    """A subset of an embedding table's rows, indexed by the ids of the full table.

    A corpus uses few of a multilingual model's subwords. Excluding the others from the optimizer
    and the softmax saves most of the memory and much of the time.
    """

    ids: Tensor
    row_index_by_id: Tensor

    def __init__(self, table: Tensor, ids: Tensor) -> None:
        super().__init__()
        self.weight = nn.Parameter(table.detach()[ids])
        row_index_by_id = torch.zeros(len(table), dtype=torch.long)
        row_index_by_id[ids] = torch.arange(len(ids))
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("row_index_by_id", row_index_by_id, persistent=False)

    def forward(self, ids: Tensor) -> Tensor:
        """Return the embedding of each subword id."""
        return nn.functional.embedding(self.row_index_by_id[ids], self.weight)


class PretrainingNetwork(nn.Module):
    """An encoder with a masked LM head and a parallel sentence classifier."""

    def __init__(self, model: Any, tokenizer: SequenceTokenizer, subword_ids: IntArray) -> None:
        """Wrap the Hugging Face masked LM `model`, reducing it in place to `subword_ids`."""
        super().__init__()
        self.sequence_tokenizer, row_indices = tokenizer, torch.from_numpy(subword_ids)
        table = SubsetEmbedding(model.get_input_embeddings().weight, row_indices)
        bias = model.get_output_embeddings().bias
        self.bias = nn.Parameter(bias.detach()[row_indices])
        model.set_input_embeddings(table)
        _remove_output_layer(model, bias)
        self.model = model
        # RoBERTa's position ids start after its padding id.
        self._first_position_id = getattr(model.base_model.embeddings, "padding_idx", -1) + 1
        hidden_size = table.weight.shape[1]
        self.pair_classifier = nn.Sequential(
            nn.Linear(hidden_size, hidden_size), nn.Tanh(), nn.Linear(hidden_size, 1)
        )

    @property
    def embeddings(self) -> SubsetEmbedding:
        """The subword embeddings, which are tied between input and output."""
        table: SubsetEmbedding = self.model.get_input_embeddings()
        return table

    def to_tensor(self, values: Any) -> Tensor:
        """Return `values` as a tensor on the network's device."""
        return torch.as_tensor(values, device=self.bias.device)

    def forward(
        self, sequences: Sequence[IntArray], prediction_mask: BoolArray
    ) -> tuple[list[Tensor], Tensor]:
        """Return the hidden states of each layer, and the logits at `prediction_mask`.

        `prediction_mask` is [sequences, max_length], like the first two axes of the states. The
        logits have one column per row of `embeddings`.
        """
        lengths = np.array([len(ids) for ids in sequences])
        shape, start_offsets = _pack_sequences(lengths)
        sequence_indices, subword_indices = compute_ragged_indices(lengths)
        packed_inputs = np.zeros((3, shape[0] * shape[1]), np.int64)
        packed_inputs[:, start_offsets[sequence_indices] + subword_indices] = (
            np.concatenate(sequences),
            subword_indices,
            sequence_indices + 1,
        )
        ids, positions, sequence_ids = self.to_tensor(packed_inputs).view(3, *shape)
        packed_indices = self.to_tensor(start_offsets[:, None] + np.arange(lengths.max())).clamp(
            max=ids.numel() - 1
        )

        # The hook restricts the head to the predicted positions, for any architecture.
        def select_predicted_states(module: nn.Module, inputs: Any, output: Any) -> None:
            predicted_indices = packed_indices[self.to_tensor(prediction_mask)]
            output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[predicted_indices]

        with self.model.base_model.register_forward_hook(select_predicted_states):
            output = self.model(
                input_ids=ids,
                position_ids=positions + self._first_position_id,
                attention_mask=sequence_ids[:, None, :, None] == sequence_ids[:, None, None, :],
                output_hidden_states=True,
            )
        scores = nn.functional.linear(output.logits, self.embeddings.weight, self.bias)
        states = [
            nn.functional.embedding(packed_indices, layer_states.flatten(0, 1))
            for layer_states in output.hidden_states
        ]
        return states, scores

    @torch.no_grad()
    def copy_weights_to(self, model: Any) -> None:
        """Copy the trained weights into the complete `model`, which may have no masked LM head."""
        output_layer, row_indices = model.get_output_embeddings(), self.embeddings.ids.cpu()
        table = model.get_input_embeddings().weight
        trained_weights = (
            self.model.base_model if output_layer is None else self.model
        ).state_dict()
        for name, weights in model.named_parameters():
            if weights is table:
                weights[row_indices] = self.embeddings.weight.cpu()
            elif name in trained_weights:
                weights.copy_(trained_weights[name])
        if output_layer is not None:
            output_layer.bias[row_indices] = self.bias.cpu()


def _pack_sequences(lengths: IntArray) -> tuple[tuple[int, int], IntArray]:
    """Pack two sequences per row; return the packed shape and each sequence's flat offset.

    The longest sequence is paired with the shortest, and so on, which leaves little padding.
    """
    sorted_indices = np.argsort(-lengths, kind="stable")
    row_count, unpaired_count = (len(lengths) + 1) // 2, len(lengths) % 2
    longer_indices, shorter_indices = sorted_indices[:row_count], sorted_indices[row_count:][::-1]
    row_indices, column_indices = np.zeros((2, len(lengths)), np.int64)
    row_indices[longer_indices], row_indices[shorter_indices] = (
        np.arange(row_count),
        np.arange(unpaired_count, row_count),
    )
    column_indices[shorter_indices] = lengths[longer_indices[unpaired_count:]]
    column_count = int((column_indices + lengths).max())
    return (row_count, column_count), row_indices * column_count + column_indices


def _remove_output_layer(model: Any, bias: Tensor) -> None:
    """Replace the output layer with the identity, and remove every other reference to `bias`."""
    output_layer = model.get_output_embeddings()
    for module in list(model.modules()):
        for name, child in list(module.named_children()):
            if child is output_layer:
                setattr(module, name, nn.Identity())
        if getattr(module, "bias", None) is bias:
            module.bias = None
