"""The tokenizer, configuration and initial weights of a RoBERTa that is trained from scratch."""

from collections.abc import Iterable
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors
from tokenizers.trainers import BpeTrainer

from spanferry.encoder.model import MAX_WINDOW_SUBWORDS
from spanferry.pretraining.settings import MIN_HEAD_SIZE, PretrainingSettings

_SPECIAL_TOKENS = {"bos": "<s>", "pad": "<pad>", "eos": "</s>", "unk": "<unk>", "mask": "<mask>"}
_ATTENTION_OFFSETS = (-1, 1, -2, 2)  # the relative positions that heads initially attend to
_SINUSOID_COUNT = 8  # each uses a sine and a cosine dimension, so half of MIN_HEAD_SIZE in total


def train_tokenizer(sentences: Iterable[str], vocabulary_size: int) -> Any:
    """Train a byte-level BPE tokenizer, which can encode any text.

    It uses BERT's pre-tokenizer, because RoBERTa's splits words at tone marks and vowel signs.
    """
    tokenizer: Any = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    byte_level = pre_tokenizers.ByteLevel(add_prefix_space=True, use_regex=False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.BertPreTokenizer(), byte_level]
    )
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.post_processor = processors.RobertaProcessing(("</s>", 2), ("<s>", 0))
    trainer = BpeTrainer(
        vocab_size=vocabulary_size,
        min_frequency=2,
        special_tokens=list(_SPECIAL_TOKENS.values()),
        initial_alphabet=byte_level.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(sentences, trainer)
    special_tokens = _SPECIAL_TOKENS | {"cls": "<s>", "sep": "</s>"}
    tokenizer_class: Any = transformers.PreTrainedTokenizerFast
    return tokenizer_class(
        tokenizer_object=tokenizer,
        model_max_length=MAX_WINDOW_SUBWORDS,
        **{f"{role}_token": token for role, token in special_tokens.items()},
    )


def create_roberta_config(settings: PretrainingSettings, vocabulary_size: int) -> Any:
    """Return a RoBERTa configuration with the sizes in `settings`."""
    hidden_size = settings.hidden or MIN_HEAD_SIZE
    use_wide_heads = hidden_size >= 8 * MIN_HEAD_SIZE and hidden_size % (2 * MIN_HEAD_SIZE) == 0
    return transformers.AutoConfig.for_model(
        "roberta",
        vocab_size=vocabulary_size,
        hidden_size=hidden_size,
        intermediate_size=4 * hidden_size,
        num_hidden_layers=settings.layers,
        num_attention_heads=hidden_size // (2 * MIN_HEAD_SIZE if use_wide_heads else MIN_HEAD_SIZE),
        max_position_embeddings=MAX_WINDOW_SUBWORDS + 2,
        type_vocab_size=1,
        layer_norm_eps=1e-5,
    )


@torch.no_grad()
def initialize_local_attention(model: Any) -> None:
    """Make each head attend to a nearby position, using sinusoidal position embeddings.

    From random weights, a model needs thousands of steps to learn local attention, which is the
    entire step budget of a run on a laptop.
    """
    config, embeddings = model.config, model.base_model.embeddings
    # Frequencies in radians per position, chosen so that every position has a distinct embedding.
    frequencies = 2.5 * 0.7 ** torch.arange(_SINUSOID_COUNT)
    angles = torch.arange(config.max_position_embeddings)[:, None] * frequencies
    sinusoid_size = 2 * _SINUSOID_COUNT
    position_embeddings = embeddings.position_embeddings.weight.zero_()
    position_embeddings[:, :sinusoid_size] = (
        torch.cat([angles.cos(), angles.sin()], dim=1) * 2 * config.initializer_range
    )
    embeddings.word_embeddings.weight[:, :sinusoid_size] = 0
    embeddings.token_type_embeddings.weight.zero_()
    head_size = config.hidden_size // config.num_attention_heads
    for layer in model.base_model.encoder.layer:
        attention = layer.attention.self
        for head_index in range(config.num_attention_heads):
            offset_angles = _ATTENTION_OFFSETS[head_index % len(_ATTENTION_OFFSETS)] * frequencies
            cos, sin = offset_angles.cos().diag(), offset_angles.sin().diag()
            row_slice = slice(head_index * head_size, head_index * head_size + sinusoid_size)
            rotation = torch.cat([torch.cat([cos, -sin], dim=1), torch.cat([sin, cos], dim=1)])
            attention.query.weight[row_slice, :sinusoid_size] = rotation
            attention.key.weight[row_slice, :sinusoid_size] = torch.eye(sinusoid_size)
