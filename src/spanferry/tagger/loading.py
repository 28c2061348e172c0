"""Loading and identification of a tagger by its name."""

import re
from importlib.metadata import packages_distributions, version
from pathlib import Path

from spanferry.core.errors import ModelError
from spanferry.encoder.model import Encoder
from spanferry.encoder.revisions import identify_encoder, pin_model_name
from spanferry.execution.fingerprint import hash_path
from spanferry.execution.options import ExecutionOptions
from spanferry.io.input import PathLike
from spanferry.tagger import storage
from spanferry.tagger.base import SpanModel
from spanferry.tagger.classifier import load_classifier
from spanferry.tagger.crf_decoder import CrfDecoder, CrfSpanModel
from spanferry.tagger.embeddings import CachedEncoderEmbeddings, FrozenEncoderEmbeddings
from spanferry.tagger.extractor import EventExtractor
from spanferry.tagger.features import FeatureExtractor
from spanferry.tagger.recurrent import NumpyBiLstmNetwork
from spanferry.tagger.settings import FINETUNE
from spanferry.tagger.spacy_model import SpacyModel

SPACY_PREFIX = "spacy:"
_SPACY_PACKAGE_PATTERN = re.compile(r"[a-z]{2,3}_(core|ent)_[a-z]+_(sm|md|lg|trf)")
_DEFAULT_EXECUTION = ExecutionOptions()


def load_model(
    name: str, execution: ExecutionOptions = _DEFAULT_EXECUTION, *, cached: bool = False
) -> SpanModel:
    """Load a directory from `train`, a spaCy pipeline or a Hugging Face token classifier.

    With `cached`, a frozen encoder's embeddings are cached on disk, which speeds up repeated
    scoring of a test set.
    """
    if storage.is_model_directory(name):
        settings = storage.read_metadata(name).settings
        if settings.preset == FINETUNE:
            return load_classifier(name, settings.scheme, execution)
        return _load_bilstm_model(name, execution, cached)
    directory = Path(name)
    if is_spacy_model(name):
        return SpacyModel(name.removeprefix(SPACY_PREFIX))
    if directory.is_dir() and not (directory / "config.json").exists():
        suggestion = (
            f" Did you mean {directory / 'model'}?"
            if storage.is_model_directory(directory / "model")
            else ""
        )
        raise ModelError(
            f"The directory {name} contains no model.{suggestion}", code="model_not_found"
        )
    return load_classifier(name, None, execution)


def identify_model(name: str) -> object:
    """Return data that changes with a tagger's weights: a content hash, revision or version."""
    if storage.is_model_directory(name):
        metadata = storage.read_metadata(name)
        encoder = metadata.settings.encoder
        if encoder and metadata.settings.preset != FINETUNE:
            return hash_path(name), metadata.encoder_revision or identify_encoder(encoder)
    if content_hash := hash_path(name.removeprefix(SPACY_PREFIX)):
        return content_hash
    if is_spacy_model(name):
        return name, [
            *map(version, packages_distributions().get(name.removeprefix(SPACY_PREFIX), ()))
        ]
    return identify_encoder(name)


def is_spacy_model(name: str) -> bool:
    """Return whether `name` is a spaCy package, a spaCy directory or has the "spacy:" prefix."""
    has_spacy_name = name.startswith(SPACY_PREFIX) or _SPACY_PACKAGE_PATTERN.fullmatch(name)
    return bool(has_spacy_name or Path(name, "config.cfg").exists())


def _load_bilstm_model(
    directory: PathLike, execution: ExecutionOptions, use_cache: bool
) -> SpanModel:
    """Load a model of the `fast` or `bilstm-crf` preset."""
    metadata, weights = storage.read_metadata(directory), storage.read_weights(directory)
    settings, encoder_embeddings = metadata.settings, None
    if settings.encoder is not None:
        try:
            embeddings_class = CachedEncoderEmbeddings if use_cache else FrozenEncoderEmbeddings
            encoder = Encoder(
                pin_model_name(settings.encoder, metadata.encoder_revision), execution.device
            )
            encoder_embeddings = embeddings_class(encoder, settings.layer or 0)
        except ModelError as error:
            metadata_path = f"{directory}/{storage.METADATA_FILENAME}"
            raise ModelError(
                f"{metadata_path} names an encoder that cannot be used: {error}",
                code="encoder_unusable",
            ) from error
    network = NumpyBiLstmNetwork(
        weights, FeatureExtractor(metadata, encoder_embeddings), settings.lstm_layers
    )
    try:
        decoder = CrfDecoder(metadata.tags, settings.scheme, weights["crf.transitions"])
        # Uses the last row of each embedding table, so that a shape mismatch raises here.
        probe_sentence = (*metadata.characters[-1:], *metadata.words[-1:], "a")
        decoder.decode_spans(network.compute_emissions([probe_sentence]))
        if metadata.events:
            extractor = EventExtractor(network, metadata, metadata.events, execution)
            extractor.validate_weights(probe_sentence)
            return extractor
    except (KeyError, IndexError, ValueError) as error:
        raise storage.create_corrupt_model_error(directory, error) from error
    return CrfSpanModel(network.compute_emissions, decoder, execution)
