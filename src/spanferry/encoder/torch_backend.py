"""The torch encoder backend, which is used on a GPU."""

from typing import Any

import torch
from transformers import AutoModel

from spanferry.core.arrays import FloatArray, IntArray
from spanferry.encoder.download import fetch_model_directory
from spanferry.encoder.pretrained import load_pretrained_model
from spanferry.execution.devices import convert_out_of_memory_error


class TorchBackend:
    """A backend with the unquantised weights, truncated after the requested layer."""

    max_batch_subwords = 8192

    def __init__(self, name: str, device: str) -> None:
        self._name, self._device = name, torch.device(device)
        self._model_by_depth: dict[int, Any] = {}

    @convert_out_of_memory_error()
    def load_layers(self, depth: int) -> None:
        """Load the layers up to `depth`."""
        if depth not in self._model_by_depth:
            model = load_pretrained_model(
                AutoModel, str(fetch_model_directory(self._name)), num_hidden_layers=depth
            )
            # The embedding table is most of the model; `EmbeddingTable` reads it from disk.
            model.set_input_embeddings(None)
            self._model_by_depth[depth] = model.to(self._device).eval()

    @convert_out_of_memory_error()
    def __call__(self, embeddings: FloatArray, lengths: IntArray, depth: int) -> FloatArray:
        """Return the vectors at layer `depth` for the concatenated `embeddings` of sequences."""
        with torch.inference_mode():
            mask = (torch.arange(int(lengths.max())) < torch.tensor(lengths)[:, None]).to(
                self._device
            )
            padded_embeddings = torch.zeros((*mask.shape, embeddings.shape[1]), device=self._device)
            padded_embeddings[mask] = torch.from_numpy(embeddings).to(self._device)
            output = self._model_by_depth[depth](
                inputs_embeds=padded_embeddings, attention_mask=mask.long()
            )
            vectors: FloatArray = output.last_hidden_state[mask].cpu().numpy()
        return vectors
