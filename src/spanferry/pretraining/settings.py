"""Pretraining settings. This module imports no model library."""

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

# The task is determined by the inputs.
SCRATCH, CONTINUED, PARALLEL, GOLD = "scratch", "continued", "parallel", "gold"
MLM, TLM, SO, PSI = OBJECTIVES = "mlm", "tlm", "so", "psi"
ALIGNER, PUBLISHED = SELF_TRAINING_MODES = "aligner", "published"

MIN_HEAD_SIZE = 32  # a new encoder's hidden size must be a multiple of this
_MIN_VOCABULARY_SIZE = 261  # 256 bytes and 5 special tokens
_MAX_VALUE_BY_FIELD = {"layers": 48, "hidden": 2048, "vocabulary": 1_000_000}


class PretrainingSettings(Struct, frozen=True, kw_only=True):
    """The architecture and hyperparameters of a pretraining run."""

    task: str
    encoder: str | None = None  # the base encoder; None creates a new one
    layers: int | None = None  # the output's layer count; by default, that of `encoder`
    hidden: int | None = None  # the hidden size of a new encoder
    vocabulary: int | None = None  # the maximum vocabulary size of a new encoder
    layer: int | None = None  # the alignment layer; by default, as in `align`
    full: bool = False  # train every layer and embedding, on every objective in every step
    objectives: tuple[str, ...] = (MLM,)
    self_training: str = ALIGNER
    mask_share: float = 0.15
    dropout: float = 0.0
    learning_rate: float
    embedding_pace: float = 1.0  # the learning rate multiplier of the embeddings
    batch_size: int  # sentences or pairs per batch
    accumulate: int = 1  # batches per optimizer step
    epochs: int
    max_steps: int | None = None

    def __post_init__(self) -> None:
        check_choice(self.self_training, SELF_TRAINING_MODES, "self_training")
        for objective in self.objectives:
            check_choice(objective, OBJECTIVES, "objectives")
        if not self.objectives:
            raise UsageError(
                f"`objectives` is empty. Choose one or more of: {', '.join(OBJECTIVES)}.",
                code="invalid_value",
            )
        if self.task == GOLD and SO not in self.objectives:
            raise UsageError(
                f"`links` requires 'so' in `objectives`; got {', '.join(self.objectives)}.",
                code="conflicting_parameters",
            )
        if PSI in self.objectives and self.batch_size == 1:
            raise UsageError(
                "`batch_size` must be >= 2 for the objective 'psi', which samples negative pairs "
                "within a batch; got 1.",
                code="conflicting_parameters",
            )
        check_positive_fields(self, zero_allowed_fields=("epochs", "dropout"))
        for name, maximum in _MAX_VALUE_BY_FIELD.items():
            if (value := getattr(self, name) or 0) > maximum:
                raise UsageError(
                    f"`{name}` must be <= {maximum:,}; got {value}.", code="out_of_range"
                )
        for name in ("dropout", "mask_share"):
            if (value := getattr(self, name)) >= 1:
                raise UsageError(f"`{name}` must be < 1; got {value}.", code="out_of_range")
        if self.hidden and self.hidden % MIN_HEAD_SIZE:
            raise UsageError(
                f"`hidden` must be a multiple of {MIN_HEAD_SIZE}; got {self.hidden}.",
                code="invalid_value",
            )
        if self.vocabulary and self.vocabulary < _MIN_VOCABULARY_SIZE:
            raise UsageError(
                f"`vocabulary` must be >= {_MIN_VOCABULARY_SIZE} to include every byte; "
                f"got {self.vocabulary}.",
                code="out_of_range",
            )

    @property
    def is_alignment_task(self) -> bool:
        """Whether the text is parallel."""
        return self.task in (PARALLEL, GOLD)

    @property
    def uses_aligner_links(self) -> bool:
        """Whether the aligner must predict the pairs' links before training starts."""
        return self.task == PARALLEL and SO in self.objectives and self.self_training == ALIGNER

    def get_applicable_settings(self) -> dict[str, Any]:
        """Return the fields that this task uses and that are not None, by name."""
        settings = structs.asdict(self).items()
        return {
            name: value
            for name, value in settings
            if value is not None and name not in _UNUSED_FIELDS_BY_TASK[self.task]
        }


