"""The interface between a tagger network and the training loop."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from spanferry.core.arrays import FloatArray
from spanferry.execution.devices import convert_out_of_memory_error
from spanferry.execution.options import ExecutionOptions
from spanferry.tagger.base import SpanModel, Words
from spanferry.tagger.crf_decoder import CrfDecoder, CrfSpanModel
from spanferry.tagger.training.examples import TaggerExample, build_allowed_tag_mask
from spanferry.training.weight_keys import KeyMap

AutocastFactory = Callable[[], AbstractContextManager[object]]  # returns an autocast context


class TrainableTagger(nn.Module, ABC):
    """A torch network that computes tag scores for each word."""

    tags: tuple[str, ...]
    key_map: ClassVar[KeyMap] = {}  # converts attribute names to checkpoint keys

    @abstractmethod
    def forward(self, sentences: Sequence[Words]) -> Tensor:
        """Return the emission scores: [sentences, max_length, tags]."""

    @abstractmethod
    def compute_emission_loss(
        self, scores: Tensor, allowed_tags: Tensor, lengths: Tensor
    ) -> Tensor:
        """Return the batch loss. `allowed_tags` is a mask with the shape of `scores`."""

    @abstractmethod
    def create_decoder(self) -> CrfDecoder:
        """Return a decoder for the current weights."""

    @abstractmethod
    def save_weights(self, directory: Path) -> None:
        """Write the weights, and any other file besides the metadata, to `directory`."""

    def compute_batch_loss(
        self, batch: Sequence[TaggerExample], autocast: AutocastFactory
    ) -> Tensor:
        """Return the training loss of `batch`, running the network under `autocast`."""
        with autocast():
            scores = self([example.words for example in batch])
        allowed_tags = self.to_tensor(
            build_allowed_tag_mask([example.tags for example in batch], self.tags)
        )
        return self.compute_emission_loss(
            scores,
            allowed_tags,
            self.to_tensor(np.array([len(example.words) for example in batch])),
        )

    def create_span_model(self) -> SpanModel:
        """Return a `SpanModel` that predicts with the current weights."""
        return CrfSpanModel(
            self.compute_emissions, self.create_decoder(), ExecutionOptions(threads=1)
        )

    def to_tensor(self, values: NDArray[Any]) -> Tensor:
        """Return `values` as a tensor on the network's device."""
        return torch.from_numpy(np.ascontiguousarray(values)).to(next(self.parameters()).device)

    def compute_emissions(self, sentences: Sequence[Words]) -> list[FloatArray]:
        """Return a [words, tags] array of emission scores for each sentence."""
        with torch.no_grad(), convert_out_of_memory_error():
            scores = self(sentences).float().cpu().numpy()
        return [
            sentence_scores[: len(words)]
            for sentence_scores, words in zip(scores, sentences, strict=True)
        ]


def copy_leading_weights(target: Tensor, source: Tensor) -> None:
    """Copy `source` to the start of each axis of `target`, leaving any added rows unchanged."""
    with torch.no_grad():
        target[tuple(map(slice, source.shape))] = source
