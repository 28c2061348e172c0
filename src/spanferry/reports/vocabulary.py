"""Slice facets for the coverage of a name's words by word vectors or an encoder's vocabulary."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from spanferry.core.errors import InputError
from spanferry.io.input import InputFile, PathLike
from spanferry.text.normalization import normalize_nfc

WORD_VECTORS_FACET, ENCODER_FACET = "word vectors", "encoder vocabulary"


class VocabularyFacet(NamedTuple):
    """A facet's name, and the function that maps a span's words to the facet's value."""

    name: str
    classify_words: Callable[[Sequence[str]], str]


def load_vocabularies(name: PathLike, encoding: str = "utf-8") -> list[VocabularyFacet]:
    """Return the facets of a trained model, an encoder, or a file whose lines start with a word."""
    if Path(name).is_file() or Path(name).suffix in (".txt", ".vec", ".gz"):
        return [_create_word_facet(_read_vocabulary_words(InputFile(name, encoding)))]
    from spanferry.tagger import storage
    from spanferry.tagger.settings import FINETUNE

    if not storage.is_model_directory(name):
        return [_create_encoder_facet(name)]
    metadata = storage.read_metadata(name)
    settings, words = metadata.settings, metadata.pretrained_words
    encoder = name if settings.preset == FINETUNE else settings.encoder
    return [
        *([_create_word_facet(set(words))] if words else []),
        *([_create_encoder_facet(encoder)] if encoder else []),
    ]


def load_model_vocabularies(name: str) -> list[VocabularyFacet]:
    """Return the facets of the tagger `name`, or [] for a spaCy or torch-only model."""
    from spanferry.encoder.cache import UnsupportedArchitectureError
    from spanferry.tagger.loading import is_spacy_model

    try:
        return [] if is_spacy_model(name) else load_vocabularies(name)
    except UnsupportedArchitectureError:
        return []


def _read_vocabulary_words(file: InputFile) -> set[str]:
    words = {
        normalize_nfc(word) for line in file.iterate_lines() for word in line.split(maxsplit=1)[:1]
    }
    if not words:
        raise InputError(
            "contains no words. Expected word vectors in text format, or one word per line.",
            file.name,
            code="empty_input",
        )
    return words


def _create_word_facet(vocabulary: Collection[str]) -> VocabularyFacet:
    def classify_words(words: Sequence[str]) -> str:
        normalized_words = (normalize_nfc(word) for word in words if any(map(str.isalpha, word)))
        is_covered = all(
            word in vocabulary or word.lower() in vocabulary for word in normalized_words
        )
        return "in the vocabulary" if is_covered else "out of the vocabulary"

    return VocabularyFacet(WORD_VECTORS_FACET, classify_words)


def _create_encoder_facet(name: PathLike) -> VocabularyFacet:
    from spanferry.encoder.model import Encoder

    tokenize_words = Encoder(name, "cpu").tokenize_words

    def classify_words(words: Sequence[str]) -> str:
        subwords = tokenize_words([word for word in words if any(map(str.isalpha, word))])
        if subwords.unknown_word_count:
            return "unknown letters"
        return (
            "cut into subwords"
            if len(subwords.ids) > len(subwords.subword_counts)
            else "whole words"
        )

    return VocabularyFacet(ENCODER_FACET, classify_words)
