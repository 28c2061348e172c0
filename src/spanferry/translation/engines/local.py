"""The engine for local neural models, run by CTranslate2."""

import json
import threading
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from spanferry.core.errors import ModelError
from spanferry.core.extras import require_extra
from spanferry.core.progress import log
from spanferry.encoder.cache import make_corrupt_entry_error
from spanferry.execution.devices import resolve_device
from spanferry.translation.detokenization import collapse_whitespace
from spanferry.translation.engines.base import (
    TRUNCATED,
    UNKNOWN_TOKEN,
    EngineContext,
    EngineProfile,
    TranslationResponse,
)
from spanferry.translation.engines.conversion import (
    check_target_language,
    ensure_converted_model,
    get_converted_model_directory,
)
from spanferry.translation.engines.families import ModelFamily
from spanferry.translation.languages import resolve_engine_language_code
from spanferry.translation.settings import EngineOptions

_EOS_TOKEN, _UNK_TOKEN = "</s>", "<unk>"
_MAX_SEQUENCE_TOKENS = 512  # the smallest limit among the model families


class LocalEngine:
    """An engine for one model of `family`, which is converted and loaded on first use."""

    def __init__(self, family: ModelFamily, options: EngineOptions, context: EngineContext) -> None:
        self._family, self._options, self._context = family, options, context
        self._model_name = options.model or family.get_default_model(
            context.source_language, context.target_language
        )
        if family.name == "t5":  # T5's prompts support only English as the source
            resolve_engine_language_code(context.source_language, ["en"], self._model_name)
        self._model: CTranslate2Model | None = None
        self._load_lock = threading.Lock()
        cache_entry_name = get_converted_model_directory(self._model_name, options.precision).name
        self.profile = EngineProfile(
            name=Path(self._model_name).resolve().name
            if Path(self._model_name).is_dir()
            else self._model_name,
            identity=(
                family.name,
                cache_entry_name,
                options.precision,
                options.beam,
                context.source_language,
                context.target_language,
            ),
            licence=family.licence,
            max_batch_texts=32,
            max_batch_characters=4_000,
            max_text_characters=400,
            requires_single_sentences=True,
            worker_count=context.execution.thread_count,
        )

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Translate `texts` on one core, so that results do not depend on the thread count."""
        with self._load_lock:
            if self._model is None:
                require_extra("translate", f"`engine={self._family.name!r}`")
                self._model = CTranslate2Model(
                    self._model_name, self._family, self._options, self._context
                )
        return self._model.translate(texts)


class CTranslate2Model:
    """A loaded model, with its tokenizers and language conditioning."""

    def __init__(
        self, name: str, family: ModelFamily, options: EngineOptions, context: EngineContext
    ) -> None:
        from sentencepiece import SentencePieceProcessor

        model_directory, device = (
            ensure_converted_model(name, family, options.precision),
            resolve_device(context.execution.device),
        )
        try:
            self._source_tokenizer, self._target_tokenizer = (
                SentencePieceProcessor(model_file=str(model_directory / filename))
                for filename in family.tokenizer_files
            )
            self._vocabulary = _read_vocabulary(model_directory)
            self._translator = _load_translator(
                model_directory, device, options.precision, context.execution.thread_count
            )
        except (OSError, RuntimeError, ValueError) as error:
            if model_directory != Path(name):
                raise make_corrupt_entry_error(model_directory, error) from error
            required_files = " and ".join(dict.fromkeys(family.tokenizer_files))
            raise ModelError(
                f"Cannot load {name} ({error}). The directory of a converted model must also "
                f"contain {required_files}.",
                code="model_load_failed",
            ) from error
        self.conditioning = family.create_conditioning(
            context.source_language, context.target_language, self._vocabulary, name
        )
        if not any(self.conditioning):
            check_target_language(model_directory, context.target_language, name)
        self._beam_size = options.beam

    def tokenize_source(self, text: str) -> list[str]:
        """Return the model's input tokens for `text`, including conditioning and EOS tokens."""
        subwords = self._source_tokenizer.encode(self.conditioning.prompt + text, out_type=str)
        return [*self.conditioning.source_tokens, *subwords, _EOS_TOKEN]

    def translate(self, texts: Sequence[str]) -> list[TranslationResponse]:
        """Translate `texts`.

        To stop repetition loops, an output has at most 20 tokens more than 3 times the token count
        of the longest input.
        """
        source_token_lists, target_prefix = (
            [self.tokenize_source(text) for text in texts],
            list(self.conditioning.target_tokens),
        )
        results = self._translator.translate_batch(
            source_token_lists,
            target_prefix=[target_prefix] * len(texts) if target_prefix else None,
            beam_size=self._beam_size,
            max_input_length=_MAX_SEQUENCE_TOKENS,
            max_decoding_length=min(
                3 * max(map(len, source_token_lists)) + 20, _MAX_SEQUENCE_TOKENS - 1
            ),
            return_end_token=True,
        )
        return [
            self._decode_response(source_tokens, result.hypotheses[0][len(target_prefix) :])
            for source_tokens, result in zip(source_token_lists, results, strict=True)
        ]

    def _decode_response(
        self, source_tokens: list[str], output_tokens: list[str]
    ) -> TranslationResponse:
        unknown_characters = "".join(
            token for token in source_tokens if token not in self._vocabulary
        ).replace("▁", "")
        flags = [TRUNCATED] * (
            output_tokens[-1:] != [_EOS_TOKEN] or len(source_tokens) > _MAX_SEQUENCE_TOKENS
        )
        # <unk> is expected for unknown source characters; compute_quality_flags checks those.
        flags += [UNKNOWN_TOKEN] * (_UNK_TOKEN in output_tokens and not unknown_characters)
        text = self._target_tokenizer.decode_pieces(
            [token for token in output_tokens if token not in (_EOS_TOKEN, _UNK_TOKEN)]
        )
        # Marian's shared vocabulary has subwords that the target tokenizer leaves undecoded.
        return TranslationResponse(
            collapse_whitespace(text.replace("▁", " ")), tuple(flags), unknown_characters
        )


def _load_translator(model_directory: Path, device: str, precision: str, thread_count: int) -> Any:
    """Load the model on `device`; fall back to the CPU if CTranslate2 cannot run it on CUDA."""
    from ctranslate2 import Translator

    load_model = partial(Translator, str(model_directory), compute_type=precision, intra_threads=1)
    if device == "cuda":
        try:
            translator = load_model(device)
            # cuBLAS is loaded on first use, and its major version may differ from torch's.
            translator.translate_batch([[_EOS_TOKEN]], max_decoding_length=1)
        except (RuntimeError, ValueError) as error:
            log.warning(f"CTranslate2 cannot use the GPU ({error}); translating on the CPU.")
        else:
            return translator
    return load_model("cpu", inter_threads=thread_count)


def _read_vocabulary(model_directory: Path) -> frozenset[str]:
    for side in ("shared", "source"):
        if (path := model_directory / f"{side}_vocabulary.json").exists():
            return frozenset(json.loads(path.read_bytes()))
        if (path := model_directory / f"{side}_vocabulary.txt").exists():  # older format
            return frozenset(path.read_bytes().decode().split("\n"))
    raise ValueError("no vocabulary file")
