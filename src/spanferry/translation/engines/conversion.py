"""Cached conversion of Hugging Face models to CTranslate2. Only this step requires torch."""

import json
import shutil
from pathlib import Path

from spanferry.core.errors import ModelError, UsageError, summarize_exception
from spanferry.core.extras import require_extra
from spanferry.core.progress import log
from spanferry.encoder.cache import ensure_cache_entry, get_cache_entry_path
from spanferry.encoder.revisions import resolve_model
from spanferry.translation.engines.families import ModelFamily
from spanferry.translation.languages import resolve_engine_language_code

_WEIGHTS_FILENAME = "model.bin"
_TOKENIZER_CONFIG_FILENAME = "tokenizer_config.json"


def get_converted_model_directory(name: str, precision: str) -> Path:
    """Return the cache directory for the conversion of `name`, a hub name or a directory."""
    return get_cache_entry_path(f"translators/{precision}", name)


def ensure_converted_model(name: str, family: ModelFamily, precision: str) -> Path:
    """Return the CTranslate2 directory for `name`, converting the model if necessary."""
    if Path(name, _WEIGHTS_FILENAME).is_file():
        return Path(name)
    cache_directory = get_converted_model_directory(name, precision)
    try:
        ensure_cache_entry(
            cache_directory,
            _WEIGHTS_FILENAME,
            lambda staging_directory: _convert_model(name, family, precision, staging_directory),
        )
    except ModelError, UsageError:
        raise
    except Exception as error:  # the hub client and the converter share no exception base class
        raise ModelError(
            f"Cannot download and convert {name} into {cache_directory} "
            f"({summarize_exception(error)}). Check the name, the connection and the free disk "
            'space, or set `engine_options["model"]` to a local directory.',
            code="model_conversion_failed",
        ) from error
    return cache_directory


def _convert_model(name: str, family: ModelFamily, precision: str, staging_directory: Path) -> None:
    from spanferry.encoder.download import locate_model_file

    require_extra("train", f"Converting {name}")
    if family.licence:
        log.warning(f"{family.licence}.")
    architecture = json.loads(locate_model_file(name, "config.json").read_bytes()).get("model_type")
    if architecture != family.architecture:
        raise UsageError(
            f"{name} is a {architecture} model, but `engine={family.name!r}` requires "
            f"{family.architecture}.",
            code="engine_model_mismatch",
        )
    tokenizer_paths = {
        filename: locate_model_file(name, filename)
        for filename in {*family.tokenizer_files, _TOKENIZER_CONFIG_FILENAME}
    }
    log.warning(f"Downloading {name} if necessary, and converting it for CTranslate2 (once).")
    from ctranslate2.converters import TransformersConverter

    from spanferry.encoder.pretrained import silence_transformers

    path, revision = resolve_model(name)
    with silence_transformers():
        TransformersConverter(path, revision=revision).convert(
            str(staging_directory), quantization=precision, force=True
        )
    for filename, source_path in tokenizer_paths.items():
        shutil.copyfile(source_path, staging_directory / filename)


def check_target_language(model_directory: Path, target_language: str, model_name: str) -> None:
    """Raise UsageError if the tokenizer config's language differs from `target_language`."""
    config_path = model_directory / _TOKENIZER_CONFIG_FILENAME
    if config_path.exists() and (
        declared_language := json.loads(config_path.read_bytes()).get("target_lang")
    ):
        resolve_engine_language_code(target_language, [declared_language], model_name)
