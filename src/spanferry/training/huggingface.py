"""Tokenizers and configurations of Hugging Face models that run on torch."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from tokenizers import Tokenizer
from transformers import AutoTokenizer

from spanferry.core.errors import ModelError
from spanferry.encoder.model import MAX_WINDOW_SUBWORDS
from spanferry.encoder.pretrained import load_pretrained
from spanferry.encoder.subwords import SubwordTokenizer, configure_word_tokenizer

# The configuration keys of BERT and of DistilBERT.
HIDDEN_DROPOUT_KEYS = ("hidden_dropout_prob", "dropout")
ATTENTION_DROPOUT_KEYS = ("attention_probs_dropout_prob", "attention_dropout")


def set_dropout(config: Any, probability: float, keys: Sequence[str]) -> None:
    """Set each of `keys` that `config` has to `probability`."""
    config.update({key: probability for key in keys if hasattr(config, key)})


def load_tokenizer(name: str) -> Any:
    """Load the tokenizer of the model `name`; raise ModelError unless it is a fast tokenizer."""
    tokenizer = load_pretrained(AutoTokenizer, name)
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise ModelError(
            f"{name} has no tokenizer.json, and its tokenizer cannot be converted to one.",
            code="unsupported_tokenizer",
        )
    return tokenizer


class SequenceTokenizer:
    """The subwords, special tokens and window size of a torch model, as in the int8 encoder."""

    def __init__(self, tokenizer: Any, config: Any) -> None:
        self.tokenizer = tokenizer
        word_tokenizer = configure_word_tokenizer(
            Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        )
        sample_encoding = word_tokenizer.encode("a")
        text_positions = np.flatnonzero(np.equal(sample_encoding.special_tokens_mask, 0))
        self.prefix_ids: list[int] = sample_encoding.ids[: text_positions[0]]
        self.suffix_ids: list[int] = sample_encoding.ids[text_positions[-1] + 1 :]
        self.pad_id: int = tokenizer.pad_token_id or 0
        unknown_id = tokenizer.unk_token_id
        self.tokenize_words = SubwordTokenizer(
            word_tokenizer, sample_encoding.ids[-1] if unknown_id is None else unknown_id
        )
        # RoBERTa reserves two position ids for padding.
        position_count = getattr(config, "max_position_embeddings", 0) - 2
        self.max_positions: int = position_count if position_count > 0 else MAX_WINDOW_SUBWORDS
        self.window_size = (
            min(MAX_WINDOW_SUBWORDS, self.max_positions)
            - len(self.prefix_ids)
            - len(self.suffix_ids)
        )
