"""Construction of the network to pretrain, and export of the complete encoder."""

import copy
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from transformers import AutoConfig, AutoModel, AutoModelForMaskedLM

from spanferry.core.arrays import IntArray
from spanferry.core.errors import ModelError, UsageError
from spanferry.encoder.defaults import get_default_layer
from spanferry.encoder.model import ensure_prepared_model
from spanferry.encoder.pretrained import (
    load_pretrained,
    load_pretrained_model,
    silence_transformers,
)
from spanferry.pretraining import new_model
from spanferry.pretraining.network import PretrainingNetwork
from spanferry.pretraining.settings import MLM, TLM, PretrainingSettings
from spanferry.training.huggingface import (
    ATTENTION_DROPOUT_KEYS,
    HIDDEN_DROPOUT_KEYS,
    SequenceTokenizer,
    load_tokenizer,
    set_dropout,
)

_SUPPORTED_MODEL_TYPES = ("bert", "roberta", "xlm-roberta", "distilbert")
# The maximum standard deviation of a new masked LM head's logits. Without scaling it would be 3.7
# for LaBSE, and the masked LM loss would dominate the other losses.
_HEAD_LOGIT_STD = 0.5


class EncoderFactory:
    """The tokenizer and configuration of the output encoder, loaded or newly created."""

    def __init__(self, settings: PretrainingSettings, sentences: Iterable[str]) -> None:
        """Load `settings.encoder`. If it is None, train a tokenizer on `sentences`."""
        self._settings, name = settings, settings.encoder
        if name is None:
            tokenizer = new_model.train_tokenizer(sentences, settings.vocabulary or 0)
            self.config = new_model.create_roberta_config(settings, len(tokenizer))
        else:
            self.config, tokenizer = load_pretrained(AutoConfig, name), load_tokenizer(name)
            _check_base_encoder(name, self.config, tokenizer, settings)
        self._layer_count: int = settings.layers or self.config.num_hidden_layers
        self.config.num_hidden_layers = self.trained_layer_count = self._layer_count
        self.sequence_tokenizer = SequenceTokenizer(tokenizer, self.config)
        # The layers that `project` and `align` will use. Higher layers do not affect them.
        self.alignment_layer_by_purpose = (
            _select_alignment_layers(name, settings, self._layer_count) if name else {}
        )
        if self.alignment_layer_by_purpose and not settings.full:
            self.trained_layer_count = max(self.alignment_layer_by_purpose.values())

    def get_identity(self) -> tuple[str, str | None]:
        """Return the serialised tokenizer and, for an encoder from the hub, its commit hash."""
        tokenizer_json: str = self.sequence_tokenizer.tokenizer.backend_tokenizer.to_str()
        return tokenizer_json, getattr(self.config, "_commit_hash", None)

    def create_network(self, subword_frequencies: IntArray) -> PretrainingNetwork:
        """Return a network of the first `trained_layer_count` layers.

        Unless `settings.full` is set, it has embeddings only for the special tokens and for the
        subwords that occur in `subword_frequencies`.
        """
        settings, config = self._settings, copy.deepcopy(self.config)
        config.num_hidden_layers = self.trained_layer_count
        set_dropout(config, settings.dropout, HIDDEN_DROPOUT_KEYS + ATTENTION_DROPOUT_KEYS)
        if settings.encoder is None:
            model, needs_new_head = _create_masked_lm(config), True
            new_model.initialize_local_attention(model)
        else:
            model, loading_info = load_pretrained_model(
                AutoModelForMaskedLM, settings.encoder, config=config, output_loading_info=True
            )
            needs_new_head = _is_head_missing(model, loading_info["missing_keys"], settings.encoder)
        if needs_new_head:
            _initialize_head(model, subword_frequencies)
        special_ids = self.sequence_tokenizer.tokenizer.all_special_ids
        trained_ids = (
            np.arange(len(subword_frequencies))
            if settings.full
            else np.flatnonzero(subword_frequencies)
        )
        return PretrainingNetwork(
            model, self.sequence_tokenizer, np.union1d(trained_ids, special_ids)
        )

    def save_encoder(self, network: PretrainingNetwork, directory: Path) -> None:
        """Write the complete encoder to `directory`, for transformers and the int8 encoder."""
        settings, config = self._settings, copy.deepcopy(self.config)
        if self.alignment_layer_by_purpose:
            config.spanferry_layers = self.alignment_layer_by_purpose
        if settings.encoder is None:
            model = _create_masked_lm(config)
        else:
            # Save the masked LM head only if it was trained on top of the encoder's last layer.
            trains_head = not {MLM, TLM}.isdisjoint(settings.objectives)
            trains_all_layers = self.trained_layer_count == self._layer_count
            model_class = AutoModelForMaskedLM if trains_head and trains_all_layers else AutoModel
            model = load_pretrained_model(model_class, settings.encoder, config=config)
        network.copy_weights_to(model)
        with silence_transformers():
            model.save_pretrained(directory)
            self.sequence_tokenizer.tokenizer.save_pretrained(directory)


