"""The directory format of a trained model: JSON and safetensors, so loading executes no code."""

from pathlib import Path

import msgspec
import safetensors.numpy
from msgspec import Struct

from spanferry.core.arrays import FloatArray
from spanferry.core.errors import ModelError, UsageError
from spanferry.io.input import PathLike
from spanferry.tagger.settings import TaggerSettings
from spanferry.training.weight_keys import convert_from_stored_keys, convert_to_stored_keys

FORMAT_VERSION = 1
# Event extractors have their own version, so that older releases do not load them as taggers.
EVENTS_FORMAT_VERSION = 2
METADATA_FILENAME, WEIGHTS_FILENAME, MODEL_CARD_FILENAME = (
    "tagger.json",
    "model.safetensors",
    "README.md",
)

# Attribute names of the BiLSTM-CRF networks (torch and numpy) -> components of the stored keys.
WEIGHT_KEY_MAP = {
    "char_embeddings": "characters",
    "char_lstm": "speller",
    "word_embeddings": "words",
    "pretrained_embeddings": "pretrained",
    "encoder_mean": "mean",
    "encoder_std": "spread",
    "encoder_projection": "narrow",
    "lstm_layers": "layers",
    "forward_lstm": "ahead",
    "backward_lstm": "behind",
    "emission_layer": "emit",
    "transitions": "moves",
    "anchor_emission_layer": "anchor_emit",
    "word_projection": "as_word",
    "anchor_projection": "as_anchor",
    "type_embeddings": "types",
    "distance_embeddings": "distances",
    "role_lstm": "role_layer",
    "role_emission_layer": "role_emit",
}


class EventTagSets(Struct, frozen=True):
    """An event extractor's event types, anchor tags and argument role tags."""

    types: tuple[str, ...] = ()  # in the order of their embeddings
    anchors: tuple[str, ...] = ()
    roles: tuple[str, ...] = ()
    # The roles whose argument may be another event.
    nesting_roles: tuple[str, ...] = msgspec.field(default=(), name="nesting")


class TaggerMetadata(Struct, frozen=True, kw_only=True):
    """The content of tagger.json. Row 0 of each embedding table is the out-of-vocabulary row."""

    version: int = FORMAT_VERSION
    settings: TaggerSettings
    tags: tuple[str, ...]
    characters: tuple[str, ...] = ()
    words: tuple[str, ...] = ()  # the vocabulary of the trainable word embeddings
    pretrained_words: tuple[str, ...] = ()  # the vocabulary of `settings.word_vectors`
    events: EventTagSets | None = None
    encoder_revision: str | None = None  # commit hash of a frozen encoder from the hub


class _VersionHeader(Struct):
    version: int
    events: object = None


def is_model_directory(directory: PathLike) -> bool:
    """Return whether `directory` contains the metadata file that `train` writes."""
    return Path(directory, METADATA_FILENAME).is_file()


def read_metadata(directory: PathLike) -> TaggerMetadata:
    """Return the settings, tags and vocabularies of the model in `directory`."""
    if not is_model_directory(directory):
        raise ModelError(
            f"{directory} contains no {METADATA_FILENAME}. "
            "Pass a directory that `spanferry train` wrote.",
            code="model_not_found",
        )
    try:
        content = Path(directory, METADATA_FILENAME).read_bytes()
        header = msgspec.json.decode(content, type=_VersionHeader)
        supported_version = FORMAT_VERSION if header.events is None else EVENTS_FORMAT_VERSION
        if header.version != supported_version:
            raise ModelError(
                f"{directory} has model format {header.version}; this spanferry release supports "
                f"format {supported_version} for this model type. Upgrade spanferry, or retrain "
                "the model.",
                code="unsupported_version",
            )
        return msgspec.json.decode(content, type=TaggerMetadata)
    except (OSError, msgspec.DecodeError, UsageError) as error:
        raise create_corrupt_model_error(directory, error) from error


def read_weights(directory: PathLike) -> dict[str, FloatArray]:
    """Return the weights of a BiLSTM-CRF, keyed by attribute name."""
    try:
        stored_weights = safetensors.numpy.load_file(Path(directory, WEIGHTS_FILENAME))
    except (OSError, safetensors.SafetensorError) as error:
        raise create_corrupt_model_error(directory, error) from error
    return convert_from_stored_keys(stored_weights, WEIGHT_KEY_MAP)


def write_weights(directory: Path, weights: dict[str, FloatArray]) -> None:
    """Write the weights of a BiLSTM-CRF, which are keyed by attribute name."""
    stored_weights = convert_to_stored_keys(weights, WEIGHT_KEY_MAP)
    (directory / WEIGHTS_FILENAME).write_bytes(safetensors.numpy.save(stored_weights))


def create_corrupt_model_error(directory: PathLike, error: Exception) -> ModelError:
    """Return the error for a model whose files are unreadable or inconsistent."""
    return ModelError(
        f"The model in {directory} is corrupt ({error}). Copy or train it again.",
        code="corrupt_model",
    )
