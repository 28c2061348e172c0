"""Hugging Face token classifiers on torch, for fine-tuning and for non-int8 architectures."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForTokenClassification

from spanferry.core.arrays import IntArray, compute_start_offsets
from spanferry.encoder.checkpoint import get_class_names
from spanferry.encoder.model import compute_windows
from spanferry.encoder.pretrained import (
    load_pretrained,
    load_pretrained_model,
    silence_transformers,
)
from spanferry.execution.devices import convert_out_of_memory_error
from spanferry.tagger.base import Words
from spanferry.tagger.crf_decoder import CrfDecoder
from spanferry.tagger.training.trainable import TrainableTagger, copy_leading_weights
from spanferry.training.batching import pad_arrays
from spanferry.training.devices import select_torch_device
from spanferry.training.huggingface import (
    HIDDEN_DROPOUT_KEYS,
    SequenceTokenizer,
    load_tokenizer,
    set_dropout,
)


def _load_token_classifier(name: str, **options: Any) -> Any:
    return load_pretrained_model(AutoModelForTokenClassification, name, **options)


class TransformerTagger(TrainableTagger):
    """A token classifier that splits long sentences into the same windows as the int8 encoder."""

    def __init__(self, name: str, model: Any, tags: Sequence[str]) -> None:
        super().__init__()
        self.classifier, self.tags = model, tuple(tags)
        self._sequence_tokenizer = SequenceTokenizer(load_tokenizer(name), model.config)

    @classmethod
    @convert_out_of_memory_error()
    def load_for_inference(cls, name: str, device: str) -> TransformerTagger:
        """Load the trained classifier `name` onto `device`, in evaluation mode."""
        model = _load_token_classifier(name)
        tagger = cls(name, model, get_class_names(model.config.to_dict()))
        return tagger.to(select_torch_device(device)).eval()

    @classmethod
    def load_for_training(
        cls, name: str, tags: Sequence[str], dropout: float, keep_head: bool
    ) -> TransformerTagger:
        """Load the encoder `name` with a new classification head for `tags`.

        With `keep_head`, the existing head is copied; `tags` must then start with its tags.
        """
        config = load_pretrained(AutoConfig, name)
        config.id2label = dict(enumerate(tags))
        config.label2id = {tag: index for index, tag in enumerate(tags)}
        set_dropout(config, dropout, HIDDEN_DROPOUT_KEYS)
        model = _load_token_classifier(name, config=config, ignore_mismatched_sizes=True)
        if keep_head:
            initial_weights = _load_token_classifier(name).state_dict()
            for key, target_weights in model.state_dict().items():
                copy_leading_weights(target_weights, initial_weights[key])
        return cls(name, model, tags)

    def forward(self, sentences: Sequence[Words]) -> Tensor:
        """Return the logits of each word's first subword: [sentences, max_length, tags]."""
        windows: list[IntArray] = []
        first_subword_locations, tokenizer = [], self._sequence_tokenizer
        for words in sentences:
            subwords = tokenizer.tokenize_words(words)
            subword_locations = np.empty(
                (len(subwords.ids), 2), np.int64
            )  # (window index, position)
            for window_start, output_start, output_stop in compute_windows(
                len(subwords.ids), tokenizer.window_size
            ):
                subword_locations[output_start:output_stop, 0] = len(windows)
                subword_locations[output_start:output_stop, 1] = (
                    np.arange(output_start, output_stop) - window_start + len(tokenizer.prefix_ids)
                )
                ids = subwords.ids[window_start : window_start + tokenizer.window_size].tolist()
                windows.append(np.array([*tokenizer.prefix_ids, *ids, *tokenizer.suffix_ids]))
            first_subword_locations.append(
                subword_locations[compute_start_offsets(subwords.subword_counts)]
            )
        attention_mask = pad_arrays([np.ones_like(window) for window in windows])
        input_ids = np.where(attention_mask, pad_arrays(windows), tokenizer.pad_id)
        output = self.classifier(
            input_ids=self.to_tensor(input_ids), attention_mask=self.to_tensor(attention_mask)
        )
        scores: Tensor = output.logits[
            self.to_tensor(pad_arrays(first_subword_locations)).unbind(dim=2)
        ]
        return scores

    def compute_emission_loss(
        self, scores: Tensor, allowed_tags: Tensor, lengths: Tensor
    ) -> Tensor:
        """Return the mean cross-entropy over the words whose tags are known."""
        log_probabilities = scores.float().log_softmax(dim=2).masked_fill(~allowed_tags, -torch.inf)
        return -log_probabilities.logsumexp(dim=2)[~allowed_tags.all(dim=2)].mean()

    def create_decoder(self) -> CrfDecoder:
        """Return a decoder of the highest-scoring valid BIO sequence."""
        return CrfDecoder(self.tags, "bio")

    def save_weights(self, directory: Path) -> None:
        """Write the model and tokenizer in the format that `transformers.pipeline` loads."""
        with silence_transformers():
            self.classifier.save_pretrained(directory)
            self._sequence_tokenizer.tokenizer.save_pretrained(directory)
