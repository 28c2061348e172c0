"""A uniform reader for Hugging Face BERT, RoBERTa, XLM-R and DistilBERT checkpoints."""

import json
from pathlib import Path
from typing import Any, cast

import numpy as np
from safetensors import safe_open
from tokenizers import BertWordPieceTokenizer, Tokenizer

from spanferry.core.arrays import FloatArray
from spanferry.encoder.cache import UnsupportedArchitectureError
from spanferry.encoder.subwords import configure_word_tokenizer

_BERT_MODULE_PATHS = {
    "query": "encoder.layer.{}.attention.self.query",
    "key": "encoder.layer.{}.attention.self.key",
    "value": "encoder.layer.{}.attention.self.value",
    "attention_out": "encoder.layer.{}.attention.output.dense",
    "attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
    "expand": "encoder.layer.{}.intermediate.dense",
    "contract": "encoder.layer.{}.output.dense",
    "output_norm": "encoder.layer.{}.output.LayerNorm",
    "embedding_norm": "embeddings.LayerNorm",
}
_DISTILBERT_MODULE_PATHS = {
    "query": "transformer.layer.{}.attention.q_lin",
    "key": "transformer.layer.{}.attention.k_lin",
    "value": "transformer.layer.{}.attention.v_lin",
    "attention_out": "transformer.layer.{}.attention.out_lin",
    "attention_norm": "transformer.layer.{}.sa_layer_norm",
    "expand": "transformer.layer.{}.ffn.lin1",
    "contract": "transformer.layer.{}.ffn.lin2",
    "output_norm": "transformer.layer.{}.output_layer_norm",
    "embedding_norm": "embeddings.LayerNorm",
}
_ROBERTA_MODEL_TYPES = ("roberta", "xlm-roberta")
_MODULE_PATHS_BY_MODEL_TYPE = dict.fromkeys(("bert", *_ROBERTA_MODEL_TYPES), _BERT_MODULE_PATHS) | {
    "distilbert": _DISTILBERT_MODULE_PATHS
}
_DISTILBERT_CONFIG_KEYS = {
    "n_layers": "num_hidden_layers",
    "n_heads": "num_attention_heads",
    "activation": "hidden_act",
}
_WORD_EMBEDDINGS_KEY = "embeddings.word_embeddings.weight"


def read_config(directory: Path, name: str) -> dict[str, Any]:
    """Return config.json with BERT's key names; raise if the int8 encoder cannot run the model."""
    raw_config = json.loads((directory / "config.json").read_bytes())
    config = {_DISTILBERT_CONFIG_KEYS.get(key, key): value for key, value in raw_config.items()}
    for key, supported_values in (
        ("model_type", tuple(_MODULE_PATHS_BY_MODEL_TYPE)),
        ("hidden_act", ("gelu",)),
        ("position_embedding_type", ("absolute", None)),
    ):
        if config.get(key) not in supported_values:
            raise UnsupportedArchitectureError(
                f"{name} has the {key} {config.get(key)!r}, which is not supported. "
                "Choose a standard BERT, RoBERTa, XLM-R or DistilBERT model.",
                code="unsupported_architecture",
            )
    return config


def get_class_names(config: dict[str, Any]) -> tuple[str, ...]:
    """Return the class names of a token classifier, or () for any other model."""
    if not any(name.endswith("TokenClassification") for name in config.get("architectures") or ()):
        return ()
    name_by_index = {int(index): name for index, name in config.get("id2label", {}).items()}
    return tuple(
        name_by_index.get(index, f"LABEL_{index}") for index in range(len(name_by_index) or 2)
    )


class EncoderCheckpoint:
    """The weights, dimensions and tokenizer in a model directory."""

    def __init__(self, directory: Path, name: str) -> None:
        self._directory = directory
        self._config = read_config(directory, name)
        self.layer_count: int = self._config["num_hidden_layers"]
        self.head_count: int = self._config["num_attention_heads"]
        self.layer_norm_epsilon: float = self._config.get("layer_norm_eps", 1e-12)
        self.tuned_layers: dict[str, int] = self._config.get("spanferry_layers", {})
        self.class_names = get_class_names(self._config)
        self._module_paths = _MODULE_PATHS_BY_MODEL_TYPE[self._config["model_type"]]
        self._file = cast("Any", safe_open)(directory / "model.safetensors", "numpy")
        stored_keys = self._file.keys()
        # A model with a head prefixes its encoder's keys. Old LayerNorm keys are gamma and beta.
        prefix = next(
            (
                key.removesuffix(_WORD_EMBEDDINGS_KEY)
                for key in stored_keys
                if key.endswith(_WORD_EMBEDDINGS_KEY)
            ),
            "",
        )
        self._stored_key_by_name = {
            key.removeprefix(prefix).replace(".gamma", ".weight").replace(".beta", ".bias"): key
            for key in stored_keys
        }
        self.vocabulary_size, self.hidden_size = self._file.get_slice(
            self._stored_key_by_name[_WORD_EMBEDDINGS_KEY]
        ).get_shape()

    def _read_tensor(self, name: str) -> FloatArray:
        return np.asarray(self._file.get_tensor(self._stored_key_by_name[name]), np.float32)

    def read_module_weights(
        self, name: str, layer_number: int = 0
    ) -> tuple[FloatArray, FloatArray]:
        """Return the weight and bias of the module `name` in the one-based `layer_number`."""
        module_path = self._module_paths[name].format(layer_number - 1)
        return self._read_tensor(f"{module_path}.weight"), self._read_tensor(f"{module_path}.bias")

    def read_classifier_weights(self) -> dict[str, FloatArray]:
        """Return the weight and bias of a token classifier's head."""
        return {
            parameter: self._read_tensor(f"classifier.{parameter}")
            for parameter in ("weight", "bias")
        }

    def read_word_embeddings(self, start: int, stop: int) -> FloatArray:
        """Return rows [`start`, `stop`) of the embedding table, without loading all of it."""
        rows = self._file.get_slice(self._stored_key_by_name[_WORD_EMBEDDINGS_KEY])[
            start : min(stop, self.vocabulary_size)
        ]
        return np.asarray(rows, np.float32)

    def read_position_embeddings(self) -> FloatArray:
        """Return the position embeddings plus the embedding of token type 0, if there is one."""
        position_embeddings = self._read_tensor("embeddings.position_embeddings.weight")
        if self._config["model_type"] in _ROBERTA_MODEL_TYPES:
            position_embeddings = position_embeddings[self._config.get("pad_token_id", 1) + 1 :]
        if (
            token_type_key := "embeddings.token_type_embeddings.weight"
        ) in self._stored_key_by_name:
            position_embeddings = position_embeddings + self._read_tensor(token_type_key)[0]
        return position_embeddings

    def load_tokenizer(self) -> Tokenizer:
        """Load the model's tokenizer, configured for single words."""
        if (tokenizer_path := self._directory / "tokenizer.json").exists():
            tokenizer = Tokenizer.from_file(str(tokenizer_path))
        else:
            config_path = self._directory / "tokenizer_config.json"
            settings = json.loads(config_path.read_bytes()) if config_path.exists() else {}
            wordpiece_tokenizer = BertWordPieceTokenizer(
                str(self._directory / "vocab.txt"),
                lowercase=settings.get("do_lower_case", True),
                strip_accents=settings.get("strip_accents"),
                handle_chinese_chars=settings.get("tokenize_chinese_chars", True),
            )
            tokenizer = Tokenizer.from_str(wordpiece_tokenizer.to_str())
        return configure_word_tokenizer(tokenizer)
