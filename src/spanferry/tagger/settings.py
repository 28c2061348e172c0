"""Tagger training settings and presets. This module imports no model library."""

import math
from typing import Any

from msgspec import Struct, structs

from spanferry.core.errors import UsageError
from spanferry.core.validation import (
    check_choice,
    check_positive_fields,
    convert_settings,
    validate_overrides,
)
from spanferry.encoder.defaults import DEFAULT_ENCODER, resolve_encoder_name

DEFAULT_TAGGER = "dslim/bert-base-NER"
FAST, BILSTM_CRF, FINETUNE = "fast", "bilstm-crf", "finetune"
OPTIMIZERS = ("adamw", "sgd")
NO_ENCODER = "none"
DEFAULT_MIN_CONFIDENCE = 0.5  # the minimum confidence of a projected span that `build` trains on

_SIZE_FIELDS = ("hidden", "lstm_layers", "word_size", "char_size", "char_hidden")
_BILSTM_FIELDS = ("layer", "word_vectors", *_SIZE_FIELDS)
# These determine the shapes of the weights, so a run inherits them from its `init` model.
_ARCHITECTURE_FIELDS = ("preset", "encoder", *_BILSTM_FIELDS)


class TaggerSettings(Struct, frozen=True, kw_only=True):
    """The architecture and hyperparameters of a tagger. The defaults are the `fast` preset."""

    preset: str = FAST
    encoder: str | None = DEFAULT_ENCODER
    layer: int | None = None  # the frozen encoder's output layer; by default, the middle one
    word_vectors: str | None = None  # a GloVe or fastText text file
    hidden: int = 128  # hidden size of each LSTM direction
    lstm_layers: int = 1
    word_size: int = 32  # size of the trainable word embeddings
    char_size: int = 24
    char_hidden: int = 32
    dropout: float = 0.3
    optimizer: str = "adamw"
    learning_rate: float = 3e-3
    batch_size: int = 32  # sentences per batch
    clip: float = 5.0  # maximum gradient norm
    epochs: int | None = None  # the default depends on the size of the training set
    max_steps: int | None = None
    patience: int | None = None  # early stopping: epochs without a better dev score

    def __post_init__(self) -> None:
        check_choice(self.preset, (FAST, BILSTM_CRF, FINETUNE), "preset")
        check_choice(self.optimizer, OPTIMIZERS, "optimizer")
        check_positive_fields(self, zero_allowed_fields=("layer", "dropout"))
        if self.dropout >= 1:
            raise UsageError(
                f"`dropout` must be in [0, 1); got {self.dropout}.", code="out_of_range"
            )
        if self.encoder is None and (self.preset == FINETUNE or self.layer is not None):
            raise UsageError(
                '`layer` and `preset="finetune"` require `encoder`.', code="missing_parameter"
            )

    @property
    def scheme(self) -> str:
        """The tag scheme: BIO for `finetune`, as other tools expect of Hugging Face models."""
        return "bio" if self.preset == FINETUNE else "bioes"

    def get_applicable_settings(self) -> dict[str, Any]:
        """Return the fields that this preset uses, by name."""
        unused_fields = _BILSTM_FIELDS if self.preset == FINETUNE else ()
        return {
            name: value for name, value in structs.asdict(self).items() if name not in unused_fields
        }

    def get_epoch_count(self, word_count: int, batch_count: int) -> int:
        """Return the number of epochs for `word_count` words in `batch_count` batches per epoch."""
        if self.epochs or self.max_steps:
            return self.epochs or math.ceil((self.max_steps or 0) / batch_count)
        word_budget, min_epochs, max_epochs = _EPOCH_SCHEDULES[self.preset]
        return min(max(round(word_budget / word_count), min_epochs), max_epochs)


# Preset -> (total words to train on, minimum epochs, maximum epochs).
_EPOCH_SCHEDULES = {
    FAST: (800_000, 4, 30),
    BILSTM_CRF: (2_000_000, 10, 30),
    FINETUNE: (600_000, 3, 10),
}
PRESETS: dict[str, dict[str, Any]] = {
    FAST: {},
    BILSTM_CRF: {
        "encoder": None,
        "hidden": 256,
        "lstm_layers": 2,
        "word_size": 100,
        "char_size": 100,
        "char_hidden": 100,
        "learning_rate": 2e-3,
    },
    FINETUNE: {
        "encoder": "FacebookAI/xlm-roberta-base",
        "dropout": 0.1,
        "learning_rate": 5e-5,
        "batch_size": 16,
        "clip": 1.0,
    },
}
# From section 5.3 of Shan's paper on foreign English. `patience` is this library's addition,
# because the paper has no early stopping.
_PAPER_SETTINGS = {
    "encoder": "FacebookAI/roberta-base",
    "optimizer": "sgd",
    "learning_rate": 0.1,
    "max_steps": 200_000,
    "patience": 20,
}


def resolve_tagger_settings(
    preset: str | None = None,
    *,
    paper: bool = False,
    init: TaggerSettings | None = None,
    **raw_overrides: Any,
) -> TaggerSettings:
    """Return the settings of `preset` with the overrides that are not None.

    `init` is the settings of the model to start from, whose architecture fields are inherited.
    """
    preset = preset or (init.preset if init else BILSTM_CRF if paper else FAST)
    check_choice(preset, PRESETS, "preset")
    overrides = validate_overrides(raw_overrides, TaggerSettings.__struct_fields__)
    if paper and preset != BILSTM_CRF:
        raise UsageError(
            f'`paper=True` requires `preset="bilstm-crf"`; got {preset!r}.',
            code="conflicting_parameters",
        )
    if preset == FINETUNE and (
        unused_fields := [name for name in _BILSTM_FIELDS if name in overrides]
    ):
        raise UsageError(
            f'`{unused_fields[0]}` cannot be used with `preset="finetune"`.',
            code="conflicting_parameters",
        )
    for name in overrides.keys() & {"encoder", "word_vectors"}:
        overrides[name] = str(overrides[name])
    if encoder := overrides.get("encoder"):
        overrides["encoder"] = None if encoder == NO_ENCODER else resolve_encoder_name(encoder)
    overrides["preset"] = preset
    inherited_fields = {name: getattr(init, name) for name in _ARCHITECTURE_FIELDS} if init else {}
    for name, value in inherited_fields.items():
        if overrides.get(name, value) != value:
            raise UsageError(
                f"`{name}` must be {value}, as in the `init` model; got {overrides[name]}.",
                code="architecture_mismatch",
            )
    return convert_settings(
        PRESETS[preset] | (_PAPER_SETTINGS if paper else {}) | overrides | inherited_fields,
        TaggerSettings,
    )
