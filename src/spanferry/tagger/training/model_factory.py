"""Construction of a preset's network, randomly initialised or from an `init` model."""

from collections.abc import Iterable, Sequence
from itertools import chain
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from spanferry.core.diagnostics import Diagnostics
from spanferry.encoder.model import Encoder
from spanferry.encoder.revisions import pin_model_name, resolve_model
from spanferry.execution.options import ExecutionOptions
from spanferry.io.input import PathLike
from spanferry.tagger import storage
from spanferry.tagger.base import Words
from spanferry.tagger.embeddings import CachedEncoderEmbeddings
from spanferry.tagger.features import FeatureExtractor, build_vocabularies
from spanferry.tagger.settings import FINETUNE, TaggerSettings
from spanferry.tagger.storage import EventTagSets, TaggerMetadata
from spanferry.tagger.training.event_network import EventExtractorNetwork
from spanferry.tagger.training.examples import PartialTags, TaggerExample
from spanferry.tagger.training.network import BiLstmCrfNetwork
from spanferry.tagger.training.trainable import TrainableTagger
from spanferry.tagger.training.word_vectors import read_word_vectors
from spanferry.text.normalization import normalize_nfc
from spanferry.text.tag_schemes import list_tags

# The number of sentences from which the encoder embeddings' mean and standard deviation are taken.
_STANDARDIZATION_SAMPLE_SENTENCES = 1000


def build_model(
    settings: TaggerSettings,
    examples: Sequence[TaggerExample],
    dev_sentences: Sequence[Words],
    init: PathLike | None,
    execution: ExecutionOptions,
    diagnostics: Diagnostics,
    nesting_roles: Iterable[str] = (),
) -> tuple[TrainableTagger, TaggerMetadata]:
    """Return a network for `examples` and its metadata.

    A frozen encoder's embeddings are cached in advance for `examples` and `dev_sentences`. If any
    example has anchor tags, the network is an event extractor, in which the argument of one of
    the `nesting_roles` may be an event.
    """
    init_metadata = (
        storage.read_metadata(init) if init else TaggerMetadata(settings=settings, tags=())
    )
    tags = _extend_tag_set(init_metadata.tags, (example.tags for example in examples), settings)
    if settings.preset == FINETUNE:
        from spanferry.tagger.training.transformer import TransformerTagger

        base_model = str(init or settings.encoder)
        classifier = TransformerTagger.load_for_training(
            base_model, tags, settings.dropout, keep_head=bool(init)
        )
        return classifier, TaggerMetadata(settings=settings, tags=tags)

    sentences = [example.words for example in examples]
    weights = storage.read_weights(init) if init else {}
    pretrained_words: Sequence[str] = init_metadata.pretrained_words
    pretrained_embeddings = weights.get("pretrained_embeddings", np.zeros((1, 0), np.float16))
    if settings.word_vectors and not init:
        training_words = {normalize_nfc(word) for word in chain.from_iterable(sentences)}
        required_words = training_words | {word.lower() for word in training_words}
        pretrained_words, pretrained_embeddings = read_word_vectors(
            settings.word_vectors, required_words, diagnostics
        )
        pretrained_vocabulary = set(pretrained_words)
        missing_count = sum(
            pretrained_vocabulary.isdisjoint((word, word.lower())) for word in training_words
        )
        diagnostics.increment_counter(
            f"distinct training words (of {len(training_words):,}) without a word vector",
            missing_count,
        )
    encoder_embeddings, revision = None, None
    if settings.encoder is not None:
        revision = init_metadata.encoder_revision or resolve_model(settings.encoder).revision
        settings, encoder_embeddings = _load_frozen_encoder(
            settings, settings.encoder, revision, execution
        )
        encoder_embeddings.populate_cache([*sentences, *dev_sentences], execution)
    characters, words = build_vocabularies(sentences)
    event_tags = _build_event_tag_sets(
        init_metadata.events or EventTagSets(), examples, nesting_roles, settings
    )
    metadata = TaggerMetadata(
        version=storage.EVENTS_FORMAT_VERSION if event_tags else storage.FORMAT_VERSION,
        events=event_tags,
        settings=settings,
        tags=tags,
        characters=_extend_vocabulary(init_metadata.characters, characters),
        words=_extend_vocabulary(init_metadata.words, words),
        pretrained_words=tuple(pretrained_words),
        encoder_revision=revision,
    )
    feature_extractor = FeatureExtractor(metadata, encoder_embeddings)
    network = (
        EventExtractorNetwork(metadata, event_tags, feature_extractor, pretrained_embeddings)
        if event_tags
        else BiLstmCrfNetwork(metadata, feature_extractor, pretrained_embeddings)
    )
    if init:
        try:
            network.load_initial_weights(weights)
        except (KeyError, IndexError, RuntimeError) as error:
            raise storage.create_corrupt_model_error(init, error) from error
    elif encoder_embeddings:
        network.fit_encoder_standardization(
            np.concatenate(
                encoder_embeddings.embed_sentences(
                    sentences[:: len(sentences) // _STANDARDIZATION_SAMPLE_SENTENCES + 1]
                )
            )
        )
    return network, metadata


def _extend_tag_set(
    existing_tags: Sequence[str], tag_sequences: Iterable[PartialTags], settings: TaggerSettings
) -> tuple[str, ...]:
    labels = {tag[2:] for sequence in tag_sequences for tag in sequence if tag} - {""}
    return _extend_vocabulary(existing_tags, list_tags(labels, settings.scheme))


def _build_event_tag_sets(
    init_tag_sets: EventTagSets,
    examples: Sequence[TaggerExample],
    nesting_roles: Iterable[str],
    settings: TaggerSettings,
) -> EventTagSets | None:
    if not any(example.anchor_tags for example in examples):
        return None
    frames = [frame for example in examples for frame in example.frames]
    anchor_tags = _extend_tag_set(
        init_tag_sets.anchors, (example.anchor_tags for example in examples), settings
    )
    event_types = {tag[2:] for tag in anchor_tags if tag[2:]} | {
        frame.event_type for frame in frames
    }
    return EventTagSets(
        _extend_vocabulary(init_tag_sets.types, sorted(event_types)),
        anchor_tags,
        _extend_tag_set(init_tag_sets.roles, (frame.tags for frame in frames), settings),
        _extend_vocabulary(init_tag_sets.nesting_roles, sorted(nesting_roles)),
    )


def _load_frozen_encoder(
    settings: TaggerSettings, name: str, revision: str | None, execution: ExecutionOptions
) -> tuple[TaggerSettings, CachedEncoderEmbeddings]:
    """Return `settings` with an absolute encoder path and an explicit layer, and the embeddings."""
    name = str(Path(name).resolve()) if Path(name).is_dir() else name
    encoder = Encoder(pin_model_name(name, revision), execution.device)
    layer = max(1, encoder.manifest.layer_count // 2) if settings.layer is None else settings.layer
    return replace(settings, encoder=name, layer=layer), CachedEncoderEmbeddings(encoder, layer)


def _extend_vocabulary(existing_items: Sequence[str], new_items: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*existing_items, *new_items]))