_ALIGNMENT_DEFAULTS = {
    "encoder": DEFAULT_ENCODER,
    "learning_rate": 1e-4,
    "embedding_pace": 10.0,
    "batch_size": 8,
}
_DEFAULTS_BY_TASK: dict[str, dict[str, Any]] = {
    SCRATCH: {
        "layers": 2,
        "hidden": 128,
        "vocabulary": 4000,
        "full": True,
        "mask_share": 0.25,
        "learning_rate": 3e-3,
        "batch_size": 32,
        "epochs": 5,
    },
    CONTINUED: {"learning_rate": 1e-4, "batch_size": 16, "epochs": 1},
    PARALLEL: _ALIGNMENT_DEFAULTS | {"objectives": OBJECTIVES, "epochs": 1},
    GOLD: _ALIGNMENT_DEFAULTS | {"objectives": (SO,), "epochs": 2},
}
# IgboBERT 2.0, section 4.2.1. The paper states no model size, mask ratio or dropout, so
# those values are this library's choice.
_IGBOBERT_SETTINGS = {"learning_rate": 1e-4, "batch_size": 16, "epochs": 5, "mask_share": 0.15}
# Behzad et al. (2023), appendix A. The paper uses layer 16 of XLM-R. Only XLM-R large has that
# many layers, and 16 is its default alignment layer. The batch size is this library's choice.
_AWESOME_ALIGN_SETTINGS = {
    "encoder": "FacebookAI/xlm-roberta-large",
    "self_training": PUBLISHED,
    "embedding_pace": 1.0,
    "batch_size": 2,
    "accumulate": 4,
}
_PAPER_SETTINGS_BY_TASK: dict[str, dict[str, Any]] = {
    SCRATCH: _IGBOBERT_SETTINGS | {"layers": 6, "hidden": 768, "vocabulary": 52_000},
    CONTINUED: _IGBOBERT_SETTINGS,
    PARALLEL: _AWESOME_ALIGN_SETTINGS | {"learning_rate": 2e-5, "epochs": 1},
    GOLD: _AWESOME_ALIGN_SETTINGS | {"learning_rate": 1e-4, "epochs": 5},
}
_NEW_ENCODER_FIELDS, _PARALLEL_FIELDS = (
    ("hidden", "vocabulary"),
    ("layer", "objectives", "self_training"),
)
_UNUSED_FIELDS_BY_TASK = {
    SCRATCH: (*_PARALLEL_FIELDS, "full"),
    CONTINUED: _PARALLEL_FIELDS + _NEW_ENCODER_FIELDS,
    PARALLEL: _NEW_ENCODER_FIELDS,
    GOLD: _NEW_ENCODER_FIELDS,
}


def resolve_pretraining_settings(
    *, parallel: bool, gold: bool = False, paper: bool = False, **raw_overrides: Any
) -> PretrainingSettings:
    """Return the defaults of the task for these inputs, with the overrides that are not None."""
    overrides = validate_overrides(
        raw_overrides, [name for name in PretrainingSettings.__struct_fields__ if name != "task"]
    )
    if gold and not parallel:
        raise UsageError(
            "`links` requires parallel text. Pass the translation as `target`.",
            code="missing_parameter",
        )
    task = (
        GOLD if gold else PARALLEL if parallel else CONTINUED if "encoder" in overrides else SCRATCH
    )
    if unused_fields := [name for name in _UNUSED_FIELDS_BY_TASK[task] if name in overrides]:
        requirement = (
            "parallel text" if unused_fields[0] in _PARALLEL_FIELDS else "an existing `encoder`"
        )
        requirement = (
            "a new encoder, trained on one language"
            if unused_fields[0] in _NEW_ENCODER_FIELDS
            else requirement
        )
        raise UsageError(
            f"`{unused_fields[0]}` applies only to {requirement}.", code="conflicting_parameters"
        )
    if "encoder" in overrides:
        overrides["encoder"] = resolve_encoder_name(overrides["encoder"])
    if isinstance(overrides.get("objectives"), str):
        overrides["objectives"] = overrides["objectives"].replace(",", " ").split()
    paper_settings = _PAPER_SETTINGS_BY_TASK[task] | {"full": True, "dropout": 0.1} if paper else {}
    return convert_settings(
        _DEFAULTS_BY_TASK[task] | paper_settings | overrides | {"task": task}, PretrainingSettings
    )
