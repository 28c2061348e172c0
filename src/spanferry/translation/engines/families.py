"""The families of local models, with their licences, languages and language tokens."""

import re
from collections.abc import Callable, Collection
from typing import NamedTuple

from spanferry.core.errors import UsageError
from spanferry.translation.engines import language_codes
from spanferry.translation.languages import (
    match_language_code,
    resolve_engine_language_code,
    simplify_language_code,
)

_T5_LANGUAGE_NAMES_BY_CODE = {"de": "German", "fr": "French", "ro": "Romanian"}


class LanguageConditioning(NamedTuple):
    """The tokens and prompt that specify the language pair to a model."""

    source_tokens: tuple[str, ...] = ()  # prepended to the source tokens
    prompt: str = ""  # prepended to the source text before tokenization
    target_tokens: tuple[str, ...] = ()  # forced prefix of the decoder's output


# Arguments: source language, target language, vocabulary, model name (for error messages).
ConditioningFactory = Callable[[str, str, Collection[str], str], LanguageConditioning]


def _find_language_token(
    code: str, token_template: str, vocabulary: Collection[str], model_name: str, code_pattern: str
) -> str:
    """Return the token in `vocabulary` for the language `code`.

    Language tokens are `token_template` formatted with a code that matches `code_pattern`.
    """
    pattern = re.compile(token_template.format(f"({code_pattern})"))
    supported_codes = [match[1] for match in map(pattern.fullmatch, vocabulary) if match]
    if not supported_codes:
        raise UsageError(
            f"{model_name} has no language tokens of this model family. Check `engine`.",
            code="engine_model_mismatch",
        )
    return token_template.format(resolve_engine_language_code(code, supported_codes, model_name))


def _create_token_pair_factory(token_template: str, code_pattern: str) -> ConditioningFactory:
    def create_conditioning(
        source: str, target: str, vocabulary: Collection[str], model_name: str
    ) -> LanguageConditioning:
        source_token, target_token = (
            _find_language_token(code, token_template, vocabulary, model_name, code_pattern)
            for code in (source, target)
        )
        return LanguageConditioning(source_tokens=(source_token,), target_tokens=(target_token,))

    return create_conditioning


def _create_madlad_conditioning(
    source: str, target: str, vocabulary: Collection[str], model_name: str
) -> LanguageConditioning:
    return LanguageConditioning(
        prompt=_find_language_token(target, "<2{}>", vocabulary, model_name, r"[a-z]{2,3}(?:_\w+)?")
        + " "
    )


def _create_marian_conditioning(
    source: str, target: str, vocabulary: Collection[str], model_name: str
) -> LanguageConditioning:
    if not any(token.startswith(">>") and token.endswith("<<") for token in vocabulary):
        return LanguageConditioning()  # the model has a single target language
    return LanguageConditioning(
        source_tokens=(_find_language_token(target, ">>{}<<", vocabulary, model_name, r"\w+"),)
    )


def _create_t5_conditioning(
    source: str, target: str, vocabulary: Collection[str], model_name: str
) -> LanguageConditioning:
    language_name = _T5_LANGUAGE_NAMES_BY_CODE[
        resolve_engine_language_code(target, _T5_LANGUAGE_NAMES_BY_CODE, model_name)
    ]
    return LanguageConditioning(prompt=f"translate English to {language_name}: ")


class ModelFamily(NamedTuple):
    """A group of models with the same architecture, tokenizer files and conditioning."""

    name: str
    default_model: str  # hub name; any {} fields are the source and target language
    architecture: str  # `model_type` in config.json
    tokenizer_files: tuple[str, str]  # the SentencePiece files of source and target
    create_conditioning: ConditioningFactory
    description: str
    languages: tuple[Collection[str], Collection[str]] | None = None  # None: unknown until loaded
    licence: str | None = None

    def supports_pair(self, source: str, target: str) -> bool:
        """Return whether the default model is known to translate `source` to `target`."""
        return self.languages is not None and all(
            map(match_language_code, (source, target), self.languages, strict=False)
        )

    def get_default_model(self, source: str, target: str) -> str:
        """Return the default model's name; raise UsageError for a language that it lacks."""
        model_name = self.default_model.format(
            simplify_language_code(source), simplify_language_code(target)
        )
        for code, supported_codes in zip((source, target), self.languages or (), strict=False):
            resolve_engine_language_code(code, supported_codes, model_name)
        return model_name


_FAIRSEQ_TOKENIZER_FILES, _T5_TOKENIZER_FILES = (
    ("sentencepiece.bpe.model",) * 2,
    ("spiece.model",) * 2,
)
_NLLB_LANGUAGES, _M2M100_LANGUAGES = language_codes.NLLB.split(), language_codes.M2M100.split()

MODEL_FAMILIES = {
    family.name: family
    for family in (
        ModelFamily(
            "nllb",
            "facebook/nllb-200-distilled-600M",
            "m2m_100",
            _FAIRSEQ_TOKENIZER_FILES,
            _create_token_pair_factory("{}", "[a-z]{3}_[A-Z][a-z]{3}"),
            "local, 200 languages; CC BY-NC 4.0, so not for commercial use",
            (_NLLB_LANGUAGES, _NLLB_LANGUAGES),
            "NLLB-200 is under CC BY-NC 4.0, which allows only non-commercial use",
        ),
        ModelFamily(
            "m2m100",
            "facebook/m2m100_418M",
            "m2m_100",
            _FAIRSEQ_TOKENIZER_FILES,
            _create_token_pair_factory("__{}__", "[a-z]{2,3}"),
            "local, 100 languages; MIT",
            (_M2M100_LANGUAGES, _M2M100_LANGUAGES),
        ),
        ModelFamily(
            "madlad",
            "google/madlad400-3b-mt",
            "t5",
            _T5_TOKENIZER_FILES,
            _create_madlad_conditioning,
            "local, over 400 languages, five times the size of nllb; Apache 2.0",
        ),
        ModelFamily(
            "marian",
            "Helsinki-NLP/opus-mt-{}-{}",
            "marian",
            ("source.spm", "target.spm"),
            _create_marian_conditioning,
            "local, a small model for each of many pairs; see the model's own licence",
        ),
        ModelFamily(
            "t5",
            "google-t5/t5-small",
            "t5",
            _T5_TOKENIZER_FILES,
            _create_t5_conditioning,
            "local, small, low quality; Apache 2.0",
            (["en"], _T5_LANGUAGE_NAMES_BY_CODE),
        ),
    )
}