def _create_masked_lm(config: Any) -> Any:
    model_class: Any = AutoModelForMaskedLM
    return model_class.from_config(config)


def _check_base_encoder(
    name: str, config: Any, tokenizer: Any, settings: PretrainingSettings
) -> None:
    has_problem_by_description = {
        f"is a {config.model_type} model": config.model_type not in _SUPPORTED_MODEL_TYPES,
        "has no mask token": tokenizer.mask_token_id is None,
        "has separate output embeddings": not getattr(config, "tie_word_embeddings", True),
    }
    if problem := next(filter(has_problem_by_description.get, has_problem_by_description), None):
        error_hint = "Choose a standard BERT, RoBERTa, XLM-R or DistilBERT model."
        raise ModelError(
            f"{name} {problem}, so it cannot be trained further. {error_hint}",
            code="unsupported_architecture",
        )
    if (settings.layers or 0) > config.num_hidden_layers:
        raise UsageError(
            f"`layers` must be <= {config.num_hidden_layers}, the layer count of {name}; "
            f"got {settings.layers}.",
            code="out_of_range",
        )


def _select_alignment_layers(
    name: str, settings: PretrainingSettings, layer_count: int
) -> dict[str, int]:
    if not settings.is_alignment_task:
        return {}
    if (settings.layer or 0) > layer_count:
        raise UsageError(
            f"`layer` must be <= {layer_count}, the encoder's layer count; got {settings.layer}.",
            code="out_of_range",
        )
    _, manifest = ensure_prepared_model(name)
    return {
        purpose: settings.layer
        or min(layer_count, get_default_layer(manifest, for_spans=purpose == "spans"))
        for purpose in ("spans", "links")
    }


def _is_head_missing(model: Any, missing_keys: Iterable[str], name: str) -> bool:
    """Return whether the masked LM head is missing, as in sentence encoders and taggers.

    Raise ModelError if `missing_keys` includes a weight of the encoder itself.
    """
    if missing_base_keys := sorted(
        key for key in missing_keys if key.startswith(f"{model.base_model_prefix}.")
    ):
        raise ModelError(
            f"{name} is missing the weight {missing_base_keys[0]}. Download or copy it again.",
            code="corrupt_model",
        )
    return any(missing_keys)


@torch.no_grad()
def _initialize_head(model: Any, subword_frequencies: IntArray) -> None:
    """Initialise the head to an identity transform with a unigram bias.

    The gradients from a randomly initialised head would degrade the pretrained encoder.
    """
    output_layer = model.get_output_embeddings()
    used_embeddings = model.get_input_embeddings().weight[
        torch.from_numpy(np.flatnonzero(subword_frequencies))
    ]
    gain = min(1, _HEAD_LOGIT_STD / used_embeddings.norm(dim=1).mean().item())
    for module in set(model.modules()) - {*model.base_model.modules(), output_layer}:
        if isinstance(module, nn.Linear):
            nn.init.eye_(module.weight)
        elif isinstance(module, nn.LayerNorm):
            module.weight.fill_(gain)
    unigram_probabilities = (subword_frequencies + 0.1) / subword_frequencies.sum()
    output_layer.bias.copy_(torch.from_numpy(np.log(unigram_probabilities)))
